/*
 * rowscan_columns.c
 *		Which columns of a relation a query needs, and which cells of its maps.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/pg_type_d.h"
#include "fdw/modify.h"
#include "fdw/rowscan.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* The link from a partition or an inheritance child to its parent, or NULL. */
static const AppendRelInfo *
link_to_parent(const PlannerInfo *root, Index relid)
{
	const AppendRelInfo *link = root->append_rel_array != NULL ? root->append_rel_array[relid] : NULL;

	return link != NULL && OidIsValid(link->parent_reloid) ? link : NULL;
}

/* The planner adds system columns and whole rows of its own; those need no privilege. */
static bool
query_names(PlannerInfo *root, Index relid, AttrNumber attnum)
{
	const AppendRelInfo *link;
	RangeTblEntry *rte;

	while ((link = link_to_parent(root, relid)) != NULL)
		relid = link->parent_relid;
	rte = planner_rt_fetch(relid, root);
#if PG_VERSION_NUM >= 160000
	return rte->perminfoindex == 0 || bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
													getRTEPermissionInfo(root->parse->rteperminfos, rte)->selectedCols);
#else
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, rte->selectedCols);
#endif
}

/* postgres_fdw deletes by ctid, and one value for all rows would have it delete them all. */
void
rowscan_refuse_system_columns(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	Bitmapset *used = NULL;
	ListCell *cell;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	foreach(cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid, &used);
	for (AttrNumber attnum = SelfItemPointerAttributeNumber; attnum > TableOidAttributeNumber; attnum--)
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used) && query_names(root, rel->relid, attnum))
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("widecol table \"%s\" has no system column \"%s\"", get_rel_name(relid),
						NameStr(SystemAttributeDefinition(attnum)->attname)),
				 errhint(
					 "Identify a row by its rowkey columns. Through postgres_fdw, an UPDATE or DELETE must need no join, subquery or function such as now().")));
}

static Bitmapset *
add_attrs(Bitmapset *attrs, const WideTable *table, Node *expr, Index relid, bool whole_row_counts)
{
	Bitmapset *found = NULL;

	pull_varattnos(expr, relid, &found);
	for (int member = -1; (member = bms_next_member(found, member)) >= 0;)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum > 0)
			attrs = bms_add_member(attrs, attnum);
		else if (attnum == 0 && whole_row_counts)
			attrs = bms_add_range(attrs, 1, table->natts);
	}
	return attrs;
}

Bitmapset *
rowscan_add_attrs(Bitmapset *attrs, const WideTable *table, Node *expr, Index relid)
{
	return add_attrs(attrs, table, expr, relid, true);
}

/* The copy that a row mark keeps must tell the key and pass a recheck.  It needs no other column. */
static Bitmapset *
marked_row_attrs(RelOptInfo *rel, const WideTable *table)
{
	Bitmapset *attrs = add_attrs(NULL, table, (Node *) rel->reltarget->exprs, rel->relid, false);

	for (int part = 0; part < table->schema->nkeys; part++)
		attrs = bms_add_member(attrs, table->keys[part].attnum);
	return add_attrs(attrs, table, (Node *) extract_actual_clauses(rel->baserestrictinfo, false), rel->relid, true);
}

Bitmapset *
rowscan_target_attrs(PlannerInfo *root, RelOptInfo *rel, const WideTable *table)
{
	bool names_whole_row = query_names(root, rel->relid, InvalidAttrNumber);

	if (root->parse->commandType == CMD_SELECT && root->rowMarks != NIL && !names_whole_row)
		return marked_row_attrs(rel, table);
	if (modify_needs_old_row(root, rel))
		return add_attrs(NULL, table, (Node *) rel->reltarget->exprs, rel->relid, true);

	/* RETURNING takes the columns that an UPDATE leaves alone from the whole row. */
	return add_attrs(add_attrs(NULL, table, (Node *) root->parse->returningList, rel->relid, true), table,
					 (Node *) rel->reltarget->exprs, rel->relid, names_whole_row);
}

typedef struct MapSearch
{
	Index relid;
	AttrNumber attnum;
	List *qualifiers;
} MapSearch;

static bool
is_the_map(const MapSearch *search, const Node *node)
{
	const Var *var = (const Var *) node;

	return IsA(node, Var) && (Index) var->varno == search->relid && var->varlevelsup == 0 &&
		   (var->varattno == search->attnum || var->varattno == InvalidAttrNumber);
}

static bool
note_lookup(MapSearch *search, const Node *map, Node *key)
{
	if (!is_the_map(search, map) || exprType(key) != TEXTOID ||
		!(IsA(key, Const) || (IsA(key, Param) && ((Param *) key)->paramkind == PARAM_EXTERN)))
		return false;
	search->qualifiers = list_append_unique(search->qualifiers, key);
	return true;
}

static bool
is_lookup(MapSearch *search, const Node *node)
{
	if (IsA(node, OpExpr))
	{
		const OpExpr *op = (const OpExpr *) node;

		return (op->opfuncid == F_JSONB_OBJECT_FIELD || op->opfuncid == F_JSONB_OBJECT_FIELD_TEXT ||
				op->opfuncid == F_JSONB_EXISTS) &&
			   note_lookup(search, linitial(op->args), lsecond(op->args));
	}
	if (IsA(node, SubscriptingRef))
	{
		const SubscriptingRef *ref = (const SubscriptingRef *) node;

		return ref->refassgnexpr == NULL && list_length(ref->refupperindexpr) == 1 && ref->reflowerindexpr == NIL &&
			   note_lookup(search, (Node *) ref->refexpr, linitial(ref->refupperindexpr));
	}
	return false;
}

/* Subqueries can only use the map through a SubPlan's arguments or a lateral reference. */
static bool
has_other_use(Node *node, void *search)
{
	if (node == NULL || IsA(node, Query) || is_lookup(search, node))
		return false;
	return is_the_map(search, node) || expression_tree_walker(node, has_other_use, search);
}

List *
rowscan_map_qualifiers(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	MapSearch search = {rel->relid, attnum, NIL};
	const AppendRelInfo *link;

	if (scan_needs_recheck(root) || !bms_is_empty(rel->lateral_referencers))
		return NIL;
	while ((link = link_to_parent(root, search.relid)) != NULL && search.attnum > 0)
		search = (MapSearch){link->parent_relid, link->parent_colnos[search.attnum - 1], NIL};
	if (search.attnum <= 0 || root->simple_rel_array[search.relid]->reloptkind != RELOPT_BASEREL ||
		query_tree_walker(root->parse, has_other_use, &search, QTW_IGNORE_JOINALIASES))
		return NIL;
	return search.qualifiers;
}
