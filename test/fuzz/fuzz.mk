# `make fuzz-smoke` runs each fuzz target briefly from a fixed seed, under ASan and UBSan.
# `make fuzz` runs each for FUZZ_SECONDS and keeps what it learns; `make fuzz FUZZ=vector` runs one.

FUZZ ?=
FUZZ_SECONDS ?= 600
FUZZ_CC ?= $(shell command -v ccache) clang

fuzz_dir = build/fuzz$(MAJORVERSION)
fuzz_sanitize = -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all
fuzz_compile = $(FUZZ_CC) $(CPPFLAGS) $(filter -idirafter ../%,$(CC)) -gline-tables-only -O1 -fPIC -fwrapv \
	-fno-strict-aliasing -Wno-ignored-attributes $(fuzz_sanitize) -fsanitize=fuzzer-no-link -c -o $@ $<
fuzz_objects = $(patsubst %,$(fuzz_dir)/%.o,$(basename $(1)))

fuzz_decoders = $(wildcard $(patsubst %,storage/%*.c,cell fileformat leveldb rowkey vector)) storage/record.c

# The brief run instruments only what parses bytes or text; the long one, everything.
fuzz_parsers = $(wildcard $(patsubst %,fdw/%*.c,codec definition from_hbase index_def layout options splits) \
	$(patsubst %,storage/%*.c,filecursor filetable hlog manifest))
fuzz_instrumented = $(if $(filter fuzz,$(MAKECMDGOALS)),$(C_SOURCES),$(fuzz_decoders) $(fuzz_parsers))

$(fuzz_dir)/%.o: %.c
	@mkdir -p $(@D)
	$(fuzz_compile)

$(fuzz_dir)/decoders: $(call fuzz_objects,test/fuzz/decoders.c test/fuzz/fuzz.c $(fuzz_decoders)) $(CXX_SOURCES:.cpp=.o)
	clang $(fuzz_sanitize) -fsanitize=fuzzer -o $@ $^ -L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport $(SHLIB_LINK)

# Always linked again, since its parts depend on the goal. The server preloads the sanitizers' library.
.PHONY: $(fuzz_dir)/server.so
$(fuzz_dir)/server.so: $(call fuzz_objects,test/fuzz/server.c test/fuzz/fuzz.c $(fuzz_instrumented)) \
		$(filter-out $(fuzz_instrumented:.c=.o),$(OBJS))
	clang -shared -Wl,-Bsymbolic -o $@ $^ \
		"$$(clang -print-file-name=libclang_rt.fuzzer_no_main-$$(uname -m).a)" $(SHLIB_LINK) -lm

# Starts ASan before any other library: if a constructor's newlocale() does, the server deadlocks.
$(fuzz_dir)/first.so:
	@mkdir -p $(@D)
	clang -shared -fsanitize=address -Wl,-z,initfirst -o $@ -x c /dev/null

.PHONY: fuzz fuzz-smoke
fuzz fuzz-smoke: $(fuzz_dir)/decoders $(fuzz_dir)/server.so $(fuzz_dir)/first.so $(DATA_built)
	PG_CONFIG=$(PG_CONFIG) test/fuzz/run.sh $(fuzz_dir) $(DATA_built) $(if $(filter fuzz,$@),$(FUZZ_SECONDS),0) $(FUZZ)

-include $(wildcard $(fuzz_dir)/*/*.d $(fuzz_dir)/*/*/*.d)
