/*
 * The first look for many words in a word table. It is private to word_table.c.
 */
#ifndef CURATE_WORD_PROBE_H
#define CURATE_WORD_PROBE_H

#include "text/word_table.h"

#define INLINE_SIZE ((int32) sizeof(WordKey))

/* Words are probed this many at a time, in groups that fill a vector. */
#define PROBE_BATCH 512
#define PROBE_GROUP 8

typedef struct Probes
{
	uint32 homes[PROBE_BATCH];	   /* each word's home slot, as an offset in bytes */
	uint16 unsettled[PROBE_BATCH]; /* the words that need a full search, as long words always do */
	int32 nunsettled;
} Probes;

/* A word is settled if its home slot holds it or, with or_empty, holds nothing. */
extern void probe_words(const WordTable *table, const char *text, const WordSpan *spans,
						int32 count, bool or_empty, Probes *probes);

/* A key's hash is a sum of products of 16 bits, which one vector instruction makes for two keys. */
static const int16 key_factors[8] = {-25033, 31153, -19631, 27191, -29947, 21563, -23869, 18077};

#define HASH_SPREAD 0x9E3779B1U

static inline uint32
home_slot(const WordTable *table, WordKey key)
{
	int16 parts[lengthof(key_factors)];
	uint32 sum = 0;

	memcpy(parts, &key, sizeof(parts));
	for (int i = 0; i < (int) lengthof(parts); i++)
		sum += (uint32) (parts[i] * key_factors[i]);
	return sum * HASH_SPREAD >> table->shift;
}

static inline WordSlot *
slot_at(WordSlot *slots, uint32 offset)
{
	return (WordSlot *) ((char *) slots + offset);
}

/* The key of a short word of the tokenizer's, after which 16 bytes can always be read. */
static inline WordKey
padded_key(const char *word, size_t size)
{
	static const uint8 ones_then_zeros[2 * INLINE_SIZE] = {255, 255, 255, 255, 255, 255, 255, 255,
														   255, 255, 255, 255, 255, 255, 255, 255};
	const uint8 *mask = ones_then_zeros + INLINE_SIZE - size;
	uint8 bytes[INLINE_SIZE];
	WordKey key;

	for (int i = 0; i < INLINE_SIZE; i++)
		bytes[i] = word[i] & mask[i];
	memcpy(&key, bytes, sizeof(key));
	return key;
}

#endif
