/*
 * memview.c
 *		Which batches and records of a MemStore a snapshot sees.
 *
 * A batch is visible as its HLog row would be, had nothing deleted it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/memstore_node.h"
#include "storage/upkeep.h"
#include "utils/snapmgr.h"

/* A writer this far behind is checked for being older than every snapshot, so that its xid cannot wrap. */
#define OLD_XIDS 1000000

/* A read that passes more records of one key than this is slow, and this many such steps pay for a flush. */
#define SHORT_CHAIN 64
#define STEPS_WORTH_A_FLUSH (UINT64CONST(1024) * 1024)

static WriterState
writer_state(HeapTupleHeader header, Relation log, Snapshot snapshot)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(header);

	if (HeapTupleHeaderXminFrozen(header) || xid == FrozenTransactionId)
		return WRITER_ANCIENT;
	if (HeapTupleHeaderXminInvalid(header))
		return WRITER_ABORTED;
	if (!HeapTupleHeaderXminCommitted(header))
	{
		if (TransactionIdIsCurrentTransactionId(xid) || XidInMVCCSnapshot(xid, snapshot))
			return WRITER_UNKNOWN;
		if (!TransactionIdDidCommit(xid))
			return WRITER_ABORTED;
	}
	if ((int32) (snapshot->xmin - xid) > OLD_XIDS && GlobalVisCheckRemovableXid(log, xid))
		return WRITER_ANCIENT;
	return WRITER_COMMITTED;
}

void
membatch_describe(MemBatch *batch, ShadowScan *scan, const ShadowRow *row, Snapshot snapshot, bool *maybe_deleted)
{
	HeapTupleHeaderData header;

	shadow_scan_header(scan, row, &header);
	batch->id = row->id;
	batch->xid = HeapTupleHeaderGetRawXmin(&header);
	batch->state = writer_state(&header, scan->shadow->heap, snapshot);
	if (batch->state == WRITER_UNKNOWN && TransactionIdIsCurrentTransactionId(batch->xid))
		batch->cid = HeapTupleHeaderGetCmin(&header);
	else
		batch->cid = (header.t_infomask & HEAP_COMBOCID) ? InvalidCommandId : HeapTupleHeaderGetRawCommandId(&header);
	*maybe_deleted = !(header.t_infomask & HEAP_XMAX_INVALID);
}

/*
 * The commit log may have forgotten the writer, but its row has not.  Vacuum
 * removes the row only if it aborted, or if no snapshot needs this MemStore.
 */
static void
ask_row(const MemView *view, MemBatch *batch)
{
	MemBatch found = {.state = WRITER_ABORTED};
	bool maybe_deleted;
	Shadow log;
	ShadowScan scan;
	ShadowRow row;

	shadow_open(&log, view->store, SHADOW_HLOG, AccessShareLock);
	shadow_scan_begin(&scan, &log, SnapshotAny, batch->id, batch->id, 0, ForwardScanDirection);
	while (found.state == WRITER_ABORTED && shadow_scan_next(&scan, &row))
		membatch_describe(&found, &scan, &row, view->snapshot, &maybe_deleted);
	shadow_scan_end(&scan);
	shadow_close(&log);
	if (found.state == WRITER_UNKNOWN)
		batch->cid = found.cid;
	else
		batch->state = found.state;
}

bool
memview_sees(const MemView *view, MemBatch *batch)
{
	if (batch->id > view->last_id || batch->state == WRITER_ABORTED)
		return false;
	if (batch->state == WRITER_ANCIENT)
		return true;
	if (batch->state == WRITER_COMMITTED)
		return TransactionIdPrecedes(batch->xid, view->snapshot->xmin) ||
			   !XidInMVCCSnapshot(batch->xid, view->snapshot);
	if (TransactionIdIsCurrentTransactionId(batch->xid))
	{
		if (batch->cid == InvalidCommandId)
			ask_row(view, batch);
		return batch->cid < view->snapshot->curcid;
	}
	if (XidInMVCCSnapshot(batch->xid, view->snapshot))
		return false;
	ask_row(view, batch);
	return batch->state != WRITER_ABORTED;
}

void
memview_each_unseen(const MemView *view, int64 after, void (*visit)(const MemBatch *, void *), void *arg)
{
	const MemStore *memstore = &view->memstore;

	for (MemBatch *batch = memstore_follow(memstore, &memstore->header->newest_batch);
		 batch != NULL && batch->id > after &&
		 (batch->id > view->last_id || !TransactionIdPrecedes(batch->newest_xid, view->snapshot->xmin));
		 batch = memstore_follow(memstore, &batch->older))
	{
		if (!memview_sees(view, batch) && batch->state != WRITER_ABORTED)
			visit(batch, arg);
	}
}

static void
note_long_chain(const MemView *view, int64 steps)
{
	uint64 total = pg_atomic_add_fetch_u64(&view->memstore.header->chain_steps, steps);

	if (total >= STEPS_WORTH_A_FLUSH && !view->memstore.header->epoch.own_batches)
	{
		pg_atomic_write_u64(&view->memstore.header->chain_steps, 0);
		upkeep_request_flush(view->store);
	}
}

bool
memview_records(const MemView *view, const MemNode *node, bool newest_only, RecordList *records)
{
	const MemStore *memstore = &view->memstore;
	const MemEntry *entry = memstore_follow(memstore, &node->newest);
	ColumnSet settled = {0, 0};
	bool complete = true;
	int64 steps = 0;

	for (; entry != NULL; steps++)
	{
		const ChainSummary *summary = newest_only && entry->older != 0 ? mementry_summary(entry) : NULL;
		MemBatch *batch;

		if (summary != NULL && columns_within(summary->own, settled))
		{
			complete = false;
			entry = columns_within(summary->all, settled) ? NULL : memstore_follow(memstore, &summary->skip);
			continue;
		}
		batch = memstore_at(memstore, entry->batch);
		if (memview_sees(view, batch))
		{
			records_append(records, mementry_record(entry), batch->id);
			if (summary != NULL)
				settled = columns_union(settled, summary->settles);
		}
		entry = memstore_follow(memstore, &entry->older);
	}
	if (newest_only && steps > SHORT_CHAIN)
		note_long_chain(view, steps);
	return complete;
}

bool
memview_differ(const MemView *a, const MemView *b, const MemNode *node)
{
	const MemStore *memstore = &a->memstore;
	TransactionId xmin = TransactionIdOlder(a->snapshot->xmin, b->snapshot->xmin);

	for (const MemEntry *entry = memstore_follow(memstore, &node->newest); entry != NULL;
		 entry = memstore_follow(memstore, &entry->older))
	{
		MemBatch *batch = memstore_at(memstore, entry->batch);

		if (memview_sees(a, batch) != memview_sees(b, batch))
			return true;
		if (TransactionIdPrecedes(batch->newest_xid, xmin))
			break;
	}
	return false;
}
