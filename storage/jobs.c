/*
 * jobs.c
 *		Runs maintenance jobs, shows their progress, and counts those that commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/repack.h"
#include "storage/rewrite.h"
#include "storage/settings.h"
#include "storage/traffic.h"
#include "storage/upkeep.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* Regions share a compaction up to this size, so that many small ones cost few changes of the file list. */
#define SHARED_COMPACTION_BYTES (INT64CONST(32) * 1024 * 1024)

/* HBase's: writers wait at this many times memstore_flushsize. */
#define BLOCKING_FLUSHES 4

/* A MemStore takes up to three times its backlog, and the last one stays while the next one fills. */
#define MEMSTORE_FACTOR 6

/* Flushes that the backlog does not call for take at most a fifth of the time. */
#define EARLY_FLUSH_GAP_MICROSECONDS 100000
#define EARLY_FLUSH_GAP_FACTOR 4

#define PROGRESS_ROWS 256
#define INTERRUPT_MS 100

typedef struct Job
{
	Store *store;
	JobKind kind;
	SubTransactionId subxact;
	TimestampTz started;
	int64 microseconds;
	int64 count;
	RewriteResult result;
} Job;

void (*job_interrupt)(Store *store);

static List *jobs; /* of this transaction, in TopTransactionContext */
static Job *running;
static int64 rows_unreported;
static int steps;
static TimestampTz last_interrupt;

static JobLane
lane_of(JobKind kind)
{
	return kind == JOB_FLUSH ? LANE_FLUSH : LANE_FILES;
}

static void
show_progress(Job *job, JobProgress progress)
{
	jobstate_lock(job->store)->running[lane_of(job->kind)] = progress;
	jobstate_unlock(job->store);
}

static Job *
begin_job(Store *store, JobKind kind, int64 rows)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Job *job = palloc(sizeof(Job));

	*job = (Job){store, kind, GetCurrentSubTransactionId(), GetCurrentTimestamp(), .count = 1};
	jobs = lappend(jobs, job);
	MemoryContextSwitchTo(caller);
	upkeep_note_change(store);
	running = job;
	rows_unreported = steps = 0;
	last_interrupt = job->started;
	show_progress(job, (JobProgress){MyProcPid, kind, job_interrupt != NULL, job->started, .rows_total = rows});
	return job;
}

static void
stop_running(void)
{
	running->microseconds = GetCurrentTimestamp() - running->started;
	show_progress(running, (JobProgress){0});
	running = NULL;
}

static void
end_job(void)
{
	upkeep_step();
	if (running->result.bytes_in > 0)
		pg_atomic_write_u32(&running->store->shared->upkeep.last_deleter, GetTopTransactionId());
	stop_running();
	CommandCounterIncrement();
}

static void
poll_interrupt(void)
{
	if (job_interrupt != NULL && INTERRUPTS_CAN_BE_PROCESSED() &&
		TimestampDifferenceExceeds(last_interrupt, GetCurrentTimestamp(), INTERRUPT_MS))
	{
		last_interrupt = GetCurrentTimestamp();
		job_interrupt(running->store);
	}
}

void
upkeep_progress(int64 rows)
{
	JobProgress *progress;

	rows_unreported += rows;
	if (running == NULL || rows_unreported < PROGRESS_ROWS)
		return;
	progress = &jobstate_lock(running->store)->running[lane_of(running->kind)];
	progress->rows_done += rows_unreported;
	progress->rows_total = Max(progress->rows_total, progress->rows_done);
	jobstate_unlock(running->store);
	rows_unreported = 0;
	poll_interrupt();
}

/* Deleting a large region's chunks, or writing huge rows, takes long and shows no progress in rows. */
void
upkeep_step(void)
{
	if (running == NULL)
		return;
	poll_interrupt();
	if (unlikely(++steps == widecol_settings.debug_fail_step))
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("maintenance failed at step %d, as asked", steps),
				errhint("Set widecol.debug_fail_step to 0."));
}

static void
count_job(const Job *job, bool committed)
{
	UpkeepShared *upkeep = &job->store->shared->upkeep;
	JobState *state = jobstate_lock(job->store);
	JobTotals *totals = &state->totals[job->kind];

	if (committed && (job->count > 0 || job->result.bytes_in > 0))
	{
		totals->count += job->count;
		totals->microseconds += job->microseconds;
		totals->bytes_in += job->result.bytes_in;
		totals->bytes_out += job->result.bytes_out;
		totals->last = job->started + job->microseconds;
		pg_atomic_fetch_add_u64(&upkeep->dead_bytes[lane_of(job->kind)], job->result.bytes_in);
		pg_atomic_fetch_add_u32(&upkeep->notes, 1);
	}
	else if (!committed && job == running)
		totals->failed++;
	if (committed)
		state->failures[lane_of(job->kind)].count = 0;
	if (committed && job->kind == JOB_FLUSH)
	{
		state->next_early_flush =
			GetCurrentTimestamp() + Max(EARLY_FLUSH_GAP_MICROSECONDS, EARLY_FLUSH_GAP_FACTOR * job->microseconds);
		pg_atomic_fetch_add_u32(&upkeep->depth, job->result.files_out > 0);
		pg_atomic_write_u32(&upkeep->notes, 0);
		pg_atomic_write_u32(&upkeep->flush_early, false);
		if (pg_atomic_exchange_u32(&upkeep->scans_waiting, false))
			pg_atomic_write_u64(&upkeep->merge_before, GetCurrentTimestamp());
	}
	else if (committed)
		pg_atomic_write_u64(&upkeep->rows_merged, 0);
	jobstate_unlock(job->store);
}

bool
jobs_include_flush(const Store *store)
{
	ListCell *cell;

	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		if (job->store == store && job->kind == JOB_FLUSH)
			return true;
	}
	return false;
}

void
jobs_end(SubTransactionId subxact, bool committed)
{
	ListCell *cell;

	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		if (job->subxact < subxact)
			continue;
		count_job(job, committed);
		if (job == running)
			stop_running();
		jobs = foreach_delete_current(jobs, cell);
	}
}

bool
job_lock(Store *store, JobLane lane, bool wait)
{
	return rewrite_lock(store, lane == LANE_FLUSH ? REWRITE_LOCK_FLUSH : REWRITE_LOCK_FILES, wait);
}

/* A job cannot delete rows that were written under its own command id. */
static View *
open_view(Store *store)
{
	CommandCounterIncrement();
	return view_open_latest(store);
}

Manifest *
job_read_manifest(Store *store)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Manifest *manifest = manifest_read(store, snapshot);

	MemoryContextSetParent(manifest->context, CurrentMemoryContext);
	UnregisterSnapshot(snapshot);
	return manifest;
}

static Survey
survey_latest(Store *store, Effort effort)
{
	const Manifest *manifest;
	Survey survey;

	CommandCounterIncrement();
	manifest = job_read_manifest(store);
	survey = policy_survey(store, manifest, effort);
	traffic_follow(store, manifest);
	pg_atomic_write_u32(&store->shared->upkeep.depth, survey.depth);
	return survey;
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "widecol job", ALLOCSET_DEFAULT_SIZES));
}

static void
leave_scratch(MemoryContext caller)
{
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

int
job_measure_depth(Store *store)
{
	MemoryContext caller = enter_scratch();
	int depth = survey_latest(store, EFFORT_NEEDED).depth;

	leave_scratch(caller);
	return depth;
}

int64
job_flush_size(const Store *store)
{
	return Min(store->schema->memstore_flushsize, widecol_settings.memstore_limit * INT64CONST(1024) / MEMSTORE_FACTOR);
}

bool
job_flush_is_due(Store *store)
{
	return hlog_backlog(store) >= job_flush_size(store) || pg_atomic_read_u32(&store->shared->upkeep.flush_early);
}

bool
job_flush_is_too_soon(Store *store)
{
	return hlog_backlog(store) < job_flush_size(store) && GetCurrentTimestamp() < jobstate_copy(store).next_early_flush;
}

bool
job_is_overdue(Store *store, JobLane lane)
{
	if (lane == LANE_FLUSH)
		return hlog_backlog(store) >= BLOCKING_FLUSHES * job_flush_size(store);
	return pg_atomic_read_u32(&store->shared->upkeep.depth) >= (uint32) widecol_settings.blocking_store_files;
}

void
job_flush(Store *store)
{
	MemoryContext caller = enter_scratch();
	Job *job = begin_job(store, JOB_FLUSH, 0);
	View *view = open_view(store); /* much of the work, if no reader has built the MemStore */

	jobstate_lock(store)->running[LANE_FLUSH].rows_total = view_fresh_rows(view);
	jobstate_unlock(store);
	if (!rewrite_flush(view, &job->result))
		job->count = 0;
	end_job();
	view_close(view);
	leave_scratch(caller);
}

static Job *
rewrite(View *view, JobKind kind, List *files)
{
	int64 rows = 0;
	ListCell *cell;
	Job *job;

	foreach(cell, files)
		rows += ((const FileInfo *) lfirst(cell))->rows;
	job = begin_job(view->store, kind, rows);
	rewrite_files(view, files, &view->manifest->regions, &job->result);
	end_job();
	return job;
}

static int64
bytes_of_files(List *files)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, files)
		bytes += ((const FileInfo *) lfirst(cell))->bytes;
	return bytes;
}

static void
change_manifest(View *view, JobKind kind, int64 count, const ManifestChange *change)
{
	Job *job = begin_job(view->store, kind, 0);

	job->count = count;
	job->result.bytes_in = bytes_of_files(change->removed);
	manifest_change(view->store, change, view->snapshot, GetCurrentCommandId(true));
	end_job();
}

static void
set_regions(View *view, const RegionMap *regions)
{
	int added = regions->nsplits - view->manifest->regions.nsplits;
	ManifestChange change = {.regions = regions, .old_regions_id = view->manifest->regions_id};

	change_manifest(view, added > 0 ? JOB_SPLIT : JOB_MERGE, abs(added), &change);
}

static bool
drop_expired(View *view, const Survey *survey)
{
	ManifestChange change = {0};
	ListCell *cell;

	foreach(cell, survey->maybe_expired)
	{
		if (rewrite_file_expired(view, lfirst(cell)))
			change.removed = lappend(change.removed, lfirst(cell));
	}
	if (change.removed != NIL)
		change_manifest(view, JOB_EXPIRY, list_length(change.removed), &change);
	return change.removed != NIL;
}

/* One file at a time: merged with those of other layers, its halves would overlap more than it did. */
static bool
cut_straddler(View *view, const Survey *survey)
{
	for (int i = 0; i < survey->nregions; i++)
	{
		const FileInfo *file = survey->regions[i].straddler;

		if (file != NULL)
		{
			rewrite(view, JOB_SPLIT, list_make1(unconstify(FileInfo *, file)))->count = 0;
			return true;
		}
	}
	return false;
}

/* As in HBase: the middle block of the largest file, and no split if it has only one. */
static bool
split_inside_file(View *view, const RegionSurvey *region, Bytes *point)
{
	const FileInfo *largest = region->files[0];
	MemoryContext caller = enter_scratch();
	ReadCounters counters = {0};
	FileCursor *cursor = filecursor_create(view->store, view->schema, view->snapshot, &counters);
	StringInfoData key;
	int nblocks;

	for (int i = 1; i < region->nfiles; i++)
		largest = region->files[i]->bytes > largest->bytes ? region->files[i] : largest;
	filecursor_open(cursor, largest, &nblocks);
	if (nblocks > 1)
	{
		MemoryContext scratch = MemoryContextSwitchTo(caller);

		initStringInfo(&key);
		MemoryContextSwitchTo(scratch);
		filecursor_set_block(cursor, nblocks / 2);
		filecursor_key(cursor, 0, &key);
		*point = bytes_of(key.data, key.len);
	}
	leave_scratch(caller);
	return nblocks > 1;
}

static bool
split_large_regions(View *view, const Survey *survey)
{
	const RegionMap *old = &view->manifest->regions;
	Bytes *splits = palloc(2 * survey->nregions * sizeof(Bytes));
	RegionMap regions = {splits, 0};

	for (int i = 0; i < survey->nregions; i++)
	{
		const RegionSurvey *region = &survey->regions[i];
		Bytes *point = &splits[regions.nsplits];

		if (survey->nregions + regions.nsplits - i < MAX_REGIONS && policy_wants_split(region, view->schema) &&
			(policy_split_between_files(region, point) || split_inside_file(view, region, point)))
			regions.nsplits++;
		if (i < old->nsplits)
			splits[regions.nsplits++] = old->splits[i];
	}
	if (regions.nsplits > old->nsplits)
		set_regions(view, &regions);
	return regions.nsplits > old->nsplits;
}

static int
compare_urgency(const ListCell *a, const ListCell *b)
{
	const RegionSurvey *left = lfirst(a);
	const RegionSurvey *right = lfirst(b);

	if (left->kind != right->kind)
		return left->kind == JOB_MINOR_COMPACTION ? -1 : 1;
	return left->depth != right->depth ? right->depth - left->depth : left->number - right->number;
}

/* After failures, regions are tried singly and in turn, so that a damaged one does not hold up the rest. */
static bool
compact_regions(View *view, const Survey *survey)
{
	int failures = jobstate_copy(view->store).failures[LANE_FILES].count;
	List *due = NIL;
	List *files = NIL;
	int64 bytes = 0;
	JobKind kind;
	ListCell *cell;

	for (int i = 0; i < survey->nregions; i++)
	{
		if (survey->regions[i].compaction != NIL)
			due = lappend(due, &survey->regions[i]);
	}
	if (due == NIL)
		return false;
	list_sort(due, compare_urgency);
	if (failures > 0)
		due = list_make1(list_nth(due, failures % list_length(due)));
	kind = ((const RegionSurvey *) linitial(due))->kind;
	foreach(cell, due)
	{
		const RegionSurvey *region = lfirst(cell);

		bytes += bytes_of_files(region->compaction);
		if (files != NIL && (region->kind != kind || bytes > SHARED_COMPACTION_BYTES))
			break;
		files = list_concat(files, region->compaction);
	}
	rewrite(view, kind, files);
	return true;
}

static bool
may_have_work(const Survey *survey, const Schema *schema)
{
	for (int i = 0; i < survey->nregions; i++)
	{
		if (survey->regions[i].straddler != NULL || policy_wants_split(&survey->regions[i], schema))
			return true;
	}
	return survey->compactions > 0 || survey->maybe_expired != NIL;
}

/* A view builds the table's MemStore, which a table with nothing to do is spared. */
bool
job_next(Store *store, Effort effort)
{
	MemoryContext caller = enter_scratch();
	Survey survey = survey_latest(store, effort);
	bool worked = false;

	if (may_have_work(&survey, store->schema))
	{
		View *view = open_view(store);

		survey = policy_survey(store, view->manifest, effort);
		worked = drop_expired(view, &survey) || cut_straddler(view, &survey) ||
				 (effort != EFFORT_ASKED && split_large_regions(view, &survey)) || compact_regions(view, &survey);
		view_close(view);
	}
	leave_scratch(caller);
	return worked;
}

/* Runs "step" on the latest view until it finds nothing to do. */
static void
repeat_step(Store *store, bool (*step)(View *, const Survey *))
{
	for (bool worked = true; worked;)
	{
		MemoryContext caller = enter_scratch();
		View *view = open_view(store);
		Survey survey = policy_survey(store, view->manifest, EFFORT_NEEDED);

		traffic_follow(store, view->manifest);
		worked = step(view, &survey);
		view_close(view);
		leave_scratch(caller);
	}
}

void
job_major_compaction(Store *store)
{
	View *view;
	List *files = NIL;

	repeat_step(store, drop_expired);
	view = open_view(store);
	for (int i = 0; i < view->manifest->nfiles; i++)
		files = lappend(files, unconstify(FileInfo *, view->manifest->files[i]));
	if (files != NIL)
		rewrite(view, JOB_MAJOR_COMPACTION, files);
	view_close(view);
}

void
job_repack(Store *store)
{
	BlockNumber from = repack_chunks_from(store, job_read_manifest(store)->bytes);

	if (from != InvalidBlockNumber)
	{
		Job *job = begin_job(store, JOB_REPACK, 0);

		job->result.bytes_in = repack_chunks(store, from);
		end_job();
	}
}

/* The view's boundaries with "removed" of them gone from "at" on, and "added", if any, there instead. */
static void
splice_regions(View *view, int at, int removed, const Bytes *added)
{
	const RegionMap *old = &view->manifest->regions;
	Bytes *splits = palloc((old->nsplits + 1) * sizeof(Bytes));
	RegionMap regions = {splits, 0};

	for (int i = 0; i <= old->nsplits; i++)
	{
		if (i == at && added != NULL)
			splits[regions.nsplits++] = *added;
		if (i < old->nsplits && (i < at || i >= at + removed))
			splits[regions.nsplits++] = old->splits[i];
	}
	set_regions(view, &regions);
}

void
job_split(Store *store, Bytes point)
{
	View *view = open_view(store);
	const RegionMap *old = &view->manifest->regions;
	int region = region_of(old, point);

	if (region > 0 && bytes_equal(old->splits[region - 1], point))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("region %d of table \"%s\" already starts at this key", region + 1, get_rel_name(store->relid)),
				errhint("The view widecol.regions shows where the regions start."));
	if (old->nsplits + 1 >= MAX_REGIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a table can have at most %d regions", MAX_REGIONS),
				errhint("Join some with widecol.merge_regions() first."));
	splice_regions(view, region, 0, &point);
	view_close(view);
	repeat_step(store, cut_straddler);
}

void
job_merge(Store *store, int first)
{
	View *view = open_view(store);
	int nregions = view->manifest->regions.nsplits + 1;

	if (first < 0 || first >= nregions - 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("table \"%s\" has no region %d", get_rel_name(store->relid), first < 0 ? first + 1 : first + 2),
				errhint("Its regions are numbered from 1 to %d.", nregions));
	splice_regions(view, first, 1, NULL);
	view_close(view);
	repeat_step(store, cut_straddler);
}
