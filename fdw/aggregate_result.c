/*
 * aggregate_result.c
 *		An aggregate's state as its result, or as PostgreSQL's partial state.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fdw/aggregate_state.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"

/* The signs of numeric_send(). */
#define SIGN_NAN 0xC000
#define SIGN_PLUS_INFINITY 0xD000
#define SIGN_MINUS_INFINITY 0xF000

static Datum
numeric_of(int64 n)
{
	return NumericGetDatum(int64_to_numeric(n));
}

Numeric
aggregate_state_sum(const AggregateState *state)
{
	int64 low = (int64) state->sum.low;
	int64 high = state->sum.high + (low < 0);
	Datum sum;

	if (high == 0 && low > PG_INT64_MIN >> NUMERIC_SCALE_BITS && low < PG_INT64_MAX >> NUMERIC_SCALE_BITS)
		return numeric_from_scaled(low * (1 << NUMERIC_SCALE_BITS) + state->sum.scale);
	sum = numeric_of(high);
	for (int half = 0; half < 2; half++)
		sum = DirectFunctionCall2(numeric_mul, sum, numeric_of(INT64CONST(1) << 32));
	sum = DirectFunctionCall2(numeric_add, sum, numeric_of(low));
	return DatumGetNumeric(DirectFunctionCall2(
		numeric_mul, sum, NumericGetDatum(numeric_from_scaled((1 << NUMERIC_SCALE_BITS) + state->sum.scale))));
}

static Datum
with_rest(Accumulator *accumulator, const AggregateState *state, Datum datum)
{
	return state->has_rest ? FunctionCall2Coll(&accumulator->fold, accumulator->collation, state->rest, datum) : datum;
}

/*
 * What int8_avg_serialize() or numeric_avg_serialize() would give.  They have no
 * other way in, and their bytes are the same from PostgreSQL 15 to 18: the count,
 * the fields of numeric_send() widened, and for a numeric its special values.
 */
static Datum
serialize_sum(int64 count, Datum sum, bool of_numerics)
{
	bytea *sent = DatumGetByteaP(DirectFunctionCall1(numeric_send, sum));
	StringInfoData in = {.data = VARDATA(sent), .len = (int) (VARSIZE(sent) - VARHDRSZ)};
	int ndigits = (int) pq_getmsgint(&in, sizeof(int16));
	int16 weight = (int16) pq_getmsgint(&in, sizeof(int16));
	int sign = (int) pq_getmsgint(&in, sizeof(int16));
	int scale = (int) pq_getmsgint(&in, sizeof(int16));
	bool finite = sign < SIGN_NAN;
	StringInfoData out;

	pq_begintypsend(&out);
	pq_sendint64(&out, finite ? count : 0);
	pq_sendint32(&out, ndigits);
	pq_sendint32(&out, weight);
	pq_sendint32(&out, finite ? sign : 0);
	pq_sendint32(&out, finite ? scale : 0);
	pq_sendbytes(&out, in.data + in.cursor, in.len - in.cursor);
	if (of_numerics)
	{
		/* The highest scale and how many have it, which only window functions use. */
		pq_sendint32(&out, finite ? scale : 0);
		pq_sendint64(&out, finite ? count : 0);
		pq_sendint64(&out, sign == SIGN_NAN);
		pq_sendint64(&out, sign == SIGN_PLUS_INFINITY);
		pq_sendint64(&out, sign == SIGN_MINUS_INFINITY);
	}
	return PointerGetDatum(pq_endtypsend(&out));
}

static Datum
exact_sum_result(Accumulator *accumulator, const AggregateState *state)
{
	CodecKind kind = accumulator->operand.kind;
	Datum sum;

	if (kind < CODEC_INT64 && !accumulator->is_average)
		return Int64GetDatum((int64) state->sum.low);
	sum = with_rest(accumulator, state, NumericGetDatum(aggregate_state_sum(state)));
	if (accumulator->is_partial)
		return serialize_sum(state->count, sum, accumulator->accumulation == ACCUMULATE_NUMERIC_SUM);
	return accumulator->is_average ? DirectFunctionCall2(numeric_div, sum, numeric_of(state->count)) : sum;
}

static Datum
array_of(Datum *items, int count, Oid type)
{
	return PointerGetDatum(construct_array(items, count, type, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

/* These partial states are arrays, and not NULL even for no rows. */
static bool
average_as_array(const Accumulator *accumulator, const AggregateState *state, Datum *array)
{
	if (accumulator->accumulation == ACCUMULATE_FLOAT_MOMENTS)
	{
		Datum items[] = {Float8GetDatum((double) state->count), Float8GetDatum(state->floats.sum),
						 Float8GetDatum(state->floats.squares)};

		*array = array_of(items, lengthof(items), FLOAT8OID);
		return true;
	}
	if (accumulator->operand.kind < CODEC_INT64)
	{
		Datum items[] = {Int64GetDatum(state->count), Int64GetDatum((int64) state->sum.low)};

		*array = array_of(items, lengthof(items), INT8OID);
		return true;
	}
	return false;
}

Datum
accumulator_result(Accumulator *accumulator, const AggregateState *state, bool *isnull)
{
	Datum datum;

	*isnull = false;
	if (accumulator->accumulation == ACCUMULATE_ROWS || accumulator->accumulation == ACCUMULATE_COUNT)
		return Int64GetDatum(state->count);
	if (accumulator->is_partial && accumulator->is_average && average_as_array(accumulator, state, &datum))
		return datum;
	*isnull = state->count == 0;
	if (*isnull)
		return (Datum) 0;
	switch (accumulator->accumulation)
	{
		case ACCUMULATE_INTEGER_SUM:
		case ACCUMULATE_NUMERIC_SUM:
			return exact_sum_result(accumulator, state);
		case ACCUMULATE_FLOAT_SUM:
			return accumulator->operand.kind == CODEC_FLOAT4 ? Float4GetDatum((float) state->floats.sum)
															 : Float8GetDatum(state->floats.sum);
		case ACCUMULATE_FLOAT_MOMENTS:
			return Float8GetDatum(state->floats.sum / (double) state->count);
		default:
			if (!state->extreme.found)
				return state->rest;
			datum = operand_decode(&accumulator->operand, NULL, value_of_int(state->extreme.stored));
			return with_rest(accumulator, state, datum);
	}
}
