/*
 * widetable.c
 *		Builds each table's WideTable from the catalogs, and caches it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "fdw/ddl.h"
#include "fdw/keyquals.h"
#include "fdw/layout.h"
#include "fdw/shadow_ddl.h"
#include "fdw/shard.h"
#include "fdw/splits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

typedef struct CacheEntry
{
	Oid relid;
	WideTable *table;
	MemoryContext context;

	/*
	 * Each vacuum of a shadow table invalidates it.  The Schema outlasts that,
	 * and with it all that the store has cached under its generation.
	 */
	bool table_valid;
	bool shadows_valid;
	uint64 invalidations;

	/* The snapshots of this backend's transactions see that column's cells from now on. */
	uint32 seen_filled_id;
} CacheEntry;

static HTAB *cache;
static CacheEntry *last_used;

static bool
uses_relation(const Store *store, Oid relid)
{
	for (int kind = 0; store != NULL && kind < SHADOW_KINDS; kind++)
	{
		if (store->shadow[kind] == relid || store->shadow_index[kind] == relid)
			return true;
	}
	return false;
}

static void
invalidate(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		const WideTable *table = entry->table;

		if (!OidIsValid(relid) || relid == entry->relid || (table != NULL && relid == table->cells_of))
			entry->table_valid = false;
		else if (table == NULL || uses_relation(table->store, relid))
			entry->shadows_valid = false;
		else
			continue;
		entry->invalidations++;
	}
}

/* What an entry held may be in use until the transaction ends. */
static void
release_context(const CacheEntry *entry)
{
	if (entry->context != NULL)
		MemoryContextSetParent(entry->context, TopTransactionContext);
}

/* Each time the cache has doubled. */
static void
forget_dropped_tables(void)
{
	static int64 next_at = 64;
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	if (hash_get_num_entries(cache) < next_at)
		return;
	last_used = NULL;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (entry->table_valid || OidIsValid(catalog_owner(entry->relid)))
			continue;
		release_context(entry);
		hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	}
	next_at = Max(64, 2 * hash_get_num_entries(cache));
}

static CacheEntry *
cache_entry(Oid relid)
{
	CacheEntry *entry;
	bool found;

	if (cache == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

		cache = hash_create("widecol tables", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, 0);
	}
	forget_dropped_tables();
	entry = hash_search(cache, &relid, HASH_ENTER, &found);
	if (!found)
		*entry = (CacheEntry){.relid = relid};
	return entry;
}

/* What building a Schema needs.  All but "context" and what is in it are temporary. */
typedef struct Builder
{
	const Definition *definition;
	MemoryContext context;
	WideTable *table;
	Schema *schema;
	Column *columns;
	Family *families;
	Retention *family_rules;
} Builder;

static void *
keep(const Builder *builder, size_t count, size_t size)
{
	return MemoryContextAllocZero(builder->context, count * size);
}

static const char *
keep_text(const Builder *builder, const char *text)
{
	return text != NULL ? MemoryContextStrdup(builder->context, text) : NULL;
}

static int
add_family(Builder *builder, const char *name)
{
	int number = builder->schema->nfamilies++;

	builder->families[number] = definition_family(builder->definition, name);
	builder->families[number].name = keep_text(builder, builder->families[number].name);
	builder->family_rules[number] = definition_retention(builder->definition->table, name);
	return number;
}

/* A dropped column may be in a family that is gone.  Its values are discarded, so any other will do. */
static int
family_number(Builder *builder, const char *name)
{
	for (int i = 1; i < builder->schema->nfamilies; i++)
	{
		if (strcmp(builder->families[i].name, name) == 0)
			return i;
	}
	return builder->schema->nfamilies <= MAX_FAMILIES ? add_family(builder, name) : 1;
}

static void
build_families(Builder *builder, List *layout)
{
	int room = Min(list_length(layout), MAX_FAMILIES + 1);
	ListCell *cell;

	builder->schema->families = builder->families = keep(builder, room, sizeof(Family));
	builder->family_rules = palloc(room * sizeof(Retention));
	add_family(builder, NULL);
	foreach(cell, builder->definition->families)
		add_family(builder, lfirst(cell));
}

/* "current" is NULL if the rule in force is the last of "earlier". */
static void
set_rules(const Builder *builder, Column *column, List *earlier, const Retention *current)
{
	Retention *rules = keep(builder, list_length(earlier) + 1, sizeof(Retention));
	ListCell *cell;

	foreach(cell, earlier)
		rules[column->nrules++] = *(Retention *) lfirst(cell);
	if (current != NULL)
		rules[column->nrules++] = *current;
	column->rules = rules;
}

static Column *
add_column(Builder *builder, ColumnRole role, uint32 id)
{
	Column *column = &builder->columns[builder->schema->ncolumns++];

	column->role = role;
	column->id = id;
	return column;
}

static WideAttr *
attr_of(const Builder *builder, const LayoutEntry *entry)
{
	return &builder->table->attrs[catalog_column(builder->definition->table, entry->name)->attnum - 1];
}

static void
build_key(Builder *builder, const DefinedColumn *defined)
{
	const CatalogColumn *column = defined->catalog;
	int slot = builder->schema->ncolumns++;
	WideKey *key = &builder->table->keys[slot];
	WideAttr *attr = &builder->table->attrs[column->attnum - 1];
	MemoryContext caller = MemoryContextSwitchTo(builder->context);

	definition_key_codec(builder->definition->table, column, defined->codec.reversed, &key->codec);
	MemoryContextSwitchTo(caller);
	builder->columns[slot] = defined->part;
	key->attnum = column->attnum;
	key->collation = column->collation;
	key->ordered = !key->codec.reversed && (!OidIsValid(key->collation) || collation_is_bytewise(key->collation));
	key->exact = !OidIsValid(key->collation) || get_collation_isdeterministic(key->collation);
	attr->slot = slot;
	attr->value_slot = key->codec.direct ? slot : -1;
}

/* The passive cell must be there for as long as any version of its row is. */
static void
build_passive(Builder *builder, const LayoutEntry *entry)
{
	Retention rule = builder->family_rules[0];

	rule.ttl = TTL_FOREVER;
	rule.min_versions = 0;
	attr_of(builder, entry)->value_slot = builder->schema->ncolumns;
	set_rules(builder, add_column(builder, COLUMN_PASSIVE, entry->id), NIL, &rule);
}

static void
build_cell(Builder *builder, const LayoutEntry *entry)
{
	int slot = builder->schema->ncolumns;
	Column *column = add_column(builder, entry->role, entry->id);
	WideAttr *attr;

	column->family = family_number(builder, entry->place);
	column->dropped = entry->state == ENTRY_DROPPED;
	set_rules(builder, column, entry->rules,
			  entry->state == ENTRY_LIVE ? &builder->family_rules[column->family] : NULL);
	if (entry->state != ENTRY_LIVE)
		return;
	attr = attr_of(builder, entry);
	attr->slot = attr->value_slot = slot;
	attr->family = builder->families[column->family].name;
	column->hint = codec_hint(&attr->codec);
}

static void
build_columns(Builder *builder, List *layout)
{
	int nkeys = builder->schema->nkeys;
	const LayoutEntry *marker = list_nth(layout, nkeys);
	ListCell *cell;

	builder->schema->columns = builder->columns = keep(builder, list_length(layout) + nkeys, sizeof(Column));
	foreach(cell, builder->definition->keys)
		build_key(builder, lfirst(cell));
	set_rules(builder, add_column(builder, COLUMN_MARKER, MARKER_COLUMN_ID), marker->rules, &builder->family_rules[0]);
	foreach(cell, layout)
	{
		const LayoutEntry *entry = lfirst(cell);

		if (entry->role == COLUMN_KEY && entry->id != 0)
			build_passive(builder, entry);
		else if (foreach_current_index(cell) > nkeys)
			build_cell(builder, entry);
	}
}

static void
build_attrs(Builder *builder)
{
	WideTable *table = builder->table;
	MemoryContext caller = MemoryContextSwitchTo(builder->context);

	table->natts = builder->definition->table->natts;
	table->attrs = palloc0(table->natts * sizeof(WideAttr));
	table->keys = palloc0(builder->schema->nkeys * sizeof(WideKey));
	for (int i = 0; i < table->natts; i++)
	{
		const DefinedColumn *defined = &builder->definition->columns[i];
		WideAttr *attr = &table->attrs[i];

		attr->role = defined->role;
		attr->slot = attr->value_slot = -1;
		attr->qualifier = keep_text(builder, defined->qualifier);
		if (attr->role != ATTR_DROPPED)
			codec_init(&attr->codec, defined->catalog->type, defined->catalog->typmod);
	}
	MemoryContextSwitchTo(caller);
}

static void
build_splits(Builder *builder)
{
	Schema *schema = builder->schema;
	const Bytes *points = splits_points(builder->definition, &schema->nsplits);
	Bytes *splits = keep(builder, schema->nsplits, sizeof(Bytes));
	MemoryContext caller = MemoryContextSwitchTo(builder->context);

	for (int i = 0; i < schema->nsplits; i++)
		splits[i] = bytes_copy(points[i]);
	schema->splits = splits;
	MemoryContextSwitchTo(caller);
}

static void
build_index_links(const Builder *builder)
{
	const CatalogTable *catalog = builder->definition->table;
	WideTable *table = builder->table;
	List *indexes = catalog_tables_above(table->relid, OPT_INDEX_OF);
	MemoryContext caller = MemoryContextSwitchTo(builder->context);
	ListCell *cell;

	foreach(cell, indexes)
		table->indexes = lappend_oid(table->indexes, ((CatalogTable *) lfirst(cell))->relid);
	list_sort(table->indexes, list_oid_cmp);
	MemoryContextSwitchTo(caller);
	table->index_layout = keep_text(builder, option_text(catalog->options, OPT_INDEX_LAYOUT));
	if (option_text(catalog->options, OPT_INDEX_OF) != NULL)
		table->index_of = ddl_require_beneath(catalog, OPT_INDEX_OF);
}

static void
build_stored(WideTable *table, const CatalogTable *catalog, MemoryContext context)
{
	static uint64 generations;
	StoreStamp stamp = stamp_require(catalog);
	const Definition *definition = definition_parse(catalog);
	List *layout = layout_read(catalog);
	Builder builder = {.definition = definition, .context = context, .table = table};
	Schema *schema = keep(&builder, 1, sizeof(Schema));

	layout_check(layout, definition);
	table->schema = builder.schema = schema;
	table->timestamp_attr = definition->timestamp_attr;
	table->duplicate_is_error = option_value(catalog->options, OPT_ON_DUPLICATE);
	table->last_filled_id = layout_last_id(layout, true);
	schema->generation = ++generations;
	schema->lineage = stamp.lineage;
	schema->nkeys = list_length(definition->keys);
	schema->salt_buckets = definition->salt_buckets;
	schema->ttl_slot = definition->ttl_slot;
	schema->max_filesize = option_value(catalog->options, OPT_MAX_FILESIZE);
	schema->memstore_flushsize = option_value(catalog->options, OPT_MEMSTORE_FLUSHSIZE);
	build_attrs(&builder);
	build_families(&builder, layout);
	build_columns(&builder, layout);
	build_splits(&builder);
	build_index_links(&builder);
}

/*
 * pg_dump reads a foreign table only under --include-foreign-data.  It is known
 * by its settings, and has locked the shadow tables if it dumps them too.
 */
static void
refuse_double_dump(const CatalogTable *catalog, const Shadows *shadows)
{
	LOCKTAG tag;

	if (!XactReadOnly || synchronize_seqscans || namespace_search_path[0] != '\0')
		return;
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, shadows->heap[SHADOW_HLOG]);
#if PG_VERSION_NUM >= 170000
	if (LockHeldByMe(&tag, AccessShareLock, false))
#else
	if (LockHeldByMe(&tag, AccessShareLock))
#endif
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this dump would hold the rows of table \"%s\" twice", catalog->name),
				errdetail("The dump already has them in the table's shadow tables."),
				errhint("Leave this table's server out of --include-foreign-data."));
}

static void
not_widecol(Oid relid, bool distributed)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a widecol table", get_rel_name(relid)),
			distributed ? errhint("It is distributed.  Run the function on its shards with widecol.on_shards().")
						: errhint("Name a foreign table on a server of widecol_fdw."));
}

/* Leaves the entry as it was if it raises an error. */
static void
refresh(CacheEntry *entry)
{
	const CatalogTable *catalog = catalog_read(entry->relid);
	WideTable *table = entry->table;
	MemoryContext context = NULL;
	Shadows shadows = {0};

	if (catalog == NULL)
		not_widecol(entry->relid, false);
	else if (option_text(catalog->options, OPT_CELLS_OF) == NULL)
	{
		shadows = shadows_find(catalog);
		shadows_require(catalog, &shadows);
		if (table == NULL)
			refuse_double_dump(catalog, &shadows);
	}
	if (table == NULL || !entry->table_valid)
	{
		context = AllocSetContextCreate(CurrentMemoryContext, "widecol table", ALLOCSET_SMALL_SIZES);
		table = MemoryContextAllocZero(context, sizeof(WideTable));
		table->relid = entry->relid;
		if (shadows.found > 0)
			build_stored(table, catalog, context);
		else
			table->cells_of = ddl_check_cells(catalog);
	}
	if (shadows.found > 0)
		table->store = store_attach(entry->relid, table->schema, shadows.heap, shadows.index);
	if (context == NULL)
		return;
	MemoryContextSetParent(context, CacheMemoryContext);
	release_context(entry);
	entry->context = context;
	entry->table = table;
	entry->seen_filled_id = 0;
}

static void
revalidate(CacheEntry *entry)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "widecol catalog", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	uint64 invalidations = entry->invalidations;

	refresh(entry);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	/* An invalidation that arrived meanwhile is left for the next call. */
	if (invalidations == entry->invalidations)
		entry->table_valid = entry->shadows_valid = true;
}

/* The transaction would read NULL where an ALTER has since written a default or a converted value. */
static void
refuse_older_snapshot(CacheEntry *entry)
{
	const CatalogTable *then;

	if (!IsolationUsesXactSnapshot() || !FirstSnapshotSet)
		return;
	then = catalog_read_table_as_of(entry->relid, GetTransactionSnapshot());
	if (then != NULL && layout_last_id(layout_read(then), false) < entry->table->last_filled_id)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent ALTER of table \"%s\"", then->name),
				errhint("Run the transaction again."));
	entry->seen_filled_id = entry->table->last_filled_id;
}

WideTable *
widetable_get(Relation rel)
{
	CacheEntry *entry = last_used;

	if (entry == NULL || entry->relid != RelationGetRelid(rel))
		last_used = entry = cache_entry(RelationGetRelid(rel));
	if (unlikely(!entry->table_valid || !entry->shadows_valid))
		revalidate(entry);
	if (unlikely(entry->seen_filled_id != entry->table->last_filled_id))
		refuse_older_snapshot(entry);
	return entry->table;
}

Relation
widetable_open(Oid relid, LOCKMODE lockmode, bool must_own)
{
	Oid owner = catalog_owner(relid);
	Relation rel;

	/* Before the lock, so that a stranger cannot queue up for it. */
	if (must_own && OidIsValid(owner) && !has_privs_of_role(GetUserId(), owner))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), get_rel_name(relid));
	rel = try_relation_open(relid, lockmode);
	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", relid));
	if (must_own && !has_privs_of_role(GetUserId(), rel->rd_rel->relowner))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_FOREIGN_TABLE, RelationGetRelationName(rel));
	if (!is_widecol_table(relid))
		not_widecol(relid, shard_is_distributed(rel));
	if (OidIsValid(widetable_get(rel)->cells_of))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" only shows the cells of another table", RelationGetRelationName(rel)),
				errhint("Name table \"%s\" instead.", get_rel_name(widetable_get(rel)->cells_of)));
	return rel;
}

static List *
list_stores(bool usable)
{
	List *tables = catalog_tables(InvalidOid);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		const CatalogTable *table = lfirst(cell);

		if (option_text(table->options, OPT_CELLS_OF) == NULL && (shadows_find(table).fault == NULL) == usable)
			relids = lappend_oid(relids, table->relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

List *
widetable_list(void)
{
	return list_stores(true);
}

List *
widetable_list_unusable(void)
{
	return list_stores(false);
}
