/*
 * index_scan.c
 *		Reads a table through an index.
 *
 * A plan can outlive what made its index right to use: the index may be newer
 * than the snapshot, and it has no history for widecol.as_of.  The scan then
 * works out the entries that it needs from the table itself.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "fdw/index_internal.h"
#include "fdw/projection.h"
#include "fdw/rowscan.h"
#include "miscadmin.h"
#include "storage/settings.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif

/* About how many rows of a batch to expect at first; a LIMIT often ends the scan there. */
#define FIRST_ROWS 8

typedef struct IndexRead
{
	MemoryContext context;
	const IndexDef *def;
	Bitmapset *attrs;
	KeyOrder order;
	bool serves;
	bool covering;
	Projection *projection; /* of the index if it covers, else of the table */

	/* The index's entries, or if it does not serve, the table's rows. */
	KeyReader *reader;
	Scanner *batch_scanner;
	const Batch *batch;
	int taken; /* of the batch */
	int64 returned;
	bool finished;
	int64 now;

	/* Gets from the table. */
	View *view;
	Scanner *rows;
	StringInfoData key;

	Tuplesortstate *sorted; /* the keys of the worked-out entries */
} IndexRead;

static Projection *
project(const IndexRead *read, const Bitmapset *attrs, bool from_index)
{
	const IndexDef *def = read->def;
	Projection *projection = projection_create(from_index ? def->index : def->table);

	for (int member = -1; (member = bms_next_member(attrs, member)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) member;

		if (def->table->attrs[attnum - 1].role == ATTR_DROPPED)
			continue;
		if (from_index)
			projection_add(projection, index_attnum_of(def, attnum), attnum - 1);
		else
			projection_add(projection, attnum, attnum - 1);
	}
	return projection;
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	const WideTable *table = widetable_get(node->ss.ss_currentRelation);
	Oid index_relid = linitial_oid(list_nth(plan->fdw_private, INDEX_PLAN_RELID));
	IndexRead *read = palloc0(sizeof(IndexRead));
	ListCell *cell;

	read->context = CurrentMemoryContext;
	read->def = index_open_def(table, index_relid, AccessShareLock, false);
	if (read->def == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("an index on widecol table \"%s\" has just been dropped", get_rel_name(table->relid)),
						errhint("Run the query again.")));
	foreach(cell, (List *) list_nth(plan->fdw_private, INDEX_PLAN_ATTRS))
		read->attrs = bms_add_member(read->attrs, lfirst_int(cell));
	read->order = (KeyOrder) intVal(list_nth(plan->fdw_private, INDEX_PLAN_ORDER));
	read->serves = (eflags & EXEC_FLAG_EXPLAIN_ONLY) != 0 ||
				   (widecol_settings.as_of == AS_OF_NEWEST && index_serves(read->def, node->ss.ps.state->es_snapshot));
	if (read->serves)
		read->reader = keyreader_begin(read->def->index, &node->ss.ps, list_nth(plan->fdw_private, INDEX_PLAN_PROGRAM),
									   plan->fdw_exprs, read->order);
	else
	{
		read->reader = keyreader_begin(table, &node->ss.ps, NIL, NIL, KEY_ORDER_ANY);
		read->attrs = rowscan_add_attrs(read->attrs, table, (Node *) plan->fdw_recheck_quals, plan->scan.scanrelid);
	}
	read->covering = read->serves && index_covers(read->def, read->attrs);
	read->projection = project(read, read->attrs, read->covering);
	initStringInfo(&read->key);

	/* What an enclosing statement has buffered has no entries until it is spilled. */
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		writebuffer_spill_before(table->store, node->ss.ps.state->es_snapshot->curcid);
	node->fdw_state = read;
}

/* The reader's next row, or -1. */
static int
next_row(IndexRead *read)
{
	while (read->batch == NULL || read->taken == read->batch->count)
	{
		read->batch = read->finished ? NULL : keyreader_next(read->reader, &read->batch_scanner);
		read->finished = read->batch == NULL;
		if (read->finished)
			return -1;
		read->taken = 0;
		read->now = keyreader_view(read->reader)->now;
		if (read->covering || !read->serves)
			projection_set_batch(read->projection, read->batch_scanner, read->batch,
								 read->order == KEY_ORDER_ANY || read->returned > FIRST_ROWS
									 ? read->batch->count
									 : Min(read->batch->count, FIRST_ROWS));
	}
	keyreader_counters(read->reader)->rows_examined++;
	read->taken++;
	if (read->order == KEY_ORDER_REVERSE && read->serves)
		return read->batch->first + read->batch->count - read->taken;
	return read->batch->first + read->taken - 1;
}

static void
store_row(IndexRead *read, int row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	projection_read(read->projection, row, slot->tts_values, slot->tts_isnull);
	ExecStoreVirtualTuple(slot);
}

static void
open_table(IndexRead *read, ForeignScanState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(read->context);
	const View *entries = keyreader_view(read->reader);

	read->view = view_open(read->def->table->store, node->ss.ps.state->es_snapshot);
	read->view->now = entries->now;
	read->view->as_of = entries->as_of;
	read->rows = scanner_begin(read->view, false);
	MemoryContextSwitchTo(caller);
}

/* False if a compaction has found the row expired, by a later clock than this statement's. */
static bool
fetch_row(IndexRead *read, ForeignScanState *node, Bytes entry_key)
{
	KeyRange range = {.single = true};
	const Batch *batch;

	if (read->rows == NULL)
		open_table(read, node);
	index_row_key(read->def, entry_key, &read->key);
	range.start = bytes_of(read->key.data, read->key.len);
	scanner_seek(read->rows, &range);
	batch = scanner_next(read->rows);
	if (batch == NULL && !read->def->expiring)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("index \"%s\" has an entry for a row that widecol table \"%s\" does not have",
							   read->def->name, get_rel_name(read->def->table->relid)),
						errhint("Drop the index with widecol.drop_index(), and create it again.")));
	if (batch == NULL)
		return false;
	projection_set_batch(read->projection, read->rows, batch, 1);
	store_row(read, batch->first, node->ss.ss_ScanTupleSlot);
	return true;
}

static void
add_entry_key(IndexRead *read, int row, StringInfo entries)
{
	ByteReader in;
	Bytes key;
	bytea *copy;

	resetStringInfo(entries);
	index_row_entries(read->def, read->batch_scanner, row, read->now, &read->key, entries);
	if (entries->len == 0)
		return;
	in = reader_of(bytes_of(entries->data, entries->len));
	key = record_key(get_bytes(&in));
	copy = palloc(VARHDRSZ + key.len);
	SET_VARSIZE(copy, VARHDRSZ + key.len);
	memcpy(VARDATA(copy), key.data, key.len);
	tuplesort_putdatum(read->sorted, PointerGetDatum(copy), false);
}

static void
work_out_entries(IndexRead *read, ForeignScanState *node)
{
	ExprContext *econtext = node->ss.ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(read->context);
	TypeCacheEntry *type = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	StringInfoData entries;
	int row;

	read->sorted = tuplesort_begin_datum(BYTEAOID, read->order == KEY_ORDER_REVERSE ? type->gt_opr : type->lt_opr,
										 InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
	initStringInfo(&entries);
	MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	while ((row = next_row(read)) >= 0)
	{
		store_row(read, row, node->ss.ss_ScanTupleSlot);
		econtext->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
		if (ExecQual(node->fdw_recheck_quals, econtext))
			add_entry_key(read, row, &entries);
		ResetExprContext(econtext);
	}
	tuplesort_performsort(read->sorted);
	pfree(entries.data);
	MemoryContextSwitchTo(caller);
}

static bool
next_worked_out(IndexRead *read, ForeignScanState *node)
{
	Datum key;
	bool isnull;

	if (read->sorted == NULL)
		work_out_entries(read, node);
#if PG_VERSION_NUM >= 160000
	while (tuplesort_getdatum(read->sorted, true, true, &key, &isnull, NULL))
#else
	while (tuplesort_getdatum(read->sorted, true, &key, &isnull, NULL))
#endif
	{
		const bytea *bytes = DatumGetByteaPP(key);

		if (fetch_row(read, node, bytes_of(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes))))
			return true;
	}
	return false;
}

static bool
next_stored(IndexRead *read, ForeignScanState *node)
{
	int row;

	while ((row = next_row(read)) >= 0)
	{
		if (!index_entry_begun(read->def, read->batch_scanner, row, read->now))
			continue;
		if (read->covering)
			store_row(read, row, node->ss.ss_ScanTupleSlot);
		else if (!fetch_row(read, node, scanner_key(read->batch_scanner, row)))
			continue;
		read->returned++;
		return true;
	}
	return false;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	IndexRead *read = node->fdw_state;

	if (read->serves ? next_stored(read, node) : next_worked_out(read, node))
		return node->ss.ss_ScanTupleSlot;
	return ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

static void
forget_sorted(IndexRead *read)
{
	if (read->sorted != NULL)
		tuplesort_end(read->sorted);
	read->sorted = NULL;
}

static void
restart_scan(ForeignScanState *node)
{
	IndexRead *read = node->fdw_state;

	forget_sorted(read);
	keyreader_rescan(read->reader);
	read->batch = NULL;
	read->finished = false;
	read->returned = 0;
}

static void
end_scan(ForeignScanState *node)
{
	IndexRead *read = node->fdw_state;

	forget_sorted(read);
	keyreader_end(read->reader);
	if (read->rows != NULL)
	{
		scanner_end(read->rows);
		view_close(read->view);
	}
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	IndexRead *read = node->fdw_state;

	if (read->serves)
		ExplainPropertyText("Index", read->def->name, es);
	keyreader_explain(read->reader, es);
	scan_explain_families(read->def->table, read->covering ? NULL : read->attrs, es);
	if (read->serves)
		ExplainPropertyBool("Index Only", read->covering, es);
	if (read->order != KEY_ORDER_ANY)
		ExplainPropertyText("Order", read->order == KEY_ORDER_REVERSE ? "reverse" : "forward", es);
	keyreader_explain_counters(read->reader, read->rows != NULL ? scanner_counters(read->rows) : NULL, es);
}

void
index_scan_routines(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
}
