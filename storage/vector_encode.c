/*
 * vector_encode.c
 *		Chooses the stages of a vector from its values, and writes them.
 *
 * Each stage takes a list and hands a shorter or narrower one to the next:
 * NULLs go, floats become decimals, runs become one item, items become codes
 * into a dictionary.  docs/format-vectors.md gives the bytes.
 */
#include "postgres.h"

#include "storage/vector_layout.h"

/* No dictionary is built where the first PROBE_ROWS values are nearly all different. */
#define PROBE_ROWS 64
#define PROBE_DISTINCT 62

#define MIN_DECIMALS 8
#define HASH_MULTIPLIER UINT64CONST(0x9e3779b97f4a7c15)

/* All of a value of up to 16 bytes, and the ends of a longer one. */
typedef struct Fingerprint
{
	uint64 head;
	uint64 tail;
	int64 len; /* -1 for an integer */
} Fingerprint;

struct VectorEncoder
{
	StringInfo out;
	int layout;
	bool plain;

	Value present[VECTOR_MAX_ROWS];
	int64 ints[VECTOR_MAX_ROWS];
	int64 codes[VECTOR_MAX_ROWS];
	uint16 rows[VECTOR_MAX_ROWS];

	/* The dictionary: an open hash table of codes plus one, and the entries. */
	uint16 buckets[4 * VECTOR_MAX_ROWS];
	int bucket_bits;
	int64 distinct_ints[VECTOR_MAX_ROWS];
	Value distinct[VECTOR_MAX_ROWS];
	Fingerprint fingerprints[VECTOR_MAX_ROWS];
};

VectorEncoder *
vector_encoder_create(void)
{
	return palloc(sizeof(VectorEncoder));
}

int64
bytes_bound(Bytes b)
{
	uint64 bound = 0;

	if (b.len >= sizeof(bound))
		bound = pg_bswap64(load_word(b.data));
	else
		for (size_t i = 0; i < b.len; i++)
			bound |= (uint64) (uint8) b.data[i] << (56 - 8 * i);
	return (int64) (bound ^ (UINT64CONST(1) << 63));
}

void
bounds_add_up(const int64 *ints, int count, Bounds *bounds)
{
	uint64 differing = 0;
	uint64 low_halves = 0;
	int64 high_halves = 0;

	/* Halves cannot overflow, so the loop needs no checks. */
	for (int i = 0; i < count; i++)
	{
		differing |= (uint64) (ints[i] ^ ints[0]);
		low_halves += (uint32) ints[i];
		high_halves += ints[i] >> 32;
	}
	high_halves += (int64) (low_halves >> 32);
	bounds->kind = BOUNDS_INT;
	bounds->same_tag = (differing & ((1 << BOUNDS_TAG_BITS) - 1)) == 0;
	bounds->has_sum = high_halves >= PG_INT32_MIN && high_halves <= PG_INT32_MAX;
	bounds->sum = bounds->has_sum ? (int64) ((uint64) high_halves << 32 | (uint32) low_halves) : 0;
}

static void
measure_strings(const Value *values, int count, Bounds *bounds)
{
	bounds->kind = BOUNDS_BYTES;
	bounds->min = PG_INT64_MAX;
	bounds->max = PG_INT64_MIN;
	for (int i = 0; i < count; i++)
	{
		int64 bound = bytes_bound(bytes_of(values[i].data, values[i].n));

		bounds->min = Min(bounds->min, bound);
		bounds->max = Max(bounds->max, bound);
	}
}

/* Returns the values that are not NULL. */
static const Value *
write_nulls(VectorEncoder *encoder, const Value *values, const bool *nulls, int *count)
{
	int present = 0;

	if (nulls == NULL || memchr(nulls, true, *count) == NULL)
		return values;
	for (int i = 0; i < *count; i++)
	{
		encoder->rows[present] = (uint16) i;
		present += !nulls[i];
	}
	for (int i = 0; i < present; i++)
		encoder->present[i] = values[encoder->rows[i]];
	encoder->layout |= LAYOUT_NULLS;
	rowset_write(encoder->out, *count, encoder->rows, present);
	*count = present;
	return encoder->present;
}

/* Keeps one item of each run, if that halves the bytes of items "width" bits wide. */
static int
write_runs(VectorEncoder *encoder, int64 *items, int count, int width)
{
	int runs = 1;

	if (width == 0)
		return count;
	encoder->rows[0] = 0;
	for (int i = 1; i < count; i++)
	{
		encoder->rows[runs] = (uint16) i;
		runs += items[i] != items[i - 1];

		/* A start of nothing but changes is reason enough to stop. */
		if (i == PROBE_ROWS && runs > PROBE_ROWS * 3 / 4)
			return count;
	}
	if (2 * (8 * rowset_size(count, runs) + runs * width) > count * width)
		return count;
	encoder->layout |= LAYOUT_RUNS;
	rowset_write(encoder->out, count, encoder->rows, runs);
	for (int i = 0; i < runs; i++)
		items[i] = items[encoder->rows[i]];
	return runs;
}

static void
clear_dictionary(VectorEncoder *encoder, int entries)
{
	encoder->bucket_bits = pg_ceil_log2_32(entries) + 2;
	memset(encoder->buckets, 0, sizeof(uint16) << encoder->bucket_bits);
}

/* Fills in the codes and returns the number of entries, or 0 if it would pass "limit". */
static int
intern_ints(VectorEncoder *encoder, int count, int limit)
{
	int entries = 0;
	int bits;

	clear_dictionary(encoder, limit);
	bits = encoder->bucket_bits;
	for (int i = 0; i < count; i++)
	{
		int64 value = encoder->ints[i];
		uint32 bucket = ((uint64) value * HASH_MULTIPLIER) >> (64 - bits);
		int found;

		while ((found = encoder->buckets[bucket]) != 0 && encoder->distinct_ints[found - 1] != value)
			bucket = (bucket + 1) & ((1 << bits) - 1);
		if (found == 0)
		{
			if (entries == limit || (entries == PROBE_DISTINCT && i < PROBE_ROWS))
				return 0;
			encoder->distinct_ints[entries++] = value;
			encoder->buckets[bucket] = (uint16) entries;
			found = entries;
		}
		encoder->codes[i] = found - 1;
	}
	return entries;
}

static inline Fingerprint
fingerprint_of(Value value)
{
	const uint8 *data = (const uint8 *) value.data;
	uint32 head;
	uint32 tail;

	if (data == NULL)
		return (Fingerprint){(uint64) value.n, 0, -1};
	if (value.n >= 8)
		return (Fingerprint){load_word(data), load_word(data + value.n - 8), value.n};
	if (value.n >= 4)
	{
		memcpy(&head, data, sizeof(head));
		memcpy(&tail, data + value.n - 4, sizeof(tail));
		return (Fingerprint){head, tail, value.n};
	}
	if (value.n > 0)
		return (Fingerprint){data[0] | data[value.n / 2] << 8, data[value.n - 1], value.n};
	return (Fingerprint){0, 0, 0};
}

static inline uint64
hash_value(Value value, Fingerprint print)
{
	uint64 hash = (print.head + (uint64) print.len) * HASH_MULTIPLIER;

	for (int64 at = 8; at < print.len - 8; at += 8)
		hash = (hash ^ hash >> 32 ^ load_word(value.data + at)) * HASH_MULTIPLIER;
	return (hash ^ hash >> 32 ^ print.tail) * HASH_MULTIPLIER;
}

static inline bool
is_entry(const VectorEncoder *encoder, int code, Value value, Fingerprint print)
{
	const Fingerprint *entry = &encoder->fingerprints[code];

	return ((entry->head ^ print.head) | (entry->tail ^ print.tail) | (uint64) (entry->len ^ print.len)) == 0 &&
		   (print.len <= 16 || memcmp(encoder->distinct[code].data, value.data, print.len) == 0);
}

/* As intern_ints(); it also adds up about how many bytes the repeats hold. */
static int
intern_values(VectorEncoder *encoder, const Value *values, int count, int64 *repeated_bytes)
{
	int entries = 0;
	int64 repeated = 0;
	int bits;

	clear_dictionary(encoder, count);
	bits = encoder->bucket_bits;
	for (int i = 0; i < count; i++)
	{
		Fingerprint print = fingerprint_of(values[i]);
		uint32 bucket = hash_value(values[i], print) >> (64 - bits);
		int found;

		while ((found = encoder->buckets[bucket]) != 0 && !is_entry(encoder, found - 1, values[i], print))
			bucket = (bucket + 1) & ((1 << bits) - 1);
		if (found == 0)
		{
			if (entries == PROBE_DISTINCT && i < PROBE_ROWS)
				return 0;
			encoder->distinct[entries] = values[i];
			encoder->fingerprints[entries++] = print;
			encoder->buckets[bucket] = (uint16) entries;
			found = entries;
		}
		else
			repeated += print.len + 2;
		encoder->codes[i] = found - 1;
	}
	*repeated_bytes = repeated;
	return entries;
}

static void
write_codes(VectorEncoder *encoder, int count, int entries)
{
	encoder->layout |= LAYOUT_DICTIONARY;
	put_varint(encoder->out, entries);
	ints_write_between(encoder->out, encoder->codes, count, 0, entries - 1);
}

static int
width_of(const int64 *ints, int count, int64 min, int64 max)
{
	Packed packed;

	packed_fit(&packed, ints, count, min, max);
	return packed.width;
}

/* Replaces floats with decimals, and updates the range, if that saves bytes. */
static void
write_decimals(VectorEncoder *encoder, int count, bool single, int64 *min, int64 *max)
{
	int exponent = decimals_choose_exponent(encoder->ints, count, single);
	int64 *numbers = encoder->distinct_ints;
	int start = encoder->out->len;
	int64 low;
	int64 high;

	if (exponent < 0)
		return;
	decimals_split(encoder->ints, count, single, exponent, numbers, encoder->codes);
	ints_range(numbers, count, &low, &high);
	put_varint(encoder->out, exponent);
	ints_write(encoder->out, encoder->codes, count);
	if (8 * (encoder->out->len - start) + count * width_of(numbers, count, low, high) >=
		count * width_of(encoder->ints, count, *min, *max))
	{
		encoder->out->len = start;
		return;
	}
	encoder->layout |= single ? LAYOUT_FLOAT4 : LAYOUT_FLOAT8;
	memcpy(encoder->ints, numbers, count * sizeof(int64));
	*min = low;
	*max = high;
}

/* The most entries at which a dictionary saves a third of the bits. */
static int
dictionary_limit(int count, int width)
{
	int limit = 0;

	for (int bits = 1; bits < width * 2 / 3 && 1 << (bits - 1) < count; bits++)
		limit = Max(limit, Min(1 << bits, (count * width * 2 / 3 - count * bits) / width));
	return limit;
}

static void
write_int_stages(VectorEncoder *encoder, int count, ValueHint hint, int64 min, int64 max)
{
	int width;
	int limit;
	int entries;

	if (hint != HINT_NONE && min != max && count >= MIN_DECIMALS)
		write_decimals(encoder, count, hint == HINT_FLOAT4, &min, &max);
	width = width_of(encoder->ints, count, min, max);
	count = write_runs(encoder, encoder->ints, count, width);
	limit = dictionary_limit(count, width);
	entries = limit > 1 ? intern_ints(encoder, count, limit) : 0;
	if (entries == 0)
	{
		ints_write_between(encoder->out, encoder->ints, count, min, max);
		return;
	}
	write_codes(encoder, count, entries);
	ints_write_between(encoder->out, encoder->distinct_ints, entries, min, max);
}

static void
write_ints(VectorEncoder *encoder, const int64 *ints, int count)
{
	if (encoder->plain)
		ints_write_plain(encoder->out, ints, count);
	else
		ints_write(encoder->out, ints, count);
}

/* The last stage of a list that holds both integers and strings. */
static void
write_mixed(VectorEncoder *encoder, const Value *values, int count)
{
	Value *strings = encoder->distinct; /* may be "values" itself */
	int nstrings = 0;
	int nints = 0;

	for (int i = 0; i < count; i++)
	{
		if (values[i].data == NULL)
			encoder->ints[nints++] = values[i].n;
		else
		{
			encoder->rows[nstrings] = (uint16) i;
			strings[nstrings++] = values[i];
		}
	}
	rowset_write(encoder->out, count, encoder->rows, nstrings);
	write_ints(encoder, encoder->ints, nints);
	strings_write(encoder->out, strings, nstrings, encoder->plain);
}

static void
write_value_stages(VectorEncoder *encoder, const Value *values, int count, Bounds *bounds)
{
	int64 repeated_bytes = 0;
	int entries = encoder->plain ? 0 : intern_values(encoder, values, count, &repeated_bytes);

	if (entries > 0 && repeated_bytes * 8 > (int64) count * packed_width(entries - 1))
	{
		count = write_runs(encoder, encoder->codes, count, packed_width(entries - 1));

		/* Codes are given out in order, so as many items as entries need none. */
		if (count > entries)
			write_codes(encoder, count, entries);
		values = encoder->distinct;
		count = entries;
	}
	if (encoder->layout & LAYOUT_INTS)
	{
		write_mixed(encoder, values, count);
		return;
	}
	measure_strings(values, count, bounds);
	strings_write(encoder->out, values, count, encoder->plain);
}

static void
write_present(VectorEncoder *encoder, const Value *values, int count, ValueHint hint, Bounds *bounds)
{
	int nints = 0;

	for (int i = 0; i < count; i++)
	{
		encoder->ints[i] = values[i].n;
		nints += values[i].data == NULL;
	}
	encoder->layout |= (nints > 0 ? LAYOUT_INTS : 0) | (nints < count ? LAYOUT_STRINGS : 0);
	if (nints < count)
	{
		write_value_stages(encoder, values, count, bounds);
		return;
	}
	bounds_add_up(encoder->ints, count, bounds);
	ints_range(encoder->ints, count, &bounds->min, &bounds->max);
	if (encoder->plain)
		write_ints(encoder, encoder->ints, count);
	else
		write_int_stages(encoder, count, hint, bounds->min, bounds->max);
}

void
vector_encode(VectorEncoder *encoder, const Value *values, const bool *nulls, int count, ValueHint hint, bool plain,
			  StringInfo out, Bounds *bounds)
{
	Bounds found = {.kind = BOUNDS_NONE};
	int start = out->len;

	Assert(count >= 1 && count <= VECTOR_MAX_ROWS);
	encoder->out = out;
	encoder->layout = 0;
	encoder->plain = plain;
	put_varint(out, 0);
	values = write_nulls(encoder, values, nulls, &count);
	if (count > 0)
		write_present(encoder, values, count, hint, &found);
	out->data[start] = (char) encoder->layout;
	found.present = count;
	if (bounds != NULL)
		*bounds = found;
}
