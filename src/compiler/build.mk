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
LLVM_CFLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir) \
  -DOFFLOAD_LLVM_BINDIR='"$(LLVM_BINDIR)"'
LLVM_LIBS = $(shell $(LLVM_CONFIG) --ldflags --libs --system-libs) \
  -Wl,-rpath,$(shell $(LLVM_CONFIG) --libdir)

COMPILER_SOURCES := $(wildcard src/compiler/*.c src/compiler/*/*.c) \
  $(addprefix src/base/,error.c buffer.c file.c process.c table.c) \
  $(addprefix src/language/,interface.c text.c)
COMPILER_OBJECTS += $(COMPILER_SOURCES:%.c=$(BUILD)/%.o)
PRODUCTS += $(BUILD)/bin/offload-cc
LINT_CFLAGS += $(LLVM_CFLAGS)

$(BUILD)/src/compiler/%.o: CPPFLAGS += $(LLVM_CFLAGS)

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
	@echo 'No LLVM 15 or later was found, so offload-cc is not built. OpenCL devices and bundles'
	@echo 'will work; host, CUDA and Level Zero devices will not compile OpenCL C.'
	@echo 'On Debian or Ubuntu, `make deps` installs it.'
endif
