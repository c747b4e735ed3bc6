/*
 * rowlock_moves.h
 *		Where rows have gone whose keys an UPDATE changed.
 *
 * This stands in for a heap tuple's t_ctid.  A transaction leaves its moves in
 * the HLog as it commits.  A flush deletes that batch, but vacuum keeps it for as
 * long as any snapshot is open that does not see it.
 */
#ifndef WIDECOL_ROWLOCK_MOVES_H
#define WIDECOL_ROWLOCK_MOVES_H

#include "nodes/pg_list.h"
#include "storage/store.h"
#include "utils/snapshot.h"

/* What a BATCH_LOCKS batch holds; it follows the format version. */
typedef enum LocksBatch
{
	LOCKS_BATCH_TAGS,
	LOCKS_BATCH_MOVES
} LocksBatch;

/* One transaction's moves in one store.  Starts as zeroes. */
typedef struct OwnMoves
{
	List *moves;
	size_t bytes;
} OwnMoves;

/* Both keys are locked exclusively. */
extern void moves_add(OwnMoves *own, Bytes from, Bytes to);

/* Forgets those of a subtransaction and of later ones. */
extern void moves_roll_back(OwnMoves *own, SubTransactionId aborted);

/* Just before the transaction commits or is prepared. */
extern void moves_publish(const OwnMoves *own, Store *store);

/* The moves that other transactions have committed since a snapshot. */
typedef struct MoveTrail MoveTrail;

/* Lives in the current memory context; the snapshot must outlive it. */
extern MoveTrail *moves_open_trail(Store *store, Snapshot snapshot);

/*
 * The key that the snapshot's row of "key" has now; it lives until the next call.
 * Raises 40001 if a transaction has moved more rows than it lists.
 */
extern Bytes moves_follow(MoveTrail *trail, Bytes key);

#endif
