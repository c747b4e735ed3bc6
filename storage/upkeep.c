/*
 * upkeep.c
 *		What a commit does for maintenance: wake the workers, wait for them, or stand in.
 *
 * Just before its commit, a transaction reads nothing more, so it can run jobs at
 * any isolation level, and the lanes that it takes are free again at once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "storage/ipc.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/lmgr.h"
#include "storage/settings.h"
#include "storage/upkeep.h"
#include "storage/waits.h"
#include "storage/workers.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

/* Notes in the HLog, which only a flush removes, that call for one. */
#define MAX_NOTES 64

#define POLL_MS 10

/* A table that this transaction has changed, and so has locked. */
typedef struct Touched
{
	Store *store;
	SubTransactionId subxact;
	int64 flushsize;
	bool wrote;
	bool changed; /* its files or its options */
	int loads;
} Touched;

/* A writer's turn at one lane. */
typedef struct Turn
{
	Store *store;
	JobLane lane;
	bool alone; /* there is no worker, so it does all that is due */
	bool done;
} Turn;

static List *touched; /* in TopTransactionContext */
static TimestampTz blocked_since;

/* Unlike job_flush_is_due(), safe after DDL has freed the Schema. */
static bool
wants_flush(const Touched *table)
{
	UpkeepShared *upkeep = &table->store->shared->upkeep;

	return pg_atomic_read_u32(&upkeep->flush_early) || (table->wrote && hlog_backlog(table->store) >= table->flushsize);
}

static void
take_turn(void *arg)
{
	Turn *turn = arg;
	Store *store = turn->store;

	turn->done = job_lock(store, turn->lane, false);
	if (!turn->done)
		return;
	if (turn->lane == LANE_FLUSH && job_flush_is_due(store))
		job_flush(store);
	while (turn->lane == LANE_FILES &&
		   (turn->alone || job_measure_depth(store) >= widecol_settings.blocking_store_files))
	{
		if (!job_next(store, EFFORT_NEEDED))
			break;
	}
}

static void
measure_depth(void *arg)
{
	job_measure_depth(((Turn *) arg)->store);
}

/* The write must not fail because maintenance does, but a cancel is meant for it. */
static bool
try_work(void (*work)(void *), Turn *turn)
{
	ErrorData *error = try_in_subtransaction(work, turn, true);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error != NULL)
		jobstate_note_failure(turn->store, turn->lane, error);
	return error == NULL;
}

/* True if there is no point in waiting any longer. */
static bool
try_turn(Turn *turn)
{
	return jobstate_resting(turn->store, turn->lane) || !try_work(take_turn, turn) || turn->done;
}

static void
count_blocked(Store *store, bool begins)
{
	TimestampTz now = GetCurrentTimestamp();
	JobState *state = jobstate_lock(store);

	state->blocked_writers += begins ? 1 : -1;
	state->blocked_writes += begins;
	state->blocked_microseconds += begins ? 0 : now - blocked_since;
	state->last_blocked = now;
	jobstate_unlock(store);
	blocked_since = now;
}

static void
end_blocked(int code, Datum store)
{
	LWLockReleaseAll();
	count_blocked((Store *) DatumGetPointer(store), false);
}

/* A command that waits for the writer shuts out the workers, and all who come after it. */
static void
wait_or_help(Turn *turn, bool may_help)
{
	while (!(may_help ? try_turn(turn) : jobstate_resting(turn->store, turn->lane)) &&
		   !TimestampDifferenceExceeds(blocked_since, GetCurrentTimestamp(), widecol_settings.blocking_wait_time))
	{
		wait_for_latch(turn->lane == LANE_FLUSH ? WAIT_FLUSH : WAIT_COMPACTION, POLL_MS);
		if (!job_is_overdue(turn->store, turn->lane) || store_is_claimed(turn->store))
			break;
	}
}

/* The depth in shared memory errs high, so it is measured before anyone waits for it. */
static void
hold_back(Store *store, JobLane lane, bool may_help)
{
	Turn turn = {store, lane};

	if (!job_is_overdue(store, lane) || jobstate_resting(store, lane))
		return;
	if (lane == LANE_FILES && (!try_work(measure_depth, &turn) || !job_is_overdue(store, lane)))
		return;
	workers_ask(store, lane);
	count_blocked(store, true);
	PG_ENSURE_ERROR_CLEANUP(end_blocked, PointerGetDatum(store));
	{
		wait_or_help(&turn, may_help);
	}
	PG_END_ENSURE_ERROR_CLEANUP(end_blocked, PointerGetDatum(store));
	count_blocked(store, false);
}

static void
stand_in(Store *store, JobLane lane)
{
	Turn turn = {store, lane, .alone = true};

	jobstate_lock(store)->last_without_worker = GetCurrentTimestamp();
	jobstate_unlock(store);
	try_turn(&turn);
}

/* After DDL the store may describe the table as it was, and no worker could get at it anyway. */
static bool
is_altered(const Store *store)
{
	Relation rel = RelationIdGetRelation(store->relid);
	bool altered = rel == NULL || CheckRelationLockedByMe(rel, ShareRowExclusiveLock, true);

	if (rel != NULL)
		RelationClose(rel);
	return altered;
}

/* A prepared transaction would keep a lane for as long as it stays prepared, so it only waits. */
static void
before_commit(const Touched *table, bool preparing)
{
	Store *store = table->store;
	UpkeepShared *upkeep = &store->shared->upkeep;
	bool deep = job_is_overdue(store, LANE_FILES);

	if (!table->wrote || !(deep || table->changed || wants_flush(table)) || is_altered(store))
		return;
	hold_back(store, LANE_FILES, !preparing);
	if (wants_flush(table) && !workers_wake(LANE_FLUSH) && !preparing && !job_flush_is_too_soon(store))
		stand_in(store, LANE_FLUSH);
	if (!jobs_include_flush(store))
		hold_back(store, LANE_FLUSH, !preparing);
	if ((table->changed || pg_atomic_read_u32(&upkeep->wanted[LANE_FILES])) && !workers_wake(LANE_FILES) && !preparing)
		stand_in(store, LANE_FILES);
}

static void
after_commit(const Touched *table)
{
	Store *store = table->store;
	UpkeepShared *upkeep = &store->shared->upkeep;

	if (table->loads > 0)
	{
		pg_atomic_fetch_add_u32(&upkeep->depth, table->loads);
		pg_atomic_fetch_add_u32(&upkeep->notes, table->loads);
	}
	if (!workers_enabled())
		return;
	if (table->changed && pg_atomic_read_u32(&upkeep->notes) >= MAX_NOTES)
		pg_atomic_write_u32(&upkeep->flush_early, true);
	if (wants_flush(table))
		workers_ask(store, LANE_FLUSH);
	if (table->changed)
		workers_ask(store, LANE_FILES);
	workers_need_launcher();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	bool preparing = event == XACT_EVENT_PRE_PREPARE;
	bool committed = event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE;
	ListCell *cell;

	if (touched == NIL || event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_PRE_COMMIT || preparing)
	{
		for (int i = 0; workers_enabled() && i < list_length(touched); i++)
			before_commit(list_nth(touched, i), preparing);
		return;
	}
	foreach(cell, touched)
	{
		Touched *table = lfirst(cell);

		table->wrote &= !jobs_include_flush(table->store);
	}
	jobs_end(InvalidSubTransactionId, committed);
	foreach(cell, touched)
	{
		if (committed)
			after_commit(lfirst(cell));
	}
	touched = NIL;
}

/* A subtransaction that is rolled back gives up its locks, and the table may then be dropped. */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	ListCell *cell;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	jobs_end(subxact, false);
	foreach(cell, touched)
	{
		if (((Touched *) lfirst(cell))->subxact >= subxact)
			touched = foreach_delete_current(touched, cell);
	}
}

static Touched *
find_touched(const Store *store)
{
	for (int i = list_length(touched) - 1; i >= 0; i--)
	{
		Touched *table = list_nth(touched, i);

		if (table->store == store)
			return table;
	}
	return NULL;
}

bool
upkeep_has_noted(const Store *store)
{
	return find_touched(store) != NULL;
}

static Touched *
touch(Store *store)
{
	static bool registered;
	Touched *table = find_touched(store);
	MemoryContext caller;

	if (table != NULL)
		return table;
	if (!registered)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		registered = true;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	table = palloc(sizeof(Touched));
	*table = (Touched){store, GetCurrentSubTransactionId(), job_flush_size(store)};
	touched = lappend(touched, table);
	MemoryContextSwitchTo(caller);
	return table;
}

void
upkeep_note_write(Store *store, bool files)
{
	Touched *table = touch(store);

	table->wrote = true;
	table->changed |= files;
	table->loads += files;
}

void
upkeep_note_change(Store *store)
{
	touch(store)->changed = true;
}

void
upkeep_request_flush(Store *store)
{
	UpkeepShared *upkeep = &store->shared->upkeep;

	if (pg_atomic_read_u32(&upkeep->flush_early) || !workers_enabled())
		return;
	pg_atomic_write_u32(&upkeep->flush_early, true);
	workers_ask(store, LANE_FLUSH);
}
