/*
 * shadow_ddl.c
 *		Finding, creating and moving a table's shadow tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "fdw/layout.h"
#include "fdw/shadow_ddl.h"
#include "mb/pg_wchar.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

static const char *const suffixes[SHADOW_KINDS] = {
	[SHADOW_HLOG] = "_hlog", [SHADOW_FILES] = "_files", [SHADOW_CHUNKS] = "_chunks"};
static const Oid column_types[] = {INT8OID, INT4OID, BYTEAOID};

#define MAX_PREFIX_BYTES (NAMEDATALEN - sizeof("_chunks"))

static char *
shadow_name(const char *prefix, int kind)
{
	return psprintf("%s%s", prefix, suffixes[kind]);
}

char *
relation_sql_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

static bool
column_is_sound(Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, attnum);
	Form_pg_attribute attribute;
	bool sound;

	if (!HeapTupleIsValid(tuple))
		return false;
	attribute = (Form_pg_attribute) GETSTRUCT(tuple);
	sound = attribute->atttypid == column_types[attnum - 1] && attribute->attnotnull && !attribute->atthasmissing &&
			attribute->attgenerated == '\0';
	ReleaseSysCache(tuple);
	return sound;
}

/* Why the relation cannot be one of the table's shadow tables, or NULL. */
static const char *
heap_fault(Oid relid, const CatalogTable *table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	const char *fault = NULL;

	if (!HeapTupleIsValid(tuple))
		return "is missing";
	form = (Form_pg_class) GETSTRUCT(tuple);
	if (form->relowner != table->owner)
		fault = "has another owner";
	else if (form->relkind != RELKIND_RELATION || form->relam != HEAP_TABLE_AM_OID ||
			 form->relpersistence != RELPERSISTENCE_PERMANENT)
		fault = "is not a logged heap table";
	else if (form->relnatts != lengthof(column_types) || !column_is_sound(relid, 1) || !column_is_sound(relid, 2) ||
			 !column_is_sound(relid, 3))
		fault = "has the wrong columns";
	ReleaseSysCache(tuple);
	return fault;
}

static Oid
primary_key_of(Oid relid)
{
	Relation catalog = relation_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid index = InvalidOid;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);

		if (form->indisprimary && form->indisvalid && form->indimmediate && form->indnatts == 2 &&
			form->indnkeyatts == 2 && form->indkey.values[0] == 1 && form->indkey.values[1] == 2)
			index = form->indexrelid;
	}
	systable_endscan(scan);
	relation_close(catalog, AccessShareLock);
	return index;
}

Shadows
shadows_find(const CatalogTable *table)
{
	Shadows shadows = {0};
	StoreStamp stamp;

	if (!stamp_read(table, &stamp))
	{
		shadows.fault = option_text(table->options, OPT_STORE) == NULL
							? "It was created while event triggers were off."
							: "Its option \"store\" is malformed, or comes from a later release.";
		return shadows;
	}
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		char *name = shadow_name(stamp.prefix, kind);
		Oid relid = get_relname_relid(name, table->schema);
		const char *fault = heap_fault(relid, table);

		if (fault == NULL)
		{
			shadows.found++;
			shadows.heap[kind] = relid;
			shadows.index[kind] = primary_key_of(relid);
			fault = OidIsValid(shadows.index[kind]) ? NULL : "has no primary key";
		}
		if (fault != NULL && shadows.fault == NULL)
			shadows.fault = psprintf("Shadow table \"%s\" %s.", name, fault);
	}
	return shadows;
}

void
shadows_require(const CatalogTable *table, const Shadows *shadows)
{
	if (shadows->fault == NULL)
		return;
	if (option_text(table->options, OPT_STORE) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("widecol table \"%s\" has no store", table->name), errdetail("%s", shadows->fault),
				errhint("Drop it, and create it again with the event triggers of widecol_fdw enabled."));
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("widecol table \"%s\" has no usable store", table->name), errdetail("%s", shadows->fault),
		shadows->found > 0
			? errhint(
				  "If a restore is running, let it finish.  Otherwise restore the table again, with all its shadow tables.")
			: errhint(
				  "The rows are in the shadow tables, so dump and restore those too, as with pg_dump -t '%s*'.  To start again with no rows, use ALTER FOREIGN TABLE ... OPTIONS (DROP store).",
				  table->name));
}

static bool
claims(const CatalogTable *table, const char *prefix)
{
	StoreStamp stamp;

	return table != NULL && stamp_read(table, &stamp) && strcmp(stamp.prefix, prefix) == 0;
}

/* The table in "schema", other than "except", whose store has this prefix, or NULL. */
static CatalogTable *
claimant(Oid schema, const char *prefix, Oid except)
{
	CatalogTable *namesake = catalog_read_table(get_relname_relid(prefix, schema));
	List *tables =
		claims(namesake, prefix) && namesake->relid != except ? list_make1(namesake) : catalog_tables(schema);
	ListCell *cell;

	foreach(cell, tables)
	{
		CatalogTable *table = lfirst(cell);

		if (table->relid != except && claims(table, prefix))
			return table;
	}
	return NULL;
}

CatalogTable *
shadows_table_of(Oid relid)
{
	const char *name = get_rel_name(relid);

	for (int kind = 0; name != NULL && kind < SHADOW_KINDS; kind++)
	{
		const char *suffix = strrchr(name, '_');
		CatalogTable *table;

		if (suffix == NULL || strcmp(suffix, suffixes[kind]) != 0)
			continue;
		table = claimant(get_rel_namespace(relid), pnstrdup(name, suffix - name), InvalidOid);
		return table != NULL && heap_fault(relid, table) == NULL ? table : NULL;
	}
	return NULL;
}

void
shadows_check_unshared(const CatalogTable *table)
{
	StoreStamp stamp;
	const CatalogTable *other = stamp_read(table, &stamp) ? claimant(table->schema, stamp.prefix, table->relid) : NULL;

	if (other != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("table \"%s\" cannot use the store of table \"%s\"", table->name, other->name),
				errhint("Leave out the options \"store\" and \"layout\" to create a new table."));
}

static bool
names_are_free(Oid schema, const char *prefix, const Shadows *own)
{
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		char *name = shadow_name(prefix, kind);
		Oid relid = get_relname_relid(name, schema);

		if (OidIsValid(relid) ? relid != own->heap[kind]
							  : SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(name), ObjectIdGetDatum(schema)))
			return false;
	}
	return true;
}

/*
 * The table's name if it can be, or else one that starts like it, so that
 * pg_dump -t 'name*' finds the shadow tables.  They are renamed in "old_schema",
 * before they move.
 */
static char *
choose_prefix(const CatalogTable *table, Oid old_schema, const Shadows *own)
{
	for (int number = 0;; number++)
	{
		const char *tail = number > 0 ? psprintf("_%d", number) : "";
		int len = pg_mbcliplen(table->name, (int) strlen(table->name), (int) (MAX_PREFIX_BYTES - strlen(tail)));
		char *prefix = psprintf("%s%s", pnstrdup(table->name, len), tail);

		if (names_are_free(table->schema, prefix, own) && names_are_free(old_schema, prefix, own) &&
			claimant(table->schema, prefix, table->relid) == NULL)
			return prefix;
	}
}

static Node *
parse_utility(const char *sql)
{
	return linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
}

static void
run_parsed(Node *statement, const char *sql)
{
	PlannedStmt *planned = makeNode(PlannedStmt);

	planned->commandType = CMD_UTILITY;
	planned->utilityStmt = statement;
	planned->stmt_location = -1;
	ProcessUtility(planned, sql, false, PROCESS_UTILITY_SUBCOMMAND, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

void
run_utility(const char *sql)
{
	run_parsed(parse_utility(sql), sql);
}

/*
 * The primary key is also the replica identity.  Vacuum comes early because a
 * few dead rows hold many bytes, and nobody plans with statistics of "data".
 */
static void
create_shadow(const char *name)
{
	char *sql =
		psprintf("CREATE TABLE %s (id bigint, part integer, data pg_catalog.bytea NOT NULL, PRIMARY KEY (id, part)) "
				 "USING heap WITH (autovacuum_vacuum_scale_factor = 0.05)",
				 name);
	CreateStmt *create = castNode(CreateStmt, parse_utility(sql));

	/* PostgreSQL 15 has no syntax for this, and setting it later would leave a TOAST table. */
	lthird_node(ColumnDef, create->tableElts)->storage = TYPSTORAGE_PLAIN;
	run_parsed((Node *) create, sql);
	run_utility(
		psprintf("COMMENT ON TABLE %s IS 'holds rows of a widecol table, and must be backed up with it'", name));
	run_utility(psprintf("CREATE TRIGGER widecol_written AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s "
						 "EXECUTE FUNCTION widecol." SHADOW_TRIGGER_FUNCTION "()",
						 name));

	/* Logical replication fires only row triggers. */
	run_utility(psprintf("CREATE TRIGGER widecol_replicated AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW "
						 "EXECUTE FUNCTION widecol." SHADOW_TRIGGER_FUNCTION "()",
						 name));
	run_utility(psprintf(
		"ALTER TABLE %s ENABLE ALWAYS TRIGGER widecol_written, ENABLE REPLICA TRIGGER widecol_replicated, ALTER data SET STATISTICS 0",
		name));
}

const char *
shadows_create(const CatalogTable *table)
{
	Shadows none = {0};
	const char *prefix = choose_prefix(table, table->schema, &none);

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		char *name = shadow_name(prefix, kind);

		create_shadow(quote_qualified_identifier(get_namespace_name(table->schema), name));
		relation_follow(get_relname_relid(name, table->schema), table->schema, table->owner);
	}
	return prefix;
}

void
relation_follow(Oid relid, Oid schema, Oid owner)
{
	Relation relation = relation_open(relid, AccessExclusiveLock);

	if (RelationGetNamespace(relation) != schema)
	{
		AlterTableNamespaceInternal(relation, RelationGetNamespace(relation), schema, new_object_addresses());
		CommandCounterIncrement();
	}
	relation_close(relation, NoLock);
	ATExecChangeOwner(relid, owner, true, AccessExclusiveLock);
	CommandCounterIncrement();
}

static void
rename_shadow(Oid heap, Oid index, const char *name)
{
	if (strcmp(get_rel_name(heap), name) == 0)
		return;
	RenameRelationInternal(heap, name, true, false);
	if (OidIsValid(index))
		RenameRelationInternal(index, ChooseRelationName(name, NULL, "pkey", get_rel_namespace(heap), true), true,
							   true);
	CommandCounterIncrement();
}

void
shadows_follow(CatalogTable *table, const CatalogTable *before, const Shadows *shadows)
{
	bool moved = table->schema != before->schema || strcmp(table->name, before->name) != 0;
	StoreStamp stamp;

	if ((!moved && table->owner == before->owner) || !stamp_read(table, &stamp))
		return;
	if (moved && shadows->found > 0)
		stamp.prefix = choose_prefix(table, before->schema, shadows);
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		if (!OidIsValid(shadows->heap[kind]))
			continue;
		rename_shadow(shadows->heap[kind], shadows->index[kind], shadow_name(stamp.prefix, kind));
		relation_follow(shadows->heap[kind], table->schema, table->owner);
	}
	catalog_write_options(table, option_set(table->options, OPT_STORE, stamp_text(&stamp)));
	if (moved)
		shadows_check_unshared(table);
}

bool
shadow_has_rows(Oid relid, Snapshot snapshot)
{
	Relation heap = relation_open(relid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(heap, NULL);
	TableScanDesc scan = table_beginscan(heap, snapshot, 0, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	relation_close(heap, NoLock);
	return found;
}

bool
shadows_are_empty(const Shadows *shadows)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	bool empty = !shadow_has_rows(shadows->heap[SHADOW_HLOG], snapshot) &&
				 !shadow_has_rows(shadows->heap[SHADOW_FILES], snapshot);

	UnregisterSnapshot(snapshot);
	return empty;
}
