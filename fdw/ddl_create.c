/*
 * ddl_create.c
 *		CREATE FOREIGN TABLE, by a user or by a restore.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "fdw/ddl.h"
#include "fdw/index.h"
#include "fdw/splits.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* The statement is changed before it runs, so that constraints and expressions on the column get "C" too. */
static void
collate_by_bytes(ColumnDef *column)
{
	MemoryContext caller;

	if (column->collClause != NULL || column->typeName == NULL ||
		get_typcollation(LookupTypeNameOid(NULL, column->typeName, true)) != DEFAULT_COLLATION_OID)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(column));
	column->collClause = makeNode(CollateClause);
	column->collClause->collname = list_make2(makeString("pg_catalog"), makeString("C"));
	column->collClause->location = -1;
	MemoryContextSwitchTo(caller);
}

static List *
inherited_columns(List *parents)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, parents)
	{
		Relation parent = relation_openrv(lfirst(cell), AccessShareLock);

		for (int i = 0; i < RelationGetNumberOfAttributes(parent); i++)
			names = lappend(names, makeString(pstrdup(NameStr(TupleDescAttr(RelationGetDescr(parent), i)->attname))));
		relation_close(parent, AccessShareLock);
	}
	return names;
}

void
ddl_collate_new_keys(CreateForeignTableStmt *statement)
{
	List *options = statement->options;
	bool cells = option_text(options, OPT_CELLS_OF) != NULL;
	List *inherited;
	List *names;
	List *keys;
	ListCell *cell;

	/* A partition's columns must match its parent's, and a restore says what it wants. */
	if (!catalog_is_widecol_server(get_foreign_server_oid(statement->servername, true)) ||
		statement->base.partbound != NULL || option_text(options, OPT_STORE) != NULL ||
		(cells && !check_function_bodies))
		return;
	inherited = inherited_columns(statement->base.inhRelations);
	names = list_copy(inherited);
	foreach(cell, statement->base.tableElts)
	{
		if (IsA(lfirst(cell), ColumnDef))
			names = lappend(names, makeString(lfirst_node(ColumnDef, cell)->colname));
		else if (IsA(lfirst(cell), TableLikeClause))
			names = list_concat(names, inherited_columns(list_make1(lfirst_node(TableLikeClause, cell)->relation)));
	}

	/* Cells are in the order of all their columns but the last, the value. */
	keys = list_difference(cells ? list_delete_last(names) : definition_key_names(options, names), inherited);
	foreach(cell, statement->base.tableElts)
	{
		if (IsA(lfirst(cell), ColumnDef) && list_member(keys, makeString(lfirst_node(ColumnDef, cell)->colname)))
			collate_by_bytes(lfirst(cell));
	}
}

/* ALTER COLUMN TYPE would otherwise reset the collation, and with it the use of ranges. */
void
ddl_collate_retyped_keys(AlterTableStmt *statement)
{
	const CatalogTable *table = catalog_read(RangeVarGetRelid(statement->relation, NoLock, true));
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);
		List *keys;
		ListCell *key_cell;

		if (table == NULL || command->subtype != AT_AlterColumnType)
			continue;
		keys = definition_items(table, OPT_ROWKEY);
		foreach(key_cell, keys)
		{
			const CatalogColumn *key = ((ColumnItem *) lfirst(key_cell))->column;

			if (strcmp(key->name, command->name) == 0 &&
				(key->collation == C_COLLATION_OID || !OidIsValid(key->collation)))
				collate_by_bytes(castNode(ColumnDef, command->def));
		}
	}
}

/* A default for a family that the table does not have is left out. */
static List *
server_defaults(const CatalogTable *table)
{
	List *families = definition_families(table);
	List *defaults = GetForeignServer(table->server)->options;
	ListCell *cell;

	foreach(cell, defaults)
	{
		const char *family = option_family(lfirst_node(DefElem, cell)->defname);

		if (family != NULL && !family_listed(families, family))
			defaults = foreach_delete_current(defaults, cell);
	}
	return defaults;
}

void
ddl_stamp_afresh(CatalogTable *table, const char *prefix)
{
	const Definition *definition = definition_parse(table);
	List *layout = layout_create(definition);
	StoreStamp stamp = {GetDatabaseEncodingName(), layout_lineage(layout), prefix};
	int nsplits;

	catalog_write_options(table, option_set(option_set(splits_settle(definition), OPT_STORE, stamp_text(&stamp)),
											OPT_LAYOUT, layout_text(layout)));
	splits_points(definition, &nsplits);
}

/* Like any index, it belongs to its table's owner, whoever creates it. */
static void
hand_over_index(CatalogTable *index)
{
	const char *name = strVal(llast(catalog_parse_name(option_text(index->options, OPT_INDEX_OF))));

	index->owner = catalog_owner(get_relname_relid(name, index->schema));
	relation_follow(index->relid, index->schema, index->owner);
	ddl_trim_privileges(index->relid, InvalidOid);
}

static void
create_store(CatalogTable *table)
{
	Shadows shadows;

	if (option_text(table->options, OPT_INDEX_OF) == NULL)
		catalog_write_options(table, options_with_defaults(table->options, server_defaults(table)));
	else
		hand_over_index(table);
	ddl_stamp_afresh(table, shadows_create(table));
	shadows = shadows_find(table);
	shadows_require(table, &shadows);
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
		ddl_trim_privileges(shadows.heap[kind], InvalidOid);
}

/* The column options and the shadow tables come later, so the rest is checked when the table is used. */
static void
expect_store(const CatalogTable *table)
{
	Shadows shadows = shadows_find(table);

	stamp_require(table);
	shadows_check_unshared(table);
	layout_read(table);
	splits_refuse_file(table->options);

	/* Every restore turns this setting off. */
	if (check_function_bodies)
		shadows_require(table, &shadows);
}

static void
refuse_stamps(const CatalogTable *table)
{
	ListCell *cell;

	foreach(cell, table->options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (option_is_stamp(name))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("option \"%s\" is set by widecol_fdw itself", name),
					errhint("Leave it out.  To create an index, use widecol.create_index()."));
	}
}

void
ddl_created(CatalogTable *table)
{
	if (get_rel_persistence(table->relid) != RELPERSISTENCE_PERMANENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a widecol table cannot be temporary"),
				errhint("Create it in an ordinary schema."));
	if (option_text(table->options, OPT_CELLS_OF) != NULL)
		ddl_settle_cells(table);
	else if (option_text(table->options, OPT_STORE) != NULL)
		expect_store(table);
	else
	{
		if (!index_ddl_running())
			refuse_stamps(table);
		create_store(table);
	}
	ddl_link(table);
}

/*
 * AUTO and not INTERNAL, or pg_dump would leave the shadow tables out.  Without
 * "wait", a table that someone is dropping or altering is passed over.  Returns
 * true if there was nothing to do.
 */
static bool
link_to(Oid relid, Oid on_relid, DependencyType type, bool wait)
{
	if (!OidIsValid(relid) || !OidIsValid(on_relid) || list_member_oid(catalog_dependencies(relid, type), on_relid))
		return true;
	if (wait)
		LockRelationOid(on_relid, AccessShareLock);
	else if (!ConditionalLockRelationOid(on_relid, AccessShareLock))
		return false;
	if (OidIsValid(catalog_owner(relid)) && OidIsValid(catalog_owner(on_relid)))
	{
		CacheInvalidateRelcacheByRelid(on_relid);
		catalog_depend(relid, on_relid, type);
	}
	return false;
}

static bool
link_table(const CatalogTable *table, bool wait)
{
	Shadows shadows = shadows_find(table);
	bool linked = link_to(table->relid, catalog_beneath(table, OPT_INDEX_OF), DEPENDENCY_AUTO, wait);

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
		linked &= link_to(shadows.heap[kind], table->relid, DEPENDENCY_AUTO, wait);
	return link_to(table->relid, catalog_beneath(table, OPT_CELLS_OF), DEPENDENCY_NORMAL, wait) && linked;
}

static bool
link_tables(List *tables, bool wait)
{
	bool linked = true;
	ListCell *cell;

	foreach(cell, tables)
		linked &= link_table(lfirst(cell), wait);
	return linked;
}

void
ddl_link(const CatalogTable *table)
{
	link_table(table, true);
	link_tables(catalog_tables_above(table->relid, OPT_CELLS_OF), true);
}

/* Links that this transaction has made may yet be rolled back, so a later one looks again. */
void
ddl_link_all(void)
{
	static bool all_linked;
	static TransactionId linked_by = InvalidTransactionId;

	if (all_linked)
		return;
	if (!link_tables(catalog_tables(InvalidOid), false))
		linked_by = GetTopTransactionId();
	else
		all_linked = linked_by == InvalidTransactionId || linked_by != GetTopTransactionIdIfAny();
}
