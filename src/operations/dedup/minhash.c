/*
 * The similarity of two texts, and the MinHash signatures that estimate it.
 *
 * A 5-gram is a well-mixed odd number of 32 bits, and each random order multiplies it by another.
 * So an order costs one multiplication and one minimum, and a vector does eight orders at once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/dedup/minhash.h"
#include "text/hash.h"
#include "util/sort_hashes.h"

#define BATCH_SIZE 1024

static uint32 multipliers[SIGNATURE_SIZE];

static int32
count_shingles(WordHashes words)
{
	return Max(words.count - SHINGLE_WORDS + 1, 0);
}

/* Returns the distinct 5-grams of a text, in order of their hashes. */
static uint64 *
shingle_set(Bytes text, size_t *count)
{
	WordHashes words = hash_words(text.data, text.size);
	int32 nshingles = count_shingles(words);
	uint64 *shingles = palloc_extended(nshingles * sizeof(uint64), MCXT_ALLOC_HUGE);

	for (int32 i = 0; i < nshingles; i++)
		shingles[i] = run_hash(words.items + i, SHINGLE_WORDS);
	*count = sort_distinct(shingles, nshingles);
	return shingles;
}

/* A text that is too short for a 5-gram is similar only to itself. */
double
exact_similarity(Bytes a, Bytes b)
{
	size_t na;
	size_t nb;
	size_t shared = 0;
	const uint64 *in_a = shingle_set(a, &na);
	const uint64 *in_b = shingle_set(b, &nb);

	if (na == 0 || nb == 0)
		return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
	for (size_t i = 0, j = 0; i < na && j < nb;)
	{
		uint64 lowest = Min(in_a[i], in_b[j]);

		shared += in_a[i] == in_b[j];
		i += in_a[i] == lowest;
		j += in_b[j] == lowest;
	}
	return (double) shared / (double) (na + nb - shared);
}

static void
lower_minima_portable(uint32 *restrict minima, const uint32 *shingles, int count)
{
	for (int i = 0; i < count; i++)
		for (int order = 0; order < SIGNATURE_SIZE; order++)
			minima[order] = Min(minima[order], shingles[i] * multipliers[order]);
}

#ifdef HAVE_X86_PATHS

/* As many vectors of minima as fit in the registers beside their multipliers. */
#define VECTORS 6

AVX2_FUNCTION static void
lower_minima_avx2(uint32 *minima, const uint32 *shingles, int count)
{
	for (int first = 0; first < SIGNATURE_SIZE; first += VECTORS * 8)
	{
		__m256i factors[VECTORS];
		__m256i lowest[VECTORS];

		memcpy(factors, multipliers + first, sizeof(factors));
		memcpy(lowest, minima + first, sizeof(lowest));
		for (int i = 0; i < count; i++)
		{
			__m256i shingle = _mm256_set1_epi32((int) shingles[i]);

#pragma GCC unroll 6
			for (int v = 0; v < VECTORS; v++)
				lowest[v] = _mm256_min_epu32(lowest[v], _mm256_mullo_epi32(shingle, factors[v]));
		}
		memcpy(minima + first, lowest, sizeof(lowest));
	}
}

/* With twice as many registers of twice the width, the whole signature fits. */
AVX512_FUNCTION static void
lower_minima_avx512(uint32 *minima, const uint32 *shingles, int count)
{
	__m512i factors[SIGNATURE_SIZE / 16];
	__m512i lowest[SIGNATURE_SIZE / 16];

	memcpy(factors, multipliers, sizeof(factors));
	memcpy(lowest, minima, sizeof(lowest));
	for (int i = 0; i < count; i++)
	{
		__m512i shingle = _mm512_set1_epi32((int) shingles[i]);

#pragma GCC unroll 12
		for (int v = 0; v < SIGNATURE_SIZE / 16; v++)
			lowest[v] = _mm512_min_epu32(lowest[v], _mm512_mullo_epi32(shingle, factors[v]));
	}
	memcpy(minima, lowest, sizeof(lowest));
}

#endif

static void
lower_minima(uint32 *minima, const uint32 *shingles, int count, SimdLevel ceiling)
{
#ifdef HAVE_X86_PATHS
	SimdLevel level = Min(simd_level(), ceiling);

	if (level != SIMD_NONE)
	{
		(level == SIMD_AVX512 ? lower_minima_avx512 : lower_minima_avx2)(minima, shingles, count);
		return;
	}
#endif
	lower_minima_portable(minima, shingles, count);
}

/* Returns false if the text is too short for a 5-gram. Every ceiling gives the same signature. */
bool
make_signature(WordHashes words, SimdLevel ceiling, Signature *signature)
{
	int32 nshingles = count_shingles(words);
	uint32 minima[SIGNATURE_SIZE];
	const uint64 oldest_power = run_sum((uint32[SHINGLE_WORDS]){1}, SHINGLE_WORDS);

	if (multipliers[0] == 0)
		for (int order = 0; order < SIGNATURE_SIZE; order++)
			multipliers[order] = (uint32) hash_64("", 0, order) | 1;

	memset(minima, 0xFF, sizeof(minima));
	for (int32 first = 0; first < nshingles; first += BATCH_SIZE)
	{
		uint32 shingles[BATCH_SIZE];
		int count = Min(nshingles - first, BATCH_SIZE);
		const uint32 *batch = words.items + first;
		uint64 sum = run_sum(batch, SHINGLE_WORDS - 1);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
		{
			sum = (sum + batch[i + SHINGLE_WORDS - 1]) * RUN_MULTIPLIER;
			shingles[i] = run_mix(sum) >> 32 | 1;
			sum -= batch[i] * oldest_power;
		}
		lower_minima(minima, shingles, count, ceiling);
	}

	/* The high bits of a minimum are zeros, and its lowest is a one. */
	for (int order = 0; order < SIGNATURE_SIZE; order++)
		signature->bytes[order] = minima[order] * RUN_MULTIPLIER >> 56;
	return nshingles > 0;
}

/* Allows for the one byte in 256 that two unrelated texts share by chance. */
double
estimate_similarity(const Signature *a, const Signature *b)
{
	uint8 equal = 0;

	for (int i = 0; i < SIGNATURE_SIZE; i++)
		equal += a->bytes[i] == b->bytes[i];
	return (256.0 * equal - SIGNATURE_SIZE) / (255 * SIGNATURE_SIZE);
}
