/*
 * cells_write.c
 *		INSERT and DELETE on a cells_of table: put one cell, delete one version.
 *
 * A row that is written cell by cell cannot meet its constraints at each step,
 * so those, and its generated columns, are seen to when the statement ends.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "fdw/cells.h"
#include "fdw/modify_state.h"
#include "fdw/tuple.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

/* A DELETE spills its writes at least once in this many cells. */
#define UNSPILLED_CELLS 65536

/* A cell whose versions are being deleted. */
typedef struct DoomedCell
{
	MemoryContext context;
	int column; /* an index into the layout's columns, or -1 */
	Bytes qualifier;
	VersionList versions; /* those to go have a deleted_at */
	bool any_deleted;
} DoomedCell;

struct CellsWriter
{
	CellsLayout layout;
	ResultRelInfo *target;
	EState *estate;
	Relation beneath;
	Oid user;
	bool alone;
	RowEditor editor;

	/* Rows of the table beneath; only the key is set. */
	TupleTableSlot *key_row;
	TupleTableSlot *next_key_row;
	StringInfoData key;
	StringInfoData next_key;

	/* INSERT. */
	FmgrInfo *inputs; /* by index into the layout's columns; set once the privilege is checked */
	TupleTableSlot *shown;

	/* DELETE. */
	AttrNumber whole_row;
	StoredRow old;
	DoomedCell cell;
	HTAB *unspilled; /* hashes of the cells that it has come to since the last spill, or NULL */

	/* The keys of the rows to check at the end, or NULL. */
	Tuplestorestate *touched;
};

static inline Bytes
current_key(const CellsWriter *writer)
{
	return bytes_of(writer->key.data, writer->key.len);
}

/* Its owner could turn them off anyway. */
static void
refuse_passing_triggers(const CellsWriter *writer)
{
	Relation beneath = writer->beneath;

	if (beneath->trigdesc != NULL && !has_privs_of_role(writer->user, beneath->rd_rel->relowner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of \"%s\" to write its cells", RelationGetRelationName(beneath)),
						errdetail("It has triggers, and writes to a cells_of table do not fire them."),
						errhint("Write to the table itself.")));
}

static bool
has_row_rules(const CellsWriter *writer)
{
	TupleDesc desc = RelationGetDescr(writer->beneath);
	bool found = writer->beneath->rd_rel->relispartition ||
				 (desc->constr != NULL && (desc->constr->num_check > 0 || desc->constr->has_generated_stored));

	for (int i = 0; i < desc->natts; i++)
	{
		AttrRole role = writer->layout.table->attrs[i].role;

		found |= TupleDescAttr(desc, i)->attnotnull && (role == ATTR_CELL || role == ATTR_COUNTER);
	}
	return found;
}

static void
begin_deletes(CellsWriter *writer, ModifyTableState *node)
{
	cells_require(&writer->layout, InvalidAttrNumber, writer->user, ACL_DELETE);
	writer->whole_row = ExecFindJunkAttributeInTlist(outerPlanState(node)->plan->targetlist, "wholerow");
	writer->cell.column = -1;
	writer->cell.context = AllocSetContextCreate(CurrentMemoryContext, "widecol cell", ALLOCSET_DEFAULT_SIZES);
}

static void
begin_inserts(CellsWriter *writer, ModifyTableState *node)
{
	if (modify_skips_duplicates(node))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a cells_of table takes no ON CONFLICT"),
						errhint("Leave it out: a put at a timestamp that the cell has replaces that version.")));
	cells_require_key(&writer->layout, writer->user, ACL_INSERT);
	writer->inputs = palloc0(writer->layout.ncolumns * sizeof(FmgrInfo));
	writer->shown =
		ExecInitExtraTupleSlot(writer->estate, RelationGetDescr(writer->target->ri_RelationDesc), &TTSOpsVirtual);
}

CellsWriter *
cells_writer_begin(ModifyTableState *node, ResultRelInfo *target, CommandId cid, bool alone)
{
	CellsWriter *writer = palloc0(sizeof(CellsWriter));
	TupleDesc desc;

	cells_layout(target->ri_RelationDesc, RowExclusiveLock, &writer->layout);
	writer->target = target;
	writer->estate = node->ps.state;
	writer->beneath = table_open(writer->layout.table->relid, NoLock);
	writer->user = modify_acting_user(node, target);
	writer->alone = alone;
	if (node->operation == CMD_DELETE)
		begin_deletes(writer, node);
	else
		begin_inserts(writer, node);
	refuse_passing_triggers(writer);

	desc = RelationGetDescr(writer->beneath);
	writer->key_row = ExecInitExtraTupleSlot(writer->estate, desc, &TTSOpsVirtual);
	writer->next_key_row = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(writer->estate, desc, &TTSOpsVirtual));
	initStringInfo(&writer->key);
	initStringInfo(&writer->next_key);
	if (has_row_rules(writer))
		writer->touched = tuplestore_begin_heap(false, false, work_mem);
	rowedit_begin(&writer->editor, writer->layout.table, cid, writer->estate->es_snapshot);
	return writer;
}

/* Puts the row's key in next_key, and returns whether it is that of the row before. */
static bool
read_key(CellsWriter *writer, const TupleTableSlot *row)
{
	const WideTable *table = writer->layout.table;

	for (int i = 0; i < table->schema->nkeys; i++)
	{
		writer->next_key_row->tts_values[table->keys[i].attnum - 1] = row->tts_values[writer->layout.keys[i] - 1];
		writer->next_key_row->tts_isnull[table->keys[i].attnum - 1] = row->tts_isnull[writer->layout.keys[i] - 1];
	}
	tuple_encode_key(table, writer->next_key_row->tts_values, writer->next_key_row->tts_isnull, &writer->next_key);
	return bytes_equal(current_key(writer), bytes_of(writer->next_key.data, writer->next_key.len));
}

static void
go_to_next_key(CellsWriter *writer)
{
	resetStringInfo(&writer->key);
	put_raw(&writer->key, bytes_of(writer->next_key.data, writer->next_key.len));
	ExecCopySlot(writer->key_row, writer->next_key_row);
	if (writer->touched == NULL)
		return;
	rowwriter_lock(writer->editor.writer, current_key(writer), ROWLOCK_EXCLUSIVE, LockWaitBlock);
	tuplestore_putvalues(writer->touched, RelationGetDescr(writer->beneath), writer->key_row->tts_values,
						 writer->key_row->tts_isnull);
}

static char *
text_field(const CellsWriter *writer, const TupleTableSlot *row, CellsField field)
{
	int i = writer->layout.fields[field] - 1;
	Relation cells = writer->target->ri_RelationDesc;

	if (row->tts_isnull[i])
		ereport(ERROR,
				(errcode(ERRCODE_NOT_NULL_VIOLATION),
				 errmsg("null value in column \"%s\" of relation \"%s\"",
						NameStr(TupleDescAttr(RelationGetDescr(cells), i)->attname), RelationGetRelationName(cells)),
				 errhint("A cell has a family, a qualifier and a value. To remove one, use DELETE.")));
	return TextDatumGetCString(row->tts_values[i]);
}

static inline const WideAttr *
attr_at(const CellsWriter *writer, int column)
{
	return &writer->layout.table->attrs[writer->layout.columns[column] - 1];
}

/* The first column, from "column" on, that can hold such a cell; or -1. */
static int
find_column(const CellsWriter *writer, int column, const char *family, const char *qualifier)
{
	for (; column < writer->layout.ncolumns; column++)
	{
		const WideAttr *attr = attr_at(writer, column);

		if ((attr->role == ATTR_MAP || strcmp(attr->qualifier, qualifier) == 0) && strcmp(attr->family, family) == 0)
			return column;
	}
	return -1;
}

static void
refuse_cell_name(const CellsWriter *writer, const char *family, const char *qualifier)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < writer->layout.ncolumns; i++)
		appendStringInfo(&names, "%s%s:%s", i > 0 ? ", " : "", attr_at(writer, i)->family,
						 attr_at(writer, i)->qualifier);
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("relation \"%s\" has no column for cell \"%s:%s\"", RelationGetRelationName(writer->beneath),
						   family, qualifier),
					names.len > 0 ? errhint("Its cells are %s.", names.data) : 0));
}

static Value
parse_value(CellsWriter *writer, int column, char *string)
{
	AttrNumber attnum = writer->layout.columns[column];
	Form_pg_attribute definition = TupleDescAttr(RelationGetDescr(writer->beneath), attnum - 1);
	const WideAttr *attr = attr_at(writer, column);
	Oid function;
	Oid parameter;
	Datum datum;

	getTypeInputInfo(definition->atttypid, &function, &parameter);
	if (!OidIsValid(writer->inputs[column].fn_oid))
	{
		cells_require(&writer->layout, attnum, writer->user, ACL_INSERT);
		fmgr_info_cxt(function, &writer->inputs[column], writer->estate->es_query_cxt);
	}
	datum = InputFunctionCall(&writer->inputs[column], string, parameter, definition->atttypmod);
	return attr->role == ATTR_MAP ? mapcodec_encode_cell(datum) : codec_encode(&attr->codec, datum);
}

TupleTableSlot *
cells_insert(CellsWriter *writer, TupleTableSlot *row)
{
	int stamp = writer->layout.fields[FIELD_TS] - 1;
	const char *family = text_field(writer, row, FIELD_FAMILY);
	const char *name = text_field(writer, row, FIELD_QUALIFIER);
	Bytes qualifier = bytes_of(name, strlen(name));
	int column = find_column(writer, 0, family, name);
	Value value;

	if (column < 0)
		refuse_cell_name(writer, family, name);
	value = parse_value(writer, column, text_field(writer, row, FIELD_VALUE));
	if (!read_key(writer, row))
		go_to_next_key(writer);
	if (row->tts_isnull[stamp] && modify_shows_row(writer->target))
	{
		/* Two writers who both had to strengthen their locks would deadlock. */
		if (attr_at(writer, column)->role == ATTR_COUNTER)
			rowwriter_lock(writer->editor.writer, current_key(writer), ROWLOCK_EXCLUSIVE, LockWaitBlock);
		modify_alias_row(writer->shown, row);
		row = writer->shown;
		row->tts_values[stamp] =
			TimestampTzGetDatum(rowwriter_take_timestamp(writer->editor.writer, current_key(writer)));
		row->tts_isnull[stamp] = false;
	}
	rowedit_put_cell(&writer->editor, current_key(writer), writer->next_key_row, writer->layout.columns[column],
					 attr_at(writer, column)->role == ATTR_MAP ? &qualifier : NULL, value,
					 rowedit_timestamp(row->tts_values[stamp], row->tts_isnull[stamp]));
	return row;
}

/* One record stands for all the deletes in a cell, because each has to put the other versions back. */
static void
write_doomed_cell(CellsWriter *writer)
{
	DoomedCell *cell = &writer->cell;

	if (cell->column >= 0 && cell->any_deleted)
		rowedit_delete_versions(
			&writer->editor, current_key(writer), writer->key_row, writer->layout.columns[cell->column],
			attr_at(writer, cell->column)->role == ATTR_MAP ? &cell->qualifier : NULL, &cell->versions);
	cell->any_deleted = false;
}

static const VersionList *
stored_versions(const CellsWriter *writer, const WideAttr *attr, Bytes qualifier)
{
	static const VersionList none = {0};
	Bytes found;
	Value value;

	if (writer->old.scanner == NULL)
		return &none;
	if (attr->role != ATTR_MAP)
		return scanner_versions(writer->old.scanner, attr->slot, writer->old.row);
	scanner_map_seek(writer->old.scanner, attr->slot, writer->old.row, qualifier);
	if (scanner_map_next(writer->old.scanner, &found, &value) && bytes_equal(found, qualifier))
		return scanner_map_versions(writer->old.scanner);
	return &none;
}

static void
load_cell(CellsWriter *writer, int column, Bytes qualifier)
{
	DoomedCell *cell = &writer->cell;
	const VersionList *stored = stored_versions(writer, attr_at(writer, column), qualifier);
	MemoryContext caller = MemoryContextSwitchTo(cell->context);

	MemoryContextReset(cell->context);
	cell->column = column;
	cell->qualifier = bytes_copy(qualifier);
	cell->versions.count = stored->count;
	cell->versions.items = palloc_extended(stored->count * sizeof(CellVersion), MCXT_ALLOC_HUGE);
	for (int i = 0; i < stored->count; i++)
	{
		CellVersion *version = &cell->versions.items[i];

		*version = stored->items[i];
		version->deleted_at = NOT_DELETED;
		if (version->value.data != NULL)
			version->value.data = bytes_copy(bytes_of(version->value.data, version->value.n)).data;
	}
	MemoryContextSwitchTo(caller);
}

/* A read of the row can miss the statement's own deletes so long as they are in other cells. */
static void
spill_if_revisited(CellsWriter *writer, int column, Bytes qualifier)
{
	uint64 of_key = hash_bytes_extended((const unsigned char *) writer->key.data, writer->key.len, column);
	uint64 hash = hash_bytes_extended((const unsigned char *) qualifier.data, (int) qualifier.len, of_key);

	if (writer->unspilled != NULL && (hash_search(writer->unspilled, &hash, HASH_FIND, NULL) != NULL ||
									  hash_get_num_entries(writer->unspilled) >= UNSPILLED_CELLS))
	{
		rowwriter_spill(writer->editor.writer);
		hash_destroy(writer->unspilled);
		writer->unspilled = NULL;
	}
	if (writer->unspilled == NULL)
	{
		HASHCTL shape = {.keysize = sizeof(hash), .entrysize = sizeof(hash), .hcxt = writer->estate->es_query_cxt};

		writer->unspilled = hash_create("widecol deleted cells", 16, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	hash_search(writer->unspilled, &hash, HASH_ENTER, NULL);
}

static void
go_to_cell(CellsWriter *writer, bool same_key, int column, Bytes qualifier)
{
	const DoomedCell *cell = &writer->cell;
	RowWriter *rows = writer->editor.writer;

	if (writer->alone && same_key && column == cell->column && bytes_equal(qualifier, cell->qualifier))
		return;
	write_doomed_cell(writer);
	if (!same_key)
		go_to_next_key(writer);
	spill_if_revisited(writer, column, qualifier);
	if (!same_key || !rowwriter_read_is_current(rows))
	{
		rowwriter_lock(rows, current_key(writer), ROWLOCK_EXCLUSIVE, LockWaitBlock);
		if (IsolationUsesXactSnapshot() && rowwriter_fate(rows, current_key(writer)) == ROW_WRITTEN_BY_OTHERS)
			rowwriter_refuse_stale_snapshot(false);
		writer->old = rowwriter_read_spilled(rows, current_key(writer));
	}
	load_cell(writer, column, qualifier);
}

static int
compare_with_version(const void *key, const void *element)
{
	int64 wanted = *(const int64 *) key;
	int64 found = ((const CellVersion *) element)->ts;

	return (wanted < found) - (wanted > found);
}

static bool
doom_version(DoomedCell *cell, int64 ts)
{
	CellVersion *version =
		bsearch(&ts, cell->versions.items, cell->versions.count, sizeof(CellVersion), compare_with_version);

	if (version == NULL || version->deleted_at != NOT_DELETED)
		return false;
	version->deleted_at = 0;
	cell->any_deleted = true;
	return true;
}

TupleTableSlot *
cells_delete(CellsWriter *writer, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	const char *family;
	const char *name;
	bool isnull;
	bool same_key;
	bool found = false;

	ExecStoreHeapTupleDatum(ExecGetJunkAttribute(plan_row, writer->whole_row, &isnull), row);
	family = text_field(writer, row, FIELD_FAMILY);
	name = text_field(writer, row, FIELD_QUALIFIER);
	same_key = read_key(writer, row);

	/* A map can have a key that is also the qualifier of a column in its family. */
	for (int column = find_column(writer, 0, family, name); column >= 0 && !found;
		 column = find_column(writer, column + 1, family, name))
	{
		go_to_cell(writer, same_key, column, bytes_of(name, strlen(name)));
		found = doom_version(&writer->cell, DatumGetTimestampTz(row->tts_values[writer->layout.fields[FIELD_TS] - 1]));
		same_key = true;
	}
	if (!writer->alone)
		write_doomed_cell(writer);
	return found ? row : NULL;
}

static void
settle_touched_rows(CellsWriter *writer)
{
	const WideTable *table = writer->layout.table;
	TupleDesc desc = RelationGetDescr(writer->beneath);
	TupleTableSlot *key_row = ExecInitExtraTupleSlot(writer->estate, desc, &TTSOpsMinimalTuple);
	ResultRelInfo *beneath = makeNode(ResultRelInfo);
	struct PutChecks *checks;

	InitResultRelInfo(beneath, writer->beneath, 0, NULL, 0);
	checks = constraints_plan_rows(beneath, table);
	while (tuplestore_gettupleslot(writer->touched, true, false, key_row))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(key_row);
		tuple_encode_key(table, key_row->tts_values, key_row->tts_isnull, &writer->key);
		constraints_settle_row(checks, &writer->editor, writer->estate, current_key(writer));
		MemoryContextSwitchTo(caller);
		ResetPerTupleExprContext(writer->estate);
	}
	ExecClearTuple(key_row);
	tuplestore_end(writer->touched);
}

void
cells_writer_end(CellsWriter *writer)
{
	write_doomed_cell(writer);
	if (writer->touched != NULL)
		settle_touched_rows(writer);
	rowedit_end(&writer->editor);
	table_close(writer->beneath, NoLock);
}
