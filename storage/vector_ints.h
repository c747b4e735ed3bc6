/*
 * vector_ints.h
 *		A stored list of integers, any one of which is cheap to read.
 */
#ifndef WIDECOL_VECTOR_INTS_H
#define WIDECOL_VECTOR_INTS_H

#include "storage/vector_packed.h"

typedef struct Ints
{
	int count;
	int form;
	Packed checkpoints; /* of deltas: every so many values in full */
	Packed body;		/* the values, or the deltas between them */
	RowSet outlier_rows;
	Packed outliers; /* what stands in place of these items of the body */
} Ints;

/* Of at least one value. */
extern void ints_range(const int64 *values, int count, int64 *min, int64 *max);

/* Appends 1 to VECTOR_MAX_ROWS values, whose lowest is "min", in the form that suits them. */
extern void ints_write_between(StringInfo out, const int64 *values, int count, int64 min, int64 max);
extern void ints_write(StringInfo out, const int64 *values, int count);

/* Appends them as eight bytes each. */
extern void ints_write_plain(StringInfo out, const int64 *values, int count);

/* Damage fails the reader. */
extern void ints_open(Ints *ints, ByteReader *in, int count);
extern int64 ints_get(const Ints *ints, int i);
extern bool ints_decode(const Ints *ints, int64 *values);

/* The same for codes into a dictionary; false unless all lie below "entries". */
extern bool ints_decode_codes(const Ints *ints, int entries, uint16 *codes);

#endif
