/*
 * policy.h
 *		Which files to compact, and where to split.  Reads no file.
 */
#ifndef WIDECOL_POLICY_H
#define WIDECOL_POLICY_H

#include "storage/manifest.h"
#include "storage/upkeep_shared.h"

typedef enum Effort
{
	EFFORT_NEEDED,	/* what keeps the number of files and the size of regions bounded */
	EFFORT_ROUTINE, /* also what is due by the clock, or for the sake of scans */
	EFFORT_ASKED	/* widecol.compact(): also two files where three are usual */
} Effort;

/* A region, with the files whose first keys it holds. */
typedef struct RegionSurvey
{
	int number;
	const FileInfo *const *files;
	int nfiles;
	int64 bytes;
	int depth; /* the most files that hold one key between their first and last */

	const FileInfo *straddler; /* one that reaches into the next region, or NULL */
	List *compaction;		   /* the FileInfos to merge next */
	JobKind kind;			   /* of that compaction */
} RegionSurvey;

typedef struct Survey
{
	RegionSurvey *regions;
	int nregions;
	int depth;
	int compactions;
	List *maybe_expired; /* FileInfos older than the table's shortest TTL */
} Survey;

/* Allocates in the current memory context, and points into the manifest. */
extern Survey policy_survey(const Store *store, const Manifest *manifest, Effort effort);

/* Whether the region is to be split before anything else is done to it. */
extern bool policy_wants_split(const RegionSurvey *region, const Schema *schema);

/* A file's first key that divides the region about evenly; false if there is none. */
extern bool policy_split_between_files(const RegionSurvey *region, Bytes *point);

#endif
