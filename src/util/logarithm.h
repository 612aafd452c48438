/*
 * A logarithm and a power that give the same bits on every machine.
 *
 * C libraries disagree in the last bit of log2(), which is enough to reorder two lines on
 * different shards. These use only operations that IEEE 754 defines exactly.
 */
#ifndef CURATE_LOGARITHM_H
#define CURATE_LOGARITHM_H

#include <math.h>

/* Returns log2((1 + z) / (1 - z)) for |z| up to 0.172, by its power series. */
static inline double
log2_series(double z)
{
	double square = z * z;
	double sum = 0;

	if (square < 1e-6)
		sum = 1 + square * (1.0 / 3 + square * (1.0 / 5));
	else
	{
#pragma GCC unroll 11
		for (int power = 21; power >= 1; power -= 2)
			sum = sum * square + 1.0 / power;
	}
	return 2 * M_LOG2E * z * sum;
}

static inline double
log2_portable(double x)
{
	int exponent;
	double mantissa = frexp(x, &exponent);

	if (mantissa < M_SQRT1_2)
	{
		mantissa *= 2;
		exponent--;
	}
	return exponent + log2_series((mantissa - 1) / (mantissa + 1));
}

/* Returns log2(a / b) for positive counts, at full precision even when they are nearly equal. */
static inline double
log2_ratio(int64 a, int64 b)
{
	double z = (double) (a - b) / ((double) a + (double) b);

	return fabs(z) < 0.17 ? log2_series(z) : log2_portable((double) a / (double) b);
}

static inline double
power_portable(double base, int exponent)
{
	double result = 1;

	while (exponent-- > 0)
		result *= base;
	return result;
}

#endif
