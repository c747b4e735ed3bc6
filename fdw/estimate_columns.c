/*
 * estimate_columns.c
 *		Statistics for a table that nobody has analyzed.
 *
 * A backend works them out from a small sample when a plan first needs them, a
 * column at a time, and keeps them until the table has changed much.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "fdw/analyze.h"
#include "fdw/sample.h"
#include "fdw/scan.h"
#include "miscadmin.h"
#include "storage/jobstate.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

/* The change in the number of rows at which findings are stale. */
#define STALE_RATIO 1.25

/* The growth at which a small sample of today beats what ANALYZE once found. */
#define OUTGROWN_RATIO 4

/* With this many tables, all findings are dropped; some may be of tables that are gone. */
#define MAX_TABLES 2048

typedef struct Findings
{
	Oid relid;
	MemoryContext context;

	/* What they were made from. */
	uint64 generation;
	double rows;
	int64 first_file;

	double prefixes[MAX_KEY_PARTS]; /* by the last part; 0 until known */
	Bitmapset *sampled;				/* attnums */
	HeapTuple *statistics;			/* by attnum - 1; NULL where there are none */
} Findings;

static get_relation_stats_hook_type next_stats_hook;

static Findings *
entry_for(Oid relid)
{
	static MemoryContext context;
	static HTAB *tables;
	Findings *findings;
	bool found;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "widecol estimates", ALLOCSET_SMALL_SIZES);
	if (tables == NULL || hash_get_num_entries(tables) >= MAX_TABLES)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Findings), .hcxt = context};

		tables = NULL;
		MemoryContextReset(context);
		tables = hash_create("widecol estimates", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	findings = hash_search(tables, &relid, HASH_ENTER, &found);
	if (!found)
		*findings = (Findings){relid};
	if (findings->context == NULL)
		findings->context = AllocSetContextCreate(context, "widecol table estimates", ALLOCSET_SMALL_SIZES);
	return findings;
}

static Findings *
findings_of(const WideTable *table, const Probe *probe)
{
	Findings *findings = entry_for(table->relid);
	int64 layer_rows;
	const Layer *layer = largest_layer(probe->view->manifest, &layer_rows);
	int64 first_file = layer != NULL ? layer->files[0]->id : 0;
	double rows = probe_rows(probe);

	if (findings->statistics == NULL || findings->generation != table->schema->generation ||
		findings->first_file != first_file || rows > findings->rows * STALE_RATIO ||
		rows * STALE_RATIO < findings->rows)
	{
		*findings = (Findings){table->relid, findings->context, table->schema->generation, rows, first_file};
		MemoryContextReset(findings->context);
		findings->statistics =
			(HeapTuple *) MemoryContextAllocZero(findings->context, sizeof(HeapTuple) * table->natts);
	}
	return findings;
}

static double
prefixes_of(Findings *findings, Probe *probe, int nparts)
{
	if (findings->prefixes[nparts - 1] == 0)
		findings->prefixes[nparts - 1] =
			nparts == probe->view->schema->nkeys ? Max(findings->rows, 1) : probe_prefixes(probe, nparts);
	return findings->prefixes[nparts - 1];
}

/* A sample to take: of a column, or of the key's first parts. */
typedef struct Inquiry
{
	Findings *findings;
	Probe *probe;
	Relation relation;
	AttrNumber attnum;
	int nparts;
} Inquiry;

/*
 * A sample comes from all over the table, so damage that it meets need not be
 * in the query's way.  The plan then does without.
 */
static void
inquire(void (*work)(void *), Inquiry *inquiry)
{
	ErrorData *error = NULL;

	/* Before PostgreSQL 17, a parallel operation can start no subtransaction. */
	if (PG_VERSION_NUM < 170000 && IsInParallelMode())
		work(inquiry);
	else
		error = try_in_subtransaction(work, inquiry, true);
	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED && error->sqlerrcode != ERRCODE_INDEX_CORRUPTED)
		ReThrowError(error);
}

static void
sample_prefixes(void *arg)
{
	const Inquiry *inquiry = arg;

	MemoryContextSwitchTo(inquiry->probe->context);
	prefixes_of(inquiry->findings, inquiry->probe, inquiry->nparts);
}

double
estimate_prefixes(const WideTable *table, int nparts)
{
	Probe probe;
	Findings *findings;
	double prefixes;

	if (nparts == 0)
		return 1;
	probe_begin(&probe, table);
	findings = findings_of(table, &probe);
	if (findings->rows > 0 && findings->prefixes[nparts - 1] == 0)
		inquire(sample_prefixes, &(Inquiry){findings, &probe, .nparts = nparts});
	prefixes = findings->rows > 0 ? findings->prefixes[nparts - 1] : 0;
	probe_end(&probe);
	return prefixes > 0 ? prefixes : DEFAULT_NUM_DISTINCT;
}

static void
sample_column(void *arg)
{
	const Inquiry *inquiry = arg;
	Findings *findings = inquiry->findings;
	Probe *probe = inquiry->probe;
	Relation relation = inquiry->relation;
	AttrNumber attnum = inquiry->attnum;
	const WideTable *table = widetable_get(relation);
	ColumnSample sample;
	HeapTuple statistics = NULL;

	MemoryContextSwitchTo(probe->context);
	if (probe_column(probe, relation, attnum, &sample))
	{
		if (attnum == table->keys[0].attnum)
			sample.distinct = prefixes_of(findings, probe, 1);
		statistics = analyze_sample(relation, attnum, &sample);
	}
	MemoryContextSwitchTo(findings->context);
	findings->statistics[attnum - 1] = heap_copytuple(statistics);
	findings->sampled = bms_add_member(findings->sampled, attnum);
	MemoryContextSwitchTo(probe->context);
}

static bool
is_analyzed(Relation relation, AttrNumber attnum)
{
	return SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(relation)), Int16GetDatum(attnum),
								 BoolGetDatum(false)) &&
		   estimate_table_rows(widetable_get(relation)) <= relation->rd_rel->reltuples * OUTGROWN_RATIO;
}

static HeapTuple
statistics_of(Relation relation, AttrNumber attnum)
{
	const WideTable *table = widetable_get(relation);
	Probe probe;
	Findings *findings;

	if (OidIsValid(table->cells_of) || OidIsValid(table->index_of) || table->attrs[attnum - 1].role == ATTR_MAP ||
		is_analyzed(relation, attnum))
		return NULL;
	probe_begin(&probe, table);
	findings = findings_of(table, &probe);
	if (!bms_is_member(attnum, findings->sampled))
		inquire(sample_column, &(Inquiry){findings, &probe, relation, attnum});
	probe_end(&probe);
	return heap_copytuple(findings->statistics[attnum - 1]);
}

static bool
supply_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *data)
{
	Relation relation;

	if (next_stats_hook != NULL && next_stats_hook(root, rte, attnum, data))
		return true;
	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_FOREIGN_TABLE || rte->inh || attnum <= 0 ||
		!is_widecol_table(rte->relid))
		return false;
	relation = table_open(rte->relid, NoLock);
	data->statsTuple = statistics_of(relation, attnum);
	data->freefunc = heap_freetuple;
	table_close(relation, NoLock);

	/* Operators that can leak see the values only for a user who could select them. */
	data->acl_ok = pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	return data->statsTuple != NULL;
}

void
estimate_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = supply_statistics;
}
