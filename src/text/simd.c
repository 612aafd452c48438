/*
 * Choosing vector instructions at run time.
 */
#include "postgres.h"

#include "text/simd.h"

SimdLevel simd_ceiling = SIMD_AVX512;

#ifdef HAVE_X86_PATHS

uint8 bit_places[256][8];
uint8 byte_places[64];

static pg_noinline void
fill_places(void)
{
	for (int byte = 0; byte < 256; byte++)
		for (int bits = byte, i = 0; bits != 0; bits &= bits - 1)
			bit_places[byte][i++] = __builtin_ctz(bits);
	for (int i = 0; i < (int) lengthof(byte_places); i++)
		byte_places[i] = i;
}

SimdLevel
simd_level(void)
{
	if (unlikely(byte_places[1] == 0))
		fill_places();
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi"))
		return SIMD_NONE;
	/* Asking for VBMI2 also leaves out the early processors that slow down for wide vectors. */
	if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl") ||
		!__builtin_cpu_supports("avx512vbmi2"))
		return Min(simd_ceiling, SIMD_AVX2);
	return simd_ceiling;
}

#else

SimdLevel
simd_level(void)
{
	return SIMD_NONE;
}

#endif
