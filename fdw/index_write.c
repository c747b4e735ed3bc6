/*
 * index_write.c
 *		Keeps indexes in step with their table.
 *
 * What a write does to a row depends on timestamps, versions and deletes, so it
 * is not worked out here.  Each row of a spill is read before the spill and
 * after it, and the difference between its entries is written.  The writer
 * holds the row's lock exclusively, so nothing else comes between.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "fdw/index_internal.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* More keys and old entries than this wait in a temporary file. */
#define SPOOL_BYTES (256 * 1024)

typedef struct WrittenIndex
{
	IndexDef *def;
	WriteBuffer *buffer; /* during the second half of a spill */
} WrittenIndex;

struct IndexWriter
{
	const WideTable *table;
	WrittenIndex *indexes;
	int nindexes;
	CommandId cid;
	StringInfoData scratch;
	StringInfoData entries;
	StringInfoData last_key;

	/* For each key of the spill: the key, then its old entries in each index. */
	StringInfoData spool;
	BufFile *spool_file;

	/* From a spill's first key to its end.  If its subtransaction fails, these are gone with it. */
	SubTransactionId spilling_in;
	MemoryContext spill_context;
	MemoryContext row_context;
	View *latest;
	Scanner *scanner;
	View *own; /* what a REPEATABLE READ transaction sees */
};

/* The transaction's snapshot, with all of its own writes. */
static Snapshot
own_snapshot(void)
{
	Snapshot snapshot = palloc(sizeof(SnapshotData));

	*snapshot = *GetTransactionSnapshot();
	snapshot->curcid = InvalidCommandId;
	snapshot->copied = false;
	snapshot->regd_count = 0;
	snapshot->active_count = 0;
	return snapshot;
}

static void
begin_spill(IndexWriter *writer)
{
	MemoryContext caller;

	writer->spilling_in = GetCurrentSubTransactionId();
	writer->spill_context = AllocSetContextCreate(CurTransactionContext, "widecol index spill", ALLOCSET_DEFAULT_SIZES);
	writer->row_context = AllocSetContextCreate(writer->spill_context, "widecol index row", ALLOCSET_DEFAULT_SIZES);
	writer->spool_file = NULL;
	resetStringInfo(&writer->spool);

	caller = MemoryContextSwitchTo(writer->spill_context);
	writer->own = IsolationUsesXactSnapshot() ? view_open(writer->table->store, own_snapshot()) : NULL;
	writer->latest = view_open_latest(writer->table->store);

	/* An entry that has expired by now is still live to a statement that began earlier, so it goes too. */
	writer->latest->now = BEFORE_ALL_EXPIRY;
	if (writer->own != NULL)
		writer->own->now = BEFORE_ALL_EXPIRY;
	writer->scanner = scanner_begin(writer->latest, false);
	MemoryContextSwitchTo(caller);
}

/* The entries of the scanner's row, or of none; they live until the next call. */
static Bytes
read_entries(IndexWriter *writer, const IndexDef *def, int row)
{
	resetStringInfo(&writer->entries);
	if (row >= 0)
		index_row_entries(def, writer->scanner, row, writer->latest->now, &writer->scratch, &writer->entries);
	return buffer_bytes(&writer->entries);
}

static void
write_spool(IndexWriter *writer)
{
	if (writer->spool_file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->spill_context);

		writer->spool_file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}
	BufFileWrite(writer->spool_file, &writer->spool.len, sizeof(writer->spool.len));
	BufFileWrite(writer->spool_file, writer->spool.data, writer->spool.len);
	resetStringInfo(&writer->spool);
}

static bool
read_spool(IndexWriter *writer)
{
	int length;

	resetStringInfo(&writer->spool);
	if (BufFileRead(writer->spool_file, &length, sizeof(length)) == 0)
		return false;
	if (BufFileRead(writer->spool_file, buffer_reserve(&writer->spool, length), length) != (size_t) length)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read index entries from a temporary file")));
	writer->spool.len = length;
	return true;
}

static void
note_key(void *arg, Bytes key)
{
	IndexWriter *writer = arg;
	MemoryContext caller;
	int row;

	if (writer->spilling_in != GetCurrentSubTransactionId())
		begin_spill(writer);
	else if (bytes_equal(key, buffer_bytes(&writer->last_key)))
		return;
	resetStringInfo(&writer->last_key);
	put_raw(&writer->last_key, key);
	key = buffer_bytes(&writer->last_key);

	/* This transaction would go on seeing the entries of the row as it was, beside the new ones. */
	caller = MemoryContextSwitchTo(writer->row_context);
	if (writer->own != NULL && view_row_changed(writer->own, writer->latest, key))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent update")));
	row = scanner_get(writer->scanner, key);
	put_bytes(&writer->spool, key);
	for (int i = 0; i < writer->nindexes; i++)
		put_bytes(&writer->spool, read_entries(writer, writer->indexes[i].def, row));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->row_context);
	if (writer->spool.len > SPOOL_BYTES)
		write_spool(writer);
}

static bool
has_entry(Bytes entries, Bytes entry)
{
	for (ByteReader in = reader_of(entries); reader_left(&in) > 0;)
	{
		if (bytes_equal(get_bytes(&in), entry))
			return true;
	}
	return false;
}

/* A changed entry is deleted first, or a cell that has become NULL would stay. */
static void
write_difference(IndexWriter *writer, WriteBuffer *buffer, Bytes before, Bytes after)
{
	for (ByteReader in = reader_of(before); reader_left(&in) > 0;)
	{
		Bytes entry = get_bytes(&in);

		if (has_entry(after, entry))
			continue;
		record_begin(&writer->scratch, record_key(entry), DEFAULT_TS);
		record_add(&writer->scratch, MARKER_COLUMN_ID, NULL, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
		writebuffer_add(buffer, buffer_bytes(&writer->scratch));
	}
	for (ByteReader in = reader_of(after); reader_left(&in) > 0;)
	{
		Bytes entry = get_bytes(&in);

		if (!has_entry(before, entry))
			writebuffer_add(buffer, entry);
	}
}

static void
settle_spool(IndexWriter *writer)
{
	for (ByteReader in = reader_of(buffer_bytes(&writer->spool)); reader_left(&in) > 0;)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->row_context);
		int row = scanner_get(writer->scanner, get_bytes(&in));

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < writer->nindexes; i++)
		{
			Bytes before = get_bytes(&in);

			write_difference(writer, writer->indexes[i].buffer, before,
							 read_entries(writer, writer->indexes[i].def, row));
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(writer->row_context);
	}
	resetStringInfo(&writer->spool);
}

static void
settle_spool_file(IndexWriter *writer)
{
	write_spool(writer);
	if (BufFileSeek(writer->spool_file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind a temporary file of index entries")));
	while (read_spool(writer))
		settle_spool(writer);
	BufFileClose(writer->spool_file);
	writer->spool_file = NULL;
}

static void
end_spill(void *arg)
{
	IndexWriter *writer = arg;
	MemoryContext caller;

	if (writer->spilling_in != GetCurrentSubTransactionId())
		return;
	view_close(writer->latest);
	if (writer->own != NULL)
		view_close(writer->own);

	caller = MemoryContextSwitchTo(writer->spill_context);
	writer->latest = view_open_latest(writer->table->store);
	writer->scanner = scanner_begin(writer->latest, false);
	for (int i = 0; i < writer->nindexes; i++)
		writer->indexes[i].buffer = writebuffer_begin(writer->indexes[i].def->index->store, writer->cid, false);
	if (writer->spool_file != NULL)
		settle_spool_file(writer);
	else
		settle_spool(writer);
	view_close(writer->latest);
	for (int i = 0; i < writer->nindexes; i++)
		writebuffer_end(writer->indexes[i].buffer);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(writer->spill_context);
	writer->spilling_in = InvalidSubTransactionId;
}

IndexWriter *
index_writer_begin(const WideTable *table, WriteBuffer *buffer, CommandId cid)
{
	IndexWriter *writer;
	ListCell *cell;

	if (table->indexes == NIL)
		return NULL;
	writer = palloc0(sizeof(IndexWriter));
	writer->table = table;
	writer->cid = cid;
	writer->indexes = palloc(list_length(table->indexes) * sizeof(WrittenIndex));
	foreach(cell, table->indexes)
	{
		IndexDef *def = index_open_def(table, lfirst_oid(cell), RowExclusiveLock, false);

		if (def != NULL)
			writer->indexes[writer->nindexes++].def = def;
	}
	initStringInfo(&writer->scratch);
	initStringInfo(&writer->entries);
	initStringInfo(&writer->last_key);
	initStringInfo(&writer->spool);
	writebuffer_watch(buffer, (SpillWatcher){note_key, end_spill, writer});
	return writer;
}

void
index_writer_end(IndexWriter *writer)
{
	if (writer == NULL)
		return;
	pfree(writer->scratch.data);
	pfree(writer->entries.data);
	pfree(writer->last_key.data);
	pfree(writer->spool.data);
}

void
index_truncate(const WideTable *table)
{
	ListCell *cell;

	foreach(cell, table->indexes)
	{
		IndexDef *def = index_open_def(table, lfirst_oid(cell), AccessExclusiveLock, true);

		if (def != NULL)
			store_truncate(def->index->store);
	}
}

static void
add_entry(Bytes entry, void *buffer)
{
	writebuffer_add(buffer, entry);
}

void
index_fill(const IndexDef *def)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol index build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	View *view = view_open_latest(def->table->store);
	WriteBuffer *buffer = writebuffer_begin(def->index->store, GetCurrentCommandId(true), false);

	index_visit_entries(def, view, add_entry, buffer);
	view_close(view);
	writebuffer_end(buffer);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	CommandCounterIncrement();
}

void
index_rebuild(const WideTable *table)
{
	ListCell *cell;

	index_truncate(table);
	foreach(cell, table->indexes)
	{
		IndexDef *def = index_open_def(table, lfirst_oid(cell), NoLock, true);

		if (def != NULL && def->matches)
			index_fill(def);
	}
}
