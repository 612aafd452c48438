/*
 * Running a job on the workers of Citus.
 *
 * A table that has the corpus's key is distributed as the corpus is, and filled by INSERT ...
 * SELECT. Citus then runs the whole statement on each shard if it can, and otherwise moves the rows
 * itself. Workers make their shards with the user's rights, so these work tables lie in the
 * output's schema.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "job/citus.h"
#include "job/job.h"
#include "job/query.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

static void
set_if_known(const char *name, const char *value)
{
	if (GetConfigOption(name, true, false) != NULL)
		set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/*
 * Citus would warn that an output's view, which needs its record, exists only on the coordinator.
 * It would also refuse to bring over a gigabyte of keys there, as the cut of a large corpus does.
 */
void
citus_begin_job(void)
{
	set_if_known("citus.enable_unsupported_feature_messages", "off");
	set_if_known("citus.max_intermediate_result_size", "-1");
}

/* Takes the job's settings back from the workers, since the transaction may go on. */
void
citus_end_job(void)
{
	query_command(
		"SELECT curate_internal.send_settings(pg_catalog.current_setting('enable_nestloop'))", 0);
}

static Oid
create_empty_table(const char *destination, const char *sql, Datum parameter)
{
	static uint64 work_tables = 0;
	bool is_work = destination[0] == '\0';
	Oid table;

	if (is_work)
		destination = quote_qualified_identifier(
			job_schema(), psprintf("pg_curate_work_%d_" UINT64_FORMAT, MyProcPid, ++work_tables));
	query_command(psprintf("CREATE %s TABLE %s AS %s WITH NO DATA", is_work ? "UNLOGGED" : "",
						   destination, sql),
				  parameter);
	table = RangeVarGetRelid(
		makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(destination))), NoLock,
		false);
	if (is_work)
		drop_at_job_end(table);
	return table;
}

/* A table without the corpus's key stays on the coordinator. */
Oid
citus_create_table(const char *destination, const char *sql, Datum parameter)
{
	Oid table = create_empty_table(destination, sql, parameter);

	query_command(psprintf("SELECT curate_internal.colocate(%u, %u)", table, job_colocation()), 0);
	query_command(psprintf("INSERT INTO %s %s", qualified_name(table), sql), parameter);
	return table;
}

/*
 * Only the statement tells Citus to drop the shards, and only the role that filled them may do so
 * in the same transaction.
 */
void
citus_drop_table(Oid table, Oid owner)
{
	Oid caller;
	int context;
	int settings = NewGUCNestLevel();

	GetUserIdAndSecContext(&caller, &context);
	SetUserIdAndSecContext(owner, context | SECURITY_RESTRICTED_OPERATION);
	query_command(psprintf("DROP TABLE %s", qualified_name(table)), 0);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(caller, context);
}

/* distribute_by(column, query) makes a work table in which equal values lie together. */
PG_FUNCTION_INFO_V1(curate_distribute_by);
Datum
curate_distribute_by(PG_FUNCTION_ARGS)
{
	char *column = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Oid table;

	wire_check(OidIsValid(job_colocation()));
	table = create_empty_table("", sql, 0);
	query_command(psprintf("SELECT pg_catalog.create_distributed_table(%u, %s)", table,
						   quote_literal_cstr(column)),
				  0);
	query_command(psprintf("INSERT INTO %s %s", qualified_name(table), sql), 0);
	PG_RETURN_OID(table);
}

/* once(value) is the value on a query's first row, and NULL on the others. */
PG_FUNCTION_INFO_V1(curate_once);
Datum
curate_once(PG_FUNCTION_ARGS)
{
	fcinfo->isnull = fcinfo->flinfo->fn_extra != NULL;
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	return PG_GETARG_DATUM(0);
}
