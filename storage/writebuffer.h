/*
 * writebuffer.h
 *		One statement's writes to one store.
 *
 * A small statement's records go to the HLog as one batch.  A large one's are
 * sorted, in temporary files if need be, and written as StoreFiles.  All the
 * buffers of a backend stay within widecol.write_buffer together.
 *
 * A spill takes its stamp when it happens, so the caller must hold each key's
 * row lock before it adds the record.
 */
#ifndef WIDECOL_WRITEBUFFER_H
#define WIDECOL_WRITEBUFFER_H

#include "storage/record.h"
#include "storage/store.h"

typedef struct WriteBuffer WriteBuffer;

/*
 * Lives in the current memory context, belongs to the current subtransaction,
 * and writes under "cid".  If that context goes first, its records are dropped.
 *
 * With "searchable", each record is either found by writebuffer_find() or seen
 * by a view_open_latest() that came after writebuffer_spills() last changed.
 */
extern WriteBuffer *writebuffer_begin(Store *store, CommandId cid, bool searchable);

/*
 * Each spill calls "key" for every key, maybe more than once, before view_open_latest() sees any of
 * them, and "done" once it sees them all.  Both may read and write other stores.
 */
typedef struct SpillWatcher
{
	void (*key)(void *arg, Bytes key);
	void (*done)(void *arg);
	void *arg;
} SpillWatcher;

extern void writebuffer_watch(WriteBuffer *buffer, SpillWatcher watcher);

/* Copies the record.  May spill this buffer or others. */
extern void writebuffer_add(WriteBuffer *buffer, Bytes record);

/* The newest record of "key" that is not spilled yet; lives until the next add. */
extern bool writebuffer_find(WriteBuffer *buffer, Bytes key, Bytes *record);

extern int writebuffer_spills(const WriteBuffer *buffer);

/* Writes out what is buffered. */
extern void writebuffer_spill(WriteBuffer *buffer);

/* Spills and frees it. */
extern void writebuffer_end(WriteBuffer *buffer);

/* Spills the buffers of a store, or of all if it is NULL, but for "except", which may be NULL. */
extern void writebuffer_spill_others(const Store *store, const WriteBuffer *except);

/* Spills the store's buffers whose writes a snapshot at command "cid" has to see. */
extern void writebuffer_spill_before(const Store *store, CommandId cid);

extern void writebuffer_after_release(SubTransactionId subxact, SubTransactionId parent);
extern void writebuffer_after_rollback(SubTransactionId subxact);
extern void writebuffer_end_transaction(void);

#endif
