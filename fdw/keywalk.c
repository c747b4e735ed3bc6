/*
 * keywalk.c
 *		The ranges of a KeySet, one after the other, in either direction.
 */
#include "postgres.h"

#include "fdw/keywalk.h"
#include "miscadmin.h"

/* The walk's place among the intervals of one key part. */
typedef struct Level
{
	const KeySet *set;
	int done;		/* intervals behind it */
	int prefix_len; /* of the parts before this one */

	/* Where a skip through the current interval goes on; in reverse, a stop. */
	bool resumes;
	StringInfoData resume;
} Level;

struct KeyWalk
{
	const Schema *schema;
	bool reverse;
	KeyProbe probe;
	void *arg;
	MemoryContext context;

	bool coarse;
	int depth;
	KeySpan span;
	StringInfoData prefix;
	StringInfoData start;
	StringInfoData stop;
	Level levels[FLEXIBLE_ARRAY_MEMBER];
};

static const KeyInterval whole_interval;
static const KeySet every_key = {1, (KeyInterval *) &whole_interval};

static void
buffer_init(StringInfo buffer, MemoryContext context)
{
	const int room = 64;

	*buffer = (StringInfoData){MemoryContextAlloc(context, room), 0, room, 0};
}

KeyWalk *
keywalk_create(const Schema *schema, bool reverse, KeyProbe probe, void *arg)
{
	KeyWalk *walk = palloc0(offsetof(KeyWalk, levels) + sizeof(Level) * schema->nkeys);

	walk->schema = schema;
	walk->reverse = reverse;
	walk->probe = probe;
	walk->arg = arg;
	walk->context = CurrentMemoryContext;
	buffer_init(&walk->prefix, walk->context);
	buffer_init(&walk->start, walk->context);
	buffer_init(&walk->stop, walk->context);
	return walk;
}

static void
descend(KeyWalk *walk, Bytes part, const KeySet *set)
{
	Level *level = &walk->levels[walk->depth++];

	put_raw(&walk->prefix, part);
	level->set = set;
	level->done = 0;
	level->prefix_len = walk->prefix.len;
	level->resumes = false;
}

void
keywalk_start(KeyWalk *walk, const KeySet *set)
{
	walk->coarse = keyset_count_ranges(set, MAX_KEY_RANGES) > MAX_KEY_RANGES;
	walk->depth = 0;
	walk->prefix.len = 0;
	descend(walk, bytes_of("", 0), set != NULL ? set : &every_key);
}

/* The interval that the walk meets after "n" others. */
static inline const KeyInterval *
nth_interval(const KeyWalk *walk, const Level *level, int n)
{
	return &level->set->items[walk->reverse ? level->set->count - 1 - n : n];
}

static void
next_interval(Level *level)
{
	level->done++;
	level->resumes = false;
}

/* The keys under the prefix whose next part is in the range. */
static const KeySpan *
span_of(KeyWalk *walk, KeyRange range)
{
	walk->start.len = walk->stop.len = 0;
	put_raw(&walk->start, buffer_bytes(&walk->prefix));
	put_raw(&walk->start, range.start);
	put_raw(&walk->stop, buffer_bytes(&walk->prefix));
	put_raw(&walk->stop, range.stop);
	if (range.stop.len == 0)
		rowkey_successor(&walk->stop);

	walk->span.given = walk->depth - 1 + range.single;
	walk->span.range =
		(KeyRange){buffer_bytes(&walk->start), buffer_bytes(&walk->stop), walk->span.given == walk->schema->nkeys};
	return &walk->span;
}

/* The first "nparts" parts of a stored key. */
static Bytes
leading_parts(const KeyWalk *walk, Bytes key, int nparts)
{
	int salt = walk->schema->salt_buckets > 0;
	int length = rowkey_prefix_length(walk->schema, key, nparts);

	if (length < 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("a widecol table holds a malformed rowkey"),
						errhint("Run widecol.verify() on the table to find the damaged file.")));
	return bytes_of(key.data + salt, length - salt);
}

/* The next value of the level's part that any row has, within the set's outer bounds. */
static bool
probe_part(KeyWalk *walk, Level *level, Bytes *part)
{
	const KeyRange *near = &nth_interval(walk, level, level->done)->range;
	const KeyRange *far = &nth_interval(walk, level, level->set->count - 1)->range;
	KeyRange range;
	Bytes key;

	if (walk->reverse)
		range = (KeyRange){far->start, level->resumes ? buffer_bytes(&level->resume) : near->stop, false};
	else
		range = (KeyRange){level->resumes ? buffer_bytes(&level->resume) : near->start, far->stop, false};
	if (!stops_after(range.stop, range.start) || !walk->probe(span_of(walk, range), &key, walk->arg))
		return false;
	key = leading_parts(walk, key, walk->depth);
	*part = bytes_of(key.data + level->prefix_len, key.len - level->prefix_len);
	return true;
}

static inline bool
before_start(const KeyInterval *interval, Bytes part)
{
	return bytes_compare(part, interval->range.start) < 0;
}

/* Passes the intervals that lie wholly before "part", and says whether the next one holds it. */
static bool
advance_to(KeyWalk *walk, Level *level, Bytes part)
{
	int high = level->set->count - 1;
	const KeyInterval *interval;

	while (level->done < high)
	{
		int middle = (level->done + high) / 2;

		interval = nth_interval(walk, level, middle);
		if (walk->reverse ? before_start(interval, part) : !stops_after(interval->range.stop, part))
			level->done = middle + 1;
		else
			high = middle;
	}
	level->resumes = false;
	interval = nth_interval(walk, level, level->done);
	return !before_start(interval, part) && stops_after(interval->range.stop, part);
}

static void
resume_after(KeyWalk *walk, Level *level, Bytes part)
{
	if (level->resume.data == NULL)
		buffer_init(&level->resume, walk->context);
	level->resumes = true;
	level->resume.len = 0;
	put_raw(&level->resume, part);
	if (walk->reverse)
		return;
	rowkey_successor(&level->resume);
	if (level->resume.len == 0)
		level->done = level->set->count;
}

/* Each of these two steps gives a span, or moves the walk on and gives NULL. */
static const KeySpan *
step_by_probe(KeyWalk *walk, Level *level)
{
	const KeyInterval *interval;
	Bytes part;

	if (!probe_part(walk, level, &part))
	{
		level->done = level->set->count;
		return NULL;
	}
	if (!advance_to(walk, level, part))
		return NULL;
	interval = nth_interval(walk, level, level->done);
	if (interval->next == NULL)
	{
		next_interval(level);
		return span_of(walk, interval->range);
	}
	if (interval->range.single)
		next_interval(level);
	else
		resume_after(walk, level, part);
	descend(walk, part, interval->next);
	return NULL;
}

static const KeySpan *
step(KeyWalk *walk, Level *level)
{
	const KeyInterval *interval = nth_interval(walk, level, level->done);
	bool skips = interval->next != NULL && !interval->range.single;

	if (walk->probe != NULL && (skips || walk->coarse))
		return step_by_probe(walk, level);
	next_interval(level);
	if (interval->next == NULL || skips || walk->coarse)
		return span_of(walk, interval->range);
	descend(walk, interval->range.start, interval->next);
	return NULL;
}

const KeySpan *
keywalk_next(KeyWalk *walk)
{
	const KeySpan *span = NULL;

	while (span == NULL && walk->depth > 0)
	{
		Level *level = &walk->levels[walk->depth - 1];

		CHECK_FOR_INTERRUPTS();
		walk->prefix.len = level->prefix_len;
		if (level->done < level->set->count)
			span = step(walk, level);
		else
			walk->depth--;
	}
	return span;
}

const KeySpan *
keywalk_skip(KeyWalk *walk, Bytes key, int nparts)
{
	StringInfo bound = walk->reverse ? &walk->stop : &walk->start;

	walk->depth = Min(walk->depth, nparts);
	if (walk->span.given >= nparts)
		return NULL;

	bound->len = 0;
	put_raw(bound, leading_parts(walk, key, nparts));
	if (!walk->reverse)
		rowkey_successor(bound);
	walk->span.range.start = buffer_bytes(&walk->start);
	walk->span.range.stop = buffer_bytes(&walk->stop);
	return bound->len > 0 && stops_after(walk->span.range.stop, walk->span.range.start) ? &walk->span : NULL;
}
