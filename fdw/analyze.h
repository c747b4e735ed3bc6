/*
 * analyze.h
 *		ANALYZE, and the statistics that stand in for it.
 */
#ifndef WIDECOL_ANALYZE_H
#define WIDECOL_ANALYZE_H

#include "fdw/sample.h"
#include "foreign/fdwapi.h"

/* The AnalyzeForeignTable callback. */
extern bool analyze_table(Relation relation, AcquireSampleRowsFunc *acquire, BlockNumber *pages);

/* A row like those of pg_statistic, in the current memory context, or NULL. */
extern HeapTuple analyze_sample(Relation relation, AttrNumber attnum, const ColumnSample *sample);

#endif
