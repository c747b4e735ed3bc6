/*
 * codec_container.c
 *		Arrays, composites and ranges, stored as their parts.
 *
 * Their own send functions would store type OIDs.  A part is a varint, then the
 * rest: 0 for NULL, 1 and an integer, or 2 plus a length and the bytes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "fdw/codec_internal.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#define PART_NULL 0
#define PART_INTEGER 1
#define PART_BYTES 2

/* A range starts with these; an infinite bound is a NULL part. */
#define STORED_EMPTY 1
#define STORED_LOWER_INCLUSIVE 2
#define STORED_UPPER_INCLUSIVE 4

static void
part_put(StringInfo out, const Codec *codec, Datum datum, bool isnull)
{
	Value value;

	CHECK_FOR_INTERRUPTS();
	if (isnull)
	{
		put_varint(out, PART_NULL);
		return;
	}
	value = codec_encode(codec, datum);
	if (value.data == NULL)
	{
		put_varint(out, PART_INTEGER);
		put_signed(out, value.n);
		return;
	}
	put_varint(out, PART_BYTES + value.n);
	put_raw(out, bytes_of(value.data, value.n));
}

static bool
part_get(ByteReader *in, const Codec *codec, Datum *datum, bool *isnull)
{
	uint64 head = get_varint(in);
	Value value;

	CHECK_FOR_INTERRUPTS();
	*datum = (Datum) 0;
	*isnull = head == PART_NULL;
	if (*isnull)
		return !in->failed;
	if (head == PART_INTEGER)
		value = value_of_int(get_signed(in));
	else
	{
		Bytes b = get_raw(in, head - PART_BYTES);

		value = value_of_bytes(b.data, b.len);
	}
	return !in->failed && codec_decode(codec, value, datum);
}

static const Codec *
inner_codec(const Codec *codec)
{
	CodecPrivate *state = codec->private_state;

	if (state->parts == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->context);
		Oid inner = type_inner(codec->type, state->form);
		Codec *part = palloc(sizeof(Codec));

		codec_init(part, inner, -1);
		get_typlenbyvalalign(inner, &state->element_length, &state->element_by_value, &state->element_align);
		state->parts = part;
		MemoryContextSwitchTo(caller);
	}
	return state->parts;
}

static void
array_put(StringInfo out, const Codec *codec, Datum datum)
{
	const Codec *element = inner_codec(codec);
	ArrayType *array = DatumGetArrayTypeP(datum);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	bool isnull;

	put_varint(out, ARR_NDIM(array));
	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		put_varint(out, ARR_DIMS(array)[i]);
		put_signed(out, ARR_LBOUND(array)[i]);
	}
	while (array_iterate(iterator, &datum, &isnull))
		part_put(out, element, datum, isnull);
	array_free_iterator(iterator);
}

/* The number of elements, or -1.  Each takes at least a byte, which bounds what damage can allocate. */
static int64
array_get_shape(ByteReader *in, int ndims, int *dims, int *lower_bounds)
{
	uint64 count = ndims > 0;

	for (int i = 0; i < ndims; i++)
	{
		uint64 length = get_varint(in);
		int64 lower = get_signed(in);

		if (length > MaxArraySize || lower < PG_INT32_MIN || lower > PG_INT32_MAX - (int64) length)
			return -1;
		count *= length;
		if (count > Min(reader_left(in), MaxArraySize))
			return -1;
		dims[i] = (int) length;
		lower_bounds[i] = (int) lower;
	}
	return (int64) count;
}

static bool
array_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	const Codec *element = inner_codec(codec);
	const CodecPrivate *state = codec->private_state;
	uint64 ndims = get_varint(in);
	int dims[MAXDIM];
	int lower_bounds[MAXDIM];
	int64 count = ndims <= MAXDIM ? array_get_shape(in, (int) ndims, dims, lower_bounds) : -1;
	Datum *values;
	bool *nulls;

	if (count < 0)
		return false;
	values = palloc(count * sizeof(Datum));
	nulls = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
	{
		if (!part_get(in, element, &values[i], &nulls[i]))
			return false;
	}
	*datum = PointerGetDatum(construct_md_array(values, nulls, (int) ndims, dims, lower_bounds,
												type_inner(codec->type, FORM_ARRAY), state->element_length,
												state->element_by_value, state->element_align));
	return true;
}

/* The type's attributes as they are now, with codecs to match.  The caller releases it. */
static TupleDesc
composite_open(const Codec *codec)
{
	CodecPrivate *state = codec->private_state;
	TupleDesc desc = lookup_rowtype_tupdesc(codec->type, -1);
	uint64 id = assign_record_type_identifier(codec->type, -1);

	if (state->tupdesc_id != id)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->context);

		state->parts = palloc0(desc->natts * sizeof(Codec));
		for (int i = 0; i < desc->natts; i++)
		{
			if (!TupleDescAttr(desc, i)->attisdropped)
				codec_init(&state->parts[i], TupleDescAttr(desc, i)->atttypid, -1);
		}
		state->tupdesc_id = id;
		MemoryContextSwitchTo(caller);
	}
	return desc;
}

/* Dropped attributes are left out, as a dump leaves them out. */
static void
composite_put(StringInfo out, const Codec *codec, Datum datum)
{
	TupleDesc desc = composite_open(codec);
	HeapTupleHeader header = DatumGetHeapTupleHeader(datum);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			part_put(out, &codec->private_state->parts[i], values[i], nulls[i]);
	}
	ReleaseTupleDesc(desc);
}

/* Attributes added since the write are NULL. */
static bool
composite_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	TupleDesc desc = composite_open(codec);
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));
	bool sound = true;

	for (int i = 0; i < desc->natts && sound; i++)
	{
		nulls[i] = true;
		if (!TupleDescAttr(desc, i)->attisdropped && reader_left(in) > 0)
			sound = part_get(in, &codec->private_state->parts[i], &values[i], &nulls[i]);
	}
	if (sound)
		*datum = HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
	ReleaseTupleDesc(desc);
	return sound;
}

static void
range_put(StringInfo out, const Codec *codec, Datum datum)
{
	RangeBound lower;
	RangeBound upper;
	bool empty;

	range_deserialize(lookup_type_cache(codec->type, TYPECACHE_RANGE_INFO), DatumGetRangeTypeP(datum), &lower, &upper,
					  &empty);
	if (empty)
	{
		put_varint(out, STORED_EMPTY);
		return;
	}
	put_varint(out, (lower.inclusive ? STORED_LOWER_INCLUSIVE : 0) | (upper.inclusive ? STORED_UPPER_INCLUSIVE : 0));
	part_put(out, inner_codec(codec), lower.val, lower.infinite);
	part_put(out, inner_codec(codec), upper.val, upper.infinite);
}

static bool
range_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	TypeCacheEntry *type = lookup_type_cache(codec->type, TYPECACHE_RANGE_INFO);
	uint64 flags = get_varint(in);
	RangeBound lower = {.lower = true, .inclusive = (flags & STORED_LOWER_INCLUSIVE) != 0};
	RangeBound upper = {.lower = false, .inclusive = (flags & STORED_UPPER_INCLUSIVE) != 0};

	if (flags == STORED_EMPTY)
	{
		*datum = RangeTypePGetDatum(make_empty_range(type));
		return true;
	}
	if (!part_get(in, inner_codec(codec), &lower.val, &lower.infinite) ||
		!part_get(in, inner_codec(codec), &upper.val, &upper.infinite) || range_cmp_bounds(type, &lower, &upper) > 0)
		return false;
#if PG_VERSION_NUM >= 160000
	*datum = RangeTypePGetDatum(range_serialize(type, &lower, &upper, false, NULL));
#else
	*datum = RangeTypePGetDatum(range_serialize(type, &lower, &upper, false));
#endif
	return true;
}

static void
multirange_put(StringInfo out, const Codec *codec, Datum datum)
{
	const Codec *range = inner_codec(codec);
	RangeType **ranges;
	int32 count;

	multirange_deserialize(lookup_type_cache(range->type, TYPECACHE_RANGE_INFO), DatumGetMultirangeTypeP(datum), &count,
						   &ranges);
	put_varint(out, count);
	for (int i = 0; i < count; i++)
		range_put(out, range, RangeTypePGetDatum(ranges[i]));
}

static bool
multirange_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	const Codec *range = inner_codec(codec);
	uint64 count = get_varint(in);
	RangeType **ranges;

	if (count > Min(reader_left(in), MaxArraySize))
		return false;
	ranges = palloc(count * sizeof(RangeType *));
	for (uint64 i = 0; i < count; i++)
	{
		if (!range_get(in, range, datum))
			return false;
		ranges[i] = DatumGetRangeTypeP(*datum);
	}
	*datum = MultirangeTypePGetDatum(
		make_multirange(codec->type, lookup_type_cache(range->type, TYPECACHE_RANGE_INFO), (int32) count, ranges));
	return true;
}

void
container_put(StringInfo out, const Codec *codec, Datum datum)
{
	check_stack_depth();
	switch (codec->private_state->form)
	{
		case FORM_ARRAY:
			array_put(out, codec, datum);
			break;
		case FORM_COMPOSITE:
			composite_put(out, codec, datum);
			break;
		case FORM_RANGE:
			range_put(out, codec, datum);
			break;
		default:
			multirange_put(out, codec, datum);
			break;
	}
}

bool
container_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	check_stack_depth();
	switch (codec->private_state->form)
	{
		case FORM_ARRAY:
			return array_get(in, codec, datum);
		case FORM_COMPOSITE:
			return composite_get(in, codec, datum);
		case FORM_RANGE:
			return range_get(in, codec, datum);
		default:
			return multirange_get(in, codec, datum);
	}
}
