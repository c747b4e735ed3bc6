/*
 * lockrows.c
 *		SELECT ... FOR UPDATE and FOR SHARE.
 *
 * A LockRows node locks the rows of a foreign table only if a ctid can name
 * them, and a rowkey does not fit in one.  So the planner is left to carry a
 * copy of the whole row, as it does for a table that cannot be locked, and once
 * the executor has started, the node is told to take that copy for the row's id.
 * Rows are then locked after sorts and joins, as those of an ordinary table are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "fdw/modify.h"
#include "fdw/modify_state.h"
#include "fdw/tuple.h"
#include "foreign/fdwapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

/* The ermExtra of a row mark. */
typedef struct RowLocker
{
	const WideTable *table;
	RowWriter *writer;
	MemoryContext row_context;
	StringInfoData key;
} RowLocker;

static ExecutorStart_hook_type next_executor_start;

/* The copy of a partition's or child's row has the row type of the table that the query names. */
static void
encode_inherited_key(RowLocker *locker, Relation rel, HeapTupleHeader row)
{
	const WideTable *table = locker->table;
	Datum *values = palloc(table->natts * sizeof(Datum));
	bool *isnull = palloc(table->natts * sizeof(bool));

	for (int i = 0; i < table->schema->nkeys; i++)
	{
		AttrNumber attnum = table->keys[i].attnum;
		const char *name = NameStr(TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attname);

		values[attnum - 1] = GetAttributeByName(row, name, &isnull[attnum - 1]);
	}
	tuple_encode_key(table, values, isnull, &locker->key);
}

/* Returns false for a row that is to be skipped.  "slot" has the row as the scan saw it, or is empty. */
static bool
lock_row(RowLocker *locker, const ExecRowMark *mark, TupleTableSlot *slot, bool *updated)
{
	RowLockMode mode = mark->strength >= LCS_FORNOKEYUPDATE ? ROWLOCK_EXCLUSIVE : ROWLOCK_SHARE;
	StoredRow now;
	RowFate fate;

	if (!rowwriter_lock_seen(locker->writer, &locker->key, mode, mark->waitPolicy, &fate) ||
		fate == ROW_WRITTEN_BY_COMMAND || fate == ROW_WRITTEN_BY_LATER_COMMAND)
		return false;
	*updated = fate == ROW_WRITTEN_BY_OTHERS;
	if (*updated)
		rowwriter_refuse_stale_snapshot(false);

	/* The row is needed even if unchanged: another table's row can cause a recheck. */
	if (*updated || TupIsNull(slot))
	{
		now = rowwriter_read(locker->writer, bytes_of(locker->key.data, locker->key.len));
		if (now.scanner == NULL)
			return false;
		tuple_read_row(locker->table, now.scanner, now.row, slot);
	}
	ExecMaterializeSlot(slot);
	slot->tts_tableOid = mark->relid;
	return true;
}

void
lockrows_refetch(EState *estate, ExecRowMark *mark, Datum whole_row, TupleTableSlot *slot, bool *updated)
{
	RowLocker *locker = mark->ermExtra;
	MemoryContext caller = MemoryContextSwitchTo(locker->row_context);
	HeapTupleHeader row = DatumGetHeapTupleHeader(whole_row);

	ExecClearTuple(slot);
	if (HeapTupleHeaderGetTypeId(row) == mark->relation->rd_rel->reltype)
	{
		ExecStoreHeapTupleDatum(PointerGetDatum(row), slot);
		tuple_encode_key(locker->table, slot->tts_values, slot->tts_isnull, &locker->key);
	}
	else
		encode_inherited_key(locker, mark->relation, row);
	if (!lock_row(locker, mark, slot, updated))
		ExecClearTuple(slot);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(locker->row_context);
}

static bool
is_ours_to_lock(const EState *estate, const ExecRowMark *mark)
{
	return mark != NULL && mark->strength != LCS_NONE && mark->markType == ROW_MARK_COPY &&
		   exec_rt_fetch(mark->rti, (EState *) estate)->relkind == RELKIND_FOREIGN_TABLE &&
		   is_widecol_table(mark->relid);
}

static void
check_key_is_inherited(const WideTable *table, Oid parent)
{
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		const char *name = get_attname(table->relid, table->keys[i].attnum, false);

		if (get_attnum(parent, name) == InvalidAttrNumber)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot lock rows of \"%s\" through its parent", get_rel_name(table->relid)),
							errdetail("The parent lacks its rowkey column \"%s\".", name),
							errhint("Select from the child itself.")));
	}
}

static void
begin_locker(EState *estate, ExecRowMark *mark)
{
	RowLocker *locker = palloc0(sizeof(RowLocker));

#if PG_VERSION_NUM >= 180000
	mark->relation = ExecGetRangeTableRelation(estate, mark->rti, false);
#else
	mark->relation = ExecGetRangeTableRelation(estate, mark->rti);
#endif
	locker->table = widetable_get(mark->relation);
	rowwriter_check_writable(mark->relation, locker->table);
	if (OidIsValid(locker->table->cells_of))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot lock rows of cells_of table \"%s\"", RelationGetRelationName(mark->relation)),
						errhint("Lock the row in the table whose cells it shows.")));
	if (mark->prti != mark->rti)
		check_key_is_inherited(locker->table, exec_rt_fetch(mark->prti, estate)->relid);
	locker->writer = rowwriter_begin(locker->table, estate->es_output_cid, estate->es_snapshot);
	locker->row_context = AllocSetContextCreate(estate->es_query_cxt, "widecol row lock", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&locker->key);
	mark->ermExtra = locker;
}

static void
take_over_marks(LockRowsState *node)
{
	ListCell *cell;

	foreach(cell, node->lr_epqstate.arowMarks)
	{
		ExecAuxRowMark *mark = lfirst(cell);

		if (!is_ours_to_lock(node->ps.state, mark->rowmark))
			continue;
		begin_locker(node->ps.state, mark->rowmark);
		mark->ctidAttNo = mark->wholeAttNo;
		node->lr_arowMarks = lappend(node->lr_arowMarks, mark);
		node->lr_epqstate.arowMarks = foreach_delete_current(node->lr_epqstate.arowMarks, cell);
	}
}

static bool
visit_node(PlanState *node, void *context)
{
	if (IsA(node, LockRowsState))
		take_over_marks((LockRowsState *) node);
	return planstate_tree_walker(node, visit_node, context);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	MemoryContext caller;

	if (next_executor_start != NULL)
		next_executor_start(query, eflags);
	else
		standard_ExecutorStart(query, eflags);
	if (query->plannedstmt->rowMarks == NIL || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return;
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	visit_node(query->planstate, NULL);
	MemoryContextSwitchTo(caller);
}

void
modify_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
