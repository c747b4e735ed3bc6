/*
 * filetable.h
 *		One LevelDB table of a StoreFile: entries numbered from 0, kept in chunks.
 *
 * An entry's key names its file and table as well as its number, so that bytes
 * from elsewhere are never taken for it, whatever their checksum says.
 */
#ifndef WIDECOL_FILETABLE_H
#define WIDECOL_FILETABLE_H

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "storage/chunks.h"
#include "storage/leveldb_table.h"

/* Where a writer's chunks go. */
typedef struct FileTarget
{
	Store *store;
	int64 id;
	CommandId cid;
	size_t burst; /* bytes that a table collects before it writes them */
} FileTarget;

/* Starts as zeroes but for the first two fields. */
typedef struct TableWriter
{
	int number;
	bool compress;
	LdbBuilder *builder;
	int entries;
	int64 written;
	uint32 checksum;
} TableWriter;

/* Returns how many bytes the table grew by. */
extern int64 tablewriter_add(TableWriter *writer, const FileTarget *file, Bytes entry);

/* Sets the size and checksum in "info", and leaves the writer ready for another file. */
extern void tablewriter_finish(TableWriter *writer, const FileTarget *file, TableInfo *info);

/* Frees what no memory context does.  Cannot fail. */
extern void tablewriter_release(TableWriter *writer);

/* An open table.  Any number of readers share it. */
typedef struct FileTable
{
	ChunkMap chunks;
	LdbTable *ldb; /* NULL until it is opened */
	int entries;
	uint64 *starts; /* of each entry's block, and then their end */
} FileTable;

/* One reader's place in one table.  Starts as zeroes. */
typedef struct TableReader
{
	LdbIterator *iterator;
	int next_entry; /* after the last one read; 0 at first */

	/* A reader that goes from entry to entry fetches each chunk once. */
	char *window;
	uint64 window_offset;
	size_t window_len;
} TableReader;

/* Who reads. */
typedef struct FileAccess
{
	Store *store;
	Snapshot snapshot;
	MemoryContext context; /* for TableReaders' windows */
} FileAccess;

/* Reads the footer and the index of the table that table->chunks describes.  What it keeps is in "context". */
extern void filetable_open(FileTable *table, const FileAccess *access, MemoryContext context);

/* Whether a read of this entry would go on from the reader's last, as in a scan. */
static inline bool
tablereader_follows(const TableReader *reader, int entry)
{
	return entry > 0 && entry == reader->next_entry;
}

/* The entry lives until the next read with any reader. */
extern Bytes filetable_read(FileTable *table, TableReader *reader, const FileAccess *access, int entry);

/* A reader is released before its table is, and before it reads another.  These cannot fail. */
extern void tablereader_release(TableReader *reader);
extern void filetable_release(FileTable *table);

/*
 * What a Bloom filter holds of a key, highest byte first.  LevelDB's own hash
 * lets half of all absent integer keys through, as they differ only in their end.
 */
static inline uint32
filter_hash(Bytes key)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, key.data, key.len);
	FIN_CRC32C(crc);
	return pg_hton32(crc);
}

/* Raises data_corrupted. */
extern void filetable_corrupt(const FileTable *table, const Store *store, const char *fault) __attribute__((noreturn));

#endif
