/*
 * record.h
 *		One write to one row, as the write buffer and the HLog hold it.
 *
 * Needs no server.  docs/format.md gives the bytes.
 */
#ifndef WIDECOL_RECORD_H
#define WIDECOL_RECORD_H

#include "storage/cell.h"

/* For "ts": whatever the record, or failing that the write's stamp, says. */
#define DEFAULT_TS PG_INT64_MIN

#define RECORD_PUT_INT 0
#define RECORD_PUT_BYTES 1
#define RECORD_DELETE 2
#define RECORD_ADD 3
#define RECORD_OP_MASK 3
#define RECORD_HAS_TS 4
#define RECORD_HAS_QUALIFIER 8
#define RECORD_ID_SHIFT 4

/* Replaces the content of "out" with a record that has no edits yet. */
extern void record_begin(StringInfo out, Bytes key, int64 ts);

/*
 * Edits apply in the order they are added.  "qualifier" is NULL except in a
 * map.  EDIT_DELETE on MARKER_COLUMN_ID deletes the row, and must come first;
 * EDIT_PUT of the integer 0 there is a put of the key alone.
 */
extern void record_add(StringInfo out, uint32 column_id, const Bytes *qualifier, EditKind kind, Value value, int64 ts);

/* The same for the commonest edit. */
static inline void
record_put(StringInfo out, uint32 column_id, Value value)
{
	uint64 head = (uint64) column_id << RECORD_ID_SHIFT;

	put_varint(out, head | (value.data ? RECORD_PUT_BYTES : RECORD_PUT_INT));
	if (value.data)
		put_bytes(out, bytes_of(value.data, value.n));
	else
		put_signed(out, value.n);
}

typedef struct RecordReader
{
	ByteReader in;
	Bytes key;
	int64 seq;
	int64 ts;
} RecordReader;

typedef struct RecordEdit
{
	uint64 column_id;
	bool qualified;
	Bytes qualifier;
	Edit edit;
} RecordEdit;

static inline Bytes
record_key(Bytes record)
{
	ByteReader in = reader_of(record);

	return get_bytes(&in);
}

static inline void
record_open(RecordReader *reader, Bytes record, int64 seq)
{
	reader->in = reader_of(record);
	reader->key = get_bytes(&reader->in);
	reader->seq = seq;
	reader->ts = get_varint(&reader->in) ? get_signed(&reader->in) : seq;
}

/* False at the end, and on damage, which sets reader->in.failed. */
static inline bool
record_next(RecordReader *reader, RecordEdit *out)
{
	ByteReader *in = &reader->in;
	uint64 head;

	if (in->at == in->end)
		return false;
	head = get_varint(in);
	out->column_id = head >> RECORD_ID_SHIFT;
	out->qualified = (head & RECORD_HAS_QUALIFIER) != 0;
	out->qualifier = out->qualified ? get_bytes(in) : bytes_of("", 0);
	out->edit.seq = reader->seq;
	out->edit.ts = (head & RECORD_HAS_TS) ? get_signed(in) : reader->ts;
	out->edit.kind = EDIT_PUT;
	switch (head & RECORD_OP_MASK)
	{
		case RECORD_PUT_BYTES:
		{
			Bytes b = get_bytes(in);

			out->edit.value = value_of_bytes(b.data, b.len);
			break;
		}
		case RECORD_DELETE:
			out->edit.kind = EDIT_DELETE;
			out->edit.value = value_of_int(0);
			break;
		case RECORD_ADD:
			out->edit.kind = EDIT_ADD;
			out->edit.value = value_of_int(get_signed(in));
			break;
		default:
			out->edit.value = value_of_int(get_signed(in));
			break;
	}
	return !in->failed;
}

/* The slot of an edit's column, or -1 if the table has no such column. */
static inline int
record_slot(const Schema *schema, const RecordEdit *edit)
{
	int slot = schema_slot_of(schema, edit->column_id);

	return slot >= 0 && edit->qualified == (schema->columns[slot].role == COLUMN_MAP) ? slot : -1;
}

typedef struct StampedRecord
{
	Bytes record;
	int64 seq;
} StampedRecord;

/* A growing array, like an EditList. */
typedef struct RecordList
{
	StampedRecord *items;
	int count;
	int room;
} RecordList;

static inline void
records_append(RecordList *list, Bytes record, int64 seq)
{
	if (unlikely(list->count == list->room))
		list->items = array_grow(list->items, &list->room, sizeof(StampedRecord));
	list->items[list->count++] = (StampedRecord){record, seq};
}

#endif
