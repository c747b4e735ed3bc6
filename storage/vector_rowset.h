/*
 * vector_rowset.h
 *		Stored sets of a vector's rows: its non-NULLs, run starts or outliers.
 */
#ifndef WIDECOL_VECTOR_ROWSET_H
#define WIDECOL_VECTOR_ROWSET_H

#include "port/pg_bswap.h"
#include "storage/bytes.h"

#define VECTOR_MAX_ROWS 4096

typedef enum RowSetForm
{
	ROWSET_MEMBERS, /* a list of the rows in it */
	ROWSET_OTHERS,	/* a list of the rest */
	ROWSET_BITMAP
} RowSetForm;

typedef struct RowSet
{
	const uint8 *data;
	int rows;
	int members;
	RowSetForm form;
} RowSet;

/* Eight bytes, lowest first. */
static inline uint64
load_word(const void *at)
{
	uint64 word;

	memcpy(&word, at, sizeof(word));
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

static inline void
store_word(char *to, uint64 word)
{
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	memcpy(to, &word, sizeof(word));
}

/* The bytes that a set of this size takes. */
extern int rowset_size(int rows, int members);

/* "members" is in rising order. */
extern void rowset_write(StringInfo out, int rows, const uint16 *members, int nmembers);

/* Damage fails the reader. */
extern void rowset_open(RowSet *set, ByteReader *in, int rows);

/*
 * The number of members before "row", which is one of the set's rows.  Even on
 * damage it is at most set->members, and lower than that for a member.
 */
extern int rowset_rank(const RowSet *set, int row, bool *is_member);

/* Writes set->members rows in rising order; false on damage. */
extern bool rowset_list(const RowSet *set, uint16 *members);

#endif
