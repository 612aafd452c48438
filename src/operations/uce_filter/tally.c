/*
 * Tallies of the UCE filter's passes.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "operations/uce_filter/tally.h"
#include "text/word_table.h"
#include "util/count.h"

#define SH_PREFIX cells
#define SH_ELEMENT_TYPE Cell
#define SH_KEY_TYPE CellKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((key).group + (key).bin))
#define SH_EQUAL(table, a, b) ((a).group == (b).group && (a).bin == (b).bin)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

Tally *
tally_create(int32 nwords, MemoryContext context)
{
	Tally *tally = MemoryContextAlloc(context, sizeof(Tally));

	*tally = (Tally){.nwords = nwords,
					 .counts = MemoryContextAllocZero(context, (nwords + 1) * sizeof(int64)),
					 .cells = cells_create(context, 64, NULL)};
	return tally;
}

void
tally_weigh(Tally *tally, CellKey key, int64 weight)
{
	bool found;
	Cell *cell = cells_insert(tally->cells, key, &found);

	cell->weight = found ? add_counts(cell->weight, weight) : weight;
}

int32
tally_size(const Tally *tally)
{
	return (int32) tally->cells->members;
}

/* Orders by group, and within a group from the best bin down. */
static int
compare_cells(const void *left, const void *right)
{
	const CellKey *a = left;
	const CellKey *b = right;

	CHECK_FOR_INTERRUPTS();
	if (a->group != b->group)
		return a->group < b->group ? -1 : 1;
	return (a->bin < b->bin) - (a->bin > b->bin);
}

Cell *
tally_sorted_cells(const Tally *tally)
{
	Cell *sorted = palloc(tally_size(tally) * sizeof(Cell));
	cells_iterator iterator;

	cells_start_iterate(tally->cells, &iterator);
	for (int32 i = 0; i < tally_size(tally); i++)
		sorted[i] = *cells_iterate(tally->cells, &iterator);
	qsort(sorted, tally_size(tally), sizeof(Cell), compare_cells);
	return sorted;
}

void
tally_merge(Tally *tally, const Tally *other)
{
	/* In the order of the other's slots, the cells would pile up at one end of this table. */
	Cell *cells = tally_sorted_cells(other);

	wire_check(tally->nwords == other->nwords);
	tally->total = add_counts(tally->total, other->total);
	for (int32 id = 1; id <= tally->nwords; id++)
		tally->counts[id] = add_counts(tally->counts[id], other->counts[id]);
	for (int32 i = 0; i < tally_size(other); i++)
		tally_weigh(tally, cells[i].key, cells[i].weight);
	pfree(cells);
}

void
tally_write(const Tally *tally, StringInfo output)
{
	Cell *cells = tally_sorted_cells(tally);

	put_number(output, tally->nwords);
	put_number(output, tally->total);
	put_counts(output, tally->counts + 1, tally->nwords);
	for (int32 i = 0; i < tally_size(tally); i++)
	{
		put_fixed(output, cells[i].key.group, sizeof(uint64));
		put_number(output, cells[i].key.bin);
		put_number(output, cells[i].weight);
	}
	pfree(cells);
}

Tally *
tally_read(Bytes input)
{
	int32 nwords = (int32) take_number(&input, (int64) Min(MAX_DISTINCT_WORDS, input.size));
	Tally *tally = tally_create(nwords, CurrentMemoryContext);

	tally->total = take_number(&input, MAX_COUNT);
	take_counts(&input, tally->counts + 1, nwords);
	while (input.size > 0)
	{
		CellKey key;

		CHECK_FOR_INTERRUPTS();
		key.group = take_fixed(&input, sizeof(uint64));
		key.bin = take_number(&input, PG_INT32_MAX);
		tally_weigh(tally, key, take_number(&input, MAX_COUNT));
	}
	return tally;
}
