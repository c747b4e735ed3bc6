/*
 * filetable.c
 *		One LevelDB table of a StoreFile: entries numbered from 0, kept in chunks.
 */
#include "postgres.h"

#include "storage/filetable.h"
#include "storage/leveldb_check.h"

/* Holds any block of up to two chunks' size, and the rest of the chunk that it ends in. */
#define WINDOW_BYTES (3 * (size_t) SHADOW_PART_BYTES)

#define SMALL_BLOCK_BYTES (64 * 1024)

#define TAG_MULTIPLIER UINT64CONST(0x9e3779b97f4a7c15)

typedef struct EntryKey
{
	uint32 tag;
	uint32 entry;
} EntryKey;

typedef enum Wanted
{
	WANT_FOOTER,
	WANT_INDEX,
	WANT_DATA,
	WANT_NOTHING
} Wanted;

/* The state of one call into LevelDB, for the reads that it makes. */
typedef struct Fetch
{
	FileTable *table;
	const FileAccess *access;
	TableReader *reader; /* NULL to read just the bytes asked for */
	Wanted wanted;
	uint64 data_end;
	MemoryContext context; /* for what is kept of the index */
	bool raised;
} Fetch;

static EntryKey
entry_key(int64 file, int table, int entry)
{
	uint32 tag = (uint32) (((uint64) file * TAG_MULTIPLIER) >> 32) + (uint32) table;

	return (EntryKey){pg_hton32(tag), pg_hton32(entry)};
}

static void __attribute__((noreturn)) out_of_memory(void)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("LevelDB could not allocate a block of a StoreFile.")));
	pg_unreachable();
}

static void
start_builder(TableWriter *writer)
{
	if (writer->builder != NULL)
		return;
	writer->builder = ldb_builder_create(writer->compress);
	if (writer->builder == NULL)
		out_of_memory();
	writer->entries = 0;
	writer->written = 0;
	INIT_CRC32C(writer->checksum);
}

static void
write_output(TableWriter *writer, const FileTarget *file, size_t len)
{
	Bytes data = bytes_of(ldb_builder_output(writer->builder).data, len);

	chunks_write(file->store, file->id, writer->number, writer->written, data, file->cid);
	COMP_CRC32C(writer->checksum, data.data, data.len);
	writer->written += (int64) len;
	ldb_builder_consume(writer->builder, len);
}

int64
tablewriter_add(TableWriter *writer, const FileTarget *file, Bytes entry)
{
	EntryKey key;
	size_t before;
	size_t after;

	start_builder(writer);
	key = entry_key(file->id, writer->number, writer->entries++);
	before = ldb_builder_output(writer->builder).len;
	if (!ldb_builder_add(writer->builder, (LdbSlice){(const char *) &key, sizeof(key)},
						 (LdbSlice){entry.data, entry.len}))
		out_of_memory();
	after = ldb_builder_output(writer->builder).len;
	if (after >= Max(file->burst, SHADOW_PART_BYTES))
		write_output(writer, file, after - after % SHADOW_PART_BYTES);
	return (int64) (after - before);
}

void
tablewriter_finish(TableWriter *writer, const FileTarget *file, TableInfo *info)
{
	start_builder(writer);
	if (!ldb_builder_finish(writer->builder))
		out_of_memory();
	write_output(writer, file, ldb_builder_output(writer->builder).len);
	FIN_CRC32C(writer->checksum);
	info->bytes = writer->written;
	info->checksum = writer->checksum;
	tablewriter_release(writer);
}

void
tablewriter_release(TableWriter *writer)
{
	ldb_builder_free(writer->builder);
	writer->builder = NULL;
}

void
filetable_corrupt(const FileTable *table, const Store *store, const char *fault)
{
	store_corrupt(store, SHADOW_CHUNKS, table->chunks.file,
				  psprintf("Table %d of the file %s.", table->chunks.table, fault));
}

static void __attribute__((noreturn)) damaged_at(const FileTable *table, const FileAccess *access, uint64 offset)
{
	filetable_corrupt(table, access->store, psprintf("is damaged at byte " UINT64_FORMAT, offset));
}

/* Moves the window on to the end of the chunk that the range ends in. */
static const char *
read_through_window(const Fetch *fetch, uint64 offset, size_t len)
{
	TableReader *reader = fetch->reader;
	ChunkMap *chunks = &fetch->table->chunks;
	uint64 held_end = reader->window_offset + reader->window_len;
	uint64 end = Min(chunk_count((int64) (offset + len)) * SHADOW_PART_BYTES, chunks->bytes);
	size_t kept = 0;

	if (reader->window == NULL)
		reader->window = MemoryContextAlloc(fetch->access->context, WINDOW_BYTES);
	if (offset >= reader->window_offset && offset < held_end)
	{
		const char *held = reader->window + (offset - reader->window_offset);

		if (offset + len <= held_end)
			return held;
		kept = held_end - offset;
		memmove(reader->window, held, kept);
	}
	reader->window_len = 0;
	chunks_read(fetch->access->store, fetch->access->snapshot, chunks, offset + kept, end - offset - kept,
				reader->window + kept);
	reader->window_offset = offset;
	reader->window_len = end - offset;
	return reader->window;
}

static bool
take_index(const Fetch *fetch, Bytes block)
{
	FileTable *table = fetch->table;
	uint64 *starts;
	size_t size;

	if (!ldb_check_index(block, fetch->data_end, &starts, &table->entries))
		return false;
	size = sizeof(uint64) * (table->entries + 1);
	table->starts = memcpy(MemoryContextAlloc(fetch->context, size), starts, size);
	pfree(starts);
	return true;
}

static bool
is_sound(Fetch *fetch, Wanted wanted, Bytes bytes)
{
	switch (wanted)
	{
		case WANT_FOOTER:
			fetch->wanted = WANT_INDEX;
			return ldb_check_footer(bytes, fetch->table->chunks.bytes, &fetch->data_end);
		case WANT_INDEX:
			return take_index(fetch, bytes);
		default:
			return ldb_check_data(bytes);
	}
}

static const char *
fetch_checked(Fetch *fetch, uint64 offset, size_t len, char *scratch)
{
	FileTable *table = fetch->table;
	uint64 size = table->chunks.bytes;
	Wanted wanted = fetch->wanted;
	const char *data = scratch;

	fetch->wanted = WANT_NOTHING;
	if (offset > size || len > size - offset)
		return NULL;
	if (fetch->reader != NULL && len <= WINDOW_BYTES - SHADOW_PART_BYTES)
		data = read_through_window(fetch, offset, len);
	else
		chunks_read(fetch->access->store, fetch->access->snapshot, &table->chunks, offset, len, scratch);
	if (!is_sound(fetch, wanted, bytes_of(data, len)))
		damaged_at(table, fetch->access, offset);
	return data;
}

/* An error waits here until LevelDB's frames are gone. */
static const char *
supply_bytes(void *arg, uint64_t offset, size_t len, char *scratch)
{
	Fetch *fetch = arg;
	const char *volatile data = NULL;

	/* After a block that it cannot use, LevelDB asks for all that follow. */
	if (fetch->wanted == WANT_NOTHING)
		return NULL;
	PG_TRY();
	{
		data = fetch_checked(fetch, offset, len, scratch);
	}
	PG_CATCH();
	{
		fetch->raised = true;
		fetch->wanted = WANT_NOTHING;
	}
	PG_END_TRY();
	return data;
}

/* Raises the error that waits, if there is one, and returns whether LevelDB succeeded. */
static bool
conclude(const Fetch *fetch, LdbResult result)
{
	if (fetch->raised)
		PG_RE_THROW();
	if (result == LDB_NO_MEMORY)
		out_of_memory();
	return result == LDB_OK;
}

void
filetable_open(FileTable *table, const FileAccess *access, MemoryContext context)
{
	Fetch fetch = {.table = table, .access = access, .wanted = WANT_FOOTER, .context = context};

	if (table->chunks.places == NULL)
		table->chunks.places = MemoryContextAllocZero(context, sizeof(ChunkPlace) * chunk_count(table->chunks.bytes));
	if (!conclude(&fetch, ldb_table_open(table->chunks.bytes, supply_bytes, &fetch, &table->ldb)))
		filetable_corrupt(table, access->store, "has a damaged footer");
}

static void __attribute__((noreturn)) entry_missing(const FileTable *table, const FileAccess *access, int entry)
{
	filetable_corrupt(table, access->store, psprintf("lacks block %d", entry));
}

/*
 * A get reads one small block from each of several tables, and an iterator for
 * each would cost more than the blocks.  False if this one is not small.
 */
static bool
read_small_block(FileTable *table, const FileAccess *access, int entry, Bytes key, Bytes *value)
{
	static char block[SMALL_BLOCK_BYTES];
	static char unpacked[2 * SMALL_BLOCK_BYTES];
	uint64 offset = table->starts[entry];
	uint64 len = table->starts[entry + 1] - offset;
	LdbUnpacked outcome;
	LdbEntry found;

	if (len > sizeof(block))
		return false;
	chunks_read(access->store, access->snapshot, &table->chunks, offset, len, block);
	outcome = ldb_unpack_data(bytes_of(block, len), unpacked, sizeof(unpacked), &found);
	if (outcome == LDB_TOO_LARGE)
		return false;
	if (outcome == LDB_DAMAGED)
		damaged_at(table, access, offset);
	if (!bytes_equal(found.key, key))
		entry_missing(table, access, entry);
	*value = found.value;
	return true;
}

Bytes
filetable_read(FileTable *table, TableReader *reader, const FileAccess *access, int entry)
{
	EntryKey key = entry_key(table->chunks.file, table->chunks.table, entry);
	bool follows = tablereader_follows(reader, entry);
	Fetch fetch = {.table = table, .access = access, .reader = follows ? reader : NULL, .wanted = WANT_DATA};
	LdbSlice value;
	Bytes small;

	if (entry >= table->entries)
		entry_missing(table, access, entry);
	if (!follows)
		tablereader_release(reader);
	reader->next_entry = entry + 1;
	if (!follows && read_small_block(table, access, entry, bytes_of((const char *) &key, sizeof(key)), &small))
		return small;
	if (!conclude(&fetch, ldb_table_get(table->ldb, &reader->iterator, (LdbSlice){(const char *) &key, sizeof(key)},
										follows, supply_bytes, &fetch, &value)))
		entry_missing(table, access, entry);
	return bytes_of(value.data, value.len);
}

void
tablereader_release(TableReader *reader)
{
	if (reader->iterator != NULL)
		ldb_iterator_free(reader->iterator);
	reader->iterator = NULL;
	reader->window_len = 0;
	reader->next_entry = 0;
}

void
filetable_release(FileTable *table)
{
	ldb_table_free(table->ldb);
	table->ldb = NULL;
}
