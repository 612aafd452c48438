/*
 * The measures of a text that Gopher's and FineWeb's rules go by.
 */
#ifndef CURATE_QUALITY_H
#define CURATE_QUALITY_H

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
	MEASURE_LINE_BREAKS, /* this and the rest have functions of their own */
	MEASURE_SYMBOL_CHARS,
	MEASURE_PROSE_CHARS,
	NMEASURES
} Measure;

typedef struct Quality
{
	double of[NMEASURES];
} Quality;

/* In place of a tokenizer: a word is what lies between white space, as in the papers. */
#define SPACED_WORDS (-1)

/* What a caller that only compares measures with limits can do without. */
typedef struct Shortcuts
{
	double top_ngrams; /* shares up to these may be given as zero */
	double repeated_ngrams;
	int32 stop_words; /* more may be given as this many */
	bool skip_symbols;
	bool skip_prose;
} Shortcuts;

#define NO_SHORTCUTS ((Shortcuts){.stop_words = PG_INT32_MAX})

extern Quality measure_quality(const char *text, size_t size, int tokenizer, Shortcuts shortcuts);

#endif
