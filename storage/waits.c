/*
 * waits.c
 *		Wait events, which have names of their own from PostgreSQL 17 on.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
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
