/*
 * handler.c
 *		What PostgreSQL finds in the library: the callback table and the hooks.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "fdw/modify.h"
#include "fdw/routines.h"
#include "fdw/shard.h"
#include "fdw/widetable.h"
#include "fmgr.h"
#include "storage/workers.h"
#include "storage/writebuffer.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static ExecutorStart_hook_type next_executor_start;

/* Workers cannot read this backend's write buffers, and nothing can be written once they run. */
static void
spill_before_parallel_query(QueryDesc *query, int flags)
{
	if (query->plannedstmt->parallelModeNeeded && !IsInParallelMode())
		writebuffer_spill_others(NULL, NULL);
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

static bool
refresh_store(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL)
		return false;
	widetable_get(rel);
	relation_close(rel, NoLock);
	return true;
}

void
_PG_init(void)
{
	settings_init();
	store_init(refresh_store);
	modify_init();
	workers_init();
	shard_hooks_init();
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = spill_before_parallel_query;
}

PG_FUNCTION_INFO_V1(widecol_fdw_handler);

Datum
widecol_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	scan_routines(routine);
	modify_routines(routine);
	PG_RETURN_POINTER(routine);
}
