/*
 * shard.h
 *		Distributed tables: partitioned tables over postgres_fdw, made by widecol.distribute().
 *
 * The work is done in SQL, in extension/5*.sql.  The C files do what SQL cannot.
 */
#ifndef WIDECOL_SHARD_H
#define WIDECOL_SHARD_H

#include "utils/relcache.h"

/* The statement trigger that marks a distributed table, and each of its partitions. */
#define SHARD_TRIGGER "widecol_distributed"

extern bool shard_is_marked(Relation rel);
extern bool shard_is_distributed(Relation rel);

/* An error unless the relation exists and the user owns it.  Takes no lock. */
extern void shard_require_owner(Oid relid);

/* An error while widecol.as_of is set, unless given InvalidOid. */
extern void shard_refuse_as_of(Oid relid);

/* Once for each backend. */
extern void shard_hooks_init(void);

#endif
