/*
 * ddl_cells.c
 *		The shape of a cells_of table, and its tie to the table beneath.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "fdw/ddl.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

static const CatalogColumn cell_columns[] = {{.name = "family", .type = TEXTOID},
											 {.name = "qualifier", .type = TEXTOID},
											 {.name = "ts", .type = TIMESTAMPTZOID},
											 {.name = "value", .type = TEXTOID}};

Oid
ddl_require_beneath(const CatalogTable *table, OptionId id)
{
	Oid relid = catalog_beneath(table, id);

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("option \"%s\" of table \"%s\" names no widecol table: %s", option_name(id), table->name,
					   option_text(table->options, id)),
				errhint("Create or restore that table first."));
	return relid;
}

/* The key columns, then the four of a cell. */
static List *
wanted_columns(const CatalogTable *beneath)
{
	List *keys = definition_items(beneath, OPT_ROWKEY);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, keys)
		columns = lappend(columns, unconstify(CatalogColumn *, ((ColumnItem *) lfirst(cell))->column));
	for (size_t i = 0; i < lengthof(cell_columns); i++)
		columns = lappend(columns, unconstify(CatalogColumn *, &cell_columns[i]));
	return columns;
}

static int
hint_columns(List *wanted)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, wanted)
	{
		const CatalogColumn *column = lfirst(cell);

		appendStringInfo(&text, "%s%s %s", text.len > 0 ? ", " : "", quote_identifier(column->name),
						 format_type_be(column->type));
	}
	return errhint("Give it the columns (%s), with no column options.", text.data);
}

Oid
ddl_check_cells(const CatalogTable *cells)
{
	const CatalogTable *beneath = catalog_read(ddl_require_beneath(cells, OPT_CELLS_OF));
	List *wanted;
	int position = 0;
	bool fits = true;

	if (list_length(cells->options) > 1)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
				errmsg("option \"cells_of\" must be a table's only option"),
				errhint("Set other options on the table beneath."));
	if (beneath == NULL || option_text(beneath->options, OPT_CELLS_OF) || option_text(beneath->options, OPT_INDEX_OF))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("table %s has no cells of its own", option_text(cells->options, OPT_CELLS_OF)),
				errhint("Name a widecol table that is neither an index nor a cells_of table."));
	wanted = wanted_columns(beneath);
	for (int i = 0; i < cells->natts; i++)
	{
		const CatalogColumn *column = &cells->columns[i];
		const CatalogColumn *model = position < list_length(wanted) ? list_nth(wanted, position) : NULL;

		if (column->name == NULL)
			continue;
		fits &= model != NULL && getBaseType(column->type) == getBaseType(model->type) && column->options == NIL;
		position++;
	}
	if (!fits || position != list_length(wanted))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("columns of table \"%s\" do not suit the cells of \"%s\"", cells->name, beneath->name),
				hint_columns(wanted));
	return beneath->relid;
}

void
ddl_settle_cells(CatalogTable *cells)
{
	List *name = catalog_parse_name(option_text(cells->options, OPT_CELLS_OF));
	Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(name), AccessShareLock, true);

	/* A restore has no search path, and may create the table beneath later. */
	if (!OidIsValid(relid) && !check_function_bodies && !OidIsValid(catalog_beneath(cells, OPT_CELLS_OF)))
		return;
	if (OidIsValid(relid))
		catalog_write_options(cells, option_set(cells->options, OPT_CELLS_OF, catalog_reference(relid, cells->schema)));
	ddl_check_cells(cells);
}

/* The dependency still knows the table, whatever it is called now. */
static void
follow_beneath(Oid relid, Oid beneath)
{
	CatalogTable *cells;

	LockRelationOid(relid, AccessExclusiveLock);
	cells = catalog_read_table(relid);
	if (cells != NULL)
		catalog_write_options(cells,
							  option_set(cells->options, OPT_CELLS_OF, catalog_reference(beneath, cells->schema)));
}

void
ddl_follow_cells(void)
{
	List *tables = catalog_tables_with(OPT_CELLS_OF);
	ListCell *cell;

	foreach(cell, tables)
	{
		const CatalogTable *cells = lfirst(cell);
		List *needed = catalog_dependencies(cells->relid, DEPENDENCY_NORMAL);
		ListCell *other;

		if (list_member_oid(needed, catalog_beneath(cells, OPT_CELLS_OF)))
			continue;
		foreach(other, needed)
		{
			const CatalogTable *table = catalog_read_table(lfirst_oid(other));

			if (table != NULL && option_text(table->options, OPT_CELLS_OF) == NULL)
				follow_beneath(cells->relid, table->relid);
		}
	}
}
