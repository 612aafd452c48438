/*
 * A target's words, numbered, and texts as counts of those numbers.
 */
#ifndef CURATE_VOCABULARY_H
#define CURATE_VOCABULARY_H

#include "text/word_table.h"

/* A word's id is its index plus one. Id 0 stands for every word that the target lacks. */
typedef struct Vocabulary
{
	Tokenizer tokenizer;
	int32 nwords;
	WordTable ids;
} Vocabulary;

/* The words of one line or document. */
typedef struct Bag
{
	int64 size;		 /* all its words, the target's or not */
	int32 ndistinct; /* entries in ids */
	uint32 *ids;	 /* the target words that it holds */
	uint32 *times;	 /* how often it holds each, by id */
} Bag;

extern void vocabulary_init(Vocabulary *vocabulary, Tokenizer tokenizer, const WordCount *words,
							int32 nwords, MemoryContext context);
extern int64 vocabulary_count(const Vocabulary *vocabulary, const char *text, size_t size,
							  int64 *counts_by_id);
extern int64 vocabulary_count_first(const Vocabulary *vocabulary, const char *text, size_t size,
									int64 most, int64 *counts_by_id);

extern void bag_init(Bag *bag, int32 nwords);
extern void bag_clear(Bag *bag);
extern void bag_add(Bag *bag, const uint32 *ids, int32 count);
extern void bag_merge(Bag *bag, const Bag *other);

#endif
