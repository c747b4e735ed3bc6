/*
 * aggregate_state.h
 *		One aggregate call: what it keeps for a group, and how rows add to that.
 */
#ifndef WIDECOL_AGGREGATE_STATE_H
#define WIDECOL_AGGREGATE_STATE_H

#include "fdw/operand.h"

typedef enum Accumulation
{
	ACCUMULATE_ROWS,
	ACCUMULATE_COUNT,
	ACCUMULATE_INTEGER_SUM,
	ACCUMULATE_NUMERIC_SUM,
	ACCUMULATE_FLOAT_SUM,
	ACCUMULATE_FLOAT_MOMENTS,
	ACCUMULATE_MIN, /* of values whose stored integers sort as they do, or of numerics */
	ACCUMULATE_MAX,
	ACCUMULATE_CALLS /* folds datums with the aggregate's own function */
} Accumulation;

/* Starts as zeroes. */
typedef struct AggregateState
{
	int64 count; /* of values that are not NULL; min() and max() may leave out repeats */
	union
	{
		struct
		{
			uint64 low;
			int64 high;
			int scale;
		} sum; /* of 128 bits; of a numeric, its digits */
		struct
		{
			double sum;
			double squares; /* of the distances from the mean */
		} floats;
		struct
		{
			int64 stored;
			bool found;
		} extreme;
	};

	/* The fold of the values that the fields above do not cover. */
	Datum rest;
	bool has_rest;
} AggregateState;

typedef struct Accumulator
{
	Accumulation accumulation;
	bool is_average;
	bool is_partial;
	bool is_extreme; /* a value that comes again changes nothing */
	Operand operand; /* unset for ACCUMULATE_ROWS */

	/* How "rest" is folded, and where it is kept. */
	FmgrInfo fold;
	Oid collation;
	int16 rest_length;
	bool rest_by_value;
	MemoryContext context;
} Accumulator;

/* A list for fdw_private, or NIL if the store cannot compute the call.  Its FILTER is not looked at. */
extern List *accumulator_plan(const WideTable *table, Index relid, const Aggref *call);

/* Whether whole blocks usually need only their bounds, and else whether each row needs a function call. */
extern bool accumulator_uses_bounds(const List *plan);
extern bool accumulator_uses_calls(const List *plan);

/* States point into "context". */
extern void accumulator_init(Accumulator *accumulator, const WideTable *table, const List *plan, MemoryContext context);

/* The three below leave garbage in the current memory context. */

/* Adds all rows of the batch without reading them, or returns false. */
extern bool accumulator_add_batch(Accumulator *accumulator, AggregateState *state, Scanner *scanner,
								  const Batch *batch);

extern void accumulator_add_rows(Accumulator *accumulator, AggregateState *state, Scanner *scanner, const uint16 *rows,
								 int nrows);

/* Adds each row to states[row][index]. */
extern void accumulator_add_grouped(Accumulator *accumulator, AggregateState *const *states, int index,
									Scanner *scanner, const uint16 *rows, int nrows);

/* The 128-bit sum, in the current memory context. */
extern Numeric aggregate_state_sum(const AggregateState *state);

/* The aggregate's result, or its state as PostgreSQL's combine step takes it. */
extern Datum accumulator_result(Accumulator *accumulator, const AggregateState *state, bool *isnull);

#endif
