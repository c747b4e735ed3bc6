/*
 * putguard.c
 *		Keeps a Put from taking over a row that a policy or a security barrier hides.
 *
 * A Put could change the cell that hides a row, and so bring out its other
 * cells.  constraints.c holds the old row to the statement's check options,
 * which is enough only where those are as strict as what hides rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "fdw/modify_state.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rowsecurity.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

static bool
has_check_option(const ResultRelInfo *target, Relation view)
{
	ListCell *cell;

	foreach(cell, target->ri_WithCheckOptions)
	{
		const WithCheckOption *option = lfirst(cell);

		if (option->kind == WCO_VIEW_CHECK && strcmp(option->relname, RelationGetRelationName(view)) == 0)
			return true;
	}
	return false;
}

static bool
is_for(const RowSecurityPolicy *policy, char command)
{
	return policy->polcmd == '*' || policy->polcmd == command;
}

static const Expr *
insert_check(const RowSecurityPolicy *policy)
{
	return policy->with_check_qual != NULL ? policy->with_check_qual : policy->qual;
}

static bool
covers_roles(const RowSecurityPolicy *policy, const RowSecurityPolicy *other)
{
	return *(const Oid *) ARR_DATA_PTR(policy->roles) == ACL_ID_PUBLIC ||
		   datumIsEqual(PointerGetDatum(policy->roles), PointerGetDatum(other->roles), false, -1);
}

/* Whether a policy for "command" lets through all the rows that "inserting" does. */
static bool
is_matched(List *policies, const RowSecurityPolicy *inserting, char command)
{
	ListCell *cell;

	foreach(cell, policies)
	{
		const RowSecurityPolicy *policy = lfirst(cell);

		if (policy->permissive && is_for(policy, command) && covers_roles(policy, inserting) &&
			equal(policy->qual, insert_check(inserting)))
			return true;
	}
	return false;
}

static bool
policies_may_hide(List *policies)
{
	ListCell *cell;

	foreach(cell, policies)
	{
		const RowSecurityPolicy *policy = lfirst(cell);

		if (policy->permissive && is_for(policy, ACL_INSERT_CHR) &&
			!(is_matched(policies, policy, ACL_SELECT_CHR) && is_matched(policies, policy, ACL_UPDATE_CHR)))
			return true;
		if (!policy->permissive && policy->qual != NULL && policy->polcmd != ACL_DELETE_CHR &&
			!(is_for(policy, ACL_INSERT_CHR) && equal(policy->qual, insert_check(policy))))
			return true;
	}
	return false;
}

/* Follows a view that the statement inserts into down to the table that it names. */
static bool
view_may_hide(Oid relid, const ResultRelInfo *target, Oid named)
{
	bool below_barrier = false;
	bool hides = false;

	while (get_rel_relkind(relid) == RELKIND_VIEW)
	{
		Relation view = relation_open(relid, AccessShareLock);
		const Query *query = get_view_query(view);
		const RangeTblRef *from = query->jointree->fromlist != NIL ? linitial(query->jointree->fromlist) : NULL;

		below_barrier |= RelationIsSecurityView(view);
		hides |= below_barrier && query->jointree->quals != NULL && !has_check_option(target, view);
		relid = from != NULL && IsA(from, RangeTblRef) ? rt_fetch(from->rtindex, query->rtable)->relid : InvalidOid;
		relation_close(view, NoLock);
		CHECK_FOR_INTERRUPTS();
	}
	return hides && relid == named;
}

bool
put_may_meet_hidden_row(const ModifyTableState *node, ResultRelInfo *target)
{
	const EState *estate = node->ps.state;
	Relation named = (target->ri_RootResultRelInfo != NULL ? target->ri_RootResultRelInfo : target)->ri_RelationDesc;
	ListCell *cell;

	if (named->rd_rsdesc != NULL &&
		check_enable_rls(RelationGetRelid(named), modify_acting_user(node, target), true) == RLS_ENABLED &&
		policies_may_hide(named->rd_rsdesc->policies))
		return true;
#if PG_VERSION_NUM >= 160000
	foreach(cell, estate->es_rteperminfos)
	{
		const RTEPermissionInfo *entry = lfirst(cell);
#else
	foreach(cell, estate->es_range_table)
	{
		const RangeTblEntry *entry = lfirst(cell);
#endif

		if ((entry->requiredPerms & ACL_INSERT) && entry->relid != RelationGetRelid(named) &&
			view_may_hide(entry->relid, target, RelationGetRelid(named)))
			return true;
	}
	return false;
}
