/*
 * analyze.c
 *		Draws the sample of rows that ANALYZE computes its statistics from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/vacuum.h"
#include "fdw/analyze.h"
#include "fdw/sample.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sampling.h"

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
	MemoryContext sample_context;
	MemoryContext row_context;
} Reservoir;

static HeapTuple
form_row(Reservoir *reservoir, Scanner *scanner, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(reservoir->row_context);
	int natts = reservoir->table->natts;
	Datum *values = palloc(sizeof(Datum) * natts);
	bool *isnull = palloc(sizeof(bool) * natts);
	HeapTuple tuple;

	for (int i = 0; i < natts; i++)
		values[i] = tuple_read_attr(reservoir->table, scanner, row, (AttrNumber) (i + 1), &isnull[i]);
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
