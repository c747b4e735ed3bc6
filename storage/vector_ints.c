/*
 * vector_ints.c
 *		A stored list of integers, any one of which is cheap to read.
 *
 * Deltas and outliers cost time on every read, so they are used only where
 * they save a good share of the bytes, and a small sample decides whether they
 * are tried at all.
 */
#include "postgres.h"

#include "storage/vector_ints.h"

/* Stored; DELTAS and OUTLIERS combine. */
#define FORM_PACKED 0
#define FORM_OUTLIERS 1
#define FORM_DELTAS 2
#define FORM_PROGRESSION 4

#define CHECKPOINT_INTERVAL 32
#define MAX_CHECKPOINTS (VECTOR_MAX_ROWS / CHECKPOINT_INTERVAL)
#define SAMPLE_SIZE 16

/* How to store a list: packed, with or without outliers. */
typedef struct BodyPlan
{
	Packed body;
	Packed outliers;
	int noutliers;
	int64 low; /* values outside these are the outliers */
	int64 high;
	int size;
} BodyPlan;

void
ints_range(const int64 *values, int count, int64 *min, int64 *max)
{
	int64 low = values[0];
	int64 high = values[0];

	for (int i = 1; i < count; i++)
	{
		low = Min(low, values[i]);
		high = Max(high, values[i]);
	}
	*min = low;
	*max = high;
}

static inline int64
delta_at(const int64 *values, int i)
{
	return wrapping_sub(values[i + 1], values[i]);
}

static inline bool
worth_it(int size, int simpler_size)
{
	return size * 4 <= simpler_size * 3;
}

/* The second lowest and second highest of a sample of the first "count" values or deltas. */
static void
sample_range(const int64 *values, int count, bool of_deltas, int64 *low, int64 *high)
{
	int64 lowest = PG_INT64_MAX;
	int64 highest = PG_INT64_MIN;

	*low = lowest;
	*high = highest;
	for (int s = 0; s < SAMPLE_SIZE; s++)
	{
		/* An uneven stride keeps the sample out of step with periodic data. */
		int i = (s * count + s * 7 % SAMPLE_SIZE * count / SAMPLE_SIZE) / SAMPLE_SIZE;
		int64 value = of_deltas ? delta_at(values, i) : values[i];

		*low = Min(*low, Max(value, lowest));
		lowest = Min(lowest, value);
		*high = Max(*high, Min(value, highest));
		highest = Max(highest, value);
	}
}

static void
fit(Packed *packed, const int64 *values, int count)
{
	int64 min;
	int64 max;

	ints_range(values, count, &min, &max);
	packed_fit(packed, values, count, min, max);
}

/* Sizes up storing the values outside plan->low to plan->high apart; the sample lies within. */
static bool
plan_outliers(BodyPlan *plan, const int64 *values, int count)
{
	int64 sorted[VECTOR_MAX_ROWS]; /* the usual values, then the outliers */
	int usual = 0;
	int last = count - 1;

	for (int i = 0; i < count; i++)
	{
		if (likely(values[i] >= plan->low && values[i] <= plan->high))
			sorted[usual++] = values[i];
		else
			sorted[last--] = values[i];
	}
	if (usual == 0 || usual == count)
		return false;
	plan->noutliers = count - usual;
	fit(&plan->body, sorted, usual);
	fit(&plan->outliers, sorted + usual, plan->noutliers);
	plan->size = packed_size(&plan->body, count) + rowset_size(count, plan->noutliers) +
				 packed_size(&plan->outliers, plan->noutliers);
	return true;
}

static void
plan_body(BodyPlan *plan, const int64 *values, int count, int64 min, int64 max)
{
	BodyPlan patched;
	uint64 span;

	packed_fit(&plan->body, values, count, min, max);
	plan->noutliers = 0;
	plan->size = packed_size(&plan->body, count);
	if (count < SAMPLE_SIZE || plan->body.width == 0)
		return;

	sample_range(values, count, false, &patched.low, &patched.high);
	span = (uint64) wrapping_sub(patched.high, patched.low);
	patched.low = (int64) ((uint64) patched.low - Min(span, (uint64) wrapping_sub(patched.low, min)));
	patched.high = (int64) ((uint64) patched.high + Min(span, (uint64) wrapping_sub(max, patched.high)));
	span = (uint64) wrapping_sub(patched.high, patched.low);
	if (worth_it(packed_width(span / plan->body.step), plan->body.width) && plan_outliers(&patched, values, count) &&
		worth_it(patched.size, plan->size))
		*plan = patched;
}

static void
write_body(StringInfo out, const BodyPlan *plan, const int64 *values, int count)
{
	int64 body[VECTOR_MAX_ROWS];
	int64 outliers[VECTOR_MAX_ROWS];
	uint16 rows[VECTOR_MAX_ROWS];
	int found = 0;

	if (plan->noutliers == 0)
	{
		packed_write(out, &plan->body, values, count);
		return;
	}
	memcpy(body, values, count * sizeof(int64));
	for (int i = 0; i < count; i++)
		if (unlikely(values[i] < plan->low || values[i] > plan->high))
		{
			body[i] = (int64) plan->body.base;
			rows[found] = (uint16) i;
			outliers[found++] = values[i];
		}
	packed_write(out, &plan->body, body, count);
	rowset_write(out, count, rows, found);
	packed_write(out, &plan->outliers, outliers, found);
}

static bool
try_progression(StringInfo out, const int64 *values, int count)
{
	if (count < 3 || values[0] == values[1])
		return false;
	for (int i = 1; i < count - 1; i++)
		if (delta_at(values, i) != delta_at(values, 0))
			return false;
	put_varint(out, FORM_PROGRESSION);
	put_signed(out, values[0]);
	put_signed(out, delta_at(values, 0));
	return true;
}

static inline int
checkpoint_count(int count)
{
	return (count + CHECKPOINT_INTERVAL - 1) / CHECKPOINT_INTERVAL;
}

/* Writes deltas if they beat the plan for the values themselves. */
static bool
try_deltas(StringInfo out, const BodyPlan *direct, const int64 *values, int count)
{
	int64 deltas[VECTOR_MAX_ROWS];
	int64 checkpoints[MAX_CHECKPOINTS];
	int ncheckpoints = checkpoint_count(count);
	Packed packed_checkpoints;
	BodyPlan plan;
	int64 low;
	int64 high;

	if (count <= SAMPLE_SIZE || direct->body.width == 0)
		return false;
	sample_range(values, count - 1, true, &low, &high);
	if (!worth_it(packed_width((uint64) wrapping_sub(high, low) / direct->body.step) + 1, direct->body.width))
		return false;

	for (int i = 0; i < count - 1; i++)
		deltas[i] = delta_at(values, i);
	for (int i = 0; i < count; i += CHECKPOINT_INTERVAL)
		checkpoints[i / CHECKPOINT_INTERVAL] = values[i];
	ints_range(deltas, count - 1, &low, &high);
	plan_body(&plan, deltas, count - 1, low, high);
	fit(&packed_checkpoints, checkpoints, ncheckpoints);
	if (!worth_it(plan.size + packed_size(&packed_checkpoints, ncheckpoints), direct->size))
		return false;

	put_varint(out, FORM_DELTAS | (plan.noutliers > 0 ? FORM_OUTLIERS : 0));
	packed_write(out, &packed_checkpoints, checkpoints, ncheckpoints);
	write_body(out, &plan, deltas, count - 1);
	return true;
}

void
ints_write_between(StringInfo out, const int64 *values, int count, int64 min, int64 max)
{
	BodyPlan plan;

	if (try_progression(out, values, count))
		return;
	plan_body(&plan, values, count, min, max);
	if (try_deltas(out, &plan, values, count))
		return;
	put_varint(out, plan.noutliers > 0 ? FORM_OUTLIERS : FORM_PACKED);
	write_body(out, &plan, values, count);
}

void
ints_write(StringInfo out, const int64 *values, int count)
{
	int64 min;
	int64 max;

	ints_range(values, count, &min, &max);
	ints_write_between(out, values, count, min, max);
}

void
ints_write_plain(StringInfo out, const int64 *values, int count)
{
	put_varint(out, FORM_PACKED);
	packed_write(out, &(Packed){.step = 1, .width = 64}, values, count);
}

void
ints_open(Ints *ints, ByteReader *in, int count)
{
	uint64 form = get_varint(in);

	ints->count = count;
	ints->form = (int) form;
	if (form > FORM_PROGRESSION || count < 1)
	{
		reader_fail(in);
		return;
	}
	if (form == FORM_PROGRESSION)
	{
		ints->body.base = (uint64) get_signed(in);
		ints->body.step = (uint64) get_signed(in);
		return;
	}
	if (form & FORM_DELTAS)
		packed_open(&ints->checkpoints, in, checkpoint_count(count--));
	packed_open(&ints->body, in, count);
	if (form & FORM_OUTLIERS)
	{
		rowset_open(&ints->outlier_rows, in, count);
		packed_open(&ints->outliers, in, ints->outlier_rows.members);
	}
}

static int64
sum_deltas(const Ints *ints, int row)
{
	int first = row - row % CHECKPOINT_INTERVAL;
	uint64 sum = (uint64) packed_get(&ints->checkpoints, row / CHECKPOINT_INTERVAL);
	uint64 bits = 0;

	for (int i = first; ints->body.width > 0 && i < row; i++)
		bits += packed_bits(ints->body.data, ints->body.width, i);
	sum += ints->body.base * (row - first) + ints->body.step * bits;
	if ((ints->form & FORM_OUTLIERS) && row > first)
	{
		bool is_outlier;
		int from = rowset_rank(&ints->outlier_rows, first, &is_outlier);
		int before_last = rowset_rank(&ints->outlier_rows, row - 1, &is_outlier);

		/* In an outlier's place, the body holds its base. */
		for (int i = from; i < before_last + is_outlier; i++)
			sum += (uint64) packed_get(&ints->outliers, i) - ints->body.base;
	}
	return (int64) sum;
}

int64
ints_get(const Ints *ints, int i)
{
	if (ints->form == FORM_PROGRESSION)
		return (int64) (ints->body.base + ints->body.step * i);
	if (ints->form & FORM_DELTAS)
		return sum_deltas(ints, i);
	if (ints->form & FORM_OUTLIERS)
	{
		bool is_outlier;
		int rank = rowset_rank(&ints->outlier_rows, i, &is_outlier);

		if (is_outlier)
			return packed_get(&ints->outliers, rank);
	}
	return packed_get(&ints->body, i);
}

static bool
decode_body(const Ints *ints, int count, int64 *values)
{
	uint16 rows[VECTOR_MAX_ROWS];

	packed_decode(&ints->body, count, values);
	if (!(ints->form & FORM_OUTLIERS))
		return true;
	if (!rowset_list(&ints->outlier_rows, rows))
		return false;
	for (int i = 0; i < ints->outlier_rows.members; i++)
		values[rows[i]] = packed_get(&ints->outliers, i);
	return true;
}

bool
ints_decode(const Ints *ints, int64 *values)
{
	int count = ints->count;
	uint64 value;

	if (ints->form == FORM_PROGRESSION)
	{
		uint64 step = ints->body.step;

		value = ints->body.base;
		for (int i = 0; i < count; i++, value += step)
			values[i] = (int64) value;
		return true;
	}
	if (!(ints->form & FORM_DELTAS))
		return decode_body(ints, count, values);

	if (!decode_body(ints, count - 1, values + 1))
		return false;
	values[0] = packed_get(&ints->checkpoints, 0);
	value = 0;
	for (int i = 0; i < count; i++)
	{
		value += (uint64) values[i];
		values[i] = (int64) value;
	}
	return true;
}

bool
ints_decode_codes(const Ints *ints, int entries, uint16 *restrict codes)
{
	int64 wide[VECTOR_MAX_ROWS];
	int count = ints->count;
	uint64 signs = 0;

	if (ints->form == FORM_PACKED && ints->body.base == 0 && ints->body.step == 1 && ints->body.width <= NARROW_WIDTH)
	{
		int16 highest = 0;

		packed_decode_narrow(&ints->body, count, codes);
		for (int i = 0; i < count; i++)
			highest = Max(highest, (int16) codes[i]);
		return highest < entries;
	}
	if (!ints_decode(ints, wide))
		return false;
	for (int i = 0; i < count; i++)
	{
		signs |= (uint64) wide[i] | ((uint64) entries - 1 - (uint64) wide[i]);
		codes[i] = (uint16) wide[i];
	}
	return signs >> 63 == 0;
}
