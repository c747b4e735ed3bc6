/*
 * timegrain.h
 *		Groups times by the minute, hour or day, without calling date_trunc() for each.
 *
 * Where a query looks at a time column only through functions that cannot tell
 * two times of one local day apart, any of those times can stand for the others.
 */
#ifndef WIDECOL_TIMEGRAIN_H
#define WIDECOL_TIMEGRAIN_H

#include "nodes/pathnodes.h"

/* In seconds. */
typedef enum TimeGrain
{
	GRAIN_EXACT = 0,
	GRAIN_MINUTE = 60,
	GRAIN_HOUR = 60 * 60,
	GRAIN_DAY = 24 * 60 * 60
} TimeGrain;

/* The coarsest grain of the column that decides the expressions. */
extern TimeGrain timegrain_needed(List *exprs, const Var *column);

/* About how many grains the column's values span; HUGE_VAL if the statistics do not tell. */
extern double timegrain_count(PlannerInfo *root, Var *column, TimeGrain grain);

extern const char *timegrain_name(TimeGrain grain);

typedef struct TimeRounder TimeRounder;

/* "type" is timestamp or timestamptz.  Lives in the current memory context. */
extern TimeRounder *timerounder_create(Oid type, TimeGrain grain);

/* Gives for each time an earlier or equal one.  All from that to it are in one local grain, at one UTC offset. */
extern void timerounder_run(TimeRounder *rounder, const int64 *times, int count, int64 *rounded);

#endif
