/*
 * codec.h
 *		Datums to stored values and back.
 *
 * A stored value holds no OID, depends on no setting and reads the same on every
 * platform and server version.  Decoding trusts nothing.
 */
#ifndef WIDECOL_CODEC_H
#define WIDECOL_CODEC_H

#include "fmgr.h"
#include "storage/vector.h"
#include "utils/numeric.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

typedef enum CodecKind
{
	CODEC_BOOL,
	CODEC_INT16,
	CODEC_INT32,   /* and date */
	CODEC_INT64,   /* and time, timestamp, timestamptz, money */
	CODEC_FLOAT4,  /* float4_to_ordered() */
	CODEC_FLOAT8,  /* float8_to_ordered() */
	CODEC_NUMERIC, /* an integer, see below, or bytes where that cannot hold it */
	CODEC_TEXT,	   /* text, varchar and char, as their bytes */
	CODEC_BYTEA,
	CODEC_UUID,
	CODEC_OTHER /* bytes that only the codec understands */
} CodecKind;

/* A numeric as an integer: its digits, shifted left, plus its display scale. */
#define NUMERIC_SCALE_BITS 5

/* False for NaN, the infinities, a scale above 31, and digits of 2^58 or more. */
extern bool numeric_to_scaled(Numeric numeric, int64 *scaled);
extern Numeric numeric_from_scaled(int64 scaled);

typedef struct Codec
{
	CodecKind kind;
	Oid type; /* beneath any domains */
	int32 typmod;
	int64 min; /* of the finite values of an integer kind */
	int64 max;
	struct CodecPrivate *private_state;
} Codec;

/* Keeps its state in the current memory context.  Runs no user code. */
extern void codec_init(Codec *codec, Oid type, int32 typmod);

/*
 * A name for the stored form of a type, free of OIDs and spaces.  Cells written
 * under one name can be read as another type only if codec_can_read() says so.
 */
extern char *codec_signature(Oid type, int32 typmod);
extern bool codec_can_read(const char *signature, Oid type, int32 typmod);

extern ValueHint codec_hint(const Codec *codec);

/* What the two functions below do for the values that they do not handle inline. */
extern Value codec_encode_any(const Codec *codec, Datum datum);
extern bool codec_decode_any(const Codec *codec, Value value, Datum *datum);

/* The result points into the datum or into the current memory context. */
static inline Value
codec_encode(const Codec *codec, Datum datum)
{
	const char *pointer = DatumGetPointer(datum);

	if (codec->kind == CODEC_TEXT && !VARATT_IS_COMPRESSED(pointer) && !VARATT_IS_EXTERNAL(pointer))
		return (Value){VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)};
	if (codec->kind == CODEC_INT32)
		return value_of_int(DatumGetInt32(datum));
	if (codec->kind == CODEC_INT64)
		return value_of_int(DatumGetInt64(datum));
	return codec_encode_any(codec, datum);
}

/* Allocates in the current memory context.  Returns false on damage. */
static inline bool
codec_decode(const Codec *codec, Value value, Datum *datum)
{
#ifdef USE_FLOAT8_BYVAL
	if (codec->kind <= CODEC_INT64 && value.data == NULL && value.n >= codec->min && value.n <= codec->max)
	{
		*datum = Int64GetDatum(value.n);
		return true;
	}
#endif
	return codec_decode_any(codec, value, datum);
}

/* Key parts, whose stored values sort as the type's default operator class, under "C", does. */
typedef struct KeyCodec
{
	Codec codec;
	bool reversed;
	int width; /* for Column.key_width */

	/* The stored key part equals codec_encode()'s value. */
	bool direct;

	/* Equal keys can print differently, so a passive cell keeps the value. */
	bool lossy;
} KeyCodec;

/* Returns false for a type that cannot be in a key, or cannot be reversed. */
extern bool keycodec_init(KeyCodec *codec, Oid type, int32 typmod, bool reversed);

/* The same for an indexed column, which may be of more types. */
extern bool keycodec_init_index(KeyCodec *codec, Oid type, int32 typmod);

extern Value keycodec_encode(const KeyCodec *codec, Datum datum);
extern bool keycodec_decode(const KeyCodec *codec, Value value, Datum *datum);

/*
 * '*' maps.  Calls "visit" for each top-level key of a jsonb object, in
 * bytes_compare() order, and raises an error for anything but an object.  The
 * bytes live in the current memory context.
 */
typedef void (*MapVisitor)(Bytes qualifier, Value value, void *arg);
extern void mapcodec_split(Datum jsonb, MapVisitor visit, void *arg);

/* Copies what it is given; adding returns false on damage. */
typedef struct MapBuilder MapBuilder;
extern MapBuilder *mapcodec_begin(void);
extern bool mapcodec_add(MapBuilder *builder, Bytes qualifier, Value value);
extern Datum mapcodec_finish(MapBuilder *builder);

/* One cell of a map, from and to jsonb, and as ->> gives it. */
extern Value mapcodec_encode_cell(Datum jsonb);
extern bool mapcodec_decode_cell(Value value, Datum *jsonb);
extern bool mapcodec_decode_text(Value value, Datum *text, bool *isnull);

#endif
