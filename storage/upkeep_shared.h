/*
 * upkeep_shared.h
 *		The part of shared memory that maintenance and statistics keep.
 */
#ifndef WIDECOL_UPKEEP_SHARED_H
#define WIDECOL_UPKEEP_SHARED_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "utils/dsa.h"

/* One job runs in each of a table's lanes at a time, so a long compaction holds up no flush. */
typedef enum JobLane
{
	LANE_FLUSH,
	LANE_FILES
} JobLane;

#define LANES 2

typedef enum JobKind
{
	JOB_FLUSH,
	JOB_MINOR_COMPACTION,
	JOB_MAJOR_COMPACTION,
	JOB_EXPIRY,
	JOB_SPLIT,
	JOB_MERGE,
	JOB_REPACK
} JobKind;

#define JOB_KINDS 7

/* The job that runs in a lane, if "pid" is set. */
typedef struct JobProgress
{
	int pid;
	JobKind kind;
	bool background;
	TimestampTz started;
	int64 rows_done;
	int64 rows_total;
} JobProgress;

/* The automatic jobs that have failed in a lane since one last succeeded. */
typedef struct JobFailures
{
	int count;
	TimestampTz last;
	char message[192];
} JobFailures;

/* The committed jobs of one kind. */
typedef struct JobTotals
{
	int64 count; /* of jobs; for expiry of files, and for splits of new regions */
	int64 failed;
	int64 microseconds;
	int64 bytes_in;
	int64 bytes_out;
	TimestampTz last;
} JobTotals;

/* What a table's upkeep_lock guards.  The views copy it whole. */
typedef struct JobState
{
	JobProgress running[LANES];
	JobFailures failures[LANES];
	JobTotals totals[JOB_KINDS];
	TimestampTz next_early_flush;

	int64 blocked_writers;
	int64 blocked_writes;
	int64 blocked_microseconds;
	TimestampTz last_blocked;
	TimestampTz last_without_worker;
} JobState;

/* For each table.  Starts as zeroes. */
typedef struct UpkeepShared
{
	pg_atomic_uint32 wanted[LANES]; /* a worker is to look at the lane */
	pg_atomic_uint32 flush_early;	/* whatever the size of the backlog */
	pg_atomic_uint32 depth;			/* at least the most files that overlap, once a job has looked */
	pg_atomic_uint32 notes;			/* changes to the file list since the last flush */

	/* Rows that long scans have merged since the last compaction, and what came of that. */
	pg_atomic_uint64 rows_merged;
	pg_atomic_uint32 scans_waiting; /* for the flush that comes first */
	pg_atomic_uint64 merge_before;	/* overlapping runs older than this are to be merged */

	/* delegate.c: regions with a file older than this are to be rewritten. */
	pg_atomic_uint64 major_before;

	/* reclaim.c: deleted from the HLog and from the files, and not vacuumed yet. */
	pg_atomic_uint64 dead_bytes[LANES];
	pg_atomic_uint32 last_deleter; /* a TransactionId */

	JobState jobs;

	/* traffic.c */
	dsa_pointer regions;
	pg_atomic_uint64 cache_hits;
	pg_atomic_uint64 cache_misses;
	pg_atomic_uint64 bloom_skips;
} UpkeepShared;

#define MAX_WORKERS 64

/* A worker serves one lane of all tables of a database. */
typedef struct WorkerSlot
{
	Oid database; /* InvalidOid in a free slot */
	JobLane lane;
	struct Latch *latch; /* NULL until the worker has started */
	TimestampTz requested;
	bool woken;
	bool sweep; /* it is to check every table */
} WorkerSlot;

/* For the cluster.  Starts as zeroes. */
typedef struct UpkeepCluster
{
	WorkerSlot workers[MAX_WORKERS];
	bool launcher_runs;
	TimestampTz launcher_requested;
} UpkeepCluster;

/* Frees what it holds in shared_area(); the table is gone. */
extern void upkeep_shared_free(UpkeepShared *upkeep);

#endif
