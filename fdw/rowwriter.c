/*
 * rowwriter.c
 *		One command's locks on, and writes to, the rows of one table.
 *
 * What has happened to a row is found by comparing views.  That is seldom
 * needed: the row lock mostly knows that nobody else has written the key, and a
 * key above all that the command has written is not among them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/lockdefs.h"
#include "fdw/index.h"
#include "fdw/rowwriter.h"
#include "storage/hlog.h"
#include "storage/rowlock_moves.h"
#include "storage/settings.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* Keys that come in no order show that within this many. */
#define FIRST_KEYS 16

/* Counts the records that this backend has ever added to a table. */
typedef struct WriteCount
{
	Oid relid;
	uint64 records;
} WriteCount;

/* A view that is opened when it is first needed, and again when it is out of date. */
typedef struct Lookout
{
	MemoryContext context;
	View *view;
	Scanner *scanner;
	SnapshotData snapshot; /* for the views that differ from the command's only in their command id */
	uint64 own_writes;	   /* own_writes() when it was opened */
	uint64 lock_epoch;
} Lookout;

typedef enum LookoutKind
{
	SEES_SNAPSHOT,
	SEES_COMMAND,	  /* and what the command has spilled */
	SEES_TRANSACTION, /* and what later commands have */
	SEES_LATEST		  /* and what others have committed */
} LookoutKind;

#define LOOKOUT_KINDS 4

struct RowWriter
{
	const WideTable *table;
	MemoryContext context;
	CommandId cid;
	Snapshot snapshot;
	RowLocks *locks;

	/* A searchable buffer is slower, so it takes over only when a search is due. */
	WriteBuffer *buffer;
	IndexWriter *indexes;
	bool searchable;
	uint64 earlier_spills; /* of the buffers before this one */
	uint64 earlier_records;

	WriteCount *count;
	uint64 count_at_begin;
	uint64 added;
	uint64 others_spilled; /* records_of_others() when their buffers were last spilled */

	/* No key that this writer has added is higher.  Kept from the first look at a row on. */
	StringInfoData highest;
	bool highest_known;
	uint32 first_hashes[FIRST_KEYS]; /* of the keys that it added first, if highest_known */

	Lookout *lookouts[LOOKOUT_KINDS];
	MoveTrail *trail;
};

/* A cursor's views outlive a savepoint, and may show what its rollback has undone. */
static uint64 rollbacks;

static void
count_rollback(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB;
}

static WriteCount *
write_count_of(Oid relid)
{
	static HTAB *counts = NULL;
	WriteCount *count;
	bool found;

	if (counts == NULL)
	{
		HASHCTL shape = {.keysize = sizeof(Oid), .entrysize = sizeof(WriteCount)};

		counts = hash_create("widecol write counts", 16, &shape, HASH_ELEM | HASH_BLOBS);
		RegisterSubXactCallback(count_rollback, NULL);
	}
	count = hash_search(counts, &relid, HASH_ENTER, &found);
	if (!found)
		count->records = 0;
	return count;
}

RowWriter *
rowwriter_begin(const WideTable *table, CommandId cid, Snapshot snapshot)
{
	RowWriter *writer = palloc0(sizeof(RowWriter));

	writer->table = table;
	writer->context = CurrentMemoryContext;
	writer->cid = cid;
	writer->snapshot = snapshot;
	writer->count = write_count_of(table->relid);
	writer->count_at_begin = writer->count->records;
	writer->others_spilled = PG_UINT64_MAX;
	return writer;
}

static uint64
spills_of(const RowWriter *writer)
{
	return writer->earlier_spills + (writer->buffer != NULL ? writebuffer_spills(writer->buffer) : 0);
}

static void
end_buffer(RowWriter *writer)
{
	if (writer->buffer == NULL)
		return;
	writer->earlier_spills = spills_of(writer) + 1;
	writer->earlier_records = writer->added;
	writebuffer_end(writer->buffer);
	writer->buffer = NULL;
	index_writer_end(writer->indexes);
}

static void
close_lookout(Lookout *lookout)
{
	if (lookout->scanner != NULL)
		scanner_end(lookout->scanner);
	if (lookout->view != NULL)
		view_close(lookout->view);
	lookout->scanner = NULL;
	lookout->view = NULL;
}

void
rowwriter_end(RowWriter *writer)
{
	end_buffer(writer);
	for (int kind = 0; kind < LOOKOUT_KINDS; kind++)
	{
		if (writer->lookouts[kind] == NULL)
			continue;
		close_lookout(writer->lookouts[kind]);
		MemoryContextDelete(writer->lookouts[kind]->context);
		writer->lookouts[kind] = NULL;
	}
}

/* What the table's other writers in this backend have added since this one began. */
static inline uint64
records_of_others(const RowWriter *writer)
{
	return writer->count->records - writer->count_at_begin - writer->added;
}

/* Their writes came first, so they must be stamped first, and be seen by our reads. */
static inline void
spill_others(RowWriter *writer)
{
	if (unlikely(writer->others_spilled != records_of_others(writer)))
	{
		writebuffer_spill_others(writer->table->store, writer->buffer);
		writer->others_spilled = records_of_others(writer);
	}
}

/* Changes whenever a view may see other writes of this backend to the table. */
static uint64
own_writes(const RowWriter *writer)
{
	return records_of_others(writer) + spills_of(writer) + (records_of_others(writer) > 0 ? rollbacks : 0);
}

static bool
is_up_to_date(const RowWriter *writer, const Lookout *lookout, LookoutKind kind)
{
	if (lookout->view == NULL)
		return false;
	if (kind == SEES_SNAPSHOT)
		return true;
	if (lookout->own_writes != own_writes(writer))
		return false;
	return kind != SEES_LATEST || lookout->lock_epoch == rowlock_epoch(writer->locks) ||
		   rowlock_snapshot_is_current(writer->locks, lookout->view->snapshot);
}

static View *
open_view(RowWriter *writer, Lookout *lookout, LookoutKind kind)
{
	Store *store = writer->table->store;

	if (kind == SEES_LATEST)
		return view_open_latest(store);
	if (kind == SEES_SNAPSHOT)
		return view_open(store, writer->snapshot);

	/* The copy shares the arrays of the command's snapshot, which outlives it. */
	lookout->snapshot = *writer->snapshot;
	lookout->snapshot.curcid = (kind == SEES_COMMAND ? writer->cid : GetCurrentCommandId(false)) + 1;
	return view_open(store, &lookout->snapshot);
}

static Lookout *
get_lookout(RowWriter *writer, LookoutKind kind)
{
	Lookout *lookout = writer->lookouts[kind];
	MemoryContext caller;

	if (lookout == NULL)
	{
		lookout = writer->lookouts[kind] = MemoryContextAllocZero(writer->context, sizeof(Lookout));
		lookout->context = AllocSetContextCreate(writer->context, "widecol row lookout", ALLOCSET_DEFAULT_SIZES);
	}
	if (is_up_to_date(writer, lookout, kind))
		return lookout;

	close_lookout(lookout);
	MemoryContextReset(lookout->context);
	caller = MemoryContextSwitchTo(lookout->context);
	lookout->view = open_view(writer, lookout, kind);
	MemoryContextSwitchTo(caller);
	lookout->own_writes = own_writes(writer);
	lookout->lock_epoch = rowlock_epoch(writer->locks);
	return lookout;
}

static bool
differs_from_snapshot(RowWriter *writer, LookoutKind kind, Bytes key)
{
	View *before = get_lookout(writer, SEES_SNAPSHOT)->view;

	return view_row_changed(before, get_lookout(writer, kind)->view, key);
}

bool
rowwriter_lock(RowWriter *writer, Bytes key, RowLockMode mode, LockWaitPolicy policy)
{
	if (unlikely(writer->locks == NULL))
		writer->locks = rowlock_open(writer->table->store);

	/* An index entry is replaced by way of the row as it was. */
	if (mode == ROWLOCK_PUT && writer->table->indexes != NIL)
		mode = ROWLOCK_EXCLUSIVE;
	if (rowlock_acquire(writer->locks, key, mode, policy))
		return true;
	if (policy == LockWaitError)
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not obtain lock on row in relation \"%s\"", get_rel_name(writer->table->relid))));
	return false;
}

static bool
may_have_added(RowWriter *writer, Bytes key)
{
	if (writer->added == 0 && !writer->highest_known)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		initStringInfo(&writer->highest);
		MemoryContextSwitchTo(caller);
		writer->highest_known = true;
	}
	if (writer->added == 0)
		return false;
	return !writer->highest_known || bytes_compare(key, bytes_of(writer->highest.data, writer->highest.len)) <= 0;
}

/* Whatever this does not find of the key is spilled, so a view can see it. */
static bool
find_buffered(RowWriter *writer, Bytes key, Bytes *record)
{
	if (!writer->searchable)
	{
		end_buffer(writer);
		writer->searchable = true;
	}
	return writer->buffer != NULL && writebuffer_find(writer->buffer, key, record);
}

static inline uint32
hash_of(Bytes key)
{
	return hash_bytes((const unsigned char *) key.data, (int) key.len);
}

static bool
may_have_spilled(const RowWriter *writer, Bytes key)
{
	uint32 hash;

	if (!writer->highest_known || spills_of(writer) > writer->earlier_spills || writer->earlier_records > FIRST_KEYS)
		return true;
	hash = hash_of(key);
	for (uint64 i = 0; i < writer->earlier_records; i++)
	{
		if (writer->first_hashes[i] == hash)
			return true;
	}
	return false;
}

RowFate
rowwriter_fate(RowWriter *writer, Bytes key)
{
	bool ours = may_have_added(writer, key);
	bool nested = records_of_others(writer) > 0;
	Bytes record;

	if (ours && find_buffered(writer, key, &record))
		return ROW_WRITTEN_BY_COMMAND;
	if (nested)
		spill_others(writer);
	if ((nested || (ours && may_have_spilled(writer, key))) && differs_from_snapshot(writer, SEES_COMMAND, key))
		return ROW_WRITTEN_BY_COMMAND;
	if (nested && differs_from_snapshot(writer, SEES_TRANSACTION, key))
		return ROW_WRITTEN_BY_LATER_COMMAND;
	if (rowlock_snapshot_is_current(writer->locks, writer->snapshot) ||
		!differs_from_snapshot(writer, SEES_LATEST, key))
		return ROW_UNCHANGED;
	return ROW_WRITTEN_BY_OTHERS;
}

static Bytes
key_now(RowWriter *writer, Bytes seen)
{
	if (writer->trail == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->trail = moves_open_trail(writer->table->store, writer->snapshot);
		MemoryContextSwitchTo(caller);
	}
	return moves_follow(writer->trail, seen);
}

bool
rowwriter_lock_seen(RowWriter *writer, StringInfo key, RowLockMode mode, LockWaitPolicy policy, RowFate *fate)
{
	Bytes locked = bytes_of(key->data, key->len);
	Bytes seen;
	Bytes now;

	if (!rowwriter_lock(writer, locked, mode, policy))
		return false;
	*fate = rowwriter_fate(writer, locked);
	if (*fate == ROW_UNCHANGED || IsolationUsesXactSnapshot())
		return true;

	seen = bytes_copy(locked);
	while (!bytes_equal(now = key_now(writer, seen), locked))
	{
		resetStringInfo(key);
		put_raw(key, now);
		locked = bytes_of(key->data, key->len);
		if (!rowwriter_lock(writer, locked, mode, policy))
			return false;
		*fate = rowwriter_fate(writer, locked);
		if (*fate == ROW_UNCHANGED)
			*fate = ROW_WRITTEN_BY_OTHERS;
	}
	return true;
}

void
rowwriter_note_move(RowWriter *writer, Bytes from, Bytes to)
{
	rowlock_note_move(writer->locks, from, to);
}

void
rowwriter_spill(RowWriter *writer)
{
	if (writer->buffer != NULL)
		writebuffer_spill(writer->buffer);
}

bool
rowwriter_read_is_current(const RowWriter *writer)
{
	const Lookout *lookout = writer->lookouts[SEES_LATEST];

	return lookout != NULL && lookout->scanner != NULL && is_up_to_date(writer, lookout, SEES_LATEST);
}

StoredRow
rowwriter_read_spilled(RowWriter *writer, Bytes key)
{
	Lookout *lookout;
	StoredRow found;

	spill_others(writer);
	lookout = get_lookout(writer, SEES_LATEST);
	if (lookout->scanner == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(lookout->context);

		lookout->scanner = scanner_begin(lookout->view, false);
		MemoryContextSwitchTo(caller);
	}
	found.row = scanner_get(lookout->scanner, key);
	found.scanner = found.row >= 0 ? lookout->scanner : NULL;
	return found;
}

StoredRow
rowwriter_read(RowWriter *writer, Bytes key)
{
	Bytes record;

	if (may_have_added(writer, key) && find_buffered(writer, key, &record))
		writebuffer_spill(writer->buffer);
	return rowwriter_read_spilled(writer, key);
}

bool
rowwriter_exists(RowWriter *writer, Bytes key)
{
	Bytes record;
	RecordReader reader;
	RecordEdit last = {0};
	bool leaves_cell = false;

	if (!may_have_added(writer, key) || !find_buffered(writer, key, &record))
		return rowwriter_read_spilled(writer, key).scanner != NULL;

	/* A cell that is stamped on arrival cannot have expired, unless its age counts from the key. */
	record_open(&reader, record, DEFAULT_TS);
	while (record_next(&reader, &last))
		leaves_cell |= last.edit.kind != EDIT_DELETE && last.edit.ts == DEFAULT_TS;
	if (leaves_cell && writer->table->schema->ttl_slot < 0)
		return true;
	if (last.edit.kind == EDIT_DELETE && last.column_id == MARKER_COLUMN_ID)
		return false;
	return rowwriter_read(writer, key).scanner != NULL;
}

int64
rowwriter_take_timestamp(RowWriter *writer, Bytes key)
{
	(void) rowwriter_lock(writer, key, ROWLOCK_PUT, LockWaitBlock);
	spill_others(writer);
	return hlog_next_stamp(writer->table->store);
}

static void
begin_buffer(RowWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	writer->buffer = writebuffer_begin(writer->table->store, writer->cid, writer->searchable);
	writer->indexes = index_writer_begin(writer->table, writer->buffer, writer->cid);
	MemoryContextSwitchTo(caller);
}

static void
remember_key(RowWriter *writer, Bytes key)
{
	if (writer->added < FIRST_KEYS)
		writer->first_hashes[writer->added] = hash_of(key);
	if (bytes_compare(key, bytes_of(writer->highest.data, writer->highest.len)) > 0)
	{
		resetStringInfo(&writer->highest);
		put_raw(&writer->highest, key);
	}
}

void
rowwriter_add(RowWriter *writer, Bytes record)
{
	spill_others(writer);
	if (unlikely(writer->buffer == NULL))
		begin_buffer(writer);
	if (writer->highest_known)
		remember_key(writer, record_key(record));
	writer->added++;
	writer->count->records++;
	writebuffer_add(writer->buffer, record);
}

void
rowwriter_check_writable(Relation rel, const WideTable *table)
{
	if (widecol_settings.as_of != AS_OF_NEWEST)
		ereport(ERROR, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
						errmsg("cannot change or lock rows of \"%s\" while widecol.as_of is set",
							   RelationGetRelationName(rel)),
						errhint("Run RESET widecol.as_of first.")));
	if (!OidIsValid(table->cells_of) && OidIsValid(table->index_of))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot change or lock rows of index table \"%s\"", RelationGetRelationName(rel)),
						errhint("Its rows follow those of \"%s\".", get_rel_name(table->index_of))));
}

void
rowwriter_refuse_stale_snapshot(bool deleted)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						deleted ? errmsg("could not serialize access due to concurrent delete")
								: errmsg("could not serialize access due to concurrent update")));
}
