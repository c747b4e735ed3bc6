/*
 * scanner_cells.c
 *		The keys and cells of a scanner's batch, and whether a merged row lives.
 */
#include "postgres.h"

#include "storage/scanner_state.h"

static inline FileCursor *
batch_cursor(const Scanner *scanner)
{
	return scanner->merge.met[0]->cursor;
}

/* Makes room in the scanner's context, whatever the caller's is. */
static StringInfo
own_buffer(Scanner *scanner, StringInfo buffer)
{
	if (buffer->data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scanner->merge.context);

		initStringInfo(buffer);
		MemoryContextSwitchTo(caller);
	}
	return buffer;
}

/* A key part of the loaded row. */
static bool
key_part(Scanner *scanner, int slot, Value *value)
{
	const RowMerge *row = scanner->row;
	Bytes key = scanner->merge.key;

	if (row->nparts > 0)
		return filecursor_value(row->parts[0].cursor, slot, row->parts[0].row, value);
	if (!scanner->knows_parts &&
		rowkey_decode(scanner->schema, key, scanner->parts, scanner->null_parts,
					  buffer_reserve(own_buffer(scanner, &scanner->part_bytes), key.len)) != scanner->schema->nkeys)
		store_corrupt(scanner->view->store, SHADOW_HLOG, 0, "A write has a malformed rowkey.");
	scanner->knows_parts = true;
	*value = scanner->parts[slot];
	return !scanner->null_parts[slot];
}

void
scanner_load_row(Scanner *scanner, int at, bool newest_only)
{
	const Schema *schema = scanner->schema;
	Value event;

	if (scanner->row == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scanner->merge.context);

		scanner->row = rowmerge_create(scanner->view->store, schema, scanner->merge.nsources);
		scanner->values = palloc0(sizeof(MergedValue) * schema->ncolumns);
		scanner->versions.items = array_grow(NULL, &scanner->versions.room, sizeof(CellVersion));
		MemoryContextSwitchTo(caller);
	}
	rowmerge_load(scanner->row, &scanner->merge, at, newest_only);
	scanner->loaded_row = at;
	scanner->clock = (CellClock){scanner->view->now, scanner->view->as_of, NO_EVENT_TIME, scanner->view->with_deleted};
	if (schema->ttl_slot >= 0 && key_part(scanner, schema->ttl_slot, &event))
		scanner->clock.event_time = event.n;
}

/* The edits of a row of the batch; with "all_versions", none left out. */
static RowMerge *
edits_of_row(Scanner *scanner, int row, bool all_versions)
{
	if (scanner->batch.stored ? scanner->loaded_row != row : all_versions && !scanner->row->complete)
		scanner_load_row(scanner, scanner->batch.stored ? row : scanner->merged_at, false);
	return scanner->row;
}

static const VersionList *
resolve(Scanner *scanner, int slot, const EditList *edits)
{
	VersionList *versions = &scanner->versions;
	const Edit *only = edits->items;

	if (edits->count == 0)
		versions->count = 0;
	else if (edits->count == 1 && only->kind == EDIT_PUT && !scanner->view->traits.expires &&
			 only->ts <= scanner->clock.as_of)
	{
		versions->items[0] = (CellVersion){only->ts, only->seq, NOT_DELETED, only->value, 0};
		versions->count = 1;
	}
	else
		cell_resolve(&scanner->schema->columns[slot], edits->items, edits->count, &scanner->clock, versions);
	return versions;
}

/* The highest timestamp among a column's live cells; with "any", that of the first.  False if it has none. */
static bool
column_timestamp(Scanner *scanner, int slot, bool any, int64 *ts)
{
	RowMerge *row = scanner->row;
	ColumnRole role = scanner->schema->columns[slot].role;
	bool found = false;
	Bytes qualifier;

	if (role == COLUMN_PASSIVE)
		return false;
	if (role != COLUMN_MAP)
	{
		found = resolve(scanner, slot, rowmerge_edits(row, slot))->count > 0;
		if (found)
			*ts = Max(*ts, scanner->versions.items[0].ts);
		return found;
	}
	rowmerge_map_seek(row, slot, bytes_of("", 0));
	while (!(found && any) && rowmerge_map_next(row, &qualifier))
	{
		if (resolve(scanner, slot, rowmerge_map_edits(row))->count == 0)
			continue;
		*ts = Max(*ts, scanner->versions.items[0].ts);
		found = true;
	}
	return found;
}

/* Whether a put is sure to be live, or to have given way to one that is.  "home" is its file, if it has one. */
static bool
proves_life(const Scanner *scanner, const StoredPart *home, int slot, int64 seq, int64 ts)
{
	RowMerge *row = scanner->row;
	const Column *column = &scanner->schema->columns[slot];
	int64 age = scanner->clock.event_time == NO_EVENT_TIME ? ts : scanner->clock.event_time;

	if (column->role == COLUMN_PASSIVE || row->last_fresh_delete >= seq ||
		(scanner->view->traits.expires && age < cell_live_from(column, scanner->clock.now, seq)))
		return false;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		if (part != home && part->file->deletes > 0 && rowmerge_stamp(part)->last_seq >= seq)
			return false;
	return true;
}

static bool
last_put_proves_life(const Scanner *scanner, const FreshList *list)
{
	const FreshEdit *last = &list->items[Max(list->count - 1, 0)];

	return list->count > 0 && last->edit.kind != EDIT_DELETE &&
		   proves_life(scanner, NULL, last->slot, last->edit.seq, last->edit.ts);
}

static bool
is_surely_live(const Scanner *scanner)
{
	RowMerge *row = scanner->row;

	if (last_put_proves_life(scanner, &row->cells) || last_put_proves_life(scanner, &row->map_cells))
		return true;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
	{
		const RowStamp *stamp = rowmerge_stamp(part);

		if (stamp->witness >= 0 && proves_life(scanner, part, stamp->witness, stamp->seq, stamp->ts))
			return true;
	}
	return false;
}

static bool
has_put_from(const FreshList *list, int64 seq)
{
	for (int i = list->count - 1; i >= 0; i--)
		if (list->items[i].edit.kind != EDIT_DELETE && list->items[i].edit.seq >= seq)
			return true;
	return false;
}

static bool
is_surely_deleted(RowMerge *row)
{
	const EditList *deletes = rowmerge_row_deletes(row);
	int64 deleted = deletes->count > 0 ? deletes->items[deletes->count - 1].seq : PG_INT64_MIN;

	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		if (rowmerge_stamp(part)->witness >= 0 && part->stamp.last_seq >= deleted)
			return false;
	return !has_put_from(&row->cells, deleted) && !has_put_from(&row->map_cells, deleted);
}

/* The two proofs need only the key table, so a family is read for this only when they fail. */
bool
scanner_row_is_live(Scanner *scanner)
{
	RowMerge *row = scanner->row;
	int64 ts = PG_INT64_MIN;

	rowmerge_parse(row);
	if (view_is_of_newest(scanner->view))
	{
		if (is_surely_live(scanner))
			return true;
		if (is_surely_deleted(row))
			return false;
	}
	for (int slot = scanner->schema->nkeys; slot < scanner->schema->ncolumns; slot++)
		if (column_timestamp(scanner, slot, true, &ts))
			return true;
	return false;
}

static MergedValue *
merged_value(Scanner *scanner, int slot)
{
	MergedValue *merged = &scanner->values[slot];

	if (merged->serial == scanner->batch.serial)
		return merged;
	if (slot < scanner->schema->nkeys)
		merged->isnull = !key_part(scanner, slot, &merged->value);
	else
	{
		merged->isnull = resolve(scanner, slot, rowmerge_edits(scanner->row, slot))->count == 0;
		merged->value = scanner->versions.items[0].value;
	}
	if (merged->isnull)
		merged->value = value_of_int(0);
	merged->serial = scanner->batch.serial;
	return merged;
}

const Vector *
scanner_vector(Scanner *scanner, int slot)
{
	static const uint16 first_code = 0;
	MergedValue *merged;

	if (scanner->batch.stored)
		return filecursor_vector(batch_cursor(scanner), slot);
	merged = merged_value(scanner, slot);
	if (merged->value.data == NULL)
		merged->vector = (Vector){1, merged->isnull ? &merged->isnull : NULL, &merged->value.n};
	else
		merged->vector = (Vector){1, NULL, NULL, &first_code, &merged->value, 1};
	return &merged->vector;
}

bool
scanner_value(Scanner *scanner, int slot, int row, Value *value)
{
	const MergedValue *merged;

	if (scanner->batch.stored)
		return filecursor_value(batch_cursor(scanner), slot, row, value);
	merged = merged_value(scanner, slot);
	*value = merged->value;
	return !merged->isnull;
}

bool
scanner_bounds(Scanner *scanner, int slot, Bounds *bounds)
{
	if (scanner->batch.stored)
		filecursor_bounds(batch_cursor(scanner), slot, bounds, NULL);
	return scanner->batch.stored;
}

Bytes
scanner_key(Scanner *scanner, int row)
{
	if (scanner->merge.count == 0 || scanner->merge.range.single)
		return scanner->merge.key;
	filecursor_key(batch_cursor(scanner), scanner->batch.stored ? row : scanner->merged_at,
				   own_buffer(scanner, &scanner->key));
	return bytes_of(scanner->key.data, scanner->key.len);
}

int64
scanner_last_write(Scanner *scanner, int row)
{
	return rowmerge_last_write(edits_of_row(scanner, row, false));
}

int64
scanner_timestamp(Scanner *scanner, int row)
{
	int64 ts = PG_INT64_MIN;

	edits_of_row(scanner, row, false);
	for (int slot = scanner->schema->nkeys; slot < scanner->schema->ncolumns; slot++)
		column_timestamp(scanner, slot, false, &ts);
	return ts;
}

const VersionList *
scanner_versions(Scanner *scanner, int slot, int row)
{
	return resolve(scanner, slot, rowmerge_edits(edits_of_row(scanner, row, true), slot));
}

const VersionList *
scanner_newest_version(Scanner *scanner, int slot, int row)
{
	return resolve(scanner, slot, rowmerge_edits(edits_of_row(scanner, row, false), slot));
}

/* Only a row delete leaves out a record with a map's cell, and then its version matters only if it is kept. */
void
scanner_map_seek(Scanner *scanner, int slot, int row, Bytes from)
{
	rowmerge_map_seek(edits_of_row(scanner, row, scanner->view->traits.keeps_deleted), slot, from);
}

/* With "only", it looks no further than that qualifier. */
static bool
next_live_cell(Scanner *scanner, const Bytes *only, Bytes *qualifier, Value *value)
{
	RowMerge *row = scanner->row;

	while (rowmerge_map_next(row, qualifier) && (only == NULL || bytes_equal(*qualifier, *only)))
	{
		if (scanner->batch.stored ? !row->parts[0].has_shown : scanner_map_versions(scanner)->count == 0)
			continue;
		*value = scanner->batch.stored ? row->parts[0].shown : scanner->versions.items[0].value;
		return true;
	}
	return false;
}

bool
scanner_map_next(Scanner *scanner, Bytes *qualifier, Value *value)
{
	return next_live_cell(scanner, NULL, qualifier, value);
}

const VersionList *
scanner_map_versions(Scanner *scanner)
{
	return resolve(scanner, scanner->row->map_slot, rowmerge_map_edits(scanner->row));
}

bool
scanner_map_get(Scanner *scanner, int slot, int row, Bytes qualifier, Value *value)
{
	Bytes found;

	scanner_map_seek(scanner, slot, row, qualifier);
	return next_live_cell(scanner, &qualifier, &found, value);
}
