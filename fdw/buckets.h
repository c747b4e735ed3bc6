/*
 * buckets.h
 *		Reads a span of keys from all the salt buckets that can hold it.
 *
 * A table without salt has one bucket.
 */
#ifndef WIDECOL_BUCKETS_H
#define WIDECOL_BUCKETS_H

#include "fdw/keywalk.h"
#include "storage/scanner.h"

/* The stored ranges of one span. */
typedef struct SaltedRanges
{
	const KeySpan *span;
	int bucket; /* the next one */
	int end;	/* the one after the last */
} SaltedRanges;

/* Room for one of them.  Starts as zeroes, and grows in the memory context of its first use. */
typedef struct RangeBuffer
{
	StringInfoData start;
	StringInfoData stop;
} RangeBuffer;

extern SaltedRanges salted_ranges(const Schema *schema, const KeySpan *span);

/* False after the last.  The range points into the span or the buffer. */
extern bool salted_ranges_next(SaltedRanges *ranges, const Schema *schema, RangeBuffer *buffer, KeyRange *range);

typedef struct BucketReader BucketReader;

/* Lives in the current memory context, which must be current in all calls. */
extern BucketReader *buckets_begin(View *view, bool reverse);
extern void buckets_end(BucketReader *reader);

/* From the next seek on, only stored keys in this range count.  Its bytes must stay. */
extern void buckets_clip(BucketReader *reader, KeyRange clip);

/* With "merge", rows come in the order of their keys without the salt.  The span must stay. */
extern void buckets_seek(BucketReader *reader, const KeySpan *span, bool merge);
extern const Batch *buckets_next(BucketReader *reader, Scanner **scanner);

/* Adds what its scanners have counted to "total". */
extern void buckets_count(BucketReader *reader, ReadCounters *total);

extern void counters_add(ReadCounters *total, const ReadCounters *more);

#endif
