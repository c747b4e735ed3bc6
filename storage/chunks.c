/*
 * chunks.c
 *		The bytes of a StoreFile's tables, as rows of the chunks table.
 */
#include "postgres.h"

#include "access/htup.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/chunks.h"

StaticAssertDecl(MAX_TABLE_BYTES / SHADOW_PART_BYTES < (1 << TABLE_PART_BITS), "a table's chunks need part numbers");

/* A read in progress: what is still to be copied. */
typedef struct ChunkRead
{
	Shadow shadow;
	BlockNumber pages; /* of the heap; 0 until a remembered place needs it */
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

static bool
has_right_size(const ChunkRead *read, Bytes chunk)
{
	return (int64) chunk.len == Min(SHADOW_PART_BYTES, read->map->bytes - next_chunk(read) * SHADOW_PART_BYTES);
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

/*
 * Reads the next chunk from where it was last seen.  Its bytes never change, so
 * visibility needs no second look.  But it may have been moved to a lower page,
 * and the heap cut short.
 */
static bool
read_remembered(ChunkRead *read)
{
	ChunkMap *map = read->map;
	ItemPointer tid = &map->tids[next_chunk(read)];
	HeapTupleData tuple;
	Bytes chunk;
	Buffer buffer;
	bool found;

	if (!ItemPointerIsValid(tid))
		return false;
	if (read->pages == 0)
		read->pages = RelationGetNumberOfBlocks(read->shadow.heap);
	if (ItemPointerGetBlockNumber(tid) >= read->pages)
		return false;
	buffer = shadow_pin(&read->shadow, tid, map->file, chunk_part(map->table, next_chunk(read)), &tuple, &chunk);
	if (!BufferIsValid(buffer))
		return false;
	found = has_right_size(read, chunk);
	if (found)
		take_from_chunk(read, chunk);
	ReleaseBuffer(buffer);
	return found;
}

static void
read_rest_by_index(ChunkRead *read, Snapshot snapshot)
{
	ChunkMap *map = read->map;
	ShadowScan scan;

	shadow_scan_begin(&scan, &read->shadow, snapshot, map->file, map->file, chunk_part(map->table, next_chunk(read)),
					  ForwardScanDirection);
	while (read->len > 0)
	{
		int32 part = chunk_part(map->table, next_chunk(read));
		ShadowRow row;

		CHECK_FOR_INTERRUPTS();
		if (!shadow_scan_next(&scan, &row) || row.part != part)
			store_corrupt(read->shadow.store, SHADOW_CHUNKS, map->file, psprintf("Part %d is missing.", part));
		if (!has_right_size(read, row.data))
			store_corrupt(read->shadow.store, SHADOW_CHUNKS, map->file, psprintf("Part %d has the wrong size.", part));
		map->tids[next_chunk(read)] = row.tid;
		take_from_chunk(read, row.data);
	}
	shadow_scan_end(&scan);
}

void
chunks_read(Store *store, Snapshot snapshot, ChunkMap *map, uint64 offset, size_t len, char *to)
{
	ChunkRead read = {.map = map, .offset = offset, .len = len, .to = to};

	shadow_open(&read.shadow, store, SHADOW_CHUNKS, AccessShareLock);
	if (map->filenode != shadow_filenode(&read.shadow))
	{
		map->filenode = shadow_filenode(&read.shadow);
		memset(map->tids, 0, sizeof(ItemPointerData) * chunk_count(map->bytes));
	}
	while (read.len > 0 && read_remembered(&read))
		CHECK_FOR_INTERRUPTS();
	if (read.len > 0)
		read_rest_by_index(&read, snapshot);
	shadow_close(&read.shadow);
}
