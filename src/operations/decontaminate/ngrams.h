/*
 * Runs of words that a document shares with a benchmark.
 */
#ifndef CURATE_DECONTAMINATE_NGRAMS_H
#define CURATE_DECONTAMINATE_NGRAMS_H

#include "operations/decontaminate/benchmark.h"
#include "operations/decontaminate/matches.h"

typedef struct RunIndex RunIndex;

extern RunIndex *index_runs(const Benchmark *benchmark);
extern void find_runs(RunIndex *index, WordHashes words, Matches *matches);

#endif
