# The commands that people type. Each installs packages first and then starts make again, since
# what gets built depends on what is installed.
DEPS ?= yes
JOBS ?= $(shell nproc)
PACKAGES = $(if $(filter yes,$(DEPS)),.make/packages,:)
BUILD_OPTIONS = --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Builds with other settings, in folders of their own under $(BUILD).
OTHER_BUILDS := address thread fuzz rock

.PHONY: deps run test bench
deps:
	@.make/packages run test

run:
	@$(PACKAGES) run
	@echo "Building in $(BUILD)/"
	@$(MAKE) $(BUILD_OPTIONS) all
	$(BUILD)/bin/offload examples/solve.lua $(ARGS)

test:
	@$(PACKAGES) run test
	@echo "Building in $(BUILD)/"
	@$(MAKE) $(BUILD_OPTIONS) test-products
	OFFLOAD_BUILD=$(BUILD) spec/support/run $(SPECS)

# The cache is another, as it may hold programs that were built with the toolkit.
.PHONY: test-no-toolkit
test-no-toolkit:
	@$(PACKAGES) run test
	@$(MAKE) $(BUILD_OPTIONS) test-products
	OFFLOAD_BUILD=$(BUILD) OFFLOAD_DEVICE=cuda CUDA_HOME=none \
	  OFFLOAD_CACHE_DIR=$(abspath $(BUILD))/cache-no-toolkit spec/support/run $(SPECS)

BENCHMARKS ?= $(wildcard spec/bench/*.lua)
bench:
	@$(MAKE) $(BUILD_OPTIONS) bench-products
	@OFFLOAD_BUILD=$(BUILD) spec/bench/run $(BENCHMARKS)

.PHONY: sanitize sanitize-address sanitize-thread sanitize-cuda c-specs
sanitize: sanitize-address sanitize-thread

# The interpreter is not instrumented, so the runtime has to be loaded ahead of it. Leaks are
# left to the suite's own count of live objects: drivers and LLVM keep memory until exit.
# Intel's GPU driver is told to avoid RTLD_DEEPBIND, which the runtime refuses.
sanitize-address:
	@$(PACKAGES) run test
	@$(MAKE) $(BUILD_OPTIONS) test-products BUILD=$(BUILD)/address \
	  CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'
	OFFLOAD_BUILD=$(BUILD)/address OFFLOAD_SANITIZER=address NEOReadDebugKeys=1 DisableDeepBind=1 \
	  OFFLOAD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0:use_sigaltstack=0 \
	  UBSAN_OPTIONS=print_stacktrace=1 spec/support/run $(SPECS)

# Only the host device: other drivers are not instrumented, so their locks are invisible. A shell crashes when
# this runtime is preloaded, so the spec is given here the settings that it would otherwise start itself with.
sanitize-thread:
	@$(PACKAGES) run test
	@OFFLOAD_DEVICE=host OFFLOAD_SANITIZER=thread TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	  $(MAKE) $(BUILD_OPTIONS) c-specs BUILD=$(BUILD)/thread CFLAGS='-O1 -g -fsanitize=thread'
	@OFFLOAD_DEVICE=host OFFLOAD_SANITIZER=thread TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	  OFFLOAD_BUILD=$(BUILD)/thread OFFLOAD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" \
	  OFFLOAD_SPEC_WRAPPER="$$(setarch -R true 2>/dev/null && echo setarch -R)" \
	  OFFLOAD_THREADS=3 OFFLOAD_HOST_CACHE=8192 spec/support/run spec/core/graph/fusion_property_spec.lua

# One file at a time: see "Faults" in docs/internals/cuda.md. The plugin counts a kernel's parameters by asking
# until the driver refuses, and the kernel `wild` goes astray on purpose.
CUDA_SANITIZER := compute-sanitizer --error-exitcode 9 --report-api-errors no \
  --target-processes application-only \
  --require-cuda-init no --kernel-name-exclude kns=wild
sanitize-cuda:
	@$(PACKAGES) run test
	@$(MAKE) $(BUILD_OPTIONS) test-products
	OFFLOAD_BUILD=$(BUILD) OFFLOAD_DEVICE=cuda OFFLOAD_JOBS=1 OFFLOAD_SANITIZER=cuda OFFLOAD_POOL=0 \
	  OFFLOAD_SPEC_WRAPPER='$(CUDA_SANITIZER)' spec/support/run $(SPECS)

# setarch: ThreadSanitizer cannot place its shadow under some kernels' address randomisation.
c-specs: all $(C_SPECS)
	@test -n "$(C_SPECS)"
	@for program in $(C_SPECS); do \
	  echo "$$program"; \
	  OFFLOAD_CC=$(abspath $(BUILD))/bin/offload-cc \
	    $$(setarch -R true 2>/dev/null && echo setarch -R) $$program || exit 1; \
	done

# Each spec/c/fuzz/NAME.c defines LLVMFuzzerTestOneInput; spec/c/fuzz/NAME/ may hold seeds.
FUZZ_CC ?= clang-16
FUZZ_SECONDS ?= 30
FUZZ_OPTIONS ?=
FUZZERS ?= $(basename $(notdir $(wildcard spec/c/fuzz/*.c)))

.PHONY: fuzz run-fuzzers
fuzz:
	@$(PACKAGES) run fuzz
	@$(MAKE) $(BUILD_OPTIONS) run-fuzzers BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
	  CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'

$(BUILD)/fuzzers/%: $(BUILD)/spec/c/fuzz/%.o $(BUILD)/liblua-offload.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $^ $(LUA_LIBS) $(LIBS) -o $@

run-fuzzers: $(FUZZERS:%=$(BUILD)/fuzzers/%)
	@test -n "$(FUZZERS)"
	@for name in $(FUZZERS); do \
	  echo "Fuzzing $$name for $(FUZZ_SECONDS) s"; \
	  mkdir -p $(BUILD)/corpus/$$name; \
	  $(BUILD)/fuzzers/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 $(FUZZ_OPTIONS) \
	    -print_final_stats=1 -artifact_prefix=$(BUILD)/$$name- $(BUILD)/corpus/$$name \
	    $$(ls -d spec/c/fuzz/$$name/ 2>/dev/null) 2>$(BUILD)/$$name.log || \
	    { tail -n 80 $(BUILD)/$$name.log; exit 1; }; \
	  sed -n 's/^stat::number_of_executed_units: *\(.*\)/  \1 inputs, no fault/p' $(BUILD)/$$name.log; \
	done
