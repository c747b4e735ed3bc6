/*
 * fuzz.c
 *		What the two fuzzers share.
 */
#include "postgres.h"

#include "test/fuzz/fuzz.h"

void
fuzz_fail(const char *what)
{
	(void) fprintf(stderr, "failed: %s\n", what);
	abort();
}

const FuzzTarget *
fuzz_prepare(const FuzzTarget *targets)
{
	const char *name = getenv("FUZZ_TARGET");

	while (targets->name != NULL && (name == NULL || strcmp(targets->name, name) != 0))
		targets++;
	if (targets->name == NULL)
		fuzz_fail("FUZZ_TARGET names no target");
	targets->add_seeds();
	return targets;
}

void
fuzz_add_seed(Bytes seed)
{
	static int count;
	const char *corpus = getenv("FUZZ_CORPUS");
	char path[MAXPGPATH];
	FILE *file;

	if (corpus == NULL)
		return;
	(void) snprintf(path, sizeof(path), "%s/seed-%d", corpus, ++count);
	file = fopen(path, PG_BINARY_W);
	FUZZ_CHECK(file != NULL && fwrite(seed.data, 1, seed.len, file) == seed.len && fclose(file) == 0);
}

void
fuzz_touch(Bytes bytes)
{
	static volatile char sink;

	for (size_t i = 0; i < bytes.len; i++)
		sink = (char) (sink ^ bytes.data[i]);
}
