/*
 * keyreader_explain.c
 *		What EXPLAIN shows of a KeyReader.
 */
#include "postgres.h"

#include "fdw/keycond.h"
#include "fdw/keyreader_state.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

static const char *const operator_names[] = {
	[KEY_AND] = " AND ",
	[KEY_OR] = " OR ",
	[KEY_LT] = "<",
	[KEY_LE] = "<=",
	[KEY_EQ] = "=",
	[KEY_GE] = ">=",
	[KEY_GT] = ">",
	[KEY_STARTS_WITH] = "^@",
	[KEY_LIKE] = "LIKE",
	[KEY_REGEX] = "~",
	[KEY_IS_NULL] = "IS NULL",
	[KEY_NOT_NULL] = "IS NOT NULL",
};

static void
mark_range(const RegionMap *map, const KeyRange *range, bool *regions)
{
	int region = region_of(map, range->start);

	regions[region] = true;
	while (!range->single && region < map->nsplits && stops_after(range->stop, map->splits[region]))
		regions[++region] = true;
}

void
keyreader_mark_regions(KeyReader *reader, const KeySpan *span, bool *regions)
{
	SaltedRanges ranges = salted_ranges(reader->table->schema, span);
	RangeBuffer buffer = {0};
	KeyRange range;

	while (salted_ranges_next(&ranges, reader->table->schema, &buffer, &range))
		mark_range(&reader->view->manifest->regions, &range, regions);
	if (buffer.start.data != NULL)
	{
		pfree(buffer.start.data);
		pfree(buffer.stop.data);
	}
}

/* Whether the value comes from another plan node, or with *extern_too from the client. */
static bool
comes_later(Node *node, void *extern_too)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN || *(bool *) extern_too;
	return IsA(node, SubPlan) || expression_tree_walker(node, comes_later, extern_too);
}

char *
explain_value(Node *expr)
{
	bool extern_too = false;

	/* Naming such a value would take the plan's ancestors, which a wrapper is not given. */
	return comes_later(expr, &extern_too) ? "?" : deparse_expression(expr, NIL, false, false);
}

static const char *
part_name(const KeyReader *reader, int part)
{
	const WideTable *table = reader->table;
	const char *name = get_attname(table->relid, table->keys[part].attnum, true);

	return name != NULL ? quote_identifier(name) : "?";
}

static void
describe_program(const KeyReader *reader, int *at, StringInfo out)
{
	KeyOp op = list_nth_int(reader->program, *at);
	bool nested = *at > 0;
	int count;

	if (op != KEY_AND && op != KEY_OR)
	{
		KeyCond cond = keycond_read(reader->program, at);

		appendStringInfo(out, "%s %s", part_name(reader, cond.part), operator_names[op]);
		if (cond.value >= 0)
			appendStringInfo(out, cond.any ? " ANY (%s)" : " %s", explain_value(list_nth(reader->exprs, cond.value)));
		return;
	}
	check_stack_depth();
	count = list_nth_int(reader->program, *at + 1);
	*at += 2;
	appendStringInfoString(out, nested ? "(" : "");
	for (int i = 0; i < count; i++)
	{
		appendStringInfoString(out, i > 0 ? operator_names[op] : "");
		describe_program(reader, at, out);
	}
	appendStringInfoString(out, nested ? ")" : "");
}

/* The first part, from "part" on, whose values a walk would have to look up; or -1. */
static int
skipped_part(const KeySet *set, int part)
{
	const KeySet *searched = NULL;

	for (int i = 0; set != NULL && i < set->count; i++)
	{
		const KeyInterval *interval = &set->items[i];
		int found;

		if (interval->next == NULL)
			continue;
		if (!interval->range.single)
			return part;
		found = interval->next != searched ? skipped_part(interval->next, part + 1) : -1;
		if (found >= 0)
			return found;
		searched = interval->next;
	}
	return -1;
}

static int64
walk_without_reading(KeyReader *reader, const KeySet *set, bool *regions)
{
	KeyWalk *walk = keywalk_create(reader->table->schema, false, NULL, NULL);
	const KeySpan *span;
	int64 spans = 0;

	keywalk_start(walk, set);
	for (; (span = keywalk_next(walk)) != NULL; spans++)
		keyreader_mark_regions(reader, span, regions);
	return spans;
}

static void
explain_ranges(const KeyReader *reader, int64 spans, ExplainState *es)
{
	StringInfoData text;
	int at = 0;

	if (reader->program == NIL)
	{
		ExplainPropertyText("Rowkey Ranges", "all", es);
		return;
	}
	initStringInfo(&text);
	if (spans >= 0)
		appendStringInfo(&text, "%lld (", (long long) spans);
	else
		appendStringInfoString(&text, "? (");
	describe_program(reader, &at, &text);
	appendStringInfoChar(&text, ')');
	ExplainPropertyText("Rowkey Ranges", text.data, es);
}

static void
explain_regions(const bool *regions, int total, ExplainState *es)
{
	int met = 0;

	for (int i = 0; regions != NULL && i < total; i++)
		met += regions[i];
	ExplainPropertyText("Regions", regions != NULL ? psprintf("%d of %d", met, total) : psprintf("? of %d", total), es);
}

void
keyreader_explain(KeyReader *reader, ExplainState *es)
{
	ParamListInfo params = reader->parent->state->es_param_list_info;
	bool extern_too = params == NULL || params->numParams == 0;
	int nregions = keyreader_view(reader)->manifest->regions.nsplits + 1;
	const KeySet *set = reader->set;
	bool *regions = reader->regions;
	int64 spans = regions != NULL ? reader->spans : -1;
	bool runs = !es->analyze || reader->parent->instrument == NULL || reader->parent->instrument->nloops > 0;
	int skipped;

	/* A scan that never ran may hold a value that cannot be computed. */
	if (!comes_later((Node *) reader->exprs, &extern_too) && runs)
	{
		set = reader->starts > 0 ? set : keyreader_evaluate(reader);
		regions = palloc0(sizeof(bool) * nregions);
		spans = walk_without_reading(reader, set, regions);
	}
	explain_ranges(reader, spans, es);
	skipped = skipped_part(set, 0);
	if (skipped >= 0)
		ExplainPropertyText("Skip Scan", part_name(reader, skipped), es);
	explain_regions(regions, nregions, es);
}

void
keyreader_explain_parts(const KeyReader *reader, const char *label, int nparts, ExplainState *es)
{
	List *names = NIL;

	for (int part = 0; part < nparts; part++)
		names = lappend(names, pstrdup(part_name(reader, part)));
	ExplainPropertyList(label, names, es);
}

void
keyreader_explain_counters(KeyReader *reader, const ReadCounters *more, ExplainState *es)
{
	ReadCounters total = reader->counters;

	if (!es->analyze)
		return;
	if (reader->buckets != NULL)
		buckets_count(reader->buckets, &total);
	if (more != NULL)
		counters_add(&total, more);
	ExplainPropertyInteger("Blocks Read", NULL, total.blocks_read, es);
	ExplainPropertyInteger("Bloom Skips", NULL, total.bloom_skips, es);
	ExplainPropertyInteger("Rows Examined", NULL, total.rows_examined, es);
}
