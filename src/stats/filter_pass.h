/*
 * What each pass of the UCE filter does with one document, wherever that document lives.
 */
#ifndef CURATE_FILTER_PASS_H
#define CURATE_FILTER_PASS_H

#include "stats/filter_plan.h"
#include "stats/tally.h"

/* A plan, ready to be applied. */
typedef struct Filter
{
	FilterPlan plan;
	Vocabulary vocabulary;
	Bag unit;
	Bag document;
} Filter;

typedef struct Document
{
	Bytes key;
	uint64 group;
	Bytes text; /* its data is NULL for a NULL text */
} Document;

/* A unit that is too near the cut for the histogram to place it. */
typedef struct Candidate
{
	int32 group;
	Rank rank;
	Bytes key;
	int32 line;
	int32 weight;
} Candidate;

typedef struct Verdict
{
	bool has_text;
	Hash128 text_hash;
	double score;
	int64 words_in;
	int64 words_out;
	int32 nbounds;
	int32 *bounds; /* the removed lines, as pairs of a first line and the line after the last */
} Verdict;

extern Filter *filter_prepare(Bytes plan);
extern int32 filter_tally_words(const Filter *filter);

extern void filter_tally(Filter *filter, const Document *document, Tally *tally);
extern void filter_write_candidates(Filter *filter, const Document *document, StringInfo output);
extern void filter_write_verdict(Filter *filter, const Document *document, StringInfo output);

extern Candidate take_candidate(Bytes *input, const FilterPlan *plan);
extern Verdict take_verdict(Bytes *input);

#endif
