/*
 * tuple.h
 *		Rows of a scanner as datums, and datums as rowkeys.
 */
#ifndef WIDECOL_TUPLE_H
#define WIDECOL_TUPLE_H

#include "executor/tuptable.h"
#include "storage/lockdefs.h"
#include "fdw/widetable.h"
#include "storage/scanner.h"

/* One attribute of a row of the scanner's batch, in the current memory context. */
extern Datum tuple_read_attr(const WideTable *table, Scanner *scanner, int row, AttrNumber attnum, bool *isnull);

/* Stores all attributes of that row in a virtual slot of the table's row type. */
extern void tuple_read_row(const WideTable *table, Scanner *scanner, int row, TupleTableSlot *slot);

/*
 * Replaces the content of "out" with the key of a row, given by attnum - 1.
 * Raises the errors for a NULL key and for one that is too long.
 */
extern void tuple_encode_key(const WideTable *table, const Datum *values, const bool *isnull, StringInfo out);

/* Raises data_corrupted for a stored value that its codec refuses. */
extern void tuple_undecodable(const WideTable *table, Scanner *scanner, AttrNumber attnum) __attribute__((noreturn));

#endif
