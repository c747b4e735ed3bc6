/*
 * upkeep_shared.h
 *		The part of shared memory that maintenance and statistics keep.
 */
#ifndef WIDECOL_UPKEEP_SHARED_H
#define WIDECOL_UPKEEP_SHARED_H

#include "utils/dsa.h"

/* For each table.  Starts as zeroes. */
typedef struct UpkeepShared
{
	dsa_pointer regions;
} UpkeepShared;

/* For the cluster.  Starts as zeroes. */
typedef struct UpkeepCluster
{
	dsa_pointer workers;
} UpkeepCluster;

/* Frees what it holds in shared_area(); the table is gone. */
extern void upkeep_shared_free(UpkeepShared *upkeep);

#endif
