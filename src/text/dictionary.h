/*
 * Words of the scripts that are written without spaces.
 */
#ifndef CURATE_DICTIONARY_H
#define CURATE_DICTIONARY_H

#include "text/scanner.h"

extern int32 dictionary_split(const char *text, const WordSpan *runs, int32 nruns, WordSpan *words);

#endif
