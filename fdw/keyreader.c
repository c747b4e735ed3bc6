/*
 * keyreader.c
 *		The batches of exactly those rows whose keys meet a KeyQuals program.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fdw/keycond.h"
#include "fdw/keyreader_state.h"
#include "storage/settings.h"
#include "utils/memutils.h"

KeyReader *
keyreader_begin(const WideTable *table, PlanState *parent, List *program, List *exprs, KeyOrder order)
{
	KeyReader *reader = palloc0(sizeof(KeyReader));
	ListCell *cell;

	reader->table = table;
	reader->parent = parent;
	reader->program = program;
	reader->exprs = exprs;
	reader->order = order;
	reader->as_of = widecol_settings.as_of;
	reader->context = CurrentMemoryContext;
	reader->states = (ExprState **) palloc0(sizeof(ExprState *) * list_length(exprs));
	reader->values = palloc(sizeof(NullableDatum) * list_length(exprs));
	foreach(cell, exprs)
	{
		Const *constant = lfirst(cell);

		if (IsA(constant, Const))
			reader->values[foreach_current_index(cell)] = (NullableDatum){constant->constvalue, constant->constisnull};
		else
			reader->states[foreach_current_index(cell)] = ExecInitExpr(lfirst(cell), parent);
	}
	return reader;
}

void
keyreader_end(KeyReader *reader)
{
	if (reader->buckets != NULL)
		buckets_end(reader->buckets);
	if (reader->view != NULL)
		view_close(reader->view);
	reader->buckets = NULL;
	reader->view = NULL;
}

void
keyreader_rescan(KeyReader *reader)
{
	reader->started = false;
	reader->in_span = false;
}

View *
keyreader_view(KeyReader *reader)
{
	if (reader->view == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->context);

		reader->view = view_open(reader->table->store, reader->parent->state->es_snapshot);
		reader->view->as_of = reader->as_of;
		MemoryContextSwitchTo(caller);
	}
	return reader->view;
}

ReadCounters *
keyreader_counters(KeyReader *reader)
{
	return &reader->counters;
}

const KeySet *
keyreader_evaluate(KeyReader *reader)
{
	for (int i = 0; i < list_length(reader->exprs); i++)
		if (reader->states[i] != NULL)
			reader->values[i].value =
				ExecEvalExpr(reader->states[i], reader->parent->ps_ExprContext, &reader->values[i].isnull);
	return keycond_run(reader->table, reader->program, reader->values);
}

static bool
probe_span(const KeySpan *span, Bytes *key, void *arg)
{
	KeyReader *reader = arg;
	Scanner *scanner;
	const Batch *batch;

	buckets_seek(reader->buckets, span, true);
	batch = buckets_next(reader->buckets, &scanner);
	if (batch == NULL)
		return false;
	*key = scanner_key(scanner, reader->order == KEY_ORDER_REVERSE ? batch->first + batch->count - 1 : batch->first);
	return true;
}

static void
open_store(KeyReader *reader)
{
	bool reverse = reader->order == KEY_ORDER_REVERSE;
	View *view = keyreader_view(reader);

	reader->buckets = buckets_begin(view, reverse);
	reader->walk = keywalk_create(view->schema, reverse, probe_span, reader);
	if (reader->parent->instrument != NULL)
		reader->regions = palloc0(sizeof(bool) * (view->manifest->regions.nsplits + 1));
}

/* With too many ranges, the walk looks up which values exist, and each lookup would ask every bucket. */
static bool
goes_by_bucket(const KeyReader *reader)
{
	return reader->table->schema->salt_buckets > 0 && reader->order == KEY_ORDER_ANY &&
		   keyset_count_ranges(reader->set, MAX_KEY_RANGES) > MAX_KEY_RANGES;
}

static bool
next_share(KeyReader *reader, KeyRange *share)
{
	int bucket = reader->table->schema->salt_buckets - reader->buckets_left;
	char *edges = reader->bucket_edges;

	if (reader->buckets_left == 0)
		return reader->shared != NULL && keyreader_claim(reader, share);
	reader->buckets_left--;
	edges[0] = (char) bucket;
	edges[1] = (char) (bucket + 1);
	*share = (KeyRange){bytes_of(edges, 1), bytes_of(edges + 1, reader->buckets_left > 0), false};
	return true;
}

/* Most scans start once, and are spared a memory context. */
static void
start(KeyReader *reader)
{
	static const KeySet no_key;

	if (reader->starts++ == 0)
		open_store(reader);
	else if (reader->set_context == NULL)
		reader->set_context = AllocSetContextCreate(reader->context, "widecol key ranges", ALLOCSET_DEFAULT_SIZES);
	else
		MemoryContextReset(reader->set_context);

	MemoryContextSwitchTo(reader->set_context != NULL ? reader->set_context : reader->context);
	reader->set = keyreader_evaluate(reader);
	MemoryContextSwitchTo(reader->context);

	/* A scan that goes by shares has nothing to walk until it has one. */
	reader->buckets_left = reader->shared == NULL && goes_by_bucket(reader) ? reader->table->schema->salt_buckets : 0;
	buckets_clip(reader->buckets, (KeyRange){0});
	keywalk_start(reader->walk, reader->shared == NULL && reader->buckets_left == 0 ? reader->set : &no_key);
	reader->started = true;
}

static void
enter_span(KeyReader *reader, const KeySpan *span)
{
	reader->in_span = span != NULL;
	if (span != NULL)
		buckets_seek(reader->buckets, span, reader->order != KEY_ORDER_ANY);
}

static bool
next_span(KeyReader *reader)
{
	const KeySpan *span;
	KeyRange share;

	while ((span = keywalk_next(reader->walk)) == NULL)
	{
		if (!next_share(reader, &share))
			return false;
		buckets_clip(reader->buckets, share);
		keywalk_start(reader->walk, reader->set);
	}
	reader->spans++;
	if (reader->regions != NULL)
		keyreader_mark_regions(reader, span, reader->regions);
	enter_span(reader, span);
	return true;
}

const Batch *
keyreader_next(KeyReader *reader, Scanner **scanner)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	const Batch *batch = NULL;

	if (!reader->started)
		start(reader);
	while (batch == NULL && (reader->in_span || next_span(reader)))
	{
		batch = buckets_next(reader->buckets, &reader->scanner);
		reader->in_span = batch != NULL;
	}
	*scanner = reader->scanner;
	MemoryContextSwitchTo(caller);
	return batch;
}

void
keyreader_skip_prefix(KeyReader *reader, int row, int nparts)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	enter_span(reader, keywalk_skip(reader->walk, scanner_key(reader->scanner, row), nparts));
	MemoryContextSwitchTo(caller);
}
