/*
 * The marks that a copy of a text may gain or lose while it still reads the same.
 */
#ifndef CURATE_TYPOGRAPHY_H
#define CURATE_TYPOGRAPHY_H

#include "util/wire.h"

typedef struct PlainText
{
	Bytes text;
	int32 contractions; /* the apostrophes that stood between letters */
} PlainText;

extern PlainText strip_typography(Bytes original);

#endif
