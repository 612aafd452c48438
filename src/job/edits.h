/*
 * Edits of a text: the lines that a step removes, or the spans that it replaces.
 */
#ifndef CURATE_EDITS_H
#define CURATE_EDITS_H

#include "util/wire.h"

extern Datum multirange_of(const int32 *bounds, int32 nbounds);
extern int32 *bounds_of(Datum multirange, int32 *nbounds);
extern Bytes apply_edit(Bytes text, Bytes packed);

#endif
