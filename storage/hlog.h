/*
 * hlog.h
 *		The HLog: a table's recent writes, and the clock that orders them.
 *
 * A batch is a blob whose id is its stamp.  The stamp is taken and the rows are
 * inserted under one lock, so a reader can follow the tail with no gaps.
 */
#ifndef WIDECOL_HLOG_H
#define WIDECOL_HLOG_H

#include "storage/shadow.h"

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

	/* Notes only. */
	uint64 checksum_change;
	int64 first_live; /* of a BATCH_FLUSH_NOTE: no batch below this id outlived it */
} LogBatch;

static inline bool
batch_is_note(BatchKind kind)
{
	return kind == BATCH_FILES_NOTE || kind == BATCH_FLUSH_NOTE || kind == BATCH_OWN_FLUSH_NOTE;
}

/* Returns false on damage. */
extern bool hlog_decode(Bytes payload, LogBatch *batch);

/* The same, unchecked, from a batch's first row.  The body may be cut short. */
extern bool hlog_peek(const ShadowRow *row, LogBatch *batch);

extern void hlog_corrupt(const Store *store, int64 id) __attribute__((noreturn));

/* Tells an open HLog from what it was before a TRUNCATE, a VACUUM FULL, a write with SQL or a promotion. */
extern uint64 hlog_identity(const Shadow *log);

/* The id of the newest whole batch; PG_INT64_MAX on a standby, where it is not known. */
extern int64 hlog_last_appended(Shadow *log);

/* Waits for an append that is under way. */
extern void hlog_await_append(Store *store);

/* Appends a batch and returns its stamp. */
extern int64 hlog_append(Store *store, BatchKind kind, Bytes body, CommandId cid);

/* The same for a note. */
extern int64 hlog_append_note(Store *store, BatchKind kind, uint64 checksum_change, CommandId cid);

extern int64 hlog_append_flush_note(Store *store, uint64 checksum_change, int64 first_live, CommandId cid);

/* A new stamp.  It is safe from reuse once a later batch has committed. */
extern int64 hlog_next_stamp(Store *store);

/* Makes later stamps higher than "stamp", for rows that come from a server whose clock is ahead. */
extern void hlog_advance_clock(Store *store, int64 stamp);

/* About how many bytes wait for a flush.  Not on a standby. */
extern int64 hlog_backlog(Store *store);

/* A flush that began when "logged_bytes" had been logged has committed. */
extern void hlog_note_flushed(struct StoreShared *shared, uint64 logged_bytes);

/* Calls "visit" for each BATCH_LOCKS batch whose transaction is still open. */
typedef void (*PreparedLocksVisitor)(TransactionId xid, Bytes body, void *arg);
extern void hlog_prepared_locks(Store *store, PreparedLocksVisitor visit, void *arg);

/*
 * True if "delta" can be added to any counter of the table, unread, with no risk
 * of overflow.  If not, the caller locks the row, reads it and checks the sum.
 * Either way it holds the row's lock before it asks.
 */
extern bool hlog_reserve_increment(Store *store, int64 delta);

/* A counter is being set to "value", or has been checked to reach it. */
extern void hlog_note_counter(Store *store, int64 value);

#endif
