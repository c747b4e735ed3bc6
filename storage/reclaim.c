/*
 * reclaim.c
 *		Decides when a shadow table is worth a vacuum, and runs it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/hlog.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/reclaim.h"
#include "storage/shared.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* A vacuum reads the whole index, so it waits for this much, and for this share of the table. */
#define MIN_DEAD_BYTES (INT64CONST(256) * 1024)
#define DEAD_SHARE 32

/* What stays of the count after a vacuum that ran beside snapshots which may have needed the rows. */
#define UNFINISHED 1

/* Sets *finished if a vacuum now would free all that is dead. */
static bool
is_worthwhile(Store *store, ShadowKind kind, uint64 dead_bytes, bool thorough, bool *finished)
{
	TransactionId deleter = pg_atomic_read_u32(&store->shared->upkeep.last_deleter);
	Shadow shadow;
	uint64 bytes;

	if (dead_bytes < (thorough ? UNFINISHED : MIN_DEAD_BYTES) ||
		!ConditionalLockRelationOid(store->shadow[kind], AccessShareLock))
		return false;
	shadow_open(&shadow, store, kind, AccessShareLock);
	bytes = (uint64) RelationGetNumberOfBlocks(shadow.heap) * BLCKSZ;
	*finished = TransactionIdPrecedes(deleter, GetOldestNonRemovableTransactionId(shadow.heap));
	shadow_close(&shadow);
	return thorough || dead_bytes >= bytes / DEAD_SHARE;
}

static List *
add_vacuum(List *plan, Oid shadow, bool truncate)
{
	Reclaim *reclaim = palloc(sizeof(Reclaim));

	*reclaim = (Reclaim){shadow, truncate};
	return lappend(plan, reclaim);
}

/* Giving pages back to the system takes an exclusive lock, and a table in use soon needs them again. */
List *
reclaim_plan(List *plan, Store *store, bool thorough)
{
	bool truncate = thorough && hlog_backlog(store) == 0;

	for (int lane = 0; lane < LANES; lane++)
	{
		pg_atomic_uint64 *dead_bytes = &store->shared->upkeep.dead_bytes[lane];
		ShadowKind kind = lane == LANE_FLUSH ? SHADOW_HLOG : SHADOW_CHUNKS;
		bool finished = false;

		if (!is_worthwhile(store, kind, pg_atomic_read_u64(dead_bytes), thorough, &finished))
			continue;
		pg_atomic_write_u64(dead_bytes, truncate && finished ? 0 : UNFINISHED);
		plan = add_vacuum(plan, store->shadow[kind], truncate);
		if (lane == LANE_FILES)
			plan = add_vacuum(plan, store->shadow[SHADOW_FILES], truncate);
	}
	return plan;
}

static DefElem *
option(char *name, bool value)
{
	return makeDefElem(name, (Node *) makeString(value ? "true" : "false"), -1);
}

static void
vacuum_shadow(const Reclaim *reclaim)
{
	VacuumStmt *statement = makeNode(VacuumStmt);
	MemoryContext caller = CurrentMemoryContext;

	statement->is_vacuumcmd = true;
	statement->rels = list_make1(makeVacuumRelation(NULL, reclaim->shadow, NIL));
	statement->options = list_make2(option("skip_locked", true), option("index_cleanup", true));
	if (!reclaim->truncate)
		statement->options = lappend(statement->options, option("truncate", false));
#if PG_VERSION_NUM >= 160000
	statement->options = lappend(statement->options, option("skip_database_stats", true));
#endif

	/* VACUUM commits as it goes, and keeps what it needs meanwhile under PortalContext. */
	PortalContext = caller;
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	ExecVacuum(make_parsestate(NULL), statement, true);
	CommitTransactionCommand();
	PortalContext = NULL;
	MemoryContextSwitchTo(caller);
}

/* A vacuum never looks for waiters.  With this flag they cancel it, and DROP DATABASE ends it. */
static void
yield_like_autovacuum(bool yield)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	MyProc->statusFlags = yield ? MyProc->statusFlags | PROC_IS_AUTOVACUUM : MyProc->statusFlags & ~PROC_IS_AUTOVACUUM;
	ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
	LWLockRelease(ProcArrayLock);
}

void
reclaim_run(List *plan)
{
	MemoryContext caller = CurrentMemoryContext;

	if (plan == NIL)
		return;
	yield_like_autovacuum(true);
	PG_TRY();
	{
		for (int i = 0; i < list_length(plan); i++)
			vacuum_shadow(list_nth(plan, i));
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		PortalContext = NULL;
		MemoryContextSwitchTo(caller);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	yield_like_autovacuum(false);
}
