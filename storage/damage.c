/*
 * damage.c
 *		Finds the damage in a store's three shadow tables, and saves the rest.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/chunks.h"
#include "storage/damage.h"
#include "storage/hlog.h"
#include "storage/jobstate.h"
#include "storage/manifest.h"
#include "storage/record.h"
#include "storage/rowkey.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

/* What the file list and the chunks hold under one id. */
typedef struct Holding
{
	int64 id;
	bool listed;	 /* it has rows in the file list ... */
	bool sound;		 /* ... which can be read ... */
	FileInfo *entry; /* ... as this, unless they are the region map */

	int ntables; /* as the chunks have them */
	TableInfo *tables;
	bool irregular; /* some part is missing, short or out of range */
} Holding;

/* One pass over one shadow table. */
typedef struct Pass
{
	Survey *survey;
	HTAB *holdings;
	ShadowKind kind;

	/* The id whose rows are being read. */
	int64 id;
	BlobReader blob;
	BlobState state;
	uint64 checksum_change;
	MemoryContext blob_context;

	int64 first_sound_id; /* in the HLog */
} Pass;

Fault *
survey_add_fault(Survey *survey, ShadowKind kind, int64 id, int64 rows_lost, const char *detail)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);
	Fault *fault = palloc(sizeof(Fault));

	*fault = (Fault){.kind = kind, .id = id, .detail = detail, .rows_lost = rows_lost};
	survey->faults = lappend(survey->faults, fault);
	MemoryContextSwitchTo(caller);
	return fault;
}

static void
doom(Survey *survey, ShadowKind kind, int64 id)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);
	int64 *kept = palloc(sizeof(int64));

	*kept = id;
	survey->doomed_ids[kind] = lappend(survey->doomed_ids[kind], kept);
	MemoryContextSwitchTo(caller);
}

typedef struct Attempt
{
	MemoryContext context;
	void (*work)(void *);
	void *arg;
} Attempt;

static void
run_attempt(void *arg)
{
	const Attempt *attempt = arg;

	MemoryContextSwitchTo(attempt->context);
	attempt->work(attempt->arg);
}

const char *
survey_attempt(Survey *survey, void (*work)(void *), void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);
	Attempt attempt = {AllocSetContextCreate(caller, "widecol survey", ALLOCSET_DEFAULT_SIZES), work, arg};
	ErrorData *error = try_in_subtransaction(run_attempt, &attempt, true);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(attempt.context);
	if (error == NULL)
		return NULL;
	if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED && error->sqlerrcode != ERRCODE_INDEX_CORRUPTED)
		ReThrowError(error);
	return error->detail != NULL ? error->detail : error->message;
}

bool
survey_accepts_edit(const Survey *survey, int slot, Bytes qualifier, const Edit *edit)
{
	const Column *column = &survey->store->schema->columns[slot];

	if (edit->kind == EDIT_DELETE || column->dropped || column->role == COLUMN_MARKER)
		return true;
	return survey->check_value(slot, qualifier, edit->value, survey->check_arg);
}

bool
survey_accepts_key(const Survey *survey, Bytes key)
{
	const Schema *schema = survey->store->schema;
	Value *parts = palloc(sizeof(Value) * schema->nkeys);
	bool *nulls = palloc(sizeof(bool) * schema->nkeys);

	if (rowkey_decode(schema, key, parts, nulls, palloc(key.len)) != schema->nkeys)
		return false;
	for (int slot = 0; slot < schema->nkeys; slot++)
	{
		if (!nulls[slot] && !survey->check_value(slot, bytes_of("", 0), parts[slot], survey->check_arg))
			return false;
	}
	return schema->salt_buckets == 0 || (uint8) key.data[0] == rowkey_salt(schema, parts, nulls);
}

static bool
record_is_sound(const Survey *survey, Bytes record)
{
	RecordReader reader;
	RecordEdit found;

	record_open(&reader, record, 0);
	while (record_next(&reader, &found))
	{
		int slot = record_slot(survey->store->schema, &found);

		if (slot < 0 || !survey_accepts_edit(survey, slot, found.qualifier, &found.edit))
			return false;
	}
	return !reader.in.failed && survey_accepts_key(survey, reader.key);
}

static bool
batch_is_sound(Pass *pass, Bytes payload)
{
	LogBatch batch;
	ByteReader in;

	if (!hlog_decode(payload, &batch))
		return false;
	pass->checksum_change = batch.checksum_change;
	if (batch.kind == BATCH_FLUSH_NOTE)
		return batch.first_live > 0 && batch.first_live <= Min(pass->id, pass->first_sound_id);
	if (batch.kind != BATCH_RECORDS && batch.kind != BATCH_PRIVATE_RECORDS)
		return true;
	for (in = reader_of(batch.body); reader_left(&in) > 0; MemoryContextReset(pass->blob_context))
	{
		CHECK_FOR_INTERRUPTS();
		if (!record_is_sound(pass->survey, get_bytes(&in)))
			return false;
	}
	return true;
}

static Holding *
holding_of(const Pass *pass, int64 id)
{
	bool found;
	Holding *holding = hash_search(pass->holdings, &id, HASH_ENTER, &found);

	if (!found)
		*holding = (Holding){.id = id};
	return holding;
}

static bool
payload_is_sound(Pass *pass, Bytes payload)
{
	MemoryContext caller =
		MemoryContextSwitchTo(pass->kind == SHADOW_HLOG ? pass->blob_context : pass->survey->context);
	RegionMap regions;
	bool sound = pass->kind == SHADOW_HLOG
					 ? batch_is_sound(pass, payload)
					 : manifest_decode_entry(pass->id, payload, &holding_of(pass, pass->id)->entry, &regions);

	MemoryContextSwitchTo(caller);
	return sound;
}

/* All rows of pass->id have been read. */
static void
end_blob(Pass *pass)
{
	Survey *survey = pass->survey;

	if (pass->kind == SHADOW_FILES)
	{
		Holding *holding = holding_of(pass, pass->id);

		holding->listed = true;
		holding->sound = pass->state == BLOB_WHOLE;
	}
	else if (pass->state == BLOB_WHOLE)
	{
		survey->notes_checksum += pass->checksum_change;
		pass->first_sound_id = Min(pass->first_sound_id, pass->id);
	}
	else
	{
		survey_add_fault(survey, SHADOW_HLOG, pass->id, LOSS_UNKNOWN,
						 pass->state == BLOB_PARTIAL ? "The end of the batch is missing." : "The batch is damaged.");
		doom(survey, SHADOW_HLOG, pass->id);
	}
}

static void
add_blob_row(Pass *pass, const ShadowRow *row, bool first)
{
	Bytes payload;

	if (first ? row->part != 0 : pass->state != BLOB_PARTIAL)
	{
		pass->state = BLOB_DAMAGED;
		return;
	}
	pass->state = blob_add(&pass->blob, row, &payload);
	if (pass->state == BLOB_WHOLE && !payload_is_sound(pass, payload))
		pass->state = BLOB_DAMAGED;
}

/* Chunks come in order, so a file's tables only ever grow at the end. */
static void
add_chunk_row(Pass *pass, const ShadowRow *row)
{
	Holding *holding = holding_of(pass, row->id);
	int number = row->part >> TABLE_PART_BITS;
	int64 offset = (int64) (row->part & ((1 << TABLE_PART_BITS) - 1)) * SHADOW_PART_BYTES;
	TableInfo *table;

	if (row->part < 0)
	{
		holding->irregular = true;
		return;
	}
	if (holding->tables == NULL)
		holding->tables = MemoryContextAlloc(pass->survey->context, sizeof(TableInfo));
	for (; holding->ntables <= number; holding->ntables++)
	{
		holding->tables = repalloc(holding->tables, sizeof(TableInfo) * (holding->ntables + 1));
		holding->tables[holding->ntables] = (TableInfo){.family = ""};
		INIT_CRC32C(holding->tables[holding->ntables].checksum);
	}
	table = &holding->tables[number];
	holding->irregular |= offset != table->bytes;
	table->bytes = Min(offset + (int64) row->data.len, MAX_TABLE_BYTES);
	COMP_CRC32C(table->checksum, row->data.data, row->data.len);
}

static int64
count_heap_rows(Shadow *shadow, Snapshot snapshot)
{
	TableScanDesc scan = table_beginscan(shadow->heap, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(shadow->heap, NULL);
	int64 rows = 0;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, slot); rows++)
		CHECK_FOR_INTERRUPTS();
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	return rows;
}

static void
read_shadow(void *arg)
{
	Pass *pass = arg;
	Survey *survey = pass->survey;
	bool has_blobs = pass->kind != SHADOW_CHUNKS;
	bool in_order = true;
	int32 part = 0;
	int64 rows = 0;
	Shadow shadow;
	ShadowScan scan;
	ShadowRow row;

	pass->blob_context = AllocSetContextCreate(CurrentMemoryContext, "widecol value check", ALLOCSET_DEFAULT_SIZES);
	blob_reader_init(&pass->blob, survey->store);
	shadow_open(&shadow, survey->store, pass->kind, AccessShareLock);
	shadow_scan_begin(&scan, &shadow, survey->snapshot, PG_INT64_MIN, PG_INT64_MAX, 0, ForwardScanDirection);
	for (; in_order && shadow_scan_next(&scan, &row); rows++)
	{
		bool first = rows == 0 || row.id != pass->id;

		in_order = rows == 0 || (first ? row.id > pass->id : row.part > part);
		if (has_blobs && first && rows > 0)
			end_blob(pass);
		pass->id = row.id;
		part = row.part;
		if (has_blobs)
			add_blob_row(pass, &row, first);
		else
			add_chunk_row(pass, &row);
	}
	if (has_blobs && rows > 0)
		end_blob(pass);
	shadow_scan_end(&scan);
	if (!in_order || rows != count_heap_rows(&shadow, survey->snapshot))
		store_corrupt(survey->store, pass->kind, 0, "The primary key's index does not match the rows.");
	shadow_close(&shadow);
}

static bool
chunks_match_entry(const Holding *holding)
{
	if (holding->irregular || holding->ntables != holding->entry->ntables)
		return false;
	for (int i = 0; i < holding->ntables; i++)
	{
		pg_crc32c checksum = holding->tables[i].checksum;

		FIN_CRC32C(checksum);
		if (holding->tables[i].bytes != holding->entry->tables[i].bytes ||
			checksum != holding->entry->tables[i].checksum)
			return false;
	}
	return true;
}

static void
add_damaged_file(Survey *survey, DamagedFile file)
{
	survey->damaged_files = lappend(survey->damaged_files, memcpy(palloc(sizeof(file)), &file, sizeof(file)));
	doom(survey, SHADOW_FILES, file.info->id);
	doom(survey, SHADOW_CHUNKS, file.info->id);
}

static void
survey_listed_file(Survey *survey, const Holding *holding)
{
	DamagedFile file = survey_file_rows(survey, holding->entry);

	if (file.nblocks > 0 && file.lost_blocks == NULL)
	{
		const char *detail = survey_file_summaries(survey, holding->entry);

		if (detail == NULL && chunks_match_entry(holding))
		{
			survey->files_checksum += manifest_id_checksum(holding->id);
			return;
		}
		survey_add_fault(survey, SHADOW_CHUNKS, holding->id, 0,
						 detail != NULL ? detail : "The chunks do not match the checksums in the file's entry.");
	}
	add_damaged_file(survey, file);
}

/* A file's chunks hold all that it takes to write it again. */
static void
survey_file_without_entry(Survey *survey, const Holding *holding)
{
	FileInfo *file = palloc(sizeof(FileInfo));

	*file = (FileInfo){.id = holding->id, .rows = UNKNOWN_ROWS, .ntables = holding->ntables, .tables = holding->tables};
	survey_add_fault(survey, SHADOW_FILES, holding->id, 0,
					 holding->listed ? "The file's entry is damaged." : "The file's entry is missing.");
	add_damaged_file(survey, survey_file_rows(survey, file));
}

static void
survey_holding(Survey *survey, const Holding *holding, bool trust_unlisted)
{
	if (holding->sound && holding->entry != NULL)
		survey_listed_file(survey, holding);
	else if (!holding->sound && holding->ntables > KEY_TABLE && (holding->listed || trust_unlisted))
		survey_file_without_entry(survey, holding);
	else
	{
		if (holding->sound)
			survey->files_checksum += manifest_id_checksum(holding->id);
		else if (holding->listed)
		{
			survey_add_fault(survey, SHADOW_FILES, holding->id, LOSS_UNKNOWN,
							 "The entry is damaged.  It has no chunks, so it may be the region map.");
			doom(survey, SHADOW_FILES, holding->id);
		}
		if (holding->ntables > 0 || holding->irregular)
		{
			survey_add_fault(survey, SHADOW_CHUNKS, holding->id, LOSS_UNKNOWN, "The chunks belong to no file.");
			doom(survey, SHADOW_CHUNKS, holding->id);
		}
	}
}

static int
compare_holdings(const ListCell *a, const ListCell *b)
{
	int64 first = ((const Holding *) lfirst(a))->id;
	int64 second = ((const Holding *) lfirst(b))->id;

	return (first > second) - (first < second);
}

/*
 * Chunks with no entry may be those of a file that a compaction has replaced,
 * and whose rows must not return.  They are trusted only if the HLog vouches for
 * them, or the file list is gone as a whole.
 */
static void
survey_holdings(Survey *survey, HTAB *holdings)
{
	List *sorted = NIL;
	uint64 listed_checksum = 0;
	uint64 present_checksum = 0; /* of the sound entries, and of all that has chunks */
	HASH_SEQ_STATUS scan;
	Holding *holding;
	bool trust_unlisted;
	ListCell *cell;

	hash_seq_init(&scan, holdings);
	while ((holding = hash_seq_search(&scan)) != NULL)
	{
		sorted = lappend(sorted, holding);
		listed_checksum += holding->listed ? manifest_id_checksum(holding->id) : 0;
		present_checksum += holding->sound || holding->ntables > 0 ? manifest_id_checksum(holding->id) : 0;
	}
	list_sort(sorted, compare_holdings);
	trust_unlisted = listed_checksum == 0 || present_checksum == survey->notes_checksum;
	if (listed_checksum != survey->notes_checksum && present_checksum != survey->notes_checksum &&
		survey->doomed_ids[SHADOW_HLOG] == NIL)
		survey_add_fault(survey, SHADOW_FILES, 0, LOSS_UNKNOWN,
						 "The file list does not match the HLog: one of them has lost or gained whole entries.");
	foreach(cell, sorted)
		survey_holding(survey, lfirst(cell), trust_unlisted);
}

void
store_survey(Survey *survey)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Holding), .hcxt = CurrentMemoryContext};
	HTAB *holdings = hash_create("widecol survey", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	survey->context = CurrentMemoryContext;
	storefile_forget(survey->store);
	for (ShadowKind kind = 0; kind < SHADOW_KINDS; kind++)
	{
		Pass pass = {.survey = survey, .holdings = holdings, .kind = kind, .first_sound_id = PG_INT64_MAX};
		const char *detail = survey_attempt(survey, read_shadow, &pass);

		if (detail != NULL)
			survey->obstacle = survey_add_fault(survey, kind, 0, LOSS_UNKNOWN, detail);
	}
	if (survey->obstacle == NULL)
		survey_holdings(survey, holdings);
}

static void
delete_doomed(const Survey *survey, ShadowKind kind, CommandId cid)
{
	Shadow shadow;
	ListCell *cell;

	shadow_open(&shadow, survey->store, kind, RowExclusiveLock);
	foreach(cell, survey->doomed_ids[kind])
		shadow_delete(&shadow, *(int64 *) lfirst(cell), survey->snapshot, cid);
	shadow_close(&shadow);
}

void
store_salvage(const Survey *survey, CommandId cid)
{
	Store *store = survey->store;
	ManifestChange change = {0};
	uint64 checksum;
	ListCell *cell;

	foreach(cell, survey->damaged_files)
	{
		FileWriter *writer = filewriter_begin(store, NULL, 0, cid);

		copy_sound_blocks(survey, lfirst(cell), writer);
		change.added = list_concat(change.added, filewriter_finish(writer));
	}
	for (ShadowKind kind = 0; kind < SHADOW_KINDS; kind++)
		delete_doomed(survey, kind, cid);
	checksum = survey->files_checksum + manifest_write(store, &change, survey->snapshot, cid);
	hlog_append_note(store, BATCH_FILES_NOTE, checksum - survey->notes_checksum, cid);
	store_note_outside_write(store->relid, store->shadow[SHADOW_HLOG]);
}
