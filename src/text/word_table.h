/*
 * A hash table from words to 64-bit values, built for counting running text.
 *
 * A word of up to 16 bytes is its own key: it sits in its slot, padded with zeros, and compares
 * as two integers. Finding it touches one cache line and follows no pointer. Words come in
 * batches, so that their slots are fetched from memory together. Longer words live in an arena.
 *
 * Keys must be UTF-8, not empty, and free of NUL. Nothing can be deleted, and the order of the
 * slots means nothing. For other keys use simplehash.h.
 */
#ifndef CURATE_WORD_TABLE_H
#define CURATE_WORD_TABLE_H

#include "text/tokenizer.h"

/*
 * Limits of a table, and so of a unigram. One aggregate state can never spill to disk, and an
 * imprint's text form, which names each word twice with any count, has to stay under 1 GB.
 */
#define MAX_DISTINCT_WORDS 16000000
#define MAX_WORDS_MB 300

typedef struct WordKey
{
	uint64 head;
	uint64 tail;
} WordKey;

typedef struct WordSlot
{
	WordKey key; /* all zero in an empty slot */
	int64 value;
} WordSlot;

typedef struct WordTable
{
	MemoryContext context;
	WordSlot *slots;
	uint32 nslots; /* a power of two */
	int shift;	   /* takes a 32-bit hash to a slot */
	uint32 nwords;
	char *arena;
	size_t arena_size;
	size_t arena_capacity;
} WordTable;

/* A word, not NUL-terminated, with its count or other value. */
typedef struct WordCount
{
	const char *word;
	int32 size;
	int64 count;
} WordCount;

extern void word_table_init(WordTable *table, MemoryContext context);
extern void word_table_reserve(WordTable *table, size_t nwords);
extern int64 *word_table_enter(WordTable *table, const char *word, int32 size);
extern int64 word_table_get(const WordTable *table, const char *word, int32 size);
extern WordCount *word_table_list(const WordTable *table);

extern void word_table_count(WordTable *table, const Words *words);
extern const uint32 *word_table_lookup(const WordTable *table, const Words *words);
extern void word_table_tally(const WordTable *table, const Words *words, int64 *counts);

extern void check_word_limits(size_t nwords, size_t bytes);

#endif
