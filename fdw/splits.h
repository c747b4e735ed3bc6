/*
 * splits.h
 *		The first keys of a new table's regions, and keys as text.
 */
#ifndef WIDECOL_SPLITS_H
#define WIDECOL_SPLITS_H

#include "fdw/definition.h"

/*
 * The table's options with "splits_file" read and turned into "splits", and
 * with the points written so that no setting changes their meaning.
 */
extern List *splits_settle(const Definition *definition);

/* For a table that will not be settled now, lest someone with more privileges read the file later. */
extern void splits_refuse_file(List *options);

/* The sorted points that the options ask for, in the current memory context. */
extern Bytes *splits_points(const Definition *definition, int *count);

#endif
