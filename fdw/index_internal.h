/*
 * index_internal.h
 *		An index's definition, and the entries that a row has in it.
 *
 * Where nothing expires, a row has one entry.  Under a TTL a row changes by
 * itself, as its cells expire, so it has an entry for each stretch of its
 * remaining life.  The stretch's end is the last key part and the index table's
 * ttl_column, which makes the store retire it; its start is a cell, which scans
 * look at.  Cells that were written together still make just one entry.
 */
#ifndef WIDECOL_INDEX_INTERNAL_H
#define WIDECOL_INDEX_INTERNAL_H

#include "fdw/index.h"
#include "fdw/tuple.h"
#include "storage/record.h"

/* The index table's own ttl, in seconds; it cannot be zero. */
#define INDEX_TTL 1

/* What an attribute of an index table holds.  Stored in the layout. */
typedef enum SourceKind
{
	SOURCE_KEY = 'k',  /* a part of the table's rowkey, by its slot */
	SOURCE_CELL = 'c', /* a column of the table, by its id */
	SOURCE_END = 'e',  /* the last moment of the stretch, less INDEX_TTL */
	SOURCE_START = 's' /* its first moment, or NULL if it had begun */
} SourceKind;

typedef struct IndexSource
{
	SourceKind kind;
	uint32 number;
	AttrNumber attnum; /* in the indexed table, or 0 */
} IndexSource;

/*
 * The attributes of an index table are its key parts in order, then the
 * included columns, then the start of the stretch.
 */
typedef struct IndexDef
{
	const WideTable *table;
	const WideTable *index;
	const char *name;
	int ndeclared; /* the leading key parts that the user named */
	int nsources;
	IndexSource *sources; /* by the index's attnum - 1 */
	bool expiring;
	uint32 retention; /* index_retention() when it was built */

	/* Its columns are all still there, with the same types. */
	bool matches;

	/* For each key part of the table, the index's part that holds it. */
	int key_slots[MAX_KEY_PARTS];
} IndexDef;

/* Locks the index table; NULL if it has just been dropped.  Unless "any", raises an error if it does not match. */
extern IndexDef *index_open_def(const WideTable *table, Oid index_relid, LOCKMODE lockmode, bool any);

/* The value of the index_layout option, from a definition that has no index table yet. */
extern char *index_layout(const IndexDef *def);

/* The index's attnum for one of the table's, or 0. */
extern AttrNumber index_attnum_of(const IndexDef *def, AttrNumber attnum);

/* Whether rows can change with no write. */
extern bool index_table_expires(const WideTable *table);

/* Changes with any rule that entries depend on. */
extern uint32 index_retention(const WideTable *table);

/* Whether the index was built, whole, before the snapshot. */
extern bool index_serves(const IndexDef *def, Snapshot snapshot);

/*
 * Appends the row's entries from "now" on, in order of time: each is a record
 * for the index's store, after its length.  "scratch" is a buffer to reuse.
 */
extern void index_row_entries(const IndexDef *def, Scanner *scanner, int row, int64 now, StringInfo scratch,
							  StringInfo out);

/* Replaces the content of "out" with the record of a stored entry, as index_row_entries() would give it. */
extern void index_stored_entry(const IndexDef *def, Scanner *entries, int row, int64 now, StringInfo out);

/* False for an entry whose stretch lies ahead. */
extern bool index_entry_begun(const IndexDef *def, Scanner *entries, int row, int64 now);

/* Replaces the content of "out" with the rowkey that an entry's key points to. */
extern void index_row_key(const IndexDef *def, Bytes entry_key, StringInfo out);

/* Calls "visit" for each entry of each row of a view of the table, in a short-lived memory context. */
typedef void (*EntryVisitor)(Bytes entry, void *arg);
extern void index_visit_entries(const IndexDef *def, View *view, EntryVisitor visit, void *arg);

/* Fills a new index. */
extern void index_fill(const IndexDef *def);

/* The fdw_private of a plan.  A path has the first three. */
typedef enum IndexPlanItem
{
	INDEX_PLAN_KIND,
	INDEX_PLAN_RELID, /* a list of one OID */
	INDEX_PLAN_ORDER,
	INDEX_PLAN_PROGRAM,
	INDEX_PLAN_ATTRS /* the table's attnums that are read */
} IndexPlanItem;

/* Whether the index holds all of these attnums of the table. */
extern bool index_covers(const IndexDef *def, const Bitmapset *attrs);

extern void index_scan_routines(FdwRoutine *routine);

#endif
