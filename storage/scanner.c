/*
 * scanner.c
 *		Turns the merge's steps into batches of live rows.
 */
#include "postgres.h"

#include "storage/scanner_state.h"
#include "storage/settings.h"
#include "storage/upkeep.h"

#define NO_ROW (-1)

typedef enum RowState
{
	ROW_AS_SHOWN,
	ROW_DEAD,
	ROW_UNSURE
} RowState;

Scanner *
scanner_begin(View *view, bool reverse)
{
	const MemView *const memories[MERGE_MEMSTORES] = {&view->log.common, &view->log.own};
	Scanner *scanner = palloc(sizeof(Scanner));

	memset(scanner, 0, offsetof(Scanner, parts));
	scanner->part_bytes.data = NULL;
	scanner->view = view;
	scanner->schema = view->schema;
	merge_begin(&scanner->merge, view, view->manifest->layers, view->manifest->nlayers, memories, reverse);
	return scanner;
}

void
scanner_end(Scanner *scanner)
{
	if (scanner->has_read)
		upkeep_count_read(scanner->view->store, scanner->first_key, &scanner->merge.counters);
	scanner->has_read = false;
}

ReadCounters *
scanner_counters(Scanner *scanner)
{
	return &scanner->merge.counters;
}

void
scanner_seek(Scanner *scanner, const KeyRange *range)
{
	if (!scanner->has_read)
	{
		MemoryContext caller = MemoryContextSwitchTo(scanner->merge.context);

		scanner->first_key = bytes_copy(range->start);
		scanner->has_read = true;
		MemoryContextSwitchTo(caller);
	}
	scanner->low = scanner->high = 0;
	scanner->merge.fill_cache = range->single || widecol_settings.scan_cache_blocks;
	merge_seek(&scanner->merge, range);
}

static void
find_age_limits(Scanner *scanner, const FileInfo *file)
{
	const Schema *schema = scanner->schema;

	scanner->aged_file = file;
	scanner->live_from = PG_INT64_MIN;
	scanner->dead_before = PG_INT64_MAX;
	for (const Column *column = &schema->columns[schema->nkeys]; column < &schema->columns[schema->ncolumns]; column++)
	{
		if (column->role == COLUMN_PASSIVE)
			continue;
		scanner->live_from = Max(scanner->live_from, cell_live_from(column, scanner->view->now, file->seqs.low));
		scanner->dead_before = Min(scanner->dead_before, cell_dead_before(column, scanner->view->now));
	}
}

/* Families differ in their TTL, so an old cell in the block need not be an expired one. */
static bool
shows_expired_cells(const Scanner *scanner, const MergeSource *source)
{
	const Schema *schema = scanner->schema;

	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		int64 live_from = cell_live_from(&schema->columns[slot], scanner->view->now, source->file->seqs.low);
		int64 min_age;
		Bounds bounds;

		if (source->block->min_age >= live_from)
			continue;
		filecursor_bounds(source->cursor, slot, &bounds, &min_age);
		if (min_age < live_from)
			return true;
	}
	return false;
}

static StretchState
stretch_state(Scanner *scanner, const MergeSource *source)
{
	const BlockInfo *block = source->block;

	if (block->max_ts > scanner->view->as_of || (scanner->view->with_deleted && source->file->deletes > 0))
		return STRETCH_UNSURE;
	if (scanner->view->traits.expires)
	{
		if (scanner->aged_file != source->file)
			find_age_limits(scanner, source->file);
		if (block->max_age < scanner->dead_before)
			return STRETCH_EXPIRED;
		if (block->min_age < scanner->live_from && shows_expired_cells(scanner, source))
			return scanner->schema->ttl_slot >= 0 ? STRETCH_BY_EVENT : STRETCH_UNSURE;
	}
	return block->dead_rows == 0 ? STRETCH_LIVE : block->dead_rows == block->rows ? STRETCH_EXPIRED : STRETCH_WITH_DEAD;
}

static RowState
row_state(const Scanner *scanner, int row)
{
	const MergeSource *source = scanner->merge.met[0];
	RowStamp stamp;
	Value event;

	if (scanner->state == STRETCH_UNSURE)
		return ROW_UNSURE;
	if (source->block->dead_rows > 0)
	{
		filecursor_stamp(source->cursor, row, &stamp);
		if (stamp.witness < 0)
			return ROW_DEAD;
	}
	if (scanner->state == STRETCH_WITH_DEAD)
		return ROW_AS_SHOWN;
	if (!filecursor_value(source->cursor, scanner->schema->ttl_slot, row, &event))
		return ROW_UNSURE;
	return event.n >= scanner->live_from ? ROW_AS_SHOWN : event.n < scanner->dead_before ? ROW_DEAD : ROW_UNSURE;
}

static void
set_stored_batch(Scanner *scanner, int first, int count)
{
	const MergeSource *source = scanner->merge.met[0];

	scanner->batch = (Batch){first, count, source->serial, true, count == source->block->rows};
	scanner->loaded_row = NO_ROW;
}

static bool
set_merged_batch(Scanner *scanner, int at)
{
	scanner->batch = (Batch){0, 1, ++scanner->merge.last_serial, false, false};
	scanner->merge.counters.rows_merged++;
	scanner->merged_at = at;
	scanner->knows_parts = false;
	scanner_load_row(scanner, at, view_is_of_newest(scanner->view));
	return scanner_row_is_live(scanner);
}

/* Takes the next rows of a stretch that has dead or unsure ones.  False if they make no batch. */
static bool
take_from_stretch(Scanner *scanner)
{
	bool reverse = scanner->merge.reverse;
	int row = reverse ? --scanner->high : scanner->low++;
	RowState state = row_state(scanner, row);

	if (state != ROW_AS_SHOWN)
		return state == ROW_UNSURE && set_merged_batch(scanner, row);
	while (scanner->low < scanner->high && row_state(scanner, reverse ? scanner->high - 1 : scanner->low) == state)
	{
		scanner->high -= reverse;
		scanner->low += !reverse;
	}
	if (reverse)
		set_stored_batch(scanner, scanner->high, row + 1 - scanner->high);
	else
		set_stored_batch(scanner, row, scanner->low - row);
	return true;
}

const Batch *
scanner_next(Scanner *scanner)
{
	Merge *merge = &scanner->merge;

	for (;;)
	{
		while (scanner->low < scanner->high)
			if (take_from_stretch(scanner))
				return &scanner->batch;
		if (!merge_step(merge))
			return NULL;
		if (merge->count == 0)
		{
			if (set_merged_batch(scanner, NO_ROW))
				return &scanner->batch;
			continue;
		}
		scanner->state = stretch_state(scanner, merge->met[0]);
		if (scanner->state == STRETCH_LIVE)
		{
			set_stored_batch(scanner, merge->first, merge->count);
			return &scanner->batch;
		}
		scanner->low = merge->first;
		scanner->high = scanner->state == STRETCH_EXPIRED ? merge->first : merge->first + merge->count;
	}
}

int
scanner_get(Scanner *scanner, Bytes key)
{
	const Batch *batch;

	scanner_seek(scanner, &(KeyRange){key, bytes_of("", 0), true});
	batch = scanner_next(scanner);
	return batch != NULL ? batch->first : NO_ROW;
}
