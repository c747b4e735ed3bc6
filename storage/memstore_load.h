/*
 * memstore_load.h
 *		Brings a MemStore up to date with the HLog.
 */
#ifndef WIDECOL_MEMSTORE_LOAD_H
#define WIDECOL_MEMSTORE_LOAD_H

#include "storage/memstore.h"

/* Sets the note and the first id from the newest flush that the snapshot sees.  True if it is this transaction's. */
extern bool memstore_find_epoch(Shadow *log, Snapshot snapshot, MemEpoch *epoch);

/*
 * Loads the batches up to view->last_id, and lowers that to the last one on a
 * standby.  Returns false if there is no room or, unless the caller is sure of
 * the epoch, if the snapshot sees a later flush delete a batch.
 */
extern bool memstore_load(MemView *view, Shadow *log, bool sure_of_epoch);

/* In a SERIALIZABLE transaction: the snapshot has read past this batch without seeing it. */
extern void memstore_note_conflict(Shadow *log, Snapshot snapshot, const MemBatch *batch);

#endif
