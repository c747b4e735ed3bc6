/*
 * shard_rows.c
 *		Carries a table's rows, with all their versions, to a new table on another server.
 *
 * A page is its version, the key that the next page starts at, and records
 * compressed with Snappy, then the highest stamp among them and the signature of
 * each column's type.  Its records number a column by its position among the live
 * ones, since column ids are a table's own.  An empty record ends a round: what
 * follows it is written under a later stamp.
 */
#include "postgres.h"

#include <snappy-c.h>

#include "access/generic_xlog.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "commands/tablecmds.h"
#include "fdw/tuple.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/hlog.h"
#include "storage/writebuffer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#define PAGE_VERSION 1

/* A page ends with the first row that passes this size, and a record with the first cell. */
#define PAGE_BYTES (8 * 1024 * 1024)
#define RECORD_BYTES (1024 * 1024)

PG_FUNCTION_INFO_V1(widecol_shard_stand_ins);
PG_FUNCTION_INFO_V1(widecol_shard_export);
PG_FUNCTION_INFO_V1(widecol_shard_import);
PG_FUNCTION_INFO_V1(widecol_shard_seal);

/* One end of a shard's range: a value of the first key column. */
typedef struct ShardBound
{
	bool open;
	Datum value;
} ShardBound;

typedef struct Export
{
	const WideTable *table;
	ShardBound low;
	ShardBound high;
	FmgrInfo *compare; /* NULL where the range of keys is exact */
	uint32 *numbers;   /* by slot; 0 for the marker, and dropped columns that have no stand-in */
	uint32 nlive;	   /* the numbers from here on are stand-ins */
	Scanner *scanner;
	Bytes key;
	int64 last_stamp;
	StringInfoData record;
	StringInfoData records;
	List *rounds; /* StringInfos of the records that go before those, in order */
	int64 bytes;  /* of all records */
	MemoryContext context;
} Export;

/* For each number, from 0, the slot that holds its cells, or -1. */
static int
slots_by_number(const WideTable *table, int **slots)
{
	int count = 0;

	*slots = palloc((table->natts + 1) * sizeof(int));
	(*slots)[count++] = schema_marker_slot(table->schema);
	for (int i = 0; i < table->natts; i++)
	{
		const WideAttr *attr = &table->attrs[i];
		int slot = attr->role == ATTR_KEY ? attr->value_slot : attr->slot;

		if (attr->role != ATTR_DROPPED)
			(*slots)[count++] = slot > table->schema->nkeys ? slot : -1;
	}
	return count;
}

static const Retention *
current_rule(const Schema *schema, int slot)
{
	return &schema->columns[slot].rules[schema->columns[slot].nrules - 1];
}

/*
 * A dropped column's cells still keep their rows alive.  They go as puts of the key
 * alone if those expire alike.  These slots' do not, so the new table has a column
 * to stand in for each, which is dropped once it is filled.
 */
static List *
stand_in_slots(const WideTable *table)
{
	const Schema *schema = table->schema;
	const Retention *marker = current_rule(schema, schema_marker_slot(schema));
	Bitmapset *live = NULL;
	List *dropped = NIL;
	int *slots;

	for (int number = slots_by_number(table, &slots) - 1; number > 0; number--)
		live = bms_add_member(live, Max(slots[number], 0));
	for (int slot = schema_marker_slot(schema) + 1; slot < schema->ncolumns; slot++)
	{
		if (!bms_is_member(slot, live) && schema->columns[slot].role != COLUMN_PASSIVE &&
			(current_rule(schema, slot)->ttl != marker->ttl ||
			 current_rule(schema, slot)->min_versions != marker->min_versions))
			dropped = lappend_int(dropped, slot);
	}
	return dropped;
}

/* (rel): the ttl in microseconds, or NULL, and the min_versions of each stand-in. */
Datum
widecol_shard_stand_ins(PG_FUNCTION_ARGS)
{
	Relation rel = widetable_open(PG_GETARG_OID(0), AccessShareLock, true);
	const WideTable *table = widetable_get(rel);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, stand_in_slots(table))
	{
		const Retention *rule = current_rule(table->schema, lfirst_int(cell));
		Datum values[2] = {Int64GetDatum(rule->ttl), Int32GetDatum(rule->min_versions)};
		bool nulls[2] = {rule->ttl == TTL_FOREVER, false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}

static ShardBound
parse_bound(const WideTable *table, const NullableDatum *argument)
{
	Oid input;
	Oid parameter;

	if (argument->isnull)
		return (ShardBound){.open = true};
	getTypeInputInfo(table->keys[0].codec.codec.type, &input, &parameter);
	return (ShardBound){false, OidInputFunctionCall(input, TextDatumGetCString(argument->value), parameter, -1)};
}

/* Where the bound lies among the keys; empty for an open one. */
static Bytes
bound_key(const WideTable *table, ShardBound bound)
{
	const Column *part = &table->schema->columns[0];
	StringInfoData key;
	Value value;

	if (bound.open)
		return bytes_of("", 0);
	initStringInfo(&key);
	value = keycodec_encode(&table->keys[0].codec, bound.value);
	rowkey_append_part(&key, part, &value);
	if (part->descending)
		rowkey_successor(&key);
	return bytes_of(key.data, key.len);
}

/* The keys to read.  Unless they are exactly the shard's, each row is compared with the bounds too. */
static KeyRange
choose_range(Export *export)
{
	const WideTable *table = export->table;
	bool descending = table->schema->columns[0].descending;
	KeyRange range = {bytes_of("", 0), bytes_of("", 0), false};

	if (table->keys[0].ordered && table->schema->salt_buckets == 0)
	{
		range.start = bound_key(table, descending ? export->high : export->low);
		range.stop = bound_key(table, descending ? export->low : export->high);
	}
	if (descending || !table->keys[0].ordered || table->schema->salt_buckets > 0)
		export->compare = &lookup_type_cache(table->keys[0].codec.codec.type, TYPECACHE_CMP_PROC_FINFO)->cmp_proc_finfo;
	return range;
}

static bool
is_below(const Export *export, Datum value, ShardBound bound)
{
	return DatumGetInt32(FunctionCall2Coll(export->compare, export->table->keys[0].collation, value, bound.value)) < 0;
}

static bool
is_in_shard(const Export *export, int row)
{
	bool isnull;
	Datum value;

	if (export->compare == NULL)
		return true;
	value = tuple_read_attr(export->table, export->scanner, row, export->table->keys[0].attnum, &isnull);
	return (export->low.open || !is_below(export, value, export->low)) &&
		   (export->high.open || is_below(export, value, export->high));
}

static void
end_record(Export *export, StringInfo records)
{
	put_bytes(records, bytes_of(export->record.data, export->record.len));
	export->bytes += export->record.len;
	resetStringInfo(&export->record);
}

static void
export_edit(Export *export, uint32 number, const Bytes *qualifier, EditKind kind, Value value, int64 ts)
{
	if (export->record.len > RECORD_BYTES)
		end_record(export, &export->records);
	if (export->record.len == 0)
		record_begin(&export->record, export->key, ts);
	record_add(&export->record, number, qualifier, kind, value, ts);
}

/* A row delete leads all edits of its stamp, so the put that it hides needs an earlier round. */
static void
export_marker_edit(Export *export, int round, EditKind kind, int64 ts)
{
	if (round == list_length(export->rounds))
	{
		MemoryContext caller = MemoryContextSwitchTo(export->context);

		export->rounds = lappend(export->rounds, makeStringInfo());
		MemoryContextSwitchTo(caller);
	}
	export_edit(export, 0, NULL, kind, value_of_int(0), ts);
	end_record(export, list_nth(export->rounds, round));
}

static int
compare_by_deletion(const void *a, const void *b)
{
	const CellVersion *first = a;
	const CellVersion *second = b;

	if (first->deleted_at != second->deleted_at)
		return first->deleted_at < second->deleted_at ? -1 : 1;
	return (first->ts > second->ts) - (first->ts < second->ts);
}

/*
 * Writes the history again: the versions that each delete hid, that delete, and
 * last the live ones.  Of a dropped column, only the times of the live ones go.
 * The marker is the first cell of its row.
 */
static void
export_cell(Export *export, int slot, const Bytes *qualifier, const VersionList *versions)
{
	uint32 number = export->numbers[slot];
	size_t size = versions->count * sizeof(CellVersion);
	bool has_values = number > 0 && number < export->nlive;
	bool is_marker = slot == schema_marker_slot(export->table->schema);
	int round = 0;
	CellVersion *items;

	if (size == 0 || (number == 0 && export->table->schema->columns[slot].role == COLUMN_PASSIVE))
		return;
	items = memcpy(palloc(size), versions->items, size);
	qsort(items, versions->count, sizeof(CellVersion), compare_by_deletion);
	for (int i = 0; i < versions->count; i++)
	{
		int64 deleted_at = items[i].deleted_at;
		bool delete_follows =
			deleted_at != NOT_DELETED && (i + 1 == versions->count || items[i + 1].deleted_at != deleted_at);

		export->last_stamp = Max(export->last_stamp, items[i].seq);
		if (has_values)
			export_edit(export, number, qualifier, EDIT_PUT, items[i].value, items[i].ts);
		else if (deleted_at == NOT_DELETED)
			export_edit(export, number, NULL, EDIT_PUT, value_of_int(0), items[i].ts);
		else if (is_marker)
			export_marker_edit(export, round, EDIT_PUT, items[i].ts);
		if (delete_follows && has_values)
			export_edit(export, number, qualifier, EDIT_DELETE, value_of_int(0), deleted_at);
		else if (delete_follows && is_marker)
			export_marker_edit(export, ++round, EDIT_DELETE, deleted_at);
	}
	pfree(items);
}

static void
export_row(Export *export, int row)
{
	const Schema *schema = export->table->schema;
	Scanner *scanner = export->scanner;
	Bytes qualifier;
	Value value;

	export->key = bytes_copy(scanner_key(scanner, row));
	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		if (schema->columns[slot].role != COLUMN_MAP)
		{
			export_cell(export, slot, NULL, scanner_versions(scanner, slot, row));
			continue;
		}
		scanner_map_seek(scanner, slot, row, bytes_of("", 0));
		while (scanner_map_next(scanner, &qualifier, &value))
		{
			CHECK_FOR_INTERRUPTS();
			export_cell(export, slot, &qualifier, scanner_map_versions(scanner));
		}
	}
	if (export->record.len > 0)
		end_record(export, &export->records);
}

/* Returns the first key that did not fit, which is empty at the end. */
static Bytes
export_rows(Export *export, const KeyRange *range)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol shard row", ALLOCSET_DEFAULT_SIZES);
	const Batch *batch;

	scanner_seek(export->scanner, range);
	while ((batch = scanner_next(export->scanner)) != NULL)
	{
		for (int row = batch->first; row < batch->first + batch->count; row++)
		{
			MemoryContext caller;

			if (export->bytes > PAGE_BYTES)
				return bytes_copy(scanner_key(export->scanner, row));
			caller = MemoryContextSwitchTo(context);
			if (is_in_shard(export, row))
				export_row(export, row);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(context);
		}
	}
	return bytes_of("", 0);
}

static Bytes
bytea_bytes(const bytea *value)
{
	return bytes_of(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

static Bytes
pack_records(const Export *export)
{
	StringInfoData all;
	ListCell *cell;
	size_t len;
	char *packed;

	initStringInfo(&all);
	foreach(cell, export->rounds)
	{
		const StringInfoData *round = lfirst(cell);

		put_raw(&all, bytes_of(round->data, round->len));
		put_bytes(&all, bytes_of("", 0));
	}
	put_raw(&all, bytes_of(export->records.data, export->records.len));
	len = snappy_max_compressed_length(all.len);
	packed = palloc(len);
	if (snappy_compress(all.data, all.len, packed, &len) != SNAPPY_OK)
		elog(ERROR, "could not compress a page of rows");
	return bytes_of(packed, len);
}

static Datum
make_page(const Export *export, TupleDesc desc, Bytes next)
{
	StringInfoData page;

	initStringInfo(&page);
	put_varint(&page, PAGE_VERSION);
	put_bytes(&page, next);
	put_bytes(&page, pack_records(export));
	put_signed(&page, export->last_stamp);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const char *signature = column->attisdropped ? NULL : codec_signature(column->atttypid, column->atttypmod);

		if (signature != NULL)
			put_bytes(&page, bytes_of(signature, strlen(signature)));
	}
	return PointerGetDatum(cstring_to_text_with_len(page.data, page.len));
}

static void
number_columns(Export *export)
{
	int *slots;
	ListCell *cell;

	export->numbers = palloc0(export->table->schema->ncolumns * sizeof(uint32));
	export->nlive = slots_by_number(export->table, &slots);
	for (uint32 number = 1; number < export->nlive; number++)
	{
		if (slots[number] >= 0)
			export->numbers[slots[number]] = number;
	}
	foreach(cell, stand_in_slots(export->table))
		export->numbers[lfirst_int(cell)] = export->nlive + foreach_current_index(cell);
}

/* (rel, start_key, end_key, resume): the caller keeps writers out from the first page to the last. */
Datum
widecol_shard_export(PG_FUNCTION_ARGS)
{
	Relation rel = widetable_open(PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0), AccessShareLock, true);
	const WideTable *table = widetable_get(rel);
	Export export = {table, parse_bound(table, &fcinfo->args[1]), parse_bound(table, &fcinfo->args[2])};
	KeyRange range = choose_range(&export);
	View *view = view_open_latest(table->store);
	Datum page;

	if (!PG_ARGISNULL(3))
		range.start = bytea_bytes(PG_GETARG_BYTEA_PP(3));
	number_columns(&export);
	initStringInfo(&export.record);
	initStringInfo(&export.records);
	export.context = CurrentMemoryContext;
	view->with_deleted = true;
	export.scanner = scanner_begin(view, false);
	page = make_page(&export, RelationGetDescr(rel), export_rows(&export, &range));
	view_close(view);
	table_close(rel, NoLock);
	return page;
}

static void
require_sound(bool sound)
{
	if (!sound)
		ereport(ERROR, (errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("page of rows does not suit the table"),
						errhint("Install the same release of widecol_fdw on all servers.")));
}

/* Nobody else can see such a table, so it needs no row locks, and it goes if the transaction fails. */
static Relation
open_new_table(Oid relid)
{
	Relation rel = widetable_open(relid, AccessExclusiveLock, true);

	if (rel->rd_createSubid != GetCurrentSubTransactionId())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("\"%s\" was not created in this transaction", RelationGetRelationName(rel)),
						errhint("Use widecol.distribute(), widecol.move_shard() or widecol.split_shard().")));
	CheckTableNotInUse(rel, "widecol.distribute()");
	return rel;
}

static Bytes
unpack_records(Bytes packed)
{
	size_t len;
	char *records;

	require_sound(snappy_uncompressed_length(packed.data, packed.len, &len) == SNAPPY_OK && len < MaxAllocSize);
	records = palloc(len);
	require_sound(snappy_uncompress(packed.data, packed.len, records, &len) == SNAPPY_OK);
	return bytes_of(records, len);
}

static void
renumber_record(const WideTable *table, const int *slots, int nslots, Bytes record, StringInfo out)
{
	const Schema *schema = table->schema;
	RecordReader reader;
	RecordEdit item;

	record_open(&reader, record, DEFAULT_TS);
	require_sound(!reader.in.failed && reader.key.len <= MAX_KEY_BYTES &&
				  rowkey_prefix_length(schema, reader.key, schema->nkeys) == (int) reader.key.len);
	record_begin(out, reader.key, reader.ts);
	for (bool first = true; record_next(&reader, &item); first = false)
	{
		const Column *column;

		require_sound(item.column_id < (uint64) nslots && slots[item.column_id] >= 0);
		column = &schema->columns[slots[item.column_id]];
		require_sound(
			(item.edit.kind == EDIT_PUT || (item.edit.kind == EDIT_DELETE && (item.column_id > 0 || first))) &&
			item.qualified == (column->role == COLUMN_MAP) && IS_VALID_TIMESTAMP(item.edit.ts));
		if (column->role == COLUMN_COUNTER)
			hlog_note_counter(table->store, item.edit.value.n);
		record_add(out, column->id, item.qualified ? &item.qualifier : NULL, item.edit.kind, item.edit.value,
				   item.edit.ts == reader.ts ? DEFAULT_TS : item.edit.ts);
	}
	require_sound(!reader.in.failed);
}

static void
import_records(const WideTable *table, Bytes records)
{
	WriteBuffer *buffer = writebuffer_begin(table->store, GetCurrentCommandId(true), false);
	StringInfoData record;
	int *slots;
	int nslots = slots_by_number(table, &slots);

	initStringInfo(&record);
	for (ByteReader in = reader_of(records); reader_left(&in) > 0;)
	{
		Bytes sent = get_bytes(&in);

		CHECK_FOR_INTERRUPTS();
		require_sound(!in.failed);
		if (sent.len == 0)
		{
			writebuffer_spill(buffer);
			continue;
		}
		renumber_record(table, slots, nslots, sent, &record);
		writebuffer_add(buffer, bytes_of(record.data, record.len));
	}
	writebuffer_end(buffer);
}

/* Types are known by name, and this server's may lack a label or have other fields. */
static void
check_types(TupleDesc desc, ByteReader *in)
{
	for (int i = 0; reader_left(in) > 0; i++)
	{
		Bytes signature = get_bytes(in);
		Form_pg_attribute column;

		require_sound(!in->failed && i < desc->natts && !TupleDescAttr(desc, i)->attisdropped);
		column = TupleDescAttr(desc, i);
		if (!codec_can_read(pnstrdup(signature.data, signature.len), column->atttypid, column->atttypmod))
			ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
							errmsg("type %s of column \"%s\" is defined differently on the shard's server",
								   format_type_be(column->atttypid), NameStr(column->attname)),
							errhint("Give the type the same labels or fields on all servers.")));
	}
}

/* (rel, page): returns the key to ask the next page for, or NULL. */
Datum
widecol_shard_import(PG_FUNCTION_ARGS)
{
	Relation rel = open_new_table(PG_GETARG_OID(0));
	const WideTable *table = widetable_get(rel);
	ByteReader in = reader_of(bytea_bytes(PG_GETARG_BYTEA_PP(1)));
	uint64 version = get_varint(&in);
	Bytes next = get_bytes(&in);
	Bytes packed = get_bytes(&in);
	int64 last_stamp = get_signed(&in);

	require_sound(!in.failed && version == PAGE_VERSION && IS_VALID_TIMESTAMP(last_stamp) && table->indexes == NIL &&
				  !OidIsValid(table->index_of));
	check_types(RelationGetDescr(rel), &in);

	/* If this server's clock is behind, its puts would be stamped beneath the cells that they replace. */
	hlog_advance_clock(table->store, last_stamp);
	import_records(table, unpack_records(packed));
	table_close(rel, NoLock);
	if (next.len == 0)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text_with_len(next.data, (int) next.len));
}

static void
freeze_page(Relation heap, BlockNumber block)
{
	Buffer buffer = ReadBuffer(heap, block);
	GenericXLogState *change;
	Page page;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (PageIsNew(BufferGetPage(buffer)))
	{
		UnlockReleaseBuffer(buffer);
		return;
	}
	change = GenericXLogStart(heap);
	page = GenericXLogRegisterBuffer(change, buffer, 0);
	for (OffsetNumber offset = PageGetMaxOffsetNumber(page); offset >= FirstOffsetNumber; offset--)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleHeader header = ItemIdIsNormal(item) ? (HeapTupleHeader) PageGetItem(page, item) : NULL;

		if (header != NULL && (header->t_infomask & HEAP_XMAX_INVALID) &&
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)))
			HeapTupleHeaderSetXminFrozen(header);
	}
	GenericXLogFinish(change);
	UnlockReleaseBuffer(buffer);
}

/*
 * Shows a new, flushed table's rows to every snapshot, as COPY FREEZE does.  postgres_fdw
 * keeps one snapshot on a server for a whole transaction, and one that began
 * before the shard arrived would otherwise find it empty.
 */
Datum
widecol_shard_seal(PG_FUNCTION_ARGS)
{
	Relation rel = open_new_table(PG_GETARG_OID(0));
	Store *store = widetable_get(rel)->store;

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		Relation heap = table_open(store->shadow[kind], AccessExclusiveLock);
		BlockNumber blocks = heap->rd_createSubid == rel->rd_createSubid ? RelationGetNumberOfBlocks(heap) : 0;

		for (BlockNumber block = 0; block < blocks; block++)
		{
			CHECK_FOR_INTERRUPTS();
			freeze_page(heap, block);
		}
		table_close(heap, NoLock);
		store_note_outside_write(store->relid, store->shadow[kind]);
	}
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}
