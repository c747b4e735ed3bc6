/*
 * keyset.h
 *		Sets of rowkeys, as trees of intervals.
 *
 * A set lists intervals of one key part, and for each the set that the later
 * parts must be in.  Subtrees are shared, so lists of values on several parts
 * take the sum of their sizes, not the product.  Sets never change once made,
 * and live in the memory context that was current.
 */
#ifndef WIDECOL_KEYSET_H
#define WIDECOL_KEYSET_H

#include "storage/rowkey.h"

/* NULL stands for every key. */
typedef struct KeySet KeySet;

typedef struct KeyInterval
{
	KeyRange range;		/* of encoded parts; "single" is one value */
	const KeySet *next; /* never empty */
} KeyInterval;

struct KeySet
{
	int count;
	KeyInterval *items; /* rising, and without overlap */
};

static inline bool
keyset_is_empty(const KeySet *set)
{
	return set != NULL && set->count == 0;
}

/* Whether a range that ends at "stop" reaches past "key". */
static inline bool
stops_after(Bytes stop, Bytes key)
{
	return stop.len == 0 || bytes_compare(stop, key) > 0;
}

/*
 * The keys whose part "part" is in any of the intervals, which have no subtrees
 * and may overlap.  Takes over the array.
 */
extern const KeySet *keyset_of_part(int part, KeyInterval *items, int count);

/* These overwrite the array, which holds at least one set. */
extern const KeySet *keyset_intersect(const KeySet **sets, int count);
extern const KeySet *keyset_unite(const KeySet **sets, int count);

/* The ranges that it makes if none is skipped through.  Stops counting soon after "enough". */
extern double keyset_count_ranges(const KeySet *set, double enough);

#endif
