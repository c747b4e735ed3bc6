/*
 * outside.c
 *		Follows the other files and MemStores along the keys of a rewrite.
 */
#include "postgres.h"

#include "storage/outside.h"

struct Outside
{
	int64 horizon;
	Layer *layers; /* each without the files that are behind */
	int nlayers;
	const MemView *memories[MERGE_MEMSTORES];
	const MemNode *nodes[MERGE_MEMSTORES];
	RecordList records;
	SeqRange *ranges;
	Unseen unseen;
};

static void
lower_horizon(const MemBatch *batch, void *horizon)
{
	*(int64 *) horizon = Min(*(int64 *) horizon, batch->id);
}

/* A load and a transaction's private batches each follow a note of theirs, which stands for them here. */
int64
outside_horizon(View *view)
{
	const MemView *common = &view->log.common;
	int64 horizon = hlog_next_stamp(view->store);
	Shadow log;

	shadow_open(&log, view->store, SHADOW_HLOG, AccessShareLock);
	if (hlog_last_appended(&log) > common->last_id)
		horizon = common->last_id + 1;
	shadow_close(&log);
	horizon = Min(horizon, common->memstore.header->first_skipped);
	memview_each_unseen(common, PG_INT64_MIN, lower_horizon, &horizon);
	return horizon;
}

static int
compare_ids(const void *left, const void *right)
{
	int64 a = *(const int64 *) left;
	int64 b = *(const int64 *) right;

	return (a > b) - (a < b);
}

static int64 *
sorted_ids(List *files)
{
	int64 *ids = palloc(sizeof(int64) * list_length(files));
	ListCell *cell;

	foreach(cell, files)
		ids[foreach_current_index(cell)] = ((const FileInfo *) lfirst(cell))->id;
	qsort(ids, list_length(files), sizeof(int64), compare_ids);
	return ids;
}

Outside *
outside_begin(View *view, List *inputs, const MemView *input, int64 horizon)
{
	const Manifest *manifest = view->manifest;
	const MemView *const memories[MERGE_MEMSTORES] = {&view->log.common, &view->log.own};
	const FileInfo **files = palloc(sizeof(FileInfo *) * manifest->nfiles);
	Outside *outside = palloc0(sizeof(Outside));
	const int64 *input_ids = sorted_ids(inputs);
	int nfiles = 0;

	for (int i = 0; i < manifest->nfiles; i++)
		if (bsearch(&manifest->files[i]->id, input_ids, list_length(inputs), sizeof(int64), compare_ids) == NULL)
			files[nfiles++] = manifest->files[i];
	outside->nlayers = files_to_layers(files, nfiles, &outside->layers);
	for (int i = 0; i < MERGE_MEMSTORES; i++)
	{
		outside->memories[i] = memories[i];
		if (memories[i] != input && memories[i]->memstore.header != NULL)
			outside->nodes[i] = memstore_at_or_above(&memories[i]->memstore, bytes_of("", 0));
	}
	outside->horizon = horizon;
	outside->records.items = array_grow(NULL, &outside->records.room, sizeof(StampedRecord));
	outside->ranges = palloc(sizeof(SeqRange) * (outside->nlayers + MERGE_MEMSTORES));
	outside->unseen = (Unseen){.ranges = outside->ranges, .keep_row_deletes = view->traits.keeps_deleted};
	return outside;
}

static void
add_range(Outside *outside, SeqRange range)
{
	outside->ranges[outside->unseen.nranges++] = range;
	outside->unseen.horizon = Min(outside->unseen.horizon, range.low);
}

static void
look_in_memstore(Outside *outside, int which, Bytes key)
{
	const MemView *memory = outside->memories[which];
	const MemNode **node = &outside->nodes[which];
	RecordList *records = &outside->records;

	if (*node != NULL && bytes_compare(memnode_key(*node), key) < 0)
		*node = memstore_at_or_above(&memory->memstore, key);
	if (*node == NULL || !bytes_equal(memnode_key(*node), key))
		return;
	records->count = 0;
	memview_records(memory, *node, false, records);
	if (records->count > 0)
		add_range(outside, (SeqRange){records->items[records->count - 1].seq, records->items[0].seq});
}

const Unseen *
outside_row(Outside *outside, Bytes key)
{
	outside->unseen.nranges = 0;
	outside->unseen.horizon = outside->horizon;
	for (Layer *layer = outside->layers; layer < outside->layers + outside->nlayers; layer++)
	{
		while (layer->nfiles > 0 && bytes_compare(layer->files[0]->last_key, key) < 0)
		{
			layer->files++;
			layer->nfiles--;
		}
		if (layer->nfiles > 0 && bytes_compare(layer->files[0]->first_key, key) <= 0)
			add_range(outside, layer->files[0]->seqs);
	}
	for (int i = 0; i < MERGE_MEMSTORES; i++)
		look_in_memstore(outside, i, key);
	return &outside->unseen;
}
