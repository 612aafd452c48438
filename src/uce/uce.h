/*
 * Unigram cross-entropy, and how it changes when text is removed. docs/values.md has the formulas.
 */
#ifndef CURATE_UCE_H
#define CURATE_UCE_H

#include "uce/vocabulary.h"

/* Counts of a target's words, in the target's order, and the count of all words. */
typedef struct Counts
{
	const int64 *of;
	int64 total;
} Counts;

/* A corpus beside a target. */
typedef struct Coverage
{
	int32 nwords;
	int32 missing; /* target words that the corpus lacks */
	Counts target;
	Counts corpus;
	int64 *memo; /* optional: see coverage_memoize() */
} Coverage;

extern Coverage coverage_of(int32 nwords, Counts target, Counts corpus);
extern void coverage_memoize(Coverage *coverage);

extern double entropy_bits(int32 nwords, Counts counts);
extern double word_bits(const Coverage *coverage, int32 index);
extern double uce_bits(const Coverage *coverage);
extern double missing_share(const Coverage *coverage);
extern double removal_delta(const Coverage *coverage, const Bag *bag);
extern void check_in_corpus(bool enough);

#endif
