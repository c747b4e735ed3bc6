/*
 * vector_decode.c
 *		Reads one row of a stored vector, or all of them.
 *
 * One row is traced forward through the stages to its value.  All rows are
 * built the other way: from the values, each stage widens the list in place.
 */
#include "postgres.h"

#include "storage/vector_layout.h"

/* Memory that grows to the most that was asked of it. */
typedef struct Room
{
	char *data;
	size_t size;
} Room;

struct VectorBuffer
{
	Room rows;	 /* ints or codes, then nulls */
	Room values; /* values, then the strings that had to be built */
};

#define FIRST_ROOM 8
#define CACHE_LINE_BYTES 64
#define PREFETCHED_BYTES 1024

VectorBuffer *
vector_buffer_create(void)
{
	VectorBuffer *buffer = palloc(sizeof(VectorBuffer));

	/* repalloc() keeps memory in the context where it began. */
	buffer->rows = (Room){palloc(FIRST_ROOM), FIRST_ROOM};
	buffer->values = (Room){palloc(FIRST_ROOM), FIRST_ROOM};
	return buffer;
}

static void *
room_for(Room *room, size_t size)
{
	if (unlikely(size > room->size))
	{
		room->data = repalloc(room->data, size + size / 4);
		room->size = size + size / 4;
	}
	return room->data;
}

/* A number from "low" to "high"; anything else fails the reader. */
static int
get_between(ByteReader *in, int low, int high)
{
	uint64 n = get_varint(in);

	if (n >= (uint64) low && n <= (uint64) high)
		return (int) n;
	reader_fail(in);
	return low;
}

static inline int
present_count(const VectorReader *reader)
{
	return (reader->layout & LAYOUT_NULLS) ? reader->present.members : reader->count;
}

static void
open_values(VectorReader *reader, ByteReader *in)
{
	int kinds = reader->layout & LAYOUT_MIXED;
	int nstrings = kinds == LAYOUT_STRINGS ? reader->nvalues : 0;

	if (kinds == 0 || (kinds != LAYOUT_INTS && (reader->layout & LAYOUT_DECIMALS)))
		reader_fail(in);
	if (kinds == LAYOUT_MIXED)
	{
		rowset_open(&reader->string_rows, in, reader->nvalues);
		nstrings = reader->string_rows.members;
	}
	if (kinds & LAYOUT_INTS)
		ints_open(&reader->ints, in, reader->nvalues - nstrings);
	if (kinds & LAYOUT_STRINGS)
		strings_open(&reader->strings, in, nstrings);
}

static void
open_stages(VectorReader *reader, ByteReader *in, int items)
{
	if (reader->layout & LAYOUT_DECIMALS)
	{
		reader->exponent = get_between(in, 0, MAX_DECIMAL_EXPONENT);
		ints_open(&reader->corrections, in, items);
	}
	if (reader->layout & LAYOUT_RUNS)
	{
		rowset_open(&reader->run_starts, in, items);
		items = reader->run_starts.members;
	}
	reader->nvalues = items;
	if (reader->layout & LAYOUT_DICTIONARY)
	{
		reader->nvalues = get_between(in, 1, items);
		ints_open(&reader->codes, in, items);
	}
	open_values(reader, in);
}

/* Each header is found only through the one before, and waiting for memory takes longer than decoding. */
static inline void
prefetch(Bytes encoded)
{
	for (size_t at = 0; at < Min(encoded.len, PREFETCHED_BYTES); at += CACHE_LINE_BYTES)
		__builtin_prefetch(encoded.data + at);
	__builtin_prefetch(encoded.data + encoded.len);
}

bool
vector_open(VectorReader *reader, Bytes encoded, int count)
{
	ByteReader in = reader_of(encoded);

	if (count < 1 || count > VECTOR_MAX_ROWS)
		return false;
	prefetch(encoded);
	reader->count = count;
	reader->layout = get_between(&in, 0, LAYOUT_ALL);
	if (reader->layout & LAYOUT_NULLS)
		rowset_open(&reader->present, &in, count);
	if (present_count(reader) > 0)
		open_stages(reader, &in, present_count(reader));
	else if (reader->layout != LAYOUT_NULLS)
		return false;
	return !in.failed && reader_left(&in) == 0;
}

static bool
read_value(const VectorReader *reader, int i, Value *value, ValueScratch *scratch)
{
	bool is_string = (reader->layout & LAYOUT_STRINGS) != 0;

	if ((reader->layout & LAYOUT_MIXED) == LAYOUT_MIXED)
	{
		int strings_before = rowset_rank(&reader->string_rows, i, &is_string);

		i = is_string ? strings_before : i - strings_before;
	}
	if (is_string)
		return strings_get(&reader->strings, i, value, scratch);
	if (i < 0 || i >= reader->ints.count)
		return false;
	*value = value_of_int(ints_get(&reader->ints, i));
	return true;
}

bool
vector_read(const VectorReader *reader, int row, Value *value, bool *isnull, ValueScratch *scratch)
{
	bool member = true;
	int64 item;

	if (row < 0 || row >= reader->count)
		return false;
	if (reader->layout & LAYOUT_NULLS)
		row = rowset_rank(&reader->present, row, &member);
	*isnull = !member;
	if (*isnull)
		return true;

	item = row;
	if (reader->layout & LAYOUT_RUNS)
	{
		item = rowset_rank(&reader->run_starts, row, &member);
		if (!member && --item < 0)
			return false;
	}
	if (reader->layout & LAYOUT_DICTIONARY)
		item = ints_get(&reader->codes, (int) item);
	if (item < 0 || item >= reader->nvalues || !read_value(reader, (int) item, value, scratch))
		return false;
	if (reader->layout & LAYOUT_DECIMALS)
	{
		int64 correction = ints_get(&reader->corrections, row);

		decimals_join(&value->n, &correction, 1, (reader->layout & LAYOUT_FLOAT4) != 0, reader->exponent);
	}
	return true;
}

/*
 * The next two functions serve both ints and codes, "size" telling which.  They
 * work from the end, where no item that is still needed gets overwritten.
 */
static pg_attribute_always_inline void
fill_items(void *items, size_t size, int from, int first, int stop)
{
	int64 item = size == sizeof(int64) ? ((int64 *) items)[from] : ((uint16 *) items)[from];

	for (int i = first; i < stop; i++)
	{
		if (size == sizeof(int64))
			((int64 *) items)[i] = item;
		else
			((uint16 *) items)[i] = (uint16) item;
	}
}

static pg_attribute_always_inline bool
expand_runs(const VectorReader *reader, void *items, size_t size)
{
	uint16 starts[VECTOR_MAX_ROWS];
	int stop = reader->run_starts.rows;

	if (!(reader->layout & LAYOUT_RUNS))
		return true;
	if (!rowset_list(&reader->run_starts, starts))
		return false;
	for (int run = reader->run_starts.members - 1; run >= 0; run--)
	{
		fill_items(items, size, run, starts[run], stop);
		stop = starts[run];
	}
	return stop == 0;
}

static pg_attribute_always_inline bool
expand_nulls(const VectorReader *reader, char *items, size_t size, Vector *vector)
{
	uint16 rows[VECTOR_MAX_ROWS];
	bool *nulls = (bool *) (items + reader->count * size);
	int present = present_count(reader);

	if (present == reader->count)
		return true;
	if (!rowset_list(&reader->present, rows))
		return false;
	memset(nulls, true, reader->count);
	memset(items + present * size, 0, (reader->count - present) * size);
	for (int i = present - 1; i >= 0; i--)
	{
		int64 item;

		memcpy(&item, items + i * size, size);
		memset(items + i * size, 0, size);
		memcpy(items + rows[i] * size, &item, size);
		nulls[rows[i]] = false;
	}
	vector->nulls = nulls;
	return true;
}

static bool
decode_int_dictionary(const VectorReader *reader, int64 *ints)
{
	int64 entries[VECTOR_MAX_ROWS];
	uint16 codes[VECTOR_MAX_ROWS];
	int count = reader->codes.count;

	if (!ints_decode(&reader->ints, entries) || !ints_decode_codes(&reader->codes, reader->nvalues, codes))
		return false;
	for (int i = 0; i < count; i++)
		ints[i] = entries[codes[i]];
	return true;
}

static bool
decode_decimals(const VectorReader *reader, int64 *ints)
{
	int64 corrections[VECTOR_MAX_ROWS];

	if (!ints_decode(&reader->corrections, corrections))
		return false;
	decimals_join(ints, corrections, reader->corrections.count, (reader->layout & LAYOUT_FLOAT4) != 0,
				  reader->exponent);
	return true;
}

static bool
decode_present_ints(const VectorReader *reader, int64 *ints)
{
	if (!((reader->layout & LAYOUT_DICTIONARY) ? decode_int_dictionary(reader, ints)
											   : ints_decode(&reader->ints, ints)))
		return false;
	return expand_runs(reader, ints, sizeof(int64)) &&
		   (!(reader->layout & LAYOUT_DECIMALS) || decode_decimals(reader, ints));
}

/* Spreads the strings, which lead "values", among the integers. */
static bool
merge_ints(const VectorReader *reader, Value *values)
{
	int64 ints[VECTOR_MAX_ROWS];
	uint16 rows[VECTOR_MAX_ROWS];
	int nstrings = reader->string_rows.members;

	if (!ints_decode(&reader->ints, ints) || !rowset_list(&reader->string_rows, rows))
		return false;
	for (int i = reader->nvalues - 1; i >= 0; i--)
	{
		if (nstrings > 0 && rows[nstrings - 1] == i)
			values[i] = values[--nstrings];
		else
			values[i] = value_of_int(ints[i - nstrings]);
	}
	return true;
}

static bool
decode_values(const VectorReader *reader, VectorBuffer *buffer, Vector *vector)
{
	int nvalues = reader->nvalues;
	uint16 *codes = room_for(&buffer->rows, reader->count * (sizeof(uint16) + sizeof(bool)));
	Value *values = room_for(&buffer->values, nvalues * sizeof(Value) + strings_room(&reader->strings));

	vector->codes = codes;
	vector->values = values;
	vector->nvalues = nvalues;
	if (!strings_decode(&reader->strings, values, (char *) (values + nvalues)))
		return false;
	if ((reader->layout & LAYOUT_INTS) && !merge_ints(reader, values))
		return false;
	if (!(reader->layout & LAYOUT_DICTIONARY))
	{
		for (int i = 0; i < nvalues; i++)
			codes[i] = (uint16) i;
	}
	else if (!ints_decode_codes(&reader->codes, nvalues, codes))
		return false;
	return expand_runs(reader, codes, sizeof(uint16)) && expand_nulls(reader, (char *) codes, sizeof(uint16), vector);
}

bool
vector_decode(const VectorReader *reader, VectorBuffer *buffer, Vector *vector)
{
	int64 *ints;

	*vector = (Vector){.count = reader->count};
	if (reader->layout & LAYOUT_STRINGS)
		return decode_values(reader, buffer, vector);
	ints = room_for(&buffer->rows, reader->count * (sizeof(int64) + sizeof(bool)));
	vector->ints = ints;
	if (present_count(reader) > 0 && !decode_present_ints(reader, ints))
		return false;
	return expand_nulls(reader, (char *) ints, sizeof(int64), vector);
}
