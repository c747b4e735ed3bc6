/*
 * aggregate.c
 *		Runs an aggregate scan.
 */
#include "postgres.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "executor/executor.h"
#include "fdw/aggregate.h"
#include "fdw/aggregate_groups.h"
#include "fdw/filter.h"
#include "fdw/scan.h"
#include "fdw/timegrain.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

typedef struct Call
{
	Accumulator accumulator;
	Filter *filter; /* or NULL */
} Call;

typedef struct AggregateScan
{
	KeyReader *reader; /* first, for keyreader_parallel_routines() */
	const WideTable *table;
	Filter *filter; /* or NULL */
	bool is_grouped;
	int ncolumns;
	int ncalls;
	Call *calls;
	Groups *groups;
	MemoryContext group_context;
	bool exhausted;
} AggregateScan;

/* The rows of a batch that pass the scan's filter.  If all do, they are listed only on demand. */
typedef struct Selection
{
	Scanner *scanner;
	const Batch *batch;
	int count;
	bool listed;
	uint16 rows[VECTOR_MAX_ROWS];

	/* Their groups: one for all, or else one for each run of rows, or else one for each row. */
	AggregateState *one;
	AggregateState *const *by_row;
	int nruns;
	uint16 run_firsts[MAX_RUNS];
} Selection;

static void *
private_member(ForeignScanState *node, AggregatePrivate member)
{
	return list_nth(((ForeignScan *) node->ss.ps.plan)->fdw_private, member);
}

static Filter *
begin_filter(const AggregateScan *scan, ForeignScanState *node, List *filter)
{
	List *exprs = lsecond(((ForeignScan *) node->ss.ps.plan)->fdw_exprs);

	return filter != NIL ? filter_begin(scan->table, filter, exprs, &node->ss.ps) : NULL;
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	AggregateScan *scan = palloc0(sizeof(AggregateScan));
	List *calls = private_member(node, AGGREGATE_CALLS);
	List *attnums = private_member(node, AGGREGATE_GROUP_ATTNUMS);

	node->fdw_state = scan;
	scan->table = widetable_get(ExecOpenScanRelation(node->ss.ps.state, bms_next_member(plan->fs_relids, -1), eflags));
	scan->reader = keyreader_begin(scan->table, &node->ss.ps, private_member(node, AGGREGATE_KEY_PROGRAM),
								   linitial(plan->fdw_exprs), KEY_ORDER_ANY);
	scan->filter = begin_filter(scan, node, private_member(node, AGGREGATE_FILTER));
	scan->is_grouped = boolVal(private_member(node, AGGREGATE_IS_GROUPED));
	scan->group_context = AllocSetContextCreate(CurrentMemoryContext, "widecol groups", ALLOCSET_SMALL_MINSIZE,
												ALLOCSET_SMALL_INITSIZE, ALLOCSET_DEFAULT_INITSIZE);
	scan->ncolumns = list_length(attnums);
	scan->ncalls = list_length(calls);
	scan->groups = groups_create(scan->table, attnums, private_member(node, AGGREGATE_GROUP_GRAINS), scan->ncalls,
								 scan->group_context);
	scan->calls = palloc0(scan->ncalls * sizeof(Call));
	for (int i = 0; i < scan->ncalls; i++)
	{
		List *call = list_nth(calls, i);

		accumulator_init(&scan->calls[i].accumulator, scan->table, linitial(call), scan->group_context);
		scan->calls[i].filter = begin_filter(scan, node, lsecond(call));
	}
}

static const uint16 *
list_rows(Selection *selection)
{
	int first = selection->batch->first;
	int count = selection->count;

	if (!selection->listed)
		for (int i = 0; i < count; i++)
			selection->rows[i] = (uint16) (first + i);
	selection->listed = true;
	return selection->rows;
}

static void
add_runs(Accumulator *accumulator, int index, const Selection *selection, const uint16 *rows, int nrows)
{
	int done = 0;

	for (int run = 0; run < selection->nruns; run++)
	{
		AggregateState *states = selection->by_row[selection->run_firsts[run]];
		int stop = run + 1 < selection->nruns ? rows_below(rows, done, nrows, selection->run_firsts[run + 1]) : nrows;

		accumulator_add_rows(accumulator, &states[index], selection->scanner, rows + done, stop - done);
		done = stop;
	}
}

static void
add_to_call(Call *call, int index, Selection *selection)
{
	AggregateState *one = selection->one;
	Scanner *scanner = selection->scanner;
	const Batch *batch = selection->batch;
	FilterVerdict verdict = call->filter != NULL ? filter_judge(call->filter, scanner, batch) : FILTER_ALL;
	uint16 narrowed[VECTOR_MAX_ROWS];
	const uint16 *rows;
	int nrows = selection->count;

	if (verdict == FILTER_NONE)
		return;
	if (one != NULL && verdict == FILTER_ALL && nrows == batch->count &&
		accumulator_add_batch(&call->accumulator, &one[index], scanner, batch))
		return;
	rows = list_rows(selection);
	if (verdict == FILTER_SOME)
	{
		memcpy(narrowed, rows, nrows * sizeof(uint16));
		nrows = filter_narrow(call->filter, scanner, batch, narrowed, nrows);
		rows = narrowed;
	}
	if (one != NULL)
		accumulator_add_rows(&call->accumulator, &one[index], scanner, rows, nrows);
	else if (selection->nruns > 0)
		add_runs(&call->accumulator, index, selection, rows, nrows);
	else
		accumulator_add_grouped(&call->accumulator, selection->by_row, index, scanner, rows, nrows);
}

static void
find_groups(Groups *groups, Selection *selection)
{
	Scanner *scanner = selection->scanner;
	const uint16 *rows;

	selection->one = groups_find_for_batch(groups, scanner, selection->batch);
	if (selection->one != NULL)
		return;
	rows = list_rows(selection);
	groups_load(groups, scanner, rows, selection->count);
	selection->nruns = groups_find_runs(groups, rows, selection->count, selection->run_firsts);
	if (selection->nruns > 0)
		selection->by_row = groups_find_for_rows(groups, selection->run_firsts, selection->nruns);
	else
		selection->by_row = groups_find_for_rows(groups, rows, selection->count);
}

static void
add_batch(AggregateScan *scan, Selection *selection)
{
	Scanner *scanner = selection->scanner;
	const Batch *batch = selection->batch;
	FilterVerdict verdict = scan->filter != NULL ? filter_judge(scan->filter, scanner, batch) : FILTER_ALL;

	if (verdict == FILTER_NONE)
		return;
	keyreader_counters(scan->reader)->rows_examined += batch->count;
	selection->listed = verdict == FILTER_SOME;
	selection->count = selection->listed ? filter_select(scan->filter, scanner, batch, selection->rows) : batch->count;
	if (selection->count == 0)
		return;
	find_groups(scan->groups, selection);
	for (int i = 0; i < scan->ncalls; i++)
		add_to_call(&scan->calls[i], i, selection);
}

static void
forget_groups(AggregateScan *scan)
{
	MemoryContextReset(scan->group_context);
	groups_forget(scan->groups);
}

/* Reads until the rows end or the groups are many.  Their hash table doubles, so half of work_mem is many. */
static void
fill_groups(AggregateScan *scan, ExprContext *scratch)
{
	Selection selection;

	forget_groups(scan);
	if (!scan->is_grouped)
		groups_find_for_batch(scan->groups, NULL, NULL);
	while ((selection.batch = keyreader_next(scan->reader, &selection.scanner)) != NULL)
	{
		add_batch(scan, &selection);
		ResetExprContext(scratch);
		if (scan->ncolumns > 0 && MemoryContextMemAllocated(scan->group_context, false) > (Size) work_mem * 1024 / 2)
			return;
	}
	scan->exhausted = true;
}

/* The executor calls this in the per-tuple memory context. */
static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	AggregateScan *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	AggregateState *states;

	while ((states = groups_take(scan->groups, slot->tts_values, slot->tts_isnull)) == NULL)
	{
		if (scan->exhausted)
			return slot;
		fill_groups(scan, node->ss.ps.ps_ExprContext);
	}
	for (int i = 0; i < scan->ncalls; i++)
		slot->tts_values[scan->ncolumns + i] =
			accumulator_result(&scan->calls[i].accumulator, &states[i], &slot->tts_isnull[scan->ncolumns + i]);
	return ExecStoreVirtualTuple(slot);
}

static void
rescan(ForeignScanState *node)
{
	AggregateScan *scan = node->fdw_state;

	keyreader_rescan(scan->reader);
	if (scan->filter != NULL)
		filter_rescan(scan->filter);
	for (int i = 0; i < scan->ncalls; i++)
		if (scan->calls[i].filter != NULL)
			filter_rescan(scan->calls[i].filter);
	forget_groups(scan);
	scan->exhausted = false;
}

static void
end_scan(ForeignScanState *node)
{
	keyreader_end(((AggregateScan *) node->fdw_state)->reader);
}

/* The attnums that the plan's outputs and filter name. */
static Bitmapset *
attrs_read(ForeignScanState *node)
{
	List *filter = private_member(node, AGGREGATE_FILTER);
	List *exprs =
		list_make2(((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist, filter ? filter_condition(filter) : NULL);
	Bitmapset *attrs = NULL;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) exprs, PVC_RECURSE_AGGREGATES))
		attrs = bms_add_member(attrs, lfirst_node(Var, cell)->varattno);
	return attrs;
}

static void
explain_outputs(ForeignScanState *node, ExplainState *es)
{
	List *columns = NIL;
	List *calls = NIL;
	ListCell *cell;

	foreach(cell, ((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist)
	{
		Node *expr = (Node *) copyObject(lfirst_node(TargetEntry, cell)->expr);

		if (IsA(expr, Aggref))
		{
			((Aggref *) expr)->aggsplit = AGGSPLIT_SIMPLE;
			calls = lappend(calls, filter_deparse(expr, node, es));
		}
		else
		{
			TimeGrain grain = list_nth_int(private_member(node, AGGREGATE_GROUP_GRAINS), list_length(columns));
			char *name = filter_deparse(expr, node, es);

			columns = lappend(columns, grain == GRAIN_EXACT ? name : psprintf("%s by %s", name, timegrain_name(grain)));
		}
	}
	if (columns != NIL)
		ExplainPropertyList("Group Key", columns, es);
	if (calls != NIL)
		ExplainPropertyList("Aggregates", calls, es);
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	AggregateScan *scan = node->fdw_state;

	ExplainPropertyText("Relation", get_rel_name(scan->table->relid), es);
	keyreader_explain(scan->reader, es);
	scan_explain_families(scan->table, attrs_read(node), es);
	if (scan->filter != NULL)
		filter_explain(private_member(node, AGGREGATE_FILTER), node, es);
	explain_outputs(node, es);
	keyreader_explain_counters(scan->reader, NULL, es);
}

void
aggregate_routines(FdwRoutine *routine)
{
	aggregate_plan_routines(routine);
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
	keyreader_parallel_routines(routine);
}
