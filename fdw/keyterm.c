/*
 * keyterm.c
 *		Recognizes the clauses that say something about the bytes of a key.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_opfamily_d.h"
#include "catalog/pg_type_d.h"
#include "fdw/keyterm.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

/* A key part on the left of an operator, and a value on its right. */
typedef struct Comparison
{
	PlannerInfo *root;
	const KeyColumns *columns;
	int part;
	Oid type; /* the part's, or what it is cast to */
	Expr *value;
	bool any;
	Oid collation;
} Comparison;

KeyTerm *
keyterm_join(KeyOp op, List *operands, bool exact)
{
	KeyTerm *term;
	ListCell *cell;

	if (operands == NIL)
		return NULL;
	term = palloc(sizeof(KeyTerm));
	if (list_length(operands) == 1)
	{
		*term = *(KeyTerm *) linitial(operands);
		term->exact &= exact;
		return term;
	}
	*term = (KeyTerm){.cond.op = op, .operands = operands, .exact = exact};
	term->listed = op == KEY_OR ? PG_UINT32_MAX : 0;
	term->points = op == KEY_OR ? 0 : 1;
	foreach(cell, operands)
	{
		const KeyTerm *operand = lfirst(cell);

		term->exact &= operand->exact;
		term->conditions += operand->conditions;
		term->parts |= operand->parts;
		term->listed = op == KEY_OR ? term->listed & operand->listed : term->listed | operand->listed;
		term->fixed |= op == KEY_OR ? 0 : operand->fixed;
		term->points = op == KEY_OR ? term->points + operand->points : term->points * operand->points;
	}
	return term;
}

static bool
is_strict_form(const KeyTerm *term, const KeyTerm *bound)
{
	return term->cond.op == (bound->cond.op == KEY_GE ? KEY_GT : KEY_LT) && term->cond.part == bound->cond.part &&
		   term->exact && !term->cond.any && equal(term->value, bound->value);
}

static KeyTerm *
spell_out_tie(KeyTerm *either, const KeyTerm *bound)
{
	List *others = NIL;
	KeyTerm *strict = NULL;
	KeyTerm *tie;
	ListCell *cell;

	foreach(cell, either->operands)
	{
		if (strict == NULL && is_strict_form(lfirst(cell), bound))
			strict = lfirst(cell);
		else
			others = lappend(others, lfirst(cell));
	}
	if (strict == NULL)
		return either;
	tie = palloc(sizeof(KeyTerm));
	*tie = *bound;
	tie->cond.op = KEY_EQ;
	tie->listed = tie->parts;
	tie = keyterm_join(KEY_AND, list_make2(tie, keyterm_join(KEY_OR, others, true)), true);
	return keyterm_join(KEY_OR, list_make2(strict, tie), either->exact);
}

void
keyterm_spell_out_ties(List *terms)
{
	ListCell *outer;
	ListCell *inner;

	foreach(outer, terms)
	{
		if (lfirst(outer) == NULL || ((KeyTerm *) lfirst(outer))->cond.op != KEY_OR)
			continue;
		foreach(inner, terms)
		{
			const KeyTerm *bound = lfirst(inner);

			if (bound != NULL && (bound->cond.op == KEY_GE || bound->cond.op == KEY_LE) && bound->exact &&
				!bound->cond.any)
				lfirst(outer) = spell_out_tie(lfirst(outer), bound);
		}
	}
}

static double
array_length(PlannerInfo *root, Expr *array)
{
#if PG_VERSION_NUM >= 170000
	return estimate_array_length(root, (Node *) array);
#else
	return estimate_array_length((Node *) array);
#endif
}

static KeyTerm *
make_condition(const Comparison *comparison, KeyOp op, Oid value_type, bool exact)
{
	KeyTerm *term = palloc0(sizeof(KeyTerm));

	term->cond = (KeyCond){.op = op, .part = comparison->part, .any = comparison->any, .type = value_type};
	term->value = comparison->value;
	term->exact = exact;
	term->conditions = 1;
	term->parts = 1U << comparison->part;
	term->points = comparison->any ? array_length(comparison->root, comparison->value) : 1;
	if ((op == KEY_EQ && exact) || op == KEY_IS_NULL)
	{
		term->listed = term->parts;

		/* Where a zone skipped a whole day, two dates begin at one instant. */
		term->fixed = comparison->any || value_type == TIMESTAMPTZOID ? 0 : term->parts;
	}
	return term;
}

bool
collation_is_bytewise(Oid collation)
{
#if PG_VERSION_NUM >= 180000
	return OidIsValid(collation) && pg_newlocale_from_collation(collation)->collate_is_c;
#else
	return lc_collate_is_c(collation);
#endif
}

static bool
collation_equates_bytes(Oid collation)
{
	return OidIsValid(collation) && (collation_is_bytewise(collation) || get_collation_isdeterministic(collation));
}

static const KeyCodec *
codec_of(const Comparison *comparison)
{
	return &comparison->columns->table->keys[comparison->part].codec;
}

/* The parser compares an integer with a numeric through such a cast. */
static bool
is_integer_widening(const Expr *expr)
{
	Oid function = IsA(expr, FuncExpr) ? ((const FuncExpr *) expr)->funcid : InvalidOid;

	return function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8 ||
		   function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4;
}

static bool
match_sides(Comparison *comparison, Expr *key, Expr *value)
{
	bool cast = is_integer_widening(key);

	comparison->part = keycolumns_part_of(comparison->columns, cast ? linitial(((FuncExpr *) key)->args) : key);
	if (comparison->part < 0)
		return false;
	comparison->type = cast ? exprType((Node *) key) : codec_of(comparison)->codec.type;
	comparison->value = value;
	if (IsA(value, Const) || IsA(value, Param))
		return true;
	return !bms_is_member((int) comparison->columns->relid, pull_varnos(comparison->root, (Node *) value)) &&
		   !contain_volatile_functions((Node *) value);
}

static KeyTerm *
parse_pattern(const Comparison *comparison, KeyOp op)
{
	const KeyCodec *codec = codec_of(comparison);
	const Const *constant = IsA(comparison->value, Const) && !comparison->any ? (Const *) comparison->value : NULL;
	LikeAnchor anchor;

	if (codec->codec.type != BYTEAOID && ((codec->codec.type != TEXTOID && codec->codec.type != VARCHAROID) ||
										  !collation_equates_bytes(comparison->collation)))
		return NULL;
	if (op != KEY_LIKE && codec->reversed)
		return NULL;
	if (op != KEY_LIKE || constant == NULL || constant->constisnull)
		return make_condition(comparison, op, InvalidOid, op == KEY_STARTS_WITH);
	anchor = keycond_like_anchor(constant->constvalue, codec->reversed);
	return anchor.whole || anchor.literal.len > 0 ? make_condition(comparison, op, InvalidOid, anchor.exact) : NULL;
}

/* "op" overrides the operator's own strategy, unless it is KEY_AND. */
static KeyTerm *
parse_ordering(const Comparison *comparison, Oid opno, KeyOp op)
{
	const KeyCodec *codec = codec_of(comparison);
	TypeCacheEntry *type = lookup_type_cache(comparison->type, TYPECACHE_BTREE_OPFAMILY);
	int strategy = get_op_opfamily_strategy(opno, type->btree_opf);
	bool collated = OidIsValid(type->typcollation);
	Oid key_type = comparison->type == codec->codec.type ? type->btree_opintype : codec->codec.type;
	Oid left;
	Oid right;
	bool exact = true;

	if (strategy == 0 && key_type == TEXTOID)
	{
		strategy = get_op_opfamily_strategy(opno, TEXT_PATTERN_BTREE_FAM_OID);
		collated = false;
	}
	if (strategy == 0)
		return NULL;
	op = op == KEY_AND ? (KeyOp) strategy : op;
	if (op == KEY_EQ ? collated && !collation_equates_bytes(comparison->collation)
					 : codec->reversed || (collated && !collation_is_bytewise(comparison->collation)))
		return NULL;

	op_input_types(opno, &left, &right);
	if (left != type->btree_opintype || (right != key_type && !keycond_converts(key_type, right, &exact)))
		return NULL;
	return make_condition(comparison, op, right != key_type ? right : InvalidOid, exact);
}

static KeyTerm *
parse_operator(const Comparison *comparison, Oid opno)
{
	switch (opno)
	{
		case InvalidOid:
			return NULL;
		case OID_TEXT_LIKE_OP:
		case OID_BYTEA_LIKE_OP:
			return parse_pattern(comparison, KEY_LIKE);
		case OID_TEXT_REGEXEQ_OP:
			return parse_pattern(comparison, KEY_REGEX);
		case TextPrefixOperator:
			return parse_pattern(comparison, KEY_STARTS_WITH);
		default:
			return parse_ordering(comparison, opno, KEY_AND);
	}
}

/* Finds the key on either side, and gives the operator that has it on the left. */
static Oid
match_either_side(Comparison *comparison, Oid opno, Expr *left, Expr *right)
{
	if (match_sides(comparison, left, right))
		return opno;
	return match_sides(comparison, right, left) ? get_commutator(opno) : InvalidOid;
}

/* (a, b) > (x, y) is a > x OR (a = x AND b > y).  Members from "member" on. */
static KeyTerm *
parse_row(Comparison comparison, const RowCompareExpr *row, int member)
{
	Oid opno = match_either_side(&comparison, list_nth_oid(row->opnos, member), list_nth(row->largs, member),
								 list_nth(row->rargs, member));
	KeyTerm *own;
	KeyTerm *later;
	KeyTerm *tie;

	check_stack_depth();
	comparison.collation = list_nth_oid(row->inputcollids, member);
	own = OidIsValid(opno) ? parse_ordering(&comparison, opno, KEY_AND) : NULL;
	if (own == NULL || member + 1 == list_length(row->opnos))
		return own;

	later = parse_row(comparison, row, member + 1);
	tie = parse_ordering(&comparison, opno, KEY_EQ);
	own->cond.op = own->cond.op < KEY_EQ ? KEY_LT : KEY_GT;
	tie = keyterm_join(KEY_AND, later != NULL ? list_make2(tie, later) : list_make1(tie), later != NULL);
	return keyterm_join(KEY_OR, list_make2(own, tie), true);
}

static KeyTerm *
parse_truth(Comparison *comparison, Expr *key, bool truth)
{
	if (!match_sides(comparison, key, (Expr *) makeBoolConst(truth, false)))
		return NULL;
	return make_condition(comparison, KEY_EQ, InvalidOid, true);
}

static KeyTerm *
parse_boolean_test(Comparison *comparison, const BooleanTest *test)
{
	if (test->booltesttype != IS_TRUE && test->booltesttype != IS_FALSE)
		return NULL;
	return parse_truth(comparison, test->arg, test->booltesttype == IS_TRUE);
}

static KeyTerm *
parse_null_test(Comparison *comparison, const NullTest *test)
{
	KeyTerm *term;

	comparison->part = keycolumns_part_of(comparison->columns, (Node *) test->arg);
	if (comparison->part < 0)
		return NULL;
	term = make_condition(comparison, test->nulltesttype == IS_NULL ? KEY_IS_NULL : KEY_NOT_NULL, InvalidOid, true);
	term->trivial =
		test->nulltesttype == IS_NOT_NULL && !comparison->columns->table->schema->columns[comparison->part].nullable;
	return term;
}

static KeyTerm *
parse_logic(Comparison *comparison, const BoolExpr *logic)
{
	List *operands = NIL;
	ListCell *cell;

	if (logic->boolop == NOT_EXPR)
		return parse_truth(comparison, linitial(logic->args), false);
	check_stack_depth();
	foreach(cell, logic->args)
	{
		KeyTerm *operand = keyterm_parse(comparison->root, comparison->columns, lfirst(cell));

		if (operand != NULL)
			operands = lappend(operands, operand);
		else if (logic->boolop == OR_EXPR)
			return NULL;
	}
	if (logic->boolop == AND_EXPR)
		keyterm_spell_out_ties(operands);
	return keyterm_join(logic->boolop == OR_EXPR ? KEY_OR : KEY_AND, operands,
						list_length(operands) == list_length(logic->args));
}

static KeyTerm *
parse_binary(Comparison *comparison, const OpExpr *op)
{
	if (list_length(op->args) != 2)
		return NULL;
	comparison->collation = op->inputcollid;
	return parse_operator(comparison, match_either_side(comparison, op->opno, linitial(op->args), lsecond(op->args)));
}

static KeyTerm *
parse_any(Comparison *comparison, const ScalarArrayOpExpr *op)
{
	if (!op->useOr || !match_sides(comparison, linitial(op->args), lsecond(op->args)))
		return NULL;
	comparison->collation = op->inputcollid;
	comparison->any = true;
	return parse_operator(comparison, op->opno);
}

static KeyTerm *
parse_function(Comparison *comparison, const FuncExpr *call)
{
	if (call->funcid != F_STARTS_WITH || !match_sides(comparison, linitial(call->args), lsecond(call->args)))
		return NULL;
	comparison->collation = call->inputcollid;
	return parse_pattern(comparison, KEY_STARTS_WITH);
}

KeyTerm *
keyterm_parse(PlannerInfo *root, const KeyColumns *columns, Expr *clause)
{
	Comparison comparison = {.root = root, .columns = columns};

	switch (nodeTag(clause))
	{
		case T_OpExpr:
			return parse_binary(&comparison, (OpExpr *) clause);
		case T_ScalarArrayOpExpr:
			return parse_any(&comparison, (ScalarArrayOpExpr *) clause);
		case T_RowCompareExpr:
			return parse_row(comparison, (RowCompareExpr *) clause, 0);
		case T_BoolExpr:
			return parse_logic(&comparison, (BoolExpr *) clause);
		case T_FuncExpr:
			return parse_function(&comparison, (FuncExpr *) clause);
		case T_NullTest:
			return parse_null_test(&comparison, (NullTest *) clause);
		case T_BooleanTest:
			return parse_boolean_test(&comparison, (BooleanTest *) clause);
		default:
			return parse_truth(&comparison, clause, true);
	}
}
