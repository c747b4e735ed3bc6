/*
 * jobs.h
 *		Flushes, compactions, splits and merges as steps of a transaction.
 *
 * The caller holds a lock on the table.  A job sees all that is committed when
 * it starts, so nothing may read with an older transaction snapshot after it:
 * above READ COMMITTED, jobs run only just before the commit.
 */
#ifndef WIDECOL_JOBS_H
#define WIDECOL_JOBS_H

#include "storage/policy.h"

/* Takes a lane to the end of the transaction. */
extern bool job_lock(Store *store, JobLane lane, bool wait);

/* memstore_flushsize, or less if its MemStore would not fit in widecol.memstore_limit. */
extern int64 job_flush_size(const Store *store);

/* Whether the backlog, or a reader's request, calls for a flush.  Reads only shared memory. */
extern bool job_flush_is_due(Store *store);

/* Whether only a request calls for it, and the last flush is too recent to grant that. */
extern bool job_flush_is_too_soon(Store *store);

/* Whether the lane is so far behind that writers are to wait. */
extern bool job_is_overdue(Store *store, JobLane lane);

/* Needs LANE_FLUSH. */
extern void job_flush(Store *store);

/* The rest need LANE_FILES.  This one runs the job that the policy wants next; false if there is none. */
extern bool job_next(Store *store, Effort effort);

extern void job_major_compaction(Store *store);

/* Moves some chunks down if the shadow table is much larger than its files; see repack.h. */
extern void job_repack(Store *store);

/* Both raise an error for a boundary that cannot be added or removed.  "first" counts from 0. */
extern void job_split(Store *store, Bytes point);
extern void job_merge(Store *store, int first);

/* The file list of all that is committed, with one reference.  It goes with the current memory context. */
extern Manifest *job_read_manifest(Store *store);

/* Measures how many files overlap, for the table's writers too. */
extern int job_measure_depth(Store *store);

/* If set, a running job calls it about ten times a second.  It may raise an error. */
extern void (*job_interrupt)(Store *store);

/* Whether this transaction has flushed the store; the backlog shows that only after its commit. */
extern bool jobs_include_flush(const Store *store);

/* For upkeep.c: the subtransactions from "subxact" on, or the whole transaction, have ended. */
extern void jobs_end(SubTransactionId subxact, bool committed);

#endif
