/*
 * The UCE filter's passes as SQL functions, which is how they reach parallel workers and shards.
 * Each takes a document's key, group and text, and then the plan.
 */
#include "postgres.h"

#include "ops/keys.h"
#include "stats/filter_pass.h"

typedef struct CachedFilter
{
	MemoryContext context;
	Hash128 digest;
	Filter *filter;
} CachedFilter;

/* Returns the plan in argument n, which is prepared when it first arrives. */
static Filter *
filter_argument(FunctionCallInfo fcinfo, int n)
{
	CachedFilter *cache = fcinfo->flinfo->fn_extra;
	Bytes plan;
	Hash128 digest;
	MemoryContext caller;

	wire_check(!PG_ARGISNULL(n));
	plan = GETARG_BYTES(n);
	digest = plan_digest(plan);
	if (likely(cache != NULL && cache->filter != NULL && hash_equal(&digest, &cache->digest)))
		return cache->filter;

	if (cache == NULL)
	{
		cache = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(CachedFilter));
		cache->context = AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "pg_curate filter",
											   ALLOCSET_DEFAULT_SIZES);
	}
	cache->filter = NULL;
	fcinfo->flinfo->fn_extra = cache;
	MemoryContextReset(cache->context);

	caller = MemoryContextSwitchTo(cache->context);
	plan.data = memcpy(palloc(plan.size), plan.data, plan.size);
	cache->filter = filter_prepare(plan);
	cache->digest = digest;
	MemoryContextSwitchTo(caller);
	return cache->filter;
}

/* Returns the document in arguments n to n + 2. */
static Document
document_argument(FunctionCallInfo fcinfo, int n)
{
	Document document = {0};

	check_key(PG_ARGISNULL(n));
	document.key = GETARG_BYTES(n);
	if (!PG_ARGISNULL(n + 1))
	{
		Bytes group = GETARG_BYTES(n + 1);

		document.group = hash_64(group.data, group.size, 0);
	}
	if (!PG_ARGISNULL(n + 2))
		document.text = GETARG_BYTES(n + 2);
	return document;
}

static Tally *
tally_for(FunctionCallInfo fcinfo, int32 nwords)
{
	return PG_ARGISNULL(0) ? tally_create(nwords, aggregate_context(fcinfo))
						   : (Tally *) PG_GETARG_POINTER(0);
}

PG_FUNCTION_INFO_V1(curate_tally_step);
Datum
curate_tally_step(PG_FUNCTION_ARGS)
{
	Document document = document_argument(fcinfo, 1);
	Filter *filter = filter_argument(fcinfo, 4);
	Tally *tally = tally_for(fcinfo, filter_tally_words(filter));

	filter_tally(filter, &document, tally);
	if (filter->plan.nrounds == 0)
		check_group_limit(tally_size(tally));
	PG_RETURN_POINTER(tally);
}

PG_FUNCTION_INFO_V1(curate_tally_combine);
Datum
curate_tally_combine(PG_FUNCTION_ARGS)
{
	const Tally *other;
	Tally *tally;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	other = (const Tally *) PG_GETARG_POINTER(1);
	tally = tally_for(fcinfo, other->nwords);
	tally_merge(tally, other);
	PG_RETURN_POINTER(tally);
}

/* Is also the final function. */
PG_FUNCTION_INFO_V1(curate_tally_serialize);
Datum
curate_tally_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData output;

	begin_varlena(&output);
	tally_write((const Tally *) PG_GETARG_POINTER(0), &output);
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_tally_deserialize);
Datum
curate_tally_deserialize(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(tally_read(GETARG_BYTES(0)));
}

/* Returns what a pass writes about a document, or NULL if that is nothing. */
static Datum
run_pass(FunctionCallInfo fcinfo, void (*pass)(Filter *, const Document *, StringInfo))
{
	Document document = document_argument(fcinfo, 0);
	StringInfoData output;

	begin_varlena(&output);
	pass(filter_argument(fcinfo, 3), &document, &output);
	fcinfo->isnull = output.len == VARHDRSZ;
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_candidates);
Datum
curate_candidates(PG_FUNCTION_ARGS)
{
	return run_pass(fcinfo, filter_write_candidates);
}

PG_FUNCTION_INFO_V1(curate_verdict);
Datum
curate_verdict(PG_FUNCTION_ARGS)
{
	return run_pass(fcinfo, filter_write_verdict);
}
