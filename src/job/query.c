/*
 * Reading a query's rows as they come.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "job/job.h"
#include "job/query.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

typedef struct Receiver
{
	DestReceiver methods;
	RowQuery query;
	RowCallback callback;
	void *state;
	MemoryContext row_context;
} Receiver;

static void
check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
	const RowQuery *query = &((Receiver *) self)->query;

	if (columns->natts != query->ncolumns)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("query returns %d columns, not %d", columns->natts, query->ncolumns));
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (getBaseType(column->atttypid) != getBaseType(query->types[i]))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" has type %s, not %s", NameStr(column->attname),
						   format_type_be(column->atttypid), format_type_be(query->types[i])));
	}
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(receiver->row_context);

	slot_getallattrs(slot);
	receiver->callback(receiver->state, slot->tts_values, slot->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return true;
}

static void
do_nothing(DestReceiver *self)
{
}

/* The setting lasts until the end of the present nesting level. */
void
set_for_query(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/*
 * The planner sizes a parallel scan by the heap, but long documents live in TOAST. And a job reads
 * all its rows, so a nested loop could only be the mistake of an estimate, and a quadratic one.
 */
static void
plan_for_job(void)
{
	set_for_query("min_parallel_table_scan_size", "0");
	/* Or a worker would then be started for the empty TOAST index of each new table. */
	set_for_query("max_parallel_maintenance_workers", "0");
	set_for_query("parallel_setup_cost", "100");
	set_for_query("enable_nestloop", "off");
}

/* Its address marks the parameters of a job's own query, and so none that the query calls. */
static char pass_mark;

bool
is_pass_of_job(ParamListInfo parameters)
{
	return parameters != NULL && parameters->paramFetchArg == &pass_mark;
}

char *
qualified_name(Oid relation)
{
	char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), name);
}

/* Sends a query's rows to a receiver. The parameter is $1, a bytea, unless it is zero. */
void
query_into(const char *sql, Datum parameter, DestReceiver *receiver)
{
	SPIExecuteOptions options = {.read_only = true, .dest = receiver};
	int settings = NewGUCNestLevel();
	int result;

	if (job_is_running())
		plan_for_job();
	SPI_connect();
	/* A constant travels to parallel workers inside the plan, as digits. But Citus needs one. */
	options.params = makeParamList(1);
	options.params->params[0] =
		(ParamExternData){.value = parameter,
						  .isnull = parameter == 0,
						  .ptype = BYTEAOID,
						  .pflags = job_is_distributed() ? PARAM_FLAG_CONST : 0};
	if (job_is_running())
		options.params->paramFetchArg = &pass_mark;
	push_job_snapshot();
	result = SPI_execute_extended(sql, &options);
	PopActiveSnapshot();
	if (result < 0)
		elog(ERROR, "SPI_execute_extended failed: %s", SPI_result_code_string(result));
	SPI_finish();
	AtEOXact_GUC(true, settings);
}

/* Runs a statement that may write, on the job's snapshot. Its parameter is as for query_into(). */
void
query_command(const char *sql, Datum parameter)
{
	Oid type = BYTEAOID;
	int result;

	SPI_connect();
	push_job_snapshot();
	result =
		SPI_execute_snapshot(SPI_prepare(sql, 1, &type), &parameter, parameter == 0 ? "n" : " ",
							 GetActiveSnapshot(), InvalidSnapshot, false, true, 0);
	PopActiveSnapshot();
	if (result < 0)
		elog(ERROR, "SPI_execute_snapshot failed: %s", SPI_result_code_string(result));
	SPI_finish();
}

void
query_rows(RowQuery query, RowCallback callback, void *state)
{
	Receiver receiver = {
		.methods = {receive_row, check_columns, do_nothing, do_nothing, DestNone},
		.query = query,
		.callback = callback,
		.state = state,
		.row_context =
			AllocSetContextCreate(CurrentMemoryContext, "pg_curate row", ALLOCSET_DEFAULT_SIZES),
	};

	query_into(query.sql, query.parameter, &receiver.methods);
	MemoryContextDelete(receiver.row_context);
}

typedef struct FirstValue
{
	MemoryContext context;
	int16 length;
	bool by_value;
	bool found;
	NullableDatum value;
} FirstValue;

static void
keep_first(void *state, const Datum *values, const bool *nulls)
{
	FirstValue *first = state;

	if (!first->found && !nulls[0])
	{
		MemoryContextSwitchTo(first->context);
		first->value.value = first->length == -1
								 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(values[0]))
								 : datumCopy(values[0], first->by_value, first->length);
		first->value.isnull = false;
	}
	first->found = true;
}

/* evaluate(query, example, parameter) returns the value of a query, in the type of the example. */
PG_FUNCTION_INFO_V1(curate_evaluate);
Datum
curate_evaluate(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 1);
	FirstValue first = {.context = CurrentMemoryContext, .value = {.isnull = true}};

	wire_check(!PG_ARGISNULL(0) && getBaseType(type) == type &&
			   get_typtype(type) != TYPTYPE_PSEUDO);
	get_typlenbyval(type, &first.length, &first.by_value);
	query_rows(
		(RowQuery){text_to_cstring(PG_GETARG_TEXT_PP(0)), parameter_argument(fcinfo, 2), 1, &type},
		keep_first, &first);
	fcinfo->isnull = first.value.isnull;
	return first.value.value;
}
