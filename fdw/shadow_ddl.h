/*
 * shadow_ddl.h
 *		Finding, creating and moving a table's shadow tables.
 *
 * They are the tables that the "store" option names, in the foreign table's
 * schema and with its owner.  So a forged option reaches only tables that its
 * author could read and write anyway.
 */
#ifndef WIDECOL_SHADOW_DDL_H
#define WIDECOL_SHADOW_DDL_H

#include "fdw/catalog.h"
#include "storage/store.h"
#include "utils/snapshot.h"

#define SHADOW_TRIGGER_FUNCTION "shadow_written"

typedef struct Shadows
{
	Oid heap[SHADOW_KINDS];	 /* invalid where it is missing or misshapen */
	Oid index[SHADOW_KINDS]; /* invalid until a restore has built it */
	int found;				 /* how many of "heap" are valid */
	const char *fault;		 /* a sentence, or NULL if the store is usable */
} Shadows;

/* Takes no locks. */
extern Shadows shadows_find(const CatalogTable *table);

/* Raises an error if there is a fault. */
extern void shadows_require(const CatalogTable *table, const Shadows *shadows);

/* The table, without its columns, that "relid" is a shadow table of, or NULL. */
extern CatalogTable *shadows_table_of(Oid relid);

/* Creates them, and returns the prefix of their names. */
extern const char *shadows_create(const CatalogTable *table);

/* Gives them the table's name, schema and owner, and updates its "store" option. */
extern void shadows_follow(CatalogTable *table, const CatalogTable *before, const Shadows *shadows);

/* Raises an error if another table names the same shadow tables. */
extern void shadows_check_unshared(const CatalogTable *table);

extern bool shadow_has_rows(Oid relid, Snapshot snapshot);

/* Whether nothing was written since the table was created or truncated.  The caller keeps writers out. */
extern bool shadows_are_empty(const Shadows *shadows);

/* Moves any relation, and changes its owner, as needed and with no privilege checks. */
extern void relation_follow(Oid relid, Oid schema, Oid owner);

/* Runs a utility statement as a part of the current one, so that no event trigger fires. */
extern void run_utility(const char *sql);

/* The schema and name, quoted. */
extern char *relation_sql_name(Oid relid);

#endif
