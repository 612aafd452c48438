/*
 * Finding each group's cut among its losses, and storing the cuts for a later refresh.
 *
 * Groups come in the byte order of their keys, and are stored so. A refresh therefore finds a
 * group's stored cut by merging, with no table to search.
 */
#ifndef CURATE_PRUNE_RANKING_H
#define CURATE_PRUNE_RANKING_H

#include "operations/prune/losses.h"
#include "operations/prune/rule.h"
#include "util/quantile.h"

/* Where to cut. The numbers are numerics. */
typedef struct CutOptions
{
	bool by_capacity;
	Datum amount;		/* the quantile or the capacity */
	Datum low_quantile; /* zero if there is none */
} CutOptions;

typedef struct Ranking
{
	CutOptions options;
	bool per_token;
	Losses row;			  /* of the row being read */
	Losses copies;		  /* for a capacity, of the text being read */
	LossPool pool;		  /* of the group being read */
	StringInfoData cuts;  /* a Cut for each group that was read; NaN if it has no losses */
	Bytes stored;		  /* the cuts of the last run that have not been passed yet */
	StringInfoData state; /* those that have, and the new ones */
	int64 ngroups;		  /* in the state */
	Cut last;			  /* in the state */
} Ranking;

extern bool take_per_token(Bytes *state);
extern void ranking_init(Ranking *ranking, CutOptions options, bool per_token, Bytes stored);
extern void ranking_end_row(Ranking *ranking);
extern void ranking_end_text(Ranking *ranking);
extern void ranking_end_group(Ranking *ranking, Bytes group);
extern Datum ranking_state(Ranking *ranking);

static inline Cut
ranking_cut(const Ranking *ranking, int64 group)
{
	return ((const Cut *) ranking->cuts.data)[group];
}

#endif
