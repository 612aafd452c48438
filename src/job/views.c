/*
 * What the definitions of views say, and what an output's view checks.
 */
#include "postgres.h"

#include "access/relation.h"
#include "job/views.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "rewrite/rewriteHandler.h"
#include "util/arguments.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

static bool
uses_readers_rights(Relation view)
{
#if PG_VERSION_NUM >= 150000
	if (RelationHasSecurityInvoker(view))
		return true;
#endif
	return view->rd_rel->relowner == GetUserId();
}

/* An output that is older than its source's row security would show a reader its owner's rows. */
void
check_row_security(Oid view_oid, Oid decisions)
{
	Relation view = try_relation_open(view_oid, AccessShareLock);
	ListCell *cell;

	if (view == NULL)
		return;
	if (view->rd_rel->relkind == RELKIND_VIEW && !uses_readers_rights(view))
		foreach (cell, get_view_query(view)->rtable)
		{
			const RangeTblEntry *source = lfirst_node(RangeTblEntry, cell);

			if (source->rtekind == RTE_RELATION && source->relid != decisions &&
				check_enable_rls(source->relid, InvalidOid, true) == RLS_ENABLED)
				ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("output \"%s\" was made before \"%s\" had row security",
							   RelationGetRelationName(view), get_rel_name(source->relid)),
						errhint("Ask its owner to run curate.refresh on it."));
		}
	relation_close(view, AccessShareLock);
}

static bool
is_union(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, is_union, context, 0);
	if (IsA(node, SetOperationStmt) && ((SetOperationStmt *) node)->op == SETOP_UNION)
		return true;
	return expression_tree_walker(node, is_union, context);
}

PG_FUNCTION_INFO_V1(curate_has_union);
Datum
curate_has_union(PG_FUNCTION_ARGS)
{
	Relation view = relation_open(PG_GETARG_OID(0), AccessShareLock);
	bool found =
		view->rd_rel->relkind == RELKIND_VIEW && is_union((Node *) get_view_query(view), NULL);

	relation_close(view, AccessShareLock);
	PG_RETURN_BOOL(found);
}

/*
 * Is this still the text that was judged? Written as an equality, the test would become a join key,
 * so that dropped rows were hashed too and the planner expected one row.
 */
PG_FUNCTION_INFO_V1(curate_unchanged);
Datum
curate_unchanged(PG_FUNCTION_ARGS)
{
	Bytes text;
	Hash128 hash;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_BOOL(PG_ARGISNULL(0) && PG_ARGISNULL(1));
	text = GETARG_BYTES(0);
	hash = hash_128(text.data, text.size, 0);
	PG_RETURN_BOOL(hash_equal(&hash, (const Hash128 *) PG_GETARG_POINTER(1)));
}

/* Tells the planner that nearly every text is unchanged, where it would guess one in three. */
PG_FUNCTION_INFO_V1(curate_unchanged_support);
Datum
curate_unchanged_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);
	((SupportRequestSelectivity *) request)->selectivity = 1;
	PG_RETURN_POINTER(request);
}
