/*
 * traffic.h
 *		Counts of reads and writes, by region.
 */
#ifndef WIDECOL_TRAFFIC_H
#define WIDECOL_TRAFFIC_H

#include "storage/manifest.h"

typedef struct RegionTraffic
{
	int64 reads;  /* scans and gets that began in it */
	int64 writes; /* rows */
	int64 recent; /* both, halved by each traffic_fade() */
} RegionTraffic;

/* Makes the counts follow the manifest's regions. */
extern void traffic_follow(Store *store, const Manifest *manifest);

/* One for each of the manifest's regions. */
extern RegionTraffic *traffic_read(Store *store, const Manifest *manifest);

extern void traffic_fade(Store *store);

#endif
