/*
 * policy.c
 *		Size-tiered compaction, and the work that falls due with time.
 *
 * Files are small, so what HBase calls a StoreFile is here a run: the files that
 * one flush or compaction wrote.  A region's files fall into piles, which
 * overlap within and not between them.  Only runs of one pile are merged, so
 * rising keys are written once and stay where they are.
 *
 * Every choice leaves fewer runs, or files that are too young to be chosen for
 * the same reason, so choosing again and again comes to an end.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "storage/policy.h"
#include "storage/settings.h"
#include "storage/shared.h"
#include "utils/timestamp.h"

/* HBase's: a run joins a merge if it is at most this many times the size of the others together. */
#define MIN_RUNS 3
#define RATIO 1.2
#define OFFPEAK_RATIO 5.0

/* Runs that total less are merged whatever their ratio. */
#define TRIVIAL_BYTES (INT64CONST(256) * 1024)

/* Neighbours below both are joined though they do not overlap. */
#define SMALL_FILE_ROWS (INT64CONST(64) * 1024)
#define SMALL_FILE_BYTES (INT64CONST(8) * 1024 * 1024)

/* A pile is merged whole when one row in so many is deleted, or once it is quiet, overwritten or deleted. */
#define DELETED_SHARE 4
#define QUIET_SHARE 10

/* Major compactions of different regions are spread over up to a quarter more than their interval. */
#define MAJOR_SPREAD 4

typedef struct Rules
{
	Effort effort;
	int min_runs;
	int max_runs;
	int forced_depth;
	double ratio;
	int64 trivial_bytes;
	bool keeps_deleted;
	TimestampTz now;
	TimestampTz expired_before;
	TimestampTz quiet_before;
	TimestampTz merge_before;
	TimestampTz major_before;
	int64 major_interval; /* microseconds; 0 while there are to be none */
} Rules;

typedef struct Run
{
	int64 id;
	int64 bytes;
	int64 rows;
	int64 dead_rows;
	int64 first_seq;
	int64 last_seq;
	List *files;
} Run;

typedef struct Pile
{
	const FileInfo *const *files;
	int nfiles;
	int depth;
} Pile;

static bool
has_offpeak_hours(void)
{
	return widecol_settings.offpeak_start != widecol_settings.offpeak_end;
}

/* The log's time zone is the one that no session can change. */
static bool
is_offpeak(TimestampTz now)
{
	pg_time_t time = timestamptz_to_time_t(now);
	int hour = pg_localtime(&time, log_timezone)->tm_hour;
	int start = widecol_settings.offpeak_start;

	return (hour - start + HOURS_PER_DAY) % HOURS_PER_DAY <
		   (widecol_settings.offpeak_end - start + HOURS_PER_DAY) % HOURS_PER_DAY;
}

static void
add_retention(Rules *rules, const Schema *schema)
{
	rules->expired_before = PG_INT64_MIN;
	for (int slot = schema->nkeys; slot < schema->ncolumns; slot++)
	{
		const Column *column = &schema->columns[slot];

		for (int i = 0; i < column->nrules; i++)
		{
			if (column->rules[i].ttl != TTL_FOREVER)
				rules->expired_before = Max(rules->expired_before, rules->now - column->rules[i].ttl);
		}
		rules->keeps_deleted |= column->rules[column->nrules - 1].keep_deleted != KEEP_DELETED_FALSE;
	}
}

static Rules
rules_for(const Store *store, Effort effort)
{
	const Schema *schema = store->schema;
	const Settings *settings = &widecol_settings;
	Rules rules = {.effort = effort, .now = GetCurrentTimestamp(), .max_runs = settings->compaction_max_files};
	bool offpeak = has_offpeak_hours() && is_offpeak(rules.now);

	rules.min_runs = effort == EFFORT_ASKED ? 2 : Min(MIN_RUNS, rules.max_runs);
	rules.forced_depth = Max(2, settings->blocking_store_files * 3 / 4);
	rules.ratio = offpeak ? OFFPEAK_RATIO : RATIO;
	rules.trivial_bytes = Min(TRIVIAL_BYTES, schema->memstore_flushsize);
	rules.quiet_before = rules.now - widecol_settings.maintenance_interval * USECS_PER_SEC;
	rules.merge_before = (TimestampTz) pg_atomic_read_u64(&store->shared->upkeep.merge_before);
	rules.major_before = (TimestampTz) pg_atomic_read_u64(&store->shared->upkeep.major_before);
	if (offpeak || !has_offpeak_hours())
		rules.major_interval = settings->major_compaction_interval * USECS_PER_SEC;
	add_retention(&rules, schema);
	return rules;
}

/* The pile that starts with the first of "files".  "open" has room for them all. */
static Pile
first_pile(const FileInfo *const *files, int nfiles, const FileInfo **open)
{
	Pile pile = {.files = files};
	int nopen = 0;

	for (; pile.nfiles < nfiles; pile.nfiles++)
	{
		const FileInfo *file = files[pile.nfiles];
		int kept = 0;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nopen; i++)
		{
			if (bytes_compare(open[i]->last_key, file->first_key) >= 0)
				open[kept++] = open[i];
		}
		if (kept == 0 && pile.nfiles > 0)
			break;
		open[kept] = file;
		nopen = kept + 1;
		pile.depth = Max(pile.depth, nopen);
	}
	return pile;
}

static List *
all_files(const Pile *pile)
{
	List *files = NIL;

	for (int i = 0; i < pile->nfiles; i++)
		files = lappend(files, unconstify(FileInfo *, pile->files[i]));
	return files;
}

static int
compare_run_ids(const ListCell *a, const ListCell *b)
{
	int64 left = ((const FileInfo *) lfirst(a))->run;
	int64 right = ((const FileInfo *) lfirst(b))->run;

	return (left > right) - (left < right);
}

static int
compare_run_sizes(const void *a, const void *b)
{
	const Run *left = a;
	const Run *right = b;

	if (left->bytes != right->bytes)
		return left->bytes < right->bytes ? -1 : 1;
	return (left->id < right->id) - (left->id > right->id);
}

static void
add_to_run(Run *run, const FileInfo *file)
{
	run->first_seq = run->files == NIL ? file->seqs.low : Min(run->first_seq, file->seqs.low);
	run->last_seq = Max(run->last_seq, file->seqs.high);
	run->id = file->run;
	run->bytes += file->bytes;
	run->rows += file->rows;
	run->dead_rows += file->dead_rows;
	run->files = lappend(run->files, unconstify(FileInfo *, file));
}

/* Smallest first. */
static Run *
runs_of(const Pile *pile, int *nruns)
{
	Run *runs = palloc0(pile->nfiles * sizeof(Run));
	List *files = all_files(pile);
	ListCell *cell;

	*nruns = 0;
	list_sort(files, compare_run_ids);
	foreach(cell, files)
	{
		const FileInfo *file = lfirst(cell);

		if (*nruns == 0 || runs[*nruns - 1].id != file->run)
			(*nruns)++;
		add_to_run(&runs[*nruns - 1], file);
	}
	qsort(runs, *nruns, sizeof(Run), compare_run_sizes);
	return runs;
}

static List *
files_of(const Run *runs, int nruns)
{
	List *files = NIL;

	for (int i = 0; i < nruns; i++)
		files = list_concat(files, runs[i].files);
	return files;
}

/* The longest stretch of runs that are of a size; of two as long, the smaller. */
static List *
pick_tier(const Run *runs, int nruns, const Rules *rules)
{
	int best = 0;
	int best_count = 0;
	int64 best_bytes = 0;

	for (int first = 0; first < nruns; first++)
	{
		int64 total = 0;
		int64 largest = 0;

		for (int count = 1; count <= Min(rules->max_runs, nruns - first); count++)
		{
			total += runs[first + count - 1].bytes;
			largest = Max(largest, runs[first + count - 1].bytes);
			if (count < rules->min_runs || count < best_count || (count == best_count && total >= best_bytes))
				continue;
			if (total < rules->trivial_bytes || (double) largest <= rules->ratio * (double) (total - largest))
			{
				best = first;
				best_count = count;
				best_bytes = total;
			}
		}
	}
	return files_of(runs + best, best_count);
}

/* Tombstones are far smaller than the rows that they hide, so sizes alone would never merge the two. */
static bool
is_much_deleted(const Run *runs, int nruns)
{
	const Run *oldest = &runs[0];
	int64 rows = 0;
	int64 dead_rows = 0;

	for (int i = 0; i < nruns; i++)
	{
		oldest = runs[i].first_seq < oldest->first_seq ? &runs[i] : oldest;
		rows += runs[i].rows - runs[i].dead_rows;
		dead_rows += runs[i].dead_rows;
	}
	dead_rows -= oldest->dead_rows;
	return dead_rows > 0 && dead_rows * DELETED_SHARE >= rows;
}

static List *
pick_minor(const Pile *pile, const Rules *rules)
{
	int nruns;
	const Run *runs;
	List *files = NIL;

	if (pile->depth < 2)
		return NIL;
	runs = runs_of(pile, &nruns);
	if (nruns <= rules->max_runs && is_much_deleted(runs, nruns))
		return all_files(pile);
	if (pile->depth >= rules->min_runs)
		files = pick_tier(runs, nruns, rules);
	if (files == NIL && nruns >= 2 && pile->depth >= rules->forced_depth)
		files = files_of(runs, Min(nruns, rules->min_runs));
	return files;
}

/*
 * An open or prepared writer keeps deletes from being dropped, and the vacuum
 * from freeing what a rewrite replaces.  So each try waits twice as long.
 */
static int64
droppable_rows(const Run *run, const Rules *rules)
{
	bool too_soon = (double) rules->now - (double) run->id < (double) run->id - (double) run->last_seq;

	return rules->keeps_deleted || too_soon ? 0 : run->dead_rows;
}

/* Nothing has come to the pile for a while, and merging it would spare scans a good share of its rows. */
static bool
is_quiet_and_untidy(const Pile *pile, const Rules *rules)
{
	int nruns;
	const Run *runs;
	int64 rows = 0;
	int64 most_rows = 0;

	for (int i = 0; i < pile->nfiles; i++)
	{
		if (pile->files[i]->id >= rules->quiet_before)
			return false;
	}
	runs = runs_of(pile, &nruns);
	for (int i = 0; i < nruns; i++)
	{
		rows += runs[i].rows;
		most_rows = Max(most_rows, runs[i].rows - droppable_rows(&runs[i], rules));
	}
	return (rows - most_rows) * QUIET_SHARE >= rows;
}

static bool
slows_scans(const Pile *pile, const Rules *rules)
{
	const FileInfo *old = NULL;

	for (int i = 0; i < pile->nfiles; i++)
	{
		const FileInfo *file = pile->files[i];

		if (file->id >= rules->merge_before)
			continue;
		if (old != NULL && old->run != file->run)
			return true;
		old = file;
	}
	return false;
}

/* As in HBase, a lone file with nothing to drop is left alone. */
static bool
is_due_for_major(const Pile *pile, const Rules *rules)
{
	const FileInfo *first = pile->files[0];
	int64 oldest = first->id;
	double spread;

	if (rules->major_interval == 0 ||
		(pile->nfiles == 1 && first->deletes == 0 && first->min_age >= rules->expired_before))
		return false;
	for (int i = 1; i < pile->nfiles; i++)
		oldest = Min(oldest, pile->files[i]->id);
	spread = (double) murmurhash32((uint32) oldest) / PG_UINT32_MAX / MAJOR_SPREAD;
	return (double) rules->now - (double) oldest >= (double) rules->major_interval * (1 + spread);
}

static bool
is_small(const FileInfo *file)
{
	return file->rows < SMALL_FILE_ROWS && file->bytes < SMALL_FILE_BYTES;
}

/* Small files that lie side by side, as rising keys leave them. */
static List *
pick_neighbours(const RegionSurvey *region, const Rules *rules)
{
	Run *runs = palloc0(region->nfiles * sizeof(Run));
	int first = 0;

	for (int i = 0; i <= region->nfiles; i++)
	{
		const FileInfo *file = i < region->nfiles && is_small(region->files[i]) ? region->files[i] : NULL;

		if (file != NULL)
			add_to_run(&runs[i], file);
		if (file == NULL || (i > first && runs[i - 1].id == file->run))
		{
			List *files = pick_tier(runs + first, i - first, rules);

			if (files != NIL)
				return files;
			first = file != NULL ? i : i + 1;
		}
	}
	return NIL;
}

static void
survey_piles(RegionSurvey *region, const Rules *rules)
{
	const FileInfo **open = palloc(region->nfiles * sizeof(FileInfo *));
	int chosen_depth = 0;
	Pile timed = {0};
	bool major = false;

	for (int done = 0; done < region->nfiles;)
	{
		Pile pile = first_pile(region->files + done, region->nfiles - done, open);
		List *files = pile.depth > chosen_depth ? pick_minor(&pile, rules) : NIL;

		if (files != NIL)
		{
			region->compaction = files;
			chosen_depth = pile.depth;
		}
		if (timed.nfiles == 0 && rules->effort == EFFORT_ROUTINE)
		{
			major = is_due_for_major(&pile, rules);
			timed = major || is_quiet_and_untidy(&pile, rules) || slows_scans(&pile, rules) ? pile : timed;
		}
		region->depth = Max(region->depth, pile.depth);
		done += pile.nfiles;
	}
	region->kind = JOB_MINOR_COMPACTION;
	if (region->compaction == NIL && timed.nfiles > 0)
	{
		region->compaction = all_files(&timed);
		region->kind = major ? JOB_MAJOR_COMPACTION : JOB_MINOR_COMPACTION;
	}
	if (region->compaction == NIL)
		region->compaction = pick_neighbours(region, rules);
}

/* A major compaction that was asked for takes the whole region, and so does what any other would. */
static void
survey_request(RegionSurvey *region, const Rules *rules)
{
	for (int i = 0; i < region->nfiles; i++)
	{
		if (region->files[i]->id < rules->major_before)
		{
			region->compaction = all_files(&(Pile){region->files, region->nfiles});
			region->kind = JOB_MAJOR_COMPACTION;
			return;
		}
	}
}

/* Takes the manifest's files from "next" on that start in the region. */
static void
gather_files(RegionSurvey *region, const Manifest *manifest, int next)
{
	const Bytes *stop = region->number < manifest->regions.nsplits ? &manifest->regions.splits[region->number] : NULL;

	region->files = manifest->files + next;
	for (; next < manifest->nfiles; next++)
	{
		const FileInfo *file = manifest->files[next];

		if (stop != NULL && bytes_compare(file->first_key, *stop) >= 0)
			break;
		if (stop != NULL && bytes_compare(file->last_key, *stop) >= 0)
			region->straddler = file;
		region->bytes += file->bytes;
		region->nfiles++;
	}
}

Survey
policy_survey(const Store *store, const Manifest *manifest, Effort effort)
{
	Rules rules = rules_for(store, effort);
	Survey survey = {.nregions = manifest->regions.nsplits + 1};
	int next = 0;

	survey.regions = palloc0(survey.nregions * sizeof(RegionSurvey));
	for (int i = 0; i < survey.nregions; i++)
	{
		RegionSurvey *region = &survey.regions[i];

		region->number = i;
		gather_files(region, manifest, next);
		survey_piles(region, &rules);
		if (effort == EFFORT_ROUTINE && region->depth < rules.forced_depth)
			survey_request(region, &rules);
		next += region->nfiles;
		survey.depth = Max(survey.depth, region->depth);
		survey.compactions += region->compaction != NIL;
	}
	for (int i = 0; i < manifest->nfiles; i++)
	{
		if (rules.expired_before != PG_INT64_MIN && manifest->files[i]->max_age < rules.expired_before)
			survey.maybe_expired = lappend(survey.maybe_expired, unconstify(FileInfo *, manifest->files[i]));
	}
	return survey;
}

/* A compaction that is due may well shrink the region, so it goes first unless it would be a long one. */
bool
policy_wants_split(const RegionSurvey *region, const Schema *schema)
{
	if (region->straddler != NULL || region->bytes <= schema->max_filesize)
		return false;
	return region->compaction == NIL || region->bytes / 2 > schema->max_filesize;
}

bool
policy_split_between_files(const RegionSurvey *region, Bytes *point)
{
	int middle = 0;
	int64 before = 0;
	int64 wholly_before = 0;

	while (middle < region->nfiles - 1 && before + region->files[middle]->bytes / 2 < region->bytes / 2)
		before += region->files[middle++]->bytes;
	*point = region->files[middle]->first_key;
	for (int i = 0; i < middle; i++)
	{
		if (bytes_compare(region->files[i]->last_key, *point) < 0)
			wholly_before += region->files[i]->bytes;
	}
	return wholly_before > 0 && Min(wholly_before, region->bytes - before) >= region->bytes / 4;
}
