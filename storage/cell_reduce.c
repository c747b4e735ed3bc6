/*
 * cell_reduce.c
 *		Which of a cell's edits a flush or compaction may drop or fold.
 *
 * Where every other write is newer than the edits at hand, only what makes the
 * surviving versions is kept.  Otherwise the edits are cut into stretches that
 * no other committed write falls into, and each is reduced by itself.
 *
 * An uncommitted write may fall into a stretch, but only a put among puts or an
 * add among adds, and these commute: a delete, or a put to a counter, holds the
 * row's exclusive lock, so no later write can have committed before it.
 */
#include "postgres.h"

#include "storage/cell_rules.h"

static inline bool
is_delete(const Edit *edit)
{
	return edit->kind == EDIT_DELETE || edit->kind == EDIT_ROW_DELETE;
}

static int
compare_by_edit(const void *a, const void *b)
{
	return ((const CellVersion *) a)->edit - ((const CellVersion *) b)->edit;
}

/*
 * Copies to "to", which is at or before "edits", a put for each version, and the
 * deletes that marked any of them.  Returns the number.
 */
static int
keep_versions(const Edit *edits, int nedits, VersionList *versions, Edit *to)
{
	int kept = 0;
	int next = 0;
	bool needs_delete = false;

	if (versions->count > 1)
		qsort(versions->items, versions->count, sizeof(CellVersion), compare_by_edit);
	for (int i = 0; i < nedits; i++)
	{
		if (next < versions->count && versions->items[next].edit == i)
		{
			const CellVersion *version = &versions->items[next++];

			to[kept++] = (Edit){version->seq, version->ts, version->value, EDIT_PUT};
			needs_delete |= version->deleted_at != NOT_DELETED;
		}
		else if (needs_delete && is_delete(&edits[i]))
		{
			to[kept] = edits[i];
			to[kept++].kind = EDIT_DELETE;
			needs_delete = false;
		}
	}
	return kept;
}

static void
reduce_whole_history(const Column *column, EditList *edits, const CellClock *clock, int64 horizon,
					 VersionList *versions)
{
	const Retention *rule = cell_replay(column, edits->items, edits->count, clock->event_time, horizon, versions);

	/* An add that is yet to be seen builds on whatever was live at its stamp. */
	int64 now = column->role == COLUMN_COUNTER ? Min(clock->now, horizon) : clock->now;

	/* Here an expired, deleted version still takes a place from one that min_versions would spare. */
	bool expired_count = rule->min_versions > 0 && rule->keep_deleted != KEEP_DELETED_FALSE;

	if (rule->until == PG_INT64_MAX && !expired_count)
		cell_expire(rule, now, clock->event_time, versions);
	edits->count = keep_versions(edits->items, edits->count, versions, edits->items);
}

/* Whether something that is not in the list happened between two of its edits. */
static bool
interrupted(const Column *column, const Unseen *unseen, int64 before, int64 after)
{
	if (before == after)
		return false;
	for (int i = 0; i < unseen->nranges; i++)
		if (unseen->ranges[i].low <= after && unseen->ranges[i].high >= before)
			return true;
	return cell_rule_at(column, before)->until < after;
}

/* How many of the first adds make versions that later ones of the stretch push out. */
static int
count_outdated_adds(const Edit *adds, int nadds, int versions)
{
	int64 newest = PG_INT64_MIN;
	int distinct = 0;
	int outdated = 0;

	if (versions == 1)
		return nadds;
	for (int i = 0; i < nadds; i++)
	{
		distinct += adds[i].ts > newest;
		newest = Max(newest, adds[i].ts);
	}
	for (newest = PG_INT64_MIN; outdated < nadds; outdated++)
	{
		distinct -= adds[outdated].ts > newest;
		newest = Max(newest, adds[outdated].ts);
		if (distinct < versions)
			break;
	}
	return outdated;
}

/* A sum keeps the stamp of its first add, which decides whether the counter beneath had expired. */
static int
fold_adds(const Column *column, const Edit *adds, int nadds, int64 event_time, Edit *to)
{
	const Retention *rule = cell_rule_at(column, adds[0].seq);
	int outdated = count_outdated_adds(adds, nadds, rule->versions);
	int64 last_seq = adds[0].seq;
	int kept = 1;

	to[0] = adds[0];
	for (int i = 1; i < nadds; i++)
	{
		Edit add = adds[i];
		Edit *sum = &to[kept - 1];
		bool unseen_version = i < outdated || (add.seq == last_seq && add.ts <= sum->ts);
		bool still_live = rule->min_versions > 0 || cell_age(sum->ts, event_time) >= rule_cutoff(rule, add.seq);

		last_seq = add.seq;
		if (unseen_version && still_live)
		{
			sum->ts = Max(sum->ts, add.ts);
			sum->value.n = (int64) ((uint64) sum->value.n + (uint64) add.value.n);
		}
		else
			to[kept++] = add;
	}
	return kept;
}

/* Reduces a stretch of edits of one kind into "to". */
static int
reduce_stretch(const Column *column, const Edit *edits, int nedits, const CellClock *clock, VersionList *versions,
			   Edit *to)
{
	if (edits[0].kind == EDIT_ADD)
		return fold_adds(column, edits, nedits, clock->event_time, to);
	if (edits[0].kind != EDIT_PUT || cell_keeps_deleted(column))
	{
		memmove(to, edits, nedits * sizeof(Edit));
		return nedits;
	}
	cell_replay(column, edits, nedits, clock->event_time, edits[nedits - 1].seq, versions);
	if (column->role != COLUMN_COUNTER && cell_dead_before(column, clock->now) != PG_INT64_MIN)
		cell_expire(cell_rule_at(column, PG_INT64_MAX), clock->now, clock->event_time, versions);
	return keep_versions(edits, nedits, versions, to);
}

/* Drops what the last delete hides, and that too if nothing lies beneath it. */
static void
drop_deleted(const Column *column, EditList *edits, const Unseen *unseen)
{
	bool keep_deletes = column->role == COLUMN_MARKER && unseen->keep_row_deletes;
	int last = edits->count - 1;
	int kept = 0;

	while (last >= 0 && !is_delete(&edits->items[last]))
		last--;
	for (int i = 0; i < edits->count; i++)
	{
		const Edit *edit = &edits->items[i];

		if (i > last || (is_delete(edit) && edit->seq >= unseen->horizon && (i == last || keep_deletes)))
			edits->items[kept++] = *edit;
	}
	edits->count = kept;
}

static void
reduce_partial_history(const Column *column, EditList *edits, const CellClock *clock, const Unseen *unseen,
					   VersionList *versions)
{
	Edit *items = edits->items;
	int kept = 0;

	if (!cell_keeps_deleted(column))
		drop_deleted(column, edits, unseen);
	for (int start = 0, end; start < edits->count; start = end)
	{
		for (end = start + 1; end < edits->count && items[end].kind == items[start].kind; end++)
			if (interrupted(column, unseen, items[end - 1].seq, items[end].seq))
				break;
		kept += reduce_stretch(column, &items[start], end - start, clock, versions, &items[kept]);
	}
	edits->count = kept;

	/* The marker gives up its deletes below the horizon, so the cell needs its own. */
	for (int i = 0; i < kept; i++)
		if (items[i].kind == EDIT_ROW_DELETE && items[i].seq < unseen->horizon)
			items[i].kind = EDIT_DELETE;
}

void
cell_reduce(const Column *column, EditList *edits, const CellClock *clock, const Unseen *unseen, VersionList *scratch)
{
	const Edit *last;

	if (edits->count == 0)
		return;
	if (column->dropped)
		for (int i = 0; i < edits->count; i++)
			edits->items[i].value = value_of_int(0);

	last = &edits->items[edits->count - 1];
	if (edits->count == 1 && last->kind == EDIT_PUT && column->nrules == 1 &&
		cell_age(last->ts, clock->event_time) >= rule_cutoff(column->rules, clock->now))
		return;
	if (last->seq < unseen->horizon)
		reduce_whole_history(column, edits, clock, unseen->horizon, scratch);
	else
		reduce_partial_history(column, edits, clock, unseen, scratch);
}
