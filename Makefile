# Builds offload; docs/installing.md and docs/internals/testing.md describe the targets.
# Each part with rules of its own has a build.mk beside its source.
VERSION := $(shell sed -n 's/^.define OFFLOAD_VERSION "\(.*\)"/\1/p' include/offload.h)
BUILD ?= build
CFLAGS ?= -O2 -g

# The Lua to build for is the version of the interpreter LUA, 5.4 or 5.5.
ifndef LUA
LUA := $(firstword $(foreach name,lua5.4 lua5.5 lua,$(if $(shell command -v $(name)),$(name))) lua5.4)
endif
LUA_VERSION := $(if $(filter 5.5,$(shell $(LUA) -e 'print(_VERSION)' 2>/dev/null)),5.5,5.4)

# Its headers come from LUA_INCDIR if that is given, else from pkg-config under one of its usual names.
LUA_PACKAGE := $(shell for name in lua$(LUA_VERSION) lua-$(LUA_VERSION) lua$(subst .,,$(LUA_VERSION)) lua; do \
  pkg-config --modversion $$name 2>/dev/null | grep -q '^$(LUA_VERSION)' && echo $$name && break; done)
lua_package = $(if $(LUA_PACKAGE),$(shell pkg-config $1 $(LUA_PACKAGE)))
ifndef LUA_CFLAGS
LUA_CFLAGS := $(if $(LUA_INCDIR),-I$(LUA_INCDIR),$(call lua_package,--cflags))
endif
ifndef LUA_LIBS
LUA_LIBS := $(or $(if $(LUA_INCDIR),$(wildcard $(LUA_INCDIR)/../lib/liblua.a)),$(call lua_package,--libs))
endif

DIALECT := -std=c11 -D_GNU_SOURCE -pthread
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2
INCLUDES := -Iinclude -Isrc -I$(BUILD)/generated
COMPILE = $(CC) $(DIALECT) -fPIC -fvisibility=hidden $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS)

SOURCES := $(wildcard src/base/*.c src/language/*.c src/language/*/*.c src/core/*.c src/core/*/*.c \
  src/plugins/*.c src/plugins/*/*.c src/binding/*.c)
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
LIBS := -pthread -ldl -lm

# A build.mk adds to these.
PRODUCTS := $(BUILD)/offload/core.so
TEST_PRODUCTS :=
BENCH_PRODUCTS :=
# Test programs that take no arguments and succeed by exiting with 0.
C_SPECS :=
# Made files that sources include.
GENERATED :=
# What clang-tidy needs to find headers, and the sources whose headers are not installed.
LINT_CFLAGS :=
LINT_ABSENT :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.SECONDEXPANSION:
PARTS := $(wildcard src/*/build.mk src/*/*/build.mk spec/*/build.mk spec/*/*/build.mk \
  examples/*/build.mk)
# These goals start make again once the tools that the parts look for are installed.
ifneq ($(filter-out deps run test test-on-% fuzz sanitize%,$(or $(MAKECMDGOALS),all)),)
include $(PARTS)
endif

.PHONY: all test-products bench-products clean FORCE
all: $(PRODUCTS)
test-products: all $(TEST_PRODUCTS) $(C_SPECS)
bench-products: all $(BENCH_PRODUCTS)

# $(call remember,TEXT) is the recipe of a file that changes only when TEXT does.
quote = '$(subst ','\'',$1)'
remember = @mkdir -p $(@D); printf '%s\n' $(call quote,$1) | cmp -s - $@ || printf '%s\n' $(call quote,$1) >$@

SETTINGS := $(COMPILE) $(LDFLAGS) $(LUA_CFLAGS) $(LUA_LIBS) $(LIBS)
$(BUILD)/settings: FORCE
	$(call remember,$(SETTINGS))
$(BUILD)/objects: FORCE
	$(call remember,$(OBJECTS))

$(BUILD)/src/binding/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/spec/c/fuzz/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/%.o: %.c $(BUILD)/settings Makefile $(PARTS) | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# nodelete: drivers and workers outlive any one Lua state.
LINK_SHARED = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete
$(BUILD)/offload/core.so: $(OBJECTS) $(BUILD)/objects
	@mkdir -p $(@D)
	$(LINK_SHARED) $(OBJECTS) $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

include $(wildcard .make/*.mk)
-include $(shell find $(BUILD) -name '*.d' $(OTHER_BUILDS:%=-not -path '$(BUILD)/%/*') 2>/dev/null)
