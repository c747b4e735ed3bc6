/*
 * aggregate.h
 *		Aggregates computed in the store, on vectors and block bounds.
 *
 * Without GROUP BY the scan returns the finished row.  With it, the scan returns
 * partial states to a Finalize Aggregate above, and may return a group more
 * than once.  So it can group by stored bytes, whatever equality means for the
 * type, and can empty its table whenever that outgrows work_mem.
 */
#ifndef WIDECOL_AGGREGATE_H
#define WIDECOL_AGGREGATE_H

#include "foreign/fdwapi.h"

/* GetForeignUpperPaths, and the callbacks of SCAN_AGGREGATE. */
extern void aggregate_routines(FdwRoutine *routine);

/* The planner's part of them. */
extern void aggregate_plan_routines(FdwRoutine *routine);

/*
 * The members of the plan's fdw_private.  Its fdw_scan_tlist has the group
 * columns and then the aggregates; its fdw_exprs has one list for the key
 * program and one for all the filters.
 */
typedef enum AggregatePrivate
{
	AGGREGATE_SCAN_KIND,
	AGGREGATE_KEY_PROGRAM,
	AGGREGATE_FILTER,	  /* or NIL */
	AGGREGATE_IS_GROUPED, /* then no rows give no result, even with no group columns */
	AGGREGATE_GROUP_ATTNUMS,
	AGGREGATE_GROUP_GRAINS, /* a TimeGrain for each of those */
	AGGREGATE_CALLS			/* for each, the result of accumulator_plan(), and its FILTER or NIL */
} AggregatePrivate;

#endif
