/*
 * widetable.h
 *		A foreign table's options and columns, parsed, and its store.
 */
#ifndef WIDECOL_WIDETABLE_H
#define WIDECOL_WIDETABLE_H

#include "fdw/codec.h"
#include "nodes/pg_list.h"
#include "storage/store.h"
#include "utils/relcache.h"

typedef enum AttrRole
{
	ATTR_DROPPED,
	ATTR_KEY,
	ATTR_CELL,
	ATTR_COUNTER,
	ATTR_MAP,
	ATTR_TIMESTAMP /* the timestamp_column; it has no slot */
} AttrRole;

typedef struct WideAttr
{
	AttrRole role;
	int slot;		/* in the Schema, or -1 */
	int value_slot; /* where "codec" can read it: slot, a lossy key's passive cell, or -1 */
	Codec codec;
	const char *family; /* NULL for key columns and the timestamp */
	const char *qualifier;
} WideAttr;

typedef struct WideKey
{
	AttrNumber attnum;
	KeyCodec codec;
	Oid collation;

	/* Stored order is the column's order, or its reverse: ranges and ORDER BY can use it. */
	bool ordered;

	/* Values that compare equal under the column's collation have equal bytes. */
	bool exact;
} WideKey;

typedef struct WideTable
{
	Oid relid;

	/* For a cells_of table, the table beneath; nothing below is then set. */
	Oid cells_of;

	Store *store;
	const Schema *schema;
	int natts;
	WideAttr *attrs;		   /* by attnum - 1 */
	WideKey *keys;			   /* by key slot */
	AttrNumber timestamp_attr; /* or InvalidAttrNumber */
	bool duplicate_is_error;
	uint32 last_filled_id; /* of the newest column whose cells an ALTER wrote, or 0 */

	Oid index_of;  /* for an index table, the table that it indexes */
	List *indexes; /* OIDs of this table's index tables */
	const char *index_layout;
} WideTable;

extern bool is_widecol_table(Oid relid);

/*
 * The caller holds a lock on the table.  The result is cached, and stays valid
 * to the end of the transaction.  A table whose shadow tables are missing or
 * misshapen is an error, and so is one that an ALTER has written to since the
 * transaction's snapshot.  Checks no privileges and runs no user code.
 */
extern WideTable *widetable_get(Relation rel);

/*
 * For SQL functions: opens and locks a table, and raises an error unless it is
 * a widecol table with a store and, with "must_own", the user owns it.
 */
extern Relation widetable_open(Oid relid, LOCKMODE lockmode, bool must_own);

/* The OIDs of this database's tables that have a usable store, index tables included. */
extern List *widetable_list(void);

/* Those whose shadow tables are missing or misshapen, as they are during a restore. */
extern List *widetable_list_unusable(void);

/* A split point from the text of its leading key columns, in their stored form. */
extern Bytes widetable_parse_split(const WideTable *table, char **parts, int nparts);

/* A key or key prefix as users read it: one value, or a row of them. */
extern char *widetable_key_text(const WideTable *table, Bytes key);

#endif
