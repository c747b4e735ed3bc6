/*
 * vector_floats.c
 *		Floats as integers that sort, and as the short decimals that most are.
 */
#include "postgres.h"

#include <math.h>

#include "storage/vector_layout.h"

#define FLOAT8_NAN INT64CONST(0x7ff8000000000000)
#define FLOAT4_NAN 0x7fc00000

#define SAMPLE_SIZE 8

/* Arithmetic leaves results this many floats away from the decimal that was meant. */
#define ROUNDING_NOISE 2

static const double powers_of_ten[MAX_DECIMAL_EXPONENT + 1] = {1e0, 1e1, 1e2,  1e3,	 1e4,  1e5,	 1e6,  1e7,
															   1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

int64
float8_to_ordered(double value)
{
	int64 bits;

	if (isnan(value))
		return FLOAT8_NAN;
	memcpy(&bits, &value, sizeof(bits));
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

double
float8_from_ordered(int64 ordered)
{
	int64 bits = ordered < 0 ? ordered ^ PG_INT64_MAX : ordered;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

int64
float4_to_ordered(float value)
{
	int32 bits;

	if (isnan(value))
		return FLOAT4_NAN;
	memcpy(&bits, &value, sizeof(bits));
	return bits < 0 ? bits ^ PG_INT32_MAX : bits;
}

float
float4_from_ordered(int64 ordered)
{
	int32 bits = (int32) (ordered < 0 ? ordered ^ PG_INT32_MAX : ordered);
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* IEEE 754 fixes the result of each step here, so every platform reads the same. */
static inline uint64
float_of_number(int64 number, bool single, double power)
{
	double value = (double) number / power;

	return (uint64) (single ? float4_to_ordered((float) value) : float8_to_ordered(value));
}

/* False where the number would have about as many bits as the float. */
static inline bool
number_of_float(int64 ordered, bool single, double power, int64 *number)
{
	double scaled = (single ? float4_from_ordered(ordered) : float8_from_ordered(ordered)) * power;

	if (!(fabs(scaled) < (single ? 0x1p21 : 0x1p46)))
		return false;
	*number = (int64) (scaled + copysign(0.5, scaled));
	return true;
}

static int
exponent_of(int64 ordered, bool single)
{
	int64 number;

	for (int exponent = 0; exponent <= MAX_DECIMAL_EXPONENT; exponent++)
	{
		if (!number_of_float(ordered, single, powers_of_ten[exponent], &number))
			break;
		if (zigzag((int64) ((uint64) ordered - float_of_number(number, single, powers_of_ten[exponent]))) <=
			zigzag(single ? 0 : ROUNDING_NOISE))
			return exponent;
	}
	return -1;
}

int
decimals_choose_exponent(const int64 *ordered, int count, bool single)
{
	int highest = -1;
	int misses = 0;

	for (int s = 0; s < SAMPLE_SIZE; s++)
	{
		int exponent =
			exponent_of(ordered[(s * count + s * 3 % SAMPLE_SIZE * count / SAMPLE_SIZE) / SAMPLE_SIZE], single);

		if (exponent < 0 && ++misses > SAMPLE_SIZE / 4)
			return -1;
		highest = Max(highest, exponent);
	}
	return highest;
}

void
decimals_split(const int64 *ordered, int count, bool single, int exponent, int64 *numbers, int64 *corrections)
{
	double power = powers_of_ten[exponent];
	int64 number = 0;

	for (int i = 0; i < count; i++)
	{
		/* A float that has no number repeats the last one, which keeps the range narrow. */
		(void) number_of_float(ordered[i], single, power, &number);
		numbers[i] = number;
		corrections[i] = (int64) ((uint64) ordered[i] - float_of_number(number, single, power));
	}
}

void
decimals_join(int64 *numbers, const int64 *corrections, int count, bool single, int exponent)
{
	double power = powers_of_ten[exponent];

	for (int i = 0; i < count; i++)
		numbers[i] = (int64) (float_of_number(numbers[i], single, power) + (uint64) corrections[i]);
}
