/*
 * view.c
 *		Opens and closes views, and keeps each store's last manifest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/memstore_load.h"
#include "storage/predicate.h"
#include "storage/view.h"
#include "storage/writebuffer.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

static dlist_head open_views = DLIST_STATIC_INIT(open_views);
static uint64 transaction_number = 1;

void
view_forget(Store *store)
{
	manifest_release(store->manifest);
	store->manifest = NULL;
	storefile_forget(store);
}

void
view_close(View *view)
{
	if (!view->open)
		return;
	view->open = false;
	dlist_delete(&view->open_views);
	logview_close(&view->log);
	manifest_release(view->manifest);
	if (view->owns_snapshot)
		UnregisterSnapshotFromOwner(view->snapshot, TopTransactionResourceOwner);
}

static void
close_with_context(void *view)
{
	view_close(view);
}

void
view_end_transaction(void)
{
	transaction_number++;
	while (!dlist_is_empty(&open_views))
		view_close(dlist_head_element(View, open_views, &open_views));
}

static View *
make_view(Store *store)
{
	View *view = palloc(sizeof(View));

	*view = (View){.store = store,
				   .schema = store->schema,
				   .traits = store->traits,
				   .now = GetCurrentStatementStartTimestamp(),
				   .as_of = AS_OF_NEWEST,
				   .open = true,
				   .cleanup = {close_with_context, view}};
	dlist_push_head(&open_views, &view->open_views);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &view->cleanup);
	return view;
}

static void
note_conflict(const MemBatch *batch, void *arg)
{
	const View *view = arg;
	Shadow log;

	shadow_open(&log, view->store, SHADOW_HLOG, AccessShareLock);
	memstore_note_conflict(&log, view->snapshot, batch);
	shadow_close(&log);
}

/* Two snapshots with one xmax and as many running transactions see the same of others. */
static void
note_new_conflicts(View *view)
{
	NotedConflicts *noted = &view->store->noted;
	Snapshot snapshot = view->snapshot;
	bool same =
		noted->transaction == transaction_number && noted->xmax == snapshot->xmax && noted->xcnt == snapshot->xcnt;

	memview_each_unseen(&view->log.common, same ? noted->last_id : PG_INT64_MIN, note_conflict, view);
	*noted = (NotedConflicts){transaction_number, snapshot->xmax, snapshot->xcnt, view->log.common.last_id};
}

/*
 * Every write adds a row to the HLog, so a predicate lock on that stands for one
 * on the table.  A writer that checked before we took it has its row in by the
 * time that we read the tail.
 */
static void
open_log(View *view, bool serializable)
{
	Store *store = view->store;
	uint64 resets = pg_atomic_read_u64(&store->shared->resets);
	Shadow log;

	if (store->resets_seen != resets)
		view_forget(store);
	store->resets_seen = resets;
	shadow_open(&log, store, SHADOW_HLOG, AccessShareLock);
	if (serializable)
	{
		PredicateLockRelation(log.heap, view->snapshot);
		hlog_await_append(store);
	}
	logview_open(&view->log, &log, view->snapshot);
	shadow_close(&log);
	if (serializable)
		note_new_conflicts(view);
}

static void
open_manifest(View *view)
{
	Store *store = view->store;
	Manifest *manifest = store->manifest;

	if (manifest == NULL || manifest->checksum != view->log.files_checksum ||
		manifest->schema_generation != view->schema->generation)
	{
		manifest = manifest_read(store, view->snapshot);
		manifest_release(store->manifest);
		store->manifest = manifest;
	}
	if (manifest->checksum != view->log.files_checksum)
		store_corrupt(store, SHADOW_FILES, 0, "The file list does not match the HLog: an entry of either is missing.");
	manifest->refs++;
	view->manifest = manifest;
}

View *
view_open(Store *store, Snapshot snapshot)
{
	View *view;

	writebuffer_spill_before(store, snapshot->curcid);
	view = make_view(store);
	view->snapshot = snapshot;
	open_log(view, IsolationIsSerializable());
	open_manifest(view);
	return view;
}

View *
view_open_latest(Store *store)
{
	View *view = make_view(store);

	PushCopiedSnapshot(GetLatestSnapshot());
	view->snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), TopTransactionResourceOwner);
	view->owns_snapshot = true;
	PopActiveSnapshot();
	view->snapshot->curcid = GetCurrentCommandId(false) + 1;
	open_log(view, false);
	open_manifest(view);
	return view;
}

int64
view_fresh_rows(const View *view)
{
	const MemHeader *own = view->log.own.memstore.header;

	return view->log.common.memstore.header->keys + (own != NULL ? own->keys : 0);
}

static int64
fresh_rows_in(const MemStore *memstore, const KeyRange *range)
{
	if (memstore->header == NULL)
		return 0;
	if (range->single)
		return memstore_find(memstore, range->start) != NULL;
	return memstore_estimate(memstore, range->start, range->stop);
}

int64
view_fresh_rows_in(const View *view, const KeyRange *range)
{
	return fresh_rows_in(&view->log.common.memstore, range) + fresh_rows_in(&view->log.own.memstore, range);
}
