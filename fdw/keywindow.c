/*
 * keywindow.c
 *		Places a value of another type among the keys of an integer, date or
 *		time column, as PostgreSQL's own operators would.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "fdw/exprs.h"
#include "fdw/keywindow.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

/* No time zone is this many days from UTC. */
#define ZONE_DAYS 2

typedef struct Place
{
	int64 first; /* the lowest key that is at least the value */
	int64 last;	 /* the highest key that is at most the value */
	int beyond;	 /* instead: the value is below (-1) or above (1) every key */
	bool rough;	 /* the keys from first to last may be on either side */
} Place;

static bool
is_datetime(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

bool
keywindow_supports(Oid key_type, Oid value_type, bool *exact)
{
	/* Where the clocks go forward, later local times can be earlier instants. */
	if (key_type == TIMESTAMPOID && value_type == TIMESTAMPTZOID)
		*exact = false;
	if (is_integer_type(key_type))
		return is_integer_type(value_type) || value_type == NUMERICOID;
	return is_datetime(key_type) && is_datetime(value_type);
}

static Place
place_at(int64 n)
{
	return (Place){.first = n, .last = n};
}

static int
compare_numeric(Datum value, int64 n)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, value, NumericGetDatum(int64_to_numeric(n))));
}

static Place
place_numeric(Datum value)
{
	if (compare_numeric(value, PG_INT64_MAX) > 0)
		return (Place){.beyond = 1};
	if (compare_numeric(value, PG_INT64_MIN) < 0)
		return (Place){.beyond = -1};
	return (Place){.first = DatumGetInt64(DirectFunctionCall1(numeric_int8, DirectFunctionCall1(numeric_ceil, value))),
				   .last = DatumGetInt64(DirectFunctionCall1(numeric_int8, DirectFunctionCall1(numeric_floor, value)))};
}

/* A value that overflows still lies between the infinities. */
static Place
place_converted(Timestamp converted, int overflow)
{
	if (overflow > 0)
		return (Place){.first = DT_NOEND, .last = DT_NOEND - 1};
	if (overflow < 0)
		return (Place){.first = DT_NOBEGIN + 1, .last = DT_NOBEGIN};
	return place_at(converted);
}

static Place
place_among_dates(Timestamp value, bool zoned)
{
	DateADT near = (DateADT) (value / USECS_PER_DAY);
	Place place = {.first = near + ZONE_DAYS + 1, .last = near - ZONE_DAYS - 1};

	if (TIMESTAMP_NOT_FINITE(value))
		return place_at(value < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND);
	for (DateADT day = Max(near - ZONE_DAYS, -POSTGRES_EPOCH_JDATE); day <= near + ZONE_DAYS; day++)
	{
		int order = zoned ? date_cmp_timestamptz_internal(day, value) : date_cmp_timestamp_internal(day, value);

		if (order <= 0)
			place.last = day;
		if (order >= 0)
			place.first = Min(place.first, day);
	}
	return place;
}

/* Spans every offset that the session's zone has around that instant. */
static Place
place_among_local_times(TimestampTz value)
{
	Place place = {.first = PG_INT64_MAX, .last = PG_INT64_MIN};

	if (TIMESTAMP_NOT_FINITE(value))
		return place_at(value);
	for (int day = -ZONE_DAYS; day <= ZONE_DAYS; day++)
	{
		TimestampTz probe = value + day * USECS_PER_DAY;
		struct pg_tm tm;
		fsec_t fsec;
		int west;

		if (!IS_VALID_TIMESTAMP(probe) || timestamp2tm(probe, &west, &tm, &fsec, NULL, NULL) != 0)
			return (Place){value - ZONE_DAYS * USECS_PER_DAY, value + ZONE_DAYS * USECS_PER_DAY, 0, true};
		place.first = Min(place.first, value - west * USECS_PER_SEC);
		place.last = Max(place.last, value - west * USECS_PER_SEC);
	}
	place.rough = place.first != place.last;
	return place;
}

static Place
place_datetime(Oid key_type, Oid value_type, Datum value)
{
	int overflow = 0;
	Timestamp converted;

	if (key_type == DATEOID)
		return place_among_dates(DatumGetTimestamp(value), value_type == TIMESTAMPTZOID);
	if (value_type == TIMESTAMPTZOID)
		return place_among_local_times(DatumGetTimestampTz(value));
	if (value_type == TIMESTAMPOID)
		converted = timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow);
	else if (key_type == TIMESTAMPOID)
		converted = date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow);
	else
		converted = date2timestamptz_opt_overflow(DatumGetDateADT(value), &overflow);
	return place_converted(converted, overflow);
}

static Place
place_of(Oid key_type, Oid value_type, Datum value)
{
	switch (value_type)
	{
		case INT2OID:
			return place_at(DatumGetInt16(value));
		case INT4OID:
			return place_at(DatumGetInt32(value));
		case INT8OID:
			return place_at(DatumGetInt64(value));
		case NUMERICOID:
			return place_numeric(value);
		default:
			return place_datetime(key_type, value_type, value);
	}
}

static KeyWindow
window_of_type(Oid key_type)
{
	if (key_type == INT2OID)
		return (KeyWindow){PG_INT16_MIN, PG_INT16_MAX};
	if (key_type == INT4OID || key_type == DATEOID)
		return (KeyWindow){PG_INT32_MIN, PG_INT32_MAX};
	return (KeyWindow){PG_INT64_MIN, PG_INT64_MAX};
}

KeyWindow
keywindow_of(Oid key_type, KeyOp op, Oid value_type, Datum value)
{
	const KeyWindow none = {1, 0};
	KeyWindow window = window_of_type(key_type);
	Place place = place_of(key_type, value_type, value);

	if (place.beyond != 0)
		return (place.beyond > 0 ? op < KEY_EQ : op > KEY_EQ) ? window : none;
	if (op == KEY_GT && !place.rough)
		return place.last >= window.high ? none : (KeyWindow){Max(window.low, place.last + 1), window.high};
	if (op == KEY_LT && !place.rough)
		return place.first <= window.low ? none : (KeyWindow){window.low, Min(window.high, place.first - 1)};
	if (op >= KEY_EQ)
		window.low = Max(window.low, place.first);
	if (op <= KEY_EQ)
		window.high = Min(window.high, place.last);
	return window;
}
