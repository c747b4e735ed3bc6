/*
 * aggregate_groups.h
 *		The groups of an aggregate scan, told apart by their stored values.
 */
#ifndef WIDECOL_AGGREGATE_GROUPS_H
#define WIDECOL_AGGREGATE_GROUPS_H

#include "fdw/aggregate_state.h"

typedef struct Groups Groups;

/* Lives in the current memory context; the groups themselves go into "context". */
extern Groups *groups_create(const WideTable *table, List *attnums, int nstates, MemoryContext context);

/* Must follow a reset of that context. */
extern void groups_forget(Groups *groups);

/* The states of the one group that the bounds put all rows of the batch in, or NULL. */
extern AggregateState *groups_find_for_batch(Groups *groups, Scanner *scanner, const Batch *batch);

/* The states of each row's group, by row.  There must be a group column. */
extern AggregateState *const *groups_find_for_rows(Groups *groups, Scanner *scanner, const uint16 *rows, int nrows);

/*
 * Takes out the oldest group and returns its states, or NULL.  Its columns are
 * decoded in the current memory context.
 */
extern AggregateState *groups_take(Groups *groups, Datum *values, bool *isnull);

#endif
