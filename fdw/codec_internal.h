/*
 * codec_internal.h
 *		What the codec's files share.
 */
#ifndef WIDECOL_CODEC_INTERNAL_H
#define WIDECOL_CODEC_INTERNAL_H

#include "fdw/codec.h"

/* How a CODEC_OTHER type is taken apart. */
typedef enum TypeForm
{
	FORM_OPAQUE, /* through its send or output function */
	FORM_MARKUP, /* json and xml, which are text inside */
	FORM_JSONB,
	FORM_ENUM,
	FORM_ARRAY,
	FORM_COMPOSITE,
	FORM_RANGE,
	FORM_MULTIRANGE,
	FORM_REFERENCE, /* regclass and its kin */
	FORM_ACLITEM
} TypeForm;

/* All but the form is looked up at first use, in "context". */
typedef struct CodecPrivate
{
	TypeForm form;
	MemoryContext context;

	Codec *parts; /* the element, the bound, the range, or the fields by attnum - 1 */
	uint64 tupdesc_id;
	int16 element_length;
	bool element_by_value;
	char element_align;

	bool has_functions;
	bool binary;
	Oid ioparam;
	FmgrInfo send;
	FmgrInfo receive;
	FmgrInfo output;
	FmgrInfo input;
} CodecPrivate;

static inline Value
value_of_buffer(const StringInfoData *buffer)
{
	return value_of_bytes(buffer->data, buffer->len);
}

static inline Bytes
varlena_bytes(Datum datum)
{
	struct varlena *flat = PG_DETOAST_DATUM_PACKED(datum);

	return bytes_of(VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat));
}

extern TypeForm type_form(Oid base_type);

/* The one type that an array, a range or a multirange is made of. */
extern Oid type_inner(Oid base_type, TypeForm form);

extern bool text_is_valid(Bytes b);
extern Datum varlena_from_bytes(Bytes b);

/* Numerics that numeric_to_scaled() refuses. */
extern void numeric_put(StringInfo out, Numeric numeric);
extern bool numeric_get(Bytes b, Datum *datum);

/* Bytes that sort as numerics do.  With a scale of -1, the least that shows all digits comes back. */
extern void numeric_put_key(StringInfo out, Numeric numeric);
extern bool numeric_get_key(Bytes b, int scale, Datum *datum);

/* The display scale that a typmod gives every value, or -1. */
extern int numeric_typmod_scale(int32 typmod);

/* Arrays, composites, ranges and multiranges. */
extern void container_put(StringInfo out, const Codec *codec, Datum datum);
extern bool container_get(ByteReader *in, const Codec *codec, Datum *datum);

extern void opaque_put(StringInfo out, const Codec *codec, Datum datum);
extern bool opaque_get(ByteReader *in, const Codec *codec, Datum *datum);

extern bool type_is_reference(Oid type);
extern void reference_put(StringInfo out, Oid type, Oid object);
extern bool reference_get(ByteReader *in, Oid type, Oid *object);

/*
 * Runs a function that holds no resources and may reject its input.  False if
 * it did; other errors, such as a cancel, are raised.
 */
extern bool attempt(void (*function)(void *arg), void *arg);

/* A copy with a zero byte after it, as input and receive functions expect. */
static inline Bytes
terminated_copy(Bytes b)
{
	char *copy = palloc(b.len + 1);

	if (b.len > 0)
		memcpy(copy, b.data, b.len);
	copy[b.len] = '\0';
	return bytes_of(copy, b.len);
}

#endif
