opencl_launch_CFLAGS := $(BENCH_MODULE)
opencl_launch_LIBS := $(shell pkg-config --libs OpenCL 2>/dev/null)
ifeq ($(opencl_launch_LIBS),)
BENCH_ABSENT += opencl_launch
endif
