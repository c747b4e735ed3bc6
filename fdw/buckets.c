/*
 * buckets.c
 *		Reads a span of keys from all the salt buckets that can hold it.
 */
#include "postgres.h"

#include "fdw/buckets.h"
#include "lib/binaryheap.h"

/* One scanner.  A merge has one for each bucket; everything else uses the first. */
typedef struct Lane
{
	Scanner *scanner;
	RangeBuffer buffer;
	KeyRange range;
	Batch rest;			 /* of its batch, what a merge has not handed out */
	StringInfoData head; /* the key of the next of those rows, without the salt */
} Lane;

struct BucketReader
{
	View *view;
	bool reverse;
	KeyRange clip;
	SaltedRanges ranges;
	bool reading; /* the first lane is on a range */

	bool merging;
	binaryheap *heap; /* of Lanes with a head */
	bool handed;	  /* the head of the heap's first lane */
	Batch row;

	int nlanes;
	Lane lanes[FLEXIBLE_ARRAY_MEMBER];
};

static int
bucket_of(const Schema *schema, Bytes start, int nparts)
{
	char *key = palloc(2 * (start.len + 1));
	Value parts[MAX_KEY_PARTS];
	bool nulls[MAX_KEY_PARTS];
	int length;
	int bucket;

	key[0] = 0;
	memcpy(key + 1, start.data, start.len);
	length = rowkey_prefix_length(schema, bytes_of(key, start.len + 1), nparts);
	if (length < 0 || rowkey_decode(schema, bytes_of(key, length), parts, nulls, key + start.len + 1) != nparts)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("a widecol table holds a malformed rowkey")));
	bucket = rowkey_salt(schema, parts, nulls);
	pfree(key);
	return bucket;
}

SaltedRanges
salted_ranges(const Schema *schema, const KeySpan *span)
{
	int bucket;

	if (schema->salt_buckets == 0 || span->given < salted_parts(schema))
		return (SaltedRanges){span, 0, Max(schema->salt_buckets, 1)};
	bucket = bucket_of(schema, span->range.start, salted_parts(schema));
	return (SaltedRanges){span, bucket, bucket + 1};
}

static void
put_salted(StringInfo out, int bucket, Bytes key)
{
	if (out->data == NULL)
		initStringInfo(out);
	out->len = 0;
	appendStringInfoCharMacro(out, (char) bucket);
	put_raw(out, key);
}

bool
salted_ranges_next(SaltedRanges *ranges, const Schema *schema, RangeBuffer *buffer, KeyRange *range)
{
	int bucket = ranges->bucket;

	if (bucket >= ranges->end)
		return false;
	ranges->bucket++;
	*range = ranges->span->range;
	if (schema->salt_buckets == 0)
		return true;

	put_salted(&buffer->start, bucket, range->start);
	put_salted(&buffer->stop, bucket, range->stop);
	if (range->stop.len == 0)
		rowkey_successor(&buffer->stop);
	range->start = bytes_of(buffer->start.data, buffer->start.len);
	range->stop = bytes_of(buffer->stop.data, buffer->stop.len);
	return true;
}

BucketReader *
buckets_begin(View *view, bool reverse)
{
	int nlanes = Max(view->schema->salt_buckets, 1);
	BucketReader *reader = palloc0(offsetof(BucketReader, lanes) + sizeof(Lane) * nlanes);

	reader->view = view;
	reader->reverse = reverse;
	reader->nlanes = nlanes;
	return reader;
}

void
buckets_end(BucketReader *reader)
{
	for (int i = 0; i < reader->nlanes && reader->lanes[i].scanner != NULL; i++)
		scanner_end(reader->lanes[i].scanner);
}

void
buckets_clip(BucketReader *reader, KeyRange clip)
{
	reader->clip = clip;
}

static bool
clip_range(KeyRange *range, const KeyRange *clip)
{
	if (!stops_after(range->stop, clip->start) || !stops_after(clip->stop, range->start))
		return false;
	if (range->single)
		return bytes_compare(range->start, clip->start) >= 0;
	if (bytes_compare(clip->start, range->start) > 0)
		range->start = clip->start;
	if (clip->stop.len > 0 && stops_after(range->stop, clip->stop))
		range->stop = clip->stop;
	return true;
}

static void
clip_buckets(SaltedRanges *ranges, const KeyRange *clip)
{
	if (clip->start.len > 0)
		ranges->bucket = Max(ranges->bucket, (uint8) clip->start.data[0]);
	if (clip->stop.len > 0)
		ranges->end = Min(ranges->end, (uint8) clip->stop.data[0] + (clip->stop.len > 1));
}

/* Puts a lane on the span's next bucket; false if there is none. */
static bool
lane_seek(BucketReader *reader, Lane *lane)
{
	do
	{
		if (!salted_ranges_next(&reader->ranges, reader->view->schema, &lane->buffer, &lane->range))
			return false;
	} while (!clip_range(&lane->range, &reader->clip));

	if (lane->scanner == NULL)
		lane->scanner = scanner_begin(reader->view, reader->reverse);
	scanner_seek(lane->scanner, &lane->range);
	return true;
}

static int
head_row(const BucketReader *reader, const Lane *lane)
{
	return reader->reverse ? lane->rest.first + lane->rest.count - 1 : lane->rest.first;
}

static bool
lane_find_head(BucketReader *reader, Lane *lane)
{
	Bytes key;

	if (lane->rest.count == 0)
	{
		const Batch *batch = scanner_next(lane->scanner);

		if (batch == NULL)
			return false;
		lane->rest = *batch;
	}
	key = scanner_key(lane->scanner, head_row(reader, lane));
	if (lane->head.data == NULL)
		initStringInfo(&lane->head);
	lane->head.len = 0;
	put_raw(&lane->head, bytes_of(key.data + 1, key.len - 1));
	return true;
}

/* The heap keeps its greatest element first. */
static int
compare_heads(Datum a, Datum b, void *arg)
{
	const StringInfoData *left = &((Lane *) DatumGetPointer(a))->head;
	const StringInfoData *right = &((Lane *) DatumGetPointer(b))->head;
	int order = bytes_compare(bytes_of(left->data, left->len), bytes_of(right->data, right->len));

	order = (order > 0) - (order < 0);
	return ((BucketReader *) arg)->reverse ? order : -order;
}

static void
merge_start(BucketReader *reader)
{
	if (reader->heap == NULL)
		reader->heap = binaryheap_allocate(reader->nlanes, compare_heads, reader);
	binaryheap_reset(reader->heap);
	for (int i = 0; i < reader->nlanes && lane_seek(reader, &reader->lanes[i]); i++)
	{
		reader->lanes[i].rest.count = 0;
		if (lane_find_head(reader, &reader->lanes[i]))
			binaryheap_add_unordered(reader->heap, PointerGetDatum(&reader->lanes[i]));
	}
	binaryheap_build(reader->heap);
	reader->handed = false;
}

static const Batch *
merge_next(BucketReader *reader, Scanner **scanner)
{
	Lane *lane;

	/* Only now is the caller done with the last row, so that its scanner may move. */
	if (reader->handed)
	{
		lane = (Lane *) DatumGetPointer(binaryheap_first(reader->heap));
		lane->rest.first += !reader->reverse;
		lane->rest.count--;
		if (lane_find_head(reader, lane))
			binaryheap_replace_first(reader->heap, PointerGetDatum(lane));
		else
			binaryheap_remove_first(reader->heap);
	}
	reader->handed = !binaryheap_empty(reader->heap);
	if (!reader->handed)
		return NULL;

	lane = (Lane *) DatumGetPointer(binaryheap_first(reader->heap));
	reader->row = (Batch){head_row(reader, lane), 1, lane->rest.serial, lane->rest.stored, false};
	*scanner = lane->scanner;
	return &reader->row;
}

void
buckets_seek(BucketReader *reader, const KeySpan *span, bool merge)
{
	reader->ranges = salted_ranges(reader->view->schema, span);
	if (reader->view->schema->salt_buckets > 0)
		clip_buckets(&reader->ranges, &reader->clip);
	reader->reading = false;
	reader->merging = merge && reader->ranges.end - reader->ranges.bucket > 1;
	if (reader->merging)
		merge_start(reader);
}

const Batch *
buckets_next(BucketReader *reader, Scanner **scanner)
{
	Lane *lane = &reader->lanes[0];

	if (reader->merging)
		return merge_next(reader, scanner);
	while (reader->reading || lane_seek(reader, lane))
	{
		const Batch *batch = scanner_next(lane->scanner);

		reader->reading = batch != NULL && !lane->range.single;
		if (batch != NULL)
		{
			*scanner = lane->scanner;
			return batch;
		}
	}
	return NULL;
}

void
counters_add(ReadCounters *total, const ReadCounters *more)
{
	total->blocks_read += more->blocks_read;
	total->cache_hits += more->cache_hits;
	total->cache_misses += more->cache_misses;
	total->bloom_skips += more->bloom_skips;
	total->rows_examined += more->rows_examined;
}

void
buckets_count(BucketReader *reader, ReadCounters *total)
{
	for (int i = 0; i < reader->nlanes && reader->lanes[i].scanner != NULL; i++)
		counters_add(total, scanner_counters(reader->lanes[i].scanner));
}
