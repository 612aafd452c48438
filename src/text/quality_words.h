/*
 * The words of a text, as the measures of quality need them.
 */
#ifndef CURATE_QUALITY_WORDS_H
#define CURATE_QUALITY_WORDS_H

#include "text/char_class.h"
#include "text/repeats.h"
#include "text/tokenizer.h"

/* The other measures stop after this many words or lines, which bounds the memory that they take.
 */
#define MEASURED_WORDS 1000000

typedef struct MeasuredWords
{
	int32 total;
	int32 size; /* the bytes of the text that hold the measured words */
	int32 count;
	Piece *pieces; /* they last until the next call */
	int32 chars;
	int32 without_letters;
} MeasuredWords;

extern MeasuredWords measure_spaced_words(const char *text, int32 size);
extern MeasuredWords measure_tokenized_words(const char *text, int32 size, Tokenizer tokenizer);

extern int32 count_stop_words(MeasuredWords words, int32 enough);
extern bool is_blank_outside_ascii(UChar32 code);

/* Is a character white space, or invisible? */
static inline bool
is_blank(UChar32 code)
{
	return code < 0x80 ? code == ' ' || (uint8) (code - '\t') < 5 : is_blank_outside_ascii(code);
}

#endif
