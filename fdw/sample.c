/*
 * sample.c
 *		Small looks into a store, for the planner.
 */
#include "postgres.h"

#include "fdw/keyset.h"
#include "fdw/sample.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#define SAMPLED_FILES 3
#define SAMPLED_BLOCKS 2 /* of each file */

void
probe_begin(Probe *probe, const WideTable *table)
{
	*probe = (Probe){.context = AllocSetContextCreate(CurTransactionContext, "widecol probe", ALLOCSET_DEFAULT_SIZES)};
	probe->caller = MemoryContextSwitchTo(probe->context);
	probe->view = ActiveSnapshotSet() ? view_open(table->store, GetActiveSnapshot()) : view_open_latest(table->store);
}

void
probe_end(Probe *probe)
{
	MemoryContextSwitchTo(probe->caller);
	MemoryContextDelete(probe->context);
}

const BlockInfo *
probe_open_file(Probe *probe, const FileInfo *file, int *nblocks)
{
	const View *view = probe->view;

	if (probe->cursor == NULL)
		probe->cursor = filecursor_create(view->store, view->schema, view->snapshot, &probe->counters);
	return filecursor_open(probe->cursor, file, nblocks);
}

/* A dead row mostly hides a live one of another file. */
static double
live_rows(const FileInfo *file)
{
	return (double) file->rows - 2 * (double) file->dead_rows;
}

double
probe_rows(const Probe *probe)
{
	const Manifest *manifest = probe->view->manifest;
	double rows = 0;

	for (int i = 0; i < manifest->nfiles; i++)
		rows += live_rows(manifest->files[i]);
	return Max(rows, 0) + (double) view_fresh_rows(probe->view);
}

/* The rows of a file below a key that lies within it. */
static int64
rows_below(Probe *probe, const FileInfo *file, Bytes key)
{
	int nblocks;
	const BlockInfo *blocks = probe_open_file(probe, file, &nblocks);
	int low = 0;
	int high = nblocks - 1;
	int64 rows = 0;
	bool equal;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (bytes_compare(blocks[middle].last_key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (int i = 0; i < low; i++)
		rows += blocks[i].rows;
	filecursor_set_block(probe->cursor, low);
	return rows + filecursor_search(probe->cursor, key, 0, &equal);
}

double
probe_rows_in(Probe *probe, const KeyRange *range)
{
	const Manifest *manifest = probe->view->manifest;
	double rows = 0;

	for (int i = 0; i < manifest->nfiles && stops_after(range->stop, manifest->files[i]->first_key); i++)
	{
		const FileInfo *file = manifest->files[i];
		int64 inside = file->rows;

		if (bytes_compare(file->last_key, range->start) < 0)
			continue;
		if (!stops_after(range->stop, file->last_key))
			inside = rows_below(probe, file, range->stop);
		if (bytes_compare(file->first_key, range->start) < 0)
			inside -= rows_below(probe, file, range->start);
		rows += live_rows(file) * (double) inside / (double) Max(file->rows, 1);
	}
	return Max(rows, 0) + (double) view_fresh_rows_in(probe->view, range);
}

const Layer *
largest_layer(const Manifest *manifest, int64 *rows)
{
	const Layer *largest = NULL;

	*rows = 0;
	for (const Layer *layer = manifest->layers; layer < manifest->layers + manifest->nlayers; layer++)
	{
		int64 own = 0;

		for (int i = 0; i < layer->nfiles; i++)
			own += layer->files[i]->rows;
		largest = own > *rows ? layer : largest;
		*rows = Max(own, *rows);
	}
	return largest;
}

/* Counts how often the prefix changes in a series of keys. */
typedef struct Changes
{
	const Schema *schema;
	int nparts;
	StringInfoData prefix;
} Changes;

static bool
changes_at(Changes *changes, Bytes key)
{
	int length = rowkey_prefix_length(changes->schema, key, changes->nparts);
	Bytes prefix = bytes_of(key.data, Max(length, 0));

	if (bytes_equal(prefix, bytes_of(changes->prefix.data, changes->prefix.len)))
		return false;
	changes->prefix.len = 0;
	put_raw(&changes->prefix, prefix);
	return true;
}

static bool
changes_between(Changes *changes, Bytes first, Bytes last)
{
	changes_at(changes, first);
	return changes_at(changes, last);
}

/* The directory tells which blocks hold a change, and a few of those stand for all. */
static double
changes_in_file(Probe *probe, Changes *changes, const FileInfo *file)
{
	int nblocks;
	const BlockInfo *blocks = probe_open_file(probe, file, &nblocks);
	int *changing = palloc(sizeof(int) * nblocks);
	int count = 0;
	double rows = 0;
	double seen = 0;
	double seen_rows = 0;
	StringInfoData key;

	changes_at(changes, file->first_key);
	for (int block = 0; block < nblocks; block++)
	{
		changing[count] = block;
		rows += changes_at(changes, blocks[block].last_key) ? blocks[changing[count++]].rows : 0;
	}
	initStringInfo(&key);
	for (int n = 0; n < Min(count, SAMPLED_BLOCKS); n++)
	{
		int block = changing[nth_sample(n, Min(count, SAMPLED_BLOCKS), count)];

		changes_at(changes, block > 0 ? blocks[block - 1].last_key : file->first_key);
		filecursor_set_block(probe->cursor, block);
		for (int row = 0; row < blocks[block].rows; row++)
		{
			filecursor_key(probe->cursor, row, &key);
			seen += changes_at(changes, bytes_of(key.data, key.len));
		}
		seen_rows += blocks[block].rows;
	}
	return seen * rows / Max(seen_rows, 1);
}

static double
prefixes_in_layer(Probe *probe, Changes *changes, const Layer *layer)
{
	const FileInfo **changing = (const FileInfo **) palloc(sizeof(FileInfo *) * layer->nfiles);
	int count = 0;
	double prefixes = 1;
	double rows = 0;
	double seen = 0;
	double seen_rows = 0;

	for (int i = 0; i < layer->nfiles; i++)
	{
		const FileInfo *file = layer->files[i];

		prefixes += i > 0 && changes_between(changes, layer->files[i - 1]->last_key, file->first_key);
		if (changes_between(changes, file->first_key, file->last_key))
		{
			changing[count++] = file;
			rows += (double) file->rows;
		}
	}
	for (int n = 0; n < Min(count, SAMPLED_FILES); n++)
	{
		const FileInfo *file = changing[nth_sample(n, Min(count, SAMPLED_FILES), count)];

		seen += changes_in_file(probe, changes, file);
		seen_rows += (double) file->rows;
	}
	return prefixes + seen * rows / Max(seen_rows, 1);
}

/* Where most rows are in no file yet, the first ones stand for all. */
static double
prefixes_by_scan(Probe *probe, Changes *changes, double total)
{
	Scanner *scanner = scanner_begin(probe->view, false);
	KeyRange all = {0};
	const Batch *batch;
	double prefixes = 0;
	double rows = 0;

	scanner_seek(scanner, &all);
	while (rows < SAMPLED_FRESH_ROWS && (batch = scanner_next(scanner)) != NULL)
	{
		for (int row = batch->first; row < batch->first + batch->count; row++)
			prefixes += changes_at(changes, scanner_key(scanner, row));
		rows += batch->count;
	}
	return rows < SAMPLED_FRESH_ROWS ? prefixes : prefixes * total / rows;
}

double
probe_prefixes(Probe *probe, int nparts)
{
	Changes changes = {probe->view->schema, nparts};
	double total = Max(probe_rows(probe), 1);
	int64 layer_rows;
	const Layer *layer = largest_layer(probe->view->manifest, &layer_rows);
	double prefixes;

	initStringInfo(&changes.prefix);
	if (layer == NULL || layer_rows < view_fresh_rows(probe->view))
		prefixes = prefixes_by_scan(probe, &changes, total);
	else
	{
		/* The fewer rows a prefix has in one layer, the likelier it is that the others bring new ones. */
		prefixes = prefixes_in_layer(probe, &changes, layer);
		prefixes *= 1 + Max(total / (double) layer_rows - 1, 0) * prefixes / (double) layer_rows;
	}

	/* In the same way, a prefix with many rows is counted once in each bucket that it is spread over. */
	if (changes.schema->salt_buckets > 0 && nparts < salted_parts(changes.schema))
		prefixes /= 1 + (changes.schema->salt_buckets - 1) * Max(1 - prefixes / total, 0);
	return Min(Max(prefixes, 1), total);
}
