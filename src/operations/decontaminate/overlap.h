/*
 * How much of a benchmark's text a document holds near one place.
 *
 * Single letters are skipped, since they label choices. Each distinct word 3-gram of a text weighs
 * log(1 + texts / texts that hold it). The overlap is the largest share of that weight which the
 * document has around one of those 3-grams, within the text's length plus ten words to either side.
 * A share that would be a match counts only if its 3-grams take in the text's telling words.
 * The document has its 3-grams both with and without the other words that may be labels.
 */
#ifndef CURATE_DECONTAMINATE_OVERLAP_H
#define CURATE_DECONTAMINATE_OVERLAP_H

#include "operations/decontaminate/benchmark.h"
#include "operations/decontaminate/matches.h"

typedef struct OverlapIndex OverlapIndex;

extern OverlapIndex *index_overlaps(const Benchmark *benchmark);

/* It works inside the index, which is of no more use if this raises an error. */
extern void find_overlaps(OverlapIndex *index, WordHashes words, Matches *matches);

#endif
