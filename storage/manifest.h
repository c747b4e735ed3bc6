/*
 * manifest.h
 *		The StoreFiles and region boundaries that one snapshot sees.
 *
 * A file belongs to the regions that its keys overlap.  Writers cut files at
 * the boundaries they know, so only a split leaves one in two regions, and
 * only until it is compacted.
 */
#ifndef WIDECOL_MANIFEST_H
#define WIDECOL_MANIFEST_H

#include "storage/storefile.h"

/* Files that do not overlap, in key order. */
typedef struct Layer
{
	const FileInfo **files;
	int nfiles;
} Layer;

/* Region i holds the keys from splits[i - 1] up to splits[i]. */
typedef struct RegionMap
{
	const Bytes *splits;
	int nsplits;
} RegionMap;

typedef struct Manifest
{
	const FileInfo **files; /* by first key */
	int nfiles;
	Layer *layers; /* as few as hold all files */
	int nlayers;
	RegionMap regions;
	int64 regions_id; /* the stored map's row, or 0 */
	int64 rows;		  /* a key counts once for each file that has it */
	int64 bytes;

	uint64 checksum; /* of the ids; the HLog's notes add up to it */
	uint64 schema_generation;
	int refs;
	MemoryContext context;
} Manifest;

/* The region that holds "key", from 0. */
extern int region_of(const RegionMap *regions, Bytes key);

/* Sorts "files" by first key and deals them into layers. */
extern int files_to_layers(const FileInfo **files, int nfiles, Layer **layers);

/* What an entry adds to the checksum. */
extern uint64 manifest_id_checksum(int64 id);

/* Sets *file, or else *regions and *file to NULL, in the current memory context.  False on damage. */
extern bool manifest_decode_entry(int64 id, Bytes payload, FileInfo **file, RegionMap *regions);

/* Reads one with one reference, in a context of its own. */
extern Manifest *manifest_read(Store *store, Snapshot snapshot);
extern void manifest_release(Manifest *manifest);

typedef struct ManifestChange
{
	List *added;			  /* FileInfos whose chunks are written */
	List *removed;			  /* FileInfos; their chunks go too */
	const RegionMap *regions; /* a new map, or NULL ... */
	int64 old_regions_id;	  /* ... and the row it replaces, or 0 */
} ManifestChange;

/* Writes the change and its note in the HLog.  "snapshot" sees what it removes. */
extern void manifest_change(Store *store, const ManifestChange *change, Snapshot snapshot, CommandId cid);

/* The same without the note; returns what the note has to add to the checksum. */
extern uint64 manifest_write(Store *store, const ManifestChange *change, Snapshot snapshot, CommandId cid);

#endif
