/*
 * logwriter.h
 *		Logs a transaction's records, so that no size of transaction fills the MemStore.
 */
#ifndef WIDECOL_LOGWRITER_H
#define WIDECOL_LOGWRITER_H

#include "storage/store.h"

/* The most that a statement, or a transaction for all to index, puts in the HLog. */
extern size_t logwriter_limit(const Store *store);

/* Appends records, each after its length. */
extern void logwriter_append(Store *store, Bytes records, CommandId cid);

/* The transaction has written a run of StoreFiles. */
extern void logwriter_note_run(Store *store, int64 run);

/* Flushes its private batches, and merges its runs, if there are many.  May start a new command. */
extern void logwriter_relieve(Store *store);

extern void logwriter_before_commit(StoreRefresher refresh);
extern void logwriter_after_rollback(void);
extern void logwriter_end_transaction(void);

#endif
