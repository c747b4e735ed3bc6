/*
 * cells_scan.h
 *		What the plan of a cells_of scan hands to its execution.
 */
#ifndef WIDECOL_CELLS_SCAN_H
#define WIDECOL_CELLS_SCAN_H

#include "fdw/cells.h"
#include "fdw/keycond.h"

/* The members of fdw_private. */
typedef enum CellsPrivate
{
	CELLS_KIND,			 /* SCAN_CELLS */
	CELLS_ORDER,		 /* a KeyOrder */
	CELLS_KEY_PROGRAM,	 /* of a KeyQuals */
	CELLS_FILTER_FIELDS, /* for each filter, a bit for each CellsField that it reads */
	CELLS_BOUND_OPS,	 /* for each bound on the qualifier, a KeyOp, or BOUND_ANY */
	CELLS_READS_VALUE	 /* a Boolean */
} CellsPrivate;

/* The qualifier equals an element of an array. */
#define BOUND_ANY (-1)

/* The members of fdw_exprs, each a List. */
typedef enum CellsExprs
{
	CELLS_KEY_VALUES,
	CELLS_FILTERS, /* quals on family, qualifier and ts, checked before a value is decoded */
	CELLS_BOUND_VALUES
} CellsExprs;

extern void cells_executor_routines(FdwRoutine *routine);

#endif
