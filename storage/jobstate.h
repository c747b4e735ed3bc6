/*
 * jobstate.h
 *		A table's record of its jobs, and automatic jobs that may fail.
 */
#ifndef WIDECOL_JOBSTATE_H
#define WIDECOL_JOBSTATE_H

#include "storage/shared.h"
#include "storage/store.h"

static inline JobState *
jobstate_lock(Store *store)
{
	LWLockAcquire(&store->shared->upkeep_lock, LW_EXCLUSIVE);
	return &store->shared->upkeep.jobs;
}

static inline void
jobstate_unlock(Store *store)
{
	LWLockRelease(&store->shared->upkeep_lock);
}

extern JobState jobstate_copy(Store *store);

/* Whether the lane's last automatic job failed too recently for another try. */
extern bool jobstate_resting(Store *store, JobLane lane);

/* Logs the failure of an automatic job, and keeps it for widecol.health. */
extern void jobstate_note_failure(Store *store, JobLane lane, const ErrorData *error);

/* A look at the lane has found nothing wrong. */
extern void jobstate_clear_failures(Store *store, JobLane lane);

/*
 * Runs "work" in a subtransaction.  Returns NULL, or the error that ended it, in
 * the current memory context.  With "keep" false, the subtransaction is rolled
 * back in any case, which gives back its locks.
 */
extern ErrorData *try_in_subtransaction(void (*work)(void *), void *arg, bool keep);

#endif
