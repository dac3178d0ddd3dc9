#include "core/transfer/strided.h"

#include <stdio.h>

#include "core/launch/launch.h"

/* Two views of one shape, innermost axis first, with the axes that line up joined. */
typedef struct layout {
  uint32_t rank; /* at least 2 */
  struct {
    int64_t size, to, from;
  } axes[OFFLOAD_MAX_RANK];
} layout;

/* A NULL view is dense, or with `repeat` a single element. */
static layout join_axes(const offload_array *to, const offload_array *from, bool repeat) {
  const offload_array *array = to ? to : from;
  layout joined = {0};
  int64_t dense = repeat ? 0 : 1;
  for (uint32_t i = array->rank; i-- > 0; dense *= array->axes[i].size) {
    int64_t size = array->axes[i].size;
    int64_t to_stride = to ? to->axes[i].stride : dense,
            from_stride = from ? from->axes[i].stride : dense;
    if (size == 1) continue;
    __typeof__(joined.axes[0]) *inner = &joined.axes[joined.rank ? joined.rank - 1 : 0];
    if (joined.rank && to_stride == inner->size * inner->to &&
        from_stride == inner->size * inner->from)
      inner->size *= size;
    else
      joined.axes[joined.rank++] = (__typeof__(*inner)){size, to_stride, from_stride};
  }
  for (uint32_t i = joined.rank; i < OFFLOAD_MAX_RANK; i++) joined.axes[i].size = 1;
  if (joined.rank < 2) joined.rank = 2;
  return joined;
}

/* Inlined with a constant `size`, so that an element is one load and one store. */
static inline void copy_row(const layout *l, char *to, const char *from, int64_t size) {
  for (int64_t i = 0; i < l->axes[0].size; i++)
    memcpy(to + i * l->axes[0].to * size, from + i * l->axes[0].from * size, (size_t)size);
}

static void copy_elements(const layout *l, uint32_t axis, char *to, const char *from,
                          int64_t size) {
  if (axis > 0) {
    for (int64_t i = 0; i < l->axes[axis].size; i++)
      copy_elements(l, axis - 1, to + i * l->axes[axis].to * size,
                    from + i * l->axes[axis].from * size, size);
  } else if (l->axes[0].to == 1 && l->axes[0].from == 1) {
    memcpy(to, from, (size_t)(l->axes[0].size * size));
  } else if (size == 4) {
    copy_row(l, to, from, 4);
  } else if (size == 8) {
    copy_row(l, to, from, 8);
  } else {
    copy_row(l, to, from, size);
  }
}

void offload_gather(const offload_array *array, const void *strided, void *dense) {
  layout l = join_axes(NULL, array, false);
  copy_elements(&l, l.rank - 1, dense, strided, offload_type_size(array->type));
}

void offload_scatter(const offload_array *array, void *strided, const void *dense, bool repeat) {
  layout l = join_axes(array, NULL, repeat);
  copy_elements(&l, l.rank - 1, strided, dense, offload_type_size(array->type));
}

/* The range is the innermost axis by all the others. A null `from` makes it a fill. */
static const char source[] =
    "typedef struct { long size, to, from; } axis;\n"
    "typedef struct { axis axes[RANK]; } layout;\n"
    "kernel void strided_copy(global T *to, global const T *from, T value, layout l) {\n"
    "  long rest = get_global_id(1), i = get_global_id(0);\n"
    "  long t = i * l.axes[0].to, f = i * l.axes[0].from;\n"
    "  for (int k = 1; k < RANK; k++) {\n"
    "    i = k == RANK - 1 ? rest : rest % l.axes[k].size;\n"
    "    rest /= l.axes[k].size;\n"
    "    t += i * l.axes[k].to;\n"
    "    f += i * l.axes[k].from;\n"
    "  }\n"
    "  to[t] = from ? from[f] : value;\n"
    "}\n";

static const uint32_t ranks[] = {2, 3, 5, OFFLOAD_MAX_RANK};
static const char *const element_defines[] = {"T=uchar", "T=ushort", "T=uint", "T=ulong",
                                              "T=ulong2"};

struct offload_strided_kernels {
  offload_kernel *kernels[OFFLOAD_LENGTH(element_defines)][OFFLOAD_LENGTH(ranks)];
};

void offload_strided_release(offload_device *device) {
  for (size_t i = 0; device->strided_kernels && i < OFFLOAD_LENGTH(element_defines); i++)
    for (size_t j = 0; j < OFFLOAD_LENGTH(ranks); j++)
      offload_release(device->strided_kernels->kernels[i][j]);
  free(device->strided_kernels);
  device->strided_kernels = NULL;
}

static offload_status find_kernel(offload_device *device, size_t width, size_t depth,
                                  offload_kernel **kernel) {
  if (!device->strided_kernels)
    device->strided_kernels = calloc(1, sizeof *device->strided_kernels);
  if (!device->strided_kernels) return offload_out_of_memory();
  offload_kernel **slot = &device->strided_kernels->kernels[width][depth];
  if (!*slot) {
    char rank[16];
    snprintf(rank, sizeof rank, "RANK=%u", ranks[depth]);
    const char *defines[] = {element_defines[width], rank};
    offload_program_options options = {
        .defines = defines, .define_count = 2, .name = "strided_copy", .checks = OFFLOAD_NO};
    offload_program *program;
    OFFLOAD_TRY(offload_program_create(device, source, sizeof source - 1, &options, &program));
    offload_status status = offload_program_kernel(program, "strided_copy", slot);
    offload_release(program);
    OFFLOAD_TRY(status);
  }
  *kernel = *slot;
  return OFFLOAD_OK;
}

offload_status offload_strided_launch(const offload_array *to, const offload_array *from,
                                      const void *element, offload_command *command,
                                      offload_kernel **kernel) {
  layout l = join_axes(to, from, true);
  size_t size = offload_type_size(to->type), depth = 0;
  while (ranks[depth] < l.rank) depth++;
  offload_kernel *found = NULL;
  OFFLOAD_TRY(find_kernel(to->device, (size_t)__builtin_ctzl(size), depth, &found));
  offload_value extent = {OFFLOAD_VALUE_LIST, .list = {.count = 2}};
  extent.list.items[0].integer = l.axes[0].size;
  extent.list.items[1].integer = (int64_t)to->size / l.axes[0].size;
  offload_range range;
  OFFLOAD_TRY(offload_set_range(found, &extent, &range));
  unsigned char *arguments = calloc(1, found->signature->argument_bytes);
  if (!arguments) return offload_out_of_memory();
  const offload_parameter *parameters = found->signature->parameters;
  *(offload_span *)(arguments + parameters[0].offset) = offload_array_span(to);
  if (from)
    *(offload_span *)(arguments + parameters[1].offset) = offload_array_span(from);
  else
    memcpy(arguments + parameters[2].offset, element, size);
  memcpy(arguments + parameters[3].offset, l.axes, ranks[depth] * sizeof l.axes[0]);
  offload_status status = offload_make_launch(found, &range, arguments, command);
  if (status == OFFLOAD_OK)
    *kernel = offload_retain(found);
  else
    free(arguments);
  return status;
}
