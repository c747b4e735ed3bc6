/*
 * vector_test.c
 *		Vectors read back as they were written, keep their bytes, and survive damage.
 */
#include "postgres.h"

#include <math.h>

#include "storage/vector_layout.h"
#include "test/unit/unit.h"

#define MAX_STRING_BYTES 100

typedef struct Input
{
	int count;
	ValueHint hint;
	bool plain;
	Value values[VECTOR_MAX_ROWS];
	bool nulls[VECTOR_MAX_ROWS];
	char text[VECTOR_MAX_ROWS][MAX_STRING_BYTES];
} Input;

static Input input;
static VectorEncoder *encoder;
static VectorBuffer *buffer;
static StringInfoData encoded;
static Bounds bounds;

static void
start_input(int count)
{
	input.count = count;
	input.hint = HINT_NONE;
	input.plain = false;
	memset(input.nulls, false, count);
}

static void set_text(int row, const char *format, ...) pg_attribute_printf(2, 3);

static void
set_text(int row, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	input.values[row] = value_of_bytes(input.text[row], vsnprintf(input.text[row], MAX_STRING_BYTES, format, args));
	va_end(args);
}

static Bytes
encode(void)
{
	resetStringInfo(&encoded);
	vector_encode(encoder, input.values, input.nulls, input.count, input.hint, input.plain, &encoded, &bounds);
	return bytes_of(encoded.data, encoded.len);
}

/* With exactly the padding that decoders are promised, so that ASan sees any read past it. */
static char *
padded_copy(Bytes bytes)
{
	char *copy = palloc(bytes.len + VECTOR_PADDING);

	memcpy(copy, bytes.data, bytes.len);
	memset(copy + bytes.len, unit_below(256), VECTOR_PADDING);
	return copy;
}

static uint64
random_bits(int bits)
{
	return bits == 0 ? 0 : unit_random() >> (64 - bits);
}

static void
make_ints(int first, int stop)
{
	uint64 base = unit_below(8) == 0 ? (uint64) PG_INT64_MIN : (uint64) unzigzag(random_bits(unit_below(65)));
	uint64 step = unit_below(2) ? 1 : random_bits(unit_below(20));
	uint64 slope = unit_below(2) ? 0 : (uint64) unzigzag(random_bits(unit_below(40)));
	int bits = unit_below(2) ? unit_below(4) : unit_below(65);
	int outliers = unit_below(2) ? 0 : 1 + unit_below(8);

	for (int i = first; i < stop; i++)
	{
		uint64 value = base + step * (slope * i + random_bits(bits));

		input.values[i] = value_of_int((int64) (unit_below(100) < outliers ? unit_random() : value));
	}
}

static void
make_floats(int first, int stop)
{
	static const double odd[] = {NAN, INFINITY, -INFINITY, -0.0, 5e-324, 1e300, 0.1 + 0.2, M_PI};
	double scale = pow(10, unit_below(7));
	int bits = unit_below(30);
	int oddities = unit_below(2) ? 0 : unit_below(20);

	input.hint = unit_below(2) ? HINT_FLOAT4 : HINT_FLOAT8;
	for (int i = first; i < stop; i++)
	{
		double x =
			unit_below(100) < oddities ? odd[unit_below(lengthof(odd))] : (double) unzigzag(random_bits(bits)) / scale;

		input.values[i] = value_of_int(input.hint == HINT_FLOAT4 ? float4_to_ordered((float) x) : float8_to_ordered(x));
	}
}

static void
make_numbered_strings(int first, int stop)
{
	static const char *const prefixes[] = {"",	   "0",	 "13",
										   "user", "k9", "a prefix that leaves little room, being as long as it is"};
	const char *prefix = prefixes[unit_below(lengthof(prefixes))];
	int digits = unit_below(2) ? 0 : unit_below(22);
	int bits = unit_below(65);

	for (int i = first; i < stop; i++)
		set_text(i, "%s%0*llu", prefix, digits, (unsigned long long) random_bits(bits));
}

static void
make_strings(int first, int stop)
{
	int longest = unit_below(2) ? unit_below(20) : unit_below(MAX_STRING_BYTES);
	int shortest = unit_below(longest + 1);
	int head = unit_below(shortest + 1);
	int letters = unit_below(2) ? 2 : 256;

	for (int i = first; i < stop; i++)
	{
		int len = shortest + unit_below(longest - shortest + 1);

		memset(input.text[i], 'x', len);
		for (int at = head; at < Min(len, head + 8); at++)
			input.text[i][at] = (char) unit_below(letters);
		input.values[i] = value_of_bytes(input.text[i], len);
	}
}

static void
make_input(void)
{
	static void (*const makers[])(int, int) = {make_ints, make_ints, make_floats, make_numbered_strings, make_strings};
	static const int sizes[] = {3, 40, 300, 300, 300, 600, VECTOR_MAX_ROWS};
	static const int null_shares[] = {0, 0, 0, 0, 1, 50, 99, 100};
	int size = sizes[unit_below(lengthof(sizes))];
	int null_share = null_shares[unit_below(lengthof(null_shares))];
	int distinct = unit_below(2) ? VECTOR_MAX_ROWS : 1 + unit_below(1 + unit_below(300));
	int run = unit_below(3) ? 1 : 1 + unit_below(100);

	start_input(unit_below(8) ? 1 + unit_below(size) : size);
	input.plain = unit_below(10) == 0;
	input.hint = unit_below(10) ? HINT_NONE : HINT_FLOAT4 + unit_below(2);
	makers[unit_below(lengthof(makers))](0, input.count);
	for (int stretches = unit_below(4) ? 0 : 3; stretches > 0; stretches--)
	{
		int first = unit_below(input.count);

		makers[unit_below(lengthof(makers))](first, first + unit_below(input.count - first));
	}
	for (int i = 0; i < input.count; i++)
	{
		if (i > 0 && unit_below(run) > 0)
			input.values[i] = input.values[i - 1];
		else if (i >= distinct)
			input.values[i] = input.values[unit_below(distinct)];
		input.nulls[i] = unit_below(100) < null_share;
	}
}

static void
check_bounds(void)
{
	Bounds wanted = {.min = PG_INT64_MAX, .max = PG_INT64_MIN};
	uint32 tags = 0;
	int strings = 0;
	int128 sum = 0;

	for (int i = 0; i < input.count; i++)
	{
		Value value = input.values[i];
		int64 n = value.data != NULL ? bytes_bound(bytes_of(value.data, value.n)) : value.n;

		if (input.nulls[i])
			continue;
		wanted.present++;
		strings += value.data != NULL;
		wanted.min = Min(wanted.min, n);
		wanted.max = Max(wanted.max, n);
		tags |= 1U << (n & ((1 << BOUNDS_TAG_BITS) - 1));
		sum += n;
	}
	if (wanted.present > 0 && (strings == 0 || strings == wanted.present))
		wanted.kind = strings == 0 ? BOUNDS_INT : BOUNDS_BYTES;
	CHECK(bounds.kind == wanted.kind && bounds.present == wanted.present);
	CHECK(bounds.kind == BOUNDS_NONE || (bounds.min == wanted.min && bounds.max == wanted.max));
	CHECK(bounds.has_sum == (bounds.kind == BOUNDS_INT && sum == (int64) sum));
	CHECK(!bounds.has_sum || bounds.sum == sum);
	CHECK(bounds.same_tag == (bounds.kind == BOUNDS_INT && (tags & (tags - 1)) == 0));
}

static void
check_round_trip(Bytes bytes)
{
	char *copy = padded_copy(bytes);
	VectorReader reader;
	Vector vector;

	CHECK(vector_open(&reader, bytes_of(copy, bytes.len), input.count));
	CHECK(vector_decode(&reader, buffer, &vector));
	for (int i = 0; i < input.count; i++)
	{
		ValueScratch scratch;
		Value value;
		bool isnull;

		CHECK(vector_read(&reader, i, &value, &isnull, &scratch));
		CHECK(isnull == input.nulls[i] && (isnull || value_equal(value, input.values[i])));
		CHECK(vector_get(&vector, i, &value) == !isnull && (isnull || value_equal(value, input.values[i])));
		CHECK(vector.ints != NULL ? !isnull || vector.ints[i] == 0 : vector.codes[i] < vector.nvalues);
	}
	pfree(copy);
}

static void
random_vectors_round_trip(void)
{
	int stages = 0;

	for (int round = unit_rounds(4000); round > 0; round--)
	{
		make_input();
		check_round_trip(encode());
		check_bounds();
		stages |= encoded.data[0];
	}
	CHECK(stages == LAYOUT_ALL);
}

/* Reads the value's ends, where ASan would see that it lies outside its memory. */
static void
touch(Value value)
{
	static volatile char sink;

	CHECK(value.data == NULL || value.n >= 0);
	if (value.data != NULL && value.n > 0)
		sink = (char) (sink ^ value.data[0] ^ value.data[value.n - 1]);
}

static void
read_damaged(Bytes bytes, int count)
{
	VectorReader reader;
	ValueScratch scratch;
	Vector vector;
	Value value;
	bool isnull;
	bool decoded;

	if (!vector_open(&reader, bytes, count))
		return;
	decoded = vector_decode(&reader, buffer, &vector);
	for (int i = 0; i < count; i += 1 + count / 64)
	{
		if (vector_read(&reader, i, &value, &isnull, &scratch) && !isnull)
			touch(value);
		if (decoded && vector_get(&vector, i, &value))
			touch(value);
	}
}

static void
damage_is_survived(void)
{
	for (int round = unit_rounds(1000); round > 0; round--)
	{
		VectorReader reader;
		Bytes bytes;

		make_input();
		bytes = encode();
		CHECK(!vector_open(&reader, bytes_of(bytes.data, unit_below((int) bytes.len)), input.count));
		for (int attempt = 0; attempt < 20; attempt++)
		{
			char *copy = padded_copy(bytes);

			for (int flips = 1 + unit_below(3); flips > 0; flips--)
			{
				int at = unit_below(1 + unit_below((int) bytes.len));

				copy[at] = (char) (copy[at] ^ (unit_below(2) ? 1 << unit_below(8) : unit_below(256)));
			}
			read_damaged(bytes_of(copy, bytes.len), input.count + (unit_below(8) ? 0 : unit_below(3) - 1));
			pfree(copy);
		}
	}
}

static void
floats_keep_their_order(void)
{
	static const double rising[] = {-INFINITY, -1e30, -1, -1e-40, -0.0, 0, 1e-40, 0.5, 1e30, INFINITY, NAN};

	for (size_t i = 1; i < lengthof(rising); i++)
	{
		double lower = rising[i - 1];

		CHECK(float8_to_ordered(lower) < float8_to_ordered(rising[i]));
		CHECK(float4_to_ordered((float) lower) < float4_to_ordered((float) rising[i]));
		CHECK(float8_from_ordered(float8_to_ordered(lower)) == lower);
		CHECK(float4_from_ordered(float4_to_ordered((float) lower)) == (float) lower);
	}
	CHECK(float8_to_ordered(-NAN) == float8_to_ordered(NAN) && isnan(float8_from_ordered(float8_to_ordered(NAN))));
	CHECK(float4_to_ordered(-NAN) == float4_to_ordered(NAN) && isnan(float4_from_ordered(float4_to_ordered(NAN))));
	CHECK(signbit(float8_from_ordered(float8_to_ordered(-0.0))));
}

static void
string_bounds_keep_their_order(void)
{
	static const char *const rising[] = {"", "\x01", "a", "ab", "abcdefg", "abcdefgh", "abcdefgiz", "b", "\xff"};

	for (size_t i = 1; i < lengthof(rising); i++)
		CHECK(bytes_bound(bytes_of(rising[i - 1], strlen(rising[i - 1]))) <
			  bytes_bound(bytes_of(rising[i], strlen(rising[i]))));
}

#define INTS(rows, expression)                                                                                         \
	start_input(rows);                                                                                                 \
	for (int64 i = 0; i < (rows); i++)                                                                                 \
	input.values[i] = value_of_int(expression)

#define STRINGS(rows, ...)                                                                                             \
	start_input(rows);                                                                                                 \
	for (int i = 0; i < (rows); i++)                                                                                   \
	set_text(i, __VA_ARGS__)

#define PIN(hex) (check_round_trip(encode()), CHECK_HEX(encode(), hex))

static void
integer_bytes_are_pinned(void)
{
	/* Layout, form, then width, base, step and bits. */
	INTS(1000, 7);
	PIN("20 00 00 0e");
	INTS(4, 100 + i * i % 4 * 20 + i / 2 * 10);
	PIN("20 00 82 c801 0a d8");
	/* A progression: first value and difference. */
	INTS(1000, 5 - 3 * i);
	PIN("20 04 0a 05");
	/* The body, row 9, and the outlier. */
	INTS(16, i == 9 ? 1000000 : i * 7 % 16);
	PIN("20 01 0400705e3c1a08d6b492 0109 0080897a");
	/* Checkpoints 0 and 32000, then deltas of 999 or 1001. */
	INTS(40, 1000 * i + i % 2);
	PIN("20 02 810080fa0102 81ce0f025555555555");
	/* Runs that start at rows 0, 50 and 100. */
	INTS(150, i / 50 * (i / 50));
	PIN("28 03003264 00 03000801");
	/* Three entries, their codes, and the entries. */
	INTS(12, i % 3 == 0 ? 0 : 1000 + i % 3);
	PIN("30 03 000200244992 00 0a0000a4af3e");
	INTS(2, i - 1);
	input.plain = true;
	PIN("20 00 4000 ffffffffffffffff 0000000000000000");
}

static void
float_bytes_are_pinned(void)
{
	/* One decimal place, no corrections, and 205, 206 and so on. */
	INTS(8, float8_to_ordered((double) (205 + i) / 10));
	input.hint = HINT_FLOAT8;
	PIN("24 01 000000 049a0302");
	INTS(8, float4_to_ordered((float) (205 + i) / 10));
	input.hint = HINT_FLOAT4;
	PIN("22 01 000000 049a0302");
}

static void
string_bytes_are_pinned(void)
{
	/* Form, the ends, and the bytes. */
	STRINGS(2, "%s", i ? "bc" : "a");
	PIN("40 00 0081020202 03616263");
	STRINGS(4, "same%c", 'a' + i);
	PIN("40 01 0473616d65 040202 0461626364");
	/* The prefix "k", two digits, and the numbers. */
	STRINGS(4, "k%02d", 9 + i);
	PIN("40 02 016b 02 041202");
	STRINGS(8, "%s", i % 2 ? "no" : "yes");
	PIN("50 02 000100aa 00 0081060202 057965736e6f");
	/* Row 1 is a string; the integers; the strings. */
	INTS(2, 5);
	set_text(1, "a");
	PIN("60 0101 00000a 00 000002 0161");
}

static void
null_bytes_are_pinned(void)
{
	INTS(300, 1);
	memset(input.nulls, true, input.count);
	PIN("01 00");
	input.nulls[258] = false;
	PIN("21 01 0201 000002");
	INTS(100, 1);
	input.nulls[7] = true;
	PIN("21 63 07 000002");
	INTS(16, 1);
	memset(input.nulls, true, 6);
	PIN("21 0a c0ff 000002");
}

int
main(void)
{
	encoder = vector_encoder_create();
	buffer = vector_buffer_create();
	initStringInfo(&encoded);
	RUN(random_vectors_round_trip);
	RUN(damage_is_survived);
	RUN(floats_keep_their_order);
	RUN(string_bounds_keep_their_order);
	RUN(integer_bytes_are_pinned);
	RUN(float_bytes_are_pinned);
	RUN(string_bytes_are_pinned);
	RUN(null_bytes_are_pinned);
	return unit_finish();
}
