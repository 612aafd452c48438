/*
 * The measures of a text that Gopher's and FineWeb's rules go by.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "miscadmin.h"
#include "text/ascii.h"
#include "text/hash.h"
#include "text/quality.h"
#include "text/quality_words.h"
#include "text/vector.h"

/* A line that is narrower than this is short. */
#define SHORT_LINE 30

/* A passage of prose is at least this wide, and a line that it is wrapped to at least this. */
#define SHORTEST_PASSAGE 60
#define SHORTEST_WRAPPED 50

typedef struct Pieces
{
	Scratch *space;
	int32 count;
	int32 chars;
} Pieces;

/* The wrapped lines so far of a sentence that has not ended. */
typedef struct Passage
{
	uint64 hash;
	int32 chars;
	int32 width;
} Passage;

typedef struct Lines
{
	Pieces lines;
	Pieces paragraphs;
	Pieces passages;
	Passage open;
	int32 bulleted;
	int32 trailing_off;
	int32 punctuated;
	int32 too_short;
} Lines;

static Scratch line_space;
static Scratch paragraph_space;
static Scratch passage_space;

static inline void
add_piece(Pieces *pieces, uint64 hash, int32 chars)
{
	Piece *list = scratch_reserve(pieces->space, ((size_t) pieces->count + 2) * sizeof(Piece));

	list[pieces->count] = (Piece){hash, pieces->chars};
	pieces->chars += chars;
	list[++pieces->count].chars_before = pieces->chars;
}

static inline UChar32
char_previous(const char *text, int32 *offset)
{
	UChar32 code;

	/* NOLINTNEXTLINE(bugprone-narrowing-conversions) */
	U8_PREV((const uint8 *) text, 0, *offset, code);
	return code < 0 ? ' ' : code;
}

static bool
is_among(UChar32 code, const UChar *set)
{
	while (*set != 0 && *set != code)
		set++;
	return *set != 0;
}

/*
 * Does a line end a sentence, perhaps inside quotation marks or brackets? Thai and Lao have no full
 * stop, and those of Tibetan and Khmer are unknown to some versions of ICU.
 */
static bool
is_punctuated(const char *line, int32 size)
{
	UChar32 code;

	do
		code = char_previous(line, &size);
	while (size > 0 && is_among(code, u"\"')»’”」』）"));
	if (code < 0x80)
		return code == '.' || code == '?' || code == '!';
	return (code >= 0x0E00 && code <= 0x0EFF) || is_among(code, u"།༎។៕") ||
		   u_hasBinaryProperty(code, UCHAR_S_TERM);
}

/* A wide character, as of Chinese, counts twice, until the width is enough. */
static inline int32
width_of(const char *line, int32 size, int32 chars, int32 enough)
{
	int32 width = chars;

	for (int32 offset = 0; size > chars && width < enough && offset < size;)
	{
		UChar32 code = char_next(line, &offset, size);
		int kind =
			code < 0x1100 ? U_EA_NARROW : u_getIntPropertyValue(code, UCHAR_EAST_ASIAN_WIDTH);

		width += kind == U_EA_WIDE || kind == U_EA_FULLWIDTH;
	}
	return width;
}

static int32
count_chars(const char *line, int32 size)
{
	int32 chars = size;
	int32 offset = 0;

	for (; size - offset >= (int32) sizeof(Vector); offset += sizeof(Vector))
	{
		Vector bytes;

		memcpy(&bytes, line + offset, sizeof(bytes));
		if (unlikely(vector_bits(bytes) != 0))
			chars -= vector_count((Vector) (bytes - 0x80 < 0x40));
	}
	if (size >= (int32) sizeof(Vector) &&
		((load_eight(line + size - 16) | load_eight(line + size - 8)) & EVERY_BYTE(0x80)) == 0)
		return chars;
	for (; offset < size; offset++)
		chars -= U8_IS_TRAIL(line[offset]);
	return chars;
}

/* Counts the characters that are neither blank nor parts of words. */
static int32
count_symbols(const char *text, int32 size)
{
	int32 symbols = 0;

	for (int32 offset = 0; offset < size; offset += sizeof(Vector))
	{
		Vector bytes = ' ' - (Vector){0};

		CHECK_FOR_INTERRUPTS();
		if (likely(size - offset >= (int32) sizeof(Vector)))
			memcpy(&bytes, text + offset, sizeof(Vector));
		else
			memcpy(&bytes, text + offset, size - offset);
		symbols += vector_count((Vector) ~(((bytes | 0x20) - 'a' < 26) | (bytes - '0' < 10) |
										   (bytes == ' ') | (bytes - '\t' < 5) | (bytes == '_') |
										   (bytes >= 0x80)));
		for (uint32 leads = vector_bits((Vector) (bytes >= 0xC0)); leads != 0; leads &= leads - 1)
		{
			int32 start = offset + __builtin_ctz(leads);
			UChar32 code = char_next(text, &start, size);

			symbols += !(char_class(code) & CHAR_IN_WORD) && !is_blank(code);
		}
	}
	return symbols;
}

/* Does a line end a sentence before its references, as in "1850.[2][3]"? */
static bool
ends_in_references(const char *line, int32 size)
{
	int32 end = size;

	while (end > 0 && line[end - 1] == ']')
	{
		int32 digits = end - 1;

		while (digits > 0 && is_digit(line[digits - 1]))
			digits--;
		if (digits < 2 || digits == end - 1 || line[digits - 1] != '[')
			break;
		end = digits - 1;
	}
	return end < size && is_punctuated(line, end);
}

/* Adds a line to the open passage, which counts as prose once a sentence or a colon ends it. */
static void
add_to_passage(Lines *counts, const char *line, int32 size, Passage added, bool ends)
{
	Passage *open = &counts->open;

	if (open->chars > 0)
	{
		int32 offset = 0;
		UChar32 first = char_next(line, &offset, size);

		if (!u_isalpha(first) || u_isupper(first))
			*open = (Passage){0};
	}
	*open = (Passage){hash_extend(open->hash, added.hash), open->chars + added.chars,
					  Min(open->width + added.width, SHORTEST_PASSAGE)};
	ends = ends || ends_in_references(line, size) || is_among(char_previous(line, &size), u":：");
	if (ends && open->width >= SHORTEST_PASSAGE)
		add_piece(&counts->passages, open->hash, open->chars);
	if (ends || added.width < SHORTEST_WRAPPED)
		*open = (Passage){0};
}

/* Counts a line, which has nothing blank at its ends, and returns its hash. */
static uint64
add_line(Lines *counts, const char *line, int32 size, bool skip_prose)
{
	uint64 hash = hash_64(line, size, 0);
	int32 chars = count_chars(line, size);
	int32 width = width_of(line, size, chars, skip_prose ? SHORT_LINE : SHORTEST_PASSAGE);
	bool trails_off = size >= 3 && (memcmp(line + size - 3, "...", 3) == 0 ||
									memcmp(line + size - 3, "\u2026", 3) == 0);
	bool punctuated = is_punctuated(line, size);
	int32 offset = 0;

	counts->bulleted += is_among(char_next(line, &offset, size), u"-*·•‣⁃■▪○●◦・");
	counts->trailing_off += trails_off;
	counts->punctuated += punctuated;
	counts->too_short += width < SHORT_LINE;
	if (!skip_prose)
		add_to_passage(counts, line, size, (Passage){hash, chars, width},
					   punctuated && !trails_off);
	add_piece(&counts->lines, hash, chars);
	return hash;
}

/* Goes to the start of the next line's text, and returns how many newlines came before it. */
static int32
skip_blanks(const char *text, int32 *offset, int32 size)
{
	int32 newlines = 0;

	for (int32 next = *offset; *offset < size && is_blank(char_next(text, &next, size));)
	{
		CHECK_FOR_INTERRUPTS();
		newlines += text[*offset] == '\n';
		*offset = next;
	}
	return newlines;
}

static Lines
read_lines(const char *text, int32 size, bool skip_prose)
{
	Lines counts = {{&line_space}, {&paragraph_space}, {&passage_space}};
	uint64 paragraph = 0;
	int32 offset = 0;

	skip_blanks(text, &offset, size);
	for (bool more = offset < size; more;)
	{
		const char *line = text + offset;
		const char *newline = memchr(line, '\n', size - offset);
		int32 length = newline != NULL ? (int32) (newline - line) : size - offset;
		int32 newlines;

		offset += length;
		for (int32 last = length; last > 0 && is_blank(char_previous(line, &last)); length = last)
			CHECK_FOR_INTERRUPTS();
		paragraph = hash_extend(paragraph, add_line(&counts, line, length, skip_prose));
		newlines = skip_blanks(text, &offset, size);
		more = offset < size && counts.lines.count < MEASURED_WORDS;
		if (newlines > 1 || !more)
		{
			add_piece(&counts.paragraphs, paragraph, counts.lines.chars - counts.paragraphs.chars);
			paragraph = 0;
			counts.open = (Passage){0};
		}
	}
	return counts;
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

static NgramRepeats
count_ngrams(MeasuredWords words, Shortcuts shortcuts)
{
	if (shortcuts.top_ngrams > 0 && shortcuts.repeated_ngrams > 0)
	{
		NgramBounds bounds = bound_ngram_repeats(words.pieces, words.count);

		if (share(bounds.top, words.chars) <= shortcuts.top_ngrams &&
			share(bounds.repeated, words.chars) <= shortcuts.repeated_ngrams)
			return (NgramRepeats){0};
	}
	return count_ngram_repeats(words.pieces, words.count);
}

static void
measure_words(const char *text, MeasuredWords words, Shortcuts shortcuts, double *of)
{
	NgramRepeats ngrams = count_ngrams(words, shortcuts);

	of[MEASURE_WORDS] = words.total;
	of[MEASURE_MEAN_WORD_LENGTH] = share(words.chars, words.count);
	of[MEASURE_HASH_SIGNS] = share(count_marks(text, words.size, "#"), words.count);
	of[MEASURE_ELLIPSES] =
		share(count_marks(text, words.size, "...") + count_marks(text, words.size, "\u2026"),
			  words.count);
	of[MEASURE_LETTER_WORDS] = share(words.count - words.without_letters, words.count);
	of[MEASURE_STOP_WORDS] = count_stop_words(words, shortcuts.stop_words);
	for (int n = 2; n <= 4; n++)
		of[MEASURE_TOP_2GRAM + n - 2] = share(ngrams.top[n], words.chars);
	for (int n = 5; n <= LONGEST_NGRAM; n++)
		of[MEASURE_REPEATED_5GRAMS + n - 5] = share(ngrams.repeated[n], words.chars);
}

static void
measure_lines(const char *text, MeasuredWords words, Shortcuts shortcuts, double *of)
{
	Lines counts = read_lines(text, words.size, shortcuts.skip_prose);
	int32 nlines = counts.lines.count;
	Repeats lines = count_repeats(line_space.data, nlines);
	Repeats paragraphs = count_repeats(paragraph_space.data, counts.paragraphs.count);
	Repeats passages = count_repeats(passage_space.data, counts.passages.count);

	of[MEASURE_BULLET_LINES] = share(counts.bulleted, nlines);
	of[MEASURE_ELLIPSIS_LINES] = share(counts.trailing_off, nlines);
	of[MEASURE_PUNCTUATED_LINES] = share(counts.punctuated, nlines);
	of[MEASURE_SHORT_LINES] = share(counts.too_short, nlines);
	of[MEASURE_LINE_BREAKS] = share(Max(nlines - 1, 0), words.count);
	of[MEASURE_SYMBOL_CHARS] =
		shortcuts.skip_symbols ? 0 : share(count_symbols(text, words.size), counts.lines.chars);
	of[MEASURE_REPEATED_LINES] = share(lines.count, nlines);
	of[MEASURE_REPEATED_LINE_CHARS] = share(lines.chars, counts.lines.chars);
	of[MEASURE_REPEATED_PARAGRAPHS] = share(paragraphs.count, counts.paragraphs.count);
	of[MEASURE_REPEATED_PARAGRAPH_CHARS] = share(paragraphs.chars, counts.paragraphs.chars);
	of[MEASURE_PROSE_CHARS] = share(counts.passages.chars - passages.chars, counts.lines.chars);
	scratch_trim(&passage_space);
	scratch_trim(&line_space);
	scratch_trim(&paragraph_space);
}

/* Takes a Tokenizer, or SPACED_WORDS. */
Quality
measure_quality(const char *text, size_t size, int tokenizer, Shortcuts shortcuts)
{
	MeasuredWords words = tokenizer == SPACED_WORDS
							  ? measure_spaced_words(text, (int32) size)
							  : measure_tokenized_words(text, (int32) size, tokenizer);
	Quality quality;

	measure_words(text, words, shortcuts, quality.of);
	measure_lines(text, words, shortcuts, quality.of);
	return quality;
}
