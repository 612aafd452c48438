/*
 * Edits to a kept row: the lines removed from it, or the spans masked in it.
 */
#ifndef CURATE_EDITS_H
#define CURATE_EDITS_H

extern Datum multirange_of(const int32 *bounds, int32 nbounds);

#endif
