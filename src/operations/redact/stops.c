/*
 * Finding the stops of a block, with AVX2 or portable code.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/stops.h"
#include "text/simd.h"

static BlockStops
stops_portable(const char *block)
{
	uint8 stops[STOP_BLOCK];
	uint8 tokens[STOP_BLOCK];
	BlockStops found = {0};

	/* Without branches, compilers make vector code of this. */
	for (int i = 0; i < STOP_BLOCK; i++)
	{
		uint8 byte = block[i];
		uint8 before = block[i - 1];
		uint8 digit = is_digit(byte);
		uint8 after_digit = is_digit(before);

		stops[i] = (digit > after_digit) | (byte == '@') | (byte == ':') | (byte == '=') |
				   (byte == '%') | (((before | 0x20) == 't') & ((byte == ')') | (byte == ']'))) |
				   ((before == '-') & (byte == 'B')) | ((before == 's') & (byte == 'w'));
		tokens[i] = digit | (byte == '-') | (byte == '_') | is_letter(byte);
	}
	for (int i = STOP_BLOCK - 1; i >= 0; i--)
	{
		found.stops = 2 * found.stops + stops[i];
		found.tokens = 2 * found.tokens + tokens[i];
	}
	return found;
}

#ifdef HAVE_X86_PATHS

AVX2_FUNCTION static inline __m256i
equal(__m256i bytes, char byte)
{
	return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte));
}

/* Moves the range to the bottom of the signed bytes, where one comparison finds it. */
AVX2_FUNCTION static inline __m256i
within(__m256i bytes, char first, int count)
{
	return _mm256_cmpgt_epi8(_mm256_set1_epi8((char) (count - 128)),
							 _mm256_add_epi8(bytes, _mm256_set1_epi8((char) (128 - first))));
}

AVX2_FUNCTION static BlockStops
stops_avx2(const char *block)
{
	BlockStops found = {0};

#pragma GCC unroll 2
	for (int i = 0; i < STOP_BLOCK; i += 32)
	{
		__m256i bytes = _mm256_loadu_si256((const __m256i *) (block + i));
		__m256i before = _mm256_loadu_si256((const __m256i *) (block + i - 1));
		__m256i lower = _mm256_set1_epi8(0x20);
		__m256i digits = within(bytes, '0', 10);
		__m256i stops = (digits & ~within(before, '0', 10)) | equal(bytes, '@') |
						equal(bytes, ':') | equal(bytes, '=') | equal(bytes, '%') |
						(equal(before | lower, 't') & (equal(bytes, ')') | equal(bytes, ']'))) |
						(equal(before, '-') & equal(bytes, 'B')) |
						(equal(before, 's') & equal(bytes, 'w'));
		__m256i tokens =
			digits | equal(bytes, '-') | equal(bytes, '_') | within(bytes | lower, 'a', 26);

		found.stops |= (uint64) (uint32) _mm256_movemask_epi8(stops) << i;
		found.tokens |= (uint64) (uint32) _mm256_movemask_epi8(tokens) << i;
	}
	return found;
}

#endif

StopFinder
stop_finder(void)
{
#ifdef HAVE_X86_PATHS
	if (simd_level() >= SIMD_AVX2)
		return stops_avx2;
#endif
	return stops_portable;
}
