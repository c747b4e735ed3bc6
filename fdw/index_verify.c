/*
 * index_verify.c
 *		Compares an index with its table.
 */
#include "postgres.h"

#include "fdw/index_internal.h"
#include "utils/memutils.h"

/* Past this many, faults of one kind are only counted. */
#define MAX_NAMED_FAULTS 20

typedef struct IndexCheck
{
	const IndexDef *def;
	View *view;
	Scanner *entries;
	StringInfoData key;
	StringInfoData stored;
	int64 found;
	int64 faults;
	IndexFaultVisitor visit;
	void *arg;
} IndexCheck;

static void
report(IndexCheck *check, const char *detail)
{
	check->visit(check->def->index->relid, detail, check->arg);
}

static void
check_entry(Bytes entry, void *arg)
{
	IndexCheck *check = arg;
	int row = scanner_get(check->entries, record_key(entry));

	if (row >= 0)
	{
		check->found++;
		index_stored_entry(check->def, check->entries, row, check->view->now, &check->stored);
		if (bytes_equal(entry, bytes_of(check->stored.data, check->stored.len)))
			return;
	}
	if (++check->faults > MAX_NAMED_FAULTS)
		return;
	index_row_key(check->def, record_key(entry), &check->key);
	report(check, psprintf("index \"%s\" has %s entry for row %s", check->def->name, row >= 0 ? "a wrong" : "no",
						   widetable_key_text(check->def->table, bytes_of(check->key.data, check->key.len))));
}

static int64
count_rows(Scanner *scanner)
{
	static const KeyRange everything = {{"", 0}, {"", 0}, false};
	const Batch *batch;
	int64 count = 0;

	scanner_seek(scanner, &everything);
	while ((batch = scanner_next(scanner)) != NULL)
		count += batch->count;
	return count;
}

static void
compare(IndexCheck *check, Snapshot snapshot)
{
	const char *name = check->def->name;
	View *rows = view_open(check->def->table->store, snapshot);
	int64 strays;

	check->view = view_open(check->def->index->store, snapshot);
	check->entries = scanner_begin(check->view, false);
	initStringInfo(&check->key);
	initStringInfo(&check->stored);
	index_visit_entries(check->def, rows, check_entry, check);
	if (check->faults > MAX_NAMED_FAULTS)
		report(check, psprintf("index \"%s\" has more missing or wrong entries: %lld", name,
							   (long long) (check->faults - MAX_NAMED_FAULTS)));
	strays = count_rows(check->entries) - check->found;
	if (strays > 0)
		report(check, psprintf("index \"%s\" has entries that match no row: %lld", name, (long long) strays));
	view_close(check->view);
	view_close(rows);
}

void
index_verify(const WideTable *table, Oid index_relid, Snapshot snapshot, IndexFaultVisitor visit, void *arg)
{
	IndexCheck check = {.def = index_open_def(table, index_relid, AccessShareLock, true), .visit = visit, .arg = arg};

	if (check.def == NULL)
		return;
	if (!check.def->matches || check.def->retention != index_retention(table))
		report(&check, psprintf("index \"%s\" does not match its table's definition", check.def->name));
	else if (index_serves(check.def, snapshot))
		compare(&check, snapshot);
}
