OPENMP_BASELINES := cpu_openmp cpu_solve_openmp cpu_stencil_openmp
$(foreach name,$(OPENMP_BASELINES),$(eval $(name)_CFLAGS := -O3 -march=native -ffp-contract=fast -fopenmp))
cpu_opencl_LIBS := -l:libOpenCL.so.1
ifeq ($(wildcard /usr/include/CL/cl.h),)
BENCH_ABSENT += cpu_opencl
endif
ifeq ($(wildcard $(shell $(CC) -print-file-name=include/omp.h)),)
BENCH_ABSENT += $(OPENMP_BASELINES)
endif
