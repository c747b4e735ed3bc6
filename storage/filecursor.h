/*
 * filecursor.h
 *		The inside of a FileCursor, shared by the filecursor*.c files.
 */
#ifndef WIDECOL_FILECURSOR_H
#define WIDECOL_FILECURSOR_H

#include "storage/openfile.h"

/*
 * One section of a block.  It is read a row at a time, until so many rows have
 * been asked for that decoding them all is cheaper.
 */
typedef struct LazyVector
{
	uint64 serial; /* of the block or page that it was opened for */
	int table;
	int reads_left;
	bool decoded;
	Vector vector;
	VectorBuffer *buffer;
	VectorReader reader;
	ValueScratch scratch;
} LazyVector;

/* After so many gets in a row have found their key in a file, its filter rests until one does not. */
#define FILTER_NOT_NEEDED 32

/* What a cursor holds of one table. */
typedef struct CursorTable
{
	CachedBlock *block; /* pinned, or NULL */
	int entry;
	TableReader reader;
} CursorTable;

typedef struct CursorColumn
{
	uint64 file_serial;			/* of the file that the next two are for */
	int index;					/* in its directory, or -1 */
	const ColumnBounds *bounds; /* NULL until they are needed */
	LazyVector *histories;
	struct MapCursor *map;
	LazyVector values;
} CursorColumn;

struct FileCursor
{
	FileAccess access;
	const Schema *schema;
	ReadCounters *counters;
	bool fill_cache;

	/* Each move to a file, a block or a page takes a new serial, which outdates all that had the old one. */
	uint64 last_serial;
	uint64 file_serial; /* 0 while no file is open */
	uint64 block_serial;

	OpenFile *file;
	int block;
	int rows;
	bool in_get;  /* the next search is for the key that the filter was asked about */
	int searches; /* in this block */

	CursorTable *tables;
	int tables_room;
	LazyVector *stamps[KEY_SECTIONS];
	struct SoughtKey *sought;
	MemoryContextCallback cleanup;
	CursorColumn *columns[FLEXIBLE_ARRAY_MEMBER]; /* by slot; made at first need */
};

/* The column's state for the open file. */
extern CursorColumn *cursor_column(FileCursor *cursor, int slot);

extern LazyVector *cursor_open_values(FileCursor *cursor, int slot);

/* The column's shown values in the current block. */
static inline LazyVector *
cursor_values(FileCursor *cursor, int slot)
{
	CursorColumn *column = cursor->columns[slot];

	return column != NULL && column->values.serial == cursor->block_serial ? &column->values
																		   : cursor_open_values(cursor, slot);
}

extern int64 cursor_stamp_field(FileCursor *cursor, KeySection section, int row);

/* A get waits longer for memory than for anything else, so it asks for the block of every table at once. */
extern void cursor_prefetch(const FileCursor *cursor);

/* Pins an entry in place of the table's last one.  "family" decides how it is cached. */
extern const CachedBlock *cursor_load(FileCursor *cursor, int table, int entry, const Family *family);

extern void cursor_corrupt(const FileCursor *cursor, int table) __attribute__((noreturn));

/* An empty section reads as NULLs. */
extern void lazy_open(FileCursor *cursor, LazyVector *lazy, int table, Bytes section, int count);
extern void lazy_decode(FileCursor *cursor, LazyVector *lazy);
extern bool lazy_read(FileCursor *cursor, LazyVector *lazy, int row, Value *value);

/* False for a NULL. */
static inline bool
lazy_get(FileCursor *cursor, LazyVector *lazy, int row, Value *value)
{
	return lazy->decoded ? vector_get(&lazy->vector, row, value) : lazy_read(cursor, lazy, row, value);
}

/* Of a section of integers, in which NULL stands for 0. */
static inline int64
lazy_get_int(FileCursor *cursor, LazyVector *lazy, int row)
{
	Value value;

	return lazy_get(cursor, lazy, row, &value) ? value.n : 0;
}

/* Appends the edits of the cell at "row", whose base stamp and timestamp are given. */
extern void lazy_edits(FileCursor *cursor, LazyVector *histories, int row, const Value *shown, int64 seq, int64 ts,
					   EditList *edits);

#endif
