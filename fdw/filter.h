/*
 * filter.h
 *		Quals on any column, evaluated in the store on vectors and bounds.
 */
#ifndef WIDECOL_FILTER_H
#define WIDECOL_FILTER_H

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_state.h"
#endif
#include "fdw/tuple.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "storage/scanner.h"

/*
 * Whether a filter can decide one of the relation's own restrictions, exactly
 * and without getting ahead of a security qual.
 */
extern bool filter_accepts(const WideTable *table, RelOptInfo *rel, RestrictInfo *restriction);

/* The same for a bare condition, with no regard to security. */
extern bool filter_accepts_clause(const WideTable *table, Index relid, Expr *clause);

/*
 * Turns accepted clauses (bare, at least one) into a list for fdw_private.  It
 * appends what they compare with, which has no Vars, to *exprs, and remembers
 * the positions: that list must become the plan's fdw_exprs.
 */
extern List *filter_plan(const WideTable *table, Index relid, List *clauses, List **exprs);

/* The clauses that it was planned from, as one. */
extern Node *filter_condition(List *plan);

/* Shows "Storage Filter". */
extern void filter_explain(List *plan, ForeignScanState *node, ExplainState *es);

/* The SQL of an expression from a plan's fdw_private, all of whose Vars are of the scanned relation. */
extern char *filter_deparse(Node *expr, ForeignScanState *node, ExplainState *es);

typedef struct Filter Filter;

/* Lives in the current memory context.  "exprs" is the whole of fdw_exprs. */
extern Filter *filter_begin(const WideTable *table, List *plan, List *exprs, PlanState *parent);

/* Parameters may have changed; they are evaluated when the next batch comes. */
extern void filter_rescan(Filter *filter);

typedef enum FilterVerdict
{
	FILTER_NONE, /* no row of the batch passes */
	FILTER_SOME, /* ask filter_select() */
	FILTER_ALL
} FilterVerdict;

/* What the block's bounds tell.  Reads no block. */
extern FilterVerdict filter_judge(Filter *filter, Scanner *scanner, const Batch *batch);

/*
 * Writes the batch's rows that pass to "rows", which has room for batch->count,
 * in rising order, and returns their number.  The batch may be a narrowed copy
 * of the scanner's, no longer a whole_block.  A few rows are read one by one,
 * more through vectors.
 */
extern int filter_select(Filter *filter, Scanner *scanner, const Batch *batch, uint16 *rows);

/* The same, but it keeps those that pass of the "nrows" rows given. */
extern int filter_narrow(Filter *filter, Scanner *scanner, const Batch *batch, uint16 *rows, int nrows);

#endif
