/*
 * Where a round of the UCE filter cuts.
 */
#ifndef CURATE_FILTER_CUTS_H
#define CURATE_FILTER_CUTS_H

#include "stats/filter_pass.h"

/* A group's weight at the start, and the most of it that may be kept. */
typedef struct Budget
{
	int64 total;
	int64 allowed;
} Budget;

extern void cut_early_round(FilterPlan *plan, const Budget *budgets, const Tally *histogram,
							int nrounds);
extern int64 *bracket_last_round(FilterPlan *plan, const Budget *budgets, const Tally *histogram);
extern void place_candidate(FilterPlan *plan, int64 *room, Candidate candidate);

extern void write_sort_key(StringInfo output, Candidate candidate);
extern Candidate read_sort_key(Bytes input);

#endif
