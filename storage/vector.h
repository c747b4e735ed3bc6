/*
 * vector.h
 *		One column of one block: its encodings and its decoded form.
 *
 * The encoder picks the form for each vector from the values themselves.  The
 * decoders check all that they read and return false on damage.  Needs no
 * server: it calls only palloc, repalloc, pfree and StringInfo.
 */
#ifndef WIDECOL_VECTOR_H
#define WIDECOL_VECTOR_H

#include "storage/schema.h"
#include "storage/vector_ints.h"
#include "storage/vector_strings.h"

/*
 * Decoded values.  Where every value is an integer, row i holds ints[i];
 * otherwise ints is NULL and it holds values[codes[i]].  A NULL row still has
 * a readable entry: 0 in ints, or some valid code.
 */
typedef struct Vector
{
	int count;
	const bool *nulls; /* NULL where no row is */
	const int64 *ints;
	const uint16 *codes;
	const Value *values; /* may hold a value twice */
	int nvalues;
} Vector;

/* Returns false for a NULL. */
static inline bool
vector_get(const Vector *vector, int row, Value *value)
{
	if (vector->nulls != NULL && vector->nulls[row])
		return false;
	*value = vector->ints != NULL ? value_of_int(vector->ints[row]) : vector->values[vector->codes[row]];
	return true;
}

typedef enum BoundsKind
{
	BOUNDS_NONE,  /* no values, or integers mixed with bytes */
	BOUNDS_INT,	  /* min and max are exact */
	BOUNDS_BYTES, /* min and max are those of bytes_bound() */
} BoundsKind;

/* What is known of a vector without reading it. */
typedef struct Bounds
{
	BoundsKind kind;
	int32 present; /* rows that are not NULL */
	int64 min;
	int64 max;
	bool has_sum;  /* BOUNDS_INT, and the sum fits */
	bool same_tag; /* BOUNDS_INT, and all agree in their BOUNDS_TAG_BITS low bits */
	int64 sum;
} Bounds;

#define BOUNDS_TAG_BITS 5

/* Sets the kind, the sum and same_tag for at least one integer. */
extern void bounds_add_up(const int64 *ints, int count, Bounds *bounds);

/* The first eight bytes as an integer; never lower for a higher string. */
extern int64 bytes_bound(Bytes b);

/* Floats are stored as integers that sort as they do, with -0 below 0 and one NaN above all. */
extern int64 float8_to_ordered(double value);
extern double float8_from_ordered(int64 ordered);
extern int64 float4_to_ordered(float value);
extern float float4_from_ordered(int64 ordered);

/* Working memory, reused from vector to vector, in the context of its birth. */
typedef struct VectorEncoder VectorEncoder;

extern VectorEncoder *vector_encoder_create(void);

/*
 * Appends "count" values, 1 to VECTOR_MAX_ROWS, to "out".  "nulls" and
 * "bounds" may be NULL.  With "plain", it tries no dictionary or packing.
 */
extern void vector_encode(VectorEncoder *encoder, const Value *values, const bool *nulls, int count, ValueHint hint,
						  bool plain, StringInfo out, Bounds *bounds);

/* Decoders may read, and ignore, this many bytes after an encoded vector. */
#define VECTOR_PADDING 16

/* An encoded vector with its header parsed.  It points into the bytes. */
typedef struct VectorReader
{
	int count;
	int layout; /* which of the stages below it has */

	/* Each stage leaves fewer items to the next. */
	RowSet present;
	int exponent;	  /* floats are stored times ten to this power ... */
	Ints corrections; /* ... and this is added to what dividing gives back */
	RowSet run_starts;
	Ints codes;
	int nvalues;
	RowSet string_rows; /* which of the values are strings, if some are not */
	Ints ints;
	Strings strings;
} VectorReader;

/* Allocates nothing, and takes the same time whatever "count" is. */
extern bool vector_open(VectorReader *reader, Bytes encoded, int count);

/* One row, without decoding the others. */
extern bool vector_read(const VectorReader *reader, int row, Value *value, bool *isnull, ValueScratch *scratch);

/*
 * Memory for one decoded vector, reused from block to block.  It grows in the
 * memory context that it was created in.
 */
typedef struct VectorBuffer VectorBuffer;

extern VectorBuffer *vector_buffer_create(void);

/* All rows.  The result points into "buffer" and into the encoded bytes. */
extern bool vector_decode(const VectorReader *reader, VectorBuffer *buffer, Vector *vector);

#endif
