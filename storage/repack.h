/*
 * repack.h
 *		Empties the end of a shadow table, so that a vacuum can give it back to the system.
 *
 * A compaction writes its files before the old ones are gone, so they lie at the
 * end of the heap, behind the space that it frees.
 */
#ifndef WIDECOL_REPACK_H
#define WIDECOL_REPACK_H

#include "storage/block.h"
#include "storage/store.h"

/* The block from which chunks are worth moving, or InvalidBlockNumber.  The files hold "live_bytes". */
extern BlockNumber repack_chunks_from(Store *store, int64 live_bytes);

/* Moves them as far as there is room, and returns their size.  The caller keeps compactions out. */
extern int64 repack_chunks(Store *store, BlockNumber from);

/* Whether a large HLog has room in its first half and rows in its second, which a new flush note would free. */
extern bool repack_hlog_is_stranded(Store *store);

#endif
