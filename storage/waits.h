/*
 * waits.h
 *		Sleeps that show in pg_stat_activity, and whether others wait for us.
 */
#ifndef WIDECOL_WAITS_H
#define WIDECOL_WAITS_H

#include "storage/store.h"

typedef enum WaitReason
{
	WAIT_FLUSH,		 /* a writer, for the backlog to shrink */
	WAIT_COMPACTION, /* a writer, for fewer files to overlap */
	WAIT_IDLE		 /* a worker or the launcher */
} WaitReason;

/* Sleeps until the latch is set or the time is up, then resets it and checks for interrupts. */
extern void wait_for_latch(WaitReason reason, long milliseconds);

/* Whether a command waits for a lock that we hold on the table, its shadow tables or their indexes. */
extern bool store_is_claimed(const Store *store);

#endif
