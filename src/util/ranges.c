/*
 * Values of the type int4range, from their bounds.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "util/ranges.h"
#include "utils/array.h"

/* Makes a range of each pair of bounds: a start, which it includes, and an end. */
RangeType **
ranges_of(const int32 *bounds, int32 nbounds)
{
	TypeCacheEntry *type = lookup_type_cache(INT4RANGEOID, TYPECACHE_RANGE_INFO);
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
	return ranges;
}

/* Makes an int4range[] of them. */
Datum
range_array_of(const int32 *bounds, int32 nbounds)
{
	RangeType **ranges = ranges_of(bounds, nbounds);
	Datum *elements = palloc(nbounds / 2 * sizeof(Datum));

	for (int32 i = 0; i < nbounds / 2; i++)
		elements[i] = RangeTypePGetDatum(ranges[i]);
	return PointerGetDatum(
		construct_array(elements, nbounds / 2, INT4RANGEOID, -1, false, TYPALIGN_INT));
}
