/*
 * definition.h
 *		What a table's options and columns mean together.
 */
#ifndef WIDECOL_DEFINITION_H
#define WIDECOL_DEFINITION_H

#include "fdw/catalog.h"
#include "fdw/widetable.h"

/* One item of an option that lists columns. */
typedef struct ColumnItem
{
	const CatalogColumn *column;
	bool descending;
	bool reversed;
} ColumnItem;

typedef struct DefinedColumn
{
	const CatalogColumn *catalog;
	AttrRole role;
	const char *family; /* NULL for key columns and the timestamp */
	const char *qualifier;

	/* Key columns only. */
	Column part;
	KeyCodec codec;
} DefinedColumn;

typedef struct Definition
{
	const CatalogTable *table;
	DefinedColumn *columns; /* by attnum - 1 */
	List *keys;				/* DefinedColumns, in key order */
	List *families;			/* their names, in the order of their first columns */
	int salt_buckets;
	int ttl_slot;
	AttrNumber timestamp_attr;
} Definition;

/* Raises an error for whatever does not fit.  Runs no user code. */
extern Definition *definition_parse(const CatalogTable *table);

/* Sets up the codec of a key column in the current memory context; false if its type has none. */
extern bool definition_key_codec(const CatalogTable *table, const CatalogColumn *column, bool reversed,
								 KeyCodec *codec);

/* The ColumnItems of rowkey, salt_columns, timestamp_column or ttl_column. */
extern List *definition_items(const CatalogTable *table, OptionId id);

/* The names alone, for a table that does not exist yet; "columns" lists those it will have. */
extern List *definition_key_names(List *options, List *columns);

/* The value of such an option. */
extern char *definition_items_text(List *items);

/* The names of the families that the table's columns are in. */
extern List *definition_families(const CatalogTable *table);

extern bool family_listed(List *families, const char *family);

/* The rules in force in a family, or with NULL for puts of the key alone. */
extern Retention definition_retention(const CatalogTable *table, const char *family);

/* A family's settings, or with NULL those of the keys. */
extern Family definition_family(const Definition *definition, const char *family);

#endif
