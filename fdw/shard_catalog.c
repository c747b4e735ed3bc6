/*
 * shard_catalog.c
 *		The partitions of a distributed table: their bounds, their locks, and where they point.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "fdw/catalog.h"
#include "fdw/shard.h"
#include "fdw/widetable.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* A new shard grows with no ANALYZE to say so. */
#define LEAST_ESTIMATE 10000

PG_FUNCTION_INFO_V1(widecol_shard_ranges);
PG_FUNCTION_INFO_V1(widecol_shard_key);
PG_FUNCTION_INFO_V1(widecol_shard_lock);
PG_FUNCTION_INFO_V1(widecol_shard_await);
PG_FUNCTION_INFO_V1(widecol_shard_point);

bool
shard_is_marked(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		if (strcmp(rel->trigdesc->triggers[i].tgname, SHARD_TRIGGER) == 0)
			return true;
	}
	return false;
}

bool
shard_is_distributed(Relation rel)
{
	return rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE && shard_is_marked(rel);
}

void
shard_require_owner(Oid relid)
{
	Oid owner = catalog_owner(relid);

	if (!OidIsValid(owner))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", relid)));
	if (!has_privs_of_role(GetUserId(), owner))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), get_rel_name(relid));
}

static Datum
bound_text(List *bound, bool *isnull)
{
	const PartitionRangeDatum *first = linitial(bound);
	Oid output;
	bool is_varlena;

	*isnull = first->kind != PARTITION_RANGE_DATUM_VALUE;
	if (*isnull)
		return (Datum) 0;
	getTypeOutputInfo(castNode(Const, first->value)->consttype, &output, &is_varlena);
	return CStringGetTextDatum(OidOutputFunctionCall(output, castNode(Const, first->value)->constvalue));
}

static void
add_range(ReturnSetInfo *result, int shard, Oid partition)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
	Datum values[4] = {Int32GetDatum(shard), ObjectIdGetDatum(partition)};
	bool nulls[4] = {false};
	const PartitionBoundSpec *bound = NULL;
	Datum stored;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return;
	stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);
	if (!isnull)
		bound = stringToNode(TextDatumGetCString(stored));
	ReleaseSysCache(tuple);
	if (bound == NULL || bound->lowerdatums == NIL)
		return;
	values[2] = bound_text(bound->lowerdatums, &nulls[2]);
	values[3] = bound_text(bound->upperdatums, &nulls[3]);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* In key order.  It keeps no lock, so a query over widecol.shards can move what it finds. */
Datum
widecol_shard_ranges(PG_FUNCTION_ARGS)
{
	Relation rel = try_relation_open(PG_GETARG_OID(0), AccessShareLock);

	InitMaterializedSRF(fcinfo, 0);
	if (rel == NULL)
		PG_RETURN_VOID();
	if (shard_is_distributed(rel))
	{
		PartitionDesc partitions = RelationGetPartitionDesc(rel, true);

		for (int i = 0; i < partitions->nparts; i++)
			add_range((ReturnSetInfo *) fcinfo->resultinfo, i + 1, partitions->oids[i]);
	}
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

/* It keeps no lock either. */
Datum
widecol_shard_key(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation rel = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? relation_open(relid, AccessShareLock) : NULL;
	AttrNumber attnum;

	if (rel != NULL && shard_is_distributed(rel))
		attnum = RelationGetPartitionKey(rel)->partattrs[0];
	else
	{
		rel = widetable_open(relid, AccessShareLock, false);
		attnum = widetable_get(rel)->keys[0].attnum;
	}
	relation_close(rel, AccessShareLock);
	return DirectFunctionCall1(namein, CStringGetDatum(get_attname(relid, attnum, false)));
}

/* LOCK TABLE takes no foreign table. */
Datum
widecol_shard_lock(PG_FUNCTION_ARGS)
{
	shard_require_owner(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), PG_GETARG_BOOL(1) ? AccessExclusiveLock : ExclusiveLock);
	PG_RETURN_VOID();
}

/* Waits for the transactions that use the table now, and holds up no others. */
Datum
widecol_shard_await(PG_FUNCTION_ARGS)
{
	LOCKTAG tag;

	shard_require_owner(PG_GETARG_OID(0));
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, PG_GETARG_OID(0));
	WaitForLockers(tag, AccessExclusiveLock, false);
	PG_RETURN_VOID();
}

static void
check_new_server(Oid relid, const ForeignServer *server)
{
	Oid wrapper = GetForeignServer(GetForeignTable(relid)->serverid)->fdwid;
#if PG_VERSION_NUM >= 160000
	AclResult result = object_aclcheck(ForeignServerRelationId, server->serverid, GetUserId(), ACL_USAGE);
#else
	AclResult result = pg_foreign_server_aclcheck(server->serverid, GetUserId(), ACL_USAGE);
#endif

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FOREIGN_SERVER, server->servername);
	if (server->fdwid != wrapper || strcmp(GetForeignDataWrapper(wrapper)->fdwname, "postgres_fdw") != 0)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" cannot be a shard on server \"%s\"", get_rel_name(relid), server->servername)));
}

static Datum
options_with_name(Oid relid, const char *name)
{
	ArrayBuildState *options = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, GetForeignTable(relid)->options)
	{
		const DefElem *option = lfirst(cell);
		const char *value = strcmp(option->defname, "table_name") == 0 ? name : strVal(option->arg);

		accumArrayResult(options, CStringGetTextDatum(psprintf("%s=%s", option->defname, value)), false, TEXTOID,
						 CurrentMemoryContext);
	}
	return makeArrayResult(options, CurrentMemoryContext);
}

static void
write_destination(Oid relid, Oid server, const char *name)
{
	Relation catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	Oid old_server = GetForeignTable(relid)->serverid;
	Datum values[Natts_pg_foreign_table] = {ObjectIdGetDatum(relid), ObjectIdGetDatum(server),
											options_with_name(relid, name)};
	bool nulls[Natts_pg_foreign_table] = {false};
	HeapTuple old = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));

	CatalogTupleUpdate(catalog, &old->t_self, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	changeDependencyFor(RelationRelationId, relid, ForeignServerRelationId, old_server, server);
	table_close(catalog, RowExclusiveLock);
}

/* This also invalidates the plans that name the table. */
static void
write_estimate(Oid relid, int64 rows)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	((Form_pg_class) GETSTRUCT(tuple))->reltuples = (float4) Max(rows, LEAST_ESTIMATE);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
}

/*
 * (partition, server, name, rows).  No ALTER changes a foreign table's server,
 * and a new partition would lock the whole table, which the waiting writers have
 * open.  Readers may go on: the old place has the same rows until they have left.
 */
Datum
widecol_shard_point(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	const ForeignServer *server = GetForeignServerByName(NameStr(*PG_GETARG_NAME(1)), false);

	shard_require_owner(relid);
	LockRelationOid(relid, ExclusiveLock);
	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("relation with OID %u is not a shard", relid)));
	LockDatabaseObject(ForeignServerRelationId, server->serverid, 0, AccessShareLock);
	check_new_server(relid, server);
	write_destination(relid, server->serverid, NameStr(*PG_GETARG_NAME(2)));
	write_estimate(relid, PG_GETARG_INT64(3));
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
