/*
 * Where the UCE filter cuts, whatever its method.
 *
 * Units, which are lines, passages or documents, are ordered by falling score, then by key, then
 * by line. Each group has a cut in that order, and keeps the units that come before it.
 */
#ifndef CURATE_UCE_FILTER_CUTS_H
#define CURATE_UCE_FILTER_CUTS_H

#include "operations/uce_filter/tally.h"

#define MAX_GROUPS 100000

/* A score as an integer of the same order. */
typedef uint64 Rank;

/* A unit's place in the order. */
typedef struct Place
{
	Rank rank;
	Bytes key;
	int32 line;
} Place;

/* All zero keeps everything. */
typedef struct Cut
{
	Place removed; /* the first place that is removed */
	Rank ceiling;  /* while the exact cut is being sought: no unit above this is in doubt */
} Cut;

typedef struct Groups
{
	int32 count;
	uint64 *hashes; /* in ascending order */
	int bin_bits;	/* a histogram has 2^bin_bits bins for each doubling of the score */
} Groups;

/* A group's weight at the start, and the most of it that may be kept. */
typedef struct Budget
{
	int64 total;
	int64 allowed;
} Budget;

/* A unit that is too near the cut for the histogram to place it. */
typedef struct Candidate
{
	Place place;
	int32 group;
	int64 weight;
} Candidate;

extern Groups groups_of(const Cell *totals, int32 count);
extern int32 groups_search(const Groups *groups, uint64 hash);
extern int32 groups_find(const Groups *groups, uint64 hash);
extern void put_groups(StringInfo output, const Groups *groups);
extern Groups take_groups(Bytes *input);
extern void put_cuts(StringInfo output, const Cut *cuts, int32 count);
extern Cut *take_cuts(Bytes *input, int32 count);

extern Cut *cut_early_round(const Groups *groups, const Budget *budgets, const Tally *histogram,
							int round, int nrounds);
extern Cut *bracket_cuts(const Groups *groups, const Budget *budgets, const Tally *histogram,
						 int64 *room);
extern void place_candidate(Cut *cuts, int64 *room, Candidate candidate);

extern void write_sort_key(StringInfo output, Candidate candidate);
extern Candidate read_sort_key(Bytes input);

extern void check_same_rows(bool same);
extern void check_group_limit(int32 ngroups);

#define RANK_SIGN (UINT64CONST(1) << 63)

static inline Rank
score_rank(double score)
{
	uint64 bits;

	memcpy(&bits, &score, sizeof(bits));
	return bits & RANK_SIGN ? ~bits : bits | RANK_SIGN;
}

static inline double
rank_score(Rank rank)
{
	uint64 bits = rank & RANK_SIGN ? rank & ~RANK_SIGN : ~rank;
	double score;

	memcpy(&score, &bits, sizeof(score));
	return score;
}

/* A rank's bin is its sign, its exponent and the first bits of its mantissa. */
static inline int
bin_shift(const Groups *groups)
{
	return 52 - groups->bin_bits;
}

static inline bool
before_cut(Place place, const Cut *cut)
{
	Bytes key = cut->removed.key;
	int order;

	if (likely(place.rank != cut->removed.rank))
		return place.rank > cut->removed.rank;
	order = key.size > 0 ? memcmp(place.key.data, key.data, Min(place.key.size, key.size)) : 0;
	if (order != 0)
		return order < 0;
	return place.key.size != key.size ? place.key.size < key.size : place.line < cut->removed.line;
}

#endif
