/*
 * The driver of uce_filter. It holds the plan, and extends it pass by pass:
 *
 *		each round	count the survivors, then make a histogram of their scores and cut
 *		last round	also list the candidates near the cut, and sort them
 *		at the end	get each document's verdict, and count the survivors once more
 *
 * Text stays where it is. The queries come from the layer's scans, and take the plan as $1.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "ops/decisions.h"
#include "ops/edits.h"
#include "ops/shares.h"
#include "ops/job.h"
#include "ops/query.h"
#include "port/pg_bitutils.h"
#include "stats/filter_cuts.h"
#include "types/unigram.h"
#include "utils/builtins.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

/* A smaller corpus is done before anyone could read about its passes. */
#define REPORT_FROM_WORDS 1000000

/* Groups share this many bins for each doubling of the score, which bounds a histogram's size. */
#define HISTOGRAM_BITS 14

enum
{
	ARG_JOB,
	ARG_TARGET,
	ARG_TALLY_SQL,
	ARG_CANDIDATES_SQL,
	ARG_VERDICT_SQL,

	/* Only the SQL of 1.0.0 passes these. */
	ARG_BY_LINE,
	ARG_GREEDY,
	ARG_ROUNDS,
	ARG_BUDGET_NAME,
	ARG_BUDGET
};

enum
{
	COLUMN_WORDS_IN = COMMON_COLUMNS,
	COLUMN_WORDS_OUT,
	COLUMN_REMOVED_LINES
};

static const OwnColumn own_columns[] = {
	{"words_in", INT8OID}, {"words_out", INT8OID}, {"removed_lines", INT4MULTIRANGEOID}};

typedef struct Driver
{
	FilterPlan plan;
	Decisions decisions;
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

static void
run_pass(Driver *driver, const char *sql, int ncolumns, RowCallback callback)
{
	/* A pass returns bytes, after the key if it returns a row for each document. */
	Oid types[] = {driver->decisions.key_type, BYTEAOID};
	StringInfoData plan;

	begin_varlena(&plan);
	plan_write(&driver->plan, &plan);
	query_rows((RowQuery){sql, end_varlena(&plan), ncolumns, types + 2 - ncolumns}, callback, driver);
	pfree(plan.data);
}

static void
report_pass(Driver *driver, const char *what)
{
	ereport(driver->corpus_words >= REPORT_FROM_WORDS ? NOTICE : DEBUG1,
			errmsg("uce_filter pass %d of %d: %s", driver->passes_done + 1, driver->passes, what),
			errhidecontext(true));
	driver->passes_done++;
}

static void
receive_tally(void *state, const Datum *values, const bool *nulls)
{
	if (!nulls[0])
		tally_merge(((Driver *) state)->tally, tally_read(datum_bytes(values[0])));
}

static Tally *
tally_pass(Driver *driver, int32 nwords)
{
	driver->tally = tally_create(nwords, CurrentMemoryContext);
	run_pass(driver, driver->tally_sql, 1, receive_tally);
	return driver->tally;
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

/* Takes the groups from the first count, and works out what each may keep. */
static Budget *
set_budgets(FilterPlan *plan, const Tally *first_count, const char *name, Datum amount)
{
	Cell *cells = tally_sorted_cells(first_count);
	Budget *budgets;

	plan->ngroups = tally_size(first_count);
	check_group_limit(plan->ngroups);
	plan->groups = palloc(plan->ngroups * sizeof(uint64));
	plan->bin_bits = HISTOGRAM_BITS - (int) pg_ceil_log2_32(plan->ngroups);
	plan->bin_bits = Max(0, Min(plan->bin_bits, MAX_BIN_BITS));

	budgets = palloc(plan->ngroups * sizeof(Budget));
	for (int32 group = 0; group < plan->ngroups; group++)
	{
		int64 total = cells[group].weight;
		int64 allowed = share_of(amount, strcmp(name, "keep_words") == 0 ? 1 : total);

		/* The paper's rule rounds the other way, and removes at least one unit. */
		if (plan->count_units && allowed < total)
			allowed = total - Max(1, rest_of(amount, total));
		plan->groups[group] = cells[group].key.group;
		budgets[group] = (Budget){total, Min(allowed, total)};
	}
	return budgets;
}

static void
receive_candidates(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;
	StringInfoData key;

	if (nulls[1])
		return;
	begin_varlena(&key);
	for (Bytes input = datum_bytes(values[1]); input.size > 0; key.len = VARHDRSZ)
	{
		CHECK_FOR_INTERRUPTS();
		write_sort_key(&key, take_candidate(&input, &driver->plan));
		tuplesort_putdatum(driver->candidates, end_varlena(&key), false);
	}
}

static bool
next_candidate(Tuplesortstate *sort, Datum *key)
{
	bool isnull;

#if PG_VERSION_NUM >= 160000
	return tuplesort_getdatum(sort, true, true, key, &isnull, NULL);
#else
	return tuplesort_getdatum(sort, true, key, &isnull, NULL);
#endif
}

/* Finds the exact cuts of the last round, and returns whether the first group lost a unit in it. */
static bool
cut_last_round(Driver *driver, const Budget *budgets)
{
	FilterPlan *plan = &driver->plan;
	/* Documents are few enough to sort them all, which costs less than another pass. */
	int64 *room = bracket_last_round(plan, budgets, plan->by_line ? make_histogram(driver) : NULL);
	Oid less_than = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr;
	Datum key;

	driver->candidates =
		tuplesort_begin_datum(BYTEAOID, less_than, InvalidOid, false, work_mem, NULL, 0);
	run_pass(driver, driver->candidates_sql, 2, receive_candidates);
	tuplesort_performsort(driver->candidates);
	while (next_candidate(driver->candidates, &key))
	{
		CHECK_FOR_INTERRUPTS();
		place_candidate(plan, room, read_sort_key(datum_bytes(key)));
		pfree(DatumGetPointer(key));
	}
	tuplesort_end(driver->candidates);
	report_pass(driver, "found the exact cut");
	return plan->ngroups > 0 && room[0] < 0;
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
		decisions_spool(&driver->decisions, values[0], values[1]);
	}
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	Verdict verdict = take_verdict(&spooled);

	if (verdict.words_out > 0)
		decide_kept(decision, true, verdict.nbounds > 0 ? "trimmed" : "kept");
	else
		decide_kept(decision, false, verdict.words_in > 0 ? "raises_uce" : "no_words");
	if (verdict.words_in > 0)
		decide_column(decision, COLUMN_SCORE, Float8GetDatum(verdict.score));
	if (verdict.has_text)
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(verdict.text_hash));
	decide_column(decision, COLUMN_WORDS_IN, Int64GetDatum(verdict.words_in));
	decide_column(decision, COLUMN_WORDS_OUT, Int64GetDatum(verdict.words_out));
	decide_column(decision, COLUMN_REMOVED_LINES, multirange_of(verdict.bounds, verdict.nbounds));
}

/* Makes the table of decisions, and returns the UCE before and after, and the threshold. */
static Datum
drive(FunctionCallInfo fcinfo, bool by_line, bool greedy, int rounds, const char *budget_name, Datum budget)
{
	const Unigram *target = GETARG_UNIGRAM(ARG_TARGET);
	int nrounds = greedy ? rounds : 1;
	Driver driver = {
		.plan = {.tokenizer = target->tokenizer,
				 .by_line = by_line,
				 .per_word = greedy,
				 .count_units = strcmp(budget_name, "keep_units") == 0},
		.decisions =
			decisions_begin(PG_GETARG_HEAPTUPLEHEADER(ARG_JOB), own_columns, lengthof(own_columns)),
		.tally_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_TALLY_SQL)),
		.candidates_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_CANDIDATES_SQL)),
		.verdict_sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_VERDICT_SQL)),
	};
	FilterPlan *plan = &driver.plan;
	Coverage coverage;
	Budget *budgets;
	Datum values[3] = {0};
	bool nulls[3];

	check_target(target);
	wire_check(nrounds >= 1 && nrounds <= MAX_ROUNDS);
	plan_set_target(plan, unigram_words(target), target->nwords);
	driver.passes = 2 * nrounds + 2 + plan->by_line;

	coverage = count_survivors(&driver);
	budgets = set_budgets(plan, driver.tally, budget_name, budget);
	values[0] = Float8GetDatum(uce_bits(&coverage));
	nulls[0] = coverage.corpus.total == 0;

	plan->rounds[plan->nrounds++].coverage = coverage;
	while (plan->nrounds < nrounds)
	{
		cut_early_round(plan, budgets, make_histogram(&driver), nrounds);
		coverage = count_survivors(&driver);
		plan->rounds[plan->nrounds++].coverage = coverage;
	}
	nulls[2] = !cut_last_round(&driver, budgets) || plan->ngroups > 1;
	if (!nulls[2])
		values[2] = Float8GetDatum(rank_score(plan->rounds[nrounds - 1].cuts[0].rank));

	run_pass(&driver, driver.verdict_sql, 2, receive_verdicts);
	check_same_rows(driver.judged_words == driver.corpus_words);
	report_pass(&driver, "judged each document");

	coverage = count_survivors(&driver);
	values[1] = Float8GetDatum(uce_bits(&coverage));
	nulls[1] = coverage.corpus.total == 0;

	decisions_write(&driver.decisions, decide, NULL);
	return one_row(fcinfo, values, nulls);
}

static bool
option_is(HeapTupleHeader job, const char *name, const char *value)
{
	const char *given = job_option(job, name);

	return given != NULL && strcmp(given, value) == 0;
}

PG_FUNCTION_INFO_V1(curate_filter_in_rounds);
Datum
curate_filter_in_rounds(PG_FUNCTION_ARGS)
{
	HeapTupleHeader job = PG_GETARG_HEAPTUPLEHEADER(ARG_JOB);
	const char *budget_name = job_option(job, "keep") != NULL ? "keep"
		: job_option(job, "keep_words") != NULL ? "keep_words" : "keep_units";

	return drive(fcinfo, option_is(job, "unit", "line"), option_is(job, "method", "greedy"),
				 (int) share_of(job_number(job, "rounds"), 1), budget_name, job_number(job, budget_name));
}

/* Serves the SQL of 1.0.0, until ALTER EXTENSION UPDATE. */
PG_FUNCTION_INFO_V1(curate_uce_filter);
Datum
curate_uce_filter(PG_FUNCTION_ARGS)
{
	return drive(fcinfo, PG_GETARG_BOOL(ARG_BY_LINE), PG_GETARG_BOOL(ARG_GREEDY),
				 PG_GETARG_INT32(ARG_ROUNDS), text_to_cstring(PG_GETARG_TEXT_PP(ARG_BUDGET_NAME)),
				 PG_GETARG_DATUM(ARG_BUDGET));
}
