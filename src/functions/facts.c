/*
 * The SQL function that finds facts.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "text/facts.h"
#include "util/arguments.h"
#include "utils/array.h"
#include "utils/rangetypes.h"

/* About 100 MB of an encyclopedia. The array and its parts then take some 80 MB. */
#define MAX_FACTS 1000000

typedef struct Spans
{
	TypeCacheEntry *type;
	ArrayBuildState *array;
} Spans;

static void
add_span(int32 start, int32 end, void *argument)
{
	Spans *spans = argument;
	RangeBound lower = {.val = Int32GetDatum(start), .inclusive = true, .lower = true};
	RangeBound upper = {.val = Int32GetDatum(end)};
	RangeType *range;

	if (spans->array->nelems == MAX_FACTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("text has more than %d facts", MAX_FACTS),
				errhint("Split it into several rows."));
#if PG_VERSION_NUM >= 160000
	range = range_serialize(spans->type, &lower, &upper, false, NULL);
#else
	range = range_serialize(spans->type, &lower, &upper, false);
#endif
	accumArrayResult(spans->array, RangeTypePGetDatum(range), false, INT4RANGEOID,
					 CurrentMemoryContext);
	pfree(range);
}

/* Returns the spans of a text that probably state a fact. */
PG_FUNCTION_INFO_V1(curate_find_facts);
Datum
curate_find_facts(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	Spans spans = {range_get_typcache(fcinfo, INT4RANGEOID),
				   initArrayResult(INT4RANGEOID, CurrentMemoryContext, false)};

	find_facts(text.data, (int32) text.size, add_span, &spans);
	return makeArrayResult(spans.array, CurrentMemoryContext);
}
