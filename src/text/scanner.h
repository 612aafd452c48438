/*
 * Word boundaries in normalised text.
 */
#ifndef CURATE_SCANNER_H
#define CURATE_SCANNER_H

#include "text/scratch.h"

/* Where a word starts and ends, in bytes. */
typedef struct WordSpan
{
	int32 start;
	int32 end;
} WordSpan;

/* Turns the vector path off. Both paths give the same words, and tests compare them. */
extern bool scanner_portable;

extern int32 scan_words(const char *text, int32 size, bool keep_marks, Scratch *spans,
						bool *needs_dictionary);

#endif
