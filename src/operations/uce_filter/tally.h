/*
 * What a pass of the UCE filter learns of the survivors: their word counts, and their weight by
 * group and bin. Tallies hold integers only, so they merge exactly in any order.
 */
#ifndef CURATE_UCE_FILTER_TALLY_H
#define CURATE_UCE_FILTER_TALLY_H

#include "util/wire.h"

typedef struct CellKey
{
	uint64 group;
	uint64 bin;
} CellKey;

typedef struct Cell
{
	CellKey key;
	int64 weight; /* words or units, as the budget is */
	char status;
} Cell;

typedef struct Tally
{
	int32 nwords;  /* zero in a pass that only makes a histogram */
	int64 *counts; /* by id, so one more than nwords */
	int64 total;
	struct cells_hash *cells;
} Tally;

extern Tally *tally_create(int32 nwords, MemoryContext context);
extern void tally_weigh(Tally *tally, CellKey key, int64 weight);
extern void tally_merge(Tally *tally, const Tally *other);
extern int32 tally_size(const Tally *tally);
extern Cell *tally_sorted_cells(const Tally *tally);

extern void tally_write(const Tally *tally, StringInfo output);
extern Tally *tally_read(Bytes input);

#endif
