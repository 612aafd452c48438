/*
 * The window function keep_probability.
 */
#include "postgres.h"

#include "job/shares.h"
#include "operations/prune/rule.h"
#include "util/arguments.h"
#include "util/quantile.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/numeric.h"
#include "windowapi.h"

typedef struct PartitionRule
{
	bool ready;
	PruneRule rule;
} PartitionRule;

static Datum
option(WindowObject window, int n, const char *name)
{
	bool isnull;
	Datum value = WinGetFuncArgCurrent(window, n, &isnull);

	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be NULL", name));
	return value;
}

static double
numeric_double(Datum numeric)
{
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8, numeric));
}

/* Reads the options, from the current row, and all the losses of the partition. */
static PruneRule
find_rule(WindowObject window)
{
	Datum quantile = NumericGetDatum(DatumGetNumericCopy(option(window, 1, "quantile")));
	double min_probability = numeric_double(option(window, 3, "min_probability"));
	PruneRule rule = prune_rule(TextDatumGetCString(option(window, 2, "method")), min_probability);
	int64 nrows;
	LossPool pool;

	check_quantile(quantile);
	nrows = WinGetPartitionRowCount(window);
	if (nrows > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("partition has more than %d rows", PG_INT32_MAX),
				errhint("Use curate.prune, which has no such limit."));

	loss_pool_init(&pool);
	for (int row = 0; row < nrows; row++)
	{
		bool isnull;
		Datum loss =
			WinGetFuncArgInPartition(window, 0, row, WINDOW_SEEK_HEAD, false, &isnull, NULL);

		if (isnull)
			continue;
		if (!loss_is_valid(DatumGetFloat8(loss)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("loss must be finite and not negative, not %s",
						   float8out_internal(DatumGetFloat8(loss))));
		loss_pool_add(&pool, DatumGetFloat8(loss));
	}
	if (pool.count > 0)
		rule.cut.high = loss_pool_at(&pool, share_of(quantile, pool.count - 1));
	loss_pool_free(&pool);
	return rule;
}

PG_FUNCTION_INFO_V1(curate_keep_probability);
Datum
curate_keep_probability(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	PartitionRule *partition = WinGetPartitionLocalMemory(window, sizeof(PartitionRule));
	Datum loss;

	if (!partition->ready)
		*partition = (PartitionRule){true, find_rule(window)};
	loss = WinGetFuncArgCurrent(window, 0, &fcinfo->isnull);
	PG_RETURN_FLOAT8(fcinfo->isnull ? 0 : rule_probability(partition->rule, DatumGetFloat8(loss)));
}
