/*
 * memstore_node.h
 *		The nodes of a MemStore, which memstore.c writes and memview.c reads.
 */
#ifndef WIDECOL_MEMSTORE_NODE_H
#define WIDECOL_MEMSTORE_NODE_H

#include "storage/memstore.h"

/* The key follows the links. */
struct MemNode
{
	MemRef newest; /* MemEntry */
	MemRef previous;
	uint32 key_len;
	uint32 height;
	MemRef next[FLEXIBLE_ARRAY_MEMBER];
};

/* A bit for each column id.  The top one stands for all edits that no later one outdates. */
typedef struct ColumnSet
{
	uint64 puts;
	uint64 deletes;
} ColumnSet;

#define LASTING_BIT 63

/* What lets a read of a busy key pass over most of its records. */
typedef struct ChainSummary
{
	ColumnSet own;	   /* what this record touches */
	ColumnSet all;	   /* with the older ones */
	ColumnSet settles; /* what in the older ones it outdates */
	int64 max_ts;	   /* of its puts and theirs */
	MemRef skip;	   /* the next older entry that touches more than "own" */
} ChainSummary;

/* A ChainSummary follows if there is an older entry, and then the record. */
typedef struct MemEntry
{
	MemRef older;
	MemRef batch;
	uint64 len;
} MemEntry;

static inline ChainSummary *
mementry_summary(const MemEntry *entry)
{
	return (ChainSummary *) (entry + 1);
}

static inline Bytes
mementry_record(const MemEntry *entry)
{
	return bytes_of((const char *) (entry + 1) + (entry->older != 0 ? sizeof(ChainSummary) : 0), entry->len);
}

static inline bool
columns_within(ColumnSet some, ColumnSet all)
{
	return ((some.puts & ~all.puts) | (some.deletes & ~all.deletes)) == 0;
}

static inline ColumnSet
columns_union(ColumnSet a, ColumnSet b)
{
	return (ColumnSet){a.puts | b.puts, a.deletes | b.deletes};
}

/* Follows a link that the writer may be changing. */
static inline void *
memstore_follow(const MemStore *memstore, const MemRef *link)
{
	MemRef ref = *(const volatile MemRef *) link;

	pg_read_barrier();
	return ref != 0 ? memstore_at(memstore, ref) : NULL;
}

#endif
