/*
 * sample.h
 *		Small looks into a store, for the planner.
 */
#ifndef WIDECOL_SAMPLE_H
#define WIDECOL_SAMPLE_H

#include "fdw/tuple.h"

/* About an ordinary table's, for where PostgreSQL weighs a table in pages. */
#define ROWS_PER_PAGE 64

/* The MemStore has no directory to sample by, so this many of its first rows stand for all. */
#define SAMPLED_FRESH_ROWS 16384

/* A view in a memory context of its own, which is current from probe_begin() to probe_end(). */
typedef struct Probe
{
	View *view;
	FileCursor *cursor; /* made when it is needed */
	ReadCounters counters;
	MemoryContext context;
	MemoryContext caller;
} Probe;

extern void probe_begin(Probe *probe, const WideTable *table);
extern void probe_end(Probe *probe);

/* About how many live rows there are, in all or in a range.  A range reads the blocks at its ends. */
extern double probe_rows(const Probe *probe);
extern double probe_rows_in(Probe *probe, const KeyRange *range);

/* About how many values the first "nparts" key parts have. */
extern double probe_prefixes(Probe *probe, int nparts);

typedef struct ColumnSample
{
	Datum *values;
	bool *nulls;
	int count;

	/* Estimates for the whole table. */
	double rows;
	double distinct;
} ColumnSample;

/* False if there are no rows, or the values are too long to be of use. */
extern bool probe_column(Probe *probe, Relation relation, AttrNumber attnum, ColumnSample *sample);

/* The directory lives until the next file is opened. */
extern const BlockInfo *probe_open_file(Probe *probe, const FileInfo *file, int *nblocks);

/* Of "count" things, the index of the nth of "samples" that are spread evenly. */
static inline int
nth_sample(int n, int samples, int count)
{
	return (int) ((2 * (int64) n + 1) * count / (2 * (int64) samples));
}

/* The layer with the most rows, or NULL. */
extern const Layer *largest_layer(const Manifest *manifest, int64 *rows);

#endif
