# A program that drives the plugin's table as an OpenCL application would; opencl_spec.lua runs it.
OPENCL_APPLICATION := $(BUILD)/spec/support/opencl/application
TEST_PRODUCTS += $(OPENCL_APPLICATION)
$(OPENCL_APPLICATION): $(patsubst %.c,$(BUILD)/%.o,spec/support/opencl/application.c \
  $(wildcard src/plugins/opencl/*.c) src/base/error.c src/base/system.c src/base/buffer.c \
  src/language/checks.c src/language/interface.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
