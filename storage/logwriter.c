/*
 * logwriter.c
 *		Logs a transaction's records, for all to index or for itself alone.
 *
 * Nobody else can flush a batch before it commits.  So a transaction that has
 * logged much goes over to private batches, which stay out of the shared
 * MemStore, and which it flushes itself as they pile up and before it commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/logwriter.h"
#include "storage/rewrite.h"
#include "storage/settings.h"
#include "storage/upkeep.h"
#include "utils/memutils.h"

#define LOWEST_LIMIT (INT64CONST(64) * 1024)
#define HIGHEST_LIMIT (INT64CONST(2) * 1024 * 1024)

/* Private batches are flushed at memstore_flushsize, and at this at the latest. */
#define MOST_PRIVATE_BYTES (INT64CONST(24) * 1024 * 1024)

/* What a batch costs in a MemStore beside its records. */
#define BATCH_BYTES 64

static List *written_stores; /* in TopTransactionContext */

size_t
logwriter_limit(const Store *store)
{
	int64 limit = Min(Max(store->schema->memstore_flushsize / 2, LOWEST_LIMIT), HIGHEST_LIMIT);

	return Min(limit, (int64) widecol_settings.write_buffer * 1024);
}

/* Runs "action" on the latest view, in a context of its own. */
static void
with_latest_view(Store *store, void (*action)(View *))
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "widecol private batches", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	action(view_open_latest(store));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/*
 * An empty note tells this transaction's snapshots, in parallel workers too,
 * where its private batches start, and tells compactions that they exist.
 */
static void
announce(View *view)
{
	if (view->log.own_note == 0)
		hlog_append_note(view->store, BATCH_OWN_FLUSH_NOTE, 0, FirstCommandId);
	view->store->writes.announced = true;
}

int64
logwriter_append(Store *store, Bytes records, CommandId cid)
{
	StoreWrites *writes = &store->writes;
	int64 cost = (int64) records.len + BATCH_BYTES;
	int64 stamp;

	if (writes->shared_bytes == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		written_stores = lappend(written_stores, store);
		MemoryContextSwitchTo(caller);
	}
	else if (writes->shared_bytes + cost > (int64) logwriter_limit(store))
		writes->went_private = true;

	*(writes->went_private ? &writes->private_bytes : &writes->shared_bytes) += cost;
	if (writes->went_private && !writes->announced)
		with_latest_view(store, announce);
	stamp = hlog_append(store, writes->went_private ? BATCH_PRIVATE_RECORDS : BATCH_RECORDS, records, cid);
	upkeep_note_write(store, false);
	return stamp;
}

static void
flush_own(View *view)
{
	RewriteResult result;

	if (rewrite_flush_own(view, &result))
		upkeep_note_write(view->store, true);
}

/* The flush is a command of its own, so that the snapshots of the running ones keep their batches. */
static void
flush_private_batches(Store *store)
{
	CommandCounterIncrement();
	with_latest_view(store, flush_own);
	CommandCounterIncrement();
	store->writes.private_bytes = 0;
}

void
logwriter_relieve(Store *store)
{
	if (unlikely(store->writes.private_bytes >= Min(store->schema->memstore_flushsize, MOST_PRIVATE_BYTES)))
		flush_private_batches(store);
}

void
logwriter_before_commit(StoreRefresher refresh)
{
	ListCell *cell;

	foreach(cell, written_stores)
	{
		Store *store = lfirst(cell);

		if (store->writes.went_private && refresh(store->relid))
			flush_private_batches(store);
	}
}

void
logwriter_after_rollback(void)
{
	ListCell *cell;

	foreach(cell, written_stores)
		((Store *) lfirst(cell))->writes.announced = false;
}

void
logwriter_end_transaction(void)
{
	ListCell *cell;

	foreach(cell, written_stores)
		((Store *) lfirst(cell))->writes = (StoreWrites){0};
	written_stores = NIL;
}
