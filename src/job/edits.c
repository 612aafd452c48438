/*
 * What an output's view and its digest compute for each kept row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/edits.h"
#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "util/arguments.h"
#include "utils/multirangetypes.h"

static TypeCacheEntry *
int4range_type(void)
{
	return lookup_type_cache(INT4RANGEOID, TYPECACHE_RANGE_INFO);
}

/* Makes an int4multirange of pairs of bounds, each a start and an end. */
Datum
multirange_of(const int32 *bounds, int32 nbounds)
{
	TypeCacheEntry *type = int4range_type();
	RangeType **ranges = palloc(nbounds / 2 * sizeof(RangeType *));

	for (int32 i = 0; i < nbounds; i += 2)
	{
		RangeBound lower = {.val = Int32GetDatum(bounds[i]), .inclusive = true, .lower = true};
		RangeBound upper = {.val = Int32GetDatum(bounds[i + 1])};

		CHECK_FOR_INTERRUPTS();
#if PG_VERSION_NUM >= 160000
		ranges[i / 2] = range_serialize(type, &lower, &upper, false, NULL);
#else
		ranges[i / 2] = range_serialize(type, &lower, &upper, false);
#endif
	}
	return PointerGetDatum(make_multirange(INT4MULTIRANGEOID, type, nbounds / 2, ranges));
}

/* Gets the start and the end of one range. */
static void
range_at(const MultirangeType *ranges, uint32 index, int32 *start, int32 *end)
{
	RangeBound lower;
	RangeBound upper;

	CHECK_FOR_INTERRUPTS();
	multirange_get_bounds(int4range_type(), ranges, index, &lower, &upper);
	*start = lower.infinite ? PG_INT32_MIN : DatumGetInt32(lower.val);
	*end = upper.infinite ? PG_INT32_MAX : DatumGetInt32(upper.val);
}

/* Takes lines off the text until *line is the wanted one, and returns them. */
static Bytes
take_lines(Bytes *text, int32 *line, int32 wanted)
{
	const char *start = text->data;

	for (; *line < wanted && text->size > 0; ++*line)
	{
		const char *newline = memchr(text->data, '\n', text->size);

		CHECK_FOR_INTERRUPTS();
		take_raw(text, newline ? (size_t) (newline - text->data) + 1 : text->size);
	}
	return (Bytes){start, text->data - start};
}

/* Returns the pairs of bounds of an int4multirange. */
int32 *
bounds_of(Datum multirange, int32 *nbounds)
{
	const MultirangeType *ranges = DatumGetMultirangeTypeP(multirange);
	int32 *bounds = palloc(2 * sizeof(int32) * ranges->rangeCount);

	for (uint32 i = 0; i < ranges->rangeCount; i++)
		range_at(ranges, i, &bounds[2 * i], &bounds[2 * i + 1]);
	*nbounds = (int32) (2 * ranges->rangeCount);
	return bounds;
}

/* Returns a text without some lines. It ends in a newline only if the source does. */
Datum
without_lines(Bytes text, const int32 *bounds, int32 nbounds)
{
	bool final_newline = text.size > 0 && text.data[text.size - 1] == '\n';
	StringInfoData output;
	int32 line = 1;

	begin_varlena(&output);
	for (int32 i = 0; i < nbounds; i += 2)
	{
		Bytes kept = take_lines(&text, &line, bounds[i]);

		appendBinaryStringInfo(&output, kept.data, (int) kept.size);
		take_lines(&text, &line, bounds[i + 1]);
	}
	appendBinaryStringInfo(&output, text.data, (int) text.size);
	if (!final_newline && output.data[output.len - 1] == '\n')
		output.len--;
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_without_lines);
Datum
curate_without_lines(PG_FUNCTION_ARGS)
{
	int32 nbounds;
	const int32 *bounds = bounds_of(PG_GETARG_DATUM(1), &nbounds);

	return nbounds == 0 ? PG_GETARG_DATUM(0) : without_lines(GETARG_BYTES(0), bounds, nbounds);
}

/*
 * Is this still the text that was judged? Written as an equality, the test would become a join key,
 * so that dropped rows were hashed too and the planner expected one row.
 */
PG_FUNCTION_INFO_V1(curate_unchanged);
Datum
curate_unchanged(PG_FUNCTION_ARGS)
{
	Bytes text;
	Hash128 hash;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_BOOL(PG_ARGISNULL(0) && PG_ARGISNULL(1));
	text = GETARG_BYTES(0);
	hash = hash_128(text.data, text.size, 0);
	PG_RETURN_BOOL(hash_equal(&hash, (const Hash128 *) PG_GETARG_POINTER(1)));
}

/* Tells the planner that nearly every text is unchanged, where it would guess one in three. */
PG_FUNCTION_INFO_V1(curate_unchanged_support);
Datum
curate_unchanged_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);
	((SupportRequestSelectivity *) request)->selectivity = 1;
	PG_RETURN_POINTER(request);
}

/* Adds a hash to the digest in argument 0, modulo 2^128, so that the order of rows cannot matter.
 */
static Datum
add_to_digest(FunctionCallInfo fcinfo, const Hash128 *hash)
{
	Hash128 sum = *(const Hash128 *) PG_GETARG_POINTER(0);
	unsigned carry = 0;

	for (int i = sizeof(Hash128) - 1; i >= 0; i--)
	{
		carry += sum.bytes[i] + hash->bytes[i];
		sum.bytes[i] = (uint8) carry;
		carry >>= 8;
	}
	return hash_datum(sum);
}

/* Adds a row's key, text hash and edits to a digest. Stored digests depend on every byte here. */
PG_FUNCTION_INFO_V1(curate_digest_step);
Datum
curate_digest_step(PG_FUNCTION_ARGS)
{
	static const Hash128 no_text;
	const MultirangeType *edits = PG_ARGISNULL(3) ? NULL : PG_GETARG_MULTIRANGE_P(3);
	StringInfoData row;
	Bytes key;
	Hash128 hash;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return skip_row(fcinfo);
	key = GETARG_BYTES(1);
	initStringInfo(&row);
	put_fixed(&row, key.size, sizeof(int32));
	appendBinaryStringInfo(&row, key.data, (int) key.size);
	appendBinaryStringInfo(&row, PG_ARGISNULL(2) ? (const char *) &no_text : PG_GETARG_POINTER(2),
						   sizeof(Hash128));
	for (uint32 i = 0; edits != NULL && i < edits->rangeCount; i++)
	{
		int32 start;
		int32 end;

		range_at(edits, i, &start, &end);
		put_fixed(&row, start, sizeof(int32));
		put_fixed(&row, end, sizeof(int32));
	}
	hash = hash_128(row.data, row.len, 0);
	return add_to_digest(fcinfo, &hash);
}

PG_FUNCTION_INFO_V1(curate_digest_combine);
Datum
curate_digest_combine(PG_FUNCTION_ARGS)
{
	return add_to_digest(fcinfo, (const Hash128 *) PG_GETARG_POINTER(1));
}
