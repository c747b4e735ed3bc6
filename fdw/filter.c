/*
 * filter.c
 *		Runs the steps of a storage filter over a batch.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fdw/filter_match.h"
#include "miscadmin.h"
#include "utils/memutils.h"

typedef struct Step
{
	StepKind kind;
	List *children;
	Expr *expr;
	ExprState *state; /* of "expr", unless that is a constant */
	bool bound;		  /* "expr" has been evaluated for this scan */
	bool wanted;	  /* of a STEP_CONSTANT, which ... */
	bool passes;	  /* ... then passes all rows or none */
	Matcher *matcher;
	int64 rows_seen; /* as a child of an AND */
	int64 rows_dropped;
} Step;

/* A step's yield is trusted after so many rows. */
#define ROWS_TO_LEARN_FROM 256

struct Filter
{
	Step *top;
	List *variable_steps;
	ExprContext *values; /* its per-tuple memory holds what variable steps are bound to */
	MemoryContext context;
	MemoryContext scratch;
};

static Step *
begin_step(Filter *filter, const WideTable *table, List *plan, List *exprs, PlanState *parent)
{
	Step *step = palloc0(sizeof(Step));
	int position = step_field(plan, FIELD_EXPR);
	ListCell *cell;

	check_stack_depth();
	step->kind = step_field(plan, FIELD_KIND);
	step->wanted = step_field(plan, FIELD_OUTCOME);
	step->expr = position >= 0 ? list_nth(exprs, position) : NULL;
	step->bound = step->expr == NULL;
	if (step->expr != NULL && !IsA(step->expr, Const))
	{
		step->state = ExecInitExpr(step->expr, parent);
		filter->variable_steps = lappend(filter->variable_steps, step);
	}
	if (step->kind == STEP_MATCH)
		step->matcher = matcher_create(table, plan, filter->scratch);
	else
		for_each_from(cell, plan, 1)
			step->children = lappend(step->children, begin_step(filter, table, lfirst(cell), exprs, parent));
	return step;
}

Filter *
filter_begin(const WideTable *table, List *plan, List *exprs, PlanState *parent)
{
	Filter *filter = palloc0(sizeof(Filter));

	filter->context = CurrentMemoryContext;
	filter->scratch = AllocSetContextCreate(CurrentMemoryContext, "widecol filter", ALLOCSET_DEFAULT_SIZES);
	filter->top = begin_step(filter, table, linitial(plan), exprs, parent);
	if (filter->variable_steps != NIL)
		filter->values = CreateExprContext(parent->state);
	return filter;
}

void
filter_rescan(Filter *filter)
{
	ListCell *cell;

	foreach(cell, filter->variable_steps)
		((Step *) lfirst(cell))->bound = false;
	if (filter->values != NULL)
		ResetExprContext(filter->values);
}

/*
 * Waits until a step is reached, as the executor would: an earlier one may be
 * there to keep its expression from failing.
 */
static void
bind_step(Filter *filter, Step *step)
{
	MemoryContext caller =
		MemoryContextSwitchTo(step->state != NULL ? filter->values->ecxt_per_tuple_memory : filter->context);
	Datum value;
	bool isnull;

	if (step->state != NULL)
		value = ExecEvalExpr(step->state, filter->values, &isnull);
	else
	{
		value = ((Const *) step->expr)->constvalue;
		isnull = ((Const *) step->expr)->constisnull;
	}
	if (step->kind == STEP_CONSTANT)
		step->passes = !isnull && DatumGetBool(value) == step->wanted;
	else
		matcher_bind(step->matcher, value, isnull);
	step->bound = true;
	MemoryContextSwitchTo(caller);
}

/* "reached" says that the executor too would get to this step for some row. */
static FilterVerdict
judge_step(Filter *filter, Step *step, Scanner *scanner, const Batch *batch, bool reached)
{
	FilterVerdict decisive = step->kind == STEP_AND ? FILTER_NONE : FILTER_ALL;
	FilterVerdict verdict = step->kind == STEP_AND ? FILTER_ALL : FILTER_NONE;
	ListCell *cell;

	if (unlikely(!step->bound))
	{
		if (!reached && !IsA(step->expr, Const) && !IsA(step->expr, Param))
			return FILTER_SOME;
		bind_step(filter, step);
	}
	if (step->kind == STEP_MATCH)
		return matcher_judge(step->matcher, scanner, batch);
	if (step->kind == STEP_CONSTANT)
		return step->passes ? FILTER_ALL : FILTER_NONE;
	check_stack_depth();
	foreach(cell, step->children)
	{
		FilterVerdict own = judge_step(filter, lfirst(cell), scanner, batch, reached && verdict != FILTER_SOME);

		if (own == decisive)
			return own;
		if (own == FILTER_SOME)
			verdict = own;
	}
	return verdict;
}

FilterVerdict
filter_judge(Filter *filter, Scanner *scanner, const Batch *batch)
{
	return judge_step(filter, filter->top, scanner, batch, true);
}

static int narrow_step(Filter *filter, Step *step, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows);

/* Takes out of "rows" those in "others", which are some of them. */
static int
remove_rows(uint16 *rows, int nrows, const uint16 *others, int nothers)
{
	int kept = 0;
	int next = 0;

	for (int i = 0; i < nrows; i++)
	{
		bool removed = next < nothers && others[next] == rows[i];

		rows[kept] = rows[i];
		kept += !removed;
		next += removed;
	}
	return kept;
}

static pg_noinline int
narrow_to_any(Filter *filter, List *steps, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows)
{
	uint16 failed[VECTOR_MAX_ROWS];
	uint16 passed[VECTOR_MAX_ROWS];
	int nfailed = nrows;
	ListCell *cell;

	memcpy(failed, rows, nrows * sizeof(uint16));
	foreach(cell, steps)
	{
		int npassed;

		memcpy(passed, failed, nfailed * sizeof(uint16));
		npassed = narrow_step(filter, lfirst(cell), scanner, batch, passed, nfailed);
		nfailed = remove_rows(failed, nfailed, passed, npassed);
	}
	return remove_rows(rows, nrows, failed, nfailed);
}

/* Rows dropped for a unit of work, or -1 if that is unknown or the step may need an earlier one as its guard. */
static double
yield_of(const Step *step)
{
	if (step->kind != STEP_MATCH || (step->state != NULL && !IsA(step->expr, Param)) ||
		step->rows_seen < ROWS_TO_LEARN_FROM)
		return -1;
	return (double) step->rows_dropped / (double) step->rows_seen / matcher_cost(step->matcher);
}

/* With each batch, a step that yields more than the one before it moves up. */
static int
narrow_to_all(Filter *filter, List *steps, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows)
{
	for (int i = 0; i < list_length(steps) && nrows > 0; i++)
	{
		Step *step = list_nth(steps, i);
		Step *before = list_nth(steps, Max(i - 1, 0));
		int kept = narrow_step(filter, step, scanner, batch, rows, nrows);

		step->rows_seen += nrows;
		step->rows_dropped += nrows - kept;
		nrows = kept;
		if (i > 0 && batch->whole_block && yield_of(before) >= 0 && yield_of(step) > yield_of(before))
		{
			lfirst(list_nth_cell(steps, i - 1)) = step;
			lfirst(list_nth_cell(steps, i)) = before;
		}
	}
	return nrows;
}

static int
narrow_step(Filter *filter, Step *step, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows)
{
	FilterVerdict verdict;

	if (nrows == 0)
		return 0;
	check_stack_depth();
	if (step->kind == STEP_OR)
		return narrow_to_any(filter, step->children, scanner, batch, rows, nrows);
	if (step->kind == STEP_AND)
		return narrow_to_all(filter, step->children, scanner, batch, rows, nrows);
	verdict = judge_step(filter, step, scanner, batch, true);
	if (verdict == FILTER_SOME)
		return matcher_narrow(step->matcher, scanner, rows, nrows);
	return verdict == FILTER_ALL ? nrows : 0;
}

int
filter_narrow(Filter *filter, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows)
{
	return narrow_step(filter, filter->top, scanner, batch, rows, nrows);
}

int
filter_select(Filter *filter, Scanner *scanner, const Batch *batch, uint16 *rows)
{
	int first = batch->first;
	int count = batch->count;

	for (int i = 0; i < count; i++)
		rows[i] = (uint16) (first + i);
	return filter_narrow(filter, scanner, batch, rows, count);
}
