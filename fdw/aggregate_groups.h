/*
 * aggregate_groups.h
 *		The groups of an aggregate scan, told apart by their stored values.
 */
#ifndef WIDECOL_AGGREGATE_GROUPS_H
#define WIDECOL_AGGREGATE_GROUPS_H

#include "fdw/aggregate_state.h"

typedef struct Groups Groups;

/* How many of the rising "rows" lie below "row", given that the first "known" do. */
static inline int
rows_below(const uint16 *rows, int known, int nrows, int row)
{
	int high;

	if (known == nrows || rows[known] >= row)
		return known;

	/* Where no row is left out, the first guess is right. */
	high = Min(nrows, known + row - rows[known]);
	if (rows[high - 1] < row)
		return high;
	while (rows[known] < row)
		known++;
	return known;
}

/* Lives in the current memory context; the groups themselves go into "context". */
extern Groups *groups_create(const WideTable *table, List *attnums, List *grains, int nstates, MemoryContext context);

/* Must follow a reset of that context. */
extern void groups_forget(Groups *groups);

/* The states of the one group that the bounds put all rows of the batch in, or NULL. */
extern AggregateState *groups_find_for_batch(Groups *groups, Scanner *scanner, const Batch *batch);

/* Reads the group columns of the rising "rows", for the two functions below. */
extern void groups_load(Groups *groups, Scanner *scanner, const uint16 *rows, int nrows);

/* The states of each row's group, by row.  There must be a group column. */
extern AggregateState *const *groups_find_for_rows(Groups *groups, const uint16 *rows, int nrows);

/* Rows in a row that are of one group are worth adding together if there are this many on average. */
#define MIN_RUN_ROWS 12
#define MAX_RUNS (VECTOR_MAX_ROWS / MIN_RUN_ROWS + 1)

/*
 * Cuts the rows into runs that are of one group each, and writes the first row
 * of each.  Returns their number, or 0 if they are too short.
 */
extern int groups_find_runs(Groups *groups, const uint16 *rows, int nrows, uint16 *firsts);

/*
 * Takes out the oldest group and returns its states, or NULL.  Its columns are
 * decoded in the current memory context.
 */
extern AggregateState *groups_take(Groups *groups, Datum *values, bool *isnull);

#endif
