/*
 * The job under way.
 *
 * Under READ COMMITTED each statement of a function takes a new snapshot, so the passes of an
 * operation would see different rows. A job therefore runs inside curate_call(), which takes one
 * snapshot for all of them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/createas.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "job/job.h"
#include "job/pushdown.h"
#include "job/query.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

static Snapshot job_snapshot = NULL;

/* Returns a field that cannot be NULL. */
Datum
job_field(HeapTupleHeader job, const char *name)
{
	bool isnull;
	Datum value = GetAttributeByName(job, name, &isnull);

	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("job has no %s", name));
	return value;
}

/* Returns an option as text, or NULL. */
char *
job_option(HeapTupleHeader job, const char *name)
{
	LOCAL_FCINFO(fcinfo, 2);
	Datum value;

	InitFunctionCallInfoData(*fcinfo, NULL, 2, InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){job_field(job, "options"), false};
	fcinfo->args[1] = (NullableDatum){CStringGetTextDatum(name), false};
	value = jsonb_object_field_text(fcinfo);
	return fcinfo->isnull ? NULL : TextDatumGetCString(value);
}

/* Returns an option that cannot be NULL, as a numeric. */
Datum
job_number(HeapTupleHeader job, const char *name)
{
	char *value = job_option(job, name);

	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be NULL", name));
	return DirectFunctionCall3(numeric_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* Returns a receiver that makes the table which a job names, as CREATE TABLE AS does. */
DestReceiver *
job_table(HeapTupleHeader job)
{
	IntoClause *into = makeNode(IntoClause);

	PreventCommandIfReadOnly("CREATE TABLE AS");
	into->rel = makeRangeVar(TextDatumGetCString(job_field(job, "schema_name")),
							 TextDatumGetCString(job_field(job, "table_name")), -1);
	if (DatumGetBool(job_field(job, "unlogged")))
		into->rel->relpersistence = RELPERSISTENCE_UNLOGGED;
	return CreateIntoRelDestReceiver(into);
}

/* Makes the job's snapshot active, with what the job has written. Outside a job, the caller's. */
void
push_job_snapshot(void)
{
	PushCopiedSnapshot(job_snapshot != NULL ? job_snapshot : GetActiveSnapshot());
	if (job_snapshot != NULL && !IsInParallelMode())
	{
		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
	}
}

/* store(job, query, parameter) makes the job's table of a query's rows. */
PG_FUNCTION_INFO_V1(curate_store);
Datum
curate_store(PG_FUNCTION_ARGS)
{
	DestReceiver *table;

	wire_check(!PG_ARGISNULL(0) && !PG_ARGISNULL(1));
	table = job_table(PG_GETARG_HEAPTUPLEHEADER(0));
	query_into(text_to_cstring(PG_GETARG_TEXT_PP(1)),
			   PG_ARGISNULL(2) ? 0 : PointerGetDatum(PG_GETARG_BYTEA_P(2)), table);
	table->rDestroy(table);
	PG_RETURN_VOID();
}

static Datum
call_step(FunctionCallInfo fcinfo)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 1);
	Datum job = PG_GETARG_DATUM(1);
	char *step = DatumGetCString(DirectFunctionCall1(regprocout, PG_GETARG_DATUM(0)));

	SPI_connect();
	if (SPI_execute_with_args(psprintf("SELECT %s($1)", step), 1, &type, &job, NULL, false, 0) !=
			SPI_OK_SELECT ||
		SPI_processed != 1 || SPI_gettypeid(SPI_tuptable->tupdesc, 1) != type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("%s returns no job", step));
	job = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		job = SPI_datumTransfer(job, false, -1);
	SPI_finish();
	return job;
}

/* call(step, job) runs a step on one snapshot, and keeps the text of the job's parts where it is.
 */
PG_FUNCTION_INFO_V1(curate_call);
Datum
curate_call(PG_FUNCTION_ARGS)
{
	Snapshot outer_snapshot = job_snapshot;
	ArrayType *outer_parts = pushdown_parts;
	ArrayType *parts = DatumGetArrayTypeP(job_field(PG_GETARG_HEAPTUPLEHEADER(1), "parts"));
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	Datum job;

	wire_check(!array_contains_nulls(parts));
	job_snapshot = snapshot;
	pushdown_parts = parts;
	PG_TRY();
	{
		job = call_step(fcinfo);
	}
	PG_FINALLY();
	{
		job_snapshot = outer_snapshot;
		pushdown_parts = outer_parts;
	}
	PG_END_TRY();
	UnregisterSnapshot(snapshot);
	return job;
}

/*
 * call_as(step, job, owner) runs a step as the owner of an output, under the restrictions of
 * REFRESH MATERIALIZED VIEW. After an error, the end of the transaction restores the caller.
 */
PG_FUNCTION_INFO_V1(curate_call_as);
Datum
curate_call_as(PG_FUNCTION_ARGS)
{
	Oid owner = PG_GETARG_OID(2);
	Oid caller;
	int context;
	int settings;
	Datum job;

	GetUserIdAndSecContext(&caller, &context);
	if (owner == caller)
		return call_step(fcinfo);
	if (!has_privs_of_role(caller, owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must have the privileges of role \"%s\"", GetUserNameFromId(owner, false)));

	SetUserIdAndSecContext(owner, context | SECURITY_RESTRICTED_OPERATION);
	settings = NewGUCNestLevel();
	job = call_step(fcinfo);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(caller, context);
	return job;
}
