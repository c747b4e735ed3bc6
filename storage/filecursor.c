/*
 * filecursor.c
 *		Reads the stamps and columns of a StoreFile's blocks.
 */
#include "postgres.h"

#include "storage/filecursor.h"

/* Reading one row costs about as much as decoding this many. */
#define ROWS_PER_READ 16

/* Enough for a search and the row that it finds. */
#define MIN_SINGLE_READS 24

/* LevelDB's copy of a block above this size is not kept beside ours. */
#define LARGE_BLOCK_BYTES ((size_t) 256 * 1024)

#define PREFETCHED_TABLES 8
#define CACHE_LINE_BYTES 64

/* Makes "vector" all NULL. */
static void
null_vector(Vector *vector, int count)
{
	static int64 zeroes[VECTOR_MAX_ROWS];
	static bool nulls[VECTOR_MAX_ROWS];

	if (!nulls[0])
		memset(nulls, true, sizeof(nulls));
	*vector = (Vector){.count = count, .nulls = nulls, .ints = zeroes};
}

void
cursor_corrupt(const FileCursor *cursor, int table)
{
	filetable_corrupt(&cursor->file->tables[table].table, cursor->access.store,
					  psprintf("has a malformed block %d", cursor->tables[table].entry));
}

void
lazy_open(FileCursor *cursor, LazyVector *lazy, int table, Bytes section, int count)
{
	lazy->table = table;
	lazy->decoded = section.len == 0;
	lazy->reads_left = MIN_SINGLE_READS + count / ROWS_PER_READ;
	if (lazy->decoded)
		null_vector(&lazy->vector, count);
	else if (!vector_open(&lazy->reader, section, count))
		cursor_corrupt(cursor, table);
}

void
lazy_decode(FileCursor *cursor, LazyVector *lazy)
{
	if (lazy->decoded)
		return;
	if (lazy->buffer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cursor->access.context);

		lazy->buffer = vector_buffer_create();
		MemoryContextSwitchTo(caller);
	}
	if (!vector_decode(&lazy->reader, lazy->buffer, &lazy->vector))
		cursor_corrupt(cursor, lazy->table);
	lazy->decoded = true;
}

bool
lazy_read(FileCursor *cursor, LazyVector *lazy, int row, Value *value)
{
	bool isnull;

	if (--lazy->reads_left < 0)
	{
		lazy_decode(cursor, lazy);
		return vector_get(&lazy->vector, row, value);
	}
	if (!vector_read(&lazy->reader, row, value, &isnull, &lazy->scratch))
		cursor_corrupt(cursor, lazy->table);
	return !isnull;
}

void
lazy_edits(FileCursor *cursor, LazyVector *histories, int row, const Value *shown, int64 seq, int64 ts, EditList *edits)
{
	Value history;

	if (lazy_get(cursor, histories, row, &history))
	{
		if (history.data == NULL || !history_decode(bytes_of(history.data, history.n), seq, ts, shown, edits))
			cursor_corrupt(cursor, histories->table);
	}
	else if (shown != NULL)
		edits_append(edits, (Edit){.seq = seq, .ts = ts, .value = *shown, .kind = EDIT_PUT});
}

/* The buffers are set when they are first used, so a large struct need not be cleared. */
static void
lazy_init(LazyVector *lazy)
{
	lazy->serial = 0;
	lazy->buffer = NULL;
}

static LazyVector *
lazy_create(FileCursor *cursor)
{
	LazyVector *lazy = MemoryContextAlloc(cursor->access.context, sizeof(LazyVector));

	lazy_init(lazy);
	return lazy;
}

static void
close_file(void *arg)
{
	FileCursor *cursor = arg;

	for (int i = 0; i < cursor->tables_room; i++)
	{
		CursorTable *table = &cursor->tables[i];

		if (table->block != NULL)
			cachedblock_unpin(table->block);
		table->block = NULL;
		tablereader_release(&table->reader);
	}
	if (cursor->file != NULL)
		openfile_unpin(cursor->file);
	cursor->file = NULL;
	cursor->file_serial = 0;
}

FileCursor *
filecursor_create(Store *store, const Schema *schema, Snapshot snapshot, ReadCounters *counters)
{
	FileCursor *cursor = palloc0(offsetof(FileCursor, columns) + sizeof(CursorColumn *) * schema->ncolumns);

	cursor->access = (FileAccess){store, snapshot, CurrentMemoryContext};
	cursor->schema = schema;
	cursor->counters = counters;
	cursor->fill_cache = true;
	cursor->cleanup.func = close_file;
	cursor->cleanup.arg = cursor;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &cursor->cleanup);
	blockcache_trim();
	return cursor;
}

void
filecursor_set_caching(FileCursor *cursor, bool fill_cache)
{
	cursor->fill_cache = fill_cache;
}

static void
make_room_for_tables(FileCursor *cursor, int ntables)
{
	CursorTable *tables;

	if (ntables <= cursor->tables_room)
		return;
	tables = MemoryContextAllocZero(cursor->access.context, sizeof(CursorTable) * ntables);
	for (int i = 0; i < cursor->tables_room; i++)
		tables[i] = cursor->tables[i];
	cursor->tables = tables;
	cursor->tables_room = ntables;
}

static void __attribute__((noreturn)) layout_corrupt(const FileCursor *cursor, int64 file)
{
	store_corrupt(cursor->access.store, SHADOW_CHUNKS, file, "The file's columns are not those of the table.");
}

static const Directory *
switch_file(FileCursor *cursor, const FileInfo *file)
{
	const Directory *directory;

	close_file(cursor);
	make_room_for_tables(cursor, file->ntables);
	directory = openfile_pin(file, &cursor->access, &cursor->file);
	if (directory->nkeys != cursor->schema->nkeys || directory->salted != (cursor->schema->salt_buckets > 0))
		layout_corrupt(cursor, file->id);
	cursor->file_serial = ++cursor->last_serial;
	cursor->block = -1;
	return directory;
}

const BlockInfo *
filecursor_open(FileCursor *cursor, const FileInfo *file, int *nblocks)
{
	bool stays = cursor->file_serial != 0 && cursor->file->id == file->id;
	const Directory *directory = stays ? &cursor->file->directory : switch_file(cursor, file);

	*nblocks = directory->nblocks;
	return directory->blocks;
}

void
cursor_prefetch(const FileCursor *cursor)
{
	const OpenFile *file = cursor->file;

	for (int i = KEY_TABLE; i < Min(file->ntables, PREFETCHED_TABLES); i++)
	{
		const OpenTable *open = &file->tables[i];
		const CachedBlock *cached;

		if (open->homes == NULL || cursor->block >= open->table.entries ||
			(i == file->directory.filter_table && file->keys_found == FILTER_NOT_NEEDED))
			continue;
		cached = open->homes[cursor->block].block;
		if (cached == NULL)
			chunks_prefetch(&open->table.chunks, open->table.starts[cursor->block]);
		else
		{
			__builtin_prefetch(cached);
			__builtin_prefetch((const char *) cached + CACHE_LINE_BYTES);
		}
	}
}

void
filecursor_set_block(FileCursor *cursor, int block)
{
	if (block == cursor->block)
		return;
	Assert(block >= 0 && block < cursor->file->directory.nblocks);
	cursor->block = block;
	cursor->rows = cursor->file->directory.blocks[block].rows;
	cursor->block_serial = ++cursor->last_serial;
	cursor->searches = 0;
}

static CachedBlock *
read_block(FileCursor *cursor, OpenTable *open, CursorTable *held, const Family *family)
{
	BlockUse use = tablereader_follows(&held->reader, held->entry) ? USE_SCAN : USE_GET;
	Bytes entry = filetable_read(&open->table, &held->reader, &cursor->access, held->entry);
	CachedBlock *block = cachedblock_create(entry);

	if (block == NULL)
		cursor_corrupt(cursor, open->table.chunks.table);
	if (entry.len > LARGE_BLOCK_BYTES)
		tablereader_release(&held->reader);
	if (family->blockcache && (cursor->fill_cache || family->in_memory))
		blockcache_offer(block, &open->homes[held->entry], family->in_memory ? USE_IN_MEMORY : use);
	return block;
}

const CachedBlock *
cursor_load(FileCursor *cursor, int table, int entry, const Family *family)
{
	CursorTable *held = &cursor->tables[table];
	OpenTable *open;
	CachedBlock *cached;

	if (held->block != NULL)
	{
		if (held->entry == entry)
			return held->block;
		cachedblock_unpin(held->block);
		held->block = NULL;
	}
	open = openfile_table(cursor->file, &cursor->access, table);
	cached = entry < open->table.entries ? open->homes[entry].block : NULL;
	held->entry = entry;
	if (cached != NULL)
	{
		cached->pins++;
		cached->used |= cursor->fill_cache;
	}
	held->block = cached != NULL ? cached : read_block(cursor, open, held, family);
	if (table != cursor->file->directory.filter_table)
	{
		cursor->counters->blocks_read++;
		cursor->counters->cache_hits += cached != NULL;
		cursor->counters->cache_misses += cached == NULL;
	}
	return held->block;
}

static void
find_column(FileCursor *cursor, int slot, CursorColumn *column)
{
	const Directory *directory = &cursor->file->directory;
	const Column *wanted = &cursor->schema->columns[slot];

	column->index = slot < directory->nkeys ? slot : directory_find(directory, wanted->id, slot);
	if (column->index >= 0 && (directory->columns[column->index].pages_entry != 0) != (wanted->role == COLUMN_MAP))
		layout_corrupt(cursor, cursor->file->id);
	column->bounds = NULL;
	column->file_serial = cursor->file_serial;
}

CursorColumn *
cursor_column(FileCursor *cursor, int slot)
{
	CursorColumn *column = cursor->columns[slot];

	if (column == NULL)
	{
		cursor->columns[slot] = column = MemoryContextAlloc(cursor->access.context, sizeof(CursorColumn));
		column->file_serial = 0;
		column->histories = NULL;
		column->map = NULL;
		lazy_init(&column->values);
	}
	if (column->file_serial != cursor->file_serial)
		find_column(cursor, slot, column);
	return column;
}

/* Opens the column's values (which = 0) or its histories (1) in the current block. */
static void
open_column_section(FileCursor *cursor, int slot, int index, int which, LazyVector *lazy)
{
	const Schema *schema = cursor->schema;
	Bytes section = bytes_of("", 0);
	int table = KEY_TABLE;

	if (index >= 0)
	{
		const FileColumn *stored = &cursor->file->directory.columns[index];
		const Family *family = &schema->families[schema->columns[slot].family];

		table = stored->table;
		section = cachedblock_section(cursor_load(cursor, table, cursor->block, family), stored->section + which);
	}
	lazy_open(cursor, lazy, table, section, cursor->rows);
	lazy->serial = cursor->block_serial;
}

LazyVector *
cursor_open_values(FileCursor *cursor, int slot)
{
	CursorColumn *column = cursor_column(cursor, slot);

	open_column_section(cursor, slot, column->index, 0, &column->values);
	return &column->values;
}

int64
cursor_stamp_field(FileCursor *cursor, KeySection section, int row)
{
	LazyVector *lazy = cursor->stamps[section];

	if (lazy == NULL || lazy->serial != cursor->block_serial)
	{
		const CachedBlock *block = cursor_load(cursor, KEY_TABLE, cursor->block, &cursor->schema->families[0]);
		Bytes bytes = cachedblock_section(block, (int) section);

		if (bytes.len == 0)
			return 0;
		if (lazy == NULL)
			cursor->stamps[section] = lazy = lazy_create(cursor);
		lazy_open(cursor, lazy, KEY_TABLE, bytes, cursor->rows);
		lazy->serial = cursor->block_serial;
	}
	return lazy_get_int(cursor, lazy, row);
}

bool
filecursor_may_hold(FileCursor *cursor, Bytes key)
{
	int table = cursor->file->directory.filter_table;
	Bytes filter;

	cursor->in_get = true;
	if (table == 0 || cursor->file->keys_found == FILTER_NOT_NEEDED)
		return true;
	cursor_prefetch(cursor);
	filter = cachedblock_section(cursor_load(cursor, table, cursor->block, &cursor->schema->families[0]), 0);
	if (ldb_bloom_may_hold((LdbSlice){filter.data, filter.len}, filter_hash(key)))
		return true;
	cursor->in_get = false;
	cursor->file->keys_found = 0;
	cursor->counters->bloom_skips++;
	return false;
}

void
filecursor_stamp(FileCursor *cursor, int row, RowStamp *stamp)
{
	uint64 witness = cursor_stamp_field(cursor, KEY_WITNESS, row);

	stamp->seq = cursor_stamp_field(cursor, KEY_SEQ, row);
	stamp->ts = wrapping_add(stamp->seq, cursor_stamp_field(cursor, KEY_TS, row));
	stamp->last_seq = wrapping_add(stamp->seq, cursor_stamp_field(cursor, KEY_LAST_SEQ, row));
	stamp->witness = witness == 0 ? -1 : schema_slot_of(cursor->schema, witness - 1);
	if (witness != 0 && stamp->witness < 0)
		layout_corrupt(cursor, cursor->file->id);
}

const Vector *
filecursor_vector(FileCursor *cursor, int slot)
{
	LazyVector *values = cursor_values(cursor, slot);

	lazy_decode(cursor, values);
	return &values->vector;
}

bool
filecursor_value(FileCursor *cursor, int slot, int row, Value *value)
{
	return lazy_get(cursor, cursor_values(cursor, slot), row, value);
}

void
filecursor_bounds(FileCursor *cursor, int slot, Bounds *bounds, int64 *min_age)
{
	static const ColumnBounds absent = {.bounds.kind = BOUNDS_NONE, .min_age = PG_INT64_MAX};
	CursorColumn *column = cursor_column(cursor, slot);
	const ColumnBounds *found = &absent;

	if (column->index >= 0)
	{
		if (column->bounds == NULL)
			column->bounds = openfile_bounds(cursor->file, &cursor->access, column->index);
		found = &column->bounds[cursor->block];
	}
	*bounds = found->bounds;
	if (min_age != NULL)
		*min_age = found->min_age;
}

void
filecursor_edits(FileCursor *cursor, int slot, int row, const RowStamp *stamp, EditList *edits)
{
	Value shown;
	bool has_shown = filecursor_value(cursor, slot, row, &shown);
	CursorColumn *column = cursor->columns[slot];

	if (column->histories == NULL)
		column->histories = lazy_create(cursor);
	if (column->histories->serial != cursor->block_serial)
		open_column_section(cursor, slot, column->index, 1, column->histories);
	lazy_edits(cursor, column->histories, row, has_shown ? &shown : NULL, stamp->seq, stamp->ts, edits);
}
