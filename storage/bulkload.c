/*
 * bulkload.c
 *		Groups sorted records by key and writes them as one run of StoreFiles.
 */
#include "postgres.h"

#include "storage/bulkload.h"
#include "storage/logwriter.h"
#include "storage/rowoutput.h"
#include "storage/upkeep.h"

/* A key's records are folded into one whenever they have grown to this size, or to twice the last fold's. */
#define FOLD_BYTES (1024 * 1024)

typedef struct Load
{
	int64 stamp;
	Unseen unseen;
	RowOutput output;
	RowMerge *row;

	/* The records of a key that has several, each after its length. */
	StringInfoData group;
	int fold_at;
	StringInfoData folded;
} Load;

/* Returns the key. */
static Bytes
gather_group(Load *load)
{
	RecordList *records = &load->row->records;
	ByteReader in = reader_of(bytes_of(load->group.data, load->group.len));

	rowmerge_clear(load->row);
	while (reader_left(&in) > 0)
		records_append(records, get_bytes(&in), load->stamp);
	for (int low = 0, high = records->count - 1; low < high; low++, high--)
	{
		StampedRecord older = records->items[low];

		records->items[low] = records->items[high];
		records->items[high] = older;
	}
	return record_key(records->items[0].record);
}

static void
add_to_group(Load *load, Bytes record)
{
	put_bytes(&load->group, record);
	if (load->group.len < load->fold_at)
		return;
	rowoutput_fold(&load->output, load->row, gather_group(load), &load->unseen, &load->folded);
	load->group.len = 0;
	put_bytes(&load->group, bytes_of(load->folded.data, load->folded.len));
	load->fold_at = (int) Min(Max(FOLD_BYTES, 2 * (int64) load->group.len), PG_INT32_MAX);
}

/* "record" is the key's last. */
static void
write_key(Load *load, Bytes key, Bytes record)
{
	if (load->group.len == 0 && filewriter_add_plain_record(load->output.writer, record, load->stamp))
		return;
	put_bytes(&load->group, record);
	gather_group(load);
	rowoutput_write(&load->output, load->row, key, &load->unseen);
	load->group.len = 0;
	load->fold_at = FOLD_BYTES;
}

static void
write_records(Load *load, RecordSort *sort, const SpillWatcher *watcher)
{
	Bytes record;
	Bytes next;

	for (bool more = recordsort_next(sort, &next); more;)
	{
		Bytes key = record_key(next);

		record = next;
		more = recordsort_next(sort, &next);
		if (more && bytes_equal(key, record_key(next)))
		{
			add_to_group(load, record);
			continue;
		}
		if (watcher->key != NULL)
			watcher->key(watcher->arg, key);
		write_key(load, key, record);
	}
}

/* The stamp is that of a note, which tells compactions that these writes may yet commit. */
void
bulkload_write(Store *store, RecordSort *sort, const SpillWatcher *watcher, CommandId cid)
{
	View *view = view_open_latest(store);
	Load load = {.stamp = hlog_append_note(store, BATCH_FILES_NOTE, 0, cid),
				 .unseen = {.horizon = PG_INT64_MIN, .keep_row_deletes = true},
				 .row = rowmerge_create(store, view->schema, 0),
				 .fold_at = FOLD_BYTES};
	ManifestChange change = {0};
	ListCell *cell;

	initStringInfo(&load.group);
	initStringInfo(&load.folded);
	rowoutput_begin(&load.output, store, &view->manifest->regions, BEFORE_ALL_EXPIRY, cid);
	write_records(&load, sort, watcher);
	change.added = filewriter_finish(load.output.writer);
	manifest_change(store, &change, view->snapshot, cid);
	foreach(cell, change.added)
	{
		const FileInfo *file = lfirst(cell);

		upkeep_count_writes(store, file->first_key, file->rows);
	}
	if (change.added != NIL)
		logwriter_note_run(store, ((const FileInfo *) linitial(change.added))->run);
	view_close(view);
	upkeep_note_write(store, true);
}
