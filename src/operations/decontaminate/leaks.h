/*
 * Searching a document for the texts of a benchmark, by runs of words and by overlap.
 */
#ifndef CURATE_DECONTAMINATE_LEAKS_H
#define CURATE_DECONTAMINATE_LEAKS_H

#include "util/wire.h"

typedef struct Leaks
{
	bool found;
	bool has_overlap; /* false if the rules turn it off */
	double overlap;
	Bytes words; /* some words of the document that matched */
	const char *
		*ids; /* of the first rows that matched, in byte order; they last until the next call */
	size_t nids;
} Leaks;

extern Leaks find_leaks(Bytes packed_benchmark, Bytes document);

#endif
