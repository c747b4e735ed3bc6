/*
 * vector_packed.h
 *		Bit-packed integers: each is base + step * its bits, modulo 2^64.
 */
#ifndef WIDECOL_VECTOR_PACKED_H
#define WIDECOL_VECTOR_PACKED_H

#include "port/pg_bitutils.h"
#include "storage/vector_rowset.h"

typedef struct Packed
{
	const uint8 *data;
	uint64 base;
	uint64 step;
	int width; /* bits a value: at most 56, so that one load holds any, or 64 */
} Packed;

/* The bits that numbers from 0 to "highest" are stored in. */
static inline int
packed_width(uint64 highest)
{
	int width = highest == 0 ? 0 : pg_leftmost_one_pos64(highest) + 1;

	return width > 56 ? 64 : width;
}

static inline uint64
packed_bits(const uint8 *data, int width, size_t i)
{
	size_t bit = i * width;
	uint64 word = load_word(data + bit / 8) >> (bit % 8);

	return width == 64 ? word : word & ((UINT64CONST(1) << width) - 1);
}

static inline int64
packed_get(const Packed *packed, int i)
{
	return (int64) (packed->base + packed->step * packed_bits(packed->data, packed->width, i));
}

/* Sets the base, step and width that suit values which lie from "min" to "max". */
extern void packed_fit(Packed *packed, const int64 *values, int count, int64 min, int64 max);
extern int packed_size(const Packed *packed, int count);
extern void packed_write(StringInfo out, const Packed *packed, const int64 *values, int count);

/* Damage fails the reader. */
extern void packed_open(Packed *packed, ByteReader *in, int count);
extern void packed_decode(const Packed *packed, int count, int64 *values);

/* The bare bits of a list that is at most NARROW_WIDTH wide. */
#define NARROW_WIDTH 14
extern void packed_decode_narrow(const Packed *packed, int count, uint16 *values);

#endif
