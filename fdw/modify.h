/*
 * modify.h
 *		What the write side asks of the planner and the executor.
 */
#ifndef WIDECOL_MODIFY_H
#define WIDECOL_MODIFY_H

#include "nodes/pathnodes.h"

/*
 * False if the relation is the target of an UPDATE that can do with NULL, in the
 * whole row that PostgreSQL fetches for it, for columns that the statement does not name.
 */
extern bool modify_needs_old_row(PlannerInfo *root, RelOptInfo *rel);

/* Installs the executor hook behind FOR UPDATE and FOR SHARE. */
extern void modify_init(void);

#endif
