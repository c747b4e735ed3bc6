/*
 * shadow.h
 *		Rows of the shadow tables, read and written without SQL.
 *
 * A row is part "part" of the byte string "id".  Parts fit a heap page, so
 * nothing is ever toasted.  No privileges are checked and no triggers fire.
 */
#ifndef WIDECOL_SHADOW_H
#define WIDECOL_SHADOW_H

#include "access/genam.h"
#include "access/htup_details.h"
#include "storage/store.h"
#include "utils/snapshot.h"

/* The most that one row holds: it then fills a page. */
#define SHADOW_PART_BYTES 8112

/* An open shadow table.  Its lock is held to the end of the transaction. */
typedef struct Shadow
{
	Store *store;
	ShadowKind kind;
	LOCKMODE lockmode;
	Relation heap;
	Relation index; /* opened at first need */
} Shadow;

typedef struct ShadowRow
{
	int64 id;
	int32 part;
	Bytes data;
	ItemPointerData tid;
	HeapTuple tuple;
} ShadowRow;

extern void shadow_open(Shadow *shadow, Store *store, ShadowKind kind, LOCKMODE lockmode);
extern void shadow_open_index(Shadow *shadow);
extern void shadow_close(Shadow *shadow);

/* Changes when TRUNCATE or VACUUM FULL moves the rows. */
extern Oid shadow_filenode(const Shadow *shadow);

/* Inserts "data" as parts from "part" on, each full but the last, and at least one. */
extern void shadow_insert(Shadow *shadow, int64 id, int32 part, Bytes data, CommandId cid);

/* Deletes the visible parts of "id".  Raises 40001 if another transaction has. */
extern void shadow_delete(Shadow *shadow, int64 id, Snapshot snapshot, CommandId cid);
extern void shadow_delete_row(Shadow *shadow, ItemPointer tid, CommandId cid);

typedef struct ShadowScan
{
	Shadow *shadow;
	IndexScanDesc scan;
	struct TupleTableSlot *slot;
	ScanDirection direction;
} ShadowScan;

/* Rows in key order, with first_id <= id <= last_id and part >= first_part. */
extern void shadow_scan_begin(ShadowScan *scan, Shadow *shadow, Snapshot snapshot, int64 first_id, int64 last_id,
							  int32 first_part, ScanDirection direction);

/* The row's bytes live until the next call. */
extern bool shadow_scan_next(ShadowScan *scan, ShadowRow *row);
extern void shadow_scan_end(ShadowScan *scan);

/* Whether another snapshot sees the row that the scan has just returned. */
extern bool shadow_scan_sees(ShadowScan *scan, const ShadowRow *row, Snapshot snapshot);

/* A consistent copy of that row's header. */
extern void shadow_scan_header(ShadowScan *scan, const ShadowRow *row, HeapTupleHeaderData *header);

/*
 * A blob is a string with a version, a length and a checksum that covers its
 * id.  The HLog and the file list are made of blobs.
 */
extern void blob_insert(Shadow *shadow, int64 id, Bytes payload, CommandId cid);

/* Puts a blob together from its rows. */
typedef struct BlobReader
{
	StringInfoData bytes;
	int64 id;
	int32 next_part;
	uint64 expected;
	uint32 lineage;
} BlobReader;

extern void blob_reader_init(BlobReader *reader, const Store *store);

typedef enum BlobState
{
	BLOB_PARTIAL,
	BLOB_WHOLE, /* *payload is set, until the next call */
	BLOB_DAMAGED
} BlobState;

/* Part 0 starts a new blob. */
extern BlobState blob_add(BlobReader *reader, const ShadowRow *row, Bytes *payload);

/* The start of the payload, unchecked, from part 0. */
extern bool blob_peek(const ShadowRow *row, Bytes *payload);

/* Calls "visit" for each visible blob, by rising id.  Raises data_corrupted. */
typedef void (*BlobVisitor)(int64 id, Bytes payload, void *arg);
extern void blob_scan(Shadow *shadow, Snapshot snapshot, BlobVisitor visit, void *arg);

#endif
