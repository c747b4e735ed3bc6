/*
 * blockcache.h
 *		A backend's checked, uncompressed blocks, within widecol.block_cache_size.
 *
 * The cache has no index of its own: a cached block is found through a pointer
 * in its open file, its "home", which eviction clears.
 */
#ifndef WIDECOL_BLOCKCACHE_H
#define WIDECOL_BLOCKCACHE_H

#include "lib/ilist.h"
#include "storage/bytes.h"

typedef struct CachedBlock
{
	dlist_node node;
	struct BlockHome *home; /* NULL while it is not in the cache */
	const char *data;
	uint32 size;
	int32 pins;
	uint8 tier;
	bool used; /* again, since the cache last looked */
	int32 nsections;
	uint32 starts[FLEXIBLE_ARRAY_MEMBER];
} CachedBlock;

/* Starts as zeroes. */
typedef struct BlockHome
{
	CachedBlock *block; /* or NULL */
	uint64 offered_at;	/* how many bytes the cache had been offered, when this block last was */
} BlockHome;

/* Copies an entry of sections and pins the copy.  Returns NULL on damage. */
extern CachedBlock *cachedblock_create(Bytes entry);

/* A section that the block lacks is empty.  VECTOR_PADDING bytes follow each. */
static inline Bytes
cachedblock_section(const CachedBlock *block, int section)
{
	if (section >= block->nsections)
		return bytes_of("", 0);
	return bytes_of(block->data + block->starts[section], block->starts[section + 1] - block->starts[section]);
}

/* Frees the block if that was the last pin and it is not in the cache. */
extern void cachedblock_unpin(CachedBlock *block);

typedef enum BlockUse
{
	USE_GET,
	USE_SCAN,
	USE_IN_MEMORY /* any use of such a family */
} BlockUse;

/* Sets home->block if the cache takes the block. */
extern void blockcache_offer(CachedBlock *block, BlockHome *home, BlockUse use);

extern void blockcache_evict(CachedBlock *block);

/* Evicts until the cache is within its setting. */
extern void blockcache_trim(void);

#endif
