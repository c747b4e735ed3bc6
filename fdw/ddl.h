/*
 * ddl.h
 *		What the event triggers do about DDL on widecol tables.
 *
 * ddl_events.c learns what a command touched, and calls the rest.
 */
#ifndef WIDECOL_DDL_H
#define WIDECOL_DDL_H

#include "fdw/layout.h"
#include "fdw/shadow_ddl.h"
#include "nodes/parsenodes.h"

/* ddl_create.c */

/* Adds COLLATE "C" to the statement, for text key columns that name no collation. */
extern void ddl_collate_new_keys(CreateForeignTableStmt *statement);
extern void ddl_collate_retyped_keys(AlterTableStmt *statement);

/* Checks a new table and gives it a store, unless a restore brings one. */
extern void ddl_created(CatalogTable *table);

/* Stamps the layout of a table that holds nothing. */
extern void ddl_stamp_afresh(CatalogTable *table, const char *prefix);

/* Records the dependencies between a table, its shadow tables and the tables above and beneath it. */
extern void ddl_link(const CatalogTable *table);

/* The same for all tables that lack them, as they do after pg_upgrade. */
extern void ddl_link_all(void);

/* ddl_cells.c */

/* The table that cells_of or index_of names, or an error. */
extern Oid ddl_require_beneath(const CatalogTable *table, OptionId id);

/* Checks the shape of a cells_of table, and returns the table beneath. */
extern Oid ddl_check_cells(const CatalogTable *cells);

/* Resolves a cells_of option that a user has just written, and checks the table. */
extern void ddl_settle_cells(CatalogTable *cells);

/* Makes each cells_of option name its table again, after something was renamed or moved. */
extern void ddl_follow_cells(void);

/* ddl_alter.c */

/* What the stored rows must be checked against. */
typedef struct RowChecks
{
	Bitmapset *not_null; /* attribute numbers */
	Bitmapset *domains;
	List *constraints; /* OIDs */
	bool partition;
} RowChecks;

/* A table as it was when a command first touched it. */
typedef struct TableChange
{
	CatalogTable *before;
	Shadows shadows;
	List *indexes; /* TableChanges */
	Node *statement;
	Bitmapset *new_defaults; /* attribute numbers */
	Bitmapset *misread;		 /* those whose type has lost a field */
	RowChecks checks;
} TableChange;

/* NULL unless it is a widecol table. */
extern TableChange *ddl_remember(Oid relid);

/* Brings the store, the options and the stored rows in line with the table, or raises an error. */
extern void ddl_altered(TableChange *change);

/* ddl_rows.c */

typedef enum FillKind
{
	FILL_DEFAULT,	/* or the generation expression */
	FILL_TIMESTAMP, /* the row's timestamp */
	FILL_CONVERT,	/* the old cells, cast */
	FILL_REFUSE		/* an error if there is an old cell */
} FillKind;

/* Where a column's cells come from after an ALTER. */
typedef struct Fill
{
	FillKind kind;
	const CatalogColumn *column;
	const CatalogColumn *old_column;
	uint32 old_id;		 /* of a retiring column, or 0 */
	const char *refusal; /* the hint */
	Node *statement;
} Fill;

/* Locks the table.  Returns whether it wrote a cell. */
extern bool ddl_fill_rows(Oid relid, const Fill *fill);

/* Writers are kept out, or already make the checks. */
extern void ddl_check_rows(Oid relid, const RowChecks *checks);

/* ddl_guard.c */

/* Refuses a statement that would break a shadow table. */
extern void ddl_guard_shadows(Node *statement);

/* Takes from a relation the privileges that "main_relid" does not justify; all of them if that is invalid. */
extern void ddl_trim_privileges(Oid relid, Oid main_relid);

/* The same for the shadow tables and index tables that go with a table. */
extern void ddl_trim_table(const CatalogTable *table);

/* The same for all tables of a schema, or with InvalidOid of the database. */
extern void ddl_trim_schema(Oid schema);

/* The same for whatever a GRANT or REVOKE has touched. */
extern void ddl_granted(const GrantStmt *statement);

#endif
