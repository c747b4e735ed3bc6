/*
 * sample_column.c
 *		A few hundred values of one column, from a few places in the store.
 *
 * Neighbouring rows often share a value, so the distinct ones are counted by
 * how many places they turn up in, and not by how many rows.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fdw/sample.h"
#include "utils/datum.h"
#include "utils/rel.h"

#define SAMPLED_FILES 8
#define PLACES 24
#define PLACE_ROWS 512	/* that are looked at for new values ... */
#define PLACE_VALUES 24 /* ... and taken */
#define MAX_VALUE_BYTES 1024

typedef struct Sighting
{
	uint32 hash;
	int place;
} Sighting;

typedef struct Sampler
{
	const WideTable *table;
	const FormData_pg_attribute *attr;
	Scanner *scanner;
	ColumnSample *sample;
	Sighting sightings[PLACES * PLACE_VALUES];
	int nsightings;
	double rows;  /* looked at, and of those ... */
	double novel; /* ... the ones that bring a value which none of the last few hundred had */
	bool too_wide;
} Sampler;

static uint32
hash_row(const Sampler *sampler, int row, bool *isnull)
{
	int slot = sampler->table->attrs[sampler->attr->attnum - 1].slot;
	Value value = value_of_int(0);

	*isnull = slot >= 0 && !scanner_value(sampler->scanner, slot, row, &value);
	if (slot < 0)
		value = value_of_int(scanner_timestamp(sampler->scanner, row));
	if (*isnull || value.data == NULL)
		return *isnull ? 0 : hash_bytes((const unsigned char *) &value.n, sizeof(value.n));
	return hash_bytes((const unsigned char *) value.data, (int) Min(value.n, MAX_VALUE_BYTES));
}

static void
take_value(Sampler *sampler, int row)
{
	ColumnSample *sample = sampler->sample;
	bool *isnull = &sample->nulls[sample->count];
	Datum value = tuple_read_attr(sampler->table, sampler->scanner, row, sampler->attr->attnum, isnull);

	sampler->too_wide =
		!*isnull && datumGetSize(value, sampler->attr->attbyval, sampler->attr->attlen) > MAX_VALUE_BYTES;
	sample->values[sample->count++] = value;
}

/* One row of each stride, and not always the same one, or values with that period would be missed. */
static bool
is_taken(int row, int stride)
{
	return (uint32) (row % stride) == murmurhash32(row / stride) % stride;
}

/* Looks at up to "rows" rows from "start" on. */
static void
visit(Sampler *sampler, Bytes start, int rows, int stride)
{
	KeyRange range = {start};
	int first = sampler->sample->count;
	const Batch *batch;
	uint32 recent[PLACE_ROWS] = {0};
	int seen = 0;

	scanner_seek(sampler->scanner, &range);
	while (seen < rows && !sampler->too_wide && (batch = scanner_next(sampler->scanner)) != NULL)
	{
		for (int row = batch->first; row < batch->first + batch->count && seen < rows && !sampler->too_wide; row++)
		{
			bool isnull;
			uint32 hash = hash_row(sampler, row, &isnull);

			sampler->novel += !isnull && recent[hash % PLACE_ROWS] != hash;
			recent[hash % PLACE_ROWS] = hash;
			if (!is_taken(seen++, stride))
				continue;
			if (!isnull)
				sampler->sightings[sampler->nsightings++] =
					(Sighting){hash, first + (sampler->sample->count - first) / PLACE_VALUES};
			take_value(sampler, row);
		}
	}
	sampler->rows += seen;
}

static void
visit_layer(Sampler *sampler, Probe *probe, const Layer *layer)
{
	int nfiles = Min(layer->nfiles, SAMPLED_FILES);

	for (int n = 0; n < nfiles; n++)
	{
		const FileInfo *file = layer->files[nth_sample(n, nfiles, layer->nfiles)];
		int nblocks;
		const BlockInfo *blocks = probe_open_file(probe, file, &nblocks);
		int places = Min(nblocks, PLACES / nfiles);

		/* With few blocks, each has to give more values. */
		int values = PLACES / nfiles * PLACE_VALUES / places;

		for (int place = 0; place < places; place++)
		{
			int block = nth_sample(place, places, nblocks);
			int rows = Min(blocks[block].rows, Max(PLACE_ROWS, values * PLACE_ROWS / PLACE_VALUES));

			visit(sampler, block > 0 ? blocks[block - 1].last_key : file->first_key, rows,
				  (rows + values - 1) / values);
		}
	}
}

static int
compare_sightings(const void *a, const void *b)
{
	const Sighting *left = a;
	const Sighting *right = b;

	return left->hash != right->hash ? (left->hash < right->hash ? -1 : 1) : left->place - right->place;
}

/* The estimator of Haas and Stokes, which ANALYZE uses too. */
static double
count_distinct(Sampler *sampler, double total_novel)
{
	const Sighting *sightings = sampler->sightings;
	double seen = 0;
	double distinct = 0;
	double once = 0;

	qsort(sampler->sightings, sampler->nsightings, sizeof(Sighting), compare_sightings);
	for (int first = 0, next = 0; first < sampler->nsightings; first = next)
	{
		int places = 1;

		for (next = first + 1; next < sampler->nsightings && sightings[next].hash == sightings[first].hash; next++)
			places += sightings[next].place != sightings[next - 1].place;
		seen += places;
		distinct++;
		once += places == 1;
	}
	return seen > 0 ? seen * distinct / (seen - once + once * seen / Max(total_novel, seen)) : 0;
}

bool
probe_column(Probe *probe, Relation relation, AttrNumber attnum, ColumnSample *sample)
{
	const int room = PLACES * PLACE_VALUES;
	Sampler *sampler = palloc0(sizeof(Sampler));
	int64 layer_rows;
	const Layer *layer = largest_layer(probe->view->manifest, &layer_rows);

	*sample = (ColumnSample){palloc(sizeof(Datum) * room), palloc(sizeof(bool) * room), .rows = probe_rows(probe)};
	sampler->table = widetable_get(relation);
	sampler->attr = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
	sampler->scanner = scanner_begin(probe->view, false);
	sampler->sample = sample;
	if (layer != NULL && layer_rows >= view_fresh_rows(probe->view))
		visit_layer(sampler, probe, layer);
	else
	{
		int rows = (int) Min(sample->rows, SAMPLED_FRESH_ROWS);

		visit(sampler, bytes_of("", 0), rows, Max((rows + room - 1) / room, 1));
	}
	sample->rows = Max(sample->rows, sample->count);
	sample->distinct = count_distinct(sampler, sample->rows * sampler->novel / Max(sampler->rows, 1));
	return sample->count > 0 && !sampler->too_wide;
}
