/*
 * Searching a document for the texts of a benchmark, by runs of words and by overlap.
 */
#ifndef CURATE_LEAKS_H
#define CURATE_LEAKS_H

#include "stats/wire.h"

typedef struct Leaks
{
	const uint64 *rows; /* of the target, in order */
	size_t nrows;
	bool has_overlap; /* false if the rules turn it off */
	double overlap;
	Bytes words; /* if there are rows, some words of the document that matched */
} Leaks;

extern Leaks find_leaks(Bytes packed_benchmark, Bytes document);

#endif
