/*
 * cutoff.c
 *		Spares a sort beneath a LIMIT the rows that cannot be among its first.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type_d.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "fdw/cutoff.h"
#include "fdw/filter_match.h"
#include "fdw/projection.h"
#include "fdw/rowscan.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

/* Under a higher LIMIT, too many rows would pass before the filter is of use. */
#define MAX_WANTED 10000

/* The plan is a filter's step, and a list of these integers. */
typedef enum CutoffField
{
	CUTOFF_ATTNUM,
	CUTOFF_OPERATOR,
	CUTOFF_COLLATION,
	CUTOFF_DOWNWARD,
	CUTOFF_NULLS_FIRST
} CutoffField;

/* The Limit node evaluates the count too, and parallel workers have no values of an outer query. */
static bool
is_known_throughout(const Node *count)
{
	const FuncExpr *cast = (const FuncExpr *) count;

	if (count != NULL && IsA(count, FuncExpr) && (cast->funcid == F_INT8_INT4 || cast->funcid == F_INT8_INT2))
		count = linitial(cast->args);
	return count == NULL || IsA(count, Const) ||
		   (IsA(count, Param) && ((const Param *) count)->paramkind == PARAM_EXTERN);
}

/* Whether the relation's rows go to a sort and a LIMIT just as they are. */
static bool
feeds_limited_sort(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return query->limitCount != NULL && root->sort_pathkeys != NIL && rowscan_limit_can_go_down(query) &&
		   is_known_throughout(query->limitCount) && is_known_throughout(query->limitOffset) &&
		   bms_membership(root->all_baserels) == BMS_SINGLETON && !query->hasAggs && query->groupClause == NIL &&
		   query->groupingSets == NIL && !root->hasHavingQual && query->distinctClause == NIL &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs;
}

static List *
plan_column(const WideTable *table, const PathKey *pathkey, const Var *column, const EquivalenceMember *member)
{
	bool downward = keyorder_sorts_downward(pathkey);
	Oid type = member->em_datatype;
	Oid collation = pathkey->pk_eclass->ec_collation;
	Oid before = get_opfamily_member(pathkey->pk_opfamily, type, type,
									 downward ? BTGreaterStrategyNumber : BTLessStrategyNumber);
	Oid no_later = get_negator(get_commutator(before));
	Expr *clause = make_opclause(no_later, BOOLOID, false, member->em_expr, (Expr *) makeNullConst(type, -1, collation),
								 InvalidOid, collation);
	List *unused = NIL;
	Operand operand;

	if (!OidIsValid(no_later) || !filter_accepts_clause(table, column->varno, clause))
		return NIL;
	operand_init(&operand, table, column->varattno, NULL);
	if (operand.slot < 0)
		return NIL;
	return list_make2(linitial(filter_plan(table, column->varno, list_make1(clause), &unused)),
					  list_make5_int(column->varattno, before, collation, downward, pathkey->pk_nulls_first));
}

List *
cutoff_plan(PlannerInfo *root, const Path *path, const WideTable *table, List *columns)
{
	const PathKey *pathkey;
	ListCell *cell;

	if (!feeds_limited_sort(root))
		return NIL;
	pathkey = linitial(root->sort_pathkeys);
	if (pathkey->pk_eclass->ec_has_volatile || (path->pathkeys != NIL && linitial(path->pathkeys) == pathkey))
		return NIL;
	foreach(cell, columns)
	{
		Expr *column = lfirst_node(TargetEntry, cell)->expr;
		const EquivalenceMember *member =
			find_ec_member_matching_expr(pathkey->pk_eclass, column, path->parent->relids);

		if (member != NULL)
			return plan_column(table, pathkey, (Var *) column, member);
	}
	return NIL;
}

static int
field_of(List *plan, CutoffField field)
{
	return list_nth_int(lsecond(plan), field);
}

void
cutoff_explain(List *plan, const WideTable *table, ExplainState *es)
{
	const char *name = get_attname(table->relid, (AttrNumber) field_of(plan, CUTOFF_ATTNUM), false);

	ExplainPropertyText("Sort Cutoff",
						psprintf("%s%s", quote_identifier(name), field_of(plan, CUTOFF_DOWNWARD) ? " DESC" : ""), es);
}

struct Cutoff
{
	Operand operand;
	int16 length;
	bool by_value;
	SortSupportData order;

	/* Of pointers into "values", with the worst on top; NULL where it has stopped taking values. */
	binaryheap *heap;
	NullableDatum *values;
	MemoryContext context;

	Matcher *matcher;
	bool bound;
	MemoryContext bound_context;
	MemoryContext scratch;
};

Cutoff *
cutoff_begin(const WideTable *table, List *plan)
{
	Cutoff *cutoff = palloc0(sizeof(Cutoff));
	MemoryContext parent = CurrentMemoryContext;

	operand_init(&cutoff->operand, table, (AttrNumber) field_of(plan, CUTOFF_ATTNUM), NULL);
	get_typlenbyval(cutoff->operand.type, &cutoff->length, &cutoff->by_value);
	cutoff->order.ssup_cxt = parent;
	cutoff->order.ssup_collation = field_of(plan, CUTOFF_COLLATION);
	cutoff->order.ssup_nulls_first = field_of(plan, CUTOFF_NULLS_FIRST);
	PrepareSortSupportFromOrderingOp(field_of(plan, CUTOFF_OPERATOR), &cutoff->order);
	cutoff->context = AllocSetContextCreate(parent, "widecol cutoff values", ALLOCSET_SMALL_SIZES);
	cutoff->bound_context = AllocSetContextCreate(parent, "widecol cutoff bound", ALLOCSET_SMALL_SIZES);
	cutoff->scratch = AllocSetContextCreate(parent, "widecol cutoff", ALLOCSET_SMALL_SIZES);
	cutoff->matcher = matcher_create(table, linitial(plan), cutoff->scratch);
	return cutoff;
}

static int
compare(Cutoff *cutoff, const NullableDatum *a, const NullableDatum *b)
{
	return ApplySortComparator(a->value, a->isnull, b->value, b->isnull, &cutoff->order);
}

static int
compare_entries(Datum a, Datum b, void *cutoff)
{
	return compare(cutoff, (NullableDatum *) DatumGetPointer(a), (NullableDatum *) DatumGetPointer(b));
}

void
cutoff_start(Cutoff *cutoff, uint64 wanted)
{
	MemoryContext caller = MemoryContextSwitchTo(cutoff->context);

	MemoryContextReset(cutoff->context);
	cutoff->bound = false;
	cutoff->heap = NULL;
	if (wanted > 0 && wanted <= MAX_WANTED)
	{
		cutoff->heap = binaryheap_allocate((int) wanted, compare_entries, cutoff);
		cutoff->values = palloc(sizeof(NullableDatum) * wanted);
	}
	MemoryContextSwitchTo(caller);
}

bool
cutoff_excludes(Cutoff *cutoff, Scanner *scanner, const Batch *batch)
{
	return cutoff->bound && matcher_judge(cutoff->matcher, scanner, batch) == FILTER_NONE;
}

static NullableDatum
copy_into(const Cutoff *cutoff, MemoryContext context, NullableDatum value)
{
	MemoryContext caller = MemoryContextSwitchTo(context);

	if (!value.isnull)
		value.value = datumCopy(value.value, cutoff->by_value, cutoff->length);
	MemoryContextSwitchTo(caller);
	return value;
}

static NullableDatum *
worst_of(const Cutoff *cutoff)
{
	return (NullableDatum *) DatumGetPointer(binaryheap_first(cutoff->heap));
}

/* Whether the value is among the best so far. */
static bool
offer(Cutoff *cutoff, NullableDatum value)
{
	binaryheap *heap = cutoff->heap;
	NullableDatum *entry;

	if (heap->bh_size < heap->bh_space)
	{
		entry = &cutoff->values[heap->bh_size];
		*entry = copy_into(cutoff, cutoff->context, value);
		binaryheap_add(heap, PointerGetDatum(entry));
		return true;
	}
	entry = worst_of(cutoff);
	if (compare(cutoff, &value, entry) >= 0)
		return false;
	if (!cutoff->by_value && !entry->isnull)
		pfree(DatumGetPointer(entry->value));
	*entry = copy_into(cutoff, cutoff->context, value);
	binaryheap_replace_first(heap, PointerGetDatum(entry));
	return true;
}

/* "vector" may be NULL. */
static NullableDatum
read_row(const Cutoff *cutoff, Scanner *scanner, const Vector *vector, int row)
{
	Value value;

	if (!(vector != NULL ? vector_get(vector, row, &value) : scanner_value(scanner, cutoff->operand.slot, row, &value)))
		return (NullableDatum){.isnull = true};
	return (NullableDatum){operand_decode(&cutoff->operand, scanner, value), false};
}

/* Begins at the better end, so that in a column that follows the key few values displace others. */
static bool
offer_rows(Cutoff *cutoff, Scanner *scanner, const uint16 *rows, int nrows)
{
	const Vector *vector = nrows >= VECTOR_MIN_ROWS ? scanner_vector(scanner, cutoff->operand.slot) : NULL;
	NullableDatum first = read_row(cutoff, scanner, vector, rows[0]);
	NullableDatum last = read_row(cutoff, scanner, vector, rows[nrows - 1]);
	bool backward = compare(cutoff, &last, &first) < 0;
	bool changed = false;

	for (int i = 0; i < nrows; i++)
		changed |= offer(cutoff, read_row(cutoff, scanner, vector, rows[backward ? nrows - 1 - i : i]));
	return changed;
}

/* False while every row has to pass. */
static bool
bind_to_worst(Cutoff *cutoff)
{
	MemoryContext caller;
	NullableDatum worst = *worst_of(cutoff);

	if (cutoff->heap->bh_size < cutoff->heap->bh_space || (worst.isnull && !cutoff->order.ssup_nulls_first))
		return false;
	MemoryContextReset(cutoff->bound_context);
	worst = copy_into(cutoff, cutoff->bound_context, worst);
	caller = MemoryContextSwitchTo(cutoff->bound_context);
	matcher_bind(cutoff->matcher, worst.value, worst.isnull);
	if (cutoff->order.ssup_nulls_first)
		matcher_pass_nulls(cutoff->matcher);
	MemoryContextSwitchTo(caller);
	cutoff->bound = true;
	return true;
}

int
cutoff_narrow(Cutoff *cutoff, Scanner *scanner, uint16 *rows, int nrows)
{
	MemoryContext caller;
	bool changed;

	if (cutoff->bound && nrows > 0)
		nrows = matcher_narrow(cutoff->matcher, scanner, rows, nrows);
	if (cutoff->heap == NULL || nrows == 0)
		return nrows;
	caller = MemoryContextSwitchTo(cutoff->scratch);
	changed = offer_rows(cutoff, scanner, rows, nrows);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(cutoff->scratch);
	if (changed && bind_to_worst(cutoff))
		nrows = matcher_narrow(cutoff->matcher, scanner, rows, nrows);
	if (MemoryContextMemAllocated(cutoff->context, false) > (Size) work_mem * 1024)
		cutoff->heap = NULL;
	return nrows;
}
