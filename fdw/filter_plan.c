/*
 * filter_plan.c
 *		Turns the quals that a storage filter can decide into its steps.
 *
 * A filter runs ahead of the executor, on rows that a LIMIT may never ask for,
 * and in an order of its own.  So it takes only PostgreSQL's own comparisons and
 * pattern matches, which no value of a column can make fail.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "fdw/exprs.h"
#include "fdw/filter_match.h"
#include "fdw/keyquals.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

typedef struct Planner
{
	const WideTable *table;
	Index relid;
	List *exprs;
} Planner;

/* A condition of the form "operand operator value". */
typedef struct Comparison
{
	Oid opno; /* or InvalidOid for a bare function */
	Oid function;
	Oid collation;
	Expr *operand;
	Expr *value;
	bool is_array;
	bool for_all;
} Comparison;

static List *plan_step(Planner *planner, Expr *clause, bool wanted);

static bool
has_placeholder(Node *node, void *context)
{
	return node != NULL && (IsA(node, PlaceHolderVar) || expression_tree_walker(node, has_placeholder, context));
}

/* Whether the expression has one value throughout a scan. */
static bool
is_fixed(Expr *expr)
{
	Node *node = (Node *) expr;

	return IsA(node, Const) || !(contain_var_clause(node) || has_placeholder(node, NULL) ||
								 contain_volatile_functions(node) || contain_subplans(node));
}

static int
add_expr(Planner *planner, Expr *expr)
{
	planner->exprs = lappend(planner->exprs, expr);
	return list_length(planner->exprs) - 1;
}

static List *
make_step(const int *fields, List *rest)
{
	int nfields = fields[FIELD_KIND] == STEP_MATCH ? STEP_FIELDS : FIELD_METHOD;
	List *list = NIL;

	for (int i = 0; i < nfields; i++)
		list = lappend_int(list, fields[i]);
	return lcons(list, rest);
}

static List *
make_match(int *fields, AttrNumber attnum, Const *qualifier)
{
	fields[FIELD_KIND] = STEP_MATCH;
	fields[FIELD_ATTNUM] = attnum;
	return make_step(fields, qualifier != NULL ? list_make1(qualifier) : NIL);
}

static List *
make_junction(bool is_and, List *children)
{
	int fields[STEP_FIELDS] = {[FIELD_KIND] = is_and ? STEP_AND : STEP_OR, [FIELD_EXPR] = -1};

	return list_length(children) == 1 ? linitial(children) : make_step(fields, children);
}

static List *
plan_junction(Planner *planner, bool is_and, List *clauses, bool wanted)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		List *child = plan_step(planner, lfirst(cell), wanted);

		if (child == NIL)
			return NIL;
		children = lappend(children, child);
	}
	return make_junction(is_and == wanted, children);
}

static List *
plan_null_test(Planner *planner, Expr *arg, bool passes_null)
{
	int fields[STEP_FIELDS] = {[FIELD_EXPR] = -1, [FIELD_METHOD] = MATCH_NOTHING, [FIELD_INVERTED] = !passes_null};
	AttrNumber attnum;
	Const *qualifier;

	if (!operand_match(planner->table, planner->relid, arg, &attnum, &qualifier))
		return NIL;
	return make_match(fields, attnum, qualifier);
}

static bool
is_pattern_function(Oid function)
{
	static const Oid functions[] = {F_TEXTLIKE,	   F_TEXTNLIKE,		F_TEXTICLIKE,	 F_TEXTICNLIKE, F_TEXTREGEXEQ,
									F_TEXTREGEXNE, F_TEXTICREGEXEQ, F_TEXTICREGEXNE, F_STARTS_WITH, F_BPCHARLIKE,
									F_BPCHARNLIKE, F_BYTEALIKE,		F_BYTEANLIKE,	 F_NETWORK_SUB, F_NETWORK_SUBEQ,
									F_NETWORK_SUP, F_NETWORK_SUPEQ};

	for (size_t i = 0; i < lengthof(functions); i++)
		if (functions[i] == function)
			return true;
	return false;
}

/* The ORDER_ bits for which the operator is true, or 0 if the family does not tell. */
static int
orders_of(Oid opno, Oid family)
{
	static const int by_strategy[] = {
		[BTLessStrategyNumber] = ORDER_BELOW,	 [BTLessEqualStrategyNumber] = ORDER_BELOW | ORDER_EQUAL,
		[BTEqualStrategyNumber] = ORDER_EQUAL,	 [BTGreaterEqualStrategyNumber] = ORDER_EQUAL | ORDER_ABOVE,
		[BTGreaterStrategyNumber] = ORDER_ABOVE,
	};
	int strategy = get_op_opfamily_strategy(opno, family);

	if (strategy == InvalidStrategy && get_op_opfamily_strategy(get_negator(opno), family) == BTEqualStrategyNumber)
		return ORDER_BELOW | ORDER_ABOVE;
	return by_strategy[strategy];
}

static MatchMethod
choose_method(const Operand *operand, Oid left, Oid right, Oid collation, int orders)
{
	bool is_equality = orders == ORDER_EQUAL || orders == (ORDER_BELOW | ORDER_ABOVE);

	/* A relabelled operand may be compared in quite another way than its own type is. */
	if (operand->kind == CODEC_OTHER || (left != operand->type && !(left == TEXTOID && operand->type == VARCHAROID)))
		return MATCH_ORDER;
	if (operand->kind >= CODEC_TEXT)
	{
		if (left != right || left == BPCHAROID)
			return MATCH_ORDER;
		if (left != TEXTOID || collation_is_bytewise(collation) ||
			(is_equality && get_collation_isdeterministic(collation)))
			return MATCH_BYTES;
		return MATCH_ORDER;
	}
	if (operand->kind <= CODEC_INT64 && (left == right || is_integer_type(left)))
		return MATCH_INTEGERS;

	/* Bisection needs an order that rises all the way, and local time steps back. */
	return left == DATEOID || (left == TIMESTAMPOID && right == TIMESTAMPTZOID) ? MATCH_ORDER : MATCH_BISECTED;
}

/* Fills in the fields of a B-tree operator; false for any other. */
static bool
plan_ordering(const Comparison *comparison, const Operand *operand, bool outcome, int *fields)
{
	Oid type = getBaseType(exprType((Node *) comparison->operand));
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int orders = orders_of(comparison->opno, family);
	Oid left;
	Oid right;

	/* Containers compare by their elements' functions, which may be missing or anyone's. */
	if (orders == 0 || comparison->opno >= FirstGenbkiObjectId)
		return false;
	op_input_types(comparison->opno, &left, &right);
	if (get_typtype(left) == TYPTYPE_PSEUDO && left != ANYENUMOID)
		return false;
	if (type_is_collatable(type) && !OidIsValid(comparison->collation))
		return false;

	/* A list is searched in its own order, which a change of time zone need not keep. */
	if (comparison->is_array && left == TIMESTAMPTZOID && right == TIMESTAMPOID)
		return false;
	fields[FIELD_OUTCOME] = outcome ? orders : ORDER_ANY & ~orders;
	fields[FIELD_METHOD] = choose_method(operand, left, right, comparison->collation, orders);
	fields[FIELD_ITEM_TYPE] = (int) right;
	fields[FIELD_FUNCTION] = (int) get_opfamily_proc(family, left, right, BTORDER_PROC);
	fields[FIELD_SORT_FUNCTION] = (int) get_opfamily_proc(family, right, right, BTORDER_PROC);
	return fields[FIELD_FUNCTION] != InvalidOid && fields[FIELD_SORT_FUNCTION] != InvalidOid;
}

static List *
plan_comparison(Planner *planner, const Comparison *comparison, bool wanted)
{
	/* ALL is true, and ANY is false, where no item gives the other result. */
	bool inverted = comparison->is_array && comparison->for_all == wanted;
	bool outcome = wanted != inverted;
	int fields[STEP_FIELDS] = {[FIELD_IS_ARRAY] = comparison->is_array,
							   [FIELD_INVERTED] = inverted,
							   [FIELD_COLLATION] = (int) comparison->collation};
	AttrNumber attnum;
	Const *qualifier;
	Operand operand;

	if (!operand_match(planner->table, planner->relid, comparison->operand, &attnum, &qualifier) ||
		!is_fixed(comparison->value))
		return NIL;
	operand_init(&operand, planner->table, attnum, qualifier);
	if (is_pattern_function(comparison->function))
	{
		fields[FIELD_METHOD] = MATCH_CALL;
		fields[FIELD_OUTCOME] = outcome;
		fields[FIELD_FUNCTION] = (int) comparison->function;
	}
	else if (!plan_ordering(comparison, &operand, outcome, fields))
		return NIL;
	fields[FIELD_EXPR] = add_expr(planner, comparison->value);
	return make_match(fields, attnum, qualifier);
}

static Comparison
comparison_of(Oid opno, Oid collation, Expr *operand, Expr *value)
{
	return (Comparison){
		.opno = opno, .function = get_opcode(opno), .collation = collation, .operand = operand, .value = value};
}

static List *
plan_operator(Planner *planner, const OpExpr *op, bool wanted)
{
	Comparison comparison;

	if (list_length(op->args) != 2)
		return NIL;
	if (is_fixed(linitial(op->args)))
		comparison = comparison_of(get_commutator(op->opno), op->inputcollid, lsecond(op->args), linitial(op->args));
	else
		comparison = comparison_of(op->opno, op->inputcollid, linitial(op->args), lsecond(op->args));
	return plan_comparison(planner, &comparison, wanted);
}

static List *
plan_array_operator(Planner *planner, const ScalarArrayOpExpr *op, bool wanted)
{
	Comparison comparison = comparison_of(op->opno, op->inputcollid, linitial(op->args), lsecond(op->args));

	comparison.is_array = true;
	comparison.for_all = !op->useOr;
	return plan_comparison(planner, &comparison, wanted);
}

static List *
plan_function(Planner *planner, const FuncExpr *call, bool wanted)
{
	Comparison comparison = {.function = call->funcid, .collation = call->inputcollid};

	if (!is_pattern_function(call->funcid))
		return NIL;
	comparison.operand = linitial(call->args);
	comparison.value = lsecond(call->args);
	return plan_comparison(planner, &comparison, wanted);
}

static List *
plan_boolean_test(Planner *planner, const BooleanTest *test, bool wanted)
{
	BoolTestType type = test->booltesttype;
	bool truth = type == IS_TRUE || type == IS_NOT_TRUE;
	bool is = (type == IS_TRUE || type == IS_FALSE || type == IS_UNKNOWN) == wanted;
	List *null_test;
	List *opposite;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return plan_null_test(planner, test->arg, is);
	if (is)
		return plan_step(planner, test->arg, truth);
	null_test = plan_null_test(planner, test->arg, true);
	opposite = plan_step(planner, test->arg, !truth);
	return null_test != NIL && opposite != NIL ? make_junction(false, list_make2(null_test, opposite)) : NIL;
}

/* A step that passes the rows for which the clause is "wanted", and not NULL; NIL if there is none. */
static List *
plan_step(Planner *planner, Expr *clause, bool wanted)
{
	Comparison comparison;

	check_stack_depth();
	if (is_fixed(clause))
	{
		int fields[STEP_FIELDS] = {STEP_CONSTANT, add_expr(planner, clause), wanted};

		return make_step(fields, NIL);
	}
	switch (nodeTag(clause))
	{
		case T_BoolExpr:
			if (is_notclause(clause))
				return plan_step(planner, get_notclausearg(clause), !wanted);
			return plan_junction(planner, is_andclause(clause), ((BoolExpr *) clause)->args, wanted);
		case T_OpExpr:
			return plan_operator(planner, (OpExpr *) clause, wanted);
		case T_ScalarArrayOpExpr:
			return plan_array_operator(planner, (ScalarArrayOpExpr *) clause, wanted);
		case T_FuncExpr:
			return plan_function(planner, (FuncExpr *) clause, wanted);
		case T_BooleanTest:
			return plan_boolean_test(planner, (BooleanTest *) clause, wanted);
		case T_NullTest:
			if (((NullTest *) clause)->argisrow)
				return NIL;
			return plan_null_test(planner, ((NullTest *) clause)->arg,
								  (((NullTest *) clause)->nulltesttype == IS_NULL) == wanted);
		default:
			comparison = comparison_of(BooleanEqualOperator, InvalidOid, clause, (Expr *) makeBoolConst(true, false));
			return plan_comparison(planner, &comparison, wanted);
	}
}

bool
filter_accepts_clause(const WideTable *table, Index relid, Expr *clause)
{
	Planner planner = {table, relid, NIL};

	return plan_step(&planner, clause, true) != NIL;
}

bool
filter_accepts(const WideTable *table, RelOptInfo *rel, RestrictInfo *restriction)
{
	return !restriction->pseudoconstant && restriction_is_securely_promotable(restriction, rel) &&
		   filter_accepts_clause(table, rel->relid, restriction->clause);
}

/* The plan is the first step, and the condition as EXPLAIN shows it. */
List *
filter_plan(const WideTable *table, Index relid, List *clauses, List **exprs)
{
	Planner planner = {table, relid, *exprs};
	List *step = plan_junction(&planner, true, clauses, true);

	if (step == NIL)
		elog(ERROR, "storage filter was given a qual that it does not accept");
	*exprs = planner.exprs;
	return list_make2(step, copyObject(make_ands_explicit(clauses)));
}

Node *
filter_condition(List *plan)
{
	return lsecond(plan);
}

/* The planner renumbers the Vars of a plan, but not those in its fdw_private. */
static bool
renumber_vars(Node *node, void *varno)
{
	if (node != NULL && IsA(node, Var))
		((Var *) node)->varno = *(int *) varno;
	return expression_tree_walker(node, renumber_vars, varno);
}

char *
filter_deparse(Node *expr, ForeignScanState *node, ExplainState *es)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	int varno = plan->scan.scanrelid > 0 ? (int) plan->scan.scanrelid : bms_next_member(plan->fs_relids, -1);

	expr = copyObject(expr);
	renumber_vars(expr, &varno);
	return deparse_expression(expr, set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, NIL), false, false);
}

void
filter_explain(List *plan, ForeignScanState *node, ExplainState *es)
{
	ExplainPropertyText("Storage Filter", filter_deparse(filter_condition(plan), node, es), es);
}
