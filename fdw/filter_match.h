/*
 * filter_match.h
 *		A filter's leaves: one operand against a list of values.
 *
 * A leaf passes only where its condition is true, so it needs no third truth
 * value: NOT is folded into the leaves when the filter is planned.
 */
#ifndef WIDECOL_FILTER_MATCH_H
#define WIDECOL_FILTER_MATCH_H

#include "fdw/filter.h"
#include "fdw/operand.h"

/*
 * A step of a planned filter is a List: an integer list of StepFields, then the
 * children of AND and OR, or the qualifier of a map's cell.
 */
typedef enum StepKind
{
	STEP_AND,
	STEP_OR,
	STEP_CONSTANT, /* a condition without columns */
	STEP_MATCH
} StepKind;

typedef enum MatchMethod
{
	MATCH_NOTHING,	/* tests for NULL */
	MATCH_CALL,		/* calls a pattern function with each item */
	MATCH_ORDER,	/* compares datums */
	MATCH_BYTES,	/* compares stored bytes */
	MATCH_INTEGERS, /* compares stored integers with items that are such integers */
	MATCH_BISECTED	/* the same, once it has found where the items lie among them */
} MatchMethod;

/* How an operand can lie to an item. */
#define ORDER_BELOW 1
#define ORDER_EQUAL 2
#define ORDER_ABOVE 4
#define ORDER_ANY 7

typedef enum StepField
{
	FIELD_KIND,
	FIELD_EXPR,	   /* its place in fdw_exprs, or -1 */
	FIELD_OUTCOME, /* what matches: a boolean result, or ORDER_ bits */

	/* Only STEP_MATCH has the rest. */
	FIELD_METHOD,
	FIELD_ATTNUM,
	FIELD_IS_ARRAY,
	FIELD_INVERTED, /* passes where no item matches, not where one does */
	FIELD_ITEM_TYPE,
	FIELD_COLLATION,
	FIELD_FUNCTION,		/* of the operand and an item */
	FIELD_SORT_FUNCTION /* of two items */
} StepField;

#define STEP_FIELDS (FIELD_SORT_FUNCTION + 1)

static inline int
step_field(const List *step, StepField field)
{
	return list_nth_int(linitial(step), field);
}

typedef struct Matcher Matcher;

/* "scratch" is reset between values. */
extern Matcher *matcher_create(const WideTable *table, List *step, MemoryContext scratch);

/* Takes the value of its expression.  The current memory context must last until the next call. */
extern void matcher_bind(Matcher *matcher, Datum value, bool isnull);

/* Until the next bind, a NULL passes too. */
extern void matcher_pass_nulls(Matcher *matcher);

/* About what a row takes, where comparing an integer takes 1. */
extern int matcher_cost(const Matcher *matcher);

/* As filter_judge() and filter_narrow(). */
extern FilterVerdict matcher_judge(Matcher *matcher, Scanner *scanner, const Batch *batch);
extern int matcher_narrow(Matcher *matcher, Scanner *scanner, uint16 *rows, int nrows);

#endif
