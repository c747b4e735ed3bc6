/*
 * cells_plan.c
 *		Paths and plans for a cells_of table.
 *
 * Rows come in key order, then by family and qualifier, the newest version first.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opfamily.h"
#include "commands/defrem.h"
#include "fdw/cells_scan.h"
#include "fdw/exprs.h"
#include "fdw/scan.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "port/pg_bitutils.h"
#include "storage/settings.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* A guess that is high enough for a sort of one row's cells not to look free. */
#define CELLS_PER_MAP 100

typedef struct CellsRel
{
	CellsLayout layout;
	KeyColumns columns;
	double cells_per_row;
} CellsRel;

static bool
is_field(const RelOptInfo *rel, const Node *expr, CellsField field)
{
	const CellsRel *cells = rel->fdw_private;
	const Var *var = (const Var *) strip_relabel(expr);

	return IsA(var, Var) && (Index) var->varno == rel->relid && var->varlevelsup == 0 &&
		   var->varattno == cells->layout.fields[field];
}

static void
get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	CellsRel *cells = palloc0(sizeof(CellsRel));
	Relation relation = table_open(relid, NoLock);
	const CellsLayout *layout = &cells->layout;

	cells_layout(relation, AccessShareLock, &cells->layout);
	table_close(relation, NoLock);
	keycolumns_init(&cells->columns, layout->table, rel->relid);
	memcpy(cells->columns.attnums, layout->keys, sizeof(layout->keys));
	for (int i = 0; i < layout->ncolumns; i++)
		cells->cells_per_row += layout->table->attrs[layout->columns[i] - 1].role == ATTR_MAP ? CELLS_PER_MAP : 1;

	rel->fdw_private = cells;
	rel->tuples = estimate_table_rows(layout->table) * cells->cells_per_row;
	rel->rows = clamp_row_est(rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
	root->glob->relationOids = lappend_oid(root->glob->relationOids, layout->table->relid);
}

static bool
sorts_by_field(const RelOptInfo *rel, const PathKey *pathkey, CellsField field)
{
	const EquivalenceClass *class = pathkey->pk_eclass;
#if PG_VERSION_NUM >= 180000
	bool descending = pathkey->pk_cmptype == COMPARE_GT;
#else
	bool descending = pathkey->pk_strategy == BTGreaterStrategyNumber;
#endif
	ListCell *cell;

	if (descending != (field == FIELD_TS) || class->ec_has_volatile ||
		(field == FIELD_TS ? pathkey->pk_opfamily != get_opclass_family(GetDefaultOpClass(TIMESTAMPTZOID, BTREE_AM_OID))
						   : pathkey->pk_opfamily != TEXT_BTREE_FAM_OID || !collation_is_bytewise(class->ec_collation)))
		return false;
	foreach(cell, class->ec_members)
	{
		if (is_field(rel, (Node *) ((EquivalenceMember *) lfirst(cell))->em_expr, field))
			return true;
	}
	return false;
}

/* The other side of a comparison with the field, if that stays the same during a scan. */
static Expr *
compared_with(PlannerInfo *root, const RelOptInfo *rel, List *args, int side, CellsField field)
{
	Node *other;

	if (list_length(args) != 2 || !is_field(rel, list_nth(args, side), field))
		return NULL;
	other = list_nth(args, 1 - side);
	if (bms_is_member((int) rel->relid, pull_varnos(root, other)) || contain_volatile_functions(other) ||
		contain_subplans(other))
		return NULL;
	return (Expr *) other;
}

static int
comparison_of(Oid function, Oid collation, bool commuted)
{
	if (function == F_TEXTEQ || (!commuted && (function == F_TEXTLIKE || function == F_STARTS_WITH)))
	{
		if (!OidIsValid(collation) || !get_collation_isdeterministic(collation))
			return KEY_AND;
		return function == F_TEXTEQ ? KEY_EQ : function == F_TEXTLIKE ? KEY_LIKE : KEY_STARTS_WITH;
	}
	if (!collation_is_bytewise(collation))
		return KEY_AND;
	if (function == F_TEXT_LT || function == F_TEXT_LE)
		return commuted ? KEY_GE : KEY_LE;
	if (function == F_TEXT_GT || function == F_TEXT_GE)
		return commuted ? KEY_LE : KEY_GE;
	return KEY_AND;
}

/* What a clause bounds a text field by, or NULL.  Bounds include their ends; the clause has the last word. */
static Expr *
bound_of(PlannerInfo *root, const RelOptInfo *rel, Expr *clause, CellsField field, int *op)
{
	Expr *value = NULL;

	if (IsA(clause, OpExpr))
	{
		const OpExpr *call = (const OpExpr *) clause;
		Expr *right = compared_with(root, rel, call->args, 0, field);

		value = right != NULL ? right : compared_with(root, rel, call->args, 1, field);
		*op = comparison_of(get_opcode(call->opno), call->inputcollid, right == NULL);
	}
	else if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		const ScalarArrayOpExpr *call = (const ScalarArrayOpExpr *) clause;

		value = compared_with(root, rel, call->args, 0, field);
		*op = comparison_of(get_opcode(call->opno), call->inputcollid, false) == KEY_EQ ? BOUND_ANY : KEY_AND;
	}
	return value != NULL && *op != KEY_AND ? value : NULL;
}

static bool
may_push_down(RelOptInfo *rel, RestrictInfo *clause)
{
	return widecol_settings.enable_pushdown && !clause->pseudoconstant &&
		   restriction_is_securely_promotable(clause, rel);
}

/* Whether all of a row's cells that pass the quals agree in the field. */
static bool
field_is_fixed(PlannerInfo *root, RelOptInfo *rel, CellsField field)
{
	const CellsLayout *layout = &((CellsRel *) rel->fdw_private)->layout;
	const WideAttr *attrs = layout->table->attrs;
	ListCell *cell;
	int op;

	if (field == FIELD_FAMILY && layout->ncolumns > 0 &&
		strcmp(attrs[layout->columns[0] - 1].family, attrs[layout->columns[layout->ncolumns - 1] - 1].family) == 0)
		return true;
	foreach(cell, rel->baserestrictinfo)
	{
		if (bound_of(root, rel, ((RestrictInfo *) lfirst(cell))->clause, field, &op) != NULL && op == KEY_EQ)
			return true;
	}
	return false;
}

/* A map's cells follow those of its family's other columns, whatever their qualifiers. */
static bool
qualifiers_are_sorted(const CellsLayout *layout)
{
	for (int i = 1; i < layout->ncolumns; i++)
	{
		const WideAttr *attr = &layout->table->attrs[layout->columns[i] - 1];

		if (attr->role == ATTR_MAP &&
			strcmp(attr->family, layout->table->attrs[layout->columns[i - 1] - 1].family) == 0)
			return false;
	}
	return true;
}

static List *
useful_pathkeys(PlannerInfo *root, RelOptInfo *rel, uint32 fixed)
{
	const CellsRel *cells = rel->fdw_private;
	List *pathkeys = keyorder_pathkeys(root, rel, &cells->columns, fixed, KEY_ORDER_FORWARD);
	CellsField last = qualifiers_are_sorted(&cells->layout) ? FIELD_TS : FIELD_FAMILY;

	if (!widecol_settings.enable_pushdown || !pathkeys_contained_in(pathkeys, root->query_pathkeys) ||
		list_length(pathkeys) != cells->layout.table->schema->nkeys - pg_popcount32(fixed))
		return pathkeys;
	for (CellsField field = FIELD_FAMILY; field <= last && list_length(pathkeys) < list_length(root->query_pathkeys);
		 field++)
	{
		PathKey *wanted = list_nth(root->query_pathkeys, list_length(pathkeys));

		if (sorts_by_field(rel, wanted, field))
			pathkeys = lappend(list_copy(pathkeys), wanted);
		else if (!field_is_fixed(root, rel, field))
			break;
	}
	return pathkeys;
}

static void
add_cells_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer)
{
	const CellsRel *cells = rel->fdw_private;
	const ParamPathInfo *params = get_baserel_parampathinfo(root, rel, required_outer);
	List *clauses = list_concat_copy(rel->baserestrictinfo, params != NULL ? params->ppi_clauses : NIL);
	KeyQuals keys;
	KeyEstimate estimate;
	double examined;
	List *pathkeys;

	access_choose_keys(&keys, &estimate, root, rel, &cells->columns, clauses);
	examined = estimate.rows * cells->cells_per_row;
	pathkeys = useful_pathkeys(root, rel, keys.fixed);
	add_path(
		rel,
		(Path *) scan_create_path(
			root, rel,
			clamp_row_est(examined * clauselist_selectivity(root, keys.rest, (int) rel->relid, JOIN_INNER, NULL)),
			estimate.startup_cost, estimate.startup_cost + estimate.run_cost + examined * cpu_tuple_cost, pathkeys,
			required_outer,
			list_make2(makeInteger(SCAN_CELLS), makeInteger(pathkeys != NIL ? KEY_ORDER_FORWARD : KEY_ORDER_ANY))));
}

static void
get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	ListCell *cell;

	add_cells_path(root, rel, rel->lateral_relids);
	foreach(cell, keyjoin_outer_sets(root, rel, &((CellsRel *) rel->fdw_private)->columns))
		add_cells_path(root, rel, bms_union(lfirst(cell), rel->lateral_relids));
}

/* A bit for each field that the expression reads, or 0 if it reads any other column. */
static int
filter_fields(const RelOptInfo *rel, Node *expr)
{
	const CellsLayout *layout = &((const CellsRel *) rel->fdw_private)->layout;
	Bitmapset *read = NULL;
	int fields = 0;

	pull_varattnos(expr, rel->relid, &read);
	for (CellsField field = FIELD_FAMILY; field <= FIELD_TS; field++)
	{
		if (bms_is_member(layout->fields[field] - FirstLowInvalidHeapAttributeNumber, read))
			fields |= 1 << field;
	}
	return bms_num_members(read) == pg_popcount32(fields) ? fields : 0;
}

static bool
reads_value(const RelOptInfo *rel, List *clauses)
{
	const CellsLayout *layout = &((const CellsRel *) rel->fdw_private)->layout;
	Bitmapset *read = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &read);
	pull_varattnos((Node *) clauses, rel->relid, &read);
	return bms_is_member(layout->fields[FIELD_VALUE] - FirstLowInvalidHeapAttributeNumber, read) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read);
}

/* Who checks which of the quals that the key ranges leave over. */
typedef struct CellsQuals
{
	List *filters;
	List *filter_fields;
	List *bound_values;
	List *bound_ops;
	List *local;
} CellsQuals;

/*
 * Filters also run on the names of columns that may have no cell, so they must
 * not be able to fail.  They decide which columns need a privilege, so they do
 * not depend on widecol.enable_pushdown.
 */
static void
sort_out_qual(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *info, CellsQuals *quals)
{
	Node *clause = (Node *) info->clause;
	int fields = filter_fields(rel, clause);
	int op;
	Expr *bound = may_push_down(rel, info) ? bound_of(root, rel, info->clause, FIELD_QUALIFIER, &op) : NULL;

	if (bound != NULL)
	{
		quals->bound_values = lappend(quals->bound_values, bound);
		quals->bound_ops = lappend_int(quals->bound_ops, op);
	}
	if (fields != 0 && !contain_leaked_vars(clause) && !contain_volatile_functions(clause) && !contain_subplans(clause))
	{
		quals->filters = lappend(quals->filters, clause);
		quals->filter_fields = lappend_int(quals->filter_fields, fields);
	}
	else
		quals->local = lappend(quals->local, clause);
}

static ForeignScan *
get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	CellsQuals quals = {0};
	KeyQuals keys;
	KeyEstimate estimate;
	List *fdw_private;
	ListCell *cell;

	access_choose_keys(&keys, &estimate, root, rel, &((CellsRel *) rel->fdw_private)->columns, clauses);
	foreach(cell, keys.rest)
	{
		if (!((RestrictInfo *) lfirst(cell))->pseudoconstant)
			sort_out_qual(root, rel, lfirst(cell), &quals);
	}
	fdw_private = list_concat_copy(path->fdw_private, list_make4(keys.program, quals.filter_fields, quals.bound_ops,
																 makeBoolean(reads_value(rel, quals.local))));
	return make_foreignscan(
		tlist, quals.local, rel->relid, list_make3(keys.exprs, quals.filters, quals.bound_values), fdw_private, NIL,
		scan_needs_recheck(root) ? list_concat(extract_actual_clauses(keys.used, false), quals.filters) : NIL, outer);
}

void
cells_routines(FdwRoutine *routine)
{
	routine->GetForeignRelSize = get_rel_size;
	routine->GetForeignPaths = get_paths;
	routine->GetForeignPlan = get_plan;
	cells_executor_routines(routine);
}
