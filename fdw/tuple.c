/*
 * tuple.c
 *		Rows of a scanner as datums, and datums as rowkeys.
 */
#include "postgres.h"

#include "fdw/tuple.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

void
tuple_undecodable(const WideTable *table, Scanner *scanner, AttrNumber attnum)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("column \"%s\" of widecol table \"%s\" holds a value that cannot be read",
						   get_attname(table->relid, attnum, false), get_rel_name(table->relid)),
					errhint("Run widecol.verify() on the table to find the damaged file.")));
	pg_unreachable();
}

static Datum
read_map(const WideTable *table, Scanner *scanner, int row, AttrNumber attnum)
{
	MapBuilder *builder = mapcodec_begin();
	Bytes qualifier;
	Value value;

	scanner_map_seek(scanner, table->attrs[attnum - 1].slot, row, bytes_of("", 0));
	while (scanner_map_next(scanner, &qualifier, &value))
	{
		CHECK_FOR_INTERRUPTS();
		if (!mapcodec_add(builder, qualifier, value))
			tuple_undecodable(table, scanner, attnum);
	}
	return mapcodec_finish(builder);
}

Datum
tuple_read_attr(const WideTable *table, Scanner *scanner, int row, AttrNumber attnum, bool *isnull)
{
	const WideAttr *attr = &table->attrs[attnum - 1];
	Datum datum = (Datum) 0;
	Value value;
	bool readable = true;

	*isnull = false;
	if (attr->role == ATTR_MAP)
		return read_map(table, scanner, row, attnum);
	if (attr->role == ATTR_TIMESTAMP)
		return TimestampTzGetDatum(scanner_timestamp(scanner, row));

	if (attr->role != ATTR_DROPPED && attr->value_slot >= 0 && scanner_value(scanner, attr->value_slot, row, &value))
		readable = codec_decode(&attr->codec, value, &datum);
	else if (attr->role == ATTR_KEY && scanner_value(scanner, attr->slot, row, &value))
		readable = keycodec_decode(&table->keys[attr->slot].codec, value, &datum);
	else
		*isnull = true;
	if (!readable)
		tuple_undecodable(table, scanner, attnum);
	return datum;
}

void
tuple_read_row(const WideTable *table, Scanner *scanner, int row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	for (int i = 0; i < table->natts; i++)
		slot->tts_values[i] = tuple_read_attr(table, scanner, row, (AttrNumber) (i + 1), &slot->tts_isnull[i]);
	ExecStoreVirtualTuple(slot);
}

static void
refuse_null_key(const WideTable *table, AttrNumber attnum)
{
	ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("null value in rowkey column \"%s\" of relation \"%s\"",
						   get_attname(table->relid, attnum, false), get_rel_name(table->relid)),
					errhint("Every rowkey column needs a value.")));
}

static void
check_key_size(const WideTable *table, int64 size)
{
	if (size > MAX_KEY_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("rowkey of relation \"%s\" is too long", get_rel_name(table->relid)),
						errdetail("It takes %lld bytes; the limit is %d.", (long long) size, MAX_KEY_BYTES),
						errhint("Use a hash of the long value in the rowkey, and keep the value in another column.")));
}

void
tuple_encode_key(const WideTable *table, const Datum *values, const bool *isnull, StringInfo out)
{
	const Schema *schema = table->schema;
	Value parts[MAX_KEY_PARTS];
	bool nulls[MAX_KEY_PARTS];

	for (int i = 0; i < schema->nkeys; i++)
	{
		const WideKey *key = &table->keys[i];

		nulls[i] = isnull[key->attnum - 1];
		if (nulls[i] && !schema->columns[i].nullable)
			refuse_null_key(table, key->attnum);
		parts[i] = nulls[i] ? value_of_int(0) : keycodec_encode(&key->codec, values[key->attnum - 1]);
		if (parts[i].data != NULL)
			check_key_size(table, parts[i].n);
	}
	rowkey_encode(out, schema, parts, nulls);
	check_key_size(table, out->len);
}
