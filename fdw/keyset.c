/*
 * keyset.c
 *		Unions and intersections of sets of rowkeys.
 */
#include "postgres.h"

#include "fdw/keyset.h"
#include "miscadmin.h"

/*
 * Many intervals share a subtree, so the same two sets meet again and again.
 * Remembering the answers keeps the result shared too.
 */
#define MEMO_SLOTS 64

typedef struct Memo
{
	const KeySet *left;
	const KeySet *right;
	const KeySet *result;
} Memo;

typedef struct Combiner
{
	bool unite;
	Memo *memo; /* made when a set with several intervals is met */
} Combiner;

typedef struct SetBuilder
{
	KeySet *set;
	int room;
} SetBuilder;

static const KeySet *combine(Combiner *combiner, const KeySet *left, const KeySet *right);

static int
compare_stops(Bytes a, Bytes b)
{
	if (a.len == 0 || b.len == 0)
		return (a.len == 0) - (b.len == 0);
	return bytes_compare(a, b);
}

static int
compare_starts(const void *a, const void *b)
{
	return bytes_compare(((const KeyInterval *) a)->range.start, ((const KeyInterval *) b)->range.start);
}

static bool
is_everything(const KeySet *set)
{
	return set->count == 1 && set->items[0].next == NULL && set->items[0].range.start.len == 0 &&
		   set->items[0].range.stop.len == 0;
}

static SetBuilder
builder_begin(int room)
{
	KeySet *set = palloc(sizeof(KeySet));

	set->count = 0;
	set->items = palloc_extended(sizeof(KeyInterval) * room, MCXT_ALLOC_HUGE);
	return (SetBuilder){set, room};
}

/* Neighbours are joined, except two single values: those can use Bloom filters and pick a salt bucket. */
static void
builder_add(SetBuilder *builder, KeyRange range, const KeySet *next)
{
	KeySet *set = builder->set;

	if (keyset_is_empty(next))
		return;
	if (set->count > 0)
	{
		KeyInterval *last = &set->items[set->count - 1];

		if (last->next == next && !(last->range.single && range.single) && bytes_equal(last->range.stop, range.start))
		{
			last->range.stop = range.stop;
			last->range.single = false;
			return;
		}
	}
	if (set->count == builder->room)
	{
		builder->room *= 2;
		set->items = repalloc_huge(set->items, sizeof(KeyInterval) * builder->room);
	}
	set->items[set->count++] = (KeyInterval){range, next};
}

static int
merge_overlaps(KeyInterval *items, int count)
{
	int kept = 0;

	qsort(items, count, sizeof(KeyInterval), compare_starts);
	for (int i = 1; i < count; i++)
	{
		KeyRange *last = &items[kept].range;
		const KeyRange *range = &items[i].range;

		if (!stops_after(last->stop, range->start))
			items[++kept] = items[i];
		else if (compare_stops(range->stop, last->stop) > 0)
		{
			last->stop = range->stop;
			last->single = false;
		}
	}
	return kept + 1;
}

const KeySet *
keyset_of_part(int part, KeyInterval *items, int count)
{
	KeySet *set = palloc(sizeof(KeySet));

	set->items = items;
	set->count = count > 1 ? merge_overlaps(items, count) : count;
	if (is_everything(set))
		return NULL;
	for (int i = 0; i < part && set->count > 0; i++)
	{
		SetBuilder above = builder_begin(1);

		builder_add(&above, (KeyRange){0}, set);
		set = above.set;
	}
	return set;
}

/* One input of a sweep, with what is left of its current interval. */
typedef struct Side
{
	const KeyInterval *at;
	const KeyInterval *end;
	Bytes start;
} Side;

static Side
side_of(const KeySet *set)
{
	return (Side){set->items, set->items + set->count, set->items[0].range.start};
}

static void
side_advance(Side *side, Bytes stop)
{
	if (compare_stops(side->at->range.stop, stop) > 0)
		side->start = stop;
	else if (++side->at < side->end)
		side->start = side->at->range.start;
}

/* Takes the stretch that "side" covers before "other" begins. */
static void
sweep_alone(Combiner *combiner, SetBuilder *out, Side *side, const Side *other)
{
	KeyRange range = side->at->range;

	range.start = side->start;
	if (other->at < other->end && stops_after(range.stop, other->start))
		range.stop = other->start;
	if (combiner->unite)
		builder_add(out, range, side->at->next);
	side_advance(side, range.stop);
}

/* Takes the stretch that both cover.  No boundary ever falls inside a single value. */
static void
sweep_both(Combiner *combiner, SetBuilder *out, Side *a, Side *b)
{
	KeyRange range = {a->start, a->at->range.stop, a->at->range.single || b->at->range.single};

	if (compare_stops(b->at->range.stop, range.stop) < 0)
		range.stop = b->at->range.stop;
	builder_add(out, range, combine(combiner, a->at->next, b->at->next));
	side_advance(a, range.stop);
	side_advance(b, range.stop);
}

static const KeySet *
sweep(Combiner *combiner, const KeySet *left, const KeySet *right)
{
	SetBuilder out = builder_begin(2);
	Side a = side_of(left);
	Side b = side_of(right);

	while (combiner->unite ? (a.at < a.end || b.at < b.end) : (a.at < a.end && b.at < b.end))
	{
		int order = a.at == a.end ? 1 : (b.at == b.end ? -1 : bytes_compare(a.start, b.start));

		CHECK_FOR_INTERRUPTS();
		if (order < 0)
			sweep_alone(combiner, &out, &a, &b);
		else if (order > 0)
			sweep_alone(combiner, &out, &b, &a);
		else
			sweep_both(combiner, &out, &a, &b);
	}
	return is_everything(out.set) ? NULL : out.set;
}

static const KeySet *
combine(Combiner *combiner, const KeySet *left, const KeySet *right)
{
	Memo *memo;

	if (left == right)
		return left;
	if (left == NULL || keyset_is_empty(right))
		return combiner->unite ? left : right;
	if (right == NULL || keyset_is_empty(left))
		return combiner->unite ? right : left;
	if (left->count == 1 && right->count == 1)
		return sweep(combiner, left, right);

	if (combiner->memo == NULL)
		combiner->memo = palloc0(sizeof(Memo) * MEMO_SLOTS);
	memo = &combiner->memo[((uintptr_t) left * 31 + (uintptr_t) right) / sizeof(KeySet) % (MEMO_SLOTS - 3)];
	if (memo->left != left || memo->right != right)
		*memo = (Memo){left, right, sweep(combiner, left, right)};
	return memo->result;
}

/* In pairs, so that a long OR takes n log n steps. */
static const KeySet *
combine_all(bool unite, const KeySet **sets, int count)
{
	Combiner combiner = {unite, NULL};

	for (int step = 1; step < count; step *= 2)
		for (int i = 0; i + step < count; i += 2 * step)
			sets[i] = combine(&combiner, sets[i], sets[i + step]);
	return sets[0];
}

const KeySet *
keyset_intersect(const KeySet **sets, int count)
{
	return combine_all(false, sets, count);
}

const KeySet *
keyset_unite(const KeySet **sets, int count)
{
	return combine_all(true, sets, count);
}

double
keyset_count_ranges(const KeySet *set, double enough)
{
	const KeySet *counted = NULL;
	double below = 1;
	double total = 0;

	if (set == NULL)
		return 1;
	for (int i = 0; i < set->count && total <= enough; i++)
	{
		const KeySet *next = set->items[i].next;

		if (next != counted)
			below = keyset_count_ranges(next, enough);
		counted = next;
		total += below;
	}
	return total;
}
