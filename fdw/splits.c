/*
 * splits.c
 *		The first keys of a new table's regions, and keys as text.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "fdw/quoting.h"
#include "fdw/splits.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "port/pg_bswap.h"
#include "storage/fd.h"
#include "storage/rowkey.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#define MAX_SPLITS_BYTES (16 * 1024 * 1024)
#define UTF8_BOM "\xEF\xBB\xBF"

#define splits_error(...) ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE), __VA_ARGS__)

/* A split point, and the text that it came from. */
typedef struct Point
{
	Bytes key;
	const char *text;
} Point;

static Datum
bytes_datum(const char *data, size_t len)
{
	return PointerGetDatum(cstring_to_text_with_len(data, (int) len));
}

/* Takes PostgreSQL's \x0102 and HBase's \x01\x02 or abc\x00. */
static Datum
parse_bytea(const char *text)
{
	StringInfoData bytes;

	if (text[0] == '\0' || strstr(text + 1, "\\x") == NULL)
		return DirectFunctionCall1(byteain, CStringGetDatum(text));
	initStringInfo(&bytes);
	for (; *text != '\0'; text++)
	{
		char byte = *text;

		if (text[0] == '\\' && text[1] == 'x' && text[2] != '\0' && text[3] != '\0')
		{
			hex_decode(text + 2, 2, &byte);
			text += 3;
		}
		appendStringInfoChar(&bytes, byte);
	}
	return bytes_datum(bytes.data, bytes.len);
}

/* Reads the base type, so that no domain constraint runs. */
static Datum
parse_datum(const KeyCodec *codec, const char *text)
{
	Oid input;
	Oid parameter;

	if (codec->codec.kind == CODEC_BYTEA)
		return parse_bytea(text);
	getTypeInputInfo(codec->codec.type, &input, &parameter);
	return OidInputFunctionCall(input, pstrdup(text), parameter, -1);
}

static char *
datum_text(const KeyCodec *codec, Datum datum)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(codec->codec.type, &output, &is_varlena);
	return OidOutputFunctionCall(output, datum);
}

/* Split points are written as they are stored, so they are not reversed again. */
static KeyCodec
unreversed(const KeyCodec *codec)
{
	KeyCodec plain = *codec;

	if (codec->reversed)
		keycodec_init(&plain, codec->codec.type, codec->codec.typmod, false);
	return plain;
}

static Value
stored_value(const KeyCodec *codec, Datum datum)
{
	KeyCodec plain = unreversed(codec);

	return keycodec_encode(&plain, datum);
}

static void
append_field(StringInfo line, const char *text)
{
	if (line->len > 0)
		appendStringInfoString(line, ", ");
	if (text[0] == '\0' || strpbrk(text, ",\"\r\n") != NULL || strcmp(trimmed(text), text) != 0)
		append_quoted(line, text);
	else
		appendStringInfoString(line, text);
}

/* One CSV field, up to one of "ends".  NULL if its quotes are wrong. */
static char *
take_field(const char **at, const char *ends)
{
	const char *in = *at;
	char *field;

	while (scanner_isspace(*in))
		in++;
	if (*in != '"')
	{
		*at = in + strcspn(in, ends);
		return trimmed(pnstrdup(in, *at - in));
	}
	in++;
	field = take_quoted(&in);
	while (scanner_isspace(*in))
		in++;
	*at = in;
	return *in == '\0' || strchr(ends, *in) != NULL ? field : NULL;
}

static List *
add_field(List *fields, char *field)
{
	if (list_length(fields) >= MAX_REGIONS - 1)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a table can have at most %d regions", MAX_REGIONS),
				errhint("Give fewer split points.  Regions also split by themselves as they grow."));
	return lappend(fields, field);
}

static List *
fields_of_line(const char *line)
{
	List *fields = NIL;

	do
	{
		char *field = take_field(&line, ",");

		if (field == NULL)
			splits_error(errmsg("split point %d has misplaced quotes", list_length(fields) + 1),
						 errhint("Put double quotes around the whole value, and double those inside it."));
		fields = add_field(fields, field);
	} while (*line++ == ',');
	return fields;
}

static char *
read_file(const char *path)
{
	FILE *file;
	char *content;
	size_t len;

	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("permission denied to use option \"splits_file\""),
			errdetail("Only roles with privileges of the \"pg_read_server_files\" role may read files on the server."),
			errhint("Give the keys in option \"splits\" instead."));
	content = palloc(MAX_SPLITS_BYTES + 1);
	file = AllocateFile(path, PG_BINARY_R);
	len = file != NULL ? fread(content, 1, MAX_SPLITS_BYTES + 1, file) : 0;
	if (file == NULL || ferror(file))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read splits file \"%s\": %m", path),
				errhint("The server reads the file, and takes a relative path from its data directory."));
	FreeFile(file);
	if (len > MAX_SPLITS_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("splits file \"%s\" is larger than %d MB", path, MAX_SPLITS_BYTES / (1024 * 1024)),
				errhint("List only the first key of each region."));
	content[len] = '\0';
	if (!pg_verify_mbstr(PG_UTF8, content, (int) len, true))
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("splits file \"%s\" is not UTF-8 text", path),
				errhint("Save it as UTF-8, with one key a line."));
	if (strncmp(content, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		content += strlen(UTF8_BOM);
	return pg_any_to_server(content, (int) strlen(content), PG_UTF8);
}

static List *
fields_of_file(const char *path)
{
	const char *at = read_file(path);
	List *fields = NIL;

	for (int number = 1; *at != '\0'; number++)
	{
		size_t len = strcspn(at, "\r\n");
		const char *line = pnstrdup(at, len);
		char *field = take_field(&line, "");

		if (field == NULL)
			splits_error(errmsg("line %d of splits file \"%s\" has misplaced quotes", number, path),
						 errhint("Put double quotes around the whole key, and double those inside it."));
		else if (field[0] != '\0')
			fields = add_field(fields, field);
		at += len;
		at += at[0] == '\r' && at[1] == '\n' ? 2 : at[0] != '\0';
		CHECK_FOR_INTERRUPTS();
	}
	if (fields == NIL)
		splits_error(errmsg("splits file \"%s\" has no keys", path), errhint("Write one key a line."));
	return fields;
}

static void
check_one_way(List *options)
{
	static const OptionId ways[] = {OPT_SPLITS, OPT_SPLITS_FILE, OPT_NUMREGIONS, OPT_SALT_BUCKETS};
	const char *first = NULL;

	if ((option_text(options, OPT_NUMREGIONS) == NULL) != (option_text(options, OPT_SPLITALGO) == NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("options \"numregions\" and \"splitalgo\" must be given together"),
				errhint("For example: numregions '16', splitalgo 'HexStringSplit'."));
	for (size_t i = 0; i < lengthof(ways); i++)
	{
		if (option_text(options, ways[i]) == NULL)
			continue;
		if (first != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("options \"%s\" and \"%s\" cannot be used together", first, option_name(ways[i])),
					errhint("Each of them sets the table's regions.  Keep one."));
		first = option_name(ways[i]);
	}
}

static void
point_context(void *arg)
{
	errcontext("split point for key column \"%s\"", (const char *) arg);
}

static Datum
parse_point(const DefinedColumn *key, const char *text)
{
	ErrorContextCallback context = {error_context_stack, point_context, unconstify(char *, key->catalog->name)};
	Datum datum;

	if (text[0] == '\0')
		splits_error(errmsg("a split point cannot be empty"),
					 errhint("The first region needs no point.  Look for a stray comma."));
	error_context_stack = &context;
	datum = parse_datum(&key->codec, text);
	error_context_stack = context.previous;
	return datum;
}

/* The text of a date or time in a form that reads the same under all settings. */
static char *
settled_text(const DefinedColumn *key, char *text)
{
	Oid type = key->codec.codec.type;
	Datum datum;
	int level;

	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		return text;
	datum = parse_point(key, text);
	level = NewGUCNestLevel();
	set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	set_config_option("timezone", "UTC", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	text = datum_text(&key->codec, datum);
	AtEOXact_GUC(true, level);
	return text;
}

List *
splits_settle(const Definition *definition)
{
	List *options = definition->table->options;
	const char *path = option_text(options, OPT_SPLITS_FILE);
	const char *given = option_text(options, OPT_SPLITS);
	List *fields;
	StringInfoData line;
	ListCell *cell;

	check_one_way(options);
	if (path == NULL && given == NULL)
		return options;
	fields = path != NULL ? fields_of_file(path) : fields_of_line(given);
	initStringInfo(&line);
	foreach(cell, fields)
		append_field(&line, settled_text(linitial(definition->keys), lfirst(cell)));
	return option_set(option_set(options, OPT_SPLITS_FILE, NULL), OPT_SPLITS, line.data);
}

void
splits_refuse_file(List *options)
{
	if (option_text(options, OPT_SPLITS_FILE) != NULL)
		splits_error(errmsg("option \"splits_file\" cannot be used with option \"store\""),
					 errhint("Leave out the options \"store\" and \"layout\" to create a new table."));
}

static void
check_key_length(size_t len)
{
	if (len > MAX_KEY_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("split point is longer than the limit of %d bytes for a rowkey", MAX_KEY_BYTES),
				errhint("A prefix of the key is enough."));
}

static Point *
make_point(const DefinedColumn *key, Datum datum, const char *text)
{
	Value value = stored_value(&key->codec, datum);
	Point *point = palloc(sizeof(Point));
	StringInfoData bytes;

	initStringInfo(&bytes);
	rowkey_append_part(&bytes, &key->part, &value);
	check_key_length(bytes.len);
	*point = (Point){bytes_copy(bytes_of(bytes.data, bytes.len)), text};
	pfree(bytes.data);
	return point;
}

/* HBase divides before it multiplies, and leaves the remainder to the last region. */
static uint64
algorithm_step(SplitAlgorithm algorithm, uint64 regions)
{
	if (algorithm == SPLIT_UNIFORM)
		return PG_UINT64_MAX / regions + (PG_UINT64_MAX % regions == regions - 1);
	return (algorithm == SPLIT_HEX_STRING ? UINT64CONST(1) << 32 : 100000000) / regions;
}

static Point *
algorithm_point(const DefinedColumn *key, SplitAlgorithm algorithm, uint64 number)
{
	CodecKind kind = key->codec.codec.kind;
	Oid type = key->codec.codec.type;
	char *digits = psprintf(algorithm == SPLIT_HEX_STRING ? "%08x" : "%08u", (uint32) number);
	uint64 leading = pg_hton64(algorithm == SPLIT_HEX_STRING ? number << 32 : number);

	if (kind == CODEC_UUID && algorithm != SPLIT_DECIMAL_STRING)
		return make_point(key, PointerGetDatum(memcpy(palloc0(UUID_LEN), &leading, sizeof(leading))), digits);
	if (algorithm == SPLIT_UNIFORM && (kind == CODEC_BYTEA || kind == CODEC_TEXT))
		return make_point(key, bytes_datum((char *) &leading, sizeof(leading)), digits);
	if (kind != CODEC_BYTEA && kind != CODEC_TEXT &&
		(algorithm != SPLIT_DECIMAL_STRING || (type != INT4OID && type != INT8OID && type != NUMERICOID)))
		ereport(
			ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
			errmsg("this splitalgo cannot split key column \"%s\" of type %s", key->catalog->name,
				   format_type_be(key->catalog->type)),
			errhint(
				"All algorithms split text and bytea, HexStringSplit and UniformSplit also uuid, and DecimalStringSplit also integer, bigint and numeric.  For other types, use option \"splits\"."));
	return make_point(key, parse_point(key, digits), digits);
}

static List *
unsorted_points(const Definition *definition)
{
	List *options = definition->table->options;
	const DefinedColumn *key = linitial(definition->keys);
	const char *line = option_text(options, OPT_SPLITS);
	List *fields = line != NULL ? fields_of_line(line) : NIL;
	uint64 regions = option_value(options, OPT_NUMREGIONS);
	SplitAlgorithm algorithm = (SplitAlgorithm) option_value(options, OPT_SPLITALGO);
	List *points = NIL;
	ListCell *cell;

	foreach(cell, fields)
		points = lappend(points, make_point(key, parse_point(key, lfirst(cell)), lfirst(cell)));
	for (uint64 i = 1; i < regions; i++)
		points = lappend(points, algorithm_point(key, algorithm, i * algorithm_step(algorithm, regions)));
	for (int bucket = 1; bucket < definition->salt_buckets; bucket++)
	{
		Point *point = palloc(sizeof(Point));
		char salt = (char) bucket;

		*point = (Point){bytes_copy(bytes_of(&salt, 1)), ""};
		points = lappend(points, point);
	}
	return points;
}

static int
compare_points(const ListCell *a, const ListCell *b)
{
	return bytes_compare(((Point *) lfirst(a))->key, ((Point *) lfirst(b))->key);
}

Bytes *
splits_points(const Definition *definition, int *count)
{
	List *points;
	Bytes *keys;

	check_one_way(definition->table->options);
	points = unsorted_points(definition);
	list_sort(points, compare_points);
	*count = list_length(points);
	keys = palloc(*count * sizeof(Bytes));
	for (int i = 0; i < *count; i++)
	{
		const Point *point = list_nth(points, i);

		keys[i] = point->key;
		if (i > 0 && bytes_equal(keys[i - 1], keys[i]))
			splits_error(errmsg("split point \"%s\" is given twice", point->text), errhint("Give each point once."));
	}
	return keys;
}

Bytes
widetable_parse_split(const WideTable *table, char **parts, int nparts)
{
	const Schema *schema = table->schema;
	Value values[MAX_KEY_PARTS] = {0};
	bool nulls[MAX_KEY_PARTS] = {0};
	StringInfoData key;

	if (nparts < 1 || nparts > schema->nkeys)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("split point has %d values, but the rowkey has %d columns", nparts, schema->nkeys),
				errhint("Give a value for each of the first key columns, and at least one."));
	for (int i = 0; i < schema->nkeys; i++)
	{
		nulls[i] = i >= nparts || parts[i] == NULL;
		if (!nulls[i])
			values[i] = stored_value(&table->keys[i].codec, parse_datum(&table->keys[i].codec, parts[i]));
		else if (i < nparts ? !schema->columns[i].nullable : schema->columns[i].salted)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("split point needs a value for key column \"%s\"",
						   get_attname(table->relid, table->keys[i].attnum, false)),
					errhint("A key has no NULL, and its salt bucket depends on all salt columns."));
	}
	initStringInfo(&key);
	if (schema->salt_buckets > 0)
		appendStringInfoChar(&key, (char) rowkey_salt(schema, values, nulls));
	for (int i = 0; i < nparts; i++)
		rowkey_append_part(&key, &schema->columns[i], nulls[i] ? NULL : &values[i]);
	check_key_length(key.len);
	return bytes_of(key.data, key.len);
}

static char *
hex_text(const char *data, size_t len)
{
	return DatumGetCString(DirectFunctionCall1(byteaout, bytes_datum(data, len)));
}

/* A split point need not be a valid value: UniformSplit's are not text. */
static char *
part_text(const KeyCodec *codec, Value value)
{
	KeyCodec plain = unreversed(codec);
	Datum datum;

	if (keycodec_decode(&plain, value, &datum) &&
		(plain.codec.kind != CODEC_TEXT || pg_verifymbstr(value.data, (int) value.n, true)))
		return datum_text(&plain, datum);
	return value.data != NULL ? hex_text(value.data, value.n) : psprintf(INT64_FORMAT, value.n);
}

char *
widetable_key_text(const WideTable *table, Bytes key)
{
	Value values[MAX_KEY_PARTS];
	bool nulls[MAX_KEY_PARTS] = {0};
	int nparts = rowkey_decode(table->schema, key, values, nulls, palloc(key.len + 1));
	StringInfoData row;
	char *text = NULL;

	if (nparts < 0 || key.len == 0)
		return hex_text(key.data, key.len);
	initStringInfo(&row);
	for (int i = 0; i < nparts; i++)
	{
		text = nulls[i] ? pstrdup("NULL") : part_text(&table->keys[i].codec, values[i]);
		append_field(&row, text);
	}
	if (nparts > 1)
		text = psprintf("(%s)", row.data);
	if (table->schema->salt_buckets > 0)
		text = psprintf("bucket %d%s%s", (uint8) key.data[0], text != NULL ? ": " : "", text != NULL ? text : "");
	return text;
}
