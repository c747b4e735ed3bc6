/*
 * Runs one statement once for each line of standard input, whose tab-separated fields are its parameters (\N is
 * NULL), and prints timings and a digest of the answers. pgbench cannot read parameters from a file, and a client in
 * Python would add more time than a get takes.
 *
 * Usage: driver prepared|unprepared CLIENTS WARMUP STATEMENT
 * The first WARMUP lines are run but not timed.
 */
#include <libpq-fe.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_PARAMETERS 32
#define MAX_CLIENTS 256

typedef struct Call
{
	char *line;
	double started;
	double seconds;
} Call;

static const char *statement;
static bool prepared;
static bool ordered;
static Call *calls;
static long ncalls;
static atomic_long next_call;
static atomic_ulong digest;
static atomic_ulong rows_returned;
static pthread_barrier_t all_connected;

static _Noreturn void
die(const char *message)
{
	fprintf(stderr, "%s\n%s\n", statement, message);
	exit(1);
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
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
add_to_digest(long call, PGresult *result)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		uint64_t hash = ((uint64_t) call << 32) + (ordered ? row : 0) + 0xcbf29ce484222325;

		for (int field = 0; field < PQnfields(result); field++)
			hash = hash_text(hash, PQgetisnull(result, row, field) ? "\\N" : PQgetvalue(result, row, field));
		digest += hash;
	}
	rows_returned += strtoul(PQcmdTuples(result), NULL, 10);
}

static PGresult *
checked(PGconn *connection, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
		die(PQerrorMessage(connection));
	return result;
}

static void
run_call(PGconn *connection, long number)
{
	Call *call = &calls[number];
	const char *values[MAX_PARAMETERS];
	int nvalues = 0;
	PGresult *result;

	for (char *rest = *call->line ? call->line : NULL; rest && nvalues < MAX_PARAMETERS;)
	{
		const char *value = strsep(&rest, "\t");

		values[nvalues++] = strcmp(value, "\\N") == 0 ? NULL : value;
	}
	call->started = now();
	if (prepared)
		result = PQexecPrepared(connection, "s", nvalues, values, NULL, NULL, 0);
	else
		result = PQexecParams(connection, statement, nvalues, NULL, values, NULL, NULL, 0);
	call->seconds = now() - call->started;
	add_to_digest(number, checked(connection, result));
	PQclear(result);
}

static void *
run_client(void *unused)
{
	PGconn *connection = PQconnectdb("");

	if (PQstatus(connection) != CONNECTION_OK)
		die(PQerrorMessage(connection));
	if (prepared)
		PQclear(checked(connection, PQprepare(connection, "s", statement, 0, NULL)));
	pthread_barrier_wait(&all_connected);
	for (long number = next_call++; number < ncalls; number = next_call++)
		run_call(connection, number);
	PQfinish(connection);
	return unused;
}

static void
read_calls(void)
{
	char *line = NULL;
	size_t size = 0;
	long capacity = 0;

	while (getline(&line, &size, stdin) > 0)
	{
		if (ncalls == capacity)
		{
			capacity = capacity * 2 + 1024;
			calls = reallocarray(calls, capacity, sizeof(Call));
			if (!calls)
				die("out of memory");
		}
		calls[ncalls++].line = strndup(line, strcspn(line, "\n"));
	}
	free(line);
}

static int
by_duration(const void *a, const void *b)
{
	double difference = ((const Call *) a)->seconds - ((const Call *) b)->seconds;

	return (difference > 0) - (difference < 0);
}

/* The mean is elapsed time over calls when there are several clients, that is, the inverse of throughput. */
static void
print_summary(Call *timed, long count, long clients)
{
	double total = 0;
	double end = 0;

	for (long i = 0; i < count; i++)
	{
		total += timed[i].seconds;
		if (timed[i].started + timed[i].seconds > end)
			end = timed[i].started + timed[i].seconds;
	}
	if (clients > 1)
		total = end - timed[0].started;
	qsort(timed, count, sizeof(Call), by_duration);
	printf("{\"mean\": %.9f, \"median\": %.9f, \"rows\": %lu, \"digest\": %lu}\n", total / (double) count,
		   timed[count / 2].seconds, (unsigned long) rows_returned, (unsigned long) digest);
}

int
main(int argc, char **argv)
{
	pthread_t threads[MAX_CLIENTS];

	statement = "usage: driver prepared|unprepared CLIENTS WARMUP STATEMENT";
	if (argc != 5)
		die("wrong number of arguments");
	long clients = strtol(argv[2], NULL, 10);
	long warmup = strtol(argv[3], NULL, 10);

	read_calls();
	if (clients < 1 || clients > MAX_CLIENTS || warmup < 0 || warmup >= ncalls)
		die("CLIENTS or WARMUP is out of range");
	statement = argv[4];
	prepared = strcmp(argv[1], "prepared") == 0;
	ordered = strstr(statement, "ORDER BY") != NULL;

	pthread_barrier_init(&all_connected, NULL, clients);
	for (long i = 0; i < clients; i++)
		if (pthread_create(&threads[i], NULL, run_client, NULL) != 0)
			die("could not start a thread");
	for (long i = 0; i < clients; i++)
		pthread_join(threads[i], NULL);
	print_summary(calls + warmup, ncalls - warmup, clients);
	return 0;
}
