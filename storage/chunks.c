/*
 * chunks.c
 *		The bytes of a StoreFile's tables, as rows of the chunks table.
 */
#include "postgres.h"

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "storage/chunks.h"

StaticAssertDecl(MAX_TABLE_BYTES / SHADOW_PART_BYTES < (1 << TABLE_PART_BITS), "a table's chunks need part numbers");

/* A read in progress: what is still to be copied. */
typedef struct ChunkRead
{
	ChunkMap *map;
	uint64 offset;
	size_t len;
	char *to;
} ChunkRead;

void
chunks_write(Store *store, int64 file, int table, int64 offset, Bytes data, CommandId cid)
{
	Shadow shadow;

	if (offset + (int64) data.len > MAX_TABLE_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("row is too big"),
						errdetail("A row can hold " INT64_FORMAT " bytes in one map.", MAX_TABLE_BYTES),
						errhint("Spread the cells over several rows.")));
	shadow_open(&shadow, store, SHADOW_CHUNKS, RowExclusiveLock);
	shadow_insert(&shadow, file, chunk_part(table, offset / SHADOW_PART_BYTES), data, cid);
	shadow_close(&shadow);
}

static int64
next_chunk(const ChunkRead *read)
{
	return (int64) (read->offset / SHADOW_PART_BYTES);
}

static size_t
next_chunk_size(const ChunkRead *read)
{
	return Min(SHADOW_PART_BYTES, read->map->bytes - next_chunk(read) * SHADOW_PART_BYTES);
}

static void
take_from_chunk(ChunkRead *read, Bytes chunk)
{
	size_t skip = read->offset % SHADOW_PART_BYTES;
	size_t len = Min(read->len, chunk.len - skip);

	memcpy(read->to, chunk.data + skip, len);
	read->to += len;
	read->offset += len;
	read->len -= len;
}

/* Whether the locked page still has the next chunk's row, ending with that chunk's bytes in their old place. */
static bool
is_still_there(const ChunkRead *read, const ChunkPlace *place, Page page)
{
	OffsetNumber number = ItemPointerGetOffsetNumber(&place->tid);
	int32 part = chunk_part(read->map->table, next_chunk(read));
	ItemId item = PageGetItemId(page, number);
	const char *key;

	if (number > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(item) ||
		ItemIdGetOffset(item) + ItemIdGetLength(item) != place->data_at + next_chunk_size(read) ||
		ItemIdGetOffset(item) + MAXALIGN(SizeofHeapTupleHeader) + sizeof(int64) + sizeof(part) > place->data_at)
		return false;
	key = (const char *) PageGetItem(page, item) + MAXALIGN(SizeofHeapTupleHeader);
	return memcmp(key, &read->map->file, sizeof(int64)) == 0 && memcmp(key + sizeof(int64), &part, sizeof(part)) == 0;
}

/*
 * Reads the next chunk from the buffer that last held it.  Its bytes never
 * change, so visibility needs no second look, and the pin does for a lock.
 */
static bool
read_remembered(ChunkRead *read)
{
	const ChunkPlace *place = &read->map->places[next_chunk(read)];
	Page page;
	bool found;

	if (place->buffer == InvalidBuffer ||
		!ReadRecentBuffer(read->map->heap, MAIN_FORKNUM, ItemPointerGetBlockNumber(&place->tid), place->buffer))
		return false;
	page = BufferGetPage(place->buffer);
	LockBuffer(place->buffer, BUFFER_LOCK_SHARE);
	found = is_still_there(read, place, page);
	if (found)
		take_from_chunk(read, bytes_of((const char *) page + place->data_at, next_chunk_size(read)));
	UnlockReleaseBuffer(place->buffer);
	return found;
}

static void
read_rest_by_index(ChunkRead *read, Store *store, Snapshot snapshot)
{
	ChunkMap *map = read->map;
	Shadow shadow;
	ShadowScan scan;

	shadow_open(&shadow, store, SHADOW_CHUNKS, AccessShareLock);
#if PG_VERSION_NUM >= 160000
	map->heap = shadow.heap->rd_locator;
#else
	map->heap = shadow.heap->rd_node;
#endif
	shadow_scan_begin(&scan, &shadow, snapshot, map->file, map->file, chunk_part(map->table, next_chunk(read)),
					  ForwardScanDirection);
	while (read->len > 0)
	{
		int32 part = chunk_part(map->table, next_chunk(read));
		ShadowRow row;
		Buffer buffer;

		if (!shadow_scan_next(&scan, &row) || row.part != part)
			store_corrupt(store, SHADOW_CHUNKS, map->file, psprintf("Part %d is missing.", part));
		if (row.data.len != next_chunk_size(read))
			store_corrupt(store, SHADOW_CHUNKS, map->file, psprintf("Part %d has the wrong size.", part));
		buffer = ((BufferHeapTupleTableSlot *) scan.slot)->buffer;
		map->places[next_chunk(read)] =
			(ChunkPlace){buffer, row.tid, (uint16) (row.data.data - (const char *) BufferGetPage(buffer))};
		take_from_chunk(read, row.data);
	}
	shadow_scan_end(&scan);
	shadow_close(&shadow);
}

void
chunks_read(Store *store, Snapshot snapshot, ChunkMap *map, uint64 offset, size_t len, char *to)
{
	ChunkRead read = {map, offset, len, to};

	while (read.len > 0 && read_remembered(&read))
		CHECK_FOR_INTERRUPTS();
	if (read.len > 0)
		read_rest_by_index(&read, store, snapshot);
}

void
chunks_prefetch(const ChunkMap *map, uint64 offset)
{
	const ChunkPlace *place = &map->places[offset / SHADOW_PART_BYTES];
	const char *page;

	if (place->buffer <= InvalidBuffer)
		return;
	page = BufferBlocks + (size_t) (place->buffer - 1) * BLCKSZ;
	__builtin_prefetch(GetBufferDescriptor(place->buffer - 1), 1);
	__builtin_prefetch(page);
	__builtin_prefetch(page + place->data_at - 1);
	__builtin_prefetch(page + place->data_at + offset % SHADOW_PART_BYTES);
}
