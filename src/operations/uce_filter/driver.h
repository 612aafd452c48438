/*
 * What the drivers of uce_filter's methods have in common.
 */
#ifndef CURATE_UCE_FILTER_DRIVER_H
#define CURATE_UCE_FILTER_DRIVER_H

#include "job/decisions.h"
#include "job/query.h"
#include "operations/uce_filter/cuts.h"
#include "operations/uce_filter/verdict.h"
#include "utils/tuplesort.h"

enum
{
	COLUMN_WORDS_IN = COMMON_COLUMNS,
	COLUMN_WORDS_OUT,
	COLUMN_REMOVED_LINES,
	COLUMN_COST_IN,
	COLUMN_COST_OUT
};

/* The option that gives the budget. */
typedef struct BudgetOption
{
	const char *name;
	Datum amount; /* a numeric */
} BudgetOption;

typedef struct FilterRun
{
	Decisions decisions;
	int64 kept;	   /* documents */
	int64 damaged; /* of those */
} FilterRun;

extern FilterRun filter_begin(HeapTupleHeader job, const char *destination, bool with_cost);
extern BudgetOption budget_option(HeapTupleHeader job);
extern bool budget_is_share(BudgetOption option);
extern Budget *group_budgets(BudgetOption option, const Cell *totals, int32 ngroups);

extern void run_row_pass(FilterRun *run, const char *sql, Datum plan, RowCallback callback,
						 void *state);
extern Tally *run_tally_pass(const char *sql, Datum plan, int32 nwords);

extern Tuplesortstate *candidates_begin(void);
extern void candidates_add(Tuplesortstate *candidates, Candidate candidate);
extern void candidates_place(Tuplesortstate *candidates, Cut *cuts, int64 *room);

extern void decide_verdict(FilterRun *run, const Verdict *verdict, Decision *decision);
extern void warn_of_damage(const FilterRun *run);

#endif
