/*
 * rowscan.h
 *		The plain scan of a table's rows: what its planning and its execution share.
 */
#ifndef WIDECOL_ROWSCAN_H
#define WIDECOL_ROWSCAN_H

#include "fdw/scan.h"

/* The members of fdw_private.  A path has the first two. */
typedef enum RowScanPrivate
{
	ROWSCAN_KIND,
	ROWSCAN_SETTINGS, /* integers, by RowScanSetting */
	ROWSCAN_KEY_PROGRAM,
	ROWSCAN_FILTER,	 /* or NIL */
	ROWSCAN_ATTNUMS, /* those to read, in the order of fdw_scan_tlist if there is one */
	ROWSCAN_MAPS,	 /* for each of ROWSCAN_QUALIFIERS, the attnum of its map */
	ROWSCAN_CUTOFF	 /* or NIL; with one, ROWSCAN_LIMIT is for it alone */
} RowScanPrivate;

typedef enum RowScanSetting
{
	ROWSCAN_ORDER,			/* a KeyOrder */
	ROWSCAN_DISTINCT_PARTS, /* one row is enough for each value of this many leading key parts; or 0 */
	ROWSCAN_STOPS_EARLY,	/* the plan above may want only the first rows */
	ROWSCAN_LIMITED			/* the scan applies the query's LIMIT and OFFSET */
} RowScanSetting;

/* The members of fdw_exprs, each a List. */
typedef enum RowScanExprs
{
	ROWSCAN_KEY_VALUES,
	ROWSCAN_FILTER_VALUES,
	ROWSCAN_QUALIFIERS, /* the only cells that the query wants of some maps */
	ROWSCAN_LIMIT		/* the count and the offset, each perhaps NULL; or NIL */
} RowScanExprs;

static inline int
rowscan_setting(const List *fdw_private, RowScanSetting setting)
{
	return list_nth_int(list_nth(fdw_private, ROWSCAN_SETTINGS), setting);
}

/* rowscan_path.c */
extern void rowscan_set_size(PlannerInfo *root, RelOptInfo *rel, const WideTable *table);
extern void rowscan_add_paths(PlannerInfo *root, RelOptInfo *rel);
extern void rowscan_add_limit_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
									const FinalPathExtraData *extra);

/* Whether the query would not notice a scan that leaves out the rows which its LIMIT and OFFSET discard. */
extern bool rowscan_limit_can_go_down(const Query *query);

/* Who checks which of the relation's own quals and of those that a path's parameters add. */
extern const Access *rowscan_access(PlannerInfo *root, RelOptInfo *rel, const ParamPathInfo *params);

/* rowscan_columns.c */
extern void rowscan_refuse_system_columns(PlannerInfo *root, RelOptInfo *rel, Oid relid);

/* Adds the attnums that an expression names.  A whole row counts as all of them. */
extern Bitmapset *rowscan_add_attrs(Bitmapset *attrs, const WideTable *table, Node *expr, Index relid);

/* The attnums that the plan above reads. */
extern Bitmapset *rowscan_target_attrs(PlannerInfo *root, RelOptInfo *rel, const WideTable *table);

/* The keys that the query looks up in a map, or NIL if it uses the map in any other way. */
extern List *rowscan_map_qualifiers(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum);

/* rowscan_plan.c */
extern ForeignScan *rowscan_make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist,
									  List *clauses, Plan *outer);

/* rowscan.c */
extern void rowscan_routines(FdwRoutine *routine);

/* Where the tuple that a node has just returned lies in the store; NULL unless the node is a plain scan.  Read, but do
 * not seek. */
extern Scanner *rowscan_last_row(PlanState *node, int *row);

#endif
