/*
 * openfile.c
 *		A backend's open StoreFiles: their directories and LevelDB indexes.
 *
 * A file is found by table and id, and used only if the checksums of its tables
 * are those in the caller's file list.  What is cached thus depends on the
 * content alone, and neither TRUNCATE, a rollback nor a reused id can leave it
 * stale.  chunks.c checks each remembered place before it uses it.
 */
#include "postgres.h"

#include "storage/openfile.h"
#include "storage/settings.h"
#include "utils/memutils.h"

/* Open files get as much memory again as the block cache, and at least this. */
#define MIN_OPEN_BYTES ((size_t) 8 * 1024 * 1024)

/* What LevelDB keeps of an open table, outside any memory context. */
#define LDB_TABLE_BYTES 512
#define LDB_INDEX_ENTRY_BYTES 24

typedef struct FileKey
{
	int64 id;
	Oid relid;
} FileKey;

typedef struct FileSlot
{
	FileKey key;
	OpenFile *file;
	char status;
} FileSlot;

#define SH_PREFIX files
#define SH_ELEMENT_TYPE FileSlot
#define SH_KEY_TYPE FileKey
#define SH_KEY key
#define SH_HASH_KEY(tb, k) ((uint32) ((((uint64) (k).id + (k).relid) * UINT64CONST(0x9e3779b97f4a7c15)) >> 32))
#define SH_EQUAL(tb, a, b) ((a).id == (b).id && (a).relid == (b).relid)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static MemoryContext files_context;
static files_hash *listed_files;
static dlist_head by_last_use; /* the listed files, the latest first */
static size_t listed_bytes;

static void
free_file(OpenFile *file)
{
	for (int i = 0; i < file->ntables; i++)
	{
		OpenTable *table = &file->tables[i];

		for (int entry = 0; table->homes != NULL && entry < table->table.entries; entry++)
		{
			if (table->homes[entry].block != NULL)
				blockcache_evict(table->homes[entry].block);
		}
		filetable_release(&table->table);
	}
	MemoryContextDelete(file->context);
}

static void
unlist(OpenFile *file)
{
	files_delete(listed_files, (FileKey){file->id, file->relid});
	dlist_delete(&file->node);
	listed_bytes -= file->size;
	file->listed = false;
	if (file->pins == 0)
		free_file(file);
}

static void
trim_open_files(void)
{
	size_t limit = Max((size_t) widecol_settings.block_cache_size * 1024, MIN_OPEN_BYTES);

	while (listed_bytes > limit)
		unlist(dlist_tail_element(OpenFile, node, &by_last_use));
}

/* Notes that a pinned file has grown. */
static void
account(OpenFile *file)
{
	size_t size = MemoryContextMemAllocated(file->context, false);

	for (int i = 0; i < file->ntables; i++)
	{
		if (file->tables[i].table.ldb != NULL)
			size += LDB_TABLE_BYTES + (size_t) file->tables[i].table.entries * LDB_INDEX_ENTRY_BYTES;
	}
	if (file->listed)
		listed_bytes += size - file->size;
	file->size = size;
	trim_open_files();
}

OpenTable *
openfile_table(OpenFile *file, const FileAccess *access, int table)
{
	OpenTable *open = &file->tables[table];

	if (open->homes != NULL)
		return open;
	if (open->table.ldb == NULL)
		filetable_open(&open->table, access, file->context);
	open->homes = MemoryContextAllocZero(file->context, sizeof(BlockHome) * open->table.entries);
	account(file);
	return open;
}

/* A copy of an entry of the directory table, in the given context. */
static Bytes
read_directory_entry(OpenFile *file, const FileAccess *access, int entry, MemoryContext context)
{
	FileTable *table = &openfile_table(file, access, DIRECTORY_TABLE)->table;
	TableReader reader = {0};
	Bytes found = filetable_read(table, &reader, access, entry);
	char *copy = MemoryContextAllocExtended(context, found.len, MCXT_ALLOC_NO_OOM);

	if (copy != NULL)
		memcpy(copy, found.data, found.len);
	tablereader_release(&reader);
	if (copy == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	return bytes_of(copy, found.len);
}

static void __attribute__((noreturn)) directory_corrupt(const OpenFile *file, const FileAccess *access, int entry)
{
	filetable_corrupt(&file->tables[DIRECTORY_TABLE].table, access->store, psprintf("has a malformed block %d", entry));
}

static void
read_directory(OpenFile *file, const FileInfo *info, const FileAccess *access)
{
	Bytes entry = read_directory_entry(file, access, 0, file->context);
	MemoryContext caller = MemoryContextSwitchTo(file->context);
	bool sound = directory_decode(entry, info, &file->directory);

	MemoryContextSwitchTo(caller);
	if (!sound)
		directory_corrupt(file, access, 0);
	file->columns = MemoryContextAllocZero(file->context, sizeof(OpenColumn) * file->directory.ncolumns);
}

static OpenFile *
create_file(const FileInfo *info, Oid relid)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "widecol StoreFile", ALLOCSET_SMALL_SIZES);
	OpenFile *file = MemoryContextAllocZero(context, sizeof(OpenFile));

	file->id = info->id;
	file->relid = relid;
	file->context = context;
	file->rows = info->rows;
	file->ntables = info->ntables;
	file->tables = MemoryContextAllocZero(context, sizeof(OpenTable) * info->ntables);
	for (int i = 0; i < info->ntables; i++)
	{
		file->tables[i].table.chunks = (ChunkMap){.file = info->id, .table = i, .bytes = info->tables[i].bytes};
		file->tables[i].checksum = info->tables[i].checksum;
	}
	MemoryContextSetParent(context, files_context);
	return file;
}

static bool
has_same_content(const OpenFile *file, const FileInfo *info)
{
	if (file->ntables != info->ntables || file->rows != info->rows)
		return false;
	for (int i = 0; i < info->ntables; i++)
	{
		if (file->tables[i].checksum != info->tables[i].checksum)
			return false;
	}
	return true;
}

static OpenFile *
find_listed(FileKey key, const FileInfo *info)
{
	FileSlot *slot;

	if (listed_files == NULL)
	{
		files_context = AllocSetContextCreate(TopMemoryContext, "widecol open files", ALLOCSET_SMALL_SIZES);
		listed_files = files_create(files_context, 32, NULL);
		dlist_init(&by_last_use);
	}
	slot = files_lookup(listed_files, key);
	if (slot == NULL)
		return NULL;
	if (has_same_content(slot->file, info))
		return slot->file;
	unlist(slot->file);
	return NULL;
}

const Directory *
openfile_pin(const FileInfo *info, const FileAccess *access, OpenFile **pinned)
{
	FileKey key = {info->id, access->store->relid};
	OpenFile *file = find_listed(key, info);
	bool found;

	if (file != NULL)
	{
		file->pins++;
		*pinned = file;
		dlist_move_head(&by_last_use, &file->node);
		return &file->directory;
	}
	*pinned = file = create_file(info, key.relid);
	file->pins = 1;
	read_directory(file, info, access);
	files_insert(listed_files, key, &found)->file = file;
	dlist_push_head(&by_last_use, &file->node);
	file->listed = true;
	listed_bytes += file->size;
	account(file);
	return &file->directory;
}

void
openfile_unpin(OpenFile *file)
{
	if (--file->pins == 0 && !file->listed)
		free_file(file);
}

const ColumnBounds *
openfile_bounds(OpenFile *file, const FileAccess *access, int column)
{
	ColumnBounds *bounds;
	Bytes entry;

	if (file->columns[column].bounds != NULL)
		return file->columns[column].bounds;
	entry = read_directory_entry(file, access, 1 + column, access->context);
	bounds = MemoryContextAlloc(file->context, sizeof(ColumnBounds) * file->directory.nblocks);
	if (!bounds_decode(entry, &file->directory, bounds))
	{
		pfree(bounds);
		directory_corrupt(file, access, 1 + column);
	}
	pfree(unconstify(char *, entry.data));
	file->columns[column].bounds = bounds;
	account(file);
	return bounds;
}

const MapPage *
openfile_pages(OpenFile *file, const FileAccess *access, int column, int *npages)
{
	OpenColumn *open = &file->columns[column];

	if (!open->has_pages)
	{
		int number = file->directory.columns[column].pages_entry;
		Bytes entry = read_directory_entry(file, access, number, file->context);
		MemoryContext caller = MemoryContextSwitchTo(file->context);

		open->has_pages = map_pages_decode(entry, file->directory.rows, &open->pages, &open->npages);
		MemoryContextSwitchTo(caller);
		account(file);
		if (!open->has_pages)
			directory_corrupt(file, access, number);
	}
	*npages = open->npages;
	return open->pages;
}

void
storefile_forget(Store *store)
{
	dlist_mutable_iter iter;

	if (listed_files == NULL)
		return;
	dlist_foreach_modify(iter, &by_last_use)
	{
		OpenFile *file = dlist_container(OpenFile, node, iter.cur);

		if (file->relid == store->relid)
			unlist(file);
	}
}
