/*
 * Arithmetic on word counts.
 */
#ifndef CURATE_COUNT_H
#define CURATE_COUNT_H

/* The limit leaves room to add two totals, and a vocabulary's size, without overflow. */
#define MAX_COUNT INT64CONST(1000000000000000000)

static inline int64
add_counts(int64 a, int64 b)
{
	if (unlikely(a > MAX_COUNT - b))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("word count is out of range"),
				errdetail("A value can hold at most 10^18 words."));
	return a + b;
}

#endif
