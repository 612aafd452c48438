/*
 * The SQL function that finds facts.
 */
#include "postgres.h"

#include "text/facts.h"
#include "util/arguments.h"
#include "util/ranges.h"

/* About 100 MB of an encyclopedia. The array and its parts then take some 80 MB. */
#define MAX_FACTS 1000000

static void
add_span(int32 start, int32 end, void *argument)
{
	StringInfo bounds = argument;
	int32 pair[] = {start, end};

	if (bounds->len == MAX_FACTS * (int) sizeof(pair))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("text has more than %d facts", MAX_FACTS),
				errhint("Split it into several rows."));
	appendBinaryStringInfo(bounds, (const char *) pair, sizeof(pair));
}

/* Returns the spans of a text that probably state a fact. */
PG_FUNCTION_INFO_V1(curate_find_facts);
Datum
curate_find_facts(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	StringInfoData bounds;

	initStringInfo(&bounds);
	find_facts(text.data, (int32) text.size, add_span, &bounds);
	return range_array_of((const int32 *) bounds.data, bounds.len / (int32) sizeof(int32));
}
