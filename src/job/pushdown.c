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
#include "job/pushdown.h"
#include "optimizer/paths.h"
#include "util/arguments.h"
#include "utils/builtins.h"

#define FETCH_PENALTY 1000

/* Shards must be of the same release as the server that asks them. */
#define LIBRARY_VERSION "1.1.0"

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

PG_FUNCTION_INFO_V1(curate_library_version);
Datum
curate_library_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(LIBRARY_VERSION));
}

/* same_version(anything, version) is for a shard to run. A column as its argument takes it there.
 */
PG_FUNCTION_INFO_V1(curate_same_version);
Datum
curate_same_version(PG_FUNCTION_ARGS)
{
	wire_check(!PG_ARGISNULL(1));
	if (strcmp(text_to_cstring(PG_GETARG_TEXT_PP(1)), LIBRARY_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this server has the library of pg_curate %s", LIBRARY_VERSION));
	PG_RETURN_BOOL(true);
}

/* The step of an aggregate that only carries a row's value back from a shard. */
PG_FUNCTION_INFO_V1(curate_sole_step);
Datum
curate_sole_step(PG_FUNCTION_ARGS)
{
	return PG_GETARG_DATUM(0);
}
