/*
 * openfile.h
 *		A backend's open StoreFiles: their directories and LevelDB indexes.
 *
 * Only the directory is read when a file opens; each table, each column's
 * bounds and each map's pages follow at first need.
 */
#ifndef WIDECOL_OPENFILE_H
#define WIDECOL_OPENFILE_H

#include "storage/blockcache.h"
#include "storage/filetable.h"

typedef struct OpenTable
{
	FileTable table;
	uint32 checksum;
	BlockHome *homes; /* one for each entry, once it is open */
} OpenTable;

typedef struct OpenColumn
{
	const ColumnBounds *bounds;
	bool has_pages;
	int npages;
	MapPage *pages;
} OpenColumn;

typedef struct OpenFile
{
	int64 id;
	Oid relid;
	int pins;
	bool listed; /* others can find it */
	dlist_node node;
	MemoryContext context;
	size_t size;
	int keys_found; /* by the latest gets, with no absent one between them */

	int64 rows;
	int ntables;
	OpenTable *tables;
	Directory directory;
	OpenColumn *columns;
} OpenFile;

/* Sets *pinned as soon as there is something to unpin, before anything can fail. */
extern const Directory *openfile_pin(const FileInfo *info, const FileAccess *access, OpenFile **pinned);
extern void openfile_unpin(OpenFile *file);

extern OpenTable *openfile_table(OpenFile *file, const FileAccess *access, int table);

/* "column" indexes the directory's columns.  These live as long as the pin. */
extern const ColumnBounds *openfile_bounds(OpenFile *file, const FileAccess *access, int column);
extern const MapPage *openfile_pages(OpenFile *file, const FileAccess *access, int column, int *npages);

#endif
