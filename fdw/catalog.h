/*
 * catalog.h
 *		What PostgreSQL's catalogs say of widecol tables.
 *
 * Nothing here locks a table or checks a privilege.  Results are allocated in
 * the current memory context.
 */
#ifndef WIDECOL_CATALOG_H
#define WIDECOL_CATALOG_H

#include "catalog/dependency.h"
#include "fdw/options.h"
#include "utils/snapshot.h"

typedef struct CatalogColumn
{
	AttrNumber attnum;
	const char *name; /* NULL if it is dropped */
	Oid type;
	int32 typmod;
	Oid collation;
	bool notnull;
	char generated;
	List *options;
} CatalogColumn;

/* A copy, which later changes to the catalogs leave alone. */
typedef struct CatalogTable
{
	Oid relid;
	const char *name;
	Oid schema;
	Oid owner;
	Oid server;
	List *options;
	int natts;				/* 0 where the columns are left out */
	CatalogColumn *columns; /* by attnum - 1 */
} CatalogTable;

extern bool catalog_is_widecol_server(Oid server);

/* NULL unless it is a widecol table.  The first leaves out the columns. */
extern CatalogTable *catalog_read_table(Oid relid);
extern CatalogTable *catalog_read(Oid relid);

/* Without its columns, and with the options that it had for a snapshot; NULL if that sees no such table. */
extern CatalogTable *catalog_read_table_as_of(Oid relid, Snapshot snapshot);

/* All widecol tables, without their columns; with a valid "schema", only those in it. */
extern List *catalog_tables(Oid schema);

/* NULL if there is none of exactly that name. */
extern const CatalogColumn *catalog_column(const CatalogTable *table, const char *name);

/* InvalidOid if the relation is gone. */
extern Oid catalog_owner(Oid relid);

/* Dropped columns count; 0 if the relation is gone. */
extern int catalog_natts(Oid relid);

/* Replaces the table's options, in "table" too, and makes the change visible. */
extern void catalog_write_options(CatalogTable *table, List *options);

/*
 * The table that a cells_of or index_of option names, or InvalidOid.  A name
 * without a schema is in the schema of the table that has the option.
 */
extern Oid catalog_beneath(const CatalogTable *table, OptionId id);

/* The tables, without their columns, that have an option. */
extern List *catalog_tables_with(OptionId id);

/* Those whose option "id" names "relid". */
extern List *catalog_tables_above(Oid relid, OptionId id);

/* The value with which a table in "schema" names "relid". */
extern char *catalog_reference(Oid relid, Oid schema);

/* Splits a name that may have a schema into a List of String. */
extern List *catalog_parse_name(const char *text);

/* The OIDs of the relations that a relation depends on in that way. */
extern List *catalog_dependencies(Oid relid, DependencyType type);

extern void catalog_depend(Oid relid, Oid on_relid, DependencyType type);

#endif
