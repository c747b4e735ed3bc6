/*
 * bytes.h
 *		Byte strings, stored values, and the varints of every stored format.
 */
#ifndef WIDECOL_BYTES_H
#define WIDECOL_BYTES_H

#include "lib/stringinfo.h"

/* A byte string that someone else owns. */
typedef struct Bytes
{
	const char *data;
	size_t len;
} Bytes;

/*
 * What a cell or a key part holds: the integer n where data is NULL, else
 * the n bytes at data.  The store knows no other types.
 */
typedef struct Value
{
	const char *data;
	int64 n;
} Value;

#define VARINT_MAX_BYTES 10

static inline Bytes
bytes_of(const char *data, size_t len)
{
	return (Bytes){data, len};
}

/* Valid until the buffer next changes. */
static inline Bytes
buffer_bytes(const StringInfoData *buffer)
{
	return bytes_of(buffer->data, buffer->len);
}

static inline Value
value_of_int(int64 n)
{
	return (Value){NULL, n};
}

static inline Value
value_of_bytes(const char *data, size_t len)
{
	return (Value){data ? data : "", (int64) len};
}

static inline bool
value_equal(Value a, Value b)
{
	if (a.n != b.n || (a.data == NULL) != (b.data == NULL))
		return false;
	return a.data == NULL || memcmp(a.data, b.data, a.n) == 0;
}

/* Unsigned byte order; a prefix sorts first. */
static inline int
bytes_compare(Bytes a, Bytes b)
{
	size_t shared = Min(a.len, b.len);
	int order = shared ? memcmp(a.data, b.data, shared) : 0;

	return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool
bytes_equal(Bytes a, Bytes b)
{
	return a.len == b.len && bytes_compare(a, b) == 0;
}

/* A copy in the current memory context, with a NUL after it. */
static inline Bytes
bytes_copy(Bytes b)
{
	char *copy = (char *) palloc(b.len + 1);

	if (b.len > 0)
		memcpy(copy, b.data, b.len);
	copy[b.len] = '\0';
	return bytes_of(copy, b.len);
}

static inline uint64
zigzag(int64 n)
{
	return ((uint64) n << 1) ^ (uint64) (n >> 63);
}

static inline int64
unzigzag(uint64 n)
{
	return (int64) ((n >> 1) ^ (0 - (n & 1)));
}

/* Writes at most VARINT_MAX_BYTES at "to" and returns the byte after them. */
static inline char *
varint_write(char *to, uint64 n)
{
	while (n >= 0x80)
	{
		*to++ = (char) (n | 0x80);
		n >>= 7;
	}
	*to++ = (char) n;
	return to;
}

/* Room for "len" more bytes; returns where they go. */
static inline char *
buffer_reserve(StringInfo out, size_t len)
{
	if (unlikely(len >= (size_t) (out->maxlen - out->len)))
		enlargeStringInfo(out, (int) Min(len, (size_t) PG_INT32_MAX));
	return out->data + out->len;
}

static inline void
put_varint(StringInfo out, uint64 n)
{
	char *end = varint_write(buffer_reserve(out, VARINT_MAX_BYTES), n);

	out->len = (int) (end - out->data);
}

static inline void
put_signed(StringInfo out, int64 n)
{
	put_varint(out, zigzag(n));
}

static inline void
put_raw(StringInfo out, Bytes b)
{
	if (b.len > 0)
		memcpy(buffer_reserve(out, b.len), b.data, b.len);
	out->len += (int) b.len;
}

/* A length, then the bytes. */
static inline void
put_bytes(StringInfo out, Bytes b)
{
	put_varint(out, b.len);
	put_raw(out, b);
}

/*
 * Reads untrusted bytes.  A read past the end returns zero or nothing and
 * sets "failed" for good, so a decoder checks once, before it trusts anything.
 */
typedef struct ByteReader
{
	const char *at;
	const char *end;
	bool failed;
} ByteReader;

static inline ByteReader
reader_of(Bytes b)
{
	return (ByteReader){b.data, b.len ? b.data + b.len : b.data, false};
}

static inline size_t
reader_left(const ByteReader *in)
{
	return in->end - in->at;
}

static inline void
reader_fail(ByteReader *in)
{
	in->failed = true;
	in->at = in->end;
}

static inline uint64
get_varint(ByteReader *in)
{
	uint64 n = 0;

	for (int shift = 0; shift < 64 && in->at < in->end; shift += 7)
	{
		uint8 byte = (uint8) *in->at++;

		n |= (uint64) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return n;
	}
	reader_fail(in);
	return 0;
}

static inline int64
get_signed(ByteReader *in)
{
	return unzigzag(get_varint(in));
}

static inline Bytes
get_raw(ByteReader *in, uint64 len)
{
	Bytes b = bytes_of(in->at, len);

	if (unlikely(len > reader_left(in)))
	{
		reader_fail(in);
		return bytes_of("", 0);
	}
	in->at += len;
	return b;
}

static inline Bytes
get_bytes(ByteReader *in)
{
	return get_raw(in, get_varint(in));
}

/* Stored differences wrap around, so that any two times have one. */
static inline int64
wrapping_add(int64 a, int64 b)
{
	return (int64) ((uint64) a + (uint64) b);
}

static inline int64
wrapping_sub(int64 a, int64 b)
{
	return (int64) ((uint64) a - (uint64) b);
}

#endif
