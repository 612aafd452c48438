/*
 * Choosing vector instructions at run time, so that one build serves every processor.
 */
#ifndef CURATE_SIMD_H
#define CURATE_SIMD_H

typedef enum SimdLevel
{
	SIMD_NONE,
	SIMD_AVX2,
	SIMD_AVX512
} SimdLevel;

/* Every level gives the same results. The fuzzer lowers this to compare them. */
extern SimdLevel simd_ceiling;

extern SimdLevel simd_level(void);

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define HAVE_X86_PATHS
#define AVX2_FUNCTION __attribute__((target("avx2,bmi,popcnt")))
#define AVX512_FUNCTION __attribute__((target("avx512bw,avx512vl,avx512vbmi2,bmi,popcnt")))

/* Filled by the first call of simd_level(). */
extern uint8 bit_places[256][8];
extern uint8 byte_places[64]; /* 0, 1, 2 and so on */

/* The places of a byte's set bits, lowest first, in the low eight bytes of a vector. */
AVX2_FUNCTION static inline __m128i
places_of_bits(size_t byte)
{
	return _mm_loadl_epi64((const __m128i *) bit_places[byte]);
}
#endif

#endif
