/*
 * layout.c
 *		The "store" and "layout" options: what a table's stored bytes mean.
 *
 *	store	FORMAT ENCODING LINEAGE PREFIX
 *	layout	ENTRY, ENTRY, ...
 *	ENTRY	[dropped|filled] key|marker|cell|counter|map ID NAME SIGNATURE PLACE [RULE ...]
 *	RULE	UNTIL/TTL/VERSIONS/MIN_VERSIONS/KEEP_DELETED
 *
 * A word that is empty or has a space, comma or quote is in double quotes.  The
 * marker's entry has only rules, and is left out while it has none.
 */
#include "postgres.h"

#include "fdw/layout.h"
#include "fdw/quoting.h"
#include "mb/pg_wchar.h"
#include "port/pg_crc32c.h"

static const char *const role_words[] = {[COLUMN_KEY] = "key",
										 [COLUMN_MARKER] = "marker",
										 [COLUMN_CELL] = "cell",
										 [COLUMN_COUNTER] = "counter",
										 [COLUMN_MAP] = "map"};
static const char *const state_words[] = {
	[ENTRY_LIVE] = "live", [ENTRY_DROPPED] = "dropped", [ENTRY_RETIRING] = "retiring"};

static const char *const filled_word = "filled";

typedef struct WordReader
{
	const char *at;
	bool failed;
} WordReader;

static void
append_word(StringInfo out, const char *word)
{
	appendStringInfoChar(out, ' ');
	if (word[0] == '\0' || strpbrk(word, " ,\"") != NULL)
		append_quoted(out, word);
	else
		appendStringInfoString(out, word);
}

static bool
more_words(WordReader *in)
{
	in->at += strspn(in->at, " ");
	return *in->at != '\0' && *in->at != ',' && !in->failed;
}

static char *
take_word(WordReader *in)
{
	char *word;

	in->failed |= !more_words(in);
	if (*in->at != '"')
	{
		word = pnstrdup(in->at, strcspn(in->at, " ,"));
		in->at += strlen(word);
		return word;
	}
	in->at++;
	word = take_quoted(&in->at);
	in->failed |= word == NULL;
	return word != NULL ? word : pstrdup("");
}

static int64
take_number(WordReader *in, int base, int64 min, int64 max)
{
	char *end;
	int64 number;

	errno = 0;
	number = strtoi64(in->at, &end, base);
	in->failed |= errno != 0 || end == in->at || number < min || number > max;
	in->at = end + (*end == '/');
	return number;
}

/* The index of the next word among "words", which is then taken, or -1. */
static int
take_one_of(WordReader *in, const char *const *words, int count)
{
	WordReader ahead = *in;
	const char *word = take_word(&ahead);

	for (int i = 0; i < count; i++)
	{
		if (strcmp(words[i], word) == 0)
		{
			*in = ahead;
			return i;
		}
	}
	return -1;
}

bool
stamp_read(const CatalogTable *table, StoreStamp *stamp)
{
	WordReader in = {option_text(table->options, OPT_STORE), false};

	if (in.at == NULL)
		return false;
	take_number(&in, 10, FORMAT_VERSION, FORMAT_VERSION);
	stamp->encoding = take_word(&in);
	stamp->lineage = (uint32) take_number(&in, 16, 0, PG_UINT32_MAX);
	stamp->prefix = take_word(&in);
	return !in.failed && *in.at == '\0' && strlen(stamp->prefix) < NAMEDATALEN;
}

StoreStamp
stamp_require(const CatalogTable *table)
{
	StoreStamp stamp;

	if (!stamp_read(table, &stamp))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("option \"store\" of table \"%s\" is malformed, or comes from a later release", table->name),
				errhint("Leave out the options \"store\" and \"layout\" to create a new table."));
	if (strcmp(stamp.encoding, GetDatabaseEncodingName()) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" was written in encoding %s, but this database has %s", table->name, stamp.encoding,
					   GetDatabaseEncodingName()),
				errhint("Restore it into a database with encoding %s, and copy the rows from there.", stamp.encoding));
	return stamp;
}

char *
stamp_text(const StoreStamp *stamp)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%d %s %08x", FORMAT_VERSION, stamp->encoding, stamp->lineage);
	append_word(&text, stamp->prefix);
	return text.data;
}

static List *
take_rules(WordReader *in)
{
	List *rules = NIL;
	int64 since = PG_INT64_MIN;

	while (more_words(in))
	{
		Retention *rule = palloc0(sizeof(Retention));

		rule->until = since = take_number(in, 10, since, PG_INT64_MAX);
		rule->ttl = take_number(in, 10, 0, TTL_FOREVER);
		rule->versions = (int32) take_number(in, 10, 1, PG_INT32_MAX);
		rule->min_versions = (int32) take_number(in, 10, 0, rule->versions);
		rule->keep_deleted = (KeepDeleted) take_number(in, 10, KEEP_DELETED_FALSE, KEEP_DELETED_TTL);
		rules = lappend(rules, rule);
	}
	return rules;
}

static LayoutEntry *
marker_entry(void)
{
	LayoutEntry *entry = palloc0(sizeof(LayoutEntry));

	*entry = (LayoutEntry){ENTRY_LIVE, COLUMN_MARKER, MARKER_COLUMN_ID, "", "", "", NIL, false};
	return entry;
}

static LayoutEntry *
take_entry(WordReader *in)
{
	LayoutEntry *entry = marker_entry();
	int state = take_one_of(in, state_words, lengthof(state_words));
	int role;

	entry->filled = take_one_of(in, &filled_word, 1) == 0;
	role = take_one_of(in, role_words, lengthof(role_words));
	in->failed |= role < 0;
	entry->state = state < 0 ? ENTRY_LIVE : (EntryState) state;
	entry->role = role < 0 ? COLUMN_MARKER : (ColumnRole) role;
	if (entry->role != COLUMN_MARKER)
	{
		entry->id = (uint32) take_number(in, 10, entry->role != COLUMN_KEY, PG_INT32_MAX);
		entry->name = take_word(in);
		entry->signature = take_word(in);
		entry->place = take_word(in);
	}
	entry->rules = take_rules(in);
	if (entry->state != ENTRY_LIVE)
		in->failed |= entry->role <= COLUMN_MARKER || entry->rules == NIL ||
					  ((Retention *) llast(entry->rules))->until != PG_INT64_MAX;
	return entry;
}

List *
layout_read(const CatalogTable *table)
{
	WordReader in = {option_text(table->options, OPT_LAYOUT), false};
	List *keys = NIL;
	List *cells = NIL;
	LayoutEntry *marker = marker_entry();
	uint32 last_id = 0;

	in.failed = in.at == NULL;
	while (!in.failed)
	{
		LayoutEntry *entry = take_entry(&in);

		if (entry->role == COLUMN_KEY)
			keys = lappend(keys, entry);
		else if (entry->role == COLUMN_MARKER)
			marker = entry;
		else
			cells = lappend(cells, entry);

		/* Rising ids are distinct, and are the order of a Schema. */
		in.failed |= (entry->id != 0 && entry->id <= last_id) || list_length(cells) > MAX_STORED_COLUMNS;
		last_id = Max(last_id, entry->id);
		if (*in.at++ != ',')
			break;
	}
	if (in.failed)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("option \"layout\" of table \"%s\" is missing or malformed", table->name),
				errhint("Restore the table from a dump, or create it without the options \"store\" and \"layout\"."));
	return list_concat(lappend(keys, marker), cells);
}

char *
layout_text(List *layout)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, layout)
	{
		const LayoutEntry *entry = lfirst(cell);
		ListCell *rule_cell;

		if (entry->role == COLUMN_MARKER && entry->rules == NIL)
			continue;
		if (text.len > 0)
			appendStringInfoChar(&text, ',');
		if (entry->state != ENTRY_LIVE)
			append_word(&text, state_words[entry->state]);
		else if (entry->filled)
			append_word(&text, filled_word);
		append_word(&text, role_words[entry->role]);
		if (entry->role != COLUMN_MARKER)
		{
			appendStringInfo(&text, " %u", entry->id);
			append_word(&text, entry->name);
			append_word(&text, entry->signature);
			append_word(&text, entry->place);
		}
		foreach(rule_cell, entry->rules)
		{
			const Retention *rule = lfirst(rule_cell);

			appendStringInfo(&text, " " INT64_FORMAT "/" INT64_FORMAT "/%d/%d/%d", rule->until, rule->ttl,
							 rule->versions, rule->min_versions, (int) rule->keep_deleted);
		}
	}
	return text.data + 1;
}

/* All but its type that decides how a key part is stored and when its row expires. */
static char *
key_arrangement(const Definition *definition, const DefinedColumn *key)
{
	bool is_event_time = definition->ttl_slot >= 0 && list_nth(definition->keys, definition->ttl_slot) == key;

	return psprintf("%s%d%s%s%s%s%s", key->part.descending ? "desc" : "asc", key->part.key_width,
					key->codec.reversed ? "+reversed" : "", key->codec.lossy ? "+lossy" : "",
					key->part.nullable ? "+null" : "", is_event_time ? "+ttl" : "",
					key->part.salted ? psprintf("+salt%d", definition->salt_buckets) : "");
}

static const char *
place_of(const Definition *definition, const DefinedColumn *column)
{
	return column->role == ATTR_KEY ? key_arrangement(definition, column) : column->family;
}

static ColumnRole
role_of(const DefinedColumn *column)
{
	switch (column->role)
	{
		case ATTR_KEY:
			return COLUMN_KEY;
		case ATTR_COUNTER:
			return COLUMN_COUNTER;
		case ATTR_MAP:
			return COLUMN_MAP;
		default:
			return COLUMN_CELL;
	}
}

LayoutEntry *
layout_entry(const Definition *definition, const DefinedColumn *column, uint32 *last_id)
{
	LayoutEntry *entry = palloc0(sizeof(LayoutEntry));

	entry->role = role_of(column);
	entry->id = column->role != ATTR_KEY || column->codec.lossy ? ++*last_id : 0;
	entry->name = column->catalog->name;
	entry->signature = codec_signature(column->catalog->type, column->catalog->typmod);
	entry->place = place_of(definition, column);
	return entry;
}

List *
layout_create(const Definition *definition)
{
	List *layout = NIL;
	uint32 last_id = 0;
	ListCell *cell;

	foreach(cell, definition->keys)
		layout = lappend(layout, layout_entry(definition, lfirst(cell), &last_id));
	layout = lappend(layout, marker_entry());
	for (int i = 0; i < definition->table->natts; i++)
	{
		if (definition->columns[i].family != NULL)
			layout = lappend(layout, layout_entry(definition, &definition->columns[i], &last_id));
	}
	return layout;
}

uint32
layout_last_id(List *layout, bool filled_only)
{
	uint32 last_id = 0;
	ListCell *cell;

	foreach(cell, layout)
	{
		const LayoutEntry *entry = lfirst(cell);

		if (!filled_only || (entry->state == ENTRY_LIVE && entry->filled))
			last_id = Max(last_id, entry->id);
	}
	return last_id;
}

uint32
layout_lineage(List *layout)
{
	const char *text = layout_text(layout);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, text, strlen(text));
	FIN_CRC32C(crc);
	return crc;
}

LayoutEntry *
layout_find(List *layout, const char *name)
{
	ListCell *cell;

	foreach(cell, layout)
	{
		LayoutEntry *entry = lfirst(cell);

		if (entry->state == ENTRY_LIVE && strcmp(entry->name, name) == 0)
			return entry;
	}
	return NULL;
}

bool
layout_entry_fits(const LayoutEntry *entry, const Definition *definition, const DefinedColumn *column)
{
	if (column->role != ATTR_KEY && column->family == NULL)
		return false;
	if (column->role == ATTR_KEY && column->codec.lossy != (entry->id != 0))
		return false;
	return entry->role == role_of(column) && strcmp(entry->place, place_of(definition, column)) == 0 &&
		   codec_can_read(entry->signature, column->catalog->type, column->catalog->typmod);
}

static void
mismatch(const CatalogTable *table, const char *column)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("column \"%s\" of table \"%s\" does not match what is stored", column, table->name),
			errdetail("The table was restored with other columns, or was altered while event triggers were off."),
			errhint("Undo that change in the same way, or restore the table from a dump."));
}

void
layout_check(List *layout, const Definition *definition)
{
	const CatalogTable *table = definition->table;
	Bitmapset *matched = NULL;
	ListCell *cell;

	foreach(cell, layout)
	{
		const LayoutEntry *entry = lfirst(cell);
		int position = foreach_current_index(cell);
		const CatalogColumn *column;
		const DefinedColumn *defined;

		if (entry->state != ENTRY_LIVE || entry->role == COLUMN_MARKER)
			continue;
		column = catalog_column(table, entry->name);
		defined = column != NULL ? &definition->columns[column->attnum - 1] : NULL;
		if (defined == NULL || bms_is_member(column->attnum, matched) ||
			!layout_entry_fits(entry, definition, defined) ||
			(entry->role == COLUMN_KEY && list_nth(definition->keys, position) != defined))
			mismatch(table, entry->name);
		else
			matched = bms_add_member(matched, column->attnum);
	}
	for (int i = 0; i < table->natts; i++)
	{
		if (table->columns[i].name != NULL && i + 1 != definition->timestamp_attr && !bms_is_member(i + 1, matched))
			mismatch(table, table->columns[i].name);
	}
}
