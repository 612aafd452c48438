/*
 * Unpacking the arguments and packing the results of SQL functions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "util/arguments.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

/* Enough for a join that gives each row one of a few dozen targets. */
#define CACHED_ARGUMENTS 64
#define CACHED_BYTES (64 * 1024 * 1024)

typedef struct ArgumentCache
{
	int count;
	size_t bytes;
	struct varatt_external pointers[CACHED_ARGUMENTS];
	struct varlena *values[CACHED_ARGUMENTS];
} ArgumentCache;

typedef struct QueryExtra
{
	dlist_node node;
	MemoryContextCallback unlink;
	MemoryContext query;
	Oid function;
	void *value;
} QueryExtra;

static dlist_head query_extras = DLIST_STATIC_INIT(query_extras);

/* The tokenizer that argument n names. Aggregates have a form without that argument. */
Tokenizer
tokenizer_argument(FunctionCallInfo fcinfo, int n)
{
	Bytes name;

	if (n >= PG_NARGS())
		return TOKENIZER_STANDARD;
	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("tokenizer cannot be NULL"));
	name = GETARG_BYTES(n);
	return tokenizer_by_name(name.data, name.size);
}

/*
 * Detoasts a large argument that tends to arrive again for each row. The result lasts until the
 * next call. It takes over fn_extra, which lives no longer than a transaction, and in that time a
 * TOAST pointer cannot come to mean another value.
 */
struct varlena *
repeated_argument(FunctionCallInfo fcinfo, int n)
{
	struct varlena *raw = PG_GETARG_RAW_VARLENA_P(n);
	ArgumentCache *cache = fcinfo->flinfo->fn_extra;
	struct varatt_external pointer;
	struct varlena *value;
	MemoryContext caller;

	if (!VARATT_IS_EXTERNAL_ONDISK(raw))
		return PG_GETARG_VARLENA_P(n);

	if (cache == NULL)
		cache = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(ArgumentCache));
	memcpy(&pointer, VARDATA_EXTERNAL(raw), sizeof(pointer));
	for (int i = 0; i < cache->count; i++)
		if (memcmp(&cache->pointers[i], &pointer, sizeof(pointer)) == 0)
			return cache->values[i];

	/* The newest go first: if rows cycle through too many values, the oldest still get hits. */
	while (cache->count == CACHED_ARGUMENTS || cache->bytes > CACHED_BYTES)
	{
		value = cache->values[--cache->count];
		cache->bytes -= VARSIZE(value);
		pfree(value);
	}
	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	value = PG_GETARG_VARLENA_P(n);
	MemoryContextSwitchTo(caller);
	cache->pointers[cache->count] = pointer;
	cache->values[cache->count++] = value;
	cache->bytes += VARSIZE(value);
	return value;
}

static void
unlink_extra(void *extra)
{
	dlist_delete(&((QueryExtra *) extra)->node);
}

/* Memory that lasts for the query. Citus gives an aggregate's step that of one row in fn_mcxt. */
MemoryContext
query_context(FunctionCallInfo fcinfo)
{
	if (fcinfo->context != NULL && IsA(fcinfo->context, AggState))
		return ((PlanState *) fcinfo->context)->state->es_query_cxt;
	return fcinfo->flinfo->fn_mcxt;
}

/*
 * Returns a place like fn_extra, which it takes over, for all the calls of a function in a query.
 * The planner copies a call for each partition, and each copy would keep a large cache of its own.
 */
void **
query_extra(FunctionCallInfo fcinfo)
{
	FmgrInfo *call = fcinfo->flinfo;
	MemoryContext query;
	QueryExtra *extra;
	dlist_iter each;

	if (likely(call->fn_extra != NULL))
		return call->fn_extra;
	query = query_context(fcinfo);
	dlist_foreach (each, &query_extras)
	{
		extra = dlist_container(QueryExtra, node, each.cur);
		if (extra->query == query && extra->function == call->fn_oid)
			return call->fn_extra = &extra->value;
	}

	extra = MemoryContextAlloc(query, sizeof(QueryExtra));
	*extra = (QueryExtra){
		.unlink = {.func = unlink_extra, .arg = extra}, .query = query, .function = call->fn_oid};
	MemoryContextRegisterResetCallback(query, &extra->unlink);
	dlist_push_head(&query_extras, &extra->node);
	return call->fn_extra = &extra->value;
}

MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}

/* Starts a buffer that end_varlena() turns into a text or a bytea. */
void
begin_varlena(StringInfo buffer)
{
	initStringInfo(buffer);
	appendStringInfoSpaces(buffer, VARHDRSZ);
}

Datum
end_varlena(StringInfo buffer)
{
	SET_VARSIZE(buffer->data, buffer->len);
	return PointerGetDatum(buffer->data);
}

/* A hash as a uuid. */
Datum
hash_datum(Hash128 hash)
{
	return PointerGetDatum(memcpy(palloc(sizeof(hash)), &hash, sizeof(hash)));
}

static TupleDesc
result_columns(FunctionCallInfo fcinfo)
{
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return columns;
}

/* Starts the result of a set-returning function. PostgreSQL 14 lacks InitMaterializedSRF(). */
void
begin_rows(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (result == NULL || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));

	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	result->returnMode = SFRM_Materialize;
	result->setDesc = result_columns(fcinfo);
	result->setResult =
		tuplestore_begin_heap(result->allowedModes & SFRM_Materialize_Random, false, work_mem);
	MemoryContextSwitchTo(caller);
}

void
put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The result of a function that returns one row. */
Datum
one_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	TupleDesc columns;
	HeapTuple row;

	if (type == RECORDOID || !OidIsValid(type))
		return HeapTupleGetDatum(
			heap_form_tuple(BlessTupleDesc(result_columns(fcinfo)), values, nulls));

	/* The functions that are called for each row have a named type, which need not be copied. */
	columns = lookup_rowtype_tupdesc(type, -1);
	row = heap_form_tuple(columns, values, nulls);
	ReleaseTupleDesc(columns);
	return HeapTupleGetDatum(row);
}
