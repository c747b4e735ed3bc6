/*
 * record.c
 *		Builds the record of one write to one row.
 */
#include "postgres.h"

#include "storage/record.h"

void
record_begin(StringInfo out, Bytes key, int64 ts)
{
	out->len = 0;
	put_bytes(out, key);
	put_varint(out, ts != DEFAULT_TS);
	if (ts != DEFAULT_TS)
		put_signed(out, ts);
}

void
record_add(StringInfo out, uint32 column_id, const Bytes *qualifier, EditKind kind, Value value, int64 ts)
{
	uint64 op = kind == EDIT_ADD ? RECORD_ADD : RECORD_DELETE;

	if (kind == EDIT_PUT)
		op = value.data ? RECORD_PUT_BYTES : RECORD_PUT_INT;
	put_varint(out, (uint64) column_id << RECORD_ID_SHIFT | op | (qualifier ? RECORD_HAS_QUALIFIER : 0) |
						(ts != DEFAULT_TS ? RECORD_HAS_TS : 0));
	if (qualifier != NULL)
		put_bytes(out, *qualifier);
	if (ts != DEFAULT_TS)
		put_signed(out, ts);
	if (op == RECORD_PUT_BYTES)
		put_bytes(out, bytes_of(value.data, value.n));
	else if (op != RECORD_DELETE)
		put_signed(out, value.n);
}
