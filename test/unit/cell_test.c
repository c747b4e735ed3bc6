/*
 * cell_test.c
 *		Reducing some of a cell's edits changes no read, whatever the others are.
 */
#include "postgres.h"

#include "storage/record.h"
#include "test/unit/unit.h"

#define MAX_EDITS 14
#define MAX_RULES 3

/* Stamps are multiples of this, and timestamps lie around them. */
#define STEP 10
#define END_OF_WRITES (STEP * (MAX_EDITS + 1))

typedef struct History
{
	Column column;
	Retention rules[MAX_RULES];
	Edit edits[MAX_EDITS];
	int count;
	int64 event_time;
} History;

static void
random_rules(History *history)
{
	int64 until = 0;

	history->column = (Column){.role = unit_below(3) == 0 ? COLUMN_COUNTER : COLUMN_CELL, .id = 1};
	history->column.rules = history->rules;
	history->column.nrules = unit_below(2) ? 1 : 1 + unit_below(MAX_RULES);
	for (int i = 0; i < history->column.nrules; i++)
	{
		Retention *rule = &history->rules[i];

		until += (int64) STEP * (1 + unit_below(MAX_EDITS / MAX_RULES));
		rule->until = i == history->column.nrules - 1 ? PG_INT64_MAX : until + STEP / 2;
		rule->versions = 1 + unit_below(3);
		rule->min_versions = unit_below(3) ? 0 : unit_below(rule->versions + 1);
		rule->ttl = unit_below(2) ? TTL_FOREVER : 1 + unit_below(END_OF_WRITES);
		rule->keep_deleted = unit_below(3) ? KEEP_DELETED_FALSE : (KeepDeleted) unit_below(3);
	}
}

static void
random_history(History *history)
{
	random_rules(history);
	history->count = 1 + unit_below(MAX_EDITS);
	history->event_time = unit_below(5) ? NO_EVENT_TIME : unit_below(END_OF_WRITES);
	for (int i = 0; i < history->count; i++)
	{
		Edit *edit = &history->edits[i];

		edit->seq = (int64) STEP * (i + 1);
		edit->ts = unit_below(2) ? edit->seq : STEP * unit_below(MAX_EDITS + 3);
		edit->value = value_of_int(1 + unit_below(1000));
		edit->kind = history->column.role == COLUMN_COUNTER && unit_below(4) ? EDIT_ADD : EDIT_PUT;
		if (unit_below(5) == 0)
			*edit = (Edit){edit->seq, edit->ts, value_of_int(0), EDIT_DELETE};
	}
}

static void
check_same_reads(const History *history, const EditList *edits, int64 now)
{
	static VersionList expected;
	static VersionList got;

	for (int i = 0; i < 4; i++)
	{
		CellClock clock = {now + (i % 2 ? unit_below(END_OF_WRITES) : 0),
						   i < 2 ? AS_OF_NEWEST : unit_below(END_OF_WRITES), history->event_time};

		cell_resolve(&history->column, history->edits, history->count, &clock, &expected);
		cell_resolve(&history->column, edits->items, edits->count, &clock, &got);
		CHECK(got.count == expected.count);
		for (int v = 0; v < got.count; v++)
			CHECK(got.items[v].ts == expected.items[v].ts && value_equal(got.items[v].value, expected.items[v].value));
	}
}

/* Reduces a random part of the edits, as a compaction of some files does, and puts the rest back. */
static void
reduce_some(const History *history, EditList *edits, int64 now)
{
	static EditList input;
	static VersionList scratch;
	CellClock clock = {now, AS_OF_NEWEST, history->event_time};
	SeqRange ranges[MAX_EDITS];
	Unseen unseen = {ranges, 0, now};
	int first_outside = unit_below(2) ? 0 : unit_below(edits->count + 1);
	int kept = 0;

	input.count = 0;
	for (int i = 0; i < edits->count; i++)
	{
		Edit edit = edits->items[i];

		if (i < first_outside || unit_below(3))
		{
			edits_append(&input, edit);
			continue;
		}
		edits->items[kept++] = edit;
		ranges[unseen.nranges++] = (SeqRange){edit.seq, edit.seq};
		unseen.horizon = Min(unseen.horizon, edit.seq);
	}
	cell_reduce(&history->column, &input, &clock, &unseen, &scratch);
	edits->count = kept;
	for (int i = 0; i < input.count; i++)
		edits_append(edits, input.items[i]);
	edits_sort(edits);
}

static void
reducing_changes_no_read(void)
{
	EditList edits = {0};
	History history;

	for (int round = unit_rounds(30000); round > 0; round--)
	{
		int64 now = END_OF_WRITES;

		random_history(&history);
		edits.count = 0;
		for (int i = 0; i < history.count; i++)
			edits_append(&edits, history.edits[i]);
		for (int pass = 0; pass < 3; pass++)
		{
			now += unit_below(STEP);
			reduce_some(&history, &edits, now);
			check_same_reads(&history, &edits, now);
		}
	}
}

static void
a_whole_history_shrinks_to_its_versions(void)
{
	Retention rule = {PG_INT64_MAX, TTL_FOREVER, 2};
	Column column = {.role = COLUMN_COUNTER, .id = 1, .rules = &rule, .nrules = 1};
	CellClock clock = {2000, AS_OF_NEWEST, NO_EVENT_TIME};
	VersionList scratch = {0};
	EditList edits = {0};

	for (int seq = 1; seq <= 1000; seq++)
		edits_append(&edits, (Edit){seq, seq, value_of_int(3), seq == 500 ? EDIT_DELETE : EDIT_ADD});
	cell_reduce(&column, &edits, &clock, &(Unseen){.horizon = 1001}, &scratch);
	CHECK(edits.count == 2 && edits.items[0].value.n == 1497 && edits.items[1].value.n == 1500);
}

/* Each timestamp is put twice, newest first; a delete comes before the rest. */
static void
many_versions_come_out_of_order(void)
{
	const int count = 100000;
	Retention rule = {PG_INT64_MAX, TTL_FOREVER, 0, 0, KEEP_DELETED_TRUE};
	Column column = {.role = COLUMN_CELL, .id = 1, .rules = &rule, .nrules = 1};
	CellClock clock = {0, AS_OF_NEWEST, NO_EVENT_TIME};
	VersionList versions = {0};
	EditList edits = {0};

	edits_append(&edits, (Edit){-2, 0, value_of_int(0), EDIT_PUT});
	edits_append(&edits, (Edit){-1, 0, value_of_int(0), EDIT_DELETE});
	for (int i = 0; i < 2 * count; i++)
		edits_append(&edits, (Edit){i, count - i % count, value_of_int(i), EDIT_PUT});
	for (int limited = 0; limited < 2; limited++)
	{
		rule.versions = limited ? count / 2 : PG_INT32_MAX;
		cell_resolve(&column, edits.items, edits.count, &clock, &versions);
		CHECK(versions.count == Min(count, rule.versions));
		for (int v = 0; v < versions.count; v++)
			CHECK(versions.items[v].ts == count - v && versions.items[v].value.n == count + v);
	}
}

static void
histories_round_trip(void)
{
	EditList decoded = {0};
	StringInfoData bytes;
	History history;

	initStringInfo(&bytes);
	for (int round = unit_rounds(2000); round > 0; round--)
	{
		int64 seq = (int64) unit_random();
		int64 ts = unit_below(2) ? (int64) unit_random() : STEP;
		Value shown = value_of_bytes("shown", 5);

		random_history(&history);
		if (history.edits[0].kind == EDIT_PUT)
			history.edits[0].value = unit_below(2) ? shown : value_of_bytes("other", unit_below(6));
		bytes.len = decoded.count = 0;
		history_encode(&bytes, history.edits, history.count, seq, ts, &shown);
		CHECK(history_decode(bytes_of(bytes.data, bytes.len), seq, ts, &shown, &decoded));
		CHECK(decoded.count == history.count);
		for (int i = 0; i < decoded.count; i++)
		{
			const Edit *a = &decoded.items[i];
			const Edit *b = &history.edits[i];

			CHECK(a->seq == b->seq && a->ts == b->ts && a->kind == b->kind && value_equal(a->value, b->value));
		}
	}
}

static void
a_record_has_these_bytes(void)
{
	Bytes qualifier = bytes_of("q", 1);
	StringInfoData record;

	initStringInfo(&record);
	record_begin(&record, bytes_of("k", 1), DEFAULT_TS);
	record_add(&record, MARKER_COLUMN_ID, NULL, EDIT_DELETE, value_of_int(0), DEFAULT_TS);
	record_put(&record, 1, value_of_int(-1));
	record_add(&record, 2, &qualifier, EDIT_PUT, value_of_bytes("v", 1), 3);
	record_add(&record, 3, NULL, EDIT_ADD, value_of_int(2), DEFAULT_TS);
	CHECK_HEX(bytes_of(record.data, record.len), "016b 00  02  10 01  2d 0171 06 0176  33 04");
}

int
main(void)
{
	RUN(reducing_changes_no_read);
	RUN(a_whole_history_shrinks_to_its_versions);
	RUN(many_versions_come_out_of_order);
	RUN(histories_round_trip);
	RUN(a_record_has_these_bytes);
	return unit_finish();
}
