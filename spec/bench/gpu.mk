CUDA_HOME ?= /usr/local/cuda
gpu_cuda_CFLAGS := -isystem $(CUDA_HOME)/include
gpu_cuda_LIBS := -L$(CUDA_HOME)/lib64/stubs -L$(CUDA_HOME)/lib64 -lcuda -lnvrtc \
  -Wl,-rpath,$(CUDA_HOME)/lib64
gpu_launch_CFLAGS := $(gpu_cuda_CFLAGS) $(BENCH_MODULE)
gpu_launch_LIBS := $(gpu_cuda_LIBS)
# Conditional nodes with edge data are spelled this way from CUDA 13.
ifeq ($(wildcard $(CUDA_HOME)/lib64/libnvrtc.so.1[3-9]),)
BENCH_ABSENT += gpu_cuda gpu_launch
LINT_ABSENT += spec/bench/gpu_cuda.c spec/bench/gpu_launch.c
else
LINT_CFLAGS += $(gpu_cuda_CFLAGS)
endif
