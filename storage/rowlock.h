/*
 * rowlock.h
 *		Locks on rowkeys, held until their (sub)transaction ends.
 *
 * PostgreSQL's lock table is too small for a lock a row, so each store has a
 * table of its own, by key hash.  Waits are on transaction ids, which the
 * deadlock detector sees.  A transaction that has locked very many keys of a
 * store in one mode locks all its other keys in that mode too.
 */
#ifndef WIDECOL_ROWLOCK_H
#define WIDECOL_ROWLOCK_H

#include "nodes/lockoptions.h"
#include "storage/store.h"
#include "utils/snapshot.h"

/* Puts go with puts and shares with shares; all other pairs conflict. */
typedef enum RowLockMode
{
	ROWLOCK_PUT,
	ROWLOCK_SHARE,
	ROWLOCK_EXCLUSIVE
} RowLockMode;

#define ROWLOCK_MODES 3

/* This transaction's locks on one store. */
typedef struct RowLocks RowLocks;

/* Valid to the end of the transaction.  The caller has the table locked. */
extern RowLocks *rowlock_open(Store *store);

/* Returns false only if "policy" forbids a wait that it would take. */
extern bool rowlock_acquire(RowLocks *locks, Bytes key, RowLockMode mode, LockWaitPolicy policy);

/*
 * After a lock other than ROWLOCK_PUT: true if the snapshot is sure to see all
 * that other transactions have written to that key.
 */
extern bool rowlock_snapshot_is_current(const RowLocks *locks, Snapshot snapshot);

/*
 * The same holds for a snapshot that was taken after an earlier lock, if this
 * number has not changed since.
 */
extern uint64 rowlock_epoch(const RowLocks *locks);

/* A row gets another key; both are locked exclusively.  See rowlock_moves.h. */
extern void rowlock_note_move(RowLocks *locks, Bytes from, Bytes to);

#endif
