/*
 * inspect.h
 *		What the functions behind the statistics views share.
 */
#ifndef WIDECOL_INSPECT_H
#define WIDECOL_INSPECT_H

#include "access/relation.h"
#include "datatype/timestamp.h"
#include "fdw/widetable.h"
#include "funcapi.h"

#define MAX_INSPECT_COLUMNS 40

typedef struct Inspection
{
	Oid relid;
	const WideTable *table; /* NULL for the handler of a fault */
	bool may_see_keys;

	ReturnSetInfo *result;
	int ncolumns;
	Datum values[MAX_INSPECT_COLUMNS];
	bool nulls[MAX_INSPECT_COLUMNS];
} Inspection;

typedef void (*Inspector)(Inspection *inspection);

/* For a table that is damaged or has no usable store. */
typedef void (*FaultHandler)(Inspection *inspection, const ErrorData *error);

/*
 * Runs a set-returning function whose first argument is a table, unless that is
 * gone or the user may not see it.  Keeps no lock, so a view can cover any number
 * of tables.  Without "on_fault", a fault is a warning.
 */
extern Datum inspect(FunctionCallInfo fcinfo, Inspector inspector, FaultHandler on_fault);

/* Whoever may read the whole table sees all; pg_read_all_stats, and so pg_monitor, sees all but keys. */
extern bool inspect_is_visible(Oid relid, bool *with_keys);

/* Each adds the row's next column.  The row is returned when it has them all. */
extern void show(Inspection *inspection, Datum value, bool null);
extern void show_int(Inspection *inspection, int64 value);
extern void show_text(Inspection *inspection, const char *text); /* may be NULL */
extern void show_time(Inspection *inspection, TimestampTz time); /* NULL if 0 */
extern void show_milliseconds(Inspection *inspection, int64 microseconds);

/* As far as the user may see it; NULL for an empty key. */
extern char *inspect_key_text(const Inspection *inspection, Bytes key);

/* The bytes that the table's shadow tables and their indexes take on disk. */
extern int64 inspect_disk_bytes(Store *store);

#endif
