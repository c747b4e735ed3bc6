/*
 * rewrite.h
 *		Flush and compaction: rows of a view, written again as StoreFiles.
 *
 * Each is part of the caller's transaction, under its current command id.  The
 * caller takes the lock first, then the snapshot, and increments the command
 * counter afterwards.
 */
#ifndef WIDECOL_REWRITE_H
#define WIDECOL_REWRITE_H

#include "storage/view.h"

typedef enum RewriteLock
{
	REWRITE_LOCK_FLUSH,
	REWRITE_LOCK_FILES /* to remove files or change regions */
} RewriteLock;

/* Held to the end of the transaction.  Readers and writers take neither. */
extern bool rewrite_lock(Store *store, RewriteLock lock, bool wait);

typedef struct RewriteResult
{
	int64 bytes_in;
	int64 bytes_out;
	int files_out;
	int64 run; /* of the last of them */
} RewriteResult;

/* Replaces the view's HLog batches.  Returns false, having done nothing, if that gains nothing. */
extern bool rewrite_flush(View *view, RewriteResult *result);

/* The same for the transaction's private batches alone, which needs no lock. */
extern bool rewrite_flush_own(View *view, RewriteResult *result);

/*
 * Replaces any of the view's files, a List of FileInfo, with one run cut at
 * "regions".  Deletes and old versions go as far as the other files and the
 * HLog allow: wholly, where nothing older overlaps.
 */
extern void rewrite_files(View *view, List *files, const RegionMap *regions, RewriteResult *result);

/* The same for files that the transaction has written, which needs no lock.  Deletes stay. */
extern void rewrite_own_files(View *view, List *files, RewriteResult *result);

/* Whether removing the file, unread, would change no result from now on. */
extern bool rewrite_file_expired(View *view, const FileInfo *file);

#endif
