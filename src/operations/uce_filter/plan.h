/*
 * What the methods greedy and one_shot have decided so far, in a form that any worker or shard can
 * apply to a document.
 *
 * A round scores units against the counts of the last round's survivors, and has a cut for each
 * group. A unit survives if it comes before the cut in every round. So no node has to remember
 * anything about a unit from one pass to the next.
 */
#ifndef CURATE_UCE_FILTER_PLAN_H
#define CURATE_UCE_FILTER_PLAN_H

#include "operations/uce_filter/cuts.h"
#include "text/hash.h"
#include "uce/uce.h"

#define MAX_ROUNDS 100

typedef struct Round
{
	Coverage coverage;
	Cut *cuts; /* one for each group; NULL in a last round that has not been cut yet */
} Round;

typedef struct FilterPlan
{
	Tokenizer tokenizer;
	bool by_line;	  /* are the units lines, or documents? */
	bool per_word;	  /* is a score divided by the unit's words? */
	bool count_units; /* is the budget in units, or in words? */

	int32 nwords;
	WordCount *words;
	Counts target;

	Groups groups;

	int nrounds;
	Round rounds[MAX_ROUNDS];
} FilterPlan;

extern void plan_write(const FilterPlan *plan, StringInfo output);
extern void plan_read(FilterPlan *plan, Bytes input);
extern void plan_set_target(FilterPlan *plan, WordCount *words, int32 nwords);

/* What any method's plan is made of. */
extern int begin_plan(StringInfo output);
extern void end_plan(StringInfo output, int start);
extern Hash128 take_plan_digest(Bytes *input);
extern void put_words(StringInfo output, const WordCount *words, int32 nwords);
extern WordCount *take_words(Bytes *input, int32 *nwords, int64 limit);

#endif
