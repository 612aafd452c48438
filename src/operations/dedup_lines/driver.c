/*
 * The driver of dedup_lines. One pass over the text spools each row's outline. The common lines
 * are found from those, or taken from the stored state, and then the spool becomes decisions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/decisions.h"
#include "job/edits.h"
#include "job/query.h"
#include "operations/dedup_lines/common_lines.h"
#include "operations/dedup_lines/page.h"
#include "utils/builtins.h"

enum
{
	ARG_JOB,
	ARG_MAX_DOCUMENTS,
	ARG_STORED_STATE,
	ARG_OUTLINE_SQL,
	ARG_DESTINATION
};

enum
{
	COLUMN_REMOVED_LINES = COMMON_COLUMNS,
	COLUMN_LINES_IN,
	COLUMN_LINES_OUT
};

typedef struct Driver
{
	Decisions decisions;
	Census *census; /* NULL if the common lines are stored */
	CommonLines common;
	Datum no_lines;
} Driver;

/* Returns the outline of a text, which is empty for NULL. */
PG_FUNCTION_INFO_V1(curate_line_outline);
Datum
curate_line_outline(PG_FUNCTION_ARGS)
{
	StringInfoData output;

	begin_varlena(&output);
	if (!PG_ARGISNULL(0))
		outline_write(GETARG_BYTES(0), &output);
	return end_varlena(&output);
}

static void
receive_outline(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;

	wire_check(!nulls[0] && !nulls[1]);
	if (driver->census != NULL)
		census_add(driver->census, values[1]);
	decisions_spool(&driver->decisions, values[0], values[1]);
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	Driver *driver = state;
	Trimming trimming = {0};

	if (spooled.size > 0)
	{
		Outline outline = outline_read(spooled);

		trimming = trim_page(outline, common_lines_find(&driver->common, outline),
							 driver->common.boilerplate);
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(*outline.text_hash));
	}
	if (trimming.lines_out == trimming.lines_in)
		decide_kept(decision, true, "kept");
	else
		decide_kept(decision, trimming.lines_out > 0,
					trimming.lines_out > 0 ? "trimmed" : "boilerplate");
	if (trimming.lines_in > 0)
		decide_column(decision, COLUMN_SCORE,
					  Float8GetDatum(1 - (double) trimming.lines_out / (double) trimming.lines_in));
	decide_column(decision, COLUMN_REMOVED_LINES,
				  trimming.nbounds > 0 ? multirange_of(trimming.bounds, trimming.nbounds)
									   : driver->no_lines);
	decide_column(decision, COLUMN_LINES_IN, Int64GetDatum(trimming.lines_in));
	decide_column(decision, COLUMN_LINES_OUT, Int64GetDatum(trimming.lines_out));
}

/* Returns the table of decisions, the state, and the limit that it was made with. */
PG_FUNCTION_INFO_V1(curate_remove_boilerplate);
Datum
curate_remove_boilerplate(PG_FUNCTION_ARGS)
{
	static const OwnColumn columns[] = {
		{"removed_lines", INT4MULTIRANGEOID}, {"lines_in", INT8OID}, {"lines_out", INT8OID}};
	Bytes stored = GETARG_BYTES(ARG_STORED_STATE);
	Driver driver = {decisions_begin(PG_GETARG_HEAPTUPLEHEADER(ARG_JOB),
									 text_to_cstring(PG_GETARG_TEXT_PP(ARG_DESTINATION)), columns,
									 lengthof(columns)),
					 .no_lines = multirange_of(NULL, 0)};
	Oid types[] = {driver.decisions.key_type, BYTEAOID};
	StringInfoData state;
	Oid decisions;

	if (stored.size > 0)
		driver.common = common_lines_read(stored);
	else
		driver.census = census_begin();
	query_rows(
		(RowQuery){text_to_cstring(PG_GETARG_TEXT_PP(ARG_OUTLINE_SQL)), 0, lengthof(types), types},
		receive_outline, &driver);
	if (driver.census != NULL)
		driver.common = census_end(driver.census, PG_GETARG_INT32(ARG_MAX_DOCUMENTS));
	decisions = decisions_write(&driver.decisions, decide, &driver);

	begin_varlena(&state);
	common_lines_write(&driver.common, &state);
	return one_row(fcinfo,
				   (Datum[]){ObjectIdGetDatum(decisions), end_varlena(&state),
							 Int64GetDatum(driver.common.max_documents)},
				   (bool[3]){0});
}
