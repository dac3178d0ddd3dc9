#define KERNEL __kernel
#define FOLD(op, x) work_group_reduce_##op(x) \
  + work_group_broadcast(x, 0)
int count(void); /* { */
int count(void) { return FOLD(add, '}'); } // "
KERNEL void f(global float *x) { offload_atomic_add(x, count() + offload_call(1, 2)); }
