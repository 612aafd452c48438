/*
 * Making a table of some rows, as CREATE TABLE AS does.
 *
 * A destination is the name of a new table, or the empty string for a work table. Workers cannot
 * read temporary tables, so a work table is an unlogged one that is dropped before any other
 * session can see it. It lies in the extension's own schema, where no user can plant a relation,
 * and like the transient table of REFRESH MATERIALIZED VIEW it takes no privilege to make.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/toasting.h"
#include "commands/event_trigger.h"
#include "commands/tablespace.h"
#include "executor/tuptable.h"
#include "job/citus.h"
#include "job/job.h"
#include "job/query.h"
#include "job/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/varlena.h"

/* Rows are written a batch at a time, which takes one record of WAL for each page. */
#define BATCH_ROWS 1000
#define BATCH_BYTES ((size_t) 128 * 1024)

typedef struct TableReceiver
{
	DestReceiver methods;
	const char *destination;
	RangeVar *name; /* NULL for a work table, as on the way to the workers of Citus */
	Oid oid;
	Relation table;
	CommandId command;
	BulkInsertState bulk;
	MemoryContext context;
	MemoryContext batch_context;
	TupleTableSlot *batch[BATCH_ROWS];
	int nrows;
	size_t nbytes;
} TableReceiver;

static Oid
create_table(RangeVar *name, TupleDesc columns)
{
	static uint64 work_tables = 0;
	bool named = name != NULL;
	Oid schema;
	Oid oid;

	if (named)
		schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, NULL);
	else
	{
		schema = get_namespace_oid("curate_internal", false);
		name = makeRangeVar(NULL, psprintf("work_%d_" UINT64_FORMAT, MyProcPid, ++work_tables), -1);
		name->relpersistence = RELPERSISTENCE_UNLOGGED;
	}
	if (name->relpersistence == RELPERSISTENCE_TEMP && InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot create temporary table within security-restricted operation"));

	oid = heap_create_with_catalog(
		name->relname, schema, GetDefaultTablespace(name->relpersistence, false), InvalidOid,
		InvalidOid, InvalidOid, GetUserId(), HEAP_TABLE_AM_OID, CreateTupleDescCopy(columns), NIL,
		RELKIND_RELATION, name->relpersistence, false, false, ONCOMMIT_NOOP, (Datum) 0, named,
		false, !named, InvalidOid, NULL);
	if (!named)
		drop_at_job_end(oid);
	CommandCounterIncrement();
	NewRelationCreateToastTable(oid, (Datum) 0);
	return oid;
}

static void
start_table(DestReceiver *self, int operation, TupleDesc columns)
{
	TableReceiver *receiver = (TableReceiver *) self;

	receiver->oid = create_table(receiver->name, columns);
	receiver->table = table_open(receiver->oid, AccessExclusiveLock);
	receiver->command = GetCurrentCommandId(true);
	receiver->bulk = GetBulkInsertState();
}

static void
write_batch(TableReceiver *receiver)
{
	MemoryContext caller = MemoryContextSwitchTo(receiver->batch_context);

	table_multi_insert(receiver->table, receiver->batch, receiver->nrows, receiver->command,
					   TABLE_INSERT_SKIP_FSM, receiver->bulk);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->batch_context);
	receiver->nrows = 0;
	receiver->nbytes = 0;
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	TableReceiver *receiver = (TableReceiver *) self;
	TupleTableSlot **slot = &receiver->batch[receiver->nrows++];

	if (*slot == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(receiver->context);

		*slot = table_slot_create(receiver->table, NULL);
		MemoryContextSwitchTo(caller);
	}
	ExecCopySlot(*slot, row);
	receiver->nbytes += ExecFetchSlotHeapTuple(*slot, true, NULL)->t_len;
	if (receiver->nrows == BATCH_ROWS || receiver->nbytes > BATCH_BYTES)
		write_batch(receiver);
	return true;
}

static void
end_table(DestReceiver *self)
{
	TableReceiver *receiver = (TableReceiver *) self;

	if (receiver->nrows > 0)
		write_batch(receiver);
	for (int i = 0; i < BATCH_ROWS && receiver->batch[i] != NULL; i++)
		ExecDropSingleTupleTableSlot(receiver->batch[i]);
	FreeBulkInsertState(receiver->bulk);
	table_close(receiver->table, NoLock);
}

/* Returns a receiver of rows that makes their table. table_finish() ends it. */
DestReceiver *
table_receiver(const char *destination)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate table", ALLOCSET_DEFAULT_SIZES);
	TableReceiver *receiver = MemoryContextAllocZero(context, sizeof(TableReceiver));

	PreventCommandIfReadOnly("CREATE TABLE AS");
	receiver->methods = (DestReceiver){receive_row, start_table, end_table, NULL, DestNone};
	receiver->context = context;
	receiver->batch_context =
		AllocSetContextCreate(context, "pg_curate batch", ALLOCSET_DEFAULT_SIZES);
	receiver->destination = destination;
	if (destination[0] != '\0' && !OidIsValid(job_colocation()))
		receiver->name =
			makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(destination)));
	return &receiver->methods;
}

/* They run once the table is full, as for CREATE TABLE AS, since they may alter it. */
static void
fire_event_triggers(RangeVar *name, Oid table)
{
	CreateStmt *statement = makeNode(CreateStmt);
	bool must_end = EventTriggerBeginCompleteQuery();

	statement->relation = name;
	PG_TRY();
	{
		EventTriggerDDLCommandStart((Node *) statement);
		EventTriggerCollectSimpleCommand((ObjectAddress){RelationRelationId, table, 0},
										 InvalidObjectAddress, (Node *) statement);
		EventTriggerDDLCommandEnd((Node *) statement);
	}
	PG_FINALLY();
	{
		if (must_end)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}

Oid
table_finish(DestReceiver *self)
{
	TableReceiver *receiver = (TableReceiver *) self;
	Oid table = receiver->oid;

	wire_check(OidIsValid(table));
	CommandCounterIncrement();
	if (receiver->name != NULL)
		fire_event_triggers(receiver->name, table);
	else if (OidIsValid(job_colocation()))
		table = citus_create_table(receiver->destination,
								   psprintf("TABLE %s", qualified_name(table)), 0);
	MemoryContextDelete(receiver->context);
	return table;
}

/* create_table_as(destination, query, parameter) */
PG_FUNCTION_INFO_V1(curate_create_table_as);
Datum
curate_create_table_as(PG_FUNCTION_ARGS)
{
	char *destination;
	char *sql;
	DestReceiver *table;

	wire_check(!PG_ARGISNULL(0) && !PG_ARGISNULL(1));
	destination = text_to_cstring(PG_GETARG_TEXT_PP(0));
	sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	if (OidIsValid(job_colocation()))
		PG_RETURN_OID(citus_create_table(destination, sql, parameter_argument(fcinfo, 2)));
	table = table_receiver(destination);
	query_into(sql, parameter_argument(fcinfo, 2), table);
	PG_RETURN_OID(table_finish(table));
}
