/*
 * launcher.c
 *		The clock of maintenance: has each database checked at every interval.
 *
 * It is connected to no database, so it can stay without standing in the way of
 * DROP DATABASE.  It exits when no widecol table is in use.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/settings.h"
#include "storage/shared.h"
#include "storage/waits.h"
#include "storage/workers.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* A worker with nothing to do stays for a second, so with this gap a sweep takes about two slots. */
#define STAGGER_MS 500

/* How pg_database marks a database whose DROP was interrupted. */
#define CONNECTION_LIMIT_OF_INVALID (-2)

typedef struct KnownStore
{
	Oid database;
	Oid relid;
} KnownStore;

PGDLLEXPORT void widecol_launcher_main(Datum argument);

static void
collect_store(StoreShared *shared, void *arg)
{
	List **stores = arg;
	KnownStore *store = palloc(sizeof(KnownStore));

	*store = (KnownStore){shared->database, shared->relid};
	*stores = lappend(*stores, store);
}

static List *
known_stores(void)
{
	List *stores = NIL;

	shared_each_store(collect_store, &stores);
	return stores;
}

/* Returns all databases; those that are to be checked go in "open" too. */
static List *
list_databases(List **open)
{
	MemoryContext caller = CurrentMemoryContext;
	List *all = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(caller);

		all = lappend_oid(all, database->oid);
		if (database->datallowconn && !database->datistemplate && database->datconnlimit != CONNECTION_LIMIT_OF_INVALID)
			*open = lappend_oid(*open, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return all;
}

/* Returns early if a signal comes. */
static void
nap(long milliseconds)
{
	wait_for_latch(WAIT_IDLE, milliseconds);
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

static long
time_to_next_sweep(TimestampTz last_sweep)
{
	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
										   last_sweep + widecol_settings.maintenance_interval * USECS_PER_SEC);
}

/* Each database gets its turn, however many there are and however few slots. */
static void
sweep_database(Oid database)
{
	while (widecol_settings.maintenance && !workers_request_sweep(database))
		nap(STAGGER_MS);
	nap(STAGGER_MS);
}

/* The stores are listed first: the database of each then either shows in the catalog, or is gone. */
static void
sweep_cluster(void)
{
	List *stores = known_stores();
	List *open = NIL;
	List *all = list_databases(&open);
	ListCell *cell;

	foreach(cell, stores)
	{
		const KnownStore *store = lfirst(cell);

		if (!list_member_oid(all, store->database))
			shared_forget_store(store->database, store->relid);
	}
	foreach(cell, open)
		sweep_database(lfirst_oid(cell));
}

void
widecol_launcher_main(Datum argument)
{
	TimestampTz last_sweep = GetCurrentTimestamp();

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!launcher_take_slot())
		return;
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "widecol launcher", ALLOCSET_DEFAULT_SIZES));
	do
	{
		MemoryContextReset(CurrentMemoryContext);
		while (time_to_next_sweep(last_sweep) > 0)
			nap(time_to_next_sweep(last_sweep));
		last_sweep = GetCurrentTimestamp();
		sweep_cluster();
	} while (known_stores() != NIL);
}
