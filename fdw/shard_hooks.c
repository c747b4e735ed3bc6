/*
 * shard_hooks.c
 *		What keeps statements on a distributed table right, and on the right servers.
 *
 * Such statements use only postgres_fdw, so nothing would load this library.  The
 * table and each partition have a statistics object on widecol.shard_hooks(), which
 * the planner folds to a constant when it opens them, just before get_relation_info_hook.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "fdw/shard.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "partitioning/partdesc.h"
#include "storage/cell.h"
#include "storage/settings.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(widecol_shard_hooks);
PG_FUNCTION_INFO_V1(widecol_shard_altered);

static get_relation_info_hook_type next_relation_info;
static set_rel_pathlist_hook_type next_pathlist;
static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;

Datum
widecol_shard_hooks(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/* The range that "key LIKE 'p%'" and its kin imply, as PostgreSQL works it out for a B-tree. */
static List *
implied_range(PlannerInfo *root, Index relid, PartitionKey key, Node *qual)
{
	OpExpr *match = IsA(qual, OpExpr) ? (OpExpr *) qual : NULL;
	Node *subject = match != NULL && list_length(match->args) == 2 ? linitial(match->args) : NULL;
	SupportRequestIndexCondition request = {.type = T_SupportRequestIndexCondition,
											.root = root,
											.node = qual,
											.opfamily = key->partopfamily[0],
											.indexcollation = key->partcollation[0]};
	Oid support;

	if (subject != NULL && IsA(subject, RelabelType))
		subject = (Node *) ((RelabelType *) subject)->arg;
	if (subject == NULL || !IsA(subject, Var) || (Index) ((Var *) subject)->varno != relid ||
		((Var *) subject)->varattno != key->partattrs[0])
		return NIL;
	request.funcid = get_opcode(match->opno);
	support = get_func_support(request.funcid);
	if (support != F_TEXTLIKE_SUPPORT && support != F_TEXT_STARTS_WITH_SUPPORT && support != F_TEXTREGEXEQ_SUPPORT)
		return NIL;
	return copyObject((List *) DatumGetPointer(OidFunctionCall1(support, PointerGetDatum(&request))));
}

static Node *
with_implied_ranges(PlannerInfo *root, Index relid, PartitionKey key, Node *quals)
{
	List *result = list_copy((List *) quals);
	ListCell *cell;

	foreach(cell, (List *) quals)
		result = list_concat_unique(result, implied_range(root, relid, key, lfirst(cell)));
	return (Node *) result;
}

/* Partitions are pruned by ranges, but not by patterns. */
static void
add_implied_ranges(PlannerInfo *root, Index relid, PartitionKey key)
{
	List *nodes = list_make1(root->parse->jointree);
	ListCell *cell;

	foreach(cell, nodes)
	{
		Node *node = lfirst(cell);

		if (IsA(node, FromExpr))
		{
			FromExpr *from = (FromExpr *) node;

			from->quals = with_implied_ranges(root, relid, key, from->quals);
			nodes = list_concat(nodes, from->fromlist);
		}
		else if (IsA(node, JoinExpr))
			nodes = lappend(lappend(nodes, ((JoinExpr *) node)->larg), ((JoinExpr *) node)->rarg);
	}
}

static bool
has_only_foreign_partitions(Relation rel)
{
	PartitionDesc partitions = RelationGetPartitionDesc(rel, false);

	for (int i = 0; i < partitions->nparts; i++)
	{
		if (get_rel_relkind(partitions->oids[i]) != RELKIND_FOREIGN_TABLE)
			return false;
	}
	return true;
}

/*
 * FOR UPDATE, and an UPDATE or DELETE that reads this table, ask for the ctid of
 * its rows, which a shard refuses.  Only an ordinary partition would need it.
 */
static void
drop_unused_ctid(PlannerInfo *root, Index relid, Relation rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, relid);
	const char *name = mark != NULL ? psprintf("ctid%u", mark->rowmarkId) : NULL;
	ListCell *cell;

	if (mark == NULL || !has_only_foreign_partitions(rel))
		return;
	foreach(cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->resjunk && entry->resname != NULL && strcmp(entry->resname, name) == 0)
			entry->expr = (Expr *) makeNullConst(TIDOID, -1, InvalidOid);
	}
}

static void
on_relation_info(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *info)
{
	if (inherited && info->reloptkind == RELOPT_BASEREL)
	{
		Relation rel = relation_open(relid, NoLock);

		if (shard_is_distributed(rel))
		{
			add_implied_ranges(root, info->relid, RelationGetPartitionKey(rel));
			drop_unused_ctid(root, info->relid, rel);
		}
		relation_close(rel, NoLock);
	}
	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, info);
}

static bool
is_shard(PlannerInfo *root, const RelOptInfo *info)
{
	const RangeTblEntry *parent;
	Relation rel;
	bool distributed;

	if (info->reloptkind != RELOPT_OTHER_MEMBER_REL || !OidIsValid(info->serverid))
		return false;
	parent = root->simple_rte_array[root->append_rel_array[info->relid]->parent_relid];
	if (parent->rtekind != RTE_RELATION)
		return false;
	rel = relation_open(parent->relid, NoLock);
	distributed = shard_is_distributed(rel);
	relation_close(rel, NoLock);
	return distributed;
}

/*
 * postgres_fdw prices an ORDER BY at a fifth of a scan of the whole shard, however
 * few rows it returns.  A shard has its rows in key order, and sorts others as
 * fast as the coordinator does.
 */
static void
price_order_by_rows(RelOptInfo *info)
{
	const Path *cheapest = linitial(info->pathlist);
	ListCell *cell;

	for_each_from(cell, info->pathlist, 1)
	{
		Path *path = lfirst(cell);

		if (path->pathkeys != NIL && path->param_info == cheapest->param_info)
			path->total_cost = Min(path->total_cost, cheapest->total_cost + path->rows * cpu_operator_cost);
	}
}

static void
on_pathlist(PlannerInfo *root, RelOptInfo *info, Index relid, RangeTblEntry *entry)
{
	if (info->pathlist != NIL && is_shard(root, info))
		price_order_by_rows(info);
	if (next_pathlist != NULL)
		next_pathlist(root, info, relid, entry);
}

/* The first distributed table or partition of this kind that a plan locks at least so strongly, or InvalidOid. */
static Oid
find_marked(const PlannedStmt *plan, char relkind, LOCKMODE least)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation rel;
		bool marked;

		if (entry->rtekind != RTE_RELATION || entry->relkind != relkind || entry->rellockmode < least)
			continue;
		rel = relation_open(entry->relid, entry->rellockmode);
		marked = shard_is_marked(rel);
		relation_close(rel, NoLock);
		if (marked)
			return entry->relid;
	}
	return InvalidOid;
}

/*
 * A generic plan of a write locks every partition, and so waits for any move.  It
 * is priced for all shards and would lose to custom plans, but the plan cache
 * builds one to find that out, unless they cost less than nothing.
 */
static PlannedStmt *
on_planner(Query *query, const char *source, int options, ParamListInfo parameters)
{
	PlannedStmt *plan = (next_planner ? next_planner : standard_planner)(query, source, options, parameters);

	if (parameters != NULL && OidIsValid(find_marked(plan, RELKIND_FOREIGN_TABLE, RowShareLock)))
		plan->planTree->total_cost = -disable_cost;
	return plan;
}

/* postgres_fdw passes no setting on, so the shards would answer as of now. */
void
shard_refuse_as_of(Oid relid)
{
	if (widecol_settings.as_of != AS_OF_NEWEST && OidIsValid(relid))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot use distributed table \"%s\" while widecol.as_of is set", get_rel_name(relid)),
			 errhint("Read old versions from its cells_of table, or set widecol.as_of on the shard's own server.")));
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	if (widecol_settings.as_of != AS_OF_NEWEST)
	{
		shard_refuse_as_of(find_marked(query->plannedstmt, RELKIND_PARTITIONED_TABLE, AccessShareLock));
		shard_refuse_as_of(find_marked(query->plannedstmt, RELKIND_FOREIGN_TABLE, AccessShareLock));
	}
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
shard_hooks_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_pathlist;
	next_planner = planner_hook;
	planner_hook = on_planner;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}

/* The table of an ALTER TABLE that has one of these commands, or NULL. */
static const RangeVar *
table_with(Node *statement, List *types)
{
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt))
		return NULL;
	foreach(cell, ((AlterTableStmt *) statement)->cmds)
	{
		if (list_member_int(types, (int) lfirst_node(AlterTableCmd, cell)->subtype))
			return ((AlterTableStmt *) statement)->relation;
	}
	return NULL;
}

/* The table of a statement that makes the coordinator believe more about its columns, or NULL. */
static const RangeVar *
redefined_table(Node *statement)
{
	if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_COLUMN)
		return ((RenameStmt *) statement)->relation;
	return table_with(statement, list_make4_int(AT_AddColumn, AT_AlterColumnType, AT_SetNotNull, AT_AddConstraint));
}

static void
call_if_distributed(const char *function, const RangeVar *name)
{
	Oid relid = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	Relation rel;
	bool distributed;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return;
	rel = relation_open(relid, AccessShareLock);
	distributed = shard_is_distributed(rel);
	relation_close(rel, NoLock);
	if (!distributed)
		return;
	SPI_connect();
	SPI_execute(psprintf("SELECT widecol.%s('%u')", function, relid), false, 0);
	SPI_finish();
}

/* At the end of an ALTER.  A column whose type or collation is not the shards' would give wrong rows. */
Datum
widecol_shard_altered(PG_FUNCTION_ARGS)
{
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	call_if_distributed("shard_check_columns", redefined_table(statement));
	call_if_distributed("shard_follow_owner", table_with(statement, list_make1_int(AT_ChangeOwner)));
	PG_RETURN_VOID();
}
