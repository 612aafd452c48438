/*
 * Runs of words that a text shares with a benchmark.
 */
#ifndef CURATE_NGRAMS_H
#define CURATE_NGRAMS_H

#include "stats/wire.h"

#define MAX_NGRAM 100
#define MAX_PATTERNS 30000000

/* A run of the benchmark's words: the hash of all of it, and that of its last few words. */
typedef struct Pattern
{
	uint64 whole;
	uint64 ending;
} Pattern;

/* The runs of a benchmark, while its texts are being added. */
typedef struct Patterns
{
	int ngram;
	int min_words; /* at most ngram */
	int64 texts;   /* those with words */
	int64 short_texts;
	size_t count;
	size_t capacity;
	Pattern *items;
} Patterns;

extern Patterns *patterns_create(int ngram, int min_words, MemoryContext context);
extern void patterns_add(Patterns *patterns, Bytes text);
extern void patterns_write_index(Patterns *patterns, StringInfo output);

extern bool find_shared_words(Bytes index, Bytes text, StringInfo words);

#endif
