/*
 * rowwriter.h
 *		One command's locks on, and writes to, the rows of one table.
 *
 * A row is written in steps: lock its key, read it if need be, add a record.
 * The writer keeps the indexes right, and the order of all this backend's writes.
 * rowedit.h makes the records from datums.
 */
#ifndef WIDECOL_ROWWRITER_H
#define WIDECOL_ROWWRITER_H

#include "storage/lockdefs.h"

#include "fdw/widetable.h"
#include "storage/rowlock.h"
#include "storage/scanner.h"

typedef struct RowWriter RowWriter;

/* A row of a scanner's batch. */
typedef struct StoredRow
{
	Scanner *scanner; /* NULL where there is no row */
	int row;
} StoredRow;

/* What has happened to a row since the writer's snapshot. */
typedef enum RowFate
{
	ROW_UNCHANGED,
	ROW_WRITTEN_BY_COMMAND,
	ROW_WRITTEN_BY_LATER_COMMAND, /* of this transaction, as from a trigger */
	ROW_WRITTEN_BY_OTHERS
} RowFate;

/*
 * Lives in the current memory context and writes under "cid".  "snapshot" is
 * the one that the command reads with; it may be NULL if rowwriter_fate() is not
 * called.  Checks no privileges.
 */
extern RowWriter *rowwriter_begin(const WideTable *table, CommandId cid, Snapshot snapshot);

/* Writes out what is buffered.  Without this call, that is lost. */
extern void rowwriter_end(RowWriter *writer);

/* Returns false for a row that LockWaitSkip skips. */
extern bool rowwriter_lock(RowWriter *writer, Bytes key, RowLockMode mode, LockWaitPolicy policy);

/*
 * Locks the row that the snapshot shows under "key", and tells its fate.  If
 * others have moved the row, "key" is replaced with the one that it has now.
 */
extern bool rowwriter_lock_seen(RowWriter *writer, StringInfo key, RowLockMode mode, LockWaitPolicy policy,
								RowFate *fate);

/* Lets other transactions follow a row to its new key. */
extern void rowwriter_note_move(RowWriter *writer, Bytes from, Bytes to);

/* The next three take the key that was locked last, in a mode other than ROWLOCK_PUT. */
extern RowFate rowwriter_fate(RowWriter *writer, Bytes key);

/* The row as it is now.  It stays readable, while "key" stays, until the next of these three calls. */
extern StoredRow rowwriter_read(RowWriter *writer, Bytes key);

/* Whether there is a row now; cheaper than a read where the writer has just written it. */
extern bool rowwriter_exists(RowWriter *writer, Bytes key);

/* Like rowwriter_read(), but may miss what the writer has added since rowwriter_spill(). */
extern StoredRow rowwriter_read_spilled(RowWriter *writer, Bytes key);

/* Whether repeating the last such read, of a key that was locked last, would show the same. */
extern bool rowwriter_read_is_current(const RowWriter *writer);

extern void rowwriter_spill(RowWriter *writer);

/*
 * A write is stamped when it is spilled, which is too late to show the time.  This
 * locks the key, and returns a timestamp above those of all writes that came before.
 */
extern int64 rowwriter_take_timestamp(RowWriter *writer, Bytes key);

/* Adds a record, whose key is locked in a mode other than ROWLOCK_SHARE. */
extern void rowwriter_add(RowWriter *writer, Bytes record);

/* Raises an error while widecol.as_of is set, and for an index table. */
extern void rowwriter_check_writable(Relation rel, const WideTable *table);

/* Raises 40001 unless the transaction is READ COMMITTED. */
extern void rowwriter_refuse_stale_snapshot(bool deleted);

#endif
