/*
 * rowkey.h
 *		Rowkeys: byte strings that sort as their parts do.
 *
 * A rowkey is the salt byte, if the table has one, then each part.  No encoded
 * part is a prefix of another, so the keys that share their first parts are
 * the keys that share a byte prefix.  Needs no server.
 */
#ifndef WIDECOL_ROWKEY_H
#define WIDECOL_ROWKEY_H

#include "storage/schema.h"

/* The keys from "start" up to, but without, "stop".  An empty one is open. */
typedef struct KeyRange
{
	Bytes start;
	Bytes stop;
	bool single; /* "start" is a whole key, and the only one in the range */
} KeyRange;

/* Appends one part; "value" is NULL for a NULL in a nullable part. */
extern void rowkey_append_part(StringInfo out, const Column *part, const Value *value);

/* Appends what the encoded parts share whose bytes start with "prefix". */
extern void rowkey_append_prefix(StringInfo out, const Column *part, Bytes prefix);

/* Appends what all encoded parts but NULL start with, which may be nothing. */
extern void rowkey_append_not_null(StringInfo out, const Column *part);

/* Replaces the content of "out" with a whole key.  "nulls" may be NULL. */
extern void rowkey_encode(StringInfo out, const Schema *schema, const Value *parts, const bool *nulls);

/* The bucket of a key; only the salted parts are looked at. */
extern int rowkey_salt(const Schema *schema, const Value *parts, const bool *nulls);

/* How many leading parts it takes to know the bucket. */
extern int salted_parts(const Schema *schema);

/*
 * Splits a key, or a prefix that ends with a part, and returns the number of
 * parts, or -1 if it is malformed.  Byte values point into "key" or into
 * "scratch", which has room for key.len bytes.
 */
extern int rowkey_decode(const Schema *schema, Bytes key, Value *parts, bool *nulls, char *scratch);

/* The length of the salt and the first "nparts" parts, or -1 if malformed. */
extern int rowkey_prefix_length(const Schema *schema, Bytes key, int nparts);

/*
 * Turns a prefix into the lowest string above all that start with it.  It
 * becomes empty where there is none.
 */
extern void rowkey_successor(StringInfo prefix);

#endif
