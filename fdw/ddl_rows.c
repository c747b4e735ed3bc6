/*
 * ddl_rows.c
 *		The passes over a table's rows that an ALTER needs: to fill a column, and to check them.
 *
 * PostgreSQL makes neither for a foreign table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "fdw/ddl.h"
#include "fdw/tuple.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "rewrite/rewriteHandler.h"
#include "storage/hlog.h"
#include "storage/writebuffer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* A row with more cells than this is written as several records. */
#define RECORD_BYTES (1024 * 1024)

/* Reads all committed rows, whatever the transaction's snapshot, as ALTER TABLE does. */
typedef struct Pass
{
	Relation rel;
	const WideTable *table;
	EState *estate;
	ExprContext *econtext;
	Bitmapset *needed; /* as pull_varattnos() numbers them */
	Scanner *scanner;
	int row;
} Pass;

typedef void (*RowVisitor)(Pass *pass, void *arg);

static void
pass_begin(Pass *pass, Oid relid, LOCKMODE lockmode)
{
	*pass = (Pass){.rel = table_open(relid, lockmode), .estate = CreateExecutorState()};
	pass->table = widetable_get(pass->rel);
	pass->econtext = GetPerTupleExprContext(pass->estate);
	pass->econtext->ecxt_scantuple = ExecInitExtraTupleSlot(pass->estate, RelationGetDescr(pass->rel), &TTSOpsVirtual);
	pass->econtext->ecxt_scantuple->tts_tableOid = relid;
}

static void
pass_end(Pass *pass)
{
	ExecResetTupleTable(pass->estate->es_tupleTable, false);
	FreeExecutorState(pass->estate);
	table_close(pass->rel, NoLock);
}

static ExprState *
pass_prepare(Pass *pass, Node *expr)
{
#if PG_VERSION_NUM >= 180000
	expr = expand_generated_columns_in_expr(expr, pass->rel, 1);
#endif
	pull_varattnos(expr, 1, &pass->needed);
	return ExecPrepareExpr((Expr *) expr, pass->estate);
}

static bool
pass_needs(const Pass *pass, int attnum)
{
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, pass->needed);
}

static void
read_needed(const Pass *pass)
{
	TupleTableSlot *slot = ExecClearTuple(pass->econtext->ecxt_scantuple);

	for (int i = 0; i < pass->table->natts; i++)
	{
		slot->tts_isnull[i] = true;
		if (pass_needs(pass, i + 1) || pass_needs(pass, InvalidAttrNumber))
			slot->tts_values[i] =
				tuple_read_attr(pass->table, pass->scanner, pass->row, (AttrNumber) (i + 1), &slot->tts_isnull[i]);
	}
	ExecStoreVirtualTuple(slot);
}

/* The visitor runs in a memory context that lasts for one row. */
static void
pass_run(Pass *pass, RowVisitor visit, void *arg)
{
	static const KeyRange everything = {{"", 0}, {"", 0}, false};
	MemoryContext caller = MemoryContextSwitchTo(pass->estate->es_query_cxt);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	View *view = view_open(pass->table->store, snapshot);
	const Batch *batch;

	pass->scanner = scanner_begin(view, false);
	scanner_seek(pass->scanner, &everything);
	MemoryContextSwitchTo(pass->econtext->ecxt_per_tuple_memory);
	while ((batch = scanner_next(pass->scanner)) != NULL)
	{
		for (pass->row = batch->first; pass->row < batch->first + batch->count; pass->row++)
		{
			CHECK_FOR_INTERRUPTS();
			read_needed(pass);
			visit(pass, arg);
			ResetExprContext(pass->econtext);
		}
	}
	MemoryContextSwitchTo(caller);
	scanner_end(pass->scanner);
	view_close(view);
	UnregisterSnapshot(snapshot);
}

typedef struct Filler
{
	const Fill *fill;
	Pass *pass;
	const WideAttr *attr;
	int old_slot;
	Codec old_codec;
	ExprState *expr; /* the default, or a cast of the old value; NULL if there is none */

	WriteBuffer *buffer;
	StringInfoData record;
	bool has_edits;
	bool wrote;
	int64 ts; /* of the cells that are being put */
} Filler;

static void
end_record(Filler *filler)
{
	if (filler->has_edits)
		writebuffer_add(filler->buffer, bytes_of(filler->record.data, filler->record.len));
	filler->has_edits = false;
}

static void
put_value(Filler *filler, const Bytes *qualifier, Value value)
{
	const Pass *pass = filler->pass;

	if ((value.data != NULL && value.n > MAX_CELL_BYTES) || (qualifier != NULL && qualifier->len > MAX_QUALIFIER_BYTES))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("new value is too large for column \"%s\"", filler->fill->column->name),
				errhint("A cell can have %d bytes, and its qualifier %d.", MAX_CELL_BYTES, MAX_QUALIFIER_BYTES));
	if (filler->attr->role == ATTR_COUNTER)
		hlog_note_counter(pass->table->store, value.n);
	if (filler->record.len > RECORD_BYTES)
		end_record(filler);
	if (!filler->has_edits)
		record_begin(&filler->record, scanner_key(pass->scanner, pass->row), DEFAULT_TS);
	record_add(&filler->record, pass->table->schema->columns[filler->attr->slot].id, qualifier, EDIT_PUT, value,
			   filler->ts);
	filler->has_edits = filler->wrote = true;
}

static void
put_map_cell(Bytes qualifier, Value value, void *arg)
{
	put_value(arg, &qualifier, value);
}

/* "input" is what a cast takes. */
static void
put_result(Filler *filler, Datum input)
{
	ExprContext *econtext = filler->pass->econtext;
	bool isnull;
	Datum datum;

	econtext->caseValue_datum = input;
	econtext->caseValue_isNull = false;
	datum = ExecEvalExpr(filler->expr, econtext, &isnull);
	if (!isnull && filler->attr->role == ATTR_MAP)
		mapcodec_split(datum, put_map_cell, filler);
	else if (!isnull)
		put_value(filler, NULL, codec_encode(&filler->attr->codec, datum));
}

static void
refuse_fill(const Filler *filler)
{
	const Fill *fill = filler->fill;

	if (fill->refusal != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot convert what is stored in column \"%s\" of table \"%s\"", fill->column->name,
					   RelationGetRelationName(filler->pass->rel)),
				errhint("%s", fill->refusal));
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" cannot be cast automatically to type %s", fill->column->name,
				   format_type_be(fill->column->type)),
			errhint("Add a column of the new type, fill it with UPDATE, and drop this one."));
}

/*
 * A new cell is as old as its row, so that it neither changes the row's timestamp
 * nor outlives it.  It is dated now if it would be born expired, or in the future.
 */
static void
fill_new_cell(Pass *pass, void *arg)
{
	Filler *filler = arg;
	const Schema *schema = pass->table->schema;
	const Column *column = &schema->columns[filler->attr->slot];
	int64 ts = scanner_timestamp(pass->scanner, pass->row);
	int64 now = GetCurrentTimestamp();

	if (filler->expr == NULL)
		refuse_fill(filler);
	filler->ts = ts > now || (schema->ttl_slot < 0 && ts < cell_live_from(column, now, PG_INT64_MAX)) ? DEFAULT_TS : ts;
	put_result(filler, TimestampTzGetDatum(ts));
	end_record(filler);
}

static void
convert_versions(Filler *filler, const Bytes *qualifier, const VersionList *versions)
{
	for (int i = versions->count - 1; i >= 0; i--)
	{
		const CellVersion *version = &versions->items[i];
		Datum datum;

		if (version->deleted_at != NOT_DELETED)
			continue;
		if (filler->expr == NULL)
			refuse_fill(filler);
		filler->ts = version->ts;
		if (qualifier != NULL)
			put_value(filler, qualifier, version->value);
		else if (codec_decode(&filler->old_codec, version->value, &datum))
			put_result(filler, datum);
		else
			tuple_undecodable(filler->pass->table, filler->pass->scanner, filler->fill->column->attnum);
	}
}

static void
convert_cell(Pass *pass, void *arg)
{
	Filler *filler = arg;
	Bytes qualifier;
	Value value;

	if (filler->old_slot < 0)
		refuse_fill(filler);
	else if (pass->table->schema->columns[filler->old_slot].role != COLUMN_MAP)
		convert_versions(filler, NULL, scanner_versions(pass->scanner, filler->old_slot, pass->row));
	else
	{
		scanner_map_seek(pass->scanner, filler->old_slot, pass->row, bytes_of("", 0));
		while (scanner_map_next(pass->scanner, &qualifier, &value))
		{
			CHECK_FOR_INTERRUPTS();
			convert_versions(filler, &qualifier, scanner_map_versions(pass->scanner));
		}
	}
	end_record(filler);
}

/*
 * An assignment cast, or NULL.  A foreign table takes no USING clause, so text is
 * also read as any type.
 */
static Node *
cast_between(const CatalogColumn *from, const CatalogColumn *to)
{
	CaseTestExpr *input = makeNode(CaseTestExpr);
	Node *expr = (Node *) input;

	input->typeId = from->type;
	input->typeMod = from->typmod;
	input->collation = from->collation;
	if (TypeCategory(from->type) == TYPCATEGORY_STRING && TypeCategory(to->type) != TYPCATEGORY_STRING)
		expr = coerce_to_target_type(NULL, expr, from->type, getBaseType(to->type), -1, COERCION_EXPLICIT,
									 COERCE_IMPLICIT_CAST, -1);
	if (expr != NULL)
		expr = coerce_to_target_type(NULL, expr, exprType(expr), to->type, to->typmod, COERCION_ASSIGNMENT,
									 COERCE_IMPLICIT_CAST, -1);
	assign_expr_collations(NULL, expr);
	return expr;
}

/* The default that ADD COLUMN gave, which the same statement may have replaced. */
static Node *
first_default(Relation rel, const CatalogColumn *column, Node *statement)
{
	List *commands = IsA(statement, AlterTableStmt) ? castNode(AlterTableStmt, statement)->cmds : NIL;
	const ColumnDef *added = NULL;
	bool replaced = false;
	ListCell *cell;

	foreach(cell, commands)
	{
		const AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		if (command->subtype == AT_AddColumn && strcmp(castNode(ColumnDef, command->def)->colname, column->name) == 0)
			added = castNode(ColumnDef, command->def);
		replaced |= command->subtype == AT_ColumnDefault && strcmp(command->name, column->name) == 0;
	}
	if (added == NULL || !replaced)
		return build_column_default(rel, column->attnum);
	foreach(cell, added->constraints)
	{
		const Constraint *constraint = lfirst_node(Constraint, cell);

		if (constraint->contype == CONSTR_DEFAULT)
			return cookDefault(make_parsestate(NULL), copyObject(constraint->raw_expr), column->type, column->typmod,
							   column->name, '\0');
	}
	return get_typdefault(column->type);
}

static Node *
source_of(Relation rel, const Fill *fill)
{
	if (fill->kind == FILL_DEFAULT)
		return first_default(rel, fill->column, fill->statement);
	return fill->kind == FILL_REFUSE ? NULL : cast_between(fill->old_column, fill->column);
}

/* The table's lock stands in for row locks.  Indexes on the column are rebuilt afterwards. */
bool
ddl_fill_rows(Oid relid, const Fill *fill)
{
	Pass pass;
	Filler filler = {.fill = fill, .pass = &pass};
	Node *source;

	if (fill->column->generated != '\0' && fill->column->generated != ATTRIBUTE_GENERATED_STORED)
		return false;
	pass_begin(&pass, relid, AccessExclusiveLock);
	source = source_of(pass.rel, fill);
	if (source != NULL || fill->kind != FILL_DEFAULT)
	{
		filler.attr = &pass.table->attrs[fill->column->attnum - 1];
		filler.old_slot = fill->old_id != 0 ? schema_slot_of(pass.table->schema, fill->old_id) : -1;
		filler.expr = source != NULL ? pass_prepare(&pass, source) : NULL;
		if (fill->kind == FILL_CONVERT)
			codec_init(&filler.old_codec, fill->old_column->type, fill->old_column->typmod);
		initStringInfo(&filler.record);
		filler.buffer = writebuffer_begin(pass.table->store, GetCurrentCommandId(true), false);
		pass_run(&pass, fill->kind == FILL_DEFAULT || fill->kind == FILL_TIMESTAMP ? fill_new_cell : convert_cell,
				 &filler);
		writebuffer_end(filler.buffer);
		CommandCounterIncrement();
	}
	pass_end(&pass);
	return filler.wrote;
}

/* A condition that no row may make false, and the error if one does. */
typedef struct Condition
{
	ExprState *expr;
	int sqlstate;
	const char *message;
} Condition;

static List *
add_condition(List *conditions, Pass *pass, Node *expr, int sqlstate, const char *message)
{
	Condition *condition = palloc(sizeof(Condition));

	*condition = (Condition){pass_prepare(pass, expr), sqlstate, message};
	return lappend(conditions, condition);
}

static Expr *
column_var(const Pass *pass, int attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(pass->rel), attnum - 1);

	return (Expr *) makeVar(1, (AttrNumber) attnum, column->atttypid, column->atttypmod, column->attcollation, 0);
}

static List *
add_not_null(List *conditions, Pass *pass, int attnum)
{
	NullTest *test = makeNode(NullTest);

	test->arg = column_var(pass, attnum);
	test->nulltesttype = IS_NOT_NULL;
	return add_condition(conditions, pass, (Node *) test, ERRCODE_NOT_NULL_VIOLATION,
						 psprintf("column \"%s\" of relation \"%s\" contains null values",
								  get_attname(pass->table->relid, (AttrNumber) attnum, false),
								  RelationGetRelationName(pass->rel)));
}

/* The cast to the domain raises the error itself. */
static List *
add_domain(List *conditions, Pass *pass, int attnum)
{
	Expr *var = column_var(pass, attnum);
	Oid domain = exprType((Node *) var);
	int32 typmod = -1;
	Oid base = getBaseTypeAndTypmod(domain, &typmod);
	Node *value = (Node *) makeRelabelType(var, base, typmod, exprCollation((Node *) var), COERCE_IMPLICIT_CAST);

	if (base == domain)
		return conditions;
	value = coerce_to_domain(value, base, typmod, domain, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1, false);
	return add_condition(conditions, pass, value, 0, NULL);
}

static List *
add_constraint(List *conditions, Pass *pass, Oid constraint)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(tuple);
	bool isnull;
	Datum expr = SysCacheGetAttr(CONSTROID, tuple, Anum_pg_constraint_conbin, &isnull);

#if PG_VERSION_NUM >= 180000
	if (form->contype == CONSTRAINT_NOTNULL)
		return add_not_null(conditions, pass, extractNotNullColumn(tuple));
#endif
	if (isnull)
		return conditions;
	return add_condition(conditions, pass, stringToNode(TextDatumGetCString(expr)), ERRCODE_CHECK_VIOLATION,
						 psprintf("check constraint \"%s\" of relation \"%s\" is violated by some row",
								  NameStr(form->conname), RelationGetRelationName(pass->rel)));
}

static void
check_row(Pass *pass, void *arg)
{
	ListCell *cell;

	foreach(cell, (List *) arg)
	{
		const Condition *condition = lfirst(cell);
		bool isnull;
		Datum holds = ExecEvalExpr(condition->expr, pass->econtext, &isnull);

		if (condition->message != NULL && !isnull && !DatumGetBool(holds))
			ereport(ERROR, errcode(condition->sqlstate), errmsg_internal("%s", condition->message),
					errtable(pass->rel));
	}
}

void
ddl_check_rows(Oid relid, const RowChecks *checks)
{
	Pass pass;
	List *conditions = NIL;
	ListCell *cell;

	if (checks->not_null == NULL && checks->domains == NULL && checks->constraints == NIL && !checks->partition)
		return;
	pass_begin(&pass, relid, AccessShareLock);
	for (int attnum = 1; attnum <= pass.table->natts; attnum++)
	{
		if (bms_is_member(attnum, checks->not_null))
			conditions = add_not_null(conditions, &pass, attnum);
		if (bms_is_member(attnum, checks->domains))
			conditions = add_domain(conditions, &pass, attnum);
	}
	foreach(cell, checks->constraints)
		conditions = add_constraint(conditions, &pass, lfirst_oid(cell));
	if (checks->partition)
		conditions = add_condition(conditions, &pass, (Node *) make_ands_explicit(RelationGetPartitionQual(pass.rel)),
								   ERRCODE_CHECK_VIOLATION,
								   psprintf("partition constraint of relation \"%s\" is violated by some row",
											RelationGetRelationName(pass.rel)));
	if (conditions != NIL)
		pass_run(&pass, check_row, conditions);
	pass_end(&pass);
}
