/*
 * projection.h
 *		Some attributes of a batch's rows as datums, fast.
 *
 * Of a few rows it decodes single values.  Of many it decodes vectors, and each
 * dictionary entry only once a block.
 */
#ifndef WIDECOL_PROJECTION_H
#define WIDECOL_PROJECTION_H

#include "nodes/bitmapset.h"

#include "fdw/tuple.h"

/* With fewer rows than this, reading each one beats decoding whole vectors. */
#define VECTOR_MIN_ROWS 24

typedef struct Projection Projection;

/* Lives in the current memory context. */
extern Projection *projection_create(const WideTable *table);

/* Asks for an attribute, to be stored at index "position" of the output arrays. */
extern void projection_add(Projection *projection, AttrNumber attnum, int position);

/* Of that map, only the cells named in such calls are wanted.  The text must stay; NULL names none. */
extern void projection_narrow_map(Projection *projection, AttrNumber attnum, text *qualifier);

/* Comes before a batch's rows.  "wanted" is about how many of them will be read. */
extern void projection_set_batch(Projection *projection, Scanner *scanner, const Batch *batch, int wanted);

/* The datums live in the current memory context, or until the next batch. */
extern void projection_read(Projection *projection, int row, Datum *values, bool *isnull);

#endif
