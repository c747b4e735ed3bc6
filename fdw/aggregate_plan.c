/*
 * aggregate_plan.c
 *		Offers the planner aggregate scans: whole, partial and parallel.
 */
#include "postgres.h"

#include "fdw/aggregate.h"
#include "fdw/aggregate_state.h"
#include "fdw/filter.h"
#include "fdw/scan.h"
#include "fdw/timegrain.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "storage/settings.h"
#include "utils/selfuncs.h"

/* What a row costs, as shares of cpu_operator_cost. */
#define COST_FROM_BOUNDS 0.01
#define COST_FROM_VECTOR 0.1
#define COST_FROM_DATUM 1.0

#define PULL_OUTPUTS (PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS)

/* A scan that gives the columns and aggregates which some expressions are made of. */
typedef struct Offer
{
	RelOptInfo *input;
	const ScanRel *scanrel;
	bool is_grouped;
	List *columns; /* Vars ... */
	List *grains;  /* ... and the TimeGrain that is needed of each */
	List *calls;   /* Aggrefs ... */
	List *plans;   /* ... and their accumulator_plan()s */
} Offer;

/* The members of a path's fdw_private. */
typedef enum PathPrivate
{
	PATH_SCAN_KIND,
	PATH_PLAN_PRIVATE,
	PATH_EXPRS,
	PATH_OUTPUTS,
	PATH_HAVING
} PathPrivate;

/* Under EvalPlanQual, older minor releases take a scan of no one relation for a join, and never run it. */
static bool
may_be_rechecked(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
	{
		const Query *query = root->parse;

		if (query->rowMarks != NIL || query->hasModifyingCTE ||
			(query->commandType != CMD_SELECT && query->commandType != CMD_INSERT))
			return true;
	}
	return false;
}

/* Whether the planner can take min() and max() from the ends of an order, and so read a single row. */
static bool
reads_ends_only(const RelOptInfo *output)
{
	ListCell *cell;

	foreach(cell, output->pathlist)
		if (IsA(lfirst(cell), MinMaxAggPath))
			return true;
	return false;
}

/* Whether the store decides all of the relation's quals. */
static bool
reads_exact_rows(const RelOptInfo *input, const ScanRel *scanrel)
{
	return scanrel->access.local == NIL && extract_actual_clauses(input->baserestrictinfo, true) == NIL &&
		   bms_is_empty(input->lateral_relids);
}

static bool
add_column(Offer *offer, Expr *expr)
{
	const WideTable *table = offer->scanrel->columns.table;
	AttrNumber attnum;
	Const *qualifier;
	Operand operand;

	if (!IsA(expr, Var) || !operand_match(table, offer->input->relid, expr, &attnum, &qualifier))
		return false;
	operand_init(&operand, table, attnum, qualifier);
	offer->columns = list_append_unique(offer->columns, expr);
	return operand.slot >= 0;
}

static bool
add_call(Offer *offer, Aggref *call)
{
	const WideTable *table = offer->scanrel->columns.table;
	List *plan;

	if (list_member(offer->calls, call))
		return true;
	plan = accumulator_plan(table, offer->input->relid, call);
	offer->calls = lappend(offer->calls, call);
	offer->plans = lappend(offer->plans, plan);
	return plan != NIL &&
		   (call->aggfilter == NULL || filter_accepts_clause(table, offer->input->relid, call->aggfilter));
}

static bool
add_outputs(Offer *offer, List *exprs)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) exprs, PULL_OUTPUTS))
		if (!(IsA(lfirst(cell), Aggref) ? add_call(offer, lfirst(cell)) : add_column(offer, lfirst(cell))))
			return false;
	return true;
}

static List *
plan_filter(const Offer *offer, List *clauses, List **exprs)
{
	return clauses != NIL ? filter_plan(offer->scanrel->columns.table, offer->input->relid, clauses, exprs) : NIL;
}

static List *
path_private(const Offer *offer, List *having)
{
	const Access *access = &offer->scanrel->access;
	List *exprs = NIL;
	List *filter = plan_filter(offer, extract_actual_clauses(access->filtered, false), &exprs);
	List *attnums = NIL;
	List *calls = NIL;
	List *plan;
	ListCell *cell;

	foreach(cell, offer->columns)
		attnums = lappend_int(attnums, lfirst_node(Var, cell)->varattno);
	foreach(cell, offer->calls)
	{
		List *own = plan_filter(offer, make_ands_implicit(lfirst_node(Aggref, cell)->aggfilter), &exprs);

		calls = lappend(calls, list_make2(list_nth(offer->plans, foreach_current_index(cell)), own));
	}
	plan =
		list_make5(makeInteger(SCAN_AGGREGATE), access->keys.program, filter, makeBoolean(offer->is_grouped), attnums);
	plan = lappend(lappend(plan, offer->grains), calls);
	return list_make5(makeInteger(SCAN_AGGREGATE), plan, list_make2(access->keys.exprs, exprs),
					  list_concat_copy(offer->columns, offer->calls), having);
}

static bool
needs_only_bounds(const Offer *offer)
{
	ListCell *call;
	ListCell *plan;

	forboth(call, offer->calls, plan, offer->plans)
		if (lfirst_node(Aggref, call)->aggfilter != NULL || !accumulator_uses_bounds(lfirst(plan)))
			return false;
	return offer->scanrel->access.filtered == NIL && offer->columns == NIL;
}

static Cost
cost_of_rows(const Offer *offer)
{
	const Access *access = &offer->scanrel->access;
	const KeyEstimate *estimate = &access->estimate;
	double share = list_length(offer->columns) * COST_FROM_VECTOR;
	ListCell *call;
	ListCell *plan;

	if (needs_only_bounds(offer))
		return estimate->run_cost - estimate->block_cost + cpu_operator_cost * estimate->rows * COST_FROM_BOUNDS;
	forboth(call, offer->calls, plan, offer->plans)
	{
		share += lfirst_node(Aggref, call)->aggfilter != NULL ? FILTER_COST : 0;
		share += accumulator_uses_calls(lfirst(plan)) ? COST_FROM_DATUM : COST_FROM_VECTOR;
	}
	return estimate->run_cost + cpu_operator_cost * (offer->input->rows * share +
													 estimate->rows * list_length(access->filtered) * FILTER_COST);
}

/* The most groups that there can be, given the spans of the times that are grouped by a grain. */
static double
most_groups(PlannerInfo *root, const Offer *offer, double input_rows)
{
	List *others = NIL;
	double groups = 1;
	ListCell *column;
	ListCell *grain;

	forboth(column, offer->columns, grain, offer->grains)
	{
		if (lfirst_int(grain) == GRAIN_EXACT)
			others = lappend(others, lfirst(column));
		else
			groups *= timegrain_count(root, lfirst(column), lfirst_int(grain));
	}
	if (list_length(others) == list_length(offer->columns))
		return input_rows;
	return clamp_row_est(groups * estimate_num_groups(root, others, input_rows, NULL, NULL));
}

/*
 * An expression such as upper() is mostly there because its column has too
 * many values, so without statistics that column is taken to be unique.
 */
static double
estimate_output_rows(PlannerInfo *root, const Offer *offer, const PathTarget *target, double input_rows)
{
	EstimationInfo info;
	double rows;
	double most;

	if (offer->columns == NIL)
		return 1;
	rows = estimate_num_groups(root, offer->columns, input_rows, NULL, &info);
	if ((info.flags & SELFLAG_USED_DEFAULT) && list_difference(offer->columns, target->exprs) != NIL)
		rows = input_rows;
	most = most_groups(root, offer, input_rows);
	return Min(rows, most);
}

/* With "parallel", a path that shares the rows out as that one does. */
static Path *
create_scan_path(PlannerInfo *root, const Offer *offer, RelOptInfo *output, PathTarget *target, List *having,
				 const Path *parallel)
{
	double input_rows = parallel != NULL ? parallel->rows : offer->input->rows;
	double rows = estimate_output_rows(root, offer, target, input_rows);
	double share = parallel != NULL ? 1.0 / (parallel->parallel_workers + 0.5) : 1;
	Cost startup = offer->scanrel->access.estimate.startup_cost + target->cost.startup + cost_of_rows(offer) * share;
	Cost total = startup + rows * (cpu_tuple_cost + target->cost.per_tuple);
	Path *path = (Path *) create_foreign_upper_path(root, output, target, rows,
#if PG_VERSION_NUM >= 180000
													0,
#endif
													startup, total, NIL, NULL,
#if PG_VERSION_NUM >= 170000
													NIL,
#endif
													path_private(offer, having));

	path->parallel_aware = parallel != NULL;
	path->parallel_workers = parallel != NULL ? parallel->parallel_workers : 0;
	return path;
}

static List *
group_clause(const PlannerInfo *root)
{
#if PG_VERSION_NUM >= 160000
	return root->processed_groupClause;
#else
	return root->parse->groupClause;
#endif
}

/* All of them, also those that group_clause() leaves out as redundant. */
static List *
group_exprs(const PlannerInfo *root, const GroupPathExtraData *extra)
{
	return get_sortgrouplist_exprs(root->parse->groupClause, extra->targetList);
}

/* What a Finalize Aggregate needs from below to give "target" and check "having". */
static PathTarget *
partial_target(PlannerInfo *root, const PathTarget *target, Node *having)
{
	PathTarget *partial = create_empty_pathtarget();
	List *others = list_make1(having);
	ListCell *cell;

	foreach(cell, target->exprs)
	{
		Index ref = get_pathtarget_sortgroupref(target, foreach_current_index(cell));

		if (ref != 0 && get_sortgroupref_clause_noerr(ref, group_clause(root)) != NULL)
			add_column_to_pathtarget(partial, lfirst(cell), ref);
		else
			others = lappend(others, lfirst(cell));
	}
	foreach(cell, pull_var_clause((Node *) others, PULL_OUTPUTS))
	{
		Expr *expr = copyObject(lfirst(cell));

		if (IsA(expr, Aggref))
			mark_partial_aggref((Aggref *) expr, AGGSPLIT_INITIAL_SERIAL);
		add_new_column_to_pathtarget(partial, expr);
	}
	return set_pathtarget_cost_width(root, partial);
}

/* The scan evaluates a grouping expression once for many rows.  The plan above sees a column only through those. */
static bool
add_partial_outputs(Offer *offer, const PathTarget *target, List *grouped_by)
{
	Node *exprs = (Node *) target->exprs;
	ListCell *cell;

	if (contain_volatile_functions(exprs) || contain_subplans(exprs) || expression_returns_set(exprs) ||
		!add_outputs(offer, target->exprs))
		return false;
	foreach(cell, offer->columns)
		offer->grains = lappend_int(offer->grains, timegrain_needed(grouped_by, lfirst(cell)));
	return true;
}

static void
add_grouped_paths(PlannerInfo *root, Offer *offer, RelOptInfo *output, const GroupPathExtraData *extra)
{
	PathTarget *target = partial_target(root, output->reltarget, extra->havingQual);
	List *clause = group_clause(root);
	AggClauseCosts costs = {0};
	double groups;
	Path *scan;

	if (!(extra->flags & GROUPING_CAN_PARTIAL_AGG) || !add_partial_outputs(offer, target, group_exprs(root, extra)))
		return;
	scan = create_scan_path(root, offer, output, target, NIL, NULL);
	groups =
		estimate_num_groups(root, get_sortgrouplist_exprs(clause, extra->targetList), offer->input->rows, NULL, NULL);
	groups = Min(groups, scan->rows);
	get_agg_clause_costs(root, AGGSPLIT_FINAL_DESERIAL, &costs);
	if (extra->flags & GROUPING_CAN_USE_HASH)
		add_path(output,
				 (Path *) create_agg_path(root, output, scan, output->reltarget, AGG_HASHED, AGGSPLIT_FINAL_DESERIAL,
										  clause, (List *) extra->havingQual, &costs, groups));
	if (!(extra->flags & GROUPING_CAN_USE_SORT))
		return;
	if (root->group_pathkeys != NIL)
		scan = (Path *) create_sort_path(root, output, scan, root->group_pathkeys, -1);
	add_path(output,
			 (Path *) create_agg_path(root, output, scan, output->reltarget, AGG_SORTED, AGGSPLIT_FINAL_DESERIAL,
									  clause, (List *) extra->havingQual, &costs, groups));
}

/* DISTINCT is a GROUP BY without aggregates.  Where it is of a key prefix, the plain scan can skip instead. */
static void
add_distinct_path(PlannerInfo *root, Offer *offer, RelOptInfo *output)
{
#if PG_VERSION_NUM >= 160000
	List *clause = root->processed_distinctClause;
#else
	List *clause = root->parse->distinctClause;
#endif
	PathTarget *target = offer->input->cheapest_total_path->pathtarget;
	int nparts = keyorder_prefix_holding(root, offer->input, &offer->scanrel->columns, root->distinct_pathkeys);
	double groups;
	Path *scan;

	if (clause == NIL || root->parse->hasDistinctOn || root->parse->hasTargetSRFs || !grouping_is_hashable(clause) ||
		!add_partial_outputs(offer, target, target->exprs))
		return;
	if (nparts > 0 && nparts < offer->scanrel->columns.table->schema->nkeys)
		return;
	scan = create_scan_path(root, offer, output, target, NIL, NULL);
	groups = estimate_num_groups(root, target->exprs, offer->input->rows, NULL, NULL);
	add_path(output, (Path *) create_agg_path(root, output, scan, target, AGG_HASHED, AGGSPLIT_SIMPLE, clause, NIL,
											  NULL, Min(groups, scan->rows)));
}

static void
add_plain_path(PlannerInfo *root, Offer *offer, RelOptInfo *output, List *having)
{
	if (add_outputs(offer, list_make2(output->reltarget->exprs, having)))
		add_path(output, create_scan_path(root, offer, output, output->reltarget, having, NULL));
}

/* The planner puts these beneath a Gather, or an Append of partitions, and finalizes them itself. */
static void
add_partial_paths(PlannerInfo *root, Offer *offer, RelOptInfo *output, const GroupPathExtraData *extra)
{
	List *parallel = offer->input->partial_pathlist;

	if (!add_partial_outputs(offer, output->reltarget, group_exprs(root, extra)))
		return;
	if (extra->patype == PARTITIONWISE_AGGREGATE_PARTIAL)
		add_path(output, create_scan_path(root, offer, output, output->reltarget, NIL, NULL));
	if (output->consider_parallel && parallel != NIL)
		add_partial_path(output, create_scan_path(root, offer, output, output->reltarget, NIL, linitial(parallel)));
}

static void
get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	Offer offer = {.input = input, .is_grouped = stage == UPPERREL_DISTINCT || root->parse->groupClause != NIL};

	if (stage != UPPERREL_GROUP_AGG && stage != UPPERREL_PARTIAL_GROUP_AGG && stage != UPPERREL_DISTINCT)
		return;
	if (!widecol_settings.enable_pushdown || root->parse->groupingSets != NIL || reads_ends_only(output) ||
		may_be_rechecked(root) || IS_DUMMY_REL(input))
		return;
	offer.scanrel = scanrel_of(input);
	if (offer.scanrel == NULL || !reads_exact_rows(input, offer.scanrel))
		return;
	if (stage == UPPERREL_DISTINCT)
		add_distinct_path(root, &offer, output);
	else if (stage == UPPERREL_PARTIAL_GROUP_AGG)
		add_partial_paths(root, &offer, output, extra);
	else if (root->parse->groupClause != NIL)
		add_grouped_paths(root, &offer, output, extra);
	else
		add_plain_path(root, &offer, output, (List *) ((GroupPathExtraData *) extra)->havingQual);
}

static ForeignScan *
get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	List *private = path->fdw_private;

	return make_foreignscan(tlist, list_nth(private, PATH_HAVING), 0, list_nth(private, PATH_EXPRS),
							list_nth(private, PATH_PLAN_PRIVATE),
							add_to_flat_tlist(NIL, list_nth(private, PATH_OUTPUTS)), NIL, NULL);
}

void
aggregate_plan_routines(FdwRoutine *routine)
{
	routine->GetForeignUpperPaths = get_upper_paths;
	routine->GetForeignPlan = get_plan;
}
