/*
 * shared.c
 *		The cluster's shared state: a small root, and two dynamic areas.
 *
 * The root comes from the slack that PostgreSQL leaves in its main segment,
 * which is why the extension needs no preloading.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/memstore_pool.h"
#include "storage/settings.h"
#include "storage/shared.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#define STORE_BUCKETS 128
#define TRANCHE_NAME "WidecolStore"

/* Raise this with any change to a shared structure that the sizes in check_layout() would not show. */
#define SHARED_LAYOUT 1

typedef struct SharedRoot
{
	int tranche;
	LWLock lock; /* guards the rest, but for "upkeep" */
	dsa_handle small_area;
	dsa_handle memstore_area;
	dsa_pointer stores[STORE_BUCKETS];

	LWLock upkeep_lock;
	UpkeepCluster upkeep;
} SharedRoot;

static SharedRoot *root;
static dsa_area *small_area;
static dsa_area *memstore_area;
static int memstore_limit_set;

/* A package can be upgraded under a running server, whose new connections then load another library. */
static void
check_layout(void)
{
	const uint32 own[] = {SHARED_LAYOUT, sizeof(SharedRoot), sizeof(StoreShared), sizeof(MemHeader)};
	bool found;
	uint32 *first = ShmemInitStruct("widecol_fdw layout", sizeof(own), &found);

	if (!found)
		memcpy(first, own, sizeof(own));
	else if (memcmp(first, own, sizeof(own)) != 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("another version of widecol_fdw has set up this server's shared memory"),
						errhint("Restart the server to finish the upgrade.")));
}

static SharedRoot *
shared_root(void)
{
	SharedRoot *found_root;
	bool found;

	if (root != NULL)
		return root;
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	check_layout();
	found_root = ShmemInitStruct("widecol_fdw", sizeof(SharedRoot), &found);
	if (!found)
	{
		memset(found_root, 0, sizeof(SharedRoot));
		found_root->tranche = LWLockNewTrancheId();
		LWLockInitialize(&found_root->lock, found_root->tranche);
		LWLockInitialize(&found_root->upkeep_lock, found_root->tranche);
	}
	LWLockRelease(AddinShmemInitLock);
	LWLockRegisterTranche(found_root->tranche, TRANCHE_NAME);
	return root = found_root;
}

/* Attaches for the life of the backend; the first to come creates the area. */
static dsa_area *
attach_area(dsa_handle *handle)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	dsa_area *area;

	LWLockAcquire(&root->lock, LW_EXCLUSIVE);
	if (*handle != 0)
		area = dsa_attach(*handle);
	else
	{
		area = dsa_create(root->tranche);
		dsa_pin(area);
		*handle = dsa_get_handle(area);
	}
	dsa_pin_mapping(area);
	LWLockRelease(&root->lock);
	MemoryContextSwitchTo(caller);
	return area;
}

dsa_area *
shared_area(void)
{
	if (unlikely(small_area == NULL))
		small_area = attach_area(&shared_root()->small_area);
	return small_area;
}

dsa_area *
shared_memstore_area(void)
{
	if (unlikely(memstore_area == NULL))
		memstore_area = attach_area(&shared_root()->memstore_area);
	if (unlikely(memstore_limit_set != widecol_settings.memstore_limit))
	{
		memstore_limit_set = widecol_settings.memstore_limit;
		dsa_set_size_limit(memstore_area, (size_t) memstore_limit_set * 1024);
	}
	return memstore_area;
}

/* The link that points to a table's entry, or the empty one at the end of its bucket. */
static dsa_pointer *
find_link(Oid database, Oid relid)
{
	dsa_pointer *link = &root->stores[murmurhash32(relid) % STORE_BUCKETS];

	while (DsaPointerIsValid(*link))
	{
		StoreShared *store = dsa_get_address(small_area, *link);

		if (store->database == database && store->relid == relid)
			break;
		link = &store->next;
	}
	return link;
}

static dsa_pointer
make_store(Oid relid)
{
	dsa_pointer pointer = dsa_allocate0(small_area, sizeof(StoreShared));
	StoreShared *store = dsa_get_address(small_area, pointer);

	store->database = MyDatabaseId;
	store->relid = relid;
	pg_atomic_init_u64(&store->resets, 0);
	pg_atomic_init_u64(&store->log_identity, 0);
	pg_atomic_init_u64(&store->checked_identity, 0);
	pg_atomic_init_u64(&store->last_appended, 0);
	pg_atomic_init_u64(&store->counter_bound, 0);
	pg_atomic_init_u64(&store->logged_bytes, 0);
	pg_atomic_init_u64(&store->flushed_bytes, 0);
	LWLockInitialize(&store->append_lock, root->tranche);
	LWLockInitialize(&store->memstore_lock, root->tranche);
	LWLockInitialize(&store->rowlock_lock, root->tranche);
	LWLockInitialize(&store->upkeep_lock, root->tranche);
	return pointer;
}

StoreShared *
shared_store(Oid relid)
{
	dsa_area *area = shared_area();
	dsa_pointer *link;
	StoreShared *store;

	LWLockAcquire(&root->lock, LW_EXCLUSIVE);
	link = find_link(MyDatabaseId, relid);
	if (!DsaPointerIsValid(*link))
		*link = make_store(relid);
	store = dsa_get_address(area, *link);
	LWLockRelease(&root->lock);
	return store;
}

void
shared_each_store(void (*visit)(StoreShared *, void *), void *arg)
{
	dsa_area *area = shared_area();

	LWLockAcquire(&root->lock, LW_SHARED);
	for (int bucket = 0; bucket < STORE_BUCKETS; bucket++)
	{
		for (dsa_pointer pointer = root->stores[bucket]; DsaPointerIsValid(pointer);)
		{
			StoreShared *store = dsa_get_address(area, pointer);

			visit(store, arg);
			pointer = store->next;
		}
	}
	LWLockRelease(&root->lock);
}

void
shared_forget_store(Oid database, Oid relid)
{
	dsa_area *area = shared_area();
	dsa_pointer *link;
	dsa_pointer pointer;
	StoreShared *store;

	LWLockAcquire(&root->lock, LW_EXCLUSIVE);
	link = find_link(database, relid);
	pointer = *link;
	store = dsa_get_address(area, pointer);
	if (store != NULL)
		*link = store->next;
	LWLockRelease(&root->lock);
	if (store == NULL)
		return;

	memstore_pool_forget(store);
	rowlock_shared_free(&store->rowlocks);
	upkeep_shared_free(&store->upkeep);
	dsa_free(area, pointer);
}

UpkeepCluster *
shared_upkeep_cluster(LWLock **lock)
{
	*lock = &shared_root()->upkeep_lock;
	return &root->upkeep;
}
