/*
 * decoders.c
 *		Fuzzes the decoders that need no server.
 *
 * Here each palloc is a malloc of just that size, so ASan sees every overrun.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "storage/fileformat.h"
#include "storage/leveldb_check.h"
#include "storage/leveldb_table.h"
#include "storage/record.h"
#include "storage/rowkey.h"
#include "test/fuzz/fuzz.h"

#define SEED_ROWS 100
#define SEED_SHAPES 12
#define UNPACKED_BYTES 64
#define MOST_TABLE_ENTRIES 16

typedef struct Allocation
{
	dlist_node node;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Allocation;

static dlist_head allocations = DLIST_STATIC_INIT(allocations);
static const FuzzTarget *target;

extern int LLVMFuzzerInitialize(int *argc, char ***argv);
extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

static Allocation *
take_allocation(void *pointer)
{
	Allocation *allocation = (Allocation *) ((char *) pointer - offsetof(Allocation, data));

	dlist_delete(&allocation->node);
	return allocation;
}

void *
repalloc(void *pointer, Size size)
{
	Allocation *allocation = realloc(pointer != NULL ? take_allocation(pointer) : NULL, sizeof(Allocation) + size);

	FUZZ_CHECK(allocation != NULL);
	dlist_push_head(&allocations, &allocation->node);
	return allocation->data;
}

void *
palloc(Size size)
{
	return repalloc(NULL, size);
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void
pfree(void *pointer)
{
	free(take_allocation(pointer));
}

static void
end_seed(StringInfo seed)
{
	fuzz_add_seed(bytes_of(seed->data, seed->len));
}

static void
touch_value(Value value)
{
	if (value.data != NULL)
		fuzz_touch(bytes_of(value.data, value.n));
}

static Value
text_value(const char *text)
{
	return value_of_bytes(text, strlen(text));
}

/* Each shape draws other encodings from the encoder. */
static Value
shaped_value(int shape, int64 row)
{
	int64 scattered = row * 7919 % 1009;

	switch (shape)
	{
		case 0:
			return value_of_int(scattered);
		case 1:
			return value_of_int(row * 1000000 + scattered);
		case 2:
			return value_of_int(row / 30);
		case 3:
			return value_of_int(row % 40 == 7 ? PG_INT64_MAX - row : row % 8);
		case 4:
			return value_of_int(scattered % 3 * 1000000007);
		case 5:
			return value_of_int(float8_to_ordered(row == 9 ? 1.0 / 3 : (double) scattered / 100));
		case 6:
			return value_of_int(float4_to_ordered((float) scattered / 10));
		case 7:
			return text_value(psprintf("+49%09d", (int) (scattered * 1013)));
		case 8:
			return text_value(scattered % 3 == 0 ? "normal" : "no answer");
		case 9:
			return text_value(psprintf("ticket %x, %.*s", (int) scattered, (int) (row % 7), "disputed"));
		case 10:
			return text_value(psprintf("%08x", (uint32) (scattered * 2654435761U)));
		default:
			return row % 3 == 0 ? text_value("NaN") : value_of_int(scattered);
	}
}

static void
seed_vectors(void)
{
	VectorEncoder *encoder = vector_encoder_create();
	Value values[SEED_ROWS];
	bool nulls[SEED_ROWS];

	for (int i = 0; i < SEED_SHAPES * 3; i++)
	{
		int shape = i / 3;
		ValueHint hint = shape == 5 ? HINT_FLOAT8 : shape == 6 ? HINT_FLOAT4 : HINT_NONE;
		StringInfo seed = makeStringInfo();

		for (int row = 0; row < SEED_ROWS; row++)
		{
			values[row] = shaped_value(shape, row);
			nulls[row] = row % (2 + 3 * shape) == 1;
		}
		put_varint(seed, SEED_ROWS - 1);
		vector_encode(encoder, values, i % 3 == 1 ? nulls : NULL, SEED_ROWS, hint, i % 3 == 2, seed, NULL);
		end_seed(seed);
	}
}

/* Both ways to read a vector agree on its NULLs. */
static void
run_vector(Bytes input)
{
	ByteReader in = reader_of(input);
	int count = (int) (get_varint(&in) % VECTOR_MAX_ROWS) + 1;
	Bytes encoded = fuzz_rest(&in);
	VectorReader reader;
	Vector vector;
	bool decoded;

	encoded.data = memcpy(palloc0(encoded.len + VECTOR_PADDING), encoded.data, encoded.len);
	if (!vector_open(&reader, encoded, count))
		return;
	decoded = vector_decode(&reader, vector_buffer_create(), &vector);
	for (int row = 0; row < count; row++)
	{
		ValueScratch scratch;
		Value alone;
		Value together;
		bool isnull;
		bool present = decoded && vector_get(&vector, row, &together);

		if (present)
			touch_value(together);
		if (!vector_read(&reader, row, &alone, &isnull, &scratch))
			continue;
		if (!isnull)
			touch_value(alone);
		FUZZ_CHECK(!decoded || present == !isnull);
	}
}

static const Edit seed_edits[] = {{10, 10, {NULL, 7}, EDIT_PUT},
								  {11, 5, {"shown", 5}, EDIT_PUT},
								  {12, 12, {NULL, 0}, EDIT_DELETE},
								  {13, 99, {"other", 5}, EDIT_PUT},
								  {14, 14, {NULL, -3}, EDIT_ADD}};

static void
seed_history(void)
{
	for (size_t first = 0; first < lengthof(seed_edits); first++)
	{
		StringInfo seed = makeStringInfo();

		history_encode(seed, seed_edits + first, (int) (lengthof(seed_edits) - first), 10, 5, &seed_edits[1].value);
		end_seed(seed);
	}
}

/* Whatever edits come out, the rules of cells must cope with them. */
static void
run_history(Bytes input)
{
	static const Retention rules[] = {{12, 3, 2, 1, KEEP_DELETED_TTL}, {PG_INT64_MAX, 50, 3, 0, KEEP_DELETED_TRUE}};
	Column column = {.role = input.len % 2 ? COLUMN_CELL : COLUMN_COUNTER, .rules = rules, .nrules = lengthof(rules)};
	CellClock clock = {20, input.len % 3 ? AS_OF_NEWEST : 12, NO_EVENT_TIME};
	EditList edits = {0};
	VersionList versions = {0};

	if (!history_decode(input, 10, 5, &seed_edits[1].value, &edits))
		return;
	edits_sort(&edits);
	cell_resolve(&column, edits.items, edits.count, &clock, &versions);
	for (int i = 0; i < versions.count; i++)
		touch_value(versions.items[i].value);
	clock.as_of = AS_OF_NEWEST;
	cell_reduce(&column, &edits, &clock, &(Unseen){.horizon = 13}, &versions);
}

static const Column key_parts[] = {{.key_width = 0},
								   {.key_width = 8, .descending = true},
								   {.key_width = 0, .descending = true, .nullable = true},
								   {.key_width = 2, .nullable = true}};
static const Schema key_schema = {.columns = key_parts, .ncolumns = lengthof(key_parts), .nkeys = lengthof(key_parts)};

static void
seed_record(void)
{
	const Value parts[] = {{"a\0\1b", 4}, {NULL, -5}, {"z\1", 2}, {NULL, 300}};
	Bytes qualifier = bytes_of("q", 1);
	StringInfo key = makeStringInfo();
	StringInfo seed = makeStringInfo();

	rowkey_encode(key, &key_schema, parts, NULL);
	record_begin(seed, bytes_of(key->data, key->len), 77);
	for (size_t i = 0; i < lengthof(seed_edits); i++)
		record_add(seed, i, i % 2 ? &qualifier : NULL, seed_edits[i].kind, seed_edits[i].value, i > 2 ? 5 : DEFAULT_TS);
	end_seed(seed);
}

/* A key that decodes has no other encoding. */
static void
run_record(Bytes input)
{
	Value parts[lengthof(key_parts)];
	bool nulls[lengthof(key_parts)];
	StringInfo again = makeStringInfo();
	RecordReader reader;
	RecordEdit found;

	record_open(&reader, input, 1);
	while (record_next(&reader, &found))
	{
		fuzz_touch(found.qualifier);
		touch_value(found.edit.value);
	}
	FUZZ_CHECK(rowkey_prefix_length(&key_schema, reader.key, 3) <= (int) reader.key.len);
	if (rowkey_decode(&key_schema, reader.key, parts, nulls, palloc(reader.key.len)) != key_schema.nkeys)
		return;
	rowkey_encode(again, &key_schema, parts, nulls);
	FUZZ_CHECK(bytes_equal(bytes_of(again->data, again->len), reader.key));
}

static void
put_piece(StringInfo seed, StringInfo piece)
{
	put_bytes(seed, bytes_of(piece->data, piece->len));
	resetStringInfo(piece);
}

static void
seed_directory(void)
{
	static const TableInfo tables[] = {{"", 99, 1}, {"", 99, 2}, {"", 99, 3}, {"cf", 99, 4}};
	FileColumn columns[] = {{0, KEY_TABLE, KEY_SECTIONS, 0}, {0, KEY_TABLE, KEY_SECTIONS + 2, 0}, {1, 3, 0, 4}};
	BlockInfo blocks[] = {{{"", 0}}, {{"m", 1}, 5, 1, 7, 8, 9}, {{"z", 1}, 3, 0, 7, 8, 9}};
	ColumnBounds bounds = {{BOUNDS_INT, 3, -1, 9, true, true, 11}, 8};
	StringInfo seed = makeStringInfo();
	StringInfo piece = makeStringInfo();

	fileinfo_encode(piece, &(FileInfo){1, 1, {"a", 1}, {"z", 1}, 8, 1, .ntables = lengthof(tables), .tables = tables});
	put_piece(seed, piece);
	directory_encode_layout(piece, &(Directory){1, false, 2, lengthof(columns), columns});
	directory_encode_block(piece, &blocks[1], &blocks[0]);
	directory_encode_block(piece, &blocks[2], &blocks[1]);
	put_piece(seed, piece);
	bounds_encode(piece, &bounds, &blocks[1]);
	bounds_encode(piece, &bounds, &blocks[2]);
	put_piece(seed, piece);
	map_page_encode(piece, &(MapPage){4, 0, 2, {"k", 1}});
	map_page_encode(piece, &(MapPage){9, 2, 7, {"j", 1}});
	put_piece(seed, piece);
	end_seed(seed);
}

/* A file's entry, its directory, one column's bounds and one map's pages, each after its length. */
static void
run_directory(Bytes input)
{
	ByteReader in = reader_of(input);
	FileInfo file;
	Directory directory;
	MapPage *pages;
	int npages;

	if (!fileinfo_decode(bytes_copy(get_bytes(&in)), 1, &file))
		file = (FileInfo){.rows = UNKNOWN_ROWS, .ntables = 4};
	if (!directory_decode(get_bytes(&in), &file, &directory))
		return;
	for (int i = 0; i < directory.nblocks; i++)
		FUZZ_CHECK(directory_find_block(&directory, directory.blocks[i].last_key) == i);
	FUZZ_CHECK(directory_find(&directory, 1, 2) < directory.ncolumns);
	for (int i = 0; i < directory.ncolumns; i++)
		FUZZ_CHECK(directory.columns[i].table < file.ntables);
	bounds_decode(get_bytes(&in), &directory, palloc(sizeof(ColumnBounds) * directory.nblocks));
	if (!map_pages_decode(get_bytes(&in), directory.rows, &pages, &npages))
		return;
	for (int i = 0; i < npages; i++)
	{
		FUZZ_CHECK(pages[i].last_row < directory.rows);
		fuzz_touch(pages[i].last_qualifier);
	}
}

static void
seed_table(void)
{
	for (int compress = 0; compress < 2; compress++)
	{
		LdbBuilder *builder = ldb_builder_create(compress);
		SectionWriter sections;
		LdbSlice table;

		sections_init(&sections);
		for (char key = 0; key < 3; key++)
		{
			Bytes entry;

			appendStringInfoSpaces(&sections.bytes, 20 * key);
			sections_end_one(&sections);
			sections_end_one(&sections);
			entry = sections_finish(&sections);
			ldb_builder_add(builder, (LdbSlice){&key, 1}, (LdbSlice){entry.data, entry.len});
		}
		ldb_builder_finish(builder);
		table = ldb_builder_output(builder);
		fuzz_add_seed(bytes_of(table.data, table.len));
		ldb_builder_free(builder);
	}
}

typedef struct TableSource
{
	Bytes table;
	int reads; /* since the table began to open */
	int most_reads;
	uint64 data_end;
	uint64 *starts;
	int entries;
} TableSource;

/* Checks as filetable.c does, but first mends the checksum, which no fuzzer would get past. */
static const char *
supply_block(void *arg, uint64_t offset, size_t len, char *scratch)
{
	TableSource *source = arg;
	Bytes block = bytes_of(scratch, len);
	uint32 checksum;
	LdbEntry entry;

	if (source->reads == source->most_reads || offset > source->table.len || len > source->table.len - offset)
		return NULL;
	memcpy(scratch, source->table.data + offset, len);
	if (source->reads++ == 0)
		return ldb_check_footer(block, source->table.len, &source->data_end) ? scratch : NULL;
	checksum = ldb_block_checksum(bytes_of(scratch, len - sizeof(checksum)));
	for (size_t i = 0; i < sizeof(checksum); i++)
		scratch[len - sizeof(checksum) + i] = (char) (checksum >> (8 * i));
	if (source->reads == 2)
		return ldb_check_index(block, source->data_end, &source->starts, &source->entries) ? scratch : NULL;
	if (ldb_unpack_data(block, palloc(UNPACKED_BYTES), UNPACKED_BYTES, &entry) == LDB_UNPACKED)
		fuzz_touch(entry.value);
	return ldb_check_data(block) ? scratch : NULL;
}

static void
read_sections(Bytes entry)
{
	int count = sections_count(entry);
	uint32 *starts = palloc(sizeof(uint32) * (count + 1));

	if (count < 0 || !sections_locate(entry, count, starts))
		return;
	for (int i = 0; i < count; i++)
	{
		Bytes section = bytes_of(entry.data + starts[i], starts[i + 1] - starts[i]);

		fuzz_touch(section);
		ldb_bloom_may_hold((LdbSlice){section.data, section.len}, section.len);
	}
}

static void
run_table(Bytes input)
{
	TableSource source = {.table = input, .most_reads = 2};
	LdbIterator *iterator = NULL;
	LdbTable *table;

	if (ldb_table_open(input.len, supply_block, &source, &table) != LDB_OK)
		return;
	for (int entry = 0; entry < Min(source.entries, MOST_TABLE_ENTRIES); entry++)
	{
		char key = (char) entry;
		LdbSlice value;

		source.most_reads = source.reads + 1;
		if (ldb_table_get(table, &iterator, (LdbSlice){&key, 1}, entry % 2, supply_block, &source, &value) == LDB_OK)
			read_sections(bytes_of(value.data, value.len));
	}
	ldb_iterator_free(iterator);
	ldb_table_free(table);
}

static const FuzzTarget targets[] = {{"vector", seed_vectors, run_vector}, {"history", seed_history, run_history},
									 {"record", seed_record, run_record},  {"directory", seed_directory, run_directory},
									 {"leveldb", seed_table, run_table},   {NULL}};

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	target = fuzz_prepare(targets);
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	dlist_mutable_iter iter;

	target->run(bytes_of((const char *) data, size));
	dlist_foreach_modify(iter, &allocations)
		free(dlist_container(Allocation, node, iter.cur));
	dlist_init(&allocations);
	return 0;
}
