/*
 * rowlock_table.h
 *		The shared hash table behind a store's row locks.
 *
 * A key has an entry for each holder and mode.  Nobody releases an entry: it
 * stops counting when its owner ends, and goes when its room is needed.  Until
 * then it tells who last wrote the key, like a heap tuple's xmax.
 *
 * A lock on all keys leaves out those that others held or waited for when it was
 * taken, so that a stream of large writers starves nobody.  Its owner enters each
 * such key by itself.
 *
 * The caller holds the store's rowlock_lock exclusively.
 */
#ifndef WIDECOL_ROWLOCK_TABLE_H
#define WIDECOL_ROWLOCK_TABLE_H

#include "nodes/pg_list.h"
#include "storage/rowlock.h"
#include "storage/rowlock_shared.h"

#define TAG_MODE_MASK UINT64CONST(3)
#define TAG_WAITING UINT64CONST(4) /* not granted yet; keeps newcomers from passing */
#define TAG_FLAG_MASK UINT64CONST(7)

/* The hash that stands for every key. */
#define HASH_OF_ALL_KEYS UINT64CONST(0)

typedef struct LockRequest
{
	uint64 hash; /* without TAG_FLAG_MASK */
	RowLockMode mode;
	uint64 owner;
	bool queued; /* its turn has come, so it passes those who wait */

	/* Once it has an entry as a waiter: the transaction ids that had locks on all keys then. */
	bool waiting;
	List *ahead;
} LockRequest;

/* What the table knows of a key, or of all keys. */
typedef struct LockSurvey
{
	bool holds_any;		   /* this transaction has some lock on it */
	bool held;			   /* and one that is strong enough */
	bool needs_entry;	   /* it is not held, or only with all keys while another waits for it */
	uint64 holder;		   /* a running transaction with a conflicting lock, or 0 */
	uint64 waiter;		   /* one that waits for such a lock, or 0 */
	uint64 newest_writer;  /* of the others that may have written, or 0 */
	RowLockEntry *vacancy; /* where the request's entry would go */
} LockSurvey;

/* Makes room for an entry first, so it may raise an out-of-memory error. */
extern void locktable_survey_key(RowLockShared *table, const LockRequest *request, LockSurvey *survey);

/* Sets only "holder", "waiter" and "newest_writer". */
extern void locktable_survey_all(RowLockShared *table, const LockRequest *request, LockSurvey *survey);

/* Directly after the survey of the request's key. */
extern void locktable_enter(RowLockShared *table, const LockRequest *request, const LockSurvey *survey, bool waiting);

/* Replaces the entries of the request's mode that cannot outlast its owner with one for all keys. */
extern void locktable_escalate(RowLockShared *table, const LockRequest *request);

/* For "ahead". */
extern List *locktable_holders_of_all(RowLockShared *table);

/* Appends the tags that this transaction holds, as varints. */
extern void locktable_list_own(RowLockShared *table, uint64 owner, StringInfo out);

/* After the end of "owner": gives the memory back if few locks are left.  Allocates nothing. */
extern void locktable_shrink(RowLockShared *table, uint64 owner);

#endif
