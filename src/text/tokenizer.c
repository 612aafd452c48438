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

/* A run without a separator has to fit in one piece, and NFKC can make it 11 times as long. */
#define MAX_RUN_MB 16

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

/* Returns the size of the first piece of text, which ends before a separator that stays as it is.
 */
static int32
piece_size(const char *text, int32 size)
{
	const CharClass inert = CHAR_BOUNDARY | CHAR_NORMAL | CHAR_FOLDED;
	int32 end = PIECE_SIZE;

	if (size <= PIECE_SIZE)
		return size;

	while (end < size && U8_IS_TRAIL(text[end]))
		end++;
	for (int32 next = end; end < size; end = next)
	{
		CharClass class = char_class(char_next(text, &next, size));

		if ((class & (inert | CHAR_WORD | CHAR_EXTENDS)) == inert)
			break;
		if (end >= PIECE_SIZE + MAX_RUN_MB * 1024 * 1024)
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("text runs for more than %d MB without a space or punctuation", MAX_RUN_MB),
				errhint("Leave such rows out with a view or a WHERE clause."));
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
