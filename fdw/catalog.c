/*
 * catalog.c
 *		What PostgreSQL's catalogs say of widecol tables.
 *
 * Tables find each other by the names in their options, since pg_dump and
 * pg_upgrade keep options but not the dependencies that an extension records.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "fdw/catalog.h"
#include "fdw/widetable.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

/* An OID column of a cached catalog row, or InvalidOid if there is no such row. */
static Oid
cached_oid(int cache, AttrNumber column, Oid key)
{
	return GetSysCacheOid1(cache, column, ObjectIdGetDatum(key));
}

/* A wrapper can be renamed, so it is known by the C function of its handler. */
bool
catalog_is_widecol_server(Oid server)
{
	Oid wrapper = cached_oid(FOREIGNSERVEROID, Anum_pg_foreign_server_srvfdw, server);
	Oid handler = cached_oid(FOREIGNDATAWRAPPEROID, Anum_pg_foreign_data_wrapper_fdwhandler, wrapper);
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	bool isnull;
	char *symbol;
	bool ours;

	if (!HeapTupleIsValid(tuple))
		return false;
	symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	ours = strcmp(symbol, "widecol_fdw_handler") == 0;
	pfree(symbol);
	ReleaseSysCache(tuple);
	return ours;
}

bool
is_widecol_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   catalog_is_widecol_server(cached_oid(FOREIGNTABLEREL, Anum_pg_foreign_table_ftserver, relid));
}

Oid
catalog_owner(Oid relid)
{
	return cached_oid(RELOID, Anum_pg_class_relowner, relid);
}

int
catalog_natts(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	int natts;

	if (!HeapTupleIsValid(tuple))
		return 0;
	natts = ((Form_pg_class) GETSTRUCT(tuple))->relnatts;
	ReleaseSysCache(tuple);
	return natts;
}

static List *
options_in(int cache, HeapTuple tuple, AttrNumber column)
{
	bool isnull;
	Datum options = SysCacheGetAttr(cache, tuple, column, &isnull);

	return isnull ? NIL : untransformRelOptions(options);
}

/* From its row in pg_foreign_table. */
static CatalogTable *
table_from(HeapTuple tuple)
{
	Form_pg_foreign_table foreign = (Form_pg_foreign_table) GETSTRUCT(tuple);
	HeapTuple class_tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(foreign->ftrelid));
	Form_pg_class class_form;
	CatalogTable *table;

	if (!HeapTupleIsValid(class_tuple))
		return NULL;
	class_form = (Form_pg_class) GETSTRUCT(class_tuple);
	table = palloc0(sizeof(CatalogTable));
	table->relid = foreign->ftrelid;
	table->name = pstrdup(NameStr(class_form->relname));
	table->schema = class_form->relnamespace;
	table->owner = class_form->relowner;
	table->server = foreign->ftserver;
	table->options = options_in(FOREIGNTABLEREL, tuple, Anum_pg_foreign_table_ftoptions);
	ReleaseSysCache(class_tuple);
	return table;
}

CatalogTable *
catalog_read_table(Oid relid)
{
	HeapTuple tuple;
	CatalogTable *table;

	if (!is_widecol_table(relid))
		return NULL;
	tuple = SearchSysCache1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return NULL;
	table = table_from(tuple);
	ReleaseSysCache(tuple);
	return table;
}

CatalogTable *
catalog_read_table_as_of(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	CatalogTable *table;

	ScanKeyInit(&key, Anum_pg_foreign_table_ftrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ForeignTableRelidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	table = HeapTupleIsValid(tuple) ? table_from(tuple) : NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return table;
}

static void
read_column(Oid relid, AttrNumber attnum, CatalogColumn *column)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, attnum);
	Form_pg_attribute attribute;

	column->attnum = attnum;
	if (!HeapTupleIsValid(tuple))
		return;
	attribute = (Form_pg_attribute) GETSTRUCT(tuple);
	column->name = pstrdup(NameStr(attribute->attname));
	column->type = attribute->atttypid;
	column->typmod = attribute->atttypmod;
	column->collation = attribute->attcollation;
	column->notnull = attribute->attnotnull;
	column->generated = attribute->attgenerated;
	column->options = options_in(ATTNUM, tuple, Anum_pg_attribute_attfdwoptions);
	ReleaseSysCache(tuple);
}

CatalogTable *
catalog_read(Oid relid)
{
	CatalogTable *table = catalog_read_table(relid);

	if (table == NULL)
		return NULL;
	table->natts = catalog_natts(relid);
	table->columns = palloc0(table->natts * sizeof(CatalogColumn));
	for (int i = 0; i < table->natts; i++)
		read_column(relid, (AttrNumber) (i + 1), &table->columns[i]);
	return table;
}

/* A look at the stored array, which spares parsing the options of most tables. */
static bool
has_option(HeapTuple tuple, TupleDesc descriptor, const char *name)
{
	size_t len = strlen(name);
	bool isnull;
	Datum array = heap_getattr(tuple, Anum_pg_foreign_table_ftoptions, descriptor, &isnull);
	Datum *items;
	int count = 0;

	if (!isnull)
		deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		Pointer item = DatumGetPointer(items[i]);

		if (VARSIZE_ANY_EXHDR(item) > len && memcmp(VARDATA_ANY(item), name, len) == 0 && VARDATA_ANY(item)[len] == '=')
			return true;
	}
	return false;
}

static List *
scan_tables(Oid schema, const char *with_option)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_foreign_table foreign = (Form_pg_foreign_table) GETSTRUCT(tuple);
		CatalogTable *table;

		if ((with_option != NULL && !has_option(tuple, RelationGetDescr(catalog), with_option)) ||
			!catalog_is_widecol_server(foreign->ftserver) ||
			(OidIsValid(schema) && get_rel_namespace(foreign->ftrelid) != schema))
			continue;
		table = table_from(tuple);
		if (table != NULL)
			tables = lappend(tables, table);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

List *
catalog_tables(Oid schema)
{
	return scan_tables(schema, NULL);
}

List *
catalog_tables_with(OptionId id)
{
	return scan_tables(InvalidOid, option_name(id));
}

const CatalogColumn *
catalog_column(const CatalogTable *table, const char *name)
{
	for (int i = 0; i < table->natts; i++)
	{
		if (table->columns[i].name != NULL && strcmp(table->columns[i].name, name) == 0)
			return &table->columns[i];
	}
	return NULL;
}

void
catalog_write_options(CatalogTable *table, List *options)
{
	Relation catalog;
	HeapTuple tuple;
	ArrayBuildState *array = NULL;
	int column = Anum_pg_foreign_table_ftoptions;
	bool isnull = options == NIL;
	Datum value;
	ListCell *cell;

	if (equal(options, table->options))
		return;
	foreach(cell, options)
	{
		DefElem *element = lfirst_node(DefElem, cell);
		char *item = psprintf("%s=%s", element->defname, defGetString(element));

		array = accumArrayResult(array, CStringGetTextDatum(item), false, TEXTOID, CurrentMemoryContext);
	}
	value = isnull ? (Datum) 0 : makeArrayResult(array, CurrentMemoryContext);

	catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(table->relid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for foreign table %u", table->relid);
	tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);

	table->options = options;
	CacheInvalidateRelcacheByRelid(table->relid);
	CommandCounterIncrement();
}

List *
catalog_parse_name(const char *text)
{
	List *parts;
	List *names = NIL;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(text), '.', &parts) || parts == NIL || list_length(parts) > 2)
		return list_make1(makeString(pstrdup(text)));
	foreach(cell, parts)
		names = lappend(names, makeString(lfirst(cell)));
	return names;
}

Oid
catalog_beneath(const CatalogTable *table, OptionId id)
{
	const char *text = option_text(table->options, id);
	List *names;
	Oid schema;
	Oid relid;

	if (text == NULL)
		return InvalidOid;
	names = catalog_parse_name(text);
	schema = list_length(names) > 1 ? get_namespace_oid(strVal(linitial(names)), true) : table->schema;
	relid = get_relname_relid(strVal(llast(names)), schema);

	/* An index is given its table's rows, so nobody else may pose as one. */
	if (id == OPT_INDEX_OF && (schema != table->schema || catalog_owner(relid) != table->owner))
		return InvalidOid;
	return relid != table->relid && is_widecol_table(relid) ? relid : InvalidOid;
}

List *
catalog_tables_above(Oid relid, OptionId id)
{
	List *tables = catalog_tables_with(id);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (catalog_beneath(lfirst(cell), id) != relid)
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

char *
catalog_reference(Oid relid, Oid schema)
{
	Oid own_schema = get_rel_namespace(relid);

	return quote_qualified_identifier(own_schema == schema ? NULL : get_namespace_name(own_schema),
									  get_rel_name(relid));
}

List *
catalog_dependencies(Oid relid, DependencyType type)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *relids = NIL;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend depend = (Form_pg_depend) GETSTRUCT(tuple);

		if (depend->refclassid == RelationRelationId && depend->deptype == (char) type)
			relids = lappend_oid(relids, depend->refobjid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

void
catalog_depend(Oid relid, Oid on_relid, DependencyType type)
{
	ObjectAddress depender;
	ObjectAddress referenced;

	ObjectAddressSet(depender, RelationRelationId, relid);
	ObjectAddressSet(referenced, RelationRelationId, on_relid);
	recordDependencyOn(&depender, &referenced, type);
	CommandCounterIncrement();
}
