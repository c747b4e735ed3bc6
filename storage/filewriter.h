/*
 * filewriter.h
 *		The inside of a FileWriter.
 *
 * filewriter_rows.c places rows in column buffers, and filewriter.c turns the
 * buffers into blocks and the blocks into files.
 */
#ifndef WIDECOL_FILEWRITER_H
#define WIDECOL_FILEWRITER_H

#include "storage/filetable.h"

/* Bytes that are freed together. */
typedef struct Arena
{
	MemoryContext context;
	char *at;
	size_t left;
	size_t total;
} Arena;

/* What is known of a set of edits. */
typedef struct EditStats
{
	SeqRange seqs;
	int64 min_age;
	int64 max_age;
	int64 max_ts;
	int64 deletes;
} EditStats;

#define NO_EDITS ((EditStats){{PG_INT64_MAX, PG_INT64_MIN}, PG_INT64_MAX, PG_INT64_MIN, PG_INT64_MIN, 0})

/* The values of one section.  All are NULL until they are set. */
typedef struct SectionBuffer
{
	Value *values;
	bool *nulls;
	bool used;
} SectionBuffer;

typedef struct TableBuffer
{
	TableWriter out;
	const Family *family;
	int64 bytes; /* unencoded, of the block or page being filled ... */
	int64 limit; /* ... which ends at this many */
	int *slots;	 /* its columns; none for a map, the filters and the directory */
	int nslots;
} TableBuffer;

typedef struct MapBuffer
{
	SectionBuffer sections[MAP_SECTIONS];
	int cells;
	Arena arena;
	StringInfoData pages;
	int64 row_min_age; /* of the cells that the current row shows, if ... */
	bool row_shows;	   /* ... it shows any */
} MapBuffer;

typedef struct ColumnBuffer
{
	const Column *column;
	TableBuffer *table;
	SectionBuffer values;
	SectionBuffer histories;
	MapBuffer *map;
	uint64 last_record; /* that had an edit of this column */

	/* Of the current block.  Until it ends, min_age covers only maps and cells with a history. */
	ColumnBounds block;
	StringInfoData bounds;
} ColumnBuffer;

/* A cell of the current row, which is placed once the row's base stamp is known. */
typedef struct PendingCell
{
	ColumnBuffer *buffer;
	int first_edit;
	int nedits;
	bool has_shown;
	Edit shown;
} PendingCell;

struct FileWriter
{
	MemoryContext context;
	MemoryContext result_context;
	MemoryContextCallback cleanup;
	const Schema *schema;
	List *files;
	int64 run;
	const Bytes *splits; /* those above the last key */
	int nsplits;

	Directory layout;
	TableBuffer *tables;
	int ntables;
	ColumnBuffer *columns; /* by slot */
	ColumnBuffer **maps;
	int nmaps;
	int max_rows;		 /* in a block, and cells in a page */
	int64 large_row;	 /* a row of this many bytes starts a block */
	uint64 record_count; /* of the records tried */

	/* The file being written; target.id is 0 until it has bytes. */
	FileTarget target;
	FileInfo file;
	EditStats file_edits;
	int nblocks;
	BlockInfo last_block;
	StringInfoData directory;
	StringInfoData first_key;
	StringInfoData last_key;

	/* The block being filled. */
	int rows;
	int dead_rows;
	EditStats block_edits;
	Arena arena;
	Bytes block_first_key;
	Bytes block_last_key;
	uint32 *key_hashes;
	int64 *ages; /* of each row's base timestamp */
	SectionBuffer stamps[KEY_SECTIONS];

	/* The row being added. */
	Bytes key;
	Value *parts;
	bool *null_parts;
	CellClock clock;
	EditStats row_edits;
	int64 row_bytes;
	bool row_has_cells; /* other than passive ones */
	PendingCell *cells;
	int ncells;
	EditList edits;
	PendingCell map_witness; /* a shown cell of a map, without its value */

	VersionList versions;
	StringInfoData history;
	VectorEncoder *encoder;
	SectionWriter sections;
};

extern char *arena_grow(Arena *arena, size_t len);

static inline char *
arena_alloc(Arena *arena, size_t len)
{
	char *at = unlikely(len >= arena->left) ? arena_grow(arena, len) : arena->at;

	arena->at += len;
	arena->left -= len;
	return at;
}

static inline void
stats_merge(EditStats *into, const EditStats *from)
{
	into->seqs.low = Min(into->seqs.low, from->seqs.low);
	into->seqs.high = Max(into->seqs.high, from->seqs.high);
	into->min_age = Min(into->min_age, from->min_age);
	into->max_age = Max(into->max_age, from->max_age);
	into->max_ts = Max(into->max_ts, from->max_ts);
	into->deletes += from->deletes;
}

extern void section_start(FileWriter *writer, SectionBuffer *section);

static inline void
section_set(FileWriter *writer, SectionBuffer *section, int row, Value value)
{
	if (unlikely(!section->used))
		section_start(writer, section);
	section->values[row] = value;
	section->nulls[row] = false;
}

/* Between rows: ends the block, and the file, if they are full. */
extern void writer_check_room(FileWriter *writer);

/* Leaves the arena alone, so a row may be under way. */
extern void writer_end_block(FileWriter *writer);

extern void writer_end_page(FileWriter *writer, ColumnBuffer *buffer);
extern void writer_end_file(FileWriter *writer);

#endif
