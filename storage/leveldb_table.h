/*
 * leveldb_table.h
 *		LevelDB's tables and Bloom filters, for C.
 *
 * No function here throws or raises an error; "false" or NULL from a builder
 * means that memory ran out.  All objects live in malloc's memory.
 */
#ifndef WIDECOL_LEVELDB_TABLE_H
#define WIDECOL_LEVELDB_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C"
{
#endif

	typedef struct LdbSlice
	{
		const char *data;
		size_t len;
	} LdbSlice;

	/* Makes a table with one entry in each LevelDB block. */
	typedef struct LdbBuilder LdbBuilder;

	extern LdbBuilder *ldb_builder_create(bool compress);
	extern bool ldb_builder_add(LdbBuilder *builder, LdbSlice key, LdbSlice value);
	extern bool ldb_builder_finish(LdbBuilder *builder);

	/* The table's bytes that have not been consumed yet. */
	extern LdbSlice ldb_builder_output(const LdbBuilder *builder);
	extern void ldb_builder_consume(LdbBuilder *builder, size_t len);
	extern void ldb_builder_free(LdbBuilder *builder);

	/*
	 * Supplies "len" checked bytes of a table, in "scratch" or in memory that stays
	 * until its next call, or returns NULL.  It must return: LevelDB's frames are
	 * above it.  While a table opens, it must use "scratch".
	 */
	typedef const char *(*LdbSource)(void *arg, uint64_t offset, size_t len, char *scratch);

	typedef enum LdbResult
	{
		LDB_OK,
		LDB_FAILED, /* damage, or the source returned NULL */
		LDB_NO_MEMORY
	} LdbResult;

	typedef struct LdbTable LdbTable;
	typedef struct LdbIterator LdbIterator;

	/* Asks the source for the footer, then for the index block. */
	extern LdbResult ldb_table_open(uint64_t size, LdbSource source, void *arg, LdbTable **table);
	extern void ldb_table_free(LdbTable *table);

	/*
	 * Finds the entry with exactly this key.  Makes *iterator if it is NULL, and
	 * frees it on failure.  "follows" says that the entry is the one after the
	 * iterator's last.  The value lives until the iterator is used again.
	 */
	extern LdbResult ldb_table_get(LdbTable *table, LdbIterator **iterator, LdbSlice key, bool follows,
								   LdbSource source, void *arg, LdbSlice *value);

	/* Iterators go before their table. */
	extern void ldb_iterator_free(LdbIterator *iterator);

#define LDB_BLOOM_BITS_PER_KEY 10

	static inline size_t ldb_bloom_room(int nkeys)
	{
		return (size_t) nkeys * LDB_BLOOM_BITS_PER_KEY / 8 + 16;
	}

	/* Both take hashes of the keys.  Writes a filter of at most ldb_bloom_room() bytes and returns its length, or 0. */
	extern size_t ldb_bloom_create(const uint32_t *hashes, int nkeys, char *filter);
	extern bool ldb_bloom_may_hold(LdbSlice filter, uint32_t hash);

#ifdef __cplusplus
}
#endif

#endif
