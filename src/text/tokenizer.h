/*
 * The four tokenizers.
 *
 * A text is read in pieces of a few kilobytes, each cut between words, so that the work on a
 * piece stays in the processor's first cache and a text of any size takes the same memory:
 *
 *		WordReader reader = read_words(tokenizer, text, size);
 *
 *		while (next_words(&reader))
 *			... reader.words.spans[0 .. reader.words.count - 1] ...
 *
 * All readers share one set of buffers, so a piece lasts until the next call of next_words().
 */
#ifndef CURATE_TOKENIZER_H
#define CURATE_TOKENIZER_H

#include "text/scanner.h"

/* These numbers are stored. */
typedef enum Tokenizer
{
	TOKENIZER_SIMPLE = 0,
	TOKENIZER_STANDARD = 1,
	TOKENIZER_SIMPLE_CASEFOLD = 2,
	TOKENIZER_STANDARD_CASEFOLD = 3
} Tokenizer;

/* Some words of a text. */
typedef struct Words
{
	const char *text; /* normalised and padded; it has the newlines of the source */
	int32 size;
	const WordSpan *spans;
	int32 count;
} Words;

typedef struct WordReader
{
	Tokenizer tokenizer;
	const char *source;
	int32 source_size;
	int32 offset;
	Words words;
} WordReader;

extern Tokenizer tokenizer_by_name(const char *name, size_t size);
extern const char *tokenizer_name(Tokenizer tokenizer);
extern void tokenizer_check_same(Tokenizer a, Tokenizer b);

extern bool next_words(WordReader *reader);

static inline WordReader
read_words(Tokenizer tokenizer, const char *text, size_t size)
{
	return (WordReader){.tokenizer = tokenizer, .source = text, .source_size = (int32) size};
}

#endif
