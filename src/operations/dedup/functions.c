/*
 * The SQL functions behind the near-duplicates of dedup.
 *
 * In SQL a sketch is a bytea: the hash of a text, and then its signature if it has one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/query.h"
#include "miscadmin.h"
#include "operations/dedup/near_duplicates.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/* A row is tested once for each band, so each test must let very few strangers pass. */
#define FILTER_BYTES_PER_BUCKET 16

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
	wire_check(bytes.size == 0);
	return sketch;
}

PG_FUNCTION_INFO_V1(curate_similarity);
Datum
curate_similarity(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(exact_similarity(GETARG_BYTES(0), GETARG_BYTES(1)));
}

PG_FUNCTION_INFO_V1(curate_sketch);
Datum
curate_sketch(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	Hash128 hash = hash_128(text.data, text.size, 0);
	Signature signature;
	StringInfoData sketch;

	begin_varlena(&sketch);
	appendBinaryStringInfo(&sketch, (const char *) &hash, sizeof(hash));
	if (make_signature(text, (SimdLevel) PG_GETARG_INT32(1), &signature))
		appendBinaryStringInfo(&sketch, (const char *) &signature, sizeof(signature));
	return end_varlena(&sketch);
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

static void
add_to_search(void *state, const Datum *values, const bool *nulls)
{
	wire_check(!nulls[0] && !nulls[1]);
	near_duplicates_add(state, read_sketch(values[0]), DatumGetBool(values[1]));
}

static void
put_duplicate(void *state, uint32 row, uint32 original, double similarity)
{
	Datum values[] = {Int64GetDatum((int64) row + 1), Int64GetDatum((int64) original + 1),
					  Float8GetDatum(similarity)};
	bool nulls[lengthof(values)] = {0};

	put_row(state, values, nulls);
}

/* Takes a query for rows (sketch, settled), the preferred first. Returns those that must go. */
PG_FUNCTION_INFO_V1(curate_near_duplicates);
Datum
curate_near_duplicates(PG_FUNCTION_ARGS)
{
	static const Oid types[] = {BYTEAOID, BOOLOID};
	RowQuery query = {TextDatumGetCString(PG_GETARG_DATUM(0)), 0, lengthof(types), types};
	NearDuplicates *search = near_duplicates_begin(PG_GETARG_FLOAT8(1));

	begin_rows(fcinfo);
	query_rows(query, add_to_search, search);
	near_duplicates_finish(search, put_duplicate, fcinfo);
	return (Datum) 0;
}
