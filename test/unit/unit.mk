# `make unit` runs the tests that need no server, under ASan and UBSan.
# Each test/unit/NAME_test.c is a program of its own; `make unit UNIT=NAME` runs one.

UNIT ?= $(patsubst test/unit/%_test.c,%,$(sort $(wildcard test/unit/*_test.c)))
UNIT_SOURCES = test/unit/unit.c $(wildcard $(patsubst %,storage/%*.c,cell history record rowkey vector))
UNIT_SANITIZE ?= -fsanitize=address,undefined -fno-sanitize-recover=all

unit_dir = build/unit$(MAJORVERSION)
unit_programs = $(UNIT:%=$(unit_dir)/%_test)

$(unit_dir)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -O1 $(UNIT_SANITIZE) -c -o $@ $<

# An archive, so that a test links only the files that it calls.
$(unit_dir)/unit.a: $(UNIT_SOURCES:%.c=$(unit_dir)/%.o)
	rm -f $@
	$(AR) rcs $@ $^

$(unit_dir)/%_test: $(unit_dir)/test/unit/%_test.o $(unit_dir)/unit.a
	$(CC) $(UNIT_SANITIZE) -o $@ $^ -L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport -lm

# Code written for memory contexts frees little, so leaks are no failure.
.PHONY: unit
unit: $(unit_programs)
	@status=0; for program in $^; do ASAN_OPTIONS=detect_leaks=0 $$program || status=1; done; exit $$status

.PRECIOUS: $(unit_dir)/%.o
-include $(wildcard $(unit_dir)/*/*.d $(unit_dir)/*/*/*.d)
