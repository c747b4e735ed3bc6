/*
 * memstore.h
 *		A sorted index over the batches of the HLog, committed or not.
 *
 * One writer at a time adds to it; readers take no lock, and skip the batches
 * that their snapshot does not see.  Nothing is ever removed: after a flush,
 * memstore_pool.c starts another.
 */
#ifndef WIDECOL_MEMSTORE_H
#define WIDECOL_MEMSTORE_H

#include "port/atomics.h"
#include "storage/hlog.h"
#include "storage/record.h"
#include "utils/dsa.h"

/* A dsa_pointer, or in a backend's own MemStore an address.  0 is none. */
typedef uint64 MemRef;

#define MEMSTORE_LEVELS 12

typedef enum WriterState
{
	WRITER_UNKNOWN,
	WRITER_COMMITTED,
	WRITER_ABORTED,
	WRITER_ANCIENT /* committed before every snapshot */
} WriterState;

typedef struct MemBatch
{
	int64 id;
	MemRef older;
	TransactionId xid;
	TransactionId newest_xid; /* of this batch and all older ones, ancient ones aside */
	CommandId cid;			  /* or InvalidCommandId: ask the row */
	uint8 state;			  /* a WriterState; any reader may settle it */
	uint8 kind;
} MemBatch;

typedef struct MemNote
{
	MemBatch batch;
	MemRef older_note;
	uint64 checksum_change;
} MemNote;

/* What a MemStore was built for. */
typedef struct MemEpoch
{
	uint64 log_identity;
	int64 note;		  /* the newest flush that it reflects, or 0 */
	int64 first_id;	  /* no batch below this is in it */
	bool own_batches; /* it holds this transaction's private batches, and nothing else */
} MemEpoch;

/* Nodes are kept apart from records, and by height, so that those that every search passes stay in the cache. */
#define MEMSTORE_ARENAS 4

typedef struct MemArena
{
	MemRef free;
	size_t free_bytes;
	size_t bytes;
} MemArena;

typedef struct MemHeader
{
	MemEpoch epoch;
	FullTransactionId born;
	pg_atomic_uint32 refs;
	pg_atomic_uint64 loaded;	  /* every batch up to this id is in */
	pg_atomic_uint64 chain_steps; /* spent by readers on long chains */
	bool full;					  /* it could not grow, and holds a part of the next batch */

	/* A MemStore for an old snapshot leaves out the batches of others from this xid on. */
	bool outdated;
	TransactionId xid_limit;
	int64 first_skipped;

	MemRef newest_batch;
	MemRef newest_note;
	int64 keys;
	int64 bytes;
	MemRef heads[MEMSTORE_LEVELS];
	MemRef last_node;
	MemRef filter; /* of its keys, once it has many */

	MemRef chunks;
	MemArena arenas[MEMSTORE_ARENAS];
} MemHeader;

/* One backend's handle. */
typedef struct MemStore
{
	MemHeader *header;
	MemRef self;
	dsa_area *area; /* NULL where the memory is the backend's own */
} MemStore;

static inline void *
memstore_at(const MemStore *memstore, MemRef ref)
{
	if (memstore->area != NULL)
		return dsa_get_address(memstore->area, ref);
	return (void *) (uintptr_t) ref; /* NOLINT(performance-no-int-to-ptr) */
}

/* With one reference.  False if "area" is full. */
extern bool memstore_create(MemStore *memstore, dsa_area *area, const MemEpoch *epoch);

/* Drops a reference; the last one frees it. */
extern void memstore_release(MemStore *memstore);

typedef enum MemAddResult
{
	MEMSTORE_ADDED,
	MEMSTORE_NO_ROOM,
	MEMSTORE_MALFORMED
} MemAddResult;

/* "batch" gives the id, writer and state.  After a failure the MemStore is full. */
extern MemAddResult memstore_add(MemStore *memstore, const MemBatch *batch, const LogBatch *content);

/* A MemStore as one snapshot sees it. */
typedef struct MemView
{
	MemStore memstore; /* its header is NULL where there is none */
	Store *store;
	Snapshot snapshot;
	int64 last_id; /* later batches came after the view was opened */
} MemView;

/* Fills in a batch's writer, command and state from its row. */
extern void membatch_describe(MemBatch *batch, ShadowScan *scan, const ShadowRow *row, Snapshot snapshot,
							  bool *maybe_deleted);

/* Whether the snapshot sees the batch's writer; a later flush may have deleted the batch. */
extern bool memview_sees(const MemView *view, MemBatch *batch);

/* Calls "visit" for each batch above the id "after" that the snapshot does not see, aborted ones aside. */
extern void memview_each_unseen(const MemView *view, int64 after, void (*visit)(const MemBatch *, void *), void *arg);

/* A key and its records. */
typedef struct MemNode MemNode;

extern Bytes memnode_key(const MemNode *node);

/* The first node at or above "key", and the last below it; an empty key is an open end.  NULL if none. */
extern const MemNode *memstore_at_or_above(const MemStore *memstore, Bytes key);
extern const MemNode *memstore_below(const MemStore *memstore, Bytes key);
extern const MemNode *memstore_find(const MemStore *memstore, Bytes key);
extern const MemNode *memstore_step(const MemStore *memstore, const MemNode *node, bool reverse);

/* About how many keys lie from "start" up to "stop". */
extern int64 memstore_estimate(const MemStore *memstore, Bytes start, Bytes stop);

/*
 * Appends the node's visible records, newest first.  With "newest_only" it may
 * leave out records that cannot affect any cell's newest version, and then
 * returns false.
 */
extern bool memview_records(const MemView *view, const MemNode *node, bool newest_only, RecordList *records);

/* Whether two snapshots see different records of the node.  Both views are of its MemStore. */
extern bool memview_differ(const MemView *a, const MemView *b, const MemNode *node);

#endif
