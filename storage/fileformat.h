/*
 * fileformat.h
 *		What a StoreFile's LevelDB entries hold.  docs/format.md gives the bytes.
 *
 * Decoders check all that they read, return false on damage, and allocate in
 * the current memory context in proportion to their input.  Needs no server.
 */
#ifndef WIDECOL_FILEFORMAT_H
#define WIDECOL_FILEFORMAT_H

#include "storage/storefile.h"

/* Every file has these two tables; the directory names the others. */
#define DIRECTORY_TABLE 0
#define KEY_TABLE 1

/* A chunk's part number is its table's number, then this many bits. */
#define TABLE_PART_BITS 20
#define MAX_FILE_TABLES (1 << (31 - TABLE_PART_BITS))
#define MAX_TABLE_BYTES INT64CONST(8000000000)

/* The first sections of a key block.  An empty one stands for zeroes. */
typedef enum KeySection
{
	KEY_SALT,
	KEY_SEQ,
	KEY_TS,		  /* less the stamp */
	KEY_LAST_SEQ, /* less the stamp */
	KEY_WITNESS,  /* its column id plus one */
	KEY_SECTIONS
} KeySection;

/* A column has two sections, its values and its histories.  An empty one stands for NULLs. */
#define COLUMN_SECTIONS 2

/* The sections of a map's page, which has one position for each cell. */
typedef enum MapSection
{
	MAP_ROW, /* counted from the start of the file */
	MAP_QUALIFIER,
	MAP_VALUE,
	MAP_HISTORY,
	MAP_SEQ,
	MAP_TS, /* less the stamp */
	MAP_SECTIONS
} MapSection;

static inline uint32
fixed32_read(const char *at)
{
	const uint8 *b = (const uint8 *) at;

	return b[0] | (uint32) b[1] << 8 | (uint32) b[2] << 16 | (uint32) b[3] << 24;
}

static inline void
put_fixed32(StringInfo out, uint32 n)
{
	const uint8 b[] = {(uint8) n, (uint8) (n >> 8), (uint8) (n >> 16), (uint8) (n >> 24)};

	put_raw(out, bytes_of((const char *) b, sizeof(b)));
}

/* An entry of sections: their bytes, their lengths, then the sum of those. */
typedef struct SectionWriter
{
	StringInfoData bytes; /* append each section here */
	StringInfoData lengths;
	int start;
} SectionWriter;

extern void sections_init(SectionWriter *writer);
extern void sections_end_one(SectionWriter *writer);

/* Returns the entry, which lives until the next section is begun. */
extern Bytes sections_finish(SectionWriter *writer);

/* The number of sections in an entry, or -1. */
extern int sections_count(Bytes entry);

/* Sets starts[0] to starts[count], the last to where the sections end. */
extern bool sections_locate(Bytes entry, int count, uint32 *starts);

/* Where a file keeps a column. */
typedef struct FileColumn
{
	uint32 id; /* unset for a key part */
	int table;
	int section;	 /* the first of its two; 0 for a map */
	int pages_entry; /* a map's list of pages in the directory table, else 0 */
} FileColumn;

/* Entry 0 of the directory table.  Entry 1 + i holds the bounds of columns[i]. */
typedef struct Directory
{
	int nkeys;
	bool salted;
	int filter_table; /* or 0 */
	int ncolumns;
	FileColumn *columns; /* the key parts, then by rising id */
	int32 rows;
	int nblocks;
	BlockInfo *blocks;
	int32 *first_rows; /* of each block, counted from the start of the file */

	/* The blocks' last keys share their first bytes; these are the next eight of each, to search by. */
	size_t shared_bytes;
	int64 *key_samples;
} Directory;

/* The layout comes first; each block's entry is appended to it. */
extern void directory_encode_layout(StringInfo out, const Directory *directory);
extern void directory_encode_block(StringInfo out, const BlockInfo *block, const BlockInfo *previous);

/* In the FileInfo of a file whose entry is lost: only its id and tables are known. */
#define UNKNOWN_ROWS (-1)

/* The keys point into "entry". */
extern bool directory_decode(Bytes entry, const FileInfo *file, Directory *directory);

/* The first block that does not end below "key", or else the last. */
extern int directory_find_block(const Directory *directory, Bytes key);

/* The index in directory->columns of a column that is no key part, or -1. */
extern int directory_find(const Directory *directory, uint32 id, int guess);

typedef struct ColumnBounds
{
	Bounds bounds;
	int64 min_age; /* PG_INT64_MAX where no value is shown */
} ColumnBounds;

extern void bounds_encode(StringInfo out, const ColumnBounds *column, const BlockInfo *block);

/* Fills one element for each block. */
extern bool bounds_decode(Bytes entry, const Directory *directory, ColumnBounds *bounds);

/* A page of a map.  Cells sort by row, then by qualifier. */
typedef struct MapPage
{
	int32 cells;
	int32 first_row;
	int32 last_row;
	Bytes last_qualifier;
} MapPage;

extern void map_page_encode(StringInfo out, const MapPage *page);

/* The qualifiers point into "entry". */
extern bool map_pages_decode(Bytes entry, int64 rows, MapPage **pages, int *npages);

#endif
