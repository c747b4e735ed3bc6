/*
 * memstore.c
 *		A skip list of keys, each with its records, newest first.
 *
 * The writer fills a thing in before it links it, and never changes it after.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "storage/memstore_node.h"
#include "storage/memstore_pool.h"
#include "utils/memutils.h"

/* Chunks grow with the MemStore, so that a thousand idle tables take little. */
#define SMALLEST_CHUNK ((size_t) 512)
#define LARGEST_CHUNK ((size_t) 128 * 1024)

/* One node in 2 ^ LEVEL_BITS of a level reaches the next. */
#define LEVEL_BITS 2

#define CACHE_LINE_BYTES 64

/* This many nodes of a level are enough to estimate from. */
#define ESTIMATE_NODES 16

/* A Bloom filter spares most gets the search, which misses the processor's cache at every other node. */
#define FILTERED_KEYS 256
#define KEYS_PER_WORD 8
#define FILTER_GROWTH 4

typedef struct KeyFilter
{
	uint64 nwords; /* a power of two */
	uint64 words[FLEXIBLE_ARRAY_MEMBER];
} KeyFilter;

static MemRef
allocate(dsa_area *area, size_t size)
{
	MemRef ref;

	if (area == NULL)
		return (uintptr_t) MemoryContextAlloc(TopMemoryContext, size);
	ref = dsa_allocate_extended(area, size, DSA_ALLOC_NO_OOM);
	for (int attempt = 0; ref == 0 && attempt < 2; attempt++)
	{
		memstore_pool_evict(attempt > 0);
		ref = dsa_allocate_extended(area, size, DSA_ALLOC_NO_OOM);
	}
	return ref;
}

static void
deallocate(const MemStore *memstore, MemRef ref)
{
	if (memstore->area != NULL)
		dsa_free(memstore->area, ref);
	else
		pfree(memstore_at(memstore, ref));
}

bool
memstore_create(MemStore *memstore, dsa_area *area, const MemEpoch *epoch)
{
	MemRef self = allocate(area, sizeof(MemHeader));
	MemHeader *header;

	if (self == 0)
		return false;
	*memstore = (MemStore){NULL, self, area};
	header = memstore_at(memstore, self);
	*header = (MemHeader){.epoch = *epoch,
						  .born = ReadNextFullTransactionId(),
						  .first_skipped = PG_INT64_MAX,
						  .bytes = sizeof(MemHeader)};
	pg_atomic_init_u32(&header->refs, 1);
	pg_atomic_init_u64(&header->loaded, epoch->first_id - 1);
	pg_atomic_init_u64(&header->chain_steps, 0);
	memstore->header = header;
	return true;
}

void
memstore_release(MemStore *memstore)
{
	MemHeader *header = memstore->header;

	memstore->header = NULL;
	if (header == NULL || pg_atomic_sub_fetch_u32(&header->refs, 1) > 0)
		return;
	for (MemRef chunk = header->chunks, next; chunk != 0; chunk = next)
	{
		next = *(MemRef *) memstore_at(memstore, chunk);
		deallocate(memstore, chunk);
	}
	deallocate(memstore, memstore->self);
}

/* "height" is 0 for all but nodes.  Returns 0 if there is no room. */
static MemRef
take_room(MemStore *memstore, int height, size_t size)
{
	MemHeader *header = memstore->header;
	MemArena *arena = &header->arenas[Min(height, MEMSTORE_ARENAS - 1)];
	MemRef ref;

	size = MAXALIGN(size);
	if (size > arena->free_bytes)
	{
		size_t usual = Min(pg_prevpower2_64(Max(arena->bytes, SMALLEST_CHUNK)), LARGEST_CHUNK);
		size_t chunk_size = Max(usual, size + sizeof(MemRef));
		MemRef chunk = allocate(memstore->area, chunk_size);

		if (chunk == 0)
			return 0;
		*(MemRef *) memstore_at(memstore, chunk) = header->chunks;
		header->chunks = chunk;
		header->bytes += (int64) chunk_size;
		*arena = (MemArena){chunk + sizeof(MemRef), chunk_size - sizeof(MemRef), arena->bytes + chunk_size};
	}
	ref = arena->free;
	arena->free += size;
	arena->free_bytes -= size;
	return ref;
}

static inline void
publish(MemRef *link, MemRef ref)
{
	pg_write_barrier();
	*(volatile MemRef *) link = ref;
}

Bytes
memnode_key(const MemNode *node)
{
	return bytes_of((const char *) &node->next[node->height], node->key_len);
}

/* Where a key belongs: between "below" and "above", either of which may be NULL. */
typedef struct Place
{
	MemRef *links[MEMSTORE_LEVELS]; /* on each level, the one to the first node at or above it */
	MemNode *below;
	MemNode *above;
} Place;

/* Most keys differ early, where a call of memcmp() costs more than comparing. */
static inline bool
key_precedes(Bytes a, Bytes b)
{
	uint64 left;
	uint64 right;

	if (a.len >= sizeof(left) && b.len >= sizeof(right))
	{
		memcpy(&left, a.data, sizeof(left));
		memcpy(&right, b.data, sizeof(right));
		if (left != right)
			return pg_ntoh64(left) < pg_ntoh64(right);
	}
	return bytes_compare(a, b) < 0;
}

/* "key" is NULL for the place after the last node. */
static void
find_place(const MemStore *memstore, const Bytes *key, Place *place)
{
	MemRef *links = memstore->header->heads;

	place->below = place->above = NULL;
	for (int level = MEMSTORE_LEVELS - 1; level >= 0; level--)
	{
		MemNode *next;

		while ((next = memstore_follow(memstore, &links[level])) != NULL && next != place->above &&
			   (key == NULL || key_precedes(memnode_key(next), *key)))
		{
			place->below = next;
			links = next->next;
			if (level > 0)
				__builtin_prefetch(memstore_follow(memstore, &links[level - 1]));
		}
		place->above = next;
		place->links[level] = &links[level];
	}
}

const MemNode *
memstore_at_or_above(const MemStore *memstore, Bytes key)
{
	Place place;

	if (memstore->header->keys == 0)
		return NULL;
	find_place(memstore, &key, &place);
	return place.above;
}

const MemNode *
memstore_below(const MemStore *memstore, Bytes key)
{
	Place place;

	find_place(memstore, key.len > 0 ? &key : NULL, &place);
	return place.below;
}

/* Returns the key's word, and sets its three bits in that. */
static inline uint64 *
filter_word(KeyFilter *filter, Bytes key, uint64 *bits)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) key.data, (int) key.len, 0);

	*bits = UINT64CONST(1) << (hash >> 58) | UINT64CONST(1) << (hash >> 52 & 63) | UINT64CONST(1) << (hash >> 46 & 63);
	return &filter->words[hash & (filter->nwords - 1)];
}

static inline void
filter_add(KeyFilter *filter, Bytes key)
{
	uint64 bits;
	uint64 *word = filter_word(filter, key, &bits);

	*word |= bits;
}

static bool
may_hold(const MemStore *memstore, Bytes key)
{
	KeyFilter *filter = memstore_follow(memstore, &memstore->header->filter);
	const uint64 *word;
	uint64 bits;

	if (filter == NULL)
		return true;
	word = filter_word(filter, key, &bits);
	return (*word & bits) == bits;
}

/* Adds a key that is in the list, or replaces a crowded filter.  Readers may go on using the old one. */
static void
note_new_key(MemStore *memstore, Bytes key)
{
	MemHeader *header = memstore->header;
	KeyFilter *filter = memstore_follow(memstore, &header->filter);
	uint64 nwords = FILTER_GROWTH * (filter != NULL ? filter->nwords : FILTERED_KEYS / KEYS_PER_WORD);
	size_t size = offsetof(KeyFilter, words) + nwords * sizeof(uint64);
	MemRef ref;

	if (filter != NULL)
		filter_add(filter, key);
	if (++header->keys != (int64) nwords / FILTER_GROWTH * KEYS_PER_WORD || (ref = take_room(memstore, 0, size)) == 0)
		return;
	filter = memset(memstore_at(memstore, ref), 0, size);
	filter->nwords = nwords;
	for (const MemNode *node = memstore_follow(memstore, &header->heads[0]); node != NULL;
		 node = memstore_step(memstore, node, false))
		filter_add(filter, memnode_key(node));
	publish(&header->filter, ref);
}

const MemNode *
memstore_find(const MemStore *memstore, Bytes key)
{
	const MemNode *node = may_hold(memstore, key) ? memstore_at_or_above(memstore, key) : NULL;

	return node != NULL && bytes_equal(memnode_key(node), key) ? node : NULL;
}

const MemNode *
memstore_step(const MemStore *memstore, const MemNode *node, bool reverse)
{
	const MemNode *next = memstore_follow(memstore, reverse ? &node->previous : &node->next[0]);

	/* Nodes and records lie in the order of their writes, so each step would miss the cache. */
	if (next != NULL)
	{
		const char *entry = memstore_follow(memstore, &next->newest);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry + CACHE_LINE_BYTES);
		__builtin_prefetch(memstore_follow(memstore, reverse ? &next->previous : &next->next[0]));
	}
	return next;
}

int64
memstore_estimate(const MemStore *memstore, Bytes start, Bytes stop)
{
	Place place;

	find_place(memstore, &start, &place);
	for (int level = MEMSTORE_LEVELS - 1;; level--)
	{
		int64 count = 0;

		for (const MemNode *node = memstore_follow(memstore, place.links[level]);
			 node != NULL && (stop.len == 0 || bytes_compare(memnode_key(node), stop) < 0);
			 node = memstore_follow(memstore, &node->next[level]))
			count++;
		if (count >= ESTIMATE_NODES || level == 0)
			return count << (level * LEVEL_BITS);
	}
}

/* "older" summarizes the entries before this one. */
static ChainSummary
summarize(Bytes record, int64 seq, const ChainSummary *older)
{
	ChainSummary summary = {.max_ts = older->max_ts};
	RecordReader reader;
	RecordEdit found;

	record_open(&reader, record, seq);
	while (record_next(&reader, &found))
	{
		bool lasting = found.qualified || found.edit.kind == EDIT_ADD || found.column_id >= LASTING_BIT;
		uint64 bit = UINT64CONST(1) << (lasting ? LASTING_BIT : found.column_id);

		if (found.edit.kind == EDIT_DELETE)
		{
			uint64 hidden = found.column_id == MARKER_COLUMN_ID ? PG_UINT64_MAX : lasting ? 0 : bit;

			summary.own.deletes |= bit;
			summary.settles = columns_union(summary.settles, (ColumnSet){hidden, hidden});
			continue;
		}
		summary.own.puts |= bit;
		summary.max_ts = Max(summary.max_ts, found.edit.ts);
		if (!lasting && found.edit.ts >= older->max_ts)
			summary.settles.puts |= bit;
	}
	summary.all = columns_union(older->all, summary.own);
	return summary;
}

/* A key's first entry stores none, since most keys never get a second. */
static ChainSummary
summary_of(const MemStore *memstore, MemRef ref)
{
	static const ChainSummary none = {.max_ts = PG_INT64_MIN};
	const MemEntry *entry = memstore_at(memstore, ref);

	if (entry->older != 0)
		return *mementry_summary(entry);
	return summarize(mementry_record(entry), ((const MemBatch *) memstore_at(memstore, entry->batch))->id, &none);
}

static MemRef
make_entry(MemStore *memstore, MemRef older, MemRef batch, int64 seq, Bytes record)
{
	MemRef ref = take_room(memstore, 0, sizeof(MemEntry) + (older != 0 ? sizeof(ChainSummary) : 0) + record.len);
	MemEntry *entry;

	if (ref == 0)
		return 0;
	entry = memstore_at(memstore, ref);
	*entry = (MemEntry){older, batch, record.len};
	memcpy(unconstify(char *, mementry_record(entry).data), record.data, record.len);
	if (older != 0)
	{
		ChainSummary before = summary_of(memstore, older);
		ChainSummary *summary = mementry_summary(entry);

		*summary = summarize(record, seq, &before);
		summary->skip = columns_within(before.own, summary->own) ? before.skip : older;
	}
	return ref;
}

static bool
add_record(MemStore *memstore, MemRef batch, int64 seq, Bytes key, Bytes record)
{
	MemHeader *header = memstore->header;
	uint32 luck = murmurhash32((uint32) header->keys + 1) | 1U << (LEVEL_BITS * (MEMSTORE_LEVELS - 1));
	int height = 1 + pg_rightmost_one_pos32(luck) / LEVEL_BITS;
	MemRef entry;
	MemRef ref;
	MemNode *node;
	Place place;

	find_place(memstore, &key, &place);
	if (place.above != NULL && bytes_equal(memnode_key(place.above), key))
	{
		entry = make_entry(memstore, place.above->newest, batch, seq, record);
		if (entry != 0)
			publish(&place.above->newest, entry);
		return entry != 0;
	}

	ref = take_room(memstore, height, offsetof(MemNode, next) + height * sizeof(MemRef) + key.len);
	entry = ref != 0 ? make_entry(memstore, 0, batch, seq, record) : 0;
	if (entry == 0)
		return false;
	node = memstore_at(memstore, ref);
	node->newest = entry;
	node->previous = place.above != NULL ? place.above->previous : header->last_node;
	node->key_len = key.len;
	node->height = height;
	memcpy(&node->next[height], key.data, key.len);
	for (int level = 0; level < height; level++)
	{
		node->next[level] = *place.links[level];
		publish(place.links[level], ref);
	}
	publish(place.above != NULL ? &place.above->previous : &header->last_node, ref);
	note_new_key(memstore, key);
	return true;
}

static TransactionId
newest_xid(const MemStore *memstore, const MemBatch *batch)
{
	const MemBatch *older = memstore_follow(memstore, &memstore->header->newest_batch);
	TransactionId before = older != NULL ? older->newest_xid : InvalidTransactionId;

	return batch->state == WRITER_ANCIENT || TransactionIdFollows(before, batch->xid) ? before : batch->xid;
}

MemAddResult
memstore_add(MemStore *memstore, const MemBatch *batch, const LogBatch *content)
{
	MemHeader *header = memstore->header;
	bool is_note = batch_is_note(content->kind);
	ByteReader in = reader_of(is_note || content->kind == BATCH_LOCKS ? bytes_of("", 0) : content->body);
	MemRef ref;
	MemBatch *added;

	/* It stays so if anything below fails, an error included. */
	header->full = true;
	ref = take_room(memstore, 0, is_note ? sizeof(MemNote) : sizeof(MemBatch));
	if (ref == 0)
		return MEMSTORE_NO_ROOM;
	added = memstore_at(memstore, ref);
	*added = *batch;
	added->kind = content->kind;
	added->older = header->newest_batch;
	added->newest_xid = newest_xid(memstore, batch);
	if (is_note)
	{
		((MemNote *) added)->older_note = header->newest_note;
		((MemNote *) added)->checksum_change = content->checksum_change;
		publish(&header->newest_note, ref);
	}
	while (reader_left(&in) > 0)
	{
		Bytes record = get_bytes(&in);
		Bytes key = record_key(record);

		if (key.len == 0)
			return MEMSTORE_MALFORMED;
		if (!add_record(memstore, ref, batch->id, key, record))
			return MEMSTORE_NO_ROOM;
	}
	publish(&header->newest_batch, ref);
	header->full = false;
	return MEMSTORE_ADDED;
}
