/*
 * aggregate_groups.c
 *		The groups of an aggregate scan, told apart by their stored values.
 *
 * The groups are the leaves of a tree with a level for each column, so a batch
 * is sorted into them one vector at a time.  A small cache of steps down the
 * tree, by integer or dictionary code, spares most rows the hash table.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fdw/aggregate_groups.h"
#include "fdw/timegrain.h"

typedef struct Group
{
	struct Group *parent;
	struct Group *next; /* among the leaves */
	Value value;
	bool isnull;
	AggregateState states[FLEXIBLE_ARRAY_MEMBER]; /* of a leaf */
} Group;

typedef struct GroupEntry
{
	Group *group;
	uint32 hash;
	char status;
} GroupEntry;

static inline uint32
hash_group(const Group *group)
{
	Value value = group->value;
	uint32 hash = value.data == NULL ? murmurhash32((uint32) value.n) ^ (uint32) (value.n >> 32)
									 : hash_bytes((const unsigned char *) value.data, (int) value.n);

	return murmurhash32(hash_combine((uint32) (uintptr_t) group->parent, hash));
}

static inline bool
same_group(const Group *a, const Group *b)
{
	return a->parent == b->parent && a->isnull == b->isnull && value_equal(a->value, b->value);
}

#define SH_PREFIX grouptable
#define SH_ELEMENT_TYPE GroupEntry
#define SH_KEY_TYPE Group *
#define SH_KEY group
#define SH_HASH_KEY(table, key) hash_group(key)
#define SH_EQUAL(table, a, b) same_group(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define STEP_CACHE_BITS 9
#define FIRST_TABLE_SIZE 32

typedef struct CachedStep
{
	uint64 pass; /* codes mean nothing outside the vector that they came from; odd for a NULL */
	const AggregateState *from;
	int64 item;
	AggregateState *to;
} CachedStep;

typedef struct GroupColumn
{
	Operand operand;
	Vector vector; /* of the batch at hand */

	/* Of a time that is grouped by a grain; else NULL. */
	TimeRounder *rounder;
	int64 *rounded;
} GroupColumn;

struct Groups
{
	GroupColumn *columns;
	int ncolumns;
	int nstates;
	MemoryContext context;

	grouptable_hash *table;
	Group *root; /* with no columns, the only leaf */
	Group *first;
	Group **last;
	Group **recent; /* by column; a run of rows often goes on in the next batch */

	uint64 pass;
	CachedStep *cache;
	AggregateState **by_row;
};

Groups *
groups_create(const WideTable *table, List *attnums, List *grains, int nstates, MemoryContext context)
{
	Groups *groups = palloc0(sizeof(Groups));

	groups->ncolumns = list_length(attnums);
	groups->columns = palloc0(groups->ncolumns * sizeof(GroupColumn));
	for (int i = 0; i < groups->ncolumns; i++)
	{
		GroupColumn *column = &groups->columns[i];

		operand_init(&column->operand, table, (AttrNumber) list_nth_int(attnums, i), NULL);
		if (list_nth_int(grains, i) == GRAIN_EXACT)
			continue;
		column->rounder = timerounder_create(column->operand.type, list_nth_int(grains, i));
		column->rounded = palloc(VECTOR_MAX_ROWS * sizeof(int64));
	}
	groups->recent = (Group **) palloc(groups->ncolumns * sizeof(Group *));
	groups->nstates = nstates;
	groups->context = context;
	if (groups->ncolumns > 0)
	{
		groups->cache = palloc0(sizeof(CachedStep) << STEP_CACHE_BITS);
		groups->by_row = (AggregateState **) palloc(VECTOR_MAX_ROWS * sizeof(AggregateState *));
	}
	groups_forget(groups);
	return groups;
}

void
groups_forget(Groups *groups)
{
	groups->table = NULL;
	groups->root = NULL;
	groups->first = NULL;
	groups->last = &groups->first;
	memset((void *) groups->recent, 0, groups->ncolumns * sizeof(Group *));
}

/* "depth" is the number of columns that tell it from others. */
static Group *
make_group(Groups *groups, const Group *key, int depth)
{
	bool is_leaf = depth == groups->ncolumns;
	size_t size = offsetof(Group, states) + (is_leaf ? groups->nstates : 0) * sizeof(AggregateState);
	size_t nbytes = key->value.data != NULL ? key->value.n : 0;
	Group *group = MemoryContextAllocZero(groups->context, size + nbytes);

	*group = *key;
	if (key->value.data != NULL)
		group->value.data = memcpy((char *) group + size, key->value.data, nbytes);
	if (is_leaf)
	{
		*groups->last = group;
		groups->last = &group->next;
	}
	return group;
}

static Group *
find_root(Groups *groups)
{
	if (unlikely(groups->root == NULL))
	{
		groups->root = make_group(groups, &(Group){0}, 0);
		if (groups->ncolumns > 0)
			groups->table = grouptable_create(groups->context, FIRST_TABLE_SIZE, NULL);
	}
	return groups->root;
}

/* "value" is NULL for a NULL. */
static Group *
find_child(Groups *groups, Group *parent, int column, const Value *value)
{
	Group key = {.parent = parent, .value = value != NULL ? *value : value_of_int(0), .isnull = value == NULL};
	GroupEntry *entry;
	bool found;

	if (groups->recent[column] != NULL && same_group(groups->recent[column], &key))
		return groups->recent[column];
	entry = grouptable_insert(groups->table, &key, &found);
	if (!found)
		entry->group = make_group(groups, &key, column + 1);
	groups->recent[column] = entry->group;
	return entry->group;
}

/* Whether the column has one value in all of the block, and that value unless it is NULL. */
static bool
is_constant(const GroupColumn *column, Scanner *scanner, const Batch *batch, Bounds *bounds)
{
	if (!batch->whole_block || !scanner_bounds(scanner, column->operand.slot, bounds))
		return false;
	if (bounds->present != batch->count || bounds->kind != BOUNDS_INT)
		return bounds->present == 0;
	if (column->rounder != NULL)
	{
		timerounder_run(column->rounder, &bounds->min, 1, &bounds->min);
		timerounder_run(column->rounder, &bounds->max, 1, &bounds->max);
	}
	return bounds->min == bounds->max;
}

AggregateState *
groups_find_for_batch(Groups *groups, Scanner *scanner, const Batch *batch)
{
	Group *group = find_root(groups);

	for (int i = 0; i < groups->ncolumns; i++)
	{
		Bounds bounds;

		if (!is_constant(&groups->columns[i], scanner, batch, &bounds))
			return NULL;
		group = find_child(groups, group, i, bounds.present > 0 ? &(Value){.n = bounds.min} : NULL);
	}
	return group->states;
}

static pg_noinline AggregateState *
step_down(Groups *groups, AggregateState *from, int column, const Vector *vector, int row)
{
	Group *parent = (Group *) ((char *) from - offsetof(Group, states));
	Value value;

	return find_child(groups, parent, column, vector_get(vector, row, &value) ? &value : NULL)->states;
}

static void
descend(Groups *groups, int column, const Vector *vector, const uint16 *rows, int nrows)
{
	AggregateState *root = find_root(groups)->states;
	AggregateState **by_row = groups->by_row;
	CachedStep *cache = groups->cache;
	const int64 *ints = vector->ints;
	const uint16 *codes = vector->codes;
	const bool *nulls = vector->nulls;
	uint64 first_pass = groups->pass += 2;

	for (int i = 0; i < nrows; i++)
	{
		int row = rows[i];
		AggregateState *from = column == 0 ? root : by_row[row];
		int64 item = ints != NULL ? ints[row] : codes[row];
		uint64 pass = first_pass + (nulls != NULL && nulls[row]);
		uint64 mixed =
			((uint64) item + ((uint64) (uintptr_t) from << 9) + (pass << 63)) * UINT64CONST(0x9e3779b97f4a7c15);
		CachedStep *step = &cache[mixed >> (64 - STEP_CACHE_BITS)];

		if (unlikely(step->pass != pass || step->from != from || step->item != item))
			*step = (CachedStep){pass, from, item, step_down(groups, from, column, vector, row)};
		by_row[row] = step->to;
	}
}

void
groups_load(Groups *groups, Scanner *scanner, const uint16 *rows, int nrows)
{
	for (GroupColumn *column = groups->columns; column < groups->columns + groups->ncolumns; column++)
	{
		column->vector = *scanner_vector(scanner, column->operand.slot);
		if (column->rounder == NULL || column->vector.ints == NULL)
			continue;
		timerounder_run(column->rounder, column->vector.ints + rows[0], rows[nrows - 1] - rows[0] + 1,
						column->rounded + rows[0]);
		column->vector.ints = column->rounded;
	}
}

AggregateState *const *
groups_find_for_rows(Groups *groups, const uint16 *rows, int nrows)
{
	for (int i = 0; i < groups->ncolumns; i++)
		descend(groups, i, &groups->columns[i].vector, rows, nrows);
	return groups->by_row;
}

/* Sets changes[i] where row first + i differs from the one before it. */
static void
mark_changes(const Vector *vector, int first, int count, uint8 *restrict changes)
{
	if (vector->ints != NULL)
	{
		const int64 *ints = vector->ints + first;

		for (int i = 1; i < count; i++)
		{
			uint64 differing = (uint64) (ints[i] ^ ints[i - 1]);

			changes[i] |= (uint32) (differing | differing >> 32) != 0;
		}
	}
	else
	{
		const uint16 *codes = vector->codes + first;

		for (int i = 1; i < count; i++)
			changes[i] |= codes[i] != codes[i - 1];
	}
	if (vector->nulls != NULL)
	{
		const uint8 *nulls = (const uint8 *) vector->nulls + first;

		for (int i = 1; i < count; i++)
			changes[i] |= nulls[i] ^ nulls[i - 1];
	}
}

int
groups_find_runs(Groups *groups, const uint16 *rows, int nrows, uint16 *firsts)
{
	uint8 changes[VECTOR_MAX_ROWS];
	int first = rows[0];
	int span = rows[nrows - 1] - first + 1;
	int nruns = 0;

	memset(changes, 0, span);
	for (int i = 0; i < groups->ncolumns; i++)
		mark_changes(&groups->columns[i].vector, first, span, changes);
	for (int i = 0; i < nrows;)
	{
		int after = rows[i] - first + 1;
		const uint8 *change = memchr(changes + after, 1, span - after);

		if (nruns > nrows / MIN_RUN_ROWS)
			return 0;
		firsts[nruns++] = rows[i];
		i = change != NULL ? rows_below(rows, i, nrows, first + (int) (change - changes)) : nrows;
	}
	return nruns;
}

AggregateState *
groups_take(Groups *groups, Datum *values, bool *isnull)
{
	Group *leaf = groups->first;
	const Group *group = leaf;

	if (leaf == NULL)
		return NULL;
	groups->first = leaf->next;
	for (int i = groups->ncolumns - 1; i >= 0; i--, group = group->parent)
	{
		isnull[i] = group->isnull;
		values[i] = group->isnull ? (Datum) 0 : operand_decode(&groups->columns[i].operand, NULL, group->value);
	}
	return leaf->states;
}
