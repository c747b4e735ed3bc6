# make, make install and make installcheck work as for any PGXS extension.
# PG_CONFIG=/path/to/pg_config picks the server; WERROR=1 makes warnings errors; OPTIMIZE=-O0 helps a debugger.

EXTENSION = widecol_fdw
MODULE_big = widecol_fdw
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)

C_SOURCES := $(sort $(wildcard fdw/*.c storage/*.c))
CXX_SOURCES := $(sort $(wildcard storage/*.cpp))
OBJS = $(C_SOURCES:.c=.o) $(CXX_SOURCES:.cpp=.o)

SQL_PARTS := $(sort $(wildcard extension/*.sql))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

# Each suite's first test creates the server that the others use.
tests_in = $(1) $(filter-out $(1),$(sort $(basename $(notdir $(wildcard $(2))))))
REGRESS = $(call tests_in,create_server,sql/*.sql)
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
ISOLATION = $(call tests_in,create_server_for_specs,specs/*.spec)
ISOLATION_OPTS = $(REGRESS_OPTS)
TAP_TESTS = 1

PG_CPPFLAGS = -MMD -MP
OPTIMIZE ?= -O2
COMMON_FLAGS = $(OPTIMIZE) -ftree-vectorize -fvisibility=hidden $(if $(WERROR),-Werror)
PG_CFLAGS = $(COMMON_FLAGS) -Wno-declaration-after-statement
PG_CXXFLAGS = $(COMMON_FLAGS) -std=c++17
SHLIB_LINK = -lleveldb -lsnappy -lstdc++
EXTRA_CLEAN = $(OBJS:.o=.d)

# The JIT has nothing to inline from a foreign data wrapper, and its bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

PG_PROVE_FLAGS += -I t/lib

ifeq ($(MAJORVERSION),15)
$(C_SOURCES:.c=.o): override CPPFLAGS += -include fdw/pg15_exports.h
endif

# The directory is a prerequisite so that removing a part rebuilds the script.
$(DATA_built): $(SQL_PARTS) $(wildcard extension)
	cat $(SQL_PARTS) </dev/null >$@

$(OBJS): Makefile
-include $(OBJS:.o=.d)

include $(wildcard test/*/*.mk)

.PHONY: test test-all-versions lint bench deb pgxn
test lint:
	scripts/$@

deb pgxn:
	scripts/package $@

bench:
	scripts/bench $(BENCH)

test-all-versions:
	scripts/test
	scripts/test-versions 16,17,18

print-%:
	@echo '$($*)'
