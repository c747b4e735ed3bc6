/*
 * bulkload.h
 *		Writes a large statement's records straight to StoreFiles.
 */
#ifndef WIDECOL_BULKLOAD_H
#define WIDECOL_BULKLOAD_H

#include "storage/recordsort.h"
#include "storage/writebuffer.h"

/* Gives them all one stamp.  Calls the watcher's "key", if it has one. */
extern void bulkload_write(Store *store, RecordSort *sort, const SpillWatcher *watcher, CommandId cid);

#endif
