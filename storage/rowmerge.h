/*
 * rowmerge.h
 *		The edits of one row, gathered from the files and records that have it.
 *
 * A cell's edits are read only when they are asked for.
 */
#ifndef WIDECOL_ROWMERGE_H
#define WIDECOL_ROWMERGE_H

#include "storage/merge.h"

/* The row in one StoreFile. */
typedef struct StoredPart
{
	FileCursor *cursor;
	const FileInfo *file;
	int row;
	bool has_stamp;
	RowStamp stamp;

	/* Its next cell in the map that is being read, if "in_map". */
	bool in_map;
	bool at_cell; /* the last step returned it */
	Bytes qualifier;
	Value shown;
	bool has_shown;
} StoredPart;

/* An edit from a record. */
typedef struct FreshEdit
{
	Edit edit;
	const char *qualifier;
	uint32 qualifier_len;
	int32 slot;
	int32 next; /* of the same slot, or -1; in a map, a number that rises in write order */
} FreshEdit;

typedef struct FreshList
{
	FreshEdit *items;
	int count;
	int room;
} FreshList;

typedef struct RowMerge
{
	Store *store;
	const Schema *schema;
	StoredPart *parts;
	int nparts;

	/* Newest first for each MemStore; "complete" unless some were left out. */
	RecordList records;
	bool complete;

	/* What rowmerge_parse() makes of the records. */
	bool parsed;
	FreshList cells;
	FreshList map_cells;
	bool map_cells_sorted;
	int32 *first_fresh; /* by slot: an index in "cells", or -1 */
	int64 last_fresh_seq;
	int64 last_fresh_delete; /* stamps, or PG_INT64_MIN */

	bool has_row_deletes;
	EditList row_deletes;

	int map_slot;
	int map_at;	 /* the fresh edits of the last step's cell ... */
	int map_end; /* ... end here */

	EditList edits;
} RowMerge;

/* In the current memory context, for up to "max_parts" files. */
extern RowMerge *rowmerge_create(Store *store, const Schema *schema, int max_parts);

/* Starts on a row with nothing in it.  The caller may then append to "records". */
extern void rowmerge_clear(RowMerge *row);

/* Starts on the row at the merge's key, or on row "at" of its stretch. */
extern void rowmerge_load(RowMerge *row, const Merge *merge, int at, bool newest_only);

extern void rowmerge_parse(RowMerge *row);
extern const RowStamp *rowmerge_stamp(StoredPart *part);
extern int64 rowmerge_last_write(RowMerge *row);

/* The deletes of the whole row, in write order. */
extern const EditList *rowmerge_row_deletes(RowMerge *row);

/* In write order, with the row delete that follows each.  Lives until the next call. */
extern EditList *rowmerge_edits(RowMerge *row, int slot);

/* Steps through a map's cells, dead ones too, by qualifier. */
extern void rowmerge_map_seek(RowMerge *row, int slot, Bytes from);
extern bool rowmerge_map_next(RowMerge *row, Bytes *qualifier);
extern EditList *rowmerge_map_edits(RowMerge *row);

#endif
