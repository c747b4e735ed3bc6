/*
 * PostgreSQL 15 does not mark a module's entry points for export, so -fvisibility=hidden would hide them too.
 * The Makefile includes this file ahead of every C file on that version.
 */
#ifndef WIDECOL_PG15_EXPORTS_H
#define WIDECOL_PG15_EXPORTS_H

#define PGDLLEXPORT __attribute__((visibility("default")))

#include "postgres.h"

#include "fmgr.h"

extern PGDLLEXPORT void _PG_init(void);

#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name)                                                                                      \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                                                   \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void);                                                   \
	const Pg_finfo_record *pg_finfo_##name(void)                                                                       \
	{                                                                                                                  \
		static const Pg_finfo_record version_1 = {1};                                                                  \
		return &version_1;                                                                                             \
	}                                                                                                                  \
	extern int no_such_variable

#endif
