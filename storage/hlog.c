/*
 * hlog.c
 *		Appends to the HLog, and keeps the table's clock and counter bound.
 *
 * A batch is its kind, the counter bound when it was written, and its body.  A
 * flush leaves a note, so the newest batch is always there to restart both from.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "storage/hlog.h"
#include "storage/shared.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* What a heap tuple, its index entry and the blob's head add to a batch. */
#define BATCH_OVERHEAD 64

bool
hlog_decode(Bytes payload, LogBatch *batch)
{
	ByteReader in = reader_of(payload);
	uint64 kind = get_varint(&in);

	*batch = (LogBatch){.kind = (BatchKind) Min(kind, BATCH_LOCKS)};
	batch->counter_bound = get_varint(&in);
	batch->body = bytes_of(in.at, reader_left(&in));
	if (batch_is_note(batch->kind))
		batch->checksum_change = get_varint(&in);
	if (batch->kind == BATCH_FLUSH_NOTE)
		batch->first_live = get_signed(&in);
	return !in.failed && kind <= BATCH_LOCKS;
}

bool
hlog_peek(const ShadowRow *row, LogBatch *batch)
{
	Bytes payload;

	return blob_peek(row, &payload) && hlog_decode(payload, batch);
}

void
hlog_corrupt(const Store *store, int64 id)
{
	store_corrupt(store, SHADOW_HLOG, id, "The batch is incomplete or does not match its checksum.");
}

/*
 * A standby counts no resets, but its ids can fall too: on a new timeline, if that
 * server's clock is behind, and at any time if a subscription fills the table.
 */
uint64
hlog_identity(const Shadow *log)
{
	uint64 identity = pg_atomic_read_u64(&log->store->shared->resets) << 32 | shadow_filenode(log);
	TimeLineID timeline;
	XLogRecPtr replayed;

	if (!RecoveryInProgress())
		return identity;
	replayed = GetXLogReplayRecPtr(&timeline);
	return hash_bytes_extended((const unsigned char *) &identity, sizeof(identity),
							   store_is_subscribed(log->store) ? replayed : timeline);
}

static void
raise_to(pg_atomic_uint64 *number, uint64 at_least)
{
	uint64 seen = pg_atomic_read_u64(number);

	while (seen < at_least && !pg_atomic_compare_exchange_u64(number, &seen, at_least))
		;
}

/* Raises the counter bound to the batch's.  False if it is broken, which only an uncommitted one may be. */
static bool
read_bound(Shadow *log, Snapshot dirty, int64 id)
{
	bool committed = !TransactionIdIsValid(dirty->xmin);
	BlobState state = BLOB_PARTIAL;
	bool whole;
	BlobReader reader;
	ShadowScan scan;
	ShadowRow row;
	LogBatch batch;
	Bytes payload;

	blob_reader_init(&reader, log->store);
	shadow_scan_begin(&scan, log, dirty, id, id, 0, ForwardScanDirection);
	while (state == BLOB_PARTIAL && shadow_scan_next(&scan, &row))
		state = blob_add(&reader, &row, &payload);
	shadow_scan_end(&scan);
	whole = state == BLOB_WHOLE && hlog_decode(payload, &batch);
	if (whole)
		raise_to(&log->store->shared->counter_bound, batch.counter_bound);
	else if (committed)
		hlog_corrupt(log->store, id);
	pfree(reader.bytes.data);
	return whole;
}

/* Learns the clock and the bound from the newest batch that has committed or still may. */
static void
read_log_end(Shadow *log)
{
	StoreShared *shared = log->store->shared;
	int64 last_id = 0;
	SnapshotData dirty;
	ShadowScan scan;
	ShadowRow row;

	InitDirtySnapshot(dirty);
	shadow_scan_begin(&scan, log, &dirty, PG_INT64_MIN, PG_INT64_MAX, 0, BackwardScanDirection);
	while (last_id == 0 && shadow_scan_next(&scan, &row))
		if (read_bound(log, &dirty, row.id))
			last_id = row.id;
	shadow_scan_end(&scan);
	shared->last_stamp = Max(shared->last_stamp, last_id);
	pg_atomic_write_u64(&shared->last_appended, last_id);

	/* How much of the log is live is not known; a flush too many does no harm. */
	pg_atomic_write_u64(&shared->logged_bytes,
						pg_atomic_read_u64(&shared->flushed_bytes) +
							(last_id > 0 ? (uint64) RelationGetNumberOfBlocks(log->heap) * BLCKSZ : 0));
}

static void
follow_log(Shadow *log)
{
	StoreShared *shared = log->store->shared;
	uint64 identity = hlog_identity(log);

	if (likely(pg_atomic_read_u64(&shared->log_identity) == identity))
	{
		pg_read_barrier();
		return;
	}
	shadow_open_index(log);
	LWLockAcquire(&shared->append_lock, LW_EXCLUSIVE);
	read_log_end(log);
	pg_write_barrier();
	pg_atomic_write_u64(&shared->log_identity, identity);
	LWLockRelease(&shared->append_lock);
}

static StoreShared *
followed_store(Store *store)
{
	Shadow log;

	shadow_open(&log, store, SHADOW_HLOG, AccessShareLock);
	follow_log(&log);
	shadow_close(&log);
	return store->shared;
}

int64
hlog_last_appended(Shadow *log)
{
	if (RecoveryInProgress())
		return PG_INT64_MAX;
	follow_log(log);
	return (int64) pg_atomic_read_u64(&log->store->shared->last_appended);
}

void
hlog_await_append(Store *store)
{
	LWLockAcquire(&store->shared->append_lock, LW_SHARED);
	LWLockRelease(&store->shared->append_lock);
}

/* The caller holds the append lock. */
static int64
tick(Store *store)
{
	StoreShared *shared = store->shared;
	TimestampTz now = GetCurrentTimestamp();

	if (shared->last_stamp >= END_TIMESTAMP)
	{
		LWLockRelease(&shared->append_lock);
		store_corrupt(store, SHADOW_HLOG, shared->last_stamp, "Its id is not a time.");
	}
	return shared->last_stamp = Max(now, shared->last_stamp + 1);
}

int64
hlog_next_stamp(Store *store)
{
	StoreShared *shared = followed_store(store);
	int64 stamp;

	LWLockAcquire(&shared->append_lock, LW_EXCLUSIVE);
	stamp = tick(store);
	LWLockRelease(&shared->append_lock);
	return stamp;
}

void
hlog_advance_clock(Store *store, int64 stamp)
{
	StoreShared *shared = followed_store(store);

	LWLockAcquire(&shared->append_lock, LW_EXCLUSIVE);
	shared->last_stamp = Max(shared->last_stamp, stamp);
	LWLockRelease(&shared->append_lock);
}

int64
hlog_append(Store *store, BatchKind kind, Bytes body, CommandId cid)
{
	StoreShared *shared = store->shared;
	char *room = palloc(2 * VARINT_MAX_BYTES + body.len);
	char *start = room + 2 * VARINT_MAX_BYTES;
	char head[2 * VARINT_MAX_BYTES];
	size_t head_len;
	Shadow log;
	int64 stamp;

	store_check_writable(store);

	/* All that can wait or read the catalogs comes before the lock. */
	memcpy(start, body.data, body.len);
	shadow_open(&log, store, SHADOW_HLOG, RowExclusiveLock);
	shadow_open_index(&log);
	follow_log(&log);
	GetCurrentTransactionId();

	LWLockAcquire(&shared->append_lock, LW_EXCLUSIVE);
	stamp = tick(store);
	head_len = varint_write(varint_write(head, kind), pg_atomic_read_u64(&shared->counter_bound)) - head;
	memcpy(start - head_len, head, head_len);
	blob_insert(&log, stamp, bytes_of(start - head_len, head_len + body.len), cid);
	pg_atomic_write_u64(&shared->last_appended, stamp);
	if (kind == BATCH_RECORDS || kind == BATCH_LOCKS)
		pg_atomic_fetch_add_u64(&shared->logged_bytes, (int64) body.len + BATCH_OVERHEAD);
	LWLockRelease(&shared->append_lock);

	shadow_close(&log);
	pfree(room);
	return stamp;
}

int64
hlog_append_note(Store *store, BatchKind kind, uint64 checksum_change, CommandId cid)
{
	char body[VARINT_MAX_BYTES];

	return hlog_append(store, kind, bytes_of(body, varint_write(body, checksum_change) - body), cid);
}

int64
hlog_append_flush_note(Store *store, uint64 checksum_change, int64 first_live, CommandId cid)
{
	char body[2 * VARINT_MAX_BYTES];
	char *end = varint_write(varint_write(body, checksum_change), zigzag(first_live));

	return hlog_append(store, BATCH_FLUSH_NOTE, bytes_of(body, end - body), cid);
}

int64
hlog_backlog(Store *store)
{
	StoreShared *shared = store->shared;
	int64 flushed;

	if (pg_atomic_read_u64(&shared->log_identity) == 0)
		followed_store(store);
	flushed = (int64) pg_atomic_read_u64(&shared->flushed_bytes);
	return Max(0, (int64) pg_atomic_read_u64(&shared->logged_bytes) - flushed);
}

void
hlog_note_flushed(StoreShared *shared, uint64 logged_bytes)
{
	raise_to(&shared->flushed_bytes, Min(logged_bytes, pg_atomic_read_u64(&shared->logged_bytes)));
}

void
hlog_prepared_locks(Store *store, PreparedLocksVisitor visit, void *arg)
{
	SnapshotData dirty;
	BlobReader reader;
	bool wanted = false;
	Shadow log;
	ShadowScan scan;
	ShadowRow row;
	LogBatch batch;
	Bytes payload;

	InitDirtySnapshot(dirty);
	blob_reader_init(&reader, store);
	shadow_open(&log, store, SHADOW_HLOG, AccessShareLock);
	shadow_scan_begin(&scan, &log, &dirty, PG_INT64_MIN, PG_INT64_MAX, 0, ForwardScanDirection);
	while (shadow_scan_next(&scan, &row))
	{
		/* A dirty snapshot names the inserter of a row only while it is running. */
		if (row.part == 0)
			wanted = hlog_peek(&row, &batch) && batch.kind == BATCH_LOCKS;
		if (wanted && TransactionIdIsValid(dirty.xmin) && blob_add(&reader, &row, &payload) == BLOB_WHOLE &&
			hlog_decode(payload, &batch))
			visit(dirty.xmin, batch.body, arg);
	}
	shadow_scan_end(&scan);
	shadow_close(&log);
	pfree(reader.bytes.data);
}

static uint64
magnitude(int64 n)
{
	return n < 0 ? 0 - (uint64) n : (uint64) n;
}

/* The caller's lock on the table keeps the log, and so the bound, from being replaced. */
static pg_atomic_uint64 *
counter_bound(Store *store)
{
	StoreShared *shared = store->shared;
	uint64 identity = pg_atomic_read_u64(&shared->log_identity);

	if (identity == 0 || identity >> 32 != (uint32) pg_atomic_read_u64(&shared->resets))
		followed_store(store);
	return &shared->counter_bound;
}

bool
hlog_reserve_increment(Store *store, int64 delta)
{
	pg_atomic_uint64 *bound = counter_bound(store);
	uint64 seen = pg_atomic_read_u64(bound);

	do
	{
		if (seen > PG_INT64_MAX || magnitude(delta) > PG_INT64_MAX - seen)
			return false;
	} while (!pg_atomic_compare_exchange_u64(bound, &seen, seen + magnitude(delta)));
	return true;
}

void
hlog_note_counter(Store *store, int64 value)
{
	raise_to(counter_bound(store), magnitude(value));
}
