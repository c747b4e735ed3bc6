/*
 * analyze.h
 *		ANALYZE, and the statistics that stand in for it.
 */
#ifndef WIDECOL_ANALYZE_H
#define WIDECOL_ANALYZE_H

#include "foreign/fdwapi.h"

/* The AnalyzeForeignTable callback. */
extern bool analyze_table(Relation relation, AcquireSampleRowsFunc *acquire, BlockNumber *pages);

#endif
