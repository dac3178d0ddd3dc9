cpu_openmp_CFLAGS := -O3 -march=native -fopenmp
cpu_opencl_LIBS := -l:libOpenCL.so.1
ifeq ($(wildcard /usr/include/CL/cl.h),)
BENCH_ABSENT += cpu_opencl
endif
ifeq ($(wildcard $(shell $(CC) -print-file-name=include/omp.h)),)
BENCH_ABSENT += cpu_openmp
endif
