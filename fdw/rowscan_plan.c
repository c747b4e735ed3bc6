/*
 * rowscan_plan.c
 *		Turns the chosen path of a plain scan into a plan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "fdw/cutoff.h"
#include "fdw/rowscan.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "storage/settings.h"
#include "utils/rel.h"

/* Bare clauses, by who checks them. */
typedef struct Quals
{
	List *filtered;
	List *local;
	List *pushed; /* all that are not local */
} Quals;

/* Keeps the planner's order, which puts security quals first. */
static Quals
sort_out_quals(const Access *access, List *clauses)
{
	Quals quals = {0};
	ListCell *cell;

	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		bool filtered = list_member_ptr(access->filtered, clause);

		if (clause->pseudoconstant)
			continue;
		if (filtered)
			quals.filtered = lappend(quals.filtered, clause->clause);
		if (filtered || (list_member_ptr(access->keys.used, clause) && !list_member_ptr(access->local, clause)))
			quals.pushed = lappend(quals.pushed, clause->clause);
		else
			quals.local = lappend(quals.local, clause->clause);
	}
	return quals;
}

static bool
names_only_user_columns(List *exprs, Index relid)
{
	Bitmapset *used = NULL;
	int first;

	pull_varattnos((Node *) exprs, relid, &used);
	first = bms_next_member(used, -1);
	return first < 0 || first + FirstLowInvalidHeapAttributeNumber > 0;
}

/* The attnums in the order that the output names them, so that the executor often has nothing to project. */
static List *
order_attnums(const WideTable *table, const Bitmapset *attrs, List *output, Index relid)
{
	Bitmapset *left = bms_copy(attrs);
	List *attnums = NIL;
	ListCell *cell;

	foreach(cell, output)
	{
		const Var *var = IsA(lfirst(cell), TargetEntry) ? (Var *) lfirst_node(TargetEntry, cell)->expr : lfirst(cell);

		if (IsA(var, Var) && (Index) var->varno == relid && var->varattno > 0 && bms_is_member(var->varattno, left))
		{
			attnums = lappend_int(attnums, var->varattno);
			left = bms_del_member(left, var->varattno);
		}
	}
	for (int attnum = 0; (attnum = bms_next_member(left, attnum)) > 0;)
		if (table->attrs[attnum - 1].role != ATTR_DROPPED)
			attnums = lappend_int(attnums, attnum);
	return attnums;
}

static bool
is_whole_row(const WideTable *table, List *attnums)
{
	ListCell *cell;

	foreach(cell, attnums)
		if (lfirst_int(cell) != foreach_current_index(cell) + 1)
			return false;
	return list_length(attnums) == table->natts;
}

static List *
scan_tlist_of(Oid relid, Index varno, List *attnums)
{
	Relation relation = table_open(relid, NoLock);
	List *tlist = NIL;
	ListCell *cell;

	foreach(cell, attnums)
	{
		const FormData_pg_attribute *attr = TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell) - 1);
		Var *var = makeVar((int) varno, attr->attnum, attr->atttypid, attr->atttypmod, attr->attcollation, 0);

		tlist = lappend(tlist, makeTargetEntry((Expr *) var, (AttrNumber) (list_length(tlist) + 1), NULL, false));
	}
	table_close(relation, NoLock);
	return tlist;
}

/* Where the plan above is not particular, the planner asks for all columns, and uses those that it needs. */
static List *
without_unread_columns(List *tlist, const Bitmapset *attrs, Index relid)
{
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, tlist)
	{
		TargetEntry *entry = lfirst(cell);
		const Var *var = (const Var *) entry->expr;

		if (IsA(var, Var) && (Index) var->varno == relid && !bms_is_member(var->varattno, attrs))
			continue;
		kept = lappend(kept, entry);
		entry->resno = (AttrNumber) list_length(kept);
	}
	return kept;
}

/* Returns the qualifiers, and appends the attnum of each one's map to *maps. */
static List *
narrow_maps(PlannerInfo *root, RelOptInfo *rel, const WideTable *table, List *attnums, List **maps)
{
	List *qualifiers = NIL;
	ListCell *cell;

	foreach(cell, attnums)
	{
		AttrNumber attnum = (AttrNumber) lfirst_int(cell);

		if (table->attrs[attnum - 1].role == ATTR_MAP && widecol_settings.enable_pushdown)
			qualifiers = list_concat(qualifiers, rowscan_map_qualifiers(root, rel, attnum));
		while (list_length(*maps) < list_length(qualifiers))
			*maps = lappend_int(*maps, attnum);
	}
	return qualifiers;
}

ForeignScan *
rowscan_make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist, List *clauses,
				  Plan *outer)
{
	const ScanRel *scanrel = scanrel_of(rel);
	const WideTable *table = scanrel->columns.table;
	const Access *access = rowscan_access(root, rel, path->path.param_info);
	Quals quals = sort_out_quals(access, clauses);
	Bitmapset *attrs = rowscan_add_attrs(bms_copy(scanrel->attrs), table, (Node *) quals.local, rel->relid);
	List *attnums = order_attnums(table, attrs, tlist != NIL ? tlist : rel->reltarget->exprs, rel->relid);
	bool rechecks = scan_needs_recheck(root);
	List *filter_values = NIL;
	List *filter = quals.filtered != NIL ? filter_plan(table, rel->relid, quals.filtered, &filter_values) : NIL;
	List *maps = NIL;
	List *qualifiers = narrow_maps(root, rel, table, attnums, &maps);
	List *cutoff = NIL;
	List *limit = NIL;
	List *scan_tlist = NIL;

	if (root->parse->limitCount != NULL && root->sort_pathkeys != NIL && quals.local == NIL &&
		!rowscan_setting(path->fdw_private, ROWSCAN_LIMITED))
		cutoff = cutoff_plan(root, &path->path, table, scan_tlist_of(relid, rel->relid, attnums));
	if (cutoff != NIL || rowscan_setting(path->fdw_private, ROWSCAN_LIMITED))
		limit = list_make2(root->parse->limitCount, root->parse->limitOffset);

	/* The scan's tuple has only the columns that are read, unless a recheck may bring a row of the table's type. */
	if (!rechecks && attnums != NIL && !is_whole_row(table, attnums) &&
		names_only_user_columns(list_make2(path->path.pathtarget->exprs, quals.local), rel->relid))
	{
		scan_tlist = scan_tlist_of(relid, rel->relid, attnums);
		tlist = without_unread_columns(tlist, attrs, rel->relid);
	}
	return make_foreignscan(
		tlist, quals.local, rel->relid, list_make4(access->keys.exprs, filter_values, qualifiers, limit),
		list_concat_copy(path->fdw_private, list_make5(access->keys.program, filter, attnums, maps, cutoff)),
		scan_tlist, rechecks ? quals.pushed : NIL, outer);
}
