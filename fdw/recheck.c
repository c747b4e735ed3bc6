/*
 * recheck.c
 *		Locks the rows that UPDATE and DELETE are about to change.
 *
 * For a foreign table, PostgreSQL computes the new row and fires BEFORE triggers
 * from the row as the scan saw it.  So this file stands between a ModifyTable
 * node and its subplan.  It locks each row that has passed all quals and joins,
 * and where another transaction has changed the row, hands on the result of
 * EvalPlanQual instead.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fdw/modify_state.h"
#include "fdw/rowscan.h"
#include "fdw/tuple.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/rel.h"

typedef struct Gate
{
	dlist_node node;
	ModifyTableState *modify;
	PlanState *subplan;
	ExecProcNodeMtd next_row;
	MemoryContextCallback forget;
} Gate;

/* A plan node has no room for us.  The innermost statement's gate comes first. */
static dlist_head gates = DLIST_STATIC_INIT(gates);

static Gate *
gate_of(const PlanState *subplan)
{
	dlist_iter iter;

	dlist_foreach(iter, &gates)
	{
		Gate *gate = dlist_container(Gate, node, iter.cur);

		if (gate->subplan == subplan)
			return gate;
	}
	return NULL;
}

/* NULL for a row of another kind of table. */
static ModifyState *
state_for_row(ModifyTableState *modify, TupleTableSlot *plan_row)
{
	ResultRelInfo *target = modify->resultRelInfo;

	if (AttributeNumberIsValid(modify->mt_resultOidAttno))
	{
		bool isnull;
		Oid relid = DatumGetObjectId(ExecGetJunkAttribute(plan_row, (AttrNumber) modify->mt_resultOidAttno, &isnull));

		if (isnull)
			return NULL;
		target = relid == modify->mt_lastResultOid ? &modify->resultRelInfo[modify->mt_lastResultIndex]
												   : ExecLookupResultRelByOid(modify, relid, false, false);
	}
	return modify_state_of(target);
}

static void
encode_old_key(ModifyState *state, TupleTableSlot *plan_row)
{
	const WideTable *table = state->table;
	Datum *values = palloc(table->natts * sizeof(Datum));
	bool *isnull = palloc(table->natts * sizeof(bool));

	for (int i = 0; i < table->schema->nkeys; i++)
	{
		int at = table->keys[i].attnum - 1;

		values[at] = ExecGetJunkAttribute(plan_row, state->key_junk[i], &isnull[at]);
	}
	tuple_encode_key(table, values, isnull, &state->key);
}

static void
refuse_triggered_change(const ModifyState *state)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
		 errmsg("tuple to be %s was already modified by an operation triggered by the current command",
				state->node->operation == CMD_UPDATE ? "updated" : "deleted"),
		 errhint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows.")));
}

/* What the subplan makes of the row as it is now, or NULL. */
static TupleTableSlot *
evaluate_again(ModifyState *state, TupleTableSlot *plan_row)
{
	EPQState *recheck = &state->node->mt_epqstate;
	Relation rel = state->target->ri_RelationDesc;
	StoredRow now = rowwriter_read(state->editor.writer, modify_key(state));
	TupleTableSlot *row;
	MemoryContext caller;

	rowwriter_refuse_stale_snapshot(now.scanner == NULL);
	if (now.scanner == NULL)
		return NULL;
	row = EvalPlanQualSlot(recheck, rel, state->target->ri_RangeTableIndex);
	tuple_read_row(state->table, now.scanner, now.row, row);
	ExecMaterializeSlot(row);
	row->tts_tableOid = RelationGetRelid(rel);

	caller = MemoryContextSwitchTo(state->node->ps.state->es_query_cxt);
	EvalPlanQualSetSlot(recheck, plan_row);
	plan_row = EvalPlanQual(recheck, rel, state->target->ri_RangeTableIndex, row);
	MemoryContextSwitchTo(caller);
	return plan_row;
}

/* Where the subplan is just a scan of the table, its scanner is still at the row. */
static Scanner *
scanner_of_target(const ModifyState *state, PlanState *subplan, int *row)
{
	if (!IsA(subplan, ForeignScanState) || ((Scan *) subplan->plan)->scanrelid != state->target->ri_RangeTableIndex)
		return NULL;
	return rowscan_last_row(subplan, row);
}

/* Returns NULL for a row that the statement leaves alone after all. */
static TupleTableSlot *
lock_row(ModifyState *state, PlanState *subplan, TupleTableSlot *plan_row)
{
	RowFate fate;

	encode_old_key(state, plan_row);
	(void) rowwriter_lock_seen(state->editor.writer, &state->key, ROWLOCK_EXCLUSIVE, LockWaitBlock, &fate);
	state->scanned.scanner = fate == ROW_UNCHANGED ? scanner_of_target(state, subplan, &state->scanned.row) : NULL;
	if (fate == ROW_WRITTEN_BY_LATER_COMMAND)
		refuse_triggered_change(state);
	if (fate == ROW_WRITTEN_BY_OTHERS)
		return evaluate_again(state, plan_row);
	return fate == ROW_UNCHANGED ? plan_row : NULL;
}

static TupleTableSlot *
next_locked_row(PlanState *subplan)
{
	const Gate *gate = gate_of(subplan);
	EState *estate = gate->modify->ps.state;

	for (;;)
	{
		TupleTableSlot *plan_row = gate->next_row(subplan);
		ModifyState *state = TupIsNull(plan_row) ? NULL : state_for_row(gate->modify, plan_row);
		MemoryContext caller;

		if (state == NULL)
			return plan_row;
		caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
		plan_row = lock_row(state, subplan, plan_row);
		MemoryContextSwitchTo(caller);
		if (!TupIsNull(plan_row))
			return plan_row;
		ResetPerTupleExprContext(estate);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
forget_gate(void *arg)
{
	dlist_delete(&((Gate *) arg)->node);
}

void
recheck_install(ModifyTableState *node)
{
	PlanState *subplan = outerPlanState(node);
	Gate *gate;

	if (subplan->ExecProcNodeReal == next_locked_row)
		return;
	gate = MemoryContextAlloc(node->ps.state->es_query_cxt, sizeof(Gate));
	gate->modify = node;
	gate->subplan = subplan;
	gate->next_row = subplan->ExecProcNodeReal;
	gate->forget.func = forget_gate;
	gate->forget.arg = gate;
	MemoryContextRegisterResetCallback(node->ps.state->es_query_cxt, &gate->forget);
	dlist_push_head(&gates, &gate->node);
	ExecSetExecProcNode(subplan, next_locked_row);
}

bool
recheck_after_triggers(ModifyState *state)
{
	RowFate fate;

	if (state->target->ri_TrigDesc == NULL)
		return true;

	/* The triggers may have locked other keys, and the writer speaks of the last one. */
	rowwriter_lock(state->editor.writer, modify_key(state), ROWLOCK_EXCLUSIVE, LockWaitBlock);
	fate = rowwriter_fate(state->editor.writer, modify_key(state));
	if (fate == ROW_WRITTEN_BY_LATER_COMMAND)
		refuse_triggered_change(state);
	return fate != ROW_WRITTEN_BY_COMMAND;
}
