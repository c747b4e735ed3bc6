/*
 * index_path.c
 *		Paths and plans that read a table through an index.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "fdw/index_internal.h"
#include "fdw/rowscan.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "storage/settings.h"
#include "utils/snapmgr.h"

/* One index, for one relation of a query. */
typedef struct IndexChoice
{
	PlannerInfo *root;
	RelOptInfo *rel;
	const IndexDef *def;
	KeyColumns columns;
} IndexChoice;

/* A read of it under some clauses. */
typedef struct IndexAccess
{
	KeyQuals keys;
	KeyEstimate estimate;
	Bitmapset *attrs;
} IndexAccess;

static void
choice_init(IndexChoice *choice, PlannerInfo *root, RelOptInfo *rel, const IndexDef *def)
{
	*choice = (IndexChoice){root, rel, def, {.table = def->index, .relid = rel->relid}};
	for (int slot = 0; slot < def->index->schema->nkeys && def->sources[slot].kind != SOURCE_END; slot++)
		choice->columns.attnums[choice->columns.count++] = def->sources[slot].attnum;
}

static void
choose_access(IndexAccess *access, const IndexChoice *choice, List *clauses)
{
	access_choose_keys(&access->keys, &access->estimate, choice->root, choice->rel, &choice->columns, clauses);
	access->attrs = rowscan_add_attrs(bms_copy(scanrel_of(choice->rel)->attrs), choice->def->table,
									  (Node *) extract_actual_clauses(access->keys.rest, false), choice->rel->relid);
}

static void
add_index_path(const IndexChoice *choice, const IndexAccess *access, ParamPathInfo *params, List *pathkeys,
			   KeyOrder order)
{
	RelOptInfo *rel = choice->rel;
	double rows = params != NULL ? params->ppi_rows : rel->rows;
	Cost per_entry = cpu_tuple_cost;
	QualCost quals;
	Cost startup;

	cost_qual_eval(&quals, access->keys.rest, choice->root);
	if (!index_covers(choice->def, access->attrs))
		per_entry += estimate_seek_cost(choice->def->table, 1, 0);
	startup = access->estimate.startup_cost + quals.startup + rel->reltarget->cost.startup;
	add_path(rel,
			 (Path *) scan_create_path(
				 choice->root, rel, rows, startup,
				 startup + access->estimate.run_cost + access->estimate.rows * (per_entry + quals.per_tuple) +
					 rows * rel->reltarget->cost.per_tuple,
				 pathkeys, params != NULL ? params->ppi_req_outer : NULL,
				 list_make3(makeInteger(SCAN_INDEX), list_make1_oid(choice->def->index->relid), makeInteger(order))));
}

static void
add_paths_for(const IndexChoice *choice, Relids outer)
{
	RelOptInfo *rel = choice->rel;
	ParamPathInfo *params = get_baserel_parampathinfo(choice->root, rel, bms_union(outer, rel->lateral_relids));
	IndexAccess access;

	choose_access(&access, choice, list_concat_copy(rel->baserestrictinfo, params != NULL ? params->ppi_clauses : NIL));
	if (access.keys.program != NIL)
		add_index_path(choice, &access, params, NIL, KEY_ORDER_ANY);
	for (KeyOrder order = KEY_ORDER_FORWARD; order <= KEY_ORDER_REVERSE; order++)
	{
		List *pathkeys = keyorder_pathkeys(choice->root, rel, &choice->columns, access.keys.fixed, order);

		if (pathkeys != NIL)
			add_index_path(choice, &access, params, pathkeys, order);
	}
}

/* A plan that passes over an index for its age must not outlive the snapshot. */
static bool
is_usable(PlannerInfo *root, const IndexDef *def)
{
	if (def == NULL || !def->matches)
		return false;
	if (!IsolationUsesXactSnapshot() || !ActiveSnapshotSet() || index_serves(def, GetActiveSnapshot()))
		return true;
	root->glob->transientPlan = true;
	return false;
}

static void
index_add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	const WideTable *table = scanrel_of(rel)->columns.table;
	ListCell *cell;

	if (!widecol_settings.enable_pushdown || widecol_settings.as_of != AS_OF_NEWEST || !enable_indexscan)
		return;
	foreach(cell, table->indexes)
	{
		const IndexDef *def = index_open_def(table, lfirst_oid(cell), AccessShareLock, true);
		IndexChoice choice;
		ListCell *outer;

		if (!is_usable(root, def))
			continue;
		choice_init(&choice, root, rel, def);
		add_paths_for(&choice, NULL);
		foreach(outer, keyjoin_outer_sets(root, rel, &choice.columns))
			add_paths_for(&choice, lfirst(outer));
	}
}

static List *
attnum_list(const Bitmapset *attrs)
{
	List *attnums = NIL;

	for (int attnum = -1; (attnum = bms_next_member(attrs, attnum)) >= 0;)
		attnums = lappend_int(attnums, attnum);
	return attnums;
}

/* The quals that the ranges stand for are always kept: a scan that cannot use the index after all needs them. */
static ForeignScan *
index_make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist, List *clauses,
				Plan *outer_plan)
{
	Oid index_relid = linitial_oid(list_nth(path->fdw_private, INDEX_PLAN_RELID));
	ParamPathInfo *params = path->path.param_info;
	IndexChoice choice;
	IndexAccess access;
	List *exact;

	choice_init(&choice, root, rel, index_open_def(scanrel_of(rel)->columns.table, index_relid, NoLock, false));
	choose_access(&access, &choice,
				  list_concat_copy(rel->baserestrictinfo, params != NULL ? params->ppi_clauses : NIL));
	exact = list_difference_ptr(access.keys.used, access.keys.rest);
	root->glob->relationOids = lappend_oid(root->glob->relationOids, index_relid);
	return make_foreignscan(
		tlist, extract_actual_clauses(list_difference_ptr(clauses, exact), false), rel->relid, access.keys.exprs,
		list_concat_copy(path->fdw_private, list_make2(access.keys.program, attnum_list(access.attrs))), NIL,
		extract_actual_clauses(exact, false), outer_plan);
}

void
index_routines(FdwRoutine *routine)
{
	routine->GetForeignPaths = index_add_paths;
	routine->GetForeignPlan = index_make_plan;
	index_scan_routines(routine);
}
