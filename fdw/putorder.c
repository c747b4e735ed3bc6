/*
 * putorder.c
 *		Keeps Puts serializable: a key's hash stands for a page of the foreign table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "fdw/putorder.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

/* A statement that puts more rows conflicts with all earlier Puts to its table. */
#define LISTED_KEYS 64

struct PutOrder
{
	Relation rel;
	int64 count;
	BlockNumber pages[LISTED_KEYS];
};

PutOrder *
putorder_begin(Oid relid)
{
	PutOrder *order;

	if (!IsolationIsSerializable())
		return NULL;
	order = palloc0(sizeof(PutOrder));
	order->rel = table_open(relid, NoLock);
	return order;
}

void
putorder_note(PutOrder *order, Bytes key, bool only_adds)
{
	BlockNumber page = hash_bytes((const unsigned char *) key.data, (int) key.len) % MaxBlockNumber;

	if (!only_adds)
		PredicateLockPage(order->rel, page, GetTransactionSnapshot());
	if (order->count < LISTED_KEYS)
		order->pages[order->count] = page;
	order->count++;
}

void
putorder_end(PutOrder *order)
{
	if (order->count > LISTED_KEYS)
		CheckTableForSerializableConflictIn(order->rel);
	else
	{
		for (int i = 0; i < order->count; i++)
			CheckForSerializableConflictIn(order->rel, NULL, order->pages[i]);
	}
	table_close(order->rel, NoLock);
}
