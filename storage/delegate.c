/*
 * delegate.c
 *		Asks for a flush, then for every older file to be rewritten, and watches both.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/delegate.h"
#include "storage/hlog.h"
#include "storage/ipc.h"
#include "storage/jobs.h"
#include "storage/jobstate.h"
#include "storage/upkeep.h"
#include "storage/waits.h"
#include "storage/workers.h"
#include "utils/timestamp.h"

/* A table below this share of max_filesize is done before writers would notice. */
#define SMALL_SHARE 4

#define POLL_MS 50

/* The workers may be busy with other tables. */
#define PATIENCE_MS 30000

typedef struct Delegation
{
	Store *store;
	uint64 before; /* files with lower ids are to go */
	TimestampTz last_seen_working;
} Delegation;

/* Waits a little; false if there is no hope of progress. */
static bool
wait_for_worker(Delegation *delegation, JobLane lane)
{
	JobState state = jobstate_copy(delegation->store);

	/* A command that waits for the caller shuts the workers out, in a circle that no deadlock check sees. */
	if (store_is_claimed(delegation->store))
		return false;
	if (state.running[lane].pid != 0)
		delegation->last_seen_working = GetCurrentTimestamp();
	else if (state.failures[lane].count > 0 || !workers_enabled() || !workers_ask(delegation->store, lane) ||
			 TimestampDifferenceExceeds(delegation->last_seen_working, GetCurrentTimestamp(), PATIENCE_MS))
		return false;
	wait_for_latch(lane == LANE_FLUSH ? WAIT_FLUSH : WAIT_COMPACTION, POLL_MS);
	return true;
}

/* A flush that is already running may have missed the latest commits, so one more has to end after it. */
static bool
await_flush(Delegation *delegation)
{
	pg_atomic_uint32 *flush_early = &delegation->store->shared->upkeep.flush_early;

	for (int round = 0; round < 2; round++)
	{
		pg_atomic_write_u32(flush_early, true);
		while (pg_atomic_read_u32(flush_early))
		{
			if (!wait_for_worker(delegation, LANE_FLUSH))
				return false;
		}
	}
	return true;
}

static int
count_old_files(const Delegation *delegation)
{
	Manifest *manifest = job_read_manifest(delegation->store);
	int count = 0;

	for (int i = 0; i < manifest->nfiles; i++)
		count += (uint64) manifest->files[i]->id < delegation->before;
	manifest_release(manifest);
	return count;
}

static bool
await_compactions(Delegation *delegation)
{
	int left = count_old_files(delegation);

	while (left > 0 && wait_for_worker(delegation, LANE_FILES))
	{
		int before = left;

		left = count_old_files(delegation);
		if (left < before)
			delegation->last_seen_working = GetCurrentTimestamp();
	}
	return left == 0;
}

/* Leaves a later caller's request alone. */
static void
withdraw(int code, Datum arg)
{
	const Delegation *delegation = (const Delegation *) DatumGetPointer(arg);
	uint64 expected = delegation->before;

	pg_atomic_compare_exchange_u64(&delegation->store->shared->upkeep.major_before, &expected, 0);
}

bool
delegate_major_compaction(Store *store)
{
	Delegation delegation = {store, .last_seen_working = GetCurrentTimestamp()};
	volatile bool done = false;

	if (!workers_enabled() || TransactionIdIsValid(GetTopTransactionIdIfAny()) || upkeep_has_noted(store) ||
		job_read_manifest(store)->bytes < store->schema->max_filesize / SMALL_SHARE || !await_flush(&delegation))
		return false;
	delegation.before = hlog_next_stamp(store);
	pg_atomic_write_u64(&store->shared->upkeep.major_before, delegation.before);
	PG_ENSURE_ERROR_CLEANUP(withdraw, PointerGetDatum(&delegation));
	{
		done = await_compactions(&delegation);
	}
	PG_END_ENSURE_ERROR_CLEANUP(withdraw, PointerGetDatum(&delegation));
	withdraw(0, PointerGetDatum(&delegation));
	return done;
}
