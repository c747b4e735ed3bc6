/*
 * memstore_pool.c
 *		Finds a snapshot the MemStore of its epoch: the newest flush that it sees.
 *
 * A table shares the MemStores of its last two epochs.  A backend builds one of
 * its own for an older snapshot, for a flush that it has not committed, and
 * when shared memory is full.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/memstore_load.h"
#include "storage/memstore_node.h"
#include "storage/memstore_pool.h"
#include "storage/upkeep.h"
#include "utils/memutils.h"

/* A MemStore is built again long before the xids in it could wrap around. */
#define MAX_AGE_IN_XIDS (UINT64CONST(1) << 30)

/* Every view adds up the notes, so this many call for a flush, which folds them. */
#define MANY_NOTES 64

typedef struct PrivateMemStore
{
	Oid relid;
	bool own_batches;
	MemStore memstore;
} PrivateMemStore;

/* At most one of each kind for a table; the last one made comes last. */
static List *private_memstores;

static void
hold(MemStore *memstore, const MemStore *from)
{
	*memstore = *from;
	if (memstore->header != NULL)
		pg_atomic_fetch_add_u32(&memstore->header->refs, 1);
}

static MemStore
shared_memstore(dsa_area *area, dsa_pointer pointer)
{
	return (MemStore){dsa_get_address(area, pointer), pointer, area};
}

static void
release_slot(dsa_pointer *slot)
{
	MemStore memstore = shared_memstore(shared_memstore_area(), *slot);

	*slot = InvalidDsaPointer;
	memstore_release(&memstore);
}

static void
hold_shared(MemView *view, const dsa_pointer *slot)
{
	dsa_area *area = shared_memstore_area();
	MemStore found;

	LWLockAcquire(&view->store->shared->memstore_lock, LW_SHARED);
	found = shared_memstore(area, *slot);
	hold(&view->memstore, &found);
	LWLockRelease(&view->store->shared->memstore_lock);
}

static PrivateMemStore *
find_private(const Store *store, bool own_batches)
{
	ListCell *cell;

	foreach(cell, private_memstores)
	{
		PrivateMemStore *found = lfirst(cell);

		if (found->relid == store->relid && found->own_batches == own_batches)
			return found;
	}
	return NULL;
}

static void
drop_private(PrivateMemStore *dropped)
{
	private_memstores = list_delete_ptr(private_memstores, dropped);
	memstore_release(&dropped->memstore);
	pfree(dropped);
}

static bool
is_usable(const MemHeader *header, uint64 log_identity)
{
	return header != NULL && header->epoch.log_identity == log_identity &&
		   U64FromFullTransactionId(ReadNextFullTransactionId()) - U64FromFullTransactionId(header->born) <
			   MAX_AGE_IN_XIDS;
}

static bool
is_for(const MemHeader *header, const MemEpoch *epoch)
{
	return is_usable(header, epoch->log_identity) && header->epoch.note == epoch->note;
}

static bool
leaves_out_nothing_for(const MemHeader *header, Snapshot snapshot)
{
	return !TransactionIdIsValid(header->xid_limit) || TransactionIdPrecedesOrEquals(snapshot->xmax, header->xid_limit);
}

static void
load_private(MemView *view, Shadow *log, const MemEpoch *epoch)
{
	PrivateMemStore *found = find_private(view->store, epoch->own_batches);

	if (found != NULL && (!is_for(found->memstore.header, epoch) || found->memstore.header->full ||
						  !leaves_out_nothing_for(found->memstore.header, view->snapshot)))
	{
		drop_private(found);
		found = NULL;
	}
	if (found == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		found = palloc(sizeof(PrivateMemStore));
		*found = (PrivateMemStore){view->store->relid, epoch->own_batches};
		memstore_create(&found->memstore, NULL, epoch);
		private_memstores = lappend(private_memstores, found);
		MemoryContextSwitchTo(caller);
	}
	hold(&view->memstore, &found->memstore);
	memstore_load(view, log, true);
}

/* Holds the shared MemStore of the epoch, making it if that is the newest.  False if there is none. */
static bool
hold_shared_epoch(MemView *view, const MemEpoch *epoch)
{
	StoreShared *shared = view->store->shared;
	dsa_area *area = shared_memstore_area();
	MemStore found = {0};
	MemStore current;
	MemStore previous;
	bool same_log;

	LWLockAcquire(&shared->memstore_lock, LW_EXCLUSIVE);
	current = shared_memstore(area, shared->memstore);
	previous = shared_memstore(area, shared->previous_memstore);
	same_log = is_usable(current.header, epoch->log_identity);
	if (is_for(current.header, epoch))
		found = current;
	else if (is_for(previous.header, epoch))
		found = previous;
	else if (!same_log || current.header->epoch.note < epoch->note)
	{
		release_slot(&shared->previous_memstore);
		if (same_log && !current.header->full)
			shared->previous_memstore = shared->memstore;
		else
			release_slot(&shared->memstore);
		shared->memstore = InvalidDsaPointer;
		if (memstore_create(&found, area, epoch))
			shared->memstore = found.self;
	}
	hold(&view->memstore, &found);
	LWLockRelease(&shared->memstore_lock);
	return found.header != NULL;
}

/* Adds up the visible notes.  Returns whether the newest flush among them is that of the MemStore's epoch. */
static bool
read_notes(LogView *view)
{
	const MemStore *memstore = &view->common.memstore;
	int64 flush = 0;

	view->files_checksum = 0;
	view->notes = 0;
	view->own_note = 0;
	for (MemNote *note = memstore_follow(memstore, &memstore->header->newest_note); note != NULL;
		 note = memstore_follow(memstore, &note->older_note))
	{
		if (!memview_sees(&view->common, &note->batch))
			continue;
		view->files_checksum += note->checksum_change;
		view->notes++;
		if (note->batch.kind == BATCH_FLUSH_NOTE)
			flush = Max(flush, note->batch.id);
		else if (note->batch.kind == BATCH_OWN_FLUSH_NOTE && note->batch.state == WRITER_UNKNOWN)
			view->own_note = Max(view->own_note, note->batch.id);
	}
	return flush == memstore->header->epoch.note;
}

/*
 * Uses the MemStore at hand, or lets go of it.  Until its own flush is loaded,
 * only a snapshot that is known to see that flush can tell which rows it left.
 */
static bool
try_memstore(LogView *view, Shadow *log, uint64 log_identity)
{
	MemView *common = &view->common;
	MemHeader *header = common->memstore.header;
	int64 last_id = common->last_id;

	if (is_usable(header, log_identity) && leaves_out_nothing_for(header, common->snapshot))
	{
		int64 loaded = (int64) pg_atomic_read_u64(&header->loaded);

		pg_read_barrier();
		if ((loaded >= header->epoch.note || header->epoch.note == 0) && read_notes(view) &&
			(loaded >= last_id || (memstore_load(common, log, false) && read_notes(view))))
			return true;
	}
	common->last_id = last_id;
	memstore_release(&common->memstore);
	return false;
}

static bool
try_known_memstores(LogView *view, Shadow *log, uint64 log_identity, bool may_share)
{
	MemView *common = &view->common;
	PrivateMemStore *own = find_private(log->store, false);

	if (may_share)
	{
		hold_shared(common, &log->store->shared->memstore);
		if (try_memstore(view, log, log_identity))
		{
			if (own != NULL && !own->memstore.header->outdated)
				drop_private(own);
			return true;
		}
		hold_shared(common, &log->store->shared->previous_memstore);
		if (try_memstore(view, log, log_identity))
			return true;
	}
	if (own == NULL)
		return false;
	hold(&common->memstore, &own->memstore);
	return try_memstore(view, log, log_identity);
}

static void
build_memstore(LogView *view, Shadow *log, uint64 log_identity, bool may_share)
{
	MemView *common = &view->common;
	MemEpoch epoch = {.log_identity = log_identity};
	bool own_flush = memstore_find_epoch(log, common->snapshot, &epoch);
	int64 last_id = common->last_id;

	if (may_share && !own_flush && hold_shared_epoch(common, &epoch) && !memstore_load(common, log, true))
	{
		memstore_release(&common->memstore);
		common->last_id = last_id;
		upkeep_request_flush(log->store);
	}
	if (common->memstore.header == NULL)
		load_private(common, log, &epoch);
	if (!read_notes(view))
		store_corrupt(log->store, SHADOW_HLOG, epoch.note, "The notes of the flushes contradict each other.");
}

void
logview_open(LogView *view, Shadow *log, Snapshot snapshot)
{
	uint64 log_identity = hlog_identity(log);
	bool may_share = !store_written_outside(log->store);

	view->common = (MemView){.store = log->store, .snapshot = snapshot, .last_id = hlog_last_appended(log)};
	view->own = view->common;
	if (!try_known_memstores(view, log, log_identity, may_share))
		build_memstore(view, log, log_identity, may_share);
	if (view->own_note != 0)
		load_private(&view->own, log, &(MemEpoch){log_identity, view->own_note, view->own_note + 1, true});
	else if (view->notes > MANY_NOTES)
		upkeep_request_flush(log->store);
}

void
logview_close(LogView *view)
{
	memstore_release(&view->common.memstore);
	memstore_release(&view->own.memstore);
}

int64
memstore_pool_bytes(StoreShared *shared)
{
	dsa_area *area = shared_memstore_area();
	int64 bytes = 0;

	LWLockAcquire(&shared->memstore_lock, LW_SHARED);
	if (DsaPointerIsValid(shared->memstore))
		bytes += shared_memstore(area, shared->memstore).header->bytes;
	if (DsaPointerIsValid(shared->previous_memstore))
		bytes += shared_memstore(area, shared->previous_memstore).header->bytes;
	LWLockRelease(&shared->memstore_lock);
	return bytes;
}

static void
release_if_idle(dsa_pointer *slot)
{
	MemHeader *header = shared_memstore(shared_memstore_area(), *slot).header;

	if (header != NULL && pg_atomic_read_u32(&header->refs) == 1)
		release_slot(slot);
}

static void
evict_from(StoreShared *shared, void *current)
{
	bool mine = LWLockHeldByMe(&shared->memstore_lock);

	if (!mine && !LWLockConditionalAcquire(&shared->memstore_lock, LW_EXCLUSIVE))
		return;
	release_if_idle(&shared->previous_memstore);
	if (*(bool *) current)
		release_if_idle(&shared->memstore);
	if (!mine)
		LWLockRelease(&shared->memstore_lock);
}

void
memstore_pool_evict(bool current)
{
	shared_each_store(evict_from, &current);
}

void
memstore_pool_forget(StoreShared *shared)
{
	release_slot(&shared->memstore);
	release_slot(&shared->previous_memstore);
}

/* The last one stays, so that a table that does not fit in shared memory is not read again by every statement. */
void
memstore_pool_end_transaction(void)
{
	bool kept = false;

	for (int i = list_length(private_memstores) - 1; i >= 0; i--)
	{
		PrivateMemStore *found = list_nth(private_memstores, i);

		if (kept || found->own_batches || found->memstore.header->outdated)
			drop_private(found);
		else
			kept = true;
	}
}
