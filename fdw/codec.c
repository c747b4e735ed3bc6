/*
 * codec.c
 *		Stored values of the scalar types, and the way to those of the rest.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "fdw/codec_internal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

typedef struct ScalarType
{
	Oid type;
	CodecKind kind;
	int64 min;
	int64 max;
} ScalarType;

static const ScalarType scalar_types[] = {
	{BOOLOID, CODEC_BOOL, 0, 1},
	{INT2OID, CODEC_INT16, PG_INT16_MIN, PG_INT16_MAX},
	{INT4OID, CODEC_INT32, PG_INT32_MIN, PG_INT32_MAX},
	{DATEOID, CODEC_INT32, DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE, DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1},
	{INT8OID, CODEC_INT64, PG_INT64_MIN, PG_INT64_MAX},
	{MONEYOID, CODEC_INT64, PG_INT64_MIN, PG_INT64_MAX},
	{TIMEOID, CODEC_INT64, 0, USECS_PER_DAY},
	/* Rounding to a typmod can carry the last timestamp up to the end itself. */
	{TIMESTAMPOID, CODEC_INT64, MIN_TIMESTAMP, END_TIMESTAMP},
	{TIMESTAMPTZOID, CODEC_INT64, MIN_TIMESTAMP, END_TIMESTAMP},
	{FLOAT4OID, CODEC_FLOAT4, 0, 0},
	{FLOAT8OID, CODEC_FLOAT8, 0, 0},
	{NUMERICOID, CODEC_NUMERIC, 0, 0},
	{TEXTOID, CODEC_TEXT, 0, 0},
	{VARCHAROID, CODEC_TEXT, 0, 0},
	{BPCHAROID, CODEC_TEXT, 0, 0},
	{BYTEAOID, CODEC_BYTEA, 0, 0},
	{UUIDOID, CODEC_UUID, 0, 0},
};

TypeForm
type_form(Oid base_type)
{
	Oid element = get_element_type(base_type);

	/* int2vector and oidvector have elements too, but not every array is one of them. */
	if (OidIsValid(element) && get_array_type(element) == base_type)
		return FORM_ARRAY;
	if (base_type == JSONOID || base_type == XMLOID)
		return FORM_MARKUP;
	if (base_type == JSONBOID)
		return FORM_JSONB;
	if (base_type == ACLITEMOID)
		return FORM_ACLITEM;
	if (type_is_reference(base_type))
		return FORM_REFERENCE;
	switch (get_typtype(base_type))
	{
		case TYPTYPE_ENUM:
			return FORM_ENUM;
		case TYPTYPE_COMPOSITE:
			return FORM_COMPOSITE;
		case TYPTYPE_RANGE:
			return FORM_RANGE;
		case TYPTYPE_MULTIRANGE:
			return FORM_MULTIRANGE;
		default:
			return FORM_OPAQUE;
	}
}

Oid
type_inner(Oid base_type, TypeForm form)
{
	switch (form)
	{
		case FORM_ARRAY:
			return get_element_type(base_type);
		case FORM_RANGE:
			return get_range_subtype(base_type);
		case FORM_MULTIRANGE:
			return get_multirange_range(base_type);
		default:
			return InvalidOid;
	}
}

void
codec_init(Codec *codec, Oid type, int32 typmod)
{
	Oid base_type = getBaseTypeAndTypmod(type, &typmod);

	*codec = (Codec){.kind = CODEC_OTHER, .type = base_type, .typmod = typmod};
	for (size_t i = 0; i < lengthof(scalar_types); i++)
	{
		if (scalar_types[i].type == base_type)
		{
			codec->kind = scalar_types[i].kind;
			codec->min = scalar_types[i].min;
			codec->max = scalar_types[i].max;
			return;
		}
	}
	codec->private_state = palloc0(sizeof(CodecPrivate));
	codec->private_state->form = type_form(base_type);
	codec->private_state->context = CurrentMemoryContext;
}

ValueHint
codec_hint(const Codec *codec)
{
	if (codec->kind == CODEC_FLOAT4)
		return HINT_FLOAT4;
	return codec->kind == CODEC_FLOAT8 ? HINT_FLOAT8 : HINT_NONE;
}

/* Sets a high bit if a byte of the word is zero or not ASCII. */
static inline uint64
unplain_bits(uint64 word)
{
	return word | (word - UINT64CONST(0x0101010101010101));
}

static inline bool
is_plain_ascii(Bytes b)
{
	uint64 seen = 0;
	uint64 word;

	if (b.len < sizeof(word))
	{
		for (size_t i = 0; i < b.len; i++)
			seen |= (uint8) (b.data[i] | (b.data[i] - 1));
		return seen < 0x80;
	}
	for (size_t i = 0; i + sizeof(word) < b.len; i += sizeof(word))
	{
		memcpy(&word, b.data + i, sizeof(word));
		seen |= unplain_bits(word);
	}
	memcpy(&word, b.data + b.len - sizeof(word), sizeof(word));
	return ((seen | unplain_bits(word)) & UINT64CONST(0x8080808080808080)) == 0;
}

bool
text_is_valid(Bytes b)
{
	return is_plain_ascii(b) || pg_verifymbstr(b.data, (int) b.len, true);
}

Datum
varlena_from_bytes(Bytes b)
{
	char *result = palloc(VARHDRSZ + b.len);

	SET_VARSIZE(result, VARHDRSZ + b.len);
	memcpy(result + VARHDRSZ, b.data, b.len);
	return PointerGetDatum(result);
}

static Value
encode_varlena(Datum datum)
{
	Bytes b = varlena_bytes(datum);

	return value_of_bytes(b.data, b.len);
}

static Value
encode_numeric(Datum datum)
{
	Numeric number = DatumGetNumeric(datum);
	StringInfoData out;
	int64 scaled;

	if (numeric_to_scaled(number, &scaled))
		return value_of_int(scaled);
	initStringInfo(&out);
	numeric_put(&out, number);
	return value_of_buffer(&out);
}

static Value
encode_enum(Datum datum)
{
	const char *label = DatumGetCString(DirectFunctionCall1(enum_out, datum));

	return value_of_bytes(label, strlen(label));
}

static bool
decode_enum(Oid type, Bytes label, Datum *datum)
{
	NameData name = {{0}};
	Oid member;

	if (label.len >= NAMEDATALEN || !text_is_valid(label))
		return false;
	memcpy(NameStr(name), label.data, label.len);
	member = GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type), NameGetDatum(&name));
	*datum = ObjectIdGetDatum(member);
	return OidIsValid(member);
}

/* The grant options are the upper half of the rights, whose width differs between versions. */
#define RIGHTS_BITS (sizeof(AclMode) * 4)

static void
aclitem_put(StringInfo out, const AclItem *item)
{
	reference_put(out, REGROLEOID, item->ai_grantee);
	reference_put(out, REGROLEOID, item->ai_grantor);
	put_varint(out, ACLITEM_GET_PRIVS(*item));
	put_varint(out, ACLITEM_GET_GOPTIONS(*item));
}

static bool
aclitem_get(ByteReader *in, Datum *datum)
{
	AclItem *item = palloc0(sizeof(AclItem));

	if (!reference_get(in, REGROLEOID, &item->ai_grantee) || !reference_get(in, REGROLEOID, &item->ai_grantor))
		return false;
	item->ai_privs = (AclMode) get_varint(in);
	item->ai_privs |= (AclMode) get_varint(in) << RIGHTS_BITS;
	*datum = PointerGetDatum(item);
	return true;
}

static Value
encode_other(const Codec *codec, Datum datum)
{
	TypeForm form = codec->private_state->form;
	StringInfoData out;

	if (form == FORM_MARKUP)
		return encode_varlena(datum);
	if (form == FORM_JSONB)
		return mapcodec_encode_cell(datum);
	if (form == FORM_ENUM)
		return encode_enum(datum);

	initStringInfo(&out);
	if (form == FORM_OPAQUE)
		opaque_put(&out, codec, datum);
	else if (form == FORM_REFERENCE)
		reference_put(&out, codec->type, DatumGetObjectId(datum));
	else if (form == FORM_ACLITEM)
		aclitem_put(&out, DatumGetAclItemP(datum));
	else
		container_put(&out, codec, datum);
	return value_of_buffer(&out);
}

Value
codec_encode_any(const Codec *codec, Datum datum)
{
	switch (codec->kind)
	{
		case CODEC_BOOL:
			return value_of_int(DatumGetBool(datum));
		case CODEC_INT16:
			return value_of_int(DatumGetInt16(datum));
		case CODEC_INT32:
			return value_of_int(DatumGetInt32(datum));
		case CODEC_INT64:
			return value_of_int(DatumGetInt64(datum));
		case CODEC_FLOAT4:
			return value_of_int(float4_to_ordered(DatumGetFloat4(datum)));
		case CODEC_FLOAT8:
			return value_of_int(float8_to_ordered(DatumGetFloat8(datum)));
		case CODEC_NUMERIC:
			return encode_numeric(datum);
		case CODEC_TEXT:
		case CODEC_BYTEA:
			return encode_varlena(datum);
		case CODEC_UUID:
			return value_of_bytes(DatumGetPointer(datum), UUID_LEN);
		default:
			return encode_other(codec, datum);
	}
}

static bool
is_infinity(const Codec *codec, int64 n)
{
	if (codec->type == DATEOID)
		return n == DATEVAL_NOBEGIN || n == DATEVAL_NOEND;
	return (codec->type == TIMESTAMPOID || codec->type == TIMESTAMPTZOID) && TIMESTAMP_NOT_FINITE(n);
}

static bool
decode_integer(const Codec *codec, int64 n, Datum *datum)
{
	switch (codec->kind)
	{
		case CODEC_BOOL:
		case CODEC_INT16:
		case CODEC_INT32:
		case CODEC_INT64:
			*datum = codec->kind == CODEC_INT64 ? Int64GetDatum(n) : Int32GetDatum((int32) n);
			return (n >= codec->min && n <= codec->max) || is_infinity(codec, n);
		case CODEC_FLOAT4:
			*datum = Float4GetDatum(float4_from_ordered(n));
			return true;
		case CODEC_FLOAT8:
			*datum = Float8GetDatum(float8_from_ordered(n));
			return true;
		case CODEC_NUMERIC:
			*datum = NumericGetDatum(numeric_from_scaled(n));
			return true;
		case CODEC_OTHER:
			return codec->private_state->form == FORM_JSONB && mapcodec_decode_cell(value_of_int(n), datum);
		default:
			return false;
	}
}

static bool
decode_text(Bytes b, Datum *datum)
{
	*datum = varlena_from_bytes(b);
	return text_is_valid(b);
}

static bool
decode_other(const Codec *codec, Bytes b, Datum *datum)
{
	ByteReader in = reader_of(b);
	Oid object = InvalidOid;
	bool sound;

	switch (codec->private_state->form)
	{
		case FORM_MARKUP:
			return decode_text(b, datum);
		case FORM_JSONB:
			return mapcodec_decode_cell(value_of_bytes(b.data, b.len), datum);
		case FORM_ENUM:
			return decode_enum(codec->type, b, datum);
		case FORM_OPAQUE:
			sound = opaque_get(&in, codec, datum);
			break;
		case FORM_REFERENCE:
			sound = reference_get(&in, codec->type, &object);
			*datum = ObjectIdGetDatum(object);
			break;
		case FORM_ACLITEM:
			sound = aclitem_get(&in, datum);
			break;
		default:
			sound = container_get(&in, codec, datum);
			break;
	}
	return sound && !in.failed && reader_left(&in) == 0;
}

bool
codec_decode_any(const Codec *codec, Value value, Datum *datum)
{
	Bytes b = bytes_of(value.data, value.n);

	if (value.data == NULL)
		return decode_integer(codec, value.n, datum);
	switch (codec->kind)
	{
		case CODEC_TEXT:
			return decode_text(b, datum);
		case CODEC_BYTEA:
			*datum = varlena_from_bytes(b);
			return true;
		case CODEC_NUMERIC:
			return numeric_get(b, datum);
		case CODEC_UUID:
			*datum = PointerGetDatum(bytes_copy(b).data);
			return b.len == UUID_LEN;
		case CODEC_OTHER:
			return decode_other(codec, b, datum);
		default:
			return false;
	}
}
