/*
 * stats.c
 *		The rows of the views regions, families, store_files, stat_tables and stat_progress.
 *
 * Each function shows its columns in the order of extension/20_upkeep.sql.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "fdw/inspect.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/scanner.h"
#include "storage/traffic.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* The live rows of a region are counted if it stores no more than this, and else estimated. */
#define COUNTED_ROWS 250000

typedef struct RegionSize
{
	int64 rows;
	int64 dead_rows;
	int64 bytes;
	int files;
} RegionSize;

typedef struct RunningJob
{
	Oid relid;
	JobProgress progress;
} RunningJob;

/* A file that a split has not been through yet is shared out evenly. */
static RegionSize *
region_sizes(const Manifest *manifest)
{
	RegionSize *sizes = palloc0((manifest->regions.nsplits + 1) * sizeof(RegionSize));

	for (int i = 0; i < manifest->nfiles; i++)
	{
		const FileInfo *file = manifest->files[i];
		int first = region_of(&manifest->regions, file->first_key);
		int count = region_of(&manifest->regions, file->last_key) - first + 1;

		for (int region = first; region < first + count; region++)
		{
			sizes[region].rows += file->rows / count;
			sizes[region].dead_rows += file->dead_rows / count;
			sizes[region].bytes += file->bytes / count;
			sizes[region].files++;
		}
	}
	return sizes;
}

/* The scanner is not ended, so that looking at the view counts as no read. */
static int64
live_rows(View *view, const KeyRange *range, const RegionSize *size)
{
	int64 fresh = view_fresh_rows_in(view, range);
	int64 rows = 0;
	MemoryContext caller;
	Scanner *scanner;
	const Batch *batch;

	if (size->rows + fresh > COUNTED_ROWS)
		return Max(0, size->rows + fresh - 2 * size->dead_rows);
	caller =
		MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "widecol count", ALLOCSET_DEFAULT_SIZES));
	scanner = scanner_begin(view, false);
	scanner_seek(scanner, range);
	while ((batch = scanner_next(scanner)) != NULL)
		rows += batch->count;
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return rows;
}

static void
show_regions(Inspection *out)
{
	View *view = view_open_latest(out->table->store);
	const RegionMap *regions = &view->manifest->regions;
	const RegionSize *sizes = region_sizes(view->manifest);
	const RegionTraffic *traffic = traffic_read(view->store, view->manifest);

	for (int i = 0; i <= regions->nsplits; i++)
	{
		KeyRange range = {i > 0 ? regions->splits[i - 1] : bytes_of("", 0),
						  i < regions->nsplits ? regions->splits[i] : bytes_of("", 0)};

		show_int(out, i + 1);
		show_text(out, inspect_key_text(out, range.start));
		show_text(out, inspect_key_text(out, range.stop));
		show_int(out, live_rows(view, &range, &sizes[i]));
		show_int(out, sizes[i].bytes);
		show_int(out, sizes[i].files);
		show_int(out, traffic[i].reads);
		show_int(out, traffic[i].writes);
	}
	view_close(view);
}

static int64
family_bytes(const Manifest *manifest, const char *family)
{
	int64 bytes = 0;

	for (int i = 0; i < manifest->nfiles; i++)
	{
		const FileInfo *file = manifest->files[i];

		for (int table = 0; table < file->ntables; table++)
			bytes += strcmp(file->tables[table].family, family) == 0 ? file->tables[table].bytes : 0;
	}
	return bytes;
}

/* Returns the rules in force, which the columns of a family share; NULL if all of its columns are dropped. */
static const Retention *
family_columns(const WideTable *table, int family, ArrayBuildState *names)
{
	const Retention *rules = NULL;

	for (int i = 0; i < table->natts; i++)
	{
		const Column *column = table->attrs[i].family != NULL ? &table->schema->columns[table->attrs[i].slot] : NULL;

		if (column == NULL || column->family != family)
			continue;
		rules = &column->rules[column->nrules - 1];
		accumArrayResult(names, CStringGetTextDatum(get_attname(table->relid, (AttrNumber) (i + 1), false)), false,
						 TEXTOID, CurrentMemoryContext);
	}
	return rules;
}

static void
show_retention(Inspection *out, const Retention *rules)
{
	static const char *const keep_deleted[] = {
		[KEEP_DELETED_FALSE] = "false", [KEEP_DELETED_TRUE] = "true", [KEEP_DELETED_TTL] = "ttl"};
	Interval *ttl = palloc(sizeof(Interval));

	*ttl = (Interval){.time = rules->ttl % USECS_PER_DAY, .day = (int32) (rules->ttl / USECS_PER_DAY)};
	show_int(out, rules->versions);
	show_int(out, rules->min_versions);
	show(out, IntervalPGetDatum(ttl), rules->ttl == TTL_FOREVER);
	show_text(out, keep_deleted[rules->keep_deleted]);
}

static void
show_families(Inspection *out)
{
	const Schema *schema = out->table->schema;
	const Manifest *manifest = job_read_manifest(out->table->store);

	for (int i = 1; i < schema->nfamilies; i++)
	{
		const Family *family = &schema->families[i];
		ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
		const Retention *rules = family_columns(out->table, i, names);

		if (rules == NULL)
			continue;
		show_text(out, family->name);
		show(out, makeArrayResult(names, CurrentMemoryContext), false);
		show_retention(out, rules);
		show_text(out, family->compress ? "snappy" : "none");
		show_text(out, family->bloom ? "row" : "none");
		show_int(out, family->blocksize);
		show(out, BoolGetDatum(family->blockcache), false);
		show(out, BoolGetDatum(family->in_memory), false);
		show_text(out, family->encode ? "auto" : "none");
		show_int(out, family_bytes(manifest, family->name));
	}
}

static void
show_store_files(Inspection *out)
{
	const Manifest *manifest = job_read_manifest(out->table->store);

	for (int i = 0; i < manifest->nfiles; i++)
	{
		const FileInfo *file = manifest->files[i];

		show_int(out, region_of(&manifest->regions, file->first_key) + 1);
		show_int(out, file->id);
		show_int(out, file->run);
		show_text(out, inspect_key_text(out, file->first_key));
		show_text(out, inspect_key_text(out, file->last_key));
		show_int(out, file->rows);
		show_int(out, file->dead_rows);
		show_int(out, file->bytes);
		show_time(out, file->id);
	}
}

static void
show_sizes(Inspection *out, const Manifest *manifest, const Survey *survey)
{
	Store *store = out->table->store;
	bool standby = RecoveryInProgress();

	show_int(out, survey->nregions);
	show_int(out, manifest->nfiles);
	show_int(out, survey->depth);
	show_int(out, manifest->bytes);
	show_int(out, inspect_disk_bytes(store));
	show_int(out, memstore_pool_bytes(store->shared));
	show(out, Int64GetDatum(standby ? 0 : hlog_backlog(store)), standby);
	show_int(out, !standby && job_flush_is_due(store));
	show_int(out, survey->compactions);
}

static void
show_traffic(Inspection *out, const Manifest *manifest)
{
	UpkeepShared *upkeep = &out->table->store->shared->upkeep;
	const RegionTraffic *traffic = traffic_read(out->table->store, manifest);
	RegionTraffic total = {0};

	for (int i = 0; i <= manifest->regions.nsplits; i++)
	{
		total.reads += traffic[i].reads;
		total.writes += traffic[i].writes;
	}
	show_int(out, total.reads);
	show_int(out, total.writes);
	show_int(out, (int64) pg_atomic_read_u64(&upkeep->cache_hits));
	show_int(out, (int64) pg_atomic_read_u64(&upkeep->cache_misses));
	show_int(out, (int64) pg_atomic_read_u64(&upkeep->bloom_skips));
}

static void
show_jobs(Inspection *out, const JobState *state)
{
	const JobTotals *flushes = &state->totals[JOB_FLUSH];
	const JobTotals *minor = &state->totals[JOB_MINOR_COMPACTION];
	const JobTotals *major = &state->totals[JOB_MAJOR_COMPACTION];

	show_int(out, flushes->count);
	show_int(out, flushes->failed);
	show_milliseconds(out, flushes->microseconds);
	show_int(out, flushes->bytes_out);
	show_time(out, flushes->last);
	show_int(out, minor->count + major->count);
	show_int(out, major->count);
	show_int(out, minor->failed + major->failed);
	show_milliseconds(out, minor->microseconds + major->microseconds);
	show_int(out, minor->bytes_out + major->bytes_out);
	show_time(out, Max(minor->last, major->last));
	show_int(out, state->totals[JOB_EXPIRY].count);
	show_int(out, state->totals[JOB_SPLIT].count);
	show_int(out, state->totals[JOB_SPLIT].failed);
	show_int(out, state->totals[JOB_MERGE].count);
	show_int(out, state->blocked_writers);
	show_int(out, state->blocked_writes);
	show_milliseconds(out, state->blocked_microseconds);
}

static void
show_stat_table(Inspection *out)
{
	const Manifest *manifest = job_read_manifest(out->table->store);
	Survey survey = policy_survey(out->table->store, manifest, EFFORT_ROUTINE);
	JobState state = jobstate_copy(out->table->store);

	show_sizes(out, manifest, &survey);
	show_traffic(out, manifest);
	show_jobs(out, &state);
}

static void
collect_running(StoreShared *shared, void *arg)
{
	List **running = arg;

	for (int lane = 0; lane < LANES && shared->database == MyDatabaseId; lane++)
	{
		RunningJob job = {shared->relid};

		LWLockAcquire(&shared->upkeep_lock, LW_SHARED);
		job.progress = shared->upkeep.jobs.running[lane];
		LWLockRelease(&shared->upkeep_lock);
		if (job.progress.pid != 0)
			*running = lappend(*running, memcpy(palloc(sizeof(job)), &job, sizeof(job)));
	}
}

static void
show_progress(Inspection *out, const RunningJob *job)
{
	static const char *const names[JOB_KINDS] = {[JOB_FLUSH] = "flush",
												 [JOB_MINOR_COMPACTION] = "minor compaction",
												 [JOB_MAJOR_COMPACTION] = "major compaction",
												 [JOB_EXPIRY] = "expiry",
												 [JOB_SPLIT] = "split",
												 [JOB_MERGE] = "merge",
												 [JOB_REPACK] = "repack"};

	show(out, ObjectIdGetDatum(job->relid), false);
	show_int(out, job->progress.pid);
	show_text(out, names[job->progress.kind]);
	show(out, BoolGetDatum(job->progress.background), false);
	show_time(out, job->progress.started);
	show_int(out, job->progress.rows_done);
	show_int(out, job->progress.rows_total);
}

PG_FUNCTION_INFO_V1(widecol_regions_of);
PG_FUNCTION_INFO_V1(widecol_families_of);
PG_FUNCTION_INFO_V1(widecol_store_files_of);
PG_FUNCTION_INFO_V1(widecol_stats_of);
PG_FUNCTION_INFO_V1(widecol_running_jobs);

Datum
widecol_regions_of(PG_FUNCTION_ARGS)
{
	return inspect(fcinfo, show_regions, NULL);
}

Datum
widecol_families_of(PG_FUNCTION_ARGS)
{
	return inspect(fcinfo, show_families, NULL);
}

Datum
widecol_store_files_of(PG_FUNCTION_ARGS)
{
	return inspect(fcinfo, show_store_files, NULL);
}

Datum
widecol_stats_of(PG_FUNCTION_ARGS)
{
	return inspect(fcinfo, show_stat_table, NULL);
}

/* Locks no table: it is what one asks when a table is locked. */
Datum
widecol_running_jobs(PG_FUNCTION_ARGS)
{
	Inspection out = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	List *running = NIL;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	shared_each_store(collect_running, &running);
	foreach(cell, running)
	{
		const RunningJob *job = lfirst(cell);

		if (inspect_is_visible(job->relid, &out.may_see_keys))
			show_progress(&out, job);
	}
	return 0;
}
