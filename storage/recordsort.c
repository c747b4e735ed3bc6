/*
 * recordsort.c
 *		A radix sort on key prefixes, and a merge of its runs.
 *
 * tuplesort would copy each record and compare through a function pointer,
 * which costs more than all the rest of a load's storage work.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/recordsort.h"
#include "utils/wait_event.h"

#define PREFIX_BYTES 16
#define BYTE_VALUES 256

/* Fewer items than this are sorted by comparing. */
#define RADIX_ITEMS 48

/* Sorted records are read in random order, so they are fetched this far ahead. */
#define PREFETCH_ITEMS 8

/* Runs are written and read in pieces of about this size. */
#define PIECE_BYTES (120 * 1024)

/* "prefix" is the key after the bytes that all keys share, padded with zeroes. */
typedef struct SortItem
{
	uint64 prefix[2];
	uint32 offset;
	uint32 len;
} SortItem;

StaticAssertDecl(sizeof(SortItem) == SORT_BYTES_PER_RECORD, "the write buffer counts the items");

static inline void
read_prefix(Bytes key, size_t skip, uint64 *prefix)
{
	uint64 raw[2] = {0, 0};

	if (key.len >= skip + PREFIX_BYTES)
		memcpy(raw, key.data + skip, PREFIX_BYTES);
	else
		memcpy(raw, key.data + skip, key.len - skip);
	prefix[0] = pg_ntoh64(raw[0]);
	prefix[1] = pg_ntoh64(raw[1]);
}

static inline int
compare_prefixes(const uint64 *a, const uint64 *b)
{
	int word = a[0] == b[0];

	return (a[word] > b[word]) - (a[word] < b[word]);
}

static inline Bytes
item_record(const SortItem *item, const char *base)
{
	return bytes_of(base + item->offset, item->len);
}

static inline int
compare_items(const SortItem *a, const SortItem *b, const char *base)
{
	int order = compare_prefixes(a->prefix, b->prefix);

	if (order == 0)
		order = bytes_compare(record_key(item_record(a, base)), record_key(item_record(b, base)));
	return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

#define ST_SORT compare_sort
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, base) compare_items(a, b, base)
#define ST_COMPARE_ARG_TYPE const char
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline int
prefix_byte(const SortItem *item, int depth)
{
	return (int) (item->prefix[depth / 8] >> (56 - 8 * (depth % 8)) & 0xff);
}

/* The first byte in which the prefixes differ, or PREFIX_BYTES. */
static int
first_difference(const SortItem *items, int count)
{
	uint64 differs[2] = {0, 0};

	for (int i = 1; i < count; i++)
	{
		differs[0] |= items[i].prefix[0] ^ items[0].prefix[0];
		differs[1] |= items[i].prefix[1] ^ items[0].prefix[1];
	}
	if (differs[0] != 0)
		return __builtin_clzll(differs[0]) / 8;
	return differs[1] != 0 ? 8 + __builtin_clzll(differs[1]) / 8 : PREFIX_BYTES;
}

/* Deals the items into buckets by one byte, in place; each round of swaps settles some for good. */
static void
radix_sort(SortItem *items, int count, const char *base) /* NOLINT(misc-no-recursion): PREFIX_BYTES deep */
{
	int depth = count < RADIX_ITEMS ? PREFIX_BYTES : first_difference(items, count);
	int next[BYTE_VALUES];
	int end[BYTE_VALUES];
	uint8 used[BYTE_VALUES];
	int nused = 0;

	if (depth == PREFIX_BYTES)
	{
		compare_sort(items, count, base);
		return;
	}
	CHECK_FOR_INTERRUPTS();
	memset(end, 0, sizeof(end));
	for (int i = 0; i < count; i++)
		end[prefix_byte(&items[i], depth)]++;
	for (int byte = 0, total = 0; byte < BYTE_VALUES; byte++)
	{
		used[nused] = byte;
		nused += end[byte] > 0;
		next[byte] = total;
		end[byte] = total += end[byte];
	}
	for (bool unsettled = true; unsettled;)
	{
		unsettled = false;
		for (int bucket = 0; bucket < nused; bucket++)
		{
			for (int i = next[used[bucket]]; i < end[used[bucket]]; i++)
			{
				SortItem item = items[i];
				int to = next[prefix_byte(&item, depth)]++;

				items[i] = items[to];
				items[to] = item;
				unsettled = true;
			}
		}
	}
	for (int bucket = 0, start = 0; bucket < nused; start = end[used[bucket++]])
		if (end[used[bucket]] - start > 1)
			radix_sort(items + start, end[used[bucket]] - start, base);
}

static SortItem *
sort_records(Bytes records, int count)
{
	SortItem *items = palloc(sizeof(SortItem) * count);
	ByteReader in = reader_of(records);
	Bytes shared = bytes_of("", 0);
	Bytes previous = shared;
	bool sorted = true;

	for (int i = 0; i < count; i++)
	{
		Bytes record = get_bytes(&in);
		Bytes key = record_key(record);
		size_t same = 0;

		while (same < Min(shared.len, key.len) && shared.data[same] == key.data[same])
			same++;
		shared = i == 0 ? key : bytes_of(shared.data, same);
		sorted = sorted && bytes_compare(previous, key) <= 0;
		previous = key;
		items[i].offset = record.data - records.data;
		items[i].len = record.len;
	}
	if (sorted)
		return items;
	for (int i = 0; i < count; i++)
		read_prefix(record_key(item_record(&items[i], records.data)), shared.len, items[i].prefix);
	radix_sort(items, count, records.data);
	return items;
}

static inline Bytes
fetch_item(const SortItem *items, int at, int count, const char *base)
{
	if (at + PREFETCH_ITEMS < count)
	{
		__builtin_prefetch(base + items[at + PREFETCH_ITEMS].offset);
		__builtin_prefetch(base + items[at + PREFETCH_ITEMS].offset + items[at + PREFETCH_ITEMS].len - 1);
	}
	return item_record(&items[at], base);
}

/* A short transfer sets no errno. */
static void
check_transfer(int64 done, int wanted)
{
	if (done == wanted)
		return;
	if (done >= 0)
		errno = ENOSPC;
	ereport(ERROR, (errcode_for_file_access(), errmsg("could not keep sorted rows in a temporary file: %m")));
}

ParkedRun *
recordsort_park(Bytes records, int count)
{
	SortItem *items = sort_records(records, count);
	ParkedRun *run = palloc0(sizeof(ParkedRun));
	StringInfoData piece;
	off_t offset = 0;

	PrepareTempTablespaces();
	run->file = OpenTemporaryFile(false);
	initStringInfo(&piece);
	for (int i = 0; i < count; i++)
	{
		put_bytes(&piece, fetch_item(items, i, count, records.data));
		if (piece.len < PIECE_BYTES && i < count - 1)
			continue;
		CHECK_FOR_INTERRUPTS();
		check_transfer(FileWrite(run->file, piece.data, piece.len, offset, WAIT_EVENT_BUFFILE_WRITE), piece.len);
		run->piece_sizes = lappend_int(run->piece_sizes, piece.len);
		offset += piece.len;
		piece.len = 0;
	}
	pfree(piece.data);
	pfree(items);
	return run;
}

void
recordsort_discard(ParkedRun *run)
{
	FileClose(run->file);
	list_free(run->piece_sizes);
	pfree(run);
}

typedef struct Run
{
	uint64 prefix[2];
	Bytes record;
	int age; /* the older run's record of a key comes first */

	/* A parked run reads into one piece while its last record still lies in the other. */
	const ParkedRun *parked;
	off_t offset;
	StringInfoData pieces[2];
	int piece;
	ByteReader in;
} Run;

struct RecordSort
{
	const char *base;
	SortItem *items;
	int count;
	int next_item;

	Run **heap;
	int nruns;
	bool started;
};

static bool
read_piece(Run *run)
{
	char *to;
	int len;

	if (run->piece == list_length(run->parked->piece_sizes))
		return false;
	len = list_nth_int(run->parked->piece_sizes, run->piece);
	to = buffer_reserve(&run->pieces[run->piece++ % 2], len);
	check_transfer(FileRead(run->parked->file, to, len, run->offset, WAIT_EVENT_BUFFILE_READ), len);
	run->offset += len;
	run->in = reader_of(bytes_of(to, len));
	return true;
}

static bool
advance_run(RecordSort *sort, Run *run)
{
	if (run->parked == NULL ? sort->next_item == sort->count : reader_left(&run->in) == 0 && !read_piece(run))
		return false;
	run->record =
		run->parked == NULL ? fetch_item(sort->items, sort->next_item++, sort->count, sort->base) : get_bytes(&run->in);
	read_prefix(record_key(run->record), 0, run->prefix);
	return true;
}

static inline bool
run_precedes(const Run *a, const Run *b)
{
	int order = compare_prefixes(a->prefix, b->prefix);

	if (order == 0)
		order = bytes_compare(record_key(a->record), record_key(b->record));
	return order != 0 ? order < 0 : a->age < b->age;
}

static inline void
sift_down(RecordSort *sort, int at)
{
	Run **heap = sort->heap;
	Run *run = heap[at];

	for (int child; (child = 2 * at + 1) < sort->nruns; at = child)
	{
		child += child + 1 < sort->nruns && run_precedes(heap[child + 1], heap[child]);
		if (!run_precedes(heap[child], run))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

RecordSort *
recordsort_begin(List *runs, Bytes records, int count)
{
	RecordSort *sort = palloc(sizeof(RecordSort));

	*sort = (RecordSort){records.data, sort_records(records, count), count};
	sort->heap = palloc(sizeof(Run *) * (list_length(runs) + 1));
	for (int age = 0; age <= list_length(runs); age++)
	{
		Run *run = palloc0(sizeof(Run));

		run->age = age;
		if (age < list_length(runs))
		{
			run->parked = list_nth(runs, age);
			initStringInfo(&run->pieces[0]);
			initStringInfo(&run->pieces[1]);
		}
		if (advance_run(sort, run))
			sort->heap[sort->nruns++] = run;
	}
	for (int at = sort->nruns / 2 - 1; at >= 0; at--)
		sift_down(sort, at);
	return sort;
}

bool
recordsort_next(RecordSort *sort, Bytes *record)
{
	CHECK_FOR_INTERRUPTS();
	if (sort->started && sort->nruns > 0)
	{
		if (!advance_run(sort, sort->heap[0]))
			sort->heap[0] = sort->heap[--sort->nruns];
		sift_down(sort, 0);
	}
	sort->started = true;
	if (sort->nruns > 0)
		*record = sort->heap[0]->record;
	return sort->nruns > 0;
}
