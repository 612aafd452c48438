/*
 * A text as the hashes of its case-folded words, for comparing it with other texts.
 *
 * Signatures and fitted targets are stored, so these hashes can never change, and are the same on
 * every processor.
 */
#ifndef CURATE_WORD_HASHES_H
#define CURATE_WORD_HASHES_H

/* The two lowest bits of a hash say what kind of word it is. */
#define WORD_IS_LETTER 0x1 /* one letter of an alphabet */
#define WORD_IS_NUMBER 0x2

#define RUN_MULTIPLIER UINT64CONST(0x9E3779B97F4A7C15)

typedef struct WordHashes
{
	uint32 *items;
	int32 count;
} WordHashes;

extern WordHashes hash_words(const char *text, size_t size);
extern WordHashes hash_quoted_words(const char *text, size_t size);

/* The words as digits of a number. It can be rolled along a text, but its low bits are poor. */
static inline uint64
run_sum(const uint32 *words, int length)
{
	uint64 sum = 0;
	uint64 power = 1;

#pragma GCC unroll 5
	for (int i = length - 1; i >= 0; i--)
		sum += words[i] * (power *= RUN_MULTIPLIER);
	return sum;
}

static inline uint64
run_mix(uint64 sum)
{
	return (sum ^ sum >> 32) * RUN_MULTIPLIER;
}

static inline uint64
run_hash(const uint32 *words, int length)
{
	return run_mix(run_sum(words, length));
}

#endif
