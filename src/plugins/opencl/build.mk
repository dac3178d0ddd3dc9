# A program that drives the plugin's table as an OpenCL application would; opencl_spec.lua runs it.
OPENCL_APPLICATION := $(BUILD)/spec/support/opencl/application
TEST_PRODUCTS += $(OPENCL_APPLICATION)
$(OPENCL_APPLICATION): $(patsubst %.c,$(BUILD)/%.o,spec/support/opencl/application.c \
  $(wildcard src/plugins/opencl/*.c) src/base/error.c src/base/system.c src/base/buffer.c \
  src/language/checks.c src/language/implicit.c src/language/interface.c src/language/scan.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# It runs kernels on PoCL's own images, for images_spec.lua to compare with.
TEST_PRODUCTS += $(BUILD)/spec/support/opencl/native_images
$(BUILD)/spec/support/opencl/native_images: $(BUILD)/spec/support/opencl/native_images.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -l:libOpenCL.so.1 -o $@
