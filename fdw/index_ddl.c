/*
 * index_ddl.c
 *		Creates, drops and describes indexes, and follows their table's ALTERs.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "fdw/index_internal.h"
#include "fdw/shadow_ddl.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/varlena.h"

#define END_COLUMN "widecol_end"
#define START_COLUMN "widecol_start"

PG_FUNCTION_INFO_V1(widecol_create_index);
PG_FUNCTION_INFO_V1(widecol_drop_index);
PG_FUNCTION_INFO_V1(widecol_describe_index);

/* An index as the user asks for it. */
typedef struct IndexRequest
{
	const char *name;
	List *columns; /* attnums; negative for DESC */
	List *include; /* attnums */
} IndexRequest;

static bool ddl_running = false;

bool
index_ddl_running(void)
{
	return ddl_running;
}

static void
run_ddl(const char *statement)
{
	bool was_running = ddl_running;

	SPI_connect();
	ddl_running = true;
	PG_TRY();
	{
		if (SPI_execute(statement, false, 0) < 0)
			elog(ERROR, "could not run: %s", statement);
	}
	PG_FINALLY();
	{
		ddl_running = was_running;
	}
	PG_END_TRY();
	SPI_finish();
	CommandCounterIncrement();
}

static IndexDef *
find_index(const WideTable *table, const char *name)
{
	ListCell *cell;

	foreach(cell, table->indexes)
	{
		IndexDef *def = index_open_def(table, lfirst_oid(cell), AccessShareLock, true);

		if (def != NULL && strcmp(def->name, name) == 0)
			return def;
	}
	return NULL;
}

static bool
starts_with_table(const char *name, Relation rel)
{
	const char *table = RelationGetRelationName(rel);

	return strncmp(name, table, strlen(table)) == 0 && name[strlen(table)] == '_';
}

/* It starts as the table's does, so that pg_dump -t 'table*' takes it along.  "own" may keep its name. */
static char *
choose_table_name(Relation rel, const char *name, Oid own)
{
	for (int pass = 0;; pass++)
	{
		const char *label = pass > 0 ? psprintf("%d", pass) : NULL;
		char *chosen = starts_with_table(name, rel) ? makeObjectName(name, NULL, label)
													: makeObjectName(RelationGetRelationName(rel), name, label);
		Oid holder = get_relname_relid(chosen, RelationGetNamespace(rel));

		if (!OidIsValid(holder) || holder == own)
			return chosen;
	}
}

static void
refuse_column(Relation rel, AttrNumber attnum, const char *detail, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot index column \"%s\"", get_attname(RelationGetRelid(rel), attnum, false)),
					errdetail_internal("%s", detail), errhint("%s", hint)));
}

static void
add_source(IndexDef *def, Relation rel, AttrNumber attnum, bool in_key)
{
	const WideAttr *attr = &def->table->attrs[attnum - 1];
	KeyCodec codec;

	if (attr->role == ATTR_MAP || attr->role == ATTR_TIMESTAMP)
		refuse_column(rel, attnum, "It is made up from many cells.", "Keep the value in a column of its own.");
	if (in_key && !keycodec_init_index(&codec, attr->codec.type, attr->codec.typmod))
		refuse_column(rel, attnum, psprintf("Type %s cannot be in an index's key.", format_type_be(attr->codec.type)),
					  "An index's key takes the rowkey types, real, double precision, time, money, character and "
					  "cidr. A column of any type can be in \"include\".");
	if (attr->role == ATTR_KEY)
		def->sources[def->nsources++] = (IndexSource){SOURCE_KEY, attr->slot, attnum};
	else
		def->sources[def->nsources++] = (IndexSource){SOURCE_CELL, def->table->schema->columns[attr->slot].id, attnum};
}

static const char *
source_name(const IndexDef *def, int i)
{
	if (def->sources[i].attnum != InvalidAttrNumber)
		return get_attname(def->table->relid, def->sources[i].attnum, false);
	return def->sources[i].kind == SOURCE_END ? END_COLUMN : START_COLUMN;
}

static void
append_key_part(StringInfo rowkey, const IndexDef *def, bool descending)
{
	if (def->nsources > MAX_KEY_PARTS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("index \"%s\" has too many columns", def->name),
						errdetail("With the table's rowkey, and one more under a TTL, it can have %d.", MAX_KEY_PARTS),
						errhint("Move some columns to \"include\".")));
	appendStringInfo(rowkey, "%s%s%s", rowkey->len ? ", " : "", quote_identifier(source_name(def, def->nsources - 1)),
					 descending ? " DESC" : "");
}

/* Fills in the sources of "def", and returns the index table's rowkey option. */
static char *
choose_sources(IndexDef *def, Relation rel, const IndexRequest *request)
{
	const WideTable *table = def->table;
	StringInfoData rowkey;
	ListCell *cell;

	initStringInfo(&rowkey);
	foreach(cell, request->columns)
	{
		AttrNumber attnum = (AttrNumber) abs(lfirst_int(cell));

		if (index_attnum_of(def, attnum))
			ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" appears twice in the index",
																	  get_attname(table->relid, attnum, false))));
		add_source(def, rel, attnum, true);
		append_key_part(&rowkey, def, lfirst_int(cell) < 0);
	}
	for (int slot = 0; slot < table->schema->nkeys; slot++)
	{
		if (index_attnum_of(def, table->keys[slot].attnum))
			continue;
		add_source(def, rel, table->keys[slot].attnum, true);
		append_key_part(&rowkey, def, table->schema->columns[slot].descending);
	}
	if (def->expiring)
	{
		def->sources[def->nsources++].kind = SOURCE_END;
		append_key_part(&rowkey, def, false);
	}
	foreach(cell, request->include)
	{
		if (!index_attnum_of(def, (AttrNumber) lfirst_int(cell)))
			add_source(def, rel, (AttrNumber) lfirst_int(cell), false);
	}
	if (def->expiring)
		def->sources[def->nsources++].kind = SOURCE_START;
	return rowkey.data;
}

/* Types are given without their domains, whose constraints the table has checked. */
static void
append_column(StringInfo out, const IndexDef *def, Relation rel, int i)
{
	const IndexSource *source = &def->sources[i];

	appendStringInfo(out, "%s%s ", i ? ", " : "", quote_identifier(source_name(def, i)));
	if (source->attnum == InvalidAttrNumber)
		appendStringInfoString(out, "pg_catalog.timestamptz");
	else
	{
		const Codec *codec = &def->table->attrs[source->attnum - 1].codec;
		Oid collation = TupleDescAttr(RelationGetDescr(rel), source->attnum - 1)->attcollation;

		appendStringInfoString(out, format_type_extended(codec->type, codec->typmod,
														 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
		if (OidIsValid(collation))
			appendStringInfo(out, " COLLATE %s", generate_collation_name(collation));
	}
	if (source->kind == SOURCE_KEY || source->kind == SOURCE_END)
		appendStringInfoString(out, " NOT NULL");
}

static void
create_index(Relation rel, const IndexRequest *request)
{
	const WideTable *table = widetable_get(rel);
	IndexDef def = {.table = table,
					.name = request->name,
					.ndeclared = list_length(request->columns),
					.sources = palloc0((table->natts + 2) * sizeof(IndexSource)),
					.expiring = index_table_expires(table),
					.retention = index_retention(table)};
	const char *rowkey = choose_sources(&def, rel, request);
	const char *relname = choose_table_name(rel, request->name, InvalidOid);
	Oid schema = RelationGetNamespace(rel);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE FOREIGN TABLE %s (",
					 quote_qualified_identifier(get_namespace_name(schema), relname));
	for (int i = 0; i < def.nsources; i++)
		append_column(&sql, &def, rel, i);
	appendStringInfo(&sql, ") SERVER %s OPTIONS (rowkey %s, index_of %s, index_layout %s",
					 quote_identifier(GetForeignServer(GetForeignTable(table->relid)->serverid)->servername),
					 quote_literal_cstr(rowkey), quote_literal_cstr(quote_identifier(RelationGetRelationName(rel))),
					 quote_literal_cstr(index_layout(&def)));
	if (def.expiring)
		appendStringInfo(&sql, ", ttl '%d', ttl_column '%s'", INDEX_TTL, END_COLUMN);
	appendStringInfoChar(&sql, ')');
	run_ddl(sql.data);
	index_fill(index_open_def(widetable_get(rel), get_relname_relid(relname, schema), AccessExclusiveLock, false));
}

static void
drop_index(const IndexDef *def)
{
	run_ddl(psprintf("DROP FOREIGN TABLE %s", relation_sql_name(def->index->relid)));
}

/* A column's name as it is, or as SQL would read it; else InvalidAttrNumber. */
static AttrNumber
find_column(Oid relid, const char *name)
{
	AttrNumber attnum = get_attnum(relid, name);
	List *names;

	if (attnum <= 0 && SplitIdentifierString(pstrdup(name), ',', &names) && list_length(names) == 1)
		attnum = get_attnum(relid, linitial(names));
	return Max(attnum, InvalidAttrNumber);
}

/* The attnum, negated after DESC. */
static int
parse_column(Relation rel, const char *text, bool ordered)
{
	char *name = pstrdup(text);
	int attnum = find_column(RelationGetRelid(rel), name);
	size_t end = strlen(name);
	char *word;

	while (end > 0 && scanner_isspace(name[end - 1]))
		name[--end] = '\0';
	word = strrchr(name, ' ');
	if (attnum == InvalidAttrNumber && ordered && word != NULL &&
		(pg_strcasecmp(word, " asc") == 0 || pg_strcasecmp(word, " desc") == 0))
	{
		*word++ = '\0';
		attnum = find_column(RelationGetRelid(rel), name) * (pg_strcasecmp(word, "desc") == 0 ? -1 : 1);
	}
	if (attnum == InvalidAttrNumber)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist", name, RelationGetRelationName(rel)),
						errhint("Give one column in each element of the array; an indexed one may end in DESC.")));
	return attnum;
}

static List *
parse_columns(Relation rel, FunctionCallInfo fcinfo, int argument, bool ordered)
{
	List *attnums = NIL;
	ArrayIterator iterator;
	Datum element;
	bool isnull;

	if (PG_ARGISNULL(argument))
		return NIL;
	iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(argument), 0, NULL);
	while (array_iterate(iterator, &element, &isnull))
	{
		if (isnull)
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("column name must not be null")));
		attnums = lappend_int(attnums, parse_column(rel, TextDatumGetCString(element), ordered));
	}
	return attnums;
}

/* Opens the table of a call whose first arguments are a table and an index's name. */
static Relation
open_arguments(FunctionCallInfo fcinfo, const char *function, LOCKMODE lockmode, char **name)
{
	Relation rel;

	PreventCommandIfReadOnly(function);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("table and index name must not be null")));
	*name = TextDatumGetCString(PG_GETARG_DATUM(1));
	truncate_identifier(*name, (int) strlen(*name), true);
	rel = widetable_open(PG_GETARG_OID(0), lockmode, true);
	CheckTableNotInUse(rel, function);
	return rel;
}

Datum
widecol_create_index(PG_FUNCTION_ARGS)
{
	char *name;
	Relation rel = open_arguments(fcinfo, "widecol.create_index()", ShareRowExclusiveLock, &name);
	const WideTable *table = widetable_get(rel);
	IndexRequest request = {name, parse_columns(rel, fcinfo, 2, true), parse_columns(rel, fcinfo, 3, false)};

	if (OidIsValid(table->index_of))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is an index table", RelationGetRelationName(rel)),
				 errhint("Create the index on \"%s\".", get_rel_name(table->index_of))));
	if (name[0] == '\0' || request.columns == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("an index needs a name and a column"),
						errhint("For example: widecol.create_index('calls', 'by_peer', '{peer}').")));
	if (find_index(table, name) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("index \"%s\" on widecol table \"%s\" already exists", name, RelationGetRelationName(rel)),
				 errhint("Choose another name, or drop it first with widecol.drop_index().")));
	create_index(rel, &request);
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}

Datum
widecol_drop_index(PG_FUNCTION_ARGS)
{
	char *name;
	Relation rel = open_arguments(fcinfo, "widecol.drop_index()", AccessExclusiveLock, &name);
	const IndexDef *def = find_index(widetable_get(rel), name);

	if (def == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("index \"%s\" on widecol table \"%s\" does not exist", name, RelationGetRelationName(rel)),
				 errhint("The view widecol.indexes lists the indexes.")));
	drop_index(def);
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}

/*
 * What would create the index again; false if one of its columns is gone.  A
 * column whose cells were converted has a new id, and is known by its name.
 */
static bool
recall_request(const IndexDef *def, IndexRequest *request)
{
	*request = (IndexRequest){def->name, NIL, NIL};
	for (int i = 0; i < def->nsources; i++)
	{
		int attnum = def->sources[i].attnum;

		if (def->sources[i].kind == SOURCE_END || def->sources[i].kind == SOURCE_START)
			continue;
		if (attnum == InvalidAttrNumber)
			attnum = get_attnum(def->table->relid, get_attname(def->index->relid, (AttrNumber) (i + 1), false));
		if (attnum <= 0)
			return false;
		if (i < def->ndeclared)
			request->columns =
				lappend_int(request->columns, def->index->schema->columns[i].descending ? -attnum : attnum);
		else if (i >= def->index->schema->nkeys)
			request->include = lappend_int(request->include, attnum);
	}
	return request->columns != NIL;
}

static bool
is_current(const IndexDef *def, Relation rel)
{
	if (!def->matches || def->retention != index_retention(def->table))
		return false;
	for (int slot = 0; slot < def->index->schema->nkeys; slot++)
	{
		AttrNumber attnum = def->sources[slot].attnum;

		if (attnum != InvalidAttrNumber &&
			def->index->keys[slot].collation != TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attcollation)
			return false;
	}
	return true;
}

static void
follow_names(const IndexDef *def, Relation rel)
{
	Oid index = def->index->relid;
	const char *relname = get_rel_name(index);

	for (int i = 0; i < def->nsources; i++)
	{
		const char *old_name = get_attname(index, (AttrNumber) (i + 1), false);
		const char *new_name = source_name(def, i);

		if (strcmp(old_name, new_name) != 0)
			run_ddl(psprintf("ALTER FOREIGN TABLE %s RENAME COLUMN %s TO %s", relation_sql_name(index),
							 quote_identifier(old_name), quote_identifier(new_name)));
	}
	if (starts_with_table(relname, rel))
		return;
	relname = choose_table_name(rel, def->name, index);
	if (strcmp(relname, get_rel_name(index)) != 0)
		run_ddl(psprintf("ALTER FOREIGN TABLE %s RENAME TO %s", relation_sql_name(index), quote_identifier(relname)));
}

void
index_follow_alter(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	ListCell *cell;

	foreach(cell, list_copy(widetable_get(rel)->indexes))
	{
		IndexDef *def = index_open_def(widetable_get(rel), lfirst_oid(cell), AccessShareLock, true);
		IndexRequest request;
		bool possible;

		if (def == NULL)
			continue;
		if (is_current(def, rel))
		{
			follow_names(def, rel);
			continue;
		}
		possible = recall_request(def, &request);
		drop_index(def);
		if (possible)
			create_index(rel, &request);
	}
	table_close(rel, NoLock);
}

static Datum
column_names(Oid relid, List *attnums)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, attnums)
	{
		const char *name = get_attname(relid, (AttrNumber) abs(lfirst_int(cell)), false);

		accumArrayResult(names, CStringGetTextDatum(lfirst_int(cell) < 0 ? psprintf("%s DESC", name) : name), false,
						 TEXTOID, CurrentMemoryContext);
	}
	return makeArrayResult(names, CurrentMemoryContext);
}

/* NULL unless it is an index table, of a table that is whole.  Then both are locked. */
static IndexDef *
open_by_index(Oid index_relid)
{
	const CatalogTable *index = catalog_read_table(index_relid);
	Oid relid = index != NULL ? catalog_beneath(index, OPT_INDEX_OF) : InvalidOid;
	Relation rel = OidIsValid(relid) ? try_table_open(relid, AccessShareLock) : NULL;
	IndexDef *def = NULL;

	if (rel == NULL)
		return NULL;
	if (shadows_find(index).fault == NULL && shadows_find(catalog_read_table(relid)).fault == NULL)
		def = index_open_def(widetable_get(rel), index_relid, AccessShareLock, true);
	table_close(rel, def != NULL ? NoLock : AccessShareLock);
	return def;
}

static int64
size_on_disk(const Store *store)
{
	int64 bytes = 0;

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
		bytes += DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(store->shadow[kind])));
	return bytes;
}

/*
 * The arguments of widecol.create_index() for an index table, and its size; or NULL.
 * It keeps no lock, since a query of widecol.indexes calls it for every table.
 */
Datum
widecol_describe_index(PG_FUNCTION_ARGS)
{
	const IndexDef *def = open_by_index(PG_GETARG_OID(0));
	IndexRequest request;
	TupleDesc desc;
	Datum values[5];
	bool nulls[5] = {false};

	if (def == NULL || get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		PG_RETURN_NULL();
	recall_request(def, &request);
	values[0] = ObjectIdGetDatum(def->table->relid);
	values[1] = CStringGetTextDatum(def->name);
	values[2] = column_names(def->table->relid, request.columns);
	values[3] = column_names(def->table->relid, request.include);
	values[4] = Int64GetDatum(size_on_disk(def->index->store));
	UnlockRelationOid(def->index->relid, AccessShareLock);
	UnlockRelationOid(def->table->relid, AccessShareLock);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)));
}
