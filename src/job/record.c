/*
 * Reading an output's record, for roles that have rights on the output but none on the record.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "job/views.h"
#include "miscadmin.h"
#include "util/arguments.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* The columns of a record. Later formats may add more. */
enum
{
	RECORD_FORMAT,
	RECORD_LAYOUT,
	RECORD_OUTPUT,
	RECORD_DECISIONS,
	RECORD_ATTACHMENTS,
	RECORD_HEADER,
	RECORD_DETAILS,
	RECORD_STATE,
	RECORD_COLUMNS
};

typedef struct Record
{
	int rows; /* a valid record has one */
	Datum values[RECORD_COLUMNS];
	bool nulls[RECORD_COLUMNS];
} Record;

static bool
is_record(Relation table)
{
	static const Oid types[RECORD_COLUMNS] = {INT4OID,			INT8OID,  REGCLASSOID, REGCLASSOID,
											  REGCLASSARRAYOID, JSONBOID, JSONBOID,	   BYTEAOID};
	TupleDesc columns = RelationGetDescr(table);

	if (table->rd_rel->relkind != RELKIND_RELATION || RELATION_IS_OTHER_TEMP(table) ||
		columns->natts < RECORD_COLUMNS)
		return false;
	for (int i = 0; i < RECORD_COLUMNS; i++)
		if (TupleDescAttr(columns, i)->atttypid != types[i])
			return false;
	return namestrcmp(&TupleDescAttr(columns, 0)->attname, "pg_curate_format") == 0;
}

/* Reads the columns before a given one. The lock ends with the read, as a catalog's does. */
static Record
read_record(Oid oid, Snapshot snapshot, int ncolumns)
{
	Relation table = try_relation_open(oid, AccessShareLock);
	Record record = {0};

	memset(record.nulls, true, sizeof(record.nulls));
	if (table == NULL)
		return record;
	if (is_record(table))
	{
		TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
		TupleTableSlot *row = table_slot_create(table, NULL);

		while (record.rows < 2 && table_scan_getnextslot(scan, ForwardScanDirection, row))
		{
			record.rows++;
			for (int i = 0; i < ncolumns; i++)
			{
				record.values[i] = slot_getattr(row, i + 1, &record.nulls[i]);
				if (i >= RECORD_ATTACHMENTS && !record.nulls[i])
					record.values[i] = PointerGetDatum(PG_DETOAST_DATUM_COPY(record.values[i]));
			}
		}
		ExecDropSingleTupleTableSlot(row);
		table_endscan(scan);
	}
	relation_close(table, AccessShareLock);
	return record;
}

static bool
may_read(Oid relation)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation)) &&
		   pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/*
 * read_record(record, with_state) returns NULLs for a table that is no valid record. The details
 * are for readers of the output, and the state is for readers of the decisions.
 */
PG_FUNCTION_INFO_V1(curate_read_record);
Datum
curate_read_record(PG_FUNCTION_ARGS)
{
	Record record = read_record(PG_GETARG_OID(0), GetActiveSnapshot(),
								PG_GETARG_BOOL(1) ? RECORD_COLUMNS : RECORD_STATE);

	if (record.rows != 1)
		memset(record.nulls, true, sizeof(record.nulls));
	else if (!may_read(PG_GETARG_OID(0)) &&
			 !may_read(DatumGetObjectId(record.values[RECORD_DECISIONS])))
	{
		record.nulls[RECORD_STATE] = true;
		record.nulls[RECORD_DETAILS] |= !may_read(DatumGetObjectId(record.values[RECORD_OUTPUT]));
	}
	return one_row(fcinfo, record.values, record.nulls);
}

/*
 * A query gets a view's latest definition whatever its snapshot, and decisions from before a change
 * of layout would mean something else under it. Returns the record without its header.
 */
static Record
check_layout(FunctionCallInfo fcinfo)
{
	Record seen = read_record(PG_GETARG_OID(0), GetActiveSnapshot(), RECORD_ATTACHMENTS);
	Record latest = read_record(PG_GETARG_OID(0), SnapshotSelf, RECORD_LAYOUT + 1);

	if (latest.rows > 0 &&
		(seen.rows == 0 || seen.values[RECORD_LAYOUT] != latest.values[RECORD_LAYOUT]))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("an output was made or redefined after this transaction began"),
				errdetail("Its record is %s.",
						  DatumGetCString(DirectFunctionCall1(regclassout, PG_GETARG_DATUM(0)))),
				errhint("Run the transaction again."));
	if (seen.rows != 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("record %s is damaged",
					   DatumGetCString(DirectFunctionCall1(regclassout, PG_GETARG_DATUM(0)))),
				errhint("Run the operation again, with replace => true."));
	return seen;
}

PG_FUNCTION_INFO_V1(curate_check_layout);
Datum
curate_check_layout(PG_FUNCTION_ARGS)
{
	check_layout(fcinfo);
	PG_RETURN_VOID();
}

/* Every output's view calls this once. */
PG_FUNCTION_INFO_V1(curate_recorded);
Datum
curate_recorded(PG_FUNCTION_ARGS)
{
	Record record;

	/* A worker cannot read a temporary record, which no other session can change either. */
	if (IsParallelWorker() && get_rel_persistence(PG_GETARG_OID(0)) == RELPERSISTENCE_TEMP)
		PG_RETURN_BOOL(true);
	record = check_layout(fcinfo);
	check_row_security(DatumGetObjectId(record.values[RECORD_OUTPUT]),
					   DatumGetObjectId(record.values[RECORD_DECISIONS]));
	PG_RETURN_BOOL(true);
}

/* Format 1 kept the record in a comment. Unlike obj_description(), this sees the latest. */
PG_FUNCTION_INFO_V1(curate_latest_comment);
Datum
curate_latest_comment(PG_FUNCTION_ARGS)
{
	char *comment = GetComment(PG_GETARG_OID(0), RelationRelationId, 0);

	if (comment == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(comment));
}
