/*
 * Edits to a kept row: the lines removed from it, or the spans masked in it.
 */
#ifndef CURATE_EDITS_H
#define CURATE_EDITS_H

#include "util/wire.h"

extern Datum multirange_of(const int32 *bounds, int32 nbounds);
extern int32 *bounds_of(Datum multirange, int32 *nbounds);
extern Datum without_lines(Bytes text, const int32 *bounds, int32 nbounds);

#endif
