/*
 * The random draws that operations share.
 */
#ifndef CURATE_DRAW_H
#define CURATE_DRAW_H

#include "util/wire.h"

extern uint64 draw_stream(Bytes operation, int64 seed);
extern double draw(uint64 stream, Bytes key, int32 span_start, int32 span_end);

#endif
