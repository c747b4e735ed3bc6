/*
 * Runs a statement once for each line of standard input, whose tab-separated fields are its parameters (\N is NULL),
 * on each of several sides, and prints a line of JSON for each side: timings and a digest of the answers. pgbench
 * cannot read parameters from a file, and a client in Python would add more time than a get takes.
 *
 * The sides take turns over short slices of the input, so that a noisy moment slows them alike. The first fifth of
 * the slices warms them up and is not timed.
 *
 * Usage: driver prepared|unprepared CLIENTS CONNINFO STATEMENT [CONNINFO STATEMENT]...
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#endif
#include <libpq-fe.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_PARAMETERS 32
#define MAX_CLIENTS 256
#define MAX_SIDES 4
#define MAX_SLICES 50

typedef struct Side
{
	const char *conninfo;
	const char *statement;
	bool ordered;
	double *latencies; /* by line */
	double elapsed;	   /* in the timed slices */
	atomic_ulong digest;
	atomic_ulong rows;
} Side;

static Side sides[MAX_SIDES];
static int nsides;
static bool prepared;
static long nclients;
static char **lines;
static long nlines;
static long nslices;
static atomic_long next_line;
static pthread_barrier_t barrier;

static _Noreturn void
die(const char *message)
{
	fprintf(stderr, "%s\n", message);
	exit(1);
}

static void *
resize(void *array, long count, size_t size)
{
	array = reallocarray(array, count, size);
	if (!array)
		die("out of memory");
	return array;
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

static long
slice_start(long slice)
{
	return nlines * slice / nslices;
}

static long
first_timed_slice(void)
{
	return (nslices + 3) / 5;
}

/* FNV-1a, with the terminator hashed too so that fields cannot run together. */
static uint64_t
hash_text(uint64_t hash, const char *text)
{
	do
		hash = (hash ^ (unsigned char) *text) * 0x100000001b3;
	while (*text++);
	return hash;
}

/* Row hashes are summed, so their order counts only where the statement asks for one. */
static void
add_to_digest(Side *side, long line, PGresult *result)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		uint64_t hash = ((uint64_t) line << 32) + ((uint64_t) (side->ordered ? row : 0) << 8) + 0xcbf29ce484222325;

		for (int field = 0; field < PQnfields(result); field++)
			hash = hash_text(hash, PQgetisnull(result, row, field) ? "\\N" : PQgetvalue(result, row, field));
		side->digest += hash;
	}
	side->rows += strtoul(PQcmdTuples(result), NULL, 10);
}

static PGresult *
checked(PGconn *connection, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
		die(PQerrorMessage(connection));
	return result;
}

static void
run_line(Side *side, PGconn *connection, long line)
{
	char *fields = strdup(lines[line]);
	const char *values[MAX_PARAMETERS];
	int nvalues = 0;

	for (char *rest = *lines[line] ? fields : NULL; rest && nvalues < MAX_PARAMETERS;)
	{
		const char *value = strsep(&rest, "\t");

		values[nvalues++] = strcmp(value, "\\N") == 0 ? NULL : value;
	}

	double started = now();
	PGresult *result = prepared ? PQexecPrepared(connection, "s", nvalues, values, NULL, NULL, 0)
								: PQexecParams(connection, side->statement, nvalues, NULL, values, NULL, NULL, 0);

	side->latencies[line] = now() - started;
	add_to_digest(side, line, checked(connection, result));
	PQclear(result);
	free(fields);
}

/* Every client calls this. They share the slice's lines, and the leader keeps the time. */
static void
run_slice(Side *side, PGconn *connection, long slice, bool leader)
{
	if (leader)
		next_line = slice_start(slice);

	double started = now();

	pthread_barrier_wait(&barrier);
	for (long line = next_line++; line < slice_start(slice + 1); line = next_line++)
		run_line(side, connection, line);
	pthread_barrier_wait(&barrier);
	if (leader && slice >= first_timed_slice())
		side->elapsed += now() - started;
}

/* Waking another core can cost more than a statement does, and the scheduler picks one by chance. */
static void
share_a_core(int backend)
{
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET(sched_getcpu(), &core);
	if (sched_setaffinity(0, sizeof(core), &core) != 0 || sched_setaffinity(backend, sizeof(core), &core) != 0)
		die("could not put the client and its backend on one core");
}

static void *
run_client(void *leader)
{
	PGconn *connections[MAX_SIDES] = {0};

	for (int i = 0; i < nsides; i++)
	{
		connections[i] = PQconnectdb(sides[i].conninfo);
		if (PQstatus(connections[i]) != CONNECTION_OK)
			die(PQerrorMessage(connections[i]));
		if (nclients == 1)
			share_a_core(PQbackendPID(connections[i]));
		if (prepared)
			PQclear(checked(connections[i], PQprepare(connections[i], "s", sides[i].statement, 0, NULL)));
	}
	pthread_barrier_wait(&barrier);
	for (long slice = 0; slice < nslices; slice++)
		for (int i = 0; i < nsides; i++)
			run_slice(&sides[i], connections[i], slice, leader != NULL);
	for (int i = 0; i < nsides; i++)
		PQfinish(connections[i]);
	return NULL;
}

static void
read_lines(void)
{
	char *line = NULL;
	size_t size = 0;
	long capacity = 0;

	while (getline(&line, &size, stdin) > 0)
	{
		if (nlines == capacity)
		{
			capacity = capacity * 2 + 1024;
			lines = resize(lines, capacity, sizeof(char *));
		}
		lines[nlines++] = strndup(line, strcspn(line, "\n"));
	}
	free(line);
}

static int
compare_doubles(const void *a, const void *b)
{
	double difference = *(const double *) a - *(const double *) b;

	return (difference > 0) - (difference < 0);
}

/* With several clients the mean is the inverse of throughput. With one, it leaves out the client's own work. */
static void
print_summary(Side *side)
{
	double *timed = side->latencies + slice_start(first_timed_slice());
	long count = nlines - slice_start(first_timed_slice());
	double total = 0;

	for (long i = 0; i < count; i++)
		total += timed[i];
	qsort(timed, count, sizeof(double), compare_doubles);
	printf("{\"mean\": %.9f, \"median\": %.9f, \"rows\": %lu, \"digest\": %lu}\n",
		   (nclients > 1 ? side->elapsed : total) / (double) count, timed[count / 2], (unsigned long) side->rows,
		   (unsigned long) side->digest);
}

int
main(int argc, char **argv)
{
	pthread_t threads[MAX_CLIENTS];

	nsides = (argc - 3) / 2;
	if (nsides < 1 || nsides > MAX_SIDES || argc % 2 == 0)
		die("usage: driver prepared|unprepared CLIENTS CONNINFO STATEMENT [CONNINFO STATEMENT]...");
	prepared = strcmp(argv[1], "prepared") == 0;
	nclients = strtol(argv[2], NULL, 10);
	read_lines();
	if (nclients < 1 || nclients > MAX_CLIENTS || nlines < 1)
		die("CLIENTS is out of range, or the input is empty");
	/* Clients idle at the end of a slice, so many clients need long ones. */
	nslices = nclients > 1 ? 10 : MAX_SLICES;
	nslices = nslices < nlines ? nslices : nlines;
	for (int i = 0; i < nsides; i++)
	{
		sides[i].conninfo = argv[3 + 2 * i];
		sides[i].statement = argv[4 + 2 * i];
		sides[i].ordered = strstr(sides[i].statement, "ORDER BY") != NULL;
		sides[i].latencies = resize(NULL, nlines, sizeof(double));
	}

	pthread_barrier_init(&barrier, NULL, nclients);
	for (long i = 0; i < nclients; i++)
		if (pthread_create(&threads[i], NULL, run_client, i == 0 ? threads : NULL) != 0)
			die("could not start a thread");
	for (long i = 0; i < nclients; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < nsides; i++)
		print_summary(&sides[i]);
	return 0;
}
