/*
 * view.h
 *		A store as one snapshot sees it: StoreFiles and a MemStore.
 */
#ifndef WIDECOL_VIEW_H
#define WIDECOL_VIEW_H

#include "lib/ilist.h"
#include "storage/manifest.h"
#include "storage/memstore_pool.h"
#include "storage/rowkey.h"

typedef struct View
{
	Store *store;
	const Schema *schema;
	SchemaTraits traits;
	Snapshot snapshot;
	Manifest *manifest;
	LogView log;
	int64 now;		   /* for TTL: the start of the statement */
	int64 as_of;	   /* AS_OF_NEWEST, unless the caller sets it before it scans */
	bool with_deleted; /* set likewise: versions that keep_deleted_cells keeps count as live */

	bool owns_snapshot;
	bool open;
	dlist_node open_views;
	MemoryContextCallback cleanup;
} View;

/*
 * Opens a view in the current memory context; the MVCC snapshot must outlive
 * it.  It ends with view_close() or with that context, which must be gone by
 * the end of the transaction.  Writes that enclosing statements have buffered
 * are spilled first.  In a SERIALIZABLE transaction, this counts as a read of
 * the whole table.
 */
extern View *view_open(Store *store, Snapshot snapshot);

/*
 * The same for all that is committed now, and all that this transaction has
 * spilled, the current command included.  It spills nothing, and takes no
 * predicate lock that it can avoid.
 */
extern View *view_open_latest(Store *store);

extern void view_close(View *view);

/* Whether a read needs no more than each cell's newest version. */
static inline bool
view_is_of_newest(const View *view)
{
	return view->as_of == AS_OF_NEWEST && !view->with_deleted;
}

/* Closes the views that are left. */
extern void view_end_transaction(void);

/* Drops what this backend has cached of the store. */
extern void view_forget(Store *store);

/* Keys in the MemStore, visible or not: an estimate for the planner. */
extern int64 view_fresh_rows(const View *view);

/* The same for the keys in a range. */
extern int64 view_fresh_rows_in(const View *view, const KeyRange *range);

/*
 * False if the two views certainly show the same row under "key", and true if
 * they differ in its last write or its content.  Cheap unless maintenance came
 * between them.
 */
extern bool view_row_changed(View *before, View *after, Bytes key);

#endif
