/*
 * Choosing vector instructions at run time.
 */
#include "postgres.h"

#include "text/simd.h"

bool scanner_portable = false;

#ifdef HAVE_AVX2_PATH

uint8 bit_places[256][8];

bool
use_avx2(void)
{
	if (unlikely(bit_places[255][7] == 0))
		for (int byte = 0; byte < 256; byte++)
			for (int bits = byte, i = 0; bits != 0; bits &= bits - 1)
				bit_places[byte][i++] = __builtin_ctz(bits);
	return !scanner_portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

#endif
