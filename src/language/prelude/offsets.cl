/* Work-item functions that add the range's offset, which comes in a parameter. To the device the
 * range starts at zero. */
#define __OFFLOAD_POSITION                                                                         \
  __OFFLOAD_STATIC inline __attribute__((__unused__, __always_inline__)) size_t

__OFFLOAD_POSITION __offload_offset_along(ulong4 __offset, uint __axis) {
  return __axis == 0 ? __offset.x : __axis == 1 ? __offset.y : __axis == 2 ? __offset.z : 0;
}

__OFFLOAD_POSITION __offload_shifted_id(ulong4 __offset, uint __axis) {
  return get_global_id(__axis) + __offload_offset_along(__offset, __axis);
}

__OFFLOAD_POSITION __offload_linear_id(void) {
  return (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) +
         get_global_id(0);
}

#undef get_global_id
#undef get_global_offset
#undef get_global_linear_id
#define get_global_id(axis) __offload_shifted_id(__offload_offset, axis)
#define get_global_offset(axis) __offload_offset_along(__offload_offset, axis)
#define get_global_linear_id __offload_linear_id
