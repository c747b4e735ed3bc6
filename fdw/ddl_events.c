/*
 * ddl_events.c
 *		Learns what a DDL command touches, and acts on it when the command ends.
 *
 * An event trigger sees only the statement, while a change can reach a table by
 * inheritance, by CASCADE or through a type.  The object access hook sees them
 * all.  It runs with the table locked and the change not yet visible, so it can
 * still read the table as it was.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "fdw/ddl.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

/* A DDL command that is running.  The lists hold OIDs, unless they say otherwise. */
typedef struct Command
{
	Node *statement;
	bool ending; /* what happens from here on is our own doing */

	List *created;		/* relations */
	List *altered;		/* relations, as a whole */
	List *changes;		/* TableChanges */
	List *constraints;	/* new or altered */
	List *children;		/* relations that got or lost a parent */
	List *types;		/* altered */
	List *shrunk_types; /* composite types that lost a field */
	List *bereft;		/* widecol tables that lost a shadow table */

	dlist_node running;
	MemoryContext context;
	MemoryContextCallback cleanup;
} Command;

/* What the columns that hold a type need when it changes. */
typedef enum TypeChange
{
	TYPE_REDEFINED,
	TYPE_LOST_FIELD,
	TYPE_CONSTRAINED
} TypeChange;

static dlist_head commands = DLIST_STATIC_INIT(commands); /* innermost first */
static object_access_hook_type next_object_access;

/* NULL unless it is a widecol table that was there before the command. */
static TableChange *
change_of(Command *command, Oid relid)
{
	TableChange *change;
	ListCell *cell;

	if (!is_widecol_table(relid) || list_member_oid(command->created, relid))
		return NULL;
	foreach(cell, command->changes)
	{
		if (((TableChange *) lfirst(cell))->before->relid == relid)
			return lfirst(cell);
	}
	change = ddl_remember(relid);
	change->statement = command->statement;

	/* An index table must be in order before its table looks at it. */
	if (option_text(change->before->options, OPT_INDEX_OF) != NULL)
		command->changes = lcons(change, command->changes);
	else
		command->changes = lappend(command->changes, change);
	return change;
}

/* The same for a table that the command itself has not locked. */
static TableChange *
locked_change_of(Command *command, Oid relid, LOCKMODE lockmode)
{
	if (!is_widecol_table(relid))
		return NULL;
	LockRelationOid(relid, lockmode);
	return change_of(command, relid);
}

static void
note_drop(Command *command, Oid relid)
{
	const CatalogTable *table = catalog_read_table(relid);
	Oid indexed = table != NULL ? catalog_beneath(table, OPT_INDEX_OF) : InvalidOid;

	if (OidIsValid(indexed))
	{
		LockRelationOid(indexed, AccessExclusiveLock);
		CacheInvalidateRelcacheByRelid(indexed);
	}
	if (table != NULL)
		store_note_drop(relid);
	else if ((table = shadows_table_of(relid)) != NULL)
		command->bereft = lappend_oid(command->bereft, table->relid);
}

static void
note_relation(Command *command, ObjectAccessType access, Oid relid, int attnum)
{
	if (attnum == 0 && access == OAT_DROP)
		note_drop(command, relid);
	else if (attnum == 0 && access == OAT_POST_CREATE)
		command->created = lappend_oid(command->created, relid);
	else
	{
		change_of(command, relid);
		if (attnum == 0)
			command->altered = lappend_oid(command->altered, relid);
		else if (access == OAT_DROP)
			command->shrunk_types = list_append_unique_oid(command->shrunk_types, get_rel_type_id(relid));
		else
			command->types = list_append_unique_oid(command->types, get_rel_type_id(relid));
	}
}

static void
note_object(Command *command, ObjectAccessType access, Oid catalog, Oid object, int part)
{
	TableChange *change;

	if (catalog == RelationRelationId)
		note_relation(command, access, object, part);
	else if (access == OAT_DROP)
		return;
	else if (catalog == ForeignTableRelationId)
		change_of(command, object);
	else if (catalog == AttrDefaultRelationId && (change = change_of(command, object)) != NULL)
		change->new_defaults = bms_add_member(change->new_defaults, part);
	else if (catalog == ConstraintRelationId && !IsA(command->statement, RenameStmt))
		command->constraints = lappend_oid(command->constraints, object);
	else if (catalog == InheritsRelationId)
		command->children = lappend_oid(command->children, object);
	else if (catalog == TypeRelationId && access == OAT_POST_ALTER)
		command->types = lappend_oid(command->types, object);
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	Command *command = dlist_is_empty(&commands) ? NULL : dlist_head_element(Command, running, &commands);
	MemoryContext caller;

	if (next_object_access != NULL)
		next_object_access(access, catalog, object, part, arg);
	if (command == NULL || command->ending ||
		(access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP))
		return;
	caller = MemoryContextSwitchTo(command->context);
	note_object(command, access, catalog, object, part);
	MemoryContextSwitchTo(caller);
}

static void follow_type(Command *command, Oid type, TypeChange kind);

static void
follow_column_type(Command *command, Oid relid, int attnum, TypeChange kind)
{
	TableChange *change =
		locked_change_of(command, relid, kind == TYPE_CONSTRAINED ? ShareRowExclusiveLock : ShareUpdateExclusiveLock);

	if (change != NULL && kind == TYPE_LOST_FIELD)
		change->misread = bms_add_member(change->misread, attnum);
	if (change != NULL && kind == TYPE_CONSTRAINED)
		change->checks.domains = bms_add_member(change->checks.domains, attnum);
	follow_type(command, get_rel_type_id(relid), kind);
}

/* PostgreSQL passes over foreign tables when it looks for the stored values of a type. */
static void
follow_type(Command *command, Oid type, TypeChange kind)
{
	Relation catalog;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	check_stack_depth();
	if (!OidIsValid(type))
		return;
	catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(TypeRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(type));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend depend = (Form_pg_depend) GETSTRUCT(tuple);

		if (depend->classid == TypeRelationId)
			follow_type(command, depend->objid, kind);
		else if (depend->classid == RelationRelationId && depend->objsubid > 0)
			follow_column_type(command, depend->objid, depend->objsubid, kind);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
follow_types(Command *command)
{
	const AlterDomainStmt *domain = IsA(command->statement, AlterDomainStmt) ? (void *) command->statement : NULL;
	ListCell *cell;

	foreach(cell, command->types)
		follow_type(command, lfirst_oid(cell), TYPE_REDEFINED);
	foreach(cell, command->shrunk_types)
		follow_type(command, lfirst_oid(cell), TYPE_LOST_FIELD);

	/* SET NOT NULL; new and validated constraints are among the command's constraints. */
	if (domain != NULL && domain->subtype == 'O')
		follow_type(command, typenameTypeId(NULL, makeTypeNameFromNameList(domain->typeName)), TYPE_CONSTRAINED);
}

static void
follow_constraint(Command *command, Oid constraint)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form = HeapTupleIsValid(tuple) ? (Form_pg_constraint) GETSTRUCT(tuple) : NULL;
	TableChange *change;

	if (form == NULL || !form->convalidated)
		return;
	follow_type(command, form->contypid, TYPE_CONSTRAINED);
	change = change_of(command, form->conrelid);
	if (change != NULL)
		change->checks.constraints = list_append_unique_oid(change->checks.constraints, constraint);
}

static void
check_partitions_under(Command *command, Oid relid)
{
	List *tables = OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		TableChange *change = locked_change_of(command, lfirst_oid(cell), AccessExclusiveLock);

		if (change != NULL)
			change->checks.partition = true;
	}
}

/* A new partition also narrows the default one. */
static void
follow_child(Command *command, Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX || !get_rel_relispartition(relid))
		return;
	check_partitions_under(command, relid);
	check_partitions_under(command, get_default_partition_oid(get_partition_parent(relid, true)));
}

/* A restore with --clean drops the shadow tables first, and every restore turns this setting off. */
static void
refuse_bereavement(Oid relid)
{
	if (check_function_bodies && is_widecol_table(relid))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop a shadow table of widecol table \"%s\"", get_rel_name(relid)),
				errhint("Drop the foreign table instead.  Its shadow tables go with it."));
}

/* In a restore, a table becomes a shadow table when it is created or gets its owner. */
static void
adopt_shadows(List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		const CatalogTable *table = shadows_table_of(lfirst_oid(cell));

		if (table == NULL)
			continue;
		ddl_link(table);
		ddl_trim_table(table);
	}
}

static bool
moves_names(const Node *statement)
{
	return IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt);
}

static void
finish_command(Command *command)
{
	ListCell *cell;

	foreach(cell, command->bereft)
		refuse_bereavement(lfirst_oid(cell));
	if (moves_names(command->statement))
		ddl_follow_cells();
	follow_types(command);
	foreach(cell, command->constraints)
		follow_constraint(command, lfirst_oid(cell));
	foreach(cell, command->children)
		follow_child(command, lfirst_oid(cell));
	foreach(cell, command->created)
	{
		CatalogTable *table = catalog_read(lfirst_oid(cell));

		if (table != NULL)
			ddl_created(table);
	}
	foreach(cell, command->changes)
		ddl_altered(lfirst(cell));
	adopt_shadows(list_concat_unique_oid(command->created, command->altered));
	if (IsA(command->statement, GrantStmt))
		ddl_granted(castNode(GrantStmt, command->statement));

	/* It also revokes, and that cascades to what the role has granted. */
	if (IsA(command->statement, DropOwnedStmt))
		ddl_trim_schema(InvalidOid);
}

static void
forget_command(void *arg)
{
	dlist_delete(&((Command *) arg)->running);
}

/* A command that fails goes with its transaction's memory. */
static void
start_command(Node *statement)
{
	static bool hooked;
	MemoryContext context;
	Command *command;

	if (!hooked)
	{
		next_object_access = object_access_hook;
		object_access_hook = on_object_access;
		hooked = true;
	}
	ddl_guard_shadows(statement);
	if (IsA(statement, CreateForeignTableStmt))
		ddl_collate_new_keys(castNode(CreateForeignTableStmt, statement));
	else if (IsA(statement, AlterTableStmt))
		ddl_collate_retyped_keys(castNode(AlterTableStmt, statement));
	else if ((IsA(statement, DropStmt) && !castNode(DropStmt, statement)->concurrent) ||
			 IsA(statement, DropOwnedStmt) || moves_names(statement))
		ddl_link_all();

	context = AllocSetContextCreate(CurTransactionContext, "widecol DDL", ALLOCSET_DEFAULT_SIZES);
	command = MemoryContextAllocZero(context, sizeof(Command));
	command->statement = statement;
	command->context = context;
	command->cleanup = (MemoryContextCallback){forget_command, command, NULL};
	MemoryContextRegisterResetCallback(context, &command->cleanup);
	dlist_push_head(&commands, &command->running);
}

/* There is none for a command that has committed on its way, as those with CONCURRENTLY do. */
static void
end_command(const Node *statement)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &commands)
	{
		Command *command = dlist_container(Command, running, iterator.cur);
		MemoryContext caller;

		if (command->statement != statement)
			continue;
		command->ending = true;
		CommandCounterIncrement();
		caller = MemoryContextSwitchTo(command->context);
		finish_command(command);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(command->context);
		return;
	}
}

PG_FUNCTION_INFO_V1(widecol_ddl_event);

Datum
widecol_ddl_event(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	if (strcmp(event->event, "ddl_command_start") == 0)
		start_command(event->parsetree);
	else
		end_command(event->parsetree);
	PG_RETURN_VOID();
}
