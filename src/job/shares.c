/*
 * Shares of counts, in exact arithmetic.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/keys.h"
#include "job/shares.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

/* Returns floor(share * count) for a numeric share, exactly: in floats, 0.29 * 100 is below 29. */
int64
share_of(Datum share, int64 count)
{
	Datum product =
		DirectFunctionCall2(numeric_mul, share, NumericGetDatum(int64_to_numeric(count)));

	return DatumGetInt64(
		DirectFunctionCall1(numeric_int8, DirectFunctionCall1(numeric_floor, product)));
}

/* Returns floor((1 - share) * count). */
int64
rest_of(Datum share, int64 count)
{
	return share_of(DirectFunctionCall2(numeric_sub, NumericGetDatum(int64_to_numeric(1)), share),
					count);
}

void
check_quantile(Datum quantile)
{
	/* NaN sorts above every number. */
	if (DatumGetBool(
			DirectFunctionCall2(numeric_lt, quantile, NumericGetDatum(int64_to_numeric(0)))) ||
		DatumGetBool(
			DirectFunctionCall2(numeric_gt, quantile, NumericGetDatum(int64_to_numeric(1)))))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("quantile must be between 0 and 1, not %s", value_text(quantile, NUMERICOID)));
}
