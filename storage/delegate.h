/*
 * delegate.h
 *		Has the workers do a large table's major compaction, and waits for them.
 *
 * In the caller's own transaction it would hold both lanes to the end, and stall
 * the table's writers.  The workers commit region by region, and fit flushes and
 * minor compactions in between.
 */
#ifndef WIDECOL_DELEGATE_H
#define WIDECOL_DELEGATE_H

#include "storage/store.h"

/* False if the caller has to do it after all: the table is small, or the workers cannot see or finish the work. */
extern bool delegate_major_compaction(Store *store);

#endif
