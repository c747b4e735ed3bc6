/*
 * filecursor_map.c
 *		Reads the cells of a map, one page at a time.
 *
 * Pages are cut by size alone, without regard to rows or blocks, so a row with
 * a million qualifiers needs no more memory than a row with one.
 */
#include "postgres.h"

#include "storage/filecursor.h"

/* Up to here, a step at a time beats a binary search. */
#define NEARBY_CELLS 64

typedef struct MapCursor
{
	const Family *family;
	int table;
	const MapPage *pages;
	int npages;

	int32 row; /* counted from the start of the file */
	int page;  /* of the next cell; npages once the row has ended */
	int cell;

	uint64 file_serial; /* the file and page that "serial" stands for */
	int open_page;
	uint64 serial;
	LazyVector sections[MAP_SECTIONS];

	/* The cell that the last step returned. */
	Value shown;
	bool has_shown;
} MapCursor;

static void
open_section(FileCursor *cursor, MapCursor *map, MapSection section)
{
	LazyVector *lazy = &map->sections[section];

	if (map->open_page != map->page)
	{
		map->open_page = map->page;
		map->serial = ++cursor->last_serial;
	}
	if (lazy->serial != map->serial)
	{
		const CachedBlock *block = cursor_load(cursor, map->table, map->page, map->family);

		lazy_open(cursor, lazy, map->table, cachedblock_section(block, (int) section), map->pages[map->page].cells);
		lazy->serial = map->serial;
	}
}

static inline LazyVector *
page_section(FileCursor *cursor, MapCursor *map, MapSection section)
{
	if (unlikely(map->open_page != map->page || map->sections[section].serial != map->serial))
		open_section(cursor, map, section);
	return &map->sections[section];
}

static int64
cell_row(FileCursor *cursor, MapCursor *map, int cell)
{
	return lazy_get_int(cursor, page_section(cursor, map, MAP_ROW), cell);
}

static inline Bytes
cell_qualifier(FileCursor *cursor, MapCursor *map, int cell)
{
	Value qualifier;

	if (!lazy_get(cursor, page_section(cursor, map, MAP_QUALIFIER), cell, &qualifier) || qualifier.data == NULL)
		cursor_corrupt(cursor, map->table);
	return bytes_of(qualifier.data, qualifier.n);
}

/* The map's state for the open file; it has no pages if the file lacks the map. */
static MapCursor *
open_map(FileCursor *cursor, int slot)
{
	CursorColumn *column = cursor_column(cursor, slot);
	MapCursor *map = column->map;

	if (map == NULL)
		column->map = map = MemoryContextAllocZero(cursor->access.context, sizeof(MapCursor));
	if (map->file_serial == cursor->file_serial)
		return map;
	map->family = &cursor->schema->families[cursor->schema->columns[slot].family];
	map->npages = 0;
	map->open_page = -1;
	if (column->index >= 0)
	{
		map->table = cursor->file->directory.columns[column->index].table;
		map->pages = openfile_pages(cursor->file, &cursor->access, column->index, &map->npages);
	}
	map->file_serial = cursor->file_serial;
	return map;
}

static bool
page_ends_before(const MapCursor *map, int page, Bytes from)
{
	const MapPage *p = &map->pages[page];

	return p->last_row != map->row ? p->last_row < map->row : bytes_compare(p->last_qualifier, from) < 0;
}

static int
find_page(const MapCursor *map, Bytes from)
{
	int open = map->open_page;
	int low = 0;
	int high = map->npages;

	/* A scan seeks row after row in one page. */
	if (open >= 0 && !page_ends_before(map, open, from) && (open == 0 || page_ends_before(map, open - 1, from)))
		return open;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (page_ends_before(map, middle, from))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Narrows a search to about the row's own cells, which in a scan follow those of the last seek. */
static void
bracket_row(const MapCursor *map, const int64 *rows, int *low, int *high)
{
	int last = Min(map->cell, *high) - 1;

	if (last < 0 || rows[last] >= map->row)
		return;
	*low = last + 1;
	while (*low < *high && rows[*low] < map->row && *low - last < NEARBY_CELLS)
		(*low)++;
	for (int end = *low; end < *high && end - *low < NEARBY_CELLS; end++)
	{
		if (rows[end] > map->row)
			*high = end;
	}
}

static int
find_cell(FileCursor *cursor, MapCursor *map, Bytes from)
{
	bool sought_before = map->open_page == map->page;
	LazyVector *rows = page_section(cursor, map, MAP_ROW);
	int low = 0;
	int high = map->pages[map->page].cells;

	if (sought_before && !rows->decoded)
	{
		lazy_decode(cursor, rows);
		lazy_decode(cursor, page_section(cursor, map, MAP_QUALIFIER));
	}
	if (sought_before && rows->vector.ints != NULL)
		bracket_row(map, rows->vector.ints, &low, &high);
	while (low < high)
	{
		int middle = (low + high) / 2;
		int64 row = lazy_get_int(cursor, rows, middle);

		if (row != map->row ? row < map->row
							: from.len > 0 && bytes_compare(cell_qualifier(cursor, map, middle), from) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
page_may_hold_row(const MapCursor *map)
{
	return map->page < map->npages && map->pages[map->page].first_row <= map->row;
}

void
filecursor_map_seek(FileCursor *cursor, int slot, int row, Bytes from)
{
	MapCursor *map = open_map(cursor, slot);

	map->row = cursor->file->directory.first_rows[cursor->block] + row;
	map->page = find_page(map, from);
	if (page_may_hold_row(map))
		map->cell = find_cell(cursor, map, from);
	else
		map->page = map->npages;
}

bool
filecursor_map_next(FileCursor *cursor, int slot, Bytes *qualifier, Value *shown, bool *has_shown)
{
	MapCursor *map = cursor->columns[slot]->map;

	if (map->page < map->npages && map->cell == map->pages[map->page].cells)
	{
		map->page++;
		map->cell = 0;
	}
	if (!page_may_hold_row(map) || cell_row(cursor, map, map->cell) != map->row)
	{
		map->page = map->npages;
		return false;
	}
	*qualifier = cell_qualifier(cursor, map, map->cell);
	*has_shown = map->has_shown = lazy_get(cursor, page_section(cursor, map, MAP_VALUE), map->cell, &map->shown);
	*shown = map->shown;
	map->cell++;
	return true;
}

void
filecursor_map_edits(FileCursor *cursor, int slot, EditList *edits)
{
	MapCursor *map = cursor->columns[slot]->map;
	int cell = map->cell - 1;
	int64 seq = lazy_get_int(cursor, page_section(cursor, map, MAP_SEQ), cell);
	int64 ts = wrapping_add(seq, lazy_get_int(cursor, page_section(cursor, map, MAP_TS), cell));

	lazy_edits(cursor, page_section(cursor, map, MAP_HISTORY), cell, map->has_shown ? &map->shown : NULL, seq, ts,
			   edits);
}
