/*
 * admin.h
 *		What the maintenance functions share.
 */
#ifndef WIDECOL_ADMIN_H
#define WIDECOL_ADMIN_H

#include "nodes/pg_list.h"

/* The OID of the table, or those of the widecol partitions of a partitioned one. */
extern List *tables_under(Oid relid);

#endif
