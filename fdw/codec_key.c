/*
 * codec_key.c
 *		Key parts: stored values that sort as their datums do.
 */
#include "postgres.h"

#include <math.h>
#include <sys/socket.h>

#include "catalog/pg_type.h"
#include "fdw/codec_internal.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/inet.h"

#define IPV4_BYTES 4
#define IPV6_BYTES 16

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static bool
is_address(Oid type)
{
	return type == INETOID || type == CIDROID;
}

static bool
only_for_indexes(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == TIMEOID || type == MONEYOID || type == BPCHAROID ||
		   type == CIDROID;
}

static int
key_width(CodecKind kind)
{
	switch (kind)
	{
		case CODEC_BOOL:
			return 1;
		case CODEC_INT16:
			return 2;
		case CODEC_INT32:
			return 4;
		case CODEC_INT64:
		case CODEC_FLOAT4:
		case CODEC_FLOAT8:
			return 8;
		default:
			return 0;
	}
}

bool
keycodec_init_index(KeyCodec *codec, Oid type, int32 typmod)
{
	const Codec *base = &codec->codec;
	bool is_float;

	*codec = (KeyCodec){0};
	codec_init(&codec->codec, type, typmod);
	is_float = base->kind == CODEC_FLOAT4 || base->kind == CODEC_FLOAT8;
	codec->width = key_width(base->kind);
	codec->lossy = is_float || base->type == BPCHAROID || (base->kind == CODEC_NUMERIC && base->typmod < 0);
	codec->direct = !codec->lossy && base->kind != CODEC_NUMERIC && base->kind != CODEC_OTHER;
	return base->kind != CODEC_OTHER || is_address(base->type);
}

bool
keycodec_init(KeyCodec *codec, Oid type, int32 typmod, bool reversed)
{
	if (!keycodec_init_index(codec, type, typmod) || only_for_indexes(codec->codec.type))
		return false;
	codec->reversed = reversed;
	codec->direct &= !reversed;
	return !reversed || is_text(codec->codec.type);
}

/* By characters, so that the stored form is text too. */
static Value
reverse_text(Bytes text)
{
	char *reversed = palloc(text.len + 1);
	int encoding = GetDatabaseEncoding();

	for (size_t at = 0; at < text.len;)
	{
		size_t length = IS_HIGHBIT_SET(text.data[at]) ? pg_encoding_mblen(encoding, text.data + at) : 1;

		length = Min(length, text.len - at);
		memcpy(reversed + text.len - at - length, text.data + at, length);
		at += length;
	}
	return value_of_bytes(reversed, text.len);
}

/* Addresses sort by family, network, prefix length, and then the whole address. */
static Value
encode_address(Datum datum)
{
	inet *address = DatumGetInetPP(datum);
	int size = ip_addrsize(address);
	uint8 *key = palloc(2 * size + 2);

	key[0] = size;
	for (int i = 0; i < size; i++)
	{
		int kept = Min(Max(ip_bits(address) - 8 * i, 0), 8);

		key[1 + i] = ip_addr(address)[i] & (0xFF00 >> kept);
	}
	key[1 + size] = ip_bits(address);
	memcpy(key + 2 + size, ip_addr(address), size);
	return value_of_bytes((const char *) key, 2 * size + 2);
}

static bool
decode_address(Bytes key, Datum *datum)
{
	int size = key.len > 0 ? key.data[0] : 0;
	inet *address;

	if ((size != IPV4_BYTES && size != IPV6_BYTES) || key.len != (size_t) 2 * size + 2)
		return false;
	address = palloc0(sizeof(inet));
	ip_family(address) = size == IPV4_BYTES ? PGSQL_AF_INET : PGSQL_AF_INET6;
	ip_bits(address) = key.data[1 + size];
	memcpy(ip_addr(address), key.data + 2 + size, size);
	SET_INET_VARSIZE(address);
	*datum = InetPGetDatum(address);
	return ip_bits(address) <= 8 * size;
}

/* Both zeroes are equal, and so are all NaNs, above everything else. */
static double
canonical_float(double value)
{
	if (isnan(value))
		return fabs(get_float8_nan());
	return value == 0 ? 0 : value;
}

Value
keycodec_encode(const KeyCodec *codec, Datum datum)
{
	StringInfoData out;
	Bytes text;

	if (codec->direct)
		return codec_encode(&codec->codec, datum);
	switch (codec->codec.kind)
	{
		case CODEC_FLOAT4:
			return value_of_int(float4_to_ordered((float) canonical_float(DatumGetFloat4(datum))));
		case CODEC_FLOAT8:
			return value_of_int(float8_to_ordered(canonical_float(DatumGetFloat8(datum))));
		case CODEC_NUMERIC:
			initStringInfo(&out);
			numeric_put_key(&out, DatumGetNumeric(datum));
			return value_of_buffer(&out);
		case CODEC_TEXT:
			text = varlena_bytes(datum);
			if (codec->reversed)
				return reverse_text(text);
			return value_of_bytes(text.data, bpchartruelen((char *) text.data, (int) text.len));
		default:
			return encode_address(datum);
	}
}

bool
keycodec_decode(const KeyCodec *codec, Value value, Datum *datum)
{
	Bytes key = bytes_of(value.data, value.n);

	if (codec->direct || codec->width > 0)
		return codec_decode(&codec->codec, value, datum);
	if (value.data == NULL)
		return false;
	if (codec->codec.kind == CODEC_NUMERIC)
		return numeric_get_key(key, numeric_typmod_scale(codec->codec.typmod), datum);
	if (codec->codec.kind == CODEC_TEXT)
		return text_is_valid(key) && codec_decode(&codec->codec, codec->reversed ? reverse_text(key) : value, datum);
	return decode_address(key, datum);
}
