/*
 * repack.c
 *		Moves chunks to lower pages: a delete and an insert of the same row, which no reader can tell.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/repack.h"
#include "storage/shadow.h"
#include "storage/upkeep.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* Less is not worth giving back. */
#define MIN_FREE_BLOCKS 128

/* Room is left for pages that are not full. */
#define SLACK_SHARE 8

#define BATCH_BLOCKS 16384

static bool
has_empty_page_below(Relation heap, BlockNumber block)
{
	return GetPageWithFreeSpace(heap, SHADOW_PART_BYTES) < block;
}

static TableScanDesc
scan_blocks(Relation heap, Snapshot snapshot, BlockNumber first, BlockNumber end)
{
	ItemPointerData low;
	ItemPointerData high;

	ItemPointerSet(&low, first, FirstOffsetNumber);
	ItemPointerSet(&high, end - 1, MaxOffsetNumber);
	return table_beginscan_tidrange(heap, snapshot, &low, &high);
}

static bool
has_rows_in(Relation heap, BlockNumber first, BlockNumber end)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(heap, NULL);
	TableScanDesc scan = scan_blocks(heap, snapshot, first, end);
	bool found = table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot);

	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	return found;
}

/* Only when a third of the table is free: less would soon be needed again. */
BlockNumber
repack_chunks_from(Store *store, int64 live_bytes)
{
	int64 needed = live_bytes / SHADOW_PART_BYTES + 1;
	BlockNumber from = InvalidBlockNumber;
	Shadow chunks;
	int64 blocks;

	shadow_open(&chunks, store, SHADOW_CHUNKS, AccessShareLock);
	blocks = RelationGetNumberOfBlocks(chunks.heap);
	if (blocks - needed >= Max(needed / 2, MIN_FREE_BLOCKS))
	{
		from = (BlockNumber) Max(needed + needed / SLACK_SHARE, blocks - BATCH_BLOCKS);
		if (!has_empty_page_below(chunks.heap, from) || !has_rows_in(chunks.heap, from, (BlockNumber) blocks))
			from = InvalidBlockNumber;
	}
	shadow_close(&chunks);
	return from;
}

/* Returns the row's size, or 0 if it is not one of ours. */
static int64
move_row(Shadow *chunks, TupleTableSlot *slot, CommandId cid)
{
	const Datum *values = slot->tts_values;
	const struct varlena *data;

	slot_getallattrs(slot);
	data = (const struct varlena *) DatumGetPointer(values[2]);
	if (slot->tts_isnull[2] || VARATT_IS_EXTERNAL(data) || VARATT_IS_COMPRESSED(data) ||
		VARSIZE_ANY_EXHDR(data) > SHADOW_PART_BYTES)
		return 0;
	shadow_delete_row(chunks, &slot->tts_tid, cid);
	shadow_insert(chunks, DatumGetInt64(values[0]), DatumGetInt32(values[1]),
				  bytes_of(VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data)), cid);
	return VARSIZE_ANY(data);
}

int64
repack_chunks(Store *store, BlockNumber from)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	CommandId cid = GetCurrentCommandId(true);
	int64 bytes = 0;
	Shadow chunks;
	TupleTableSlot *slot;
	TableScanDesc scan;

	shadow_open(&chunks, store, SHADOW_CHUNKS, RowExclusiveLock);
	slot = table_slot_create(chunks.heap, NULL);
	scan = scan_blocks(chunks.heap, snapshot, from, RelationGetNumberOfBlocks(chunks.heap));
	RelationSetTargetBlock(chunks.heap, InvalidBlockNumber);
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		int64 moved = move_row(&chunks, slot, cid);

		bytes += moved;
		upkeep_progress(1);
		if (moved > 0 && RelationGetTargetBlock(chunks.heap) >= from)
			break;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	shadow_close(&chunks);
	UnregisterSnapshot(snapshot);
	return bytes;
}

bool
repack_hlog_is_stranded(Store *store)
{
	Shadow log;
	BlockNumber blocks;
	bool stranded;

	shadow_open(&log, store, SHADOW_HLOG, AccessShareLock);
	blocks = RelationGetNumberOfBlocks(log.heap);
	stranded = blocks >= MIN_FREE_BLOCKS && has_empty_page_below(log.heap, blocks / 2) &&
			   has_rows_in(log.heap, blocks / 2, blocks);
	RelationSetTargetBlock(log.heap, InvalidBlockNumber);
	shadow_close(&log);
	return stranded;
}
