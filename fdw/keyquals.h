/*
 * keyquals.h
 *		Finds the quals that narrow a scan to ranges of rowkeys.
 *
 * The planner's half.  Its result is a program of conditions on key parts,
 * which a KeyReader runs once the values are known.
 */
#ifndef WIDECOL_KEYQUALS_H
#define WIDECOL_KEYQUALS_H

#include "nodes/pathnodes.h"

#include "fdw/tuple.h"

/* Whether strings sort under it as their bytes do. */
extern bool collation_is_bytewise(Oid collation);

/* A table's key as the planner's Vars name it. */
typedef struct KeyColumns
{
	const WideTable *table;
	Index relid;

	/* By key slot.  For an index table, these are columns of the table that it indexes. */
	AttrNumber attnums[MAX_KEY_PARTS];
	int count; /* leaves out the last part of an expiring index, which is no column */
} KeyColumns;

/* The usual case: the relation is the table itself. */
extern void keycolumns_init(KeyColumns *columns, const WideTable *table, Index relid);

/* The key slot that the expression is, beneath any relabelling, or -1. */
extern int keycolumns_part_of(const KeyColumns *columns, const Node *expr);

typedef struct KeyQuals
{
	List *program; /* for a plan's fdw_private; NIL reads every row */
	List *exprs;   /* its values, for a plan's fdw_exprs */

	/* RestrictInfos.  One that narrows the scan only roughly is in both lists. */
	List *used;
	List *rest; /* those that the reader's rows may still fail */

	uint32 fixed; /* a bit for each part that has one value in all rows */
	int nparts;	  /* the leading parts that the program looks at */
	bool skips;	  /* it seeks from one value of a leading part to the next */
	int skip_parts;

	/* For estimates. */
	int listed_parts; /* the leading parts that are held to lists of values ... */
	double points;	  /* ... and about how many combinations those make */
	List *ranging;	  /* the used clauses that do more than that */
	uint32 missed;	  /* a bit for each part in conditions that need more skipping */
} KeyQuals;

/*
 * "clauses" are RestrictInfos, join clauses among them for a parameterized path.
 * Without "skip_parts", a part narrows the scan only if all before it are given
 * lists of values; the first "skip_parts" parts are exempt from that.  Takes
 * only quals that are securely promotable, and none with widecol.enable_pushdown
 * off.
 */
extern void keyquals_extract(KeyQuals *quals, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns,
							 List *clauses, int skip_parts);

/* The salt buckets that each range has to be read from. */
extern int keyquals_buckets(const KeyQuals *quals, const Schema *schema);

/* The key parts that one RestrictInfo could narrow, as bits. */
extern uint32 keyquals_parts_of(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, RestrictInfo *clause);

#endif
