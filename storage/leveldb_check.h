/*
 * leveldb_check.h
 *		Checks the parts of a LevelDB table before LevelDB reads them.
 *
 * LevelDB trusts the sizes in a footer and in a block whose checksum matches,
 * and a table's owner can write both.  Its own CRC is also computed in
 * software.  Needs no server.
 */
#ifndef WIDECOL_LEVELDB_CHECK_H
#define WIDECOL_LEVELDB_CHECK_H

#include "storage/bytes.h"

#define LDB_FOOTER_BYTES 48

/* After each block: its compression type and its checksum. */
#define LDB_TRAILER_BYTES 5

/* Sets *data_end to where the data blocks end. */
extern bool ldb_check_footer(Bytes footer, uint64 table_bytes, uint64 *data_end);

/* "block" includes its trailer.  The index must list blocks that fill the table up to "data_end".
 * Sets *starts to where each begins, and then to that end, in the current memory context. */
extern bool ldb_check_index(Bytes block, uint64 data_end, uint64 **starts, int *nblocks);

/* The block must hold one entry. */
extern bool ldb_check_data(Bytes block);

typedef struct LdbEntry
{
	Bytes key;
	Bytes value;
} LdbEntry;

typedef enum LdbUnpacked
{
	LDB_UNPACKED,
	LDB_TOO_LARGE,
	LDB_DAMAGED
} LdbUnpacked;

/* Checks such a block and finds its entry, which points into the block or into "room". */
extern LdbUnpacked ldb_unpack_data(Bytes block, char *room, size_t room_len, LdbEntry *entry);

/* The checksum that a trailer holds for a block's bytes and its type. */
extern uint32 ldb_block_checksum(Bytes block_and_type);

#endif
