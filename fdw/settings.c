/*
 * settings.c
 *		Defines the widecol.* settings to PostgreSQL.
 */
#include "postgres.h"

#include <limits.h>

#include "fdw/routines.h"
#include "miscadmin.h"
#include "storage/cell.h"
#include "storage/settings.h"
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

#define HOURS_IN_DAY 24
#define KB_IN_MB 1024

Settings widecol_settings = {.as_of = AS_OF_NEWEST};

static char *offpeak_hours_text;
static char *as_of_text;

/* Memory that PostgreSQL frees when it replaces a setting's text or parsed form. */
static void *
setting_copy(const void *data, size_t size)
{
#if PG_VERSION_NUM >= 160000
	void *copy = guc_malloc(LOG, size);
#else
	void *copy = malloc(size);
#endif

	return copy ? memcpy(copy, data, size) : NULL;
}

static void
setting_free(void *data)
{
#if PG_VERSION_NUM >= 160000
	guc_free(data);
#else
	free(data);
#endif
}

static bool
is_blank(const char *text)
{
	return text[strspn(text, " \t\r\n")] == '\0';
}

/* Reads an hour, and the spaces after it; -1 if there is none. */
static int
take_hour(char **text)
{
	char *start = *text;
	long hour = strtol(start, text, 10);

	if (*text == start || hour < 0 || hour >= HOURS_IN_DAY)
		return -1;
	*text += strspn(*text, " \t");
	return (int) hour;
}

static bool
check_offpeak_hours(char **text, void **extra, GucSource source)
{
	int hours[2] = {0, 0};
	char *at = *text;

	if (!is_blank(at))
	{
		hours[0] = take_hour(&at);
		hours[1] = -1;
		if (*at == '-')
		{
			at++;
			hours[1] = take_hour(&at);
		}
	}
	if (hours[0] < 0 || hours[1] < 0 || !is_blank(at))
	{
		GUC_check_errhint("Write the first off-peak hour and the first hour after, from 0 to 23, as in '22-6'.");
		return false;
	}
	*extra = setting_copy(hours, sizeof(hours));
	return *extra != NULL;
}

static void
assign_offpeak_hours(const char *text, void *extra)
{
	widecol_settings.offpeak_start = ((const int *) extra)[0];
	widecol_settings.offpeak_end = ((const int *) extra)[1];
}

/* timestamptz_in() would throw, which a check hook must not do while a configuration file is read. */
static bool
parse_timestamp(const char *text, TimestampTz *result)
{
	char work[MAXDATELEN + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int nfields;
	int kind;
	int zone;
	struct pg_tm tm;
	fsec_t fraction;
	int error = ParseDateTime(text, work, sizeof(work), fields, types, MAXDATEFIELDS, &nfields);
#if PG_VERSION_NUM >= 160000
	DateTimeErrorExtra detail;

	error = error ? error : DecodeDateTime(fields, types, nfields, &kind, &tm, &fraction, &zone, &detail);
#else
	error = error ? error : DecodeDateTime(fields, types, nfields, &kind, &tm, &fraction, &zone);
#endif
	return error == 0 && kind == DTK_DATE && tm2timestamp(&tm, fraction, &zone, result) == 0;
}

/* The text is replaced by an exact one, so that 'yesterday' means the same to a parallel worker. */
static bool
check_as_of(char **text, void **extra, GucSource source)
{
	TimestampTz as_of = AS_OF_NEWEST;

	if (!is_blank(*text))
	{
		char exact[MAXDATELEN + 1];
		char *copy;
		struct pg_tm tm;
		fsec_t fraction;

		if (!parse_timestamp(*text, &as_of) || timestamp2tm(as_of, NULL, &tm, &fraction, NULL, NULL) != 0)
		{
			GUC_check_errcode(ERRCODE_INVALID_DATETIME_FORMAT);
			GUC_check_errhint("Write a timestamp such as '2026-03-01 12:00+00', or '' to read the present.");
			return false;
		}
		tm.tm_isdst = 0;
		EncodeDateTime(&tm, fraction, true, 0, NULL, USE_ISO_DATES, exact);
		copy = setting_copy(exact, strlen(exact) + 1);
		if (copy == NULL)
			return false;
		setting_free(*text);
		*text = copy;
	}
	*extra = setting_copy(&as_of, sizeof(as_of));
	return *extra != NULL;
}

/* Plans for the present may use secondary indexes, which know no past. */
static void
assign_as_of(const char *text, void *extra)
{
	int64 as_of = *(const int64 *) extra;

	if ((as_of == AS_OF_NEWEST) != (widecol_settings.as_of == AS_OF_NEWEST))
		ResetPlanCache();
	widecol_settings.as_of = as_of;
}

static void
assign_enable_pushdown(bool enabled, void *extra)
{
	if (enabled != widecol_settings.enable_pushdown)
		ResetPlanCache();
}

static void
define_maintenance_settings(Settings *s)
{
	DefineCustomBoolVariable("widecol.maintenance", "Flushes, compacts and splits in the background.", NULL,
							 &s->maintenance, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("widecol.major_compaction_interval", "Age of a file at which its region is rewritten.",
							"Zero turns major compactions off.", &s->major_compaction_interval, 7 * SECS_PER_DAY, 0,
							INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomStringVariable("widecol.offpeak_hours", "Hours for major compactions, such as '22-6'.",
							   "Empty means any hour.", &offpeak_hours_text, "", PGC_SIGHUP, 0, check_offpeak_hours,
							   assign_offpeak_hours, NULL);
	DefineCustomIntVariable("widecol.maintenance_interval", "How often every table is checked for timed maintenance.",
							NULL, &s->maintenance_interval, 5 * SECS_PER_MINUTE, 1, SECS_PER_DAY, PGC_SIGHUP,
							GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable("widecol.debug_fail_step", "Makes maintenance fail at its nth write, for tests.", NULL,
							&s->debug_fail_step, 0, 0, INT_MAX, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomIntVariable("widecol.compaction_max_files", "Most overlapping files that a minor compaction merges.",
							NULL, &s->compaction_max_files, 10, 2, 1000, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("widecol.blocking_store_files", "Overlapping files at which writers wait for compaction.",
							NULL, &s->blocking_store_files, 16, 2, 10000, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("widecol.blocking_wait_time", "How long a writer waits for maintenance.", NULL,
							&s->blocking_wait_time, 90 * 1000, 0, INT_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

static void
define_memory_settings(Settings *s)
{
	DefineCustomIntVariable("widecol.memstore_limit", "Shared memory for the MemStores of all tables.", NULL,
							&s->memstore_limit, 48 * KB_IN_MB, KB_IN_MB, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL,
							NULL, NULL);
	DefineCustomIntVariable("widecol.write_buffer", "Memory in which a backend collects and sorts its writes.", NULL,
							&s->write_buffer, 64 * KB_IN_MB, 64, 512 * KB_IN_MB, PGC_USERSET, GUC_UNIT_KB, NULL, NULL,
							NULL);
	DefineCustomIntVariable("widecol.block_cache_size", "Memory in which a backend keeps decompressed blocks.", NULL,
							&s->block_cache_size, 32 * KB_IN_MB, 0, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL,
							NULL);
}

static void
define_query_settings(Settings *s)
{
	DefineCustomBoolVariable("widecol.scan_cache_blocks", "Lets range scans fill the block cache, as gets do.", NULL,
							 &s->scan_cache_blocks, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("widecol.enable_pushdown",
							 "Lets the store take over ranges, filters, limits and aggregates.", NULL,
							 &s->enable_pushdown, true, PGC_USERSET, GUC_EXPLAIN, NULL, assign_enable_pushdown, NULL);
	DefineCustomStringVariable("widecol.as_of", "Reads every table as it was at this timestamp, and refuses writes.",
							   "Empty means the present.", &as_of_text, "", PGC_USERSET, GUC_EXPLAIN, check_as_of,
							   assign_as_of, NULL);
}

void
settings_init(void)
{
	define_maintenance_settings(&widecol_settings);
	define_memory_settings(&widecol_settings);
	define_query_settings(&widecol_settings);
	MarkGUCPrefixReserved("widecol");
}
