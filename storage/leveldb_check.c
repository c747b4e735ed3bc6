/*
 * leveldb_check.c
 *		Checks the parts of a LevelDB table before LevelDB reads them.
 */
#include "postgres.h"

#include <snappy-c.h>

#include "port/pg_crc32c.h"
#include "storage/fileformat.h"
#include "storage/leveldb_check.h"
#include "utils/memutils.h"

#define MAGIC_BYTES 8
#define BLOCK_UNCOMPRESSED 0
#define BLOCK_SNAPPY 1
#define CHECKSUM_MASK_DELTA 0xa282ead8U

/* Snappy's densest element makes 64 bytes of 3. */
#define SNAPPY_MAX_RATIO 22

/* A walk over a block's entries. */
typedef struct Walk
{
	/* Where a compressed block is unpacked; NULL for memory that is freed afterwards. */
	char *room;
	size_t room_len;
	bool too_large;
	LdbEntry last;

	/* In an index: the blocks so far, and where the next must start and all must end. */
	bool is_index;
	uint64 *starts;
	uint64 at;
	uint64 end;
} Walk;

/* Reads the handle of a block that starts at *at and ends by "end"; moves *at past the block. */
static bool
get_handle(ByteReader *in, uint64 *at, uint64 end)
{
	uint64 offset = get_varint(in);
	uint64 size = get_varint(in);

	if (in->failed || offset != *at || offset > end || size > MaxAllocSize || size + LDB_TRAILER_BYTES > end - offset)
		return false;
	*at = offset + size + LDB_TRAILER_BYTES;
	return true;
}

bool
ldb_check_footer(Bytes footer, uint64 table_bytes, uint64 *data_end)
{
	ByteReader in;
	ByteReader first;
	uint64 end = table_bytes - LDB_FOOTER_BYTES;
	uint64 at;

	if (footer.len != LDB_FOOTER_BYTES || table_bytes < LDB_FOOTER_BYTES)
		return false;
	in = first = reader_of(bytes_of(footer.data, LDB_FOOTER_BYTES - MAGIC_BYTES));
	at = *data_end = get_varint(&first);

	/* The meta index, then the index. */
	for (int i = 0; i < 2; i++)
	{
		if (!get_handle(&in, &at, end))
			return false;
	}
	for (; in.at < in.end; in.at++)
	{
		if (*in.at != 0)
			return false;
	}
	return at == end;
}

uint32
ldb_block_checksum(Bytes block_and_type)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, block_and_type.data, block_and_type.len);
	FIN_CRC32C(crc);
	return ((crc >> 15) | (crc << 17)) + CHECKSUM_MASK_DELTA;
}

/* Counts the entries, or returns -1.  In our tables each is a restart point. */
static int
walk_entries(Bytes contents, Walk *walk)
{
	const char *restarts;
	ByteReader in;
	uint32 count;

	if (contents.len < sizeof(uint32))
		return -1;
	count = fixed32_read(contents.data + contents.len - sizeof(uint32));
	if (count == 0 || count > contents.len / sizeof(uint32) - 1)
		return -1;
	restarts = contents.data + contents.len - (count + 1) * sizeof(uint32);
	in = reader_of(bytes_of(contents.data, restarts - contents.data));

	if (walk->is_index)
		walk->starts = palloc(sizeof(uint64) * (count + 1));

	/* A table with no entries still has one restart point in its index. */
	if (in.at == in.end)
		return count == 1 && fixed32_read(restarts) == 0 ? 0 : -1;
	for (uint32 i = 0; i < count; i++)
	{
		bool in_place = fixed32_read(restarts + i * sizeof(uint32)) == (uint32) (in.at - contents.data);
		uint64 shared = get_varint(&in);
		uint64 key_len = get_varint(&in);
		uint64 value_len = get_varint(&in);
		ByteReader value;

		walk->last.key = get_raw(&in, key_len);
		walk->last.value = get_raw(&in, value_len);
		value = reader_of(walk->last.value);
		if (walk->is_index)
			walk->starts[i] = walk->at;
		if (in.failed || !in_place || shared != 0 || (walk->is_index && !get_handle(&value, &walk->at, walk->end)))
			return -1;
	}
	return in.at == in.end ? (int) count : -1;
}

static int
walk_compressed(Bytes compressed, Walk *walk)
{
	size_t len;
	char *contents;
	int count = -1;

	if (snappy_uncompressed_length(compressed.data, compressed.len, &len) != SNAPPY_OK || len > MaxAllocSize ||
		len / SNAPPY_MAX_RATIO > compressed.len)
		return -1;
	walk->too_large = walk->room != NULL && len > walk->room_len;
	if (walk->too_large)
		return -1;
	contents = walk->room != NULL ? walk->room : palloc(len);
	if (snappy_uncompress(compressed.data, compressed.len, contents, &len) == SNAPPY_OK)
		count = walk_entries(bytes_of(contents, len), walk);
	if (walk->room == NULL)
		pfree(contents);
	return count;
}

static int
walk_block(Bytes block, Walk *walk)
{
	size_t len = block.len - LDB_TRAILER_BYTES;

	if (block.len < LDB_TRAILER_BYTES ||
		fixed32_read(block.data + len + 1) != ldb_block_checksum(bytes_of(block.data, len + 1)))
		return -1;
	if (block.data[len] == BLOCK_SNAPPY)
		return walk_compressed(bytes_of(block.data, len), walk);
	return block.data[len] == BLOCK_UNCOMPRESSED ? walk_entries(bytes_of(block.data, len), walk) : -1;
}

bool
ldb_check_index(Bytes block, uint64 data_end, uint64 **starts, int *nblocks)
{
	Walk walk = {.is_index = true, .end = data_end};

	*nblocks = walk_block(block, &walk);
	if (*nblocks < 0 || walk.at != data_end)
		return false;
	walk.starts[*nblocks] = data_end;
	*starts = walk.starts;
	return true;
}

LdbUnpacked
ldb_unpack_data(Bytes block, char *room, size_t room_len, LdbEntry *entry)
{
	Walk walk = {.room = room, .room_len = room_len};

	if (walk_block(block, &walk) != 1)
		return walk.too_large ? LDB_TOO_LARGE : LDB_DAMAGED;
	*entry = walk.last;
	return LDB_UNPACKED;
}

bool
ldb_check_data(Bytes block)
{
	return walk_block(block, &(Walk){0}) == 1;
}
