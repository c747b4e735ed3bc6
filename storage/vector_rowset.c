/*
 * vector_rowset.c
 *		Stored sets of a vector's rows: its non-NULLs, run starts or outliers.
 *
 * A set takes the shortest of three forms.  Its size tells which, so the form
 * is not stored.
 */
#include "postgres.h"

#include "storage/vector_rowset.h"

#include "port/pg_bitutils.h"

static inline int
entry_bytes(int rows)
{
	return rows <= 256 ? 1 : 2;
}

static int
choose_form(int rows, int members, RowSetForm *form)
{
	int list_bytes = Min(members, rows - members) * entry_bytes(rows);
	int bitmap_bytes = (rows + 7) / 8;

	if (bitmap_bytes < list_bytes)
	{
		*form = ROWSET_BITMAP;
		return bitmap_bytes;
	}
	*form = members <= rows - members ? ROWSET_MEMBERS : ROWSET_OTHERS;
	return list_bytes;
}

int
rowset_size(int rows, int members)
{
	RowSetForm form;

	return (members < 128 ? 1 : 2) + choose_form(rows, members, &form);
}

static inline uint8 *
write_entry(uint8 *to, int rows, int row)
{
	*to++ = (uint8) row;
	if (entry_bytes(rows) == 2)
		*to++ = (uint8) (row >> 8);
	return to;
}

void
rowset_write(StringInfo out, int rows, const uint16 *members, int nmembers)
{
	RowSetForm form;
	int size = choose_form(rows, nmembers, &form);
	int next = 0;
	uint8 *to;

	put_varint(out, nmembers);
	to = (uint8 *) buffer_reserve(out, size);
	out->len += size;
	switch (form)
	{
		case ROWSET_MEMBERS:
			for (int i = 0; i < nmembers; i++)
				to = write_entry(to, rows, members[i]);
			break;
		case ROWSET_OTHERS:
			for (int row = 0; size > 0 && row < rows; row++)
			{
				if (next < nmembers && members[next] == row)
					next++;
				else
					to = write_entry(to, rows, row);
			}
			break;
		case ROWSET_BITMAP:
			memset(to, 0, size);
			for (int i = 0; i < nmembers; i++)
				to[members[i] / 8] |= 1 << (members[i] % 8);
			break;
	}
}

void
rowset_open(RowSet *set, ByteReader *in, int rows)
{
	uint64 members = get_varint(in);

	if (members > (uint64) rows)
	{
		reader_fail(in);
		members = 0;
	}
	set->rows = rows;
	set->members = (int) members;
	set->data = (const uint8 *) get_raw(in, choose_form(rows, set->members, &set->form)).data;
}

static inline int
read_entry(const RowSet *set, size_t i)
{
	if (entry_bytes(set->rows) == 1)
		return set->data[i];
	return set->data[2 * i] | set->data[2 * i + 1] << 8;
}

static int
search_entries(const RowSet *set, int nentries, int row, bool *found)
{
	int low = 0;
	int high = nentries;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (read_entry(set, middle) < row)
			low = middle + 1;
		else
			high = middle;
	}
	*found = low < nentries && read_entry(set, low) == row;
	return low;
}

/* The bitmap's bits from "first", a multiple of 64, up to but without "stop". */
static inline uint64
bitmap_word(const RowSet *set, int first, int stop)
{
	uint64 word = load_word(set->data + first / 8);

	return stop - first >= 64 ? word : word & ((UINT64CONST(1) << (stop - first)) - 1);
}

int
rowset_rank(const RowSet *set, int row, bool *is_member)
{
	int rank = 0;

	switch (set->form)
	{
		case ROWSET_MEMBERS:
			return search_entries(set, set->members, row, is_member);
		case ROWSET_OTHERS:
			rank = row - search_entries(set, set->rows - set->members, row, is_member);
			*is_member = !*is_member;
			break;
		case ROWSET_BITMAP:
			for (int first = 0; first < row; first += 64)
				rank += pg_popcount64(bitmap_word(set, first, row));
			*is_member = (set->data[row / 8] >> (row % 8)) & 1;
			break;
	}
	if (unlikely(rank < 0 || rank >= set->members))
	{
		*is_member = false;
		return set->members;
	}
	return rank;
}

static bool
list_entries(const RowSet *set, int nentries, uint16 *entries)
{
	int previous = -1;

	for (int i = 0; i < nentries; i++)
	{
		int row = read_entry(set, i);

		if (row <= previous)
			return false;
		entries[i] = (uint16) row;
		previous = row;
	}
	return previous < set->rows;
}

static bool
list_complement(const RowSet *set, uint16 *members)
{
	uint16 others[VECTOR_MAX_ROWS];
	int nothers = set->rows - set->members;
	int row = 0;

	if (!list_entries(set, nothers, others))
		return false;
	for (int i = 0; i <= nothers; i++, row++)
		for (int stop = i < nothers ? others[i] : set->rows; row < stop; row++)
			*members++ = (uint16) row;
	return true;
}

static bool
list_bitmap(const RowSet *set, uint16 *members)
{
	int found = 0;

	for (int first = 0; first < set->rows; first += 64)
		for (uint64 word = bitmap_word(set, first, set->rows); word != 0; word &= word - 1)
		{
			if (found == set->members)
				return false;
			members[found++] = (uint16) (first + pg_rightmost_one_pos64(word));
		}
	return found == set->members;
}

bool
rowset_list(const RowSet *set, uint16 *members)
{
	if (set->form == ROWSET_MEMBERS)
		return list_entries(set, set->members, members);
	return set->form == ROWSET_OTHERS ? list_complement(set, members) : list_bitmap(set, members);
}
