/*
 * rowoutput.h
 *		Writes a gathered row, reduced, for flushes, compactions and loads alike.
 */
#ifndef WIDECOL_ROWOUTPUT_H
#define WIDECOL_ROWOUTPUT_H

#include "storage/rowmerge.h"

typedef struct RowOutput
{
	FileWriter *writer;
	int64 now;
	VersionList scratch;
	StringInfoData key_bytes;
} RowOutput;

/* Starts a run of files that are cut at "regions". */
extern void rowoutput_begin(RowOutput *output, Store *store, const RegionMap *regions, int64 now, CommandId cid);

extern void rowoutput_write(RowOutput *output, RowMerge *row, Bytes key, const Unseen *unseen);

/* Makes one record that does what the row's do, which all have one stamp. */
extern void rowoutput_fold(RowOutput *output, RowMerge *row, Bytes key, const Unseen *unseen, StringInfo record);

#endif
