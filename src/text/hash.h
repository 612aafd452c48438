/*
 * XXH3. Its values are stored in digests and decide random draws, so it can never be replaced.
 */
#ifndef CURATE_HASH_H
#define CURATE_HASH_H

/* A 128-bit hash, most significant byte first. */
typedef struct Hash128
{
	uint8 bytes[16];
} Hash128;

extern uint64 hash_64(const void *data, size_t size, uint64 seed);
extern Hash128 hash_128(const void *data, size_t size, uint64 seed);

static inline bool
hash_equal(const Hash128 *a, const Hash128 *b)
{
	return memcmp(a, b, sizeof(Hash128)) == 0;
}

#endif
