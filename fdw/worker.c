/*
 * worker.c
 *		A background worker: one lane of every table of one database.
 *
 * Each job is a transaction of its own.  The worker gives way to anyone who
 * waits for its table or its database, and exits soon after the work runs out.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "fdw/widetable.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/hlog.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/lmgr.h"
#include "storage/reclaim.h"
#include "storage/repack.h"
#include "storage/settings.h"
#include "storage/traffic.h"
#include "storage/upkeep.h"
#include "storage/waits.h"
#include "storage/workers.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#define POLL_MS 100

/* How long it stays with nothing to do, and with only work that cannot be done yet. */
#define LINGER_MS 1000
#define PATIENCE_MS 30000

typedef enum Outcome
{
	OUTCOME_NOTHING,
	OUTCOME_LATER,
	OUTCOME_WORKED
} Outcome;

typedef struct Visit Visit;
typedef Outcome (*Task)(Visit *visit);

/* One transaction on one table. */
struct Visit
{
	Oid relid;
	Task task;
	JobLane lane; /* to which a failure belongs */
	Store *store;
	Outcome outcome;
};

PGDLLEXPORT void widecol_worker_main(Datum argument);

static JobLane lane;
static MemoryContext round_context;
static List *vacuums; /* in round_context */
static List *served;  /* OIDs, in TopMemoryContext */

/* DROP DATABASE, and CREATE DATABASE with it as the template, lock it and then wait for its backends to go. */
static bool
database_is_claimed(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

static void
give_way(Store *store)
{
	if (store_is_claimed(store) || database_is_claimed())
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("maintenance gives way to another command"));
}

static Outcome
flush_table(Store *store)
{
	if (!job_flush_is_due(store))
		return OUTCOME_NOTHING;
	if (job_flush_is_too_soon(store))
		return OUTCOME_LATER;
	job_flush(store);
	return OUTCOME_WORKED;
}

static void
plan_vacuums(Store *store, bool thorough)
{
	MemoryContext caller = MemoryContextSwitchTo(round_context);

	vacuums = reclaim_plan(vacuums, store, thorough);
	MemoryContextSwitchTo(caller);
}

static Outcome
run_job(Visit *visit)
{
	Store *store = visit->store;
	Outcome outcome;

	if (jobstate_resting(store, lane) || !job_lock(store, lane, false))
		return OUTCOME_LATER;
	if (lane == LANE_FLUSH)
		outcome = flush_table(store);
	else
	{
		outcome = job_next(store, EFFORT_ROUTINE) ? OUTCOME_WORKED : OUTCOME_NOTHING;
		plan_vacuums(store, false);
	}
	if (outcome == OUTCOME_NOTHING)
		jobstate_clear_failures(store, lane);
	return outcome;
}

static Outcome
finish_vacuums(Visit *visit)
{
	plan_vacuums(visit->store, true);
	return OUTCOME_NOTHING;
}

/* Its commit starts another compactor, which vacuums and goes on: that paces the work. */
static Outcome
repack_if_idle(Visit *visit)
{
	Store *store = visit->store;

	if (hlog_backlog(store) > 0 || !job_lock(store, LANE_FILES, false))
		return OUTCOME_NOTHING;
	job_repack(store);
	if (repack_hlog_is_stranded(store) && job_lock(store, LANE_FLUSH, false))
	{
		/* A flush does nothing unless it has two notes to fold. */
		store_fence(store);
		job_flush(store);
	}
	return OUTCOME_NOTHING;
}

/* No write stays in the HLog for much longer than two intervals. */
static Outcome
check_timers(Visit *visit)
{
	Store *store = visit->store;
	UpkeepShared *upkeep = &store->shared->upkeep;
	TimestampTz last_flush = jobstate_copy(store).totals[JOB_FLUSH].last;

	workers_need_launcher(); /* it may have left before this table was known */
	traffic_fade(store);
	if (hlog_backlog(store) > 0 &&
		TimestampDifferenceExceeds(last_flush, GetCurrentTimestamp(), widecol_settings.maintenance_interval * 1000))
		pg_atomic_write_u32(&upkeep->flush_early, true);
	pg_atomic_write_u32(&upkeep->wanted[LANE_FILES], true);

	/* This worker may have taken the last slot. */
	if (job_flush_is_due(store) && !workers_ask(store, LANE_FLUSH) && job_lock(store, LANE_FLUSH, false))
	{
		visit->lane = LANE_FLUSH;
		job_flush(store);
	}
	return OUTCOME_NOTHING;
}

/* No user code is known to run in a job.  If any did, it would run as the table's owner. */
static void
open_and_run(void *arg)
{
	Visit *visit = arg;
	Relation rel = relation_open(visit->relid, NoLock);
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(rel->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	pgstat_report_activity(STATE_RUNNING, psprintf("widecol: maintaining %s", RelationGetRelationName(rel)));
	visit->store = widetable_get(rel)->store;
	if (visit->store != NULL && !store_is_subscribed(visit->store))
		visit->outcome = visit->task(visit);
	SetUserIdAndSecContext(user, security);
	relation_close(rel, NoLock);
}

static void
visit_locked(Visit *visit)
{
	ErrorData *error;

	if (!is_widecol_table(visit->relid))
	{
		shared_forget_store(MyDatabaseId, visit->relid);
		return;
	}
	error = try_in_subtransaction(open_and_run, visit, true);
	if (error == NULL || visit->store == NULL)
		return;
	visit->outcome = OUTCOME_LATER;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		jobstate_note_failure(visit->store, visit->lane, error);
}

static void
collect_wanted(StoreShared *shared, void *arg)
{
	List **relids = arg;

	if (shared->database == MyDatabaseId && pg_atomic_read_u32(&shared->upkeep.wanted[lane]))
		*relids = lappend_oid(*relids, shared->relid);
}

/* The mark is cleared before the job and set again after it, so a request that comes meanwhile is not lost. */
static Outcome
visit_table(Oid relid, Task task)
{
	Visit visit = {relid, task, lane};

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (ConditionalLockRelationOid(relid, AccessShareLock))
	{
		if (task == run_job)
			pg_atomic_write_u32(&shared_store(relid)->upkeep.wanted[lane], false);
		visit_locked(&visit);
		if (task == run_job && visit.outcome != OUTCOME_NOTHING)
			pg_atomic_write_u32(&visit.store->shared->upkeep.wanted[lane], true);
	}
	else
		visit.outcome = OUTCOME_LATER;
	CommitTransactionCommand();
	MemoryContextSwitchTo(round_context);
	reclaim_run(vacuums);
	vacuums = NIL;
	pgstat_report_activity(STATE_IDLE, NULL);
	return visit.outcome;
}

/* The best outcome among the tables. */
static Outcome
visit_tables(List *relids, Task task)
{
	Outcome best = OUTCOME_NOTHING;
	ListCell *cell;

	foreach(cell, relids)
	{
		Outcome outcome;

		CHECK_FOR_INTERRUPTS();
		if (database_is_claimed())
			break;
		outcome = visit_table(lfirst_oid(cell), task);
		best = Max(best, outcome);
	}
	return best;
}

static void
sweep(void)
{
	List *relids = NIL;

	StartTransactionCommand();
	if (widecol_settings.maintenance && OidIsValid(get_extension_oid("widecol_fdw", true)))
		relids = widetable_list();
	MemoryContextSwitchTo(round_context);
	relids = list_copy(relids);
	CommitTransactionCommand();
	MemoryContextSwitchTo(round_context);
	visit_tables(relids, check_timers);
}

static Outcome
serve_wanted(void)
{
	List *relids = NIL;

	shared_each_store(collect_wanted, &relids);
	if (lane == LANE_FILES)
	{
		MemoryContextSwitchTo(TopMemoryContext);
		served = list_concat(served, relids);
		list_sort(served, list_oid_cmp);
		list_deduplicate_oid(served);
		MemoryContextSwitchTo(round_context);
	}
	return visit_tables(relids, run_job);
}

/* A session can turn maintenance on where the server has it off, so only a change to off stops the worker. */
static bool
was_turned_off(void)
{
	bool was_on = widecol_settings.maintenance;

	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return was_on && !widecol_settings.maintenance;
}

/* A short lock_timeout keeps the worker out of deadlocks, in which a user's transaction might be the victim. */
static void
connect_to(Oid database)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "500ms"},
		{"role", "none"},
		{"search_path", ""},
		{"synchronous_commit", "local"},
		{"zero_damaged_pages", "off"},
#if PG_VERSION_NUM >= 170000
		{"transaction_timeout", "0"},
#endif
		{"max_parallel_maintenance_workers", "0"}
	};

	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	round_context = AllocSetContextCreate(TopMemoryContext, "widecol worker", ALLOCSET_DEFAULT_SIZES);
	job_interrupt = give_way;
}

void
widecol_worker_main(Datum argument)
{
	TimestampTz last_busy;
	Oid database;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!worker_take_slot(argument, &database, &lane))
		return;
	connect_to(database);

	/* A writer starts the worker just before the commit that brings the work. */
	last_busy = GetCurrentTimestamp();
	while (!was_turned_off() && !database_is_claimed())
	{
		Outcome outcome;

		MemoryContextReset(round_context);
		MemoryContextSwitchTo(round_context);
		if (worker_begin_round())
			sweep();
		outcome = serve_wanted();
		pgstat_report_stat(false);
		if (outcome == OUTCOME_WORKED)
			last_busy = GetCurrentTimestamp();
		else if (TimestampDifferenceExceeds(last_busy, GetCurrentTimestamp(),
											outcome == OUTCOME_LATER ? PATIENCE_MS : LINGER_MS) &&
				 worker_retire())
		{
			visit_tables(served, finish_vacuums);
			visit_tables(served, repack_if_idle);
			return;
		}
		else
			wait_for_latch(WAIT_IDLE, POLL_MS);
	}
}
