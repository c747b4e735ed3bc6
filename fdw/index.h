/*
 * index.h
 *		Secondary indexes, as the rest of the wrapper meets them.
 *
 * An index is a widecol table whose rowkey is the indexed columns, then the
 * rest of the indexed table's rowkey.  It is exact: each spill of a write buffer
 * is followed, under the same command id, by the changes to the entries.
 */
#ifndef WIDECOL_INDEX_H
#define WIDECOL_INDEX_H

#include "foreign/fdwapi.h"

#include "fdw/widetable.h"
#include "storage/writebuffer.h"

typedef struct IndexWriter IndexWriter;

/*
 * Keeps the table's indexes in step with a new, empty buffer of its store.  The
 * caller locks each key exclusively before it adds a record.  Lives in the
 * current memory context; NULL if the table has no index.
 */
extern IndexWriter *index_writer_begin(const WideTable *table, WriteBuffer *buffer, CommandId cid);

/* Comes after writebuffer_end(); takes NULL too. */
extern void index_writer_end(IndexWriter *writer);

/* Empties the indexes of a table that is being truncated. */
extern void index_truncate(const WideTable *table);

/* Empties them, unread, and fills them again.  Needs AccessExclusiveLock on the table. */
extern void index_rebuild(const WideTable *table);

/*
 * After any ALTER of a table: its indexes take over its name and column names,
 * go with a dropped column, and are rebuilt if they would be stale.
 */
extern void index_follow_alter(Oid relid);

/* True while the DDL that runs is an index's own. */
extern bool index_ddl_running(void);

/* GetForeignPaths, which adds scans through the table's indexes, and the callbacks of those scans. */
extern void index_routines(FdwRoutine *routine);

/* For a query that names an index table: an error unless the user may read all of the table beneath. */
extern void index_check_read(const WideTable *index, Oid userid);

/* Compares an index with its table as "snapshot" sees them, and reports each difference. */
typedef void (*IndexFaultVisitor)(Oid index_relid, const char *detail, void *arg);
extern void index_verify(const WideTable *table, Oid index_relid, Snapshot snapshot, IndexFaultVisitor visit,
						 void *arg);

#endif
