/*
 * filewriter.c
 *		Turns column buffers into blocks, and blocks into StoreFiles.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/filewriter.h"
#include "storage/hlog.h"
#include "utils/memutils.h"

/* A file ends with the block that reaches one of these. */
#define FILE_ROWS (INT64CONST(256) * 1024)
#define FILE_BYTES (INT64CONST(32) * 1024 * 1024)
#define FILE_BLOCKS 8192

/* Bounds on memory, whatever the number of columns and families and their block sizes. */
#define BUFFERED_VALUES (512 * 1024)
#define BUFFERED_BYTES (INT64CONST(32) * 1024 * 1024)
#define BURST_BYTES (4 * 1024 * 1024)
#define MAX_TABLE_BURST (256 * 1024)

/* A family's block size is for this many columns; a wider one would get too few rows to encode well. */
#define COLUMNS_PER_BLOCKSIZE 32

#define LARGE_ROW_BLOCKS 4
#define ARENA_STEP ((size_t) 32 * 1024)

static void
arena_init(Arena *arena)
{
	*arena = (Arena){.context = AllocSetContextCreate(CurrentMemoryContext, "widecol block", ALLOCSET_SMALL_SIZES)};
}

static void
arena_reset(Arena *arena)
{
	MemoryContextReset(arena->context);
	*arena = (Arena){.context = arena->context};
}

char *
arena_grow(Arena *arena, size_t len)
{
	arena->left = Max(len + 1, ARENA_STEP);
	arena->at = MemoryContextAlloc(arena->context, arena->left);
	arena->total += arena->left;
	return arena->at;
}

void
section_start(FileWriter *writer, SectionBuffer *section)
{
	if (section->values == NULL)
	{
		section->nulls = MemoryContextAlloc(writer->context, writer->max_rows);
		section->values = MemoryContextAllocZero(writer->context, sizeof(Value) * writer->max_rows);
	}
	memset(section->nulls, true, writer->max_rows);
	section->used = true;
}

static int
add_table(FileWriter *writer, const Family *family)
{
	int number = writer->ntables++;

	if (number >= MAX_FILE_TABLES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("table has too many families and maps")));
	writer->tables[number] = (TableBuffer){
		.out = {.number = number, .compress = family->compress}, .family = family, .limit = family->blocksize};
	return number;
}

static bool
wants_filters(const Schema *schema)
{
	for (int i = 1; i < schema->nfamilies; i++)
	{
		if (schema->families[i].bloom)
			return true;
	}
	return schema->nfamilies == 1 && schema->families[0].bloom;
}

static void
lay_out_map(FileWriter *writer, ColumnBuffer *buffer, FileColumn *stored)
{
	stored->table = add_table(writer, &writer->schema->families[buffer->column->family]);
	stored->pages_entry = 1 + writer->schema->ncolumns + writer->nmaps;
	writer->maps[writer->nmaps++] = buffer;
	buffer->map = palloc0(sizeof(MapBuffer));
	arena_init(&buffer->map->arena);
	initStringInfo(&buffer->map->pages);
}

static void
lay_out_cell(FileWriter *writer, int slot, int *family_tables, FileColumn *stored)
{
	int family = writer->schema->columns[slot].family;
	TableBuffer *table;

	if (family_tables[family] == 0)
		family_tables[family] = add_table(writer, &writer->schema->families[family]);
	stored->table = family_tables[family];
	table = &writer->tables[stored->table];
	stored->section = (stored->table == KEY_TABLE ? KEY_SECTIONS : 0) + table->nslots * COLUMN_SECTIONS;
	if (table->slots == NULL)
		table->slots = palloc(sizeof(int) * (writer->schema->ncolumns - slot));
	table->slots[table->nslots++] = slot;
}

static void
lay_out_columns(FileWriter *writer)
{
	const Schema *schema = writer->schema;
	int *family_tables = palloc0(sizeof(int) * schema->nfamilies);

	writer->layout = (Directory){.nkeys = schema->nkeys,
								 .salted = schema->salt_buckets > 0,
								 .ncolumns = schema->ncolumns,
								 .columns = palloc0(sizeof(FileColumn) * schema->ncolumns)};
	add_table(writer, &schema->families[0]);
	family_tables[0] = add_table(writer, &schema->families[0]);
	if (wants_filters(schema))
	{
		writer->layout.filter_table = add_table(writer, &schema->families[0]);
		writer->tables[writer->layout.filter_table].out.compress = false;
	}
	for (int slot = 0; slot < schema->ncolumns; slot++)
	{
		ColumnBuffer *buffer = &writer->columns[slot];
		FileColumn *stored = &writer->layout.columns[slot];

		buffer->column = &schema->columns[slot];
		buffer->block.min_age = PG_INT64_MAX;
		initStringInfo(&buffer->bounds);
		stored->id = slot < schema->nkeys ? 0 : buffer->column->id;
		if (buffer->column->role == COLUMN_MAP)
			lay_out_map(writer, buffer, stored);
		else
			lay_out_cell(writer, slot, family_tables, stored);
		buffer->table = &writer->tables[stored->table];
	}
}

static void
choose_limits(FileWriter *writer)
{
	int sections = writer->schema->ncolumns + writer->nmaps * MAP_SECTIONS;

	writer->max_rows = Max(1, Min(VECTOR_MAX_ROWS, BUFFERED_VALUES / sections));
	writer->target.burst = Min(BURST_BYTES / writer->ntables, MAX_TABLE_BURST);
	for (int i = 0; i < writer->ntables; i++)
	{
		TableBuffer *table = &writer->tables[i];

		table->limit = table->limit * Max(table->nslots, COLUMNS_PER_BLOCKSIZE) / COLUMNS_PER_BLOCKSIZE;
		writer->large_row = Max(writer->large_row, table->limit * LARGE_ROW_BLOCKS);
	}
	for (int i = 0; i < writer->nmaps; i++)
		writer->maps[i]->table->limit = Min(writer->maps[i]->table->limit, BUFFERED_BYTES / writer->nmaps);
}

static void
release_tables(void *arg)
{
	FileWriter *writer = arg;

	for (int i = 0; i < writer->ntables; i++)
		tablewriter_release(&writer->tables[i].out);
}

static void
reset_file(FileWriter *writer)
{
	writer->target.id = 0;
	writer->file = (FileInfo){0};
	writer->file_edits = NO_EDITS;
	writer->nblocks = 0;
	writer->last_block = (BlockInfo){0};
	resetStringInfo(&writer->directory);
	directory_encode_layout(&writer->directory, &writer->layout);
}

static void
copy_splits(FileWriter *writer, const Bytes *splits, int nsplits)
{
	Bytes *copies = palloc(sizeof(Bytes) * nsplits);

	for (int i = 0; i < nsplits; i++)
		copies[i] = bytes_copy(splits[i]);
	writer->splits = copies;
	writer->nsplits = nsplits;
}

FileWriter *
filewriter_begin(Store *store, const Bytes *splits, int nsplits, CommandId cid)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol file writer", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FileWriter *writer = palloc0(sizeof(FileWriter));
	int ncolumns = store->schema->ncolumns;

	writer->context = context;
	writer->result_context = caller;
	writer->schema = store->schema;
	writer->target = (FileTarget){.store = store, .cid = cid};
	writer->cleanup = (MemoryContextCallback){.func = release_tables, .arg = writer};
	MemoryContextRegisterResetCallback(context, &writer->cleanup);
	copy_splits(writer, splits, nsplits);

	/* Each column adds at most one table to the directory and the filters. */
	writer->tables = palloc(sizeof(TableBuffer) * (ncolumns + 2));
	writer->columns = palloc0(sizeof(ColumnBuffer) * ncolumns);
	writer->maps = palloc(sizeof(ColumnBuffer *) * ncolumns);
	writer->cells = palloc(sizeof(PendingCell) * ncolumns);
	writer->parts = palloc(sizeof(Value) * store->schema->nkeys);
	writer->null_parts = palloc(sizeof(bool) * store->schema->nkeys);
	lay_out_columns(writer);
	choose_limits(writer);

	writer->key_hashes = palloc(sizeof(uint32) * writer->max_rows);
	writer->ages = palloc(sizeof(int64) * writer->max_rows);
	writer->block_edits = NO_EDITS;
	writer->clock = (CellClock){BEFORE_ALL_EXPIRY, AS_OF_NEWEST, NO_EVENT_TIME};
	writer->encoder = vector_encoder_create();
	arena_init(&writer->arena);
	sections_init(&writer->sections);
	initStringInfo(&writer->directory);
	initStringInfo(&writer->first_key);
	initStringInfo(&writer->last_key);
	initStringInfo(&writer->history);
	reset_file(writer);
	MemoryContextSwitchTo(caller);
	return writer;
}

static void
add_entry(FileWriter *writer, TableBuffer *table, Bytes entry)
{
	CHECK_FOR_INTERRUPTS();
	if (writer->target.id == 0)
		writer->target.id = hlog_next_stamp(writer->target.store);
	writer->file.bytes += tablewriter_add(&table->out, &writer->target, entry);
	table->bytes = 0;
}

/* Empties the buffer.  "bounds" is left alone if it held nothing. */
static void
encode_section(FileWriter *writer, SectionBuffer *section, int count, ValueHint hint, bool plain, Bounds *bounds)
{
	if (section->used)
	{
		const bool *nulls = memchr(section->nulls, true, count) != NULL ? section->nulls : NULL;

		vector_encode(writer->encoder, section->values, nulls, count, hint, plain, &writer->sections.bytes, bounds);
	}
	section->used = false;
	sections_end_one(&writer->sections);
}

void
writer_end_page(FileWriter *writer, ColumnBuffer *buffer)
{
	MapBuffer *map = buffer->map;
	const Value *rows = map->sections[MAP_ROW].values;
	Value last = map->sections[MAP_QUALIFIER].values[map->cells - 1];
	MapPage page = {map->cells, (int32) rows[0].n, (int32) rows[map->cells - 1].n, bytes_of(last.data, last.n)};
	int before = map->pages.len;

	map_page_encode(&map->pages, &page);
	writer->file.bytes += map->pages.len - before;
	for (int i = 0; i < MAP_SECTIONS; i++)
	{
		bool plain = !buffer->table->family->encode && (i == MAP_QUALIFIER || i == MAP_VALUE);

		encode_section(writer, &map->sections[i], map->cells, HINT_NONE, plain, NULL);
	}
	add_entry(writer, buffer->table, sections_finish(&writer->sections));
	map->cells = 0;
	arena_reset(&map->arena);
}

/* The lowest age among the values that have their row's timestamp. */
static int64
plain_min_age(const FileWriter *writer, const ColumnBuffer *buffer)
{
	const bool *nulls = buffer->values.nulls;
	const bool *no_history = buffer->histories.used ? buffer->histories.nulls : NULL;
	int64 min_age = PG_INT64_MAX;

	if (!buffer->values.used || buffer->column->role == COLUMN_KEY)
		return min_age;
	if (writer->block_edits.min_age == writer->block_edits.max_age)
		return writer->block_edits.min_age;
	for (int row = 0; row < writer->rows; row++)
	{
		if (!nulls[row] && (no_history == NULL || no_history[row]))
			min_age = Min(min_age, writer->ages[row]);
	}
	return min_age;
}

static void
write_columns(FileWriter *writer, TableBuffer *table)
{
	for (int i = 0; i < table->nslots; i++)
	{
		ColumnBuffer *buffer = &writer->columns[table->slots[i]];
		int64 min_age = plain_min_age(writer, buffer);

		buffer->block.min_age = Min(buffer->block.min_age, min_age);
		encode_section(writer, &buffer->values, writer->rows, buffer->column->hint, !table->family->encode,
					   &buffer->block.bounds);
		encode_section(writer, &buffer->histories, writer->rows, HINT_NONE, false, NULL);
	}
	add_entry(writer, table, sections_finish(&writer->sections));
}

static void
write_filter(FileWriter *writer)
{
	StringInfo out = &writer->sections.bytes;
	size_t len = ldb_bloom_create(writer->key_hashes, writer->rows, buffer_reserve(out, ldb_bloom_room(writer->rows)));

	if (len == 0)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	out->len += (int) len;
	sections_end_one(&writer->sections);
	add_entry(writer, &writer->tables[writer->layout.filter_table], sections_finish(&writer->sections));
}

static void
remember_key(StringInfo kept, Bytes key)
{
	kept->len = 0;
	put_raw(kept, key);
}

/* Adds the block to the directory, and each column's bounds to that column's. */
static void
describe_block(FileWriter *writer)
{
	int before = writer->directory.len;
	BlockInfo block = {.last_key = writer->block_last_key,
					   .rows = writer->rows,
					   .dead_rows = writer->dead_rows,
					   .min_age = PG_INT64_MAX,
					   .max_age = writer->block_edits.max_age,
					   .max_ts = writer->block_edits.max_ts};

	for (int slot = 0; slot < writer->schema->ncolumns; slot++)
	{
		if (writer->columns[slot].column->role != COLUMN_PASSIVE)
			block.min_age = Min(block.min_age, writer->columns[slot].block.min_age);
	}
	directory_encode_block(&writer->directory, &block, &writer->last_block);
	writer->file.bytes += writer->directory.len - before;
	writer->last_block = block;
	for (int slot = 0; slot < writer->schema->ncolumns; slot++)
	{
		ColumnBuffer *buffer = &writer->columns[slot];

		before = buffer->bounds.len;
		if (buffer->column->role == COLUMN_KEY)
			buffer->block.min_age = block.min_age;
		bounds_encode(&buffer->bounds, &buffer->block, &block);
		writer->file.bytes += buffer->bounds.len - before;
		buffer->block = (ColumnBounds){.bounds.kind = BOUNDS_NONE, .min_age = PG_INT64_MAX};
	}
}

void
writer_end_block(FileWriter *writer)
{
	if (writer->rows == 0)
		return;
	for (int i = 0; i < KEY_SECTIONS; i++)
		encode_section(writer, &writer->stamps[i], writer->rows, HINT_NONE, false, NULL);
	for (int i = KEY_TABLE; i < writer->ntables; i++)
	{
		if (writer->tables[i].nslots > 0)
			write_columns(writer, &writer->tables[i]);
	}
	if (writer->layout.filter_table != 0)
		write_filter(writer);
	describe_block(writer);

	if (writer->nblocks++ == 0)
		remember_key(&writer->first_key, writer->block_first_key);
	remember_key(&writer->last_key, writer->block_last_key);
	writer->file.rows += writer->rows;
	writer->file.dead_rows += writer->dead_rows;
	stats_merge(&writer->file_edits, &writer->block_edits);
	writer->rows = writer->dead_rows = 0;
	writer->block_edits = NO_EDITS;
}

static void
add_directory_entry(FileWriter *writer, StringInfo entry)
{
	add_entry(writer, &writer->tables[DIRECTORY_TABLE], bytes_of(entry->data, entry->len));
	resetStringInfo(entry);
}

static void
write_directory(FileWriter *writer)
{
	add_directory_entry(writer, &writer->directory);
	for (int slot = 0; slot < writer->schema->ncolumns; slot++)
		add_directory_entry(writer, &writer->columns[slot].bounds);
	for (int i = 0; i < writer->nmaps; i++)
		add_directory_entry(writer, &writer->maps[i]->map->pages);
}

/* Finishes the tables and adds the file's FileInfo to the result. */
static void
list_file(FileWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->result_context);
	FileInfo *info = palloc(sizeof(FileInfo));
	TableInfo *tables = palloc(sizeof(TableInfo) * writer->ntables);

	if (writer->run == 0)
		writer->run = writer->target.id;
	*info = (FileInfo){.id = writer->target.id,
					   .run = writer->run,
					   .first_key = bytes_copy(bytes_of(writer->first_key.data, writer->first_key.len)),
					   .last_key = bytes_copy(bytes_of(writer->last_key.data, writer->last_key.len)),
					   .rows = writer->file.rows,
					   .dead_rows = writer->file.dead_rows,
					   .deletes = writer->file_edits.deletes,
					   .seqs = writer->file_edits.seqs,
					   .min_age = writer->file_edits.min_age,
					   .max_age = writer->file_edits.max_age,
					   .ntables = writer->ntables,
					   .tables = tables};
	for (int i = 0; i < writer->ntables; i++)
		tables[i].family = pstrdup(writer->tables[i].family->name);
	writer->files = lappend(writer->files, info);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < writer->ntables; i++)
	{
		tablewriter_finish(&writer->tables[i].out, &writer->target, &tables[i]);
		info->bytes += tables[i].bytes;
	}
}

void
writer_end_file(FileWriter *writer)
{
	writer_end_block(writer);
	arena_reset(&writer->arena);
	if (writer->nblocks == 0)
		return;
	for (int i = 0; i < writer->nmaps; i++)
	{
		if (writer->maps[i]->map->cells > 0)
			writer_end_page(writer, writer->maps[i]);
	}
	write_directory(writer);
	list_file(writer);
	reset_file(writer);
}

static bool
block_is_full(const FileWriter *writer)
{
	bool full = writer->rows == writer->max_rows || writer->arena.total >= BUFFERED_BYTES;

	for (int i = KEY_TABLE; i < writer->ntables; i++)
		full |= writer->tables[i].nslots > 0 && writer->tables[i].bytes >= writer->tables[i].limit;
	return full;
}

void
writer_check_room(FileWriter *writer)
{
	if (block_is_full(writer))
	{
		writer_end_block(writer);
		arena_reset(&writer->arena);
	}
	if (writer->file.rows >= FILE_ROWS || writer->file.bytes >= FILE_BYTES || writer->nblocks >= FILE_BLOCKS)
		writer_end_file(writer);
}

List *
filewriter_finish(FileWriter *writer)
{
	List *files;

	writer_end_file(writer);
	files = writer->files;
	MemoryContextDelete(writer->context);
	return files;
}
