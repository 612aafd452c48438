/*
 * Where the UCE filter cuts.
 *
 * An early round of the greedy method cuts at the edge of a histogram's bin. The final cut must
 * meet the budget exactly: a histogram finds the bin in which the budget runs out, and that bin's
 * units, the candidates, are then sorted and placed one by one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/uce_filter/cuts.h"
#include "port/pg_bitutils.h"
#include "util/logarithm.h"

/* Groups share this many bins for each doubling of the score, which bounds a histogram's size. */
#define HISTOGRAM_BITS 14
#define MAX_BIN_BITS 8

/* One snapshot keeps tables still, but not a view that draws random numbers. */
void
check_same_rows(bool same)
{
	if (!same)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("corpus gave different rows in two passes"),
			errhint("Copy a view that samples or calls volatile functions into a table first."));
}

void
check_group_limit(int32 ngroups)
{
	if (ngroups > MAX_GROUPS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("group_by makes more than %d groups", MAX_GROUPS),
				errhint("Group by a column with fewer distinct values."));
}

static Groups
groups_make(int32 count)
{
	int bits = HISTOGRAM_BITS - (int) pg_ceil_log2_32(count);

	check_group_limit(count);
	return (Groups){count, palloc(count * sizeof(uint64)), Max(0, Min(bits, MAX_BIN_BITS))};
}

/* Returns the groups of a tally's sorted cells, of which each group has one. */
Groups
groups_of(const Cell *totals, int32 count)
{
	Groups groups = groups_make(count);

	for (int32 group = 0; group < count; group++)
		groups.hashes[group] = totals[group].key.group;
	return groups;
}

/* Returns a group's index, or -1. */
int32
groups_search(const Groups *groups, uint64 hash)
{
	int32 low = 0;
	int32 high = groups->count;

	while (low < high)
	{
		int32 middle = low + (high - low) / 2;

		if (groups->hashes[middle] == hash)
			return middle;
		if (groups->hashes[middle] < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

/* Returns the index of a group that an earlier pass met. */
int32
groups_find(const Groups *groups, uint64 hash)
{
	int32 group = groups_search(groups, hash);

	check_same_rows(group >= 0);
	return group;
}

void
put_groups(StringInfo output, const Groups *groups)
{
	put_number(output, groups->count);
	for (int32 group = 0; group < groups->count; group++)
		put_fixed(output, groups->hashes[group], sizeof(uint64));
}

Groups
take_groups(Bytes *input)
{
	Groups groups = groups_make((int32) take_number(input, MAX_GROUPS));

	for (int32 group = 0; group < groups.count; group++)
		groups.hashes[group] = take_fixed(input, sizeof(uint64));
	return groups;
}

/* Price lists are stored, and hold cuts and groups in this form. */
void
put_cuts(StringInfo output, const Cut *cuts, int32 count)
{
	for (int32 group = 0; group < count; group++)
	{
		const Cut *cut = &cuts[group];

		put_fixed(output, cut->removed.rank, sizeof(Rank));
		put_bytes(output, cut->removed.key);
		put_number(output, cut->removed.line);
		put_fixed(output, cut->ceiling, sizeof(Rank));
	}
}

Cut *
take_cuts(Bytes *input, int32 count)
{
	Cut *cuts = palloc(count * sizeof(Cut));

	for (Cut *cut = cuts; cut < cuts + count; cut++)
	{
		cut->removed.rank = take_fixed(input, sizeof(Rank));
		cut->removed.key = take_bytes(input);
		cut->removed.line = (int32) take_number(input, PG_INT32_MAX);
		cut->ceiling = take_fixed(input, sizeof(Rank));
	}
	return cuts;
}

/*
 * Takes whole bins, from the best down, out of each group's room. The first bin that does not fit
 * is the last to be kept, and is marked as in doubt.
 */
static Cut *
cut_after_bins(const Groups *groups, const Tally *histogram, int64 *room)
{
	Cut *cuts = palloc0(groups->count * sizeof(Cut));
	Cell *cells = tally_sorted_cells(histogram);

	for (const Cell *cell = cells; cell < cells + tally_size(histogram); cell++)
	{
		int32 group = groups_find(groups, cell->key.group);
		Rank edge = cell->key.bin << bin_shift(groups);

		if (cuts[group].ceiling != 0)
			continue;
		if (cell->weight <= room[group])
			room[group] -= cell->weight;
		else
			cuts[group] = (Cut){{.rank = edge - 1}, edge + ((Rank) 1 << bin_shift(groups)) - 1};
	}
	pfree(cells);
	return cuts;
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

		*(power_portable(middle, nrounds) < share ? &low : &high) = middle;
	}
	return power_portable(high, round);
}

/* Cuts a round so that the kept share shrinks geometrically over nrounds. */
Cut *
cut_early_round(const Groups *groups, const Budget *budgets, const Tally *histogram, int round,
				int nrounds)
{
	int64 *room = palloc(groups->count * sizeof(int64));
	Cut *cuts;

	for (int32 group = 0; group < groups->count; group++)
	{
		Budget budget = budgets[group];
		double total = (double) budget.total;
		double share = share_after((double) budget.allowed / total, round, nrounds);

		CHECK_FOR_INTERRUPTS();
		room[group] = Max(budget.allowed, (int64) (total * share));
	}
	cuts = cut_after_bins(groups, histogram, room);
	pfree(room);
	return cuts;
}

/*
 * Returns cuts that mark the units in doubt, which without a histogram is all of them, and sets
 * the room that each group has left for those.
 */
Cut *
bracket_cuts(const Groups *groups, const Budget *budgets, const Tally *histogram, int64 *room)
{
	Cut *cuts;

	for (int32 group = 0; group < groups->count; group++)
		room[group] = budgets[group].allowed;
	if (histogram != NULL)
		return cut_after_bins(groups, histogram, room);
	cuts = palloc(groups->count * sizeof(Cut));
	for (int32 group = 0; group < groups->count; group++)
		cuts[group] = (Cut){.ceiling = PG_UINT64_MAX};
	return cuts;
}

/* Takes candidates in sorted order. The first that does not fit becomes its group's cut. */
void
place_candidate(Cut *cuts, int64 *room, Candidate candidate)
{
	Bytes *key = &candidate.place.key;

	if (room[candidate.group] < 0)
		return;
	room[candidate.group] -= candidate.weight;
	if (room[candidate.group] >= 0)
		return;
	key->data = memcpy(palloc(key->size), key->data, key->size);
	cuts[candidate.group] = (Cut){candidate.place, 0};
}

/* Writes a candidate as bytes that sort in the filter's order, in which groups may mix. */
void
write_sort_key(StringInfo output, Candidate candidate)
{
	put_fixed(output, ~candidate.place.rank, sizeof(Rank));
	/* Keys of varying length are text, in which no byte is zero. */
	appendBinaryStringInfo(output, candidate.place.key.data, (int) candidate.place.key.size);
	put_fixed(output, 0, 1);
	put_fixed(output, candidate.place.line, sizeof(int32));
	put_fixed(output, candidate.group, sizeof(int32));
	put_fixed(output, candidate.weight, sizeof(int64));
}

Candidate
read_sort_key(Bytes input)
{
	Candidate candidate = {.place.rank = ~take_fixed(&input, sizeof(Rank))};

	candidate.place.key.size = input.size - 1 - 2 * sizeof(int32) - sizeof(int64);
	candidate.place.key.data = take_raw(&input, candidate.place.key.size + 1);
	candidate.place.line = (int32) take_fixed(&input, sizeof(int32));
	candidate.group = (int32) take_fixed(&input, sizeof(int32));
	candidate.weight = (int64) take_fixed(&input, sizeof(int64));
	return candidate;
}
