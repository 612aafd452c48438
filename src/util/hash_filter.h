/*
 * A Bloom filter of 64-bit hashes, which reads one word of memory for each test.
 *
 * PostgreSQL's own takes at least a megabyte and hashes each element again, which is too slow for
 * a test at every word of a text.
 */
#ifndef CURATE_HASH_FILTER_H
#define CURATE_HASH_FILTER_H

/* The words may lie in a bytea, which is not aligned. */
typedef struct HashFilter
{
	char *words;
	size_t nwords;
} HashFilter;

/* With two bytes an element, about one stranger in a hundred passes. */
static inline HashFilter
filter_create(size_t nelements)
{
	size_t nwords = nelements / 4 + 1;

	return (HashFilter){palloc0(nwords * sizeof(uint64)), nwords};
}

static inline char *
filter_word(HashFilter filter, uint64 hash)
{
	return filter.words + ((hash >> 32) * filter.nwords >> 32) * sizeof(uint64);
}

static inline uint64
filter_bits(uint64 hash)
{
	return UINT64CONST(1) << (hash >> 14 & 63) | UINT64CONST(1) << (hash >> 20 & 63) |
		   UINT64CONST(1) << (hash >> 26 & 63);
}

static inline void
filter_add(HashFilter filter, uint64 hash)
{
	uint64 word;

	memcpy(&word, filter_word(filter, hash), sizeof(word));
	word |= filter_bits(hash);
	memcpy(filter_word(filter, hash), &word, sizeof(word));
}

static inline void
filter_prefetch(HashFilter filter, uint64 hash)
{
	__builtin_prefetch(filter_word(filter, hash));
}

static inline bool
filter_may_have(HashFilter filter, uint64 hash)
{
	uint64 word;

	memcpy(&word, filter_word(filter, hash), sizeof(word));
	return (filter_bits(hash) & ~word) == 0;
}

#endif
