/*
 * server.c
 *		Fuzzes, inside a backend, the decoders and parsers that need one.
 *
 * It is linked into a copy of the extension, and server.sql makes what it
 * works on.  Bad input may raise an error, but never an internal one.
 */
#include "postgres.h"

#include <signal.h>

#include "access/table.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "fdw/index_internal.h"
#include "fdw/layout.h"
#include "fdw/splits.h"
#include "fdw/widetable.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "storage/filetable.h"
#include "storage/jobstate.h"
#include "storage/manifest.h"
#include "test/fuzz/fuzz.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

/* One thing that the table "stored" keeps under a checksum: a blob, or an entry of its file. */
typedef struct Piece
{
	ShadowKind kind;
	int64 id; /* of a blob, or the number of an entry's table */
	Bytes bytes;
} Piece;

typedef struct Trial
{
	MemoryContext context;
	void (*work)(Bytes);
	Bytes input;
} Trial;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8 *data, size_t size));

static const FuzzTarget *target;
static TupleDesc sample_columns;
static WideTable *stored;
static const FileInfo *stored_file;
static List *pieces;

static void
start_trial(void *arg)
{
	const Trial *trial = arg;

	MemoryContextSwitchTo(trial->context);
	trial->work(trial->input);
}

/* Runs "work" in a subtransaction that is rolled back. */
static void
attempt(void (*work)(Bytes), Bytes input, bool may_be_damaged)
{
	Trial trial = {AllocSetContextCreate(CurrentMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES), work, input};
	MemoryContext caller = MemoryContextSwitchTo(trial.context);
	ErrorData *error = try_in_subtransaction(start_trial, &trial, false);
	int sqlstate = error != NULL ? error->sqlerrcode : 0;

	if (error != NULL &&
		(sqlstate == ERRCODE_INTERNAL_ERROR || (sqlstate == ERRCODE_DATA_CORRUPTED && !may_be_damaged)))
		fuzz_fail(psprintf("%s %s", error->message, error->detail != NULL ? error->detail : ""));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(trial.context);
}

/* The first column of each row. */
static List *
query(const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	List *rows = NIL;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	FUZZ_CHECK(SPI_execute(sql, false, 0) >= 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_processed; i++)
		rows = lappend(rows, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	PopActiveSnapshot();
	return rows;
}

static Oid
table_named(const char *name)
{
	return DatumGetObjectId(DirectFunctionCall1(regclassin, CStringGetDatum(name)));
}

static void
seed_texts(void)
{
	List *texts =
		query(psprintf("SELECT seed FROM seeds WHERE target = %s", quote_literal_cstr(getenv("FUZZ_TARGET"))));
	ListCell *cell;

	foreach(cell, texts)
		fuzz_add_seed(bytes_of(lfirst(cell), strlen(lfirst(cell))));
}

/* Raises an error for what no client could send. */
static char *
as_text(Bytes input)
{
	pg_verifymbstr(input.data, (int) input.len, false);
	return pnstrdup(input.data, input.len);
}

static void
run_hbase(Bytes input)
{
	query(psprintf("SELECT widecol.ddl_from_hbase(%s)", quote_literal_cstr(as_text(input))));
}

/* Each line is an option's name, "=" and its value. */
static void
run_options(Bytes input)
{
	CatalogTable *table = catalog_read(table_named("stored"));
	char *state = NULL;
	Definition *definition;
	StoreStamp stamp;
	int count;

	for (char *line = strtok_r(as_text(input), "\n", &state); line != NULL; line = strtok_r(NULL, "\n", &state))
	{
		char *value = strchr(line, '=');

		if (value == NULL)
			continue;
		*value++ = '\0';
		for (OptionId id = 0; id <= OPT_LAYOUT; id++)
		{
			if (id == OPT_SPLITS_FILE || strcmp(line, option_name(id)) != 0)
				continue;
			table->options = option_set(table->options, id, value);
			option_value(table->options, id);
		}
	}
	stamp_read(table, &stamp);
	definition = definition_parse(table);
	table->options = splits_settle(definition);
	if (option_value(table->options, OPT_NUMREGIONS) < 100)
		splits_points(definition, &count);
	layout_text(layout_read(table));
	layout_check(layout_read(table), definition);
}

static WideTable *
widetable_named(const char *name)
{
	Relation rel = table_open(table_named(name), AccessShareLock);
	WideTable *table = widetable_get(rel);

	table_close(rel, NoLock);
	return table;
}

/* The option index_layout. */
static void
run_index(Bytes input)
{
	WideTable *index = widetable_named("indexed_by");

	index->index_layout = as_text(input);
	index_layout(index_open_def(widetable_named("indexed"), index->relid, AccessShareLock, false));
}

static void
add_value_seed(int column, bool as_key, Value value)
{
	StringInfo seed = makeStringInfo();

	put_varint(seed, column * 4 + as_key * 2 + (value.data != NULL));
	if (value.data != NULL)
		put_raw(seed, bytes_of(value.data, value.n));
	else
		put_signed(seed, value.n);
	fuzz_add_seed(bytes_of(seed->data, seed->len));
}

static void
add_cell_seed(Bytes qualifier, Value value, void *arg)
{
	add_value_seed(sample_columns->natts, false, value);
}

static void
seed_values(void)
{
	sample_columns = CreateTupleDescCopy(RelationGetDescr(table_open(table_named("samples"), AccessShareLock)));
	SPI_connect();
	SPI_execute("TABLE samples", true, 0);
	for (int i = 0; i < sample_columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(sample_columns, i);
		bool isnull;
		Datum datum = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1, &isnull);
		KeyCodec key;
		Codec codec;

		codec_init(&codec, column->atttypid, column->atttypmod);
		add_value_seed(i, false, codec_encode(&codec, datum));
		if (keycodec_init_index(&key, column->atttypid, column->atttypmod))
			add_value_seed(i, true, keycodec_encode(&key, datum));
		if (column->atttypid == JSONBOID)
			mapcodec_split(datum, add_cell_seed, NULL);
	}
	SPI_finish();
}

static void
print_datum(Oid type, Datum datum)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	OidOutputFunctionCall(output, datum);
}

static void
decode_map_cell(Value value)
{
	MapBuilder *builder = mapcodec_begin();
	Datum datum;
	bool isnull;

	if (mapcodec_add(builder, bytes_of("k", 1), value))
		print_datum(JSONBOID, mapcodec_finish(builder));
	if (mapcodec_decode_cell(value, &datum))
		print_datum(JSONBOID, datum);
	if (mapcodec_decode_text(value, &datum, &isnull) && !isnull)
		print_datum(TEXTOID, datum);
}

/* A column of "samples" or else a map's cell, whether it is a key, whether bytes follow; then the value. */
static void
run_value(Bytes input)
{
	ByteReader in = reader_of(input);
	uint64 head = get_varint(&in);
	Value value = head & 1 ? value_of_bytes(in.at, reader_left(&in)) : value_of_int(get_signed(&in));
	Form_pg_attribute column;
	KeyCodec key;
	Codec codec;
	Datum datum;

	if (head / 4 >= (uint64) sample_columns->natts)
	{
		decode_map_cell(value);
		return;
	}
	column = TupleDescAttr(sample_columns, head / 4);
	codec_init(&codec, column->atttypid, column->atttypmod);
	if (head & 2
			? keycodec_init_index(&key, column->atttypid, column->atttypmod) && keycodec_decode(&key, value, &datum)
			: codec_decode(&codec, value, &datum))
		print_datum(column->atttypid, datum);
}

static void
add_piece(ShadowKind kind, int64 id, Bytes bytes)
{
	Piece *piece = palloc(sizeof(Piece));
	StringInfo seed = makeStringInfo();

	*piece = (Piece){kind, id, bytes_copy(bytes)};
	put_varint(seed, list_length(pieces));
	put_raw(seed, bytes);
	fuzz_add_seed(bytes_of(seed->data, seed->len));
	pieces = lappend(pieces, piece);
}

static void
add_blob(int64 id, Bytes payload, void *arg)
{
	add_piece(((Shadow *) arg)->kind, id, payload);
}

static void
add_entries(int number)
{
	FileAccess access = {stored->store, GetActiveSnapshot(), CurrentMemoryContext};
	FileTable table = {
		.chunks = {.file = stored_file->id, .table = number, .bytes = stored_file->tables[number].bytes}};
	TableReader reader = {0};

	filetable_open(&table, &access, CurrentMemoryContext);
	for (int entry = 0; entry < table.entries; entry++)
		add_piece(SHADOW_CHUNKS, number, filetable_read(&table, &reader, &access, entry));
	tablereader_release(&reader);
	filetable_release(&table);
}

static void
seed_store(void)
{
	stored = widetable_named("stored");
	stored_file = manifest_read(stored->store, GetActiveSnapshot())->files[0];
	for (ShadowKind kind = SHADOW_HLOG; kind <= SHADOW_FILES; kind++)
	{
		Shadow shadow;

		shadow_open(&shadow, stored->store, kind, AccessShareLock);
		blob_scan(&shadow, GetActiveSnapshot(), add_blob, &shadow);
		shadow_close(&shadow);
	}
	for (int number = 0; number < stored_file->ntables; number++)
		add_entries(number);
}

static void
replace_blob(const Piece *piece, Bytes bytes, CommandId cid)
{
	Shadow shadow;

	shadow_open(&shadow, stored->store, piece->kind, RowExclusiveLock);
	shadow_delete(&shadow, piece->id, GetActiveSnapshot(), cid);
	blob_insert(&shadow, piece->id, bytes, cid);
	shadow_close(&shadow);
}

/* Writes the file again under its own id. */
static void
replace_entry(const Piece *replaced, Bytes bytes, CommandId cid)
{
	FileTarget file = {stored->store, stored_file->id, cid, 0};
	FileInfo info = *stored_file;
	TableInfo *tables = palloc(sizeof(TableInfo) * info.ntables);

	manifest_write(stored->store, &(ManifestChange){.removed = list_make1(&info)}, GetActiveSnapshot(), cid);
	for (int number = 0; number < info.ntables; number++)
	{
		TableWriter writer = {.number = number};
		ListCell *cell;

		foreach(cell, pieces)
		{
			const Piece *piece = lfirst(cell);

			if (piece->kind == SHADOW_CHUNKS && piece->id == number)
				tablewriter_add(&writer, &file, piece == replaced ? bytes : piece->bytes);
		}
		tables[number].family = info.tables[number].family;
		tablewriter_finish(&writer, &file, &tables[number]);
	}
	info.tables = tables;
	manifest_write(stored->store, &(ManifestChange){.added = list_make1(&info)}, GetActiveSnapshot(), cid);
}

static void
run_sql(Bytes sql)
{
	query(sql.data);
}

static void
salvage_and_read(Bytes unused)
{
	query("SELECT widecol.salvage('stored')");
	FUZZ_CHECK(query("SELECT fault FROM widecol.verify('stored')") == NIL);
	query("SELECT stored::text FROM stored");
}

/* The number of a piece, then the bytes to store in its place, under checksums that match. */
static void
run_store(Bytes input)
{
	ByteReader in = reader_of(input);
	const Piece *piece = list_nth(pieces, (int) (get_varint(&in) % Max(list_length(pieces), 1)));
	List *statements = query("SELECT seed FROM seeds WHERE target = 'store'");
	ListCell *cell;

	(piece->kind == SHADOW_CHUNKS ? replace_entry : replace_blob)(piece, fuzz_rest(&in), GetCurrentCommandId(true));
	store_note_outside_write(stored->relid, stored->store->shadow[piece->kind]);
	foreach(cell, statements)
		attempt(run_sql, bytes_of(lfirst(cell), strlen(lfirst(cell))), true);

	/* Whatever it was, a salvage leaves a table that can be read. */
	attempt(salvage_and_read, input, false);
}

static const FuzzTarget targets[] = {{"hbase", seed_texts, run_hbase}, {"options", seed_texts, run_options},
									 {"index", seed_texts, run_index}, {"value", seed_values, run_value},
									 {"store", seed_store, run_store}, {NULL}};

static int
run_input(const uint8 *data, size_t size)
{
	attempt(target->run, bytes_of((const char *) data, size), false);
	return 0;
}

PG_FUNCTION_INFO_V1(widecol_fuzz);

/* Takes the target, the corpus and libFuzzer's command line.  libFuzzer ends the process. */
Datum
widecol_fuzz(PG_FUNCTION_ARGS)
{
	List *words;
	char **argv;
	int argc = 0;
	ListCell *cell;

	setenv("FUZZ_TARGET", text_to_cstring(PG_GETARG_TEXT_PP(0)), true);
	setenv("FUZZ_CORPUS", text_to_cstring(PG_GETARG_TEXT_PP(1)), true);
	FUZZ_CHECK(SplitGUCList(text_to_cstring(PG_GETARG_TEXT_PP(2)), ',', &words));
	argv = palloc0(sizeof(char *) * (list_length(words) + 1));
	foreach(cell, words)
		argv[argc++] = lfirst(cell);
	target = fuzz_prepare(targets);

	/* libFuzzer leaves alone a signal that has a handler, and needs this one to notice an endless loop. */
	(void) signal(SIGALRM, SIG_DFL);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, run_input));
}
