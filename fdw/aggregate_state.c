/*
 * aggregate_state.c
 *		One aggregate call: what it keeps for a group, and how rows add to that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "fdw/aggregate_state.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#define SCALE_MASK ((1 << NUMERIC_SCALE_BITS) - 1)

/* The integers of a planned accumulator. */
typedef enum AccumulatorField
{
	PLANNED_ACCUMULATION,
	PLANNED_IS_AVERAGE,
	PLANNED_IS_PARTIAL,
	PLANNED_IS_EXTREME,
	PLANNED_ATTNUM,
	PLANNED_FOLD,
	PLANNED_COLLATION,
	PLANNED_REST_TYPE,
	PLANNED_FIELDS
} AccumulatorField;

typedef struct KnownSum
{
	Oid type;
	Oid sum;
	Oid average;
	Accumulation of_sum;
	Accumulation of_average;
} KnownSum;

static const KnownSum known_sums[] = {
	{INT2OID, F_SUM_INT2, F_AVG_INT2, ACCUMULATE_INTEGER_SUM, ACCUMULATE_INTEGER_SUM},
	{INT4OID, F_SUM_INT4, F_AVG_INT4, ACCUMULATE_INTEGER_SUM, ACCUMULATE_INTEGER_SUM},
	{INT8OID, F_SUM_INT8, F_AVG_INT8, ACCUMULATE_INTEGER_SUM, ACCUMULATE_INTEGER_SUM},
	{NUMERICOID, F_SUM_NUMERIC, F_AVG_NUMERIC, ACCUMULATE_NUMERIC_SUM, ACCUMULATE_NUMERIC_SUM},
	{FLOAT4OID, F_SUM_FLOAT4, F_AVG_FLOAT4, ACCUMULATE_FLOAT_SUM, ACCUMULATE_FLOAT_MOMENTS},
	{FLOAT8OID, F_SUM_FLOAT8, F_AVG_FLOAT8, ACCUMULATE_FLOAT_SUM, ACCUMULATE_FLOAT_MOMENTS},
};

static bool
plan_sum(const Aggref *call, const Operand *operand, int *fields)
{
	for (size_t i = 0; i < lengthof(known_sums); i++)
	{
		const KnownSum *known = &known_sums[i];

		if (known->type != operand->type || (call->aggfnoid != known->sum && call->aggfnoid != known->average))
			continue;
		fields[PLANNED_IS_AVERAGE] = call->aggfnoid == known->average;
		fields[PLANNED_ACCUMULATION] = fields[PLANNED_IS_AVERAGE] ? known->of_average : known->of_sum;
		fields[PLANNED_FOLD] = known->type == NUMERICOID ? F_NUMERIC_ADD : InvalidOid;
		return true;
	}
	return false;
}

/* Takes the built-in aggregates whose state is a value of their argument's type, as that of min() is. */
static bool
plan_fold(const Aggref *call, const Operand *operand, int *fields)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	FormData_pg_aggregate form;
	TypeCacheEntry *type = lookup_type_cache(operand->type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool starts_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	(void) SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &starts_null);
	ReleaseSysCache(tuple);

	fields[PLANNED_FOLD] = (int) form.aggtransfn;
	fields[PLANNED_ACCUMULATION] = ACCUMULATE_CALLS;
	fields[PLANNED_IS_EXTREME] = OidIsValid(form.aggsortop);
	if (operand->kind <= CODEC_NUMERIC && form.aggsortop == type->lt_opr)
		fields[PLANNED_ACCUMULATION] = ACCUMULATE_MIN;
	if (operand->kind <= CODEC_NUMERIC && form.aggsortop == type->gt_opr)
		fields[PLANNED_ACCUMULATION] = ACCUMULATE_MAX;
	return starts_null && form.aggtransfn == form.aggcombinefn && !OidIsValid(form.aggfinalfn) &&
		   func_strict(form.aggtransfn);
}

static bool
plan_argument(const WideTable *table, Index relid, const Aggref *call, int *fields)
{
	Expr *argument = linitial_node(TargetEntry, call->args)->expr;
	AttrNumber attnum;
	Const *qualifier;
	Operand operand;

	if (call->aggfnoid == F_COUNT_ANY && IsA(argument, Const))
		return !((Const *) argument)->constisnull;
	if (!operand_match(table, relid, argument, &attnum, &qualifier))
		return false;
	operand_init(&operand, table, attnum, qualifier);
	if (operand.slot < 0)
		return false;
	fields[PLANNED_ATTNUM] = attnum;
	fields[PLANNED_REST_TYPE] = (int) exprType((Node *) argument);
	if (call->aggfnoid != F_COUNT_ANY)
		return plan_sum(call, &operand, fields) || plan_fold(call, &operand, fields);
	fields[PLANNED_ACCUMULATION] = operand.never_null ? ACCUMULATE_ROWS : ACCUMULATE_COUNT;
	return true;
}

List *
accumulator_plan(const WideTable *table, Index relid, const Aggref *call)
{
	int fields[PLANNED_FIELDS] = {[PLANNED_ACCUMULATION] = ACCUMULATE_ROWS,
								  [PLANNED_IS_PARTIAL] = call->aggsplit != AGGSPLIT_SIMPLE,
								  [PLANNED_COLLATION] = (int) call->inputcollid};
	List *plan = NIL;

	if (call->aggfnoid >= FirstGenbkiObjectId || call->aggkind != AGGKIND_NORMAL || call->aggorder != NIL ||
		call->aggdistinct != NIL)
		return NIL;
	if (call->aggfnoid != F_COUNT_ && (list_length(call->args) != 1 || !plan_argument(table, relid, call, fields)))
		return NIL;
	for (int i = 0; i < PLANNED_FIELDS; i++)
		plan = lappend_int(plan, fields[i]);
	return plan;
}

static bool
takes_bounds(Accumulation accumulation)
{
	return accumulation != ACCUMULATE_FLOAT_SUM && accumulation != ACCUMULATE_FLOAT_MOMENTS &&
		   accumulation != ACCUMULATE_CALLS;
}

bool
accumulator_uses_bounds(const List *plan)
{
	return takes_bounds(list_nth_int(plan, PLANNED_ACCUMULATION));
}

bool
accumulator_uses_calls(const List *plan)
{
	return list_nth_int(plan, PLANNED_ACCUMULATION) == ACCUMULATE_CALLS;
}

void
accumulator_init(Accumulator *accumulator, const WideTable *table, const List *plan, MemoryContext context)
{
	Oid fold = list_nth_int(plan, PLANNED_FOLD);

	accumulator->accumulation = list_nth_int(plan, PLANNED_ACCUMULATION);
	accumulator->is_average = list_nth_int(plan, PLANNED_IS_AVERAGE);
	accumulator->is_partial = list_nth_int(plan, PLANNED_IS_PARTIAL);
	accumulator->is_extreme = list_nth_int(plan, PLANNED_IS_EXTREME);
	accumulator->collation = list_nth_int(plan, PLANNED_COLLATION);
	accumulator->context = context;
	if (accumulator->accumulation != ACCUMULATE_ROWS)
		operand_init(&accumulator->operand, table, (AttrNumber) list_nth_int(plan, PLANNED_ATTNUM), NULL);
	if (OidIsValid(fold))
	{
		fmgr_info(fold, &accumulator->fold);
		get_typlenbyval(list_nth_int(plan, PLANNED_REST_TYPE), &accumulator->rest_length, &accumulator->rest_by_value);
	}
}

static void
fold_datum(Accumulator *accumulator, AggregateState *state, Datum datum)
{
	MemoryContext caller;

	if (state->has_rest)
	{
		datum = FunctionCall2Coll(&accumulator->fold, accumulator->collation, state->rest, datum);
		if (datum == state->rest)
			return;
		if (!accumulator->rest_by_value)
			pfree(DatumGetPointer(state->rest));
	}
	caller = MemoryContextSwitchTo(accumulator->context);
	state->rest = datumCopy(datum, accumulator->rest_by_value, accumulator->rest_length);
	state->has_rest = true;
	MemoryContextSwitchTo(caller);
}

static inline void
add_to_sum(AggregateState *state, int64 n)
{
	state->sum.low += (uint64) n;
	state->sum.high += (n >> 63) + (state->sum.low < (uint64) n);
}

/* Adds digits of another scale than the sum's.  The sum takes the highest scale, as in PostgreSQL. */
static pg_noinline void
add_rescaled(Accumulator *accumulator, AggregateState *state, int64 digits, int scale)
{
	int64 raised = digits;
	int raised_scale = scale;

	while (raised_scale < state->sum.scale && !pg_mul_s64_overflow(raised, 10, &raised))
		raised_scale++;
	if (raised_scale != state->sum.scale)
	{
		if (state->sum.low != 0 || state->sum.high != 0 || scale < state->sum.scale)
			fold_datum(accumulator, state, NumericGetDatum(aggregate_state_sum(state)));
		state->sum.low = 0;
		state->sum.high = 0;
		state->sum.scale = scale;
		raised = digits;
	}
	add_to_sum(state, raised);
}

static inline void
add_digits(Accumulator *accumulator, AggregateState *state, int64 digits, int scale)
{
	if (likely(scale == state->sum.scale))
		add_to_sum(state, digits);
	else
		add_rescaled(accumulator, state, digits, scale);
}

static pg_noinline int
compare_numerics(int64 a, int64 b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(numeric_from_scaled(a)),
											 NumericGetDatum(numeric_from_scaled(b))));
}

static inline void
add_extreme(const Accumulator *accumulator, AggregateState *state, int64 n, bool is_min)
{
	int64 best = state->extreme.stored;

	if (unlikely(!state->extreme.found))
		best = n;
	else if (accumulator->operand.kind == CODEC_NUMERIC && unlikely(((n ^ best) & SCALE_MASK) != 0))
		best = (compare_numerics(n, best) < 0) == is_min ? n : best;
	else
		best = is_min ? Min(n, best) : Max(n, best);
	state->extreme.stored = best;
	state->extreme.found = true;
}

static inline double
stored_float(const Accumulator *accumulator, int64 n)
{
	return accumulator->operand.kind == CODEC_FLOAT4 ? float4_from_ordered(n) : float8_from_ordered(n);
}

static inline void
add_float(const Accumulator *accumulator, AggregateState *state, double x)
{
	if (state->count == 1)
		state->floats.sum = x;
	else if (accumulator->operand.kind == CODEC_FLOAT4)
		state->floats.sum = float4_pl((float) state->floats.sum, (float) x);
	else
		state->floats.sum = float8_pl(state->floats.sum, x);
}

/* avg() has no use for the squares, but PostgreSQL's fails where they overflow. */
static inline void
add_moments(AggregateState *state, double x)
{
	double count = (double) state->count;
	double before = state->floats.sum;
	double distance = x * count - (before + x);

	state->floats.sum += x;
	if (state->count == 1)
	{
		state->floats.squares = isfinite(x) ? 0 : get_float8_nan();
		return;
	}
	state->floats.squares += distance * distance / (count * (count - 1));
	if (unlikely(isinf(state->floats.sum) || isinf(state->floats.squares)))
	{
		if (!isinf(before) && !isinf(x))
			float_overflow_error();
		state->floats.squares = get_float8_nan();
	}
}

static pg_attribute_always_inline void
add_integer(Accumulator *accumulator, Accumulation accumulation, AggregateState *state, int64 n)
{
	state->count++;
	if (accumulation == ACCUMULATE_INTEGER_SUM)
		add_to_sum(state, n);
	else if (accumulation == ACCUMULATE_NUMERIC_SUM)
		add_digits(accumulator, state, n >> NUMERIC_SCALE_BITS, (int) (n & SCALE_MASK));
	else if (accumulation == ACCUMULATE_FLOAT_SUM)
		add_float(accumulator, state, stored_float(accumulator, n));
	else if (accumulation == ACCUMULATE_FLOAT_MOMENTS)
		add_moments(state, stored_float(accumulator, n));
	else if (accumulation == ACCUMULATE_MIN || accumulation == ACCUMULATE_MAX)
		add_extreme(accumulator, state, n, accumulation == ACCUMULATE_MIN);
}

static void
add_value(Accumulator *accumulator, AggregateState *state, Scanner *scanner, Value value)
{
	Accumulation accumulation = accumulator->accumulation;

	if (accumulation == ACCUMULATE_COUNT || (value.data == NULL && accumulation != ACCUMULATE_CALLS))
	{
		add_integer(accumulator, accumulation, state, value.n);
		return;
	}

	/* Bytes in a column of integers or floats do not get past decoding. */
	state->count++;
	fold_datum(accumulator, state, operand_decode(&accumulator->operand, scanner, value));
}

static bool
add_bounds(Accumulator *accumulator, AggregateState *state, const Bounds *bounds)
{
	Accumulation accumulation = accumulator->accumulation;
	int scale = (int) (bounds->min & SCALE_MASK);

	if (accumulation == ACCUMULATE_COUNT || bounds->present == 0)
		return true;
	if (bounds->kind != BOUNDS_INT || (accumulator->operand.kind == CODEC_NUMERIC && !bounds->same_tag))
		return false;
	if (accumulation == ACCUMULATE_MIN || accumulation == ACCUMULATE_MAX)
		add_extreme(accumulator, state, accumulation == ACCUMULATE_MIN ? bounds->min : bounds->max,
					accumulation == ACCUMULATE_MIN);
	else if (accumulation == ACCUMULATE_INTEGER_SUM && bounds->has_sum)
		add_to_sum(state, bounds->sum);
	else if (accumulation == ACCUMULATE_NUMERIC_SUM && bounds->has_sum)
		add_digits(accumulator, state,
				   (bounds->sum >> NUMERIC_SCALE_BITS) - ((int64) bounds->present * scale >> NUMERIC_SCALE_BITS),
				   scale);
	else
		return false;
	return true;
}

bool
accumulator_add_batch(Accumulator *accumulator, AggregateState *state, Scanner *scanner, const Batch *batch)
{
	Bounds bounds;

	if (accumulator->accumulation == ACCUMULATE_ROWS)
	{
		state->count += batch->count;
		return true;
	}
	if (!batch->whole_block || !scanner_bounds(scanner, accumulator->operand.slot, &bounds) ||
		!add_bounds(accumulator, state, &bounds))
		return false;
	state->count += bounds.present;
	return true;
}

/* Where rows go: all to one state, or each to its own. */
typedef struct Targets
{
	AggregateState *one;
	AggregateState *const *by_row;
	int index;
} Targets;

static inline AggregateState *
target_of(Targets targets, int row)
{
	return targets.by_row != NULL ? &targets.by_row[row][targets.index] : targets.one;
}

static pg_attribute_always_inline void
add_integers(Accumulator *accumulator, Accumulation accumulation, Targets targets, const Vector *vector,
			 const uint16 *rows, int nrows)
{
	const int64 *ints = vector->ints;
	const bool *nulls = vector->nulls;

	for (int i = 0; i < nrows; i++)
		if (nulls == NULL || !nulls[rows[i]])
			add_integer(accumulator, accumulation, target_of(targets, rows[i]),
						accumulation == ACCUMULATE_COUNT ? 0 : ints[rows[i]]);
}

#define ADD_INTEGERS(accumulation)                                                                                     \
	case accumulation:                                                                                                 \
		add_integers(accumulator, accumulation, targets, vector, rows, nrows);                                         \
		return

static pg_attribute_always_inline void
add_vector(Accumulator *accumulator, Targets targets, Scanner *scanner, const Vector *vector, const uint16 *rows,
		   int nrows)
{
	Value value;

	/* A loop of its own for each, in which the choices above are made by the compiler. */
	if (vector->ints != NULL || accumulator->accumulation == ACCUMULATE_COUNT)
		switch (accumulator->accumulation)
		{
			ADD_INTEGERS(ACCUMULATE_COUNT);
			ADD_INTEGERS(ACCUMULATE_INTEGER_SUM);
			ADD_INTEGERS(ACCUMULATE_NUMERIC_SUM);
			ADD_INTEGERS(ACCUMULATE_FLOAT_SUM);
			ADD_INTEGERS(ACCUMULATE_FLOAT_MOMENTS);
			ADD_INTEGERS(ACCUMULATE_MIN);
			ADD_INTEGERS(ACCUMULATE_MAX);
			default:
				break;
		}
	for (int i = 0; i < nrows; i++)
		if (vector_get(vector, rows[i], &value))
			add_value(accumulator, target_of(targets, rows[i]), scanner, value);
}

/* Finds what the rows' bounds would be, as far as the accumulator needs them.  That loop keeps all in registers. */
static bool
add_as_bounds(Accumulator *accumulator, AggregateState *state, const Vector *vector, const uint16 *rows, int nrows)
{
	int64 gathered[VECTOR_MAX_ROWS];
	const int64 *ints = vector->ints + rows[0];
	Bounds bounds = {.present = nrows};

	if (vector->nulls != NULL || rows[nrows - 1] - rows[0] >= nrows)
	{
		int present = 0;

		for (int i = 0; i < nrows; i++)
		{
			gathered[present] = vector->ints[rows[i]];
			present += vector->nulls == NULL || !vector->nulls[rows[i]];
		}
		ints = gathered;
		bounds.present = present;
	}
	if (bounds.present == 0)
		return true;
	bounds_add_up(ints, bounds.present, &bounds);
	bounds.min = ints[0];
	if (accumulator->accumulation == ACCUMULATE_MIN || accumulator->accumulation == ACCUMULATE_MAX)
		ints_range(ints, bounds.present, &bounds.min, &bounds.max);
	if (!add_bounds(accumulator, state, &bounds))
		return false;
	state->count += bounds.present;
	return true;
}

static void
add_each_entry_once(Accumulator *accumulator, AggregateState *state, Scanner *scanner, const Vector *vector,
					const uint16 *rows, int nrows)
{
	bool added[VECTOR_MAX_ROWS];

	memset(added, false, vector->nvalues);
	for (int i = 0; i < nrows; i++)
	{
		int code = vector->codes[rows[i]];

		if (added[code] || (vector->nulls != NULL && vector->nulls[rows[i]]))
			continue;
		added[code] = true;
		add_value(accumulator, state, scanner, vector->values[code]);
	}
}

void
accumulator_add_rows(Accumulator *accumulator, AggregateState *state, Scanner *scanner, const uint16 *rows, int nrows)
{
	const Vector *vector;

	if (accumulator->accumulation == ACCUMULATE_ROWS || nrows == 0)
	{
		state->count += nrows;
		return;
	}
	vector = scanner_vector(scanner, accumulator->operand.slot);
	if (vector->ints == NULL && accumulator->is_extreme)
		add_each_entry_once(accumulator, state, scanner, vector, rows, nrows);
	else if (vector->ints == NULL || !takes_bounds(accumulator->accumulation) ||
			 !add_as_bounds(accumulator, state, vector, rows, nrows))
		add_vector(accumulator, (Targets){.one = state}, scanner, vector, rows, nrows);
}

void
accumulator_add_grouped(Accumulator *accumulator, AggregateState *const *states, int index, Scanner *scanner,
						const uint16 *rows, int nrows)
{
	if (accumulator->accumulation == ACCUMULATE_ROWS)
	{
		for (int i = 0; i < nrows; i++)
			states[rows[i]][index].count++;
	}
	else if (nrows > 0)
		add_vector(accumulator, (Targets){.by_row = states, .index = index}, scanner,
				   scanner_vector(scanner, accumulator->operand.slot), rows, nrows);
}
