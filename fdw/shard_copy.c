/*
 * shard_copy.c
 *		The trigger of a distributed table, which batches COPY on PostgreSQL 15.
 *
 * That version hands a foreign partition one row at a time, and postgres_fdw makes
 * a round trip of each.  Before a COPY, the trigger puts a buffer in front of each
 * partition's cached callbacks.  Should the cache forget it, rows go one by one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "fdw/shard.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "partitioning/partdesc.h"
#include "tcop/pquery.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(widecol_shard_inserting);

#if PG_VERSION_NUM < 160000

/* Wide rows end a batch early. */
#define BATCH_BYTES (1024 * 1024)

/* Takes the place of one COPY's callbacks for one partition. */
typedef struct RowBatch
{
	FdwRoutine routine;
	const FdwRoutine *plain;
	TupleTableSlot **rows;
	int room;
	int count;
	Size bytes;
} RowBatch;

static BeginForeignInsert_function plain_begin;

static void
send_rows(EState *estate, ResultRelInfo *target)
{
	RowBatch *batch = (RowBatch *) target->ri_FdwRoutine;

	if (batch->count > 0)
		batch->plain->ExecForeignBatchInsert(estate, target, batch->rows, NULL, &batch->count);
	for (int i = 0; i < batch->room; i++)
		ExecClearTuple(batch->rows[i]);
	batch->count = 0;
	batch->bytes = 0;
}

static TupleTableSlot *
buffer_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	RowBatch *batch = (RowBatch *) target->ri_FdwRoutine;
	TupleTableSlot *copy = ExecCopySlot(batch->rows[batch->count++], row);

	batch->bytes += heap_compute_data_size(copy->tts_tupleDescriptor, copy->tts_values, copy->tts_isnull);
	if (batch->count == batch->room || batch->bytes > BATCH_BYTES)
		send_rows(estate, target);
	return row;
}

static void
end_batches(EState *estate, ResultRelInfo *target)
{
	send_rows(estate, target);
	((RowBatch *) target->ri_FdwRoutine)->plain->EndForeignInsert(estate, target);
}

/* A COPY has no plan.  An AFTER STATEMENT trigger would run before the last batch is sent. */
static void
begin_batches(ModifyTableState *node, ResultRelInfo *target)
{
	const ResultRelInfo *root = target->ri_RootResultRelInfo;
	RowBatch *batch;
	TupleDesc desc;

	plain_begin(node, target);
	if (node->ps.plan != NULL || root == NULL ||
		(root->ri_TrigDesc != NULL && root->ri_TrigDesc->trig_insert_after_statement) ||
		target->ri_FdwRoutine->GetForeignModifyBatchSize(target) <= 1)
		return;
	batch = palloc(sizeof(RowBatch));
	*batch = (RowBatch){*target->ri_FdwRoutine, target->ri_FdwRoutine,
						.room = target->ri_FdwRoutine->GetForeignModifyBatchSize(target)};
	desc = CreateTupleDescCopy(RelationGetDescr(target->ri_RelationDesc));
	batch->rows = palloc(batch->room * sizeof(TupleTableSlot *));
	for (int i = 0; i < batch->room; i++)
		batch->rows[i] = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	batch->routine.ExecForeignInsert = buffer_row;
	batch->routine.EndForeignInsert = end_batches;
	target->ri_FdwRoutine = &batch->routine;
}

static void
batch_partition(Relation partition)
{
	Oid wrapper = GetForeignServer(GetForeignServerIdByRelId(RelationGetRelid(partition)))->fdwid;

	if (strcmp(GetForeignDataWrapper(wrapper)->fdwname, "postgres_fdw") != 0)
		return;
	GetFdwRoutineForRelation(partition, false);
	if (partition->rd_fdwroutine->BeginForeignInsert == begin_batches)
		return;
	plain_begin = partition->rd_fdwroutine->BeginForeignInsert;
	partition->rd_fdwroutine->BeginForeignInsert = begin_batches;
}

static void
batch_partitions(Relation rel)
{
	PartitionDesc partitions = RelationGetPartitionDesc(rel, true);

	for (int i = 0; i < partitions->nparts; i++)
	{
		Relation partition = table_open(partitions->oids[i], AccessShareLock);

		if (partition->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
			batch_partition(partition);
		table_close(partition, AccessShareLock);
	}
}

#endif

Datum
widecol_shard_inserting(PG_FUNCTION_ARGS)
{
	Relation rel;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	rel = ((TriggerData *) fcinfo->context)->tg_relation;
	shard_refuse_as_of(RelationGetRelid(rel));
#if PG_VERSION_NUM < 160000
	if (ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_COPY && shard_is_distributed(rel))
		batch_partitions(rel);
#endif
	return PointerGetDatum(NULL);
}
