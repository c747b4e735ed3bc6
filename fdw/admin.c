/*
 * admin.c
 *		widecol.flush, compact, split_region and merge_regions.
 *
 * Above READ COMMITTED a request waits for the commit: a job takes in rows that
 * the transaction's snapshot must not see.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "fdw/admin.h"
#include "fdw/widetable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/delegate.h"
#include "storage/jobs.h"
#include "storage/upkeep.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

typedef struct Request
{
	JobKind kind;
	Oid relid;
	Bytes point; /* of a split */
	int first;	 /* of a merge */
	SubTransactionId subxact;
} Request;

static List *postponed; /* in TopTransactionContext */

static void
run_jobs(Store *store, const Request *request)
{
	upkeep_note_change(store);

	/* Writers take the lanes in this order too. */
	if (request->kind != JOB_FLUSH)
		job_lock(store, LANE_FILES, true);
	if (request->kind == JOB_FLUSH || request->kind == JOB_MAJOR_COMPACTION)
	{
		job_lock(store, LANE_FLUSH, true);
		job_flush(store);
	}
	if (request->kind == JOB_MAJOR_COMPACTION)
		job_major_compaction(store);
	else if (request->kind == JOB_SPLIT)
		job_split(store, request->point);
	else if (request->kind == JOB_MERGE)
		job_merge(store, request->first);
	while (request->kind == JOB_MINOR_COMPACTION && job_next(store, EFFORT_ASKED))
		;
}

static void
run_request(const Request *request)
{
	Relation rel = try_relation_open(request->relid, AccessShareLock);
	Store *store;

	if (rel == NULL)
		return;
	store = widetable_get(rel)->store;
	if (request->kind != JOB_MAJOR_COMPACTION || !delegate_major_compaction(store))
		run_jobs(store, request);
	relation_close(rel, NoLock);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	List *requests = postponed;
	ListCell *cell;

	postponed = NIL;
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		return;
	foreach(cell, requests)
		run_request(lfirst(cell));
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && postponed != NIL && ((Request *) llast(postponed))->subxact >= subxact)
		postponed = list_delete_last(postponed);
}

static void
postpone(const Request *request)
{
	static bool registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Request *copy = palloc(sizeof(Request));

	if (!registered)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		registered = true;
	}
	*copy = *request;
	copy->point = bytes_copy(request->point);
	copy->subxact = GetCurrentSubTransactionId();
	postponed = lappend(postponed, copy);
	MemoryContextSwitchTo(caller);
}

static void
submit(Request request)
{
	if (IsolationUsesXactSnapshot())
		postpone(&request);
	else
		run_request(&request);
}

static WideTable *
owned_table(Oid relid)
{
	Relation rel = widetable_open(relid, AccessShareLock, true);
	WideTable *table = widetable_get(rel);

	relation_close(rel, NoLock);
	return table;
}

static void
check_call(FunctionCallInfo fcinfo, const char *name)
{
	PreventCommandDuringRecovery(name);
	PreventCommandIfReadOnly(name);
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("argument %d of %s is null", i + 1, name),
					errhint("Give a value for each argument."));
	}
}

List *
tables_under(Oid relid)
{
	List *relids = NIL;
	List *partitions = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		partitions = find_all_inheritors(relid, AccessShareLock, NULL);
	foreach(cell, partitions)
	{
		if (is_widecol_table(lfirst_oid(cell)))
			relids = lappend_oid(relids, lfirst_oid(cell));
	}
	return relids != NIL ? relids : list_make1_oid(relid);
}

static void
submit_with_indexes(Oid relid, JobKind kind)
{
	List *relids = tables_under(relid);
	ListCell *cell;

	foreach(cell, relids)
	{
		List *indexes = owned_table(lfirst_oid(cell))->indexes;
		ListCell *index;

		submit((Request){kind, lfirst_oid(cell)});
		foreach(index, indexes)
			submit((Request){kind, lfirst_oid(index)});
	}
}

PG_FUNCTION_INFO_V1(widecol_flush);

Datum
widecol_flush(PG_FUNCTION_ARGS)
{
	check_call(fcinfo, "widecol.flush()");
	submit_with_indexes(PG_GETARG_OID(0), JOB_FLUSH);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(widecol_compact);

Datum
widecol_compact(PG_FUNCTION_ARGS)
{
	check_call(fcinfo, "widecol.compact()");
	submit_with_indexes(PG_GETARG_OID(0), PG_GETARG_BOOL(1) ? JOB_MAJOR_COMPACTION : JOB_MINOR_COMPACTION);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(widecol_split_region);

Datum
widecol_split_region(PG_FUNCTION_ARGS)
{
	const WideTable *table;
	Datum *values;
	bool *nulls;
	int count;
	char **parts;

	check_call(fcinfo, "widecol.split_region()");
	table = owned_table(PG_GETARG_OID(0));
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	parts = palloc(count * sizeof(char *));
	for (int i = 0; i < count; i++)
		parts[i] = nulls[i] ? NULL : TextDatumGetCString(values[i]);
	submit((Request){JOB_SPLIT, table->relid, widetable_parse_split(table, parts, count)});
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(widecol_merge_regions);

Datum
widecol_merge_regions(PG_FUNCTION_ARGS)
{
	Oid relid;
	int64 low;
	int64 high;

	check_call(fcinfo, "widecol.merge_regions()");
	relid = owned_table(PG_GETARG_OID(0))->relid;
	low = Min(PG_GETARG_INT32(1), PG_GETARG_INT32(2));
	high = Max(PG_GETARG_INT32(1), PG_GETARG_INT32(2));
	if (low < 1 || high != low + 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("regions %d and %d are not neighbours", PG_GETARG_INT32(1), PG_GETARG_INT32(2)),
				errhint("Give two consecutive numbers from the view widecol.regions, which start at 1."));
	submit((Request){JOB_MERGE, relid, .first = (int) low - 1});
	PG_RETURN_VOID();
}
