/*
 * damage.h
 *		Finds the damage in a store, and saves what it has spared.
 */
#ifndef WIDECOL_DAMAGE_H
#define WIDECOL_DAMAGE_H

#include "nodes/bitmapset.h"
#include "storage/storefile.h"

#define LOSS_UNKNOWN (-1)

typedef struct Fault
{
	ShadowKind kind;
	int64 id; /* 0 where no one entry is at fault */
	const char *detail;

	/* The rows that cannot be read, and keys that they lie between; empty where not known. */
	int64 rows_lost;
	Bytes from_key;
	Bytes to_key;
} Fault;

/* Whether a key part or a cell holds something that its column can show.  "qualifier" is empty outside maps. */
typedef bool (*ValueCheck)(int slot, Bytes qualifier, Value value, void *arg);

/* A file that has to be written again from the blocks that can be read. */
typedef struct DamagedFile
{
	const FileInfo *info;
	int nblocks; /* 0 if its directory cannot be read */
	Bitmapset *lost_blocks;
} DamagedFile;

/* The caller sets the first four fields and leaves the rest zero. */
typedef struct Survey
{
	Store *store;
	Snapshot snapshot;
	ValueCheck check_value;
	void *check_arg;

	MemoryContext context; /* of what follows */
	List *faults;
	List *damaged_files;
	List *doomed_ids[SHADOW_KINDS]; /* int64 pointers: what a salvage deletes */
	uint64 notes_checksum;			/* what the sound notes of the HLog add up to ... */
	uint64 files_checksum;			/* ... and should, for the entries that are not doomed */

	/* A fault of PostgreSQL's own pages or indexes, which hides what is really there; or NULL. */
	const Fault *obstacle;
} Survey;

/* Reads all that the snapshot sees of the store, past every cache.  Allocates in the current memory context. */
extern void store_survey(Survey *survey);

/*
 * Removes what a survey found, as part of the transaction, and keeps the rest.
 * The survey was made under AccessExclusiveLock with the latest snapshot.
 */
extern void store_salvage(const Survey *survey, CommandId cid);

/* What follows is shared by the damage*.c files. */

extern Fault *survey_add_fault(Survey *survey, ShadowKind kind, int64 id, int64 rows_lost, const char *detail);

/*
 * Runs "work" in a subtransaction and a memory context of its own.  Returns
 * NULL, or what the error said if it reported damage.  Other errors go on.
 */
extern const char *survey_attempt(Survey *survey, void (*work)(void *), void *arg);

/* Whether every value among the edits passes the survey's check. */
extern bool survey_accepts_edit(const Survey *survey, int slot, Bytes qualifier, const Edit *edit);

/* Whether the key has all its parts, and each passes that check. */
extern bool survey_accepts_key(const Survey *survey, Bytes key);

/* Adds a fault for each run of blocks that cannot be read. */
extern DamagedFile survey_file_rows(Survey *survey, const FileInfo *file);

/* For a file whose rows are sound: NULL if its entry, bounds and filters agree with them, or else why not. */
extern const char *survey_file_summaries(Survey *survey, const FileInfo *file);

/* Copies the blocks that are not lost. */
extern void copy_sound_blocks(const Survey *survey, const DamagedFile *file, FileWriter *writer);

#endif
