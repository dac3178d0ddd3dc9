#include "plugins/cuda/helpers.h"

#include <stdio.h>
#include <stdlib.h>

#include "plugins/cuda/abi.h"
#include "plugins/cuda/device.h"

// clang-format off
#define HIDDEN ".param .align 8 .b8 hidden[80]"

#define BEGIN(name, parameters, wait) \
  ".visible .entry " name "(" parameters HIDDEN ") {\n" \
  ".reg .b32 runs, group, row, layer; .reg .pred skip;\n" \
  OFFLOAD_CUDA_PROLOGUE("hidden", wait, "runs", "group", "row", "layer") \
  "setp.eq.u32 skip, runs, 0;\n" \
  "@skip ret;\n"

/* Moves the byte at `offset` if this work-item is one of the first `count`. */
#define EDGE(count, load_byte) \
  "setp.ge.u64 skip, index, " count ";\n" \
  "add.u64 target, to, offset;\n" \
  load_byte \
  "@!skip st.global.u8 [target], byte;\n"

#define MOVE(name, wait, width, load_byte, move_unit) \
  BEGIN(name, ".param .u64 to_, .param .u64 source_, .param .u64 head_, .param .u64 units_, " \
              ".param .u64 tail_, ", wait) \
  ".reg .b64 to, source, head, units, tail, index, stride, offset, target, origin, byte, low, high;\n" \
  ".reg .b32 size, lane;\n" \
  "ld.param.u64 to, [to_]; ld.param.u64 source, [source_]; ld.param.u64 head, [head_];\n" \
  "ld.param.u64 units, [units_]; ld.param.u64 tail, [tail_];\n" \
  "mov.u32 size, %ntid.x; mov.u32 lane, %tid.x; cvt.u64.u32 index, lane;\n" \
  "mad.wide.u32 index, group, size, index;\n" \
  "mov.u32 lane, %nctaid.x; mul.wide.u32 stride, lane, size;\n" \
  "setp.ne.u32 skip, group, 0;\n" \
  "@skip bra.uni next;\n" \
  "mov.u64 offset, index;\n" \
  EDGE("head", load_byte) \
  "mad.lo.u64 offset, units, " width ", head; add.u64 offset, offset, index;\n" \
  EDGE("tail", load_byte) \
  "next: .pragma \"nounroll\";\n" \
  "setp.ge.u64 skip, index, units;\n" \
  "@skip ret;\n" \
  "mad.lo.u64 offset, index, " width ", head;\n" \
  "add.u64 target, to, offset; add.u64 origin, source, offset;\n" \
  move_unit \
  "add.u64 index, index, stride;\n" \
  "bra next; }\n"

#define PATTERN_BYTE \
  "cvt.u32.u64 lane, target; and.b32 lane, lane, 7; shl.b32 lane, lane, 3;\n" \
  "shr.u64 byte, source, lane;\n"

#define SOURCE_BYTE "add.u64 origin, source, offset; @!skip ld.global.u8 byte, [origin];\n"

/* The first word of a status block is `cancelled` and `faulted` together. */
#define DECIDE(wait) \
  ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n" \
  ".visible .entry offload_decide(.param .u64 condition_, .param .u64 next_, " \
  ".param .u64 trips_, .param .u64 status_, " HIDDEN ") {\n" \
  ".reg .b64 state, address, trips; .reg .b32 truth, %mode, %word; .reg .pred has, %is;\n" \
  "ld.param.u32 %mode, [hidden+72];\n" \
  wait \
  "mov.u64 state, 1;\n" \
  "ld.param.u64 address, [hidden+40]; setp.ne.u64 has, address, 0;\n" \
  "@has ld.global.u64 state, [address];\n" \
  "mov.u64 trips, 0; ld.param.u64 address, [status_]; setp.ne.u64 has, address, 0;\n" \
  "@has ld.volatile.global.u64 trips, [address];\n" \
  "setp.ne.u64 has, trips, 0; @has and.b64 state, state, -2;\n" \
  OFFLOAD_CUDA_TEST("hidden", "state") \
  "ld.param.u64 address, [next_]; setp.ne.u64 has, address, 0;\n" \
  "@has st.global.u64 [address], state;\n" \
  "shr.u64 trips, state, 1;\n" \
  "ld.param.u64 address, [trips_]; setp.ne.u64 has, address, 0;\n" \
  "@has st.global.u64 [address], trips;\n" \
  "cvt.u32.u64 truth, state; and.b32 truth, truth, 1;\n" \
  "ld.param.u64 address, [condition_];\n" \
  "{ .param .b64 handle; .param .b32 value;\n" \
  "st.param.b64 [handle], address; st.param.b32 [value], truth;\n" \
  "call.uni cudaGraphSetConditional, (handle, value); }\n" \
  "ret; }\n"

/* In the order of offload_cuda_helper. */
#define KERNELS(wait) { \
  BEGIN("offload_nothing", "", wait) "ret; }\n", \
  MOVE("offload_fill_16", wait, "16", PATTERN_BYTE, \
       "st.global.v2.u64 [target], {source, source};\n"), \
  MOVE("offload_copy_16", wait, "16", SOURCE_BYTE, \
       "ld.global.v2.u64 {low, high}, [origin]; st.global.v2.u64 [target], {low, high};\n"), \
  MOVE("offload_copy_4", wait, "4", SOURCE_BYTE, \
       "ld.global.u32 low, [origin]; st.global.u32 [target], low;\n"), \
  MOVE("offload_copy_1", wait, "1", SOURCE_BYTE, \
       "ld.global.u8 low, [origin]; st.global.u8 [target], low;\n"), \
  DECIDE(wait) }
// clang-format on

static const char *const names[OFFLOAD_CUDA_HELPER_COUNT] = {"offload_nothing", "offload_fill_16",
                                                             "offload_copy_16", "offload_copy_4",
                                                             "offload_copy_1",  "offload_decide"};

static size_t helper_count(bool with_decide) {
  return with_decide ? OFFLOAD_CUDA_HELPER_COUNT : OFFLOAD_CUDA_DECIDE;
}

char *offload_cuda_helpers_text(int architecture, bool with_decide) {
  static const char *const plain[] = KERNELS(""), *const waiting[] = KERNELS(OFFLOAD_CUDA_WAIT);
  bool waits = architecture >= OFFLOAD_CUDA_EARLY_START_ARCHITECTURE;
  char *text = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  if (!stream) return NULL;
  fprintf(stream, ".version 7.8\n.target sm_%d\n.address_size 64\n",
          waits ? OFFLOAD_CUDA_EARLY_START_ARCHITECTURE : 50);
  for (size_t i = 0; i < helper_count(with_decide); i++)
    fputs(waits ? waiting[i] : plain[i], stream);
  bool failed = ferror(stream);
  if (fclose(stream) == 0 && !failed) return text;
  free(text);
  return NULL;
}

offload_status offload_cuda_load_helpers(offload_cuda_device *device) {
  offload_cuda_helpers *helpers = &device->helpers;
  CUDA_ENTER(device->context);
  bool with_decide = offload_cuda.version >= OFFLOAD_CUDA_GRAPH_CONTROL_VERSION;
  char *text = offload_cuda_helpers_text(device->architecture, with_decide);
  if (!text) return offload_out_of_memory();
  CUresult result = offload_cuda.cuModuleLoadDataEx(&helpers->module, text, 0, NULL, NULL);
  free(text);
  for (size_t i = 0; result == CUDA_SUCCESS && i < helper_count(with_decide); i++)
    result = offload_cuda.cuModuleGetFunction(&helpers->functions[i], helpers->module, names[i]);
  if (result != CUDA_SUCCESS && helpers->module) offload_cuda.cuModuleUnload(helpers->module);
  return offload_cuda_check(result, "load the CUDA plugin's own kernels");
}

offload_status offload_cuda_unload_helpers(offload_cuda_device *device) {
  CUDA_ENTER(device->context);
  return CUDA_CALL("close the device", cuModuleUnload(device->helpers.module));
}
