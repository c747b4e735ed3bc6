/*
 * modify.c
 *		The callbacks for INSERT, COPY, UPDATE, DELETE and TRUNCATE.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "fdw/cells.h"
#include "fdw/index.h"
#include "fdw/modify.h"
#include "fdw/modify_state.h"
#include "fdw/routines.h"
#include "fdw/tuple.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

/* Tables of one inheritance tree share a junk column of the same name, so its Var must be the same too. */
static void
name_key_junk(char *name, Relation rel, AttrNumber attnum)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	uint32 traits[] = {attnum, attr->atttypid, attr->atttypmod, attr->attcollation};
	char *at = stpcpy(name, "rowkey");

	for (int i = 0; i < (int) lengthof(traits); i++)
	{
		*at++ = '_';
		at += pg_ultoa_n(traits[i], at);
	}
	*at = '\0';
}

static void
add_update_targets(PlannerInfo *root, Index rti, RangeTblEntry *rte, Relation rel)
{
	const WideTable *table = widetable_get(rel);

	if (OidIsValid(table->cells_of))
	{
		if (root->parse->commandType != CMD_DELETE)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot update cells_of table \"%s\"", RelationGetRelationName(rel)),
							errhint("INSERT with the same ts replaces a version.")));
		add_row_identity_var(root, makeVar((int) rti, InvalidAttrNumber, RECORDOID, -1, InvalidOid, 0), rti,
							 "wholerow");
		return;
	}
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		AttrNumber attnum = table->keys[i].attnum;
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		char name[NAMEDATALEN];

		name_key_junk(name, rel, attnum);
		add_row_identity_var(root, makeVar((int) rti, attnum, attr->atttypid, attr->atttypmod, attr->attcollation, 0),
							 rti, name);
	}
}

static bool
needs_old_row(PlannerInfo *root, Index rti)
{
	const Query *query = root->parse;
	const TupleConstr *constraints;
	Relation rel;
	bool needed;

	if (query->commandType != CMD_UPDATE || query->resultRelation != (int) rti || planner_rt_fetch(rti, root)->inh ||
		query->withCheckOptions != NIL)
		return true;
	rel = table_open(planner_rt_fetch(rti, root)->relid, NoLock);
	constraints = RelationGetDescr(rel)->constr;
	needed =
		rel->trigdesc != NULL || rel->rd_rel->relispartition || (constraints != NULL && constraints->num_check > 0);
	for (int i = 0; constraints != NULL && i < RelationGetNumberOfAttributes(rel); i++)
		needed |= TupleDescAttr(RelationGetDescr(rel), i)->attgenerated != '\0';
	table_close(rel, NoLock);
	return needed;
}

bool
modify_needs_old_row(PlannerInfo *root, RelOptInfo *rel)
{
	return needs_old_row(root, rel->relid);
}

/* The plan notes whether the statement can do with less: with part of the old row, or with deletes that wait. */
static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index rti, int subplan_index)
{
	bool deletes_alone = plan->operation == CMD_DELETE && root->parent_root == NULL && root->parse->cteList == NIL &&
						 !contain_volatile_functions((Node *) root->parse);

	return list_make2(makeBoolean(!needs_old_row(root, rti)), makeBoolean(deletes_alone));
}

bool
modify_skips_duplicates(const ModifyTableState *node)
{
	const ModifyTable *plan = (const ModifyTable *) node->ps.plan;

	return plan != NULL && plan->onConflictAction == ONCONFLICT_NOTHING;
}

Oid
modify_acting_user(const ModifyTableState *node, ResultRelInfo *target)
{
	Oid user = InvalidOid;

#if PG_VERSION_NUM >= 160000
	user = ExecGetResultRelCheckAsUser(target, node->ps.state);
#else
	const ResultRelInfo *named = target->ri_RangeTableIndex != 0 ? target : target->ri_RootResultRelInfo;

	user = exec_rt_fetch(named->ri_RangeTableIndex, node->ps.state)->checkAsUser;
#endif
	return OidIsValid(user) ? user : GetUserId();
}

/* In a finished plan, only the targets' Vars can be system columns. */
static bool
names_system_column(Node *node, void *context)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno < 0 && ((Var *) node)->varattno != TableOidAttributeNumber;
	return expression_tree_walker(node, names_system_column, context);
}

static void
check_returning(const ModifyTable *plan, Relation rel)
{
	if (plan != NULL && plan->returningLists != NIL && names_system_column(linitial(plan->returningLists), NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot return a system column of widecol table \"%s\"", RelationGetRelationName(rel)),
						errhint("Return its rowkey columns instead.")));
}

static ModifyState *
begin_writes(ModifyTableState *node, ResultRelInfo *target, bool alone)
{
	EState *estate = node->ps.state;
	ModifyState *state = palloc0(sizeof(ModifyState));

	/* COPY has no plan, and leaves the executor's command id unset. */
	CommandId cid = node->ps.plan != NULL ? estate->es_output_cid : GetCurrentCommandId(true);

	state->table = widetable_get(target->ri_RelationDesc);
	state->node = node;
	state->target = target;
	target->ri_FdwState = state;
	rowwriter_check_writable(target->ri_RelationDesc, state->table);
	check_returning((const ModifyTable *) node->ps.plan, target->ri_RelationDesc);
	if (OidIsValid(state->table->cells_of))
		state->cells = cells_writer_begin(node, target, cid, alone);
	else
	{
		rowedit_begin(&state->editor, state->table, cid, estate->es_snapshot);
		initStringInfo(&state->key);
	}
	return state;
}

/* An UPDATE can move rows into a partition that it also updates; one state then serves both. */
static void
begin_insert(ModifyTableState *node, ResultRelInfo *target)
{
	MemoryContext caller = MemoryContextSwitchTo(node->ps.state->es_query_cxt);
	ModifyState *state = target->ri_FdwState != NULL ? target->ri_FdwState : begin_writes(node, target, false);

	state->awaits_first_row = true;
	state->skip_duplicates = modify_skips_duplicates(node);
	state->refuse_duplicates = state->table->duplicate_is_error || node->operation != CMD_INSERT;
	MemoryContextSwitchTo(caller);
}

static void
find_key_junk(ModifyState *state)
{
	List *columns = outerPlanState(state->node)->plan->targetlist;

	for (int i = 0; i < state->table->schema->nkeys; i++)
	{
		char name[NAMEDATALEN];

		name_key_junk(name, state->target->ri_RelationDesc, state->table->keys[i].attnum);
		state->key_junk[i] = ExecFindJunkAttributeInTlist(columns, name);
		if (!AttributeNumberIsValid(state->key_junk[i]))
			elog(ERROR, "could not find junk column \"%s\"", name);
	}
}

static void
find_assigned(ModifyState *state)
{
	const Bitmapset *columns = ExecGetUpdatedCols(state->target, state->node->ps.state);
	int natts = state->table->natts;
	int stamp = state->table->timestamp_attr - 1;

	state->assigned = palloc0(2 * sizeof(bool) * natts);
	state->changed = state->assigned + natts;
	for (int i = bms_next_member(columns, -1); i >= 0; i = bms_next_member(columns, i))
		state->assigned[i + FirstLowInvalidHeapAttributeNumber - 1] = true;

	/* Or else the time of the write would take the place of the generated one. */
	if (stamp >= 0 && TupleDescAttr(RelationGetDescr(state->target->ri_RelationDesc), stamp)->attgenerated != '\0')
		state->assigned[stamp] = true;
}

static void
begin_modify(ModifyTableState *node, ResultRelInfo *target, List *fdw_private, int subplan_index, int eflags)
{
	ModifyState *state;

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	if (node->operation == CMD_INSERT)
	{
		begin_insert(node, target);
		return;
	}
	state =
		begin_writes(node, target,
					 boolVal(lsecond(fdw_private)) && target->ri_TrigDesc == NULL && target == node->rootResultRelInfo);
	if (state->cells != NULL)
		return;
	state->partial_old_row = boolVal(linitial(fdw_private));
	find_key_junk(state);
	if (node->operation == CMD_UPDATE)
	{
		find_assigned(state);
		state->implied = constraints_implied_inputs(target, state->table);
	}
	recheck_install(node);
}

static void
end_writes(EState *estate, ResultRelInfo *target)
{
	ModifyState *state = target->ri_FdwState;

	if (state == NULL)
		return;
	if (state->cells != NULL)
		cells_writer_end(state->cells);
	else
		rowedit_end(&state->editor);
	target->ri_FdwState = NULL;
}

void
modify_alias_row(TupleTableSlot *copy, TupleTableSlot *row)
{
	int natts = row->tts_tupleDescriptor->natts;

	slot_getallattrs(row);
	ExecClearTuple(copy);
	memcpy(copy->tts_values, row->tts_values, natts * sizeof(Datum));
	memcpy(copy->tts_isnull, row->tts_isnull, natts * sizeof(bool));
	ExecStoreVirtualTuple(copy);
}

static TupleTableSlot *
own_slot(ModifyState *state)
{
	if (state->own_slot == NULL)
	{
		EState *estate = state->node->ps.state;
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		state->own_slot =
			ExecInitExtraTupleSlot(estate, RelationGetDescr(state->target->ri_RelationDesc), &TTSOpsVirtual);
		MemoryContextSwitchTo(caller);
	}
	return state->own_slot;
}

bool
modify_shows_row(const ResultRelInfo *target)
{
	return target->ri_projectReturning != NULL || target->ri_TrigDesc != NULL || target->ri_WithCheckOptions != NIL;
}

static TupleTableSlot *
with_value(ModifyState *state, TupleTableSlot *row, int i, Datum value)
{
	TupleTableSlot *copy = own_slot(state);

	if (copy != row)
		modify_alias_row(copy, row);
	copy->tts_tableOid = state->table->relid;
	copy->tts_values[i] = value;
	copy->tts_isnull[i] = false;
	return copy;
}

static TupleTableSlot *
with_timestamp(ModifyState *state, TupleTableSlot *row, int64 ts)
{
	int i = state->table->timestamp_attr - 1;
	Oid type = TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid;

	if (type != TIMESTAMPTZOID)
		domain_check(TimestampTzGetDatum(ts), false, type, &state->domain_checks, state->node->ps.state->es_query_cxt);
	return with_value(state, row, i, TimestampTzGetDatum(ts));
}

/* A NULL that NOT NULL forbids is left for that check to find. */
static bool
lacks_value(const TupleTableSlot *row, int i)
{
	return row->tts_isnull[i] && !TupleDescAttr(row->tts_tupleDescriptor, i)->attnotnull;
}

/* Whether something sees a write's timestamp, which is then taken before the row is checked. */
static bool
shows_timestamp(const ModifyState *state)
{
	AttrNumber attnum = state->table->timestamp_attr;

	return attnum != InvalidAttrNumber && (modify_shows_row(state->target) || bms_is_member(attnum, state->implied));
}

/* The target of an UPDATE may compute only the columns that depend on assigned ones. */
static void
generate_columns(ModifyState *state, TupleTableSlot *row)
{
	EState *estate = state->node->ps.state;

	if (state->generator == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		state->generator = makeNode(ResultRelInfo);
		InitResultRelInfo(state->generator, state->target->ri_RelationDesc, 0, NULL, 0);
		MemoryContextSwitchTo(caller);
	}
	ExecComputeStoredGenerated(state->generator, estate, row, CMD_INSERT);
}

/* Makes the row what a SELECT will show: a NULL map is empty, and generated columns follow that and the timestamp. */
static TupleTableSlot *
complete_row(ModifyState *state, TupleTableSlot *row)
{
	const TupleConstr *constraints = RelationGetDescr(state->target->ri_RelationDesc)->constr;

	for (int i = 0; i < state->table->natts; i++)
	{
		if (state->table->attrs[i].role == ATTR_MAP && lacks_value(row, i))
			row = with_value(state, row, i, mapcodec_finish(mapcodec_begin()));
	}
	if (row == state->own_slot && state->implied != NULL && constraints != NULL && constraints->has_generated_stored)
		generate_columns(state, row);
	return row;
}

static TupleTableSlot *
complete_put(ModifyState *state, TupleTableSlot *row)
{
	RowWriter *writer = state->editor.writer;

	if (shows_timestamp(state) && lacks_value(row, state->table->timestamp_attr - 1))
	{
		/* Two writers who both had to strengthen their locks would deadlock. */
		tuple_encode_key(state->table, row->tts_values, row->tts_isnull, &state->key);
		if (state->put_checks != NULL || state->skip_duplicates || state->refuse_duplicates)
			rowwriter_lock(writer, modify_key(state), ROWLOCK_EXCLUSIVE, LockWaitBlock);
		row = with_timestamp(state, row, rowwriter_take_timestamp(writer, modify_key(state)));
	}
	row = complete_row(state, row);

	/* It was routed without those values. */
	if (row == state->own_slot && state->target->ri_RelationDesc->rd_rel->relispartition)
		ExecPartitionCheck(state->target, row, state->node->ps.state, true);
	return row;
}

static const char *
duplicate_hint(const ModifyState *state)
{
	if (state->node->operation != CMD_INSERT)
		return "Delete the row that has the new key first.";
	if (state->table->duplicate_is_error)
		return "The table has on_duplicate 'error'. Use UPDATE, or ON CONFLICT DO NOTHING.";
	return "A policy or a view may hide that row, so an INSERT does not merge with it. Use UPDATE.";
}

/* Returns false for a duplicate that is to be skipped. */
static bool
claim_key(ModifyState *state, TupleTableSlot *row)
{
	RowWriter *writer = state->editor.writer;

	rowwriter_lock(writer, modify_key(state), ROWLOCK_EXCLUSIVE, LockWaitBlock);
	if (!rowwriter_exists(writer, modify_key(state)))
		return true;
	if (!state->skip_duplicates)
		constraints_refuse_duplicate(state, row, duplicate_hint(state));
	if (IsolationUsesXactSnapshot() && rowwriter_fate(writer, modify_key(state)) == ROW_WRITTEN_BY_OTHERS)
		rowwriter_refuse_stale_snapshot(false);
	return false;
}

/* COPY passes a byte order mark on as part of the first field, where it would hide in a rowkey. */
static void
refuse_byte_order_mark(const ModifyState *state, const TupleTableSlot *row)
{
	static const char mark[] = "\xEF\xBB\xBF";

	for (int i = 0; i < row->tts_tupleDescriptor->natts && GetDatabaseEncoding() == PG_UTF8; i++)
	{
		bool may_lead = i == 0 || (state->cells == NULL && state->table->attrs[i].role == ATTR_KEY);
		Oid type = may_lead && !row->tts_isnull[i] ? getBaseType(TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid)
												   : InvalidOid;

		if ((type == TEXTOID || type == VARCHAROID) &&
			strncmp(TextDatumGetCString(row->tts_values[i]), mark, strlen(mark)) == 0)
			ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errmsg("the file starts with a byte order mark"),
							errhint("Save the file without one, or give it a header line and use the HEADER option.")));
	}
}

/* The executor gives a target its check options only after the wrapper has begun. */
static void
meet_first_row(ModifyState *state, EState *estate, const TupleTableSlot *row)
{
	MemoryContext caller;

	state->awaits_first_row = false;
	if (state->node->ps.plan == NULL)
		refuse_byte_order_mark(state, row);
	if (state->cells != NULL)
		return;
	state->refuse_duplicates = state->refuse_duplicates || put_may_meet_hidden_row(state->node, state->target);
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	state->implied = constraints_implied_inputs(state->target, state->table);
	if (!state->skip_duplicates && !state->refuse_duplicates)
		state->put_checks = constraints_plan_puts(state->target, state->table);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
insert_row(ModifyState *state, EState *estate, TupleTableSlot *row)
{
	const WideTable *table = state->table;
	const bool *replaced = NULL;

	tuple_encode_key(table, row->tts_values, row->tts_isnull, &state->key);
	if ((state->skip_duplicates || state->refuse_duplicates) && !claim_key(state, row))
		return NULL;
	if (state->put_checks != NULL)
		replaced = constraints_check_put(state->put_checks, &state->editor, estate, modify_key(state), &row);

	if (shows_timestamp(state) && row->tts_isnull[table->timestamp_attr - 1])
		row = with_timestamp(state, row, rowwriter_take_timestamp(state->editor.writer, modify_key(state)));
	rowedit_put(&state->editor, modify_key(state), row, replaced);
	return row;
}

static TupleTableSlot *
exec_insert(EState *estate, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	ModifyState *state = target->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	slot_getallattrs(row);
	if (unlikely(state->awaits_first_row))
		meet_first_row(state, estate, row);
	if (unlikely(state->implied != NULL))
		row = complete_put(state, row);
	if (state->put_checks == NULL)
		constraints_check(target, row, estate, state->node->operation);
	row = state->cells != NULL ? cells_insert(state->cells, row) : insert_row(state, estate, row);
	MemoryContextSwitchTo(caller);
	return row;
}

/* The locked row as it is now.  There is none if it has expired since the statement began, and been compacted away. */
static StoredRow
locked_row(ModifyState *state)
{
	return state->scanned.scanner != NULL ? state->scanned : rowwriter_read(state->editor.writer, modify_key(state));
}

bool
modify_column_differs(const TupleTableSlot *a, const TupleTableSlot *b, int i)
{
	Form_pg_attribute attr = TupleDescAttr(a->tts_tupleDescriptor, i);

	if (a->tts_isnull[i] || b->tts_isnull[i])
		return a->tts_isnull[i] != b->tts_isnull[i];
	return !datum_image_eq(a->tts_values[i], b->tts_values[i], attr->attbyval, attr->attlen);
}

/* Adds the columns that a trigger or a generation expression has changed. */
static void
find_changed(ModifyState *state, TupleTableSlot *row)
{
	const TriggerDesc *triggers = state->target->ri_TrigDesc;
	const TupleConstr *constraints = row->tts_tupleDescriptor->constr;
	TupleTableSlot *old = state->target->ri_oldTupleSlot;

	if ((triggers == NULL || !triggers->trig_update_before_row) &&
		(constraints == NULL || !constraints->has_generated_stored))
		return;
	slot_getallattrs(old);
	for (int i = 0; i < state->table->natts; i++)
		state->changed[i] = state->changed[i] || modify_column_differs(old, row, i);
}

/* Whether the row gets another key, which is then in state->new_key. */
static bool
moves_row(ModifyState *state, TupleTableSlot *row)
{
	const WideTable *table = state->table;
	bool key_changed = false;

	for (int i = 0; i < table->schema->nkeys; i++)
		key_changed |= state->changed[table->keys[i].attnum - 1];
	if (!key_changed)
		return false;
	initStringInfo(&state->new_key);
	tuple_encode_key(table, row->tts_values, row->tts_isnull, &state->new_key);
	return !bytes_equal(modify_key(state), bytes_of(state->new_key.data, state->new_key.len));
}

/* The timestamp that an UPDATE writes under: the one that it gives the row, or else a new one. */
static int64
timestamp_of_update(ModifyState *state, const TupleTableSlot *row)
{
	int i = state->table->timestamp_attr - 1;

	if (state->changed[i] && !row->tts_isnull[i])
		return DatumGetTimestampTz(row->tts_values[i]);
	return rowwriter_take_timestamp(state->editor.writer, modify_key(state));
}

static TupleTableSlot *
update_row(ModifyState *state, TupleTableSlot *row)
{
	int stamp = state->table->timestamp_attr - 1;
	StoredRow old = locked_row(state);
	bool stamped;
	int64 ts = DEFAULT_TS;
	int64 newest = DEFAULT_TS;

	if (old.scanner == NULL)
		return NULL;
	slot_getallattrs(row);
	memcpy(state->changed, state->assigned, state->table->natts * sizeof(bool));
	find_changed(state, row);
	stamped = shows_timestamp(state) && (!state->changed[stamp] || !row->tts_isnull[stamp] || lacks_value(row, stamp));
	if (stamped)
	{
		ts = timestamp_of_update(state, row);
		newest = Max(scanner_timestamp(old.scanner, old.row), ts);
		row = with_timestamp(state, row, newest);
		state->changed[stamp] = true;
	}
	if (state->implied != NULL || modify_shows_row(state->target))
		row = complete_row(state, row);
	if (state->implied != NULL)
		find_changed(state, row);
	constraints_check_update(state, row, old);

	if (stamped)
		row = with_timestamp(state, row, ts);
	if (!moves_row(state, row))
		rowedit_update(&state->editor, modify_key(state), old, row, state->changed);
	else if (!rowedit_move(&state->editor, modify_key(state), bytes_of(state->new_key.data, state->new_key.len), old,
						   row, state->changed))
		constraints_refuse_duplicate(state, row, "Delete the row that has the new key first.");
	return stamped ? with_timestamp(state, row, newest) : row;
}

static TupleTableSlot *
exec_update(EState *estate, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	ModifyState *state = target->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	row = recheck_after_triggers(state) ? update_row(state, row) : NULL;
	MemoryContextSwitchTo(caller);
	return row;
}

static TupleTableSlot *
delete_row(ModifyState *state, TupleTableSlot *row)
{
	if (state->target->ri_projectReturning != NULL)
	{
		StoredRow old = locked_row(state);

		if (old.scanner == NULL)
			return NULL;
		row = own_slot(state);
		tuple_read_row(state->table, old.scanner, old.row, row);
		ExecMaterializeSlot(row);
	}
	rowedit_delete(&state->editor, modify_key(state));
	return row;
}

static TupleTableSlot *
exec_delete(EState *estate, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	ModifyState *state = target->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	if (state->cells != NULL)
		row = cells_delete(state->cells, row, plan_row);
	else if (!recheck_after_triggers(state))
		row = NULL;
	else
		row = delete_row(state, row);
	MemoryContextSwitchTo(caller);
	return row;
}

static void
exec_truncate(List *rels, DropBehavior behavior, bool restart_seqs)
{
	ListCell *cell;

	foreach(cell, rels)
	{
		Relation rel = lfirst(cell);
		const WideTable *table = widetable_get(rel);

		rowwriter_check_writable(rel, table);
		if (OidIsValid(table->cells_of))
			ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
							errmsg("cannot truncate cells_of table \"%s\"", RelationGetRelationName(rel)),
							errhint("Truncate the table whose cells it shows.")));
		store_truncate(table->store);
		index_truncate(table);
	}
}

ModifyState *
modify_state_of(const ResultRelInfo *target)
{
	ModifyState *state = target->ri_FdwState;

	if (target->ri_FdwRoutine == NULL || target->ri_FdwRoutine->BeginForeignModify != begin_modify)
		return NULL;
	return state != NULL && state->cells == NULL ? state : NULL;
}

void
modify_routines(FdwRoutine *routine)
{
	routine->AddForeignUpdateTargets = add_update_targets;
	routine->PlanForeignModify = plan_modify;
	routine->BeginForeignModify = begin_modify;
	routine->ExecForeignInsert = exec_insert;
	routine->ExecForeignUpdate = exec_update;
	routine->ExecForeignDelete = exec_delete;
	routine->EndForeignModify = end_writes;
	routine->BeginForeignInsert = begin_insert;
	routine->EndForeignInsert = end_writes;
	routine->ExecForeignTruncate = exec_truncate;
	routine->RefetchForeignRow = lockrows_refetch;
}
