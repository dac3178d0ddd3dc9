/* The OpenCL plugin with an application's own context, queue and cl_mem, on every device. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "plugins/opencl/driver.h"
#include "plugins/opencl/log.h"
#include "plugins/opencl/memory.h"

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define SUCCEED(call) expect((call) == OFFLOAD_OK, #call, __LINE__)

extern const offload_plugin offload_opencl_plugin;
static const offload_plugin *const plugin = &offload_opencl_plugin;

static void expect(bool holds, const char *text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (%s)\n", line, text, offload_error_message());
  exit(1);
}

static void translates_logs_that_ignore_line_directives(void) {
  offload_buffer message = {0};
  offload_cl_translate_log("<kernel>:4:7: error: one\n<kernel>:6:1: note: two\nrest",
                           "prelude\n#line 1 \"heat.cl\"\nfirst\nsecond\n #line 9\nninth\n",
                           &message);
  EXPECT(strcmp(message.bytes, "heat.cl:2:7: error: one\nheat.cl:9:1: note: two\nrest") == 0);
  offload_buffer_free(&message);
}

static const offload_parameter parameters[] = {
    {.name = "from", .space = OFFLOAD_GLOBAL_POINTER},
    {.name = "to", .space = OFFLOAD_GLOBAL_POINTER, .offset = sizeof(offload_span)}};
static const offload_signature signature = {.name = "chain",
                                            .parameters = parameters,
                                            .parameter_count = 2,
                                            .argument_bytes = 2 * sizeof(offload_span)};

static void *load_chain(void *device, void **program) {
  static const char source[] = "kernel void chain(global int *from, global int *to) {\n"
                               "  for (int i = 0; i < 3; i++) to[i] = from[i] + 1;\n"
                               "}";
  offload_image image = {.bytes = source,
                         .size = sizeof source - 1,
                         .name = "chain",
                         .signatures = &signature,
                         .signature_count = 1};
  void *function = NULL;
  offload_function_info info;
  SUCCEED(plugin->load_program(device, &image, program));
  SUCCEED(plugin->find_function(device, *program, &signature, &function, &info));
  return function;
}

/* Reads on another queue, so that nothing prods the launch into starting. */
static void await_value(const offload_native *native, cl_mem buffer, int values[6]) {
  cl_command_queue watcher =
      offload_cl.CreateCommandQueue(native->context, native->device, 0, NULL);
  uint64_t since = offload_nanoseconds();
  while (values[4] != 23 && offload_nanoseconds() - since < UINT64_C(60000000000)) {
    offload_back_off(since);
    offload_cl.EnqueueReadBuffer(watcher, buffer, CL_TRUE, 0, 6 * sizeof(int), values, 0, NULL,
                                 NULL);
  }
  EXPECT(values[4] == 23);
  offload_cl.ReleaseCommandQueue(watcher);
}

static void launches_on_views_of_a_wrapped_buffer(void *device, void *queue,
                                                  const offload_native *native) {
  int values[6] = {7, 20, 0, 0, 0, 8};
  cl_mem buffer =
      offload_cl.CreateBuffer(native->context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  offload_memory memory = {.origin = OFFLOAD_WRAPPED, .size = sizeof values + 1, .handle = buffer};
  EXPECT(plugin->acquire_memory(device, &memory) == OFFLOAD_INVALID);
  memory.size = sizeof values;
  SUCCEED(plugin->acquire_memory(device, &memory));
  void *program = NULL;
  offload_span spans[] = {{&memory, 4, 12}, {&memory, 8, 12}};
  offload_command command = {.kind = OFFLOAD_LAUNCH,
                             .launch = {.function = load_chain(device, &program),
                                        .signature = &signature,
                                        .range = {{1, 1, 1}, {1, 1, 1}, 1},
                                        .arguments = (const unsigned char *)spans}};
  SUCCEED(plugin->submit(queue, &command));
  await_value(native, buffer, values);
  offload_cl.Finish(native->queue);
  SUCCEED(plugin->unload_program(device, program));
  SUCCEED(plugin->release_memory(device, &memory));
  /* The buffer is still the application's. */
  EXPECT(offload_cl.EnqueueReadBuffer(native->queue, buffer, CL_TRUE, 0, sizeof values, values, 0,
                                      NULL, NULL) == CL_SUCCESS);
  EXPECT(memcmp(values, (int[]){7, 20, 21, 22, 23, 8}, sizeof values) == 0);
  offload_cl.ReleaseMemObject(buffer);
}

static void locates_sub_buffers(const offload_native *native) {
  static _Alignas(4096) char bytes[8192];
  __typeof__(clCreateSubBuffer) *create_part; /* the plugin itself has no use for it */
  *(void **)&create_part = dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), "clCreateSubBuffer");
  for (int on_host = 0; on_host < 2; on_host++) {
    cl_mem whole = offload_cl.CreateBuffer(native->context, on_host ? CL_MEM_USE_HOST_PTR : 0,
                                           sizeof bytes, on_host ? bytes : NULL, NULL);
    cl_mem part =
        create_part(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4096, 16}, NULL);
    const void *buffer;
    uint64_t begin;
    offload_cl_locate(&(offload_memory){.handle = part}, &buffer, &begin);
    EXPECT(buffer == (on_host ? NULL : whole) && begin == (on_host ? (uintptr_t)bytes : 0) + 4096);
    offload_cl.ReleaseMemObject(part);
    offload_cl.ReleaseMemObject(whole);
  }
}

static void refuses_what_belongs_to_another_context(void *stranger, const offload_native *native) {
  void *queue = NULL;
  EXPECT(plugin->adopt_queue(stranger, native->queue, &queue) == OFFLOAD_INVALID);
  offload_memory memory = {.origin = OFFLOAD_WRAPPED,
                           .size = 4,
                           .handle = offload_cl.CreateBuffer(native->context, 0, 4, NULL, NULL)};
  EXPECT(plugin->acquire_memory(stranger, &memory) == OFFLOAD_INVALID);
  offload_cl.ReleaseMemObject(memory.handle);
}

static __typeof__(offload_cl.WaitForEvents) drivers_wait;
static int waits;

static cl_int count_wait(cl_uint count, const cl_event *events) {
  waits++;
  return drivers_wait(count, events);
}

/* Only a wait is a synchronisation point, so a poll that finds the event complete must make one. */
static void waits_for_a_polled_event(void *device, void *queue) {
  void *event = NULL;
  SUCCEED(plugin->create_event(device, 0, &event));
  SUCCEED(plugin->record_event(queue, event, 1));
  drivers_wait = offload_cl.WaitForEvents;
  offload_cl.WaitForEvents = count_wait;
  waits = 0;
  for (bool done = false; !done;) SUCCEED(plugin->wait_event(event, 1, 0, &done));
  offload_cl.WaitForEvents = drivers_wait;
  EXPECT(waits == 1);
  SUCCEED(plugin->destroy_event(device, event));
}

static void adopts(uint32_t index) {
  void *own = NULL, *device = NULL, *queue = NULL;
  offload_native native, shown;
  SUCCEED(plugin->open_device(index, &own));
  SUCCEED(plugin->get_native(own, NULL, &native));
  cl_device_id id = native.device;
  native.context = offload_cl.CreateContext(NULL, 1, &id, NULL, NULL, NULL);
  native.queue = offload_cl.CreateCommandQueue(native.context, id, 0, NULL);
  offload_device_info info;
  SUCCEED(plugin->adopt_device(&native, &device, &info));
  SUCCEED(plugin->adopt_queue(device, native.queue, &queue));
  SUCCEED(plugin->get_native(device, queue, &shown));
  EXPECT(memcmp(&shown, &native, sizeof native) == 0 && info.path[0] == index);
  launches_on_views_of_a_wrapped_buffer(device, queue, &native);
  waits_for_a_polled_event(device, queue);
  locates_sub_buffers(&native);
  refuses_what_belongs_to_another_context(own, &native);
  SUCCEED(plugin->destroy_queue(device, queue));
  SUCCEED(plugin->close_device(device));
  SUCCEED(plugin->close_device(own));
  EXPECT(offload_cl.ReleaseCommandQueue(native.queue) == CL_SUCCESS);
  EXPECT(offload_cl.ReleaseContext(native.context) == CL_SUCCESS);
}

int main(void) {
  translates_logs_that_ignore_line_directives();
  uint32_t count = 0;
  SUCCEED(plugin->start(&count));
  for (uint32_t index = 0; index < count; index++) adopts(index);
  return 0;
}
