/*
 * layout.h
 *		The "store" and "layout" options: what a table's stored bytes mean.
 *
 * They are options so that pg_dump and pg_upgrade carry them.  They name
 * columns and never number them, since a restore renumbers attributes.
 */
#ifndef WIDECOL_LAYOUT_H
#define WIDECOL_LAYOUT_H

#include "fdw/definition.h"

/* Live and dropped ones together. */
#define MAX_STORED_COLUMNS 8192

/* Earlier Retentions, over all columns.  Each connection parses them. */
#define MAX_STORED_RULES 100000

/* The "store" option. */
typedef struct StoreStamp
{
	const char *encoding; /* of the database that wrote the cells */
	uint32 lineage;
	const char *prefix; /* of the shadow tables' names */
} StoreStamp;

/* False if the table has none, or one that this release cannot read. */
extern bool stamp_read(const CatalogTable *table, StoreStamp *stamp);
extern char *stamp_text(const StoreStamp *stamp);

/* The stamp, or an error unless this release and this database can read the store. */
extern StoreStamp stamp_require(const CatalogTable *table);

typedef enum EntryState
{
	ENTRY_LIVE,
	ENTRY_DROPPED,
	ENTRY_RETIRING /* belongs to no attribute, but a conversion still reads it */
} EntryState;

typedef struct LayoutEntry
{
	EntryState state;
	ColumnRole role;
	uint32 id;		  /* for a key part, that of its passive cell, or 0 */
	const char *name; /* of the attribute */
	const char *signature;
	const char *place; /* the family, or how a key part is arranged */

	/* Earlier Retentions, oldest first.  Unless it is live, the one in force follows. */
	List *rules;

	bool filled; /* the ALTER that added it wrote its cells */
} LayoutEntry;

/* A layout is a List of LayoutEntry: the key parts in order, the marker, then the cells. */
extern List *layout_read(const CatalogTable *table);
extern char *layout_text(List *layout);

/* The layout of a new table. */
extern List *layout_create(const Definition *definition);

/* A live entry for a key column or a cell, with an id above "*last_id" if it needs one. */
extern LayoutEntry *layout_entry(const Definition *definition, const DefinedColumn *column, uint32 *last_id);

/* The highest id, or with "filled_only" that among the live entries that were filled. */
extern uint32 layout_last_id(List *layout, bool filled_only);

/* Equal for layouts that were created alike. */
extern uint32 layout_lineage(List *layout);

/* The live entry of an attribute, or NULL. */
extern LayoutEntry *layout_find(List *layout, const char *name);

/* Whether what was written under the entry reads rightly as the column. */
extern bool layout_entry_fits(const LayoutEntry *entry, const Definition *definition, const DefinedColumn *column);

/* Raises an error unless each column has an entry that fits, and each live entry a column. */
extern void layout_check(List *layout, const Definition *definition);

#endif
