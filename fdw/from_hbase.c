/*
 * from_hbase.c
 *		widecol.ddl_from_hbase(): HBase's tables and attributes as DDL.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "common/int.h"
#include "fdw/definition.h"
#include "fdw/from_hbase_parse.h"
#include "fdw/options.h"
#include "fdw/quoting.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/schema.h"
#include "utils/builtins.h"

#define MAX_SOURCE_BYTES (4 * 1024 * 1024)
#define KEY_COLUMN "rowkey"
#define KB INT64CONST(1024)

typedef struct Unit
{
	const char *name;
	int64 factor;
} Unit;

static const Unit no_units[] = {{"", 1}, {NULL, 0}};
static const Unit time_units[] = {{"", 1},		  {"second", 1},   {"seconds", 1}, {"minute", 60},	{"minutes", 60},
								  {"hour", 3600}, {"hours", 3600}, {"day", 86400}, {"days", 86400}, {NULL, 0}};
static const Unit size_units[] = {{"", 1},		   {"b", 1},		 {"k", KB},		  {"kb", KB},
								  {"m", KB << 10}, {"mb", KB << 10}, {"g", KB << 20}, {"gb", KB << 20},
								  {"t", KB << 30}, {"tb", KB << 30}, {NULL, 0}};

/* An attribute that has an option of the same name. */
typedef struct Attribute
{
	OptionId option;
	const Unit *units; /* NULL unless it is a number */

	/* HBase's values that have no meaning of their own here, between spaces, and what they become. */
	const char *others;
	const char *stand_in;
} Attribute;

static const Attribute family_attributes[] = {
	{OPT_VERSIONS, no_units},
	{OPT_MIN_VERSIONS, no_units},
	{OPT_TTL, time_units},
	{OPT_KEEP_DELETED_CELLS},
	{OPT_COMPRESSION, NULL, " gz lzo lz4 bzip2 zstd brotli lzma ", "snappy"},
	{OPT_BLOOMFILTER, NULL, " rowcol rowprefix_fixed_length ", "row"},
	{OPT_BLOCKSIZE, size_units},
	{OPT_BLOCKCACHE},
	{OPT_IN_MEMORY},
	{OPT_DATA_BLOCK_ENCODING, NULL, " prefix diff fast_diff row_index_v1 prefix_tree ", "auto"},
};
static const Attribute size_attributes[] = {{OPT_MAX_FILESIZE, size_units}, {OPT_MEMSTORE_FLUSHSIZE, size_units}};
static const Attribute algorithm_attributes[] = {{OPT_NUMREGIONS, no_units}, {OPT_SPLITALGO}};

/* A family, or the table's own settings. */
typedef struct Scope
{
	const ShellValue *name;
	const char *family; /* NULL for the table */
	List *pairs;		/* those that nothing has taken yet */
} Scope;

typedef struct Translation
{
	const char *source;
	const ShellCommand *command;
	const char *table; /* as HBase names it */
	Scope settings;
	List *families;
	bool binary_key;
	StringInfoData options;
} Translation;

static void __attribute__((noreturn))
refuse(const Translation *translation, const ShellValue *value, const char *problem, const char *hint)
{
	shell_error(translation->source, value->at, ERRCODE_INVALID_PARAMETER_VALUE, problem, hint);
}

static bool
is_text(Bytes bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
	{
		if ((unsigned char) bytes.data[i] < ' ')
			return false;
	}
	return pg_verifymbstr(bytes.data, (int) bytes.len, true);
}

static const char *
text_of(const Translation *translation, const ShellValue *value)
{
	if (value->kind != SHELL_STRING || value->text.len == 0 || !is_text(value->text))
		refuse(translation, value, "invalid name or value",
			   "Write a string or a number that is not empty and has no control character.");
	return value->text.data;
}

static char *
quoted(const char *text)
{
	StringInfoData out;

	initStringInfo(&out);
	append_quoted(&out, text);
	return out.data;
}

static char *
scope_text(const Translation *translation, const Scope *scope)
{
	char *table = psprintf("table \"%s\"", translation->table);

	return scope->family != NULL ? psprintf("family \"%s\" of %s", scope->family, table) : table;
}

/* Removes the pairs of that name, and returns the last one's value or NULL. */
static ShellValue *
take_pair(Scope *scope, const char *name)
{
	ShellValue *found = NULL;
	int kept = 0;

	for (int i = 0; i < list_length(scope->pairs); i++)
	{
		ShellValue *pair = list_nth(scope->pairs, i);

		if (pg_strcasecmp(pair->key->text.data, name) == 0)
			found = pair;
		else
			lfirst(list_nth_cell(scope->pairs, kept++)) = pair;
	}
	scope->pairs = list_truncate(scope->pairs, kept);
	return found;
}

static void
notice_left_out(const Translation *translation, const Scope *scope)
{
	StringInfoData names;
	ListCell *cell;

	if (scope->pairs == NIL)
		return;
	initStringInfo(&names);
	foreach(cell, scope->pairs)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 text_of(translation, ((ShellValue *) lfirst(cell))->key));
	ereport(NOTICE, errmsg("left out of %s: %s", scope_text(translation, scope), names.data));
}

/* In lower case, and without the blanks that a wrapped line may have added or lost. */
static char *
squeezed(const char *text)
{
	char *out = palloc0(strlen(text) + 1);

	for (char *to = out; *text != '\0'; text++)
	{
		if (*text != ' ')
			*to++ = (char) pg_ascii_tolower((unsigned char) *text);
	}
	return out;
}

/* Adds up numbers with units, as in "2days3hours".  Returns -1 if there is none, or one is wrong. */
static int64
read_quantity(const char **at, const Unit *units)
{
	int64 sum = isdigit((unsigned char) **at) ? 0 : -1;

	while (isdigit((unsigned char) **at))
	{
		const Unit *unit = units;
		int64 n = 0;
		size_t len;

		/* Ruby's numbers may have underscores. */
		for (; isdigit((unsigned char) **at) || **at == '_'; (*at)++)
		{
			if (**at != '_' && (pg_mul_s64_overflow(n, 10, &n) || pg_add_s64_overflow(n, **at - '0', &n)))
				return -1;
		}
		len = strspn(*at, "abcdefghijklmnopqrstuvwxyz");
		while (unit->name != NULL && !bytes_equal(bytes_of(unit->name, strlen(unit->name)), bytes_of(*at, len)))
			unit++;
		if (unit->name == NULL || pg_mul_s64_overflow(n, unit->factor, &n) || pg_add_s64_overflow(sum, n, &sum))
			return -1;
		*at += len;
	}
	return sum;
}

/* A plain number, or the text itself for the option to judge. */
static const char *
quantity_text(const Translation *translation, const ShellValue *value, const char *text, const Unit *units)
{
	const char *at = text;
	int64 n = read_quantity(&at, units);

	if (n < 0 || (*at != '\0' && *at != '('))
		return text;
	if (*at++ == '(' && translation->command->verb != SHELL_DESCRIPTION &&
		(read_quantity(&at, units) != n || strcmp(at, ")") != 0))
		refuse(translation, value, "a number and its bracket disagree", "Leave out one of the two.");
	return psprintf(INT64_FORMAT, n);
}

/* Lets the option's own rules judge the value, and adds the position to their error. */
static void
check_option(const Translation *translation, const ShellValue *value, OptionId id, const char *text)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		option_value(option_set(NIL, id, text), id);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE)
			PG_RE_THROW();
		FlushErrorState();
		refuse(translation, value, psprintf("invalid value for %s", text_of(translation, value->key)), error->hint);
	}
	PG_END_TRY();
}

static void
add_option(Translation *translation, const Scope *scope, OptionId id, const char *text)
{
	const char *name = option_name(id);

	if (scope->family != NULL)
	{
		name = psprintf("%s.%s", scope->family, name);
		if (strlen(name) >= NAMEDATALEN)
			refuse(translation, scope->name, "family name is too long to have options",
				   psprintf("An option's name, such as \"family.%s\", has at most %d bytes.", option_name(id),
							NAMEDATALEN - 1));
		name = quoted(name);
	}
	appendStringInfo(&translation->options, "%s\n    %s %s", translation->options.len > 0 ? "," : "", name,
					 quote_literal_cstr(text));
}

static void
translate_attribute(Translation *translation, Scope *scope, const Attribute *attribute)
{
	ShellValue *value = take_pair(scope, option_name(attribute->option));
	const char *text;

	if (value == NULL)
		return;
	text = squeezed(text_of(translation, value));

	/* describe prints this for every family that chose nothing, and here it would multiply the table's size. */
	if (attribute->option == OPT_DATA_BLOCK_ENCODING && translation->command->verb == SHELL_DESCRIPTION &&
		strcmp(text, "none") == 0)
	{
		scope->pairs = lappend(scope->pairs, value);
		return;
	}
	if (attribute->units != NULL)
		text = quantity_text(translation, value, text, attribute->units);
	else if (attribute->option == OPT_SPLITALGO)
		text = strchr(text, '$') != NULL ? strrchr(value->text.data, '$') + 1 : value->text.data;
	else if (attribute->others != NULL && strstr(attribute->others, psprintf(" %s ", text)) != NULL)
	{
		text = attribute->stand_in;
		ereport(NOTICE, errmsg("%s => '%s' of %s becomes '%s'", text_of(translation, value->key), value->text.data,
							   scope_text(translation, scope), text));
	}
	check_option(translation, value, attribute->option, text);
	add_option(translation, scope, attribute->option, text);
}

static void
translate_attributes(Translation *translation, Scope *scope, const Attribute *attributes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		translate_attribute(translation, scope, &attributes[i]);
}

/* HBase reads \xNN, in upper case only, and drops the backslash of any other \x. */
static Bytes
split_key(const Translation *translation, const ShellValue *value)
{
	const char *end = value->text.data + value->text.len;
	char *key = palloc0(value->text.len + 1);
	size_t len = 0;

	for (const char *at = value->text.data; at < end; at++)
	{
		if (at[0] != '\\' || at[1] != 'x')
			key[len++] = *at;
		else if (strspn(pnstrdup(at + 2, 2), "0123456789ABCDEF") == 2)
		{
			len += hex_decode(at + 2, 2, key + len);
			at += 3;
		}
	}
	if (len == 0)
		refuse(translation, value, "invalid split point", "Write a string that is not empty.");
	return bytes_of(key, len);
}

static char *
bytea_text(Bytes bytes)
{
	char *hex = palloc0(2 * bytes.len + 1);

	hex_encode(bytes.data, bytes.len, hex);
	return psprintf("\\x%s", hex);
}

static void
translate_split_list(Translation *translation, const ShellValue *list)
{
	int count = list_length(list->items);
	Bytes *keys = palloc(sizeof(Bytes) * count);
	StringInfoData line;

	if (list->kind != SHELL_ARRAY || count >= MAX_REGIONS)
		refuse(translation, list, "invalid value for SPLITS",
			   psprintf("Write an array of up to %d keys, such as ['g', 'p'].", MAX_REGIONS - 1));
	for (int i = 0; i < count; i++)
	{
		keys[i] = split_key(translation, list_nth(list->items, i));
		translation->binary_key |= !is_text(keys[i]);
	}
	initStringInfo(&line);
	for (int i = 0; i < count; i++)
		appendStringInfo(&line, "%s%s", i > 0 ? ", " : "",
						 translation->binary_key ? bytea_text(keys[i]) : quoted(keys[i].data));
	if (count > 0)
		add_option(translation, &translation->settings, OPT_SPLITS, line.data);
}

static void
translate_algorithm(Translation *translation)
{
	Scope probe = {.pairs = list_copy(translation->settings.pairs)};
	const ShellValue *regions = take_pair(&probe, option_name(OPT_NUMREGIONS));
	const ShellValue *algorithm = take_pair(&probe, option_name(OPT_SPLITALGO));

	if ((regions == NULL) != (algorithm == NULL))
		refuse(translation, regions != NULL ? regions->key : algorithm->key,
			   "NUMREGIONS and SPLITALGO must be given together",
			   "For example: NUMREGIONS => 16, SPLITALGO => 'HexStringSplit'.");
	translate_attributes(translation, &translation->settings, algorithm_attributes, lengthof(algorithm_attributes));
	if (algorithm != NULL && strstr(squeezed(algorithm->text.data), "uniformsplit") != NULL)
		translation->binary_key = true;
}

/* As in HBase, a file beats a list, which beats an algorithm. */
static void
translate_splits(Translation *translation)
{
	Scope *settings = &translation->settings;
	const ShellValue *file = take_pair(settings, option_name(OPT_SPLITS_FILE));
	const ShellValue *list = file == NULL ? take_pair(settings, option_name(OPT_SPLITS)) : NULL;

	if (file != NULL)
	{
		add_option(translation, settings, OPT_SPLITS_FILE, text_of(translation, file));
		ereport(NOTICE, errmsg("SPLITS_FILE of %s is read by the server", scope_text(translation, settings)),
				errhint("A relative path starts at its data directory."));
	}
	else if (list != NULL)
		translate_split_list(translation, list);
	else
		translate_algorithm(translation);
	if (translation->binary_key)
		ereport(NOTICE, errmsg("the rowkey of %s is bytea, since its split points are not text",
							   scope_text(translation, settings)));
}

/* A repeated family replaces the earlier one. */
static void
add_family(Translation *translation, const ShellValue *name, List *pairs)
{
	Scope *family = palloc(sizeof(Scope));
	ListCell *cell;

	*family = (Scope){name, text_of(translation, name), pairs};
	if (strchr(family->family, ':') != NULL)
	{
		/* The shell's older form is 'family:'. */
		family->family = pnstrdup(family->family, name->text.len - 1);
		if (family->family[0] == '\0' || strchr(family->family, ':') != NULL)
			refuse(translation, name, "invalid family name", "A family's name has no colon.");
	}
	foreach(cell, translation->families)
	{
		if (strcmp(((Scope *) lfirst(cell))->family, family->family) == 0)
		{
			lfirst(cell) = family;
			return;
		}
	}
	if (list_length(translation->families) == MAX_FAMILIES)
		refuse(translation, name, "too many families", psprintf("A table has at most %d.", MAX_FAMILIES));
	translation->families = lappend(translation->families, family);
}

static void
sort_argument(Translation *translation, const ShellValue *argument)
{
	Scope hash = {.pairs = argument->items};
	const ShellValue *name = argument->kind == SHELL_HASH ? take_pair(&hash, "NAME") : argument;
	const ShellValue *nested;

	if (name != NULL)
	{
		add_family(translation, name, hash.pairs);
		return;
	}
	nested = take_pair(&hash, "TABLE_ATTRIBUTES");
	if (nested != NULL && nested->kind == SHELL_HASH)
		translation->settings.pairs = list_concat(translation->settings.pairs, nested->items);
	translation->settings.pairs = list_concat(translation->settings.pairs, hash.pairs);
}

/* The family's name, unless that is taken or too long for a column. */
static char *
column_name(const char *family, List *taken)
{
	for (int number = 1;; number++)
	{
		const char *tail = number > 1 ? psprintf("_%d", number) : "";
		int len = pg_mbcliplen(family, (int) strlen(family), NAMEDATALEN - 1 - (int) strlen(tail));
		char *name = psprintf("%s%s", pnstrdup(family, len), tail);

		if (!family_listed(taken, name) && SystemAttributeByName(name) == NULL)
			return name;
	}
}

static void
append_columns(StringInfo ddl, const Translation *translation)
{
	List *taken = list_make1(pstrdup(KEY_COLUMN));
	ListCell *cell;

	appendStringInfo(ddl, "\n    %s %s", quoted(KEY_COLUMN), translation->binary_key ? "bytea" : "text");
	foreach(cell, translation->families)
	{
		const char *family = ((Scope *) lfirst(cell))->family;

		taken = lappend(taken, column_name(family, taken));
		appendStringInfo(ddl, ",\n    %s jsonb OPTIONS (family %s, qualifier '*')", quoted(llast(taken)),
						 quote_literal_cstr(family));
	}
}

/* Creating a schema takes a privilege even where it exists, so only a missing one is named. */
static void
append_schema(StringInfo ddl, const char *name)
{
	if (!OidIsValid(get_namespace_oid(name, true)))
		appendStringInfo(ddl, "CREATE SCHEMA IF NOT EXISTS %s;\n", quoted(name));
}

static void
append_table_head(StringInfo ddl, const Translation *translation)
{
	const char *colon = strchr(translation->table, ':');
	const char *name = colon != NULL ? colon + 1 : translation->table;
	const char *schema = colon != NULL ? pnstrdup(translation->table, colon - translation->table) : "default";
	bool qualified = strcmp(schema, "default") != 0;

	if (name[0] == '\0' || schema[0] == '\0' || strlen(name) >= NAMEDATALEN || strlen(schema) >= NAMEDATALEN)
		refuse(translation, translation->command->name, "invalid table name",
			   psprintf("Write 'name' or 'namespace:name', each of 1 to %d bytes.", NAMEDATALEN - 1));
	if (qualified)
		append_schema(ddl, schema);
	appendStringInfo(ddl, "CREATE FOREIGN TABLE %s%s%s (", qualified ? quoted(schema) : "", qualified ? "." : "",
					 quoted(name));
}

static void
translate_table(StringInfo ddl, Translation *translation, const char *server)
{
	ListCell *cell;

	append_table_head(ddl, translation);
	initStringInfo(&translation->options);
	foreach(cell, translation->command->arguments)
		sort_argument(translation, lfirst(cell));
	if (translation->families == NIL)
		refuse(translation, translation->command->name, "table has no column family",
			   "Name at least one, as in: create 't1', 'f1'");
	translate_splits(translation);
	translate_attributes(translation, &translation->settings, size_attributes, lengthof(size_attributes));
	notice_left_out(translation, &translation->settings);
	foreach(cell, translation->families)
	{
		translate_attributes(translation, lfirst(cell), family_attributes, lengthof(family_attributes));
		notice_left_out(translation, lfirst(cell));
	}
	append_columns(ddl, translation);
	appendStringInfo(ddl, "\n) SERVER %s", quoted(server));
	if (translation->options.len > 0)
		appendStringInfo(ddl, " OPTIONS (%s\n)", translation->options.data);
	appendStringInfoString(ddl, ";\n");
}

PG_FUNCTION_INFO_V1(widecol_ddl_from_hbase);

Datum
widecol_ddl_from_hbase(PG_FUNCTION_ARGS)
{
	const char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *commands;
	StringInfoData ddl;
	ListCell *cell;

	if (strlen(source) > MAX_SOURCE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("text is longer than the limit of %d MB", MAX_SOURCE_BYTES / (1024 * 1024)),
				errhint("Translate fewer tables at a time."));
	commands = shell_parse(source);
	initStringInfo(&ddl);
	foreach(cell, commands)
	{
		Translation translation = {.source = source, .command = lfirst(cell)};

		CHECK_FOR_INTERRUPTS();
		translation.table = text_of(&translation, translation.command->name);
		if (translation.command->verb == SHELL_CREATE_NAMESPACE)
			append_schema(&ddl, translation.table);
		else
			translate_table(&ddl, &translation, NameStr(*PG_GETARG_NAME(1)));
	}
	PG_RETURN_TEXT_P(cstring_to_text_with_len(ddl.data, Max(ddl.len - 1, 0)));
}
