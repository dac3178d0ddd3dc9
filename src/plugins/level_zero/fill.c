#include "plugins/level_zero/fill.h"

#include <spirv/unified1/spirv.h>
#include <string.h>

#include "plugins/level_zero/command.h"

/* ---- The module ----
 * It is written in SPIR-V, so that it needs no compiler. For T of each width it holds:
 *
 *   kernel void fN(global T *to, T pattern, ulong count) {
 *     if (get_global_id(0) < count) to[get_global_id(0)] = pattern;
 *   }
 */

/* Each kernel's ids are its width in bytes times KERNEL_IDS, plus one of these. */
enum {
  POINTER,
  TYPE,
  KERNEL,
  TO,
  PATTERN,
  COUNT,
  START,
  IDS,
  INDEX,
  INSIDE,
  STORE,
  PLACE,
  END,
  KERNEL_IDS
};
enum { VOID = 1, BOOL, USHORT, UINT, ULONG, ULONG3, INPUT, GLOBAL_ID };

#define ID(width, which) ((width)*KERNEL_IDS + (which))
#define OP(name, ...)                                                                              \
  (uint32_t)(1 + sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)) << SpvWordCountShift |      \
      SpvOp##name,                                                                                 \
      __VA_ARGS__
#define BARE_OP(name) (1 << SpvWordCountShift | SpvOp##name)

// clang-format off
#define ENTRY_POINT(width) \
  OP(EntryPoint, SpvExecutionModelKernel, ID(width, KERNEL), 'f' | ('0' + (width)) << 8, GLOBAL_ID)

#define TYPES(width, element) \
  OP(TypePointer, ID(width, POINTER), SpvStorageClassCrossWorkgroup, element), \
  OP(TypeFunction, ID(width, TYPE), VOID, ID(width, POINTER), element, ULONG)

#define FUNCTION(width, element) \
  OP(Function, VOID, ID(width, KERNEL), SpvFunctionControlMaskNone, ID(width, TYPE)), \
  OP(FunctionParameter, ID(width, POINTER), ID(width, TO)), \
  OP(FunctionParameter, element, ID(width, PATTERN)), \
  OP(FunctionParameter, ULONG, ID(width, COUNT)), \
  OP(Label, ID(width, START)), \
  OP(Load, ULONG3, ID(width, IDS), GLOBAL_ID), \
  OP(CompositeExtract, ULONG, ID(width, INDEX), ID(width, IDS), 0), \
  OP(ULessThan, BOOL, ID(width, INSIDE), ID(width, INDEX), ID(width, COUNT)), \
  OP(BranchConditional, ID(width, INSIDE), ID(width, STORE), ID(width, END)), \
  OP(Label, ID(width, STORE)), \
  OP(InBoundsPtrAccessChain, ID(width, POINTER), ID(width, PLACE), ID(width, TO), ID(width, INDEX)), \
  OP(Store, ID(width, PLACE), ID(width, PATTERN), SpvMemoryAccessAlignedMask, width), \
  OP(Branch, ID(width, END)), \
  OP(Label, ID(width, END)), \
  BARE_OP(Return), \
  BARE_OP(FunctionEnd)

static const uint32_t module[] = {
  SpvMagicNumber, 0x10000 /* version 1.0 */, 0, ID(8, KERNEL_IDS), 0,
  OP(Capability, SpvCapabilityAddresses),
  OP(Capability, SpvCapabilityKernel),
  OP(Capability, SpvCapabilityInt16),
  OP(Capability, SpvCapabilityInt64),
  OP(MemoryModel, SpvAddressingModelPhysical64, SpvMemoryModelOpenCL),
  ENTRY_POINT(2), ENTRY_POINT(4), ENTRY_POINT(8),
  OP(Source, SpvSourceLanguageOpenCL_C, 102000),
  OP(Decorate, GLOBAL_ID, SpvDecorationBuiltIn, SpvBuiltInGlobalInvocationId),
  OP(Decorate, GLOBAL_ID, SpvDecorationConstant),
  OP(TypeVoid, VOID),
  OP(TypeBool, BOOL),
  OP(TypeInt, USHORT, 16, 0),
  OP(TypeInt, UINT, 32, 0),
  OP(TypeInt, ULONG, 64, 0),
  OP(TypeVector, ULONG3, ULONG, 3),
  OP(TypePointer, INPUT, SpvStorageClassInput, ULONG3),
  TYPES(2, USHORT), TYPES(4, UINT), TYPES(8, ULONG),
  OP(Variable, INPUT, GLOBAL_ID, SpvStorageClassInput),
  FUNCTION(2, USHORT), FUNCTION(4, UINT), FUNCTION(8, ULONG),
  0 /* the NUL that follows every image */};
// clang-format on

/* ---- Launching ---- */

typedef struct fill_arguments {
  offload_span to;
  unsigned char pattern[8];
  uint64_t count;
} fill_arguments;

#define SIGNATURE(width)                                                                           \
  {                                                                                                \
    .name = "f" #width, .parameter_count = 3, .argument_bytes = sizeof(fill_arguments),            \
    .parameters = (const offload_parameter[]) {                                                    \
      {.space = OFFLOAD_GLOBAL_POINTER},                                                           \
          {.size = (width), .offset = offsetof(fill_arguments, pattern)}, {                        \
        .size = sizeof(uint64_t), .offset = offsetof(fill_arguments, count)                        \
      }                                                                                            \
    }                                                                                              \
  }

static const offload_signature signatures[] = {SIGNATURE(2), SIGNATURE(4), SIGNATURE(8)};

/* Guards each device's `fills`, and the arguments that are set in their kernels. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static offload_status launch(offload_ze_device *device, ze_command_list_handle_t list,
                             const fill_arguments *arguments, size_t which) {
  offload_ze_fills *fills = &device->fills;
  offload_image image = {
      .format = OFFLOAD_SPIRV, .bytes = module, .size = sizeof module - sizeof *module};
  if (!fills->program) OFFLOAD_TRY(offload_ze_load_program(device, &image, &fills->program));
  if (!fills->functions[which])
    OFFLOAD_TRY(offload_ze_find_function(device, fills->program, &signatures[which],
                                         &fills->functions[which], &fills->infos[which]));
  uint32_t group = fills->infos[which].preferred_group;
  offload_launch command = {
      .function = fills->functions[which],
      .signature = &signatures[which],
      .range = {{(arguments->count + group - 1) / group * group, 1, 1}, {group, 1, 1}, 1},
      .arguments = (const unsigned char *)arguments};
  return offload_ze_append_launch(device, list, &command);
}

offload_status offload_ze_append_fill(offload_ze_device *device, ze_command_list_handle_t list,
                                      offload_span to, const void *pattern, size_t pattern_size) {
  fill_arguments arguments = {.to = to, .count = to.size / pattern_size};
  memcpy(arguments.pattern, pattern, pattern_size);
  pthread_mutex_lock(&lock);
  offload_status status = launch(device, list, &arguments, pattern_size / 4);
  pthread_mutex_unlock(&lock);
  return status;
}

void offload_ze_hold_fills(offload_ze_device *device) {
  pthread_mutex_lock(&lock);
  device->fills.holders++;
  pthread_mutex_unlock(&lock);
}

void offload_ze_drop_fills(offload_ze_device *device) {
  pthread_mutex_lock(&lock);
  if (--device->fills.holders == 0 && device->fills.program) {
    offload_ze_unload_program(device, device->fills.program);
    device->fills = (offload_ze_fills){0};
  }
  pthread_mutex_unlock(&lock);
}
