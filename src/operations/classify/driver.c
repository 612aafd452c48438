/*
 * Reading a classifier from its relation, and sending it to a shard.
 *
 * The relation is read by a query, so privileges, views and row security work as they always do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/query.h"
#include "operations/classify/driver.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#define PIECE_SIZE ((size_t) 4 * 1024 * 1024)

typedef struct Reading
{
	ClassifierHeader header;
	int64 nheaders;
	uint64 offset;
} Reading;

static Bytes
chunk_data(const Datum *values, const bool *nulls)
{
	classifier_check(!nulls[0], "A chunk is NULL.");
	return datum_bytes(values[0]);
}

static void
read_header(void *state, const Datum *values, const bool *nulls)
{
	Reading *reading = state;

	reading->header = classifier_header(chunk_data(values, nulls));
	reading->nheaders++;
}

static void
read_chunk(void *state, const Datum *values, const bool *nulls)
{
	Reading *reading = state;
	Bytes data = chunk_data(values, nulls);

	model_file_write(&reading->header, reading->offset, data);
	reading->offset += data.size;
}

static void
read_chunks(const char *name, const char *condition, RowCallback callback, Reading *reading)
{
	static const Oid types[] = {BYTEAOID};
	char *sql = psprintf("SELECT data FROM %s WHERE chunk %s ORDER BY chunk", name, condition);

	query_rows((RowQuery){.sql = sql, .ncolumns = 1, .types = types}, callback, reading);
}

static void
name_classifier(void *name)
{
	errcontext("reading classifier %s", (const char *) name);
}

/* The body is read only if no process of this server has it open. */
ModelFile *
open_classifier(Oid relation)
{
	char *name = qualified_name(relation);
	ErrorContextCallback context = {error_context_stack, name_classifier, name};
	Reading reading = {0};
	ModelFile *file;

	if (get_atttype(relation, get_attnum(relation, "chunk")) != INT4OID ||
		get_atttype(relation, get_attnum(relation, "data")) != BYTEAOID)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation %s is not a classifier", name),
				errdetail("A classifier has the columns chunk integer and data bytea."),
				errhint("Make one with pg-curate load-classifier."));

	error_context_stack = &context;
	read_chunks(name, "OPERATOR(pg_catalog.=) 0", read_header, &reading);
	classifier_check(reading.nheaders == 1, "It must have exactly one chunk 0.");
	if (model_file_open(&reading.header) == NULL)
		read_chunks(name, "OPERATOR(pg_catalog.>) 0", read_chunk, &reading);
	file = model_file_open(&reading.header);
	classifier_check(file != NULL, "A part of it is missing.");
	error_context_stack = context.previous;
	return file;
}

static void
note_row(void *state, const Datum *values, const bool *nulls)
{
	*(bool *) state = true;
}

/*
 * A function runs on a shard only for the rows of a table, so each piece goes as $1 in a query for
 * one row. The job's scan then uses the same connection, in the same transaction. Returns false if
 * there is no row.
 */
bool
send_classifier(const Classifier *model, const char *sql)
{
	bool received = true;
	size_t size;

	for (size_t offset = 0; received && offset < model->body_size; offset += size)
	{
		StringInfoData message;

		/* The first piece is one byte, since it is wasted if the part is empty. */
		size = offset == 0 ? 1 : Min(model->body_size - offset, PIECE_SIZE);
		begin_varlena(&message);
		put_bytes(&message, (Bytes){(const char *) &model->header, sizeof(model->header)});
		put_number(&message, offset);
		put_bytes(&message, (Bytes){model->names + offset, size});
		received = false;
		query_rows((RowQuery){.sql = sql, .parameter = end_varlena(&message)}, note_row, &received);
		pfree(message.data);
	}
	return received;
}

void
receive_classifier(Bytes message)
{
	ClassifierHeader header = classifier_header(take_bytes(&message));
	int64 offset = take_number(&message, PG_INT64_MAX);

	model_file_write(&header, offset, take_bytes(&message));
}
