/*
 * Reading a query's rows as they come.
 *
 * The query runs on the job's snapshot, so all the passes of an operation see the same rows. It
 * may use parallel workers, which a cursor could not, and so the callback must not write to a
 * table.
 */
#ifndef CURATE_QUERY_H
#define CURATE_QUERY_H

#include "nodes/params.h"
#include "tcop/dest.h"
#include "util/arguments.h"

/* Runs in a memory context that is reset after each row. */
typedef void (*RowCallback)(void *state, const Datum *values, const bool *nulls);

typedef struct RowQuery
{
	const char *sql;
	Datum parameter; /* $1, a bytea, unless it is zero */
	int ncolumns;
	const Oid *types; /* checked, since the text of the query may come from any caller */
} RowQuery;

/* A bytea argument that may be NULL, as a query's parameter. */
static inline Datum
parameter_argument(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? 0 : PointerGetDatum(PG_GETARG_BYTEA_P(n));
}

extern void set_for_query(const char *name, const char *value);
extern bool is_pass_of_job(ParamListInfo parameters);
extern char *qualified_name(Oid relation);
extern void query_command(const char *sql, Datum parameter);
extern void query_into(const char *sql, Datum parameter, DestReceiver *receiver);
extern void query_rows(RowQuery query, RowCallback callback, void *state);

#endif
