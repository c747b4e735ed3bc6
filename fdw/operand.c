/*
 * operand.c
 *		What filters and aggregates read: a column, or one cell of a map as text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fdw/exprs.h"
#include "fdw/operand.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

bool
operand_match(const WideTable *table, Index relid, Expr *expr, AttrNumber *attnum, Const **qualifier)
{
	Var *var;

	*qualifier = NULL;
	expr = (Expr *) strip_relabel((Node *) expr);
	if (IsA(expr, OpExpr) && get_opcode(((OpExpr *) expr)->opno) == F_JSONB_OBJECT_FIELD_TEXT)
	{
		List *args = ((OpExpr *) expr)->args;

		*qualifier = lsecond(args);
		if (!IsA(*qualifier, Const) || (*qualifier)->constisnull)
			return false;
		expr = (Expr *) strip_relabel(linitial(args));
	}
	var = (Var *) expr;
	if (!IsA(expr, Var) || (Index) var->varno != relid || var->varlevelsup != 0 || var->varattno <= 0)
		return false;
	*attnum = var->varattno;
	return (table->attrs[*attnum - 1].role == ATTR_MAP) == (*qualifier != NULL);
}

void
operand_init(Operand *operand, const WideTable *table, AttrNumber attnum, const Const *qualifier)
{
	const WideAttr *attr = &table->attrs[attnum - 1];

	*operand = (Operand){.table = table, .attnum = attnum, .slot = -1, .kind = CODEC_OTHER, .type = attr->codec.type};
	if (attr->role == ATTR_MAP)
	{
		text *name = DatumGetTextPP(qualifier->constvalue);

		operand->qualifier = bytes_of(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name));
		operand->type = TEXTOID;
	}
	else if (attr->role == ATTR_KEY)
	{
		const KeyCodec *key = &table->keys[attr->slot].codec;

		operand->slot = key->lossy ? -1 : attr->slot;
		operand->kind = key->direct ? key->codec.kind : CODEC_OTHER;
		operand->never_null = !table->schema->columns[attr->slot].nullable;
	}
	else if (attr->role != ATTR_TIMESTAMP)
	{
		operand->slot = attr->slot;
		operand->kind = attr->codec.kind;
	}
}

Datum
operand_decode(const Operand *operand, Scanner *scanner, Value value)
{
	const WideAttr *attr = &operand->table->attrs[operand->attnum - 1];
	Datum datum;

	if (!(attr->role == ATTR_KEY ? keycodec_decode(&operand->table->keys[attr->slot].codec, value, &datum)
								 : codec_decode(&attr->codec, value, &datum)))
		tuple_undecodable(operand->table, scanner, operand->attnum);
	return datum;
}

Datum
operand_read(const Operand *operand, Scanner *scanner, int row, bool *isnull)
{
	const WideAttr *attr = &operand->table->attrs[operand->attnum - 1];
	Datum datum = (Datum) 0;
	Value value;

	if (attr->role != ATTR_MAP)
		return tuple_read_attr(operand->table, scanner, row, operand->attnum, isnull);
	*isnull = true;
	if (scanner_map_get(scanner, attr->slot, row, operand->qualifier, &value) &&
		!mapcodec_decode_text(value, &datum, isnull))
		tuple_undecodable(operand->table, scanner, operand->attnum);
	return datum;
}
