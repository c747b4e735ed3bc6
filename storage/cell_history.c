/*
 * cell_history.c
 *		A cell's edits as a StoreFile holds them.
 *
 * Each edit is a head byte, its stamp less the one before, its timestamp unless
 * the head gives it, and its value unless the head gives it.
 */
#include "postgres.h"

#include "storage/cell.h"

#define HEAD_KIND_MASK 0x03
#define HEAD_VALUE_MASK 0x0c
#define HEAD_TS_MASK 0x30

#define VALUE_ZERO 0x00
#define VALUE_SHOWN 0x04
#define VALUE_INT 0x08
#define VALUE_BYTES 0x0c

#define TS_IS_STAMP 0x00
#define TS_IS_BASE 0x10
#define TS_FOLLOWS 0x20

static int
value_form(const Edit *edit, const Value *shown)
{
	if (edit->kind == EDIT_DELETE || value_equal(edit->value, value_of_int(0)))
		return VALUE_ZERO;
	if (shown != NULL && value_equal(edit->value, *shown))
		return VALUE_SHOWN;
	return edit->value.data ? VALUE_BYTES : VALUE_INT;
}

void
history_encode(StringInfo out, const Edit *edits, int nedits, int64 seq, int64 ts, const Value *shown)
{
	for (const Edit *edit = edits; edit < edits + nedits; edit++)
	{
		int value = value_form(edit, shown);
		int time = edit->ts == edit->seq ? TS_IS_STAMP : edit->ts == ts ? TS_IS_BASE : TS_FOLLOWS;

		if (edit->kind == EDIT_ROW_DELETE)
			continue;
		put_varint(out, (int) edit->kind | value | time);
		put_signed(out, wrapping_sub(edit->seq, seq));
		seq = edit->seq;
		if (time == TS_FOLLOWS)
			put_signed(out, wrapping_sub(edit->ts, ts));
		if (value == VALUE_INT)
			put_signed(out, edit->value.n);
		else if (value == VALUE_BYTES)
			put_bytes(out, bytes_of(edit->value.data, edit->value.n));
	}
}

static Value
get_value(ByteReader *in, uint64 form, const Value *shown)
{
	Bytes bytes;

	if (form == VALUE_INT)
		return value_of_int(get_signed(in));
	if (form == VALUE_BYTES)
	{
		bytes = get_bytes(in);
		return value_of_bytes(bytes.data, bytes.len);
	}
	if (form == VALUE_SHOWN && shown != NULL)
		return *shown;
	if (form == VALUE_SHOWN)
		reader_fail(in);
	return value_of_int(0);
}

bool
history_decode(Bytes history, int64 seq, int64 ts, const Value *shown, EditList *edits)
{
	ByteReader in = reader_of(history);

	while (reader_left(&in) > 0)
	{
		uint64 head = get_varint(&in);
		uint64 time = head & HEAD_TS_MASK;
		Edit edit;

		edit.kind = (EditKind) (head & HEAD_KIND_MASK);
		edit.seq = seq = wrapping_add(seq, get_signed(&in));
		edit.ts = time == TS_FOLLOWS ? wrapping_add(ts, get_signed(&in)) : time == TS_IS_BASE ? ts : seq;
		edit.value = get_value(&in, head & HEAD_VALUE_MASK, shown);
		if (head >= HEAD_TS_MASK || edit.kind == EDIT_ROW_DELETE || (edit.kind == EDIT_ADD && edit.value.data != NULL))
			return false;
		edits_append(edits, edit);
	}
	return !in.failed;
}
