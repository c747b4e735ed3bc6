/*
 * keyorder.c
 *		What the order of a table's keys is good for: sorts, DISTINCT and joins.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily_d.h"
#include "fdw/scan.h"
#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "storage/settings.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

/* Each set makes a path, and the paths multiply in a large join. */
#define MAX_OUTER_SETS 12

static Expr *
part_var(PlannerInfo *root, const KeyColumns *columns, int part)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(planner_rt_fetch(columns->relid, root)->relid, columns->attnums[part], &type, &typmod,
						  &collation);
	return (Expr *) makeVar((int) columns->relid, columns->attnums[part], type, typmod, collation, 0);
}

static bool
sorts_by(RelOptInfo *rel, const PathKey *pathkey, Expr *var)
{
	return !pathkey->pk_eclass->ec_has_volatile &&
		   find_ec_member_matching_expr(pathkey->pk_eclass, var, rel->relids) != NULL;
}

bool
keyorder_sorts_downward(const PathKey *pathkey)
{
#if PG_VERSION_NUM >= 180000
	return pathkey->pk_cmptype == COMPARE_GT;
#else
	return pathkey->pk_strategy == BTGreaterStrategyNumber;
#endif
}

/* Whether a part's stored order, or with "downward" its reverse, is the pathkey's.  NULL is stored as highest. */
static bool
gives_order(const WideTable *table, int part, const PathKey *pathkey, bool downward)
{
	const KeyCodec *codec = &table->keys[part].codec;
	Oid collation = pathkey->pk_eclass->ec_collation;

	if (codec->reversed || keyorder_sorts_downward(pathkey) != downward ||
		(table->schema->columns[part].nullable && pathkey->pk_nulls_first != downward))
		return false;
	if (pathkey->pk_opfamily == TEXT_PATTERN_BTREE_FAM_OID)
		return true;
	return pathkey->pk_opfamily == lookup_type_cache(codec->codec.type, TYPECACHE_BTREE_OPFAMILY)->btree_opf &&
		   (!OidIsValid(collation) || collation_is_bytewise(collation));
}

/* The pathkey of a column under its own collation, or NULL if nothing in the query compares it. */
static PathKey *
own_pathkey(PlannerInfo *root, RelOptInfo *rel, Expr *var, Oid type, bool downward)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	List *pathkeys = build_expression_pathkey(root, var,
#if PG_VERSION_NUM < 160000
											  NULL,
#endif
											  downward ? entry->gt_opr : entry->lt_opr, rel->relids, false);

	return pathkeys != NIL ? linitial(pathkeys) : NULL;
}

/* The pathkeys so far, and the one of the query's that would extend them. */
typedef struct Ordering
{
	List *pathkeys;
	const PathKey *wanted;
} Ordering;

static void
extend(Ordering *ordering, const PlannerInfo *root, const PathKey *pathkey)
{
	bool on_track = pathkey == ordering->wanted;
	int length;

	ordering->pathkeys = lappend(ordering->pathkeys, (PathKey *) pathkey);
	length = list_length(ordering->pathkeys);
	ordering->wanted =
		on_track && length < list_length(root->query_pathkeys) ? list_nth(root->query_pathkeys, length) : NULL;
}

/* A part with one value is in any order, at any place. */
static void
pass_fixed_parts(Ordering *ordering, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, uint32 fixed)
{
	for (int part = 0; part < columns->count && ordering->wanted != NULL; part++)
	{
		if ((fixed >> part & 1) != 0 && sorts_by(rel, ordering->wanted, part_var(root, columns, part)))
		{
			extend(ordering, root, ordering->wanted);
			fixed &= ~(1U << part);
			part = -1;
		}
	}
}

static bool
adds_nothing(const Ordering *ordering, const PathKey *pathkey)
{
	ListCell *cell;

	foreach(cell, ordering->pathkeys)
		if (lfirst_node(PathKey, cell)->pk_eclass == pathkey->pk_eclass)
			return true;
	return EC_MUST_BE_REDUNDANT(pathkey->pk_eclass);
}

/* False if the order ends before this part. */
static bool
add_part(Ordering *ordering, PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, int part, KeyOrder order)
{
	const WideTable *table = columns->table;
	bool downward = table->schema->columns[part].descending != (order == KEY_ORDER_REVERSE);
	Expr *var = part_var(root, columns, part);
	const PathKey *pathkey = ordering->wanted;

	if (pathkey == NULL || !sorts_by(rel, pathkey, var) || !gives_order(table, part, pathkey, downward))
		pathkey = own_pathkey(root, rel, var, table->keys[part].codec.codec.type, downward);
	if (pathkey == NULL)
		return false;
	if (adds_nothing(ordering, pathkey))
		return table->keys[part].exact;
	if (!gives_order(table, part, pathkey, downward))
		return false;
	extend(ordering, root, pathkey);
	return true;
}

/* The planner keeps only rising pathkeys for merge joins, though two tables can merge on "a, b DESC" as well. */
static List *
useful_pathkeys(PlannerInfo *root, RelOptInfo *rel, List *pathkeys)
{
	int useful = list_length(truncate_useless_pathkeys(root, rel, pathkeys));

	while (useful > 0 && useful < list_length(pathkeys) && rel->has_eclass_joins &&
		   eclass_useful_for_merging(root, list_nth_node(PathKey, pathkeys, useful)->pk_eclass, rel))
		useful++;
	return list_truncate(pathkeys, useful);
}

List *
keyorder_pathkeys(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, uint32 fixed, KeyOrder order)
{
	Ordering ordering = {NIL, root->query_pathkeys != NIL ? linitial(root->query_pathkeys) : NULL};

	if (!widecol_settings.enable_pushdown || !has_useful_pathkeys(root, rel))
		return NIL;
	pass_fixed_parts(&ordering, root, rel, columns, fixed);
	for (int part = 0; part < columns->count; part++)
	{
		if ((fixed >> part & 1) != 0)
			continue;
		if (!add_part(&ordering, root, rel, columns, part, order))
			break;
		pass_fixed_parts(&ordering, root, rel, columns, fixed);
	}
	return useful_pathkeys(root, rel, ordering.pathkeys);
}

int
keyorder_prefix_holding(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns, List *pathkeys)
{
	int nparts = 0;
	ListCell *cell;

	foreach(cell, pathkeys)
	{
		int part = 0;

		while (!sorts_by(rel, lfirst(cell), part_var(root, columns, part)))
			if (++part == columns->count)
				return 0;
		nparts = Max(nparts, part + 1);
	}
	return nparts;
}

typedef struct PartSearch
{
	const KeyColumns *columns;
	int part;
} PartSearch;

static bool
member_is_part(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class, EquivalenceMember *member, void *arg)
{
	const PartSearch *search = arg;

	return keycolumns_part_of(search->columns, (Node *) member->em_expr) == search->part;
}

static List *
add_outer_set(List *sets, Relids set)
{
	ListCell *cell;

	foreach(cell, sets)
		if (bms_equal(lfirst(cell), set))
			return sets;
	return bms_is_empty(set) || list_length(sets) == MAX_OUTER_SETS ? sets : lappend(sets, set);
}

List *
keyjoin_outer_sets(PlannerInfo *root, RelOptInfo *rel, const KeyColumns *columns)
{
	List *clauses = NIL;
	List *sets = NIL;
	ListCell *cell;

	for (int part = 0; rel->has_eclass_joins && part < columns->count; part++)
	{
		PartSearch search = {columns, part};

		clauses = list_concat(clauses, generate_implied_equalities_for_column(root, rel, member_is_part, &search,
																			  rel->lateral_referencers));
	}
	foreach(cell, list_concat(clauses, rel->joininfo))
	{
		RestrictInfo *clause = lfirst(cell);
		Relids outer;
		int earlier = list_length(sets);

		if (!join_clause_is_movable_to(clause, rel) || keyquals_parts_of(root, rel, columns, clause) == 0)
			continue;
		outer = bms_difference(clause->clause_relids, rel->relids);
		sets = add_outer_set(sets, outer);

		/* The parts of one key can come from several relations. */
		for (int i = 0; i < earlier; i++)
			sets = add_outer_set(sets, bms_union(list_nth(sets, i), outer));
	}
	return sets;
}
