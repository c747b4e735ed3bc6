/*
 * damage_file.c
 *		Reads every cell of a StoreFile, to check it or to copy it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/damage.h"
#include "storage/fileformat.h"
#include "utils/memutils.h"

typedef struct FileWalk
{
	const Survey *survey;
	const FileInfo *file;
	FileWriter *writer; /* NULL to check only */

	/* These outlast an error. */
	int nblocks;
	int block;

	FileCursor *cursor;
	ReadCounters counters;
	MemoryContext row_context;
	StringInfoData key;
	StringInfoData previous; /* key or qualifier */
	RowStamp stamp;
	EditList edits;
	EditList row_deletes;
} FileWalk;

static void
require(const FileWalk *walk, bool condition, const char *fault)
{
	if (!condition)
		store_corrupt(walk->survey->store, SHADOW_CHUNKS, walk->file->id, psprintf("Block %d %s.", walk->block, fault));
}

static Bytes
current_key(const FileWalk *walk)
{
	return bytes_of(walk->key.data, walk->key.len);
}

/* All that this makes lives in the current memory context. */
static const BlockInfo *
open_walk(FileWalk *walk)
{
	Store *store = walk->survey->store;

	walk->cursor = filecursor_create(store, store->schema, walk->survey->snapshot, &walk->counters);
	walk->row_context = AllocSetContextCreate(CurrentMemoryContext, "widecol value check", ALLOCSET_DEFAULT_SIZES);
	walk->edits = walk->row_deletes = (EditList){0};
	initStringInfo(&walk->key);
	initStringInfo(&walk->previous);
	filecursor_set_caching(walk->cursor, false);
	return filecursor_open(walk->cursor, walk->file, &walk->nblocks);
}

static void
check_cell(FileWalk *walk, int slot, Bytes qualifier)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->row_context);

	for (int i = 0; i < walk->edits.count; i++)
	{
		const Edit *edit = &walk->edits.items[i];

		require(walk, i == 0 || edit[-1].seq <= edit->seq, "has edits out of order");
		require(walk, survey_accepts_edit(walk->survey, slot, qualifier, edit),
				"has a value that its column cannot hold");
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(walk->row_context);
}

/* The marker comes first, and lends its deletes to the row's other cells. */
static void
copy_cell(FileWalk *walk, int slot, Bytes qualifier)
{
	bool is_marker = slot == schema_marker_slot(walk->survey->store->schema);

	for (int i = 0; !is_marker && i < walk->row_deletes.count; i++)
		edits_append(&walk->edits, walk->row_deletes.items[i]);
	for (int i = 0; is_marker && i < walk->edits.count; i++)
	{
		Edit edit = walk->edits.items[i];

		if (edit.kind != EDIT_DELETE)
			continue;
		edit.kind = EDIT_ROW_DELETE;
		edits_append(&walk->row_deletes, edit);
	}
	edits_sort(&walk->edits);
	filewriter_add_cell(walk->writer, slot, qualifier, walk->edits.items, walk->edits.count);
}

static void
take_cell(FileWalk *walk, int slot, Bytes qualifier)
{
	if (walk->edits.count == 0)
		return;
	if (walk->writer != NULL)
		copy_cell(walk, slot, qualifier);
	else
		check_cell(walk, slot, qualifier);
	walk->edits.count = 0;
}

static void
walk_map(FileWalk *walk, int slot, int row)
{
	StringInfo previous = &walk->previous;
	Bytes qualifier;
	Value shown;
	bool has_shown;

	filecursor_map_seek(walk->cursor, slot, row, bytes_of("", 0));
	for (bool first = true; filecursor_map_next(walk->cursor, slot, &qualifier, &shown, &has_shown); first = false)
	{
		CHECK_FOR_INTERRUPTS();
		require(walk, first || bytes_compare(bytes_of(previous->data, previous->len), qualifier) < 0,
				"has qualifiers out of order");
		previous->len = 0;
		put_raw(previous, qualifier);
		filecursor_map_edits(walk->cursor, slot, &walk->edits);
		take_cell(walk, slot, qualifier);
	}
}

static void
walk_cells(FileWalk *walk, int row)
{
	const Schema *schema = walk->survey->store->schema;

	filecursor_stamp(walk->cursor, row, &walk->stamp);
	walk->row_deletes.count = 0;
	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		if (schema->columns[slot].role == COLUMN_MAP)
			walk_map(walk, slot, row);
		else
		{
			filecursor_edits(walk->cursor, slot, row, &walk->stamp, &walk->edits);
			take_cell(walk, slot, bytes_of("", 0));
		}
	}
}

/* Moves on to the row's key, from the one that comes before it. */
static void
check_key(FileWalk *walk, int row)
{
	StringInfo previous = &walk->previous;
	MemoryContext caller;

	previous->len = 0;
	put_raw(previous, current_key(walk));
	filecursor_key(walk->cursor, row, &walk->key);
	require(walk, bytes_compare(bytes_of(previous->data, previous->len), current_key(walk)) < 0,
			"has keys out of order");
	caller = MemoryContextSwitchTo(walk->row_context);
	require(walk, survey_accepts_key(walk->survey, current_key(walk)), "has a malformed key");
	MemoryContextSwitchTo(caller);
	MemoryContextReset(walk->row_context);
}

/* From walk->block on, until one is damaged. */
static void
check_blocks(void *arg)
{
	FileWalk *walk = arg;
	const BlockInfo *blocks = open_walk(walk);

	if (walk->block > 0)
		put_raw(&walk->key, blocks[walk->block - 1].last_key);
	for (; walk->block < walk->nblocks; walk->block++)
	{
		filecursor_set_block(walk->cursor, walk->block);
		for (int row = 0; row < blocks[walk->block].rows; row++)
		{
			CHECK_FOR_INTERRUPTS();
			check_key(walk, row);
			walk_cells(walk, row);
		}
		require(walk, bytes_equal(current_key(walk), blocks[walk->block].last_key), "ends with the wrong key");
	}
}

static Fault *
add_loss(Survey *survey, const FileInfo *file, int64 rows, Bytes from_key, const char *detail)
{
	Fault *fault = survey_add_fault(survey, SHADOW_CHUNKS, file->id, rows, detail);

	fault->from_key = from_key;
	fault->to_key = file->last_key;
	return fault;
}

static void
add_lost_blocks(Survey *survey, DamagedFile *damaged, FileWalk *walk, const char *detail)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol directory", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const BlockInfo *blocks = open_walk(walk);
	Fault *fault = NULL;

	MemoryContextSwitchTo(caller);
	while (detail != NULL)
	{
		int block = walk->block++;

		if (fault == NULL || !bms_is_member(block - 1, damaged->lost_blocks))
			fault = add_loss(survey, walk->file, 0,
							 block > 0 ? bytes_copy(blocks[block - 1].last_key) : walk->file->first_key, detail);
		fault->rows_lost += blocks[block].rows;
		fault->to_key = bytes_copy(blocks[block].last_key);
		damaged->lost_blocks = bms_add_member(damaged->lost_blocks, block);
		detail = survey_attempt(survey, check_blocks, walk);
	}
	MemoryContextDelete(context);
}

DamagedFile
survey_file_rows(Survey *survey, const FileInfo *file)
{
	FileWalk walk = {.survey = survey, .file = file};
	const char *detail = survey_attempt(survey, check_blocks, &walk);
	DamagedFile damaged = {file, walk.nblocks, NULL};

	if (detail != NULL && walk.nblocks == 0)
		add_loss(survey, file, file->rows == UNKNOWN_ROWS ? LOSS_UNKNOWN : file->rows, file->first_key, detail);
	else if (detail != NULL)
		add_lost_blocks(survey, &damaged, &walk, detail);
	return damaged;
}

static bool
bounds_hold(const Bounds *bounds, const Vector *vector)
{
	uint64 sum = 0;
	int present = 0;
	Value value;

	for (int row = 0; row < vector->count; row++)
	{
		int64 n;

		if (!vector_get(vector, row, &value))
			continue;
		n = value.data != NULL ? bytes_bound(bytes_of(value.data, value.n)) : value.n;
		if (bounds->kind != BOUNDS_NONE &&
			((bounds->kind == BOUNDS_INT) != (value.data == NULL) || n < bounds->min || n > bounds->max))
			return false;
		if (bounds->same_tag && ((n ^ bounds->min) & ((1 << BOUNDS_TAG_BITS) - 1)) != 0)
			return false;
		sum += (uint64) n;
		present++;
	}
	return present == bounds->present && (!bounds->has_sum || sum == (uint64) bounds->sum);
}

static void
check_block_summaries(FileWalk *walk, const BlockInfo *block)
{
	const Schema *schema = walk->survey->store->schema;
	int dead_rows = 0;

	for (int row = 0; row < block->rows; row++)
	{
		filecursor_key(walk->cursor, row, &walk->key);
		filecursor_stamp(walk->cursor, row, &walk->stamp);
		dead_rows += walk->stamp.witness < 0;
		require(walk, filecursor_may_hold(walk->cursor, current_key(walk)), "has a key that its filter denies");
		require(walk, walk->block > 0 || row > 0 || bytes_equal(current_key(walk), walk->file->first_key),
				"starts with the wrong key");
	}
	require(walk, dead_rows == block->dead_rows, "has the wrong count of live rows");
	for (int slot = 0; slot < schema->ncolumns; slot++)
	{
		Bounds bounds;

		filecursor_bounds(walk->cursor, slot, &bounds, NULL);
		if (schema->columns[slot].role != COLUMN_MAP)
			require(walk, bounds_hold(&bounds, filecursor_vector(walk->cursor, slot)), "does not match its bounds");
	}
}

static void
check_summaries(void *arg)
{
	FileWalk *walk = arg;
	const BlockInfo *blocks = open_walk(walk);

	for (; walk->block < walk->nblocks; walk->block++)
	{
		CHECK_FOR_INTERRUPTS();
		filecursor_set_block(walk->cursor, walk->block);
		check_block_summaries(walk, &blocks[walk->block]);
	}
}

const char *
survey_file_summaries(Survey *survey, const FileInfo *file)
{
	FileWalk walk = {.survey = survey, .file = file};

	return survey_attempt(survey, check_summaries, &walk);
}

void
copy_sound_blocks(const Survey *survey, const DamagedFile *file, FileWriter *writer)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol salvage", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FileWalk walk = {.survey = survey, .file = file->info, .writer = writer};
	const BlockInfo *blocks = file->nblocks > 0 ? open_walk(&walk) : NULL;

	for (; walk.block < walk.nblocks; walk.block++)
	{
		if (bms_is_member(walk.block, file->lost_blocks))
			continue;
		filecursor_set_block(walk.cursor, walk.block);
		for (int row = 0; row < blocks[walk.block].rows; row++)
		{
			filecursor_key(walk.cursor, row, &walk.key);
			filewriter_begin_row(writer, current_key(&walk));
			walk_cells(&walk, row);
			filewriter_end_row(writer, walk.stamp.last_seq, false);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
