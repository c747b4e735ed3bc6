/*
 * inspect.c
 *		Opens one table for a statistics view, and collects the rows.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "fdw/catalog.h"
#include "fdw/inspect.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/jobstate.h"
#include "storage/shadow.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

typedef struct Attempt
{
	Inspection *inspection;
	Inspector inspector;
} Attempt;

void
show(Inspection *inspection, Datum value, bool null)
{
	ReturnSetInfo *result = inspection->result;

	inspection->values[inspection->ncolumns] = value;
	inspection->nulls[inspection->ncolumns] = null;
	if (++inspection->ncolumns < result->setDesc->natts)
		return;
	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(result->setResult, result->setDesc, inspection->values, inspection->nulls);
	inspection->ncolumns = 0;
}

void
show_int(Inspection *inspection, int64 value)
{
	bool narrow = TupleDescAttr(inspection->result->setDesc, inspection->ncolumns)->atttypid == INT4OID;

	show(inspection, narrow ? Int32GetDatum((int32) value) : Int64GetDatum(value), false);
}

void
show_text(Inspection *inspection, const char *text)
{
	show(inspection, text != NULL ? CStringGetTextDatum(text) : 0, text == NULL);
}

void
show_time(Inspection *inspection, TimestampTz time)
{
	show(inspection, TimestampTzGetDatum(time), time == 0 || !IS_VALID_TIMESTAMP(time));
}

void
show_milliseconds(Inspection *inspection, int64 microseconds)
{
	show(inspection, Float8GetDatum((double) microseconds / 1000), false);
}

char *
inspect_key_text(const Inspection *inspection, Bytes key)
{
	if (key.len == 0)
		return NULL;
	return inspection->may_see_keys ? widetable_key_text(inspection->table, key) : pstrdup("<insufficient privilege>");
}

int64
inspect_disk_bytes(Store *store)
{
	int64 blocks = 0;

	for (int kind = 0; kind < SHADOW_KINDS; kind++)
	{
		Shadow shadow;

		shadow_open(&shadow, store, kind, AccessShareLock);
		shadow_open_index(&shadow);
		blocks += (int64) RelationGetNumberOfBlocks(shadow.heap) + RelationGetNumberOfBlocks(shadow.index);
		shadow_close(&shadow);
	}
	return blocks * BLCKSZ;
}

bool
inspect_is_visible(Oid relid, bool *with_keys)
{
	Oid owner = catalog_owner(relid);
	bool missing = false;

	if (!OidIsValid(owner))
		return false;
	*with_keys = has_privs_of_role(GetUserId(), owner) ||
				 (pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK && !missing);
	return *with_keys || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

static void
open_and_inspect(void *arg)
{
	Attempt *attempt = arg;
	Inspection *inspection = attempt->inspection;
	Relation rel = try_relation_open(inspection->relid, AccessShareLock);

	if (rel == NULL || !is_widecol_table(inspection->relid))
		return;
	inspection->table = widetable_get(rel);
	if (inspection->table->store != NULL)
		attempt->inspector(inspection);
}

Datum
inspect(FunctionCallInfo fcinfo, Inspector inspector, FaultHandler on_fault)
{
	Inspection inspection = {.relid = PG_GETARG_OID(0), .result = (ReturnSetInfo *) fcinfo->resultinfo};
	Attempt attempt = {&inspection, inspector};
	ErrorData *error;

	InitMaterializedSRF(fcinfo, 0);
	if (!inspect_is_visible(inspection.relid, &inspection.may_see_keys))
		return 0;
	error = try_in_subtransaction(open_and_inspect, &attempt, false);
	if (error == NULL)
		return 0;
	if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED && error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		ReThrowError(error);
	inspection.table = NULL;
	inspection.ncolumns = 0;
	error->elevel = WARNING;
	if (on_fault != NULL)
		on_fault(&inspection, error);
	else
		ThrowErrorData(error);
	return 0;
}

PG_FUNCTION_INFO_V1(widecol_visible_tables);

Datum
widecol_visible_tables(PG_FUNCTION_ARGS)
{
	Inspection rows = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	List *relids = list_concat(widetable_list(), PG_GETARG_BOOL(0) ? widetable_list_unusable() : NIL);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, relids)
	{
		if (inspect_is_visible(lfirst_oid(cell), &rows.may_see_keys))
			show(&rows, ObjectIdGetDatum(lfirst_oid(cell)), false);
	}
	return 0;
}
