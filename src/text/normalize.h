/*
 * NFKC and case folding.
 */
#ifndef CURATE_NORMALIZE_H
#define CURATE_NORMALIZE_H

#include "text/scanner.h"

extern bool normalize_text(const TextScan *scan, Scratch *output, int32 *size);
extern void fold_ascii(char *text, int32 size);

#endif
