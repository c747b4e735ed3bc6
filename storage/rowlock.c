/*
 * rowlock.c
 *		Locks on rowkeys: waiting, escalation and prepared transactions.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "storage/lmgr.h"
#include "storage/rowlock_moves.h"
#include "storage/rowlock_table.h"
#include "storage/shared.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

/* Keys of one store and mode that a transaction locks one by one: enough to give 10,000 rows new keys. */
#define KEYS_PER_STORE 20480

/* Once it holds this many in all stores together, it gets only a few in each further one. */
#define KEYS_PER_TRANSACTION 65536
#define FEW_KEYS 256

/* How much of a store this transaction has locked in one mode. */
typedef enum Reach
{
	REACH_KEYS,
	REACH_ALL_BUT_HELD, /* all keys, but for some that others locked or waited for first */
	REACH_ALL
} Reach;

typedef struct ModeLocks
{
	Reach reach;
	int64 keys;			  /* locked one by one, or checked since the last look at the whole table */
	uint64 escalated_by;  /* the owner of the entry for all keys */
	uint64 newest_writer; /* with REACH_ALL: of any key, among the others */
} ModeLocks;

struct RowLocks
{
	dlist_node node;
	Store *store;
	StoreShared *shared;
	Oid relid;
	ModeLocks modes[ROWLOCK_MODES];
	int64 entered;
	uint64 owner;		  /* of the last lock */
	uint64 newest_writer; /* of its key, among the others */
	uint64 epoch;
	uint64 drops_seen;
	OwnMoves moves;
};

/* In TopTransactionContext, the most recently used first. */
static dlist_head open_stores = DLIST_STATIC_INIT(open_stores);
static int64 keys_of_transaction;

/* Never HASH_OF_ALL_KEYS.  Prepared transactions store it, so it must not change. */
static inline uint64
hash_of_key(Bytes key)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) key.data, (int) key.len, 0);

	return (hash & ~TAG_FLAG_MASK) | (TAG_FLAG_MASK + 1);
}

static bool
table_exists(const RowLocks *locks)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(locks->relid));
}

static void
save_for_prepare(RowLocks *locks)
{
	StringInfoData body;

	initStringInfo(&body);
	put_varint(&body, FORMAT_VERSION);
	put_varint(&body, LOCKS_BATCH_TAGS);
	LWLockAcquire(&locks->shared->rowlock_lock, LW_EXCLUSIVE);
	locktable_list_own(&locks->shared->rowlocks, U64FromFullTransactionId(GetTopFullTransactionId()), &body);
	LWLockRelease(&locks->shared->rowlock_lock);
	hlog_append(locks->store, BATCH_LOCKS, bytes_of(body.data, body.len), GetCurrentCommandId(true));
}

/* Visits each store that still has shared memory; ours may have been dropped. */
static void
shrink_if_large(StoreShared *shared, void *arg)
{
	const RowLocks *locks = arg;

	if (shared != locks->shared)
		return;
	LWLockAcquire(&shared->rowlock_lock, LW_EXCLUSIVE);
	locktable_shrink(&shared->rowlocks, locks->owner);
	LWLockRelease(&shared->rowlock_lock);
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	bool ending = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	bool ended = event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT;
	dlist_iter iter;

	dlist_foreach(iter, &open_stores)
	{
		RowLocks *locks = dlist_container(RowLocks, node, iter.cur);

		if (ending && locks->moves.moves != NIL && table_exists(locks))
			moves_publish(&locks->moves, locks->store);
		if (event == XACT_EVENT_PRE_PREPARE && locks->owner != 0 && table_exists(locks))
			save_for_prepare(locks);
		if (ended && locks->entered > ROWLOCK_INLINE_SURVIVORS)
			shared_each_store(shrink_if_large, locks);
	}
	if (ended || event == XACT_EVENT_PREPARE)
	{
		dlist_init(&open_stores);
		keys_of_transaction = 0;
	}
}

/* A rollback takes with it the escalations of that subtransaction and of later ones. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	uint64 aborted;
	dlist_iter iter;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	aborted = U64FromFullTransactionId(GetCurrentFullTransactionIdIfAny());
	dlist_foreach(iter, &open_stores)
	{
		RowLocks *locks = dlist_container(RowLocks, node, iter.cur);

		moves_roll_back(&locks->moves, self);
		for (int mode = 0; mode < ROWLOCK_MODES; mode++)
		{
			if (aborted != 0 && locks->modes[mode].escalated_by >= aborted)
				locks->modes[mode] = (ModeLocks){0};
		}
	}
}

/* Collects the requests that a prepared transaction's batch stands for. */
static void
read_prepared_locks(TransactionId xid, Bytes body, void *arg)
{
	StringInfo requests = arg;
	ByteReader in = reader_of(body);
	LockRequest request = {.owner = full_xid_near(xid, U64FromFullTransactionId(ReadNextFullTransactionId()))};

	if (get_varint(&in) != FORMAT_VERSION)
		reader_fail(&in);
	if (get_varint(&in) == LOCKS_BATCH_MOVES)
		return;
	while (reader_left(&in) > 0)
	{
		uint64 tag = get_varint(&in);

		request.hash = tag & ~TAG_FLAG_MASK;
		request.mode = (RowLockMode) Min(tag & TAG_MODE_MASK, ROWLOCK_EXCLUSIVE);
		appendBinaryStringInfo(requests, (const char *) &request, sizeof(request));
	}
	if (in.failed)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the row locks of prepared transaction %u cannot be read", xid),
						errhint("Commit or roll back that transaction; pg_prepared_xacts lists it.")));
}

/* Shared memory starts empty, but a prepared transaction's locks outlive a restart. */
static void
recover_prepared_locks(Store *store)
{
	RowLockShared *table = &store->shared->rowlocks;
	StringInfoData requests;

	initStringInfo(&requests);
	if (max_prepared_xacts > 0)
		hlog_prepared_locks(store, read_prepared_locks, &requests);

	LWLockAcquire(&store->shared->rowlock_lock, LW_EXCLUSIVE);
	for (size_t i = 0; !table->recovered && i < requests.len / sizeof(LockRequest); i++)
	{
		const LockRequest *request = (const LockRequest *) requests.data + i;
		LockSurvey survey;

		locktable_survey_key(table, request, &survey);
		if (!survey.held)
			locktable_enter(table, request, &survey, false);

		/* It may have changed keys too. */
		table->newest_earlier_mover = Max(table->newest_earlier_mover, request->owner);
		table->movers++;
	}
	table->recovered = true;
	LWLockRelease(&store->shared->rowlock_lock);
	pfree(requests.data);
}

RowLocks *
rowlock_open(Store *store)
{
	static bool registered = false;
	RowLocks *locks;
	dlist_iter iter;

	dlist_foreach(iter, &open_stores)
	{
		locks = dlist_container(RowLocks, node, iter.cur);
		if (locks->store == store && locks->shared == store->shared)
		{
			dlist_move_head(&open_stores, &locks->node);
			return locks;
		}
	}
	if (!registered)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		registered = true;
	}
	if (!store->shared->rowlocks.recovered)
		recover_prepared_locks(store);

	locks = MemoryContextAllocZero(TopTransactionContext, sizeof(RowLocks));
	locks->store = store;
	locks->shared = store->shared;
	locks->relid = store->relid;
	dlist_push_head(&open_stores, &locks->node);
	return locks;
}

/* Takes note of whose writes the holder of a new lock must see. */
static void
learn_writers(RowLocks *locks, const LockSurvey *survey)
{
	const RowLockShared *table = &locks->shared->rowlocks;

	if (survey->newest_writer != 0 || table->drops != locks->drops_seen)
		locks->epoch++;
	locks->drops_seen = table->drops;
	locks->newest_writer = Max(survey->newest_writer, table->newest_dropped);
}

/*
 * Locks all keys that nobody else holds or waits for.  No other lock that conflicts
 * is granted from then on, so once those others are gone there is nothing left to check.
 */
static void
escalate(RowLocks *locks, const LockRequest *request)
{
	ModeLocks *mode = &locks->modes[request->mode];
	RowLockShared *table = &locks->shared->rowlocks;
	LockSurvey survey;

	if (mode->reach == REACH_KEYS)
	{
		locktable_escalate(table, request);
		mode->escalated_by = request->owner;
		keys_of_transaction -= mode->keys;
	}
	locktable_survey_all(table, request, &survey);
	learn_writers(locks, &survey);
	mode->reach = survey.holder != 0 || survey.waiter != 0 ? REACH_ALL_BUT_HELD : REACH_ALL;
	mode->newest_writer = locks->newest_writer;
	mode->keys = 0;
}

static void
grant(RowLocks *locks, const LockRequest *request, const LockSurvey *survey)
{
	ModeLocks *mode = &locks->modes[request->mode];

	learn_writers(locks, survey);
	if (!survey->needs_entry && mode->reach == REACH_KEYS && !request->queued)
		return;
	if (survey->needs_entry || request->queued)
	{
		locktable_enter(&locks->shared->rowlocks, request, survey, false);
		locks->entered++;
	}
	if (mode->reach == REACH_KEYS)
		keys_of_transaction++;
	if (++mode->keys >= (keys_of_transaction > KEYS_PER_TRANSACTION ? FEW_KEYS : KEYS_PER_STORE))
		escalate(locks, request);
}

/* Grants the lock and returns InvalidTransactionId, or returns who is in the way. */
static TransactionId
try_lock(RowLocks *locks, LockRequest *request, bool *upgrade)
{
	RowLockShared *table = &locks->shared->rowlocks;
	LockSurvey survey;
	uint64 obstacle;

	LWLockAcquire(&locks->shared->rowlock_lock, LW_EXCLUSIVE);
	locktable_survey_key(table, request, &survey);
	obstacle = survey.holder != 0 ? survey.holder : survey.waiter;
	if (obstacle == 0)
		grant(locks, request, &survey);
	else if (request->queued && !request->waiting)
	{
		request->ahead = locktable_holders_of_all(table);
		request->waiting = true;
		locktable_enter(table, request, &survey, true);
	}
	LWLockRelease(&locks->shared->rowlock_lock);
	*upgrade = survey.holds_any;
	return (TransactionId) obstacle;
}

/*
 * Waiters line up on a tuple lock named after the key, as for a heap tuple, so
 * they are served in order.  One who holds the key in another mode skips the
 * line, whose head may be waiting for it.
 */
static void
wait_for_lock(RowLocks *locks, LockRequest *request, bool upgrade)
{
	static const LOCKMODE line_modes[ROWLOCK_MODES] = {RowExclusiveLock, ShareLock, ExclusiveLock};
	bool in_line = !upgrade;
	TransactionId obstacle;
	LOCKTAG line;

	SET_LOCKTAG_TUPLE(line, MyDatabaseId, locks->relid, (uint32) (request->hash >> 32), (uint16) (request->hash >> 16));
	if (in_line)
		(void) LockAcquire(&line, line_modes[request->mode], false, false);
	request->queued = true;
	while (TransactionIdIsValid(obstacle = try_lock(locks, request, &upgrade)))
		XactLockTableWait(obstacle, NULL, NULL, XLTW_None);
	if (in_line)
		LockRelease(&line, line_modes[request->mode], false);
	list_free(request->ahead);
}

bool
rowlock_acquire(RowLocks *locks, Bytes key, RowLockMode mode, LockWaitPolicy policy)
{
	const ModeLocks *all = &locks->modes[locks->modes[ROWLOCK_EXCLUSIVE].reach == REACH_ALL ? ROWLOCK_EXCLUSIVE : mode];
	LockRequest request = {.mode = mode};
	bool upgrade;

	if (all->reach == REACH_ALL)
	{
		locks->newest_writer = all->newest_writer;
		return true;
	}
	request.hash = hash_of_key(key);
	request.owner = locks->owner = U64FromFullTransactionId(GetCurrentFullTransactionId());
	if (!TransactionIdIsValid(try_lock(locks, &request, &upgrade)))
		return true;
	if (policy != LockWaitBlock)
		return false;
	wait_for_lock(locks, &request, upgrade);
	return true;
}

bool
rowlock_snapshot_is_current(const RowLocks *locks, Snapshot snapshot)
{
	return locks->newest_writer < full_xid_near(snapshot->xmin, locks->owner);
}

void
rowlock_note_move(RowLocks *locks, Bytes from, Bytes to)
{
	moves_add(&locks->moves, from, to);
}

uint64
rowlock_epoch(const RowLocks *locks)
{
	return locks->epoch;
}
