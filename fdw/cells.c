/*
 * cells.c
 *		How the columns of a cells_of table match the table beneath, and who may use them.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "fdw/cells.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

static const char *const field_names[CELLS_FIELDS] = {"family", "qualifier", "ts", "value"};
static const Oid field_types[CELLS_FIELDS] = {TEXTOID, TEXTOID, TIMESTAMPTZOID, TEXTOID};

static void
refuse_columns(Relation cells, Relation beneath, const WideTable *table, const char *detail)
{
	StringInfoData wanted;

	initStringInfo(&wanted);
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		Form_pg_attribute key = TupleDescAttr(RelationGetDescr(beneath), table->keys[i].attnum - 1);

		appendStringInfo(&wanted, "%s %s, ", quote_identifier(NameStr(key->attname)),
						 format_type_with_typemod(key->atttypid, key->atttypmod));
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			 errmsg("columns of \"%s\" do not suit the cells of \"%s\"", RelationGetRelationName(cells),
					RelationGetRelationName(beneath)),
			 errdetail_internal("%s", detail),
			 errhint("Its columns must be (%sfamily text, qualifier text, ts timestamptz, value text).", wanted.data)));
}

/* Takes the column of that name out of "free", or returns InvalidAttrNumber. */
static AttrNumber
take_column(Relation cells, Bitmapset **free, const char *name)
{
	int attnum = attnameAttNum(cells, name, false);

	if (attnum <= 0 || !bms_is_member(attnum, *free))
		return InvalidAttrNumber;
	*free = bms_del_member(*free, attnum);
	return (AttrNumber) attnum;
}

static void
check_column(Relation cells, Relation beneath, const WideTable *table, AttrNumber attnum, const char *name, Oid type)
{
	if (attnum == InvalidAttrNumber)
		refuse_columns(cells, beneath, table, psprintf("It has no column \"%s\".", name));
	if (getBaseType(attnumTypeId(cells, attnum)) != getBaseType(type))
		refuse_columns(
			cells, beneath, table,
			psprintf("Column \"%s\" is not of type %s.", NameStr(*attnumAttName(cells, attnum)), format_type_be(type)));
}

static void
match_columns(Relation cells, Relation beneath, CellsLayout *layout)
{
	const WideTable *table = layout->table;
	Bitmapset *free = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(cells); i++)
	{
		if (!TupleDescAttr(RelationGetDescr(cells), i)->attisdropped)
			free = bms_add_member(free, i + 1);
	}
	for (int i = 0; i < table->schema->nkeys; i++)
	{
		Form_pg_attribute key = TupleDescAttr(RelationGetDescr(beneath), table->keys[i].attnum - 1);

		layout->keys[i] = take_column(cells, &free, NameStr(key->attname));
		check_column(cells, beneath, table, layout->keys[i], NameStr(key->attname), key->atttypid);
	}
	for (int i = 0; i < CELLS_FIELDS; i++)
		layout->fields[i] = take_column(cells, &free, field_names[i]);
	for (int i = 0; i < CELLS_FIELDS; i++)
	{
		/* A rowkey column has that name, so this one goes by its position. */
		if (layout->fields[i] == InvalidAttrNumber && attnameAttNum(cells, field_names[i], false) > 0 &&
			!bms_is_empty(free))
			layout->fields[i] = take_column(cells, &free, NameStr(*attnumAttName(cells, bms_next_member(free, -1))));
		check_column(cells, beneath, table, layout->fields[i], field_names[i], field_types[i]);
	}
	if (!bms_is_empty(free))
		refuse_columns(
			cells, beneath, table,
			psprintf("Column \"%s\" is one too many.", NameStr(*attnumAttName(cells, bms_next_member(free, -1)))));
}

static int
compare_columns(const void *a, const void *b, void *arg)
{
	const WideAttr *attrs = arg;
	const WideAttr *first = &attrs[*(const AttrNumber *) a - 1];
	const WideAttr *second = &attrs[*(const AttrNumber *) b - 1];
	int order = strcmp(first->family, second->family);

	if (order == 0)
		order = (first->role == ATTR_MAP) - (second->role == ATTR_MAP);
	return order != 0 ? order : strcmp(first->qualifier, second->qualifier);
}

void
cells_layout(Relation cells, LOCKMODE lockmode, CellsLayout *layout)
{
	Relation beneath = widetable_open(widetable_get(cells)->cells_of, lockmode, false);
	const WideTable *table = widetable_get(beneath);

	if (OidIsValid(table->index_of))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot show the cells of index table \"%s\"", RelationGetRelationName(beneath)),
						errhint("Name the table that it indexes in cells_of.")));
	layout->table = table;
	match_columns(cells, beneath, layout);

	layout->columns = palloc(table->natts * sizeof(AttrNumber));
	layout->ncolumns = 0;
	for (int i = 0; i < table->natts; i++)
	{
		AttrRole role = table->attrs[i].role;
		char generated = TupleDescAttr(RelationGetDescr(beneath), i)->attgenerated;
		bool stored = generated == '\0' || generated == ATTRIBUTE_GENERATED_STORED;

		if (stored && (role == ATTR_CELL || role == ATTR_COUNTER || role == ATTR_MAP))
			layout->columns[layout->ncolumns++] = (AttrNumber) (i + 1);
	}
	table_close(beneath, NoLock);
	qsort_arg(layout->columns, layout->ncolumns, sizeof(AttrNumber), compare_columns, table->attrs);
}

void
cells_require(const CellsLayout *layout, AttrNumber attnum, Oid user, AclMode privilege)
{
	Oid relid = layout->table->relid;

	if (pg_class_aclcheck(relid, user, privilege) == ACLCHECK_OK)
		return;
	if (attnum == InvalidAttrNumber)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
	if (pg_attribute_aclcheck(relid, attnum, user, privilege) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for foreign table %s", get_rel_name(relid)),
						errdetail("Its cells are reached only with the privilege on column \"%s\".",
								  get_attname(relid, attnum, false)),
						layout->table->attrs[attnum - 1].role != ATTR_KEY && privilege == ACL_SELECT
							? errhint("Leave that column out with a condition on family and qualifier.")
							: 0));
}

void
cells_require_key(const CellsLayout *layout, Oid user, AclMode privilege)
{
	for (int i = 0; i < layout->table->schema->nkeys; i++)
		cells_require(layout, layout->table->keys[i].attnum, user, privilege);
}
