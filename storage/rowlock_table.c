/*
 * rowlock_table.c
 *		The shared hash table behind a store's row locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/pg_bitutils.h"
#include "storage/procarray.h"
#include "storage/rowlock_table.h"
#include "storage/shared.h"
#include "utils/snapmgr.h"

/* A key with more entries than this has them checked for ended owners, whatever that costs. */
#define LONG_CHAIN 32

typedef enum OwnerState
{
	OWNER_SELF,
	OWNER_RUNNING,
	OWNER_ENDED
} OwnerState;

/* Remembers the last few answers while a whole table is walked. */
typedef struct OwnerMemo
{
	uint64 self;
	uint64 owners[16];
	OwnerState states[16];
} OwnerMemo;

static inline RowLockEntry *
entries_of(RowLockShared *table)
{
	return DsaPointerIsValid(table->entries) ? dsa_get_address(shared_area(), table->entries) : table->inline_entries;
}

static inline uint32
size_of(const RowLockShared *table)
{
	return DsaPointerIsValid(table->entries) ? table->size : ROWLOCK_INLINE_ENTRIES;
}

static inline uint32
home_of(uint64 tag, uint32 size)
{
	return (uint32) (tag >> 32) & (size - 1);
}

static inline RowLockMode
mode_of(const RowLockEntry *entry)
{
	return (RowLockMode) (entry->tag & TAG_MODE_MASK);
}

static inline bool
modes_conflict(RowLockMode a, RowLockMode b)
{
	return a != b || a == ROWLOCK_EXCLUSIVE;
}

static inline bool
may_have_written(const RowLockEntry *entry)
{
	return mode_of(entry) != ROWLOCK_SHARE && !(entry->tag & TAG_WAITING);
}

/* Takes no lock.  An entry of an idle table can be older than a 32-bit id can tell. */
static inline bool
ended_long_ago(uint64 owner, uint64 self)
{
	return owner + PG_INT32_MAX < self || TransactionIdPrecedes((TransactionId) owner, RecentXmin);
}

static inline bool
is_self(uint64 owner, uint64 self)
{
	return owner == self ||
		   (!ended_long_ago(owner, self) && TransactionIdIsCurrentTransactionId((TransactionId) owner));
}

static OwnerState
owner_state(uint64 owner, uint64 self)
{
	if (is_self(owner, self))
		return OWNER_SELF;
	if (ended_long_ago(owner, self) || !TransactionIdIsInProgress((TransactionId) owner))
		return OWNER_ENDED;
	return OWNER_RUNNING;
}

static inline OwnerState
memo_state(OwnerMemo *memo, uint64 owner)
{
	int i = (int) (owner % lengthof(memo->owners));

	if (memo->owners[i] != owner)
	{
		memo->owners[i] = owner;
		memo->states[i] = owner_state(owner, memo->self);
	}
	return memo->states[i];
}

static inline void
note_drop(RowLockShared *table, const RowLockEntry *entry)
{
	if (may_have_written(entry))
	{
		table->newest_dropped = Max(table->newest_dropped, entry->owner);
		table->drops++;
	}
}

static inline void
place(RowLockEntry *entries, uint32 size, RowLockEntry entry)
{
	uint32 at = home_of(entry.tag, size);

	while (entries[at].owner != 0)
		at = (at + 1) & (size - 1);
	entries[at] = entry;
}

/* The waiter may have ended. */
static bool
has_waiter(RowLockShared *table, uint64 hash)
{
	const RowLockEntry *entries = entries_of(table);
	uint32 size = size_of(table);

	for (uint32 at = home_of(hash, size); entries[at].owner != 0; at = (at + 1) & (size - 1))
	{
		if ((entries[at].tag & ~TAG_MODE_MASK) == (hash | TAG_WAITING))
			return true;
	}
	return false;
}

/* Which entries a rebuild leaves out, besides those whose owners have ended. */
typedef struct Sweep
{
	OwnerMemo memo;
	bool self_ended;
	const LockRequest *covered_by; /* or NULL */
} Sweep;

static inline bool
sweep_finds_ended(Sweep *sweep, const RowLockEntry *entry)
{
	OwnerState state = memo_state(&sweep->memo, entry->owner);

	return state == OWNER_ENDED || (state == OWNER_SELF && sweep->self_ended);
}

/* A later subtransaction of ours that is still alive is rolled back whenever the covering one is. */
static inline bool
sweep_finds_covered(RowLockShared *table, Sweep *sweep, const RowLockEntry *entry)
{
	const LockRequest *cover = sweep->covered_by;

	return cover != NULL && entry->owner >= cover->owner && mode_of(entry) == cover->mode &&
		   memo_state(&sweep->memo, entry->owner) == OWNER_SELF && !has_waiter(table, entry->tag & ~TAG_FLAG_MASK);
}

static uint32
count_survivors(RowLockShared *table, Sweep *sweep)
{
	const RowLockEntry *entries = entries_of(table);
	uint32 size = size_of(table);
	uint32 count = 0;

	for (uint32 i = 0; i < size; i++)
		count += entries[i].owner != 0 && !sweep_finds_ended(sweep, &entries[i]) &&
				 !sweep_finds_covered(table, sweep, &entries[i]);
	return count;
}

static inline bool
fits_inline(uint32 count)
{
	return count <= ROWLOCK_INLINE_SURVIVORS;
}

/* Changes nothing if it runs out of memory.  Owners only ever end, so "survivors" is an upper bound. */
static void
rebuild(RowLockShared *table, Sweep *sweep, uint32 survivors)
{
	RowLockEntry small[ROWLOCK_INLINE_ENTRIES] = {0};
	const RowLockEntry *old = entries_of(table);
	uint32 old_size = size_of(table);
	RowLockEntry *fresh = small;
	uint32 size = ROWLOCK_INLINE_ENTRIES;
	dsa_pointer memory = InvalidDsaPointer;
	uint32 used = 0;

	if (!fits_inline(survivors))
	{
		size = pg_nextpower2_32(survivors * (survivors < 4096 ? 4 : 2));
		memory = dsa_allocate0(shared_area(), size * sizeof(RowLockEntry));
		fresh = dsa_get_address(shared_area(), memory);
	}
	for (uint32 i = 0; i < old_size; i++)
	{
		if (old[i].owner == 0 || sweep_finds_covered(table, sweep, &old[i]))
			continue;
		if (sweep_finds_ended(sweep, &old[i]))
			note_drop(table, &old[i]);
		else
		{
			place(fresh, size, old[i]);
			used++;
		}
	}
	rowlock_shared_free(table);
	memcpy(table->inline_entries, small, sizeof(small));
	table->entries = memory;
	table->size = size;
	table->used = used;
	table->oversized = false;
}

void
rowlock_shared_free(RowLockShared *locks)
{
	if (DsaPointerIsValid(locks->entries))
		dsa_free(shared_area(), locks->entries);
	locks->entries = InvalidDsaPointer;
}

/* A survey under way. */
typedef struct Probe
{
	const LockRequest *request;
	LockSurvey *survey;
	int others;
	RowLockEntry *own_wait;
	RowLockEntry *reusable;
} Probe;

static void
probe_own_entry(Probe *probe, RowLockEntry *entry)
{
	RowLockMode mode = mode_of(entry);

	if (entry->tag & TAG_WAITING)
	{
		probe->own_wait = entry;
		return;
	}
	probe->survey->holds_any = true;
	if (mode == probe->request->mode || mode == ROWLOCK_EXCLUSIVE)
		probe->survey->held = true;
}

static inline bool
leaves_out_waiter(const RowLockEntry *entry, const LockRequest *request)
{
	return request->waiting && (entry->tag & ~TAG_FLAG_MASK) == HASH_OF_ALL_KEYS &&
		   !list_member_int(request->ahead, (int) entry->owner);
}

static void
probe_other_entry(Probe *probe, RowLockEntry *entry)
{
	const LockRequest *request = probe->request;
	LockSurvey *survey = probe->survey;
	bool conflicts = modes_conflict(mode_of(entry), request->mode) && !leaves_out_waiter(entry, request);
	bool wants_room = probe->reusable == NULL && (entry->tag & ~TAG_FLAG_MASK) == request->hash;
	bool crowded = wants_room && ++probe->others > LONG_CHAIN;

	if (may_have_written(entry))
		survey->newest_writer = Max(survey->newest_writer, entry->owner);

	if (ended_long_ago(entry->owner, request->owner))
	{
		if (wants_room)
			probe->reusable = entry;
	}
	else if (!conflicts && !crowded)
		return;
	else if (!TransactionIdIsInProgress((TransactionId) entry->owner))
	{
		if (crowded)
			probe->reusable = entry;
	}
	else if (conflicts && (entry->tag & TAG_WAITING))
		survey->waiter = entry->owner;
	else if (conflicts)
		survey->holder = entry->owner;
}

/* Returns the free entry that ends the chain. */
static inline RowLockEntry *
probe_chain(Probe *probe, RowLockEntry *entries, uint32 size, uint64 hash)
{
	uint32 at = home_of(hash, size);

	for (; entries[at].owner != 0; at = (at + 1) & (size - 1))
	{
		if ((entries[at].tag & ~TAG_FLAG_MASK) != hash)
			continue;
		if (is_self(entries[at].owner, probe->request->owner))
			probe_own_entry(probe, &entries[at]);
		else
			probe_other_entry(probe, &entries[at]);
	}
	return &entries[at];
}

void
locktable_survey_key(RowLockShared *table, const LockRequest *request, LockSurvey *survey)
{
	Probe probe = {.request = request, .survey = survey};
	RowLockEntry *entries;
	bool holds_all;

	if (table->used >= size_of(table) / 4 * 3 || table->oversized)
	{
		Sweep sweep = {.memo.self = request->owner};

		rebuild(table, &sweep, count_survivors(table, &sweep));
	}
	entries = entries_of(table);
	*survey = (LockSurvey){0};
	probe_chain(&probe, entries, size_of(table), HASH_OF_ALL_KEYS);
	holds_all = survey->held;
	survey->held = false;
	survey->vacancy = probe_chain(&probe, entries, size_of(table), request->hash);

	/* Another's lock on all keys leaves out those that were held before it. */
	if (survey->held)
		survey->holder = 0;
	survey->needs_entry = !survey->held && (!holds_all || survey->waiter != 0);
	survey->held |= holds_all;

	if (probe.own_wait != NULL)
		survey->vacancy = probe.own_wait;
	else if (probe.reusable != NULL)
		survey->vacancy = probe.reusable;

	/* Those who wait may be waiting for us. */
	if (survey->holds_any || request->queued)
		survey->waiter = 0;
}

void
locktable_survey_all(RowLockShared *table, const LockRequest *request, LockSurvey *survey)
{
	const RowLockEntry *entries = entries_of(table);
	uint32 size = size_of(table);
	OwnerMemo memo = {.self = request->owner};

	*survey = (LockSurvey){0};
	for (const RowLockEntry *entry = entries; entry < entries + size; entry++)
	{
		OwnerState state;

		if (entry->owner == 0 || !modes_conflict(mode_of(entry), request->mode))
			continue;
		state = memo_state(&memo, entry->owner);
		if (state == OWNER_RUNNING && (entry->tag & TAG_WAITING))
			survey->waiter = entry->owner;
		else if (state == OWNER_RUNNING)
			survey->holder = entry->owner;
		if (state != OWNER_SELF && may_have_written(entry))
			survey->newest_writer = Max(survey->newest_writer, entry->owner);
	}
}

void
locktable_enter(RowLockShared *table, const LockRequest *request, const LockSurvey *survey, bool waiting)
{
	RowLockEntry *entry = survey->vacancy;

	if (entry->owner == 0)
		table->used++;
	else
		note_drop(table, entry);
	entry->tag = request->hash | request->mode | (waiting ? TAG_WAITING : 0);
	entry->owner = request->owner;
}

void
locktable_escalate(RowLockShared *table, const LockRequest *request)
{
	Sweep sweep = {.memo.self = request->owner, .covered_by = request};

	rebuild(table, &sweep, count_survivors(table, &sweep) + 1);
	place(entries_of(table), size_of(table), (RowLockEntry){HASH_OF_ALL_KEYS | request->mode, request->owner});
	table->used++;
}

List *
locktable_holders_of_all(RowLockShared *table)
{
	const RowLockEntry *entries = entries_of(table);
	uint32 size = size_of(table);
	List *holders = NIL;

	for (uint32 at = home_of(HASH_OF_ALL_KEYS, size); entries[at].owner != 0; at = (at + 1) & (size - 1))
	{
		if ((entries[at].tag & ~TAG_FLAG_MASK) == HASH_OF_ALL_KEYS)
			holders = lappend_int(holders, (int) entries[at].owner);
	}
	return holders;
}

void
locktable_list_own(RowLockShared *table, uint64 owner, StringInfo out)
{
	const RowLockEntry *entries = entries_of(table);
	uint32 size = size_of(table);

	for (const RowLockEntry *entry = entries; entry < entries + size; entry++)
	{
		if (entry->owner != 0 && !(entry->tag & TAG_WAITING) && is_self(entry->owner, owner))
			put_varint(out, entry->tag);
	}
}

void
locktable_shrink(RowLockShared *table, uint64 owner)
{
	Sweep sweep = {.memo.self = owner, .self_ended = true};
	uint32 survivors;

	if (!DsaPointerIsValid(table->entries))
		return;
	survivors = count_survivors(table, &sweep);
	if (fits_inline(survivors))
		rebuild(table, &sweep, survivors);
	else
		table->oversized = survivors < table->size / 32;
}
