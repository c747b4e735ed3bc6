/*
 * exprs.h
 *		Small questions about expressions and their types, for all that matches quals.
 */
#ifndef WIDECOL_EXPRS_H
#define WIDECOL_EXPRS_H

#include "catalog/pg_type_d.h"
#include "nodes/primnodes.h"

/* What lies beneath the casts that change no bytes, such as varchar to text. */
static inline const Node *
strip_relabel(const Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (const Node *) ((const RelabelType *) expr)->arg;
	return expr;
}

static inline bool
is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

#endif
