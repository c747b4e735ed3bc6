/*
 * store.c
 *		A backend's stores, and what the end of a transaction does to them.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/hlog.h"
#include "storage/logwriter.h"
#include "storage/memstore_pool.h"
#include "storage/shared.h"
#include "storage/view.h"
#include "storage/writebuffer.h"
#include "utils/catcache.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

typedef enum EventKind
{
	EVENT_CREATE,
	EVENT_DROP,
	EVENT_OUTSIDE_WRITE,
	EVENT_TRUNCATE,
	EVENT_FLUSH
} EventKind;

/* Something that this transaction did, which shared memory learns of at its end. */
typedef struct Event
{
	EventKind kind;
	Oid relid;
	SubTransactionId subxact;
	uint64 logged_bytes;
} Event;

static HTAB *stores;
static StoreRefresher refresh_store;
static List *events; /* in TopTransactionContext */

static Event *
find_event(EventKind kind, Oid relid)
{
	ListCell *cell;

	foreach(cell, events)
	{
		Event *event = lfirst(cell);

		if (event->kind == kind && event->relid == relid)
			return event;
	}
	return NULL;
}

static Event *
add_event(EventKind kind, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Event *event = palloc(sizeof(Event));

	/* Attaching can fail, which it must not do once the transaction has ended. */
	shared_area();
	shared_memstore_area();
	*event = (Event){kind, relid, GetCurrentSubTransactionId(), 0};
	events = lappend(events, event);
	MemoryContextSwitchTo(caller);
	return event;
}

static void
note_if_new(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);

	if (rel->rd_createSubid != InvalidSubTransactionId && find_event(EVENT_CREATE, relid) == NULL)
		add_event(EVENT_CREATE, relid)->subxact = rel->rd_createSubid;
	RelationClose(rel);
}

static SchemaTraits
traits_of(const Schema *schema)
{
	SchemaTraits traits = {0};

	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		const Column *column = &schema->columns[slot];

		traits.expires |= cell_live_from(column, 0, PG_INT64_MIN) != PG_INT64_MIN;
		traits.keeps_deleted |= cell_keeps_deleted(column);
		traits.counts |= column->role == COLUMN_COUNTER;
		traits.passive |= column->role == COLUMN_PASSIVE;
	}
	return traits;
}

Store *
store_attach(Oid relid, const Schema *schema, const Oid *shadow, const Oid *shadow_index)
{
	StoreShared *shared = shared_store(relid);
	Store *store;
	bool found;

	note_if_new(relid);
	store = hash_search(stores, &relid, HASH_ENTER, &found);
	if (!found)
		*store = (Store){.relid = relid};
	else if (store->shared != shared || memcmp(store->shadow, shadow, sizeof(store->shadow)) != 0)
		view_forget(store);
	memcpy(store->shadow, shadow, sizeof(store->shadow));
	memcpy(store->shadow_index, shadow_index, sizeof(store->shadow_index));
	store->schema = schema;
	store->traits = traits_of(schema);
	store->shared = shared;
	return store;
}

void
store_truncate(Store *store)
{
	List *rels = NIL;
	List *relids = NIL;
	List *logged = NIL;
	bool written_outside = store_written_outside(store);
	ListCell *cell;

	store_check_writable(store);
	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		Relation rel = table_open(store->shadow[kind], AccessExclusiveLock);

		CheckTableNotInUse(rel, "TRUNCATE");
		rels = lappend(rels, rel);
		relids = lappend_oid(relids, RelationGetRelid(rel));
		if (RelationIsLogicallyLogged(rel))
			logged = lappend_oid(logged, RelationGetRelid(rel));
	}
#if PG_VERSION_NUM >= 160000
	ExecuteTruncateGuts(rels, relids, logged, DROP_RESTRICT, false, false);
#else
	ExecuteTruncateGuts(rels, relids, logged, DROP_RESTRICT, false);
#endif
	foreach(cell, rels)
		table_close(lfirst(cell), NoLock);

	/* The shadow tables' triggers took this for a write with SQL. */
	if (!written_outside)
		events = list_delete_ptr(events, find_event(EVENT_OUTSIDE_WRITE, store->relid));

	/* A table made in this transaction is emptied in place, with no new filenode to show it. */
	pg_atomic_fetch_add_u64(&store->shared->resets, 1);
	add_event(EVENT_TRUNCATE, store->relid);
	store_note_flush(store, pg_atomic_read_u64(&store->shared->logged_bytes));
	store->writes.announced = false;
}

void
store_note_outside_write(Oid relid, Oid shadow_relid)
{
	if (find_event(EVENT_OUTSIDE_WRITE, relid) == NULL)
		add_event(EVENT_OUTSIDE_WRITE, relid);
	pg_atomic_fetch_add_u64(&shared_store(relid)->resets, 1);
}

bool
store_written_outside(const Store *store)
{
	return events != NIL && find_event(EVENT_OUTSIDE_WRITE, store->relid) != NULL;
}

bool
store_is_subscribed(const Store *store)
{
	CatCList *list = SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(store->shadow[SHADOW_HLOG]));
	bool subscribed = list->n_members > 0;

	ReleaseSysCacheList(list);
	return subscribed;
}

void
store_check_writable(const Store *store)
{
	if (store_is_subscribed(store))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" is filled by a subscription", get_rel_name(store->relid)),
						errhint("Write on the publisher, or drop the subscription.")));
}

void
store_note_drop(Oid relid)
{
	add_event(EVENT_DROP, relid);
}

void
store_note_flush(Store *store, uint64 logged_bytes)
{
	add_event(EVENT_FLUSH, store->relid)->logged_bytes = logged_bytes;
}

int64
store_fence(Store *store)
{
	return hlog_append_note(store, BATCH_FILES_NOTE, 0, GetCurrentCommandId(true));
}

void
store_corrupt(const Store *store, ShadowKind kind, int64 id, const char *detail)
{
	static const char *const what[SHADOW_KINDS] = {"HLog batch", "the entry of file", "file"};

	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("table \"%s\" is damaged in %s " INT64_FORMAT " of \"%s\"", get_rel_name(store->relid),
						   what[kind], id, get_rel_name(store->shadow[kind])),
					errdetail_internal("%s", detail),
					errhint("widecol.verify() lists all faults. Restore a backup, or save the other rows as "
							"docs/damage.md describes.")));
}

static void
forget_store(Oid relid)
{
	Store *store = hash_search(stores, &relid, HASH_FIND, NULL);

	if (store != NULL)
	{
		view_forget(store);
		store->shared = NULL;
	}
	shared_forget_store(MyDatabaseId, relid);
}

static void
apply_event(const Event *event, bool committed)
{
	if (event->kind == EVENT_OUTSIDE_WRITE || (event->kind == EVENT_TRUNCATE && !committed))
		pg_atomic_fetch_add_u64(&shared_store(event->relid)->resets, 1);
	else if (event->kind == EVENT_FLUSH && committed)
		hlog_note_flushed(shared_store(event->relid), event->logged_bytes);
}

/* Entries are freed last: until then, other events may need them. */
static void
end_events(bool committed, bool prepared)
{
	List *ended = events;
	ListCell *cell;

	events = NIL;
	foreach(cell, ended)
		apply_event(lfirst(cell), committed);
	foreach(cell, ended)
	{
		const Event *event = lfirst(cell);
		bool undone = !committed || event->subxact == InvalidSubTransactionId;

		if (!prepared && event->kind == (undone ? EVENT_CREATE : EVENT_DROP))
			forget_store(event->relid);
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		logwriter_before_commit(refresh_store);
	else if (event != XACT_EVENT_PARALLEL_PRE_COMMIT)
	{
		writebuffer_end_transaction();
		view_end_transaction();
		memstore_pool_end_transaction();
		logwriter_end_transaction();
		end_events(event == XACT_EVENT_COMMIT, event == XACT_EVENT_PREPARE || event == XACT_EVENT_PARALLEL_ABORT);
	}
}

/* Subtransaction ids rise, so those from "subxact" on are it and its children. */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	ListCell *cell;

	if (event == SUBXACT_EVENT_COMMIT_SUB)
		writebuffer_after_release(subxact, parent);
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	writebuffer_after_rollback(subxact);
	logwriter_after_rollback();
	foreach(cell, events)
	{
		Event *undone = lfirst(cell);

		if (undone->subxact < subxact)
			continue;
		apply_event(undone, false);
		if (undone->kind == EVENT_CREATE)
			undone->subxact = InvalidSubTransactionId;
		else if (undone->kind != EVENT_OUTSIDE_WRITE)
			events = foreach_delete_current(events, cell);
	}
}

void
store_init(StoreRefresher refresher)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Store)};

	refresh_store = refresher;
	stores = hash_create("widecol stores", 16, &control, HASH_ELEM | HASH_BLOBS);

	/* Callbacks run last to first, so a dropped table's memory outlasts the others' use of it. */
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
