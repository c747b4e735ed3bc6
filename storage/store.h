/*
 * store.h
 *		A backend's handle on one table's store.
 */
#ifndef WIDECOL_STORE_H
#define WIDECOL_STORE_H

#include "storage/schema.h"

/* All three are (id bigint, part integer, data bytea, PRIMARY KEY (id, part)). */
typedef enum ShadowKind
{
	SHADOW_HLOG,
	SHADOW_FILES,
	SHADOW_CHUNKS
} ShadowKind;

#define SHADOW_KINDS 3

/* What the current transaction has logged; see logwriter.c.  Zeroed at its end. */
typedef struct StoreWrites
{
	int64 shared_bytes;
	int64 private_bytes; /* since its last flush of them */
	bool went_private;
	bool announced; /* a note is known to tell its readers so */
	bool listed;

	/* The runs of StoreFiles that it has written, oldest first; in TopTransactionContext. */
	struct OwnRun *runs;
	int nruns;
	int runs_room;
} StoreWrites;

/* A SERIALIZABLE transaction has reported the batches up to "last_id" that its snapshot does not see. */
typedef struct NotedConflicts
{
	uint64 transaction;
	TransactionId xmax;
	uint32 xcnt;
	int64 last_id;
} NotedConflicts;

/* What holds for some column of the schema. */
typedef struct SchemaTraits
{
	bool expires; /* under any of its rules, past or present */
	bool keeps_deleted;
	bool counts;
	bool passive;
} SchemaTraits;

/* One for each table that a backend has used; it stays until the backend exits. */
typedef struct Store
{
	Oid relid; /* the foreign table */
	Oid shadow[SHADOW_KINDS];
	Oid shadow_index[SHADOW_KINDS];
	const Schema *schema;
	SchemaTraits traits;
	struct StoreShared *shared;

	struct Manifest *manifest; /* view.c: the last one read */
	uint64 resets_seen;		   /* view.c: what this backend's caches date from */
	NotedConflicts noted;	   /* view.c */
	StoreWrites writes;
} Store;

/*
 * Finds or makes the handle and points it at the given schema and shadow
 * tables.  The caller holds a lock on the foreign table and has checked the
 * shape of the shadow tables.
 */
extern Store *store_attach(Oid relid, const Schema *schema, const Oid *shadow, const Oid *shadow_index);

/* Empties the store, as part of the transaction.  Needs AccessExclusiveLock. */
extern void store_truncate(Store *store);

/*
 * Someone wrote a shadow table with SQL: every backend forgets what it has
 * cached of the store, when this transaction commits.
 */
extern void store_note_outside_write(Oid relid, Oid shadow_relid);

/* Whether this transaction has done that to the store. */
extern bool store_written_outside(const Store *store);

/* Whether logical replication fills its shadow tables; it then takes no writes of its own. */
extern bool store_is_subscribed(const Store *store);
extern void store_check_writable(const Store *store);

/* A flush has taken the first "logged_bytes" of the HLog; that counts if it commits. */
extern void store_note_flush(Store *store, uint64 logged_bytes);

/* Attaches a table's store again, with its schema as it is now; false if the table is gone. */
typedef bool (*StoreRefresher)(Oid relid);

/* Once for each backend, before any other module asks for transaction callbacks. */
extern void store_init(StoreRefresher refresher);

/* The table is being dropped: frees its shared memory at commit. */
extern void store_note_drop(Oid relid);

/* A stamp above every earlier write's and below every later one's, also after a restart. */
extern int64 store_fence(Store *store);

/* Raises data_corrupted, naming the table, the shadow table and the row id in it. */
extern void store_corrupt(const Store *store, ShadowKind kind, int64 id, const char *detail) __attribute__((noreturn));

#endif
