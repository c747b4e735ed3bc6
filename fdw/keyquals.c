/*
 * keyquals.c
 *		Finds the quals that narrow a scan to ranges of rowkeys.
 *
 * Each clause becomes a tree of AND, OR and conditions on single key parts.
 * Conditions that could not narrow a range, because an earlier part is left
 * open, are then dropped, and the rest is written out as a program.
 */
#include "postgres.h"

#include "fdw/exprs.h"
#include "fdw/keyquals.h"
#include "fdw/keyterm.h"
#include "miscadmin.h"
#include "optimizer/restrictinfo.h"
#include "storage/settings.h"

/* Overlapping ranges of a skipped part can multiply one another's subtrees. */
#define MAX_SKIP_CONDITIONS 256

void
keycolumns_init(KeyColumns *columns, const WideTable *table, Index relid)
{
	columns->table = table;
	columns->relid = relid;
	columns->count = table->schema->nkeys;
	for (int i = 0; i < table->schema->nkeys; i++)
		columns->attnums[i] = table->keys[i].attnum;
}

int
keycolumns_part_of(const KeyColumns *columns, const Node *expr)
{
	const Var *var = (const Var *) strip_relabel(expr);

	if (!IsA(var, Var))
		return -1;
	if ((Index) var->varno != columns->relid || var->varlevelsup != 0 || var->varattno <= 0)
		return -1;
	for (int i = 0; i < columns->count; i++)
		if (columns->attnums[i] == var->varattno)
			return i;
	return -1;
}

static inline uint32
parts_before(int part)
{
	return (uint32) ((UINT64CONST(1) << part) - 1);
}

static KeyTerm *
term_of_clause(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, RestrictInfo *clause)
{
	if (!widecol_settings.enable_pushdown || clause->pseudoconstant || !restriction_is_securely_promotable(clause, rel))
		return NULL;
	return keyterm_parse(root, columns, clause->clause);
}

uint32
keyquals_parts_of(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, RestrictInfo *clause)
{
	KeyTerm *term = term_of_clause(root, rel, columns, clause);

	return term != NULL ? term->parts : 0;
}

int
keyquals_buckets(const KeyQuals *quals, const Schema *schema)
{
	return schema->salt_buckets > 0 && quals->listed_parts < salted_parts(schema) ? schema->salt_buckets : 1;
}

/* What is left of a term when only the parts in "listed" have lists of values, or NULL. */
static KeyTerm *
prune(KeyTerm *term, uint32 listed)
{
	List *kept = NIL;
	bool exact = term->exact;
	ListCell *cell;

	if (term->operands == NIL)
	{
		uint32 before = parts_before(term->cond.part);

		return (listed & before) == before || term->trivial ? term : NULL;
	}
	check_stack_depth();
	foreach(cell, term->operands)
	{
		KeyTerm *operand = prune(lfirst(cell), listed | (term->cond.op == KEY_AND ? term->listed : 0));

		if (operand != NULL)
			kept = lappend(kept, operand);
		else if (term->cond.op == KEY_OR)
			return NULL;
		else
			exact = false;
	}
	return keyterm_join(term->cond.op, kept, exact);
}

static void
emit(KeyQuals *quals, const KeyTerm *term)
{
	ListCell *cell;

	if (term->operands == NIL)
	{
		KeyCond cond = term->cond;

		cond.value = term->value != NULL ? list_length(quals->exprs) : -1;
		if (term->value != NULL)
			quals->exprs = lappend(quals->exprs, term->value);
		quals->program = keycond_append(quals->program, &cond);
		quals->nparts = Max(quals->nparts, cond.part + 1);
		return;
	}
	check_stack_depth();
	quals->program = lappend_int(lappend_int(quals->program, term->cond.op), list_length(term->operands));
	foreach(cell, term->operands)
		emit(quals, lfirst(cell));
}

/* Notes what the estimates need of a clause that is used. */
static void
note_use(KeyQuals *quals, RestrictInfo *clause, const KeyTerm *term, uint32 *listed)
{
	quals->used = lappend(quals->used, clause);
	quals->fixed |= term->fixed;
	if ((term->listed & ~*listed) != 0)
		quals->points *= term->points;
	if (term->listed != term->parts)
		quals->ranging = lappend(quals->ranging, clause);
	*listed |= term->listed;
}

void
keyquals_extract(KeyQuals *quals, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, List *clauses,
				 int skip_parts)
{
	List *terms = NIL;
	List *kept = NIL;
	uint32 offered = 0;
	uint32 listed = 0;
	int conditions = 0;
	ListCell *cell;

	*quals = (KeyQuals){.points = 1};
	foreach(cell, clauses)
	{
		KeyTerm *term = term_of_clause(root, rel, columns, lfirst(cell));

		terms = lappend(terms, term);
		offered |= term != NULL ? term->listed : 0;
		conditions += term != NULL ? term->conditions : 0;
	}
	keyterm_spell_out_ties(terms);
	quals->skip_parts = conditions <= MAX_SKIP_CONDITIONS ? skip_parts : 0;

	foreach(cell, clauses)
	{
		KeyTerm *whole = list_nth(terms, foreach_current_index(cell));
		KeyTerm *term = whole != NULL ? prune(whole, offered | parts_before(quals->skip_parts)) : NULL;

		if (term == NULL || !term->exact)
		{
			quals->rest = lappend(quals->rest, lfirst(cell));
			quals->missed |= whole != NULL && (term == NULL || term->conditions < whole->conditions) ? whole->parts : 0;
		}
		if (term != NULL && !term->trivial)
		{
			note_use(quals, lfirst(cell), term, &listed);
			kept = lappend(kept, term);
		}
	}
	while (quals->listed_parts < MAX_KEY_PARTS && (listed >> quals->listed_parts & 1) != 0)
		quals->listed_parts++;
	if (kept != NIL)
		emit(quals, keyterm_join(KEY_AND, kept, true));
	quals->skips = quals->skip_parts > quals->listed_parts && quals->nparts > quals->listed_parts + 1;
}
