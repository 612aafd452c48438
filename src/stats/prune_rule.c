/*
 * The rule of loss-ranked pruning, and the random draws that operations share.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "stats/prune_rule.h"
#include "text/hash.h"

/* Checks the options, and returns a rule that still lacks its cut. */
PruneRule
prune_rule(const char *method, double min_probability)
{
	bool head = strcmp(method, "head") == 0;

	if (!head && strcmp(method, "flatten") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown method \"%s\"", method), errhint("Use \"flatten\" or \"head\"."));
	if (!(min_probability >= 0 && min_probability <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("min_probability must be between 0 and 1, not %g", min_probability));
	return (PruneRule){.min_probability = head ? 1 : min_probability};
}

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
