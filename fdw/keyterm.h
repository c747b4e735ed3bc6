/*
 * keyterm.h
 *		A clause as a tree of conditions on single key parts.
 */
#ifndef WIDECOL_KEYTERM_H
#define WIDECOL_KEYTERM_H

#include "fdw/keycond.h"
#include "fdw/keyquals.h"

typedef struct KeyTerm
{
	KeyCond cond;	/* of an AND or OR, only "op" is set */
	Expr *value;	/* what a condition compares with, if anything */
	List *operands; /* the KeyTerms of an AND or OR */

	bool exact;	  /* every key that meets it meets the clause */
	bool trivial; /* every key meets it */
	int conditions;

	/* Bits, by key slot. */
	uint32 parts;  /* those it looks at */
	uint32 listed; /* those it holds to a list of values ... */
	uint32 fixed;  /* ... or to one */
	double points; /* about how many combinations those lists make */
} KeyTerm;

/* A term that every row which passes the clause meets, or NULL if there is none. */
extern KeyTerm *keyterm_parse(PlannerInfo *root, const KeyColumns *columns, Expr *clause);

/* The AND or OR of terms; NULL for none.  Without "exact", some of the clause was left out. */
extern KeyTerm *keyterm_join(KeyOp op, List *operands, bool exact);

/*
 * Of terms that all hold, rewrites "a >= x, a > x OR rest" so that the second is
 * "a > x OR (a = x AND rest)", in which "rest" can narrow later parts.  The list
 * may hold NULLs.
 */
extern void keyterm_spell_out_ties(List *terms);

#endif
