/*
 * codec_numeric.c
 *		Numerics as scaled integers, as bytes, and as bytes that sort.
 *
 * PostgreSQL keeps the layout of a numeric to itself, but pg_upgrade depends on
 * it, so it does not change.  Reading it here saves a trip through text.
 */
#include "postgres.h"

#include "fdw/codec_internal.h"

#define BASE 10000
#define BASE_DIGITS 4

/* The first word of a numeric; the long form has the weight in a second one. */
#define HEAD_KIND 0xC000
#define HEAD_NEGATIVE 0x4000
#define HEAD_SHORT 0x8000
#define HEAD_SPECIAL 0xC000
#define HEAD_NAN 0xC000
#define HEAD_PLUS_INFINITY 0xD000
#define HEAD_MINUS_INFINITY 0xF000
#define LONG_MAX_SCALE 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX_SCALE 0x3F
#define SHORT_WEIGHT_SIGN 0x40
#define SHORT_WEIGHT_MASK 0x3F

#define MAX_SCALED_SCALE ((1 << NUMERIC_SCALE_BITS) - 1)
#define SCALED_LIMIT (UINT64CONST(1) << (63 - NUMERIC_SCALE_BITS))

/* Stored, and in sort order. */
typedef enum NumberClass
{
	NUMBER_MINUS_INFINITY = 1,
	NUMBER_NEGATIVE,
	NUMBER_ZERO,
	NUMBER_POSITIVE,
	NUMBER_PLUS_INFINITY,
	NUMBER_NAN
} NumberClass;

/* digits[0] counts BASE^weight.  Neither the first digit nor the last is zero. */
typedef struct Number
{
	NumberClass class;
	int scale;
	int weight;
	int ndigits;
	const int16 *digits;
} Number;

static const uint32 powers_of_ten[] = {1, 10, 100, 1000};

static inline bool
has_digits(NumberClass class)
{
	return class == NUMBER_NEGATIVE || class == NUMBER_POSITIVE;
}

static inline Number
number_read(Numeric numeric)
{
	const uint16 *words = (const uint16 *) VARDATA(numeric);
	uint16 head = words[0];
	bool is_short = (head & HEAD_KIND) == HEAD_SHORT;
	int header_words = is_short ? 1 : 2;
	Number number = {0};

	if ((head & HEAD_KIND) == HEAD_SPECIAL)
	{
		number.class = NUMBER_NAN;
		if (head == HEAD_PLUS_INFINITY || head == HEAD_MINUS_INFINITY)
			number.class = head == HEAD_PLUS_INFINITY ? NUMBER_PLUS_INFINITY : NUMBER_MINUS_INFINITY;
		return number;
	}
	number.scale = is_short ? (head >> SHORT_SCALE_SHIFT) & SHORT_MAX_SCALE : head & LONG_MAX_SCALE;
	number.weight = is_short ? (head & SHORT_WEIGHT_MASK) - (head & SHORT_WEIGHT_SIGN) : (int16) words[1];
	number.digits = (const int16 *) words + header_words;
	number.ndigits = (int) ((VARSIZE(numeric) - VARHDRSZ) / sizeof(int16)) - header_words;
	number.class = (head & (is_short ? SHORT_NEGATIVE : HEAD_NEGATIVE)) ? NUMBER_NEGATIVE : NUMBER_POSITIVE;
	if (number.ndigits == 0)
		number.class = NUMBER_ZERO;
	return number;
}

/* The same bytes as PostgreSQL would make. */
static inline Numeric
number_write(const Number *number)
{
	bool negative = number->class == NUMBER_NEGATIVE;
	uint16 head[2];
	int header_words = 1;
	size_t size;
	char *result;

	if (number->class == NUMBER_NAN)
		head[0] = HEAD_NAN;
	else if (number->class == NUMBER_PLUS_INFINITY || number->class == NUMBER_MINUS_INFINITY)
		head[0] = number->class == NUMBER_PLUS_INFINITY ? HEAD_PLUS_INFINITY : HEAD_MINUS_INFINITY;
	else if (number->scale <= SHORT_MAX_SCALE && number->weight <= SHORT_WEIGHT_MASK &&
			 number->weight >= -SHORT_WEIGHT_SIGN)
		head[0] = HEAD_SHORT | (negative ? SHORT_NEGATIVE : 0) | (number->scale << SHORT_SCALE_SHIFT) |
				  (number->weight & (SHORT_WEIGHT_SIGN | SHORT_WEIGHT_MASK));
	else
	{
		head[0] = (negative ? HEAD_NEGATIVE : 0) | number->scale;
		head[header_words++] = (uint16) number->weight;
	}
	size = VARHDRSZ + (header_words + number->ndigits) * sizeof(int16);
	result = palloc(size);
	SET_VARSIZE(result, size);
	for (int i = 0; i < header_words; i++)
		((uint16 *) VARDATA(result))[i] = head[i];
	for (int i = 0; i < number->ndigits; i++)
		((int16 *) VARDATA(result))[header_words + i] = number->digits[i];
	return (Numeric) result;
}

bool
numeric_to_scaled(Numeric numeric, int64 *scaled)
{
	Number number = number_read(numeric);
	int whole = number.ndigits ? number.weight + 1 + number.scale / BASE_DIGITS : 0;
	int rest = number.scale % BASE_DIGITS;
	uint64 digits = 0;

	if ((!has_digits(number.class) && number.class != NUMBER_ZERO) || number.scale > MAX_SCALED_SCALE)
		return false;
	for (int i = 0; i < whole; i++)
	{
		if (digits > SCALED_LIMIT / BASE)
			return false;
		digits = digits * BASE + (i < number.ndigits ? number.digits[i] : 0);
	}
	if (rest > 0)
	{
		if (digits > SCALED_LIMIT / powers_of_ten[rest])
			return false;
		digits *= powers_of_ten[rest];
		if (whole >= 0 && whole < number.ndigits)
			digits += (uint32) number.digits[whole] / powers_of_ten[BASE_DIGITS - rest];
	}
	if (digits >= SCALED_LIMIT)
		return false;
	if (number.class == NUMBER_NEGATIVE)
		digits = 0 - digits;
	*scaled = (int64) (digits << NUMERIC_SCALE_BITS) + number.scale;
	return true;
}

Numeric
numeric_from_scaled(int64 scaled)
{
	int64 digits = scaled >> NUMERIC_SCALE_BITS;
	uint64 left = digits < 0 ? -digits : digits;
	Number number = {.class = NUMBER_ZERO, .scale = (int) (scaled & MAX_SCALED_SCALE)};
	int rest = number.scale % BASE_DIGITS;
	int16 room[8];
	int first = lengthof(room);
	int end = lengthof(room);

	if (digits == 0)
		return number_write(&number);
	if (rest > 0)
	{
		room[--first] = (int16) (left % powers_of_ten[rest] * powers_of_ten[BASE_DIGITS - rest]);
		left /= powers_of_ten[rest];
	}
	for (; left > 0; left /= BASE)
		room[--first] = (int16) (left % BASE);
	number.class = digits < 0 ? NUMBER_NEGATIVE : NUMBER_POSITIVE;
	number.weight = end - first - 1 - (number.scale + BASE_DIGITS - 1) / BASE_DIGITS;
	while (end > first && room[end - 1] == 0)
		end--;
	number.digits = room + first;
	number.ndigits = end - first;
	return number_write(&number);
}

/*
 * The class, then the weight and each digit as two bytes.  In a negative number
 * these are inverted and end in 0xFF, so that a longer one sorts first.
 */
static void
number_put(StringInfo out, const Number *number)
{
	uint8 flip = number->class == NUMBER_NEGATIVE ? 0xFF : 0;
	int weight = number->weight - PG_INT16_MIN;

	appendStringInfoCharMacro(out, (char) number->class);
	if (!has_digits(number->class))
		return;
	appendStringInfoCharMacro(out, (char) ((weight >> 8) ^ flip));
	appendStringInfoCharMacro(out, (char) (weight ^ flip));
	for (int i = 0; i < number->ndigits; i++)
	{
		appendStringInfoCharMacro(out, (char) ((number->digits[i] / 100 + 1) ^ flip));
		appendStringInfoCharMacro(out, (char) ((number->digits[i] % 100 + 1) ^ flip));
	}
	if (flip)
		appendStringInfoCharMacro(out, (char) flip);
}

static bool
number_get(Bytes b, Number *number)
{
	const uint8 *bytes = (const uint8 *) b.data;
	uint8 flip;
	size_t end;
	int16 *digits;

	if (b.len == 0 || bytes[0] < NUMBER_MINUS_INFINITY || bytes[0] > NUMBER_NAN)
		return false;
	*number = (Number){.class = bytes[0]};
	if (!has_digits(number->class))
		return b.len == 1;
	flip = number->class == NUMBER_NEGATIVE ? 0xFF : 0;
	end = b.len - (flip != 0);
	if (end < 5 || end % 2 == 0 || (flip && bytes[end] != flip))
		return false;
	number->weight = ((bytes[1] ^ flip) << 8 | (bytes[2] ^ flip)) + PG_INT16_MIN;
	number->digits = digits = palloc(end);
	for (size_t at = 3; at < end; at += 2)
	{
		uint8 high = (bytes[at] ^ flip) - 1;
		uint8 low = (bytes[at + 1] ^ flip) - 1;

		if (high > 99 || low > 99)
			return false;
		digits[number->ndigits++] = (int16) (high * 100 + low);
	}
	return digits[0] != 0 && digits[number->ndigits - 1] != 0;
}

static int
least_scale(const Number *number)
{
	int scale = (number->ndigits - 1 - number->weight) * BASE_DIGITS;

	if (number->ndigits == 0 || scale <= 0)
		return 0;
	for (int last = number->digits[number->ndigits - 1]; last % 10 == 0; last /= 10)
		scale--;
	return scale;
}

void
numeric_put_key(StringInfo out, Numeric numeric)
{
	Number number = number_read(numeric);

	number_put(out, &number);
}

/* A split point or a constant may have more digits than the column's scale. */
bool
numeric_get_key(Bytes b, int scale, Datum *datum)
{
	Number number;

	if (!number_get(b, &number))
		return false;
	number.scale = Max(scale, least_scale(&number));
	if (number.scale > LONG_MAX_SCALE)
		return false;
	*datum = NumericGetDatum(number_write(&number));
	return true;
}

void
numeric_put(StringInfo out, Numeric numeric)
{
	Number number = number_read(numeric);

	put_varint(out, number.scale);
	number_put(out, &number);
}

bool
numeric_get(Bytes b, Datum *datum)
{
	ByteReader in = reader_of(b);
	uint64 scale = get_varint(&in);

	return scale <= LONG_MAX_SCALE && numeric_get_key(get_raw(&in, reader_left(&in)), (int) scale, datum);
}

int
numeric_typmod_scale(int32 typmod)
{
	/* Eleven bits with a sign; a negative scale rounds, and shows as 0. */
	int scale = (((typmod - VARHDRSZ) & 0x7FF) ^ 0x400) - 0x400;

	return typmod < VARHDRSZ ? -1 : Max(scale, 0);
}
