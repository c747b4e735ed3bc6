/*
 * jobstate.c
 *		Catches the failures of automatic jobs, and spaces out the next tries.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "storage/jobstate.h"
#include "storage/settings.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#define FIRST_RETRY_MS 250
#define MAX_DOUBLINGS 12

JobState
jobstate_copy(Store *store)
{
	JobState copy = *jobstate_lock(store);

	jobstate_unlock(store);
	return copy;
}

bool
jobstate_resting(Store *store, JobLane lane)
{
	const JobFailures *failures = &jobstate_lock(store)->failures[lane];
	int count = failures->count;
	TimestampTz last = failures->last;

	jobstate_unlock(store);
	return count > 0 && !TimestampDifferenceExceeds(last, GetCurrentTimestamp(),
													Min(FIRST_RETRY_MS << Min(count - 1, MAX_DOUBLINGS),
														widecol_settings.maintenance_interval * 1000));
}

void
jobstate_note_failure(Store *store, JobLane lane, const ErrorData *error)
{
	JobFailures *failures = &jobstate_lock(store)->failures[lane];
	int len = pg_mbcliplen(error->message, (int) strlen(error->message), sizeof(failures->message) - 1);

	failures->count++;
	failures->last = GetCurrentTimestamp();
	strlcpy(failures->message, error->message, len + 1);
	jobstate_unlock(store);
	ereport(LOG, errcode(error->sqlerrcode),
			errmsg("could not %s widecol table \"%s\": %s", lane == LANE_FLUSH ? "flush" : "compact or split",
				   get_rel_name(store->relid), error->message),
			error->detail != NULL ? errdetail_internal("%s", error->detail) : 0, errhidestmt(true));
}

void
jobstate_clear_failures(Store *store, JobLane lane)
{
	jobstate_lock(store)->failures[lane].count = 0;
	jobstate_unlock(store);
}

ErrorData *
try_in_subtransaction(void (*work)(void *), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	if (keep && error == NULL)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}
