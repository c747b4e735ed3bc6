/*
 * rowlock_moves.c
 *		Where rows have gone whose keys an UPDATE changed.
 *
 * A batch lists pairs of keys in the order of the moves.  A pair of empty keys
 * says that the list was cut short.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/cell.h"
#include "storage/hlog.h"
#include "storage/procarray.h"
#include "storage/rowlock_moves.h"
#include "storage/shared.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* The most memory that a transaction spends on the moves of one store. */
#define MOVES_MAX_BYTES (4 * 1024 * 1024)

typedef struct Move
{
	Bytes from;
	Bytes to;
	uint32 order; /* of an own move, its subtransaction; in a trail, its place */
} Move;

struct MoveTrail
{
	Store *store;
	Snapshot snapshot;
	MemoryContext context;
	uint64 movers; /* the shared count when it was read */
	List *pending; /* transactions that had published moves but not ended */
	bool cut_short;
	Move *moves; /* by "from", then in order */
	int count;
	int room;
};

static size_t
size_of_move(const Move *move)
{
	return sizeof(Move) + move->from.len + move->to.len;
}

void
moves_add(OwnMoves *own, Bytes from, Bytes to)
{
	MemoryContext caller;
	Move *move;

	if (own->moves != NIL && ((Move *) llast(own->moves))->from.len == 0)
		return;
	if (own->bytes > MOVES_MAX_BYTES)
		from = to = bytes_of("", 0);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	move = palloc(sizeof(Move) + from.len + to.len);
	move->from = bytes_of(memcpy(move + 1, from.data, from.len), from.len);
	move->to = bytes_of(memcpy((char *) (move + 1) + from.len, to.data, to.len), to.len);
	move->order = GetCurrentSubTransactionId();
	own->moves = lappend(own->moves, move);
	own->bytes += size_of_move(move);
	MemoryContextSwitchTo(caller);
}

void
moves_roll_back(OwnMoves *own, SubTransactionId aborted)
{
	while (own->moves != NIL && ((Move *) llast(own->moves))->order >= aborted)
	{
		own->bytes -= size_of_move(llast(own->moves));
		pfree(llast(own->moves));
		own->moves = list_delete_last(own->moves);
	}
}

void
moves_publish(const OwnMoves *own, Store *store)
{
	RowLockShared *table = &store->shared->rowlocks;
	RowMover self = {.owner = U64FromFullTransactionId(GetTopFullTransactionId())};
	RowMover *place;
	StringInfoData body;
	ListCell *cell;

	initStringInfo(&body);
	put_varint(&body, FORMAT_VERSION);
	put_varint(&body, LOCKS_BATCH_MOVES);
	foreach(cell, own->moves)
	{
		put_bytes(&body, ((Move *) lfirst(cell))->from);
		put_bytes(&body, ((Move *) lfirst(cell))->to);
	}
	self.stamp = hlog_append(store, BATCH_LOCKS, bytes_of(body.data, body.len), GetCurrentCommandId(true));

	LWLockAcquire(&store->shared->rowlock_lock, LW_EXCLUSIVE);
	place = &table->recent_movers[table->movers++ % ROWLOCK_RECENT_MOVERS];
	table->newest_earlier_mover = Max(table->newest_earlier_mover, place->owner);
	*place = self;
	LWLockRelease(&store->shared->rowlock_lock);
}

MoveTrail *
moves_open_trail(Store *store, Snapshot snapshot)
{
	MoveTrail *trail = palloc0(sizeof(MoveTrail));

	trail->store = store;
	trail->snapshot = snapshot;
	trail->context = AllocSetContextCreate(CurrentMemoryContext, "widecol moved rows", ALLOCSET_SMALL_SIZES);
	return trail;
}

/* Returns false if the trail is up to date, and otherwise gives the first stamp that can matter. */
static bool
is_stale(MoveTrail *trail, int64 *first)
{
	StoreShared *shared = trail->store->shared;
	const RowLockShared *table = &shared->rowlocks;
	uint64 xmin = full_xid_near(trail->snapshot->xmin, U64FromFullTransactionId(GetCurrentFullTransactionId()));
	bool stale;
	ListCell *cell;

	LWLockAcquire(&shared->rowlock_lock, LW_SHARED);
	*first = table->newest_earlier_mover >= xmin ? PG_INT64_MIN : PG_INT64_MAX;
	for (int i = 0; i < ROWLOCK_RECENT_MOVERS; i++)
	{
		if (table->recent_movers[i].owner >= xmin)
			*first = Min(*first, table->recent_movers[i].stamp);
	}
	stale = trail->movers != table->movers;
	trail->movers = table->movers;
	LWLockRelease(&shared->rowlock_lock);

	foreach(cell, trail->pending)
		stale |= !TransactionIdIsInProgress((TransactionId) lfirst_int(cell));
	return stale && *first != PG_INT64_MAX;
}

/* Whether the row starts a batch that was committed after the snapshot. */
static bool
starts_unseen_batch(MoveTrail *trail, ShadowScan *scan, const ShadowRow *row)
{
	HeapTupleHeaderData header;
	TransactionId writer;
	LogBatch batch;

	if (!hlog_peek(row, &batch) || batch.kind != BATCH_LOCKS)
		return false;
	shadow_scan_header(scan, row, &header);
	writer = HeapTupleHeaderGetXmin(&header);
	if (!XidInMVCCSnapshot(writer, trail->snapshot))
		return false;
	if (!TransactionIdIsInProgress(writer))
		return TransactionIdDidCommit(writer);
	trail->pending = lappend_int(trail->pending, (int) writer);
	return false;
}

static bool
read_batch(MoveTrail *trail, Bytes payload)
{
	LogBatch batch;
	ByteReader in;

	if (!hlog_decode(payload, &batch))
		return false;
	in = reader_of(bytes_copy(batch.body));
	if (get_varint(&in) != FORMAT_VERSION)
		return false;
	if (get_varint(&in) != LOCKS_BATCH_MOVES)
		return !in.failed;
	while (reader_left(&in) > 0)
	{
		Move move = {.order = trail->count};

		move.from = get_bytes(&in);
		move.to = get_bytes(&in);
		trail->cut_short |= move.from.len == 0;
		if (trail->count == trail->room)
			trail->moves = array_grow(trail->moves, &trail->room, sizeof(Move));
		trail->moves[trail->count++] = move;
	}
	return !in.failed;
}

static int
compare_moves(const void *a, const void *b)
{
	const Move *first = a;
	const Move *second = b;
	int order = bytes_compare(first->from, second->from);

	return order != 0 ? order : (first->order > second->order) - (first->order < second->order);
}

/* Of two moves of one row, the second waited for the first to commit, so its stamp is higher. */
static void
read_trail(MoveTrail *trail, int64 first)
{
	MemoryContext caller = MemoryContextSwitchTo(trail->context);
	bool wanted = false;
	BlobReader reader;
	Shadow log;
	ShadowScan scan;
	ShadowRow row;
	Bytes payload;

	MemoryContextReset(trail->context);
	trail->pending = NIL;
	trail->moves = NULL;
	trail->count = trail->room = 0;
	blob_reader_init(&reader, trail->store);
	shadow_open(&log, trail->store, SHADOW_HLOG, AccessShareLock);
	shadow_scan_begin(&scan, &log, SnapshotAny, first, PG_INT64_MAX, 0, ForwardScanDirection);
	while (shadow_scan_next(&scan, &row))
	{
		BlobState state;

		CHECK_FOR_INTERRUPTS();
		if (row.part == 0)
			wanted = starts_unseen_batch(trail, &scan, &row);
		state = wanted ? blob_add(&reader, &row, &payload) : BLOB_PARTIAL;
		if (state == BLOB_DAMAGED || (state == BLOB_WHOLE && !read_batch(trail, payload)))
			store_corrupt(trail->store, SHADOW_HLOG, row.id, "Its list of moved rows cannot be read.");
		wanted &= state != BLOB_WHOLE;
	}
	shadow_scan_end(&scan);
	shadow_close(&log);
	if (trail->count > 1)
		qsort(trail->moves, trail->count, sizeof(Move), compare_moves);
	MemoryContextSwitchTo(caller);
}

/* The first move away from wanted->from, at wanted->order or later; or NULL. */
static const Move *
next_move(const MoveTrail *trail, const Move *wanted)
{
	int low = 0;
	int high = trail->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare_moves(&trail->moves[middle], wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < trail->count && bytes_equal(trail->moves[low].from, wanted->from) ? &trail->moves[low] : NULL;
}

Bytes
moves_follow(MoveTrail *trail, Bytes key)
{
	Move at = {.from = key};
	const Move *move;
	int64 first;

	if (is_stale(trail, &first))
		read_trail(trail, first);
	if (trail->cut_short)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("row to be locked may have been moved by a concurrent update"),
						errdetail("Another transaction has changed more keys than can be followed."),
						errhint("Run the statement again.")));
	while ((move = next_move(trail, &at)) != NULL)
		at = (Move){.from = move->to, .order = move->order + 1};
	return at.from;
}
