/*
 * fuzz.h
 *		What the two fuzzers share.
 *
 * A fuzzer has several targets; FUZZ_TARGET in the environment picks one.  Its
 * first inputs come from our own encoders, so none is stored in the repository.
 */
#ifndef WIDECOL_FUZZ_H
#define WIDECOL_FUZZ_H

#include "storage/bytes.h"

typedef struct FuzzTarget
{
	const char *name;
	void (*add_seeds)(void); /* calls fuzz_add_seed() */
	void (*run)(Bytes input);
} FuzzTarget;

/* Stops the fuzzer, which then saves the input. */
#define FUZZ_CHECK(condition) ((condition) ? (void) 0 : fuzz_fail(#condition))

extern void fuzz_fail(const char *what) __attribute__((noreturn));

/* Writes the target's seeds to the directory FUZZ_CORPUS, and returns it.  The list ends with a NULL name. */
extern const FuzzTarget *fuzz_prepare(const FuzzTarget *targets);

extern void fuzz_add_seed(Bytes seed);

/* Reads every byte, so that ASan sees whether they exist. */
extern void fuzz_touch(Bytes bytes);

static inline Bytes
fuzz_rest(ByteReader *in)
{
	return get_raw(in, reader_left(in));
}

#endif
