/*
 * rowlock_shared.h
 *		The row locks' part of a table's shared memory.
 */
#ifndef WIDECOL_ROWLOCK_SHARED_H
#define WIDECOL_ROWLOCK_SHARED_H

#include "utils/dsa.h"

/* Enough for a few transactions of a few rows, which then allocate nothing. */
#define ROWLOCK_INLINE_ENTRIES 64

/* A table starts at most a quarter full and is rebuilt at three quarters. */
#define ROWLOCK_INLINE_SURVIVORS (ROWLOCK_INLINE_ENTRIES / 4)

typedef struct RowLockEntry
{
	uint64 tag;	  /* the key's hash, with the mode in its low bits */
	uint64 owner; /* a full (sub)transaction id; 0 in a free entry */
} RowLockEntry;

#define ROWLOCK_RECENT_MOVERS 32

/* A transaction that has changed keys, and the batch that lists them. */
typedef struct RowMover
{
	uint64 owner;
	int64 stamp;
} RowMover;

/* Starts as zeroes. */
typedef struct RowLockShared
{
	/* An open-addressing hash table: "size" entries at "entries", or else the inline ones. */
	dsa_pointer entries;
	uint32 size;
	uint32 used;
	bool oversized; /* the next lock rebuilds it */

	/* Of the entries that were dropped after their writers ended: the newest owner, and a count. */
	uint64 newest_dropped;
	uint64 drops;

	/* rowlock_moves.c: how many there have been, the last few, and the newest owner among the rest. */
	uint64 movers;
	RowMover recent_movers[ROWLOCK_RECENT_MOVERS];
	uint64 newest_earlier_mover;

	bool recovered; /* the locks of prepared transactions are in */
	RowLockEntry inline_entries[ROWLOCK_INLINE_ENTRIES];
} RowLockShared;

/* The full form of a transaction id that is less than 2^31 away from "near". */
static inline uint64
full_xid_near(TransactionId xid, uint64 near)
{
	return near + (int32) (xid - (TransactionId) near);
}

/* Frees what it holds in shared_area(); the table is gone. */
extern void rowlock_shared_free(RowLockShared *locks);

#endif
