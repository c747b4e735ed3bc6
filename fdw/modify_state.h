/*
 * modify_state.h
 *		What the files of the write side share while a statement runs.
 */
#ifndef WIDECOL_MODIFY_STATE_H
#define WIDECOL_MODIFY_STATE_H

#include "fdw/rowedit.h"
#include "nodes/execnodes.h"

/* One statement's writes to one table; the ri_FdwState of its ResultRelInfo. */
typedef struct ModifyState
{
	const WideTable *table;
	ModifyTableState *node;
	ResultRelInfo *target;
	RowEditor editor;
	StringInfoData key;
	TupleTableSlot *own_slot; /* virtual, made at first need */
	Bitmapset *implied;		  /* constraints_implied_inputs() */
	void *domain_checks;	  /* of the timestamp_column */
	ResultRelInfo *generator; /* for computing all generated columns; made at first need */

	/* INSERT and COPY, and the rows that an UPDATE moves here from another partition. */
	bool awaits_first_row;
	bool skip_duplicates;
	bool refuse_duplicates;
	struct PutChecks *put_checks; /* NULL if no check depends on the row that is there */

	/* UPDATE and DELETE. */
	AttrNumber key_junk[MAX_KEY_PARTS]; /* the old key, among the subplan's columns */
	bool *assigned;						/* by attnum - 1 */
	bool *changed;
	bool partial_old_row; /* see modify_needs_old_row() */
	StoredRow scanned;	  /* the locked row, if the subplan has it at hand as it is now */
	StringInfoData new_key;

	/* A cells_of table has only this, "node" and "target". */
	struct CellsWriter *cells;
} ModifyState;

/* NULL unless the relation is a widecol table, and no cells_of table, that has begun its writes. */
extern ModifyState *modify_state_of(const ResultRelInfo *target);

static inline Bytes
modify_key(const ModifyState *state)
{
	return bytes_of(state->key.data, state->key.len);
}

/* recheck.c: from now on, the node gets each row of a widecol table locked, and as it is now. */
extern void recheck_install(ModifyTableState *node);

/* Looks again at the row of state->key, after BEFORE triggers.  False if the command is done with it. */
extern bool recheck_after_triggers(ModifyState *state);

/* lockrows.c: the RefetchForeignRow callback. */
extern void lockrows_refetch(EState *estate, ExecRowMark *mark, Datum whole_row, TupleTableSlot *slot, bool *updated);

/* constraints.c: raises the error that an ordinary table would for this new row. */
extern void constraints_check(ResultRelInfo *target, TupleTableSlot *row, EState *estate, CmdType command);

/* The same for an UPDATE's row, of which only the assigned columns may be there. */
extern void constraints_check_update(ModifyState *state, TupleTableSlot *row, StoredRow old);

/*
 * A map and the timestamp_column get a value even from a write that gives none.
 * Returns the attnums of those that a check, a domain or a generation expression reads.
 */
extern Bitmapset *constraints_implied_inputs(ResultRelInfo *target, const WideTable *table);

/* For state->put_checks. */
extern struct PutChecks *constraints_plan_puts(ResultRelInfo *target, const WideTable *table);

/*
 * Checks a Put, and if that does not tell, the row that it leads to, under an
 * exclusive lock.  If it has read a row, it may change *row's generated columns,
 * and returns the "replaced" of rowedit_put(); otherwise NULL.
 */
extern const bool *constraints_check_put(struct PutChecks *checks, RowEditor *editor, EState *estate, Bytes key,
										 TupleTableSlot **row);

/* For writes that pass the table's own ModifyTable by. */
extern struct PutChecks *constraints_plan_rows(ResultRelInfo *target, const WideTable *table);

/* Brings the generated columns of a row up to date, if it is still there, and checks it. */
extern void constraints_settle_row(struct PutChecks *checks, RowEditor *editor, EState *estate, Bytes key);

/* putguard.c: whether the statement's check options would pass a Put onto a row that the user may not see or update. */
extern bool put_may_meet_hidden_row(const ModifyTableState *node, ResultRelInfo *target);

/* Raises unique_violation for the row's key. */
extern void constraints_refuse_duplicate(ModifyState *state, TupleTableSlot *row, const char *hint)
	__attribute__((noreturn));

/* Whether the statement has ON CONFLICT DO NOTHING. */
extern bool modify_skips_duplicates(const ModifyTableState *node);

/* The user whose privileges count: a view's owner, or else the current one. */
extern Oid modify_acting_user(const ModifyTableState *node, ResultRelInfo *target);

/* Whether anything looks at the row that a callback returns. */
extern bool modify_shows_row(const ResultRelInfo *target);

/* Whether two rows differ in the bytes of the column attnum = i + 1. */
extern bool modify_column_differs(const TupleTableSlot *a, const TupleTableSlot *b, int i);

/* Makes "copy", a virtual slot, refer to the values of "row". */
extern void modify_alias_row(TupleTableSlot *copy, TupleTableSlot *row);

#endif
