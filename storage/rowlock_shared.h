/*
 * rowlock_shared.h
 *		The row locks' part of a table's shared memory.
 */
#ifndef WIDECOL_ROWLOCK_SHARED_H
#define WIDECOL_ROWLOCK_SHARED_H

#include "utils/dsa.h"

/* Starts as zeroes. */
typedef struct RowLockShared
{
	dsa_pointer holders;
} RowLockShared;

/* Frees what it holds in shared_area(); the table is gone. */
extern void rowlock_shared_free(RowLockShared *locks);

#endif
