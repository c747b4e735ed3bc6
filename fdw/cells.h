/*
 * cells.h
 *		Tables with the cells_of option: a row for each live version of a cell.
 */
#ifndef WIDECOL_CELLS_H
#define WIDECOL_CELLS_H

#include "fdw/widetable.h"
#include "foreign/fdwapi.h"
#include "utils/acl.h"

/* The columns that a cells_of table has besides the rowkey's. */
typedef enum CellsField
{
	FIELD_FAMILY,
	FIELD_QUALIFIER,
	FIELD_TS,
	FIELD_VALUE
} CellsField;

#define CELLS_FIELDS 4

typedef struct CellsLayout
{
	const WideTable *table; /* the table beneath */

	/* Columns of the cells_of table. */
	AttrNumber keys[MAX_KEY_PARTS];
	AttrNumber fields[CELLS_FIELDS];

	/* The columns beneath that hold cells, by family, then qualifier; a family's map comes last. */
	AttrNumber *columns;
	int ncolumns;
} CellsLayout;

/* Locks the table beneath, and raises an error unless the columns suit it.  Checks no privileges. */
extern void cells_layout(Relation cells, LOCKMODE lockmode, CellsLayout *layout);

/* Raises an error unless the user has that privilege on the table beneath, or on that column of it. */
extern void cells_require(const CellsLayout *layout, AttrNumber attnum, Oid user, AclMode privilege);

/* The same for each column of the rowkey. */
extern void cells_require_key(const CellsLayout *layout, Oid user, AclMode privilege);

/* The callbacks of a scan, from GetForeignRelSize on. */
extern void cells_routines(FdwRoutine *routine);

/* One statement's INSERT, COPY or DELETE. */
typedef struct CellsWriter CellsWriter;

/* "alone" promises that the statement runs no other code that could read or write the table. */
extern CellsWriter *cells_writer_begin(ModifyTableState *node, ResultRelInfo *target, CommandId cid, bool alone);
extern void cells_writer_end(CellsWriter *writer);

/* These return the row, or NULL if there was nothing to do, and leave garbage in the current memory context. */
extern TupleTableSlot *cells_insert(CellsWriter *writer, TupleTableSlot *row);
extern TupleTableSlot *cells_delete(CellsWriter *writer, TupleTableSlot *row, TupleTableSlot *plan_row);

#endif
