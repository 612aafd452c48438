/*
 * NFKC and case folding.
 */
#ifndef CURATE_NORMALIZE_H
#define CURATE_NORMALIZE_H

#include "text/scratch.h"

/* Normalised text is followed by this many zero bytes, so that it can be read in whole blocks. */
#define TEXT_PADDING 128

extern int32 normalize_text(const char *text, int32 size, bool fold, Scratch *output);

#endif
