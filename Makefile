# Builds offload. Each part with rules of its own has a build.mk beside its source.
BUILD ?= build
CFLAGS ?= -O2 -g
LUA ?= lua5.4
LUA_CFLAGS ?= $(shell pkg-config --cflags lua5.4)
LUA_LIBS ?= $(shell pkg-config --libs lua5.4)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2
COMPILE = $(CC) -std=c11 -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden $(WARNINGS) \
  -Iinclude -Isrc -I$(BUILD)/generated $(CPPFLAGS) $(CFLAGS)

SOURCES := $(wildcard src/core/*.c src/core/*/*.c src/plugins/*.c src/plugins/*/*.c src/binding/*.c)
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
LIBS := -pthread -ldl -lm

# A build.mk adds to these: what `make` builds, and what the specs and benchmarks need.
PRODUCTS := $(BUILD)/offload/core.so
TEST_PRODUCTS :=
BENCH_PRODUCTS :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
include $(wildcard src/*/build.mk src/*/*/build.mk spec/*/build.mk spec/*/*/build.mk)

.PHONY: all test-products bench-products clean
all: $(PRODUCTS)
test-products: all $(TEST_PRODUCTS)
bench-products: all $(BENCH_PRODUCTS)

$(BUILD)/src/binding/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# nodelete: drivers and workers outlive any one Lua state.
$(BUILD)/offload/core.so: $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete $^ $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
