/*
 * filewriter_rows.c
 *		Places rows and their cells in a FileWriter's column buffers.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/filewriter.h"
#include "storage/record.h"
#include "storage/rowkey.h"

/* A page is this many times as large as its last qualifier, which the list of pages repeats. */
#define PAGE_TO_QUALIFIER 16

/* What a map's cell costs beside its qualifier and its value. */
#define MAP_CELL_BYTES 2

/* A value's unencoded size: an integer counts for the bytes that it needs. */
static inline int64
value_size(Value value)
{
	return value.data != NULL ? value.n + 1 : pg_leftmost_one_pos64(zigzag(value.n) | 1) / 8 + 1;
}

static inline Bytes
keep_bytes(Arena *arena, Bytes bytes)
{
	return bytes_of(memcpy(arena_alloc(arena, bytes.len), bytes.data, bytes.len), bytes.len);
}

static Value
keep_value(Arena *arena, Value value)
{
	if (value.data != NULL)
		value.data = keep_bytes(arena, bytes_of(value.data, value.n)).data;
	return value;
}

static inline int64
age_of(const FileWriter *writer, int64 ts)
{
	return writer->schema->ttl_slot >= 0 ? writer->clock.event_time : ts;
}

/* For sections in which NULL stands for 0, so that one of zeroes is not stored. */
static inline void
set_stamp(FileWriter *writer, SectionBuffer *section, int row, int64 n)
{
	if (unlikely(!section->used))
	{
		if (n == 0)
			return;
		for (int earlier = 0; earlier < row; earlier++)
			section_set(writer, section, earlier, value_of_int(0));
	}
	section_set(writer, section, row, value_of_int(n));
}

static inline void
end_file_at_split(FileWriter *writer, Bytes key)
{
	while (writer->nsplits > 0 && bytes_compare(key, writer->splits[0]) >= 0)
	{
		writer_end_file(writer);
		writer->splits++;
		writer->nsplits--;
	}
}

/* "key" is in the arena. */
static inline void
take_key(FileWriter *writer, Bytes key)
{
	const Schema *schema = writer->schema;
	char *scratch = arena_alloc(&writer->arena, key.len);

	writer->key = key;
	if (rowkey_decode(schema, key, writer->parts, writer->null_parts, scratch) != schema->nkeys)
		store_corrupt(writer->target.store, SHADOW_HLOG, 0, "A write has a malformed rowkey.");
	if (schema->ttl_slot >= 0)
		writer->clock.event_time = writer->parts[schema->ttl_slot].n;
}

/* A large row gets a block of its own, so that reads of its neighbours need not load it. */
static inline void
make_way_for(FileWriter *writer, int64 row_bytes)
{
	if (unlikely(row_bytes >= writer->large_row))
		writer_end_block(writer);
}

static inline void
place_value(FileWriter *writer, ColumnBuffer *buffer, Value value)
{
	section_set(writer, &buffer->values, writer->rows, value);
	buffer->table->bytes += value_size(value);
}

/* Completes the row whose cells have been placed.  "witness" is NULL for a dead row. */
static inline void
place_key(FileWriter *writer, int64 seq, int64 ts, int64 last_seq, const Column *witness)
{
	int row = writer->rows;

	for (int part = 0; part < writer->schema->nkeys; part++)
	{
		if (!writer->null_parts[part])
			section_set(writer, &writer->columns[part].values, row, writer->parts[part]);
	}
	if (writer->layout.salted)
		set_stamp(writer, &writer->stamps[KEY_SALT], row, (uint8) writer->key.data[0]);
	set_stamp(writer, &writer->stamps[KEY_SEQ], row, seq);
	set_stamp(writer, &writer->stamps[KEY_TS], row, wrapping_sub(ts, seq));
	set_stamp(writer, &writer->stamps[KEY_LAST_SEQ], row, wrapping_sub(last_seq, seq));
	set_stamp(writer, &writer->stamps[KEY_WITNESS], row, witness != NULL ? (int64) witness->id + 1 : 0);
	if (row == 0)
		writer->block_first_key = writer->key;
	writer->block_last_key = writer->key;
	writer->key_hashes[row] = filter_hash(writer->key);
	writer->ages[row] = age_of(writer, ts);
	writer->tables[KEY_TABLE].bytes += (int64) writer->key.len;
	writer->dead_rows += witness == NULL;
	writer->rows++;
	writer_check_room(writer);
}

/*
 * Lists a plain record's cells in writer->cells and returns how many there are,
 * or 0 if it is not plain.
 */
static inline int
read_plain_cells(FileWriter *writer, RecordReader *reader, int64 *ts, const Column **witness)
{
	uint64 record = ++writer->record_count;
	RecordEdit found;
	int count = 0;

	while (record_next(reader, &found))
	{
		int slot = schema_slot_of(writer->schema, found.column_id);
		ColumnBuffer *buffer = &writer->columns[Max(slot, 0)];

		if (count == 0)
			*ts = found.edit.ts;
		if (slot < 0 || found.qualified || found.edit.kind != EDIT_PUT || found.edit.ts != *ts || buffer->map != NULL ||
			buffer->last_record == record)
			return 0;
		buffer->last_record = record;
		if (*witness == NULL && buffer->column->role != COLUMN_PASSIVE)
			*witness = buffer->column;
		writer->cells[count].buffer = buffer;
		writer->cells[count++].shown.value = buffer->column->dropped ? value_of_int(0) : found.edit.value;
	}
	return reader->in.failed || *witness == NULL ? 0 : count;
}

bool
filewriter_add_plain_record(FileWriter *writer, Bytes record, int64 seq)
{
	const Column *witness = NULL;
	RecordReader reader;
	const char *copy;
	int64 ts = seq;
	int64 age;
	int count;

	record_open(&reader, record, seq);
	count = read_plain_cells(writer, &reader, &ts, &witness);
	if (count == 0)
		return false;
	end_file_at_split(writer, reader.key);
	make_way_for(writer, (int64) record.len);

	/* One copy serves the key and all the values. */
	copy = keep_bytes(&writer->arena, record).data;
	take_key(writer, bytes_of(copy + (reader.key.data - record.data), reader.key.len));
	for (int i = 0; i < count; i++)
	{
		Value value = writer->cells[i].shown.value;

		if (value.data != NULL)
			value.data = copy + (value.data - record.data);
		place_value(writer, writer->cells[i].buffer, value);
	}
	age = age_of(writer, ts);
	stats_merge(&writer->block_edits, &(EditStats){{seq, seq}, age, age, ts, 0});
	place_key(writer, seq, ts, seq, witness);
	return true;
}

void
filewriter_begin_row(FileWriter *writer, Bytes key)
{
	end_file_at_split(writer, key);
	take_key(writer, keep_bytes(&writer->arena, key));
	writer->row_edits = NO_EDITS;
	writer->row_bytes = 0;
	writer->row_has_cells = false;
	writer->ncells = 0;
	writer->edits.count = 0;
	writer->map_witness.has_shown = false;
}

static void
find_shown(FileWriter *writer, const Edit *edits, int nedits, PendingCell *cell)
{
	if (nedits == 1 && edits[0].kind == EDIT_PUT)
	{
		cell->has_shown = true;
		cell->shown = edits[0];
		return;
	}
	writer->versions.count = 0;
	cell_resolve(cell->buffer->column, edits, nedits, &writer->clock, &writer->versions);
	cell->has_shown = writer->versions.count > 0;
	if (cell->has_shown)
	{
		const CellVersion *newest = &writer->versions.items[0];

		cell->shown = (Edit){.seq = newest->seq, .ts = newest->ts, .value = newest->value, .kind = EDIT_PUT};
	}
}

static void
note_edit(FileWriter *writer, const Edit *edit)
{
	EditStats stats = NO_EDITS;

	stats.seqs = (SeqRange){edit->seq, edit->seq};
	stats.max_ts = edit->ts;
	if (edit->kind == EDIT_DELETE)
		stats.deletes = 1;
	else
		stats.min_age = stats.max_age = age_of(writer, edit->ts);
	stats_merge(&writer->row_edits, &stats);
}

/* Appends the edits that are stored to writer->edits.  Their values are still the caller's. */
static void
take_cell(FileWriter *writer, const Edit *edits, int nedits, PendingCell *cell)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	bool dropped = cell->buffer->column->dropped;

	find_shown(writer, edits, nedits, cell);
	if (dropped)
		cell->shown.value = value_of_int(0);
	cell->first_edit = writer->edits.count;
	for (int i = 0; i < nedits; i++)
	{
		Edit edit = edits[i];

		if (edit.kind == EDIT_ROW_DELETE)
			continue;
		if (dropped)
			edit.value = value_of_int(0);
		note_edit(writer, &edit);
		edits_append(&writer->edits, edit);
	}
	cell->nedits = writer->edits.count - cell->first_edit;
	MemoryContextSwitchTo(caller);
}

/* Sets the cell's history, in the arena, unless its shown value and the base say it all. */
static bool
history_of(FileWriter *writer, const PendingCell *cell, const Edit *base, Arena *arena, Value *history)
{
	const Edit *edits = &writer->edits.items[cell->first_edit];

	if (cell->nedits == 1 && cell->has_shown && edits[0].kind == EDIT_PUT && edits[0].seq == base->seq &&
		edits[0].ts == base->ts)
		return false;
	writer->history.len = 0;
	history_encode(&writer->history, edits, cell->nedits, base->seq, base->ts,
				   cell->has_shown ? &cell->shown.value : NULL);
	*history = keep_value(arena, value_of_bytes(writer->history.data, writer->history.len));
	return true;
}

static void
note_shown_in_map(FileWriter *writer, const PendingCell *cell)
{
	MapBuffer *map = cell->buffer->map;
	int64 age = age_of(writer, cell->shown.ts);

	map->row_min_age = map->row_shows ? Min(map->row_min_age, age) : age;
	map->row_shows = true;

	/* The newest cell is the last to expire. */
	if (!writer->map_witness.has_shown || cell->shown.ts > writer->map_witness.shown.ts)
		writer->map_witness = *cell;
}

static void
place_map_cell(FileWriter *writer, const PendingCell *cell, Bytes qualifier)
{
	TableBuffer *table = cell->buffer->table;
	MapBuffer *map = cell->buffer->map;
	SectionBuffer *sections = map->sections;
	const Edit *base = cell->has_shown ? &cell->shown : &writer->edits.items[cell->first_edit];
	Value history;
	bool has_history;
	int at;

	if (map->cells > 0 && cell->has_shown && value_size(cell->shown.value) >= writer->large_row)
		writer_end_page(writer, cell->buffer);
	at = map->cells++;
	has_history = history_of(writer, cell, base, &map->arena, &history);
	section_set(writer, &sections[MAP_ROW], at, value_of_int(writer->file.rows + writer->rows));
	section_set(writer, &sections[MAP_QUALIFIER], at,
				keep_value(&map->arena, value_of_bytes(qualifier.data, qualifier.len)));
	set_stamp(writer, &sections[MAP_SEQ], at, base->seq);
	set_stamp(writer, &sections[MAP_TS], at, wrapping_sub(base->ts, base->seq));
	table->bytes += MAP_CELL_BYTES + (int64) qualifier.len;
	if (cell->has_shown)
	{
		section_set(writer, &sections[MAP_VALUE], at, keep_value(&map->arena, cell->shown.value));
		table->bytes += value_size(cell->shown.value);
		note_shown_in_map(writer, cell);
	}
	if (has_history)
	{
		section_set(writer, &sections[MAP_HISTORY], at, history);
		table->bytes += history.n;
	}
	if (map->cells == writer->max_rows || table->bytes >= Max(table->limit, (int64) qualifier.len * PAGE_TO_QUALIFIER))
		writer_end_page(writer, cell->buffer);
}

/* Moves the cell's values into the arena, each once. */
static void
keep_cell(FileWriter *writer, PendingCell *cell)
{
	const char *given = cell->has_shown ? cell->shown.value.data : NULL;

	if (given != NULL)
		cell->shown.value = keep_value(&writer->arena, cell->shown.value);
	for (int i = 0; i < cell->nedits; i++)
	{
		Value *value = &writer->edits.items[cell->first_edit + i].value;
		bool is_shown = given != NULL && value->data == given && value->n == cell->shown.value.n;

		*value = is_shown ? cell->shown.value : keep_value(&writer->arena, *value);
		writer->row_bytes += value_size(*value);
	}
}

void
filewriter_add_cell(FileWriter *writer, int slot, Bytes qualifier, const Edit *edits, int nedits)
{
	PendingCell cell = {.buffer = &writer->columns[slot]};

	take_cell(writer, edits, nedits, &cell);
	if (cell.nedits == 0)
		return;
	writer->row_has_cells |= cell.buffer->column->role != COLUMN_PASSIVE;
	if (cell.buffer->map != NULL)
	{
		place_map_cell(writer, &cell, qualifier);
		writer->edits.count = cell.first_edit;
		return;
	}
	if (writer->ncells == writer->schema->ncolumns)
		elog(ERROR, "a row was given two cells of one column");
	keep_cell(writer, &cell);
	writer->cells[writer->ncells++] = cell;
}

/* The shown cell whose stamp and timestamp most others share, so that they need no history; or NULL. */
static const PendingCell *
choose_witness(const FileWriter *writer)
{
	const PendingCell *leader = writer->map_witness.has_shown ? &writer->map_witness : NULL;
	int lead = 0;

	for (int i = 0; i < writer->ncells; i++)
	{
		const PendingCell *cell = &writer->cells[i];

		if (!cell->has_shown || cell->buffer->column->role == COLUMN_PASSIVE)
			continue;
		if (lead == 0)
			leader = cell;
		lead += cell->shown.seq == leader->shown.seq && cell->shown.ts == leader->shown.ts ? 1 : -1;
	}
	return leader;
}

static void
place_cell(FileWriter *writer, const PendingCell *cell, const Edit *base)
{
	ColumnBuffer *buffer = cell->buffer;
	Value history;

	if (cell->has_shown)
		place_value(writer, buffer, cell->shown.value);
	if (!history_of(writer, cell, base, &writer->arena, &history))
		return;
	section_set(writer, &buffer->histories, writer->rows, history);
	buffer->table->bytes += history.n;
	if (cell->has_shown)
		buffer->block.min_age = Min(buffer->block.min_age, age_of(writer, cell->shown.ts));
}

static void
count_row_in_maps(FileWriter *writer)
{
	for (int i = 0; i < writer->nmaps; i++)
	{
		ColumnBuffer *buffer = writer->maps[i];

		if (!buffer->map->row_shows)
			continue;
		buffer->block.bounds.present++;
		buffer->block.min_age = Min(buffer->block.min_age, buffer->map->row_min_age);
		buffer->map->row_shows = false;
	}
}

void
filewriter_end_row(FileWriter *writer, int64 last_seq, bool is_whole)
{
	const PendingCell *witness = choose_witness(writer);
	Edit base = witness != NULL ? witness->shown : (Edit){.seq = last_seq, .ts = last_seq};

	if (!writer->row_has_cells && (is_whole || writer->ncells == 0))
	{
		writer_check_room(writer);
		return;
	}
	make_way_for(writer, writer->row_bytes);
	for (int i = 0; i < writer->ncells; i++)
		place_cell(writer, &writer->cells[i], &base);
	count_row_in_maps(writer);
	writer->row_edits.seqs.high = Max(writer->row_edits.seqs.high, last_seq);
	stats_merge(&writer->block_edits, &writer->row_edits);
	place_key(writer, base.seq, base.ts, last_seq, witness != NULL ? witness->buffer->column : NULL);
}
