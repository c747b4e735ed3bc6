/*
 * workers.c
 *		The slots that say which background workers run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/settings.h"
#include "storage/shared.h"
#include "storage/workers.h"
#include "utils/timestamp.h"

/* A process that has not shown up by then is taken to have failed to start. */
#define START_TIMEOUT_MS 5000

#define LAUNCHER_RESTART_SECONDS 5

static WorkerSlot *my_slot;

static UpkeepCluster *
lock_cluster(LWLock **lock)
{
	UpkeepCluster *cluster = shared_upkeep_cluster(lock);

	LWLockAcquire(*lock, LW_EXCLUSIVE);
	return cluster;
}

static BackgroundWorker
describe(const char *type, const char *function, int argument)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "$libdir/widecol_fdw",
							   .bgw_main_arg = Int32GetDatum(argument)};

	strlcpy(worker.bgw_name, type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_type, type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

/* It comes back after a crash of the server or an error of its own, but not after it has left by choice. */
static BackgroundWorker
describe_launcher(void)
{
	BackgroundWorker launcher = describe("widecol launcher", "widecol_launcher_main", 0);

	launcher.bgw_restart_time = LAUNCHER_RESTART_SECONDS;
	return launcher;
}

void
workers_init(void)
{
	BackgroundWorker launcher = describe_launcher();

	if (process_shared_preload_libraries_in_progress)
		RegisterBackgroundWorker(&launcher);
}

bool
workers_enabled(void)
{
	return widecol_settings.maintenance && !IsBinaryUpgrade && !RecoveryInProgress();
}

void
workers_need_launcher(void)
{
	LWLock *lock;
	UpkeepCluster *cluster = shared_upkeep_cluster(&lock);
	TimestampTz now;

	if (likely(cluster->launcher_runs) || !workers_enabled())
		return;
	now = GetCurrentTimestamp();
	LWLockAcquire(lock, LW_EXCLUSIVE);
	if (!cluster->launcher_runs && TimestampDifferenceExceeds(cluster->launcher_requested, now, START_TIMEOUT_MS))
	{
		BackgroundWorker launcher = describe_launcher();

		cluster->launcher_requested = now;
		RegisterDynamicBackgroundWorker(&launcher, NULL);
	}
	LWLockRelease(lock);
}

static bool
slot_is_live(const WorkerSlot *slot)
{
	return OidIsValid(slot->database) &&
		   (slot->latch != NULL ||
			!TimestampDifferenceExceeds(slot->requested, GetCurrentTimestamp(), START_TIMEOUT_MS));
}

static WorkerSlot *
find_or_start(UpkeepCluster *cluster, Oid database, JobLane lane)
{
	WorkerSlot *unused = NULL;
	BackgroundWorker worker;

	for (int i = 0; i < MAX_WORKERS; i++)
	{
		WorkerSlot *slot = &cluster->workers[i];

		if (!slot_is_live(slot))
			unused = unused != NULL ? unused : slot;
		else if (slot->database == database && slot->lane == lane)
			return slot;
	}
	if (unused == NULL)
		return NULL;
	worker = describe(lane == LANE_FLUSH ? "widecol flusher" : "widecol compactor", "widecol_worker_main",
					  (int) (unused - cluster->workers));
	if (!RegisterDynamicBackgroundWorker(&worker, NULL))
		return NULL;
	*unused = (WorkerSlot){.database = database, .lane = lane, .requested = GetCurrentTimestamp()};
	return unused;
}

static bool
wake(Oid database, JobLane lane, bool sweep)
{
	LWLock *lock;
	WorkerSlot *slot = find_or_start(lock_cluster(&lock), database, lane);
	Latch *latch = NULL;

	if (slot != NULL)
	{
		latch = slot->woken ? NULL : slot->latch;
		slot->woken = true;
		slot->sweep |= sweep;
	}
	LWLockRelease(lock);
	if (latch != NULL)
		SetLatch(latch);
	return slot != NULL;
}

bool
workers_wake(JobLane lane)
{
	return wake(MyDatabaseId, lane, false);
}

bool
workers_ask(Store *store, JobLane lane)
{
	pg_atomic_write_u32(&store->shared->upkeep.wanted[lane], true);
	return workers_wake(lane);
}

bool
workers_request_sweep(Oid database)
{
	return wake(database, LANE_FILES, true);
}

static bool
free_slot(bool even_if_woken)
{
	LWLock *lock;

	lock_cluster(&lock);
	if (my_slot != NULL && (even_if_woken || !my_slot->woken))
	{
		*my_slot = (WorkerSlot){0};
		my_slot = NULL;
	}
	LWLockRelease(lock);
	return my_slot == NULL;
}

static void
on_worker_exit(int code, Datum arg)
{
	free_slot(true);
}

bool
worker_take_slot(Datum argument, Oid *database, JobLane *lane)
{
	LWLock *lock;
	WorkerSlot *slot;

	before_shmem_exit(on_worker_exit, 0);
	slot = &lock_cluster(&lock)->workers[DatumGetInt32(argument)];
	if (OidIsValid(slot->database) && slot->latch == NULL)
	{
		my_slot = slot;
		slot->latch = MyLatch;
		*database = slot->database;
		*lane = slot->lane;
	}
	LWLockRelease(lock);
	return my_slot != NULL;
}

bool
worker_begin_round(void)
{
	LWLock *lock;
	bool sweep;

	lock_cluster(&lock);
	my_slot->woken = false;
	sweep = my_slot->sweep;
	my_slot->sweep = false;
	LWLockRelease(lock);
	return sweep;
}

bool
worker_retire(void)
{
	return free_slot(false);
}

static void
on_launcher_exit(int code, Datum arg)
{
	LWLock *lock;
	UpkeepCluster *cluster = lock_cluster(&lock);

	cluster->launcher_runs = false;
	cluster->launcher_requested = 0;
	LWLockRelease(lock);
}

bool
launcher_take_slot(void)
{
	LWLock *lock;
	UpkeepCluster *cluster = lock_cluster(&lock);
	bool taken = !cluster->launcher_runs;

	cluster->launcher_runs = true;
	LWLockRelease(lock);
	if (taken)
		before_shmem_exit(on_launcher_exit, 0);
	return taken;
}
