/*
 * The one place that compiles xxHash, whose header holds the whole library.
 */
#include "postgres.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#if XXH_VERSION_NUMBER < 800
#error "pg_curate needs xxHash 0.8 or later: before it, XXH3 gave other hashes"
#endif

#include "text/hash.h"

uint64
hash_64(const void *data, size_t size, uint64 seed)
{
	return XXH3_64bits_withSeed(data, size, seed);
}

Hash128
hash_128(const void *data, size_t size, uint64 seed)
{
	XXH128_canonical_t canonical;
	Hash128 hash;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(data, size, seed));
	memcpy(hash.bytes, canonical.digest, sizeof(hash.bytes));
	return hash;
}
