/*
 * waits.c
 *		Wait events, which have names of their own from PostgreSQL 17 on, and who waits for us.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/waits.h"
#include "utils/wait_event.h"

static uint32
event_of(WaitReason reason)
{
#if PG_VERSION_NUM >= 170000
	static const char *const names[] = {
		[WAIT_FLUSH] = "WidecolFlush", [WAIT_COMPACTION] = "WidecolCompaction", [WAIT_IDLE] = "WidecolIdle"};
	static uint32 events[lengthof(names)];

	if (events[reason] == 0)
		events[reason] = WaitEventExtensionNew(names[reason]);
	return events[reason];
#else
	return PG_WAIT_EXTENSION;
#endif
}

void
wait_for_latch(WaitReason reason, long milliseconds)
{
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, event_of(reason));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
may_have_waiters(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return LockWaiterCount(&tag) > 0;
}

static bool
waits_for_me(const LockInstanceData *lock)
{
	if (lock->waitLockMode == NoLock || lock->locktag.locktag_type != LOCKTAG_RELATION)
		return false;
	for (LOCKMODE mode = AccessShareLock; mode <= AccessExclusiveLock; mode++)
	{
#if PG_VERSION_NUM >= 170000
		if (DoLockModesConflict(mode, lock->waitLockMode) && LockHeldByMe(&lock->locktag, mode, false))
#else
		if (DoLockModesConflict(mode, lock->waitLockMode) && LockHeldByMe(&lock->locktag, mode))
#endif
			return true;
	}
	return false;
}

/* LockHasWaiters() cannot be asked about a fast-path lock.  Listing all locks is dear, so a cheap test comes first. */
bool
store_is_claimed(const Store *store)
{
	bool suspect = may_have_waiters(store->relid);
	bool claimed = false;
	LockData *locks;

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
		suspect = suspect || may_have_waiters(store->shadow[kind]) || may_have_waiters(store->shadow_index[kind]);
	if (!suspect)
		return false;
	locks = GetLockStatusData();
	for (int i = 0; i < locks->nelements; i++)
		claimed = claimed || waits_for_me(&locks->locks[i]);
	pfree(locks->locks);
	pfree(locks);
	return claimed;
}
