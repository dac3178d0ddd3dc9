# A program that drives the plugin's table as an OpenCL application would; opencl_spec.lua runs it.
OPENCL_APPLICATION := $(BUILD)/spec/support/opencl/application
TEST_PRODUCTS += $(OPENCL_APPLICATION)
$(OPENCL_APPLICATION): $(patsubst %.c,$(BUILD)/%.o,spec/support/opencl/application.c \
  $(wildcard src/plugins/opencl/*.c) src/core/error.c src/core/system.c src/core/buffer.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
