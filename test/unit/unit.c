/*
 * unit.c
 *		What the tests that need no server share.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "test/unit/unit.h"

static pg_prng_state generator;
static jmp_buf on_failure;
static int tests;
static int failures;

static int
setting(const char *name)
{
	const char *value = getenv(name);

	return value != NULL ? (int) strtol(value, NULL, 10) : 1;
}

void
unit_run(const char *name, void (*test)(void))
{
	pg_prng_seed(&generator, setting("UNIT_SEED"));
	tests++;
	if (setjmp(on_failure) == 0)
	{
		test();
		printf("ok %d - %s\n", tests, name);
	}
	else
		printf("not ok %d - %s\n", tests, name);
	(void) fflush(stdout);
}

int
unit_finish(void)
{
	printf("1..%d\n", tests);
	return failures > 0;
}

void
unit_fail(const char *file, int line, const char *what)
{
	printf("# %s:%d: failed with UNIT_SEED=%d: %s\n", file, line, setting("UNIT_SEED"), what);
	failures++;
	longjmp(on_failure, 1);
}

void
unit_check_hex(const char *file, int line, Bytes bytes, const char *hex)
{
	StringInfoData found;
	StringInfoData wanted;

	initStringInfo(&found);
	initStringInfo(&wanted);
	for (size_t i = 0; i < bytes.len; i++)
		appendStringInfo(&found, "%02x", (uint8) bytes.data[i]);
	for (; *hex != '\0'; hex++)
		if (*hex != ' ')
			appendStringInfoChar(&wanted, *hex);
	if (strcmp(found.data, wanted.data) != 0)
		unit_fail(file, line, psprintf("the bytes are %s, not %s", found.data, wanted.data));
}

uint64
unit_random(void)
{
	return pg_prng_uint64(&generator);
}

int
unit_below(int n)
{
	return (int) pg_prng_uint64_range(&generator, 0, n - 1);
}

int
unit_rounds(int usual)
{
	return usual * setting("UNIT_SCALE");
}
