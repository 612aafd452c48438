/*
 * The four tokenizers: cut a piece, normalise it, find its words.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/char_class.h"
#include "text/dictionary.h"
#include "text/normalize.h"
#include "text/tokenizer.h"

#define PIECE_SIZE 4096

/*
 * A run without a separator has to fit in one piece, and NFKC can make it 11 times as long. So it
 * is cut after this many bytes, as if a space stood there.
 */
#define MAX_RUN_SIZE 17000000

static const struct
{
	const char *name;
	bool standard;
	bool fold;
} tokenizers[] = {
	[TOKENIZER_SIMPLE] = {"simple", false, false},
	[TOKENIZER_STANDARD] = {"standard", true, false},
	[TOKENIZER_SIMPLE_CASEFOLD] = {"simple_casefold", false, true},
	[TOKENIZER_STANDARD_CASEFOLD] = {"standard_casefold", true, true},
};

Tokenizer
tokenizer_by_name(const char *name, size_t size)
{
	for (int i = 0; i < (int) lengthof(tokenizers); i++)
		if (strlen(tokenizers[i].name) == size && memcmp(tokenizers[i].name, name, size) == 0)
			return (Tokenizer) i;

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown tokenizer \"%.*s\"", (int) size, name),
			errhint("Use \"standard\", \"simple\", \"standard_casefold\" or \"simple_casefold\"."));
}

const char *
tokenizer_name(Tokenizer tokenizer)
{
	return tokenizers[tokenizer].name;
}

void
tokenizer_check_same(Tokenizer a, Tokenizer b)
{
	if (a != b)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot combine values made by different tokenizers"),
				errdetail("One uses \"%s\" and the other \"%s\".", tokenizer_name(a),
						  tokenizer_name(b)),
				errhint("Count both with the same tokenizer."));
}

/* Steps over a character, and returns whether its normal form starts with a break between words. */
static bool
skip_separator(const char *text, int32 *offset, int32 size)
{
	const CharClass inert = CHAR_BOUNDARY | CHAR_NORMAL | CHAR_FOLDED;
	UChar32 code = char_next(text, offset, size);
	CharClass class = char_class(code);

	if ((class & (CHAR_BOUNDARY | CHAR_NORMAL)) == CHAR_BOUNDARY)
		class = char_class(decomposition_start(code));
	return (class & (inert | CHAR_IN_WORD)) == inert;
}

/* Returns the size of the first piece of text, which ends before a separator if it can. */
static int32
piece_size(const char *text, int32 size)
{
	int32 run_start = 0;
	int32 next;
	int32 end;

	if (size <= PIECE_SIZE)
		return size;

	for (end = PIECE_SIZE; end > 0; end--)
	{
		next = end;
		if (!U8_IS_TRAIL(text[end]) && skip_separator(text, &next, size))
			return end;
	}

	/* The piece is one long run, after the separator that may lead it. */
	next = 0;
	if (skip_separator(text, &next, size))
		run_start = next;
	for (end = next; end < size; end = next)
	{
		CHECK_FOR_INTERRUPTS();
		if (skip_separator(text, &next, size) || next - run_start > MAX_RUN_SIZE)
			break;
	}
	return end;
}

/* Sets reader->words to those of the next piece, which may have none. False means the end. */
bool
next_words(WordReader *reader)
{
	static Scratch copy;
	static Scratch normal;
	static Scratch runs;
	static Scratch split;
	const char *source = reader->source + reader->offset;
	TextScan scan = {.keep_marks = tokenizers[reader->tokenizer].standard,
					 .fold = tokenizers[reader->tokenizer].fold};
	Words *words = &reader->words;
	int32 size;
	char *text;

	scratch_trim(&copy);
	scratch_trim(&normal);
	scratch_trim(&runs);
	scratch_trim(&split);
	if (reader->offset == reader->source_size)
		return false;

	CHECK_FOR_INTERRUPTS();
	scan.size = piece_size(source, reader->source_size - reader->offset);
	scan.text = text = pad_text(&copy, 0, source, scan.size);
	reader->offset += scan.size;

	/* Most pieces are normal as they stand, and are scanned once. */
	scan_characters(&scan);
	if (normalize_text(&scan, &normal, &size))
	{
		scan.text = text = normal.data;
		scan.size = size;
		scan_characters(&scan);
	}
	if (scan.fold)
		fold_ascii(text, scan.size);

	*words = (Words){.text = text, .size = scan.size, .count = scan_words(&scan, &runs)};
	words->spans = runs.data;
	if (scan.keep_marks && scan.needs_dictionary)
	{
		/* No two words of one byte are neighbours, and other words have two bytes or more. */
		WordSpan *spans = scratch_reserve(&split, (words->size / 2 + 1) * sizeof(WordSpan));

		words->count = dictionary_split(words->text, words->spans, words->count, spans);
		words->spans = spans;
	}
	return true;
}
