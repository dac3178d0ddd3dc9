# Programs that spec/plugins/cuda_spec.lua and spec/compiler/cuda_code_spec.lua run.
CUDA_HOME ?= /usr/local/cuda
CUDA_SPECS := $(BUILD)/spec/c/cuda
TEST_PRODUCTS += $(CUDA_SPECS)/context $(CUDA_SPECS)/streams $(CUDA_SPECS)/helpers

$(CUDA_SPECS)/context.o $(CUDA_SPECS)/streams.o: CPPFLAGS += $(LUA_CFLAGS)
$(CUDA_SPECS)/context $(CUDA_SPECS)/streams: %: %.o $(BUILD)/liblua-offload.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LUA_LIBS) $(LIBS) -o $@

$(CUDA_SPECS)/helpers: %: %.o \
  $(addprefix $(BUILD)/src/,plugins/cuda/helpers.o plugins/cuda/driver.o base/error.o base/system.o)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# Toolkits before CUDA 13 lack some of the names.
ifneq ($(and $(wildcard $(CUDA_HOME)/include/nvrtc.h),$(wildcard $(CUDA_HOME)/lib64/libnvrtc.so.1[3-9])),)
TEST_PRODUCTS += $(CUDA_SPECS)/declarations
$(CUDA_SPECS)/declarations: spec/c/cuda/declarations.lua $(addprefix src/plugins/cuda/,types.h calls.h)
	@mkdir -p $(@D)
	$(LUA) $< >$@.c
	$(CC) -std=gnu11 -Isrc -isystem $(CUDA_HOME)/include $@.c -o $@
endif
