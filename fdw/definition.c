/*
 * definition.c
 *		What a table's options and columns mean together.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fdw/definition.h"
#include "fdw/quoting.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#define DEFAULT_FAMILY "cf"
#define DEFAULT_KEY_COLUMN "rowkey"
#define MAP_QUALIFIER "*"

#define definition_error(...) ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION), __VA_ARGS__)

/* Reads an option that lists columns. */
typedef struct ItemReader
{
	const CatalogTable *table;
	OptionId id;
	const char *text;
	const char *at;
} ItemReader;

static void
bad_syntax(const ItemReader *reader)
{
	ereport(
		ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
		errmsg("invalid value for option \"%s\": \"%s\"", option_name(reader->id), reader->text),
		reader->id == OPT_ROWKEY
			? errhint(
				  "List the key columns, each as name or reverse(name) and optionally with DESC, as in 'phone, started DESC'.")
			: errhint("Write %s.", reader->id == OPT_SALT_COLUMNS ? "key columns with commas between them"
																  : "the name of one column"));
}

static void
skip_space(ItemReader *reader)
{
	while (scanner_isspace(*reader->at))
		reader->at++;
}

static bool
take_char(ItemReader *reader, char wanted)
{
	skip_space(reader);
	if (*reader->at != wanted)
		return false;
	reader->at++;
	return true;
}

static size_t
word_length(const char *at)
{
	return strcspn(at, " \t\r\n\f,()\"");
}

/* With "then", the word must be followed by that character. */
static bool
take_word(ItemReader *reader, const char *word, char then)
{
	ItemReader ahead = *reader;

	skip_space(&ahead);
	if (word_length(ahead.at) != strlen(word) || pg_strncasecmp(ahead.at, word, strlen(word)) != 0)
		return false;
	ahead.at += strlen(word);
	if (then != '\0' && !take_char(&ahead, then))
		return false;
	*reader = ahead;
	return true;
}

/* A name without quotes is tried as it is written, then in lower case. */
static const CatalogColumn *
take_column(ItemReader *reader)
{
	bool quoted = take_char(reader, '"');
	char *name = quoted ? take_quoted(&reader->at) : pnstrdup(reader->at, word_length(reader->at));
	const CatalogColumn *column;

	if (name == NULL || name[0] == '\0')
		bad_syntax(reader);
	if (!quoted)
		reader->at += strlen(name);
	truncate_identifier(name, (int) strlen(name), false);
	column = catalog_column(reader->table, name);
	if (column == NULL && !quoted)
		column = catalog_column(reader->table, downcase_identifier(name, (int) strlen(name), false, false));
	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in option \"%s\" does not exist", name, option_name(reader->id)),
				errhint("Name a column of the table, in double quotes if the name has spaces or punctuation."));
	return column;
}

static ColumnItem *
take_item(ItemReader *reader)
{
	ColumnItem *item = palloc0(sizeof(ColumnItem));

	item->reversed = reader->id == OPT_ROWKEY && take_word(reader, "reverse", '(');
	item->column = take_column(reader);
	if (item->reversed && !take_char(reader, ')'))
		bad_syntax(reader);
	if (reader->id == OPT_ROWKEY && !take_word(reader, "asc", '\0'))
		item->descending = take_word(reader, "desc", '\0');
	return item;
}

List *
definition_items(const CatalogTable *table, OptionId id)
{
	ItemReader reader = {table, id, option_text(table->options, id), NULL};
	List *items = NIL;
	List *seen = NIL;

	if (reader.text == NULL && id == OPT_ROWKEY && catalog_column(table, DEFAULT_KEY_COLUMN) != NULL)
		reader.text = DEFAULT_KEY_COLUMN;
	if (reader.text == NULL)
		return NIL;
	reader.at = reader.text;
	do
	{
		ColumnItem *item = take_item(&reader);

		if (list_member_ptr(seen, item->column))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in option \"%s\"", item->column->name, option_name(id)),
					errhint("Name each column once."));
		seen = lappend(seen, unconstify(CatalogColumn *, item->column));
		items = lappend(items, item);
	} while ((id == OPT_ROWKEY || id == OPT_SALT_COLUMNS) && take_char(&reader, ','));
	if (!take_char(&reader, '\0'))
		bad_syntax(&reader);
	return items;
}

List *
definition_key_names(List *options, List *columns)
{
	CatalogTable table = {.options = options, .natts = list_length(columns)};
	List *names = NIL;
	ListCell *cell;

	table.columns = palloc0(table.natts * sizeof(CatalogColumn));
	foreach(cell, columns)
		table.columns[foreach_current_index(cell)].name = strVal(lfirst(cell));
	columns = definition_items(&table, OPT_ROWKEY);
	foreach(cell, columns)
		names = lappend(names, makeString(pstrdup(((ColumnItem *) lfirst(cell))->column->name)));
	return names;
}

char *
definition_items_text(List *items)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, items)
	{
		const ColumnItem *item = lfirst(cell);

		appendStringInfo(&text, item->reversed ? "%sreverse(%s)%s" : "%s%s%s", text.len > 0 ? ", " : "",
						 quote_identifier(item->column->name), item->descending ? " DESC" : "");
	}
	return text.data;
}

static DefinedColumn *
column_of_item(const Definition *definition, const ColumnItem *item)
{
	return &definition->columns[item->column->attnum - 1];
}

static bool
is_index(const CatalogTable *table)
{
	return option_text(table->options, OPT_INDEX_OF) != NULL;
}

bool
definition_key_codec(const CatalogTable *table, const CatalogColumn *column, bool reversed, KeyCodec *codec)
{
	if (is_index(table) && !reversed)
		return keycodec_init_index(codec, column->type, column->typmod);
	return keycodec_init(codec, column->type, column->typmod, reversed);
}

static void
define_key_part(const CatalogTable *table, DefinedColumn *key, const ColumnItem *item)
{
	const CatalogColumn *column = item->column;

	if (!definition_key_codec(table, column, item->reversed, &key->codec))
		ereport(
			ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
			item->reversed
				? errmsg("key column \"%s\" of type %s cannot be reversed", column->name, format_type_be(column->type))
				: errmsg("column \"%s\" of type %s cannot be in a rowkey", column->name, format_type_be(column->type)),
			item->reversed
				? errhint("reverse() takes a text or varchar column.")
				: errhint(
					  "Key columns can be text, varchar, bytea, smallint, integer, bigint, numeric, boolean, uuid, date, timestamp, timestamptz, inet, or a domain over one of these."));
	if (column->generated != '\0' && column->generated != ATTRIBUTE_GENERATED_STORED)
		definition_error(errmsg("virtual generated column \"%s\" cannot be in a rowkey", column->name),
						 errhint("Make the column STORED."));
	key->role = ATTR_KEY;
	key->part.role = COLUMN_KEY;
	key->part.hint = key->codec.direct ? codec_hint(&key->codec.codec) : HINT_NONE;
	key->part.key_width = key->codec.width;
	key->part.descending = item->descending;
	key->part.nullable = is_index(table) && !column->notnull;
}

static void
define_key(Definition *definition)
{
	const CatalogTable *table = definition->table;
	List *items = definition_items(table, OPT_ROWKEY);
	ListCell *cell;

	if (items == NIL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND), errmsg("table \"%s\" has no rowkey", table->name),
				errhint("Add OPTIONS (rowkey 'column, ...'), or name a column \"rowkey\"."));
	if (list_length(items) > MAX_KEY_PARTS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("a rowkey can have at most %d columns", MAX_KEY_PARTS),
				errhint("Join some of the columns into one."));
	foreach(cell, items)
	{
		DefinedColumn *key = column_of_item(definition, lfirst(cell));

		define_key_part(table, key, lfirst(cell));
		definition->keys = lappend(definition->keys, key);
	}
}

static void
define_salt(Definition *definition)
{
	List *items = definition_items(definition->table, OPT_SALT_COLUMNS);
	ListCell *cell;

	definition->salt_buckets = (int) option_value(definition->table->options, OPT_SALT_BUCKETS);
	if (items != NIL && definition->salt_buckets == 0)
		definition_error(errmsg("option \"salt_columns\" needs option \"salt_buckets\""),
						 errhint("Give the number of buckets, from 1 to %d.", MAX_SALT_BUCKETS));
	foreach(cell, definition->keys)
		((DefinedColumn *) lfirst(cell))->part.salted = definition->salt_buckets > 0 && items == NIL;
	foreach(cell, items)
	{
		DefinedColumn *column = column_of_item(definition, lfirst(cell));

		if (column->role != ATTR_KEY)
			definition_error(errmsg("salt column \"%s\" is not in the rowkey", column->catalog->name),
							 errhint("List only key columns in \"salt_columns\"."));
		column->part.salted = true;
	}
}

/* The timestamptz column that an option names, or NULL. */
static DefinedColumn *
time_column(const Definition *definition, OptionId id, bool in_key)
{
	List *items = definition_items(definition->table, id);
	DefinedColumn *column = items != NIL ? column_of_item(definition, linitial(items)) : NULL;

	if (column != NULL &&
		(getBaseType(column->catalog->type) != TIMESTAMPTZOID || (column->role == ATTR_KEY) != in_key))
		definition_error(errmsg("column \"%s\" cannot be the %s", column->catalog->name, option_name(id)),
						 errhint("Name a timestamptz column that is %s the rowkey.", in_key ? "in" : "not in"));
	return column;
}

static void
define_times(Definition *definition)
{
	DefinedColumn *timestamp = time_column(definition, OPT_TIMESTAMP_COLUMN, false);
	DefinedColumn *event_time = time_column(definition, OPT_TTL_COLUMN, true);
	ListCell *cell;

	if (timestamp != NULL)
	{
		timestamp->role = ATTR_TIMESTAMP;
		definition->timestamp_attr = timestamp->catalog->attnum;
	}
	definition->ttl_slot = -1;
	foreach(cell, definition->keys)
	{
		if (lfirst(cell) != event_time)
			continue;
		definition->ttl_slot = foreach_current_index(cell);
		((DefinedColumn *) lfirst(cell))->part.nullable = false;
	}
}

static const char *
family_of(const CatalogColumn *column)
{
	const char *family = option_text(column->options, OPT_FAMILY);

	return family != NULL ? family : DEFAULT_FAMILY;
}

static void
require_type(const CatalogColumn *column, Oid type, const char *option)
{
	if (column->type != type)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
				errmsg("column \"%s\" of type %s cannot have option %s", column->name, format_type_be(column->type),
					   option),
				errhint("Make it a %s column.", format_type_be(type)));
	if (column->generated != '\0')
		definition_error(errmsg("generated column \"%s\" cannot have option %s", column->name, option),
						 errhint("Leave out the option or the generation expression."));
}

static void
define_cell(DefinedColumn *defined)
{
	const CatalogColumn *column = defined->catalog;
	const char *qualifier = option_text(column->options, OPT_QUALIFIER);

	defined->family = family_of(column);
	defined->qualifier = qualifier != NULL ? qualifier : column->name;
	if (qualifier != NULL && strcmp(qualifier, MAP_QUALIFIER) == 0)
	{
		require_type(column, JSONBOID, "qualifier '*'");
		defined->role = ATTR_MAP;
	}
	if (option_value(column->options, OPT_COUNTER))
	{
		require_type(column, INT8OID, "counter");
		defined->role = ATTR_COUNTER;
	}
}

static int
compare_cell_names(const ListCell *a, const ListCell *b)
{
	const DefinedColumn *first = lfirst(a);
	const DefinedColumn *second = lfirst(b);
	int order = strcmp(first->family, second->family);

	if (order == 0)
		order = strcmp(first->qualifier, second->qualifier);
	return order != 0 ? order : first->catalog->attnum - second->catalog->attnum;
}

static void
define_cells(Definition *definition)
{
	List *cells = NIL;

	for (int i = 0; i < definition->table->natts; i++)
	{
		DefinedColumn *column = &definition->columns[i];

		if (column->role == ATTR_CELL)
		{
			define_cell(column);
			cells = lappend(cells, column);
		}
		else if (column->catalog->options != NIL)
			definition_error(errmsg("column \"%s\" is %s and takes no options", column->catalog->name,
									column->role == ATTR_KEY ? "in the rowkey" : "the timestamp_column"),
							 errhint("Only columns that hold cells have a family, a qualifier or a counter."));
	}
	list_sort(cells, compare_cell_names);
	for (int i = 1; i < list_length(cells); i++)
	{
		const DefinedColumn *first = list_nth(cells, i - 1);
		const DefinedColumn *second = list_nth(cells, i);

		if (strcmp(first->family, second->family) == 0 && strcmp(first->qualifier, second->qualifier) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("columns \"%s\" and \"%s\" both stand for \"%s:%s\"", first->catalog->name,
						   second->catalog->name, first->family, first->qualifier),
					errhint("Give one of them another family or qualifier."));
	}
}

bool
family_listed(List *families, const char *family)
{
	ListCell *cell;

	foreach(cell, families)
	{
		if (strcmp(lfirst(cell), family) == 0)
			return true;
	}
	return false;
}

List *
definition_families(const CatalogTable *table)
{
	List *items = list_concat(definition_items(table, OPT_ROWKEY), definition_items(table, OPT_TIMESTAMP_COLUMN));
	Bitmapset *without_cells = NULL;
	List *families = NIL;
	ListCell *cell;

	foreach(cell, items)
		without_cells = bms_add_member(without_cells, ((ColumnItem *) lfirst(cell))->column->attnum);
	for (int i = 0; i < table->natts; i++)
	{
		const CatalogColumn *column = &table->columns[i];

		if (column->name != NULL && !bms_is_member(column->attnum, without_cells) &&
			!family_listed(families, family_of(column)))
			families = lappend(families, pstrdup(family_of(column)));
	}
	return families;
}

static Retention
family_retention(List *options, const char *family)
{
	return (Retention){
		.until = PG_INT64_MAX,
		.ttl = option_family_value(options, family, OPT_TTL),
		.versions = (int32) option_family_value(options, family, OPT_VERSIONS),
		.min_versions = (int32) option_family_value(options, family, OPT_MIN_VERSIONS),
		.keep_deleted = (KeepDeleted) option_family_value(options, family, OPT_KEEP_DELETED_CELLS),
	};
}

/* A put of the key alone lasts as long as a cell of any family could, unless the table itself has a ttl. */
Retention
definition_retention(const CatalogTable *table, const char *family)
{
	Retention rule = family_retention(table->options, family != NULL ? family : "");
	List *families = family == NULL ? definition_families(table) : NIL;
	int64 longest = 0;
	ListCell *cell;

	foreach(cell, families)
	{
		Retention other = family_retention(table->options, lfirst(cell));

		longest = Max(longest, other.ttl);
		rule.versions = Max(rule.versions, other.versions);
		if (rule.keep_deleted != KEEP_DELETED_TRUE && other.keep_deleted != KEEP_DELETED_FALSE)
			rule.keep_deleted = other.keep_deleted;
	}
	if (families != NIL && option_text(table->options, OPT_TTL) == NULL)
		rule.ttl = longest;
	return rule;
}

static Family
family_settings(List *options, const char *family)
{
	return (Family){
		.name = family,
		.compress = option_family_value(options, family, OPT_COMPRESSION),
		.bloom = option_family_value(options, family, OPT_BLOOMFILTER),
		.blockcache = option_family_value(options, family, OPT_BLOCKCACHE),
		.in_memory = option_family_value(options, family, OPT_IN_MEMORY),
		.encode = option_family_value(options, family, OPT_DATA_BLOCK_ENCODING),
		.blocksize = (int32) option_family_value(options, family, OPT_BLOCKSIZE),
	};
}

/* Every read needs the keys, so they get whatever any family asks for. */
Family
definition_family(const Definition *definition, const char *family)
{
	List *options = definition->table->options;
	Family keys;
	ListCell *cell;

	if (family != NULL || definition->families == NIL)
		return family_settings(options, family != NULL ? family : "");
	keys = (Family){.name = ""};
	foreach(cell, definition->families)
	{
		Family other = family_settings(options, lfirst(cell));

		keys.compress |= other.compress;
		keys.bloom |= other.bloom;
		keys.blockcache |= other.blockcache;
		keys.in_memory |= other.in_memory;
		keys.encode |= other.encode;
		keys.blocksize = Max(keys.blocksize, other.blocksize);
	}
	return keys;
}

static void
check_retention(const Definition *definition, const char *family)
{
	Retention rule = definition_retention(definition->table, family);

	if (rule.min_versions > rule.versions)
		definition_error(errmsg("min_versions (%d) is above versions (%d)", rule.min_versions, rule.versions),
						 family != NULL ? errdetail("This is in family \"%s\".", family) : 0,
						 errhint("Raise \"versions\" or lower \"min_versions\"."));
	if (rule.min_versions > 0 && definition->ttl_slot >= 0)
		definition_error(errmsg("option \"min_versions\" cannot be used with \"ttl_column\""),
						 errhint("With \"ttl_column\" the whole row expires.  Leave out one of the two options."));
}

static char *
comma_list(List *names)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, names)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", (char *) lfirst(cell));
	return text.data;
}

static void
define_families(Definition *definition)
{
	ListCell *cell;

	definition->families = definition_families(definition->table);
	if (list_length(definition->families) > MAX_FAMILIES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a table can have at most %d column families", MAX_FAMILIES),
				errhint("Put columns that are read together in one family."));
	foreach(cell, definition->table->options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;
		const char *family = option_family(name);

		if (family != NULL && !family_listed(definition->families, family))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("option \"%s\" names a family that no column is in", name),
					definition->families != NIL
						? errhint("The table's families are: %s.", comma_list(definition->families))
						: errhint("The table has only key columns."));
	}
	foreach(cell, definition->families)
		check_retention(definition, lfirst(cell));
	check_retention(definition, NULL);
}

Definition *
definition_parse(const CatalogTable *table)
{
	Definition *definition = palloc0(sizeof(Definition));

	definition->table = table;
	definition->columns = palloc0(table->natts * sizeof(DefinedColumn));
	for (int i = 0; i < table->natts; i++)
	{
		definition->columns[i].catalog = &table->columns[i];
		definition->columns[i].role = table->columns[i].name != NULL ? ATTR_CELL : ATTR_DROPPED;
	}
	define_key(definition);
	define_salt(definition);
	define_times(definition);
	define_cells(definition);
	define_families(definition);
	return definition;
}
