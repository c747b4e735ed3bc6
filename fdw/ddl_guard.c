/*
 * ddl_guard.c
 *		Keeps shadow tables and index tables from being a way round the foreign table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "fdw/ddl.h"
#include "miscadmin.h"
#include "storage/view.h"
#include "tcop/pquery.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* Tuning, and what pg_dump's scripts do to any table. */
static bool
is_harmless_command(const AlterTableCmd *command, const CatalogTable *table)
{
	switch (command->subtype)
	{
		case AT_ChangeOwner:
			return get_rolespec_oid(command->newowner, true) == table->owner;
		case AT_AddConstraint:
			return castNode(Constraint, command->def)->contype == CONSTR_PRIMARY;
		case AT_SetStorage:
			return pg_strcasecmp(strVal(command->def), "plain") == 0;
		case AT_DropConstraint:
		case AT_SetStatistics:
		case AT_SetOptions:
		case AT_ResetOptions:
		case AT_SetRelOptions:
		case AT_ResetRelOptions:
		case AT_SetTableSpace:
		case AT_SetLogged:
		case AT_ClusterOn:
		case AT_DropCluster:
		case AT_ReplicaIdentity:
		case AT_EnableTrig:
		case AT_EnableAlwaysTrig:
		case AT_EnableReplicaTrig:
			return true;
		default:
			return false;
	}
}

/* pg_restore --disable-triggers would hide its rows from the store, and then reset the triggers' modes. */
static bool
switches_all_triggers(const AlterTableCmd *command)
{
	return command->subtype == AT_DisableTrigAll || command->subtype == AT_DisableTrigUser ||
		   command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser;
}

/* Takes out of the statement what is to have no effect. */
static bool
is_harmless(Node *statement, const CatalogTable *table)
{
	AlterTableStmt *alter = (AlterTableStmt *) statement;
	ListCell *cell;

	if (IsA(statement, CreateTrigStmt))
		return equal(castNode(CreateTrigStmt, statement)->funcname,
					 list_make2(makeString("widecol"), makeString(SHADOW_TRIGGER_FUNCTION)));
	if (!IsA(statement, AlterTableStmt))
		return false;
	foreach(cell, alter->cmds)
	{
		if (switches_all_triggers(lfirst(cell)))
			alter->cmds = foreach_delete_current(alter->cmds, cell);
		else if (!is_harmless_command(lfirst(cell), table))
			return false;
	}
	return true;
}

static RangeVar *
target_of(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			return castNode(AlterTableStmt, statement)->relation;
		case T_RenameStmt:
			return castNode(RenameStmt, statement)->relation;
		case T_AlterObjectSchemaStmt:
			return castNode(AlterObjectSchemaStmt, statement)->relation;
		case T_IndexStmt:
			return castNode(IndexStmt, statement)->relation;
		case T_CreateTrigStmt:
			return castNode(CreateTrigStmt, statement)->relation;
		default:
			return NULL;
	}
}

/* The store fires no triggers, so a tool that follows a table by one, as pg_repack does, would lose writes. */
void
ddl_guard_shadows(Node *statement)
{
	const RangeVar *target = target_of(statement);
	const CatalogTable *table = target != NULL ? shadows_table_of(RangeVarGetRelid(target, NoLock, true)) : NULL;

	if (table != NULL && !is_harmless(statement, table))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("cannot change shadow table \"%s\"", target->relname),
				errdetail("It holds the rows of widecol table \"%s\".", table->name),
				errhint("Alter the foreign table instead.  Shadow tables follow its name, schema and owner."));
}

/* The AclItems of a table, or with an attribute number of one of its columns. */
static List *
acl_items(Oid relid, AttrNumber attnum)
{
	HeapTuple tuple =
		attnum != 0 ? SearchSysCacheAttNum(relid, attnum) : SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	List *items = NIL;
	bool isnull;
	Datum datum;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	datum = attnum != 0 ? SysCacheGetAttr(ATTNUM, tuple, Anum_pg_attribute_attacl, &isnull)
						: SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	if (!isnull)
	{
		Acl *acl = DatumGetAclPCopy(datum);

		for (int i = 0; i < ACL_NUM(acl); i++)
			items = lappend(items, &ACL_DAT(acl)[i]);
	}
	ReleaseSysCache(tuple);
	return items;
}

/* By a grant to the role itself: no event trigger tells when it leaves a group. */
static bool
may_select(Oid relid, Oid grantee)
{
	List *items = acl_items(relid, 0);
	ListCell *cell;

	foreach(cell, items)
	{
		const AclItem *item = lfirst(cell);

		if (item->ai_grantee == grantee && (ACLITEM_GET_PRIVS(*item) & ACL_SELECT))
			return true;
	}
	return false;
}

static void
reset_privileges(Oid relid, Oid grantee, bool keep_select)
{
	const char *role = grantee == ACL_ID_PUBLIC ? "PUBLIC" : quote_identifier(GetUserNameFromId(grantee, false));
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(relid), security | SECURITY_LOCAL_USERID_CHANGE);
	run_utility(psprintf("REVOKE ALL ON %s FROM %s CASCADE", relation_sql_name(relid), role));
	if (keep_select)
		run_utility(psprintf("GRANT SELECT ON %s TO %s", relation_sql_name(relid), role));
	SetUserIdAndSecContext(user, security);
}

/*
 * GRANT ... ON ALL TABLES reaches shadow tables too.  A role that may read the
 * whole foreign table keeps SELECT on them, which it needs to run pg_dump.
 */
void
ddl_trim_privileges(Oid relid, Oid main_relid)
{
	Oid owner = catalog_owner(relid);
	int natts = catalog_natts(relid);

	for (int attnum = 0; attnum <= natts; attnum++)
	{
		List *items = acl_items(relid, (AttrNumber) attnum);
		ListCell *cell;

		foreach(cell, items)
		{
			const AclItem *item = lfirst(cell);
			bool keep_select = may_select(main_relid, item->ai_grantee) && may_select(relid, item->ai_grantee);

			if (item->ai_grantee != owner && (!keep_select || attnum != 0 || ACLITEM_GET_RIGHTS(*item) != ACL_SELECT))
				reset_privileges(relid, item->ai_grantee, keep_select);
		}
	}
}

static void
trim_store(const CatalogTable *table, Oid main_relid)
{
	Shadows shadows = shadows_find(table);

	if (table->relid != main_relid)
		ddl_trim_privileges(table->relid, main_relid);
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		if (OidIsValid(shadows.heap[kind]))
			ddl_trim_privileges(shadows.heap[kind], main_relid);
	}
}

static void
trim_own_store(const CatalogTable *table)
{
	trim_store(table, option_text(table->options, OPT_INDEX_OF) ? catalog_beneath(table, OPT_INDEX_OF) : table->relid);
}

void
ddl_trim_table(const CatalogTable *table)
{
	List *tables = lappend(catalog_tables_above(table->relid, OPT_INDEX_OF), unconstify(CatalogTable *, table));
	ListCell *cell;

	foreach(cell, tables)
		trim_own_store(lfirst(cell));
}

void
ddl_trim_schema(Oid schema)
{
	List *tables = catalog_tables(schema);
	ListCell *cell;

	foreach(cell, tables)
		trim_own_store(lfirst(cell));
}

static void
trim_named(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	const CatalogTable *table = is_widecol_table(relid) ? catalog_read_table(relid) : shadows_table_of(relid);

	if (table != NULL)
		ddl_trim_table(table);
}

void
ddl_granted(const GrantStmt *statement)
{
	ListCell *cell;

	if (statement->objtype != OBJECT_TABLE)
		return;
	foreach(cell, statement->objects)
	{
		if (statement->targtype == ACL_TARGET_ALL_IN_SCHEMA)
			ddl_trim_schema(get_namespace_oid(strVal(lfirst(cell)), false));
		else
			trim_named(lfirst(cell));
	}
}

/* The statement's snapshot shows the table as it was before the COPY. */
static void
refuse_second_restore(const CatalogTable *table, Oid shadow)
{
	if (ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_COPY && shadow_has_rows(shadow, GetActiveSnapshot()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore into widecol table \"%s\", which has been written to", table->name),
				errhint("TRUNCATE the table first."));
}

PG_FUNCTION_INFO_V1(widecol_shadow_written);

Datum
widecol_shadow_written(PG_FUNCTION_ARGS)
{
	const CatalogTable *table;
	Oid shadow;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	shadow = RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation);
	table = shadows_table_of(shadow);
	if (table != NULL)
	{
		refuse_second_restore(table, shadow);
		store_note_outside_write(table->relid, shadow);
	}
	return PointerGetDatum(NULL);
}
