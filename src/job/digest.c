/*
 * The digest of an output. Stored digests depend on every byte here.
 */
#include "postgres.h"

#include "job/edits.h"
#include "job/version.h"
#include "util/arguments.h"

/* Adds a hash to the digest in argument 0, modulo 2^128, so that order cannot matter. */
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

/* Adds a row's key, its text's hash, the ranges of one effect and the hash of any others. */
PG_FUNCTION_INFO_V1(curate_digest_step);
Datum
curate_digest_step(PG_FUNCTION_ARGS)
{
	static const Hash128 no_text;
	int32 nbounds = 0;
	const int32 *bounds = PG_ARGISNULL(3) ? NULL : bounds_of(PG_GETARG_DATUM(3), &nbounds);
	StringInfoData row;
	Bytes key;
	Hash128 hash;

	if (unlikely(PG_NARGS() != 5))
		check_catalog_version(ERROR);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return skip_row(fcinfo);
	key = GETARG_BYTES(1);
	initStringInfo(&row);
	put_fixed(&row, key.size, sizeof(int32));
	appendBinaryStringInfo(&row, key.data, (int) key.size);
	appendBinaryStringInfo(&row, PG_ARGISNULL(2) ? (const char *) &no_text : PG_GETARG_POINTER(2),
						   sizeof(Hash128));
	for (int32 i = 0; i < nbounds; i++)
		put_fixed(&row, bounds[i], sizeof(int32));
	if (!PG_ARGISNULL(4))
	{
		appendStringInfoChar(&row, '+');
		put_fixed(&row, PG_GETARG_INT64(4), sizeof(int64));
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
