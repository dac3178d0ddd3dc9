CUDA_HOME ?= /usr/local/cuda
gpu_cuda_CFLAGS := -isystem $(CUDA_HOME)/include
gpu_cuda_LIBS := -L$(CUDA_HOME)/lib64/stubs -L$(CUDA_HOME)/lib64 -lcuda -lnvrtc \
  -Wl,-rpath,$(CUDA_HOME)/lib64
# Conditional nodes with edge data are spelled this way from CUDA 13.
ifeq ($(wildcard $(CUDA_HOME)/lib64/libnvrtc.so.1[3-9]),)
BENCH_ABSENT += gpu_cuda
LINT_ABSENT += spec/bench/gpu_cuda.c
else
LINT_CFLAGS += $(gpu_cuda_CFLAGS)
endif
