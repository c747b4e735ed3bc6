/*
 * cells_scan.c
 *		Reads a cells_of table: rows, then their columns, cells and versions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "fdw/cells_scan.h"
#include "fdw/scan.h"
#include "lib/qunique.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#define FIELD_BIT(field) (1 << (field))

typedef struct CellsColumn
{
	AttrNumber attnum;
	const WideAttr *attr;
	Datum family;
	Datum qualifier; /* unless it is a map */
	FmgrInfo output;
} CellsColumn;

/* The qualifiers that a map is read at.  Both ends are included. */
typedef struct QualifierBounds
{
	Bytes low;
	Bytes high; /* open if data is NULL */
	Bytes prefix;
	Bytes *points; /* sorted; NULL unless there is a list */
	int npoints;
} QualifierBounds;

typedef struct CellsScan
{
	ForeignScanState *node;
	const ForeignScan *plan;
	CellsLayout layout;
	Oid user;
	KeyReader *keys;
	List *filters;		/* ExprStates */
	List *bound_values; /* ExprStates */

	/* Worked out anew for each loop, in loop_context. */
	MemoryContext loop_context;
	bool started;
	CellsColumn *columns; /* those that can pass the filters */
	int ncolumns;
	QualifierBounds bounds;

	/* The position. */
	MemoryContext row_context;
	Scanner *scanner;
	int row;
	int rows_end;
	Datum key[MAX_KEY_PARTS];
	int column; /* ncolumns between rows */
	bool in_map;
	int point;
	StringInfoData qualifier; /* a text datum */
	const VersionList *versions;
	int version;
} CellsScan;

static inline List *
private_list(const CellsScan *scan, CellsPrivate member)
{
	return list_nth(scan->plan->fdw_private, member);
}

static Bytes
bytes_of_text(Datum datum)
{
	const text *string = DatumGetTextPP(datum);

	return bytes_copy(bytes_of(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)));
}

static inline void
set_field(const CellsScan *scan, CellsField field, Datum datum)
{
	TupleTableSlot *slot = scan->node->ss.ss_ScanTupleSlot;

	slot->tts_values[scan->layout.fields[field] - 1] = datum;
	slot->tts_isnull[scan->layout.fields[field] - 1] = false;
}

static void
clear_row(const CellsScan *scan)
{
	TupleTableSlot *slot = scan->node->ss.ss_ScanTupleSlot;

	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	scan->node->ss.ps.ps_ExprContext->ecxt_scantuple = slot;
}

/* Runs the filters that read only "known" fields, but not only "checked" ones. */
static bool
passes_filters(const CellsScan *scan, int known, int checked)
{
	ListCell *filter;
	ListCell *fields;

	forboth(filter, scan->filters, fields, private_list(scan, CELLS_FILTER_FIELDS))
	{
		if ((lfirst_int(fields) & ~known) == 0 && (lfirst_int(fields) & ~checked) != 0 &&
			!ExecQual(lfirst(filter), scan->node->ss.ps.ps_ExprContext))
			return false;
	}
	return true;
}

/* The fields that all cells of the column agree in. */
static inline int
fields_of_column(const CellsColumn *column)
{
	return FIELD_BIT(FIELD_FAMILY) | (column->attr->role == ATTR_MAP ? 0 : FIELD_BIT(FIELD_QUALIFIER));
}

static void
choose_columns(CellsScan *scan)
{
	const CellsLayout *layout = &scan->layout;

	scan->columns = palloc0(layout->ncolumns * sizeof(CellsColumn));
	scan->ncolumns = 0;
	for (int i = 0; i < layout->ncolumns; i++)
	{
		CellsColumn *column = &scan->columns[scan->ncolumns];

		column->attnum = layout->columns[i];
		column->attr = &layout->table->attrs[column->attnum - 1];
		column->family = CStringGetTextDatum(column->attr->family);
		column->qualifier = CStringGetTextDatum(column->attr->qualifier);
		clear_row(scan);
		set_field(scan, FIELD_FAMILY, column->family);
		set_field(scan, FIELD_QUALIFIER, column->qualifier);
		if (!passes_filters(scan, fields_of_column(column), 0))
			continue;
		cells_require(layout, column->attnum, scan->user, ACL_SELECT);
		scan->ncolumns++;
	}
}

static int
compare_points(const void *a, const void *b)
{
	return bytes_compare(*(const Bytes *) a, *(const Bytes *) b);
}

static void
bound_by_list(QualifierBounds *bounds, Datum array)
{
	Datum *elements;
	bool *isnull;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements, &isnull, &count);
	bounds->points = palloc((count + 1) * sizeof(Bytes));
	bounds->npoints = 0;
	for (int i = 0; i < count; i++)
	{
		if (!isnull[i])
			bounds->points[bounds->npoints++] = bytes_of_text(elements[i]);
	}
	qsort(bounds->points, bounds->npoints, sizeof(Bytes), compare_points);
	bounds->npoints = (int) qunique(bounds->points, bounds->npoints, sizeof(Bytes), compare_points);
}

static void
bound_by_value(QualifierBounds *bounds, KeyOp op, Datum datum)
{
	Bytes value = bytes_of_text(datum);

	if (op == KEY_LIKE)
	{
		LikeAnchor anchor = keycond_like_anchor(datum, false);

		value = bytes_of(anchor.literal.data, anchor.literal.len);
	}
	if ((op == KEY_LIKE || op == KEY_STARTS_WITH) && value.len > bounds->prefix.len)
		bounds->prefix = value;
	if (op != KEY_LE && bytes_compare(value, bounds->low) > 0)
		bounds->low = value;
	if ((op == KEY_LE || op == KEY_EQ) && (bounds->high.data == NULL || bytes_compare(value, bounds->high) < 0))
		bounds->high = value;
}

static void
evaluate_bounds(CellsScan *scan)
{
	ListCell *value;
	ListCell *op;

	scan->bounds = (QualifierBounds){.low = bytes_of("", 0), .prefix = bytes_of("", 0)};
	forboth(value, scan->bound_values, op, private_list(scan, CELLS_BOUND_OPS))
	{
		bool isnull;
		Datum datum = ExecEvalExpr(lfirst(value), scan->node->ss.ps.ps_ExprContext, &isnull);

		if (isnull)
			scan->ncolumns = 0;
		else if (lfirst_int(op) == BOUND_ANY)
			bound_by_list(&scan->bounds, datum);
		else
			bound_by_value(&scan->bounds, lfirst_int(op), datum);
	}
}

static void
start_loop(CellsScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->loop_context);

	MemoryContextReset(scan->loop_context);
	choose_columns(scan);
	evaluate_bounds(scan);
	MemoryContextSwitchTo(caller);
	scan->started = true;
	scan->row = scan->rows_end = 0;
	scan->column = scan->ncolumns;
	scan->in_map = false;
	scan->versions = NULL;
}

static bool
next_row(CellsScan *scan)
{
	const WideTable *table = scan->layout.table;
	MemoryContext caller;
	bool isnull;

	if (++scan->row >= scan->rows_end)
	{
		const Batch *batch = scan->ncolumns > 0 ? keyreader_next(scan->keys, &scan->scanner) : NULL;

		if (batch == NULL)
			return false;
		scan->row = batch->first;
		scan->rows_end = batch->first + batch->count;
	}
	keyreader_counters(scan->keys)->rows_examined++;
	MemoryContextReset(scan->row_context);
	caller = MemoryContextSwitchTo(scan->row_context);
	for (int i = 0; i < table->schema->nkeys; i++)
		scan->key[i] = tuple_read_attr(table, scan->scanner, scan->row, table->keys[i].attnum, &isnull);
	MemoryContextSwitchTo(caller);
	return true;
}

/* The next cell of the map that lies within the bounds. */
static bool
next_in_map(CellsScan *scan, int slot, Bytes *qualifier)
{
	const QualifierBounds *bounds = &scan->bounds;
	Value value;

	while (bounds->points != NULL && scan->point < bounds->npoints)
	{
		Bytes point = bounds->points[scan->point++];

		scanner_map_seek(scan->scanner, slot, scan->row, point);
		if (scanner_map_next(scan->scanner, qualifier, &value) && bytes_equal(*qualifier, point))
			return true;
	}
	return bounds->points == NULL && scanner_map_next(scan->scanner, qualifier, &value) &&
		   (bounds->high.data == NULL || bytes_compare(*qualifier, bounds->high) <= 0) &&
		   qualifier->len >= bounds->prefix.len &&
		   memcmp(qualifier->data, bounds->prefix.data, bounds->prefix.len) == 0;
}

static bool
next_map_cell(CellsScan *scan)
{
	Bytes qualifier;

	if (!next_in_map(scan, scan->columns[scan->column].attr->slot, &qualifier))
		return false;
	if (!pg_verifymbstr(qualifier.data, (int) qualifier.len, true))
		tuple_undecodable(scan->layout.table, scan->scanner, scan->columns[scan->column].attnum);
	scan->qualifier.len = VARHDRSZ;
	put_raw(&scan->qualifier, qualifier);
	SET_VARSIZE(scan->qualifier.data, scan->qualifier.len);
	scan->versions = scanner_map_versions(scan->scanner);
	return true;
}

/* Sets scan->versions, which may be none. */
static bool
next_cell(CellsScan *scan)
{
	while (!scan->in_map || !next_map_cell(scan))
	{
		const WideAttr *attr;

		scan->in_map = false;
		if (++scan->column >= scan->ncolumns)
		{
			scan->column = scan->ncolumns;
			if (!next_row(scan))
				return false;
			scan->column = 0;
		}
		attr = scan->columns[scan->column].attr;
		if (attr->role != ATTR_MAP)
		{
			scan->versions = scanner_versions(scan->scanner, attr->slot, scan->row);
			return true;
		}
		scan->in_map = true;
		scan->point = 0;
		if (scan->bounds.points == NULL)
			scanner_map_seek(scan->scanner, attr->slot, scan->row, scan->bounds.low);
	}
	return true;
}

static Datum
value_as_text(const CellsScan *scan, CellsColumn *column, Value value)
{
	Datum datum;

	if (column->attr->role == ATTR_MAP ? !mapcodec_decode_cell(value, &datum)
									   : !codec_decode(&column->attr->codec, value, &datum))
		tuple_undecodable(scan->layout.table, scan->scanner, column->attnum);
	if (column->attr->codec.kind == CODEC_TEXT)
		return datum;
	if (!OidIsValid(column->output.fn_oid))
	{
		Oid function;
		bool varlena;

		getTypeOutputInfo(column->attr->codec.type, &function, &varlena);
		fmgr_info_cxt(function, &column->output, scan->loop_context);
	}
	return CStringGetTextDatum(OutputFunctionCall(&column->output, datum));
}

/* Fills the scan's slot, unless a filter refuses the version. */
static bool
store_version(CellsScan *scan, const CellVersion *version)
{
	CellsColumn *column = &scan->columns[scan->column];
	TupleTableSlot *slot = scan->node->ss.ss_ScanTupleSlot;

	clear_row(scan);
	set_field(scan, FIELD_FAMILY, column->family);
	set_field(scan, FIELD_QUALIFIER, scan->in_map ? PointerGetDatum(scan->qualifier.data) : column->qualifier);
	set_field(scan, FIELD_TS, TimestampTzGetDatum(version->ts));
	if (!passes_filters(scan, ~0, fields_of_column(column)))
		return false;
	for (int i = 0; i < scan->layout.table->schema->nkeys; i++)
	{
		slot->tts_values[scan->layout.keys[i] - 1] = scan->key[i];
		slot->tts_isnull[scan->layout.keys[i] - 1] = false;
	}
	if (boolVal(list_nth(scan->plan->fdw_private, CELLS_READS_VALUE)))
		set_field(scan, FIELD_VALUE, value_as_text(scan, column, version->value));
	return true;
}

static TupleTableSlot *
iterate(ForeignScanState *node)
{
	CellsScan *scan = node->fdw_state;

	if (!scan->started)
		start_loop(scan);
	for (;;)
	{
		while (scan->versions != NULL && scan->version < scan->versions->count)
		{
			if (store_version(scan, &scan->versions->items[scan->version++]))
				return node->ss.ss_ScanTupleSlot;
		}
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(node->ss.ps.ps_ExprContext);
		scan->versions = NULL;
		scan->version = 0;
		if (!next_cell(scan))
			return ExecClearTuple(node->ss.ss_ScanTupleSlot);
	}
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (const ForeignScan *) node->ss.ps.plan;
	CellsScan *scan = palloc0(sizeof(CellsScan));
	ListCell *cell;

	node->fdw_state = scan;
	scan->node = node;
	scan->plan = plan;
#if PG_VERSION_NUM >= 160000
	scan->user = plan->checkAsUser;
#else
	scan->user = exec_rt_fetch(plan->scan.scanrelid, node->ss.ps.state)->checkAsUser;
#endif
	scan->user = OidIsValid(scan->user) ? scan->user : GetUserId();
	cells_layout(node->ss.ss_currentRelation, AccessShareLock, &scan->layout);
	cells_require_key(&scan->layout, scan->user, ACL_SELECT);

	scan->keys = keyreader_begin(scan->layout.table, &node->ss.ps, private_list(scan, CELLS_KEY_PROGRAM),
								 list_nth(plan->fdw_exprs, CELLS_KEY_VALUES),
								 (KeyOrder) intVal(list_nth(plan->fdw_private, CELLS_ORDER)));
	foreach(cell, (List *) list_nth(plan->fdw_exprs, CELLS_FILTERS))
		scan->filters = lappend(scan->filters, ExecInitQual(list_make1(lfirst(cell)), &node->ss.ps));
	scan->bound_values = ExecInitExprList(list_nth(plan->fdw_exprs, CELLS_BOUND_VALUES), &node->ss.ps);
	scan->loop_context = AllocSetContextCreate(CurrentMemoryContext, "widecol cells loop", ALLOCSET_DEFAULT_SIZES);
	scan->row_context = AllocSetContextCreate(CurrentMemoryContext, "widecol cells row", ALLOCSET_SMALL_SIZES);
	initStringInfo(&scan->qualifier);
}

static void
rescan(ForeignScanState *node)
{
	CellsScan *scan = node->fdw_state;

	keyreader_rescan(scan->keys);
	scan->started = false;
}

static void
end_scan(ForeignScanState *node)
{
	keyreader_end(((CellsScan *) node->fdw_state)->keys);
}

/* The names of the fields that the filters or the bounds look at. */
static void
explain_filters(const CellsScan *scan, ExplainState *es)
{
	int fields = scan->bound_values != NIL ? FIELD_BIT(FIELD_QUALIFIER) : 0;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, private_list(scan, CELLS_FILTER_FIELDS))
		fields |= lfirst_int(cell);
	for (CellsField field = FIELD_FAMILY; field <= FIELD_TS; field++)
	{
		if (fields & FIELD_BIT(field))
			names = lappend(names, get_attname(RelationGetRelid(scan->node->ss.ss_currentRelation),
											   scan->layout.fields[field], false));
	}
	if (names != NIL)
		ExplainPropertyList("Storage Filter", names, es);
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	CellsScan *scan = node->fdw_state;

	keyreader_explain(scan->keys, es);
	explain_filters(scan, es);
	keyreader_explain_counters(scan->keys, NULL, es);
}

void
cells_executor_routines(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
}
