/*
 * operand.h
 *		What filters and aggregates read: a column, or one cell of a map as text.
 */
#ifndef WIDECOL_OPERAND_H
#define WIDECOL_OPERAND_H

#include "fdw/tuple.h"
#include "nodes/primnodes.h"

typedef struct Operand
{
	const WideTable *table;
	AttrNumber attnum;
	Bytes qualifier; /* of a map's cell */

	/* The slot whose vectors tell all of its values, or -1. */
	int slot;

	/* What that slot's values are; CODEC_OTHER where only decoding tells. */
	CodecKind kind;
	Oid type; /* beneath any domains */
	bool never_null;
} Operand;

/*
 * Whether the expression, beneath any relabelling, is an operand.  *qualifier
 * becomes the text constant after ->>, or NULL.
 */
extern bool operand_match(const WideTable *table, Index relid, Expr *expr, AttrNumber *attnum, Const **qualifier);

/* It may point into "qualifier", and allocate in the current memory context. */
extern void operand_init(Operand *operand, const WideTable *table, AttrNumber attnum, const Const *qualifier);

/* A value of its slot as a datum, in the current memory context. */
extern Datum operand_decode(const Operand *operand, Scanner *scanner, Value value);

/* Any operand of a row, in the current memory context. */
extern Datum operand_read(const Operand *operand, Scanner *scanner, int row, bool *isnull);

#endif
