/*
 * The measures of a text that Gopher's and FineWeb's rules go by.
 *
 * As in the papers, a word is what lies between white space, whatever the tokenizer would say.
 */
#ifndef CURATE_QUALITY_H
#define CURATE_QUALITY_H

/* The other measures stop after this many words, which bounds the memory that they take. */
#define MEASURED_WORDS 1000000

/* In the order of the columns of curate.quality(). */
typedef enum Measure
{
	MEASURE_WORDS,
	MEASURE_MEAN_WORD_LENGTH,
	MEASURE_HASH_SIGNS,
	MEASURE_ELLIPSES,
	MEASURE_BULLET_LINES,
	MEASURE_ELLIPSIS_LINES,
	MEASURE_LETTER_WORDS,
	MEASURE_STOP_WORDS,
	MEASURE_REPEATED_LINES,
	MEASURE_REPEATED_PARAGRAPHS,
	MEASURE_REPEATED_LINE_CHARS,
	MEASURE_REPEATED_PARAGRAPH_CHARS,
	MEASURE_TOP_2GRAM,
	MEASURE_TOP_3GRAM,
	MEASURE_TOP_4GRAM,
	MEASURE_REPEATED_5GRAMS,
	MEASURE_REPEATED_6GRAMS,
	MEASURE_REPEATED_7GRAMS,
	MEASURE_REPEATED_8GRAMS,
	MEASURE_REPEATED_9GRAMS,
	MEASURE_REPEATED_10GRAMS,
	MEASURE_PUNCTUATED_LINES,
	MEASURE_SHORT_LINES,
	NMEASURES
} Measure;

typedef struct Quality
{
	double of[NMEASURES];
} Quality;

extern Quality measure_quality(const char *text, size_t size);

#endif
