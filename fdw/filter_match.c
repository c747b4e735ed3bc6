/*
 * filter_match.c
 *		A filter's leaves: one operand against a list of values.
 *
 * Against sorted items, an operand is below one of them if it is below the
 * last, and above one if it is above the first; only equality needs a search.
 * Where stored integers rise with the operand, the items become ranges of them,
 * found with the type's own comparison, so that no rule of PostgreSQL's about
 * NaN, zeroes, scales or mixed types is restated here.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "fdw/filter_match.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

/* So few rows are read one by one. */
#define FEW_ROWS 4

/* Bisecting for more items than this can cost more than it saves. */
#define MAX_BISECTED_ITEMS 1000

#define COST_BY_CALL 10
#define COST_BY_ROW 100

#define NUMERIC_SCALES (1 << NUMERIC_SCALE_BITS)

typedef struct Comparand
{
	Datum datum;
	Bytes bytes; /* for MATCH_BYTES */
} Comparand;

typedef struct Range
{
	int64 low;
	int64 high;
} Range;

/* Rising and apart.  Those of a numeric hold digits, at one scale. */
typedef struct RangeSet
{
	int count;
	Range ranges[FLEXIBLE_ARRAY_MEMBER];
} RangeSet;

struct Matcher
{
	Operand operand;
	MatchMethod method;
	int outcome;
	bool is_array;
	bool inverted;
	Oid item_type;
	Oid collation;
	FmgrInfo function;
	Oid sort_function;
	int tag_bits; /* the low bits of a stored integer that are its scale */
	MemoryContext scratch;

	/* What matcher_bind() sets, and its memory. */
	MemoryContext context;
	Comparand *items;
	int nitems;
	bool passes_null;
	bool passes_no_value;
	bool by_ranges;
	RangeSet *sets[NUMERIC_SCALES]; /* made when first needed */
};

Matcher *
matcher_create(const WideTable *table, List *step, MemoryContext scratch)
{
	Matcher *matcher = palloc0(sizeof(Matcher));

	operand_init(&matcher->operand, table, (AttrNumber) step_field(step, FIELD_ATTNUM),
				 list_length(step) > 1 ? lsecond(step) : NULL);
	matcher->method = step_field(step, FIELD_METHOD);
	matcher->outcome = step_field(step, FIELD_OUTCOME);
	matcher->is_array = step_field(step, FIELD_IS_ARRAY);
	matcher->inverted = step_field(step, FIELD_INVERTED);
	matcher->item_type = step_field(step, FIELD_ITEM_TYPE);
	matcher->collation = step_field(step, FIELD_COLLATION);
	matcher->sort_function = step_field(step, FIELD_SORT_FUNCTION);
	matcher->tag_bits = matcher->operand.kind == CODEC_NUMERIC ? NUMERIC_SCALE_BITS : 0;
	matcher->scratch = scratch;
	if (matcher->method != MATCH_NOTHING)
		fmgr_info(step_field(step, FIELD_FUNCTION), &matcher->function);
	else
	{
		matcher->passes_null = !matcher->inverted;
		matcher->passes_no_value = !matcher->inverted;
	}
	return matcher;
}

static int
compare_items(const Matcher *matcher, FmgrInfo *function, const Comparand *a, const Comparand *b)
{
	if (matcher->method == MATCH_BYTES)
		return bytes_compare(a->bytes, b->bytes);
	return DatumGetInt32(FunctionCall2Coll(function, matcher->collation, a->datum, b->datum));
}

typedef struct SortOrder
{
	const Matcher *matcher;
	FmgrInfo function;
} SortOrder;

static int
compare_for_sort(const void *a, const void *b, void *arg)
{
	SortOrder *order = arg;

	CHECK_FOR_INTERRUPTS();
	return compare_items(order->matcher, &order->function, a, b);
}

static void
add_item(Matcher *matcher, Datum datum)
{
	Comparand *item = &matcher->items[matcher->nitems++];

	item->datum = datum;
	if (matcher->method == MATCH_BYTES && matcher->operand.kind == CODEC_UUID)
		item->bytes = bytes_of(DatumGetPointer(datum), UUID_LEN);
	else if (matcher->method == MATCH_BYTES)
	{
		struct varlena *bytes = PG_DETOAST_DATUM_PACKED(datum);

		item->bytes = bytes_of(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	}
}

static void
bind_array(Matcher *matcher, ArrayType *array)
{
	int16 length;
	bool by_value;
	char alignment;
	Datum *elements;
	bool *nulls;
	int count;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements, &nulls, &count);
	matcher->items = MemoryContextAllocHuge(CurrentMemoryContext, (size_t) count * sizeof(Comparand));
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			add_item(matcher, elements[i]);

	/* A NULL item leaves it unknown that none matches; no items at all settle it even for a NULL. */
	matcher->passes_no_value = matcher->inverted ? matcher->nitems < count : matcher->nitems == 0;
	matcher->passes_null = matcher->inverted && count == 0;
	if (matcher->nitems > 1 && matcher->method != MATCH_CALL)
	{
		SortOrder order = {.matcher = matcher};

		fmgr_info(matcher->sort_function, &order.function);
		qsort_arg(matcher->items, matcher->nitems, sizeof(Comparand), compare_for_sort, &order);
	}
}

void
matcher_bind(Matcher *matcher, Datum value, bool isnull)
{
	matcher->context = CurrentMemoryContext;
	matcher->nitems = 0;
	matcher->passes_null = false;
	matcher->passes_no_value = isnull;
	memset((void *) matcher->sets, 0, sizeof(matcher->sets));
	if (!isnull && matcher->is_array)
		bind_array(matcher, DatumGetArrayTypeP(value));
	else if (!isnull)
	{
		matcher->items = palloc(sizeof(Comparand));
		add_item(matcher, value);
	}
	matcher->by_ranges = matcher->method == MATCH_INTEGERS ||
						 (matcher->method == MATCH_BISECTED && matcher->nitems <= MAX_BISECTED_ITEMS);
}

void
matcher_pass_nulls(Matcher *matcher)
{
	matcher->passes_null = true;
}

int
matcher_cost(const Matcher *matcher)
{
	if (matcher->operand.slot < 0)
		return COST_BY_ROW;
	return matcher->method == MATCH_CALL || matcher->method == MATCH_ORDER ? COST_BY_CALL : 1;
}

static bool
equals_item(Matcher *matcher, const Comparand *probe)
{
	int low = 0;
	int high = matcher->nitems;

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int order = compare_items(matcher, &matcher->function, probe, &matcher->items[middle]);

		if (order == 0)
			return true;
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

static bool
matches_item(Matcher *matcher, const Comparand *probe)
{
	FmgrInfo *function = &matcher->function;

	if (matcher->nitems == 0)
		return false;
	if (matcher->method == MATCH_CALL)
	{
		for (int i = 0; i < matcher->nitems; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (DatumGetBool(FunctionCall2Coll(function, matcher->collation, probe->datum, matcher->items[i].datum)) ==
				matcher->outcome)
				return true;
		}
		return false;
	}
	if ((matcher->outcome & ORDER_BELOW) &&
		compare_items(matcher, function, probe, &matcher->items[matcher->nitems - 1]) < 0)
		return true;
	if ((matcher->outcome & ORDER_ABOVE) && compare_items(matcher, function, probe, &matcher->items[0]) > 0)
		return true;
	return (matcher->outcome & ORDER_EQUAL) && equals_item(matcher, probe);
}

/* How the operand that is stored as "n" with that tag lies to the item. */
static int
compare_stored(Matcher *matcher, int64 n, int tag, const Comparand *item)
{
	Comparand probe = {0};

	if (matcher->operand.kind == CODEC_INT64)
		probe.datum = Int64GetDatum(n);
	else
		probe.datum = operand_decode(&matcher->operand, NULL, value_of_int(n * (1 << matcher->tag_bits) + tag));
	return compare_items(matcher, &matcher->function, &probe, item);
}

/* The first integer of the range that compares at least as "order" does, or else the range's last. */
static int64
bisect(Matcher *matcher, Range range, int tag, const Comparand *item, int order)
{
	while (range.low < range.high)
	{
		int64 middle = range.low + (int64) (((uint64) range.high - (uint64) range.low) / 2);

		if (compare_stored(matcher, middle, tag, item) >= order)
			range.high = middle;
		else
			range.low = middle + 1;
	}
	return range.low;
}

static Range
stored_domain(CodecKind kind)
{
	if (kind == CODEC_FLOAT4)
		return (Range){float4_to_ordered(-INFINITY), float4_to_ordered(NAN)};
	if (kind == CODEC_FLOAT8)
		return (Range){float8_to_ordered(-INFINITY), float8_to_ordered(NAN)};
	if (kind == CODEC_NUMERIC)
		return (Range){PG_INT64_MIN / NUMERIC_SCALES + 1, PG_INT64_MAX / NUMERIC_SCALES};
	return (Range){PG_INT64_MIN, PG_INT64_MAX};
}

static int64
integer_of_item(const Matcher *matcher, Datum datum)
{
	switch (matcher->item_type)
	{
		case BOOLOID:
			return DatumGetBool(datum);
		case INT2OID:
			return DatumGetInt16(datum);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(datum);
		default:
			return DatumGetInt64(datum);
	}
}

/* The stored integers that equal the item.  If there are none, it ends just before it starts. */
static Range
equal_range(Matcher *matcher, const Comparand *item, int tag)
{
	CodecKind kind = matcher->operand.kind;
	Range domain = stored_domain(kind);
	int64 low;
	int order;

	if (matcher->method == MATCH_INTEGERS)
		return (Range){integer_of_item(matcher, item->datum), integer_of_item(matcher, item->datum)};
	low = bisect(matcher, domain, tag, item, 0);
	order = compare_stored(matcher, low, tag, item);
	if (order != 0)
		return order < 0 ? (Range){low + 1, low} : (Range){low, low - 1};

	/* Only floats have more than one form of a value. */
	if (kind == CODEC_FLOAT4 || kind == CODEC_FLOAT8)
		return (Range){low, bisect(matcher, (Range){low, domain.high + 1}, tag, item, 1) - 1};
	return (Range){low, low};
}

/* Ranges come by rising start. */
static void
add_range(RangeSet *set, Range range)
{
	Range *last = set->count > 0 ? &set->ranges[set->count - 1] : NULL;

	if (range.low > range.high)
		return;
	if (last != NULL && (range.low <= last->high || range.low - 1 == last->high))
		last->high = Max(last->high, range.high);
	else
		set->ranges[set->count++] = range;
}

static pg_noinline RangeSet *
make_ranges(Matcher *matcher, int tag)
{
	size_t size = offsetof(RangeSet, ranges) + ((size_t) matcher->nitems + 2) * sizeof(Range);
	RangeSet *set = MemoryContextAllocHuge(matcher->context, size);
	MemoryContext caller = MemoryContextSwitchTo(matcher->scratch);
	Range equal = {PG_INT64_MIN, PG_INT64_MAX};
	int64 above = PG_INT64_MAX;

	set->count = 0;
	if (matcher->nitems > 0 && (matcher->outcome & ORDER_BELOW))
		equal = equal_range(matcher, &matcher->items[matcher->nitems - 1], tag);
	if (equal.low > PG_INT64_MIN)
		add_range(set, (Range){PG_INT64_MIN, equal.low - 1});
	for (int i = 0; i < matcher->nitems; i++)
	{
		CHECK_FOR_INTERRUPTS();
		equal = equal_range(matcher, &matcher->items[i], tag);
		MemoryContextReset(matcher->scratch);
		if (matcher->outcome & ORDER_EQUAL)
			add_range(set, equal);
		if (matcher->outcome & ORDER_ABOVE)
			above = equal.high;
		if (matcher->outcome != ORDER_EQUAL && matcher->outcome != (ORDER_BELOW | ORDER_EQUAL))
			break;
	}
	if (above < PG_INT64_MAX)
		add_range(set, (Range){above + 1, PG_INT64_MAX});
	MemoryContextSwitchTo(caller);
	return set;
}

/* The ranges for stored integers with the scale of "n". */
static inline const RangeSet *
ranges_for(Matcher *matcher, int64 n)
{
	int tag = (int) (n & ((1 << matcher->tag_bits) - 1));

	if (unlikely(matcher->sets[tag] == NULL))
		matcher->sets[tag] = make_ranges(matcher, tag);
	return matcher->sets[tag];
}

/* The first range that ends at "n" or later, or NULL. */
static inline const Range *
find_range(const RangeSet *set, int64 n)
{
	int low = 0;
	int high = set->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (set->ranges[middle].high < n)
			low = middle + 1;
		else
			high = middle;
	}
	return low < set->count ? &set->ranges[low] : NULL;
}

static inline bool
integer_passes(Matcher *matcher, int64 n)
{
	const Range *range = find_range(ranges_for(matcher, n), n >> matcher->tag_bits);

	return (range != NULL && range->low <= n >> matcher->tag_bits) != matcher->inverted;
}

static bool
value_passes(Matcher *matcher, Scanner *scanner, Value value)
{
	MemoryContext caller;
	Comparand probe = {0};
	bool matches;

	if (matcher->passes_no_value || matcher->method == MATCH_NOTHING)
		return !matcher->passes_no_value;
	if (matcher->method == MATCH_INTEGERS && value.data == NULL)
		return integer_passes(matcher, value.n);
	if (matcher->method == MATCH_BYTES)
	{
		if (value.data == NULL)
			tuple_undecodable(matcher->operand.table, scanner, matcher->operand.attnum);
		probe.bytes = bytes_of(value.data, value.n);
		if (matcher->nitems == 1 && matcher->outcome == ORDER_EQUAL)
			return bytes_equal(probe.bytes, matcher->items[0].bytes) != matcher->inverted;
		return matches_item(matcher, &probe) != matcher->inverted;
	}
	caller = MemoryContextSwitchTo(matcher->scratch);
	probe.datum = operand_decode(&matcher->operand, scanner, value);
	matches = matches_item(matcher, &probe);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(matcher->scratch);
	return matches != matcher->inverted;
}

static bool
row_passes(Matcher *matcher, Scanner *scanner, int row)
{
	MemoryContext caller;
	Value value;
	Comparand probe = {0};
	bool isnull;
	bool passes;

	if (matcher->operand.slot >= 0)
		return scanner_value(scanner, matcher->operand.slot, row, &value) ? value_passes(matcher, scanner, value)
																		  : matcher->passes_null;
	caller = MemoryContextSwitchTo(matcher->scratch);
	probe.datum = operand_read(&matcher->operand, scanner, row, &isnull);
	passes =
		isnull ? matcher->passes_null : !matcher->passes_no_value && matches_item(matcher, &probe) != matcher->inverted;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(matcher->scratch);
	return passes;
}

/* Whether the values within the bounds match. */
static FilterVerdict
judge_integers(Matcher *matcher, const Bounds *bounds)
{
	const Range *range = find_range(ranges_for(matcher, bounds->min), bounds->min >> matcher->tag_bits);

	if (range == NULL || range->low > bounds->max >> matcher->tag_bits)
		return FILTER_NONE;
	if (range->low <= bounds->min >> matcher->tag_bits && range->high >= bounds->max >> matcher->tag_bits)
		return FILTER_ALL;
	return FILTER_SOME;
}

/* Strings with equal bounds may lie either way. */
static FilterVerdict
judge_bytes(Matcher *matcher, const Bounds *bounds)
{
	int64 first = bytes_bound(matcher->items[0].bytes);
	int64 last = bytes_bound(matcher->items[matcher->nitems - 1].bytes);
	bool below = (matcher->outcome & ORDER_BELOW) != 0;
	bool above = (matcher->outcome & ORDER_ABOVE) != 0;
	int low = 0;
	int high = matcher->nitems;

	if ((below && bounds->max < last) || (above && bounds->min > first))
		return FILTER_ALL;
	if ((below && bounds->min <= last) || (above && bounds->max >= first))
		return FILTER_SOME;
	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int64 bound = bytes_bound(matcher->items[middle].bytes);

		if (bound >= bounds->min && bound <= bounds->max)
			return FILTER_SOME;
		if (bound < bounds->min)
			low = middle + 1;
		else
			high = middle;
	}
	return FILTER_NONE;
}

/* Whether the values that are not NULL pass. */
static FilterVerdict
judge_values(Matcher *matcher, const Bounds *bounds)
{
	FilterVerdict matches = FILTER_SOME;

	if (matcher->passes_no_value)
		return FILTER_NONE;
	if (matcher->nitems == 0)
		matches = FILTER_NONE;
	else if (matcher->by_ranges && bounds->kind == BOUNDS_INT && (matcher->tag_bits == 0 || bounds->same_tag))
		matches = judge_integers(matcher, bounds);
	else if (matcher->method == MATCH_BYTES && bounds->kind == BOUNDS_BYTES)
		matches = judge_bytes(matcher, bounds);
	if (matches == FILTER_SOME || !matcher->inverted)
		return matches;
	return matches == FILTER_ALL ? FILTER_NONE : FILTER_ALL;
}

FilterVerdict
matcher_judge(Matcher *matcher, Scanner *scanner, const Batch *batch)
{
	const Operand *operand = &matcher->operand;
	FilterVerdict of_nulls = matcher->passes_null ? FILTER_ALL : FILTER_NONE;
	FilterVerdict of_values;
	Bounds bounds;

	/* Bisecting for the sake of a few rows costs more than comparing them. */
	if (operand->slot < 0 || (batch->count <= FEW_ROWS && !batch->whole_block && matcher->method == MATCH_BISECTED) ||
		!scanner_bounds(scanner, operand->slot, &bounds))
		return FILTER_SOME;
	if (bounds.present == 0)
		return of_nulls;
	of_values = judge_values(matcher, &bounds);
	if (of_values == of_nulls || operand->never_null || (batch->whole_block && bounds.present == batch->count))
		return of_values;
	return FILTER_SOME;
}

/*
 * The loops below keep rows without a branch.  Where a row is NULL they must
 * not trust its entry, and "nulls" is a constant NULL in the copy that is made
 * for vectors without any.
 */
#define KEEP_ROWS(passes)                                                                                              \
	for (int i = 0; i < nrows; i++)                                                                                    \
	{                                                                                                                  \
		int row = rows[i];                                                                                             \
                                                                                                                       \
		rows[kept] = (uint16) row;                                                                                     \
		kept += nulls != NULL && nulls[row] ? passes_null : (passes);                                                  \
	}

/* One range, or all but one, is a single interval on the circle of 64-bit numbers. */
static bool
as_interval(Matcher *matcher, const RangeSet *set, uint64 *low, uint64 *span)
{
	const Range *ranges = set->ranges;

	if (set->count != 1 && !(set->count == 2 && ranges[0].low == PG_INT64_MIN && ranges[1].high == PG_INT64_MAX))
		return false;
	*low = (uint64) ranges[set->count - 1].low;
	*span = (uint64) ranges[0].high - *low;
	if (!matcher->inverted)
		return true;
	*low += *span + 1;
	*span = ~*span - 1;
	return *span != PG_UINT64_MAX;
}

static pg_attribute_always_inline int
narrow_integers(Matcher *matcher, Scanner *scanner, const int64 *ints, const bool *nulls, uint16 *rows, int nrows)
{
	bool passes_null = matcher->passes_null;
	int shift = matcher->tag_bits;
	Bounds bounds = {.min = 0};
	uint64 low;
	uint64 span;
	int kept = 0;

	if (!matcher->by_ranges || matcher->passes_no_value)
	{
		KEEP_ROWS(value_passes(matcher, scanner, value_of_int(ints[row])));
	}
	else if ((shift > 0 && !(scanner_bounds(scanner, matcher->operand.slot, &bounds) && bounds.same_tag)) ||
			 !as_interval(matcher, ranges_for(matcher, bounds.min), &low, &span))
	{
		KEEP_ROWS(integer_passes(matcher, ints[row]));
	}
	else if (shift > 0)
	{
		KEEP_ROWS((uint64) (ints[row] >> NUMERIC_SCALE_BITS) - low <= span);
	}
	else
	{
		KEEP_ROWS((uint64) ints[row] - low <= span);
	}
	return kept;
}

#define UNTESTED 2

static inline int
entry_passes(Matcher *matcher, Scanner *scanner, const Vector *vector, uint8 *known, int code)
{
	if (unlikely(known[code] == UNTESTED))
		known[code] = value_passes(matcher, scanner, vector->values[code]);
	return known[code];
}

/* Only entries that the rows use are tested: the others may be of rows that the user must not see. */
static pg_attribute_always_inline int
narrow_entries(Matcher *matcher, Scanner *scanner, const Vector *vector, const bool *nulls, uint16 *rows, int nrows)
{
	const uint16 *codes = vector->codes;
	bool passes_null = matcher->passes_null;
	uint8 known[VECTOR_MAX_ROWS];
	int kept = 0;

	memset(known, UNTESTED, vector->nvalues);
	KEEP_ROWS(entry_passes(matcher, scanner, vector, known, codes[row]));
	return kept;
}

/* Lists the rows whose byte is 1.  The others' are 0, as are those up to the next multiple of 64. */
static int
rows_of_mask(const uint8 *mask, int count, uint16 *rows)
{
	const uint64 gather_low_bits = UINT64CONST(0x0102040810204080);
	int kept = 0;

	for (int first = 0; first < count; first += 64)
	{
		uint64 bits = 0;

#pragma GCC unroll 8
		for (int i = 0; i < 64; i += 8)
			bits |= load_word(mask + first + i) * gather_low_bits >> 56 << i;
		for (; bits != 0; bits &= bits - 1)
			rows[kept++] = (uint16) (first + pg_rightmost_one_pos64(bits));
	}
	return kept;
}

/* All rows of a block use all entries.  Mostly one of those passes, and then many codes are compared at once. */
static int
select_by_entries(Matcher *matcher, Scanner *scanner, const Vector *vector, uint16 *rows)
{
	const uint16 *codes = vector->codes;
	const uint8 *nulls = (const uint8 *) vector->nulls;
	uint8 passes_null = matcher->passes_null;
	uint8 passes[VECTOR_MAX_ROWS];
	uint8 mask[VECTOR_MAX_ROWS];
	int count = vector->count;
	int npassing = 0;
	uint16 passing = 0;

	for (int code = 0; code < vector->nvalues; code++)
	{
		passes[code] = value_passes(matcher, scanner, vector->values[code]);
		npassing += passes[code];
		passing = passes[code] ? (uint16) code : passing;
	}
	if (npassing == 0 && (nulls == NULL || !passes_null))
		return 0;
	if (npassing == 1)
		for (int row = 0; row < count; row++)
			mask[row] = codes[row] == passing;
	else
		for (int row = 0; row < count; row++)
			mask[row] = passes[codes[row]];
	if (nulls != NULL)
		for (int row = 0; row < count; row++)
			mask[row] = (mask[row] & ~nulls[row]) | (nulls[row] & passes_null);
	memset(mask + count, 0, TYPEALIGN(64, count) - count);
	return rows_of_mask(mask, count, rows);
}

int
matcher_narrow(Matcher *matcher, Scanner *scanner, uint16 *rows, int nrows)
{
	const Vector *vector;
	int kept = 0;

	if (matcher->operand.slot < 0 || nrows <= FEW_ROWS)
	{
		for (int i = 0; i < nrows; i++)
			if (row_passes(matcher, scanner, rows[i]))
				rows[kept++] = rows[i];
		return kept;
	}
	vector = scanner_vector(scanner, matcher->operand.slot);
	if (vector->ints != NULL)
		return vector->nulls == NULL ? narrow_integers(matcher, scanner, vector->ints, NULL, rows, nrows)
									 : narrow_integers(matcher, scanner, vector->ints, vector->nulls, rows, nrows);
	if (nrows == vector->count)
		return select_by_entries(matcher, scanner, vector, rows);
	return vector->nulls == NULL ? narrow_entries(matcher, scanner, vector, NULL, rows, nrows)
								 : narrow_entries(matcher, scanner, vector, vector->nulls, rows, nrows);
}
