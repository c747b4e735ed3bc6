/*
 * cell.c
 *		What a cell's edits mean: they are replayed, in write order.
 */
#include "postgres.h"

#include "storage/cell_rules.h"

#define ST_SORT sort_ranked_edits
#define ST_ELEMENT_TYPE RankedEdit
#define ST_COMPARE(a, b) compare_ranked(a, b)
#define ST_SCOPE static
#define ST_DEFINE

/* Up to this many edits are sorted in place. */
#define FEW_EDITS 16

/* What sorting costs for each version, in moves of one. */
#define MOVES_PER_SORTED_VERSION 16

typedef struct RankedEdit
{
	Edit edit;
	int rank;
} RankedEdit;

static const Retention passive_rule = {.until = PG_INT64_MAX, .ttl = TTL_FOREVER, .versions = 1};

static inline bool
edit_precedes(const Edit *a, const Edit *b)
{
	if (a->seq != b->seq)
		return a->seq < b->seq;
	return a->kind == EDIT_ROW_DELETE && b->kind != EDIT_ROW_DELETE;
}

static inline int
compare_ranked(const RankedEdit *a, const RankedEdit *b)
{
	if (edit_precedes(&a->edit, &b->edit))
		return -1;
	return edit_precedes(&b->edit, &a->edit) ? 1 : a->rank - b->rank;
}

#include "lib/sort_template.h"

void *
array_grow(void *items, int *room, size_t item_size)
{
	*room = Max(8, *room * 2);
	return items ? repalloc(items, *room * item_size) : palloc(*room * item_size);
}

void
edits_grow(EditList *list)
{
	list->items = array_grow(list->items, &list->room, sizeof(Edit));
}

static void
sort_many_edits(EditList *list)
{
	RankedEdit *ranked = palloc(list->count * sizeof(RankedEdit));

	for (int i = 0; i < list->count; i++)
		ranked[i] = (RankedEdit){list->items[i], i};
	sort_ranked_edits(ranked, list->count);
	for (int i = 0; i < list->count; i++)
		list->items[i] = ranked[i].edit;
	pfree(ranked);
}

void
edits_sort(EditList *list)
{
	Edit *items = list->items;

	for (int i = 1; i < list->count; i++)
	{
		Edit edit = items[i];
		int to = i;

		if (!edit_precedes(&edit, &items[i - 1]))
			continue;
		if (list->count > FEW_EDITS)
		{
			sort_many_edits(list);
			return;
		}
		for (; to > 0 && edit_precedes(&edit, &items[to - 1]); to--)
			items[to] = items[to - 1];
		items[to] = edit;
	}
}

const Retention *
cell_rule_at(const Column *column, int64 seq)
{
	const Retention *rule = column->rules;

	if (column->role == COLUMN_PASSIVE)
		return &passive_rule;
	while (rule->until < seq)
		rule++;
	return rule;
}

bool
cell_keeps_deleted(const Column *column)
{
	for (const Retention *rule = cell_rule_at(column, PG_INT64_MIN);; rule++)
	{
		if (rule->keep_deleted != KEEP_DELETED_FALSE)
			return true;
		if (rule->until == PG_INT64_MAX)
			return false;
	}
}

int64
cell_live_from(const Column *column, int64 now, int64 written_from)
{
	int64 from = PG_INT64_MIN;

	for (const Retention *rule = cell_rule_at(column, written_from);; rule++)
	{
		bool current = rule->until == PG_INT64_MAX;

		if (rule->min_versions == 0)
			from = Max(from, rule_cutoff(rule, current ? now : rule->until));
		if (current)
			return from;
	}
}

int64
cell_dead_before(const Column *column, int64 now)
{
	const Retention *rule = cell_rule_at(column, PG_INT64_MAX);

	return rule->min_versions > 0 ? PG_INT64_MIN : rule_cutoff(rule, now);
}

/*
 * While edits are replayed, the versions are items[first] to items[count - 1],
 * oldest first, so that the usual put and the usual eviction move nothing.
 */
typedef struct Replay
{
	VersionList *list;
	int first;
	int live; /* versions that are not deleted */
	const Retention *rule;
	int64 event_time;
} Replay;

static const CellVersion *
newest_live(const Replay *replay)
{
	const CellVersion *version;

	if (replay->live == 0)
		return NULL;
	version = &replay->list->items[replay->list->count - 1];
	while (version->deleted_at != NOT_DELETED)
		version--;
	return version;
}

/* Evicts the oldest, but never the only live one: a deleted version cannot hide a later put. */
static void
trim_versions(Replay *replay)
{
	while (replay->list->count - replay->first > replay->rule->versions)
	{
		CellVersion *oldest = &replay->list->items[replay->first++];

		if (oldest->deleted_at != NOT_DELETED)
			continue;
		if (replay->live == 1)
			oldest[1] = oldest[0];
		else
			replay->live--;
	}
}

/* Returns how many versions it had to pass. */
static int
put_version(Replay *replay, CellVersion version)
{
	VersionList *list = replay->list;
	int at = list->count;
	int passed;

	while (at > replay->first && list->items[at - 1].ts > version.ts)
		at--;
	passed = list->count - at;
	if (at > replay->first && list->items[at - 1].ts == version.ts)
	{
		replay->live += list->items[at - 1].deleted_at != NOT_DELETED;
		list->items[at - 1] = version;
		return passed;
	}
	if (list->count == list->room)
		list->items = array_grow(list->items, &list->room, sizeof(CellVersion));
	memmove(&list->items[at + 1], &list->items[at], passed * sizeof(CellVersion));
	list->items[at] = version;
	list->count++;
	replay->live++;
	trim_versions(replay);
	return passed;
}

static inline CellVersion
version_of(const Edit *edits, int at)
{
	return (CellVersion){edits[at].ts, edits[at].seq, NOT_DELETED, edits[at].value, at};
}

static int
compare_versions(const void *left, const void *right)
{
	const CellVersion *a = left;
	const CellVersion *b = right;

	return a->ts != b->ts ? (a->ts > b->ts) - (a->ts < b->ts) : a->edit - b->edit;
}

/* Does what put_version() would for each edit, with one sort, so long as it evicts no deleted version. */
static void
put_versions(Replay *replay, const Edit *edits, int from, int end)
{
	VersionList *list = replay->list;
	int kept = 0;

	while (list->room < list->count + end - from)
		list->items = array_grow(list->items, &list->room, sizeof(CellVersion));
	for (int i = from; i < end; i++)
		list->items[list->count++] = version_of(edits, i);
	qsort(&list->items[replay->first], list->count - replay->first, sizeof(CellVersion), compare_versions);
	replay->live = 0;
	for (int i = replay->first; i < list->count; i++)
	{
		if (i + 1 < list->count && list->items[i + 1].ts == list->items[i].ts)
			continue;
		replay->live += list->items[i].deleted_at == NOT_DELETED;
		list->items[kept++] = list->items[i];
	}
	replay->first = 0;
	list->count = kept;
	trim_versions(replay);
}

/* Replays the puts from "from" on that come under one rule, and returns their end. */
static int
replay_puts(Replay *replay, const Edit *edits, int from, int nedits)
{
	int end = from;
	int64 moved = 0;

	while (end < nedits && edits[end].kind == EDIT_PUT && edits[end].seq <= replay->rule->until)
		end++;
	for (int i = from; i < end; i++)
	{
		int held = replay->list->count - replay->first;

		/* Many versions that come out of order would each move the others. */
		if (moved > (int64) MOVES_PER_SORTED_VERSION * (held + end - i) &&
			(replay->live == held || held + end - i <= replay->rule->versions))
		{
			put_versions(replay, edits, i, end);
			break;
		}
		moved += put_version(replay, version_of(edits, i));
	}
	return end;
}

/* The sum is a new version.  A counter that had expired starts again from zero. */
static void
add_version(Replay *replay, CellVersion version)
{
	const CellVersion *base = newest_live(replay);

	if (base != NULL && (replay->rule->min_versions > 0 ||
						 cell_age(base->ts, replay->event_time) >= rule_cutoff(replay->rule, version.seq)))
		version.value = value_of_int((int64) ((uint64) base->value.n + (uint64) version.value.n));
	if (base != NULL)
		version.ts = Max(version.ts, base->ts);
	put_version(replay, version);
}

static void
delete_versions(Replay *replay, int64 ts)
{
	VersionList *list = replay->list;

	if (replay->rule->keep_deleted == KEEP_DELETED_FALSE)
		replay->first = list->count = replay->live = 0;
	for (int i = list->count - 1; replay->live > 0; i--)
	{
		if (list->items[i].deleted_at == NOT_DELETED)
		{
			list->items[i].deleted_at = Min(ts, NOT_DELETED - 1);
			replay->live--;
		}
	}
}

static void
reverse_versions(VersionList *list)
{
	for (int low = 0, high = list->count - 1; low < high; low++, high--)
	{
		CellVersion swapped = list->items[low];

		list->items[low] = list->items[high];
		list->items[high] = swapped;
	}
}

/* Leaves the list as callers see it: from items[0], newest first. */
static void
settle_versions(Replay *replay)
{
	reverse_versions(replay->list);
	replay->list->count -= replay->first;
	replay->first = 0;
}

void
cell_expire(const Retention *rule, int64 now, int64 event_time, VersionList *versions)
{
	int64 cutoff = rule_cutoff(rule, now);
	int kept = 0;
	int live = 0;

	if (cutoff == PG_INT64_MIN)
		return;
	for (int i = 0; i < versions->count; i++)
	{
		const CellVersion *version = &versions->items[i];
		bool spared;

		if (version->deleted_at == NOT_DELETED)
			spared = live++ < rule->min_versions;
		else
			spared =
				i < rule->min_versions && (rule->keep_deleted != KEEP_DELETED_TTL || version->deleted_at >= cutoff);
		if (spared || cell_age(version->ts, event_time) >= cutoff)
			versions->items[kept++] = *version;
	}
	versions->count = kept;
}

/* What the old rules had killed stays dead; then the new ones apply. */
static void
change_rules(Replay *replay)
{
	VersionList *list = replay->list;
	int kept = 0;

	settle_versions(replay);
	cell_expire(replay->rule, replay->rule->until, replay->event_time, list);
	replay->rule++;
	replay->live = 0;
	for (int i = 0; i < list->count; i++)
	{
		bool live = list->items[i].deleted_at == NOT_DELETED;

		replay->live += live;
		if (live || replay->rule->keep_deleted != KEEP_DELETED_FALSE)
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
	reverse_versions(list);
	trim_versions(replay);
}

const Retention *
cell_replay(const Column *column, const Edit *edits, int nedits, int64 event_time, int64 until, VersionList *versions)
{
	Replay replay = {versions, 0, 0, cell_rule_at(column, nedits > 0 ? edits[0].seq : until), event_time};

	versions->count = 0;

	/* A passive cell follows the last write, whatever its timestamp. */
	for (int i = column->role == COLUMN_PASSIVE ? Max(nedits - 1, 0) : 0; i < nedits;)
	{
		while (replay.rule->until < edits[i].seq)
			change_rules(&replay);
		if (edits[i].kind == EDIT_PUT)
			i = replay_puts(&replay, edits, i, nedits);
		else if (edits[i].kind == EDIT_ADD)
			add_version(&replay, version_of(edits, i++));
		else
			delete_versions(&replay, edits[i++].ts);
	}
	while (replay.rule->until < until)
		change_rules(&replay);
	settle_versions(&replay);
	return replay.rule;
}

void
cell_resolve(const Column *column, const Edit *edits, int nedits, const CellClock *clock, VersionList *versions)
{
	const Retention *rule = cell_replay(column, edits, nedits, clock->event_time, PG_INT64_MAX, versions);
	int64 as_of = column->role == COLUMN_PASSIVE ? AS_OF_NEWEST : clock->as_of;
	int kept = 0;

	cell_expire(rule, clock->now, clock->event_time, versions);
	for (int i = 0; i < versions->count; i++)
	{
		const CellVersion *version = &versions->items[i];

		if (version->ts <= as_of &&
			(version->deleted_at == NOT_DELETED || version->deleted_at > as_of || clock->with_deleted))
			versions->items[kept++] = *version;
	}
	versions->count = kept;
}
