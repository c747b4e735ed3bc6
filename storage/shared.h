/*
 * shared.h
 *		What the backends of a cluster share, without shared_preload_libraries.
 *
 * None of it is needed to read the data back: it is all rebuilt from the shadow
 * tables after a restart.
 */
#ifndef WIDECOL_SHARED_H
#define WIDECOL_SHARED_H

#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/rowlock_shared.h"
#include "storage/upkeep_shared.h"
#include "utils/dsa.h"

/* One for each table in use.  Zeroed at birth; freed when the table is dropped. */
typedef struct StoreShared
{
	Oid database;
	Oid relid;
	dsa_pointer next;

	/* store.c: rises when the shadow tables change other than through the HLog. */
	pg_atomic_uint64 resets;

	/* hlog.c */
	LWLock append_lock;
	pg_atomic_uint64 log_identity;	/* of the HLog that the next five describe */
	int64 last_stamp;				/* the table's clock */
	pg_atomic_uint64 last_appended; /* id of the newest whole batch */
	pg_atomic_uint64 counter_bound; /* no counter can get further from zero */
	pg_atomic_uint64 logged_bytes;	/* ever appended ... */
	pg_atomic_uint64 flushed_bytes; /* ... and how much of that is gone */

	/* memstore_load.c: the last HLog that was searched for batches below its first live one. */
	pg_atomic_uint64 checked_identity;

	/* memstore_pool.c */
	LWLock memstore_lock;
	dsa_pointer memstore;
	dsa_pointer previous_memstore;

	LWLock rowlock_lock;
	RowLockShared rowlocks;

	LWLock upkeep_lock;
	UpkeepShared upkeep;
} StoreShared;

/* For small, long-lived things: StoreShared, row locks and statistics. */
extern dsa_area *shared_area(void);

/* For MemStores, limited to widecol.memstore_limit. */
extern dsa_area *shared_memstore_area(void);

/* Finds or makes the entry of a table of this database.  The caller has it locked. */
extern StoreShared *shared_store(Oid relid);

/* Calls "visit" for every table of every database, with the list locked. */
extern void shared_each_store(void (*visit)(StoreShared *, void *), void *arg);

/* Frees the entry of a table that is gone. */
extern void shared_forget_store(Oid database, Oid relid);

/* The cluster's state of the background workers, and the lock that guards it. */
extern UpkeepCluster *shared_upkeep_cluster(LWLock **lock);

#endif
