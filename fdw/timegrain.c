/*
 * timegrain.c
 *		Groups times by the minute, hour or day, without calling date_trunc() for each.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_statistic.h"
#include "catalog/pg_type_d.h"
#include "fdw/timegrain.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/timestamp.h"

/* A zone's offsets are kept by stretches of 19 hours, and this many of those make nine years. */
#define STRETCH_BITS 36
#define CACHED_STRETCHES 4096

/* About 2,300 years.  Times further from the year 2000, and the infinities, stand for themselves. */
#define MAX_ROUNDED (INT64CONST(1) << 56)

static TimeGrain
grain_of_field(const Const *field)
{
	static const char *const of_dates[] = {"day",	  "dow",  "isodow",	 "doy",	   "week",	  "month",
										   "quarter", "year", "isoyear", "decade", "century", "millennium"};
	const char *name;

	if (!IsA(field, Const) || field->constisnull)
		return GRAIN_EXACT;
	name = TextDatumGetCString(field->constvalue);
	for (size_t i = 0; i < lengthof(of_dates); i++)
		if (pg_strcasecmp(name, of_dates[i]) == 0)
			return GRAIN_DAY;
	if (pg_strcasecmp(name, "hour") == 0)
		return GRAIN_HOUR;
	return pg_strcasecmp(name, "minute") == 0 ? GRAIN_MINUTE : GRAIN_EXACT;
}

/* What the call needs of its last argument. */
static TimeGrain
grain_of_call(const FuncExpr *call)
{
	switch (call->funcid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return GRAIN_DAY;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return grain_of_field(linitial(call->args));
		default:
			return GRAIN_EXACT;
	}
}

typedef struct GrainSearch
{
	const Var *column;
	TimeGrain grain;
} GrainSearch;

static bool
needs_exact_value(Node *node, void *arg)
{
	GrainSearch *search = arg;
	TimeGrain grain;

	if (node == NULL)
		return false;
	grain = IsA(node, FuncExpr) ? grain_of_call((FuncExpr *) node) : GRAIN_EXACT;
	if (grain != GRAIN_EXACT)
	{
		Node *time = llast(((FuncExpr *) node)->args);

		if (equal(IsA(time, RelabelType) ? (Node *) ((RelabelType *) time)->arg : time, search->column))
		{
			search->grain = search->grain == GRAIN_EXACT ? grain : Min(grain, search->grain);
			return false;
		}
	}
	return equal(node, search->column) || expression_tree_walker(node, needs_exact_value, search);
}

TimeGrain
timegrain_needed(List *exprs, const Var *column)
{
	GrainSearch search = {column, GRAIN_EXACT};
	Oid type = getBaseType(column->vartype);

	if ((type != TIMESTAMPOID && type != TIMESTAMPTZOID) || needs_exact_value((Node *) exprs, &search))
		return GRAIN_EXACT;
	return search.grain;
}

/* A step of the histogram has no more grains than rows, so a few stray times count for little. */
double
timegrain_count(PlannerInfo *root, Var *column, TimeGrain grain)
{
	VariableStatData data;
	AttStatsSlot histogram;
	double count = HUGE_VAL;

	examine_variable(root, (Node *) column, 0, &data);
	if (HeapTupleIsValid(data.statsTuple) &&
		get_attstatsslot(&histogram, data.statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid, ATTSTATSSLOT_VALUES))
	{
		count = 1;
		for (int i = 1; i < histogram.nvalues; i++)
		{
			double span =
				(double) DatumGetTimestamp(histogram.values[i]) - (double) DatumGetTimestamp(histogram.values[i - 1]);

			count += Min(span / USECS_PER_SEC / grain, data.rel->tuples / (histogram.nvalues - 1));
		}
		free_attstatsslot(&histogram);
	}
	ReleaseVariableStats(data);
	return count;
}

const char *
timegrain_name(TimeGrain grain)
{
	return grain == GRAIN_DAY ? "day" : grain == GRAIN_HOUR ? "hour" : "minute";
}

/* A zone's offsets during a stretch and the day before it, in microseconds. */
typedef struct Stretch
{
	int64 number;
	const pg_tz *zone; /* NULL until it is known */
	int64 change;	   /* where the first offset gives way to the second */
	int64 offsets[2];
	bool changes_again;
} Stretch;

struct TimeRounder
{
	int64 grain;		/* in microseconds */
	Stretch *stretches; /* NULL without a time zone */
};

TimeRounder *
timerounder_create(Oid type, TimeGrain grain)
{
	TimeRounder *rounder = palloc0(sizeof(TimeRounder));

	rounder->grain = grain * USECS_PER_SEC;
	if (type == TIMESTAMPTZOID)
		rounder->stretches = palloc0(sizeof(Stretch) * CACHED_STRETCHES);
	return rounder;
}

static int64
offset_at(pg_time_t time)
{
	return pg_localtime(&time, session_timezone)->tm_gmtoff * USECS_PER_SEC;
}

/* The first change of the offset after "time", or else "end". */
static pg_time_t
next_change(pg_time_t time, pg_time_t end)
{
	long offset;
	int is_dst;
	pg_time_t change;
	int found = pg_next_dst_boundary(&time, &offset, &is_dst, &change, &offset, &is_dst, session_timezone);

	if (found < 0)
		elog(ERROR, "could not read the time zone's changes");
	return found > 0 ? Min(change, end) : end;
}

static pg_noinline Stretch
look_up_stretch(int64 number)
{
	int64 first = number * (INT64CONST(1) << STRETCH_BITS);
	pg_time_t start = timestamptz_to_time_t(first) - SECS_PER_DAY - 1;
	pg_time_t end = timestamptz_to_time_t(first + (INT64CONST(1) << STRETCH_BITS)) + 1;
	pg_time_t change = next_change(start, end);

	return (Stretch){number,
					 session_timezone,
					 time_t_to_timestamptz(change),
					 {offset_at(start), offset_at(change)},
					 next_change(change, end) < end};
}

static inline int64
round_down(int64 time, int64 offset, int64 grain)
{
	int64 excess = (time + offset) % grain;

	return time - (excess < 0 ? excess + grain : excess);
}

static pg_attribute_always_inline int64
round_time(Stretch *stretches, int64 time, int64 grain)
{
	Stretch *stretch;

	if (unlikely(time > MAX_ROUNDED || time < -MAX_ROUNDED))
		return time;
	if (stretches == NULL)
		return round_down(time, 0, grain);
	stretch = &stretches[(uint64) (time >> STRETCH_BITS) % CACHED_STRETCHES];
	if (unlikely(stretch->number != time >> STRETCH_BITS || stretch->zone != session_timezone))
		*stretch = look_up_stretch(time >> STRETCH_BITS);
	if (likely(time < stretch->change))
		return round_down(time, stretch->offsets[0], grain);
	return stretch->changes_again ? time : Max(round_down(time, stretch->offsets[1], grain), stretch->change);
}

/* Days have a loop of their own, since a constant divides faster. */
void
timerounder_run(TimeRounder *rounder, const int64 *times, int count, int64 *rounded)
{
	if (rounder->grain == USECS_PER_DAY)
		for (int i = 0; i < count; i++)
			rounded[i] = round_time(rounder->stretches, times[i], USECS_PER_DAY);
	else
		for (int i = 0; i < count; i++)
			rounded[i] = round_time(rounder->stretches, times[i], rounder->grain);
}
