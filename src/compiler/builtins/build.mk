# The built-in library is compiled to bitcode for each target, and embedded in offload-cc.
LIBRARY_FOLDER := $(BUILD)/src/compiler/builtins
LIBRARY_CFLAGS := -DOFFLOAD_LIBRARY_FOLDER=\"$(LIBRARY_FOLDER)\"
LINT_CFLAGS += $(LIBRARY_CFLAGS)
LIBRARY_SOURCES := $(wildcard src/compiler/builtins/library/*.cl src/compiler/builtins/library/*/*.cl) \
  src/language/channel_layout.h

LIBRARY_BITCODE := $(addprefix $(LIBRARY_FOLDER)/,host.bc cuda.bc cuda_libdevice.bc)
$(LIBRARY_FOLDER)/host.bc: LIBRARY_TARGET := -DHOST
$(LIBRARY_FOLDER)/cuda.bc: LIBRARY_TARGET := -DCUDA
$(LIBRARY_FOLDER)/cuda_libdevice.bc: LIBRARY_TARGET := -DCUDA -DLIBDEVICE

# The conversion warnings catch a call that reaches another type's overload.
$(LIBRARY_BITCODE): $(LIBRARY_SOURCES)
	@mkdir -p $(@D)
	$(LLVM_BINDIR)/clang --target=spir64 -cl-std=CL3.0 -cl-no-stdinc \
	  -Xclang -cl-ext=-__opencl_c_generic_address_space,-__opencl_c_pipes,-__opencl_c_device_enqueue \
	  -O2 -fno-vectorize -fno-slp-vectorize -fno-strict-aliasing $(LIBRARY_TARGET) -Isrc \
	  -Wall -Wextra -Wno-unused-function -Wconversion -Wno-sign-conversion \
	  -emit-llvm -c src/compiler/builtins/library/library.cl -o $@

# ccache cannot see what the assembler includes.
$(LIBRARY_FOLDER)/link.o: export CCACHE_DISABLE := 1
$(LIBRARY_FOLDER)/link.o: CPPFLAGS += $(LIBRARY_CFLAGS)
$(LIBRARY_FOLDER)/link.o: $(LIBRARY_BITCODE) src/compiler/builtins/declarations.cl src/compiler/builtins/features.cl
