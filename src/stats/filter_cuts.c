/*
 * Where a round of the UCE filter cuts.
 *
 * An early round cuts at the edge of a histogram's bin. The last round must meet the budget
 * exactly: its histogram finds the bin in which the budget runs out, and that bin's units, the
 * candidates, are then sorted and placed one by one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/filter_cuts.h"

static Cut *
last_cuts(FilterPlan *plan)
{
	return plan->rounds[plan->nrounds - 1].cuts;
}

/* Gives the last round cuts that keep everything and leave nothing in doubt. */
static Cut *
begin_cuts(FilterPlan *plan)
{
	plan->rounds[plan->nrounds - 1].cuts = palloc0(plan->ngroups * sizeof(Cut));
	return last_cuts(plan);
}

/*
 * Takes whole bins, from the best down, out of each group's room. The first bin that does not fit
 * is the last to be kept, and is marked as in doubt.
 */
static void
cut_after_bins(FilterPlan *plan, const Tally *histogram, int64 *room)
{
	Cut *cuts = begin_cuts(plan);
	Cell *cells = tally_sorted_cells(histogram);

	for (const Cell *cell = cells; cell < cells + tally_size(histogram); cell++)
	{
		int32 group = plan_find_group(plan, cell->key.group);
		Rank edge = cell->key.bin << bin_shift(plan);

		if (cuts[group].ceiling != 0)
			continue;
		if (cell->weight <= room[group])
			room[group] -= cell->weight;
		else
			cuts[group] =
				(Cut){.rank = edge - 1, .ceiling = edge + ((Rank) 1 << bin_shift(plan)) - 1};
	}
	pfree(cells);
}

static double
power(double base, int exponent)
{
	double result = 1;

	while (exponent-- > 0)
		result *= base;
	return result;
}

/* Returns share^(round / nrounds), by bisection, because pow() differs between platforms. */
static double
share_after(double share, int round, int nrounds)
{
	double low = 0;
	double high = 1;

	for (int step = 0; step < 53; step++)
	{
		double middle = (low + high) / 2;

		*(power(middle, nrounds) < share ? &low : &high) = middle;
	}
	return power(high, round);
}

/* Cuts the open round so that the kept share shrinks geometrically over nrounds. */
void
cut_early_round(FilterPlan *plan, const Budget *budgets, const Tally *histogram, int nrounds)
{
	int64 *room = palloc(plan->ngroups * sizeof(int64));

	for (int32 group = 0; group < plan->ngroups; group++)
	{
		Budget budget = budgets[group];
		double total = (double) budget.total;
		double share = share_after((double) budget.allowed / total, plan->nrounds, nrounds);

		CHECK_FOR_INTERRUPTS();
		room[group] = Max(budget.allowed, (int64) (total * share));
	}
	cut_after_bins(plan, histogram, room);
	pfree(room);
}

/*
 * Marks the units of the last round that are in doubt, which without a histogram is all of them,
 * and returns the room that each group has left for those.
 */
int64 *
bracket_last_round(FilterPlan *plan, const Budget *budgets, const Tally *histogram)
{
	int64 *room = palloc(plan->ngroups * sizeof(int64));

	for (int32 group = 0; group < plan->ngroups; group++)
		room[group] = budgets[group].allowed;
	if (histogram != NULL)
		cut_after_bins(plan, histogram, room);
	else
	{
		Cut *cuts = begin_cuts(plan);

		for (int32 group = 0; group < plan->ngroups; group++)
			cuts[group].ceiling = PG_UINT64_MAX;
	}
	return room;
}

/* Takes candidates in sorted order. The first that does not fit becomes its group's cut. */
void
place_candidate(FilterPlan *plan, int64 *room, Candidate candidate)
{
	Bytes key = candidate.key;

	if (room[candidate.group] < 0)
		return;
	room[candidate.group] -= candidate.weight;
	if (room[candidate.group] >= 0)
		return;
	key.data = memcpy(palloc(key.size), key.data, key.size);
	last_cuts(plan)[candidate.group] = (Cut){candidate.rank, key, candidate.line, 0};
}

/* Writes a candidate as bytes that sort in the filter's order. Groups need no order of their own.
 */
void
write_sort_key(StringInfo output, Candidate candidate)
{
	put_fixed(output, ~candidate.rank, sizeof(Rank));
	/* Keys of varying length are text, in which no byte is zero. */
	appendBinaryStringInfo(output, candidate.key.data, (int) candidate.key.size);
	put_fixed(output, 0, 1);
	put_fixed(output, candidate.line, sizeof(int32));
	put_fixed(output, candidate.group, sizeof(int32));
	put_fixed(output, candidate.weight, sizeof(int32));
}

Candidate
read_sort_key(Bytes input)
{
	Candidate candidate = {.rank = ~take_fixed(&input, sizeof(Rank))};

	candidate.key.size = input.size - 1 - 3 * sizeof(int32);
	candidate.key.data = take_raw(&input, candidate.key.size + 1);
	candidate.line = (int32) take_fixed(&input, sizeof(int32));
	candidate.group = (int32) take_fixed(&input, sizeof(int32));
	candidate.weight = (int32) take_fixed(&input, sizeof(int32));
	return candidate;
}
