/*
 * The measures of a text that Gopher's and FineWeb's rules go by.
 *
 * One walk over the words finds the lines and the paragraphs too, and hashes all three.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "text/char_class.h"
#include "text/hash.h"
#include "text/quality.h"
#include "text/repeats.h"
#include "text/scratch.h"

#define EVERY_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* A line of fewer characters than this is short. */
#define SHORT_LINE 30

typedef struct Cursor
{
	const char *text;
	int32 size;
	int32 offset;
	int32 trail_bytes; /* so far: offset less these is the number of characters read */
} Cursor;

typedef struct Pieces
{
	Scratch *space;
	int32 count;
	int32 chars;
} Pieces;

typedef struct Counts
{
	Pieces words;
	Pieces lines;
	Pieces paragraphs;
	int32 letter_words;
	uint32 stop_words; /* a bit for each */
	int32 bullet_lines;
	int32 ellipsis_lines;
	int32 punctuated_lines;
	int32 short_lines;
} Counts;

static Scratch word_space;
static Scratch line_space;
static Scratch paragraph_space;

/* Reads eight bytes, the first lowest, with spaces in place of those after the text. */
static inline uint64
load_bytes(const char *text, int32 offset, int32 size)
{
	uint64 bytes = EVERY_BYTE(' ');

	if (likely(size - offset >= 8))
		memcpy(&bytes, text + offset, 8);
	else
		memcpy(&bytes, text + offset, size - offset);
#ifdef WORDS_BIGENDIAN
	bytes = pg_bswap64(bytes);
#endif
	return bytes;
}

/* Steps over one character if it is white space, or if it is not, as asked. */
static inline bool
step_if(Cursor *cursor, bool space)
{
	int32 next = cursor->offset;
	uint8 byte = cursor->text[next];

	if (byte < 0x80)
	{
		if ((byte == ' ' || (uint8) (byte - '\t') < 5) != space)
			return false;
		next++;
	}
	else
	{
		UChar32 code = char_next(cursor->text, &next, cursor->size);

		if (((code <= 0xA0 || (code >= 0x1680 && code <= 0x3000)) && u_isUWhiteSpace(code)) !=
			space)
			return false;
		cursor->trail_bytes += next - cursor->offset - 1;
	}
	cursor->offset = next;
	return true;
}

/* Goes to the start of the next word, and returns how many newlines came before it. */
static inline int32
skip_space(Cursor *cursor)
{
	int32 newlines = 0;

	while (cursor->offset < cursor->size && step_if(cursor, true))
		newlines += cursor->text[cursor->offset - 1] == '\n';
	return newlines;
}

/* Goes to the end of a word, eight bytes at a time while they are printable ASCII. */
static inline void
skip_word(Cursor *cursor)
{
	for (;;)
	{
		uint64 bytes = load_bytes(cursor->text, cursor->offset, cursor->size);
		uint64 others = ((bytes - EVERY_BYTE(' ' + 1)) | bytes) & EVERY_BYTE(0x80);

		if (others == 0)
		{
			cursor->offset += 8;
			continue;
		}
		cursor->offset += pg_rightmost_one_pos64(others) / 8;
		if (cursor->offset == cursor->size || !step_if(cursor, false))
			return;
	}
}

static inline int32
chars_read(const Cursor *cursor)
{
	return cursor->offset - cursor->trail_bytes;
}

static inline void
add_piece(Pieces *pieces, uint64 hash, int32 chars)
{
	Piece *list = scratch_reserve(pieces->space, ((size_t) pieces->count + 2) * sizeof(Piece));

	list[pieces->count] = (Piece){hash, pieces->chars};
	pieces->chars += chars;
	list[++pieces->count].chars_before = pieces->chars;
}

static bool
has_letter(const char *word, int32 size)
{
	for (int32 offset = 0; offset < size;)
	{
		UChar32 code = char_next(word, &offset, size);

		if (code < 0x80 ? (uint8) ((code | 0x20) - 'a') < 26 : u_isalpha(code))
			return true;
	}
	return false;
}

/* Takes the bytes of a short word, the first lowest. */
static inline uint32
stop_word_bit(uint64 bytes)
{
	static const char stop_words[][8] = {"the", "be", "to", "of", "and", "that", "have", "with"};
	uint32 bit = 0;

#pragma GCC unroll 8
	for (int i = 0; i < (int) lengthof(stop_words); i++)
		bit |= (uint32) (bytes == load_bytes(stop_words[i], 0, 8)) << i;
	return bit;
}

static inline void
read_word(Cursor *cursor, Counts *counts)
{
	Cursor start = *cursor;
	const char *word = start.text + start.offset;
	int32 size;
	uint64 hash;

	skip_word(cursor);
	size = cursor->offset - start.offset;
	if (size <= 8)
	{
		hash =
			load_bytes(start.text, start.offset, start.size) & (PG_UINT64_MAX >> (64 - 8 * size));
		counts->stop_words |= stop_word_bit(hash);
		hash = hash_extend(0, hash);
	}
	else
		hash = hash_64(word, size, 0);
	counts->letter_words += (uint8) ((*word | 0x20) - 'a') < 26 || has_letter(word, size);
	add_piece(&counts->words, hash, chars_read(cursor) - chars_read(&start));
}

static bool
is_among(UChar32 code, const UChar *set)
{
	while (*set != 0 && *set != code)
		set++;
	return *set != 0;
}

/* Does a line end a sentence, perhaps inside quotation marks or brackets? */
static bool
is_punctuated(const char *line, int32 size)
{
	static const UChar closers[] = {'"', '\'', ')', 0x00BB, 0x2019, 0x201D, 0};
	UChar32 code;

	do
	{
		/* NOLINTNEXTLINE(bugprone-narrowing-conversions) */
		U8_PREV((const uint8 *) line, 0, size, code);
	} while (size > 0 && is_among(code, closers));
	return code == '.' || u_hasBinaryProperty(code, UCHAR_S_TERM);
}

/* Counts a line, which has no white space at its ends, and returns its hash. */
static uint64
add_line(Counts *counts, const char *line, int32 size, int32 chars)
{
	static const UChar bullets[] = {'-',	'*',	0x00B7, 0x2022, 0x2023, 0x2043,
									0x25A0, 0x25AA, 0x25CB, 0x25CF, 0x25E6, 0};
	uint64 hash = hash_64(line, size, 0);
	int32 offset = 0;

	counts->bullet_lines += is_among(char_next(line, &offset, size), bullets);
	counts->ellipsis_lines += size >= 3 && (memcmp(line + size - 3, "...", 3) == 0 ||
											memcmp(line + size - 3, "\u2026", 3) == 0);
	counts->punctuated_lines += is_punctuated(line, size);
	counts->short_lines += chars < SHORT_LINE;
	add_piece(&counts->lines, hash, chars);
	return hash;
}

/* Reads up to MEASURED_WORDS words, and the white space after them. */
static void
read_text(Cursor *cursor, Counts *counts)
{
	uint64 paragraph = 0;

	skip_space(cursor);
	for (bool more = cursor->offset < cursor->size; more;)
	{
		Cursor start = *cursor;
		Cursor end;
		int32 newlines;

		do
		{
			CHECK_FOR_INTERRUPTS();
			read_word(cursor, counts);
			end = *cursor;
			newlines = skip_space(cursor);
			more = cursor->offset < cursor->size && counts->words.count < MEASURED_WORDS;
		} while (more && newlines == 0);

		paragraph = hash_extend(paragraph, add_line(counts, start.text + start.offset,
													end.offset - start.offset,
													chars_read(&end) - chars_read(&start)));
		if (newlines > 1 || !more)
		{
			add_piece(&counts->paragraphs, paragraph,
					  counts->lines.chars - counts->paragraphs.chars);
			paragraph = 0;
		}
	}
}

/* Counts the copies of a string that do not overlap. */
static int32
count_marks(const char *text, int32 size, const char *mark)
{
	const char *end = text + size;
	int32 mark_size = (int32) strlen(mark);
	int32 count = 0;

	while ((text = memchr(text, *mark, end - text)) != NULL)
	{
		bool found = end - text >= mark_size && memcmp(text, mark, mark_size) == 0;

		count += found;
		text += found ? mark_size : 1;
	}
	return count;
}

static double
share(int64 part, int32 whole)
{
	return whole > 0 ? (double) part / whole : 0;
}

static void
measure_repeats(const Counts *counts, double *of)
{
	Repeats lines = count_repeats(line_space.data, counts->lines.count);
	Repeats paragraphs = count_repeats(paragraph_space.data, counts->paragraphs.count);
	NgramRepeats ngrams = count_ngram_repeats(word_space.data, counts->words.count);

	of[MEASURE_REPEATED_LINES] = share(lines.count, counts->lines.count);
	of[MEASURE_REPEATED_LINE_CHARS] = share(lines.chars, counts->lines.chars);
	of[MEASURE_REPEATED_PARAGRAPHS] = share(paragraphs.count, counts->paragraphs.count);
	of[MEASURE_REPEATED_PARAGRAPH_CHARS] = share(paragraphs.chars, counts->paragraphs.chars);
	for (int n = 2; n <= 4; n++)
		of[MEASURE_TOP_2GRAM + n - 2] = share(ngrams.top[n], counts->words.chars);
	for (int n = 5; n <= LONGEST_NGRAM; n++)
		of[MEASURE_REPEATED_5GRAMS + n - 5] = share(ngrams.repeated[n], counts->words.chars);
}

Quality
measure_quality(const char *text, size_t size)
{
	Cursor cursor = {text, (int32) size};
	Counts counts = {{&word_space}, {&line_space}, {&paragraph_space}};
	Quality quality;
	double *of = quality.of;
	int32 words;

	read_text(&cursor, &counts);
	words = counts.words.count;
	of[MEASURE_MEAN_WORD_LENGTH] = share(counts.words.chars, words);
	of[MEASURE_HASH_SIGNS] = share(count_marks(text, cursor.offset, "#"), words);
	of[MEASURE_ELLIPSES] =
		share(count_marks(text, cursor.offset, "...") + count_marks(text, cursor.offset, "\u2026"),
			  words);
	of[MEASURE_LETTER_WORDS] = share(counts.letter_words, words);
	of[MEASURE_STOP_WORDS] = pg_popcount32(counts.stop_words);
	of[MEASURE_BULLET_LINES] = share(counts.bullet_lines, counts.lines.count);
	of[MEASURE_ELLIPSIS_LINES] = share(counts.ellipsis_lines, counts.lines.count);
	of[MEASURE_PUNCTUATED_LINES] = share(counts.punctuated_lines, counts.lines.count);
	of[MEASURE_SHORT_LINES] = share(counts.short_lines, counts.lines.count);
	measure_repeats(&counts, of);

	for (; cursor.offset < cursor.size; words++)
	{
		CHECK_FOR_INTERRUPTS();
		skip_word(&cursor);
		skip_space(&cursor);
	}
	of[MEASURE_WORDS] = words;

	scratch_trim(&word_space);
	scratch_trim(&line_space);
	scratch_trim(&paragraph_space);
	return quality;
}
