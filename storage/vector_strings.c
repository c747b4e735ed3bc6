/*
 * vector_strings.c
 *		A stored list of byte strings, any one of which is cheap to read.
 *
 * Short strings lose the prefix that they share, and tails of nothing but
 * digits are stored as numbers.  Longer strings are left whole, so that readers
 * can point at them; Snappy finds what those have in common.
 */
#include "postgres.h"

#include "storage/vector_strings.h"

/* Stored. */
#define FORM_WHOLE 0
#define FORM_TAILS 1
#define FORM_NUMBERS 2

#define MAX_DIGITS 18

/* What makes it worth building the strings on each read. */
#define MIN_PREFIX_BYTES 4
#define MIN_BUILT_STRINGS 4

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static void
length_range(const Value *values, int count, int64 *shortest, int64 *longest)
{
	*shortest = *longest = values[0].n;
	for (int i = 1; i < count; i++)
	{
		*shortest = Min(*shortest, values[i].n);
		*longest = Max(*longest, values[i].n);
	}
}

static int
shared_prefix(const Value *values, int count, int limit)
{
	for (int i = 1; i < count && limit > 0; i++)
	{
		int same = 0;

		while (same < limit && values[i].data[same] == values[0].data[same])
			same++;
		limit = same;
	}
	return limit;
}

/* False unless every tail is a number that prints back as itself. */
static bool
parse_tails(const Value *values, int count, int prefix, int digits, int64 *numbers)
{
	for (int i = 0; i < count; i++)
	{
		const char *tail = values[i].data + prefix;
		int len = (int) values[i].n - prefix;
		int64 number = 0;

		if (len > digits && tail[0] == '0')
			return false;
		for (int d = 0; d < len; d++)
		{
			if (!is_digit(tail[d]))
				return false;
			number = number * 10 + (tail[d] - '0');
		}
		numbers[i] = number;
	}
	return true;
}

static bool
try_numbers(StringInfo out, const Value *values, int count, int prefix, int shortest, int longest)
{
	int64 numbers[VECTOR_MAX_ROWS];

	/* Numbers of different lengths share leading digits only by chance. */
	while (shortest < longest && prefix > 0 && is_digit(values[0].data[prefix - 1]))
		prefix--;
	if (prefix == shortest || longest - prefix > MAX_DIGITS ||
		!parse_tails(values, count, prefix, shortest - prefix, numbers))
		return false;
	put_varint(out, FORM_NUMBERS);
	put_bytes(out, bytes_of(values[0].data, prefix));
	put_varint(out, shortest - prefix);
	ints_write(out, numbers, count);
	return true;
}

static void
write_tails(StringInfo out, const Value *values, int count, int prefix)
{
	int64 ends[VECTOR_MAX_ROWS];
	int64 end = 0;

	put_varint(out, prefix > 0 ? FORM_TAILS : FORM_WHOLE);
	if (prefix > 0)
		put_bytes(out, bytes_of(values[0].data, prefix));
	for (int i = 0; i < count; i++)
	{
		end += values[i].n - prefix;
		ends[i] = end;
	}
	ints_write_between(out, ends, count, values[0].n - prefix, end);
	put_varint(out, end);
	buffer_reserve(out, end);
	for (int i = 0; i < count; i++)
		put_raw(out, bytes_of(values[i].data + prefix, values[i].n - prefix));
}

void
strings_write(StringInfo out, const Value *values, int count, bool plain)
{
	int64 shortest;
	int64 longest;
	int prefix = 0;

	length_range(values, count, &shortest, &longest);
	if (!plain && count >= MIN_BUILT_STRINGS && longest <= MAX_SHORT_BYTES)
	{
		prefix = shared_prefix(values, count, (int) shortest);
		if (try_numbers(out, values, count, prefix, (int) shortest, (int) longest))
			return;
	}
	write_tails(out, values, count, prefix >= MIN_PREFIX_BYTES ? prefix : 0);
}

void
strings_open(Strings *strings, ByteReader *in, int count)
{
	uint64 form = get_varint(in);
	uint64 digits;

	strings->form = (int) form;
	strings->prefix = form == FORM_WHOLE ? bytes_of("", 0) : get_bytes(in);
	digits = form == FORM_NUMBERS ? get_varint(in) : 0;
	strings->digits = (int) digits;
	if (form > FORM_NUMBERS || digits > MAX_DIGITS || strings->prefix.len + digits > MAX_SHORT_BYTES)
		reader_fail(in);
	ints_open(&strings->ints, in, count);
	strings->tails = form == FORM_NUMBERS ? bytes_of("", 0) : get_bytes(in);
}

#define ASCII_ZEROES UINT64CONST(0x3030303030303030)

/* The digits of a number below 10^8, found side by side in one word; the first is the lowest byte. */
static inline uint64
eight_digits(uint32 number)
{
	uint64 fours = number / 10000 | (uint64) (number % 10000) << 32;
	uint64 hundreds = (fours * 10486 >> 20) & UINT64CONST(0x0000007f0000007f);
	uint64 twos = (fours - hundreds * 100) << 16 | hundreds;
	uint64 tens = (twos * 103 >> 10) & UINT64CONST(0x000f000f000f000f);

	return (twos - tens * 10) << 8 | tens;
}

/* A number is printed in up to three words, and a short prefix is copied as two. */
#define PRINTED_DIGITS 24
#define SHORT_PREFIX_BYTES 16

/*
 * Prints the number, padded with zeroes, and returns its length.  It may write
 * up to seven bytes more.
 */
static inline int
print_number(uint64 number, int digits, char *to)
{
	const uint32 eight = 100000000;
	uint64 words[PRINTED_DIGITS / 8];
	int nwords = 0;
	int zeroes;

	do
	{
		words[nwords++] = eight_digits((uint32) (number % eight));
		number /= eight;
	} while (number != 0 || nwords * 8 < digits);

	/* Only the first word has zeroes to drop, and its last digit stays. */
	zeroes = pg_rightmost_one_pos64(words[nwords - 1] | UINT64CONST(1) << 56) / 8;
	zeroes = Min(zeroes, nwords * 8 - digits);
	store_word(to, (words[nwords - 1] + ASCII_ZEROES) >> zeroes * 8);
	for (int i = 1; i < nwords; i++)
		store_word(to + i * 8 - zeroes, words[nwords - 1 - i] + ASCII_ZEROES);
	return nwords * 8 - zeroes;
}

/*
 * The string of a number, or of the tail from "start" to "n".  It may be built
 * in "room", which has STRING_SLACK bytes to spare.
 */
static pg_attribute_always_inline bool
build_string(const Strings *strings, uint64 start, uint64 n, Value *value, char *room)
{
	size_t len = strings->prefix.len;

	if (strings->form != FORM_NUMBERS && (start > n || n > strings->tails.len))
		return false;
	if (strings->form == FORM_WHOLE)
	{
		*value = (Value){strings->tails.data + start, (int64) (n - start)};
		return true;
	}
	if (len <= SHORT_PREFIX_BYTES)
		memcpy(room, strings->prefix.data, SHORT_PREFIX_BYTES);
	else
		memcpy(room, strings->prefix.data, len);
	if (strings->form == FORM_NUMBERS)
		len += print_number(n, strings->digits, room + len);
	else
	{
		if (len + (n - start) > MAX_SHORT_BYTES)
			return false;
		memcpy(room + len, strings->tails.data + start, n - start);
		len += n - start;
	}
	*value = (Value){room, (int64) len};
	return len <= MAX_SHORT_BYTES;
}

bool
strings_get(const Strings *strings, int i, Value *value, ValueScratch *scratch)
{
	int64 start = i > 0 && strings->form != FORM_NUMBERS ? ints_get(&strings->ints, i - 1) : 0;

	return build_string(strings, start, ints_get(&strings->ints, i), value, scratch->bytes);
}

size_t
strings_room(const Strings *strings)
{
	size_t count = strings->ints.count;

	if (strings->form == FORM_WHOLE)
		return 0;
	return STRING_SLACK + count * strings->prefix.len +
		   (strings->form == FORM_NUMBERS ? count * PRINTED_DIGITS : strings->tails.len);
}

bool
strings_decode(const Strings *strings, Value *values, char *room)
{
	int64 ints[VECTOR_MAX_ROWS];
	int count = strings->ints.count;
	int64 start = 0;

	if (!ints_decode(&strings->ints, ints))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (!build_string(strings, start, ints[i], &values[i], room))
			return false;
		if (strings->form != FORM_WHOLE)
			room += values[i].n;
		start = ints[i];
	}
	return true;
}
