/*
 * Values of the type int4range, from their bounds.
 */
#ifndef CURATE_RANGES_H
#define CURATE_RANGES_H

#include "utils/rangetypes.h"

extern RangeType **ranges_of(const int32 *bounds, int32 nbounds);
extern Datum range_array_of(const int32 *bounds, int32 nbounds);

#endif
