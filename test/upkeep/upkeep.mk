# The tests of maintenance at full size. CRASH_ROUNDS and SEED vary the first.
CRASH_ROUNDS ?= 200

.PHONY: test-crash test-limits
test-crash:
	WIDECOL_CRASH_ROUNDS=$(CRASH_ROUNDS) WIDECOL_SEED=$(SEED) scripts/dev tap t/053_crash.pl

test-limits:
	WIDECOL_LONG_TESTS=1 scripts/dev tap t/054_limits.pl
