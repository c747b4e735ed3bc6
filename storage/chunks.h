/*
 * chunks.h
 *		The bytes of a StoreFile's tables, as rows of the chunks table.
 *
 * Each table of a file has its own range of part numbers, so that all of them
 * can be written at once, in bounded memory.  The shadow table is open only
 * during a call.
 */
#ifndef WIDECOL_CHUNKS_H
#define WIDECOL_CHUNKS_H

#include "storage/fileformat.h"
#include "storage/shadow.h"
#include "utils/rel.h"

static inline int32
chunk_part(int table, int64 chunk)
{
	return (int32) ((int64) table << TABLE_PART_BITS | chunk);
}

static inline int64
chunk_count(int64 table_bytes)
{
	return (table_bytes + SHADOW_PART_BYTES - 1) / SHADOW_PART_BYTES;
}

#if PG_VERSION_NUM < 160000
typedef RelFileNode RelFileLocator;
#endif

/* Where a chunk was last found.  Zeroes if it never was. */
typedef struct ChunkPlace
{
	Buffer buffer;
	ItemPointerData tid;
	uint16 data_at; /* in the page */
} ChunkPlace;

/* One table's chunks. */
typedef struct ChunkMap
{
	int64 file;
	int table;
	int64 bytes;
	RelFileLocator heap;
	ChunkPlace *places; /* one for each chunk */
} ChunkMap;

/* "offset" is at the start of a chunk. */
extern void chunks_write(Store *store, int64 file, int table, int64 offset, Bytes data, CommandId cid);

/* The range lies within the table.  Raises data_corrupted if a chunk is missing or has the wrong size. */
extern void chunks_read(Store *store, Snapshot snapshot, ChunkMap *map, uint64 offset, size_t len, char *to);

/* Asks the processor for what a read at "offset" will wait for first. */
extern void chunks_prefetch(const ChunkMap *map, uint64 offset);

#endif
