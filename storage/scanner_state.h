/*
 * scanner_state.h
 *		The inside of a Scanner.
 *
 * scanner.c finds the live rows, and scanner_cells.c reads their cells.
 */
#ifndef WIDECOL_SCANNER_STATE_H
#define WIDECOL_SCANNER_STATE_H

#include "storage/rowmerge.h"
#include "storage/scanner.h"

/* Which rows of a stretch can be handed on as their block shows them. */
typedef enum StretchState
{
	STRETCH_LIVE,
	STRETCH_WITH_DEAD, /* all that have a witness */
	STRETCH_BY_EVENT,  /* of those, all whose ttl_column is late enough */
	STRETCH_UNSURE,	   /* none; each needs its edits resolved */
	STRETCH_EXPIRED
} StretchState;

/* A merged row's value, as a vector of one. */
typedef struct MergedValue
{
	uint64 serial;
	bool isnull;
	Value value;
	Vector vector;
} MergedValue;

struct Scanner
{
	Merge merge;
	View *view;
	const Schema *schema;
	Batch batch;
	bool has_read; /* "first_key" is set */
	Bytes first_key;

	/* What is left of the merge's stretch. */
	StretchState state;
	int low;
	int high;

	/* For the file that it is in: no cell this young has expired, and all that are older than this have. */
	const FileInfo *aged_file;
	int64 live_from;
	int64 dead_before;

	/* Of the row that "row" holds: the merged row, or "loaded_row" of a stored batch. */
	RowMerge *row;
	int merged_at; /* a merged row's place in the stretch, if it comes from one */
	int loaded_row;
	CellClock clock;
	VersionList versions;
	MergedValue *values; /* by slot */

	StringInfoData key;
	bool knows_parts;
	Value parts[MAX_KEY_PARTS];
	bool null_parts[MAX_KEY_PARTS];
	StringInfoData part_bytes;
};

/* Loads row "at" of the stretch, or the row at the merge's key, into scanner->row. */
extern void scanner_load_row(Scanner *scanner, int at, bool newest_only);

/* Whether that row has a live cell. */
extern bool scanner_row_is_live(Scanner *scanner);

#endif
