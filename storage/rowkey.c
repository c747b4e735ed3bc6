/*
 * rowkey.c
 *		Rowkeys: byte strings that sort as their parts do.
 *
 * An integer is written high byte first, with its sign bit flipped.  Bytes end
 * with 00; within them 00 is written as 01 01 and 01 as 01 02, so the end sorts
 * below any continuation.  A nullable part starts with 00, or is the one byte
 * 01 for NULL.  A descending part has all its bits inverted.
 */
#include "postgres.h"

#include "storage/rowkey.h"

#define PART_END 0x00
#define PART_ESCAPE 0x01
#define PART_PRESENT 0x00
#define PART_NULL 0x01

static inline uint8
part_mask(const Column *part)
{
	return part->descending ? 0xff : 0x00;
}

static inline uint64
sign_bit(int width)
{
	return UINT64CONST(1) << (8 * width - 1);
}

static char *
write_integer(char *to, int64 n, int width, uint8 mask)
{
	uint64 bits = (uint64) n ^ sign_bit(width);

	for (int shift = 8 * (width - 1); shift >= 0; shift -= 8)
		*to++ = (char) ((bits >> shift) ^ mask);
	return to;
}

static char *
write_escaped(char *to, Value value, uint8 mask)
{
	for (int64 i = 0; i < value.n; i++)
	{
		uint8 byte = (uint8) value.data[i];

		if (unlikely(byte <= PART_ESCAPE))
		{
			*to++ = (char) (PART_ESCAPE ^ mask);
			byte++;
		}
		*to++ = (char) (byte ^ mask);
	}
	*to++ = (char) (PART_END ^ mask);
	return to;
}

void
rowkey_append_part(StringInfo out, const Column *part, const Value *value)
{
	size_t most = 2 + (value != NULL && part->key_width == 0 ? 2 * (size_t) value->n : sizeof(int64));
	char *to = buffer_reserve(out, most);
	uint8 mask = part_mask(part);

	if (part->nullable)
		*to++ = (char) ((value != NULL ? PART_PRESENT : PART_NULL) ^ mask);
	if (value != NULL)
		to = part->key_width > 0 ? write_integer(to, value->n, part->key_width, mask) : write_escaped(to, *value, mask);
	out->len = (int) (to - out->data);
}

void
rowkey_append_prefix(StringInfo out, const Column *part, Bytes prefix)
{
	Value value = value_of_bytes(prefix.data, prefix.len);

	rowkey_append_part(out, part, &value);
	out->len--;
}

void
rowkey_append_not_null(StringInfo out, const Column *part)
{
	if (part->nullable)
		appendStringInfoChar(out, (char) (PART_PRESENT ^ part_mask(part)));
}

void
rowkey_encode(StringInfo out, const Schema *schema, const Value *parts, const bool *nulls)
{
	out->len = 0;
	if (schema->salt_buckets > 0)
		appendStringInfoChar(out, (char) rowkey_salt(schema, parts, nulls));
	for (int i = 0; i < schema->nkeys; i++)
		rowkey_append_part(out, &schema->columns[i], nulls != NULL && nulls[i] ? NULL : &parts[i]);
}

/* Stored keys depend on this hash: it can never change within a format version. */
static inline uint64
salt_mix(uint64 hash, uint64 n)
{
	hash = (hash ^ n) * UINT64CONST(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 29);
}

int
rowkey_salt(const Schema *schema, const Value *parts, const bool *nulls)
{
	uint64 hash = 1;

	for (int i = 0; i < schema->nkeys; i++)
	{
		if (!schema->columns[i].salted || (nulls != NULL && nulls[i]))
			continue;
		hash = salt_mix(hash, (uint64) parts[i].n);
		for (int64 at = 0; parts[i].data != NULL && at < parts[i].n; at++)
			hash = salt_mix(hash, (uint8) parts[i].data[at]);
	}
	return (int) ((salt_mix(hash, 0) >> 32) % (uint64) schema->salt_buckets);
}

int
salted_parts(const Schema *schema)
{
	int count = schema->nkeys;

	while (count > 0 && !schema->columns[count - 1].salted)
		count--;
	return count;
}

/*
 * Takes one part off the input.  *body is what follows its NULL flag, without
 * its end byte; the data is NULL for a NULL.
 */
static bool
take_part(ByteReader *in, const Column *part, Bytes *body)
{
	uint8 mask = part_mask(part);
	const char *end;

	if (part->nullable)
	{
		Bytes flag = get_raw(in, 1);

		if (in->failed)
			return false;
		if (((uint8) flag.data[0] ^ mask) != PART_PRESENT)
		{
			*body = bytes_of(NULL, 0);
			return ((uint8) flag.data[0] ^ mask) == PART_NULL;
		}
	}
	if (part->key_width > 0)
	{
		*body = get_raw(in, part->key_width);
		return !in->failed;
	}
	end = memchr(in->at, PART_END ^ mask, reader_left(in));
	if (end == NULL)
		return false;
	*body = bytes_of(in->at, end - in->at);
	in->at = end + 1;
	return true;
}

static int64
read_integer(Bytes body, uint8 mask)
{
	uint64 bits = 0;

	for (size_t i = 0; i < body.len; i++)
		bits = (bits << 8) | (uint8) (body.data[i] ^ mask);
	return (int64) (bits - sign_bit((int) body.len));
}

static bool
read_escaped(Bytes body, uint8 mask, Value *value, char **scratch)
{
	char *to = *scratch;

	if (mask == 0 && memchr(body.data, PART_ESCAPE, body.len) == NULL)
	{
		*value = value_of_bytes(body.data, body.len);
		return true;
	}
	for (size_t i = 0; i < body.len; i++)
	{
		uint8 byte = (uint8) body.data[i] ^ mask;

		if (unlikely(byte == PART_ESCAPE))
		{
			if (++i == body.len)
				return false;
			byte = (uint8) (((uint8) body.data[i] ^ mask) - 1);
			if (byte > PART_ESCAPE)
				return false;
		}
		*to++ = (char) byte;
	}
	*value = value_of_bytes(*scratch, to - *scratch);
	*scratch = to;
	return true;
}

static ByteReader
reader_after_salt(const Schema *schema, Bytes key)
{
	ByteReader in = reader_of(key);

	if (schema->salt_buckets > 0 && key.len > 0)
		in.at++;
	return in;
}

int
rowkey_decode(const Schema *schema, Bytes key, Value *parts, bool *nulls, char *scratch)
{
	ByteReader in = reader_after_salt(schema, key);
	int count = 0;

	for (; reader_left(&in) > 0; count++)
	{
		const Column *part = &schema->columns[count];
		Bytes body;

		if (count == schema->nkeys || !take_part(&in, part, &body))
			return -1;
		if (nulls != NULL)
			nulls[count] = body.data == NULL;
		if (body.data == NULL)
			parts[count] = part->key_width > 0 ? value_of_int(0) : value_of_bytes("", 0);
		else if (part->key_width > 0)
			parts[count] = value_of_int(read_integer(body, part_mask(part)));
		else if (!read_escaped(body, part_mask(part), &parts[count], &scratch))
			return -1;
	}
	return count;
}

int
rowkey_prefix_length(const Schema *schema, Bytes key, int nparts)
{
	ByteReader in = reader_after_salt(schema, key);
	Bytes body;

	if (key.len == 0)
		return nparts == 0 && schema->salt_buckets == 0 ? 0 : -1;
	for (int i = 0; i < nparts; i++)
		if (!take_part(&in, &schema->columns[i], &body))
			return -1;
	return (int) (in.at - key.data);
}

void
rowkey_successor(StringInfo prefix)
{
	while (prefix->len > 0 && (uint8) prefix->data[prefix->len - 1] == 0xff)
		prefix->len--;
	if (prefix->len > 0)
		prefix->data[prefix->len - 1] = (char) ((uint8) prefix->data[prefix->len - 1] + 1);
}
