/*
 * constraints.c
 *		The checks that PostgreSQL trusts a foreign table to make.
 *
 * A Put merges with the row that is there.  Where a check or a generated column
 * depends on cells that the Put does not settle, the merged row is what counts.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "fdw/modify_state.h"
#include "fdw/tuple.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/rls.h"

typedef struct PutChecks
{
	ResultRelInfo *target;
	const WideTable *table;
	bool always;
	bool adds;		   /* a check reads a counter or a map, so it says nothing of the part that a Put adds */
	Bitmapset *inputs; /* attnums; a Put that gives a plain value for each needs no read */
	bool *generated;   /* by attnum - 1 */
	bool any_generated;
	TupleTableSlot *merged;
	TupleTableSlot *put;
} PutChecks;

static void
check_row(ResultRelInfo *target, TupleTableSlot *row, EState *estate, CmdType command, bool routed)
{
	Relation rel = target->ri_RelationDesc;

	if (target->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(command == CMD_INSERT ? WCO_RLS_INSERT_CHECK : WCO_RLS_UPDATE_CHECK, target, row, estate);
	if (RelationGetDescr(rel)->constr != NULL)
		ExecConstraints(target, row, estate);
	if (rel->rd_rel->relispartition && !routed)
		ExecPartitionCheck(target, row, estate, true);
}

void
constraints_check(ResultRelInfo *target, TupleTableSlot *row, EState *estate, CmdType command)
{
	bool triggered = target->ri_TrigDesc != NULL && target->ri_TrigDesc->trig_insert_before_row;

	check_row(target, row, estate, command, target->ri_RootResultRelInfo != NULL && !triggered);
}

static bool
assigns_forbidden_null(const ModifyState *state, const TupleTableSlot *row)
{
	for (int i = 0; i < state->table->natts; i++)
	{
		if (state->assigned[i] && row->tts_isnull[i] && TupleDescAttr(row->tts_tupleDescriptor, i)->attnotnull)
			return true;
	}
	return false;
}

void
constraints_check_update(ModifyState *state, TupleTableSlot *row, StoredRow old)
{
	EState *estate = state->node->ps.state;
	Relation rel = state->target->ri_RelationDesc;
	AttrNumber stamp = state->table->timestamp_attr;

	if (state->partial_old_row)
	{
		TupleTableSlot *whole;

		if (!assigns_forbidden_null(state, row))
			return;
		whole = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsVirtual);
		tuple_read_row(state->table, old.scanner, old.row, whole);
		for (int i = 0; i < state->table->natts; i++)
		{
			if (!state->assigned[i])
				continue;
			whole->tts_values[i] = row->tts_values[i];
			whole->tts_isnull[i] = row->tts_isnull[i];
		}
		row = whole;
	}
	if (rel->rd_rel->relispartition && state->target != state->node->rootResultRelInfo &&
		!ExecPartitionCheck(state->target, row, estate, false))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot move a row out of partition \"%s\"", RelationGetRelationName(rel)),
						errdetail("PostgreSQL moves no rows out of a foreign table."),
						bms_is_member(stamp, state->implied) && !state->assigned[stamp - 1]
							? errhint("An UPDATE sets the timestamp_column to now. Assign that column its own value.")
							: errhint("DELETE the row and INSERT the new one.")));
	check_row(state->target, row, estate, CMD_UPDATE, state->target != state->node->rootResultRelInfo);
}

/* The attnums of the columns outside the key that the expression reads. */
static Bitmapset *
cells_read_by(const WideTable *table, Node *expr)
{
	Bitmapset *read = NULL;
	Bitmapset *cells = NULL;

	pull_varattnos(expr, 1, &read);
	for (int attnum = 1; attnum <= table->natts; attnum++)
	{
		AttrRole role = table->attrs[attnum - 1].role;

		if (role != ATTR_KEY && role != ATTR_DROPPED &&
			(bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, read) ||
			 bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read)))
			cells = bms_add_member(cells, attnum);
	}
	return cells;
}

/* The table's CHECK constraints and its partition bound. */
static List *
conditions_of(Relation rel)
{
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;
	List *conditions = NIL;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		conditions = lappend(conditions, stringToNode(constraints->check[i].ccbin));
	return rel->rd_rel->relispartition ? lappend(conditions, RelationGetPartitionQual(rel)) : conditions;
}

Bitmapset *
constraints_implied_inputs(ResultRelInfo *target, const WideTable *table)
{
	TupleDesc desc = RelationGetDescr(target->ri_RelationDesc);
	AttrNumber stamp = table->timestamp_attr;
	Bitmapset *implied = NULL;
	Bitmapset *read;
	List *rules;

	for (int i = 0; i < table->natts; i++)
	{
		if (table->attrs[i].role == ATTR_MAP || table->attrs[i].role == ATTR_TIMESTAMP)
			implied = bms_add_member(implied, i + 1);
	}
	if (implied == NULL || target->ri_WithCheckOptions != NIL)
		return implied;
	rules = conditions_of(target->ri_RelationDesc);
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_defval; i++)
	{
		if (TupleDescAttr(desc, desc->constr->defval[i].adnum - 1)->attgenerated != '\0')
			rules = lappend(rules, stringToNode(desc->constr->defval[i].adbin));
	}
	read = cells_read_by(table, (Node *) rules);
	if (stamp != InvalidAttrNumber && TupleDescAttr(desc, stamp - 1)->atttypid != TIMESTAMPTZOID)
		read = bms_add_member(read, stamp);
	implied = bms_int_members(implied, read);
	return bms_is_empty(implied) ? NULL : implied;
}

static bool
puts_add_to(const WideTable *table, int attnum)
{
	return table->attrs[attnum - 1].role == ATTR_COUNTER || table->attrs[attnum - 1].role == ATTR_MAP;
}

/* A condition on one plain cell holds for the merged row if it holds for the old one and for the Put. */
static void
add_condition(PutChecks *checks, Node *expr)
{
	Bitmapset *cells = cells_read_by(checks->table, expr);
	int attnum;

	if (bms_get_singleton_member(cells, &attnum) && !puts_add_to(checks->table, attnum))
		return;
	for (attnum = bms_next_member(cells, -1); attnum >= 0; attnum = bms_next_member(cells, attnum))
		checks->adds |= puts_add_to(checks->table, attnum);
	checks->inputs = bms_join(checks->inputs, cells);
}

static void
add_generated(PutChecks *checks, TupleDesc desc)
{
	for (int i = 0; i < desc->constr->num_defval; i++)
	{
		const AttrDefault *expr = &desc->constr->defval[i];
		char kind = TupleDescAttr(desc, expr->adnum - 1)->attgenerated;

		if (kind == '\0')
			continue;
		checks->inputs = bms_join(checks->inputs, cells_read_by(checks->table, stringToNode(expr->adbin)));
		if (kind != ATTRIBUTE_GENERATED_STORED || checks->table->attrs[expr->adnum - 1].role == ATTR_KEY)
			continue;
		checks->generated[expr->adnum - 1] = checks->any_generated = true;

		/* A NULL here must delete the old cell. */
		checks->inputs = bms_add_member(checks->inputs, expr->adnum);
	}
}

PutChecks *
constraints_plan_rows(ResultRelInfo *target, const WideTable *table)
{
	TupleDesc desc = RelationGetDescr(target->ri_RelationDesc);
	PutChecks *checks = palloc0(sizeof(PutChecks));

	checks->target = target;
	checks->table = table;
	checks->generated = palloc0(desc->natts * sizeof(bool));
	if (desc->constr != NULL)
		add_generated(checks, desc);
	return checks;
}

PutChecks *
constraints_plan_puts(ResultRelInfo *target, const WideTable *table)
{
	List *conditions = conditions_of(target->ri_RelationDesc);
	PutChecks *checks = constraints_plan_rows(target, table);
	ListCell *cell;

	checks->always = target->ri_WithCheckOptions != NIL;
	foreach(cell, conditions)
		add_condition(checks, lfirst(cell));
	return checks->always || !bms_is_empty(checks->inputs) ? checks : NULL;
}

static bool
put_settles_inputs(const PutChecks *checks, const TupleTableSlot *row)
{
	AttrNumber stamp = checks->table->timestamp_attr;

	/* A Put with a timestamp of its own may win in one cell and lose in another. */
	if (checks->always || (stamp != InvalidAttrNumber && !row->tts_isnull[stamp - 1]))
		return false;
	for (int attnum = bms_next_member(checks->inputs, -1); attnum >= 0;
		 attnum = bms_next_member(checks->inputs, attnum))
	{
		if (row->tts_isnull[attnum - 1] || checks->table->attrs[attnum - 1].role != ATTR_CELL)
			return false;
	}
	return true;
}

static void
make_slots(PutChecks *checks, EState *estate)
{
	TupleDesc desc = RelationGetDescr(checks->target->ri_RelationDesc);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	checks->merged = ExecInitExtraTupleSlot(estate, desc, &TTSOpsVirtual);
	checks->put = ExecInitExtraTupleSlot(estate, desc, &TTSOpsVirtual);
	checks->merged->tts_tableOid = RelationGetRelid(checks->target->ri_RelationDesc);
	MemoryContextSwitchTo(caller);
}

/* The errors of these checks would print the whole row, with cells that the user did not write and may not read. */
static void
check_unseen_row(PutChecks *checks, TupleTableSlot *row, EState *estate, const char *detail)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		check_row(checks->target, row, estate, CMD_INSERT, false);
		ExecWithCheckOptions(WCO_VIEW_CHECK, checks->target, row, estate);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		error->detail = pstrdup(detail);
		ReThrowError(error);
	}
	PG_END_TRY();
}

const bool *
constraints_check_put(PutChecks *checks, RowEditor *editor, EState *estate, Bytes key, TupleTableSlot **row)
{
	static const char merges[] = "The key already has a row, and an INSERT merges with it.";
	StoredRow old;

	if (!checks->adds)
		constraints_check(checks->target, *row, estate, CMD_INSERT);
	if (put_settles_inputs(checks, *row))
		return NULL;
	rowwriter_lock(editor->writer, key, ROWLOCK_EXCLUSIVE, LockWaitBlock);
	old = rowwriter_read(editor->writer, key);
	if (old.scanner == NULL && checks->adds)
		constraints_check(checks->target, *row, estate, CMD_INSERT);
	if (old.scanner == NULL)
		return NULL;
	if (checks->merged == NULL)
		make_slots(checks, estate);
	rowedit_preview_put(editor, old, *row, checks->merged);
	ExecMaterializeSlot(checks->merged);

	/* A policy or a view that would not take the old row does not let a Put take it over. */
	if (checks->always)
	{
		tuple_read_row(checks->table, old.scanner, old.row, checks->put);
		check_unseen_row(checks, checks->put, estate, merges);
	}
	if (checks->any_generated)
		ExecComputeStoredGenerated(checks->target, estate, checks->merged, CMD_INSERT);
	check_unseen_row(checks, checks->merged, estate, merges);
	if (!checks->any_generated)
		return checks->generated;

	modify_alias_row(checks->put, *row);
	for (int i = 0; i < checks->table->natts; i++)
	{
		if (!checks->generated[i])
			continue;
		checks->put->tts_values[i] = checks->merged->tts_values[i];
		checks->put->tts_isnull[i] = checks->merged->tts_isnull[i];
	}
	*row = checks->put;
	return checks->generated;
}

void
constraints_settle_row(PutChecks *checks, RowEditor *editor, EState *estate, Bytes key)
{
	const WideTable *table = checks->table;
	bool *stale = palloc0(table->natts * sizeof(bool));
	bool any_stale = false;
	StoredRow now;

	rowwriter_lock(editor->writer, key, ROWLOCK_EXCLUSIVE, LockWaitBlock);
	now = rowwriter_read(editor->writer, key);
	if (now.scanner == NULL)
		return;
	if (checks->merged == NULL)
		make_slots(checks, estate);
	tuple_read_row(table, now.scanner, now.row, checks->put);
	ExecMaterializeSlot(checks->put);
	modify_alias_row(checks->merged, checks->put);
	if (checks->any_generated)
		ExecComputeStoredGenerated(checks->target, estate, checks->merged, CMD_INSERT);
	check_unseen_row(checks, checks->merged, estate, "The statement has written cells of such a row.");

	for (int i = 0; i < table->natts; i++)
	{
		stale[i] = checks->generated[i] && modify_column_differs(checks->put, checks->merged, i);
		any_stale |= stale[i];
	}

	/* They go in under the timestamp that they were computed from. */
	if (table->timestamp_attr != InvalidAttrNumber)
		stale[table->timestamp_attr - 1] = true;
	if (any_stale)
		rowedit_update(editor, key, now, checks->merged, stale);
}

/* As for an index: only for a user who could read those columns. */
static bool
may_show_key(const ModifyState *state)
{
	const WideTable *table = state->table;
	const ResultRelInfo *root = state->target->ri_RootResultRelInfo;

	if (root != NULL && check_enable_rls(RelationGetRelid(root->ri_RelationDesc), InvalidOid, true) == RLS_ENABLED)
		return false;
	if (pg_class_aclcheck(table->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		if (pg_attribute_aclcheck(table->relid, table->keys[i].attnum, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			return false;
	}
	return true;
}

static char *
describe_key(const WideTable *table, const TupleTableSlot *row)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		int at = table->keys[i].attnum - 1;
		Form_pg_attribute attr = TupleDescAttr(row->tts_tupleDescriptor, at);
		Oid output;
		bool varlena;

		getTypeOutputInfo(attr->atttypid, &output, &varlena);
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", quote_identifier(NameStr(attr->attname)));
		appendStringInfo(&values, "%s%s", i > 0 ? ", " : "", OidOutputFunctionCall(output, row->tts_values[at]));
	}
	return psprintf("(%s)=(%s)", names.data, values.data);
}

void
constraints_refuse_duplicate(ModifyState *state, TupleTableSlot *row, const char *hint)
{
	Relation rel = state->target->ri_RelationDesc;
	const char *key = may_show_key(state) ? describe_key(state->table, row) : NULL;

	ereport(ERROR, (errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("duplicate key value violates the rowkey of relation \"%s\"", RelationGetRelationName(rel)),
					key != NULL ? errdetail("Key %s already exists.", key) : 0, errhint("%s", hint), errtable(rel)));
	pg_unreachable();
}
