/*
 * ddl_alter.c
 *		Brings a table's store in line with an ALTER, or refuses it.
 *
 * It compares the table before and after the command, and never looks at the
 * statement, so it does not matter by which route a change arrives.
 *
 * A cell is never reinterpreted.  A column whose cells would read wrongly gets
 * a new id, and they are copied to it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/defrem.h"
#include "fdw/ddl.h"
#include "fdw/index.h"
#include "fdw/splits.h"
#include "storage/lmgr.h"
#include "storage/upkeep.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

static const OptionId column_options[] = {OPT_ROWKEY, OPT_SALT_COLUMNS, OPT_TIMESTAMP_COLUMN, OPT_TTL_COLUMN};
static const OptionId region_options[] = {OPT_SPLITS, OPT_SPLITS_FILE, OPT_NUMREGIONS, OPT_SPLITALGO};
static const OptionId fixed_options[] = {OPT_STORE, OPT_LAYOUT, OPT_INDEX_OF, OPT_INDEX_LAYOUT};

/* Stands for the fence until the new layout is written, and the store can be asked for one. */
#define FENCE_PENDING (PG_INT64_MAX - 1)

/* One ALTER of a table with a usable store. */
typedef struct Alter
{
	TableChange *change;
	const CatalogTable *before;
	CatalogTable *table;
	const Definition *definition;
	List *layout;
	List *fills;
	uint32 last_id;
	List *ended_rules; /* Retentions that wait for the fence */
} Alter;

TableChange *
ddl_remember(Oid relid)
{
	CatalogTable *table = catalog_read(relid);
	TableChange *change;
	List *indexes;
	ListCell *cell;

	if (table == NULL)
		return NULL;
	change = palloc0(sizeof(TableChange));
	change->before = table;
	change->shadows = shadows_find(table);
	indexes = option_text(table->options, OPT_INDEX_OF) == NULL ? catalog_tables_above(relid, OPT_INDEX_OF) : NIL;
	foreach(cell, indexes)
	{
		TableChange *index = ddl_remember(((CatalogTable *) lfirst(cell))->relid);

		if (index != NULL)
			change->indexes = lappend(change->indexes, index);
	}
	return change;
}

static bool
same_text(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static bool
option_changed(const CatalogTable *table, const CatalogTable *before, OptionId id)
{
	return !same_text(option_text(table->options, id), option_text(before->options, id));
}

/* The column as it was, or NULL if it is new. */
static const CatalogColumn *
column_before(const CatalogTable *before, const CatalogColumn *column)
{
	return column->attnum <= before->natts ? &before->columns[column->attnum - 1] : NULL;
}

static bool
columns_changed(const CatalogTable *table, const CatalogTable *before, bool with_options)
{
	for (int i = 0; i < table->natts; i++)
	{
		const CatalogColumn *column = &table->columns[i];
		const CatalogColumn *old = column_before(before, column);

		if (old == NULL || !same_text(column->name, old->name) || column->type != old->type ||
			column->typmod != old->typmod || (with_options && !equal(column->options, old->options)))
			return true;
	}
	return false;
}

/* Options that the command left alone follow renamed and dropped columns. */
static List *
follow_columns(const Alter *alter, List *options, OptionId id)
{
	List *items = option_changed(alter->table, alter->before, id) ? NIL : definition_items(alter->before, id);
	bool renamed = false;
	const char *text;
	ListCell *cell;

	foreach(cell, items)
	{
		ColumnItem *item = lfirst(cell);
		const CatalogColumn *column = &alter->table->columns[item->column->attnum - 1];

		if (column->name == NULL && id == OPT_TIMESTAMP_COLUMN)
			return option_set(options, id, NULL);
		if (column->name == NULL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop column \"%s\", which is in the rowkey of table \"%s\"", item->column->name,
						   alter->table->name),
					errhint("Create a table with the new rowkey, and copy the rows with INSERT ... SELECT."));
		renamed |= strcmp(column->name, item->column->name) != 0;
		item->column = column;
	}

	if (items == NIL)
		return options;

	/* Another column may also have taken a name that was read without regard to case. */
	text = definition_items_text(items);
	if (renamed || strcmp(text, definition_items_text(definition_items(alter->table, id))) != 0)
		return option_set(options, id, text);
	return options;
}

/* A family's options go with its last column. */
static List *
without_vanished_families(const Alter *alter)
{
	List *old_families = definition_families(alter->before);
	List *families = definition_families(alter->table);
	List *options = list_copy(alter->table->options);
	ListCell *cell;

	foreach(cell, options)
	{
		const char *family = option_family(lfirst_node(DefElem, cell)->defname);

		if (family != NULL && family_listed(old_families, family) && !family_listed(families, family) &&
			list_member(alter->before->options, lfirst(cell)))
			options = foreach_delete_current(options, cell);
	}
	return options;
}

static void
follow_names(Alter *alter)
{
	List *options = alter->table->options;

	for (size_t i = 0; i < lengthof(column_options); i++)
		options = follow_columns(alter, options, column_options[i]);
	catalog_write_options(alter->table, options);
	catalog_write_options(alter->table, without_vanished_families(alter));
}

/* The column that the entry stood for before the command, as it is now. */
static const DefinedColumn *
column_of_entry(const Alter *alter, const LayoutEntry *entry)
{
	return &alter->definition->columns[catalog_column(alter->before, entry->name)->attnum - 1];
}

static bool
key_is_unchanged(const Alter *alter)
{
	List *keys = alter->definition->keys;
	ListCell *cell;

	foreach(cell, alter->layout)
	{
		const LayoutEntry *entry = lfirst(cell);
		int position = foreach_current_index(cell);

		if (entry->role != COLUMN_KEY)
			return position == list_length(keys);
		if (position >= list_length(keys) || list_nth(keys, position) != column_of_entry(alter, entry) ||
			!layout_entry_fits(entry, alter->definition, list_nth(keys, position)))
			break;
	}
	return false;
}

static bool
regions_are_unchanged(const Alter *alter)
{
	for (size_t i = 0; i < lengthof(region_options); i++)
	{
		if (option_changed(alter->table, alter->before, region_options[i]))
			return false;
	}
	return true;
}

static bool
is_empty(const Alter *alter)
{
	LockRelationOid(alter->table->relid, AccessExclusiveLock);
	return shadows_are_empty(&alter->change->shadows);
}

/* Returns true, having stamped the table anew, if the command changed its key or regions. */
static bool
restart_if_needed(const Alter *alter)
{
	bool same_key = key_is_unchanged(alter);

	if (same_key && regions_are_unchanged(alter))
		return false;
	if (!is_empty(alter))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				same_key ? errmsg("cannot change the split options of table \"%s\" once it has been written to",
								  alter->table->name)
						 : errmsg("cannot change how the keys of table \"%s\" are stored once it has been written to",
								  alter->table->name),
				same_key ? errhint("Use widecol.split_region() and widecol.merge_regions().")
						 : errhint("Create a table with the new rowkey, and copy the rows with INSERT ... SELECT."));
	ddl_stamp_afresh(alter->table, stamp_require(alter->table).prefix);
	return true;
}

static bool
same_rules(Retention a, Retention b)
{
	return a.ttl == b.ttl && a.versions == b.versions && a.min_versions == b.min_versions &&
		   a.keep_deleted == b.keep_deleted;
}

static Retention *
add_rule(LayoutEntry *entry, Retention rule, int64 until)
{
	Retention *copy = palloc(sizeof(Retention));

	*copy = rule;
	copy->until = until;
	entry->rules = lappend(entry->rules, copy);
	return copy;
}

/*
 * Ends the rules that the command has replaced.  A dropped column's cells keep
 * rows alive, so they follow the rules of their family too, while it lasts.
 */
static void
close_epochs(Alter *alter)
{
	List *old_families = definition_families(alter->before);
	bool empty;
	int nrules = 0;
	ListCell *cell;

	if (equal(alter->before->options, alter->table->options) && !columns_changed(alter->table, alter->before, true))
		return;
	empty = is_empty(alter);
	foreach(cell, alter->layout)
	{
		LayoutEntry *entry = lfirst(cell);
		const char *family = entry->role == COLUMN_MARKER ? NULL : entry->place;
		Retention old_rule;
		Retention rule;

		if (entry->role == COLUMN_KEY || (family != NULL && family_listed(old_families, family) !=
																family_listed(alter->definition->families, family)))
			continue;
		old_rule = definition_retention(alter->before, family);
		rule = definition_retention(alter->table, family);
		if (same_rules(old_rule, rule))
			continue;
		if (entry->state != ENTRY_LIVE)
		{
			old_rule = *(Retention *) llast(entry->rules);
			entry->rules = list_delete_last(entry->rules);
		}
		if (empty)
			entry->rules = NIL;
		else
			alter->ended_rules = lappend(alter->ended_rules, add_rule(entry, old_rule, FENCE_PENDING));
		if (entry->state != ENTRY_LIVE)
			add_rule(entry, rule, PG_INT64_MAX);
		nrules += list_length(entry->rules);
	}
	if (nrules > MAX_STORED_RULES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("the retention of table \"%s\" has been changed too often", alter->table->name),
			errdetail("A table remembers %d changes, counting one for each column that is affected.", MAX_STORED_RULES),
			errhint("Copy the rows to a new table."));
}

static Fill *
add_fill(Alter *alter, FillKind kind, const DefinedColumn *column, uint32 old_id)
{
	Fill *fill = palloc0(sizeof(Fill));

	*fill = (Fill){kind, column->catalog,		  column_before(alter->before, column->catalog), old_id,
				   NULL, alter->change->statement};
	alter->fills = lappend(alter->fills, fill);
	return fill;
}

static void
retire(const Alter *alter, LayoutEntry *entry, EntryState state)
{
	bool family_lasts = family_listed(alter->definition->families, entry->place);

	add_rule(entry, definition_retention(family_lasts ? alter->table : alter->before, entry->place), PG_INT64_MAX);
	entry->state = state;
	entry->name = entry->signature = "";
}

static bool
type_changed(const Alter *alter, const CatalogColumn *column)
{
	const CatalogColumn *old = column_before(alter->before, column);

	return old == NULL || old->type != column->type || old->typmod != column->typmod;
}

static bool
is_recomputed(const Alter *alter, const CatalogColumn *column)
{
	return column->generated == ATTRIBUTE_GENERATED_STORED &&
		   bms_is_member(column->attnum, alter->change->new_defaults);
}

/* Why the entry's cells cannot be copied to the column, as a hint, or NULL. */
static const char *
refusal(const Alter *alter, const LayoutEntry *entry, const DefinedColumn *column)
{
	const CatalogColumn *old = column_before(alter->before, column->catalog);

	if (column->role == ATTR_TIMESTAMP)
		return "The timestamp_column has no cells of its own.  Add a new column for it.";
	if ((entry->role == COLUMN_MAP) != (column->role == ATTR_MAP))
		return "Add a new column, fill it with UPDATE, and drop this one.";
	if (bms_is_member(old->attnum, alter->change->misread) || !codec_can_read(entry->signature, old->type, old->typmod))
		return "Change the column's type to text first, and back afterwards.";
	return NULL;
}

static void
follow_entry(Alter *alter, LayoutEntry *entry)
{
	const DefinedColumn *column = column_of_entry(alter, entry);
	const CatalogColumn *catalog = column->catalog;
	const char *hint;

	if (column->role == ATTR_DROPPED)
	{
		retire(alter, entry, ENTRY_DROPPED);
		return;
	}
	if (is_recomputed(alter, catalog) && column->role == ATTR_KEY)
		add_fill(alter, FILL_REFUSE, column, 0)->refusal =
			"Create a table with the new rowkey, and copy the rows with INSERT ... SELECT.";
	if (layout_entry_fits(entry, alter->definition, column) &&
		!bms_is_member(catalog->attnum, alter->change->misread) &&
		(column->role == ATTR_KEY || !is_recomputed(alter, catalog)))
	{
		entry->name = catalog->name;
		entry->signature = codec_signature(catalog->type, catalog->typmod);
		return;
	}
	hint = refusal(alter, entry, column);
	if (hint != NULL)
		add_fill(alter, FILL_REFUSE, column, entry->id)->refusal = hint;
	else if (!is_recomputed(alter, catalog))
		add_fill(alter, FILL_CONVERT, column, entry->id);
	retire(alter, entry, ENTRY_RETIRING);
}

static void
add_entries(Alter *alter, bool generated)
{
	for (int i = 0; i < alter->table->natts; i++)
	{
		const DefinedColumn *column = &alter->definition->columns[i];
		const CatalogColumn *catalog = column->catalog;
		const CatalogColumn *old = column_before(alter->before, catalog);

		if (column->family == NULL || (catalog->generated != '\0') != generated ||
			layout_find(alter->layout, catalog->name) != NULL)
			continue;
		alter->layout = lappend(alter->layout, layout_entry(alter->definition, column, &alter->last_id));
		if (old == NULL || is_recomputed(alter, catalog))
			add_fill(alter, FILL_DEFAULT, column, 0);
		else if (layout_find(layout_read(alter->before), old->name) == NULL)
			add_fill(alter, FILL_TIMESTAMP, column, 0);
	}
	if (list_length(alter->layout) > MAX_STORED_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a table can have at most %d columns, dropped and converted ones included", MAX_STORED_COLUMNS),
				errhint("Copy the rows to a new table."));
}

static void
write_layout(const Alter *alter)
{
	catalog_write_options(alter->table, option_set(alter->table->options, OPT_LAYOUT, layout_text(alter->layout)));
}

static Store *
store_of(const CatalogTable *table)
{
	Relation rel = relation_open(table->relid, AccessShareLock);
	Store *store = widetable_get(rel)->store;

	relation_close(rel, NoLock);
	return store;
}

static void
set_fence(const Alter *alter)
{
	int64 fence = store_fence(store_of(alter->table));
	ListCell *cell;

	foreach(cell, alter->ended_rules)
		((Retention *) lfirst(cell))->until = fence;
	write_layout(alter);
}

static void
follow_layout(Alter *alter)
{
	ListCell *cell;

	close_epochs(alter);
	foreach(cell, alter->layout)
	{
		LayoutEntry *entry = lfirst(cell);

		if (entry->state == ENTRY_LIVE && entry->role != COLUMN_MARKER)
			follow_entry(alter, entry);
	}

	/* Generated columns come last, since they are computed from the others. */
	add_entries(alter, false);
	add_entries(alter, true);
	write_layout(alter);
	if (alter->ended_rules != NIL)
		set_fence(alter);
	foreach(cell, alter->fills)
	{
		const Fill *fill = lfirst(cell);

		if (ddl_fill_rows(alter->table->relid, fill))
			layout_find(alter->layout, fill->column->name)->filled = true;
	}
	foreach(cell, alter->layout)
	{
		LayoutEntry *entry = lfirst(cell);

		if (entry->state == ENTRY_RETIRING)
			entry->state = ENTRY_DROPPED;
	}
	write_layout(alter);
}

static void
check_rows(const Alter *alter)
{
	RowChecks *checks = &alter->change->checks;

	for (int i = 0; i < alter->table->natts; i++)
	{
		const CatalogColumn *column = &alter->table->columns[i];
		const CatalogColumn *old = column_before(alter->before, column);
		bool new_values;

		if (column->name == NULL)
			continue;
		new_values = type_changed(alter, column) || is_recomputed(alter, column);

		/* From PostgreSQL 18 on, NOT NULL arrives as a constraint, which may be NOT VALID. */
		if (column->notnull && (new_values || (PG_VERSION_NUM < 180000 && !old->notnull)))
			checks->not_null = bms_add_member(checks->not_null, column->attnum);
		if (new_values && get_typtype(column->type) == TYPTYPE_DOMAIN)
			checks->domains = bms_add_member(checks->domains, column->attnum);
	}
	ddl_check_rows(alter->table->relid, checks);
}

/* Whether each live entry has its column, as it has unless event triggers were off. */
static void
require_names_match(const Alter *alter)
{
	ListCell *cell;

	foreach(cell, alter->layout)
	{
		const LayoutEntry *entry = lfirst(cell);

		if (entry->state == ENTRY_LIVE && entry->role != COLUMN_MARKER && !catalog_column(alter->before, entry->name))
			layout_check(alter->layout, definition_parse(alter->before));
	}
}

static void
alter_store(TableChange *change, CatalogTable *table)
{
	Alter alter = {.change = change, .before = change->before, .table = table, .layout = layout_read(table)};

	alter.last_id = layout_last_id(alter.layout, false);
	require_names_match(&alter);
	follow_names(&alter);
	alter.definition = definition_parse(table);
	if (!restart_if_needed(&alter))
		follow_layout(&alter);
	check_rows(&alter);
	if (!equal(table->options, change->before->options))
		upkeep_note_change(store_of(table));
}

static void
refuse_option_change(const CatalogTable *table, const CatalogTable *before, OptionId id)
{
	if (option_changed(table, before, id))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change option \"%s\" of table \"%s\"", option_name(id), table->name),
				errhint(id == OPT_CELLS_OF ? "Create another table instead." : "It is set by widecol_fdw itself."));
}

static void
refuse_index_change(const TableChange *change, const CatalogTable *table)
{
	const CatalogTable *before = change->before;

	if (!equal(table->options, before->options) || columns_changed(table, before, true) ||
		table->schema != before->schema || table->owner != before->owner || change->checks.constraints != NIL ||
		change->checks.partition)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("cannot alter index table \"%s\"", table->name),
				errhint("Alter the table that it indexes, or drop the index and create it again."));
}

static void
move_indexes(const TableChange *change, const CatalogTable *table)
{
	ListCell *cell;

	foreach(cell, change->indexes)
	{
		const TableChange *index = lfirst(cell);
		CatalogTable *moved;

		if (!is_widecol_table(index->before->relid))
			continue;
		relation_follow(index->before->relid, table->schema, table->owner);
		moved = catalog_read(index->before->relid);
		shadows_follow(moved, index->before, &index->shadows);
		catalog_write_options(moved,
							  option_set(moved->options, OPT_INDEX_OF, catalog_reference(table->relid, table->schema)));
	}
}

static void
alter_cells_table(const TableChange *change, CatalogTable *table)
{
	/* After SET SCHEMA the option has followed the table beneath. */
	if (table->schema != change->before->schema)
		return;
	refuse_option_change(table, change->before, OPT_CELLS_OF);
	if (!equal(table->options, change->before->options) || columns_changed(table, change->before, true))
		ddl_check_cells(table);
}

/* A restore alters only column options and what is no concern of the store. */
static void
alter_unusable(const TableChange *change, const CatalogTable *table)
{
	if (!equal(table->options, change->before->options) || columns_changed(table, change->before, false))
		shadows_require(table, &change->shadows);
}

static bool
starts_again(const TableChange *change, const CatalogTable *table)
{
	return change->shadows.found == 0 && option_text(table->options, OPT_STORE) == NULL &&
		   option_changed(table, change->before, OPT_STORE);
}

void
ddl_altered(TableChange *change)
{
	const CatalogTable *before = change->before;
	CatalogTable *table = catalog_read(before->relid);
	bool cascaded = IsA(change->statement, DropStmt) || IsA(change->statement, DropOwnedStmt);
	bool trusted = option_text(before->options, OPT_INDEX_OF) != NULL && (index_ddl_running() || cascaded);

	if (table == NULL)
		return;
	if (option_text(before->options, OPT_CELLS_OF) != NULL || option_text(table->options, OPT_CELLS_OF) != NULL)
	{
		alter_cells_table(change, table);
		return;
	}
	if (starts_again(change, table))
	{
		catalog_write_options(table, option_set(table->options, OPT_LAYOUT, NULL));
		ddl_created(table);
		return;
	}
	for (size_t i = 0; i < lengthof(fixed_options) && !trusted; i++)
		refuse_option_change(table, before, fixed_options[i]);
	if (change->shadows.fault != NULL)
		alter_unusable(change, table);
	else if (option_text(table->options, OPT_INDEX_OF) != NULL && !trusted)
		refuse_index_change(change, table);
	shadows_follow(table, before, &change->shadows);
	if (table->schema != before->schema || table->owner != before->owner || strcmp(table->name, before->name) != 0)
	{
		move_indexes(change, table);
		ddl_link(table);
		ddl_trim_table(table);
	}
	if (change->shadows.fault != NULL)
		return;
	alter_store(change, table);
	CacheInvalidateRelcacheByRelid(table->relid);
	CommandCounterIncrement();
	if (change->indexes != NIL)
		index_follow_alter(table->relid);
}
