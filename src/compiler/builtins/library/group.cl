/* Fences, barriers, linear ids, and copies by a whole group. */

HELPER uint item_index(size_t x, size_t y, size_t z) {
  return (uint)x + (uint)get_local_size(0) * ((uint)y + (uint)get_local_size(1) * (uint)z);
}

HELPER uint item_index(void) {
  return item_index(get_local_id(0), get_local_id(1), get_local_id(2));
}

HELPER uint item_count(void) {
  return (uint)get_local_size(0) * (uint)get_local_size(1) * (uint)get_local_size(2);
}

#ifdef CUDA
void fence_group(void) __asm("llvm.nvvm.membar.cta");
void fence_device(void) __asm("llvm.nvvm.membar.gl");
void fence_system(void) __asm("llvm.nvvm.membar.sys");
#else
/* One thread runs a whole group. */
HELPER void fence_group(void) { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
HELPER void fence_device(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
HELPER void fence_system(void) { fence_device(); }
#endif

HELPER void fence(memory_scope scope) {
  if (scope == memory_scope_all_svm_devices)
    fence_system();
  else if (scope == memory_scope_device)
    fence_device();
  else
    fence_group();
}

HELPER void fence(cl_mem_fence_flags flags, memory_scope scope) {
  fence(flags & CLK_GLOBAL_MEM_FENCE ? scope : memory_scope_work_group);
}

/* Kernels count on a global fence to order what other groups see. */
BUILTIN void mem_fence(cl_mem_fence_flags flags) { fence(flags, memory_scope_device); }
BUILTIN void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
BUILTIN void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }

void __offload_order(memory_order order, memory_scope scope) {
  if (order != memory_order_relaxed) fence(scope);
}

/* In SPIR-V, mem_fence has become this with the scope of a group. So that scope is no narrower. */
BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order,
                                    memory_scope scope) {
  if (order != memory_order_relaxed)
    fence(flags, scope == memory_scope_work_group ? memory_scope_device : scope);
}

HELPER bool is_beyond_group(memory_scope scope) {
  return scope == memory_scope_device || scope == memory_scope_all_svm_devices;
}

BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }

BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  if (is_beyond_group(scope)) fence(flags, scope);
  barrier(flags);
  if (is_beyond_group(scope)) fence(flags, scope);
}

BUILTIN size_t get_enqueued_local_size(uint dimension) { return get_local_size(dimension); }
BUILTIN size_t get_local_linear_id(void) { return item_index(); }

HELPER size_t position(uint dimension) {
  return get_global_id(dimension) - get_global_offset(dimension);
}

BUILTIN size_t get_global_linear_id(void) {
  return position(0) + get_global_size(0) * (position(1) + get_global_size(1) * position(2));
}

/* A GPU's work-items share a copy; on the host one item's plain loop is faster. */
#ifdef CUDA
#define EACH_WORD(i, count) for (size_t i = item_index(); i < (count); i += item_count())
#else
#define EACH_WORD(i, count)                                                                        \
  if (item_index() == 0)                                                                           \
    for (size_t i = 0; i < (count); i++)
#endif

/* Copies `count` elements of `words` words, which lie `stride` elements apart in global memory. */
#define COPIES(T, size)                                                                            \
  void __offload_copy_in_##size(local T *to, const global T *from, size_t count, size_t stride,    \
                                size_t words) {                                                    \
    EACH_WORD(i, count *words) to[i] = from[i + i / words * words * (stride - 1)];                 \
  }                                                                                                \
  void __offload_copy_out_##size(global T *to, const local T *from, size_t count, size_t stride,   \
                                 size_t words) {                                                   \
    EACH_WORD(i, count *words) to[i + i / words * words * (stride - 1)] = from[i];                 \
  }

COPIES(uchar, 1)
COPIES(ushort, 2)
COPIES(uint, 4)
COPIES(ulong, 8)

void __offload_wait_for_copies(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
