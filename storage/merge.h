/*
 * merge.h
 *		Walks layers of StoreFiles and MemStores side by side, by key.
 *
 * It reads no cell, and a key only where two sources come near each other.
 */
#ifndef WIDECOL_MERGE_H
#define WIDECOL_MERGE_H

#include "storage/view.h"

#define MERGE_MEMSTORES 2

/* A layer or a MemStore. */
typedef struct MergeSource
{
	const Layer *layer;
	FileCursor *cursor;
	const FileInfo *file; /* the open one, with ... */
	const BlockInfo *blocks;
	int nblocks;
	const BlockInfo *block; /* ... the block that the cursor is on ... */
	uint64 serial;			/* ... and a number that no other block has had */
	int row;				/* of the key that the last step met here */

	const MemView *memory;
	const MemNode *node;

	/* The next row.  Until "entered", that is the file's first in the direction of the walk. */
	bool done;
	bool entered;
	int next_file;
	int next_block;
	int next_row;
	bool knows_head;
	Bytes head;
	StringInfoData head_bytes;
} MergeSource;

typedef struct Merge
{
	View *view;
	MemoryContext context;
	bool reverse;
	bool fill_cache;
	ReadCounters counters;
	uint64 last_serial;
	KeyRange range;
	bool fresh_seek;

	/* The source that alone has the keys up to "limit", which is empty for the end of the range. */
	MergeSource *leader;
	Bytes limit;

	/*
	 * The last step.  Either count is 0, and "met" are all the sources that have
	 * "key"; or met[0] is a layer, and nothing else has the keys of its rows from
	 * "first" on.
	 */
	MergeSource **met;
	int nmet;
	Bytes key;
	int first;
	int count;

	int nsources;
	MergeSource *sources;
} Merge;

/* Lives in the current memory context.  Each of "memories" may be NULL. */
extern void merge_begin(Merge *merge, View *view, const Layer *layers, int nlayers,
						const MemView *const memories[MERGE_MEMSTORES], bool reverse);

extern void merge_seek(Merge *merge, const KeyRange *range);

/* False at the end of the range.  The cursors stay on their blocks until the next step. */
extern bool merge_step(Merge *merge);

#endif
