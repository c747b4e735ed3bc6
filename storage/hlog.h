/*
 * hlog.h
 *		The HLog: a table's recent writes, and the clock that orders them.
 *
 * A batch is a blob whose id is its stamp.  The stamp is taken and the rows are
 * inserted under one lock, so a reader can follow the tail with no gaps.
 */
#ifndef WIDECOL_HLOG_H
#define WIDECOL_HLOG_H

#include "storage/store.h"

typedef enum BatchKind
{
	BATCH_RECORDS,		   /* records, each after its length */
	BATCH_PRIVATE_RECORDS, /* the same; their transaction flushes them before it commits */
	BATCH_FILES_NOTE,	   /* the file list changed; holds the change to its checksum */
	BATCH_FLUSH_NOTE,	   /* the same, and all batches that its writer saw are deleted */
	BATCH_OWN_FLUSH_NOTE,  /* the same, and its writer's private batches are deleted */
	BATCH_LOCKS			   /* the row locks of a prepared transaction */
} BatchKind;

typedef struct LogBatch
{
	BatchKind kind;
	uint64 counter_bound;
	Bytes body;
} LogBatch;

/* Returns false on damage. */
extern bool hlog_decode(Bytes payload, LogBatch *batch);

/* Appends a batch and returns its stamp. */
extern int64 hlog_append(Store *store, BatchKind kind, Bytes body, CommandId cid);

/* The same for a note. */
extern int64 hlog_append_note(Store *store, BatchKind kind, uint64 checksum_change, CommandId cid);

/* A new stamp.  It is safe from reuse once a later batch has committed. */
extern int64 hlog_next_stamp(Store *store);

/* About how many bytes wait for a flush.  Not on a standby. */
extern int64 hlog_backlog(Store *store);

/* Calls "visit" for each BATCH_LOCKS batch whose transaction is still open. */
typedef void (*PreparedLocksVisitor)(TransactionId xid, Bytes body, void *arg);
extern void hlog_prepared_locks(Store *store, PreparedLocksVisitor visit, void *arg);

/*
 * True if "delta" can be added to any counter of the table, unread, with no risk
 * of overflow.  If not, the caller locks the row, reads it and checks the sum.
 */
extern bool hlog_reserve_increment(Store *store, int64 delta);

/* A counter is being set to "value", or has been checked to reach it. */
extern void hlog_note_counter(Store *store, int64 value);

#endif
