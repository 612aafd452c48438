/*
 * Runs of words that a document shares with a benchmark.
 */
#ifndef CURATE_NGRAMS_H
#define CURATE_NGRAMS_H

#include "stats/benchmark.h"
#include "stats/matches.h"

typedef struct RunIndex RunIndex;

extern RunIndex *index_runs(const Benchmark *benchmark);
extern void find_runs(const RunIndex *index, WordHashes words, Matches *matches);

#endif
