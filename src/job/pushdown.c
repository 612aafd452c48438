/*
 * Keeping text on its shard.
 *
 * postgres_fdw charges for each row that crosses the network, but not for its width. Grouping by
 * the key leaves as many rows as there were, so the planner sees a tie, and would fetch all the
 * text to aggregate it here. No setting breaks that tie whatever the statistics say. So while a job
 * runs, a plain scan of one of its own foreign tables is made to look expensive.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "fmgr.h"
#include "job/pushdown.h"
#include "optimizer/paths.h"

#define FETCH_PENALTY 1000

ArrayType *pushdown_parts = NULL;

static set_rel_pathlist_hook_type next_hook;

static bool
is_part(Oid relation)
{
	const Oid *parts = (const Oid *) ARR_DATA_PTR(pushdown_parts);

	for (int i = ArrayGetNItems(ARR_NDIM(pushdown_parts), ARR_DIMS(pushdown_parts)); i > 0; i--)
		if (parts[i - 1] == relation)
			return true;
	return false;
}

static void
charge_for_fetching(PlannerInfo *root, RelOptInfo *relation, Index index, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, relation, index, entry);
	if (pushdown_parts == NULL || entry->rtekind != RTE_RELATION ||
		entry->relkind != RELKIND_FOREIGN_TABLE || !is_part(entry->relid))
		return;

	/* The wrapper prices a remote aggregate from figures of its own, which this leaves alone. */
	foreach (cell, relation->pathlist)
	{
		Path *path = lfirst(cell);

		path->startup_cost *= FETCH_PENALTY;
		path->total_cost *= FETCH_PENALTY;
	}
}

void
pushdown_install_hook(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = charge_for_fetching;
}

/* The step of an aggregate that only carries a row's value back from a shard. */
PG_FUNCTION_INFO_V1(curate_only_value_step);
Datum
curate_only_value_step(PG_FUNCTION_ARGS)
{
	return PG_GETARG_DATUM(0);
}
