/*
 * rowoutput.c
 *		Reduces each cell of a row, and hands it to a FileWriter or a record.
 */
#include "postgres.h"

#include "storage/rowoutput.h"

void
rowoutput_begin(RowOutput *output, Store *store, const RegionMap *regions, int64 now, CommandId cid)
{
	*output = (RowOutput){filewriter_begin(store, regions->splits, regions->nsplits, cid), now};
	output->scratch.items = array_grow(NULL, &output->scratch.room, sizeof(CellVersion));
	initStringInfo(&output->key_bytes);
}

static CellClock
clock_of_row(RowOutput *output, const Schema *schema, Bytes key)
{
	CellClock clock = {output->now, AS_OF_NEWEST, NO_EVENT_TIME};
	Value parts[MAX_KEY_PARTS];
	bool nulls[MAX_KEY_PARTS];

	if (schema->ttl_slot >= 0 &&
		rowkey_decode(schema, key, parts, nulls, buffer_reserve(&output->key_bytes, key.len)) > schema->ttl_slot)
		clock.event_time = parts[schema->ttl_slot].n;
	return clock;
}

/* "record" is NULL for the FileWriter. */
static void
emit_cell(RowOutput *output, StringInfo record, const Column *column, int slot, Bytes qualifier, const EditList *edits)
{
	if (record == NULL && edits->count > 0)
		filewriter_add_cell(output->writer, slot, qualifier, edits->items, edits->count);
	for (const Edit *edit = edits->items; record != NULL && edit < edits->items + edits->count; edit++)
		if (edit->kind != EDIT_ROW_DELETE)
			record_add(record, column->id, column->role == COLUMN_MAP ? &qualifier : NULL, edit->kind, edit->value,
					   edit->ts == edit->seq ? DEFAULT_TS : edit->ts);
}

static void
emit_row(RowOutput *output, RowMerge *row, Bytes key, const Unseen *unseen, StringInfo record)
{
	const Schema *schema = row->schema;
	CellClock clock = clock_of_row(output, schema, key);

	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		const Column *column = &schema->columns[slot];
		bool is_map = column->role == COLUMN_MAP;
		Bytes qualifier = bytes_of("", 0);

		if (is_map)
			rowmerge_map_seek(row, slot, qualifier);
		for (bool more = true; more && (!is_map || rowmerge_map_next(row, &qualifier)); more = is_map)
		{
			EditList *edits = is_map ? rowmerge_map_edits(row) : rowmerge_edits(row, slot);

			cell_reduce(column, edits, &clock, unseen, &output->scratch);
			emit_cell(output, record, column, slot, qualifier, edits);
		}
	}
}

void
rowoutput_write(RowOutput *output, RowMerge *row, Bytes key, const Unseen *unseen)
{
	const StampedRecord *only = row->records.items;
	int64 last_write;

	if (row->nparts == 0 &&
		(row->records.count == 0 ||
		 (row->records.count == 1 && filewriter_add_plain_record(output->writer, only->record, only->seq))))
		return;
	filewriter_begin_row(output->writer, key);
	emit_row(output, row, key, unseen, NULL);
	last_write = rowmerge_last_write(row);
	filewriter_end_row(output->writer, last_write, unseen->nranges == 0 && last_write < unseen->horizon);
}

void
rowoutput_fold(RowOutput *output, RowMerge *row, Bytes key, const Unseen *unseen, StringInfo record)
{
	record_begin(record, key, DEFAULT_TS);
	emit_row(output, row, key, unseen, record);
}
