/*
 * cutoff.h
 *		Spares a sort beneath a LIMIT the rows that cannot be among its first.
 *
 * The scan keeps the best values that it has met of the first sort column.  Once
 * they are as many as the LIMIT takes, the worst of them is a filter like any
 * other.  Ties pass, so the sort above still decides the result.
 */
#ifndef WIDECOL_CUTOFF_H
#define WIDECOL_CUTOFF_H

#include "fdw/filter.h"

/*
 * A list for fdw_private, or NIL.  "columns" are TargetEntries of the Vars that
 * the path reads.  No qual may be left for the executor.
 */
extern List *cutoff_plan(PlannerInfo *root, const Path *path, const WideTable *table, List *columns);

/* Shows "Sort Cutoff". */
extern void cutoff_explain(List *plan, const WideTable *table, ExplainState *es);

typedef struct Cutoff Cutoff;

/* Lives in the current memory context. */
extern Cutoff *cutoff_begin(const WideTable *table, List *plan);

/* Forgets what it has met.  "wanted" is the LIMIT plus the OFFSET. */
extern void cutoff_start(Cutoff *cutoff, uint64 wanted);

/* Whether the block's bounds rule all rows out. */
extern bool cutoff_excludes(Cutoff *cutoff, Scanner *scanner, const Batch *batch);

/* As filter_narrow(), for rows that pass all quals. */
extern int cutoff_narrow(Cutoff *cutoff, Scanner *scanner, uint16 *rows, int nrows);

#endif
