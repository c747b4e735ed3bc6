/*
 * scan.h
 *		The kinds of ForeignScan, and what their planning shares.
 *
 * The fdw_private of every path and plan starts with an Integer, its ScanKind.
 * That picks the FdwRoutine whose GetForeignPlan and executor callbacks, EXPLAIN
 * and parallel ones included, are called.
 */
#ifndef WIDECOL_SCAN_H
#define WIDECOL_SCAN_H

#include "foreign/fdwapi.h"

#include "fdw/keyquals.h"
#include "fdw/keyreader.h"

typedef enum ScanKind
{
	SCAN_ROWS,
	SCAN_AGGREGATE,
	SCAN_CELLS,
	SCAN_INDEX
} ScanKind;

#define SCAN_KINDS 4

/* In units of cpu_operator_cost: a qual on one row of a vector. */
#define FILTER_COST 0.2

typedef struct TableSize
{
	double rows;
	double merged_share; /* of the rows, those that a scan merges one by one */
} TableSize;

/* What a read through a KeyQuals takes, each time that it runs. */
typedef struct KeyEstimate
{
	double rows; /* inside the ranges */
	double seeks;
	Cost startup_cost;
	Cost run_cost;	 /* of finding the batches; nothing for their rows */
	Cost block_cost; /* the part of that which opens the blocks that the ranges cover */
} KeyEstimate;

/* One way to read a relation: who checks which of its quals. */
typedef struct Access
{
	KeyQuals keys;
	KeyEstimate estimate;
	List *filtered; /* RestrictInfos for the storage filter */
	List *local;	/* RestrictInfos for the executor; no pseudoconstant ones */
} Access;

/* The fdw_private of a base relation that is no cells_of table. */
typedef struct ScanRel
{
	const struct ScanRel *self;
	KeyColumns columns;
	TableSize size;
	Bitmapset *attrs; /* attnums that the plan above reads; all of them for a whole row */
	Access access;	  /* the cheapest for the relation's own quals */
} ScanRel;

/* NULL unless "rel" is a base relation, or a partition, with a ScanRel. */
extern ScanRel *scanrel_of(RelOptInfo *rel);

/* Has the planner ask the store for the statistics that no ANALYZE has made. */
extern void estimate_init(void);

/* The rows of a table, from its store; needs no ANALYZE. */
extern double estimate_table_rows(const WideTable *table);
extern TableSize estimate_table_size(const WideTable *table);

/* The distinct values of its first "nparts" key parts. */
extern double estimate_prefixes(const WideTable *table, int nparts);

/* What it costs to seek to so many keys, which lie among so many rows. */
extern Cost estimate_seek_cost(const WideTable *table, double seeks, double rows_spanned);

/*
 * The cheapest KeyQuals for "clauses", with or without skipping, on any table
 * whose key the relation's Vars name.
 */
extern void access_choose_keys(KeyQuals *keys, KeyEstimate *estimate, PlannerInfo *root, RelOptInfo *rel,
							   const KeyColumns *columns, List *clauses);

/*
 * The useful pathkeys of a read in that order, or NIL.  "fixed" is that of the
 * KeyQuals.
 */
extern List *keyorder_pathkeys(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, uint32 fixed,
							   KeyOrder order);

extern bool keyorder_sorts_downward(const PathKey *pathkey);

/* How many leading key parts it takes to hold all that the pathkeys sort by; 0 if the key does not. */
extern int keyorder_prefix_holding(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, List *pathkeys);

/* The sets of outer relations whose join clauses narrow that key: a List of Relids. */
extern List *keyjoin_outer_sets(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns);

/* create_foreignscan_path() for every server version. */
extern ForeignPath *scan_create_path(PlannerInfo *root, RelOptInfo *rel, double rows, Cost startup_cost,
									 Cost total_cost, List *pathkeys, Relids required_outer, List *fdw_private);

/* Whether EvalPlanQual can reach the scan, so that its plan needs fdw_recheck_quals. */
extern bool scan_needs_recheck(PlannerInfo *root);

/* Shows "Families": those of the given attnums. */
extern void scan_explain_families(const WideTable *table, const Bitmapset *attrs, ExplainState *es);

#endif
