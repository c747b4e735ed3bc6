/*
 * scan.c
 *		Hands each callback of the read side to the kind of scan that it is for.
 */
#include "postgres.h"

#include "access/table.h"
#include "fdw/aggregate.h"
#include "fdw/analyze.h"
#include "fdw/cells.h"
#include "fdw/index.h"
#include "fdw/routines.h"
#include "fdw/rowscan.h"
#include "optimizer/pathnode.h"
#include "utils/rel.h"

static FdwRoutine kinds[SCAN_KINDS];

static FdwRoutine *
kind_of(List *fdw_private)
{
	return &kinds[intVal(linitial(fdw_private))];
}

static const WideTable *
table_of(Oid relid, LOCKMODE lockmode)
{
	Relation relation = table_open(relid, lockmode);
	const WideTable *table = widetable_get(relation);

	table_close(relation, NoLock);
	return table;
}

static void
get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	const WideTable *table = table_of(relid, NoLock);

	rowscan_refuse_system_columns(root, rel, relid);
	if (OidIsValid(table->cells_of))
		kinds[SCAN_CELLS].GetForeignRelSize(root, rel, relid);
	else
		rowscan_set_size(root, rel, table);
}

ScanRel *
scanrel_of(RelOptInfo *rel)
{
	if (!IS_SIMPLE_REL(rel) || rel->fdwroutine == NULL || rel->fdwroutine->GetForeignRelSize != get_rel_size ||
		rel->fdw_private == NULL)
		return NULL;

	/* The fdw_private of a cells_of relation is another struct, which does not point at itself. */
	return ((ScanRel *) rel->fdw_private)->self == rel->fdw_private ? rel->fdw_private : NULL;
}

static void
get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	if (scanrel_of(rel) == NULL)
	{
		kinds[SCAN_CELLS].GetForeignPaths(root, rel, relid);
		return;
	}
	rowscan_add_paths(root, rel);
	kinds[SCAN_INDEX].GetForeignPaths(root, rel, relid);
}

/* An aggregate scan opens no relation, so it could not check who reads an index table. */
static void
get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	const ScanRel *scanrel = scanrel_of(input);

	if (stage == UPPERREL_FINAL)
		rowscan_add_limit_paths(root, input, output, extra);
	else if (scanrel != NULL && !OidIsValid(scanrel->columns.table->index_of))
		kinds[SCAN_AGGREGATE].GetForeignUpperPaths(root, stage, input, output, extra);
}

static ForeignScan *
get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	return kind_of(path->fdw_private)->GetForeignPlan(root, rel, relid, path, tlist, clauses, outer);
}

static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	return !OidIsValid(table_of(rte->relid, NoLock)->cells_of);
}

/* From here on the executor calls the kind's own callbacks. */
static void
begin_scan(ForeignScanState *node, int eflags)
{
	node->fdwroutine = kind_of(((ForeignScan *) node->ss.ps.plan)->fdw_private);
	node->fdwroutine->BeginForeignScan(node, eflags);
}

void
scan_routines(FdwRoutine *routine)
{
	if (kinds[SCAN_ROWS].BeginForeignScan == NULL)
	{
		rowscan_routines(&kinds[SCAN_ROWS]);
		aggregate_routines(&kinds[SCAN_AGGREGATE]);
		cells_routines(&kinds[SCAN_CELLS]);
		index_routines(&kinds[SCAN_INDEX]);
		estimate_init();
	}
	routine->GetForeignRelSize = get_rel_size;
	routine->GetForeignPaths = get_paths;
	routine->GetForeignUpperPaths = get_upper_paths;
	routine->GetForeignPlan = get_plan;
	routine->IsForeignScanParallelSafe = is_parallel_safe;
	routine->BeginForeignScan = begin_scan;
	routine->AnalyzeForeignTable = analyze_table;
}

ForeignPath *
scan_create_path(PlannerInfo *root, RelOptInfo *rel, double rows, Cost startup_cost, Cost total_cost, List *pathkeys,
				 Relids required_outer, List *fdw_private)
{
	return create_foreignscan_path(root, rel, NULL, rows,
#if PG_VERSION_NUM >= 180000
								   0,
#endif
								   startup_cost, total_cost, pathkeys, required_outer, NULL,
#if PG_VERSION_NUM >= 170000
								   NIL,
#endif
								   fdw_private);
}

bool
scan_needs_recheck(PlannerInfo *root)
{
	return root->rowMarks != NIL || (root->parse->commandType != CMD_SELECT && root->parse->commandType != CMD_INSERT);
}

/* The timestamp column looks at the cells of every family. */
static bool
reads_family(const WideTable *table, const Bitmapset *attrs, int family)
{
	if (bms_is_member(table->timestamp_attr, attrs) && AttributeNumberIsValid(table->timestamp_attr))
		return true;
	for (int attnum = 0; (attnum = bms_next_member(attrs, attnum)) > 0;)
	{
		const WideAttr *attr = &table->attrs[attnum - 1];

		if (attr->role != ATTR_DROPPED && attr->slot >= 0 && table->schema->columns[attr->slot].family == family)
			return true;
	}
	return false;
}

void
scan_explain_families(const WideTable *table, const Bitmapset *attrs, ExplainState *es)
{
	List *names = NIL;

	for (int family = 1; family < table->schema->nfamilies; family++)
		if (reads_family(table, attrs, family))
			names = lappend(names, pstrdup(table->schema->families[family].name));
	if (names == NIL && es->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Families", "none", es);
	else
		ExplainPropertyList("Families", names, es);
}
