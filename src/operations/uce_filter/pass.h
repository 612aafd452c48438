/*
 * What each pass of the UCE filter does with one document, wherever that document lives.
 */
#ifndef CURATE_UCE_FILTER_PASS_H
#define CURATE_UCE_FILTER_PASS_H

#include "operations/uce_filter/plan.h"
#include "operations/uce_filter/verdict.h"

/* A plan, ready to be applied. */
typedef struct Filter
{
	FilterPlan plan;
	Vocabulary vocabulary;
	Bag unit;
	Bag document;
} Filter;

extern Filter *filter_prepare(Bytes plan);
extern int32 filter_tally_words(const Filter *filter);

extern void filter_tally(Filter *filter, const Document *document, Tally *tally);
extern void filter_write_candidates(Filter *filter, const Document *document, StringInfo output);
extern void filter_write_verdict(Filter *filter, const Document *document, StringInfo output);

extern Candidate take_candidate(Bytes *input, const FilterPlan *plan);
extern Verdict take_verdict(Bytes *input);

#endif
