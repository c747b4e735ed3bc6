/*
 * analyze.c
 *		Samples rows for ANALYZE, and runs ANALYZE's reckoning on the planner's own samples.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "commands/vacuum.h"
#include "fdw/analyze.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sampling.h"
#include "utils/syscache.h"

/* The statistics target for the planner's own small samples. */
#define SAMPLE_TARGET 50

typedef struct Reservoir
{
	Relation relation;
	const WideTable *table;
	HeapTuple *rows;
	int count;
	int room;
	double seen;
	double skip; /* rows to pass before the next one is taken */
	ReservoirStateData state;
	Datum *stand_ins; /* by attnum - 1; 0 until needed */
	MemoryContext sample_context;
	MemoryContext row_context;
} Reservoir;

/*
 * ANALYZE only counts long values, and of an ordinary table holds just their
 * TOAST pointers.  Here a pointer to the column's first long value stands for all.
 */
static Datum
stand_in_for(Reservoir *reservoir, int column, Datum value)
{
	if (reservoir->stand_ins[column] == (Datum) 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(reservoir->sample_context);
		varatt_indirect target = {(struct varlena *) DatumGetPointer(datumCopy(value, false, -1))};
		char *pointer = palloc(INDIRECT_POINTER_SIZE);

		SET_VARTAG_EXTERNAL(pointer, VARTAG_INDIRECT);
		memcpy(VARDATA_EXTERNAL(pointer), &target, sizeof(target));
		reservoir->stand_ins[column] = PointerGetDatum(pointer);
		MemoryContextSwitchTo(caller);
	}
	return reservoir->stand_ins[column];
}

static HeapTuple
form_row(Reservoir *reservoir, Scanner *scanner, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(reservoir->row_context);
	int natts = reservoir->table->natts;
	Datum *values = palloc(sizeof(Datum) * natts);
	bool *isnull = palloc(sizeof(bool) * natts);
	HeapTuple tuple;

	for (int i = 0; i < natts; i++)
	{
		values[i] = tuple_read_attr(reservoir->table, scanner, row, (AttrNumber) (i + 1), &isnull[i]);
		if (!isnull[i] && TupleDescAttr(RelationGetDescr(reservoir->relation), i)->attlen == -1 &&
			VARSIZE_ANY(DatumGetPointer(values[i])) > TOAST_TUPLE_THRESHOLD)
			values[i] = stand_in_for(reservoir, i, values[i]);
	}
	MemoryContextSwitchTo(reservoir->sample_context);
	tuple = heap_form_tuple(RelationGetDescr(reservoir->relation), values, isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reservoir->row_context);
	return tuple;
}

static void
take_row(Reservoir *reservoir, Scanner *scanner, int row)
{
	int at = reservoir->count;

	if (at < reservoir->room)
		reservoir->count++;
	else
	{
		at = (int) (reservoir->room * sampler_random_fract(&reservoir->state.randstate));
		heap_freetuple(reservoir->rows[at]);
	}
	reservoir->rows[at] = form_row(reservoir, scanner, row);
	if (reservoir->count == reservoir->room)
		reservoir->skip = reservoir_get_next_S(&reservoir->state, reservoir->seen, reservoir->room);
}

/* Rows that are passed over are never decoded. */
static void
sample_batch(Reservoir *reservoir, Scanner *scanner, const Batch *batch)
{
	int done = 0;

	while (reservoir->skip < batch->count - done)
	{
		done += (int) reservoir->skip + 1;
		reservoir->seen += reservoir->skip + 1;
		take_row(reservoir, scanner, batch->first + done - 1);
	}
	reservoir->skip -= batch->count - done;
	reservoir->seen += batch->count - done;
}

static int
acquire_rows(Relation relation, int elevel, HeapTuple *rows, int room, double *total, double *dead)
{
	Reservoir reservoir = {relation, widetable_get(relation), rows, .room = room};
	KeyRange all = {0};
	Probe probe;
	Scanner *scanner;
	const Batch *batch;

	reservoir_init_selection_state(&reservoir.state, room);
	reservoir.stand_ins = palloc0(sizeof(Datum) * reservoir.table->natts);
	reservoir.sample_context = CurrentMemoryContext;
	probe_begin(&probe, reservoir.table);
	reservoir.row_context = AllocSetContextCreate(CurrentMemoryContext, "widecol sample row", ALLOCSET_DEFAULT_SIZES);
	scanner = scanner_begin(probe.view, false);
	scanner_seek(scanner, &all);
	while ((batch = scanner_next(scanner)) != NULL)
	{
#if PG_VERSION_NUM >= 180000
		vacuum_delay_point(true);
#else
		vacuum_delay_point();
#endif
		sample_batch(&reservoir, scanner, batch);
	}
	probe_end(&probe);

	*total = reservoir.seen;
	*dead = 0;
	ereport(elevel, (errmsg("\"%s\": table contains %.0f rows, %d rows in sample", RelationGetRelationName(relation),
							reservoir.seen, reservoir.count)));
	return reservoir.count;
}

/* The pages weigh a partition's share of its parent's sample, so they go by rows. */
bool
analyze_table(Relation relation, AcquireSampleRowsFunc *acquire, BlockNumber *pages)
{
	const WideTable *table = widetable_get(relation);
	Probe probe;

	/* These hold the values of another table, whose privileges would not guard the statistics. */
	if (OidIsValid(table->cells_of) || OidIsValid(table->index_of))
		return false;
	probe_begin(&probe, table);
	*pages = (BlockNumber) Min(probe_rows(&probe) / ROWS_PER_PAGE + 1, MaxBlockNumber);
	probe_end(&probe);
	*acquire = acquire_rows;
	return true;
}

static Datum
fetch_value(VacAttrStats *stats, int row, bool *isnull)
{
	*isnull = stats->exprnulls[row];
	return stats->exprvals[row];
}

/* False for a type that brings its own way of being analyzed. */
static bool
prepare_stats(VacAttrStats *stats, const FormData_pg_attribute *attr)
{
	stats->attrtype = (Form_pg_type) GETSTRUCT(SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(attr->atttypid)));
	stats->attrtypid = attr->atttypid;
	stats->attrtypmod = attr->atttypmod;
	stats->attrcollid = attr->attcollation;
	stats->anl_context = CurrentMemoryContext;
#if PG_VERSION_NUM >= 170000
	stats->attstattarget = SAMPLE_TARGET;
#else
	stats->attr = memcpy(palloc(ATTRIBUTE_FIXED_PART_SIZE), attr, ATTRIBUTE_FIXED_PART_SIZE);
	stats->attr->attstattarget = SAMPLE_TARGET;
#endif
	return !OidIsValid(stats->attrtype->typanalyze) && std_typanalyze(stats);
}

static void
store_slot(const VacAttrStats *stats, int slot, Datum *values, bool *nulls)
{
	const FormData_pg_type *type = stats->attrtype;
	Datum *numbers = palloc(sizeof(Datum) * stats->numnumbers[slot]);

	values[Anum_pg_statistic_stakind1 - 1 + slot] = Int16GetDatum(stats->stakind[slot]);
	values[Anum_pg_statistic_staop1 - 1 + slot] = ObjectIdGetDatum(stats->staop[slot]);
	values[Anum_pg_statistic_stacoll1 - 1 + slot] = ObjectIdGetDatum(stats->stacoll[slot]);
	for (int i = 0; i < stats->numnumbers[slot]; i++)
		numbers[i] = Float4GetDatum(stats->stanumbers[slot][i]);
	nulls[Anum_pg_statistic_stanumbers1 - 1 + slot] = stats->numnumbers[slot] == 0;
	values[Anum_pg_statistic_stanumbers1 - 1 + slot] = PointerGetDatum(
		construct_array(numbers, stats->numnumbers[slot], FLOAT4OID, sizeof(float4), true, TYPALIGN_INT));
	nulls[Anum_pg_statistic_stavalues1 - 1 + slot] = stats->numvalues[slot] == 0;
	values[Anum_pg_statistic_stavalues1 - 1 + slot] =
		PointerGetDatum(construct_array(stats->stavalues[slot], stats->numvalues[slot], stats->attrtypid, type->typlen,
										type->typbyval, type->typalign));
}

HeapTuple
analyze_sample(Relation relation, AttrNumber attnum, const ColumnSample *sample)
{
	VacAttrStats stats = {.exprvals = sample->values, .exprnulls = sample->nulls};
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	double share = Min(sample->distinct / sample->rows, 1);
	Relation catalog;
	HeapTuple tuple;

	if (!prepare_stats(&stats, TupleDescAttr(RelationGetDescr(relation), attnum - 1)))
		return NULL;
	stats.compute_stats(&stats, fetch_value, sample->count, sample->rows);
	if (!stats.stats_valid)
		return NULL;

	values[Anum_pg_statistic_starelid - 1] = ObjectIdGetDatum(RelationGetRelid(relation));
	values[Anum_pg_statistic_staattnum - 1] = Int16GetDatum(attnum);
	values[Anum_pg_statistic_stanullfrac - 1] = Float4GetDatum(stats.stanullfrac);
	values[Anum_pg_statistic_stawidth - 1] = Int32GetDatum(stats.stawidth);

	/* As in ANALYZE, a count near that of the rows is kept as a share of them, below zero. */
	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) (share > 0.1 ? -share : sample->distinct));
	for (int slot = 0; slot < STATISTIC_NUM_SLOTS; slot++)
		store_slot(&stats, slot, values, nulls);
	catalog = table_open(StatisticRelationId, AccessShareLock);
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}
