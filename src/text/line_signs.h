/*
 * What one line shows by itself. blocks.c weighs these signs against the lines around it.
 */
#ifndef CURATE_LINE_SIGNS_H
#define CURATE_LINE_SIGNS_H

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

extern Stretch trim_line(const char *start, const char *end);
extern uint16 line_signs(const char *start, Stretch line);
extern int item_number(Stretch line);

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
is_digit(char c)
{
	return (uint8) (c - '0') < 10;
}

static inline bool
is_lower(char c)
{
	return (uint8) (c - 'a') < 26;
}

static inline bool
is_letter(char c)
{
	return is_lower((char) (c | 0x20));
}

static inline bool
is_name(char c)
{
	return is_letter(c) || is_digit(c) || c == '_';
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
