/*
 * shard_worker.c
 *		Runs a move or a split as a series of transactions.
 *
 * A function cannot commit, and the old copy of a shard may go only after the
 * switch to the new one has.  So a background worker takes the steps that
 * widecol.shard_plan() lists, as the caller, who waits and hears its messages.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "fdw/shard.h"
#include "libpq/pqformat.h"
#include "libpq/pqmq.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#define QUEUE_BYTES 16384

#define MESSAGE_ERROR 'E'
#define MESSAGE_NOTICE 'N'
#define MESSAGE_DONE 'Z'

/* Follows the queue in the shared segment. */
typedef struct ShardJob
{
	Oid database;
	Oid login_user;
	Oid user;
	Oid relid;
	int32 shard;
	bool split; /* at "key"; else the shard moves */
	NameData server;
	char key[FLEXIBLE_ARRAY_MEMBER];
} ShardJob;

PG_FUNCTION_INFO_V1(widecol_shard_run);
PGDLLEXPORT void widecol_shard_worker(Datum handle);

static ShardJob *
job_of(dsm_segment *segment)
{
	return (ShardJob *) ((char *) dsm_segment_address(segment) + QUEUE_BYTES);
}

/* Runs one query in a transaction of its own, and returns its first column, as text. */
static List *
run_step(const ShardJob *job, const char *query)
{
	List *results = NIL;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SetUserIdAndSecContext(job->user, SECURITY_LOCAL_USERID_CHANGE);
	pgstat_report_activity(STATE_RUNNING, query);
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(query, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run: %s", query);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		const char *value = SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		results = lappend(results, pstrdup(value != NULL ? value : ""));
		MemoryContextSwitchTo(caller);
	}
	SPI_finish();
	PopActiveSnapshot();

	/* A commit runs deferred triggers, which must not have the login user's rights. */
	CommitTransactionCommand();
	SetUserIdAndSecContext(job->login_user, 0);
	return results;
}

static void
unlock_table(int code, Datum arg)
{
	AbortOutOfAnyTransaction();
	LockReleaseSession(DEFAULT_LOCKMETHOD);
}

/* One move of a table at a time, and no ALTER during it.  Reads and writes do not conflict with this lock. */
static void
lock_table(const ShardJob *job)
{
	LockRelId id = {job->relid, job->database};

	before_shmem_exit(unlock_table, 0);
	StartTransactionCommand();
	LockRelationIdForSession(&id, ShareUpdateExclusiveLock);
	CommitTransactionCommand();
}

void
widecol_shard_worker(Datum handle)
{
	dsm_segment *segment;
	const ShardJob *job;
	ListCell *step;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	segment = dsm_attach(DatumGetUInt32(handle));
	if (segment == NULL)
		return;
	job = job_of(segment);
	shm_mq_set_sender(dsm_segment_address(segment), MyProc);
	pq_redirect_to_shm_mq(segment, shm_mq_attach(dsm_segment_address(segment), segment, NULL));
	BackgroundWorkerInitializeConnectionByOid(job->database, job->login_user, 0);

	/* A crash must not undo the switch once the old copy has been dropped. */
	if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		SetConfigOption("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION);

	lock_table(job);
	run_step(job, psprintf("SELECT widecol.shard_sweep('%u', false)", job->relid));
	foreach(step, run_step(job, psprintf("SELECT widecol.shard_plan('%u', %d, %s, %s)", job->relid, job->shard,
										 job->split ? quote_literal_cstr(job->key) : "NULL",
										 quote_literal_cstr(NameStr(job->server)))))
		run_step(job, lfirst(step));
	run_step(job, psprintf("SELECT widecol.shard_sweep('%u', true)", job->relid));
	pq_putemptymessage(MESSAGE_DONE);
}

/* The worker would wait for the caller's locks for ever. */
static void
refuse_own_locks(Oid relid)
{
	ListCell *cell;

	foreach(cell, lcons_oid(relid, find_inheritance_children(relid, NoLock)))
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		for (LOCKMODE mode = AccessShareLock; mode <= AccessExclusiveLock; mode++)
		{
#if PG_VERSION_NUM >= 170000
			if (LockHeldByMe(&tag, mode, false))
#else
			if (LockHeldByMe(&tag, mode))
#endif
				ereport(ERROR,
						(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						 errmsg("cannot move a shard of \"%s\" in a transaction that has used it", get_rel_name(relid)),
						 errhint("Commit first, and call the function in a transaction of its own.")));
		}
	}
}

static BackgroundWorkerHandle *
start_worker(dsm_segment *segment)
{
	BackgroundWorker worker = {.bgw_name = "widecol shard mover",
							   .bgw_type = "widecol shard mover",
							   .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "widecol_fdw",
							   .bgw_function_name = "widecol_shard_worker",
							   .bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment)),
							   .bgw_notify_pid = MyProcPid};
	BackgroundWorkerHandle *handle;

	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("no background worker is free to move the shard"),
						errhint("Try again later, or raise max_worker_processes.")));
	return handle;
}

static void
stop_worker(int code, Datum handle)
{
	TerminateBackgroundWorker((BackgroundWorkerHandle *) DatumGetPointer(handle));
}

static void
relay_report(const char *data, Size len)
{
	StringInfoData message;
	ErrorData report;

	initStringInfo(&message);
	appendBinaryStringInfo(&message, data, (int) len);
	pq_parse_errornotice(&message, &report);
	report.elevel = Min(report.elevel, ERROR);
	ThrowErrorData(&report);
}

static void
relay_messages(shm_mq_handle *queue)
{
	Size len;
	void *data;

	while (shm_mq_receive(queue, &len, &data, false) == SHM_MQ_SUCCESS)
	{
		const char *message = data;

		if (message[0] == MESSAGE_DONE)
			return;
		if (message[0] == MESSAGE_ERROR || message[0] == MESSAGE_NOTICE)
			relay_report(message + 1, len - 1);
	}
	ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the worker that moves the shard has stopped"),
					errhint("Nothing is lost. Call the function again to finish.")));
}

static void
check_caller(Oid relid, const char *function)
{
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
	if (InSecurityRestrictedOperation())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot execute %s within security-restricted operation", function)));
	shard_require_owner(relid);
	refuse_own_locks(relid);
}

/* (rel, shard, key, server), with a NULL key for a move. */
Datum
widecol_shard_run(PG_FUNCTION_ARGS)
{
	bool split = !PG_ARGISNULL(2);
	const char *key = split ? TextDatumGetCString(PG_GETARG_DATUM(2)) : "";
	BackgroundWorkerHandle *worker;
	dsm_segment *segment;
	ShardJob *job;
	shm_mq *queue;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(3))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("table, shard and server must not be null")));
	check_caller(PG_GETARG_OID(0), split ? "widecol.split_shard()" : "widecol.move_shard()");
	segment = dsm_create(QUEUE_BYTES + sizeof(ShardJob) + strlen(key) + 1, 0);
	job = job_of(segment);
	*job = (ShardJob){MyDatabaseId, GetAuthenticatedUserId(), GetUserId(), PG_GETARG_OID(0), PG_GETARG_INT32(1),
					  split,		*PG_GETARG_NAME(3)};
	memcpy(job->key, key, strlen(key) + 1);
	queue = shm_mq_create(dsm_segment_address(segment), QUEUE_BYTES);
	shm_mq_set_receiver(queue, MyProc);

	worker = start_worker(segment);
	PG_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(worker));
	{
		relay_messages(shm_mq_attach(queue, segment, worker));
		WaitForBackgroundWorkerShutdown(worker);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(worker));
	dsm_detach(segment);
	PG_RETURN_VOID();
}
