/*
 * filecursor_key.c
 *		Puts a block's keys together from their parts, and searches them.
 *
 * A key's "pieces" are its salt, which counts as part -1, and its parts.
 */
#include "postgres.h"

#include "storage/filecursor.h"
#include "storage/rowkey.h"

/* A block that is searched this often is in a merge or a join, and decoding its keys pays. */
#define SEARCHES_BEFORE_DECODING 3

/* The key that a search is for. */
typedef struct SoughtKey
{
	Bytes key;
	int nparts; /* that it has; -1 if it is only a bound between keys, and must be compared as bytes */
	Value *parts;
	bool *nulls;
	StringInfoData scratch; /* for the parts, or for a row's piece */
} SoughtKey;

/* The leading pieces that some row shares with the sought key. */
typedef struct KeyMatch
{
	int part;
	size_t len; /* of a key that is compared as bytes */
} KeyMatch;

static inline int
first_piece(const FileCursor *cursor)
{
	return cursor->schema->salt_buckets > 0 ? -1 : 0;
}

/* False for a NULL. */
static inline bool
read_part(FileCursor *cursor, int part, int row, Value *value)
{
	const Column *column = &cursor->schema->columns[part];
	bool present = lazy_get(cursor, cursor_values(cursor, part), row, value);

	if (unlikely(present ? (value->data == NULL) != (column->key_width > 0) : !column->nullable))
		cursor_corrupt(cursor, KEY_TABLE);
	return present;
}

static void
append_piece(FileCursor *cursor, int part, int row, StringInfo out)
{
	Value value;

	if (part < 0)
		appendStringInfoCharMacro(out, (char) cursor_stamp_field(cursor, KEY_SALT, row));
	else
		rowkey_append_part(out, &cursor->schema->columns[part], read_part(cursor, part, row, &value) ? &value : NULL);
}

void
filecursor_key(FileCursor *cursor, int row, StringInfo out)
{
	out->len = 0;
	for (int part = first_piece(cursor); part < cursor->schema->nkeys; part++)
		append_piece(cursor, part, row, out);
}

/* Both comparisons start at *match, and move that past the pieces that are equal. */
static int
compare_as_bytes(FileCursor *cursor, int row, SoughtKey *sought, KeyMatch *match)
{
	StringInfo piece = &sought->scratch;
	Bytes key = sought->key;

	for (; match->part < cursor->schema->nkeys; match->part++)
	{
		int order;

		piece->len = 0;
		append_piece(cursor, match->part, row, piece);
		order = bytes_compare(bytes_of(piece->data, piece->len),
							  bytes_of(key.data + match->len, Min(key.len - match->len, (size_t) piece->len)));
		if (order != 0)
			return order;
		match->len += piece->len;
	}
	return match->len == key.len ? 0 : -1;
}

static inline int
compare_piece(FileCursor *cursor, int part, int row, const SoughtKey *sought)
{
	Value value;
	bool isnull;
	int order;

	if (part < 0)
		return (uint8) cursor_stamp_field(cursor, KEY_SALT, row) - (uint8) sought->key.data[0];
	isnull = !read_part(cursor, part, row, &value);
	if (isnull || sought->nulls[part])
		order = isnull - sought->nulls[part];
	else if (value.data == NULL)
		order = (value.n > sought->parts[part].n) - (value.n < sought->parts[part].n);
	else
		order = bytes_compare(bytes_of(value.data, value.n), bytes_of(sought->parts[part].data, sought->parts[part].n));
	return cursor->schema->columns[part].descending ? (order < 0) - (order > 0) : order;
}

static inline int
compare_as_values(FileCursor *cursor, int row, const SoughtKey *sought, KeyMatch *match)
{
	for (; match->part < sought->nparts; match->part++)
	{
		int order = compare_piece(cursor, match->part, row, sought);

		if (order != 0)
			return order;
	}
	return sought->nparts < cursor->schema->nkeys;
}

static SoughtKey *
take_apart(FileCursor *cursor, Bytes key)
{
	SoughtKey *sought = cursor->sought;
	int nkeys = cursor->schema->nkeys;

	if (sought == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cursor->access.context);

		sought = palloc(sizeof(SoughtKey) + (sizeof(Value) + sizeof(bool)) * nkeys);
		sought->parts = (Value *) (sought + 1);
		sought->nulls = (bool *) (sought->parts + nkeys);
		initStringInfo(&sought->scratch);
		cursor->sought = sought;
		MemoryContextSwitchTo(caller);
	}
	sought->key = key;
	sought->scratch.len = 0;
	sought->nparts =
		rowkey_decode(cursor->schema, key, sought->parts, sought->nulls, buffer_reserve(&sought->scratch, key.len));
	return sought;
}

static int
search_block(FileCursor *cursor, Bytes key, int from, bool *equal)
{
	KeyMatch below = {first_piece(cursor), 0};
	KeyMatch above = below;
	SoughtKey *sought;
	int low = from;
	int high = cursor->rows;

	*equal = false;
	if (key.len == 0)
		return from;
	if (cursor->searches == 0 && from == 0)
		cursor_prefetch(cursor);
	sought = take_apart(cursor, key);
	if (++cursor->searches == SEARCHES_BEFORE_DECODING)
	{
		for (int part = 0; part < sought->nparts; part++)
			filecursor_vector(cursor, part);
	}
	while (low < high)
	{
		/* Rows between two others share the pieces that both share with the key. */
		KeyMatch match = below.part < above.part ? below : above;
		int middle = (low + high) / 2;
		int order = sought->nparts >= 0 ? compare_as_values(cursor, middle, sought, &match)
										: compare_as_bytes(cursor, middle, sought, &match);

		if (order == 0)
		{
			*equal = true;
			return middle;
		}
		if (order < 0)
		{
			low = middle + 1;
			below = match;
		}
		else
		{
			high = middle;
			above = match;
		}
	}
	return low;
}

int
filecursor_search(FileCursor *cursor, Bytes key, int from, bool *equal)
{
	int row = search_block(cursor, key, from, equal);

	if (cursor->in_get)
		cursor->file->keys_found = *equal ? Min(cursor->file->keys_found + 1, FILTER_NOT_NEEDED) : 0;
	cursor->in_get = false;
	return row;
}

int
filecursor_find_block(FileCursor *cursor, Bytes key)
{
	return directory_find_block(&cursor->file->directory, key);
}
