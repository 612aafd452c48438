/*
 * The table of decisions that a driver in C makes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "job/decisions.h"
#include "job/job.h"
#include "job/table.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

/* The job names the corpus, whose key the decisions copy. The destination is table_receiver()'s. */
Decisions
decisions_begin(HeapTupleHeader job, const char *destination, const OwnColumn *own, int nown)
{
	static const OwnColumn common[] = {
		[COLUMN_KEPT] = {"kept", BOOLOID},
		[COLUMN_SCORE] = {"score", FLOAT8OID},
		[COLUMN_REASON] = {"reason", TEXTOID},
		[COLUMN_TEXT_HASH] = {"text_hash", UUIDOID},
	};
	Oid corpus = DatumGetObjectId(job_field(job, "corpus"));
	AttrNumber key = get_attnum(corpus, TextDatumGetCString(job_field(job, "id_column")));
	Decisions decisions = {.job = job,
						   .destination = destination,
						   .columns = CreateTemplateTupleDesc(COMMON_COLUMNS + nown),
						   .spool_columns = CreateTemplateTupleDesc(2),
						   .spool = tuplestore_begin_heap(false, false, work_mem)};
	int32 key_typmod;
	Oid key_collation;

	get_atttypetypmodcoll(corpus, key, &decisions.key_type, &key_typmod, &key_collation);
	TupleDescInitEntry(decisions.columns, 1, "id", decisions.key_type, key_typmod, 0);
	TupleDescInitEntryCollation(decisions.columns, 1, key_collation);
	for (int i = COLUMN_KEPT; i < COMMON_COLUMNS + nown; i++)
	{
		OwnColumn column = i < COMMON_COLUMNS ? common[i] : own[i - COMMON_COLUMNS];

		TupleDescInitEntry(decisions.columns, (AttrNumber) (i + 1), column.name, column.type, -1,
						   0);
	}
	TupleDescCopyEntry(decisions.spool_columns, 1, decisions.columns, 1);
	TupleDescInitEntry(decisions.spool_columns, 2, "spooled", BYTEAOID, -1, 0);
	return decisions;
}

void
decisions_spool(Decisions *decisions, Datum id, Datum bytea)
{
	Datum values[] = {id, bytea};
	bool nulls[lengthof(values)] = {0};

	tuplestore_putvalues(decisions->spool, decisions->spool_columns, values, nulls);
}

void
decide_kept(Decision *decision, bool kept, const char *reason)
{
	decide_column(decision, COLUMN_KEPT, BoolGetDatum(kept));
	decide_column(decision, COLUMN_REASON, CStringGetTextDatum(reason));
}

/* Makes the table, with one row for each that was spooled. */
Oid
decisions_write(Decisions *decisions, Decide decide, void *state)
{
	DestReceiver *table = table_receiver(decisions->destination);
	TupleTableSlot *spooled =
		MakeSingleTupleTableSlot(decisions->spool_columns, &TTSOpsMinimalTuple);
	TupleTableSlot *row = MakeSingleTupleTableSlot(decisions->columns, &TTSOpsVirtual);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate decision", ALLOCSET_DEFAULT_SIZES);

	table->rStartup(table, CMD_SELECT, decisions->columns);
	while (tuplestore_gettupleslot(decisions->spool, true, false, spooled))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);
		Decision decision = {0};

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(spooled);
		memset(decision.nulls, true, sizeof(decision.nulls));
		decide_column(&decision, COLUMN_ID, spooled->tts_values[0]);
		decide(state, datum_bytes(spooled->tts_values[1]), &decision);

		ExecClearTuple(row);
		memcpy(row->tts_values, decision.values, decisions->columns->natts * sizeof(Datum));
		memcpy(row->tts_isnull, decision.nulls, decisions->columns->natts * sizeof(bool));
		table->receiveSlot(ExecStoreVirtualTuple(row), table);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}

	table->rShutdown(table);
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(spooled);
	MemoryContextDelete(row_context);
	tuplestore_end(decisions->spool);
	return table_finish(table);
}
