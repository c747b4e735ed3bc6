/*
 * vector_packed.c
 *		Bit-packed integers: each is base + step * its bits, modulo 2^64.
 */
#include "postgres.h"

#include "storage/vector_packed.h"

/* Set in the width's byte where a step other than 1 is stored. */
#define HAS_STEP 0x80

/* Divides multiples of one number by it with a multiplication. */
typedef struct ExactDivisor
{
	uint64 inverse; /* of its odd part, modulo 2^64 */
	int shift;
} ExactDivisor;

static ExactDivisor
divisor_of(uint64 n)
{
	int shift = pg_rightmost_one_pos64(n);
	uint64 odd = n >> shift;
	uint64 inverse = odd;

	/* Each round of Newton's method doubles the right bits, from three. */
	for (int round = 0; round < 5; round++)
		inverse *= 2 - odd * inverse;
	return (ExactDivisor){inverse, shift};
}

/* The quotient of a multiple; for other numbers, more than any quotient can be. */
static inline uint64
divide_exactly(uint64 n, ExactDivisor divisor)
{
	uint64 product = n * divisor.inverse;

	return product >> divisor.shift | product << (-divisor.shift & 63);
}

static uint64
greatest_common_divisor(uint64 a, uint64 b)
{
	while (b != 0)
	{
		uint64 rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

void
packed_fit(Packed *packed, const int64 *values, int count, int64 min, int64 max)
{
	uint64 span = (uint64) max - (uint64) min;
	uint64 step = Max(span, 1);
	int i = 0;

	while (step > 1 && i < count)
	{
		ExactDivisor divisor = divisor_of(step);
		uint64 highest = span / step;

		while (i < count && divide_exactly((uint64) values[i] - (uint64) min, divisor) <= highest)
			i++;
		if (i < count)
			step = greatest_common_divisor(step, (uint64) values[i++] - (uint64) min);
	}
	*packed = (Packed){.base = (uint64) min, .step = step, .width = packed_width(span / step)};
}

static inline int
bits_size(int width, int count)
{
	return (width * count + 7) / 8;
}

static char *
write_header(char *to, const Packed *packed)
{
	*to++ = (char) (packed->width | (packed->step != 1 ? HAS_STEP : 0));
	to = varint_write(to, zigzag((int64) packed->base));
	return packed->step != 1 ? varint_write(to, packed->step) : to;
}

#define HEADER_MAX_BYTES (1 + 2 * VARINT_MAX_BYTES)

int
packed_size(const Packed *packed, int count)
{
	char header[HEADER_MAX_BYTES];

	return (int) (write_header(header, packed) - header) + bits_size(packed->width, count);
}

void
packed_write(StringInfo out, const Packed *packed, const int64 *values, int count)
{
	int width = packed->width;
	uint64 base = packed->base;
	ExactDivisor divisor = divisor_of(packed->step);
	int size = bits_size(width, count);
	char *to = write_header(buffer_reserve(out, HEADER_MAX_BYTES + size + sizeof(uint64)), packed);
	uint64 pending = 0;
	unsigned used = 0;

	out->len = (int) (to - out->data) + size;
	if (width == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		pending |= divide_exactly((uint64) values[i] - base, divisor) << used;
		used += width;
		store_word(to, pending);
		to += used / 8;
		pending = width == 64 ? 0 : pending >> (used & ~7U);
		used %= 8;
	}
}

void
packed_open(Packed *packed, ByteReader *in, int count)
{
	int head = (uint8) get_raw(in, 1).data[0];

	packed->width = head & ~HAS_STEP;
	packed->base = (uint64) get_signed(in);
	packed->step = (head & HAS_STEP) ? get_varint(in) : 1;
	if (packed->width > 56 && packed->width != 64)
		reader_fail(in);
	packed->data = (const uint8 *) get_raw(in, bits_size(packed->width, count)).data;
}

/* Two words side by side, which compilers keep in one register where the processor has such. */
typedef uint64 WordPair __attribute__((vector_size(2 * sizeof(uint64))));

/* Eight values fill whole bytes.  Each half of them is spread over the quarters of a word. */
void
packed_decode_narrow(const Packed *packed, int count, uint16 *values)
{
	const uint8 *data = packed->data;
	int width = packed->width;
	uint64 twos = (UINT64CONST(1) << 2 * width) - 1;
	uint64 ones = ((UINT64CONST(1) << width) - 1) * UINT64CONST(0x100000001);
	int i = 0;

	for (; i + 8 <= count; i += 8, data += width)
	{
		WordPair words = {load_word(data), load_word(data + width / 2) >> (width % 2 * 4)};

		words = (words & twos) | (words >> 2 * width & twos) << 32;
		words = (words & ones) | (words >> width & ones) << 16;
#ifdef WORDS_BIGENDIAN
		words = words << 48 | (words & 0xffff0000) << 16 | (words >> 16 & 0xffff0000) | words >> 48;
#endif
		memcpy(values + i, &words, sizeof(words));
	}
	for (; i < count; i++)
		values[i] = (uint16) packed_bits(packed->data, width, i);
}

/* Within a group of eight, each value lies at the same shift as in the group before. */
static pg_attribute_always_inline void
unpack_groups(const Packed *packed, int width, int count, int64 *restrict values)
{
	const uint8 *data = packed->data;
	uint64 base = packed->base;
	uint64 step = packed->step;
	int done = 0;

	for (; done + 8 <= count; done += 8, data += width)
	{
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++)
			values[done + i] = (int64) (base + step * packed_bits(data, width, i));
	}
	for (; done < count; done++)
		values[done] = packed_get(packed, done);
}

void
packed_decode(const Packed *packed, int count, int64 *restrict values)
{
	uint16 bits[VECTOR_MAX_ROWS];
	uint64 base = packed->base;

	if (packed->width == 0)
		unpack_groups(packed, 0, count, values);
	else if (packed->width == 64)
		unpack_groups(packed, 64, count, values);
	else if (packed->width > NARROW_WIDTH || packed->step != 1)
		unpack_groups(packed, packed->width, count, values);
	else
	{
		packed_decode_narrow(packed, count, bits);
		for (int i = 0; i < count; i++)
			values[i] = (int64) (base + bits[i]);
	}
}
