/*
 * Users' conditions: the rules of filter, and only_where.
 *
 * The rules are stored as the columns of a view of the corpus, so they follow renames, hold on to
 * what they name, and come back from a dump. A job does not read that view, which could neither
 * skip old rows nor run on a shard. It turns each column back into SQL, for its own scan.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "util/arguments.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

/* Fails unless a text parses by itself, so that it cannot reach out of brackets put around it. */
PG_FUNCTION_INFO_V1(curate_check_syntax);
Datum
curate_check_syntax(PG_FUNCTION_ARGS)
{
	raw_parser(text_to_cstring(PG_GETARG_TEXT_PP(0)), RAW_PARSE_PLPGSQL_EXPR);
	PG_RETURN_VOID();
}

static bool
is_function(Oid function, const char *schema, const char *name)
{
	return strcmp(get_func_name(function), name) == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), schema) == 0;
}

/* postgres_fdw sends no selection of a field, so (quality(t)).words becomes a plain call. */
static Node *
as_call(const FieldSelect *field)
{
	const FuncExpr *quality = (const FuncExpr *) field->arg;
	Oid types[] = {TEXTOID, INT4OID, TEXTOID};
	Oid measure = LookupFuncName(list_make2(makeString("curate_internal"), makeString("measure")),
								 list_length(quality->args) + 1, types, false);
	Const *column = makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(field->fieldnum), false, true);
	FuncExpr *call =
		makeFuncExpr(measure, FLOAT8OID, list_insert_nth(list_copy(quality->args), 1, column),
					 InvalidOid, quality->inputcollid, COERCE_EXPLICIT_CALL);

	return coerce_to_target_type(NULL, (Node *) call, FLOAT8OID, field->resulttype, -1,
								 COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

static Node *
make_portable(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	node = expression_tree_mutator(node, make_portable, context);
	if (IsA(node, FieldSelect))
	{
		const FieldSelect *field = (const FieldSelect *) node;

		if (IsA(field->arg, FuncExpr) &&
			is_function(((const FuncExpr *) field->arg)->funcid, "curate", "quality"))
			return as_call(field);
	}
	return node;
}

/* These forms have no place for the schema of their "=", so it might be read back as another. */
static bool
hides_operator(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hides_operator, context, 0);
	if (IsA(node, DistinctExpr) || IsA(node, NullIfExpr) ||
		(IsA(node, OpExpr) && IsA(strip_implicit_coercions(get_leftop(node)), CaseTestExpr)))
	{
		if (((OpExpr *) node)->opno >= FirstNormalObjectId)
			return true;
	}
	return expression_tree_walker(node, hides_operator, context);
}

/* Returns the numbers of the corpus's columns that a rule reads, with 0 for the whole row. */
static Datum
columns_read(const TargetEntry *rule)
{
	ArrayBuildState *columns = initArrayResult(INT2OID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) rule->expr, 0))
	{
		AttrNumber column = lfirst_node(Var, cell)->varattno;

		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("rule \"%s\" reads a system column", rule->resname),
					errhint("Use the columns that the corpus was given."));
		accumArrayResult(columns, Int16GetDatum(column), false, INT2OID, CurrentMemoryContext);
	}
	return makeArrayResult(columns, CurrentMemoryContext);
}

static void
check_rules(bool condition, Oid view, Oid corpus)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a view of rules for \"%s\"", get_rel_name(view),
					   get_rel_name(corpus)),
				errhint("Run the operation again, with replace => true."));
}

/* stored_rules(view, corpus) returns each rule's name, its SQL over a row s, and what it reads. */
PG_FUNCTION_INFO_V1(curate_stored_rules);
Datum
curate_stored_rules(PG_FUNCTION_ARGS)
{
	Oid corpus = PG_GETARG_OID(1);
	Relation view = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Query *query;
	List *from;
	int source;
	ListCell *cell;

	relation_close(relation_open(corpus, AccessShareLock), NoLock);
	check_rules(view->rd_rel->relkind == RELKIND_VIEW, view->rd_id, corpus);
	query = copyObject(get_view_query(view));
	from = query->jointree->fromlist;
	check_rules(list_length(from) == 1 && IsA(linitial(from), RangeTblRef) &&
					query->cteList == NIL && query->groupClause == NIL && !query->hasAggs &&
					!query->hasWindowFuncs && !query->hasTargetSRFs,
				view->rd_id, corpus);
	source = linitial_node(RangeTblRef, from)->rtindex;
	check_rules(rt_fetch(source, query->rtable)->relid == corpus, view->rd_id, corpus);

	begin_rows(fcinfo);
	foreach (cell, query->targetList)
	{
		TargetEntry *rule = lfirst_node(TargetEntry, cell);
		Node *condition = (Node *) rule->expr;
		Datum values[3];
		bool nulls[3] = {0};

		check_rules(!rule->resjunk && exprType(condition) == BOOLOID, view->rd_id, corpus);
		if (hides_operator(condition, NULL))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("rule \"%s\" implies an operator that is not built in", rule->resname),
					errhint("Write out the \"=\" of IS DISTINCT FROM, NULLIF or CASE."));
		ChangeVarNodes(condition, source, 1, 0);
		values[0] = CStringGetTextDatum(rule->resname);
		values[2] = columns_read(rule);
		values[1] = CStringGetTextDatum(deparse_expression(
			make_portable(condition, NULL), deparse_context_for("s", corpus), true, true));
		put_row(fcinfo, values, nulls);
	}
	relation_close(view, NoLock);
	return (Datum) 0;
}

static bool
collect_relations(Node *node, void *context)
{
	List **relations = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_relations, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_relations, context);
	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		*relations = list_append_unique_oid(*relations, ((RangeTblEntry *) node)->relid);
	return false;
}

/* relations_in_rules(view) returns what the rules' subqueries read, which may include the corpus.
 */
PG_FUNCTION_INFO_V1(curate_relations_in_rules);
Datum
curate_relations_in_rules(PG_FUNCTION_ARGS)
{
	Relation view = relation_open(PG_GETARG_OID(0), AccessShareLock);
	ArrayBuildState *result = initArrayResult(REGCLASSOID, CurrentMemoryContext, false);
	List *relations = NIL;
	ListCell *cell;

	if (view->rd_rel->relkind == RELKIND_VIEW)
		collect_relations((Node *) get_view_query(view)->targetList, &relations);
	relation_close(view, NoLock);
	foreach (cell, relations)
		accumArrayResult(result, ObjectIdGetDatum(lfirst_oid(cell)), false, REGCLASSOID,
						 CurrentMemoryContext);
	return makeArrayResult(result, CurrentMemoryContext);
}
