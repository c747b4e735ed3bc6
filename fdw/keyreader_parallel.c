/*
 * keyreader_parallel.c
 *		Divides a table's keys among the processes of a parallel scan.
 *
 * The leader cuts the files that the ranges meet into shares, at their blocks.
 * Each process takes one share after another, and reads the ranges within it.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "fdw/keyreader_state.h"
#include "fdw/sample.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/spin.h"

/* Each share walks the ranges anew, so there are only enough to keep the workers even. */
#define MAX_SHARES 128
#define MIN_SHARE_ROWS 4096

typedef struct SharedScan
{
	pg_atomic_uint32 next_share;
	slock_t mutex;
	ReadCounters counters; /* of the workers that are done */

	/* Cut i is the bytes from ends[i - 1] to ends[i], after this array. */
	int ncuts;
	uint32 ends[FLEXIBLE_ARRAY_MEMBER];
} SharedScan;

typedef struct Cutter
{
	List *cuts;
	int64 share_rows;
	int64 rows; /* since the last cut */
} Cutter;

/* The cut is the lowest string above the last key, so that a block stays in one share. */
static void
cut_after(Cutter *cutter, Bytes last_key, int64 rows)
{
	StringInfo cut;

	cutter->rows += rows;
	if (cutter->rows < cutter->share_rows)
		return;
	cut = makeStringInfo();
	put_raw(cut, last_key);
	appendStringInfoChar(cut, '\0');
	cutter->cuts = lappend(cutter->cuts, cut);
	cutter->rows = 0;
}

static void
mark_files(const Layer *layer, const KeyRange *range, bool *met)
{
	int low = 0;
	int high = layer->nfiles;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (bytes_compare(layer->files[middle]->last_key, range->start) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < layer->nfiles && stops_after(range->stop, layer->files[low]->first_key); low++)
	{
		met[low] = true;
		if (range->single)
			break;
	}
}

/* The files of the layer that the reader's ranges meet, and their rows. */
static Layer
files_in_ranges(KeyReader *reader, const Layer *layer, int64 *rows)
{
	const Schema *schema = reader->table->schema;
	KeyWalk *walk = keywalk_create(schema, false, NULL, NULL);
	bool *met = palloc0(sizeof(bool) * layer->nfiles);
	Layer found = {(const FileInfo **) palloc(sizeof(FileInfo *) * layer->nfiles), 0};
	RangeBuffer buffer = {0};
	const KeySpan *span;
	KeyRange range;

	keywalk_start(walk, keyreader_evaluate(reader));
	while ((span = keywalk_next(walk)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		for (SaltedRanges ranges = salted_ranges(schema, span); salted_ranges_next(&ranges, schema, &buffer, &range);)
			mark_files(layer, &range, met);
	}
	*rows = 0;
	for (int i = 0; i < layer->nfiles; i++)
	{
		if (!met[i])
			continue;
		found.files[found.nfiles++] = layer->files[i];
		*rows += layer->files[i]->rows;
	}
	return found;
}

static List *
cut_keys(KeyReader *reader)
{
	View *view = keyreader_view(reader);
	int64 rows;
	const Layer *largest = largest_layer(view->manifest, &rows);
	Layer layer;
	FileCursor *cursor;
	Cutter cutter = {0};

	if (largest == NULL)
		return NIL;

	layer = files_in_ranges(reader, largest, &rows);
	cutter.share_rows = Max(rows / MAX_SHARES, MIN_SHARE_ROWS);
	cursor = filecursor_create(view->store, view->schema, view->snapshot, palloc0(sizeof(ReadCounters)));
	for (int i = 0; i < layer.nfiles; i++)
	{
		const FileInfo *file = layer.files[i];
		const BlockInfo *blocks = NULL;
		int nblocks = 0;

		CHECK_FOR_INTERRUPTS();
		if (file->rows < 2 * cutter.share_rows)
			cut_after(&cutter, file->last_key, file->rows);
		else
			blocks = filecursor_open(cursor, file, &nblocks);
		for (int block = 0; block < nblocks; block++)
			cut_after(&cutter, blocks[block].last_key, blocks[block].rows);
	}
	return cutter.cuts;
}

static char *
cut_bytes(SharedScan *shared)
{
	return (char *) &shared->ends[shared->ncuts];
}

static Bytes
nth_cut(SharedScan *shared, int n)
{
	uint32 start = n > 0 ? shared->ends[n - 1] : 0;

	if (n < 0 || n >= shared->ncuts)
		return bytes_of("", 0);
	return bytes_of(cut_bytes(shared) + start, shared->ends[n] - start);
}

static KeyReader *
reader_of_scan(ForeignScanState *node)
{
	return *(KeyReader **) node->fdw_state;
}

static Size
estimate_dsm(ForeignScanState *node, ParallelContext *context)
{
	KeyReader *reader = reader_of_scan(node);
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	Size size = sizeof(SharedScan);
	ListCell *cell;

	if (reader->cuts == NIL)
		reader->cuts = cut_keys(reader);
	foreach(cell, reader->cuts)
		size += sizeof(uint32) + ((StringInfo) lfirst(cell))->len;
	MemoryContextSwitchTo(caller);
	return size;
}

static void
initialize_dsm(ForeignScanState *node, ParallelContext *context, void *coordinate)
{
	KeyReader *reader = reader_of_scan(node);
	SharedScan *shared = coordinate;
	uint32 end = 0;
	ListCell *cell;

	pg_atomic_init_u32(&shared->next_share, 0);
	SpinLockInit(&shared->mutex);
	shared->counters = (ReadCounters){0};
	shared->ncuts = list_length(reader->cuts);
	foreach(cell, reader->cuts)
	{
		StringInfo cut = lfirst(cell);

		memcpy(cut_bytes(shared) + end, cut->data, cut->len);
		end += cut->len;
		shared->ends[foreach_current_index(cell)] = end;
	}
	reader->shared = shared;
}

static void
reinitialize_dsm(ForeignScanState *node, ParallelContext *context, void *coordinate)
{
	KeyReader *reader = reader_of_scan(node);

	reader->shared = coordinate;
	pg_atomic_write_u32(&reader->shared->next_share, 0);
}

static void
initialize_worker(ForeignScanState *node, shm_toc *toc, void *coordinate)
{
	reader_of_scan(node)->shared = coordinate;
}

bool
keyreader_claim(KeyReader *reader, KeyRange *share)
{
	uint32 n = pg_atomic_fetch_add_u32(&reader->shared->next_share, 1);

	if (n > (uint32) reader->shared->ncuts)
		return false;
	*share = (KeyRange){nth_cut(reader->shared, (int) n - 1), nth_cut(reader->shared, (int) n), false};
	return true;
}

static void
shutdown_scan(ForeignScanState *node)
{
	KeyReader *reader = reader_of_scan(node);
	SharedScan *shared = reader->shared;
	ReadCounters own = reader->counters;

	if (shared == NULL)
		return;
	if (reader->buckets != NULL)
		buckets_count(reader->buckets, &own);
	SpinLockAcquire(&shared->mutex);
	if (IsParallelWorker())
		counters_add(&shared->counters, &own);
	else
		counters_add(&reader->counters, &shared->counters);
	SpinLockRelease(&shared->mutex);
	reader->shared = NULL;
}

void
keyreader_parallel_routines(FdwRoutine *routine)
{
	routine->EstimateDSMForeignScan = estimate_dsm;
	routine->InitializeDSMForeignScan = initialize_dsm;
	routine->ReInitializeDSMForeignScan = reinitialize_dsm;
	routine->InitializeWorkerForeignScan = initialize_worker;
	routine->ShutdownForeignScan = shutdown_scan;
}
