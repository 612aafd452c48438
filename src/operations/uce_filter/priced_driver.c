/*
 * The driver of uce_filter's priced method:
 *
 *		fit		read a sample as word ids, and fit prices to it in memory
 *		score	in the one pass over the text, spool each document's units with their levels
 *		cut		find each group's exact cut from the spool
 *		decide	turn the spool into decisions
 *		measure	count what a sample of the rows keeps, for the summary
 *
 * For new rows it takes the stored prices and cuts, and finds cuts only for new groups.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "job/job.h"
#include "job/keys.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/uce_filter/driver.h"
#include "operations/uce_filter/fit.h"
#include "operations/uce_filter/pricing.h"
#include "types/unigram.h"
#include "util/count.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

/* So much of any corpus is lists, tables and names. */
#define MOST_FOREIGN 0.02

typedef struct Driver
{
	FilterRun run;
	BudgetOption budget;
	const char *cost_column; /* or NULL */
	Oid key_base_type;
	PriceList list;

	/* What the pass learns. */
	Tally *totals;
	int64 words;
	bool any_price;

	/* What the search for the cuts fills. */
	Groups groups;
	Cut *cuts;
	int64 *room;
	Tally *histogram;
	Tuplesortstate *candidates;
} Driver;

static Datum
list_datum(const PriceList *list)
{
	StringInfoData output;

	begin_varlena(&output);
	price_list_write(list, &output);
	return end_varlena(&output);
}

static double
numeric_value(Datum numeric)
{
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8, numeric));
}

/* Orders by falling count. The words of one unigram lie in memory in their byte order. */
static int
compare_frequency(const void *left, const void *right)
{
	const WordCount *a = left;
	const WordCount *b = right;

	CHECK_FOR_INTERRUPTS();
	if (a->count != b->count)
		return a->count > b->count ? -1 : 1;
	return (a->word > b->word) - (a->word < b->word);
}

/* Gives a list the target's words, as yet all at one price, and returns their counts. */
static Counts
list_target(PriceList *list, const Unigram *target)
{
	int64 *counts = palloc(target->nwords * sizeof(int64));

	list->tokenizer = target->tokenizer;
	list->nwords = target->nwords;
	list->words = unigram_words(target);
	qsort(list->words, list->nwords, sizeof(WordCount), compare_frequency);
	for (int32 i = 0; i < list->nwords; i++)
	{
		counts[i] = list->words[i].count;
		list->words[i].count = 1;
	}
	list->threshold = 1;
	return (Counts){counts, target->total};
}

static void
receive_sample(void *sample, const Datum *values, const bool *nulls)
{
	if (!nulls[1])
		sample_add(sample, datum_bytes(values[1]));
}

/* Reads a sample, and warns if the target's words cannot rank much of it. */
static Sample *
read_sample(FilterRun *run, const PriceList *list, Counts target, const char *sql)
{
	Sample *sample = sample_create(list->nwords);
	double foreign;

	run_row_pass(run, sql, list_datum(list), receive_sample, sample);
	foreign = foreign_share(sample, target);
	if (foreign > MOST_FOREIGN)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("about %.0f%% of the corpus does not seem to be in the target's language",
					   100 * foreign),
				errdetail("Those documents lack the target's commonest words, so they are ranked "
						  "by the stray words that they share with it."),
				errhint("Let other languages and code pass with only_where, or filter each against "
						"a target of its own."),
				errhidecontext(true));
	return sample;
}

/* Gives that warning for the methods that need no sample. */
PG_FUNCTION_INFO_V1(curate_check_language);
Datum
curate_check_language(PG_FUNCTION_ARGS)
{
	const Unigram *unigram = GETARG_UNIGRAM(1);
	FilterRun run = filter_begin(PG_GETARG_HEAPTUPLEHEADER(0), "", false);
	PriceList list = {.unit = UNIT_DOCUMENT};
	Counts target;

	check_target(unigram);
	target = list_target(&list, unigram);
	/* The other words would only make the sample larger. */
	list.nwords = count_commonest(target);
	read_sample(&run, &list, target, text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_VOID();
}

static char *
text_argument(FunctionCallInfo fcinfo, int n)
{
	return text_to_cstring(PG_GETARG_TEXT_PP(n));
}

/* fit_prices(job, target, share, sample_sql) returns a list that has no cuts yet. */
PG_FUNCTION_INFO_V1(curate_fit_prices);
Datum
curate_fit_prices(PG_FUNCTION_ARGS)
{
	HeapTupleHeader job = PG_GETARG_HEAPTUPLEHEADER(0);
	const Unigram *unigram = GETARG_UNIGRAM(1);
	BudgetOption budget = budget_option(job);
	double amount = numeric_value(budget.amount);
	FilterRun run = filter_begin(job, "", false);
	PriceList list = {.unit = job_option_is(job, "unit", "passage") ? UNIT_PASSAGE
							  : job_option_is(job, "unit", "line")	? UNIT_LINE
																	: UNIT_DOCUMENT};
	Counts target;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	Sample *sample;

	check_target(unigram);
	target = list_target(&list, unigram);
	caller = MemoryContextSwitchTo(context);
	sample = read_sample(&run, &list, target, text_argument(fcinfo, 3));
	fit_prices(&list, target, sample,
			   (FitBudget){budget_is_share(budget) ? amount : 0, amount, PG_GETARG_FLOAT8(2)},
			   list.unit == UNIT_PASSAGE ? numeric_value(job_number(job, "cut_cost")) : 0);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return list_datum(&list);
}

static void
check_cost(const Driver *driver, const ScoredDocument *scored, Datum id)
{
	if (driver->cost_column != NULL && scored->nunits > 0 && scored->cost == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("row with key %s has no valid cost in column \"%s\"",
					   value_text(id, driver->run.decisions.key_type), driver->cost_column),
				errdetail("A row that has words must cost at least 1, and at most 10^18."),
				errhint("Fill the column, or leave such rows out with a view."));
}

static void
receive_scored(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;
	Bytes input;
	ScoredDocument scored;
	int64 words = 0;

	wire_check(!nulls[0] && !nulls[1]);
	input = datum_bytes(values[1]);
	scored = take_scored(&input);
	check_cost(driver, &scored, values[0]);
	for (int32 i = 0; i < scored.nunits; i++)
	{
		words += scored.units[i].words;
		driver->any_price |= scored.units[i].level > 0;
	}
	driver->words = add_counts(driver->words, words);
	if (scored.cost > 0 || words > 0)
		tally_weigh(driver->totals, (CellKey){scored.group, 0},
					scored.cost > 0 ? scored.cost : words);
	check_group_limit(tally_size(driver->totals));
	decisions_spool(&driver->run.decisions, values[0], values[1]);
}

static Bytes
key_bytes(const Driver *driver, Datum id)
{
	return value_bytes(id, driver->key_base_type);
}

/* Shows a visitor each spooled document that has units, and rewinds the spool. */
static void
visit_scored(Driver *driver, void (*visit)(Driver *, Datum id, const ScoredDocument *))
{
	Decisions *decisions = &driver->run.decisions;
	TupleTableSlot *row = MakeSingleTupleTableSlot(decisions->spool_columns, &TTSOpsMinimalTuple);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate scored", ALLOCSET_DEFAULT_SIZES);

	while (tuplestore_gettupleslot(decisions->spool, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		Bytes input;
		ScoredDocument scored;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		input = datum_bytes(row->tts_values[1]);
		scored = take_scored(&input);
		if (scored.nunits > 0)
			visit(driver, row->tts_values[0], &scored);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	tuplestore_rescan(decisions->spool);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(context);
}

static void
add_to_histogram(Driver *driver, Datum id, const ScoredDocument *scored)
{
	for (const ScoredUnit *unit = scored->units; unit < scored->units + scored->nunits; unit++)
		tally_weigh(driver->histogram,
					(CellKey){scored->group, score_rank(unit->level) >> bin_shift(&driver->groups)},
					unit->weight);
}

static void
add_candidates(Driver *driver, Datum id, const ScoredDocument *scored)
{
	int32 group = groups_find(&driver->groups, scored->group);
	const Cut *cut = &driver->cuts[group];

	for (const ScoredUnit *unit = scored->units; unit < scored->units + scored->nunits; unit++)
	{
		Rank rank = score_rank(unit->level);

		if (rank > cut->removed.rank && rank <= cut->ceiling)
			candidates_add(driver->candidates, (Candidate){unit_place(unit, key_bytes(driver, id)),
														   group, unit->weight});
	}
}

/* Gives the list a cut for each group that it has none for. */
static void
cut_new_groups(Driver *driver)
{
	PriceList *list = &driver->list;
	Cell *totals;
	int32 ngroups;

	for (int32 old = 0; old < list->groups.count; old++)
		tally_weigh(driver->totals, (CellKey){list->groups.hashes[old], 0}, 0);
	ngroups = tally_size(driver->totals);
	if (ngroups == list->groups.count)
		return;

	totals = tally_sorted_cells(driver->totals);
	driver->groups = groups_of(totals, ngroups);
	driver->histogram = tally_create(0, CurrentMemoryContext);
	visit_scored(driver, add_to_histogram);

	driver->room = palloc(ngroups * sizeof(int64));
	driver->cuts = bracket_cuts(&driver->groups, group_budgets(driver->budget, totals, ngroups),
								driver->histogram, driver->room);
	/* A finished cut has no ceiling, and so leaves nothing in doubt. */
	for (int32 old = 0; old < list->groups.count; old++)
		driver->cuts[groups_find(&driver->groups, list->groups.hashes[old])] = list->cuts[old];
	driver->candidates = candidates_begin();
	visit_scored(driver, add_candidates);
	candidates_place(driver->candidates, driver->cuts, driver->room);

	list->groups = driver->groups;
	list->cuts = driver->cuts;
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	Driver *driver = state;
	ScoredDocument scored = take_scored(&spooled);
	int64 weight;
	Verdict verdict = judge_scored(&driver->list, &scored,
								   key_bytes(driver, decision->values[COLUMN_ID]), &weight);

	decide_verdict(&driver->run, &verdict, decision);
	if (driver->cost_column != NULL)
	{
		decide_column(decision, COLUMN_COST_IN, Int64GetDatum(scored.cost));
		decide_column(decision, COLUMN_COST_OUT, Int64GetDatum(weight));
	}
}

/* Returns the UCE of counts by id, or sets isnull if there are none. */
static Datum
uce_of(int32 nwords, Counts target, const int64 *counts, bool *isnull)
{
	Counts corpus = {counts + 1, 0};
	Coverage coverage;

	for (int32 id = 0; id <= nwords; id++)
		corpus.total = add_counts(corpus.total, counts[id]);
	*isnull = corpus.total == 0;
	coverage = coverage_of(nwords, target, corpus);
	return Float8GetDatum(*isnull ? 0 : uce_bits(&coverage));
}

/* measure_prices(list, target, tally_sql) returns the UCE of a sample, and of what it keeps. */
PG_FUNCTION_INFO_V1(curate_measure_prices);
Datum
curate_measure_prices(PG_FUNCTION_ARGS)
{
	PriceList list = price_list_read(GETARG_BYTES(0));
	PriceList unpriced;
	Counts target = list_target(&unpriced, GETARG_UNIGRAM(1));
	int32 nids = list.nwords + 1;
	int64 *all;
	Datum values[2];
	bool nulls[lengthof(values)];

	wire_check(unpriced.nwords == list.nwords);
	all = run_tally_pass(text_argument(fcinfo, 2), list_datum(&list), 2 * nids)->counts + 1;
	for (int32 id = 0; id < nids; id++)
		all[id] = add_counts(all[id], all[nids + id]);
	values[0] = uce_of(list.nwords, target, all, &nulls[0]);
	values[1] = uce_of(list.nwords, target, all + nids, &nulls[1]);
	return one_row(fcinfo, values, nulls);
}

static void
check_any_price(const Driver *driver)
{
	if (driver->words > 0 && !driver->any_price)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("corpus has no word of the target"),
				errhint("Check text_column, and that the target is in the corpus's language."));
}

/* Scales the prices so that the cut of a single group lies at 1. False if it has no cut. */
static bool
take_threshold(PriceList *list, Datum *threshold)
{
	double level;

	if (list->groups.count != 1 || list->cuts[0].removed.rank == 0)
		return false;
	level = rank_score(list->cuts[0].removed.rank);
	if (level > 0)
		list->threshold = (float) level;
	*threshold = Float8GetDatum(level > 0);
	return true;
}

/* apply_prices(job, list, score_sql, destination) returns the list, the table and the threshold. */
PG_FUNCTION_INFO_V1(curate_apply_prices);
Datum
curate_apply_prices(PG_FUNCTION_ARGS)
{
	HeapTupleHeader job = PG_GETARG_HEAPTUPLEHEADER(0);
	Driver driver = {.budget = budget_option(job),
					 .cost_column = job_option(job, "cost_column"),
					 .list = price_list_read(GETARG_BYTES(1)),
					 .totals = tally_create(0, CurrentMemoryContext)};
	PriceList *list = &driver.list;
	Datum values[3] = {0};
	bool nulls[lengthof(values)] = {0};

	driver.run = filter_begin(job, text_argument(fcinfo, 3), driver.cost_column != NULL);
	driver.key_base_type = getBaseType(driver.run.decisions.key_type);
	run_row_pass(&driver.run, text_argument(fcinfo, 2), list_datum(list), receive_scored, &driver);
	if (list->groups.count == 0)
		check_any_price(&driver);
	cut_new_groups(&driver);
	nulls[2] = !take_threshold(list, &values[2]);
	values[1] = ObjectIdGetDatum(decisions_write(&driver.run.decisions, decide, &driver));
	warn_of_damage(&driver.run);
	values[0] = list_datum(list);
	return one_row(fcinfo, values, nulls);
}

/* Returns the words of a price list with their prices, the threshold being 1. */
PG_FUNCTION_INFO_V1(curate_listed_prices);
Datum
curate_listed_prices(PG_FUNCTION_ARGS)
{
	PriceList list = price_list_read(GETARG_BYTES(0));

	begin_rows(fcinfo);
	/* A corpus without words has no cuts, and gave the fit nothing to go by. */
	if (list.groups.count == 0)
		return (Datum) 0;
	for (const WordCount *word = list.words; word < list.words + list.nwords; word++)
	{
		Datum values[2];
		bool nulls[lengthof(values)] = {0};

		pg_verifymbstr(word->word, word->size, false);
		values[0] = PointerGetDatum(cstring_to_text_with_len(word->word, word->size));
		values[1] = Float8GetDatum((double) word->count / list.threshold);
		put_row(fcinfo, values, nulls);
		pfree(DatumGetPointer(values[0]));
	}
	return (Datum) 0;
}
