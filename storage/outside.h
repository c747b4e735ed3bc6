/*
 * outside.h
 *		The writes that a flush or compaction does not have as its input.
 *
 * They decide what it may drop: see cell_reduce.c.
 */
#ifndef WIDECOL_OUTSIDE_H
#define WIDECOL_OUTSIDE_H

#include "storage/merge.h"

/* No batch that the view does not see, now or later, has a lower id. */
extern int64 outside_horizon(View *view);

typedef struct Outside Outside;

/* All of the view but the files in "inputs" and the MemStore "input", which may be NULL. */
extern Outside *outside_begin(View *view, List *inputs, const MemView *input, int64 horizon);

/* Keys must rise.  The result lives until the next call. */
extern const Unseen *outside_row(Outside *outside, Bytes key);

#endif
