/* The verdicts and patterns that summaries give. No kernel runs, so arrays are only sizes. */
#include "../check.h"
#include "base/file.h"
#include "core/close.h"
#include "core/device/selector.h"
#include "core/launch/pattern.h"
#include "core/launch/proof.h"

#define SHAPES                                                                                     \
  "#define K(name, ...) kernel void name(global int *a, global int *b, int n) {"                   \
  "  int x = get_global_id(0), y = get_global_id(1); __VA_ARGS__; }\n"                             \
  "K(guarded, if (x >= n) return; a[x] = b[x])\n"                                                  \
  "K(by_groups, a[get_group_id(0) * get_local_size(0) + get_local_id(0)] = 1)\n"                   \
  "K(rows, if (x < n) a[y * n + x] = 1)\n"                                                         \
  "K(clamped, a[x] = b[max(x - 1, 0)] + b[min(x + 1, n - 1)])\n"                                   \
  "K(cyclic, a[x] = b[(x + 1) % n])\n"                                                             \
  "K(ahead, if (x + 1 < n && x > 0) a[x] = b[x + 1] + b[x - 1])\n"                                 \
  "K(vectors, if (4 * x < n) vstore4(vload4(0, b + 4 * x), x, a))\n"                               \
  "K(striding, for (int i = x; i < n; i += get_global_size(0)) a[i] = 1)\n"                        \
  "K(walking, for (int i = 0; i < n; i++) *a++ = 1)\n"                                             \
  "K(optional, if (b) a[x] = b[x])\n"                                                              \
  "K(tested, int i = b[x]; if (i >= 0 && i < n) atomic_inc(&a[i]))\n"                              \
  "K(gather, a[x] = a[b[x]])\n"                                                                    \
  "K(shifted, a[x + n] = 1)\n"                                                                     \
  "K(by_data, if (b[0]) a[x] = 1)\n"                                                               \
  "K(after_spin, while (n) {} a[x] = 1)\n"                                                         \
  "K(overflowing, int i = x * n; if (i >= 0 && i < 64) a[i] = 1)\n"                                \
  "K(adding, a[x] += 1)\n"

static offload_program *program;
static offload_kernel *kernel;
static offload_range range;
static _Alignas(16) unsigned char arguments[OFFLOAD_MAX_ARGUMENT_BYTES];
static offload_fault_record fault;

static void over(uint64_t width, uint64_t height, uint32_t group_width, uint32_t group_height) {
  range = (offload_range){{width, height, 1}, {group_width, group_height, 1}, 2};
}

/* A pointer's value is its count of 4-byte elements, where 0 is null. */
static offload_verdict judge(const char *name, const int32_t *values) {
  static offload_memory memories[4];
  offload_kernel *last = kernel;
  SUCCEEDS(offload_program_kernel(program, name, &kernel));
  offload_release(last);
  memset(arguments, 0, sizeof arguments);
  for (uint32_t i = 0; i < kernel->signature->parameter_count; i++) {
    const offload_parameter *parameter = &kernel->signature->parameters[i];
    offload_span span = {values[i] ? &memories[i] : NULL, 0, 4 * (uint64_t)values[i]};
    if (parameter->space == OFFLOAD_BY_VALUE)
      memcpy(arguments + parameter->offset, &values[i], sizeof values[i]);
    else
      memcpy(arguments + parameter->offset, &span, sizeof span);
  }
  return offload_prove(kernel, &range, arguments, &fault);
}

#define JUDGE(name, ...) judge(name, (const int32_t[4]){__VA_ARGS__})
#define PROVED(...) CHECK(JUDGE(__VA_ARGS__) == OFFLOAD_PROVED && kernel->summary.complete)
#define UNPROVED(...) CHECK(JUDGE(__VA_ARGS__) == OFFLOAD_UNPROVED)
#define FAULTS_AT(index, ...)                                                                      \
  CHECK(JUDGE(__VA_ARGS__) == OFFLOAD_DISPROVED && fault.offset == 4L * (index))

static bool has_window(uint32_t parameter, int64_t begin, int64_t end, uint64_t own_size) {
  offload_pattern pattern;
  return offload_find_pattern(kernel, &range, arguments, parameter, &pattern) &&
         pattern.begin == begin && pattern.end == end &&
         offload_own_element_size(&pattern, &range) == own_size;
}

static bool overwrites(void) { return offload_overwrites(kernel, &range, arguments, 0); }

static void judge_benchmarks(void) {
  over(1024, 1, 256, 1);
  PROVED("triad", 1024, 1024, 1024);
  CHECK(overwrites() && has_window(1, 0, 4, 4));
  PROVED("map", 1024, 1024);
  PROVED("reduce", 1024, 4);
  FAULTS_AT(3, "reduce", 1024, 3);
  PROVED("nbody", 4096, 4096, 1024);
  CHECK(has_window(1, 0, 16, 16));
  FAULTS_AT(4096, "nbody", 4096, 4096, 2000);
  over(64, 64, 16, 16);
  PROVED("product", 4096, 4096, 4096, 64);
  PROVED("stencil", 4096, 4096, 64, 64);
  CHECK(has_window(0, -256, 260, 0) && has_window(1, 0, 4, 4));
}

static void judge_shapes(void) {
  over(128, 1, 32, 1);
  PROVED("guarded", 100, 100, 100);
  CHECK(overwrites() && has_window(0, 0, 4, 4));
  PROVED("guarded", 100, 100, 99);
  CHECK(!overwrites());
  FAULTS_AT(100, "guarded", 100, 128, 110);
  PROVED("by_groups", 128);
  CHECK(overwrites() && has_window(0, 0, 4, 4));
  PROVED("by_groups", 129);
  CHECK(!overwrites());
  PROVED("clamped", 128, 128, 128);
  CHECK(has_window(1, -4, 8, 0));
  PROVED("cyclic", 128, 7, 7);
  PROVED("ahead", 99, 100, 100);
  PROVED("vectors", 400, 400, 400);
  CHECK(overwrites() && has_window(1, 0, 16, 16));
  FAULTS_AT(396, "vectors", 400, 399, 400);
  PROVED("striding", 1000, 0, 1000);
  FAULTS_AT(896, "striding", 896, 0, 1000);
  PROVED("walking", 50, 0, 50);
  FAULTS_AT(49, "walking", 49, 0, 50);
  PROVED("optional", 1, 0);
  FAULTS_AT(1, "optional", 1, 128);
  PROVED("tested", 10, 128, 10);
  UNPROVED("tested", 10, 128, 11);
  CHECK(JUDGE("gather", 128, 128) == OFFLOAD_PROVED && !kernel->summary.complete);
  CHECK(!overwrites() &&
        !offload_find_pattern(kernel, &range, arguments, 0, &(offload_pattern){0}));
  PROVED("adding", 128);
  CHECK(!overwrites());
  PROVED("by_data", 128, 1);
  CHECK(!overwrites());
  UNPROVED("by_data", 127, 1);
  UNPROVED("after_spin", 127, 0, 1);
  PROVED("overflowing", 64, 0, 1 << 20);
  UNPROVED("overflowing", 64, 0, 1 << 30);
  for (int n = 0; n <= 872; n++) PROVED("shifted", 1000, 0, n);
  FAULTS_AT(1000, "shifted", 1000, 0, 873);
  for (int n = 872; n >= 0; n--) PROVED("shifted", 1000, 0, n);
  FAULTS_AT(-1, "shifted", 1000, 0, -1);
  over(32, 10, 32, 1);
  PROVED("rows", 300, 0, 30);
  CHECK(overwrites());
  PROVED("rows", 400, 0, 40);
  CHECK(!overwrites());
}

int main(void) {
  offload_runtime *runtime;
  offload_device *device;
  offload_buffer source = {0};
  SUCCEEDS(offload_runtime_open(&runtime));
  SUCCEEDS(offload_select_first(runtime, "host", &device));
  SUCCEEDS(offload_read_file("spec/bench/kernels.cl", 1 << 20, &source));
  offload_buffer_print(&source, "%s", SHAPES);
  SUCCEEDS(offload_program_create(device, source.bytes, source.size, NULL, &program));
  judge_benchmarks();
  judge_shapes();
  offload_buffer_free(&source);
  offload_release(kernel);
  offload_release(program);
  offload_runtime_close(runtime);
  return 0;
}
