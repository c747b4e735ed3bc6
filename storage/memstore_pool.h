/*
 * memstore_pool.h
 *		Which MemStore serves a snapshot, and where it lives.
 */
#ifndef WIDECOL_MEMSTORE_POOL_H
#define WIDECOL_MEMSTORE_POOL_H

#include "storage/memstore.h"
#include "storage/shared.h"

/* The HLog as one snapshot sees it.  Each MemStore in it holds a reference. */
typedef struct LogView
{
	MemView common;
	MemView own;		   /* the transaction's private batches, if it has gone over to them */
	uint64 files_checksum; /* what the visible notes add up to */
	int notes;
	int64 own_note; /* the transaction's newest BATCH_OWN_FLUSH_NOTE, or 0 */
} LogView;

/* "view" starts as zeroes, and needs closing even if this throws. */
extern void logview_open(LogView *view, Shadow *log, Snapshot snapshot);
extern void logview_close(LogView *view);

/* Bytes of shared memory that the table's MemStores take. */
extern int64 memstore_pool_bytes(StoreShared *shared);

/* Frees shared MemStores that nobody is reading: first outdated ones, then with "current" all. */
extern void memstore_pool_evict(bool current);

/* The table is gone. */
extern void memstore_pool_forget(StoreShared *shared);

extern void memstore_pool_end_transaction(void);

#endif
