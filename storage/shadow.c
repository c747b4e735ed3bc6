/*
 * shadow.c
 *		Rows of the shadow tables, through the heap and index access methods.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/shadow.h"
#include "storage/upkeep.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* A row's columns lie at fixed places: none is NULL, and the two integers need no padding. */
#define ROW_HEADER_BYTES MAXALIGN(SizeofHeapTupleHeader)
#define ROW_KEY_BYTES (sizeof(int64) + sizeof(int32))
#define ROW_COLUMNS 3

void
shadow_open(Shadow *shadow, Store *store, ShadowKind kind, LOCKMODE lockmode)
{
	*shadow = (Shadow){store, kind, lockmode, table_open(store->shadow[kind], lockmode), NULL};
}

void
shadow_open_index(Shadow *shadow)
{
	/* REINDEX CONCURRENTLY gives the index a new OID, so the relation is asked. */
	if (shadow->index == NULL)
	{
#if PG_VERSION_NUM >= 180000
		Oid index = RelationGetPrimaryKeyIndex(shadow->heap, false);
#else
		Oid index = RelationGetPrimaryKeyIndex(shadow->heap);
#endif

		if (!OidIsValid(index))
			store_corrupt(shadow->store, shadow->kind, 0, "The shadow table has no primary key.");
		shadow->index = index_open(index, shadow->lockmode);
	}
}

void
shadow_close(Shadow *shadow)
{
	if (shadow->index != NULL)
		index_close(shadow->index, NoLock);
	table_close(shadow->heap, NoLock);
	shadow->heap = shadow->index = NULL;
}

Oid
shadow_filenode(const Shadow *shadow)
{
	return shadow->heap->rd_rel->relfilenode;
}

static void
insert_part(Shadow *shadow, int64 id, int32 part, Bytes data, CommandId cid)
{
	PGAlignedBlock room;
	HeapTupleHeader header = (HeapTupleHeader) room.data;
	char *columns = room.data + ROW_HEADER_BYTES;
	struct varlena *bytes = (struct varlena *) (columns + ROW_KEY_BYTES);
	HeapTupleData tuple = {.t_len = ROW_HEADER_BYTES + ROW_KEY_BYTES + VARHDRSZ + data.len, .t_data = header};
	Datum key[2] = {Int64GetDatum(id), Int32GetDatum(part)};
	bool nulls[2] = {false, false};

	memset(header, 0, ROW_HEADER_BYTES);
	HeapTupleHeaderSetNatts(header, ROW_COLUMNS);
	header->t_infomask = HEAP_HASVARWIDTH;
	header->t_hoff = ROW_HEADER_BYTES;
	ItemPointerSetInvalid(&header->t_ctid);
	memcpy(columns, &id, sizeof(id));
	memcpy(columns + sizeof(id), &part, sizeof(part));
	SET_VARSIZE(bytes, VARHDRSZ + data.len);
	memcpy(VARDATA(bytes), data.data, data.len);

	heap_insert(shadow->heap, &tuple, cid, 0, NULL);
	index_insert(shadow->index, key, nulls, &tuple.t_self, shadow->heap, UNIQUE_CHECK_NO, false, NULL);
}

void
shadow_insert(Shadow *shadow, int64 id, int32 part, Bytes data, CommandId cid)
{
	size_t done = 0;

	shadow_open_index(shadow);
	do
	{
		size_t len = Min(data.len - done, SHADOW_PART_BYTES);

		CHECK_FOR_INTERRUPTS();
		upkeep_step();
		insert_part(shadow, id, part++, bytes_of(len ? data.data + done : "", len), cid);
		done += len;
	} while (done < data.len);
}

void
shadow_delete_row(Shadow *shadow, ItemPointer tid, CommandId cid)
{
	TM_FailureData failure;

	upkeep_step();
	if (table_tuple_delete(shadow->heap, tid, cid, InvalidSnapshot, InvalidSnapshot, true, &failure, false) != TM_Ok)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent maintenance of table \"%s\"",
							   get_rel_name(shadow->store->relid)),
						errhint("Run the transaction again, or use READ COMMITTED.")));
}

void
shadow_delete(Shadow *shadow, int64 id, Snapshot snapshot, CommandId cid)
{
	ShadowScan scan;
	ShadowRow row;

	shadow_scan_begin(&scan, shadow, snapshot, id, id, PG_INT32_MIN, ForwardScanDirection);
	while (shadow_scan_next(&scan, &row))
		shadow_delete_row(shadow, &row.tid, cid);
	shadow_scan_end(&scan);
}

/* False unless the row has all three columns, with its bytes stored as they are. */
static bool
read_row(HeapTuple tuple, ShadowRow *row)
{
	HeapTupleHeader header = tuple->t_data;
	const char *columns = (const char *) header + header->t_hoff;
	const char *bytes = columns + ROW_KEY_BYTES;

	row->id = 0;
	if (HeapTupleHasNulls(tuple) || tuple->t_len <= header->t_hoff + ROW_KEY_BYTES)
		return false;
	memcpy(&row->id, columns, sizeof(row->id));
	memcpy(&row->part, columns + sizeof(row->id), sizeof(row->part));
	if (VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes) ||
		VARSIZE_ANY(bytes) != tuple->t_len - header->t_hoff - ROW_KEY_BYTES ||
		(!VARATT_IS_SHORT(bytes) && VARSIZE(bytes) < VARHDRSZ))
		return false;
	row->data = bytes_of(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	row->tid = tuple->t_self;
	row->tuple = tuple;
	return true;
}

void
shadow_scan_begin(ShadowScan *scan, Shadow *shadow, Snapshot snapshot, int64 first_id, int64 last_id, int32 first_part,
				  ScanDirection direction)
{
	ScanKeyData keys[3];
	int nkeys = 0;

	shadow_open_index(shadow);
	if (first_id == last_id)
		ScanKeyInit(&keys[nkeys++], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(first_id));
	else
	{
		ScanKeyInit(&keys[nkeys++], 1, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(first_id));
		ScanKeyInit(&keys[nkeys++], 1, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(last_id));
	}
	if (first_part > 0)
		ScanKeyInit(&keys[nkeys++], 2, BTGreaterEqualStrategyNumber, F_INT4GE, Int32GetDatum(first_part));

	scan->shadow = shadow;
	scan->direction = direction;
	scan->slot = table_slot_create(shadow->heap, NULL);
#if PG_VERSION_NUM >= 180000
	scan->scan = index_beginscan(shadow->heap, shadow->index, snapshot, NULL, nkeys, 0);
#else
	scan->scan = index_beginscan(shadow->heap, shadow->index, snapshot, nkeys, 0);
#endif
	index_rescan(scan->scan, keys, nkeys, NULL, 0);
}

bool
shadow_scan_next(ShadowScan *scan, ShadowRow *row)
{
	CHECK_FOR_INTERRUPTS();
	if (!index_getnext_slot(scan->scan, scan->direction, scan->slot))
		return false;
	if (!read_row(ExecFetchSlotHeapTuple(scan->slot, false, NULL), row))
		store_corrupt(scan->shadow->store, scan->shadow->kind, row->id, "A row is not stored in the plain form.");
	return true;
}

void
shadow_scan_end(ShadowScan *scan)
{
	index_endscan(scan->scan);
	ExecDropSingleTupleTableSlot(scan->slot);
}

bool
shadow_scan_sees(ShadowScan *scan, const ShadowRow *row, Snapshot snapshot)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->slot)->buffer;
	bool visible;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	visible = HeapTupleSatisfiesVisibility(row->tuple, snapshot, buffer);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return visible;
}

void
shadow_scan_header(ShadowScan *scan, const ShadowRow *row, HeapTupleHeaderData *header)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->slot)->buffer;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(header, row->tuple->t_data, SizeofHeapTupleHeader);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}
