/*
 * rowkey_test.c
 *		Encoded keys sort as their parts do, and decode to those parts.
 */
#include "postgres.h"

#include "storage/rowkey.h"
#include "test/unit/unit.h"

#define MOST_PARTS 4
#define MOST_BYTES 5

typedef struct Key
{
	Value parts[MOST_PARTS];
	bool nulls[MOST_PARTS];
	char bytes[MOST_PARTS][MOST_BYTES];
	StringInfoData encoded;
} Key;

static Column columns[MOST_PARTS];
static Schema schema = {.columns = columns};
static Key left;
static Key right;

static void
draw_schema(int salt_buckets)
{
	static const int widths[] = {0, 0, 0, 1, 2, 4, 8};

	schema.nkeys = 1 + unit_below(MOST_PARTS);
	schema.salt_buckets = salt_buckets;
	for (int i = 0; i < schema.nkeys; i++)
		columns[i] = (Column){.key_width = widths[unit_below(lengthof(widths))],
							  .descending = unit_below(2),
							  .nullable = unit_below(4) == 0,
							  .salted = i == 0};
}

/* Few values, at the edges, so that parts often tie or differ in one place. */
static void
draw_part(Key *key, int i)
{
	static const char bytes[] = {0, 1, 2, 'a', (char) 0xfd, (char) 0xfe, (char) 0xff};
	int width = columns[i].key_width;
	int length = unit_below(MOST_BYTES + 1);

	key->nulls[i] = columns[i].nullable && unit_below(4) == 0;
	for (int at = 0; at < length; at++)
		key->bytes[i][at] = bytes[unit_below(lengthof(bytes))];
	key->parts[i] = value_of_bytes(key->bytes[i], length);
	if (width > 0)
	{
		int64 high = PG_INT64_MAX >> (64 - 8 * width);
		int64 choices[] = {-high - 1, -1, 0, 1, high, (int64) unit_random() >> (64 - 8 * width)};

		key->parts[i] = value_of_int(choices[unit_below(lengthof(choices))]);
	}
}

/* The two keys share their first "shared" parts. */
static void
draw_keys(int shared)
{
	for (int i = 0; i < schema.nkeys; i++)
	{
		draw_part(&left, i);
		draw_part(&right, i);
		right.parts[i] = i < shared ? left.parts[i] : right.parts[i];
		right.nulls[i] = i < shared ? left.nulls[i] : right.nulls[i];
	}
	rowkey_encode(&left.encoded, &schema, left.parts, left.nulls);
	rowkey_encode(&right.encoded, &schema, right.parts, right.nulls);
}

static Bytes
encoded(const Key *key)
{
	return bytes_of(key->encoded.data, key->encoded.len);
}

static int
sign(int n)
{
	return (n > 0) - (n < 0);
}

static int
compare_part(int i)
{
	Value a = left.parts[i];
	Value b = right.parts[i];

	if (left.nulls[i] || right.nulls[i])
		return left.nulls[i] - right.nulls[i];
	if (a.data == NULL)
		return (a.n > b.n) - (a.n < b.n);
	return sign(bytes_compare(bytes_of(a.data, a.n), bytes_of(b.data, b.n)));
}

static void
keys_sort_as_their_parts(void)
{
	for (int round = 0; round < unit_rounds(100000); round++)
	{
		int order = 0;

		draw_schema(0);
		draw_keys(unit_below(schema.nkeys));
		for (int i = 0; i < schema.nkeys && order == 0; i++)
			order = columns[i].descending ? -compare_part(i) : compare_part(i);
		CHECK(sign(bytes_compare(encoded(&left), encoded(&right))) == order);
	}
}

static void
keys_round_trip(void)
{
	for (int round = 0; round < unit_rounds(50000); round++)
	{
		Value parts[MOST_PARTS];
		bool nulls[MOST_PARTS];
		char scratch[MOST_PARTS * (2 * MOST_BYTES + 2) + 1];

		draw_schema(unit_below(2) * MAX_SALT_BUCKETS);
		draw_keys(0);
		CHECK(rowkey_decode(&schema, encoded(&left), parts, nulls, scratch) == schema.nkeys);
		for (int i = 0; i < schema.nkeys; i++)
			CHECK(nulls[i] == left.nulls[i] && (nulls[i] || value_equal(parts[i], left.parts[i])));
	}
}

static bool
lies_under(Bytes key, Bytes prefix)
{
	StringInfoData stop;

	initStringInfo(&stop);
	put_raw(&stop, prefix);
	rowkey_successor(&stop);
	return bytes_compare(key, prefix) >= 0 && (stop.len == 0 || bytes_compare(key, bytes_of(stop.data, stop.len)) < 0);
}

static void
a_prefix_ranges_over_the_keys_that_share_it(void)
{
	for (int round = 0; round < unit_rounds(20000); round++)
	{
		int nparts;
		bool shared = true;

		draw_schema(unit_below(2) * 3);
		draw_keys(unit_below(schema.nkeys + 1));
		nparts = 1 + unit_below(schema.nkeys);
		for (int i = 0; i < nparts; i++)
			shared &= compare_part(i) == 0;
		CHECK(lies_under(encoded(&right),
						 bytes_of(left.encoded.data, rowkey_prefix_length(&schema, encoded(&left), nparts))) == shared);
	}
}

static void
the_start_of_a_string_ranges_over_the_strings_that_have_it(void)
{
	for (int round = 0; round < unit_rounds(20000); round++)
	{
		Bytes start;

		draw_schema(0);
		columns[0].key_width = 0;
		draw_keys(0);
		start = bytes_of(left.bytes[0], Min(left.parts[0].n, unit_below(3)));
		left.encoded.len = 0;
		rowkey_append_prefix(&left.encoded, &columns[0], start);
		CHECK(lies_under(encoded(&right), encoded(&left)) ==
			  (!right.nulls[0] && right.parts[0].n >= (int64) start.len &&
			   memcmp(right.bytes[0], start.data, start.len) == 0));
	}
}

/* What decodes must be the one encoding of those parts. */
static void
damaged_keys_are_refused_or_canonical(void)
{
	for (int round = 0; round < unit_rounds(50000); round++)
	{
		char scratch[MOST_PARTS * (2 * MOST_BYTES + 2)];

		draw_schema(0);
		draw_keys(0);
		left.encoded.data[unit_below(left.encoded.len)] = (char) (unit_below(6) - 3);
		left.encoded.len -= unit_below(2);
		if (rowkey_decode(&schema, encoded(&left), right.parts, right.nulls, scratch) != schema.nkeys)
			continue;
		rowkey_encode(&right.encoded, &schema, right.parts, right.nulls);
		CHECK(bytes_equal(encoded(&left), encoded(&right)));
	}
}

static void
key_bytes_are_pinned(void)
{
	Value parts[] = {value_of_bytes("a\0\1", 3), value_of_int(-2), value_of_bytes("b", 1), value_of_int(0)};
	bool nulls[] = {false, false, false, true};

	columns[0] = (Column){.salted = true};
	columns[1] = (Column){.key_width = 2, .salted = true};
	columns[2] = (Column){.descending = true, .nullable = true};
	columns[3] = (Column){.key_width = 4, .nullable = true};
	schema.nkeys = 4;
	schema.salt_buckets = MAX_SALT_BUCKETS;
	rowkey_encode(&left.encoded, &schema, parts, nulls);
	CHECK_HEX(encoded(&left), "20 610101010200 7ffe ff9dff 01");
}

int
main(void)
{
	initStringInfo(&left.encoded);
	initStringInfo(&right.encoded);
	RUN(keys_sort_as_their_parts);
	RUN(keys_round_trip);
	RUN(a_prefix_ranges_over_the_keys_that_share_it);
	RUN(the_start_of_a_string_ranges_over_the_strings_that_have_it);
	RUN(damaged_keys_are_refused_or_canonical);
	RUN(key_bytes_are_pinned);
	return unit_finish();
}
