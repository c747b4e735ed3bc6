/*
 * vector_layout.h
 *		What the encoder and the decoder of vectors share.
 */
#ifndef WIDECOL_VECTOR_LAYOUT_H
#define WIDECOL_VECTOR_LAYOUT_H

#include "storage/vector.h"

/* A vector's first byte: the stages that follow, in this order. */
#define LAYOUT_NULLS 0x01
#define LAYOUT_FLOAT4 0x02
#define LAYOUT_FLOAT8 0x04
#define LAYOUT_RUNS 0x08
#define LAYOUT_DICTIONARY 0x10
#define LAYOUT_INTS 0x20
#define LAYOUT_STRINGS 0x40

#define LAYOUT_DECIMALS (LAYOUT_FLOAT4 | LAYOUT_FLOAT8)
#define LAYOUT_MIXED (LAYOUT_INTS | LAYOUT_STRINGS)
#define LAYOUT_ALL 0x7f

#define MAX_DECIMAL_EXPONENT 15

/* The power of ten that makes whole numbers of most of these floats, or -1. */
extern int decimals_choose_exponent(const int64 *ordered, int count, bool single);

/* Splits floats into such numbers and what decimals_join() must add to get each back. */
extern void decimals_split(const int64 *ordered, int count, bool single, int exponent, int64 *numbers,
						   int64 *corrections);

/* Turns the numbers back into ordered floats. */
extern void decimals_join(int64 *numbers, const int64 *corrections, int count, bool single, int exponent);

#endif
