/* Read before each program. clang announces these features for every SPIR target, but they do not
 * work here. spec/compiler/features_spec.lua tries each one that stays. */
#undef __opencl_c_pipes
#undef __opencl_c_device_enqueue
#undef cl_khr_subgroup_non_uniform_vote
#undef cl_khr_subgroup_ballot
#undef cl_khr_subgroup_non_uniform_arithmetic
#undef cl_khr_subgroup_clustered_reduce
#undef cl_khr_subgroup_rotate
#undef cl_khr_extended_bit_ops
#undef __opencl_c_ext_fp16_global_atomic_load_store
#undef __opencl_c_ext_fp16_global_atomic_add
#undef __opencl_c_ext_fp16_global_atomic_min_max
#undef __opencl_c_ext_fp16_local_atomic_load_store
#undef __opencl_c_ext_fp16_local_atomic_add
#undef __opencl_c_ext_fp16_local_atomic_min_max
#undef cl_khr_kernel_clock
#undef __opencl_c_kernel_clock_scope_device
#undef __opencl_c_kernel_clock_scope_work_group
#undef __opencl_c_kernel_clock_scope_sub_group
#undef __opencl_c_ext_image_raw10_raw12
#undef __opencl_c_ext_image_unorm_int_2_101010
#undef __opencl_c_ext_image_unsigned_10x6_12x4_14x2

/* Sub-groups work under every version of the language. clang declares what these announce. */
#define cl_khr_subgroups 1
#define __opencl_subgroup_builtins 1
#define cl_khr_subgroup_extended_types 1
#define cl_khr_subgroup_shuffle 1
#define cl_khr_subgroup_shuffle_relative 1
#if __OPENCL_C_VERSION__ >= 300
#define __opencl_c_subgroups 1
#endif
#define memory_scope_sub_group ((memory_scope)__OPENCL_MEMORY_SCOPE_SUB_GROUP)

/* In SPIR-V these need extensions that a driver may lack. */
#ifdef __OFFLOAD_SPIRV
#undef cl_khr_subgroup_extended_types
#undef cl_khr_subgroup_shuffle
#undef cl_khr_subgroup_shuffle_relative
#undef cl_khr_integer_dot_product
#undef __opencl_c_integer_dot_product_input_4x8bit
#undef __opencl_c_integer_dot_product_input_4x8bit_packed
#undef cl_ext_float_atomics
#undef __opencl_c_ext_fp32_global_atomic_add
#undef __opencl_c_ext_fp32_global_atomic_min_max
#undef __opencl_c_ext_fp32_local_atomic_add
#undef __opencl_c_ext_fp32_local_atomic_min_max
#undef __opencl_c_ext_fp64_global_atomic_add
#undef __opencl_c_ext_fp64_global_atomic_min_max
#undef __opencl_c_ext_fp64_local_atomic_add
#undef __opencl_c_ext_fp64_local_atomic_min_max
#endif
