/*
 * The driver of uce_filter's methods greedy and one_shot. It extends a plan pass by pass:
 *
 *		each round	count the survivors, then make a histogram of their scores and cut
 *		last round	also list the candidates near the cut, and sort them
 *		at the end	get each document's verdict, and count the survivors once more
 *
 * Text stays where it is. The queries come from the layer's scans, and take the plan as $1.
 */
#include "postgres.h"

#include "job/job.h"
#include "job/shares.h"
#include "operations/uce_filter/driver.h"
#include "operations/uce_filter/pass.h"
#include "types/unigram.h"
#include "utils/builtins.h"

/* A smaller corpus is done before anyone could read about its passes. */
#define REPORT_FROM_WORDS 1000000

enum
{
	ARG_JOB,
	ARG_TARGET,
	ARG_TALLY_SQL,
	ARG_CANDIDATES_SQL,
	ARG_VERDICT_SQL,
	ARG_DESTINATION
};

enum
{
	OUT_DECISIONS,
	OUT_UCE_BEFORE,
	OUT_UCE_AFTER,
	OUT_THRESHOLD,
	OUT_COLUMNS
};

typedef struct Driver
{
	FilterPlan plan;
	FilterRun run;
	const char *tally_sql;
	const char *candidates_sql;
	const char *verdict_sql;
	int passes;
	int passes_done;
	int64 corpus_words;

	/* What the current pass fills. */
	Tally *tally;
	Tuplesortstate *candidates;
	int64 judged_words;
} Driver;

static Datum
plan_datum(const Driver *driver)
{
	StringInfoData plan;

	begin_varlena(&plan);
	plan_write(&driver->plan, &plan);
	return end_varlena(&plan);
}

static void
report_pass(Driver *driver, const char *what)
{
	ereport(driver->corpus_words >= REPORT_FROM_WORDS ? NOTICE : DEBUG1,
			errmsg("uce_filter pass %d of %d: %s", driver->passes_done + 1, driver->passes, what),
			errhidecontext(true));
	driver->passes_done++;
}

static Tally *
tally_pass(Driver *driver, int32 nwords)
{
	return driver->tally = run_tally_pass(driver->tally_sql, plan_datum(driver), nwords);
}

/* Counts the words of the units that have survived so far. */
static Coverage
count_survivors(Driver *driver)
{
	const FilterPlan *plan = &driver->plan;
	Tally *tally = tally_pass(driver, plan->nwords);
	Coverage coverage =
		coverage_of(plan->nwords, plan->target, (Counts){tally->counts + 1, tally->total});

	if (plan->nrounds == 0)
		driver->corpus_words = tally->total;
	report_pass(driver, psprintf("counted %lld words, UCE %.6f", (long long) tally->total,
								 uce_bits(&coverage)));
	return coverage;
}

static Tally *
make_histogram(Driver *driver)
{
	Tally *histogram = tally_pass(driver, 0);

	report_pass(driver, psprintf("scored round %d", driver->plan.nrounds));
	return histogram;
}

static void
receive_candidates(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;

	for (Bytes input = nulls[1] ? (Bytes){0} : datum_bytes(values[1]); input.size > 0;)
		candidates_add(driver->candidates, take_candidate(&input, &driver->plan));
}

/* Finds the exact cuts of the last round, and returns whether the first group lost a unit in it. */
static bool
cut_last_round(Driver *driver, const Budget *budgets)
{
	FilterPlan *plan = &driver->plan;
	int64 *room = palloc(plan->groups.count * sizeof(int64));
	/* Documents are few enough to sort them all, which costs less than another pass. */
	const Tally *histogram = plan->by_line ? make_histogram(driver) : NULL;
	Cut *cuts = bracket_cuts(&plan->groups, budgets, histogram, room);

	plan->rounds[plan->nrounds - 1].cuts = cuts;
	driver->candidates = candidates_begin();
	run_row_pass(&driver->run, driver->candidates_sql, plan_datum(driver), receive_candidates,
				 driver);
	candidates_place(driver->candidates, cuts, room);
	report_pass(driver, "found the exact cut");
	return plan->groups.count > 0 && room[0] < 0;
}

/* A shard returns one row for a key, with as many verdicts as it has rows of that key. */
static void
receive_verdicts(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;

	wire_check(!nulls[0] && !nulls[1]);
	for (Bytes input = datum_bytes(values[1]); input.size > 0;)
	{
		driver->judged_words += take_verdict(&input).words_in;
		decisions_spool(&driver->run.decisions, values[0], values[1]);
	}
}

static void
decide(void *run, Bytes spooled, Decision *decision)
{
	Verdict verdict = take_verdict(&spooled);

	decide_verdict(run, &verdict, decision);
}

/* Returns the table of decisions, the UCE before and after, and the threshold. */
PG_FUNCTION_INFO_V1(curate_judge_in_rounds);
Datum
curate_judge_in_rounds(PG_FUNCTION_ARGS)
{
	HeapTupleHeader job = PG_GETARG_HEAPTUPLEHEADER(ARG_JOB);
	bool greedy = job_option_is(job, "method", "greedy");
	BudgetOption budget = budget_option(job);
	const Unigram *target = GETARG_UNIGRAM(ARG_TARGET);
	int nrounds = greedy ? (int) share_of(job_number(job, "rounds"), 1) : 1;
	Driver driver = {
		.plan = {.tokenizer = target->tokenizer,
				 .by_line = job_option_is(job, "unit", "line"),
				 .per_word = greedy,
				 .count_units = strcmp(budget.name, "keep_units") == 0},
		.run = filter_begin(job, text_to_cstring(PG_GETARG_TEXT_PP(ARG_DESTINATION)), false),
		.tally_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_TALLY_SQL)),
		.candidates_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_CANDIDATES_SQL)),
		.verdict_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_VERDICT_SQL)),
	};
	FilterPlan *plan = &driver.plan;
	Coverage coverage;
	Cell *totals;
	Budget *budgets;
	Datum values[OUT_COLUMNS] = {0};
	bool nulls[OUT_COLUMNS] = {0};

	check_target(target);
	wire_check(nrounds >= 1 && nrounds <= MAX_ROUNDS);
	plan_set_target(plan, unigram_words(target), target->nwords);
	driver.passes = 2 * nrounds + 2 + plan->by_line;

	coverage = count_survivors(&driver);
	totals = tally_sorted_cells(driver.tally);
	plan->groups = groups_of(totals, tally_size(driver.tally));
	budgets = group_budgets(budget, totals, plan->groups.count);
	values[OUT_UCE_BEFORE] = Float8GetDatum(uce_bits(&coverage));
	nulls[OUT_UCE_BEFORE] = coverage.corpus.total == 0;

	plan->rounds[plan->nrounds++].coverage = coverage;
	while (plan->nrounds < nrounds)
	{
		Tally *histogram = make_histogram(&driver);

		plan->rounds[plan->nrounds - 1].cuts =
			cut_early_round(&plan->groups, budgets, histogram, plan->nrounds, nrounds);
		coverage = count_survivors(&driver);
		plan->rounds[plan->nrounds++].coverage = coverage;
	}
	nulls[OUT_THRESHOLD] = !cut_last_round(&driver, budgets) || plan->groups.count > 1;
	if (!nulls[OUT_THRESHOLD])
		values[OUT_THRESHOLD] =
			Float8GetDatum(rank_score(plan->rounds[nrounds - 1].cuts[0].removed.rank));

	run_row_pass(&driver.run, driver.verdict_sql, plan_datum(&driver), receive_verdicts, &driver);
	check_same_rows(driver.judged_words == driver.corpus_words);
	report_pass(&driver, "judged each document");

	coverage = count_survivors(&driver);
	values[OUT_UCE_AFTER] = Float8GetDatum(uce_bits(&coverage));
	nulls[OUT_UCE_AFTER] = coverage.corpus.total == 0;

	values[OUT_DECISIONS] =
		ObjectIdGetDatum(decisions_write(&driver.run.decisions, decide, &driver.run));
	warn_of_damage(&driver.run);
	return one_row(fcinfo, values, nulls);
}
