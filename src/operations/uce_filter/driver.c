/*
 * What the drivers of uce_filter's methods have in common: budgets, passes, the sort that finds
 * the exact cut, and the columns of a decision.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/edits.h"
#include "job/job.h"
#include "job/shares.h"
#include "miscadmin.h"
#include "operations/uce_filter/driver.h"
#include "util/datum_sort.h"

FilterRun
filter_begin(HeapTupleHeader job, const char *destination, bool with_cost)
{
	static const OwnColumn columns[] = {{"words_in", INT8OID},
										{"words_out", INT8OID},
										{"removed_lines", INT4MULTIRANGEOID},
										{"cost_in", INT8OID},
										{"cost_out", INT8OID}};

	return (FilterRun){.decisions = decisions_begin(job, destination, columns,
													with_cost ? (int) lengthof(columns)
															  : COLUMN_COST_IN - COMMON_COLUMNS)};
}

BudgetOption
budget_option(HeapTupleHeader job)
{
	static const char *const others[] = {"keep_words", "keep_units", "keep_cost"};
	const char *name = "keep";

	for (int i = 0; i < (int) lengthof(others); i++)
		if (job_option(job, others[i]) != NULL)
			name = others[i];
	return (BudgetOption){name, job_number(job, name)};
}

bool
budget_is_share(BudgetOption option)
{
	return strcmp(option.name, "keep") == 0 || strcmp(option.name, "keep_units") == 0;
}

/* Works out what each group may keep of its total weight. */
Budget *
group_budgets(BudgetOption option, const Cell *totals, int32 ngroups)
{
	Budget *budgets = palloc(ngroups * sizeof(Budget));

	for (int32 group = 0; group < ngroups; group++)
	{
		int64 total = totals[group].weight;
		int64 allowed = share_of(option.amount, budget_is_share(option) ? total : 1);

		CHECK_FOR_INTERRUPTS();
		/* The paper's rule rounds the other way, and removes at least one unit. */
		if (strcmp(option.name, "keep_units") == 0 && allowed < total)
			allowed = total - Max(1, rest_of(option.amount, total));
		budgets[group] = (Budget){total, Min(allowed, total)};
	}
	return budgets;
}

/* Runs a pass that returns keys with bytes, and frees the plan. */
void
run_row_pass(FilterRun *run, const char *sql, Datum plan, RowCallback callback, void *state)
{
	Oid types[] = {run->decisions.key_type, BYTEAOID};

	query_rows((RowQuery){sql, plan, lengthof(types), types}, callback, state);
	pfree(DatumGetPointer(plan));
}

static void
receive_tally(void *tally, const Datum *values, const bool *nulls)
{
	if (!nulls[0])
		tally_merge(tally, tally_read(datum_bytes(values[0])));
}

/* Runs a pass that returns a tally for each part of the corpus, and frees the plan. */
Tally *
run_tally_pass(const char *sql, Datum plan, int32 nwords)
{
	Oid type = BYTEAOID;
	Tally *tally = tally_create(nwords, CurrentMemoryContext);

	query_rows((RowQuery){sql, plan, 1, &type}, receive_tally, tally);
	pfree(DatumGetPointer(plan));
	return tally;
}

Tuplesortstate *
candidates_begin(void)
{
	return datum_sort_begin(BYTEAOID, false);
}

void
candidates_add(Tuplesortstate *candidates, Candidate candidate)
{
	StringInfoData key;

	CHECK_FOR_INTERRUPTS();
	begin_varlena(&key);
	write_sort_key(&key, candidate);
	tuplesort_putdatum(candidates, end_varlena(&key), false);
	pfree(key.data);
}

/* Makes the cuts exact, and ends the sort. A group that loses a unit is left with negative room. */
void
candidates_place(Tuplesortstate *candidates, Cut *cuts, int64 *room)
{
	Datum key;

	tuplesort_performsort(candidates);
	while (datum_sort_next(candidates, &key))
	{
		place_candidate(cuts, room, read_sort_key(datum_bytes(key)));
		pfree(DatumGetPointer(key));
	}
	tuplesort_end(candidates);
}

void
decide_verdict(FilterRun *run, const Verdict *verdict, Decision *decision)
{
	if (verdict->words_out > 0)
		decide_kept(decision, true, verdict->edit.nbounds > 0 ? "trimmed" : "kept");
	else
		decide_kept(decision, false, verdict->words_in > 0 ? "raises_uce" : "no_words");
	if (verdict->words_in > 0)
		decide_column(decision, COLUMN_SCORE, Float8GetDatum(verdict->score));
	if (verdict->text_hash != NULL)
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(*verdict->text_hash));
	decide_column(decision, COLUMN_WORDS_IN, Int64GetDatum(verdict->words_in));
	decide_column(decision, COLUMN_WORDS_OUT, Int64GetDatum(verdict->words_out));
	decide_column(decision, COLUMN_REMOVED_LINES,
				  multirange_of(verdict->edit.bounds, verdict->edit.nbounds));
	run->kept += verdict->words_out > 0;
	run->damaged += verdict->damaged;
}

void
warn_of_damage(const FilterRun *run)
{
	if (run->damaged > 0)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("removing lines cut code, a table or an exercise in %lld of %lld kept documents",
				   (long long) run->damaged, (long long) run->kept),
			errhint("Use unit => 'document', or 'passage', which cuts only where prose allows."),
			errhidecontext(true));
}
