/*
 * reclaim.h
 *		Vacuums the shadow tables after flushes and compactions.
 *
 * Autovacuum would get there too, but it counts rows and comes once a minute,
 * and in that time a busy table replaces many times its size.
 */
#ifndef WIDECOL_RECLAIM_H
#define WIDECOL_RECLAIM_H

#include "nodes/pg_list.h"
#include "storage/store.h"

typedef struct Reclaim
{
	Oid shadow;
	bool truncate;
} Reclaim;

/*
 * Appends the vacuums that are worth their cost, in the current memory context,
 * and counts them as done.  With "thorough", any that would free something.
 */
extern List *reclaim_plan(List *plan, Store *store, bool thorough);

/* Outside any transaction.  Passes over a table that is locked or gone, and logs an error and stops. */
extern void reclaim_run(List *plan);

#endif
