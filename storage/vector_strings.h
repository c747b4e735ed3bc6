/*
 * vector_strings.h
 *		A stored list of byte strings, any one of which is cheap to read.
 */
#ifndef WIDECOL_VECTOR_STRINGS_H
#define WIDECOL_VECTOR_STRINGS_H

#include "storage/vector_ints.h"

/* Longer strings are stored as their own bytes.  Building a shorter one may write past its end. */
#define MAX_SHORT_BYTES 64
#define STRING_SLACK 24

/* Room for a value that is not stored as its own bytes. */
typedef struct ValueScratch
{
	char bytes[MAX_SHORT_BYTES + STRING_SLACK];
} ValueScratch;

typedef struct Strings
{
	int form;
	int digits;	  /* that each number is padded to */
	Bytes prefix; /* of every string */
	Bytes tails;
	Ints ints; /* each string's number, or where its tail ends */
} Strings;

/* Appends 1 to VECTOR_MAX_ROWS strings; with "plain", each as its own bytes. */
extern void strings_write(StringInfo out, const Value *values, int count, bool plain);

/* Damage fails the reader. */
extern void strings_open(Strings *strings, ByteReader *in, int count);
extern bool strings_get(const Strings *strings, int i, Value *value, ValueScratch *scratch);

/* The bytes of "room" that strings_decode() needs. */
extern size_t strings_room(const Strings *strings);
extern bool strings_decode(const Strings *strings, Value *values, char *room);

#endif
