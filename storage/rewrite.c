/*
 * rewrite.c
 *		Flush and compaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/outside.h"
#include "storage/rewrite.h"
#include "storage/rowoutput.h"
#include "storage/upkeep.h"
#include "utils/memutils.h"

#define PROGRESS_ROWS 1024

/* What one rewrite reads: files or a MemStore. */
typedef struct Input
{
	List *files;
	const MemView *memory;
	int64 horizon;
	int64 now;
} Input;

/* The HLog rows that a flush replaces. */
typedef struct Replaced
{
	int64 bytes;
	int notes;
	int others;
	uint64 checksum; /* what the notes add up to */
	int64 first_kept;
} Replaced;

/* A lock on the relation would hold up autovacuum, and be held up by it. */
bool
rewrite_lock(Store *store, RewriteLock lock, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store->relid, 1 + lock);
	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

static void
write_rows(Merge *merge, RowOutput *output, Outside *outside)
{
	RowMerge *row = rowmerge_create(merge->view->store, merge->view->schema, merge->nsources);
	int64 rows = 0;
	StringInfoData key;

	initStringInfo(&key);
	merge_seek(merge, &(KeyRange){bytes_of("", 0), bytes_of("", 0), false});
	while (merge_step(merge))
	{
		for (int at = merge->first; at < merge->first + Max(merge->count, 1); at++)
		{
			Bytes row_key = merge->key;

			if (merge->count > 0)
			{
				filecursor_key(merge->met[0]->cursor, at, &key);
				row_key = bytes_of(key.data, key.len);
			}
			rowmerge_load(row, merge, at, false);
			rowoutput_write(output, row, row_key, outside_row(outside, row_key));
			rows += Max(row->nparts, 1);
		}
		if (rows >= PROGRESS_ROWS)
		{
			upkeep_progress(rows);
			rows = 0;
		}
	}
	upkeep_progress(rows);
}

/* Returns the new files, which are not listed yet. */
static List *
write_files(View *view, const Input *input, const RegionMap *regions, RewriteResult *result)
{
	const MemView *const memories[MERGE_MEMSTORES] = {input->memory, NULL};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol rewrite", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	const FileInfo **files;
	int nlayers;
	Layer *layers;
	RowOutput output;
	Merge merge;
	List *written;
	ListCell *cell;

	rowoutput_begin(&output, view->store, regions, input->now, GetCurrentCommandId(true));
	caller = MemoryContextSwitchTo(context);
	files = palloc(sizeof(FileInfo *) * list_length(input->files));
	foreach(cell, input->files)
		files[foreach_current_index(cell)] = lfirst(cell);
	nlayers = files_to_layers(files, list_length(input->files), &layers);
	merge_begin(&merge, view, layers, nlayers, memories, false);
	write_rows(&merge, &output, outside_begin(view, input->files, input->memory, input->horizon));
	MemoryContextSwitchTo(caller);
	written = filewriter_finish(output.writer);
	MemoryContextDelete(context);

	foreach(cell, written)
		result->bytes_out += ((const FileInfo *) lfirst(cell))->bytes;
	result->files_out += list_length(written);
	if (written != NIL)
		result->run = ((const FileInfo *) llast(written))->run;
	return written;
}

static void
replace_files(View *view, const Input *input, const RegionMap *regions, RewriteResult *result)
{
	ManifestChange change = {.removed = input->files};
	ListCell *cell;

	*result = (RewriteResult){0};
	foreach(cell, input->files)
		result->bytes_in += ((const FileInfo *) lfirst(cell))->bytes;
	change.added = write_files(view, input, regions, result);
	manifest_change(view->store, &change, view->snapshot, GetCurrentCommandId(true));
}

void
rewrite_files(View *view, List *files, const RegionMap *regions, RewriteResult *result)
{
	replace_files(view, &(Input){files, NULL, outside_horizon(view), view->now}, regions, result);
}

/* The transaction's own snapshot may show older cells beneath them than the view does. */
void
rewrite_own_files(View *view, List *files, RewriteResult *result)
{
	replace_files(view, &(Input){files, NULL, PG_INT64_MIN, BEFORE_ALL_EXPIRY}, &view->manifest->regions, result);
}

/* A transaction's private batches, and the notes that announce them, are its own flush's to replace. */
static bool
is_replaced(const MemView *memory, ShadowScan *scan, const ShadowRow *row, Replaced *replaced)
{
	bool maybe_deleted;
	MemBatch writer;
	LogBatch batch;

	if (!hlog_peek(row, &batch))
		store_corrupt(memory->store, SHADOW_HLOG, row->id, "The batch is malformed.");
	if ((batch.kind == BATCH_PRIVATE_RECORDS) != memory->memstore.header->epoch.own_batches)
		return false;
	if (batch.kind == BATCH_OWN_FLUSH_NOTE)
	{
		membatch_describe(&writer, scan, row, memory->snapshot, &maybe_deleted);
		if (writer.state == WRITER_UNKNOWN)
		{
			replaced->first_kept = Min(replaced->first_kept, row->id);
			return false;
		}
	}
	*(batch_is_note(batch.kind) ? &replaced->notes : &replaced->others) += 1;
	replaced->checksum += batch.checksum_change;
	return true;
}

/* Counts the MemStore's visible batches; with "remove", deletes them. */
static Replaced
replace_batches(const MemView *memory, bool remove)
{
	Replaced replaced = {.first_kept = PG_INT64_MAX};
	bool wanted = false;
	Shadow log;
	ShadowScan scan;
	ShadowRow row;

	shadow_open(&log, memory->store, SHADOW_HLOG, remove ? RowExclusiveLock : AccessShareLock);
	shadow_scan_begin(&scan, &log, memory->snapshot, memory->memstore.header->epoch.first_id, memory->last_id, 0,
					  ForwardScanDirection);
	while ((remove || replaced.others == 0) && shadow_scan_next(&scan, &row))
	{
		if (row.part == 0)
			wanted = is_replaced(memory, &scan, &row, &replaced);
		if (!wanted || !remove)
			continue;
		replaced.bytes += (int64) row.data.len;
		shadow_delete_row(&log, &row.tid, GetCurrentCommandId(true));
	}
	shadow_scan_end(&scan);
	shadow_close(&log);
	return replaced;
}

/* Returns what the flush's note has to add to the checksum. */
static uint64
flush_memstore(View *view, const Input *input, RewriteResult *result, int64 *first_kept)
{
	ManifestChange change = {.added = write_files(view, input, &view->manifest->regions, result)};
	Replaced replaced = replace_batches(input->memory, true);

	result->bytes_in += replaced.bytes;
	*first_kept = replaced.first_kept;
	return replaced.checksum + manifest_write(view->store, &change, view->snapshot, GetCurrentCommandId(true));
}

/* Others cannot see these rows, so it is not known what they have put beneath them: no delete is dropped. */
static bool
flush_own(View *view, RewriteResult *result)
{
	Input input = {NIL, &view->log.own, PG_INT64_MIN, BEFORE_ALL_EXPIRY};
	int64 first_kept;
	uint64 checksum;

	if (view->log.own_note == 0 || replace_batches(input.memory, false).others == 0)
		return false;
	checksum = flush_memstore(view, &input, result, &first_kept);
	hlog_append_note(view->store, BATCH_OWN_FLUSH_NOTE, checksum, GetCurrentCommandId(true));
	return true;
}

bool
rewrite_flush_own(View *view, RewriteResult *result)
{
	*result = (RewriteResult){0};
	return flush_own(view, result);
}

static bool
flush_common(View *view, RewriteResult *result)
{
	const MemView *common = &view->log.common;
	Input input = {NIL, common, outside_horizon(view), view->now};
	Replaced visible = replace_batches(common, false);
	int64 first_kept;
	uint64 checksum;

	/* Records that aborted leave the MemStore only with a new epoch. */
	if (visible.others == 0 && visible.notes <= 1 &&
		(common->memstore.header->keys == 0 || input.horizon <= common->last_id))
		return false;
	checksum = flush_memstore(view, &input, result, &first_kept);
	hlog_append_flush_note(view->store, checksum, Min(Min(input.horizon, common->last_id + 1), first_kept),
						   GetCurrentCommandId(true));
	return true;
}

bool
rewrite_flush(View *view, RewriteResult *result)
{
	bool flushed;

	*result = (RewriteResult){0};
	store_note_flush(view->store, pg_atomic_read_u64(&view->store->shared->logged_bytes));
	flushed = flush_common(view, result);
	return flush_own(view, result) || flushed;
}
