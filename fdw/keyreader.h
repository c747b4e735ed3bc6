/*
 * keyreader.h
 *		The batches of exactly those rows whose keys meet a KeyQuals program.
 *
 * It walks the ranges, the salt buckets and a parallel scan's shares, so its
 * caller sees only batches.  It lives in the memory context that began it.
 */
#ifndef WIDECOL_KEYREADER_H
#define WIDECOL_KEYREADER_H

#include "commands/explain.h"
#include "foreign/fdwapi.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#include "fdw/tuple.h"

typedef struct KeyReader KeyReader;

typedef enum KeyOrder
{
	KEY_ORDER_ANY,
	KEY_ORDER_FORWARD, /* stored order, as if there were no salt */
	KEY_ORDER_REVERSE  /* the caller takes each batch's last row first */
} KeyOrder;

/*
 * "program" and "exprs" are those of a KeyQuals, after they went through the
 * plan.  Reads nothing, so it suits a plain EXPLAIN too.  With the first batch
 * it opens a view under the executor's snapshot and widecol.as_of.
 */
extern KeyReader *keyreader_begin(const WideTable *table, PlanState *parent, List *program, List *exprs,
								  KeyOrder order);
extern void keyreader_end(KeyReader *reader);

/* The next call evaluates the values again and starts over. */
extern void keyreader_rescan(KeyReader *reader);

/*
 * The next batch, or NULL, and the scanner to read its rows with.  That is not
 * always the same one, and serials compare only within one scanner.  It may be
 * called in any memory context.
 */
extern const Batch *keyreader_next(KeyReader *reader, Scanner **scanner);

/*
 * Drops the rest of the batch and all other rows that share their first
 * "nparts" key parts with "row".  The order must not be KEY_ORDER_ANY.
 */
extern void keyreader_skip_prefix(KeyReader *reader, int row, int nparts);

/* The caller adds the rows that it looks at to rows_examined. */
extern ReadCounters *keyreader_counters(KeyReader *reader);

/* Opens the view if need be. */
extern View *keyreader_view(KeyReader *reader);

/*
 * Fills in the parallel callbacks of a kind of scan whose fdw_state starts with
 * a pointer to its KeyReader.  The order must be KEY_ORDER_ANY.
 */
extern void keyreader_parallel_routines(FdwRoutine *routine);

/* An expression without Vars as SQL, or "?" if its value comes from another plan node. */
extern char *explain_value(Node *expr);

/* "Rowkey Ranges" and "Regions". */
extern void keyreader_explain(KeyReader *reader, ExplainState *es);

/* Shows the names of the first "nparts" key parts. */
extern void keyreader_explain_parts(const KeyReader *reader, const char *label, int nparts, ExplainState *es);

/* Under ANALYZE: "Blocks Read", "Bloom Skips" and "Rows Examined", with "more" added unless it is NULL. */
extern void keyreader_explain_counters(KeyReader *reader, const ReadCounters *more, ExplainState *es);

#endif
