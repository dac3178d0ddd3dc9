# The Level Zero test driver. It runs kernels as the host back end does, so it needs offload-cc.
DRIVER_SOURCES := $(wildcard spec/support/level_zero/*.c)

ifneq ($(and $(filter yes,$(LEVEL_ZERO)),$(LLVM_CONFIG)),)
DRIVER_BORROWS := $(addprefix src/plugins/host/,loader.c processor.c program.c step.c) \
  $(addprefix src/base/,buffer.c error.c file.c process.c system.c threads.c) \
  src/core/program/channel_format.c src/language/checks.c src/language/implicit.c \
  src/language/interface.c
DRIVER_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(DRIVER_SOURCES) $(DRIVER_BORROWS))
TEST_PRODUCTS += $(BUILD)/level_zero/libze_test_driver.so

# Symbolic: its copy of offload_fail must not be taken for the library's. A new compiler
# makes all of the cache stale.
$(BUILD)/level_zero/libze_test_driver.so: $(DRIVER_OBJECTS) $(BUILD)/bin/offload-cc
	@rm -rf $(@D)/cache; mkdir -p $(@D)
	$(LINK_SHARED) -Wl,-Bsymbolic $(DRIVER_OBJECTS) -pthread -ldl -lm -o $@

TEST_PRODUCTS += $(BUILD)/level_zero/misuse
$(BUILD)/level_zero/misuse: $(BUILD)/spec/support/level_zero/programs/misuse.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lze_loader -pthread -o $@

TEST_PRODUCTS += $(BUILD)/level_zero/census
$(BUILD)/spec/support/level_zero/programs/census.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/level_zero/census: $(BUILD)/spec/support/level_zero/programs/census.o $$(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=offload_load_library $^ $(LUA_LIBS) $(LIBS) -o $@
else
LINT_ABSENT += $(DRIVER_SOURCES) $(wildcard spec/support/level_zero/programs/*.c)
endif

# Against Intel's own driver, in its mode for no hardware. INTEL_ROOT is the folder into which its
# packages were unpacked. Here a missing driver is a failure, where the whole suite would skip.
INTEL_ROOT ?= /
.PHONY: test-intel
test-intel: test-products
	OFFLOAD_BUILD=$(BUILD) OFFLOAD_INTEL_ROOT=$(call quote,$(abspath $(INTEL_ROOT))) \
	  spec/support/run spec/plugins/level_zero_intel_spec.lua
