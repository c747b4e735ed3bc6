/*
 * keyreader_state.h
 *		The inside of a KeyReader, for the files that make it up.
 */
#ifndef WIDECOL_KEYREADER_STATE_H
#define WIDECOL_KEYREADER_STATE_H

#include "fdw/buckets.h"
#include "fdw/keyreader.h"

struct KeyReader
{
	const WideTable *table;
	PlanState *parent;
	List *program;
	List *exprs;
	KeyOrder order;
	int64 as_of;
	MemoryContext context;

	/* Set up by the first read. */
	View *view;
	BucketReader *buckets;
	KeyWalk *walk;
	ExprState **states; /* of the exprs; NULL for a constant */
	NullableDatum *values;

	MemoryContext set_context; /* reset by each start, from the second on */
	const KeySet *set;
	int64 starts;
	bool started;
	bool in_span;
	Scanner *scanner; /* of the last batch */
	ReadCounters counters;

	/* Of a scan that walks the ranges once for each salt bucket. */
	int buckets_left;
	char bucket_edges[2];

	/* Under EXPLAIN ANALYZE: the ranges read, and a flag for each region that they met. */
	int64 spans;
	bool *regions;

	/* A parallel scan's state in shared memory, and its keys until that exists. */
	struct SharedScan *shared;
	List *cuts;
};

/* Evaluates the values, in the current memory context. */
extern const KeySet *keyreader_evaluate(KeyReader *reader);

/* Sets the flag of each region that the span meets. */
extern void keyreader_mark_regions(KeyReader *reader, const KeySpan *span, bool *regions);

/* Takes the next stretch of stored keys that no other process has taken. */
extern bool keyreader_claim(KeyReader *reader, KeyRange *share);

#endif
