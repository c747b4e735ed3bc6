/*
 * fileformat.c
 *		Encodes and decodes a StoreFile's list entry, directory and sections.
 */
#include "postgres.h"

#include "storage/fileformat.h"

/* Far above what a writer makes; they keep sums and sizes within an int. */
#define MAX_FILE_ROWS (1 << 24)
#define MAX_SECTION (1 << 24)

#define BOUNDS_KIND_MASK 3
#define BOUNDS_HAS_SUM 4
#define BOUNDS_SAME_TAG 8
#define BOUNDS_ALL_PRESENT 16
#define BOUNDS_NONE_PRESENT 32
#define BOUNDS_OWN_AGE 64

/* A varint of at most "limit". */
static int64
get_bounded(ByteReader *in, int64 limit)
{
	uint64 n = get_varint(in);

	if (limit >= 0 && n <= (uint64) limit)
		return (int64) n;
	reader_fail(in);
	return 0;
}

/* A count of items that follow, each of at least a byte. */
static int
get_count(ByteReader *in, int limit)
{
	return (int) get_bounded(in, (int64) Min(reader_left(in), (size_t) limit));
}

static void
put_relative(StringInfo out, int64 n, int64 base)
{
	put_signed(out, wrapping_sub(n, base));
}

static int64
get_relative(ByteReader *in, int64 base)
{
	return wrapping_add(get_signed(in), base);
}

/* Doubles the room of an array that is full at "count" elements. */
static void *
room_for_one_more(void *array, int count, size_t size)
{
	if (count == 0)
		return palloc(size);
	return (count & (count - 1)) == 0 ? repalloc(array, 2 * size * count) : array;
}

void
fileinfo_encode(StringInfo out, const FileInfo *info)
{
	put_varint(out, FORMAT_VERSION);
	put_signed(out, info->run);
	put_bytes(out, info->first_key);
	put_bytes(out, info->last_key);
	put_varint(out, info->rows);
	put_varint(out, info->dead_rows);
	put_varint(out, info->deletes);
	put_signed(out, info->seqs.low);
	put_signed(out, info->seqs.high);
	put_signed(out, info->min_age);
	put_signed(out, info->max_age);
	put_varint(out, info->ntables);
	for (int i = 0; i < info->ntables; i++)
	{
		const TableInfo *table = &info->tables[i];

		put_bytes(out, bytes_of(table->family, strlen(table->family)));
		put_varint(out, table->bytes);
		put_fixed32(out, table->checksum);
	}
}

static void
get_table_info(ByteReader *in, TableInfo *table)
{
	Bytes name = get_bytes(in);
	char *family = unconstify(char *, bytes_copy(name).data);
	Bytes checksum;

	family[name.len] = '\0';
	table->family = family;
	table->bytes = get_bounded(in, MAX_TABLE_BYTES);
	checksum = get_raw(in, sizeof(uint32));
	table->checksum = in->failed ? 0 : fixed32_read(checksum.data);
}

bool
fileinfo_decode(Bytes encoded, int64 id, FileInfo *info)
{
	ByteReader in = reader_of(encoded);
	TableInfo *tables;

	if (get_varint(&in) != FORMAT_VERSION)
		return false;
	info->id = id;
	info->run = get_signed(&in);
	info->first_key = bytes_copy(get_bytes(&in));
	info->last_key = bytes_copy(get_bytes(&in));
	info->rows = get_bounded(&in, MAX_FILE_ROWS);
	info->dead_rows = get_bounded(&in, info->rows);
	info->deletes = get_bounded(&in, MAX_TABLE_BYTES);
	info->seqs.low = get_signed(&in);
	info->seqs.high = get_signed(&in);
	info->min_age = get_signed(&in);
	info->max_age = get_signed(&in);
	info->ntables = get_count(&in, MAX_FILE_TABLES);
	info->tables = tables = palloc(sizeof(TableInfo) * info->ntables);
	info->bytes = 0;
	for (int i = 0; i < info->ntables; i++)
	{
		get_table_info(&in, &tables[i]);
		info->bytes += tables[i].bytes;
	}
	return !in.failed && in.at == in.end && info->rows > 0 && info->ntables > KEY_TABLE &&
		   bytes_compare(info->first_key, info->last_key) <= 0;
}

void
sections_init(SectionWriter *writer)
{
	initStringInfo(&writer->bytes);
	initStringInfo(&writer->lengths);
	writer->start = 0;
}

void
sections_end_one(SectionWriter *writer)
{
	put_varint(&writer->lengths, writer->bytes.len - writer->start);
	writer->start = writer->bytes.len;
}

Bytes
sections_finish(SectionWriter *writer)
{
	Bytes entry;

	put_raw(&writer->bytes, bytes_of(writer->lengths.data, writer->lengths.len));
	put_fixed32(&writer->bytes, writer->start);
	entry = bytes_of(writer->bytes.data, writer->bytes.len);
	writer->bytes.len = writer->lengths.len = writer->start = 0;
	return entry;
}

/* Reads the lengths; *total is their stored sum. */
static ByteReader
section_lengths(Bytes entry, uint32 *total)
{
	size_t end = entry.len - sizeof(uint32);

	if (entry.len < sizeof(uint32))
		return (ByteReader){NULL, NULL, true};
	*total = fixed32_read(entry.data + end);
	if (*total > end)
		return (ByteReader){NULL, NULL, true};
	return reader_of(bytes_of(entry.data + *total, end - *total));
}

int
sections_count(Bytes entry)
{
	uint32 total;
	ByteReader in = section_lengths(entry, &total);
	int count = 0;

	if (in.failed || reader_left(&in) > MAX_SECTION)
		return -1;
	for (; in.at < in.end; in.at++)
		count += (uint8) *in.at < 0x80;
	return count;
}

bool
sections_locate(Bytes entry, int count, uint32 *starts)
{
	uint32 total = 0;
	ByteReader in = section_lengths(entry, &total);

	starts[0] = 0;
	for (int i = 0; i < count; i++)
		starts[i + 1] = starts[i] + (uint32) get_bounded(&in, total - starts[i]);
	return !in.failed && in.at == in.end && starts[count] == total;
}

void
directory_encode_layout(StringInfo out, const Directory *directory)
{
	put_varint(out, FORMAT_VERSION);
	put_varint(out, directory->nkeys);
	put_varint(out, directory->salted);
	put_varint(out, directory->filter_table);
	put_varint(out, directory->ncolumns);
	for (int i = 0; i < directory->ncolumns; i++)
	{
		const FileColumn *column = &directory->columns[i];

		put_varint(out, column->id);
		put_varint(out, column->table);
		put_varint(out, column->section);
		put_varint(out, column->pages_entry);
	}
}

void
directory_encode_block(StringInfo out, const BlockInfo *block, const BlockInfo *previous)
{
	put_bytes(out, block->last_key);
	put_varint(out, block->rows);
	put_varint(out, block->dead_rows);
	put_relative(out, block->min_age, previous->min_age);
	put_relative(out, block->max_age, previous->max_age);
	put_relative(out, block->max_ts, previous->max_ts);
}

/* A reader holds one block of each table, so a map's pages can share theirs with nothing. */
static bool
maps_have_own_tables(const Directory *directory)
{
	int users[MAX_FILE_TABLES] = {[DIRECTORY_TABLE] = 1, [KEY_TABLE] = 1};

	users[directory->filter_table]++;
	for (int i = 0; i < directory->ncolumns; i++)
		users[directory->columns[i].table]++;
	for (int i = 0; i < directory->ncolumns; i++)
	{
		if (directory->columns[i].pages_entry != 0 && users[directory->columns[i].table] != 1)
			return false;
	}
	return true;
}

static bool
decode_layout(ByteReader *in, int ntables, Directory *directory)
{
	if (get_varint(in) != FORMAT_VERSION)
		return false;
	directory->nkeys = get_count(in, MAX_SECTION);
	directory->salted = get_bounded(in, 1) != 0;
	directory->filter_table = (int) get_bounded(in, ntables - 1);
	directory->ncolumns = get_count(in, MAX_SECTION);
	directory->columns = palloc(sizeof(FileColumn) * directory->ncolumns);
	for (int i = 0; i < directory->ncolumns; i++)
	{
		FileColumn *column = &directory->columns[i];

		column->id = (uint32) get_bounded(in, PG_UINT32_MAX);
		column->table = (int) get_bounded(in, ntables - 1);
		column->section = (int) get_bounded(in, MAX_SECTION);
		column->pages_entry = (int) get_bounded(in, MAX_SECTION);
		if (column->table == DIRECTORY_TABLE || (i > directory->nkeys && column->id <= column[-1].id))
			return false;
	}
	return !in->failed && directory->nkeys > 0 && directory->ncolumns > directory->nkeys &&
		   maps_have_own_tables(directory);
}

static bool
decode_block(ByteReader *in, BlockInfo *block, const BlockInfo *previous)
{
	block->last_key = get_bytes(in);
	block->rows = (int32) get_bounded(in, VECTOR_MAX_ROWS);
	block->dead_rows = (int32) get_bounded(in, block->rows);
	block->min_age = get_relative(in, previous->min_age);
	block->max_age = get_relative(in, previous->max_age);
	block->max_ts = get_relative(in, previous->max_ts);
	return !in->failed && block->rows > 0 && bytes_compare(previous->last_key, block->last_key) < 0;
}

static int64
key_sample(const Directory *directory, Bytes key)
{
	return bytes_bound(bytes_of(key.data + directory->shared_bytes, key.len - directory->shared_bytes));
}

static void
sample_keys(Directory *directory)
{
	Bytes first = directory->blocks[0].last_key;
	Bytes last = directory->blocks[directory->nblocks - 1].last_key;
	size_t shared = 0;

	while (shared < Min(first.len, last.len) && first.data[shared] == last.data[shared])
		shared++;
	directory->shared_bytes = shared;
	directory->key_samples = palloc(sizeof(int64) * directory->nblocks);
	for (int i = 0; i < directory->nblocks; i++)
		directory->key_samples[i] = key_sample(directory, directory->blocks[i].last_key);
}

int
directory_find_block(const Directory *directory, Bytes key)
{
	int order = bytes_compare(bytes_of(key.data, Min(key.len, directory->shared_bytes)),
							  bytes_of(directory->blocks[0].last_key.data, directory->shared_bytes));
	int low = 0;
	int high = directory->nblocks - 1;
	int64 sample;

	if (order != 0)
		return order < 0 ? low : high;
	sample = key_sample(directory, key);
	while (low < high)
	{
		int middle = (low + high) / 2;
		int64 other = directory->key_samples[middle];

		if (other != sample ? other < sample : bytes_compare(directory->blocks[middle].last_key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
directory_decode(Bytes entry, const FileInfo *file, Directory *directory)
{
	ByteReader in = reader_of(entry);
	BlockInfo previous = {0};
	int64 rows = 0;
	int64 dead_rows = 0;

	if (!decode_layout(&in, file->ntables, directory))
		return false;
	directory->blocks = NULL;
	directory->first_rows = NULL;
	for (directory->nblocks = 0; in.at < in.end && rows <= MAX_FILE_ROWS; directory->nblocks++)
	{
		int n = directory->nblocks;

		directory->blocks = room_for_one_more(directory->blocks, n, sizeof(BlockInfo));
		directory->first_rows = room_for_one_more(directory->first_rows, n, sizeof(int32));
		if (!decode_block(&in, &directory->blocks[n], &previous))
			return false;
		previous = directory->blocks[n];
		directory->first_rows[n] = (int32) rows;
		rows += previous.rows;
		dead_rows += previous.dead_rows;
	}
	directory->rows = (int32) rows;
	if (directory->nblocks == 0 || rows > MAX_FILE_ROWS)
		return false;
	sample_keys(directory);
	return file->rows == UNKNOWN_ROWS ||
		   (rows == file->rows && dead_rows == file->dead_rows && bytes_equal(previous.last_key, file->last_key));
}

int
directory_find(const Directory *directory, uint32 id, int guess)
{
	int low = directory->nkeys;
	int high = directory->ncolumns - 1;

	if (guess >= low && guess <= high && directory->columns[guess].id == id)
		return guess;
	while (low <= high)
	{
		int middle = (low + high) / 2;

		if (directory->columns[middle].id == id)
			return middle;
		if (directory->columns[middle].id < id)
			low = middle + 1;
		else
			high = middle - 1;
	}
	return -1;
}

void
bounds_encode(StringInfo out, const ColumnBounds *column, const BlockInfo *block)
{
	const Bounds *bounds = &column->bounds;
	bool is_int = bounds->kind == BOUNDS_INT;
	uint32 flags = bounds->kind;

	if (bounds->present == 0)
	{
		put_varint(out, BOUNDS_NONE_PRESENT);
		return;
	}
	flags |= is_int && bounds->has_sum ? BOUNDS_HAS_SUM : 0;
	flags |= is_int && bounds->same_tag ? BOUNDS_SAME_TAG : 0;
	flags |= bounds->present == block->rows ? BOUNDS_ALL_PRESENT : 0;
	flags |= column->min_age != block->min_age ? BOUNDS_OWN_AGE : 0;
	put_varint(out, flags);
	if (!(flags & BOUNDS_ALL_PRESENT))
		put_varint(out, bounds->present);
	if (flags & BOUNDS_OWN_AGE)
		put_relative(out, column->min_age, block->min_age);
	if (bounds->kind != BOUNDS_NONE)
	{
		put_signed(out, bounds->min);
		put_varint(out, wrapping_sub(bounds->max, bounds->min));
	}
	if (flags & BOUNDS_HAS_SUM)
		put_signed(out, bounds->sum);
}

static bool
decode_block_bounds(ByteReader *in, const BlockInfo *block, ColumnBounds *column)
{
	Bounds *bounds = &column->bounds;
	uint64 flags = get_varint(in);

	*column = (ColumnBounds){.bounds.kind = BOUNDS_NONE, .min_age = PG_INT64_MAX};
	if (flags == BOUNDS_NONE_PRESENT)
		return true;
	if ((flags & BOUNDS_KIND_MASK) > BOUNDS_BYTES)
		return false;
	bounds->kind = (BoundsKind) (flags & BOUNDS_KIND_MASK);
	bounds->has_sum = (flags & BOUNDS_HAS_SUM) != 0;
	bounds->same_tag = (flags & BOUNDS_SAME_TAG) != 0;
	bounds->present = flags & BOUNDS_ALL_PRESENT ? block->rows : (int32) get_bounded(in, block->rows);
	column->min_age = flags & BOUNDS_OWN_AGE ? get_relative(in, block->min_age) : block->min_age;
	if (bounds->kind != BOUNDS_NONE)
	{
		bounds->min = get_signed(in);
		bounds->max = wrapping_add(bounds->min, (int64) get_varint(in));
	}
	if (bounds->has_sum)
		bounds->sum = get_signed(in);
	return bounds->present > 0 && bounds->min <= bounds->max &&
		   (bounds->kind == BOUNDS_INT || !(bounds->has_sum || bounds->same_tag));
}

bool
bounds_decode(Bytes entry, const Directory *directory, ColumnBounds *bounds)
{
	ByteReader in = reader_of(entry);

	for (int i = 0; i < directory->nblocks; i++)
	{
		if (!decode_block_bounds(&in, &directory->blocks[i], &bounds[i]))
			return false;
	}
	return !in.failed && in.at == in.end;
}

void
map_page_encode(StringInfo out, const MapPage *page)
{
	put_varint(out, page->cells);
	put_varint(out, page->first_row);
	put_varint(out, page->last_row - page->first_row);
	put_bytes(out, page->last_qualifier);
}

bool
map_pages_decode(Bytes entry, int64 rows, MapPage **pages, int *npages)
{
	ByteReader in = reader_of(entry);

	*pages = NULL;
	for (*npages = 0; in.at < in.end; (*npages)++)
	{
		MapPage *page;

		if (*npages == MAX_SECTION)
			return false;
		*pages = room_for_one_more(*pages, *npages, sizeof(MapPage));
		page = &(*pages)[*npages];
		page->cells = (int32) get_bounded(&in, VECTOR_MAX_ROWS);
		page->first_row = (int32) get_bounded(&in, rows - 1);
		page->last_row = page->first_row + (int32) get_bounded(&in, rows - 1 - page->first_row);
		page->last_qualifier = get_bytes(&in);
		if (page->cells == 0 || (*npages > 0 && page->first_row < page[-1].last_row))
			return false;
	}
	return !in.failed;
}
