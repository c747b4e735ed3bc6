/*
 * rowscan.c
 *		Hands a table's rows to the executor.
 *
 * A batch is taken in chunks.  Where the plan may stop early they start small
 * and grow, so that ten rows cost no filtering or decoding of a thousand.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fdw/cutoff.h"
#include "fdw/index.h"
#include "fdw/projection.h"
#include "fdw/rowscan.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"

#define FIRST_CHUNK 16
#define CHUNK_GROWTH 8
#define NO_LIMIT PG_INT64_MAX

typedef struct RowScan
{
	KeyReader *reader; /* first, for keyreader_parallel_routines() */

	/* What is left of the chunk: rows from "at" on, or with a filter or a cutoff, entries of "passed". */
	int left;
	int at;
	int step;
	Projection *projection;
	ReadCounters *counters;
	Filter *filter;
	uint16 *passed;
	Cutoff *cutoff;

	const WideTable *table;
	Scanner *scanner;
	Batch rest; /* what no chunk has taken yet */
	int first_chunk;
	int chunk;
	bool started;
	bool finished;

	/* The columns that are read only for rows which pass the executor's quals; or NULL. */
	Projection *late;
	Batch late_chunk;
	int late_rows;	   /* read from that chunk so far ... */
	int late_expected; /* ... and from the one before */

	int distinct_parts;
	int distinct_row; /* the one that was returned for its prefix, or -1 */

	ExprState *count_state;
	ExprState *offset_state;
	int64 wanted; /* rows still to return ... */
	int64 offset; /* ... after passing over these */
} RowScan;

static TupleTableSlot *execute_bare_scan(PlanState *node);
static TupleTableSlot *execute_late_scan(PlanState *node);

static List *
plan_private(const ForeignScanState *node, RowScanPrivate member)
{
	return list_nth(((ForeignScan *) node->ss.ps.plan)->fdw_private, member);
}

static List *
plan_exprs(const ForeignScanState *node, RowScanExprs member)
{
	return list_nth(((ForeignScan *) node->ss.ps.plan)->fdw_exprs, member);
}

static int
plan_setting(const ForeignScanState *node, RowScanSetting setting)
{
	return list_nth_int(plan_private(node, ROWSCAN_SETTINGS), setting);
}

static Oid
reading_user(const ForeignScanState *node)
{
	const ForeignScan *plan = (const ForeignScan *) node->ss.ps.plan;
#if PG_VERSION_NUM >= 160000
	Oid user = plan->checkAsUser;
#else
	Oid user = exec_rt_fetch(plan->scan.scanrelid, node->ss.ps.state)->checkAsUser;
#endif

	return OidIsValid(user) ? user : GetUserId();
}

/* NULL for a constant, which needs none. */
static ExprState *
state_of(Expr *expr, ForeignScanState *node)
{
	return expr == NULL || IsA(expr, Const) ? NULL : ExecInitExpr(expr, &node->ss.ps);
}

static NullableDatum
value_of(const Expr *expr, ExprState *state, ForeignScanState *node)
{
	NullableDatum value = {.isnull = true};

	if (state != NULL)
		value.value = ExecEvalExpr(state, node->ss.ps.ps_ExprContext, &value.isnull);
	else if (expr != NULL)
		value = (NullableDatum){((const Const *) expr)->constvalue, ((const Const *) expr)->constisnull};
	return value;
}

static void
narrow_map(Projection *projection, ForeignScanState *node, AttrNumber attnum)
{
	ListCell *map;
	ListCell *cell;

	forboth(map, plan_private(node, ROWSCAN_MAPS), cell, plan_exprs(node, ROWSCAN_QUALIFIERS))
	{
		NullableDatum qualifier;

		if (lfirst_int(map) != attnum)
			continue;
		qualifier = value_of(lfirst(cell), state_of(lfirst(cell), node), node);
		projection_narrow_map(projection, attnum, qualifier.isnull ? NULL : DatumGetTextPCopy(qualifier.value));
	}
}

/* Whether ExecScan() would have no recheck to do, and no system column to fill in. */
static bool
can_replace_exec_scan(const ForeignScanState *node)
{
	return node->ss.ps.state->es_epq_active == NULL && !((ForeignScan *) node->ss.ps.plan)->fsSystemCol;
}

/* The positions in the scan's tuple that the executor's quals read; NULL to read all before them. */
static Bitmapset *
early_positions(const ForeignScanState *node)
{
	Bitmapset *positions = NULL;
	ListCell *cell;

	if (node->ss.ps.qual == NULL || !can_replace_exec_scan(node))
		return NULL;
	foreach(cell, pull_var_clause((Node *) node->ss.ps.plan->qual, PVC_RECURSE_PLACEHOLDERS))
	{
		if (lfirst_node(Var, cell)->varattno <= 0)
			return NULL;
		positions = bms_add_member(positions, lfirst_node(Var, cell)->varattno - 1);
	}
	return positions;
}

static void
begin_projection(RowScan *scan, ForeignScanState *node, int eflags)
{
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	bool packed = ((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist != NIL;
	List *attnums = plan_private(node, ROWSCAN_ATTNUMS);
	Bitmapset *early = early_positions(node);
	ListCell *cell;

	scan->projection = projection_create(scan->table);
	foreach(cell, attnums)
	{
		AttrNumber attnum = (AttrNumber) lfirst_int(cell);
		int position = packed ? foreach_current_index(cell) : attnum - 1;
		Projection **projection = early == NULL || bms_is_member(position, early) ? &scan->projection : &scan->late;

		if (*projection == NULL)
			*projection = projection_create(scan->table);
		projection_add(*projection, attnum, position);
		if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
			narrow_map(*projection, node, attnum);
	}
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	RowScan *scan = palloc0(sizeof(RowScan));
	KeyOrder order = plan_setting(node, ROWSCAN_ORDER);
	List *filter = plan_private(node, ROWSCAN_FILTER);
	List *cutoff = plan_private(node, ROWSCAN_CUTOFF);
	List *limit = plan_exprs(node, ROWSCAN_LIMIT);

	node->fdw_state = scan;
	scan->table = widetable_get(node->ss.ss_currentRelation);
	if (OidIsValid(scan->table->index_of))
		index_check_read(scan->table, reading_user(node));
	scan->reader = keyreader_begin(scan->table, &node->ss.ps, plan_private(node, ROWSCAN_KEY_PROGRAM),
								   plan_exprs(node, ROWSCAN_KEY_VALUES), order);
	scan->counters = keyreader_counters(scan->reader);
	scan->step = order == KEY_ORDER_REVERSE ? -1 : 1;
	scan->distinct_parts = plan_setting(node, ROWSCAN_DISTINCT_PARTS);
	scan->first_chunk =
		plan_setting(node, ROWSCAN_STOPS_EARLY) || scan->distinct_parts > 0 ? FIRST_CHUNK : VECTOR_MAX_ROWS;
	if (filter != NIL)
		scan->filter = filter_begin(scan->table, filter, plan_exprs(node, ROWSCAN_FILTER_VALUES), &node->ss.ps);
	if (cutoff != NIL)
		scan->cutoff = cutoff_begin(scan->table, cutoff);
	if (filter != NIL || cutoff != NIL)
		scan->passed = palloc(sizeof(uint16) * VECTOR_MAX_ROWS);
	if (limit != NIL)
	{
		scan->count_state = state_of(linitial(limit), node);
		scan->offset_state = state_of(lsecond(limit), node);
	}
	begin_projection(scan, node, eflags);
	if (scan->late != NULL)
		node->ss.ps.ExecProcNode = execute_late_scan;
	else if (node->ss.ps.qual == NULL && node->ss.ps.ps_ProjInfo == NULL && can_replace_exec_scan(node))
		node->ss.ps.ExecProcNode = execute_bare_scan;
}

static void
compute_limit(RowScan *scan, ForeignScanState *node, List *limit)
{
	NullableDatum offset = value_of(lsecond(limit), scan->offset_state, node);
	NullableDatum count;

	scan->offset = offset.isnull ? 0 : DatumGetInt64(offset.value);
	if (scan->offset < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE), errmsg("OFFSET must not be negative")));
	count = value_of(linitial(limit), scan->count_state, node);
	scan->wanted = count.isnull ? NO_LIMIT : DatumGetInt64(count.value);
	if (scan->wanted < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE), errmsg("LIMIT must not be negative")));
}

static void
start(RowScan *scan, ForeignScanState *node)
{
	List *limit = plan_exprs(node, ROWSCAN_LIMIT);

	scan->wanted = NO_LIMIT;
	scan->offset = 0;
	scan->rest.count = 0;
	scan->distinct_row = -1;
	scan->chunk = scan->first_chunk;
	if (limit != NIL)
		compute_limit(scan, node, limit);
	if (scan->cutoff != NULL)
	{
		cutoff_start(scan->cutoff, (uint64) scan->wanted + (uint64) scan->offset);
		scan->wanted = NO_LIMIT;
		scan->offset = 0;
	}
	if (scan->cutoff != NULL || (scan->filter == NULL && scan->wanted < NO_LIMIT))
		scan->chunk = VECTOR_MAX_ROWS;
	scan->finished = false;
	scan->started = true;
}

static bool
bounds_exclude(RowScan *scan, const Batch *batch)
{
	return (scan->filter != NULL && filter_judge(scan->filter, scan->scanner, batch) == FILTER_NONE) ||
		   (scan->cutoff != NULL && cutoff_excludes(scan->cutoff, scan->scanner, batch));
}

static bool
next_batch(RowScan *scan)
{
	const Batch *batch;

	if (scan->distinct_row >= 0)
	{
		keyreader_skip_prefix(scan->reader, scan->distinct_row, scan->distinct_parts);
		scan->distinct_row = -1;
		scan->chunk = scan->first_chunk;
	}
	do
		batch = keyreader_next(scan->reader, &scan->scanner);
	while (batch != NULL && bounds_exclude(scan, batch));
	if (batch != NULL)
		scan->rest = *batch;
	return batch != NULL;
}

static Batch
cut_chunk(RowScan *scan)
{
	Batch chunk = scan->rest;

	if (chunk.count > scan->chunk)
	{
		chunk.first += scan->step < 0 ? chunk.count - scan->chunk : 0;
		chunk.count = scan->chunk;
		chunk.whole_block = scan->rest.whole_block = false;
	}
	scan->rest.first += scan->step > 0 ? chunk.count : 0;
	scan->rest.count -= chunk.count;
	if (chunk.count == scan->chunk)
		scan->chunk = Min(scan->chunk * CHUNK_GROWTH, VECTOR_MAX_ROWS);
	return chunk;
}

static inline int
row_at(const RowScan *scan, int at)
{
	return scan->passed != NULL ? scan->passed[at] : at;
}

static int
select_rows(RowScan *scan, const Batch *chunk)
{
	uint16 *rows = scan->passed;
	int first = chunk->first;
	int count = chunk->count;

	for (int i = 0; i < count; i++)
		rows[i] = (uint16) (first + i);
	if (scan->filter != NULL)
		count = filter_narrow(scan->filter, scan->scanner, chunk, rows, count);
	return scan->cutoff != NULL ? cutoff_narrow(scan->cutoff, scan->scanner, rows, count) : count;
}

static void
enter_chunk(RowScan *scan, const Batch *chunk)
{
	int first = scan->passed != NULL ? 0 : chunk->first;
	int skipped;

	scan->left = scan->passed != NULL ? select_rows(scan, chunk) : chunk->count;
	scan->at = scan->step > 0 ? first : first + scan->left - 1;
	if (scan->distinct_parts > 0 && scan->left > 0)
	{
		scan->left = 1;
		scan->distinct_row = row_at(scan, scan->at);
		scan->rest.count = 0;
	}
	skipped = (int) Min(scan->offset, scan->left);
	scan->offset -= skipped;
	scan->at += skipped * scan->step;
	scan->left = (int) Min(scan->left - skipped, scan->wanted);
	scan->wanted -= scan->left;

	/* Without a filter, a row is first looked at when it is returned. */
	scan->counters->rows_examined += scan->passed != NULL ? chunk->count : skipped;
}

static pg_noinline bool
next_chunk(RowScan *scan, ForeignScanState *node)
{
	Batch chunk;

	if (!scan->started)
		start(scan, node);
	do
	{
		scan->finished = scan->finished || scan->wanted == 0 || (scan->rest.count == 0 && !next_batch(scan));
		if (scan->finished)
			return false;
		chunk = cut_chunk(scan);
		enter_chunk(scan, &chunk);
	} while (scan->left == 0);
	projection_set_batch(scan->projection, scan->scanner, &chunk, scan->left);
	scan->late_chunk = chunk;
	scan->late_expected = scan->late_rows;
	scan->late_rows = 0;
	return true;
}

static inline TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	RowScan *scan = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	if (unlikely(scan->left == 0) && !next_chunk(scan, node))
		return ExecClearTuple(slot);

	/* Unless the plan above has made a tuple of the last row, there is nothing to clear. */
	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);
	projection_read(scan->projection, row_at(scan, scan->at), slot->tts_values, slot->tts_isnull);
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
	scan->counters->rows_examined += scan->passed == NULL;
	scan->at += scan->step;
	scan->left--;
	return slot;
}

/* Stands in for ExecScan() where that has nothing to check, recheck or project. */
static TupleTableSlot *
execute_bare_scan(PlanState *node)
{
	MemoryContext row_memory = node->ps_ExprContext->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	TupleTableSlot *slot;

	CHECK_FOR_INTERRUPTS();
	if (!row_memory->isReset || row_memory->firstchild != NULL)
		MemoryContextReset(row_memory);
	slot = iterate_scan((ForeignScanState *) node);
	MemoryContextSwitchTo(caller);
	return slot;
}

/* A chunk that turns out to have many such rows changes over to vectors. */
static void
read_late_columns(RowScan *scan, TupleTableSlot *slot)
{
	if (scan->late_rows == 0 || scan->late_rows == VECTOR_MIN_ROWS)
		projection_set_batch(scan->late, scan->scanner, &scan->late_chunk, Max(scan->late_rows, scan->late_expected));
	scan->late_rows++;
	projection_read(scan->late, row_at(scan, scan->at - scan->step), slot->tts_values, slot->tts_isnull);
}

/* Stands in for ExecScan(), so that a row which fails the quals costs only the columns that they name. */
static TupleTableSlot *
execute_late_scan(PlanState *node)
{
	ExprContext *econtext = node->ps_ExprContext;
	TupleTableSlot *slot;
	MemoryContext caller;

	for (;;)
	{
		slot = econtext->ecxt_scantuple = execute_bare_scan(node);
		if (TTS_EMPTY(slot))
			return node->ps_ProjInfo != NULL ? ExecClearTuple(node->ps_ResultTupleSlot) : slot;
		if (ExecQual(node->qual, econtext))
			break;
		InstrCountFiltered1(node, 1);
	}
	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	read_late_columns(((ForeignScanState *) node)->fdw_state, slot);
	MemoryContextSwitchTo(caller);
	return node->ps_ProjInfo != NULL ? ExecProject(node->ps_ProjInfo) : slot;
}

Scanner *
rowscan_last_row(PlanState *node, int *row)
{
	const ForeignScanState *foreign = (const ForeignScanState *) node;
	const RowScan *scan;

	if (!IsA(node, ForeignScanState) || foreign->fdwroutine->BeginForeignScan != begin_scan)
		return NULL;
	scan = foreign->fdw_state;
	*row = row_at(scan, scan->at - scan->step);
	return scan->scanner;
}

static void
restart_scan(ForeignScanState *node)
{
	RowScan *scan = node->fdw_state;

	keyreader_rescan(scan->reader);
	if (scan->filter != NULL)
		filter_rescan(scan->filter);
	scan->left = 0;
	scan->started = false;
}

static void
end_scan(ForeignScanState *node)
{
	keyreader_end(((RowScan *) node->fdw_state)->reader);
}

static void
explain_count(const char *label, Node *expr, ExplainState *es)
{
	const Const *constant = (const Const *) expr;

	if (expr != NULL && !IsA(expr, Const))
		ExplainPropertyText(label, explain_value(expr), es);
	else if (expr != NULL && !constant->constisnull)
		ExplainPropertyInteger(label, NULL, DatumGetInt64(constant->constvalue), es);
}

static Bitmapset *
attrs_read(ForeignScanState *node)
{
	List *filter = plan_private(node, ROWSCAN_FILTER);
	Bitmapset *attrs = NULL;
	ListCell *cell;

	foreach(cell, plan_private(node, ROWSCAN_ATTNUMS))
		attrs = bms_add_member(attrs, lfirst_int(cell));
	foreach(cell, filter != NIL ? pull_var_clause(filter_condition(filter), 0) : NIL)
		attrs = bms_add_member(attrs, lfirst_node(Var, cell)->varattno);
	return attrs;
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	RowScan *scan = node->fdw_state;
	KeyOrder order = plan_setting(node, ROWSCAN_ORDER);
	List *limit = plan_exprs(node, ROWSCAN_LIMIT);
	List *qualifiers = NIL;
	ListCell *cell;

	keyreader_explain(scan->reader, es);
	scan_explain_families(scan->table, attrs_read(node), es);
	foreach(cell, plan_exprs(node, ROWSCAN_QUALIFIERS))
		qualifiers = lappend(qualifiers, explain_value(lfirst(cell)));
	if (qualifiers != NIL)
		ExplainPropertyList("Qualifiers", qualifiers, es);
	if (scan->filter != NULL)
		filter_explain(plan_private(node, ROWSCAN_FILTER), node, es);
	if (order != KEY_ORDER_ANY)
		ExplainPropertyText("Order", order == KEY_ORDER_REVERSE ? "reverse" : "forward", es);
	if (scan->distinct_parts > 0)
		keyreader_explain_parts(scan->reader, "Distinct Prefix", scan->distinct_parts, es);
	if (scan->cutoff != NULL)
		cutoff_explain(plan_private(node, ROWSCAN_CUTOFF), scan->table, es);
	else if (limit != NIL)
	{
		explain_count("Limit", linitial(limit), es);
		explain_count("Offset", lsecond(limit), es);
	}
	keyreader_explain_counters(scan->reader, NULL, es);
}

void
rowscan_routines(FdwRoutine *routine)
{
	routine->GetForeignPlan = rowscan_make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
	keyreader_parallel_routines(routine);
}
