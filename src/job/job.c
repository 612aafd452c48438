/*
 * The job under way.
 *
 * Under READ COMMITTED each statement of a function takes a new snapshot, so the passes of an
 * operation would see different rows. A job therefore runs inside curate_call(), which takes one
 * snapshot for all of them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "job/citus.h"
#include "job/job.h"
#include "job/pushdown.h"
#include "job/version.h"
#include "miscadmin.h"
#include "util/wire.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

typedef struct RunningJob
{
	MemoryContext context;
	Snapshot snapshot;
	HeapTupleHeader job;
	bool distributed;
	Oid colocation;
	List *work_tables; /* by OID, so that no other relation can be taken for one */
} RunningJob;

static RunningJob *running = NULL;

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

bool
job_option_is(HeapTupleHeader job, const char *name, const char *value)
{
	const char *given = job_option(job, name);

	return given != NULL && strcmp(given, value) == 0;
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

bool
job_is_running(void)
{
	return running != NULL;
}

/* Does Citus distribute the corpus of the job under way? */
bool
job_is_distributed(void)
{
	return running != NULL && running->distributed;
}

/* The table of Citus beside whose shards the job under way keeps its own, if there is one. */
Oid
job_colocation(void)
{
	return running != NULL ? running->colocation : InvalidOid;
}

/* The schema of the output of the job under way. */
const char *
job_schema(void)
{
	return TextDatumGetCString(job_field(running->job, "schema_name"));
}

/* Makes the job's snapshot active, with what the job has written. Outside a job, the caller's. */
void
push_job_snapshot(void)
{
	PushCopiedSnapshot(running != NULL ? running->snapshot : GetActiveSnapshot());
	if (running != NULL && !IsInParallelMode())
	{
		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
	}
}

void
drop_at_job_end(Oid table)
{
	MemoryContext caller;

	if (running == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot make a work table outside an operation"));
	caller = MemoryContextSwitchTo(running->context);
	running->work_tables = lappend_oid(running->work_tables, table);
	MemoryContextSwitchTo(caller);
}

static void
drop_work_tables(const RunningJob *job)
{
	ListCell *cell;

	foreach (cell, job->work_tables)
	{
		ObjectAddress table = {RelationRelationId, lfirst_oid(cell), 0};
		HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table.objectId));
		Form_pg_class relation;

		/* A subtransaction that failed has taken its tables with it. */
		if (tuple == NULL)
			continue;
		relation = (Form_pg_class) GETSTRUCT(tuple);
		if (relation->relnamespace != get_namespace_oid("curate_internal", false))
			citus_drop_table(table.objectId, relation->relowner);
		else
			performDeletion(&table, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
}

/* Calls the function in argument n with the two arguments after it, and returns its result. */
static Datum
call_function(FunctionCallInfo fcinfo, int n)
{
	char *name = DatumGetCString(DirectFunctionCall1(regprocout, PG_GETARG_DATUM(n)));
	Oid types[] = {get_fn_expr_argtype(fcinfo->flinfo, n + 1),
				   get_fn_expr_argtype(fcinfo->flinfo, n + 2)};
	Datum values[] = {PG_GETARG_DATUM(n + 1), PG_GETARG_DATUM(n + 2)};
	Datum result;

	SPI_connect();
	if (SPI_execute_with_args(psprintf("SELECT %s($1, $2)", name), lengthof(types), types, values,
							  NULL, false, 0) != SPI_OK_SELECT ||
		SPI_processed != 1 ||
		SPI_gettypeid(SPI_tuptable->tupdesc, 1) != get_fn_expr_rettype(fcinfo->flinfo))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("function %s has the wrong result type", name));
	result = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		result = SPI_datumTransfer(result, false, -1);
	SPI_finish();
	return result;
}

/*
 * call(function, job, argument) runs a job on one snapshot, and keeps the text of its parts where
 * it is. Its work tables, and the settings that it changes, end with it.
 */
PG_FUNCTION_INFO_V1(curate_call);
Datum
curate_call(PG_FUNCTION_ARGS)
{
	RunningJob *outer = running;
	ArrayType *outer_parts = pushdown_parts;
	RunningJob job = {.context = CurrentMemoryContext};
	HeapTupleHeader plan;
	ArrayType *parts;
	bool isnull;
	int settings;
	Datum result;

	check_catalog_version(ERROR);
	job.job = PG_GETARG_HEAPTUPLEHEADER(1);
	plan = DatumGetHeapTupleHeader(job_field(job.job, "plan"));
	job.colocation = DatumGetObjectId(GetAttributeByName(plan, "colocation", &isnull));
	job.distributed = DatumGetBool(job_field(plan, "distributed"));
	parts = DatumGetArrayTypeP(job_field(plan, "parts"));
	wire_check(!array_contains_nulls(parts));
	job.snapshot = RegisterSnapshot(GetTransactionSnapshot());
	settings = NewGUCNestLevel();
	citus_begin_job();
	running = &job;
	pushdown_parts = parts;
	PG_TRY();
	{
		result = call_function(fcinfo, 0);
	}
	PG_FINALLY();
	{
		running = outer;
		pushdown_parts = outer_parts;
	}
	PG_END_TRY();
	AtEOXact_GUC(false, settings);
	if (job.distributed)
		citus_end_job();
	drop_work_tables(&job);
	UnregisterSnapshot(job.snapshot);
	return result;
}

/*
 * call_as(owner, function, job, draft) runs a function as the owner of an output, under the
 * restrictions of REFRESH MATERIALIZED VIEW. After an error, the abort restores the caller.
 */
PG_FUNCTION_INFO_V1(curate_call_as);
Datum
curate_call_as(PG_FUNCTION_ARGS)
{
	Oid owner = PG_GETARG_OID(0);
	Oid caller;
	int context;
	int settings;
	Datum result;

	check_catalog_version(ERROR);
	GetUserIdAndSecContext(&caller, &context);
	if (owner == caller)
		return call_function(fcinfo, 1);
	if (!has_privs_of_role(caller, owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must have the privileges of role \"%s\"", GetUserNameFromId(owner, false)));

	SetUserIdAndSecContext(owner, context | SECURITY_RESTRICTED_OPERATION);
	settings = NewGUCNestLevel();
	result = call_function(fcinfo, 1);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(caller, context);
	return result;
}
