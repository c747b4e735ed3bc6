/*
 * scanner.h
 *		The live rows of a view, in key order, a batch at a time.
 *
 * Where one StoreFile alone covers a stretch of keys, a batch is a slice of one
 * of its blocks, and nothing is read or decoded until it is asked for.  A row
 * that needs merging is a batch of one.
 */
#ifndef WIDECOL_SCANNER_H
#define WIDECOL_SCANNER_H

#include "storage/rowkey.h"
#include "storage/view.h"

typedef struct Scanner Scanner;

/* Rows first to first + count - 1; a reverse scan's caller takes the last first. */
typedef struct Batch
{
	int first;
	int count;

	/*
	 * Equal for slices of one block, whose vectors are then the same, and
	 * otherwise different.
	 */
	uint64 serial;
	bool stored;	  /* a slice of a block, not a merged row */
	bool whole_block; /* so the block's bounds describe just these rows */
} Batch;

/*
 * Lives in the current memory context, and needs no ending other than that
 * context's; scanner_end() reports to the statistics.
 */
extern Scanner *scanner_begin(View *view, bool reverse);
extern void scanner_end(Scanner *scanner);

/*
 * Starts on a range, whose bytes must stay until the next seek.  Ranges may
 * come in any order; a seek into the blocks at hand reads nothing again.
 */
extern void scanner_seek(Scanner *scanner, const KeyRange *range);

/*
 * The next batch of the range, or NULL.  What the functions below return lives
 * until the next call.  Checks for interrupts.
 */
extern const Batch *scanner_next(Scanner *scanner);

/* All but rows_examined, which the caller adds to as it takes rows. */
extern ReadCounters *scanner_counters(Scanner *scanner);

/* A key part or a column that is no map, indexed by row. */
extern const Vector *scanner_vector(Scanner *scanner, int slot);

/* One value of it, without decoding the rest; false for NULL.  Lives until the next call for that slot. */
extern bool scanner_value(Scanner *scanner, int slot, int row, Value *value);

/* Bounds of the batch's whole block; false for a merged row. */
extern bool scanner_bounds(Scanner *scanner, int slot, Bounds *bounds);

/* The row's key; lives until the next call. */
extern Bytes scanner_key(Scanner *scanner, int row);

/* The stamp of the row's last write. */
extern int64 scanner_last_write(Scanner *scanner, int row);

/* The highest timestamp among the row's live cells. */
extern int64 scanner_timestamp(Scanner *scanner, int row);

/* The live versions of a cell that is in no map, newest first; they live until the next call. */
extern const VersionList *scanner_versions(Scanner *scanner, int slot, int row);

/* The same, but only the first is sure to be right: cheaper for a row with many fresh writes. */
extern const VersionList *scanner_newest_version(Scanner *scanner, int slot, int row);

/* Goes to the row's first cell in a map whose qualifier is at least "from". */
extern void scanner_map_seek(Scanner *scanner, int slot, int row, Bytes from);

/*
 * The next live cell of the last seek, by qualifier, in bounded memory.  The
 * bytes live until the next step.
 */
extern bool scanner_map_next(Scanner *scanner, Bytes *qualifier, Value *value);

/* The live versions of the cell that the last step returned. */
extern const VersionList *scanner_map_versions(Scanner *scanner);

/* A seek and a step: the newest value of one cell of a map; false if it has none. */
extern bool scanner_map_get(Scanner *scanner, int slot, int row, Bytes qualifier, Value *value);

/* A seek to one key, and its row in the batch, or -1.  "key" must stay until the next seek. */
extern int scanner_get(Scanner *scanner, Bytes key);

#endif
