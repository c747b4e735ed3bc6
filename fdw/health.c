/*
 * health.c
 *		One table's rows of the view widecol.health: what is wrong, and what to do.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "fdw/inspect.h"
#include "fdw/options.h"
#include "fdw/shadow_ddl.h"
#include "storage/hlog.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/settings.h"
#include "storage/traffic.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

/* A hot region has this many recent operations, this share of the table's, and this many times the others' mean. */
#define HOT_OPERATIONS 1000
#define HOT_SHARE 5
#define HOT_FACTOR 5

/* A bloated table takes this many times what it holds, and this much more. */
#define BLOAT_FACTOR 3
#define BLOAT_BYTES (INT64CONST(16) * 1024 * 1024)

#define WHOLE_TABLE (-1)

static void
report(Inspection *out, int region, const char *problem, const char *detail, const char *advice)
{
	show(out, Int32GetDatum(region + 1), region == WHOLE_TABLE);
	show_text(out, problem);
	show_text(out, detail);
	show_text(out, advice);
}

static char *
call_on_table(const Inspection *out, const char *function)
{
	return psprintf("widecol.%s(%s)", function, quote_literal_cstr(relation_sql_name(out->relid)));
}

static bool
is_recent(TimestampTz time)
{
	return time != 0 &&
		   !TimestampDifferenceExceeds(time, GetCurrentTimestamp(), widecol_settings.maintenance_interval * 1000);
}

static const char *
why_behind(void)
{
	return widecol_settings.maintenance
			   ? "See whether widecol.stat_progress shows a stuck job, and end any open transaction that has run maintenance."
			   : "Turn widecol.maintenance on.";
}

static void
check_traffic(Inspection *out, const Manifest *manifest)
{
	const RegionTraffic *traffic = traffic_read(out->table->store, manifest);
	int others = manifest->regions.nsplits;
	int64 total = 0;

	for (int i = 0; i <= others; i++)
		total += traffic[i].recent;
	for (int i = 0; i <= others && others > 0; i++)
	{
		int64 recent = traffic[i].recent;

		if (recent >= HOT_OPERATIONS && recent * HOT_SHARE >= total && recent > HOT_FACTOR * (total - recent) / others)
			report(
				out, i, "hot region",
				psprintf("It has %d%% of the recent reads and writes of %d regions.", (int) (100 * recent / total),
						 others + 1),
				"If its compactions fall behind, divide it with widecol.split_region(), or spread the keys with salt_buckets or reverse().");
	}
}

static void
check_regions(Inspection *out, const Survey *survey)
{
	int64 max_filesize = out->table->schema->max_filesize;

	for (int i = 0; i < survey->nregions; i++)
	{
		const RegionSurvey *region = &survey->regions[i];

		if (region->depth >= widecol_settings.blocking_store_files)
			report(out, i, "too many files",
				   psprintf("%d StoreFiles overlap, and widecol.blocking_store_files is %d.", region->depth,
							widecol_settings.blocking_store_files),
				   psprintf("Run %s. %s", call_on_table(out, "compact"), why_behind()));
		if (region->bytes / 2 > max_filesize)
			report(out, i, "oversized region",
				   psprintf("It holds %s, and max_filesize is %s.", size_text(region->bytes), size_text(max_filesize)),
				   "Divide it with widecol.split_region(). If one row is that large, raise max_filesize.");
	}
}

static void
check_space(Inspection *out, const Manifest *manifest)
{
	Store *store = out->table->store;
	int64 backlog = hlog_backlog(store);
	int64 disk_bytes = inspect_disk_bytes(store);

	/* The HLog needs room to go round in. */
	int64 needed = manifest->bytes + Max(backlog, job_flush_size(store));

	if (job_is_overdue(store, LANE_FLUSH))
		report(out, WHOLE_TABLE, "backlog",
			   psprintf("%s of writes wait for a flush, which is due at %s.", size_text(backlog),
						size_text(job_flush_size(store))),
			   psprintf("Run %s. %s", call_on_table(out, "flush"), why_behind()));
	if (disk_bytes > BLOAT_FACTOR * needed + BLOAT_BYTES)
		report(
			out, WHOLE_TABLE, "bloat",
			psprintf("The shadow tables take %s for %s of data.", size_text(disk_bytes),
					 size_text(manifest->bytes + backlog)),
			"End old transactions and drop unused replication slots. New writes then reuse the space; VACUUM FULL on the shadow tables gives it back at once.");
}

static void
check_jobs(Inspection *out, const JobState *state)
{
	for (int lane = 0; lane < LANES; lane++)
	{
		const JobFailures *failures = &state->failures[lane];

		if (failures->count > 0)
			report(out, WHOLE_TABLE, "failed work",
				   psprintf("The last %s failed: %s", lane == LANE_FLUSH ? "flush" : "compaction or split",
							failures->message),
				   psprintf("Remove the cause; the work is tried again by itself. %s finds damage.",
							call_on_table(out, "verify")));
	}
	if (state->blocked_writers > 0 || is_recent(state->last_blocked))
		report(out, WHOLE_TABLE, "blocked writers",
			   psprintf("Commits have waited for maintenance: " INT64_FORMAT " so far, and " INT64_FORMAT " now.",
						state->blocked_writes, state->blocked_writers),
			   psprintf("%s If writes are just that fast, raise memstore_flushsize or widecol.blocking_store_files.",
						why_behind()));
	if (is_recent(state->last_without_worker))
		report(out, WHOLE_TABLE, "no worker", "No background worker could start, so writers do the maintenance.",
			   "Raise max_worker_processes, by one and by two for each database with busy widecol tables.");
}

static void
check_table(Inspection *out)
{
	const Manifest *manifest = job_read_manifest(out->table->store);
	Survey survey = policy_survey(out->table->store, manifest, EFFORT_NEEDED);
	JobState state = jobstate_copy(out->table->store);

	check_traffic(out, manifest);
	check_regions(out, &survey);
	check_jobs(out, &state);
	if (!RecoveryInProgress())
		check_space(out, manifest);
}

static void
report_fault(Inspection *out, const ErrorData *error)
{
	report(out, WHOLE_TABLE, error->sqlerrcode == ERRCODE_DATA_CORRUPTED ? "damage" : "no store",
		   error->detail != NULL ? psprintf("%s: %s", error->message, error->detail) : error->message, error->hint);
}

PG_FUNCTION_INFO_V1(widecol_health_of);

Datum
widecol_health_of(PG_FUNCTION_ARGS)
{
	return inspect(fcinfo, check_table, report_fault);
}
