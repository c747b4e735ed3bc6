/*
 * logwriter.c
 *		Logs a transaction's records, for all to index or for itself alone.
 *
 * Nobody else can flush a batch before it commits.  So a transaction that has
 * logged much goes over to private batches, which stay out of the shared
 * MemStore, and which it flushes itself as they pile up and before it commits.
 * Nor can anybody else compact its files, so it merges those too.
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

/* This many runs that have each been merged equally often are merged into one. */
#define MERGED_RUNS 12

typedef struct OwnRun
{
	int64 id;
	int merges;
} OwnRun;

static List *written_stores; /* in TopTransactionContext */

static void
list_store(Store *store)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!store->writes.listed)
		written_stores = lappend(written_stores, store);
	store->writes.listed = true;
	MemoryContextSwitchTo(caller);
}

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

void
logwriter_append(Store *store, Bytes records, CommandId cid)
{
	StoreWrites *writes = &store->writes;
	int64 cost = (int64) records.len + BATCH_BYTES;

	list_store(store);
	if (writes->shared_bytes > 0 && writes->shared_bytes + cost > (int64) logwriter_limit(store))
		writes->went_private = true;

	*(writes->went_private ? &writes->private_bytes : &writes->shared_bytes) += cost;
	if (writes->went_private && !writes->announced)
		with_latest_view(store, announce);
	hlog_append(store, writes->went_private ? BATCH_PRIVATE_RECORDS : BATCH_RECORDS, records, cid);
	upkeep_note_write(store, false);
}

static void
add_run(StoreWrites *writes, OwnRun run)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (writes->nruns == writes->runs_room)
		writes->runs = array_grow(writes->runs, &writes->runs_room, sizeof(OwnRun));
	writes->runs[writes->nruns++] = run;
	MemoryContextSwitchTo(caller);
}

void
logwriter_note_run(Store *store, int64 run)
{
	list_store(store);
	add_run(&store->writes, (OwnRun){run, 0});
}

static void
flush_own(View *view)
{
	RewriteResult result;

	view->store->writes.private_bytes = 0;
	if (!rewrite_flush_own(view, &result))
		return;
	logwriter_note_run(view->store, result.run);
	upkeep_note_write(view->store, true);
}

/* Runs that do not overlap slow no read, and are left as they are. */
static void
merge_own_runs(View *view)
{
	StoreWrites *writes = &view->store->writes;
	const Manifest *manifest = view->manifest;
	const OwnRun *runs = &writes->runs[writes->nruns -= MERGED_RUNS];
	const FileInfo **own = palloc(sizeof(FileInfo *) * manifest->nfiles);
	List *files = NIL;
	RewriteResult result;
	Layer *layers;

	for (int i = 0; i < manifest->nfiles; i++)
	{
		for (int run = 0; run < MERGED_RUNS; run++)
		{
			if (manifest->files[i]->run != runs[run].id)
				continue;
			own[list_length(files)] = manifest->files[i];
			files = lappend(files, unconstify(FileInfo *, manifest->files[i]));
		}
	}
	if (files_to_layers(own, list_length(files), &layers) <= MERGED_RUNS / 4)
		return;
	rewrite_own_files(view, files, &result);
	add_run(writes, (OwnRun){result.run, runs[0].merges + 1});
}

/* The work is a command of its own, so that the snapshots of the running ones keep what it replaces. */
static void
as_new_command(Store *store, void (*action)(View *))
{
	CommandCounterIncrement();
	with_latest_view(store, action);
	CommandCounterIncrement();
}

void
logwriter_relieve(Store *store)
{
	const StoreWrites *writes = &store->writes;

	if (unlikely(writes->private_bytes >= Min(store->schema->memstore_flushsize, MOST_PRIVATE_BYTES)))
		as_new_command(store, flush_own);
	while (unlikely(writes->nruns >= MERGED_RUNS) &&
		   writes->runs[writes->nruns - MERGED_RUNS].merges == writes->runs[writes->nruns - 1].merges)
		as_new_command(store, merge_own_runs);
}

void
logwriter_before_commit(StoreRefresher refresh)
{
	ListCell *cell;

	foreach(cell, written_stores)
	{
		Store *store = lfirst(cell);

		if (store->writes.went_private && refresh(store->relid))
			as_new_command(store, flush_own);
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
