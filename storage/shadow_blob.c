/*
 * shadow_blob.c
 *		Checksummed byte strings in shadow-table rows.
 *
 * A blob is the format version, the payload's length, a CRC32C of the table's
 * lineage, the id and the payload, and the payload.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "storage/shadow.h"
#include "utils/memutils.h"

static uint32
blob_checksum(uint32 lineage, int64 id, Bytes payload)
{
	uint32 stored_lineage = pg_hton32(lineage);
	uint64 stored_id = pg_hton64((uint64) id);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &stored_lineage, sizeof(stored_lineage));
	COMP_CRC32C(crc, &stored_id, sizeof(stored_id));
	COMP_CRC32C(crc, payload.data, payload.len);
	FIN_CRC32C(crc);
	return pg_hton32(crc);
}

void
blob_insert(Shadow *shadow, int64 id, Bytes payload, CommandId cid)
{
	char first[SHADOW_PART_BYTES];
	char *at = varint_write(varint_write(first, FORMAT_VERSION), payload.len);
	uint32 checksum = blob_checksum(shadow->store->schema->lineage, id, payload);
	size_t taken;

	memcpy(at, &checksum, sizeof(checksum));
	at += sizeof(checksum);
	taken = Min(payload.len, (size_t) (first + sizeof(first) - at));
	memcpy(at, payload.data, taken);
	shadow_insert(shadow, id, 0, bytes_of(first, at + taken - first), cid);
	if (taken < payload.len)
		shadow_insert(shadow, id, 1, bytes_of(payload.data + taken, payload.len - taken), cid);
}

/* Leaves "in" at the payload. */
static bool
read_head(ByteReader *in, uint64 *length, Bytes *checksum)
{
	uint64 version = get_varint(in);

	*length = get_varint(in);
	*checksum = get_raw(in, sizeof(uint32));
	return !in->failed && version == FORMAT_VERSION && *length < MaxAllocSize / 2;
}

bool
blob_peek(const ShadowRow *row, Bytes *payload)
{
	ByteReader in = reader_of(row->data);
	uint64 length;
	Bytes checksum;

	if (row->part != 0 || !read_head(&in, &length, &checksum))
		return false;
	*payload = get_raw(&in, reader_left(&in));
	return true;
}

static BlobState
check_blob(BlobReader *reader, Bytes *payload)
{
	ByteReader in = reader_of(bytes_of(reader->bytes.data, reader->bytes.len));
	uint64 *expected = &reader->expected;
	Bytes checksum;
	uint32 computed;

	if (!read_head(&in, expected, &checksum) || reader_left(&in) > *expected)
		return BLOB_DAMAGED;
	if (reader_left(&in) < *expected)
		return BLOB_PARTIAL;
	*payload = get_raw(&in, *expected);
	computed = blob_checksum(reader->lineage, reader->id, *payload);
	return memcmp(&computed, checksum.data, sizeof(computed)) == 0 ? BLOB_WHOLE : BLOB_DAMAGED;
}

void
blob_reader_init(BlobReader *reader, const Store *store)
{
	*reader = (BlobReader){.lineage = store->schema->lineage};
	initStringInfo(&reader->bytes);
}

BlobState
blob_add(BlobReader *reader, const ShadowRow *row, Bytes *payload)
{
	BlobState state;

	if (row->part == 0)
	{
		reader->id = row->id;
		reader->bytes.len = 0;
	}
	else if (reader->bytes.len == 0 || row->id != reader->id || row->part != reader->next_part)
		return BLOB_DAMAGED;

	reader->next_part = row->part + 1;
	put_raw(&reader->bytes, row->data);
	state = check_blob(reader, payload);
	if (state != BLOB_PARTIAL)
		reader->bytes.len = 0;
	return state;
}

void
blob_scan(Shadow *shadow, Snapshot snapshot, BlobVisitor visit, void *arg)
{
	BlobState state = BLOB_WHOLE;
	BlobReader reader;
	ShadowScan scan;
	ShadowRow row;
	Bytes payload;

	blob_reader_init(&reader, shadow->store);
	shadow_scan_begin(&scan, shadow, snapshot, PG_INT64_MIN, PG_INT64_MAX, 0, ForwardScanDirection);
	while (shadow_scan_next(&scan, &row))
	{
		if (state == BLOB_PARTIAL && row.id != reader.id)
			break;
		state = blob_add(&reader, &row, &payload);
		if (state == BLOB_DAMAGED)
			store_corrupt(shadow->store, shadow->kind, row.id, "An entry does not match its checksum.");
		if (state == BLOB_WHOLE)
			visit(row.id, payload, arg);
	}
	if (state == BLOB_PARTIAL)
		store_corrupt(shadow->store, shadow->kind, reader.id, "The end of an entry is missing.");
	shadow_scan_end(&scan);
	pfree(reader.bytes.data);
}
