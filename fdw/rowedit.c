/*
 * rowedit.c
 *		What INSERT, UPDATE and DELETE of one row write: datums as records.
 */
#include "postgres.h"

#include "common/int.h"
#include "fdw/putorder.h"
#include "fdw/rowedit.h"
#include "fdw/tuple.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

/* A record in the making. */
typedef struct Draft
{
	RowEditor *editor;
	const WideTable *table;
	StringInfo record;
	int64 ts;	   /* or DEFAULT_TS */
	StoredRow old; /* where it matters */
	bool has_cell; /* the row is sure to be left with one */

	/* The column at hand. */
	AttrNumber attnum;
	int slot;
	uint32 id;

	/* Of a map that is being replaced: the first old cell that is not dealt with yet. */
	bool more_old;
	Bytes old_qualifier;
	Value old_value;
} Draft;

void
rowedit_begin(RowEditor *editor, const WideTable *table, CommandId cid, Snapshot snapshot)
{
	editor->table = table;
	editor->writer = rowwriter_begin(table, cid, snapshot);
	editor->has_counters = false;
	for (int i = 0; i < table->natts; i++)
		editor->has_counters |= table->attrs[i].role == ATTR_COUNTER;
	editor->order = putorder_begin(table->relid);
	initStringInfo(&editor->record);
}

void
rowedit_end(RowEditor *editor)
{
	rowwriter_end(editor->writer);
	if (editor->order != NULL)
		putorder_end(editor->order);
}

int64
rowedit_timestamp(Datum datum, bool isnull)
{
	if (isnull)
		return DEFAULT_TS;
	if (TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(datum)))
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("a cell timestamp cannot be infinite"),
						errhint("Give a finite time, or NULL for the time of the write.")));
	return DatumGetTimestampTz(datum);
}

static inline int64
timestamp_of_row(const WideTable *table, const TupleTableSlot *row)
{
	int i = table->timestamp_attr - 1;

	return i < 0 ? DEFAULT_TS : rowedit_timestamp(row->tts_values[i], row->tts_isnull[i]);
}

/* Whether a write stamped "ts" would lose to the newest of those versions. */
static bool
loses_to(const VersionList *versions, int64 ts)
{
	const CellVersion *newest = versions->count > 0 ? &versions->items[0] : NULL;

	if (newest == NULL)
		return false;
	if (ts != DEFAULT_TS)
		return newest->ts > ts;
	return newest->ts > newest->seq && newest->ts > GetCurrentTimestamp();
}

static void
refuse_size(const Draft *draft, const char *what, int64 size, int64 limit, const char *hint)
{
	Oid relid = draft->table->relid;

	ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("%s is too large for column \"%s\" of relation \"%s\"", what,
						   get_attname(relid, draft->attnum, false), get_rel_name(relid)),
					errdetail("It takes %lld bytes; the limit is %lld.", (long long) size, (long long) limit),
					errhint("%s", hint)));
}

static inline void
check_sizes(const Draft *draft, const Bytes *qualifier, Value value)
{
	int64 size = value.data != NULL ? value.n : 0;

	if (unlikely(size > MAX_CELL_BYTES))
		refuse_size(draft, "cell", size, MAX_CELL_BYTES, "Split the value over several cells or rows.");
	if (unlikely(qualifier != NULL && qualifier->len > MAX_QUALIFIER_BYTES))
		refuse_size(draft, "qualifier", (int64) qualifier->len, MAX_QUALIFIER_BYTES,
					"Use a shorter name, and keep the long text in the value.");
	if (unlikely(draft->record->len + size > MAX_ROW_WRITE_BYTES))
		refuse_size(draft, "write to one row", draft->record->len + size, MAX_ROW_WRITE_BYTES,
					"Write the row's cells in several statements.");
}

static inline void
draft_begin(Draft *draft, RowEditor *editor, Bytes key, int64 ts)
{
	draft->editor = editor;
	draft->table = editor->table;
	draft->record = &editor->record;
	draft->ts = ts;
	draft->old.scanner = NULL;
	draft->has_cell = false;
	record_begin(draft->record, key, ts);
}

static inline void
draft_select(Draft *draft, AttrNumber attnum)
{
	draft->attnum = attnum;
	draft->slot = draft->table->attrs[attnum - 1].value_slot;
	draft->id = draft->table->schema->columns[draft->slot].id;
}

static inline void
draft_finish(const Draft *draft)
{
	rowwriter_add(draft->editor->writer, bytes_of(draft->record->data, draft->record->len));
}

static void
draft_add(Draft *draft, const Bytes *qualifier, EditKind kind, Value value, int64 ts)
{
	check_sizes(draft, qualifier, value);
	record_add(draft->record, draft->id, qualifier, kind, value, ts);
	draft->has_cell |= kind != EDIT_DELETE;
}

static void
put_marker(const Draft *draft)
{
	record_put(draft->record, MARKER_COLUMN_ID, value_of_int(0));
}

/*
 * Keys that are equal can print differently, such as 1.0 and 1.00; a passive cell
 * keeps the last form.  It goes with each write, since older ones may expire.
 * A write that has read the row replaces a form that is stamped later.
 */
static void
put_key_form(Draft *draft, AttrNumber attnum, Datum datum)
{
	const WideAttr *attr = &draft->table->attrs[attnum - 1];
	const VersionList *forms = NULL;

	if (attr->value_slot < 0 || attr->value_slot == attr->slot)
		return;
	draft_select(draft, attnum);
	if (draft->old.scanner != NULL)
		forms = scanner_newest_version(draft->old.scanner, draft->slot, draft->old.row);
	record_add(draft->record, draft->id, NULL, EDIT_PUT, codec_encode(&attr->codec, datum),
			   forms != NULL && loses_to(forms, draft->ts) ? forms->items[0].ts : DEFAULT_TS);
}

static void
put_key_forms(Draft *draft, const TupleTableSlot *row)
{
	for (int i = 0; i < draft->table->schema->nkeys; i++)
		put_key_form(draft, draft->table->keys[i].attnum, row->tts_values[draft->table->keys[i].attnum - 1]);
}

static void
put_map_cell(Bytes qualifier, Value value, void *arg)
{
	CHECK_FOR_INTERRUPTS();
	draft_add(arg, &qualifier, EDIT_PUT, value, DEFAULT_TS);
}

static inline void
put_column(Draft *draft, AttrNumber attnum, Datum datum)
{
	const WideAttr *attr = &draft->table->attrs[attnum - 1];

	if (likely(attr->role == ATTR_CELL))
	{
		Value value = codec_encode(&attr->codec, datum);

		draft_select(draft, attnum);
		if (value.data != NULL)
			check_sizes(draft, NULL, value);
		record_put(draft->record, draft->id, value);
		draft->has_cell = true;
	}
	else if (attr->role == ATTR_KEY)
		put_key_form(draft, attnum, datum);
	else if (attr->role == ATTR_COUNTER)
	{
		draft_select(draft, attnum);
		draft_add(draft, NULL, EDIT_ADD, value_of_int(DatumGetInt64(datum)), DEFAULT_TS);
	}
	else if (attr->role == ATTR_MAP)
	{
		draft_select(draft, attnum);
		mapcodec_split(datum, put_map_cell, draft);
	}
}

/* A put that takes effect even on a cell that is stamped later. */
static void
overwrite(Draft *draft, const Bytes *qualifier, Value value, const VersionList *versions)
{
	draft_add(draft, qualifier, EDIT_PUT, value, loses_to(versions, draft->ts) ? versions->items[0].ts : DEFAULT_TS);
}

static void
next_old_cell(Draft *draft)
{
	CHECK_FOR_INTERRUPTS();
	draft->more_old = scanner_map_next(draft->old.scanner, &draft->old_qualifier, &draft->old_value);
}

/* Deletes the old cells below "qualifier", or all if it is NULL. */
static void
delete_old_cells(Draft *draft, const Bytes *qualifier)
{
	while (draft->more_old && (qualifier == NULL || bytes_compare(draft->old_qualifier, *qualifier) < 0))
	{
		draft_add(draft, &draft->old_qualifier, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
		next_old_cell(draft);
	}
}

static void
replace_map_cell(Bytes qualifier, Value value, void *arg)
{
	Draft *draft = arg;

	delete_old_cells(draft, &qualifier);
	if (!draft->more_old || !bytes_equal(draft->old_qualifier, qualifier))
	{
		put_map_cell(qualifier, value, draft);
		return;
	}
	if (!value_equal(draft->old_value, value))
		overwrite(draft, &qualifier, value, scanner_map_versions(draft->old.scanner));
	draft->has_cell = true;
	next_old_cell(draft);
}

static void
replace_map(Draft *draft, Datum datum, bool isnull)
{
	scanner_map_seek(draft->old.scanner, draft->slot, draft->old.row, bytes_of("", 0));
	next_old_cell(draft);
	if (!isnull)
		mapcodec_split(datum, replace_map_cell, draft);
	delete_old_cells(draft, NULL);
}

static void
replace_column(Draft *draft, AttrNumber attnum, Datum datum, bool isnull)
{
	const WideAttr *attr = &draft->table->attrs[attnum - 1];
	const VersionList *versions;

	if (attr->role != ATTR_CELL && attr->role != ATTR_COUNTER && attr->role != ATTR_MAP)
		return;
	draft_select(draft, attnum);
	if (attr->role == ATTR_MAP)
	{
		replace_map(draft, datum, isnull);
		return;
	}
	versions = scanner_newest_version(draft->old.scanner, draft->slot, draft->old.row);
	if (!isnull && attr->role == ATTR_COUNTER)
		hlog_note_counter(draft->table->store, DatumGetInt64(datum));
	if (!isnull)
		overwrite(draft, NULL, codec_encode(&attr->codec, datum), versions);
	else if (versions->count > 0)
		draft_add(draft, NULL, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
}

/* The counter of "old" after adding "delta", or an error. */
static int64
counter_sum(const WideTable *table, StoredRow old, AttrNumber attnum, int64 delta)
{
	Value value;
	int64 sum = delta;

	if (old.scanner != NULL && scanner_value(old.scanner, table->attrs[attnum - 1].slot, old.row, &value) &&
		pg_add_s64_overflow(value.n, delta, &sum))
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("counter \"%s\" of relation \"%s\" would go out of range for bigint",
							   get_attname(table->relid, attnum, false), get_rel_name(table->relid)),
						errhint("Reset the counter with UPDATE.")));
	return sum;
}

static bool
reserve_increments(const WideTable *table, const TupleTableSlot *row)
{
	for (int i = 0; i < table->natts; i++)
	{
		if (table->attrs[i].role == ATTR_COUNTER && !row->tts_isnull[i] &&
			!hlog_reserve_increment(table->store, DatumGetInt64(row->tts_values[i])))
			return false;
	}
	return true;
}

/*
 * Adding is blind while no counter of the table can be near the ends of its range.
 * Only a reservation made under the lock counts.  The one before it picks the
 * mode, since two writers who both had to strengthen their locks would deadlock.
 * Returns false if the row has to be read, and is locked for that.
 */
static bool
lock_for_increments(RowEditor *editor, Bytes key, const TupleTableSlot *row)
{
	const WideTable *table = editor->table;

	if (reserve_increments(table, row) && rowwriter_lock(editor->writer, key, ROWLOCK_PUT, LockWaitBlock) &&
		reserve_increments(table, row))
		return true;
	rowwriter_lock(editor->writer, key, ROWLOCK_EXCLUSIVE, LockWaitBlock);
	return false;
}

/* Where the row has been read, the sum is written, so that the next read need not add up all earlier amounts. */
static void
put_sum(Draft *draft, AttrNumber attnum, int64 delta)
{
	Datum sum = Int64GetDatum(counter_sum(draft->table, draft->old, attnum, delta));

	if (draft->old.scanner != NULL)
		replace_column(draft, attnum, sum, false);
	else
	{
		hlog_note_counter(draft->table->store, delta);
		put_column(draft, attnum, sum);
	}
}

static bool
only_adds(const WideTable *table, const TupleTableSlot *row)
{
	for (int i = 0; i < table->natts; i++)
	{
		if (!row->tts_isnull[i] && (table->attrs[i].role == ATTR_CELL || table->attrs[i].role == ATTR_MAP))
			return false;
	}
	return true;
}

void
rowedit_put(RowEditor *editor, Bytes key, TupleTableSlot *row, const bool *replaced)
{
	const WideTable *table = editor->table;
	bool reads = replaced != NULL;
	Draft draft;

	if (editor->has_counters)
		reads = reads || !lock_for_increments(editor, key, row);
	else
		rowwriter_lock(editor->writer, key, ROWLOCK_PUT, LockWaitBlock);
	if (editor->order != NULL)
		putorder_note(editor->order, key, only_adds(table, row));

	draft_begin(&draft, editor, key, timestamp_of_row(table, row));
	if (reads)
		draft.old = rowwriter_read(editor->writer, key);
	for (int i = 0; i < table->natts; i++)
	{
		if (unlikely(draft.old.scanner != NULL && replaced != NULL && replaced[i]))
			replace_column(&draft, (AttrNumber) (i + 1), row->tts_values[i], row->tts_isnull[i]);
		else if (unlikely(reads && table->attrs[i].role == ATTR_COUNTER && !row->tts_isnull[i]))
			put_sum(&draft, (AttrNumber) (i + 1), DatumGetInt64(row->tts_values[i]));
		else if (!row->tts_isnull[i])
			put_column(&draft, (AttrNumber) (i + 1), row->tts_values[i]);
	}
	if (!draft.has_cell)
		put_marker(&draft);
	draft_finish(&draft);
}

/* The cells of a Put's map that win over those that are there. */
typedef struct MapPreview
{
	StoredRow old;
	int slot;
	int64 ts;
	MapBuilder *winners;
} MapPreview;

static void
preview_map_cell(Bytes qualifier, Value value, void *arg)
{
	MapPreview *preview = arg;
	Bytes found;
	Value old;

	scanner_map_seek(preview->old.scanner, preview->slot, preview->old.row, qualifier);
	if (scanner_map_next(preview->old.scanner, &found, &old) && bytes_equal(found, qualifier) &&
		loses_to(scanner_map_versions(preview->old.scanner), preview->ts))
		return;
	(void) mapcodec_add(preview->winners, qualifier, value);
}

static Datum
preview_column(const WideTable *table, StoredRow old, AttrNumber attnum, Datum before, Datum put, int64 ts)
{
	const WideAttr *attr = &table->attrs[attnum - 1];
	MapPreview preview = {old, attr->slot, ts, NULL};

	switch (attr->role)
	{
		case ATTR_CELL:
			return loses_to(scanner_newest_version(old.scanner, attr->slot, old.row), ts) ? before : put;
		case ATTR_COUNTER:
			return Int64GetDatum(counter_sum(table, old, attnum, DatumGetInt64(put)));
		case ATTR_TIMESTAMP:
			return TimestampTzGetDatum(Max(DatumGetTimestampTz(before), DatumGetTimestampTz(put)));
		case ATTR_MAP:
			preview.winners = mapcodec_begin();
			mapcodec_split(put, preview_map_cell, &preview);
			return DirectFunctionCall2(jsonb_concat, before, mapcodec_finish(preview.winners));
		default:
			return put;
	}
}

void
rowedit_preview_put(RowEditor *editor, StoredRow old, TupleTableSlot *row, TupleTableSlot *merged)
{
	const WideTable *table = editor->table;
	int64 ts = timestamp_of_row(table, row);

	tuple_read_row(table, old.scanner, old.row, merged);
	for (int i = 0; i < table->natts; i++)
	{
		if (row->tts_isnull[i])
			continue;
		merged->tts_values[i] =
			preview_column(table, old, (AttrNumber) (i + 1), merged->tts_values[i], row->tts_values[i], ts);
		merged->tts_isnull[i] = false;
	}
}

static bool
keeps_a_cell(const Draft *draft, const bool *changed)
{
	Scanner *scanner = draft->old.scanner;
	Bytes qualifier;
	Value value;

	for (int i = 0; i < draft->table->natts; i++)
	{
		const WideAttr *attr = &draft->table->attrs[i];

		if (changed[i])
			continue;
		if ((attr->role == ATTR_CELL || attr->role == ATTR_COUNTER) &&
			scanner_value(scanner, attr->slot, draft->old.row, &value))
			return true;
		if (attr->role != ATTR_MAP)
			continue;
		scanner_map_seek(scanner, attr->slot, draft->old.row, bytes_of("", 0));
		if (scanner_map_next(scanner, &qualifier, &value))
			return true;
	}
	return false;
}

static void
begin_update(Draft *draft, RowEditor *editor, Bytes key, StoredRow old, TupleTableSlot *row, const bool *changed)
{
	AttrNumber timestamp_attr = editor->table->timestamp_attr;
	bool stamped = timestamp_attr != InvalidAttrNumber && changed[timestamp_attr - 1];

	draft_begin(draft, editor, key, stamped ? timestamp_of_row(editor->table, row) : DEFAULT_TS);
	draft->old = old;
}

static bool
changes_key_form(const WideTable *table, const bool *changed)
{
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		if (table->keys[i].codec.lossy && changed[table->keys[i].attnum - 1])
			return true;
	}
	return false;
}

/* The marker keeps a row that has lost its last cell, and carries a timestamp or key form that no cell does. */
static void
replace_columns(Draft *draft, TupleTableSlot *row, const bool *changed)
{
	int length = draft->record->len;
	bool carries;

	for (int i = 0; i < draft->table->natts; i++)
	{
		if (changed[i])
			replace_column(draft, (AttrNumber) (i + 1), row->tts_values[i], row->tts_isnull[i]);
	}
	carries = draft->ts != DEFAULT_TS || changes_key_form(draft->table, changed);
	if (carries ? !draft->has_cell || draft->record->len == length : !draft->has_cell && !keeps_a_cell(draft, changed))
		put_marker(draft);
	put_key_forms(draft, row);
}

void
rowedit_update(RowEditor *editor, Bytes key, StoredRow old, TupleTableSlot *row, const bool *changed)
{
	Draft draft;

	begin_update(&draft, editor, key, old, row, changed);
	replace_columns(&draft, row, changed);
	draft_finish(&draft);
}

/* Oldest first. */
static void
put_versions(Draft *draft, const Bytes *qualifier, const VersionList *versions)
{
	for (int i = versions->count - 1; i >= 0; i--)
	{
		if (versions->items[i].deleted_at == NOT_DELETED)
			draft_add(draft, qualifier, EDIT_PUT, versions->items[i].value, versions->items[i].ts);
	}
}

static void
copy_column(Draft *draft, AttrNumber attnum)
{
	AttrRole role = draft->table->attrs[attnum - 1].role;
	Scanner *scanner = draft->old.scanner;

	if (role == ATTR_CELL || role == ATTR_COUNTER)
	{
		draft_select(draft, attnum);
		put_versions(draft, NULL, scanner_versions(scanner, draft->slot, draft->old.row));
	}
	else if (role == ATTR_MAP)
	{
		draft_select(draft, attnum);
		scanner_map_seek(scanner, draft->slot, draft->old.row, bytes_of("", 0));
		for (next_old_cell(draft); draft->more_old; next_old_cell(draft))
			put_versions(draft, &draft->old_qualifier, scanner_map_versions(scanner));
	}
}

bool
rowedit_move(RowEditor *editor, Bytes from, Bytes to, StoredRow old, TupleTableSlot *row, const bool *changed)
{
	const WideTable *table = editor->table;
	Draft draft;

	begin_update(&draft, editor, to, old, row, changed);
	draft.attnum = table->keys[0].attnum;
	draft.id = MARKER_COLUMN_ID;
	put_versions(&draft, NULL, scanner_versions(old.scanner, schema_marker_slot(table->schema), old.row));
	for (int i = 0; i < table->natts; i++)
		copy_column(&draft, (AttrNumber) (i + 1));
	draft.has_cell = false;
	replace_columns(&draft, row, changed);

	/* Only now, because this read moves the scanner of the old row. */
	rowwriter_lock(editor->writer, to, ROWLOCK_EXCLUSIVE, LockWaitBlock);
	if (rowwriter_exists(editor->writer, to))
		return false;
	draft_finish(&draft);
	rowedit_delete(editor, from);
	rowwriter_note_move(editor->writer, from, to);
	return true;
}

void
rowedit_delete(RowEditor *editor, Bytes key)
{
	Draft draft;

	draft_begin(&draft, editor, key, DEFAULT_TS);
	record_add(draft.record, MARKER_COLUMN_ID, NULL, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
	draft_finish(&draft);
}

void
rowedit_put_cell(RowEditor *editor, Bytes key, TupleTableSlot *row, AttrNumber attnum, const Bytes *qualifier,
				 Value value, int64 ts)
{
	const WideTable *table = editor->table;
	bool counter = table->attrs[attnum - 1].role == ATTR_COUNTER;
	Draft draft;

	rowwriter_lock(editor->writer, key, counter ? ROWLOCK_EXCLUSIVE : ROWLOCK_PUT, LockWaitBlock);
	if (editor->order != NULL)
	{
		putorder_note(editor->order, key, false);

		/* Additions leave no trace for that to find. */
		if (counter && rowwriter_fate(editor->writer, key) == ROW_WRITTEN_BY_OTHERS)
			rowwriter_refuse_stale_snapshot(false);
	}
	if (counter)
		hlog_note_counter(table->store, value.n);
	draft_begin(&draft, editor, key, ts);
	put_key_forms(&draft, row);
	draft_select(&draft, attnum);
	draft_add(&draft, qualifier, EDIT_PUT, value, DEFAULT_TS);
	draft_finish(&draft);
}

void
rowedit_delete_versions(RowEditor *editor, Bytes key, TupleTableSlot *row, AttrNumber attnum, const Bytes *qualifier,
						const VersionList *versions)
{
	Draft draft;

	draft_begin(&draft, editor, key, DEFAULT_TS);
	put_key_forms(&draft, row);
	draft_select(&draft, attnum);
	draft_add(&draft, qualifier, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
	put_versions(&draft, qualifier, versions);
	draft_finish(&draft);
}
