/*
 * The random draws that operations share.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "text/hash.h"
#include "util/draw.h"

/* Each operation draws from a stream of its own, so that a chain's draws are independent. */
uint64
draw_stream(Bytes operation, int64 seed)
{
	return hash_64(operation.data, operation.size, seed);
}

/* Returns a number in [0, 1) that depends on nothing but the arguments. A whole row is 0, 0. */
double
draw(uint64 stream, Bytes key, int32 span_start, int32 span_end)
{
	uint32 span[2] = {pg_hton32(span_start), pg_hton32(span_end)};

	return (double) (hash_64(span, sizeof(span), hash_64(key.data, key.size, stream)) >> 11) *
		   0x1p-53;
}
