/*
 * unit.h
 *		What the tests that need no server share.
 *
 * A test program's main() calls RUN() for each test and returns unit_finish().
 * The output is TAP.  UNIT_SEED in the environment picks other random numbers,
 * and UNIT_SCALE multiplies the rounds of the property tests.
 */
#ifndef WIDECOL_UNIT_H
#define WIDECOL_UNIT_H

#include "storage/bytes.h"

#define RUN(test) unit_run(#test, test)

/* A failed check ends its test. */
#define CHECK(condition) ((condition) ? (void) 0 : unit_fail(__FILE__, __LINE__, #condition))

/* Pins stored bytes; spaces in "hex" are for the reader. */
#define CHECK_HEX(bytes, hex) unit_check_hex(__FILE__, __LINE__, bytes, hex)

extern void unit_run(const char *name, void (*test)(void));
extern int unit_finish(void);
extern void unit_fail(const char *file, int line, const char *what) __attribute__((noreturn));
extern void unit_check_hex(const char *file, int line, Bytes bytes, const char *hex);

/* Each test starts from the same seed. */
extern uint64 unit_random(void);

/* From 0 to n - 1. */
extern int unit_below(int n);

/* "usual" times UNIT_SCALE. */
extern int unit_rounds(int usual);

#endif
