/*
 * estimate.c
 *		How many rows some key ranges hold, and what it costs to find them.
 *
 * Autovacuum never analyzes a foreign table, so the figures come from the store:
 * its file list, the directories of its files, and its MemStore.
 */
#include "postgres.h"

#include "fdw/buckets.h"
#include "fdw/keycond.h"
#include "fdw/sample.h"
#include "fdw/scan.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

/* In units of cpu_tuple_cost, for each layer of files. */
#define BLOCK_COST 50.0 /* opening a block */
#define SEEK_COST 15.0	/* finding a key in a block that is open */

/* In the same unit, a row that is merged. */
#define MERGE_COST 2.0

#define BLOCK_ROWS 500.0

/* A plan can outlive a table's small beginnings, and nothing would replace it. */
#define SMALL_TABLE_ROWS 1000.0

/* Of more ranges than this, these many are counted and stand for the rest. */
#define COUNTED_RANGES 8

/* A row outside the largest layer also breaks up the batch that it falls into. */
TableSize
estimate_table_size(const WideTable *table)
{
	Probe probe;
	TableSize size;
	int64 layer_rows;

	probe_begin(&probe, table);
	size.rows = probe_rows(&probe);
	largest_layer(probe.view->manifest, &layer_rows);
	probe_end(&probe);
	size.rows = size.rows > 0 ? size.rows : SMALL_TABLE_ROWS;
	size.merged_share = Min(2 * Max(1 - (double) layer_rows / size.rows, 0), 1);
	return size;
}

double
estimate_table_rows(const WideTable *table)
{
	return estimate_table_size(table).rows;
}

/* The last manifest that was read is near enough. */
Cost
estimate_seek_cost(const WideTable *table, double seeks, double rows_spanned)
{
	const Manifest *manifest = table->store->manifest;
	double layers = manifest != NULL ? Max(manifest->nlayers, 1) : 1;
	double blocks = Min(seeks, 1 + rows_spanned / BLOCK_ROWS);

	return (blocks * BLOCK_COST + seeks * SEEK_COST) * layers * cpu_tuple_cost;
}

/* The values as far as the planner can tell them, or NULL. */
static NullableDatum *
known_values(PlannerInfo *root, List *exprs)
{
	NullableDatum *values = palloc(sizeof(NullableDatum) * list_length(exprs));
	ListCell *cell;

	foreach(cell, exprs)
	{
		const Const *value = IsA(lfirst(cell), Const) ? lfirst(cell) : estimate_expression_value(root, lfirst(cell));

		if (!IsA(value, Const))
			return NULL;
		values[foreach_current_index(cell)] = (NullableDatum){value->constvalue, value->constisnull};
	}
	return values;
}

static double
count_span(Probe *probe, const KeySpan *span, int most_buckets)
{
	const Schema *schema = probe->view->schema;
	SaltedRanges ranges = salted_ranges(schema, span);
	int buckets = ranges.end - ranges.bucket;
	RangeBuffer buffer = {0};
	KeyRange range;
	double rows = 0;

	if (span->range.single)
		return 1;
	for (int i = 0; i < most_buckets && salted_ranges_next(&ranges, schema, &buffer, &range); i++)
		rows += probe_rows_in(probe, &range);
	return rows * buckets / Min(buckets, most_buckets);
}

/* Looks the ranges up in the store. */
static void
count_ranges(KeyEstimate *estimate, const WideTable *table, const KeyQuals *keys, const NullableDatum *values)
{
	Probe probe;
	const KeySet *set;
	KeyWalk *walk;
	const KeySpan *span;
	double rows = 0;
	int counted = 0;

	probe_begin(&probe, table);
	set = keycond_run(table, keys->program, values);
	walk = keywalk_create(table->schema, false, NULL, NULL);
	keywalk_start(walk, set);
	estimate->seeks = keyset_count_ranges(set, MAX_KEY_RANGES);
	for (; counted < COUNTED_RANGES && (span = keywalk_next(walk)) != NULL; counted++)
		rows += count_span(&probe, span, estimate->seeks > 1 ? 1 : COUNTED_RANGES);
	estimate->rows = counted == COUNTED_RANGES ? rows * estimate->seeks / counted : rows;
	probe_end(&probe);
}

/* One key of one relation. */
typedef struct Subject
{
	PlannerInfo *root;
	RelOptInfo *rel;
	const WideTable *table;
	TableSize size;
	Cost qual_cost; /* for each row, of a qual that no range stands for */
} Subject;

static Selectivity
selectivity(const Subject *subject, List *clauses)
{
	return clauselist_selectivity(subject->root, clauses, (int) subject->rel->relid, JOIN_INNER, NULL);
}

static void
set_costs(KeyEstimate *estimate, const Subject *subject, const KeyQuals *keys, double rows_spanned)
{
	double buckets = keyquals_buckets(keys, subject->table->schema);
	double seeks = Max(estimate->seeks, 1) * buckets;

	estimate->rows = clamp_row_est(estimate->rows);
	estimate->block_cost = estimate->rows / BLOCK_ROWS * BLOCK_COST * cpu_tuple_cost;
	estimate->startup_cost = estimate_seek_cost(subject->table, buckets, rows_spanned);
	estimate->run_cost = estimate_seek_cost(subject->table, seeks, rows_spanned) - estimate->startup_cost +
						 estimate->block_cost +
						 estimate->rows * subject->size.merged_share * MERGE_COST * cpu_tuple_cost;
	if (keys->program == NIL && estimate->rows < SMALL_TABLE_ROWS)
		estimate->run_cost += (SMALL_TABLE_ROWS - estimate->rows) * cpu_tuple_cost;
}

static void
estimate_ranges(KeyEstimate *estimate, const Subject *subject, const KeyQuals *keys)
{
	const WideTable *table = subject->table;
	double total = subject->size.rows;
	const NullableDatum *values;

	estimate->seeks = keys->points;
	if (keys->program == NIL)
		estimate->rows = total;
	else if (keys->listed_parts == table->schema->nkeys)
		estimate->rows = keys->points;
	else if ((values = known_values(subject->root, keys->exprs)) != NULL)
		count_ranges(estimate, table, keys, values);
	else
		estimate->rows = total * Min(keys->points / estimate_prefixes(table, keys->listed_parts), 1) *
						 selectivity(subject, keys->ranging);
	estimate->rows = Min(estimate->rows, total);
	set_costs(estimate, subject, keys, total);
}

/* A skip scan looks up each prefix among the rows of the plain ranges, and then seeks within it. */
static void
estimate_skips(KeyEstimate *estimate, const Subject *subject, const KeyQuals *keys, const KeyQuals *plain,
			   double spanned)
{
	double prefixes = clamp_row_est(estimate_prefixes(subject->table, keys->skip_parts) * spanned / subject->size.rows);

	estimate->seeks = prefixes * (1 + Max(keys->points / Max(plain->points, 1), 1));
	estimate->rows = spanned * selectivity(subject, list_difference_ptr(keys->used, plain->used));
	set_costs(estimate, subject, keys, spanned);
}

static Cost
cost_with_quals(const KeyEstimate *estimate, const Subject *subject, const KeyQuals *keys)
{
	return estimate->startup_cost + estimate->run_cost + estimate->rows * list_length(keys->rest) * subject->qual_cost;
}

/* Only the plain scan has a storage filter, and that takes no join clause. */
static Subject
subject_of(PlannerInfo *root, RelOptInfo *rel, const WideTable *table, List *clauses)
{
	const ScanRel *scanrel = scanrel_of(rel);
	bool plain = scanrel != NULL && scanrel->columns.table == table;
	bool filtered = plain && list_length(clauses) == list_length(rel->baserestrictinfo);

	return (Subject){root, rel, table, plain ? scanrel->size : estimate_table_size(table),
					 filtered ? FILTER_COST * cpu_operator_cost : cpu_tuple_cost + cpu_operator_cost};
}

void
access_choose_keys(KeyQuals *keys, KeyEstimate *estimate, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns,
				   List *clauses)
{
	Subject subject = subject_of(root, rel, columns->table, clauses);
	KeyQuals plain;
	double spanned;

	keyquals_extract(&plain, root, rel, columns, clauses, 0);
	estimate_ranges(estimate, &subject, &plain);
	spanned = estimate->rows;
	*keys = plain;
	for (int part = plain.listed_parts + 1; part < columns->table->schema->nkeys; part++)
	{
		KeyQuals skipping;
		KeyEstimate skips;

		if ((plain.missed >> part & 1) == 0)
			continue;
		keyquals_extract(&skipping, root, rel, columns, clauses, part);
		if (!skipping.skips)
			continue;
		estimate_skips(&skips, &subject, &skipping, &plain, spanned);
		if (cost_with_quals(&skips, &subject, &skipping) < cost_with_quals(estimate, &subject, keys))
		{
			*keys = skipping;
			*estimate = skips;
		}
	}
}
