/*
 * The first look for many words in a word table.
 *
 * Nearly every word of running text is in its home slot, or finds it empty. Which of the two cannot
 * be predicted, so nothing here branches on it, and the processor fetches many slots at once.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "text/simd.h"
#include "text/word_probe.h"

/* A slot may lie across two cache lines. */
static inline void
fetch_slot(WordSlot *slots, uint32 offset)
{
	__builtin_prefetch(&slot_at(slots, offset)->key);
	__builtin_prefetch(&slot_at(slots, offset)->value);
}

static void
probe_portable(const WordTable *table, const char *text, const WordSpan *spans, int32 count,
			   bool or_empty, Probes *probes)
{
	/* A copy, or the compiler reloads the fields after each store. */
	const WordTable local = *table;
	int32 nunsettled = 0;
	WordKey keys[PROBE_BATCH];

	for (int32 i = 0; i < count; i++)
	{
		keys[i] =
			padded_key(text + spans[i].start, Min(spans[i].end - spans[i].start, INLINE_SIZE));
		probes->homes[i] = home_slot(&local, keys[i]) * sizeof(WordSlot);
		fetch_slot(local.slots, probes->homes[i]);
	}
	for (int32 i = 0; i < count; i++)
	{
		WordKey held = slot_at(local.slots, probes->homes[i])->key;
		bool differs = ((held.head ^ keys[i].head) | (held.tail ^ keys[i].tail)) != 0;
		bool is_long = spans[i].end - spans[i].start > INLINE_SIZE;

		probes->unsettled[nunsettled] = i;
		nunsettled += is_long | (differs & !(or_empty & (held.head == 0)));
	}
	probes->nunsettled = nunsettled;
}

#ifdef HAVE_X86_PATHS

/*
 * The keys of a group. Pair i has words i and i + 4, because instructions that combine vectors work
 * on each half alone, and so leave the words in order.
 */
typedef struct KeyGroup
{
	__m256i pairs[PROBE_GROUP / 2];
} KeyGroup;

AVX2_FUNCTION static inline __m256i
load_pair(const char *base, uint32 low, uint32 high)
{
	return _mm256_inserti128_si256(
		_mm256_castsi128_si256(_mm_loadu_si128((const __m128i *) (base + low))),
		_mm_loadu_si128((const __m128i *) (base + high)), 1);
}

/* Takes a bit from each of eight comparisons. */
AVX2_FUNCTION static inline uint8
group_bits(__m256i truths)
{
	return _mm256_movemask_ps(_mm256_castsi256_ps(truths));
}

/* Sets the keys and homes of a group, and returns a bit for each long word. */
AVX2_FUNCTION static inline uint8
hash_group(const char *text, const WordSpan *spans, __m128i shift, KeyGroup *keys, uint32 *homes)
{
	const __m256i places = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
	const __m256i factors =
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *) key_factors));
	__m256i negative = _mm256_hsub_epi32(_mm256_loadu_si256((const __m256i *) spans),
										 _mm256_loadu_si256((const __m256i *) (spans + 4)));
	__m256i sizes = _mm256_permute4x64_epi64(_mm256_abs_epi32(negative), _MM_SHUFFLE(3, 1, 2, 0));
	__m256i pairs[4];
	__m256i hashes;

#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
	{
		/* Only a size's low byte is used, since the key of a long word does not matter. */
		__m256i size = _mm256_shuffle_epi8(sizes, _mm256_set1_epi8((char) (4 * i)));

		pairs[i] = _mm256_and_si256(load_pair(text, spans[i].start, spans[i + 4].start),
									_mm256_cmpgt_epi8(size, places));
	}
#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
	{
		keys->pairs[i] = pairs[i];
		pairs[i] = _mm256_madd_epi16(pairs[i], factors);
	}
	hashes = _mm256_hadd_epi32(_mm256_hadd_epi32(pairs[0], pairs[1]),
							   _mm256_hadd_epi32(pairs[2], pairs[3]));
	hashes = _mm256_mullo_epi32(hashes, _mm256_set1_epi32((int32) HASH_SPREAD));
	_mm256_storeu_si256((__m256i *) homes, _mm256_mullo_epi32(_mm256_srl_epi32(hashes, shift),
															  _mm256_set1_epi32(sizeof(WordSlot))));
	return group_bits(_mm256_cmpgt_epi32(sizes, _mm256_set1_epi32(INLINE_SIZE)));
}

/* Returns a bit for each word of a group that its home slot settles. */
AVX2_FUNCTION static inline uint8
settle_group(const WordSlot *slots, const KeyGroup *keys, const uint32 *homes, bool or_empty)
{
	__m256i held[4];
	__m256i same[4];
	__m256i settled;

#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
	{
		held[i] = load_pair((const char *) slots, homes[i], homes[i + 4]);
		same[i] = _mm256_cmpeq_epi32(held[i], keys->pairs[i]);
	}
	settled = _mm256_cmpeq_epi32(_mm256_packs_epi16(_mm256_packs_epi32(same[0], same[1]),
													_mm256_packs_epi32(same[2], same[3])),
								 _mm256_set1_epi32(-1));
	if (or_empty)
	{
		/* The first byte of a key is never zero. */
		__m256i starts = _mm256_unpacklo_epi64(_mm256_unpacklo_epi32(held[0], held[1]),
											   _mm256_unpacklo_epi32(held[2], held[3]));

		settled = _mm256_or_si256(settled, _mm256_cmpeq_epi32(starts, _mm256_setzero_si256()));
	}
	return group_bits(settled);
}

AVX2_FUNCTION static void
probe_avx2(const WordTable *table, const char *text, const WordSpan *spans, int32 count,
		   bool or_empty, Probes *probes)
{
	WordSlot *slots = table->slots;
	__m128i shift = _mm_cvtsi32_si128(table->shift);
	uint8 unsettled[PROBE_BATCH / PROBE_GROUP];
	uint16 *next = probes->unsettled;
	size_t nwhole = count / PROBE_GROUP;
	size_t nrest = count % PROBE_GROUP;
	size_t ngroups = nwhole + (nrest > 0);
	KeyGroup keys[PROBE_BATCH / PROBE_GROUP];
	WordSpan rest[PROBE_GROUP] = {0};

	memcpy(rest, spans + nwhole * PROBE_GROUP, nrest * sizeof(WordSpan));
	for (size_t i = 0; i < ngroups; i++)
	{
		uint32 *homes = probes->homes + i * PROBE_GROUP;

		unsettled[i] =
			hash_group(text, i < nwhole ? spans + i * PROBE_GROUP : rest, shift, &keys[i], homes);
		/* Read back from memory, the offsets cost less than when taken out of their vector. */
		pg_compiler_barrier();
#pragma GCC unroll 8
		for (int j = 0; j < PROBE_GROUP; j++)
			fetch_slot(slots, homes[j]);
	}
	for (size_t i = 0; i < ngroups; i++)
		unsettled[i] |= ~settle_group(slots, &keys[i], probes->homes + i * PROBE_GROUP, or_empty);
	if (nrest > 0)
		unsettled[nwhole] &= (1 << nrest) - 1;
	for (size_t i = 0; i < ngroups; i++)
	{
		__m128i places = _mm_cvtepu8_epi16(places_of_bits(unsettled[i]));

		_mm_storeu_si128((__m128i *) next,
						 _mm_add_epi16(places, _mm_set1_epi16((int16) (i * PROBE_GROUP))));
		next += __builtin_popcount(unsettled[i]);
	}
	probes->nunsettled = (int32) (next - probes->unsettled);
}

/* The keys of a wide group. Quad i has words i, i + 4, i + 8 and i + 12, for the same reason. */
#define WIDE_GROUP 16

typedef struct WideKeyGroup
{
	__m512i quads[WIDE_GROUP / 4];
} WideKeyGroup;

/* Loads 16 bytes from each of four offsets, which lie step entries apart. */
AVX512_FUNCTION static inline __m512i
load_quad(const void *base, const uint32 *offsets, size_t step)
{
	return _mm512_inserti64x4(_mm512_castsi256_si512(load_pair(base, offsets[0], offsets[step])),
							  load_pair(base, offsets[2 * step], offsets[3 * step]), 1);
}

/* Turns four quads into the first, second, third and fourth 32 bits of each of their words. */
AVX512_FUNCTION static inline void
transpose(__m512i *quads)
{
	__m512i low[2] = {_mm512_unpacklo_epi32(quads[0], quads[1]),
					  _mm512_unpacklo_epi32(quads[2], quads[3])};
	__m512i high[2] = {_mm512_unpackhi_epi32(quads[0], quads[1]),
					   _mm512_unpackhi_epi32(quads[2], quads[3])};

	quads[0] = _mm512_unpacklo_epi64(low[0], low[1]);
	quads[1] = _mm512_unpackhi_epi64(low[0], low[1]);
	quads[2] = _mm512_unpacklo_epi64(high[0], high[1]);
	quads[3] = _mm512_unpackhi_epi64(high[0], high[1]);
}

/* Sets the keys and homes of a wide group, and returns a bit for each long word. */
AVX512_FUNCTION static inline uint16
hash_wide_group(const char *text, const WordSpan *spans, __m128i shift, WideKeyGroup *keys,
				uint32 *homes)
{
	const __m512i places = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *) byte_places));
	const __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *) key_factors));
	const __m512i even =
		_mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
	__m512i low = _mm512_loadu_si512(spans);
	__m512i high = _mm512_loadu_si512(spans + WIDE_GROUP / 2);
	__m512i sizes =
		_mm512_permutex2var_epi32(_mm512_sub_epi32(_mm512_srli_epi64(low, 32), low), even,
								  _mm512_sub_epi32(_mm512_srli_epi64(high, 32), high));
	__m512i parts[4];
	__m512i hashes;

#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
	{
		__m512i size = _mm512_shuffle_epi8(sizes, _mm512_set1_epi8((char) (4 * i)));

		keys->quads[i] = _mm512_maskz_mov_epi8(_mm512_cmpgt_epi8_mask(size, places),
											   load_quad(text, (const uint32 *) &spans[i], 8));
		parts[i] = _mm512_madd_epi16(keys->quads[i], factors);
	}
	transpose(parts);
	hashes = _mm512_add_epi32(_mm512_add_epi32(parts[0], parts[1]),
							  _mm512_add_epi32(parts[2], parts[3]));
	hashes = _mm512_mullo_epi32(hashes, _mm512_set1_epi32((int32) HASH_SPREAD));
	_mm512_storeu_si512(homes, _mm512_mullo_epi32(_mm512_srl_epi32(hashes, shift),
												  _mm512_set1_epi32(sizeof(WordSlot))));
	return _mm512_cmpgt_epi32_mask(sizes, _mm512_set1_epi32(INLINE_SIZE));
}

/* Returns a bit for each word of a wide group that its home slot does not settle. */
AVX512_FUNCTION static inline uint16
check_wide_group(const WordSlot *slots, const WideKeyGroup *keys, const uint32 *homes,
				 bool or_empty)
{
	__m512i held[4];
	__m512i parts[4];
	__m512i differences;

#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
	{
		held[i] = load_quad(slots, homes + i, 4);
		parts[i] = _mm512_xor_si512(held[i], keys->quads[i]);
	}
	transpose(held);
	transpose(parts);
	differences =
		_mm512_or_si512(_mm512_or_si512(parts[0], parts[1]), _mm512_or_si512(parts[2], parts[3]));
	return _mm512_mask_test_epi32_mask(or_empty ? _mm512_test_epi32_mask(held[0], held[0]) : 0xFFFF,
									   differences, differences);
}

AVX512_FUNCTION static void
probe_avx512(const WordTable *table, const char *text, const WordSpan *spans, int32 count,
			 bool or_empty, Probes *probes)
{
	WordSlot *slots = table->slots;
	__m128i shift = _mm_cvtsi32_si128(table->shift);
	__m256i numbers = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *) byte_places));
	uint16 long_words[PROBE_BATCH / WIDE_GROUP];
	uint16 *next = probes->unsettled;
	size_t nwhole = count / WIDE_GROUP;
	size_t nrest = count % WIDE_GROUP;
	size_t ngroups = nwhole + (nrest > 0);
	WideKeyGroup keys[PROBE_BATCH / WIDE_GROUP];
	WordSpan rest[WIDE_GROUP] = {0};

	memcpy(rest, spans + nwhole * WIDE_GROUP, nrest * sizeof(WordSpan));
	for (size_t i = 0; i < ngroups; i++)
	{
		uint32 *homes = probes->homes + i * WIDE_GROUP;

		long_words[i] = hash_wide_group(text, i < nwhole ? spans + i * WIDE_GROUP : rest, shift,
										&keys[i], homes);
		pg_compiler_barrier();
#pragma GCC unroll 16
		for (int j = 0; j < WIDE_GROUP; j++)
			fetch_slot(slots, homes[j]);
	}
	for (size_t i = 0; i < ngroups; i++)
	{
		uint16 unsettled =
			long_words[i] |
			check_wide_group(slots, &keys[i], probes->homes + i * WIDE_GROUP, or_empty);

		if (i == nwhole)
			unsettled &= (1 << nrest) - 1;
		_mm256_storeu_si256((__m256i *) next,
							_mm256_mask_compress_epi16(numbers, unsettled, numbers));
		next += __builtin_popcount(unsettled);
		numbers = _mm256_add_epi16(numbers, _mm256_set1_epi16(WIDE_GROUP));
	}
	probes->nunsettled = (int32) (next - probes->unsettled);
}

#endif

void
probe_words(const WordTable *table, const char *text, const WordSpan *spans, int32 count,
			bool or_empty, Probes *probes)
{
#ifdef HAVE_X86_PATHS
	SimdLevel level = simd_level();

	if (level != SIMD_NONE)
	{
		(level == SIMD_AVX512 ? probe_avx512 : probe_avx2)(table, text, spans, count, or_empty,
														   probes);
		return;
	}
#endif
	probe_portable(table, text, spans, count, or_empty, probes);
}
