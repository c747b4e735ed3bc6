/*
 * rowedit.h
 *		What INSERT, UPDATE and DELETE of one row write: datums as records.
 *
 * Rows are slots of the table's row type, and sets of columns are flags by
 * attnum - 1.  All but rowedit_begin() leave garbage in the current memory context.
 */
#ifndef WIDECOL_ROWEDIT_H
#define WIDECOL_ROWEDIT_H

#include "executor/tuptable.h"
#include "fdw/rowwriter.h"
#include "storage/record.h"

typedef struct RowEditor
{
	const WideTable *table;
	RowWriter *writer;
	bool has_counters;
	struct PutOrder *order; /* or NULL */
	StringInfoData record;
} RowEditor;

/* The arguments are those of rowwriter_begin(). */
extern void rowedit_begin(RowEditor *editor, const WideTable *table, CommandId cid, Snapshot snapshot);

/* Writes out what is buffered. */
extern void rowedit_end(RowEditor *editor);

/*
 * Locks the key and writes a Put.  The "replaced" columns, if not NULL, are set
 * as by an UPDATE; the caller then holds the key exclusively.
 */
extern void rowedit_put(RowEditor *editor, Bytes key, TupleTableSlot *row, const bool *replaced);

/* Stores in the virtual slot "merged" what a Put of "row" would make of "old". */
extern void rowedit_preview_put(RowEditor *editor, StoredRow old, TupleTableSlot *row, TupleTableSlot *merged);

/* Sets the "changed" columns of a row that the caller has locked exclusively. */
extern void rowedit_update(RowEditor *editor, Bytes key, StoredRow old, TupleTableSlot *row, const bool *changed);

/* The same, to another key and with all versions.  Returns false, having written nothing, if that key has a row. */
extern bool rowedit_move(RowEditor *editor, Bytes from, Bytes to, StoredRow old, TupleTableSlot *row,
						 const bool *changed);

/* Deletes a row that the caller has locked exclusively. */
extern void rowedit_delete(RowEditor *editor, Bytes key);

/* Locks the key and puts one cell, which sets a counter.  "qualifier" is NULL except in a map. */
extern void rowedit_put_cell(RowEditor *editor, Bytes key, TupleTableSlot *row, AttrNumber attnum,
							 const Bytes *qualifier, Value value, int64 ts);

/* Of all the live versions of a cell, deletes those with a deleted_at.  The row is locked exclusively. */
extern void rowedit_delete_versions(RowEditor *editor, Bytes key, TupleTableSlot *row, AttrNumber attnum,
									const Bytes *qualifier, const VersionList *versions);

/* A timestamptz as a cell timestamp: DEFAULT_TS for NULL, and an error for an infinite one. */
extern int64 rowedit_timestamp(Datum datum, bool isnull);

#endif
