/*
 * storefile.h
 *		StoreFiles: sorted, immutable rows in LevelDB tables of column blocks.
 *
 * A block holds up to VECTOR_MAX_ROWS rows, one position for each key.  For
 * each column it shows the newest value, as the file's own edits leave it and
 * regardless of TTL.  Where a cell is anything but one put at the row's base
 * stamp and timestamp, its edits are kept beside that as its history.
 *
 * A cell's "age" is the time that its TTL counts from: the row's ttl_column
 * if the table has one, else the cell's timestamp.
 *
 * Damage raises data_corrupted.
 */
#ifndef WIDECOL_STOREFILE_H
#define WIDECOL_STOREFILE_H

#include "nodes/pg_list.h"
#include "storage/cell.h"
#include "storage/store.h"
#include "storage/vector.h"
#include "utils/snapshot.h"

/* One LevelDB table of a file. */
typedef struct TableInfo
{
	const char *family; /* "" for keys, filters and the directory */
	int64 bytes;
	uint32 checksum; /* CRC-32C of them all */
} TableInfo;

/* A file's entry in the file list. */
typedef struct FileInfo
{
	int64 id;  /* a stamp: when it was written */
	int64 run; /* shared by the files of one flush, compaction or load */
	Bytes first_key;
	Bytes last_key;
	int64 rows;
	int64 dead_rows; /* those with no live cell here */
	int64 deletes;	 /* delete edits */
	int64 bytes;
	SeqRange seqs;
	int64 min_age; /* over all puts and adds */
	int64 max_age;
	int ntables;
	const TableInfo *tables;
} FileInfo;

/* All but the id.  The decoder copies into the current memory context. */
extern void fileinfo_encode(StringInfo out, const FileInfo *info);
extern bool fileinfo_decode(Bytes encoded, int64 id, FileInfo *info);

/*
 * Writing.  One writer makes one run: it starts a new file at each region
 * boundary and when a file is full, so its memory is bounded.  It writes the
 * chunks; the caller lists the files with manifest_change().
 */
typedef struct FileWriter FileWriter;

extern FileWriter *filewriter_begin(Store *store, const Bytes *splits, int nsplits, CommandId cid);

/* Keys must rise.  All bytes given to the writer are copied. */
extern void filewriter_begin_row(FileWriter *writer, Bytes key);

/*
 * One cell's edits in write order, at least one.  EDIT_ROW_DELETE edits only
 * help to find the value to show: they are stored as the marker's EDIT_DELETE
 * edits alone.  A map's cells come by rising qualifier.
 */
extern void filewriter_add_cell(FileWriter *writer, int slot, Bytes qualifier, const Edit *edits, int nedits);

/* A row with nothing but passive cells is left out if it "is_whole": no write elsewhere needs them. */
extern void filewriter_end_row(FileWriter *writer, int64 last_seq, bool is_whole);

/*
 * The short way for a key's only record, if that is all puts, one a column, of
 * one timestamp and with no qualifier.  Otherwise does nothing and returns false.
 */
extern bool filewriter_add_plain_record(FileWriter *writer, Bytes record, int64 seq);

/* Frees the writer.  Returns its FileInfos, in the context that began it. */
extern List *filewriter_finish(FileWriter *writer);

/* Reading. */
typedef struct ReadCounters
{
	int64 blocks_read; /* key, family and map blocks, cached or not */
	int64 cache_hits;
	int64 cache_misses;
	int64 bloom_skips;
	int64 rows_examined;
	int64 rows_merged; /* those that no one block showed as they are */
} ReadCounters;

/* A block's entry in its file's directory. */
typedef struct BlockInfo
{
	Bytes last_key;
	int32 rows;
	int32 dead_rows; /* those with no witness */
	int64 min_age;	 /* over the shown values, passive ones aside */
	int64 max_age;	 /* over all puts and adds */
	int64 max_ts;	 /* over all edits */
} BlockInfo;

/* What the key table holds of a row. */
typedef struct RowStamp
{
	int64 seq; /* the base stamp ... */
	int64 ts;  /* ... and timestamp */
	int64 last_seq;

	/* The slot of a column, not passive, that shows a value with the base stamp and timestamp, or -1. */
	int witness;
} RowStamp;

/*
 * A place in one file at a time.  It reads a family's block only when a column
 * of that family is asked for.  All that it returns lives until it moves to
 * another block, unless said otherwise.  It lives in the memory context that it
 * was made in, and drops its pins on files and blocks when that goes.
 */
typedef struct FileCursor FileCursor;

extern FileCursor *filecursor_create(Store *store, const Schema *schema, Snapshot snapshot, ReadCounters *counters);

/* Whether the blocks it reads from now on may enter the block cache.  At first they may. */
extern void filecursor_set_caching(FileCursor *cursor, bool fill_cache);

/* Returns the file's directory.  Staying on the same file costs nothing. */
extern const BlockInfo *filecursor_open(FileCursor *cursor, const FileInfo *file, int *nblocks);

/* The first block that does not end below "key", or else the last. */
extern int filecursor_find_block(FileCursor *cursor, Bytes key);

/* Reads nothing yet.  Staying on the same block keeps what is decoded. */
extern void filecursor_set_block(FileCursor *cursor, int block);

/* False if the block's Bloom filter rules the key out, which counts as a skip.  Else a search for it follows. */
extern bool filecursor_may_hold(FileCursor *cursor, Bytes key);

/* The first row from "from" on whose key is at least "key", or the row count. */
extern int filecursor_search(FileCursor *cursor, Bytes key, int from, bool *equal);

/* Replaces the content of "out" with the row's key. */
extern void filecursor_key(FileCursor *cursor, int row, StringInfo out);

extern void filecursor_stamp(FileCursor *cursor, int row, RowStamp *stamp);

/* The shown values of a key part or a column that is no map; all NULL if the file lacks it. */
extern const Vector *filecursor_vector(FileCursor *cursor, int slot);

/* One of them; false for NULL.  It lives until the next call for that slot. */
extern bool filecursor_value(FileCursor *cursor, int slot, int row, Value *value);

/*
 * The same column's bounds in this block, from the directory.  Of a map, only
 * "present" is set: the rows that show a cell.  "min_age" may be NULL.
 */
extern void filecursor_bounds(FileCursor *cursor, int slot, Bounds *bounds, int64 *min_age);

/* Appends a cell's edits.  Their values live as filecursor_value()'s does. */
extern void filecursor_edits(FileCursor *cursor, int slot, int row, const RowStamp *stamp, EditList *edits);

/* Goes to the row's first cell in the map whose qualifier is at least "from". */
extern void filecursor_map_seek(FileCursor *cursor, int slot, int row, Bytes from);

/*
 * Steps to the next cell of that row, or returns false.  Sets *shown, and says
 * in *has_shown whether there is such a value.  The bytes live until the next
 * step or seek in that map.
 */
extern bool filecursor_map_next(FileCursor *cursor, int slot, Bytes *qualifier, Value *shown, bool *has_shown);

/* Appends the edits of the cell that the last step returned. */
extern void filecursor_map_edits(FileCursor *cursor, int slot, EditList *edits);

/* Forgets the open files and cached blocks of a store. */
extern void storefile_forget(Store *store);

#endif
