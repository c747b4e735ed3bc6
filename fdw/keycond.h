/*
 * keycond.h
 *		Programs of conditions on key parts, and the keys that meet them.
 *
 * A program is a List of integers in prefix order.  KEY_AND and KEY_OR are
 * followed by the number of their operands; anything else is a KeyCond.
 */
#ifndef WIDECOL_KEYCOND_H
#define WIDECOL_KEYCOND_H

#include "fdw/keyset.h"
#include "fdw/tuple.h"

typedef enum KeyOp
{
	KEY_AND,
	KEY_LT, /* these five are the B-tree strategy numbers */
	KEY_LE,
	KEY_EQ,
	KEY_GE,
	KEY_GT,
	KEY_OR,
	KEY_STARTS_WITH,
	KEY_LIKE,
	KEY_REGEX,
	KEY_IS_NULL,
	KEY_NOT_NULL
} KeyOp;

typedef struct KeyCond
{
	KeyOp op;
	int part;
	int value; /* an index into the program's values, or -1 */
	bool any;  /* the value is an array, and one element has to match */
	Oid type;  /* the value's, where it is not the part's; else InvalidOid */
} KeyCond;

extern List *keycond_append(List *program, const KeyCond *cond);

/* Reads the condition at *at, and moves past it. */
extern KeyCond keycond_read(const List *program, int *at);

/*
 * Whether a key of one type can be compared with a value of another.  *exact is
 * false if keys that fail the comparison may be let through.
 */
extern bool keycond_converts(Oid key_type, Oid value_type, bool *exact);

/* What a LIKE pattern says of the start of a string, or of its end. */
typedef struct LikeAnchor
{
	StringInfoData literal;
	bool whole; /* the pattern has no wildcard */
	bool exact; /* it matches every string with that start or end */
} LikeAnchor;

extern LikeAnchor keycond_like_anchor(Datum pattern, bool from_end);

/* The keys, without their salt, that meet a program.  Allocates in the current memory context. */
extern const KeySet *keycond_run(const WideTable *table, const List *program, const NullableDatum *values);

#endif
