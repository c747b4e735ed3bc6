/*
 * rowmerge.c
 *		Gathers a row's edits, cell by cell.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/rowmerge.h"

static inline Bytes
fresh_qualifier(const FreshEdit *fresh)
{
	return bytes_of(fresh->qualifier, fresh->qualifier_len);
}

static inline int
compare_to_cell(const FreshEdit *fresh, int slot, Bytes qualifier)
{
	return fresh->slot != slot ? fresh->slot - slot : bytes_compare(fresh_qualifier(fresh), qualifier);
}

static inline int
compare_map_edits(const FreshEdit *a, const FreshEdit *b)
{
	int order = compare_to_cell(a, b->slot, fresh_qualifier(b));

	return order != 0 ? order : a->next - b->next;
}

#define ST_SORT sort_map_edits
#define ST_ELEMENT_TYPE FreshEdit
#define ST_COMPARE(a, b) compare_map_edits(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The lists get their first memory here, so that they grow in this context. */
RowMerge *
rowmerge_create(Store *store, const Schema *schema, int max_parts)
{
	RowMerge *row = palloc0(sizeof(RowMerge));

	row->store = store;
	row->schema = schema;
	row->parts = palloc(sizeof(StoredPart) * max_parts);
	row->first_fresh = memset(palloc(sizeof(int32) * schema->ncolumns), -1, sizeof(int32) * schema->ncolumns);
	row->records.items = array_grow(NULL, &row->records.room, sizeof(StampedRecord));
	row->cells.items = array_grow(NULL, &row->cells.room, sizeof(FreshEdit));
	row->map_cells.items = array_grow(NULL, &row->map_cells.room, sizeof(FreshEdit));
	edits_grow(&row->row_deletes);
	edits_grow(&row->edits);
	return row;
}

void
rowmerge_clear(RowMerge *row)
{
	for (int i = 0; i < row->cells.count; i++)
		row->first_fresh[row->cells.items[i].slot] = -1;
	row->nparts = row->records.count = row->cells.count = row->map_cells.count = 0;
	row->complete = true;
	row->parsed = row->map_cells_sorted = row->has_row_deletes = false;
	row->last_fresh_seq = row->last_fresh_delete = PG_INT64_MIN;
}

void
rowmerge_load(RowMerge *row, const Merge *merge, int at, bool newest_only)
{
	rowmerge_clear(row);
	for (int i = 0; i < merge->nmet; i++)
	{
		const MergeSource *source = merge->met[i];
		StoredPart *part;

		if (source->memory != NULL)
		{
			row->complete &= memview_records(source->memory, source->node, newest_only, &row->records);
			continue;
		}
		part = &row->parts[row->nparts++];
		part->cursor = source->cursor;
		part->file = source->file;
		part->row = merge->count > 0 ? at : source->row;
		part->has_stamp = false;
	}
}

static inline bool
deletes_row(const StampedRecord *stamped)
{
	RecordReader reader;
	RecordEdit first;

	record_open(&reader, stamped->record, stamped->seq);
	return record_next(&reader, &first) && first.column_id == MARKER_COLUMN_ID && first.edit.kind == EDIT_DELETE;
}

/* A row delete leads the edits of its stamp, so those that it followed in its batch have to go. */
static void
drop_records_under_row_deletes(RecordList *records)
{
	int kept = 1;

	for (int i = 1; i < records->count; i++)
	{
		const StampedRecord *newer = &records->items[kept - 1];

		if (newer->seq != records->items[i].seq || !deletes_row(newer))
			records->items[kept++] = records->items[i];
	}
	records->count = kept;
}

static void
parse_record(RowMerge *row, const StampedRecord *stamped)
{
	RecordReader reader;
	RecordEdit found;

	record_open(&reader, stamped->record, stamped->seq);
	row->last_fresh_seq = Max(row->last_fresh_seq, stamped->seq);
	while (record_next(&reader, &found))
	{
		int slot = record_slot(row->schema, &found);
		FreshList *list = found.qualified ? &row->map_cells : &row->cells;

		if (slot < 0)
			store_corrupt(row->store, SHADOW_HLOG, stamped->seq, "The batch's columns are not those of the table.");
		if (unlikely(list->count == list->room))
			list->items = array_grow(list->items, &list->room, sizeof(FreshEdit));
		list->items[list->count] =
			(FreshEdit){found.edit, found.qualifier.data, (uint32) found.qualifier.len, slot, list->count};
		list->count++;
		if (found.edit.kind == EDIT_DELETE)
			row->last_fresh_delete = Max(row->last_fresh_delete, stamped->seq);
	}
	if (reader.in.failed)
		store_corrupt(row->store, SHADOW_HLOG, stamped->seq, "A record is malformed.");
}

void
rowmerge_parse(RowMerge *row)
{
	if (row->parsed)
		return;
	row->parsed = true;
	if (row->records.count > 1)
		drop_records_under_row_deletes(&row->records);
	for (int i = row->records.count - 1; i >= 0; i--)
		parse_record(row, &row->records.items[i]);
	for (int i = row->cells.count - 1; i >= 0; i--)
	{
		FreshEdit *fresh = &row->cells.items[i];

		fresh->next = row->first_fresh[fresh->slot];
		row->first_fresh[fresh->slot] = i;
	}
}

const RowStamp *
rowmerge_stamp(StoredPart *part)
{
	if (!part->has_stamp)
		filecursor_stamp(part->cursor, part->row, &part->stamp);
	part->has_stamp = true;
	return &part->stamp;
}

int64
rowmerge_last_write(RowMerge *row)
{
	int64 last;

	rowmerge_parse(row);
	last = row->last_fresh_seq;
	for (int i = 0; i < row->nparts; i++)
		last = Max(last, rowmerge_stamp(&row->parts[i])->last_seq);
	return last;
}

static inline void
gather_fresh(RowMerge *row, int slot, EditList *edits)
{
	rowmerge_parse(row);
	for (int i = row->first_fresh[slot]; i >= 0; i = row->cells.items[i].next)
		edits_append(edits, row->cells.items[i].edit);
}

const EditList *
rowmerge_row_deletes(RowMerge *row)
{
	EditList *deletes = &row->row_deletes;
	int marker = schema_marker_slot(row->schema);
	int kept = 0;

	if (row->has_row_deletes)
		return deletes;
	deletes->count = 0;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		if (part->file->deletes > 0)
			filecursor_edits(part->cursor, marker, part->row, rowmerge_stamp(part), deletes);
	gather_fresh(row, marker, deletes);
	for (int i = 0; i < deletes->count; i++)
	{
		if (deletes->items[i].kind != EDIT_DELETE)
			continue;
		deletes->items[kept] = deletes->items[i];
		deletes->items[kept++].kind = EDIT_ROW_DELETE;
	}
	deletes->count = kept;
	edits_sort(deletes);
	row->has_row_deletes = true;
	return deletes;
}

/* The index of the first edit from "low" on that is later than "seq". */
static int
first_after(const EditList *edits, int low, int64 seq)
{
	for (int high = edits->count; low < high;)
	{
		int middle = (low + high) / 2;

		if (edits->items[middle].seq <= seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Only the first row delete after an edit does anything to the cell, and a wide row may have very many. */
static void
lend_row_deletes(const EditList *deletes, EditList *edits)
{
	int lent = -1;

	for (int i = 0, own = edits->count; i < own; i++)
	{
		int next = first_after(deletes, Max(lent, 0), edits->items[i].seq);

		if (next == deletes->count)
			break;
		if (next > lent)
			edits_append(edits, deletes->items[next]);
		lent = next;
	}
	if (lent >= 0)
		edits_sort(edits);
}

static EditList *
finish_edits(RowMerge *row, int slot)
{
	EditList *edits = &row->edits;

	if (edits->count > 1)
		edits_sort(edits);
	if (edits->count > 0 && slot != schema_marker_slot(row->schema))
		lend_row_deletes(rowmerge_row_deletes(row), edits);
	return edits;
}

EditList *
rowmerge_edits(RowMerge *row, int slot)
{
	row->edits.count = 0;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		filecursor_edits(part->cursor, slot, part->row, rowmerge_stamp(part), &row->edits);
	gather_fresh(row, slot, &row->edits);
	return finish_edits(row, slot);
}

void
rowmerge_map_seek(RowMerge *row, int slot, Bytes from)
{
	FreshList *fresh = &row->map_cells;
	int low = 0;

	rowmerge_parse(row);
	if (!row->map_cells_sorted && fresh->count > 1)
		sort_map_edits(fresh->items, fresh->count);
	row->map_cells_sorted = true;
	for (int high = fresh->count; low < high;)
	{
		int middle = (low + high) / 2;

		if (compare_to_cell(&fresh->items[middle], slot, from) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	row->map_slot = slot;
	row->map_at = row->map_end = low;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
	{
		filecursor_map_seek(part->cursor, slot, part->row, from);
		part->at_cell = true;
	}
}

bool
rowmerge_map_next(RowMerge *row, Bytes *qualifier)
{
	const FreshList *fresh = &row->map_cells;
	bool found = row->map_end < fresh->count && fresh->items[row->map_end].slot == row->map_slot;
	int holders = found;

	CHECK_FOR_INTERRUPTS();
	row->map_at = row->map_end;
	if (found)
		*qualifier = fresh_qualifier(&fresh->items[row->map_at]);
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
	{
		if (part->at_cell)
			part->in_map =
				filecursor_map_next(part->cursor, row->map_slot, &part->qualifier, &part->shown, &part->has_shown);
		if (part->in_map && (holders++ == 0 || bytes_compare(part->qualifier, *qualifier) < 0))
			*qualifier = part->qualifier;
	}
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		part->at_cell = part->in_map && (holders == 1 || bytes_equal(part->qualifier, *qualifier));
	while (found && row->map_end < fresh->count &&
		   compare_to_cell(&fresh->items[row->map_end], row->map_slot, *qualifier) == 0)
		row->map_end++;
	return holders > 0;
}

EditList *
rowmerge_map_edits(RowMerge *row)
{
	row->edits.count = 0;
	for (StoredPart *part = row->parts; part < row->parts + row->nparts; part++)
		if (part->at_cell)
			filecursor_map_edits(part->cursor, row->map_slot, &row->edits);
	for (int i = row->map_at; i < row->map_end; i++)
		edits_append(&row->edits, row->map_cells.items[i].edit);
	return finish_edits(row, row->map_slot);
}
