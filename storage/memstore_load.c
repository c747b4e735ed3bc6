/*
 * memstore_load.c
 *		Reads the HLog's tail into a MemStore.
 *
 * Readers do this, not writers, so a table that is only written to pays for its
 * MemStore once, in the flush.  Several may read the same rows at once; the
 * first to take the lock adds each batch.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/transam.h"
#include "access/xact.h"
#include "storage/memstore_load.h"
#include "storage/predicate.h"
#include "storage/shared.h"
#include "utils/snapmgr.h"

typedef struct Loader
{
	MemView *view;
	MemHeader *header;
	Shadow *log;
	ShadowScan scan;
	BlobReader blob;
	MemBatch batch; /* of the row at hand */
	bool partial;	/* "blob" holds the start of ... */
	MemBatch begun; /* ... this one */
	int64 passed;	/* rows up to this id are dealt with */
} Loader;

/* Only damage leaves a row there.  The search passes all that await vacuum, so it is made once. */
static void
check_below_epoch(Shadow *log, Snapshot snapshot, const MemEpoch *epoch)
{
	pg_atomic_uint64 *checked = &log->store->shared->checked_identity;
	ShadowScan scan;
	ShadowRow row;

	if (pg_atomic_read_u64(checked) == epoch->log_identity)
		return;
	shadow_scan_begin(&scan, log, snapshot, PG_INT64_MIN, epoch->first_id - 1, 0, ForwardScanDirection);
	if (shadow_scan_next(&scan, &row))
		hlog_corrupt(log->store, row.id);
	shadow_scan_end(&scan);
	pg_atomic_write_u64(checked, epoch->log_identity);
}

bool
memstore_find_epoch(Shadow *log, Snapshot snapshot, MemEpoch *epoch)
{
	bool own = false;
	BlobReader blob;
	ShadowScan scan;
	ShadowRow row;
	LogBatch note;
	Bytes payload;

	epoch->note = 0;
	epoch->first_id = PG_INT64_MIN + 1;
	blob_reader_init(&blob, log->store);
	shadow_scan_begin(&scan, log, SnapshotAny, PG_INT64_MIN, PG_INT64_MAX, 0, BackwardScanDirection);
	while (epoch->note == 0 && shadow_scan_next(&scan, &row))
	{
		MemBatch batch;
		bool maybe_deleted;

		if (!hlog_peek(&row, &note) || note.kind != BATCH_FLUSH_NOTE || !shadow_scan_sees(&scan, &row, snapshot))
			continue;
		if (blob_add(&blob, &row, &payload) != BLOB_WHOLE || note.first_live <= 0 || note.first_live > row.id)
			hlog_corrupt(log->store, row.id);
		membatch_describe(&batch, &scan, &row, snapshot, &maybe_deleted);
		own = batch.state == WRITER_UNKNOWN;
		epoch->note = row.id;
		epoch->first_id = note.first_live;
	}
	shadow_scan_end(&scan);
	pfree(blob.bytes.data);
	check_below_epoch(log, snapshot, epoch);
	return own;
}

void
memstore_note_conflict(Shadow *log, Snapshot snapshot, const MemBatch *batch)
{
	TransactionId top;

	if (!CheckForSerializableConflictOutNeeded(log->heap, snapshot) ||
		TransactionIdPrecedes(batch->xid, TransactionXmin))
		return;
	top = SubTransGetTopmostTransaction(batch->xid);
	if (!TransactionIdPrecedes(top, TransactionXmin))
		CheckForSerializableConflictOut(log->heap, top, snapshot);
}

static inline int64
loaded_id(MemHeader *header)
{
	return (int64) pg_atomic_read_u64(&header->loaded);
}

/* Adds the batch, if there is one, and records that all up to "id" is in.  False if there is no room. */
static bool
advance(Loader *loader, int64 id, const LogBatch *content)
{
	MemStore *memstore = &loader->view->memstore;
	LWLock *lock = memstore->area != NULL ? &loader->view->store->shared->memstore_lock : NULL;
	MemAddResult result = MEMSTORE_ADDED;

	if (lock != NULL)
		LWLockAcquire(lock, LW_EXCLUSIVE);
	if (id > loaded_id(loader->header))
	{
		if (loader->header->full)
			result = MEMSTORE_NO_ROOM;
		else if (content != NULL)
			result = memstore_add(memstore, &loader->batch, content);
		pg_write_barrier();
		if (result == MEMSTORE_ADDED)
			pg_atomic_write_u64(&loader->header->loaded, id);
	}
	if (lock != NULL)
		LWLockRelease(lock);
	if (result == MEMSTORE_MALFORMED)
		hlog_corrupt(loader->log->store, id);
	return result == MEMSTORE_ADDED;
}

static inline bool
is_own(const MemBatch *batch)
{
	return batch->state == WRITER_UNKNOWN && TransactionIdIsCurrentTransactionId(batch->xid);
}

/* A writer that failed while it appended leaves a broken batch, but never commits it. */
static void
drop_broken(Loader *loader, const MemBatch *batch)
{
	if (batch->id > loaded_id(loader->header) &&
		(batch->state != WRITER_UNKNOWN || is_own(batch) || TransactionIdDidCommit(batch->xid)))
		hlog_corrupt(loader->log->store, batch->id);
	loader->partial = false;
}

/* Keeps the private MemStore of an old snapshot from growing with all that has been written since. */
static bool
is_beyond_snapshot(Loader *loader, BatchKind kind)
{
	MemHeader *header = loader->header;
	const MemBatch *batch = &loader->batch;

	if (loader->view->memstore.area != NULL || is_own(batch) || batch->state == WRITER_ANCIENT)
		return false;
	if (kind == BATCH_FLUSH_NOTE && batch->id > header->epoch.note)
		header->outdated = true;
	if (!header->outdated)
		return false;
	if (!TransactionIdIsValid(header->xid_limit))
		header->xid_limit = loader->view->snapshot->xmax;
	if (TransactionIdPrecedes(batch->xid, header->xid_limit))
		return false;
	header->first_skipped = Min(header->first_skipped, batch->id);
	memstore_note_conflict(loader->log, loader->view->snapshot, batch);
	return true;
}

/* Whether the batch that starts with this row belongs in another MemStore, or in none. */
static bool
is_unwanted(Loader *loader, const ShadowRow *row, bool maybe_deleted)
{
	LogBatch start;

	if (!hlog_peek(row, &start))
		return false;
	if (loader->header->epoch.own_batches)
		return start.kind != BATCH_PRIVATE_RECORDS || !is_own(&loader->batch);
	if (start.kind != BATCH_PRIVATE_RECORDS)
		return is_beyond_snapshot(loader, start.kind);

	/* No private batch outlives its transaction. */
	if (loader->batch.state != WRITER_UNKNOWN && !maybe_deleted)
		hlog_corrupt(loader->log->store, row->id);
	return true;
}

static bool
load_row(Loader *loader, const ShadowRow *row, bool sure_of_epoch)
{
	MemBatch *batch = &loader->batch;
	bool maybe_deleted;
	BlobState state;
	LogBatch content;
	Bytes payload;

	if (row->id <= Max(loader->passed, loaded_id(loader->header)))
		return true;
	membatch_describe(batch, &loader->scan, row, loader->view->snapshot, &maybe_deleted);
	if (batch->state == WRITER_ABORTED)
		return true;
	if (loader->partial && row->id != loader->begun.id)
		drop_broken(loader, &loader->begun);
	if (is_unwanted(loader, row, maybe_deleted))
	{
		loader->passed = row->id;
		return true;
	}
	if (maybe_deleted && memview_sees(loader->view, batch) &&
		!shadow_scan_sees(&loader->scan, row, loader->view->snapshot))
		return sure_of_epoch;

	state = blob_add(&loader->blob, row, &payload);
	loader->partial = state == BLOB_PARTIAL;
	loader->begun = *batch;
	if (state == BLOB_PARTIAL)
		return true;
	loader->passed = row->id;
	if (state == BLOB_WHOLE && hlog_decode(payload, &content))
		return advance(loader, row->id, &content);
	drop_broken(loader, batch);
	return true;
}

bool
memstore_load(MemView *view, Shadow *log, bool sure_of_epoch)
{
	Loader loader;
	bool in_recovery = view->last_id == PG_INT64_MAX;
	int64 loaded = loaded_id(view->memstore.header);
	bool going = true;
	ShadowRow row;

	pg_read_barrier();
	if (loaded >= view->last_id)
		return true;
	loader = (Loader){.view = view, .header = view->memstore.header, .log = log, .passed = loaded};
	blob_reader_init(&loader.blob, view->store);
	shadow_scan_begin(&loader.scan, log, SnapshotAny, loaded + 1, view->last_id, 0, ForwardScanDirection);
	for (int64 lowest = loaded + 1; going && shadow_scan_next(&loader.scan, &row); lowest = row.id)
	{
		/* A row whose id is not that of its index entry would pass for one that is loaded. */
		if (row.id < lowest || row.id > view->last_id)
			hlog_corrupt(view->store, row.id);
		going = load_row(&loader, &row, sure_of_epoch);
	}
	shadow_scan_end(&loader.scan);
	pfree(loader.blob.bytes.data);
	if (!going)
		return false;

	/* On a standby the rest of the last batch may be yet to come. */
	if (loader.partial && (!in_recovery || memview_sees(view, &loader.begun)))
		drop_broken(&loader, &loader.begun);
	if (in_recovery)
		view->last_id = Max(loader.passed, loaded_id(loader.header));
	pg_read_barrier();
	return view->last_id <= loaded_id(loader.header) || advance(&loader, view->last_id, NULL);
}
