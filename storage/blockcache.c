/*
 * blockcache.c
 *		A backend's checked, uncompressed blocks, within widecol.block_cache_size.
 *
 * Once the cache is full, it takes only a block that was read a short while ago
 * too.  So a large scan, which reads each block once, evicts nothing.
 *
 * Blocks wait in three queues: those used once, those used again, and those of
 * in_memory families.  A queue loses blocks only while it is over its share, and
 * may use whatever the others leave.  A hit only sets a flag.
 */
#include "postgres.h"

#include "storage/blockcache.h"
#include "storage/fileformat.h"
#include "storage/settings.h"
#include "utils/memutils.h"

typedef enum Tier
{
	TIER_NEW,
	TIER_REUSED,
	TIER_IN_MEMORY,
	TIERS
} Tier;

typedef struct Queue
{
	dlist_head blocks; /* the newest first */
	size_t bytes;
} Queue;

#define SHARES 8

static const size_t share_of[TIERS] = {1, 3, 4};

static MemoryContext block_context;
static Queue queues[TIERS];
static size_t cached_bytes;
static uint64 offered_bytes;

static size_t
cache_limit(void)
{
	return (size_t) widecol_settings.block_cache_size * 1024;
}

CachedBlock *
cachedblock_create(Bytes entry)
{
	int nsections = sections_count(entry);
	size_t head = offsetof(CachedBlock, starts) + sizeof(uint32) * (nsections + 1);
	size_t size = head + entry.len + VECTOR_PADDING;
	CachedBlock *block;
	char *data;

	if (nsections < 0)
		return NULL;

	/* With these sizes, all but the smallest blocks go to malloc, and are not rounded up. */
	if (block_context == NULL)
		block_context = AllocSetContextCreate(TopMemoryContext, "widecol block cache", ALLOCSET_SMALL_SIZES);
	block = MemoryContextAllocHuge(block_context, size);
	if (!sections_locate(entry, nsections, block->starts))
	{
		pfree(block);
		return NULL;
	}
	data = (char *) block + head;
	memcpy(data, entry.data, entry.len);
	memset(data + entry.len, 0, VECTOR_PADDING);
	block->home = NULL;
	block->data = data;
	block->size = (uint32) size;
	block->pins = 1;
	block->nsections = nsections;
	return block;
}

void
cachedblock_unpin(CachedBlock *block)
{
	if (--block->pins == 0 && block->home == NULL)
		pfree(block);
}

static void
enqueue(CachedBlock *block, Tier tier)
{
	block->tier = tier;
	block->used = false;
	dlist_push_head(&queues[tier].blocks, &block->node);
	queues[tier].bytes += block->size;
	cached_bytes += block->size;
}

static void
dequeue(CachedBlock *block)
{
	dlist_delete(&block->node);
	queues[block->tier].bytes -= block->size;
	cached_bytes -= block->size;
}

void
blockcache_offer(CachedBlock *block, BlockHome *home, BlockUse use)
{
	size_t limit = cache_limit();

	/* Gets that are spread evenly over a large table return often by chance, so theirs must be sooner. */
	bool returns =
		home->offered_at != 0 && offered_bytes - home->offered_at < (use == USE_GET ? limit / SHARES : limit);

	home->offered_at = offered_bytes += block->size;
	if (block->size > limit / SHARES || (cached_bytes + block->size > limit && !returns && use != USE_IN_MEMORY))
		return;
	block->home = home;
	home->block = block;
	enqueue(block, use == USE_IN_MEMORY ? TIER_IN_MEMORY : returns ? TIER_REUSED : TIER_NEW);
	blockcache_trim();
}

void
blockcache_evict(CachedBlock *block)
{
	dequeue(block);
	block->home->block = NULL;
	block->home = NULL;
	if (block->pins == 0)
		pfree(block);
}

void
blockcache_trim(void)
{
	size_t limit = cache_limit();

	while (cached_bytes > limit)
	{
		Tier tier = TIER_NEW;
		CachedBlock *oldest;

		while (tier < TIER_IN_MEMORY && queues[tier].bytes <= limit / SHARES * share_of[tier])
			tier++;
		oldest = dlist_tail_element(CachedBlock, node, &queues[tier].blocks);
		if (oldest->used)
		{
			dequeue(oldest);
			enqueue(oldest, Max(tier, TIER_REUSED));
		}
		else
			blockcache_evict(oldest);
	}
}
