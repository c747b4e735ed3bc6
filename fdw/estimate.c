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
#define BLOCK_COST 75.0 /* opening a block to find a key in it */
#define SEEK_COST 25.0	/* finding a key in a block that is open */
#define PASS_COST 0.02	/* a row of a block that a scan goes through */

#define BLOCK_ROWS 1000.0

/* A plan can outlive a table's small beginnings, and nothing would replace it. */
#define SMALL_TABLE_ROWS 1000.0

/* Of more ranges than this, these many are counted and stand for the rest. */
#define COUNTED_RANGES 8

double
estimate_table_rows(const WideTable *table)
{
	Probe probe;
	double rows;

	probe_begin(&probe, table);
	rows = probe_rows(&probe);
	probe_end(&probe);
	return rows > 0 ? rows : SMALL_TABLE_ROWS;
}

/* The last manifest that was read is near enough. */
static double
count_layers(const WideTable *table)
{
	return table->store->manifest != NULL ? Max(table->store->manifest->nlayers, 1) : 1;
}

Cost
estimate_seek_cost(const WideTable *table, double seeks, double rows_spanned)
{
	double blocks = Min(seeks, 1 + rows_spanned / BLOCK_ROWS);

	return (blocks * BLOCK_COST + seeks * SEEK_COST) * count_layers(table) * cpu_tuple_cost;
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

static void
estimate_ranges(KeyEstimate *estimate, PlannerInfo *root, RelOptInfo *rel, const WideTable *table, const KeyQuals *keys,
				double total)
{
	const NullableDatum *values;

	estimate->seeks = keys->points;
	if (keys->program == NIL)
		estimate->rows = total;
	else if (keys->listed_parts == table->schema->nkeys)
		estimate->rows = keys->points;
	else if ((values = known_values(root, keys->exprs)) != NULL)
		count_ranges(estimate, table, keys, values);
	else
		estimate->rows = total * Min(keys->points / estimate_prefixes(table, keys->listed_parts), 1) *
						 clauselist_selectivity(root, keys->ranging, (int) rel->relid, JOIN_INNER, NULL);
	estimate->rows = Min(estimate->rows, total);
}

static void
set_costs(KeyEstimate *estimate, const WideTable *table, const KeyQuals *keys, double rows_spanned)
{
	double buckets = keyquals_buckets(keys, table->schema);
	double seeks = Max(estimate->seeks, 1) * buckets;

	estimate->rows = clamp_row_est(estimate->rows);
	estimate->startup_cost = estimate_seek_cost(table, buckets, rows_spanned);
	estimate->run_cost = estimate_seek_cost(table, seeks, rows_spanned) - estimate->startup_cost +
						 estimate->rows * PASS_COST * cpu_tuple_cost;
	if (keys->program == NIL && estimate->rows < SMALL_TABLE_ROWS)
		estimate->run_cost += (SMALL_TABLE_ROWS - estimate->rows) * cpu_tuple_cost;
}

/* A skip scan looks up each prefix among the rows of the plain ranges, and then seeks within it. */
static void
estimate_skips(KeyEstimate *estimate, PlannerInfo *root, RelOptInfo *rel, const WideTable *table, const KeyQuals *keys,
			   const KeyQuals *plain, double spanned, double total)
{
	double prefixes = clamp_row_est(estimate_prefixes(table, keys->skip_parts) * spanned / total);

	estimate->seeks = prefixes * (1 + Max(keys->points / plain->points, 1));
	estimate->rows = spanned * clauselist_selectivity(root, list_difference_ptr(keys->used, plain->used),
													  (int) rel->relid, JOIN_INNER, NULL);
	set_costs(estimate, table, keys, spanned);
}

static Cost
cost_with_quals(const KeyEstimate *estimate, const KeyQuals *keys, Cost qual_cost)
{
	return estimate->startup_cost + estimate->run_cost + estimate->rows * list_length(keys->rest) * qual_cost;
}

/* What a qual that no range stands for costs a row.  Only the plain scan has a storage filter, and that takes no join
 * clause. */
static Cost
qual_cost_of(RelOptInfo *rel, const WideTable *table, List *clauses)
{
	const ScanRel *scanrel = scanrel_of(rel);

	return scanrel != NULL && scanrel->columns.table == table &&
				   list_length(clauses) == list_length(rel->baserestrictinfo)
			   ? FILTER_COST * cpu_operator_cost
			   : cpu_tuple_cost + cpu_operator_cost;
}

void
access_choose_keys(KeyQuals *keys, KeyEstimate *estimate, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns,
				   List *clauses)
{
	const WideTable *table = columns->table;
	double total = scanrel_of(rel) != NULL ? rel->tuples : estimate_table_rows(table);
	Cost qual_cost = qual_cost_of(rel, table, clauses);
	KeyQuals plain;
	double spanned;

	keyquals_extract(&plain, root, rel, columns, clauses, 0);
	estimate_ranges(estimate, root, rel, table, &plain, total);
	set_costs(estimate, table, &plain, total);
	spanned = estimate->rows;
	*keys = plain;
	for (int part = plain.listed_parts + 1; part < table->schema->nkeys; part++)
	{
		KeyQuals skipping;
		KeyEstimate skips;

		if ((plain.missed >> part & 1) == 0)
			continue;
		keyquals_extract(&skipping, root, rel, columns, clauses, part);
		if (!skipping.skips)
			continue;
		estimate_skips(&skips, root, rel, table, &skipping, &plain, spanned, total);
		if (cost_with_quals(&skips, &skipping, qual_cost) < cost_with_quals(estimate, keys, qual_cost))
		{
			*keys = skipping;
			*estimate = skips;
		}
	}
}
