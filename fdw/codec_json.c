/*
 * codec_json.c
 *		JSON values as cells, and jsonb objects as the cells of a '*' map.
 *
 * Strings and numbers are stored as text and numeric cells are, so the same
 * encodings shrink them.  All else starts with a zero byte, which no string
 * holds, and a tag.
 */
#include "postgres.h"

#include "fdw/codec_internal.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#define TAG_NULL 'n'
#define TAG_TRUE 't'
#define TAG_FALSE 'f'
#define TAG_NUMBER '#'
#define TAG_CONTAINER 'j' /* JSON text follows */
#define TAG_BYTES 2

typedef struct MapCell
{
	Bytes qualifier;
	Value value;
} MapCell;

struct MapBuilder
{
	JsonbPair *pairs;
	int count;
	int room;
};

static Value
encode_json(const JsonbValue *json)
{
	StringInfoData out;
	int64 scaled;

	if (json->type == jbvString)
		return value_of_bytes(json->val.string.val, json->val.string.len);
	if (json->type == jbvNumeric && numeric_to_scaled(json->val.numeric, &scaled))
		return value_of_int(scaled);
	if (json->type == jbvNull)
		return value_of_bytes("\0n", TAG_BYTES);
	if (json->type == jbvBool)
		return value_of_bytes(json->val.boolean ? "\0t" : "\0f", TAG_BYTES);

	initStringInfo(&out);
	appendStringInfoChar(&out, '\0');
	appendStringInfoChar(&out, json->type == jbvNumeric ? TAG_NUMBER : TAG_CONTAINER);
	if (json->type == jbvNumeric)
		numeric_put(&out, json->val.numeric);
	else
		JsonbToCString(&out, json->val.binary.data, json->val.binary.len);

	/* A map has many of these at once, and most are far smaller than a StringInfo. */
	if (out.len < out.maxlen / 4)
	{
		Bytes copy = bytes_copy(bytes_of(out.data, out.len));

		pfree(out.data);
		return value_of_bytes(copy.data, copy.len);
	}
	return value_of_buffer(&out);
}

static void
parse_container(void *arg)
{
	Datum *datum = arg;

	*datum = DirectFunctionCall1(jsonb_in, *datum);
}

static bool
decode_container(Bytes source, JsonbValue *json)
{
	Datum datum = CStringGetDatum(terminated_copy(source).data);

	if (!text_is_valid(source) || !attempt(parse_container, &datum))
		return false;
	JsonbToJsonbValue(DatumGetJsonbP(datum), json);
	return !JsonContainerIsScalar(json->val.binary.data);
}

static bool
decode_number(Bytes b, JsonbValue *json)
{
	Datum datum;

	if (!numeric_get(b, &datum))
		return false;
	json->type = jbvNumeric;
	json->val.numeric = DatumGetNumeric(datum);
	return !numeric_is_nan(json->val.numeric) && !numeric_is_inf(json->val.numeric);
}

/* A string points into the value. */
static bool
decode_json(Value value, JsonbValue *json)
{
	Bytes rest;

	if (value.data == NULL)
	{
		json->type = jbvNumeric;
		json->val.numeric = numeric_from_scaled(value.n);
		return true;
	}
	if (value.n < TAG_BYTES || value.data[0] != '\0')
	{
		json->type = jbvString;
		json->val.string.val = (char *) value.data;
		json->val.string.len = (int) value.n;
		return text_is_valid(bytes_of(value.data, value.n));
	}
	rest = bytes_of(value.data + TAG_BYTES, value.n - TAG_BYTES);
	switch (value.data[1])
	{
		case TAG_NULL:
			json->type = jbvNull;
			return rest.len == 0;
		case TAG_TRUE:
		case TAG_FALSE:
			json->type = jbvBool;
			json->val.boolean = value.data[1] == TAG_TRUE;
			return rest.len == 0;
		case TAG_NUMBER:
			return decode_number(rest, json);
		case TAG_CONTAINER:
			return decode_container(rest, json);
		default:
			return false;
	}
}

Value
mapcodec_encode_cell(Datum jsonb)
{
	Jsonb *document = DatumGetJsonbP(jsonb);
	JsonbValue json;

	if (JB_ROOT_IS_SCALAR(document))
		JsonbExtractScalar(&document->root, &json);
	else
		JsonbToJsonbValue(document, &json);
	return encode_json(&json);
}

bool
mapcodec_decode_cell(Value value, Datum *jsonb)
{
	JsonbValue json;

	if (!decode_json(value, &json))
		return false;
	*jsonb = JsonbPGetDatum(JsonbValueToJsonb(&json));
	return true;
}

bool
mapcodec_decode_text(Value value, Datum *text, bool *isnull)
{
	JsonbValue json;

	if (!decode_json(value, &json))
		return false;
	*isnull = json.type == jbvNull;
	if (json.type == jbvString)
		*text = varlena_from_bytes(bytes_of(value.data, value.n));
	else if (json.type == jbvBinary)
		*text = varlena_from_bytes(bytes_of(value.data + TAG_BYTES, value.n - TAG_BYTES));
	else if (json.type == jbvNumeric)
		*text =
			CStringGetTextDatum(DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(json.val.numeric))));
	else if (json.type == jbvBool)
		*text = CStringGetTextDatum(json.val.boolean ? "true" : "false");
	else
		*text = (Datum) 0;
	return true;
}

#define ST_SORT sort_cells
#define ST_ELEMENT_TYPE MapCell
#define ST_COMPARE(a, b) bytes_compare((a)->qualifier, (b)->qualifier)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
mapcodec_split(Datum jsonb, MapVisitor visit, void *arg)
{
	Jsonb *document = DatumGetJsonbP(jsonb);
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue json;
	MapCell *cells;
	int count = 0;

	if (!JB_ROOT_IS_OBJECT(document))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("value of a column with qualifier '*' must be a JSON object"),
				 errhint("Each top-level key becomes a cell. Wrap the value in an object, such as {\"key\": 1}.")));
	cells = palloc_extended(JB_ROOT_COUNT(document) * sizeof(MapCell), MCXT_ALLOC_HUGE);
	iterator = JsonbIteratorInit(&document->root);
	while ((token = JsonbIteratorNext(&iterator, &json, true)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_KEY)
			cells[count].qualifier = bytes_of(json.val.string.val, json.val.string.len);
		else if (token == WJB_VALUE)
			cells[count++].value = encode_json(&json);
	}
	sort_cells(cells, count);
	for (int i = 0; i < count; i++)
		visit(cells[i].qualifier, cells[i].value, arg);
	pfree(cells);
}

MapBuilder *
mapcodec_begin(void)
{
	MapBuilder *builder = palloc(sizeof(MapBuilder));

	builder->count = 0;
	builder->room = 8;
	builder->pairs = palloc(builder->room * sizeof(JsonbPair));
	return builder;
}

/* JsonbValueToJsonb() takes no finished container inside a pair. */
static void
unpack_container(JsonbValue *json)
{
	JsonbIterator *iterator = JsonbIteratorInit(json->val.binary.data);
	JsonbParseState *state = NULL;
	JsonbValue *unpacked = json;
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
		unpacked = pushJsonbValue(&state, token, token < WJB_BEGIN_ARRAY ? &item : NULL);
	*json = *unpacked;
}

bool
mapcodec_add(MapBuilder *builder, Bytes qualifier, Value value)
{
	JsonbPair *pair;

	if (builder->count == builder->room)
	{
		builder->room *= 2;
		builder->pairs = repalloc_huge(builder->pairs, builder->room * sizeof(JsonbPair));
	}
	pair = &builder->pairs[builder->count];
	if (!text_is_valid(qualifier) || !decode_json(value, &pair->value))
		return false;
	if (pair->value.type == jbvString)
		pair->value.val.string.val = (char *) bytes_copy(bytes_of(value.data, value.n)).data;
	else if (pair->value.type == jbvBinary)
		unpack_container(&pair->value);
	pair->key.type = jbvString;
	pair->key.val.string.val = (char *) bytes_copy(qualifier).data;
	pair->key.val.string.len = (int) qualifier.len;
	builder->count++;
	return true;
}

/* jsonb keeps its keys by length, then by bytes. */
static inline int
compare_pairs(const JsonbPair *a, const JsonbPair *b)
{
	if (a->key.val.string.len != b->key.val.string.len)
		return a->key.val.string.len - b->key.val.string.len;
	return memcmp(a->key.val.string.val, b->key.val.string.val, a->key.val.string.len);
}

#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE JsonbPair
#define ST_COMPARE(a, b) compare_pairs(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

Datum
mapcodec_finish(MapBuilder *builder)
{
	JsonbValue object = {.type = jbvObject};

	sort_pairs(builder->pairs, builder->count);
	object.val.object.pairs = builder->pairs;
	object.val.object.nPairs = builder->count;
	return JsonbPGetDatum(JsonbValueToJsonb(&object));
}
