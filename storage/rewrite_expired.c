/*
 * rewrite_expired.c
 *		Whether a StoreFile can go without being read.
 */
#include "postgres.h"

#include "storage/outside.h"
#include "storage/rewrite.h"
#include "utils/memutils.h"

static bool
shows_column(FileCursor *cursor, const FileInfo *file, int slot)
{
	int nblocks;
	Bounds bounds;

	filecursor_open(cursor, file, &nblocks);
	for (int block = 0; block < nblocks; block++)
	{
		filecursor_set_block(cursor, block);
		filecursor_bounds(cursor, slot, &bounds, NULL);
		if (bounds.present > 0)
			return true;
	}
	return false;
}

/* A column that has not expired is no obstacle if the file's directory shows that it is empty. */
static bool
all_cells_expired(View *view, const FileInfo *file, int64 now)
{
	const Schema *schema = view->schema;
	bool some_expired = false;
	ReadCounters counters = {0};
	FileCursor *cursor;

	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
		some_expired |= file->max_age < cell_dead_before(&schema->columns[slot], now);
	if (!some_expired)
		return false;
	cursor = filecursor_create(view->store, schema, view->snapshot, &counters);
	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		const Column *column = &schema->columns[slot];

		if (column->role != COLUMN_PASSIVE && file->max_age >= cell_dead_before(column, now) &&
			((file->deletes > 0 && cell_keeps_deleted(column)) || shows_column(cursor, file, slot)))
			return false;
	}
	return true;
}

static bool
has_fresh_keys_in(const MemView *memory, const FileInfo *file)
{
	const MemNode *node =
		memory->memstore.header != NULL ? memstore_at_or_above(&memory->memstore, file->first_key) : NULL;

	return node != NULL && bytes_compare(memnode_key(node), file->last_key) <= 0;
}

/* Whether anything else among the file's keys may have been written at or before "seq". */
static bool
has_neighbours(View *view, const FileInfo *file, int64 seq)
{
	for (int i = 0; i < view->manifest->nfiles; i++)
	{
		const FileInfo *other = view->manifest->files[i];

		if (other->id != file->id && other->seqs.low <= seq && bytes_compare(other->first_key, file->last_key) <= 0 &&
			bytes_compare(other->last_key, file->first_key) >= 0)
			return true;
	}
	return (view->log.common.memstore.header->epoch.first_id <= seq && has_fresh_keys_in(&view->log.common, file)) ||
		   has_fresh_keys_in(&view->log.own, file);
}

static bool
is_expendable(View *view, const FileInfo *file)
{
	const SchemaTraits *traits = &view->traits;
	int64 horizon = outside_horizon(view);

	if (!all_cells_expired(view, file, traits->counts ? Min(view->now, horizon) : view->now))
		return false;

	/* Later adds build on its counters, and later writes may rely on its passive cells. */
	if ((traits->counts || traits->keeps_deleted || traits->passive) && has_neighbours(view, file, PG_INT64_MAX))
		return false;

	/* Its deletes may hide cells that have not expired. */
	return file->deletes == 0 || (horizon > file->seqs.high && !has_neighbours(view, file, file->seqs.high));
}

bool
rewrite_file_expired(View *view, const FileInfo *file)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context;
	bool expendable;

	if (!view->traits.expires)
		return false;
	context = AllocSetContextCreate(caller, "widecol expiry", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	expendable = is_expendable(view, file);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return expendable;
}
