/*
 * Choosing vector instructions at run time, so that one build serves every processor.
 */
#ifndef CURATE_SIMD_H
#define CURATE_SIMD_H

#include "text/scanner.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define HAVE_AVX2_PATH
#define AVX2_FUNCTION __attribute__((target("avx2,bmi,popcnt")))

extern bool use_avx2(void);

/* Filled by the first call of use_avx2(). */
extern uint8 bit_places[256][8];

/* The places of a byte's set bits, lowest first, in the low eight bytes of a vector. */
AVX2_FUNCTION static inline __m128i
places_of_bits(size_t byte)
{
	return _mm_loadl_epi64((const __m128i *) bit_places[byte]);
}
#endif

#endif
