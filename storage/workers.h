/*
 * workers.h
 *		Starts and wakes the background workers.
 *
 * fdw/worker.c and fdw/launcher.c hold what they run.  Nothing
 * here raises an error, so it can be called after a commit.
 */
#ifndef WIDECOL_WORKERS_H
#define WIDECOL_WORKERS_H

#include "storage/store.h"
#include "storage/upkeep_shared.h"

/* For _PG_init(): a preloaded library starts its launcher with the server. */
extern void workers_init(void);

/* Whether this backend asks for maintenance at all. */
extern bool workers_enabled(void);

/* Starts the launcher unless it runs.  Cheap. */
extern void workers_need_launcher(void);

/* Wakes or starts the lane's worker in this database; false if no slot is free. */
extern bool workers_wake(JobLane lane);

/* The same, and asks it to look at the store. */
extern bool workers_ask(Store *store, JobLane lane);

/* The same for a database's compactor, which is to check every table. */
extern bool workers_request_sweep(Oid database);

/* For a new worker: takes its slot until it exits; false if it is not needed any more. */
extern bool worker_take_slot(Datum argument, Oid *database, JobLane *lane);

/* Returns whether a sweep is asked for, and counts all wake-ups so far as seen. */
extern bool worker_begin_round(void);

/* Frees the slot, unless the worker was woken since its round began. */
extern bool worker_retire(void);

/* For a new launcher: false if there is one already. */
extern bool launcher_take_slot(void);

#endif
