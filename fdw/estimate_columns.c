/*
 * estimate_columns.c
 *		What a backend has found out about the values in a table, and keeps.
 */
#include "postgres.h"

#include "fdw/sample.h"
#include "fdw/scan.h"

double
estimate_prefixes(const WideTable *table, int nparts)
{
	Probe probe;
	double prefixes;

	if (nparts == 0)
		return 1;
	probe_begin(&probe, table);
	prefixes = probe_prefixes(&probe, nparts);
	probe_end(&probe);
	return prefixes;
}
