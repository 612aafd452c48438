/*
 * Joining a corpus that lies in the order of its key with its decisions.
 *
 * Merge joins then put no text in memory or in temporary files. But the planner charges nothing for
 * the cache misses of a large hash table, and would choose hash joins that take twice as long.
 * Those are left to parallel plans, since each worker of a merge join would read all the decisions.
 */
#include "postgres.h"

#include "job/key_order.h"
#include "job/query.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/paths.h"
#include "utils/guc.h"

/* A narrow table costs nearly twice as much to read through its index, and more if out of order. */
#define MOST_COST_RATIO 2.5

static join_search_hook_type next_hook;

/* Returns a path through the unique index of one column, if it has the given key or that is NULL.
 */
static const Path *
path_by_key(const RelOptInfo *relation, const PathKey *key)
{
	ListCell *cell;

	foreach (cell, relation->pathlist)
	{
		const Path *path = lfirst(cell);

		if (IsA(path, IndexPath) && ((const IndexPath *) path)->indexinfo->unique &&
			((const IndexPath *) path)->indexinfo->nkeycolumns == 1 && path->pathkeys != NIL &&
			path->param_info == NULL && (key == NULL || key == linitial(path->pathkeys)))
			return path;
	}
	return NULL;
}

/* The corpus comes first. Columns that a query joins share one path key. */
static bool
joins_in_stored_order(List *relations)
{
	const RelOptInfo *corpus = linitial(relations);
	const Path *path = path_by_key(corpus, NULL);
	ListCell *cell;

	if (path == NULL ||
		path->total_cost > MOST_COST_RATIO * corpus->cheapest_total_path->total_cost)
		return false;
	foreach (cell, relations)
		if (path_by_key(lfirst(cell), linitial(path->pathkeys)) == NULL)
			return false;
	return true;
}

static RelOptInfo *
search_as_usual(PlannerInfo *root, int count, List *relations)
{
	if (next_hook != NULL)
		return next_hook(root, count, relations);
	if (enable_geqo && count >= geqo_threshold)
		return geqo(root, count, relations);
	return standard_join_search(root, count, relations);
}

static RelOptInfo *
search_joins(PlannerInfo *root, int count, List *relations)
{
	RelOptInfo *joined;
	int settings;

	if (!is_pass_of_job(root->glob->boundParams) || root->glob->parallelModeOK ||
		!enable_mergejoin || !joins_in_stored_order(relations))
		return search_as_usual(root, count, relations);

	settings = NewGUCNestLevel();
	set_for_query("enable_hashjoin", "off");
	joined = search_as_usual(root, count, relations);
	AtEOXact_GUC(true, settings);
	return joined;
}

void
key_order_install_hook(void)
{
	next_hook = join_search_hook;
	join_search_hook = search_joins;
}
