/*
 * index_def.c
 *		What an index holds, from its table's index_layout option.
 *
 * A layout reads "1 1 c3,k0,k1,c5 0 by_peer": its version, the number of
 * declared key parts, a source for each attribute, index_retention(), and the
 * index's name.  It names no column, so a rename or a dump leaves it right.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "fdw/index_internal.h"
#include "port/pg_crc32c.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#define LAYOUT_VERSION 1

char *
index_layout(const IndexDef *def)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "%d %d", LAYOUT_VERSION, def->ndeclared);
	for (int i = 0; i < def->nsources; i++)
		appendStringInfo(&out, "%c%c%u", i ? ',' : ' ', (char) def->sources[i].kind, def->sources[i].number);
	appendStringInfo(&out, " %u %s", def->retention, def->name);
	return out.data;
}

/* Reads a number and the character after it. */
static bool
take_number(const char **at, char separator, uint32 *number)
{
	char *end;

	*number = (uint32) strtoul(*at, &end, 10);
	if (end == *at || *end != separator)
		return false;
	*at = end + 1;
	return true;
}

static bool
parse_layout(IndexDef *def, const char *at)
{
	uint32 version;
	uint32 ndeclared;

	if (at == NULL || !take_number(&at, ' ', &version) || version != LAYOUT_VERSION ||
		!take_number(&at, ' ', &ndeclared) || ndeclared == 0 || ndeclared > (uint32) def->index->schema->nkeys)
		return false;
	def->ndeclared = (int) ndeclared;
	for (int i = 0; i < def->nsources; i++)
	{
		if (*at == '\0')
			return false;
		def->sources[i].kind = (SourceKind) *at++;
		if (!take_number(&at, i + 1 < def->nsources ? ',' : ' ', &def->sources[i].number))
			return false;
	}
	if (!take_number(&at, ' ', &def->retention))
		return false;
	def->name = at;
	return true;
}

static AttrNumber
find_source(const WideTable *table, const IndexSource *source)
{
	if (source->kind == SOURCE_KEY && source->number < (uint32) table->schema->nkeys)
		return table->keys[source->number].attnum;
	for (int i = 0; source->kind == SOURCE_CELL && i < table->natts; i++)
	{
		const WideAttr *attr = &table->attrs[i];

		if ((attr->role == ATTR_CELL || attr->role == ATTR_COUNTER) &&
			table->schema->columns[attr->slot].id == source->number)
			return (AttrNumber) (i + 1);
	}
	return InvalidAttrNumber;
}

/* The owner can write a layout, by way of a dump, so nothing in it is trusted. */
static bool
attribute_matches(const IndexDef *def, int i)
{
	const IndexSource *source = &def->sources[i];
	const WideAttr *own = &def->index->attrs[i];
	int nkeys = def->index->schema->nkeys;
	const Codec *theirs;

	if (i < nkeys ? own->role != ATTR_KEY || own->slot != i : own->role != ATTR_CELL)
		return false;
	if (source->kind == SOURCE_END || source->kind == SOURCE_START)
		return def->expiring && own->codec.type == TIMESTAMPTZOID &&
			   i == (source->kind == SOURCE_END ? nkeys : def->nsources) - 1;
	if (source->attnum == InvalidAttrNumber)
		return false;
	theirs = &def->table->attrs[source->attnum - 1].codec;
	return own->codec.type == theirs->type && own->codec.typmod == theirs->typmod;
}

static bool
resolve_sources(IndexDef *def)
{
	bool matches = true;

	def->expiring = def->sources[def->nsources - 1].kind == SOURCE_START;
	for (int i = 0; i < def->nsources; i++)
	{
		def->sources[i].attnum = find_source(def->table, &def->sources[i]);
		matches &= attribute_matches(def, i);
	}
	for (int slot = 0; slot < def->table->schema->nkeys; slot++)
	{
		def->key_slots[slot] = index_attnum_of(def, def->table->keys[slot].attnum) - 1;
		matches &= def->key_slots[slot] >= 0 && def->key_slots[slot] < def->index->schema->nkeys;
	}
	return matches;
}

IndexDef *
index_open_def(const WideTable *table, Oid index_relid, LOCKMODE lockmode, bool any)
{
	Relation rel = try_table_open(index_relid, lockmode);
	IndexDef *def;

	if (rel == NULL)
		return NULL;
	def = palloc0(sizeof(IndexDef));
	def->table = table;
	def->index = widetable_get(rel);
	def->nsources = def->index->natts;
	def->sources = palloc0(def->nsources * sizeof(IndexSource));
	if (def->index->schema->nkeys <= MAX_KEY_PARTS && def->index->schema->salt_buckets == 0 &&
		parse_layout(def, def->index->index_layout))
		def->matches = resolve_sources(def);
	else
		def->name = pstrdup(RelationGetRelationName(rel));
	table_close(rel, NoLock);

	if (!def->matches && !any)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("index \"%s\" does not match widecol table \"%s\"", def->name, get_rel_name(table->relid)),
				 errhint("Drop it with widecol.drop_index(), and create it again.")));
	return def;
}

AttrNumber
index_attnum_of(const IndexDef *def, AttrNumber attnum)
{
	for (int i = 0; i < def->nsources; i++)
	{
		if (def->sources[i].attnum == attnum)
			return (AttrNumber) (i + 1);
	}
	return InvalidAttrNumber;
}

bool
index_covers(const IndexDef *def, const Bitmapset *attrs)
{
	for (int attnum = -1; (attnum = bms_next_member(attrs, attnum)) >= 0;)
	{
		if (def->table->attrs[attnum - 1].role != ATTR_DROPPED && !index_attnum_of(def, (AttrNumber) attnum))
			return false;
	}
	return true;
}

static const Retention *
rules_in_force(const Column *column)
{
	return column->role == COLUMN_PASSIVE ? NULL : &column->rules[column->nrules - 1];
}

bool
index_table_expires(const WideTable *table)
{
	for (int slot = table->schema->nkeys; slot < table->schema->ncolumns; slot++)
	{
		const Retention *rules = rules_in_force(&table->schema->columns[slot]);

		if (rules != NULL && rules->ttl != TTL_FOREVER)
			return true;
	}
	return false;
}

/* Without a TTL, only deleted versions can push a cell's newest value out. */
uint32
index_retention(const WideTable *table)
{
	bool expires = index_table_expires(table);
	pg_crc32c crc = 0;

	for (int slot = table->schema->nkeys; slot < table->schema->ncolumns; slot++)
	{
		const Column *column = &table->schema->columns[slot];
		const Retention *rules = rules_in_force(column);
		const char *text;

		if (rules == NULL || (!expires && rules->keep_deleted == KEEP_DELETED_FALSE))
			continue;
		text = psprintf("%u %lld %d %d %d;", column->id, (long long) rules->ttl, rules->versions, rules->min_versions,
						(int) rules->keep_deleted);
		COMP_CRC32C(crc, text, strlen(text));
	}
	return crc;
}

/*
 * The entries were written in the transaction that wrote the catalog row, from
 * all that was committed then, which can be more than its own snapshot saw.
 */
bool
index_serves(const IndexDef *def, Snapshot snapshot)
{
	HeapTuple tuple = SearchSysCache1(FOREIGNTABLEREL, ObjectIdGetDatum(def->index->relid));
	TransactionId xmin;
	bool serves;

	if (!HeapTupleIsValid(tuple))
		return false;
	xmin = HeapTupleHeaderGetXmin(tuple->t_data);
	if (TransactionIdIsCurrentTransactionId(xmin))
		serves = !IsolationUsesXactSnapshot() && HeapTupleHeaderGetCmin(tuple->t_data) < snapshot->curcid;
	else
		serves = !XidInMVCCSnapshot(xmin, snapshot);
	ReleaseSysCache(tuple);
	return serves;
}

void
index_check_read(const WideTable *index, Oid userid)
{
	AclResult result = pg_class_aclcheck(index->index_of, userid, ACL_SELECT);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FOREIGN_TABLE, get_rel_name(index->index_of));
}
