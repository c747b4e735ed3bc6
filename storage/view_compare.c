/*
 * view_compare.c
 *		Whether a row differs between two views.
 */
#include "postgres.h"

#include "storage/scanner.h"
#include "utils/memutils.h"

/* One view's row. */
typedef struct Side
{
	Scanner *scanner;
	int row;
} Side;

static bool
fresh_records_differ(const MemView *before, const MemView *after, Bytes key)
{
	const MemNode *node = after->memstore.header != NULL ? memstore_find(&after->memstore, key) : NULL;

	return node != NULL && memview_differ(before, after, node);
}

static bool
cells_differ(const Side *a, const Side *b, int slot)
{
	Value left;
	Value right;
	bool present = scanner_value(a->scanner, slot, a->row, &left);

	return present != scanner_value(b->scanner, slot, b->row, &right) || (present && !value_equal(left, right));
}

static bool
maps_differ(const Side *a, const Side *b, int slot)
{
	Bytes qualifiers[2];
	Value values[2];
	bool more = true;

	scanner_map_seek(a->scanner, slot, a->row, bytes_of("", 0));
	scanner_map_seek(b->scanner, slot, b->row, bytes_of("", 0));
	while (more)
	{
		more = scanner_map_next(a->scanner, &qualifiers[0], &values[0]);
		if (more != scanner_map_next(b->scanner, &qualifiers[1], &values[1]) ||
			(more && (!bytes_equal(qualifiers[0], qualifiers[1]) || !value_equal(values[0], values[1]))))
			return true;
	}
	return false;
}

/* A put can commit after one with a later stamp, so the last write alone does not tell. */
static bool
rows_differ(View *before, View *after, Bytes key)
{
	const Schema *schema = after->schema;
	Side a = {scanner_begin(before, false)};
	Side b = {scanner_begin(after, false)};

	a.row = scanner_get(a.scanner, key);
	b.row = scanner_get(b.scanner, key);
	if (a.row < 0 || b.row < 0)
		return a.row >= 0 || b.row >= 0;
	if (scanner_last_write(a.scanner, a.row) != scanner_last_write(b.scanner, b.row))
		return true;
	for (int slot = schema_marker_slot(schema) + 1; slot < schema->ncolumns; slot++)
	{
		const Column *column = &schema->columns[slot];

		if (!column->dropped && (column->role == COLUMN_MAP ? maps_differ(&a, &b, slot) : cells_differ(&a, &b, slot)))
			return true;
	}
	return false;
}

bool
view_row_changed(View *before, View *after, Bytes key)
{
	const LogView *a = &before->log;
	const LogView *b = &after->log;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context;
	bool changed;

	if (a->files_checksum == b->files_checksum && a->common.memstore.header == b->common.memstore.header &&
		a->own.memstore.header == b->own.memstore.header)
		return fresh_records_differ(&a->common, &b->common, key) || fresh_records_differ(&a->own, &b->own, key);

	context = AllocSetContextCreate(caller, "widecol row comparison", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	changed = rows_differ(before, after, key);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return changed;
}
