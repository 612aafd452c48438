/*
 * Keeping text on its shard.
 *
 * postgres_fdw charges for each row that crosses the network, but not for its width. Grouping by
 * the key leaves as many rows as there were, so the planner sees a tie, and would fetch all the
 * text to aggregate it here. No setting breaks that tie whatever the statistics say. So during the
 * filter's passes, and only then, a plain scan of a foreign table is made to look expensive.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "ops/pushdown.h"
#include "optimizer/paths.h"

#define FETCH_PENALTY 1000

bool prefer_pushdown = false;

static set_rel_pathlist_hook_type next_hook;

static void
charge_for_fetching(PlannerInfo *root, RelOptInfo *relation, Index index, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, relation, index, entry);
	if (!prefer_pushdown || entry->rtekind != RTE_RELATION ||
		entry->relkind != RELKIND_FOREIGN_TABLE)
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
