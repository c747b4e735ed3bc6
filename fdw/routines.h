/*
 * routines.h
 *		How each part of the wrapper joins the handler and _PG_init().
 */
#ifndef WIDECOL_ROUTINES_H
#define WIDECOL_ROUTINES_H

#include "foreign/fdwapi.h"

/* Planning, scanning, EXPLAIN, ANALYZE and parallel scans. */
extern void scan_routines(FdwRoutine *routine);

/* INSERT, COPY, UPDATE, DELETE, TRUNCATE and row locks. */
extern void modify_routines(FdwRoutine *routine);

extern void settings_init(void);

#endif
