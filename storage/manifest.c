/*
 * manifest.c
 *		Reads and changes the file list.
 *
 * Each entry is a blob: a kind, then a FileInfo or the split points.  The notes
 * in the HLog add up to a checksum of the entries' ids, which both shows that
 * none is missing and tells a backend that its copy is still good.
 */
#include "postgres.h"

#include "storage/hlog.h"
#include "storage/manifest.h"
#include "utils/memutils.h"

typedef enum EntryKind
{
	ENTRY_FILE,
	ENTRY_REGIONS
} EntryKind;

typedef struct ManifestReader
{
	Store *store;
	Manifest *manifest;
	int files_room;
} ManifestReader;

/* SplitMix64's finalizer, so that no two sets of nearby ids have one sum. */
uint64
manifest_id_checksum(int64 id)
{
	uint64 mixed = (uint64) id;

	mixed = (mixed ^ mixed >> 30) * UINT64CONST(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64CONST(0x94d049bb133111eb);
	return mixed ^ mixed >> 31;
}

int
region_of(const RegionMap *regions, Bytes key)
{
	int low = 0;
	int high = regions->nsplits;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (bytes_compare(regions->splits[middle], key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int
compare_files(const void *left, const void *right)
{
	const FileInfo *a = *(const FileInfo *const *) left;
	const FileInfo *b = *(const FileInfo *const *) right;
	int order = bytes_compare(a->first_key, b->first_key);

	return order != 0 ? order : (a->id > b->id) - (a->id < b->id);
}

int
files_to_layers(const FileInfo **files, int nfiles, Layer **layers)
{
	int *rooms = palloc0(sizeof(int) * nfiles);
	Layer *all = palloc0(sizeof(Layer) * nfiles);
	int nlayers = 0;

	if (nfiles > 1)
		qsort(files, nfiles, sizeof(FileInfo *), compare_files);
	for (int i = 0; i < nfiles; i++)
	{
		int at = 0;

		while (at < nlayers && bytes_compare(all[at].files[all[at].nfiles - 1]->last_key, files[i]->first_key) >= 0)
			at++;
		nlayers = Max(nlayers, at + 1);
		if (all[at].nfiles == rooms[at])
			all[at].files = array_grow(all[at].files, &rooms[at], sizeof(FileInfo *));
		all[at].files[all[at].nfiles++] = files[i];
	}
	pfree(rooms);
	*layers = all;
	return nlayers;
}

static bool
read_regions(ByteReader *in, RegionMap *regions)
{
	uint64 count = get_varint(in);
	Bytes *splits;

	if (count >= MAX_REGIONS)
		return false;
	splits = palloc(sizeof(Bytes) * count);
	for (uint64 i = 0; i < count; i++)
	{
		splits[i] = bytes_copy(get_bytes(in));
		if (bytes_compare(splits[i], i > 0 ? splits[i - 1] : bytes_of("", 0)) <= 0)
			return false;
	}
	*regions = (RegionMap){splits, (int) count};
	return !in->failed && reader_left(in) == 0;
}

bool
manifest_decode_entry(int64 id, Bytes payload, FileInfo **file, RegionMap *regions)
{
	ByteReader in = reader_of(payload);
	uint64 kind = get_varint(&in);

	*file = NULL;
	if (kind != ENTRY_FILE)
		return kind == ENTRY_REGIONS && read_regions(&in, regions);
	*file = palloc(sizeof(FileInfo));
	return fileinfo_decode(get_raw(&in, reader_left(&in)), id, *file);
}

static void
read_entry(int64 id, Bytes payload, void *arg)
{
	ManifestReader *reader = arg;
	Manifest *manifest = reader->manifest;
	MemoryContext caller = MemoryContextSwitchTo(manifest->context);
	FileInfo *file;

	if (!manifest_decode_entry(id, payload, &file, &manifest->regions))
		store_corrupt(reader->store, SHADOW_FILES, id, "The entry is malformed.");
	if (file == NULL)
		manifest->regions_id = id;
	else
	{
		if (manifest->nfiles == reader->files_room)
			manifest->files = array_grow(manifest->files, &reader->files_room, sizeof(FileInfo *));
		manifest->files[manifest->nfiles++] = file;
		manifest->rows += file->rows;
		manifest->bytes += file->bytes;
	}
	manifest->checksum += manifest_id_checksum(id);
	MemoryContextSwitchTo(caller);
}

/* A manifest can outlast the Schema that it was read under. */
static RegionMap
first_regions(const Schema *schema)
{
	Bytes *splits = palloc(sizeof(Bytes) * schema->nsplits);

	for (int i = 0; i < schema->nsplits; i++)
		splits[i] = bytes_copy(schema->splits[i]);
	return (RegionMap){splits, schema->nsplits};
}

Manifest *
manifest_read(Store *store, Snapshot snapshot)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol manifest", ALLOCSET_START_SMALL_SIZES);
	Manifest *manifest = MemoryContextAlloc(context, sizeof(Manifest));
	ManifestReader reader = {store, manifest, 0};
	MemoryContext caller;
	Shadow files;

	*manifest = (Manifest){.schema_generation = store->schema->generation, .refs = 1, .context = context};
	shadow_open(&files, store, SHADOW_FILES, AccessShareLock);
	blob_scan(&files, snapshot, read_entry, &reader);
	shadow_close(&files);

	caller = MemoryContextSwitchTo(context);
	if (manifest->regions_id == 0)
		manifest->regions = first_regions(store->schema);
	manifest->nlayers = files_to_layers(manifest->files, manifest->nfiles, &manifest->layers);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	return manifest;
}

void
manifest_release(Manifest *manifest)
{
	if (manifest != NULL && --manifest->refs == 0)
		MemoryContextDelete(manifest->context);
}

static uint64
remove_files(Shadow *files, List *removed, Snapshot snapshot, CommandId cid)
{
	uint64 checksum = 0;
	Shadow chunks;
	ListCell *cell;

	if (removed == NIL)
		return 0;
	shadow_open(&chunks, files->store, SHADOW_CHUNKS, RowExclusiveLock);
	foreach(cell, removed)
	{
		int64 id = ((const FileInfo *) lfirst(cell))->id;

		shadow_delete(files, id, snapshot, cid);
		shadow_delete(&chunks, id, snapshot, cid);
		checksum += manifest_id_checksum(id);
	}
	shadow_close(&chunks);
	return checksum;
}

static uint64
add_entry(Shadow *files, int64 id, StringInfo entry, CommandId cid)
{
	blob_insert(files, id, bytes_of(entry->data, entry->len), cid);
	resetStringInfo(entry);
	return manifest_id_checksum(id);
}

uint64
manifest_write(Store *store, const ManifestChange *change, Snapshot snapshot, CommandId cid)
{
	uint64 checksum = 0;
	StringInfoData entry;
	Shadow files;
	ListCell *cell;

	initStringInfo(&entry);
	shadow_open(&files, store, SHADOW_FILES, RowExclusiveLock);
	checksum -= remove_files(&files, change->removed, snapshot, cid);
	foreach(cell, change->added)
	{
		const FileInfo *file = lfirst(cell);

		put_varint(&entry, ENTRY_FILE);
		fileinfo_encode(&entry, file);
		checksum += add_entry(&files, file->id, &entry, cid);
	}
	if (change->regions != NULL)
	{
		if (change->old_regions_id != 0)
		{
			shadow_delete(&files, change->old_regions_id, snapshot, cid);
			checksum -= manifest_id_checksum(change->old_regions_id);
		}
		put_varint(&entry, ENTRY_REGIONS);
		put_varint(&entry, change->regions->nsplits);
		for (int i = 0; i < change->regions->nsplits; i++)
			put_bytes(&entry, change->regions->splits[i]);
		checksum += add_entry(&files, hlog_next_stamp(store), &entry, cid);
	}
	shadow_close(&files);
	pfree(entry.data);
	return checksum;
}

void
manifest_change(Store *store, const ManifestChange *change, Snapshot snapshot, CommandId cid)
{
	hlog_append_note(store, BATCH_FILES_NOTE, manifest_write(store, change, snapshot, cid), cid);
}
