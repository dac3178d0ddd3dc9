# offload-cc. A part in a folder below may add to COMPILER_OBJECTS and COMPILER_LIBS.
# `make LLVM_CONFIG=` builds without it.
ifeq ($(origin LLVM_CONFIG),undefined)
LLVM_CONFIG := $(shell for suffix in -16 -15 -17 -18 -19 -20 -21 ''; do \
  version=$$(llvm-config$$suffix --version 2>/dev/null) && [ "$${version%%.*}" -ge 15 ] && \
  [ -f "$$(llvm-config$$suffix --includedir)/llvm-c/Core.h" ] && \
  echo llvm-config$$suffix && break; done)
endif

ifneq ($(LLVM_CONFIG),)
LLVM_VERSION := $(firstword $(subst ., ,$(shell $(LLVM_CONFIG) --version)))
LLVM_BINDIR := $(shell $(LLVM_CONFIG) --bindir)
LLVM_INCLUDEDIR := $(shell $(LLVM_CONFIG) --includedir)
LLVM_CFLAGS := -isystem $(LLVM_INCLUDEDIR) -DOFFLOAD_LLVM_BINDIR='"$(LLVM_BINDIR)"'
LLVM_LIBS = $(shell $(LLVM_CONFIG) --ldflags --libs --system-libs) \
  -Wl,-rpath,$(shell $(LLVM_CONFIG) --libdir)

COMPILER_SOURCES := $(wildcard src/compiler/*.c src/compiler/*/*.c) \
  $(addprefix src/base/,error.c buffer.c file.c process.c table.c) \
  $(addprefix src/language/,checks.c implicit.c interface.c interval.c prelude/rewrite.c summary.c text.c)
COMPILER_OBJECTS += $(COMPILER_SOURCES:%.c=$(BUILD)/%.o)
PRODUCTS += $(BUILD)/bin/offload-cc

# With clang's library and its headers, offload-cc need not start clang for each build.
CLANG_LIBRARY := $(firstword $(wildcard $(shell $(LLVM_CONFIG) --libdir)/libclang-cpp.so*))
ifneq ($(and $(CLANG_LIBRARY),$(wildcard $(LLVM_INCLUDEDIR)/clang/CodeGen/CodeGenAction.h)),)
LLVM_CFLAGS += -DOFFLOAD_CLANG_RESOURCES='"$(shell $(LLVM_BINDIR)/clang -print-resource-dir)"'
COMPILER_OBJECTS += $(BUILD)/src/compiler/clang.o
COMPILER_LIBS += $(CLANG_LIBRARY) -lstdc++
endif
LINT_CFLAGS += $(LLVM_CFLAGS)

$(BUILD)/src/compiler/%.o: CPPFLAGS += $(LLVM_CFLAGS)

# All that is made with one LLVM is made again for another.
$(BUILD)/llvm: FORCE
	$(call remember,$(LLVM_CONFIG) $(LLVM_VERSION) $(LLVM_CFLAGS))
$(filter $(BUILD)/src/compiler/%,$(COMPILER_OBJECTS)): $(BUILD)/llvm
$(BUILD)/src/compiler/builtins/host.bc $(BUILD)/src/compiler/builtins/cuda.bc: $(BUILD)/llvm

# It takes no CFLAGS: it is a few calls into a library that no sanitizer has seen.
$(BUILD)/src/compiler/clang.o: src/compiler/clang.cpp src/compiler/clang.h
	@mkdir -p $(@D)
	$(CC) -std=c++17 -O1 -fPIC -fno-rtti -fno-exceptions -Wall -Isrc $(CPPFLAGS) -c $< -o $@

# The parts' rules are read after these.
.SECONDEXPANSION:
$(BUILD)/bin/offload-cc: $$(COMPILER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPILER_LIBS) $(LLVM_LIBS) -pthread -ldl -lm -o $@
else
LINT_ABSENT += $(wildcard src/compiler/*.c src/compiler/*/*.c)
PRODUCTS += explain-missing-llvm
.PHONY: explain-missing-llvm
explain-missing-llvm:
	@rm -f $(BUILD)/bin/offload-cc
	@echo 'No LLVM 15 or later was found, so offload-cc is not built. OpenCL devices and bundles'
	@echo 'will work; host, CUDA and Level Zero devices will not compile OpenCL C.'
	@echo 'On Debian or Ubuntu, `make deps` installs it.'
endif
