/*
 * upkeep.h
 *		What readers and writers tell maintenance and statistics.
 */
#ifndef WIDECOL_UPKEEP_H
#define WIDECOL_UPKEEP_H

#include "storage/storefile.h"

/*
 * A write has reached the HLog, or with "files" has added StoreFiles.  Arranges
 * for the work that this calls for, and for the writer to wait or help before
 * it commits if that work is behind.  Never waits itself.
 */
extern void upkeep_note_write(Store *store, bool files);

/* The table's options have changed, which may make work due.  Never waits. */
extern void upkeep_note_change(Store *store);

/* Whether this transaction has told of either. */
extern bool upkeep_has_noted(const Store *store);

/*
 * Readers would gain from a flush now: a key has a long chain of fresh writes,
 * or the MemStore does not fit in shared memory.  Cheap; idle on a standby.
 */
extern void upkeep_request_flush(Store *store);

/* "rows" rows were written at or near "key". */
extern void upkeep_count_writes(Store *store, Bytes key, int64 rows);

/* A scan that began at "key" has ended. */
extern void upkeep_count_read(Store *store, Bytes key, const ReadCounters *counters);

/* The running flush or compaction has passed "rows" more input rows. */
extern void upkeep_progress(int64 rows);

/* A shadow row is about to be written or deleted.  Fails as widecol.debug_fail_step asks. */
extern void upkeep_step(void);

#endif
