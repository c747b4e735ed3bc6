/*
 * cell_rules.h
 *		What cell.c, which reads edits, shares with cell_reduce.c, which drops them.
 */
#ifndef WIDECOL_CELL_RULES_H
#define WIDECOL_CELL_RULES_H

#include "storage/cell.h"

/* The rules that a write with this stamp came under. */
extern const Retention *cell_rule_at(const Column *column, int64 seq);

/* Under "rule" at "now", what dates from before the result has expired. */
static inline int64
rule_cutoff(const Retention *rule, int64 now)
{
	if (rule->ttl == TTL_FOREVER || now < PG_INT64_MIN + rule->ttl)
		return PG_INT64_MIN;
	return now - rule->ttl;
}

static inline int64
cell_age(int64 ts, int64 event_time)
{
	return event_time == NO_EVENT_TIME ? ts : event_time;
}

/*
 * The versions, deleted ones too, that the edits leave under every change of
 * rules up to the stamp "until".  Returns the rules then in force.
 */
extern const Retention *cell_replay(const Column *column, const Edit *edits, int nedits, int64 event_time, int64 until,
									VersionList *versions);

/* Removes the versions that have expired under "rule" at "now". */
extern void cell_expire(const Retention *rule, int64 now, int64 event_time, VersionList *versions);

#endif
