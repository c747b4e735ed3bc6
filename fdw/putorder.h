/*
 * putorder.h
 *		Keeps Puts, which wait for no other Put, serializable.
 *
 * PostgreSQL looks for cycles among read-write conflicts alone, because on an
 * ordinary table two concurrent writers of a row cannot both commit.  Here they
 * can.  So a Put poses as a reader of its key, and a later Put of that key then
 * conflicts with it, in the direction of the order of their writes.
 */
#ifndef WIDECOL_PUTORDER_H
#define WIDECOL_PUTORDER_H

#include "storage/bytes.h"

/* One statement's Puts to one table. */
typedef struct PutOrder PutOrder;

/* Lives in the current memory context; NULL unless the transaction is SERIALIZABLE. */
extern PutOrder *putorder_begin(Oid relid);

/* Before the record is spilled.  A Put that only adds to counters may come before or after others like it. */
extern void putorder_note(PutOrder *order, Bytes key, bool only_adds);

/* After the last spill.  May raise 40001. */
extern void putorder_end(PutOrder *order);

#endif
