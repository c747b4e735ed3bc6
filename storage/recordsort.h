/*
 * recordsort.h
 *		Sorts records by key, in temporary files if need be.
 *
 * Records of one key keep their order.  Input is a batch's body: each record
 * after its length.
 */
#ifndef WIDECOL_RECORDSORT_H
#define WIDECOL_RECORDSORT_H

#include "nodes/pg_list.h"
#include "storage/fd.h"
#include "storage/record.h"

/* The memory that sorting takes for each record. */
#define SORT_BYTES_PER_RECORD 24

/* Sorted records in a temporary file, in pieces of whole records.  A BufFile would move 8 kB at a time. */
typedef struct ParkedRun
{
	File file;
	List *piece_sizes;
} ParkedRun;

/* The run lives in the current memory context, and its file under the current resource owner. */
extern ParkedRun *recordsort_park(Bytes records, int count);
extern void recordsort_discard(ParkedRun *run);

typedef struct RecordSort RecordSort;

/* Merges parked runs, oldest first, with newer records.  It changes neither, and lives in the current context. */
extern RecordSort *recordsort_begin(List *runs, Bytes records, int count);

/* False at the end.  A record lives until the second call after this one. */
extern bool recordsort_next(RecordSort *sort, Bytes *record);

#endif
