/*
 * The UCE filter's passes as SQL functions, which is how they reach parallel workers and shards.
 * Each takes a document's key, group and text, and then the plan. Those of the priced method go on
 * with whether the document must stay whole, and its cost.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "job/keys.h"
#include "operations/uce_filter/pass.h"
#include "operations/uce_filter/pricing.h"
#include "util/count.h"
#include "util/state.h"

typedef struct CachedPlan
{
	MemoryContext context;
	Hash128 digest;
	void *prepared; /* a Filter or a Pricer */
} CachedPlan;

/* Returns the plan in argument n, which is prepared when it first arrives. NULL repeats it. */
static void *
plan_argument(FunctionCallInfo fcinfo, int n, bool priced)
{
	CachedPlan *cache = *query_extra(fcinfo);
	Bytes plan;
	Bytes header;
	Hash128 digest;
	MemoryContext caller;

	if (PG_ARGISNULL(n) && cache != NULL && cache->prepared != NULL)
		return cache->prepared;
	wire_check(!PG_ARGISNULL(n));
	header = plan = GETARG_BYTES(n);
	digest = take_plan_digest(&header);
	if (likely(cache != NULL && cache->prepared != NULL && hash_equal(&digest, &cache->digest)))
		return cache->prepared;

	if (cache == NULL)
	{
		cache = MemoryContextAlloc(query_context(fcinfo), sizeof(CachedPlan));
		cache->context = AllocSetContextCreate(query_context(fcinfo), "pg_curate filter",
											   ALLOCSET_DEFAULT_SIZES);
	}
	cache->prepared = NULL;
	*query_extra(fcinfo) = cache;
	MemoryContextReset(cache->context);

	caller = MemoryContextSwitchTo(cache->context);
	plan.data = memcpy(palloc(plan.size), plan.data, plan.size);
	cache->prepared = priced ? (void *) pricer_prepare(plan) : (void *) filter_prepare(plan);
	cache->digest = digest;
	MemoryContextSwitchTo(caller);
	return cache->prepared;
}

/* Returns the document in the arguments from n on. */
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
	if (PG_NARGS() > n + 4)
	{
		int64 cost = PG_ARGISNULL(n + 5) ? 0 : PG_GETARG_INT64(n + 5);

		document.whole = !PG_ARGISNULL(n + 4) && PG_GETARG_BOOL(n + 4);
		/* The driver reports a bad cost, since it can name the row. */
		document.cost = cost > 0 && cost <= MAX_COUNT ? cost : 0;
	}
	return document;
}

static void
write_state(const void *tally, StringInfo output)
{
	tally_write(tally, output);
}

static Tally *
tally_for(FunctionCallInfo fcinfo, int32 nwords)
{
	Tally *tally = state_argument(fcinfo, write_state);

	if (tally == NULL)
	{
		MemoryContext context = state_context(fcinfo);

		tally = state_begin(fcinfo, write_state, context, tally_create(nwords, context));
	}
	wire_check(tally->nwords == nwords);
	return tally;
}

PG_FUNCTION_INFO_V1(curate_tally_step);
Datum
curate_tally_step(PG_FUNCTION_ARGS)
{
	Document document = document_argument(fcinfo, 1);
	Filter *filter = plan_argument(fcinfo, 4, false);
	Tally *tally = tally_for(fcinfo, filter_tally_words(filter));

	filter_tally(filter, &document, tally);
	if (filter->plan.nrounds == 0)
		check_group_limit(tally_size(tally));
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_tally_combine);
Datum
curate_tally_combine(PG_FUNCTION_ARGS)
{
	const Tally *other;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	other = tally_read(GETARG_BYTES(1));
	tally_merge(tally_for(fcinfo, other->nwords), other);
	RETURN_STATE();
}

/* What a pass wrote about a document, or NULL if that is nothing. */
static Datum
pass_result(FunctionCallInfo fcinfo, StringInfo output)
{
	fcinfo->isnull = output->len == VARHDRSZ;
	return end_varlena(output);
}

static Datum
run_pass(FunctionCallInfo fcinfo, void (*pass)(Filter *, const Document *, StringInfo))
{
	Document document = document_argument(fcinfo, 0);
	StringInfoData output;

	begin_varlena(&output);
	pass(plan_argument(fcinfo, 3, false), &document, &output);
	return pass_result(fcinfo, &output);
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

static Datum
run_priced_pass(FunctionCallInfo fcinfo, void (*pass)(Pricer *, const Document *, StringInfo))
{
	Document document = document_argument(fcinfo, 0);
	StringInfoData output;

	begin_varlena(&output);
	pass(plan_argument(fcinfo, 3, true), &document, &output);
	return pass_result(fcinfo, &output);
}

PG_FUNCTION_INFO_V1(curate_price_sample);
Datum
curate_price_sample(PG_FUNCTION_ARGS)
{
	return run_priced_pass(fcinfo, pricer_write_sample);
}

PG_FUNCTION_INFO_V1(curate_price_scores);
Datum
curate_price_scores(PG_FUNCTION_ARGS)
{
	return run_priced_pass(fcinfo, pricer_write_scores);
}

PG_FUNCTION_INFO_V1(curate_price_tally_step);
Datum
curate_price_tally_step(PG_FUNCTION_ARGS)
{
	Document document = document_argument(fcinfo, 1);
	Pricer *pricer = plan_argument(fcinfo, 4, true);
	Tally *tally = tally_for(fcinfo, pricer_tally_words(pricer));

	pricer_tally(pricer, &document, tally);
	RETURN_STATE();
}

/* How much a text would add to a sample. It is not read. */
PG_FUNCTION_INFO_V1(curate_price_sample_bytes);
Datum
curate_price_sample_bytes(PG_FUNCTION_ARGS)
{
	size_t size = toast_raw_datum_size(PG_GETARG_DATUM(0)) - VARHDRSZ;

	PG_RETURN_INT32((int32) Min(size, SAMPLE_TEXT_BYTES) + SAMPLE_ROW_BYTES);
}
