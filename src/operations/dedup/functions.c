/*
 * The SQL functions behind the near-duplicates of dedup.
 *
 * In SQL a sketch is a bytea: the hash of a text, and then its signature if it has one. That much
 * is stored. A new sketch with a signature also has its Ends.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/query.h"
#include "miscadmin.h"
#include "operations/dedup/near_duplicates.h"
#include "operations/dedup/row_keys.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/* A row is tested once for each band, so each test must let very few strangers pass. */
#define FILTER_BYTES_PER_BUCKET 16

/* A notice tells of duplicates by their opening if they are so many, and one in so many. */
#define MANY_BY_OPENING 5
#define BY_OPENING_ONE_IN 10

typedef struct Search
{
	FunctionCallInfo fcinfo;
	NearDuplicates *rows;
	RowKeys keys;
	MemoryContext row_context;
	int64 duplicates;
	int64 by_opening;
} Search;

typedef struct BucketFilter
{
	Bands bands;
	HashFilter buckets;
} BucketFilter;

static Sketch
read_sketch(Datum datum)
{
	Bytes bytes = datum_bytes(datum);
	Sketch sketch = {0};

	memcpy(&sketch.hash, take_raw(&bytes, sizeof(Hash128)), sizeof(Hash128));
	if (bytes.size > 0)
		sketch.signature = (const Signature *) take_raw(&bytes, sizeof(Signature));
	if (bytes.size > 0)
		memcpy(&sketch.ends, take_raw(&bytes, sizeof(Ends)), sizeof(Ends));
	wire_check(bytes.size == 0);
	return sketch;
}

PG_FUNCTION_INFO_V1(curate_similarity);
Datum
curate_similarity(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(exact_similarity(GETARG_BYTES(0), GETARG_BYTES(1)));
}

static Datum
sketch_datum(Sketch sketch, bool with_ends)
{
	bytea *result = palloc(VARHDRSZ + sizeof(Hash128) + sizeof(Signature) + sizeof(Ends));
	char *bytes = memcpy(VARDATA(result), &sketch.hash, sizeof(Hash128));
	size_t size = sizeof(Hash128);

	if (sketch.signature != NULL)
	{
		memcpy(bytes + size, sketch.signature, sizeof(Signature));
		memcpy(bytes + size + sizeof(Signature), &sketch.ends, sizeof(Ends));
		size += sizeof(Signature) + (with_ends ? sizeof(Ends) : 0);
	}
	SET_VARSIZE(result, VARHDRSZ + size);
	return PointerGetDatum(result);
}

PG_FUNCTION_INFO_V1(curate_make_sketch);
Datum
curate_make_sketch(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	WordHashes words = hash_words(text.data, text.size);
	Sketch sketch = {.hash = hash_128(text.data, text.size, 0), .ends = find_ends(words)};
	Signature signature;

	if (make_signature(words, (SimdLevel) PG_GETARG_INT32(1), &signature))
		sketch.signature = &signature;
	return sketch_datum(sketch, true);
}

static void
add_to_filter(void *state, const Datum *values, const bool *nulls)
{
	BucketFilter *filter = state;

	if (!nulls[0])
		filter_add_sketch(filter->buckets, filter->bands, read_sketch(values[0]));
}

/* Takes a query for sketches, their number and a similarity. Returns a filter of their buckets. */
PG_FUNCTION_INFO_V1(curate_bucket_filter);
Datum
curate_bucket_filter(PG_FUNCTION_ARGS)
{
	static const Oid types[] = {BYTEAOID};
	RowQuery query = {TextDatumGetCString(PG_GETARG_DATUM(0)), 0, lengthof(types), types};
	BucketFilter filter = {.bands = choose_bands(PG_GETARG_FLOAT8(2))};
	double wanted = (double) PG_GETARG_INT64(1) * filter.bands.count * FILTER_BYTES_PER_BUCKET;
	double allowed = Min(work_mem * 1024.0, MaxAllocSize / 2.0);
	size_t nwords = (size_t) Max(Min(wanted, allowed), 0) / sizeof(uint64) + 1;
	StringInfoData result;

	begin_varlena(&result);
	put_fixed(&result, filter.bands.count - 1, 1);
	put_fixed(&result, filter.bands.width, 1);
	enlargeStringInfo(&result, (int) (nwords * sizeof(uint64)));
	filter.buckets = (HashFilter){result.data + result.len, nwords};
	memset(filter.buckets.words, 0, nwords * sizeof(uint64));
	result.len += (int) (nwords * sizeof(uint64));

	query_rows(query, add_to_filter, &filter);
	return end_varlena(&result);
}

PG_FUNCTION_INFO_V1(curate_may_share_bucket);
Datum
curate_may_share_bucket(PG_FUNCTION_ARGS)
{
	Bytes filter = GETARG_BYTES(1);
	int count = (int) take_fixed(&filter, 1);
	int width = (int) take_fixed(&filter, 1);
	HashFilter buckets = {unconstify(char *, filter.data), filter.size / sizeof(uint64)};

	wire_check(count * width <= SIGNATURE_SIZE && buckets.nwords > 0);
	PG_RETURN_BOOL(
		filter_may_have_band(buckets, (Bands){1 + count, width}, read_sketch(PG_GETARG_DATUM(0))));
}

/* A NULL text equals no other, and so stays at once. */
static void
add_to_search(void *state, const Datum *values, const bool *nulls)
{
	Search *search = state;
	Sketch sketch;

	wire_check(!nulls[2] && !nulls[3]);
	if (nulls[0] || nulls[1])
	{
		Datum result[] = {values[0], 0, 0, 0, 0, values[3]};
		bool result_nulls[] = {nulls[0], true, true, true, true, false};

		put_row(search->fcinfo, result, result_nulls);
		return;
	}
	sketch = read_sketch(values[1]);
	sketch.group = DatumGetInt64(values[3]);
	near_duplicates_add(search->rows, sketch, DatumGetBool(values[2]));
	row_keys_add(&search->keys, values[0]);
}

static void
put_judgement(void *state, const Judgement *judgement)
{
	Search *search = state;
	MemoryContext caller = MemoryContextSwitchTo(search->row_context);
	bool stays = !judgement->is_duplicate;
	Datum values[] = {row_keys_get(&search->keys, judgement->row),
					  stays ? 0 : row_keys_get(&search->keys, judgement->original),
					  Float8GetDatum(judgement->similarity),
					  PointerGetDatum(&judgement->sketch.hash),
					  stays ? sketch_datum(judgement->sketch, false) : 0,
					  Int64GetDatum(judgement->sketch.group)};
	bool nulls[] = {false, stays, stays, false, !stays, false};

	put_row(search->fcinfo, values, nulls);
	search->duplicates += judgement->is_duplicate;
	search->by_opening += judgement->shares_only_opening;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(search->row_context);
}

/*
 * Takes a query for rows (key, sketch, settled, group), the preferred first, then its parameter, a
 * similarity, and a NULL of the keys' type. Returns each row that is not settled.
 */
PG_FUNCTION_INFO_V1(curate_judge_sketches);
Datum
curate_judge_sketches(PG_FUNCTION_ARGS)
{
	Oid types[] = {get_fn_expr_argtype(fcinfo->flinfo, 3), BYTEAOID, BOOLOID, INT8OID};
	Search search = {.fcinfo = fcinfo};

	wire_check(!PG_ARGISNULL(0) && !PG_ARGISNULL(2));
	search.rows = near_duplicates_begin(PG_GETARG_FLOAT8(2));
	search.keys = row_keys_begin(types[0], work_mem / 8);
	search.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate judgement", ALLOCSET_SMALL_SIZES);
	begin_rows(fcinfo);
	query_rows((RowQuery){TextDatumGetCString(PG_GETARG_DATUM(0)), parameter_argument(fcinfo, 1),
						  lengthof(types), types},
			   add_to_search, &search);
	near_duplicates_finish(search.rows, put_judgement, &search);
	row_keys_end(&search.keys);

	if (search.by_opening >= Max(MANY_BY_OPENING, search.duplicates / BY_OPENING_ONE_IN))
		ereport(NOTICE,
				errmsg("%lld of %lld duplicates share only an opening with the row that stays",
					   (long long) search.by_opening, (long long) search.duplicates),
				errdetail("They start with the same words and end with others, as chats with one "
						  "system prompt do."),
				errhint("To compare the rest of the texts, give dedup a view without the opening."),
				errhidecontext(true));
	return (Datum) 0;
}
