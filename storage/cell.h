/*
 * cell.h
 *		The rules of versions, deletes, counters and TTL.
 *
 * All that happened to one cell is a list of edits in write order.  Reads,
 * flushes and compactions all learn what such a list means here.  Needs no
 * server.
 */
#ifndef WIDECOL_CELL_H
#define WIDECOL_CELL_H

#include "storage/schema.h"

typedef enum EditKind
{
	EDIT_PUT,
	EDIT_ADD,
	EDIT_DELETE,	/* hides every earlier edit of the cell */
	EDIT_ROW_DELETE /* the same, on loan from the marker column */
} EditKind;

/*
 * "seq" is the stamp of the write: microseconds on the table's clock, which
 * never runs backwards.  "ts" is the cell timestamp, by default the stamp.
 */
typedef struct Edit
{
	int64 seq;
	int64 ts;
	Value value;
	EditKind kind;
} Edit;

/* A growing array.  Starts as zeroes; grows in the current memory context. */
typedef struct EditList
{
	Edit *items;
	int count;
	int room;
} EditList;

/* Makes a full array, which may be NULL, larger. */
extern void *array_grow(void *items, int *room, size_t item_size);

extern void edits_grow(EditList *list);

static inline void
edits_append(EditList *list, Edit edit)
{
	if (unlikely(list->count == list->room))
		edits_grow(list);
	list->items[list->count++] = edit;
}

/* Into write order.  Stable, but a row delete leads the edits of its stamp. */
extern void edits_sort(EditList *list);

#define NOT_DELETED PG_INT64_MAX
#define AS_OF_NEWEST PG_INT64_MAX
#define NO_EVENT_TIME PG_INT64_MIN

/* A "now" at which nothing has expired. */
#define BEFORE_ALL_EXPIRY PG_INT64_MIN

typedef struct CellVersion
{
	int64 ts;
	int64 seq;
	int64 deleted_at;
	Value value;
	int edit; /* the index of the edit that made it */
} CellVersion;

typedef struct VersionList
{
	CellVersion *items;
	int count;
	int room;
} VersionList;

/* The moment of a read. */
typedef struct CellClock
{
	int64 now;		   /* for TTL */
	int64 as_of;	   /* or AS_OF_NEWEST */
	int64 event_time;  /* the row's ttl_column, or NO_EVENT_TIME */
	bool with_deleted; /* also the deleted versions that are kept */
} CellClock;

/* The versions that a read sees, newest first, of edits in write order. */
extern void cell_resolve(const Column *column, const Edit *edits, int nedits, const CellClock *clock,
						 VersionList *versions);

/*
 * A cell's newest version has not expired if its age counts from this time or
 * later, and it was written at the stamp "written_from" or later.
 */
extern int64 cell_live_from(const Column *column, int64 now, int64 written_from);

/* Whether any of the column's rules, past or present, keeps deleted versions. */
extern bool cell_keeps_deleted(const Column *column);

/* Every cell whose age counts from before this time has expired. */
extern int64 cell_dead_before(const Column *column, int64 now);

/* Stamps, both ends included. */
typedef struct SeqRange
{
	int64 low;
	int64 high;
} SeqRange;

/* What a flush or compaction knows of the writes that are not its input. */
typedef struct Unseen
{
	const SeqRange *ranges; /* committed writes that may touch the row */
	int nranges;
	int64 horizon; /* no write outside the input, committed or not, is older */

	/* Some column keeps deleted versions, so each row delete matters, not just the last. */
	bool keep_row_deletes;
} Unseen;

/* Drops and folds the edits that no read, with any unseen write, can tell from the rest. */
extern void cell_reduce(const Column *column, EditList *edits, const CellClock *clock, const Unseen *unseen,
						VersionList *scratch);

/*
 * Stores edits relative to a base stamp and timestamp.  A value equal to
 * "shown", which may be NULL, is not stored again.
 */
extern void history_encode(StringInfo out, const Edit *edits, int nedits, int64 seq, int64 ts, const Value *shown);

/* Appends to "edits"; returns false on damage.  Values point into the input. */
extern bool history_decode(Bytes history, int64 seq, int64 ts, const Value *shown, EditList *edits);

#endif
