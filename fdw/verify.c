/*
 * verify.c
 *		widecol.verify() and widecol.salvage().
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/tablecmds.h"
#include "fdw/admin.h"
#include "fdw/index.h"
#include "fdw/widetable.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/damage.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

typedef enum ResultColumn
{
	RESULT_RELATION,
	RESULT_ID,
	RESULT_FAULT,
	RESULT_ROWS_LOST,
	RESULT_FROM_KEY,
	RESULT_TO_KEY,
	RESULT_COLUMNS
} ResultColumn;

/* How each slot's values are read. */
typedef struct SlotReaders
{
	const WideTable *table;
	const Codec **codecs; /* NULL where no attribute shows the slot */
} SlotReaders;

typedef struct IndexCheck
{
	ReturnSetInfo *result;
	const WideTable *table;
	Oid index;
	Snapshot snapshot;
} IndexCheck;

static bool
is_readable(int slot, Bytes qualifier, Value value, void *arg)
{
	const SlotReaders *readers = arg;
	ColumnRole role = readers->table->schema->columns[slot].role;
	Datum datum;

	if (role == COLUMN_KEY)
		return keycodec_decode(&readers->table->keys[slot].codec, value, &datum);
	if (role == COLUMN_MAP)
		return mapcodec_add(mapcodec_begin(), qualifier, value);
	return readers->codecs[slot] == NULL || codec_decode(readers->codecs[slot], value, &datum);
}

static Survey *
survey_table(const WideTable *table, Snapshot snapshot)
{
	SlotReaders *readers = palloc(sizeof(SlotReaders));
	Survey *survey = palloc(sizeof(Survey));

	*readers = (SlotReaders){table, palloc0(sizeof(Codec *) * table->schema->ncolumns)};
	for (int i = 0; i < table->natts; i++)
	{
		if (table->attrs[i].role != ATTR_DROPPED && table->attrs[i].value_slot >= 0)
			readers->codecs[table->attrs[i].value_slot] = &table->attrs[i].codec;
	}
	*survey = (Survey){table->store, snapshot, is_readable, readers};
	store_survey(survey);
	return survey;
}

static void
put_fault(ReturnSetInfo *result, const WideTable *table, Oid relation, const Fault *fault)
{
	Datum values[RESULT_COLUMNS] = {[RESULT_RELATION] = ObjectIdGetDatum(relation),
									[RESULT_ID] = Int64GetDatum(fault->id),
									[RESULT_FAULT] = CStringGetTextDatum(fault->detail),
									[RESULT_ROWS_LOST] = Int64GetDatum(fault->rows_lost)};
	bool nulls[RESULT_COLUMNS] = {[RESULT_ID] = fault->id == 0,
								  [RESULT_ROWS_LOST] = fault->rows_lost == LOSS_UNKNOWN,
								  [RESULT_FROM_KEY] = fault->from_key.len == 0,
								  [RESULT_TO_KEY] = fault->to_key.len == 0};

	if (!nulls[RESULT_FROM_KEY])
		values[RESULT_FROM_KEY] = CStringGetTextDatum(widetable_key_text(table, fault->from_key));
	if (!nulls[RESULT_TO_KEY])
		values[RESULT_TO_KEY] = CStringGetTextDatum(widetable_key_text(table, fault->to_key));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
put_faults(ReturnSetInfo *result, const WideTable *table, const Survey *survey)
{
	ListCell *cell;

	foreach(cell, survey->faults)
	{
		const Fault *fault = lfirst(cell);

		put_fault(result, table, table->store->shadow[fault->kind], fault);
	}
}

static void
put_index_fault(Oid index, const char *detail, void *arg)
{
	const IndexCheck *check = arg;

	put_fault(check->result, check->table, index, &(Fault){.detail = detail});
}

/* An index is compared with its table only if both can be read. */
static void
verify_index(IndexCheck *check, bool table_is_sound)
{
	Relation rel = try_table_open(check->index, AccessShareLock);
	const WideTable *index;
	const Survey *survey;

	if (rel == NULL)
		return;
	index = widetable_get(rel);
	survey = survey_table(index, check->snapshot);
	put_faults(check->result, index, survey);
	if (table_is_sound && survey->faults == NIL)
		index_verify(check->table, check->index, check->snapshot, put_index_fault, check);
	table_close(rel, NoLock);
}

static ReturnSetInfo *
begin_result(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	return (ReturnSetInfo *) fcinfo->resultinfo;
}

static void
verify_table(ReturnSetInfo *result, Oid relid)
{
	Relation rel = widetable_open(relid, AccessShareLock, true);
	const WideTable *table = widetable_get(rel);
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	const Survey *survey = survey_table(table, snapshot);
	ListCell *cell;

	put_faults(result, table, survey);
	foreach(cell, table->indexes)
		verify_index(&(IndexCheck){result, table, lfirst_oid(cell), snapshot}, survey->faults == NIL);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
}

PG_FUNCTION_INFO_V1(widecol_verify);

Datum
widecol_verify(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	List *relids = tables_under(PG_GETARG_OID(0));
	ListCell *cell;

	foreach(cell, relids)
		verify_table(result, lfirst_oid(cell));
	return (Datum) 0;
}

static void
refuse_obstacle(const WideTable *table, const Fault *obstacle)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("cannot salvage table \"%s\" while PostgreSQL cannot read \"%s\"", get_rel_name(table->relid),
				   get_rel_name(table->store->shadow[obstacle->kind])),
			errdetail_internal("%s", obstacle->detail),
			errhint("Repair that table first, with REINDEX or as docs/damage.md describes."));
}

PG_FUNCTION_INFO_V1(widecol_salvage);

Datum
widecol_salvage(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = begin_result(fcinfo);
	Relation rel;
	const WideTable *table;
	const Survey *survey;
	Snapshot snapshot;

	PreventCommandIfReadOnly("widecol.salvage()");
	rel = widetable_open(PG_GETARG_OID(0), AccessExclusiveLock, true);
	CheckTableNotInUse(rel, "widecol.salvage()");
	table = widetable_get(rel);
	if (OidIsValid(table->index_of))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is an index table", get_rel_name(table->relid)),
				errhint("Salvage table \"%s\", which builds its indexes again.", get_rel_name(table->index_of)));
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	survey = survey_table(table, snapshot);
	if (survey->obstacle != NULL)
		refuse_obstacle(table, survey->obstacle);
	put_faults(result, table, survey);
	if (survey->faults != NIL)
		store_salvage(survey, GetCurrentCommandId(true));
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	index_rebuild(table);
	table_close(rel, NoLock);
	return (Datum) 0;
}
