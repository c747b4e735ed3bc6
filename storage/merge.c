/*
 * merge.c
 *		The walk: the source with the first key leads until it reaches another's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/merge.h"

#define NO_KEY bytes_of("", 0)

void
merge_begin(Merge *merge, View *view, const Layer *layers, int nlayers, const MemView *const memories[MERGE_MEMSTORES],
			bool reverse)
{
	int most = nlayers + MERGE_MEMSTORES;

	*merge = (Merge){.view = view, .context = CurrentMemoryContext, .reverse = reverse};
	merge->sources = palloc(most * (sizeof(MergeSource) + sizeof(MergeSource *)));
	merge->met = (MergeSource **) (merge->sources + most);
	for (int i = 0; i < nlayers; i++)
		merge->sources[merge->nsources++] = (MergeSource){.layer = &layers[i], .done = true};
	for (int i = 0; i < MERGE_MEMSTORES; i++)
	{
		const MemHeader *header = memories[i] != NULL ? memories[i]->memstore.header : NULL;

		if (header != NULL && header->keys > 0)
			merge->sources[merge->nsources++] = (MergeSource){.memory = memories[i], .done = true};
	}
}

static void
open_file(Merge *merge, MergeSource *source)
{
	const FileInfo *file = source->layer->files[source->next_file];

	if (source->cursor == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(merge->context);

		source->cursor =
			filecursor_create(merge->view->store, merge->view->schema, merge->view->snapshot, &merge->counters);
		MemoryContextSwitchTo(caller);
	}
	filecursor_set_caching(source->cursor, merge->fill_cache);
	if (source->file == file)
		return;
	source->file = NULL;
	source->block = NULL;
	source->blocks = filecursor_open(source->cursor, file, &source->nblocks);
	source->file = file;
}

static void
open_block(Merge *merge, MergeSource *source)
{
	const BlockInfo *block = &source->blocks[source->next_block];

	if (source->block == block)
		return;
	filecursor_set_block(source->cursor, source->next_block);
	source->block = block;
	source->serial = ++merge->last_serial;
}

/* The first file that does not end below "key". */
static int
find_file(const Layer *layer, Bytes key)
{
	int low = 0;
	int high = layer->nfiles;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (bytes_compare(layer->files[middle]->last_key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Goes to the block where "key" belongs, in a file that does not end below it. */
static void
find_block(Merge *merge, MergeSource *source, Bytes key)
{
	open_file(merge, source);
	source->next_block = filecursor_find_block(source->cursor, key);
	open_block(merge, source);
}

static bool
find_key(Merge *merge, MergeSource *source, Bytes key)
{
	bool equal;

	if (source->memory != NULL)
		return (source->node = memstore_find(&source->memory->memstore, key)) != NULL;
	source->next_file = find_file(source->layer, key);
	if (source->next_file == source->layer->nfiles ||
		bytes_compare(source->layer->files[source->next_file]->first_key, key) > 0)
		return false;
	find_block(merge, source, key);
	if (!filecursor_may_hold(source->cursor, key))
		return false;
	source->row = filecursor_search(source->cursor, key, 0, &equal);
	return equal;
}

static bool
step_to_single(Merge *merge)
{
	merge->key = merge->range.start;
	merge->nmet = 0;
	for (int i = 0; i < merge->nsources; i++)
	{
		merge->sources[i].done = true;
		if (find_key(merge, &merge->sources[i], merge->key))
			merge->met[merge->nmet++] = &merge->sources[i];
	}
	merge->count = merge->nmet == 1 && merge->met[0]->layer != NULL;
	merge->first = merge->count > 0 ? merge->met[0]->row : 0;
	return merge->nmet > 0;
}

static inline bool
is_past_range(const Merge *merge, Bytes key)
{
	if (merge->reverse)
		return bytes_compare(key, merge->range.start) < 0;
	return merge->range.stop.len > 0 && bytes_compare(key, merge->range.stop) >= 0;
}

static void
set_head(const Merge *merge, MergeSource *source, Bytes head)
{
	source->head = head;
	source->knows_head = true;
	source->done = is_past_range(merge, head);
}

static void
go_to_node(const Merge *merge, MergeSource *source, const MemNode *node)
{
	source->node = node;
	source->done = true;
	if (node != NULL)
		set_head(merge, source, memnode_key(node));
}

/* The file list has both ends of each file, so this opens nothing. */
static void
go_to_file(const Merge *merge, MergeSource *source, int file)
{
	source->next_file = file;
	source->entered = false;
	source->done = true;
	if (file >= 0 && file < source->layer->nfiles)
		set_head(merge, source,
				 merge->reverse ? source->layer->files[file]->last_key : source->layer->files[file]->first_key);
}

static void
seek_source(Merge *merge, MergeSource *source)
{
	Bytes key = merge->reverse ? merge->range.stop : merge->range.start;
	const Layer *layer = source->layer;
	int file;
	bool equal;

	if (source->memory != NULL)
	{
		go_to_node(merge, source,
				   (merge->reverse ? memstore_below : memstore_at_or_above)(&source->memory->memstore, key));
		return;
	}
	file = merge->reverse && key.len == 0 ? layer->nfiles : find_file(layer, key);
	if (file == layer->nfiles || bytes_compare(layer->files[file]->first_key, key) >= 0)
	{
		go_to_file(merge, source, file - merge->reverse);
		return;
	}
	source->next_file = file;
	find_block(merge, source, key);
	source->next_row = filecursor_search(source->cursor, key, 0, &equal) - merge->reverse;
	source->entered = true;
	source->done = source->knows_head = false;
}

void
merge_seek(Merge *merge, const KeyRange *range)
{
	merge->range = *range;
	merge->fresh_seek = true;
	merge->leader = NULL;
	merge->nmet = 0;
}

/* Moves on from the end of a block or a file.  False if the layer has no more. */
static bool
settle(const Merge *merge, MergeSource *source)
{
	int direction = merge->reverse ? -1 : 1;

	if (source->done || !source->entered ||
		(source->next_row >= 0 && source->next_row < source->blocks[source->next_block].rows))
		return !source->done;
	source->next_block += direction;
	if (source->next_block < 0 || source->next_block == source->nblocks)
		go_to_file(merge, source, source->next_file + direction);
	else if (merge->reverse)
	{
		source->next_row = source->blocks[source->next_block].rows - 1;
		set_head(merge, source, source->blocks[source->next_block].last_key);
	}
	else
		source->next_row = 0;
	return !source->done;
}

/* Puts the cursor on the next row. */
static void
enter(Merge *merge, MergeSource *source)
{
	if (!source->entered)
	{
		open_file(merge, source);
		source->next_block = merge->reverse ? source->nblocks - 1 : 0;
		source->next_row = merge->reverse ? source->blocks[source->next_block].rows - 1 : 0;
		source->entered = true;
	}
	open_block(merge, source);
}

static Bytes
read_key(Merge *merge, MergeSource *source, int row)
{
	if (source->head_bytes.data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(merge->context);

		initStringInfo(&source->head_bytes);
		MemoryContextSwitchTo(caller);
	}
	filecursor_key(source->cursor, row, &source->head_bytes);
	return bytes_of(source->head_bytes.data, source->head_bytes.len);
}

static inline int
walk_order(const Merge *merge, Bytes a, Bytes b)
{
	return merge->reverse ? bytes_compare(b, a) : bytes_compare(a, b);
}

/* The row, in the direction of the walk, at which the leader's stretch of its block ends. */
static int
stretch_end(Merge *merge, MergeSource *leader, bool *whole)
{
	const BlockInfo *block = leader->block;
	bool rival = merge->limit.len > 0;
	Bytes bound = rival ? merge->limit : merge->reverse ? merge->range.start : merge->range.stop;
	bool equal;
	int found;

	if (bound.len == 0)
		*whole = true;
	else if (!merge->reverse)
		*whole = bytes_compare(block->last_key, bound) < 0;
	else if (block > leader->blocks)
		*whole = bytes_compare(block[-1].last_key, bound) >= 0;
	else
		*whole = bytes_compare(leader->file->first_key, bound) > 0;
	if (*whole)
		return merge->reverse ? -1 : block->rows;
	found = filecursor_search(leader->cursor, bound, merge->reverse ? 0 : leader->next_row, &equal);
	return merge->reverse ? found + (rival && equal) - 1 : found;
}

/* Where layers interleave closely, a look at the row after the next is cheaper than a search. */
static bool
leads_for_one_row(Merge *merge, MergeSource *leader)
{
	int after = leader->next_row + (merge->reverse ? -1 : 1);
	Bytes key;

	if (merge->limit.len == 0 || after < 0 || after >= leader->block->rows ||
		(!merge->reverse && bytes_compare(leader->block->last_key, merge->limit) < 0))
		return false;
	key = read_key(merge, leader, after);
	leader->knows_head = false;
	if (walk_order(merge, key, merge->limit) < 0)
		return false;
	set_head(merge, leader, key);
	return true;
}

/* Takes the leader's rows below the limit, as far as its block goes.  False if there are none. */
static bool
step_leader(Merge *merge, bool just_elected)
{
	MergeSource *leader = merge->leader;
	bool whole = false;
	int end;

	merge->leader = NULL;
	if (!settle(merge, leader) || (!just_elected && leader->knows_head && merge->limit.len > 0 &&
								   walk_order(merge, leader->head, merge->limit) >= 0))
		return false;
	enter(merge, leader);
	if (just_elected && leads_for_one_row(merge, leader))
		end = leader->next_row + (merge->reverse ? -1 : 1);
	else
	{
		end = stretch_end(merge, leader, &whole);
		leader->knows_head = false;
		leader->done = !whole && merge->limit.len == 0;
	}
	merge->first = merge->reverse ? end + 1 : leader->next_row;
	merge->count = merge->reverse ? leader->next_row - end : end - leader->next_row;

	/* Only keys that are out of order make an elected leader lead for no row. */
	if (merge->count < (just_elected && merge->limit.len > 0))
		store_corrupt(merge->view->store, SHADOW_CHUNKS, leader->file->id, "The file's keys are out of order.");
	leader->next_row = end;
	merge->met[0] = leader;
	merge->nmet = merge->count > 0;
	if (whole)
		merge->leader = leader;
	return merge->count > 0;
}

/* Finds the sources with the first key, and the first key of the others. */
static void
elect(Merge *merge)
{
	int live = 0;

	merge->nmet = 0;
	merge->limit = NO_KEY;
	for (int i = 0; i < merge->nsources; i++)
		live += merge->sources[i].layer != NULL ? settle(merge, &merge->sources[i]) : !merge->sources[i].done;
	for (int i = 0; i < merge->nsources; i++)
	{
		MergeSource *source = &merge->sources[i];
		int order;

		if (!source->done && !source->knows_head && live > 1)
		{
			enter(merge, source);
			set_head(merge, source, read_key(merge, source, source->next_row));
		}
		if (source->done)
			continue;
		order = merge->nmet == 0 ? 0 : walk_order(merge, source->head, merge->met[0]->head);
		if (order < 0)
		{
			merge->limit = merge->met[0]->head;
			merge->nmet = 0;
		}
		if (order <= 0)
			merge->met[merge->nmet++] = source;
		else if (merge->limit.len == 0 || walk_order(merge, source->head, merge->limit) < 0)
			merge->limit = source->head;
	}
}

static void
leave_key(Merge *merge)
{
	for (int i = 0; i < merge->nmet; i++)
	{
		MergeSource *source = merge->met[i];

		if (source->memory != NULL)
			go_to_node(merge, source, memstore_step(&source->memory->memstore, source->node, merge->reverse));
		else
		{
			source->next_row += merge->reverse ? -1 : 1;
			source->knows_head = false;
		}
	}
}

static void
take_key(Merge *merge)
{
	merge->key = merge->met[0]->head;
	merge->count = 0;
	for (int i = 0; i < merge->nmet; i++)
	{
		MergeSource *source = merge->met[i];

		if (source->layer != NULL)
		{
			enter(merge, source);
			source->row = source->next_row;
		}
	}
}

bool
merge_step(Merge *merge)
{
	bool fresh_seek = merge->fresh_seek;

	CHECK_FOR_INTERRUPTS();
	merge->fresh_seek = false;
	if (merge->range.single)
		return fresh_seek && step_to_single(merge);
	for (int i = 0; fresh_seek && i < merge->nsources; i++)
		seek_source(merge, &merge->sources[i]);
	if (merge->count == 0)
		leave_key(merge);
	if (merge->leader != NULL && step_leader(merge, false))
		return true;
	for (;;)
	{
		elect(merge);
		if (merge->nmet == 0)
			return false;
		if (merge->nmet > 1 || merge->met[0]->memory != NULL)
		{
			take_key(merge);
			return true;
		}
		merge->leader = merge->met[0];
		if (step_leader(merge, true))
			return true;
	}
}
