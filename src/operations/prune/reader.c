/*
 * Reading a corpus with its losses. The query is from sql/operations/prune_losses.sql.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/keys.h"
#include "job/query.h"
#include "operations/prune/reader.h"
#include "operations/prune/rule.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/* The columns of the query. */
enum
{
	IN_ID,
	IN_GROUP,
	IN_TEXT_HASH,
	IN_STALE,
	IN_START,
	IN_END,
	IN_STEP,
	IN_LOSS,
	IN_TOKENS,
	IN_CORRECT,
	IN_BYTES,
	IN_IS_REFERENCE
};

static bool
holds(const StringInfoData *buffer, Bytes bytes)
{
	return (size_t) buffer->len == bytes.size && memcmp(buffer->data, bytes.data, bytes.size) == 0;
}

static void
hold(StringInfo buffer, Bytes bytes)
{
	resetStringInfo(buffer);
	appendBinaryStringInfo(buffer, bytes.data, (int) bytes.size);
}

/* Bytes that sort as the query sorts groups: NULL comes last. */
static Bytes
group_key(const Datum *values, const bool *nulls)
{
	Bytes group;
	char *key;

	if (nulls[IN_GROUP])
		return (Bytes){"\1", 1};
	group = datum_bytes(values[IN_GROUP]);
	key = palloc0(group.size + 1);
	memcpy(key + 1, group.data, group.size);
	return (Bytes){key, group.size + 1};
}

static void
end_row(LossReader *reader, bool ends_text, bool ends_group)
{
	reader->handlers->end_row(reader->state);
	if (ends_text || ends_group)
		reader->handlers->end_text(reader->state);
	if (ends_group)
	{
		reader->handlers->end_group(reader->state, (Bytes){reader->group.data, reader->group.len});
		reader->row.group++;
	}
	if (!reader->key_column->attbyval)
		pfree(DatumGetPointer(reader->id));
}

/* Ends the row being read, and its text and its group if the next row has others. */
static void
begin_row(LossReader *reader, Bytes key, const Datum *values, const bool *nulls)
{
	Bytes group = group_key(values, nulls);
	LossRow row = {.has_text = !nulls[IN_TEXT_HASH]};
	MemoryContext caller;

	if (row.has_text)
		row.text_hash = *(const Hash128 *) DatumGetPointer(values[IN_TEXT_HASH]);
	/* Rows without a text are no copies of each other. */
	if (reader->nrows++ > 0)
		end_row(reader, !row.has_text || !hash_equal(&row.text_hash, &reader->row.text_hash),
				!holds(&reader->group, group));

	row.group = reader->row.group;
	reader->row = row;
	hold(&reader->group, group);
	hold(&reader->key, key);
	caller = MemoryContextSwitchTo(reader->context);
	reader->id = datumCopy(values[IN_ID], reader->key_column->attbyval, reader->key_column->attlen);
	MemoryContextSwitchTo(caller);
}

/* Refuses a loss of the row being read. */
void
check_loss(const LossReader *reader, bool valid, const char *problem)
{
	if (unlikely(!valid))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("loss of id %s %s", value_text(reader->id, reader->key_base_type), problem),
				errhint("Delete or correct that row of the losses."));
}

static int32
integer_or(const Datum *values, const bool *nulls, int column, int32 otherwise)
{
	return nulls[column] ? otherwise : DatumGetInt32(values[column]);
}

static bool
is_true(const Datum *values, const bool *nulls, int column)
{
	return !nulls[column] && DatumGetBool(values[column]);
}

static void
receive_loss(void *state, const Datum *values, const bool *nulls)
{
	LossReader *reader = state;
	int32 tokens = integer_or(values, nulls, IN_TOKENS, NO_TOKENS);
	int32 length = nulls[IN_TOKENS] ? integer_or(values, nulls, IN_BYTES, 0) : tokens;
	Loss loss = {.tokens = Max(tokens, NO_TOKENS), .correct = is_true(values, nulls, IN_CORRECT)};
	bool is_reference = is_true(values, nulls, IN_IS_REFERENCE);
	Bytes key;

	check_key(nulls[IN_ID]);
	key = value_bytes(values[IN_ID], reader->key_base_type);
	if (reader->nrows == 0 || !holds(&reader->key, key))
		begin_row(reader, key, values, nulls);
	if (nulls[IN_LOSS])
		return;

	loss.value = DatumGetFloat8(values[IN_LOSS]);
	loss.step = nulls[IN_STEP] ? NO_STEP : DatumGetInt64(values[IN_STEP]);
	check_loss(reader, loss_is_valid(loss.value), "is negative, infinite or NaN");
	if (is_true(values, nulls, IN_STALE))
	{
		reader->row.stale = true;
		return;
	}
	if (reader->by_span)
	{
		loss.start = integer_or(values, nulls, IN_START, -1);
		loss.end = integer_or(values, nulls, IN_END, -1);
		check_loss(reader, 0 <= loss.start && loss.start < loss.end,
				   "has an empty, unbounded or negative span");
	}
	reader->used_losses += !is_reference;
	reader->handlers->take_loss(reader->state, loss, length, is_reference);
}

/* Runs the query. The caller has set the reader's first three fields, and cleared the others. */
void
read_losses(LossReader *reader, const char *query, const Decisions *decisions)
{
	Oid types[] = {
		[IN_ID] = decisions->key_type, [IN_GROUP] = BYTEAOID, [IN_TEXT_HASH] = UUIDOID,
		[IN_STALE] = BOOLOID,		   [IN_START] = INT4OID,  [IN_END] = INT4OID,
		[IN_STEP] = INT8OID,		   [IN_LOSS] = FLOAT8OID, [IN_TOKENS] = INT4OID,
		[IN_CORRECT] = BOOLOID,		   [IN_BYTES] = INT4OID,  [IN_IS_REFERENCE] = BOOLOID,
	};

	reader->context = CurrentMemoryContext;
	reader->key_column = TupleDescAttr(decisions->columns, COLUMN_ID);
	reader->key_base_type = getBaseType(decisions->key_type);
	initStringInfo(&reader->key);
	initStringInfo(&reader->group);
	query_rows((RowQuery){query, 0, lengthof(types), types}, receive_loss, reader);
	if (reader->nrows > 0)
		end_row(reader, true, true);
}

/* Losses of a larger corpus are fine, and so are those of some rows. Both at once are a mistake. */
void
warn_of_unused_losses(const LossReader *reader, int64 scored_rows, int64 nlosses)
{
	int64 strays = nlosses - reader->used_losses;
	int64 unscored = reader->nrows - scored_rows;

	if (reader->nrows > 0 && scored_rows == 0)
		ereport(WARNING, errmsg("no row has a loss, so every row is unscored or stale"),
				errhint("Check that the losses have this corpus's ids and texts."));
	else if (strays > nlosses / 10 && unscored > reader->nrows / 10)
		ereport(WARNING,
				errmsg("%lld of %lld rows have no loss, and %lld of %lld losses fit no row",
					   (long long) unscored, (long long) reader->nrows, (long long) strays,
					   (long long) nlosses),
				errhint("Check that the losses have this corpus's ids and texts."));
}
