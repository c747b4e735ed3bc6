/*
 * rowscan_path.c
 *		The paths of a plain scan: ordered, distinct, parallel, parameterized and limited.
 */
#include "postgres.h"

#include "fdw/filter.h"
#include "fdw/rowscan.h"
#include "fdw/sample.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "storage/settings.h"

/* In units of cpu_tuple_cost. */
#define ROW_COST 0.6
#define COLUMN_COST 0.1
#define REVERSE_COST 0.02
#define MERGE_COST 4.0 /* a row that comes from one of several salt buckets */

static void
choose_access(Access *access, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, List *join_clauses)
{
	ListCell *cell;

	access_choose_keys(&access->keys, &access->estimate, root, rel, columns,
					   join_clauses != NIL ? list_concat_copy(rel->baserestrictinfo, join_clauses)
										   : rel->baserestrictinfo);
	access->filtered = access->local = NIL;
	foreach(cell, access->keys.rest)
	{
		RestrictInfo *clause = lfirst(cell);

		if (clause->pseudoconstant)
			continue;
		if (widecol_settings.enable_pushdown && !list_member_ptr(join_clauses, clause) &&
			filter_accepts(columns->table, rel, clause))
			access->filtered = lappend(access->filtered, clause);
		else
			access->local = lappend(access->local, clause);
	}
}

const Access *
rowscan_access(PlannerInfo *root, RelOptInfo *rel, const ParamPathInfo *params)
{
	ScanRel *scanrel = scanrel_of(rel);
	Access *access;

	if (params == NULL || params->ppi_clauses == NIL)
		return &scanrel->access;
	access = palloc(sizeof(Access));
	choose_access(access, root, rel, &scanrel->columns, params->ppi_clauses);
	return access;
}

/* The share of the rows inside the key ranges that pass these clauses. */
static Selectivity
passing(PlannerInfo *root, RelOptInfo *rel, const Access *access, List *clauses)
{
	if (clauses == NIL || access->estimate.rows <= 1)
		return 1;
	return clauselist_selectivity(root, list_difference_ptr(clauses, access->keys.used), (int) rel->relid, JOIN_INNER,
								  NULL);
}

static double
rows_returned(PlannerInfo *root, RelOptInfo *rel, const Access *access)
{
	return clamp_row_est(access->estimate.rows * passing(root, rel, access, access->keys.rest));
}

void
rowscan_set_size(PlannerInfo *root, RelOptInfo *rel, const WideTable *table)
{
	ScanRel *scanrel = palloc0(sizeof(ScanRel));

	scanrel->self = scanrel;
	keycolumns_init(&scanrel->columns, table, rel->relid);
	scanrel->attrs = rowscan_target_attrs(root, rel, table);
	rel->fdw_private = scanrel;
	scanrel->size = estimate_table_size(table);
	rel->tuples = scanrel->size.rows;
	choose_access(&scanrel->access, root, rel, &scanrel->columns, NIL);
	rel->rows = rows_returned(root, rel, &scanrel->access);
}

/* The costs of one way to read a relation, in any order. */
typedef struct Reading
{
	PlannerInfo *root;
	RelOptInfo *rel;
	const Access *access;
	Relids outer;
	double rows;
	Cost startup;
	Cost run;
	Cost per_row; /* of each that reaches the executor */
} Reading;

static Reading
cost_reading(PlannerInfo *root, RelOptInfo *rel, const Access *access, Relids outer, double rows)
{
	Reading reading = {root, rel, access, outer, rows};
	double handed = rows;
	QualCost local;

	if (access->local != NIL)
		handed = access->estimate.rows * passing(root, rel, access, access->filtered);
	cost_qual_eval(&local, access->local, root);
	reading.per_row =
		cpu_tuple_cost * (ROW_COST + COLUMN_COST * bms_num_members(scanrel_of(rel)->attrs)) + local.per_tuple;
	reading.startup = access->estimate.startup_cost + local.startup + rel->reltarget->cost.startup;
	reading.run = access->estimate.run_cost +
				  access->estimate.rows * list_length(access->filtered) * FILTER_COST * cpu_operator_cost +
				  handed * reading.per_row + rows * rel->reltarget->cost.per_tuple;
	return reading;
}

static List *
path_private(KeyOrder order, int distinct_parts, bool stops_early, bool limited)
{
	return list_make2(makeInteger(SCAN_ROWS), list_make4_int(order, distinct_parts, stops_early, limited));
}

static Path *
make_path(const Reading *reading, List *pathkeys, KeyOrder order, int distinct_parts)
{
	return (Path *) scan_create_path(reading->root, reading->rel, reading->rows, reading->startup,
									 reading->startup + reading->run, pathkeys, reading->outer,
									 path_private(order, distinct_parts, reading->root->tuple_fraction > 0, false));
}

static List *
pathkeys_of(const Reading *reading, KeyOrder order)
{
	return keyorder_pathkeys(reading->root, reading->rel, &scanrel_of(reading->rel)->columns,
							 reading->access->keys.fixed, order);
}

static int
buckets_of(const Reading *reading)
{
	return keyquals_buckets(&reading->access->keys, scanrel_of(reading->rel)->columns.table->schema);
}

static void
add_ordered_path(Reading reading, List *pathkeys, KeyOrder order)
{
	double examined = reading.access->estimate.rows;

	if (pathkeys == NIL)
		return;
	if (buckets_of(&reading) > 1)
		reading.run += examined * MERGE_COST * cpu_tuple_cost;
	if (order == KEY_ORDER_REVERSE)
		reading.run += examined * REVERSE_COST * cpu_tuple_cost;
	add_path(reading.rel, make_path(&reading, pathkeys, order, 0));
}

/* What the query keeps one row for each value of, if it does nothing else with the relation's rows. */
static List *
distinct_pathkeys(PlannerInfo *root)
{
	const Query *query = root->parse;

	if ((query->distinctClause == NIL && query->groupClause == NIL) || query->hasAggs || query->groupingSets != NIL ||
		query->hasWindowFuncs || query->hasTargetSRFs || bms_membership(root->all_baserels) != BMS_SINGLETON ||
		contain_volatile_functions((Node *) query->targetList))
		return NIL;
	return query->groupClause != NIL ? root->group_pathkeys : root->distinct_pathkeys;
}

/* Returns one row for each key prefix; the planner still puts its own DISTINCT above that. */
static void
add_distinct_path(Reading reading, List *pathkeys, KeyOrder order)
{
	PlannerInfo *root = reading.root;
	const KeyColumns *columns = &scanrel_of(reading.rel)->columns;
	const KeyEstimate *estimate = &reading.access->estimate;
	List *distinct = distinct_pathkeys(root);
	int nparts = keyorder_prefix_holding(root, reading.rel, columns, distinct);
	double groups;

	if (nparts <= 0 || nparts >= columns->table->schema->nkeys || reading.access->local != NIL ||
		!widecol_settings.enable_pushdown)
		return;

	/* DISTINCT ON picks by the rest of the ORDER BY. */
	if (root->parse->groupClause == NIL && list_length(root->sort_pathkeys) > list_length(distinct) &&
		!pathkeys_contained_in(root->sort_pathkeys, pathkeys))
		return;
	groups = clamp_row_est(estimate_prefixes(columns->table, nparts) * estimate->rows / Max(reading.rel->tuples, 1));
	groups = Min(groups, reading.rows);
	reading.run = reading.run * groups / reading.rows +
				  estimate_seek_cost(columns->table, groups * buckets_of(&reading), estimate->rows);
	reading.rows = groups;
	add_path(reading.rel, make_path(&reading, pathkeys, order, nparts));
}

static void
add_parallel_path(Reading reading)
{
	RelOptInfo *rel = reading.rel;
	int workers;
	double processes;
	Path *path;

	if (!rel->consider_parallel || reading.outer != NULL)
		return;
	workers = compute_parallel_worker(rel, reading.access->estimate.rows / ROWS_PER_PAGE, -1,
									  max_parallel_workers_per_gather);
	if (workers <= 0)
		return;

	/* The planner's own reckoning of what the leader adds. */
	processes = workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
	reading.rows = clamp_row_est(reading.rows / processes);
	reading.run /= processes;
	path = make_path(&reading, NIL, KEY_ORDER_ANY, 0);
	path->parallel_aware = true;
	path->parallel_workers = workers;
	add_partial_path(rel, path);
}

static void
add_parameterized_path(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	ParamPathInfo *params = get_baserel_parampathinfo(root, rel, outer);
	const Access *access = rowscan_access(root, rel, params);
	Reading reading;

	if (list_difference_ptr(access->keys.used, scanrel_of(rel)->access.keys.used) == NIL)
		return;
	params->ppi_rows = Min(rows_returned(root, rel, access), rel->rows);
	reading = cost_reading(root, rel, access, outer, params->ppi_rows);
	add_path(rel, make_path(&reading, NIL, KEY_ORDER_ANY, 0));
}

void
rowscan_add_paths(PlannerInfo *root, RelOptInfo *rel)
{
	const ParamPathInfo *lateral = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	Reading reading = cost_reading(root, rel, rowscan_access(root, rel, lateral), rel->lateral_relids,
								   lateral != NULL ? lateral->ppi_rows : rel->rows);
	List *forward = pathkeys_of(&reading, KEY_ORDER_FORWARD);
	List *reverse = pathkeys_of(&reading, KEY_ORDER_REVERSE);
	ListCell *cell;

	/* Stored order is free, unless it takes a merge of buckets. */
	if (forward == NIL || buckets_of(&reading) > 1)
		add_path(rel, make_path(&reading, NIL, KEY_ORDER_ANY, 0));
	add_ordered_path(reading, forward, KEY_ORDER_FORWARD);
	add_ordered_path(reading, reverse, KEY_ORDER_REVERSE);
	add_distinct_path(reading, forward, KEY_ORDER_FORWARD);
	if (reverse != NIL)
		add_distinct_path(reading, reverse, KEY_ORDER_REVERSE);
	add_parallel_path(reading);
	foreach(cell, keyjoin_outer_sets(root, rel, &scanrel_of(rel)->columns))
		add_parameterized_path(root, rel, bms_union(lfirst(cell), rel->lateral_relids));
}

/* The plain scan that a path is, if each row that it reads is a row of the query's result; else NULL. */
static ForeignPath *
bare_scan(Path *path)
{
	const ScanRel *scanrel;

	if (IsA(path, ProjectionPath))
		path = ((ProjectionPath *) path)->subpath;
	if (!IsA(path, ForeignPath) || path->parent->reloptkind != RELOPT_BASEREL || path->param_info != NULL)
		return NULL;
	scanrel = scanrel_of(path->parent);
	if (scanrel == NULL || scanrel->access.local != NIL ||
		intVal(linitial(((ForeignPath *) path)->fdw_private)) != SCAN_ROWS)
		return NULL;
	return (ForeignPath *) path;
}

bool
rowscan_limit_can_go_down(const Query *query)
{
	if (!widecol_settings.enable_pushdown || query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		query->limitOption == LIMIT_OPTION_WITH_TIES)
		return false;

	/* PostgreSQL computes the rows that OFFSET skips. */
	return query->limitOffset == NULL || !contain_volatile_functions((Node *) query->targetList);
}

void
rowscan_add_limit_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, const FinalPathExtraData *extra)
{
	ListCell *cell;

	if (!extra->limit_needed || !rowscan_limit_can_go_down(root->parse))
		return;
	foreach(cell, input->pathlist)
	{
		Path *whole = lfirst(cell);
		const ForeignPath *scan = bare_scan(whole);
		ForeignPath *limited;

		if (scan == NULL)
			continue;
		limited = palloc(sizeof(ForeignPath));
		*limited = *scan;
		limited->path = *whole;
		limited->path.type = T_ForeignPath;
		limited->path.pathtype = T_ForeignScan;
		limited->path.parent = scan->path.parent;
		limited->path.parallel_safe &= output->consider_parallel;
		limited->fdw_private = path_private(rowscan_setting(scan->fdw_private, ROWSCAN_ORDER),
											rowscan_setting(scan->fdw_private, ROWSCAN_DISTINCT_PARTS), true, true);
		adjust_limit_rows_costs(&limited->path.rows, &limited->path.startup_cost, &limited->path.total_cost,
								extra->offset_est, extra->count_est);

		/* It saves a plan node, which the planner takes to be free. */
		limited->path.startup_cost *= 0.98;
		limited->path.total_cost *= 0.98;
		add_path(output, &limited->path);
	}
}
