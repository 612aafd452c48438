/*
 * What one line shows by itself. blocks.c weighs these signs against the lines around it.
 */
#ifndef CURATE_LINE_SIGNS_H
#define CURATE_LINE_SIGNS_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "text/ascii.h"

#define SIGN_INDENTED 0x0001 /* by a tab or two spaces */
#define SIGN_OPENS 0x0002	 /* starts as a sentence or a heading may */
#define SIGN_LOWER 0x0004	 /* starts with a small letter */
#define SIGN_CLOSES 0x0008	 /* ends as a statement does */
#define SIGN_ASKS 0x0010	 /* ends as a question does */
#define SIGN_LEADS_ON 0x0020 /* ends in a colon, a comma or the like */
#define SIGN_CODE 0x0040
#define SIGN_COMMENT 0x0080 /* starts as a comment does, with # or the like, but so may prose */
#define SIGN_SETTING 0x0100 /* "name: value", which may be YAML */
#define SIGN_ROW 0x0200		/* has cells, if a line beside it has too */
#define SIGN_ITEM 0x0400
#define SIGN_QUESTION 0x0800 /* has a label such as "Q:" */
#define SIGN_ANSWER 0x1000	 /* has a label such as "A:" */
#define SIGN_BARE 0x2000	 /* could be all of an answer: a number, a letter, "True" */
#define SIGN_RESULT 0x4000	 /* ends a worked solution */

/* Prose is hard-wrapped to lines of between these many bytes. */
#define NARROWEST_WRAP 50
#define WIDEST_WRAP 132

/* A line, or the part of it between the white space at its ends. */
typedef struct Stretch
{
	const char *start;
	const char *end;
} Stretch;

extern Stretch trim_spaces(const char *start, const char *end);
extern uint16 line_signs(const char *start, Stretch line);
extern int item_number(Stretch line);

/* As trim_spaces, but quick for a line with nothing around it but its newline. */
static inline Stretch
trim_line(const char *start, const char *end)
{
	if (end - start > 1 && (int8) *start > ' ' && (int8) end[-2] > ' ' && end[-1] == '\n')
		return (Stretch){start, end - 1};
	return trim_spaces(start, end);
}

static inline int32
stretch_size(Stretch stretch)
{
	return (int32) (stretch.end - stretch.start);
}

static inline bool
starts_with(Stretch line, const char *prefix)
{
	size_t size = strlen(prefix);

	return (size_t) stretch_size(line) >= size && memcmp(line.start, prefix, size) == 0;
}

static inline bool
ends_with(Stretch line, const char *suffix)
{
	size_t size = strlen(suffix);

	return (size_t) stretch_size(line) >= size && memcmp(line.end - size, suffix, size) == 0;
}

static inline bool
is_name(char c)
{
	return is_letter(c) || is_digit(c) || c == '_';
}

/* A bit for each of up to 16 bytes. Most of a line is letters, which the signs then skip. */
typedef struct Chunk
{
	uint32 spaces;
	uint32 marks; /* the other bytes that are not ASCII letters */
} Chunk;

#define CHUNK_BYTES 16

/* Reads the bytes of a line from one on, but none from a limit on. */
static inline Chunk
read_chunk(Stretch line, const char *at, const char *limit)
{
	int size = (int) Min(limit - at, CHUNK_BYTES);
	Chunk chunk = {0};

#ifdef __SSE2__
	if (stretch_size(line) >= CHUNK_BYTES)
	{
		const char *from = Min(at, line.end - CHUNK_BYTES);
		__m128i bytes = _mm_loadu_si128((const __m128i *) from);
		__m128i small = _mm_or_si128(bytes, _mm_set1_epi8(0x20));
		uint32 letters =
			_mm_movemask_epi8(_mm_and_si128(_mm_cmpgt_epi8(small, _mm_set1_epi8('a' - 1)),
											_mm_cmplt_epi8(small, _mm_set1_epi8('z' + 1))));
		uint32 spaces = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(' ')));
		uint32 wanted = (1U << size) - 1;

		return (Chunk){spaces >> (at - from) & wanted, ~(letters | spaces) >> (at - from) & wanted};
	}
#endif
	for (int i = 0; i < size; i++)
	{
		chunk.spaces |= (uint32) (at[i] == ' ') << i;
		chunk.marks |= (uint32) (at[i] != ' ' && !is_letter(at[i])) << i;
	}
	return chunk;
}

/* Does a line that is not empty start with one of some strings? */
static inline bool
starts_with_any(Stretch line, const char *const *prefixes)
{
	for (; *prefixes != NULL; prefixes++)
	{
		if (**prefixes == *line.start && starts_with(line, *prefixes))
			return true;
	}
	return false;
}

/* Returns where a string first occurs, or NULL. It is quick if the first byte is rare. */
static inline const char *
find_mark(Stretch stretch, const char *mark)
{
	for (; (stretch.start = memchr(stretch.start, *mark, stretch_size(stretch))) != NULL;
		 stretch.start++)
	{
		if (starts_with(stretch, mark))
			return stretch.start;
	}
	return NULL;
}

#endif
