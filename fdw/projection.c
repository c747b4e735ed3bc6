/*
 * projection.c
 *		Some attributes of a batch's rows as datums, fast.
 */
#include "postgres.h"

#include "fdw/projection.h"
#include "utils/memutils.h"

typedef enum Shape
{
	SHAPE_SINGLE,  /* read value by value */
	SHAPE_INTEGER, /* the vector's integers are the datums */
	SHAPE_SCALAR,  /* each of its integers needs decoding */
	SHAPE_CODED	   /* its rows name dictionary entries */
} Shape;

typedef struct Output
{
	AttrNumber attnum;
	int position;
	int slot; /* the vector that holds it, or -1 */
	const Codec *codec;
	const KeyCodec *key; /* instead of "codec", if set */
	bool narrowed;
	List *qualifiers;

	/* Of the batch at hand. */
	Shape shape;
	Vector vector;
	Datum *entries; /* by code; 0 until decoded */
} Output;

struct Projection
{
	const WideTable *table;
	MemoryContext context;
	Scanner *scanner;
	bool vectors;

	/* The block whose dictionary entries are kept. */
	MemoryContext block_context;
	Scanner *block_scanner;
	uint64 block_serial;

	int count;
	int room;
	Output *outputs;
};

Projection *
projection_create(const WideTable *table)
{
	Projection *projection = palloc0(sizeof(Projection));

	projection->table = table;
	projection->context = CurrentMemoryContext;
	projection->room = Min(Max(table->natts, 1), 16);
	projection->outputs = palloc(sizeof(Output) * projection->room);
	return projection;
}

void
projection_add(Projection *projection, AttrNumber attnum, int position)
{
	const WideAttr *attr = &projection->table->attrs[attnum - 1];
	Output output = {.attnum = attnum, .position = position, .slot = -1, .codec = &attr->codec};

	if (attr->role == ATTR_CELL || attr->role == ATTR_COUNTER)
		output.slot = attr->value_slot;
	else if (attr->role == ATTR_KEY && (attr->value_slot < 0 || attr->value_slot == attr->slot))
	{
		output.slot = attr->slot;
		output.key = attr->value_slot < 0 ? &projection->table->keys[attr->slot].codec : NULL;
	}
	if (projection->count == projection->room)
	{
		projection->room *= 2;
		projection->outputs = repalloc(projection->outputs, sizeof(Output) * projection->room);
	}
	projection->outputs[projection->count++] = output;
}

static Bytes
text_bytes(const text *string)
{
	return bytes_of(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
}

void
projection_narrow_map(Projection *projection, AttrNumber attnum, text *qualifier)
{
	Output *output = projection->outputs;
	ListCell *cell;

	while (output->attnum != attnum)
		output++;
	output->narrowed = true;
	if (qualifier == NULL)
		return;
	foreach(cell, output->qualifiers)
		if (bytes_equal(text_bytes(lfirst(cell)), text_bytes(qualifier)))
			return;
	output->qualifiers = lappend(output->qualifiers, qualifier);
}

static void
enter_block(Projection *projection, Scanner *scanner, const Batch *batch)
{
	if (projection->block_context == NULL)
		projection->block_context =
			AllocSetContextCreate(projection->context, "widecol block values", 32 * 1024, 32 * 1024, 1024 * 1024);
	else
		MemoryContextReset(projection->block_context);
	projection->block_scanner = scanner;
	projection->block_serial = batch->serial;
	for (int i = 0; i < projection->count; i++)
		projection->outputs[i].entries = NULL;
}

/* Whether every integer of a vector is a valid datum as it stands. */
static bool
integers_are_datums(const Output *output)
{
	const int64 *ints = output->vector.ints;
	int64 low = 0;
	uint64 outside = 0;
	int bits = 1;

	if (output->key != NULL || output->codec->kind > CODEC_INT64)
		return false;
	if (output->codec->kind == CODEC_INT64)
		return FLOAT8PASSBYVAL;
	if (output->codec->kind != CODEC_BOOL)
	{
		bits = output->codec->kind == CODEC_INT16 ? 16 : 32;
		low = -(INT64CONST(1) << (bits - 1));
	}
	for (int i = 0; i < output->vector.count; i++)
		outside |= (uint64) ints[i] - (uint64) low;
	return outside >> bits == 0;
}

static Datum
decode(const Projection *projection, const Output *output, Value value)
{
	Datum datum;

	if (!(output->key != NULL ? keycodec_decode(output->key, value, &datum)
							  : codec_decode(output->codec, value, &datum)))
		tuple_undecodable(projection->table, projection->scanner, output->attnum);
	return datum;
}

static pg_noinline Datum
decode_entry(const Projection *projection, const Output *output, int code)
{
	MemoryContext caller = MemoryContextSwitchTo(projection->block_context);

	output->entries[code] = decode(projection, output, output->vector.values[code]);
	MemoryContextSwitchTo(caller);
	return output->entries[code];
}

/* Where most rows are wanted, this spares each of them a test that is hard to predict. */
static void
decode_entries(const Projection *projection, const Output *output)
{
	MemoryContext caller = MemoryContextSwitchTo(projection->block_context);

	for (int code = 0; code < output->vector.nvalues; code++)
		output->entries[code] = decode(projection, output, output->vector.values[code]);
	MemoryContextSwitchTo(caller);
}

static void
load_vector(Projection *projection, Output *output, bool same_block, int wanted)
{
	output->vector = *scanner_vector(projection->scanner, output->slot);
	if (same_block)
		return;
	if (output->vector.ints != NULL)
		output->shape = integers_are_datums(output) ? SHAPE_INTEGER : SHAPE_SCALAR;
	else
	{
		output->shape = SHAPE_CODED;
		output->entries = MemoryContextAllocZero(projection->block_context, sizeof(Datum) * output->vector.nvalues);
		if (2 * wanted > output->vector.count)
			decode_entries(projection, output);
	}
}

void
projection_set_batch(Projection *projection, Scanner *scanner, const Batch *batch, int wanted)
{
	bool same_block = projection->block_scanner == scanner && projection->block_serial == batch->serial;

	projection->scanner = scanner;
	projection->vectors = batch->stored && (same_block || wanted >= VECTOR_MIN_ROWS) && projection->count > 0;
	if (!projection->vectors)
		return;
	if (!same_block)
		enter_block(projection, scanner, batch);
	for (int i = 0; i < projection->count; i++)
		if (projection->outputs[i].slot >= 0)
			load_vector(projection, &projection->outputs[i], same_block, wanted);
}

static Datum
read_cells(const Projection *projection, const Output *output, int row)
{
	int slot = projection->table->attrs[output->attnum - 1].slot;
	MapBuilder *builder = mapcodec_begin();
	ListCell *cell;

	foreach(cell, output->qualifiers)
	{
		Bytes qualifier = text_bytes(lfirst(cell));
		Value value;

		if (scanner_map_get(projection->scanner, slot, row, qualifier, &value) &&
			!mapcodec_add(builder, qualifier, value))
			tuple_undecodable(projection->table, projection->scanner, output->attnum);
	}
	return mapcodec_finish(builder);
}

static pg_noinline Datum
read_single(const Projection *projection, const Output *output, int row, bool *isnull)
{
	*isnull = false;
	if (output->narrowed)
		return read_cells(projection, output, row);
	return tuple_read_attr(projection->table, projection->scanner, row, output->attnum, isnull);
}

void
projection_read(Projection *projection, int row, Datum *values, bool *isnull)
{
	const Output *end = projection->outputs + projection->count;

	for (const Output *output = projection->outputs; output < end; output++)
	{
		const Vector *vector = &output->vector;
		Datum datum = (Datum) 0;
		bool null = false;

		if (!projection->vectors || output->shape == SHAPE_SINGLE)
		{
			values[output->position] = read_single(projection, output, row, &isnull[output->position]);
			continue;
		}
		if (vector->nulls != NULL && vector->nulls[row])
			null = true;
		else if (output->shape == SHAPE_INTEGER)
			datum = (Datum) vector->ints[row];
		else if (output->shape == SHAPE_SCALAR)
			datum = decode(projection, output, value_of_int(vector->ints[row]));
		else if ((datum = output->entries[vector->codes[row]]) == (Datum) 0)
			datum = decode_entry(projection, output, vector->codes[row]);
		values[output->position] = datum;
		isnull[output->position] = null;
	}
}
