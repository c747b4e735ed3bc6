/*
 * keywalk.h
 *		The ranges of a KeySet, one after the other, in either direction.
 *
 * Where an interval of one part has conditions on later parts, the walk asks
 * which values of that part exist, and visits each: a skip scan.  It does the
 * same where lists of values would make more ranges than there can be use for.
 */
#ifndef WIDECOL_KEYWALK_H
#define WIDECOL_KEYWALK_H

#include "fdw/keyset.h"

/* From here on, neighbouring ranges are searched as one. */
#define MAX_KEY_RANGES 100000

/* A range of keys without their salt. */
typedef struct KeySpan
{
	KeyRange range;
	int given; /* the leading parts in which all its keys agree */
} KeySpan;

/* Finds the span's first stored key in the walk's direction, with its salt. */
typedef bool (*KeyProbe)(const KeySpan *span, Bytes *key, void *arg);

typedef struct KeyWalk KeyWalk;

/*
 * Lives in the current memory context.  Without a probe it skips nowhere, and
 * gives ranges that hold the set and may hold more.
 */
extern KeyWalk *keywalk_create(const Schema *schema, bool reverse, KeyProbe probe, void *arg);

/* The set must stay until the next start. */
extern void keywalk_start(KeyWalk *walk, const KeySet *set);

/* The next span, or NULL; it lives until the next call. */
extern const KeySpan *keywalk_next(KeyWalk *walk);

/*
 * Leaves out the keys that share their first "nparts" parts with "key", a stored
 * key of the last span.  Returns what is left of that span after them, or NULL.
 */
extern const KeySpan *keywalk_skip(KeyWalk *walk, Bytes key, int nparts);

#endif
