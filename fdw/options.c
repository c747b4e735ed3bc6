/*
 * options.c
 *		One table of all options, which drives their checking, parsing and hints.
 *
 * Each value is checked on its own here.  definition.c checks how they fit together.
 */
#include "postgres.h"

#include <math.h>

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "fdw/options.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "storage/schema.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#define KB INT64CONST(1024)
#define MB (1024 * KB)
#define GB (1024 * MB)
#define TB (1024 * GB)

#define MAX_FAMILY_NAME_BYTES 255

/* HBase's way to write "forever" in seconds. */
#define HBASE_FOREVER PG_INT32_MAX

/* Keeps "now - ttl" well inside the range of timestamps. */
#define MAX_TTL_YEARS 1000

/* Where an option may stand. */
#define ON_SERVER 0x01
#define ON_TABLE 0x02
#define ON_COLUMN 0x04
#define PER_FAMILY 0x08 /* also as "family.option" */
#define STAMP 0x10		/* written by the extension, and left out of hints */
#define FAMILY_OPTION (ON_SERVER | ON_TABLE | PER_FAMILY)

typedef enum OptionType
{
	TYPE_TEXT,
	TYPE_FAMILY,
	TYPE_BOOLEAN,
	TYPE_INTEGER,
	TYPE_SIZE,
	TYPE_TTL,
	TYPE_CHOICE
} OptionType;

typedef struct Choice
{
	const char *name;
	int64 value;
} Choice;

typedef struct Option
{
	const char *name;
	int places;
	OptionType type;
	int64 fallback;
	int64 min; /* for text, of its length */
	int64 max;
	const Choice *choices; /* ends with a NULL name */
} Option;

static const Choice on_duplicate_choices[] = {{"put", false}, {"error", true}, {NULL, 0}};
static const Choice splitalgo_choices[] = {{"HexStringSplit", SPLIT_HEX_STRING},
										   {"DecimalStringSplit", SPLIT_DECIMAL_STRING},
										   {"UniformSplit", SPLIT_UNIFORM},
										   {NULL, 0}};
static const Choice keep_deleted_choices[] = {
	{"false", KEEP_DELETED_FALSE}, {"true", KEEP_DELETED_TRUE}, {"ttl", KEEP_DELETED_TTL}, {NULL, 0}};
static const Choice compression_choices[] = {{"snappy", true}, {"none", false}, {NULL, 0}};
static const Choice bloomfilter_choices[] = {
	{"row", true}, {"rowcol", true}, {"rowprefix_fixed_length", true}, {"none", false}, {NULL, 0}};
static const Choice encoding_choices[] = {
	{"auto", true},		 {"none", false},		 {"prefix", true},		{"diff", true},
	{"fast_diff", true}, {"row_index_v1", true}, {"prefix_tree", true}, {NULL, 0}};
static const Choice size_units[] = {{"", 1},	{"b", 1},  {"bytes", 1}, {"k", KB}, {"kb", KB}, {"m", MB},
									{"mb", MB}, {"g", GB}, {"gb", GB},	 {"t", TB}, {"tb", TB}, {NULL, 0}};

#define ANY_TEXT TYPE_TEXT, 0, 1, PG_INT32_MAX, NULL

static const Option all_options[] = {
	[OPT_ROWKEY] = {"rowkey", ON_TABLE, ANY_TEXT},
	[OPT_ON_DUPLICATE] = {"on_duplicate", ON_TABLE, TYPE_CHOICE, false, 0, 0, on_duplicate_choices},
	[OPT_SALT_BUCKETS] = {"salt_buckets", ON_TABLE, TYPE_INTEGER, 0, 1, MAX_SALT_BUCKETS, NULL},
	[OPT_SALT_COLUMNS] = {"salt_columns", ON_TABLE, ANY_TEXT},
	[OPT_TIMESTAMP_COLUMN] = {"timestamp_column", ON_TABLE, ANY_TEXT},
	[OPT_TTL_COLUMN] = {"ttl_column", ON_TABLE, ANY_TEXT},
	[OPT_SPLITS] = {"splits", ON_TABLE, ANY_TEXT},
	[OPT_SPLITS_FILE] = {"splits_file", ON_TABLE, ANY_TEXT},
	[OPT_NUMREGIONS] = {"numregions", ON_TABLE, TYPE_INTEGER, 0, 2, MAX_REGIONS, NULL},
	[OPT_SPLITALGO] = {"splitalgo", ON_TABLE, TYPE_CHOICE, 0, 0, 0, splitalgo_choices},
	[OPT_MAX_FILESIZE] = {"max_filesize", ON_SERVER | ON_TABLE, TYPE_SIZE, 256 * MB, KB, 1024 * TB, NULL},
	[OPT_MEMSTORE_FLUSHSIZE] = {"memstore_flushsize", ON_SERVER | ON_TABLE, TYPE_SIZE, 8 * MB, KB, 4 * GB, NULL},
	[OPT_CELLS_OF] = {"cells_of", ON_TABLE, ANY_TEXT},
	[OPT_VERSIONS] = {"versions", FAMILY_OPTION, TYPE_INTEGER, 1, 1, PG_INT32_MAX, NULL},
	[OPT_MIN_VERSIONS] = {"min_versions", FAMILY_OPTION, TYPE_INTEGER, 0, 0, PG_INT32_MAX, NULL},
	[OPT_TTL] = {"ttl", FAMILY_OPTION, TYPE_TTL, TTL_FOREVER, 0, 0, NULL},
	[OPT_KEEP_DELETED_CELLS] = {"keep_deleted_cells", FAMILY_OPTION, TYPE_CHOICE, KEEP_DELETED_FALSE, 0, 0,
								keep_deleted_choices},
	[OPT_COMPRESSION] = {"compression", FAMILY_OPTION, TYPE_CHOICE, true, 0, 0, compression_choices},
	[OPT_BLOOMFILTER] = {"bloomfilter", FAMILY_OPTION, TYPE_CHOICE, true, 0, 0, bloomfilter_choices},
	[OPT_BLOCKSIZE] = {"blocksize", FAMILY_OPTION, TYPE_SIZE, 16 * KB, KB, 16 * MB, NULL},
	[OPT_BLOCKCACHE] = {"blockcache", FAMILY_OPTION, TYPE_BOOLEAN, true, 0, 0, NULL},
	[OPT_IN_MEMORY] = {"in_memory", FAMILY_OPTION, TYPE_BOOLEAN, false, 0, 0, NULL},
	[OPT_DATA_BLOCK_ENCODING] = {"data_block_encoding", FAMILY_OPTION, TYPE_CHOICE, true, 0, 0, encoding_choices},
	[OPT_FAMILY] = {"family", ON_COLUMN, TYPE_FAMILY, 0, 0, 0, NULL},
	[OPT_QUALIFIER] = {"qualifier", ON_COLUMN, TYPE_TEXT, 0, 0, MAX_QUALIFIER_BYTES, NULL},
	[OPT_COUNTER] = {"counter", ON_COLUMN, TYPE_BOOLEAN, false, 0, 0, NULL},
	[OPT_STORE] = {"store", ON_TABLE | STAMP, ANY_TEXT},
	[OPT_LAYOUT] = {"layout", ON_TABLE | STAMP, ANY_TEXT},
	[OPT_INDEX_OF] = {"index_of", ON_TABLE | STAMP, ANY_TEXT},
	[OPT_INDEX_LAYOUT] = {"index_layout", ON_TABLE | STAMP, ANY_TEXT},
};

char *
trimmed(const char *text)
{
	size_t len;

	while (scanner_isspace(*text))
		text++;
	len = strlen(text);
	while (len > 0 && scanner_isspace(text[len - 1]))
		len--;
	return pnstrdup(text, len);
}

static bool
parse_choice(const Choice *choices, const char *text, int64 *value)
{
	for (; choices->name != NULL; choices++)
	{
		if (pg_strcasecmp(choices->name, text) == 0)
		{
			*value = choices->value;
			return true;
		}
	}
	return false;
}

static bool
parse_integer(const char *text, int64 *value)
{
	char *end;

	errno = 0;
	*value = strtoi64(text, &end, 10);
	return errno == 0 && end != text && *end == '\0';
}

static bool
parse_size(const char *text, int64 *value)
{
	char *end;
	double number = strtod(text, &end);
	int64 unit;

	if (end == text || !parse_choice(size_units, trimmed(end), &unit))
		return false;
	number = rint(number * (double) unit);
	if (isnan(number) || !FLOAT8_FITS_IN_INT64(number))
		return false;
	*value = (int64) number;
	return true;
}

/* Counts months and years as extract(epoch from ...) does. */
static bool
parse_interval_seconds(char *text, double *seconds)
{
	char work[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int nfields;
	int kind;
	struct pg_itm_in span = {0};
	int64 years;
	int64 months;

	if ((ParseDateTime(text, work, sizeof(work), fields, types, MAXDATEFIELDS, &nfields) != 0 ||
		 DecodeInterval(fields, types, nfields, INTERVAL_FULL_RANGE, &kind, &span) != 0) &&
		DecodeISO8601Interval(text, &kind, &span) != 0)
		return false;
	years = (int64) span.tm_year + span.tm_mon / MONTHS_PER_YEAR;
	months = span.tm_mon % MONTHS_PER_YEAR;
	*seconds = ((double) years * DAYS_PER_YEAR + (double) (months * DAYS_PER_MONTH + span.tm_mday)) * SECS_PER_DAY +
			   (double) span.tm_usec / USECS_PER_SEC;
	return kind == DTK_DELTA;
}

static bool
parse_ttl(char *text, int64 *microseconds)
{
	double seconds = HBASE_FOREVER;

	if (pg_strcasecmp(text, "forever") != 0 && !parse_interval_seconds(text, &seconds))
		return false;
	if (seconds <= 0 || seconds > MAX_TTL_YEARS * DAYS_PER_YEAR * SECS_PER_DAY)
		return false;
	*microseconds = seconds == HBASE_FOREVER ? TTL_FOREVER : (int64) rint(seconds * USECS_PER_SEC);
	return true;
}

/* A colon would make "family:qualifier" ambiguous. */
static bool
is_family_name(const char *name)
{
	for (const char *at = name; *at != '\0'; at++)
	{
		if (*at == ':' || (unsigned char) *at < ' ')
			return false;
	}
	return name[0] != '\0' && strlen(name) <= MAX_FAMILY_NAME_BYTES;
}

static bool
parse_value(const Option *option, const char *text, int64 *value)
{
	bool truth;

	switch (option->type)
	{
		case TYPE_TEXT:
			*value = (int64) strlen(text);
			return *value >= option->min && *value <= option->max;
		case TYPE_FAMILY:
			*value = 0;
			return is_family_name(text);
		case TYPE_BOOLEAN:
			if (!parse_bool(trimmed(text), &truth))
				return false;
			*value = truth;
			return true;
		case TYPE_INTEGER:
			return parse_integer(trimmed(text), value) && *value >= option->min && *value <= option->max;
		case TYPE_SIZE:
			return parse_size(trimmed(text), value) && *value >= option->min && *value <= option->max;
		case TYPE_TTL:
			return parse_ttl(trimmed(text), value);
		case TYPE_CHOICE:
			return parse_choice(option->choices, trimmed(text), value);
	}
	return false;
}

char *
size_text(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static int
hint_values(const Option *option)
{
	StringInfoData names;

	switch (option->type)
	{
		case TYPE_TEXT:
			if (option->min > 0)
				return errhint("The value must not be empty.");
			return errhint("The value can have at most %d bytes.", (int) option->max);
		case TYPE_FAMILY:
			return errhint("A family's name has 1 to %d bytes, and no colon or control character.",
						   MAX_FAMILY_NAME_BYTES);
		case TYPE_BOOLEAN:
			return errhint("Valid values are: true, false.");
		case TYPE_INTEGER:
			return errhint("Valid values are whole numbers from %d to %d.", (int) option->min, (int) option->max);
		case TYPE_SIZE:
			return errhint("Valid values are sizes from %s to %s, in bytes or with a unit: kB, MB, GB, TB.",
						   size_text(option->min), size_text(option->max));
		case TYPE_TTL:
			return errhint(
				"Valid values are a positive number of seconds, an interval such as '30 days' of up to %d years, and 'forever'.",
				MAX_TTL_YEARS);
		case TYPE_CHOICE:
			break;
	}
	initStringInfo(&names);
	for (const Choice *choice = option->choices; choice->name != NULL; choice++)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", choice->name);
	return errhint("Valid values are: %s.", names.data);
}

static int64
checked_value(const Option *option, const char *name, const char *text)
{
	int64 value = 0;

	if (!parse_value(option, text, &value))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("invalid value for option \"%s\": \"%.300s\"", name, text), hint_values(option));
	return value;
}

char *
option_family(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot != NULL ? pnstrdup(name, dot - name) : NULL;
}

/* The option that "name" or "family.name" stands for, or NULL. */
static const Option *
find_option(const char *name)
{
	const char *dot = strrchr(name, '.');

	for (size_t i = 0; i < lengthof(all_options); i++)
	{
		const Option *option = &all_options[i];

		if (strcmp(option->name, dot != NULL ? dot + 1 : name) == 0)
			return dot == NULL || ((option->places & PER_FAMILY) && is_family_name(option_family(name))) ? option
																										 : NULL;
	}
	return NULL;
}

static char *
text_by_name(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *element = lfirst_node(DefElem, cell);

		if (strcmp(element->defname, name) == 0)
			return defGetString(element);
	}
	return NULL;
}

const char *
option_name(OptionId id)
{
	return all_options[id].name;
}

char *
option_text(List *options, OptionId id)
{
	return text_by_name(options, option_name(id));
}

int64
option_value(List *options, OptionId id)
{
	const char *text = option_text(options, id);

	return text != NULL ? checked_value(&all_options[id], option_name(id), text) : all_options[id].fallback;
}

int64
option_family_value(List *options, const char *family, OptionId id)
{
	char *name = psprintf("%s.%s", family, option_name(id));
	const char *text = text_by_name(options, name);

	return text != NULL ? checked_value(&all_options[id], name, text) : option_value(options, id);
}

List *
option_set(List *options, OptionId id, const char *value)
{
	DefElem *fresh = value ? makeDefElem(pstrdup(option_name(id)), (Node *) makeString(pstrdup(value)), -1) : NULL;
	List *result = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *element = lfirst_node(DefElem, cell);

		if (strcmp(element->defname, option_name(id)) == 0)
		{
			element = fresh;
			fresh = NULL;
		}
		if (element != NULL)
			result = lappend(result, element);
	}
	return fresh != NULL ? lappend(result, fresh) : result;
}

List *
options_with_defaults(List *options, List *server_options)
{
	List *result = list_copy(options);
	ListCell *cell;

	foreach(cell, server_options)
	{
		DefElem *element = lfirst_node(DefElem, cell);
		const Option *option = find_option(element->defname);

		if (option != NULL && !text_by_name(options, element->defname) && !text_by_name(options, option->name))
			result = lappend(result, element);
	}
	return result;
}

bool
option_is_stamp(const char *name)
{
	const Option *option = find_option(name);

	return option != NULL && (option->places & STAMP);
}

static int
hint_options(int place)
{
	StringInfoData names;

	initStringInfo(&names);
	for (size_t i = 0; i < lengthof(all_options); i++)
	{
		if ((all_options[i].places & place) && !(all_options[i].places & STAMP))
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", all_options[i].name);
	}
	if (names.len == 0)
		return errhint("There are no valid options here.");
	if (place == ON_COLUMN)
		return errhint("Valid options here are: %s.", names.data);
	return errhint("Valid options here are: %s.  Those from %s on can name one family, as in \"cf.%s\".", names.data,
				   option_name(OPT_VERSIONS), option_name(OPT_VERSIONS));
}

static int
place_of_catalog(Oid catalog)
{
	switch (catalog)
	{
		case ForeignServerRelationId:
			return ON_SERVER;
		case ForeignTableRelationId:
			return ON_TABLE;
		case AttributeRelationId:
			return ON_COLUMN;
		default:
			return 0;
	}
}

PG_FUNCTION_INFO_V1(widecol_fdw_validator);

Datum
widecol_fdw_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	int place = place_of_catalog(PG_GETARG_OID(1));
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *element = lfirst_node(DefElem, cell);
		const Option *option = find_option(element->defname);

		if (option == NULL || !(option->places & place))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME), errmsg("invalid option \"%s\"", element->defname),
					hint_options(place));
		checked_value(option, element->defname, defGetString(element));
	}
	PG_RETURN_VOID();
}
