/*
 * Sixteen bytes at a time, with the instructions that every processor of its family has.
 */
#ifndef CURATE_VECTOR_H
#define CURATE_VECTOR_H

#include "port/pg_bswap.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define EVERY_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* A comparison of these gives 0xFF for each byte that passes, and otherwise 0. */
typedef uint8 Vector __attribute__((vector_size(16)));

/* Reads eight bytes, the first lowest. */
static inline uint64
load_eight(const void *bytes)
{
	uint64 value;

	memcpy(&value, bytes, sizeof(value));
#ifdef WORDS_BIGENDIAN
	value = pg_bswap64(value);
#endif
	return value;
}

/* Returns the highest bit of each byte, the first lowest. */
static inline uint32
vector_bits(Vector bytes)
{
#ifdef __SSE2__
	return _mm_movemask_epi8((__m128i) bytes);
#else
	const uint64 gather = UINT64CONST(0x0002040810204081);
	uint64 low = load_eight(&bytes) & EVERY_BYTE(0x80);
	uint64 high = load_eight((const char *) &bytes + 8) & EVERY_BYTE(0x80);

	return (uint32) (low * gather >> 56 | high * gather >> 56 << 8);
#endif
}

/* Returns how many bytes passed a comparison. */
static inline int32
vector_count(Vector passed)
{
	uint64 halves[2];

	passed &= 1;
	memcpy(halves, &passed, sizeof(halves));
	return (int32) ((halves[0] + halves[1]) * EVERY_BYTE(1) >> 56);
}

#endif
