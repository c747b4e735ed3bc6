/*
 * index_entry.c
 *		From a row to its index entries, and from an entry to its row.
 */
#include "postgres.h"

#include "common/int.h"
#include "fdw/index_internal.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#define NEVER PG_INT64_MAX
#define ALREADY PG_INT64_MIN

/* One attribute of an entry. */
typedef struct EntryValue
{
	Value value;
	bool present;
	int64 last_moment;
} EntryValue;

/* The last moment at which a cell's newest version is live.  Its older ones expire no later. */
static int64
cell_last_moment(const Column *column, const VersionList *versions, int64 event_time)
{
	const Retention *rules = &column->rules[column->nrules - 1];
	int64 last;

	if (versions->count == 0)
		return ALREADY;
	if (rules->ttl == TTL_FOREVER || rules->min_versions > 0 ||
		pg_add_s64_overflow(event_time != NO_EVENT_TIME ? event_time : versions->items[0].ts, rules->ttl, &last))
		return NEVER;
	return last;
}

static int64
map_last_moment(const Column *column, Scanner *scanner, int slot, int row, int64 event_time)
{
	int64 last = ALREADY;
	Bytes qualifier;
	Value value;

	scanner_map_seek(scanner, slot, row, bytes_of("", 0));
	while (last != NEVER && scanner_map_next(scanner, &qualifier, &value))
	{
		int64 own = cell_last_moment(column, scanner_map_versions(scanner), event_time);

		CHECK_FOR_INTERRUPTS();
		last = Max(last, own);
		if (event_time != NO_EVENT_TIME)
			break;
	}
	return last;
}

static int64
row_last_moment(const Schema *schema, Scanner *scanner, int row, int64 event_time)
{
	int64 last = ALREADY;

	for (int slot = schema->nkeys; slot < schema->ncolumns && last != NEVER; slot++)
	{
		const Column *column = &schema->columns[slot];
		int64 own = ALREADY;

		if (column->role == COLUMN_MAP)
			own = map_last_moment(column, scanner, slot, row, event_time);
		else if (column->role != COLUMN_PASSIVE)
			own = cell_last_moment(column, scanner_versions(scanner, slot, row), event_time);
		last = Max(last, own);
	}
	return last;
}

/* A column of the table, as codec_encode() gives it. */
static bool
read_source(const WideTable *table, Scanner *scanner, int row, AttrNumber attnum, Value *value)
{
	const WideAttr *attr = &table->attrs[attnum - 1];
	bool isnull;

	if (attr->value_slot >= 0 && scanner_value(scanner, attr->value_slot, row, value))
		return true;
	if (attr->role != ATTR_KEY)
		return false;
	*value = codec_encode(&attr->codec, tuple_read_attr(table, scanner, row, attnum, &isnull));
	return true;
}

static Value
key_part(const IndexDef *def, Scanner *scanner, int slot, Value value)
{
	const KeyCodec *codec = &def->index->keys[slot].codec;
	Datum datum;

	if (codec->direct ? (value.data == NULL) != (codec->width > 0) : !codec_decode(&codec->codec, value, &datum))
		tuple_undecodable(def->table, scanner, def->sources[slot].attnum);
	return codec->direct ? value : keycodec_encode(codec, datum);
}

static void
check_entry_size(const IndexDef *def, int size)
{
	if (size > MAX_KEY_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("key of index \"%s\" on widecol table \"%s\" is too long", def->name,
							   get_rel_name(def->table->relid)),
						errdetail("It takes %d bytes; the limit is %d.", size, MAX_KEY_BYTES),
						errhint("Index a column that holds a hash or a prefix of the long value.")));
}

/* Included columns and the passive cells of lossy key parts have a cell; other key parts do not. */
static const Column *
cell_of(const IndexDef *def, int i)
{
	const Schema *schema = def->index->schema;
	int slot = def->index->attrs[i].value_slot;

	return slot > schema->nkeys ? &schema->columns[slot] : NULL;
}

static void
begin_entry(StringInfo out, Bytes key)
{
	record_begin(out, key, DEFAULT_TS);
	record_put(out, MARKER_COLUMN_ID, value_of_int(0));
}

static void
append_entry(const IndexDef *def, Scanner *scanner, const EntryValue *values, StringInfo scratch, StringInfo out)
{
	const Schema *schema = def->index->schema;
	int start = out->len;

	resetStringInfo(scratch);
	for (int slot = 0; slot < schema->nkeys; slot++)
	{
		Value part = values[slot].present ? key_part(def, scanner, slot, values[slot].value) : value_of_int(0);

		rowkey_append_part(scratch, &schema->columns[slot], values[slot].present ? &part : NULL);
	}
	check_entry_size(def, scratch->len);

	/* The key waits at the end of "out" while its buffer takes the record. */
	put_raw(out, bytes_of(scratch->data, scratch->len));
	begin_entry(scratch, bytes_of(out->data + start, out->len - start));
	out->len = start;
	for (int i = 0; i < def->nsources; i++)
	{
		const Column *cell = cell_of(def, i);

		if (cell != NULL && values[i].present)
			record_put(scratch, cell->id, values[i].value);
	}
	put_bytes(out, bytes_of(scratch->data, scratch->len));
}

/* Takes out the values that have expired by "moment", and returns the last moment of the others. */
static int64
expire_values(const IndexDef *def, EntryValue *values, int64 moment, int64 row_last)
{
	int64 last = row_last;

	for (int i = 0; i < def->nsources; i++)
	{
		if (def->sources[i].kind != SOURCE_CELL || !values[i].present)
			continue;
		values[i].present = values[i].last_moment >= moment;
		if (values[i].present)
			last = Min(last, values[i].last_moment);
	}
	return last;
}

static void
append_stretches(const IndexDef *def, Scanner *scanner, int row, int64 now, EntryValue *values, StringInfo scratch,
				 StringInfo out)
{
	const Schema *schema = def->table->schema;
	EntryValue *end = &values[def->index->schema->nkeys - 1];
	EntryValue *start = &values[def->nsources - 1];
	int64 event_time = NO_EVENT_TIME;
	int64 row_last;

	if (schema->ttl_slot >= 0)
		event_time = values[def->key_slots[schema->ttl_slot]].value.n;
	row_last = row_last_moment(schema, scanner, row, event_time);
	for (int i = 0; i < def->nsources; i++)
	{
		int slot = def->sources[i].kind == SOURCE_CELL ? def->table->attrs[def->sources[i].attnum - 1].slot : -1;

		if (slot < 0 || !values[i].present)
			continue;
		if (values[i].value.data != NULL)
			values[i].value.data = bytes_copy(bytes_of(values[i].value.data, values[i].value.n)).data;
		values[i].last_moment =
			cell_last_moment(&schema->columns[slot], scanner_versions(scanner, slot, row), event_time);
	}

	for (int64 moment = now; moment <= row_last;)
	{
		int64 last = expire_values(def, values, moment, row_last);

		end->present = true;
		end->value = value_of_int(last == NEVER ? NEVER : Max(last, MIN_TIMESTAMP) - INDEX_TTL * USECS_PER_SEC);
		append_entry(def, scanner, values, scratch, out);
		if (last == row_last)
			break;
		moment = last + 1;
		start->present = true;
		start->value = value_of_int(moment);
	}
}

void
index_row_entries(const IndexDef *def, Scanner *scanner, int row, int64 now, StringInfo scratch, StringInfo out)
{
	EntryValue *values = palloc(def->nsources * sizeof(EntryValue));

	for (int i = 0; i < def->nsources; i++)
	{
		AttrNumber attnum = def->sources[i].attnum;

		values[i].present =
			attnum != InvalidAttrNumber && read_source(def->table, scanner, row, attnum, &values[i].value);
	}
	if (def->expiring)
		append_stretches(def, scanner, row, now, values, scratch, out);
	else
		append_entry(def, scanner, values, scratch, out);
	pfree(values);
}

bool
index_entry_begun(const IndexDef *def, Scanner *entries, int row, int64 now)
{
	Value start;

	return !def->expiring || !scanner_value(entries, def->index->attrs[def->nsources - 1].slot, row, &start) ||
		   start.n <= now;
}

void
index_stored_entry(const IndexDef *def, Scanner *entries, int row, int64 now, StringInfo out)
{
	int count = def->nsources - (def->expiring && index_entry_begun(def, entries, row, now));

	begin_entry(out, scanner_key(entries, row));
	for (int i = 0; i < count; i++)
	{
		const Column *cell = cell_of(def, i);
		Value value;

		if (cell != NULL && scanner_value(entries, def->index->attrs[i].value_slot, row, &value))
			record_put(out, cell->id, value);
	}
}

static void
refuse_entry(const IndexDef *def)
{
	store_corrupt(def->index->store, SHADOW_CHUNKS, 0, "An index entry holds no rowkey.");
}

void
index_row_key(const IndexDef *def, Bytes entry_key, StringInfo out)
{
	const Schema *schema = def->table->schema;
	Value entry[MAX_KEY_PARTS];
	bool nulls[MAX_KEY_PARTS];
	Value parts[MAX_KEY_PARTS];

	if (rowkey_decode(def->index->schema, entry_key, entry, nulls, palloc(entry_key.len)) != def->index->schema->nkeys)
		refuse_entry(def);
	for (int slot = 0; slot < schema->nkeys; slot++)
	{
		const KeyCodec *codec = &def->table->keys[slot].codec;
		int own = def->key_slots[slot];
		Datum text;

		if (nulls[own] || (codec->reversed && !codec_decode(&codec->codec, entry[own], &text)))
			refuse_entry(def);
		else
			parts[slot] = codec->reversed ? keycodec_encode(codec, text) : entry[own];
	}
	rowkey_encode(out, schema, parts, NULL);
}

void
index_visit_entries(const IndexDef *def, View *view, EntryVisitor visit, void *arg)
{
	static const KeyRange everything = {{"", 0}, {"", 0}, false};
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "widecol index row", ALLOCSET_DEFAULT_SIZES);
	Scanner *scanner = scanner_begin(view, false);
	StringInfoData scratch;
	StringInfoData entries;
	const Batch *batch;

	initStringInfo(&scratch);
	initStringInfo(&entries);
	scanner_seek(scanner, &everything);
	while ((batch = scanner_next(scanner)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		for (int row = batch->first; row < batch->first + batch->count; row++)
		{
			resetStringInfo(&entries);
			index_row_entries(def, scanner, row, view->now, &scratch, &entries);
			for (ByteReader in = reader_of(bytes_of(entries.data, entries.len)); reader_left(&in) > 0;)
				visit(get_bytes(&in), arg);
			MemoryContextReset(row_context);
		}
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(row_context);
}
