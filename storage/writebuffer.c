/*
 * writebuffer.c
 *		Collects a statement's records, and spills them to the HLog or to StoreFiles.
 *
 * A trigger or function may need the records spilled while it is inside a
 * subtransaction of its own, whose rollback would take them along.  Such a spill
 * is provisional: the buffer keeps the records until that subtransaction ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/bulkload.h"
#include "storage/logwriter.h"
#include "storage/settings.h"
#include "storage/upkeep.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

/* The most runs that are merged at once. */
#define MAX_RUNS 128

/* The statistics learn of about this many of a batch's keys. */
#define SAMPLED_KEYS 64

/* What finding a key's newest record costs for each record. */
#define SEARCH_BYTES_PER_RECORD 24

/* In the table of keys, a record is its offset, and this is the key that is looked for. */
#define PROBE PG_UINT32_MAX

typedef struct KeyEntry
{
	uint32 offset;
	uint32 hash;
	char status;
} KeyEntry;

struct WriteBuffer
{
	Store *store;
	CommandId cid;
	MemoryContext context;
	SubTransactionId subxact;
	ResourceOwner owner;
	SpillWatcher watcher;

	StringInfoData records; /* each after its length */
	int count;
	List *runs; /* older records, sorted, in temporary files */

	bool searchable;
	struct keys_hash *keys;
	Bytes probe;

	int64 charged;				 /* its share of buffered_bytes */
	SubTransactionId spilled_in; /* of a provisional spill */
	bool spill_soon;			 /* one was undone, and the next might be too */

	int spills; /* undone ones too */

	bool listed;
	dlist_node node;
	MemoryContextCallback cleanup;
};

static dlist_head buffers = DLIST_STATIC_INIT(buffers);
static int64 buffered_bytes;

static inline Bytes
all_records(const WriteBuffer *buffer)
{
	return bytes_of(buffer->records.data, buffer->records.len);
}

static inline Bytes
record_at(const WriteBuffer *buffer, uint32 offset)
{
	ByteReader in = reader_of(bytes_of(buffer->records.data + offset, buffer->records.len - offset));

	return get_bytes(&in);
}

static inline Bytes
key_at(const WriteBuffer *buffer, uint32 offset)
{
	return offset == PROBE ? buffer->probe : record_key(record_at(buffer, offset));
}

static inline uint32
hash_key(Bytes key)
{
	return hash_bytes((const unsigned char *) key.data, (int) key.len);
}

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE uint32
#define SH_KEY offset
#define SH_HASH_KEY(table, key) hash_key(key_at((table)->private_data, key))
#define SH_EQUAL(table, a, b) bytes_equal(key_at((table)->private_data, a), key_at((table)->private_data, b))
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static void
discharge(WriteBuffer *buffer)
{
	buffered_bytes -= buffer->charged;
	buffer->charged = 0;
}

static void
unlist(void *arg)
{
	WriteBuffer *buffer = arg;

	discharge(buffer);
	if (buffer->listed)
		dlist_delete(&buffer->node);
	buffer->listed = false;
}

WriteBuffer *
writebuffer_begin(Store *store, CommandId cid, bool searchable)
{
	WriteBuffer *buffer = palloc(sizeof(WriteBuffer));

	writebuffer_spill_others(store, NULL);
	*buffer = (WriteBuffer){.store = store,
							.cid = cid,
							.context = CurrentMemoryContext,
							.subxact = GetCurrentSubTransactionId(),
							.owner = CurTransactionResourceOwner,
							.searchable = searchable,
							.listed = true,
							.cleanup = {unlist, buffer}};
	dlist_push_tail(&buffers, &buffer->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &buffer->cleanup);
	return buffer;
}

void
writebuffer_watch(WriteBuffer *buffer, SpillWatcher watcher)
{
	buffer->watcher = watcher;
}

static void
free_records(WriteBuffer *buffer)
{
	if (buffer->records.data != NULL)
		pfree(buffer->records.data);
	if (buffer->keys != NULL)
		keys_destroy(buffer->keys);
	buffer->records = (StringInfoData){0};
	buffer->keys = NULL;
	buffer->count = 0;
	discharge(buffer);
}

static void
forget_spilled(WriteBuffer *buffer)
{
	free_records(buffer);
	for (; buffer->runs != NIL; buffer->runs = list_delete_last(buffer->runs))
		recordsort_discard(llast(buffer->runs));
	buffer->spilled_in = InvalidSubTransactionId;
	buffer->spill_soon = false;
}

static bool
is_for_files(const WriteBuffer *buffer)
{
	return buffer->runs != NIL || (size_t) buffer->records.len > logwriter_limit(buffer->store);
}

static void
spill_to_log(WriteBuffer *buffer)
{
	int stride = 1 + buffer->count / SAMPLED_KEYS;
	ByteReader in = reader_of(all_records(buffer));

	for (int i = 0; i < buffer->count; i++)
	{
		Bytes record = get_bytes(&in);

		if (buffer->watcher.key != NULL)
			buffer->watcher.key(buffer->watcher.arg, record_key(record));
		if (i % stride == 0)
			upkeep_count_writes(buffer->store, record_key(record), Min(stride, buffer->count - i));
	}
	logwriter_append(buffer->store, all_records(buffer), buffer->cid);
}

static void
spill_to_files(WriteBuffer *buffer)
{
	MemoryContext context = AllocSetContextCreate(buffer->context, "widecol load", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	RecordSort *sort = recordsort_begin(buffer->runs, all_records(buffer), buffer->count);

	bulkload_write(buffer->store, sort, &buffer->watcher, buffer->cid);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static inline bool
has_unspilled(const WriteBuffer *buffer)
{
	return (buffer->count > 0 || buffer->runs != NIL) && buffer->spilled_in == InvalidSubTransactionId;
}

void
writebuffer_spill(WriteBuffer *buffer)
{
	if (!has_unspilled(buffer))
		return;

	/* From here on, what the watcher reads and writes leaves this buffer alone. */
	buffer->spilled_in = GetCurrentSubTransactionId();
	discharge(buffer);
	if (is_for_files(buffer))
		spill_to_files(buffer);
	else
		spill_to_log(buffer);
	buffer->spills++;
	if (buffer->spilled_in == buffer->subxact)
		forget_spilled(buffer);
	if (buffer->watcher.done != NULL)
		buffer->watcher.done(buffer->watcher.arg);
}

static void
park(WriteBuffer *buffer)
{
	MemoryContext caller = MemoryContextSwitchTo(buffer->context);
	ResourceOwner owner = CurrentResourceOwner;

	/* An error resets the current owner. */
	CurrentResourceOwner = buffer->owner;
	buffer->runs = lappend(buffer->runs, recordsort_park(all_records(buffer), buffer->count));
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);

	/* A lone buffer will fill its memory again, and fresh pages cost a fault each. */
	if (dlist_head_node(&buffers) != dlist_tail_node(&buffers))
		free_records(buffer);
	buffer->records.len = buffer->count = 0;
	discharge(buffer);
}

static void
empty_largest_buffer(void)
{
	WriteBuffer *largest = dlist_head_element(WriteBuffer, node, &buffers);
	dlist_iter iter;

	dlist_foreach(iter, &buffers)
	{
		WriteBuffer *buffer = dlist_container(WriteBuffer, node, iter.cur);

		if (buffer->charged > largest->charged)
			largest = buffer;
	}
	if (largest->searchable || list_length(largest->runs) >= MAX_RUNS)
		writebuffer_spill(largest);
	else
		park(largest);
}

static void
index_record(WriteBuffer *buffer, uint32 offset)
{
	bool found;

	if (buffer->keys == NULL)
		buffer->keys = keys_create(buffer->context, 8, buffer);
	keys_insert(buffer->keys, offset, &found)->offset = offset;
}

void
writebuffer_add(WriteBuffer *buffer, Bytes record)
{
	int64 cost = (int64) record.len + SORT_BYTES_PER_RECORD + (buffer->searchable ? SEARCH_BYTES_PER_RECORD : 0);
	uint32 offset;

	if (unlikely(buffer->spilled_in != InvalidSubTransactionId))
		elog(ERROR, "a write buffer was added to from a subtransaction of its statement");
	if (unlikely(buffer->spill_soon))
		writebuffer_spill(buffer);
	if (unlikely(buffer->records.data == NULL))
	{
		MemoryContext caller;

		if (buffer->spills > 0)
			logwriter_relieve(buffer->store);
		caller = MemoryContextSwitchTo(buffer->context);
		initStringInfo(&buffer->records);
		MemoryContextSwitchTo(caller);
	}
	offset = buffer->records.len;
	put_bytes(&buffer->records, record);
	buffer->count++;
	if (buffer->searchable)
		index_record(buffer, offset);
	buffer->charged += cost;
	buffered_bytes += cost;
	if (unlikely(buffered_bytes > (int64) widecol_settings.write_buffer * 1024))
		empty_largest_buffer();
}

bool
writebuffer_find(WriteBuffer *buffer, Bytes key, Bytes *record)
{
	const KeyEntry *entry;

	if (buffer->keys == NULL || !has_unspilled(buffer))
		return false;
	buffer->probe = key;
	entry = keys_lookup(buffer->keys, PROBE);
	if (entry != NULL)
		*record = record_at(buffer, entry->offset);
	return entry != NULL;
}

int
writebuffer_spills(const WriteBuffer *buffer)
{
	return buffer->spills;
}

void
writebuffer_end(WriteBuffer *buffer)
{
	writebuffer_spill(buffer);
	forget_spilled(buffer);
	unlist(buffer);
	logwriter_relieve(buffer->store);
}

static WriteBuffer *
find_unspilled(const Store *store, const WriteBuffer *except, CommandId before)
{
	dlist_iter iter;

	dlist_foreach(iter, &buffers)
	{
		WriteBuffer *buffer = dlist_container(WriteBuffer, node, iter.cur);

		if ((store == NULL || buffer->store == store) && buffer != except && buffer->cid < before &&
			has_unspilled(buffer))
			return buffer;
	}
	return NULL;
}

/* A spill may begin and end other buffers, so the search starts again after each. */
static void
spill_matching(const Store *store, const WriteBuffer *except, CommandId before)
{
	for (WriteBuffer *buffer; (buffer = find_unspilled(store, except, before)) != NULL;)
		writebuffer_spill(buffer);
}

void
writebuffer_spill_others(const Store *store, const WriteBuffer *except)
{
	spill_matching(store, except, InvalidCommandId);
}

void
writebuffer_spill_before(const Store *store, CommandId cid)
{
	spill_matching(store, NULL, cid);
}

void
writebuffer_after_release(SubTransactionId subxact, SubTransactionId parent)
{
	dlist_iter iter;

	dlist_foreach(iter, &buffers)
	{
		WriteBuffer *buffer = dlist_container(WriteBuffer, node, iter.cur);

		if (buffer->subxact == subxact)
		{
			buffer->subxact = parent;
			buffer->owner = ResourceOwnerGetParent(buffer->owner);
		}
		if (buffer->spilled_in == subxact)
			buffer->spilled_in = parent;
		if (buffer->spilled_in == buffer->subxact)
			forget_spilled(buffer);
	}
}

/* Subtransaction ids rise, so those from "subxact" on are it and its children. */
void
writebuffer_after_rollback(SubTransactionId subxact)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &buffers)
	{
		WriteBuffer *buffer = dlist_container(WriteBuffer, node, iter.cur);

		if (buffer->subxact >= subxact)
			unlist(buffer);
		else if (buffer->spilled_in >= subxact)
		{
			buffer->spilled_in = InvalidSubTransactionId;
			buffer->spill_soon = true;
		}
	}
}

void
writebuffer_end_transaction(void)
{
	writebuffer_after_rollback(TopSubTransactionId);
}
