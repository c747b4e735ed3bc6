/*
 * shard_hooks.c
 *		What keeps statements on a distributed table right, and on the right servers.
 *
 * Such statements use only postgres_fdw, so nothing would load this library.  The
 * table has a statistics object on widecol.shard_hooks(), which the planner folds
 * to a constant when it opens the table, just before it calls the first hook here.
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
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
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

/* postgres_fdw passes no setting on, so the shards would answer as of now. */
static void
refuse_as_of(List *range_table)
{
	ListCell *cell;

	foreach(cell, range_table)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation rel;

		if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_PARTITIONED_TABLE)
			continue;
		rel = relation_open(entry->relid, AccessShareLock);
		if (shard_is_distributed(rel))
			shard_refuse_as_of(rel);
		relation_close(rel, NoLock);
	}
}

void
shard_refuse_as_of(Relation rel)
{
	if (widecol_settings.as_of != AS_OF_NEWEST)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot use distributed table \"%s\" while widecol.as_of is set", RelationGetRelationName(rel)),
			 errhint("Read old versions from its cells_of table, or set widecol.as_of on the shard's own server.")));
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	if (widecol_settings.as_of != AS_OF_NEWEST)
		refuse_as_of(query->plannedstmt->rtable);
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
shard_hooks_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_pathlist;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}

/* The table of a statement that makes the coordinator believe more about its columns, or NULL. */
static const RangeVar *
redefined_table(Node *statement)
{
	ListCell *cell;

	if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_COLUMN)
		return ((RenameStmt *) statement)->relation;
	if (!IsA(statement, AlterTableStmt))
		return NULL;
	foreach(cell, ((AlterTableStmt *) statement)->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type == AT_AddColumn || type == AT_AlterColumnType || type == AT_SetNotNull || type == AT_AddConstraint)
			return ((AlterTableStmt *) statement)->relation;
	}
	return NULL;
}

/* At the end of an ALTER.  A column whose type or collation is not the shards' would give wrong rows. */
Datum
widecol_shard_altered(PG_FUNCTION_ARGS)
{
	const RangeVar *name;
	Relation rel;
	Oid relid;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	name = redefined_table(((EventTriggerData *) fcinfo->context)->parsetree);
	relid = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		PG_RETURN_VOID();
	rel = relation_open(relid, AccessShareLock);
	if (shard_is_distributed(rel))
	{
		SPI_connect();
		SPI_execute(psprintf("SELECT widecol.shard_check_columns('%u')", relid), false, 0);
		SPI_finish();
	}
	relation_close(rel, NoLock);
	PG_RETURN_VOID();
}
