/*
 * traffic.c
 *		Counts reads and writes in shared memory, beside a copy of the region boundaries.
 *
 * A writer need never read the manifest, which is why the copy is there.
 */
#include "postgres.h"

#include "storage/shared.h"
#include "storage/traffic.h"
#include "storage/upkeep.h"
#include "storage/workers.h"

/* Scans that merge fewer rows than the first gain little from a rewrite. */
#define LONG_SCAN_ROWS 256
#define MIN_MERGED_ROWS 20000
#define MERGED_SHARE 4

typedef struct SharedRegion
{
	pg_atomic_uint64 reads;
	pg_atomic_uint64 writes;
	uint64 faded; /* the part of both that is not recent */
	size_t start_offset;
	size_t start_len;
} SharedRegion;

/* The regions' first keys follow the array.  The table's upkeep_lock keeps it in place. */
typedef struct SharedRegions
{
	int64 regions_id;
	int count;
	SharedRegion regions[FLEXIBLE_ARRAY_MEMBER];
} SharedRegions;

static Bytes
start_of(const SharedRegions *map, int region)
{
	return bytes_of((const char *) map + map->regions[region].start_offset, map->regions[region].start_len);
}

static int
find_region(const SharedRegions *map, Bytes key)
{
	int low = 0;
	int high = map->count - 1;

	while (low < high)
	{
		int middle = (low + high + 1) / 2;

		if (bytes_compare(start_of(map, middle), key) <= 0)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

/* NULL if there is none yet; the lock is held either way. */
static SharedRegions *
lock_regions(Store *store, LWLockMode mode)
{
	dsa_area *area = shared_area();

	LWLockAcquire(&store->shared->upkeep_lock, mode);
	return dsa_get_address(area, store->shared->upkeep.regions);
}

static bool
has_splits(const SharedRegions *map, const RegionMap *regions)
{
	if (map == NULL || map->count != regions->nsplits + 1)
		return false;
	for (int i = 0; i < regions->nsplits; i++)
	{
		if (!bytes_equal(start_of(map, i + 1), regions->splits[i]))
			return false;
	}
	return true;
}

static dsa_pointer
copy_regions(const RegionMap *regions)
{
	size_t offset = offsetof(SharedRegions, regions) + (regions->nsplits + 1) * sizeof(SharedRegion);
	size_t size = offset;
	dsa_pointer pointer;
	SharedRegions *map;

	for (int i = 0; i < regions->nsplits; i++)
		size += regions->splits[i].len;
	pointer = dsa_allocate_extended(shared_area(), size, DSA_ALLOC_ZERO | DSA_ALLOC_HUGE);
	map = dsa_get_address(shared_area(), pointer);
	map->count = regions->nsplits + 1;
	for (int i = 0; i < map->count; i++)
	{
		SharedRegion *region = &map->regions[i];
		Bytes start = i > 0 ? regions->splits[i - 1] : bytes_of("", 0);

		pg_atomic_init_u64(&region->reads, 0);
		pg_atomic_init_u64(&region->writes, 0);
		region->start_offset = offset;
		region->start_len = start.len;
		memcpy((char *) map + offset, start.data, start.len);
		offset += start.len;
	}
	return pointer;
}

static uint64
total_of(SharedRegion *region)
{
	return pg_atomic_read_u64(&region->reads) + pg_atomic_read_u64(&region->writes);
}

/* Nobody knows which part of a split region had its traffic: they share it evenly, and none stays recent. */
static void
carry_counts(SharedRegions *from, SharedRegions *to)
{
	for (int i = 0; i < from->count; i++)
	{
		SharedRegion *old = &from->regions[i];
		int first = find_region(to, start_of(from, i));
		int heirs = 1;

		while (first + heirs < to->count && find_region(from, start_of(to, first + heirs)) == i)
			heirs++;
		for (int part = 0; part < heirs; part++)
		{
			SharedRegion *heir = &to->regions[first + part];
			uint64 reads = (pg_atomic_read_u64(&old->reads) + part) / heirs;
			uint64 writes = (pg_atomic_read_u64(&old->writes) + part) / heirs;

			pg_atomic_fetch_add_u64(&heir->reads, (int64) reads);
			pg_atomic_fetch_add_u64(&heir->writes, (int64) writes);
			heir->faded += heirs > 1 ? reads + writes : old->faded;
		}
	}
}

/* Returns with the lock held exclusively. */
static SharedRegions *
lock_and_follow(Store *store, const RegionMap *regions, int64 regions_id)
{
	UpkeepShared *upkeep = &store->shared->upkeep;
	SharedRegions *map = lock_regions(store, LW_EXCLUSIVE);

	if (!has_splits(map, regions))
	{
		dsa_pointer pointer = copy_regions(regions);
		SharedRegions *old = map;

		map = dsa_get_address(shared_area(), pointer);
		if (old != NULL)
			carry_counts(old, map);
		upkeep_shared_free(upkeep);
		upkeep->regions = pointer;
	}
	map->regions_id = regions_id;
	return map;
}

void
traffic_follow(Store *store, const Manifest *manifest)
{
	lock_and_follow(store, &manifest->regions, manifest->regions_id);
	LWLockRelease(&store->shared->upkeep_lock);
}

static void
count(Store *store, Bytes key, bool write, int64 amount)
{
	const Manifest *manifest =
		store->resets_seen == pg_atomic_read_u64(&store->shared->resets) ? store->manifest : NULL;
	SharedRegions *map = lock_regions(store, LW_SHARED);
	SharedRegion *region;

	if (unlikely(map == NULL || (manifest != NULL && manifest->regions_id > map->regions_id)))
	{
		RegionMap declared = {store->schema->splits, store->schema->nsplits};
		bool stored = manifest != NULL && manifest->regions_id != 0;

		LWLockRelease(&store->shared->upkeep_lock);
		map = lock_and_follow(store, stored ? &manifest->regions : &declared, stored ? manifest->regions_id : 0);
	}
	region = &map->regions[find_region(map, key)];
	pg_atomic_fetch_add_u64(write ? &region->writes : &region->reads, amount);
	LWLockRelease(&store->shared->upkeep_lock);
}

void
upkeep_count_writes(Store *store, Bytes key, int64 rows)
{
	count(store, key, true, rows);
}

static void
add_to(pg_atomic_uint64 *counter, int64 amount)
{
	if (amount != 0)
		pg_atomic_fetch_add_u64(counter, amount);
}

/* Like LevelDB's seek compaction: once merging has cost scans a good part of a rewrite, the rewrite is asked for. */
static void
count_merged_rows(Store *store, int64 rows)
{
	UpkeepShared *upkeep = &store->shared->upkeep;
	int64 total = (int64) pg_atomic_add_fetch_u64(&upkeep->rows_merged, rows);

	if (store->manifest == NULL || total < Max(MIN_MERGED_ROWS, store->manifest->rows / MERGED_SHARE) ||
		!workers_enabled())
		return;
	pg_atomic_write_u64(&upkeep->rows_merged, 0);
	pg_atomic_write_u32(&upkeep->scans_waiting, true);
	upkeep_request_flush(store);
}

void
upkeep_count_read(Store *store, Bytes key, const ReadCounters *counters)
{
	UpkeepShared *upkeep = &store->shared->upkeep;

	count(store, key, false, 1);
	add_to(&upkeep->cache_hits, counters->cache_hits);
	add_to(&upkeep->cache_misses, counters->cache_misses);
	add_to(&upkeep->bloom_skips, counters->bloom_skips);
	if (counters->rows_merged >= LONG_SCAN_ROWS)
		count_merged_rows(store, counters->rows_merged);
	workers_need_launcher();
}

RegionTraffic *
traffic_read(Store *store, const Manifest *manifest)
{
	RegionTraffic *traffic = palloc((manifest->regions.nsplits + 1) * sizeof(RegionTraffic));
	SharedRegions *map = lock_and_follow(store, &manifest->regions, manifest->regions_id);

	for (int i = 0; i < map->count; i++)
	{
		SharedRegion *region = &map->regions[i];

		traffic[i] = (RegionTraffic){.reads = (int64) pg_atomic_read_u64(&region->reads),
									 .writes = (int64) pg_atomic_read_u64(&region->writes),
									 .recent = (int64) (total_of(region) - region->faded)};
	}
	LWLockRelease(&store->shared->upkeep_lock);
	return traffic;
}

void
traffic_fade(Store *store)
{
	SharedRegions *map = lock_regions(store, LW_EXCLUSIVE);

	for (int i = 0; map != NULL && i < map->count; i++)
		map->regions[i].faded += (total_of(&map->regions[i]) - map->regions[i].faded) / 2;
	LWLockRelease(&store->shared->upkeep_lock);
}

void
upkeep_shared_free(UpkeepShared *upkeep)
{
	if (DsaPointerIsValid(upkeep->regions))
		dsa_free(shared_area(), upkeep->regions);
	upkeep->regions = InvalidDsaPointer;
}
