/*
 * schema.h
 *		What the store knows of a table: key parts, families and columns.
 *
 * fdw/ builds a Schema from the catalogs.  It never changes afterwards, and
 * lives at least to the end of the transaction that looked it up.
 */
#ifndef WIDECOL_SCHEMA_H
#define WIDECOL_SCHEMA_H

#include "storage/bytes.h"

/* The first field of every stored structure. */
#define FORMAT_VERSION 1

/* Stated limits; docs/reference.md lists them. */
#define MAX_KEY_PARTS 32
#define MAX_KEY_BYTES 32767
#define MAX_QUALIFIER_BYTES 32767
#define MAX_CELL_BYTES (64 * 1024 * 1024)
#define MAX_ROW_WRITE_BYTES (256 * 1024 * 1024)
#define MAX_FAMILIES 256
#define MAX_REGIONS 65536
#define MAX_SALT_BUCKETS 256

#define TTL_FOREVER PG_INT64_MAX

typedef enum KeepDeleted
{
	KEEP_DELETED_FALSE,
	KEEP_DELETED_TRUE,
	KEEP_DELETED_TTL
} KeepDeleted;

/*
 * The rules that a column's versions live by until the stamp "until".  A
 * column remembers its earlier rules, so that looser ones revive nothing.
 */
typedef struct Retention
{
	int64 until; /* PG_INT64_MAX for the rules in force */
	int64 ttl;	 /* microseconds, or TTL_FOREVER */
	int32 versions;
	int32 min_versions;
	KeepDeleted keep_deleted;
} Retention;

typedef struct Family
{
	const char *name;
	bool compress;	 /* Snappy */
	bool bloom;		 /* wants a filter on rowkeys */
	bool blockcache; /* blocks may enter the block cache */
	bool in_memory;	 /* and leave it last */
	bool encode;	 /* false: plain vectors only */
	int32 blocksize; /* unencoded bytes at which a block is cut */
} Family;

typedef enum ColumnRole
{
	COLUMN_KEY,		/* a part of the rowkey */
	COLUMN_MARKER,	/* puts of the key alone; a delete here deletes the row */
	COLUMN_CELL,	/* one cell a row */
	COLUMN_COUNTER, /* one cell a row, which writes add to */
	COLUMN_MAP,		/* one cell for each qualifier */
	COLUMN_PASSIVE	/* a cell that never keeps a row alive, nor expires */
} ColumnRole;

/* What a column's integers stand for.  Only a hint to the encodings. */
typedef enum ValueHint
{
	HINT_NONE,
	HINT_FLOAT4, /* float4_to_ordered(), see vector.h */
	HINT_FLOAT8
} ValueHint;

#define MARKER_COLUMN_ID 0

typedef struct Column
{
	ColumnRole role;
	uint32 id;	/* what stored cells call it; never reused; unset for a key */
	int family; /* 0 for key parts, the marker and passive cells */
	ValueHint hint;

	/* Its cells still keep their rows alive, but their values are discarded. */
	bool dropped;

	/* Oldest first, and at least one; key parts have none. */
	const Retention *rules;
	int nrules;

	/* Key parts only. */
	int key_width; /* an integer of 1, 2, 4 or 8 bytes, or 0 for bytes */
	bool descending;
	bool nullable; /* in index tables; NULL sorts as the highest value */
	bool salted;   /* feeds the salt hash */
} Column;

/*
 * A column's index in "columns" is its slot.  The key parts come first, in key
 * order, then the marker, then the rest by rising id.  Slots are never stored.
 */
typedef struct Schema
{
	uint64 generation; /* differs between any two Schemas of a backend */
	uint32 lineage;	   /* from the table's first definition; what other tables stored fails its checksums */
	const Column *columns;
	int ncolumns;
	int nkeys;

	/* families[0] holds the key table's settings and is named "". */
	const Family *families;
	int nfamilies;

	int salt_buckets; /* 0: no salt byte */
	int ttl_slot;	  /* the key part that TTL counts from, or -1 */

	int64 max_filesize;
	int64 memstore_flushsize;

	/* Sorted first keys of the regions, until a split or merge stores a map. */
	const Bytes *splits;
	int nsplits;
} Schema;

static inline int
schema_marker_slot(const Schema *schema)
{
	return schema->nkeys;
}

/* The slot of the column that stored cells call "id", or -1. */
static inline int
schema_slot_of(const Schema *schema, uint64 id)
{
	int low = schema->nkeys;
	int high = schema->ncolumns - 1;

	if (id <= (uint64) (high - low) && schema->columns[low + id].id == id)
		return low + (int) id;
	while (low <= high)
	{
		int middle = (low + high) / 2;

		if (schema->columns[middle].id == id)
			return middle;
		if (schema->columns[middle].id < id)
			low = middle + 1;
		else
			high = middle - 1;
	}
	return -1;
}

#endif
