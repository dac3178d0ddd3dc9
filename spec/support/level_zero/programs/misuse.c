/* Uses the Level Zero test driver in one named way, most of them forbidden.
 *   misuse SCENARIO FILE.spv
 * The module has the kernels one(global int *) and two(global int *), which store 1 and 2. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugins/level_zero/newer.h"

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : (printf("line %d: expected %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == ZE_RESULT_SUCCESS)

enum { SIZE = 64, COMPUTE = 1 };

static ze_driver_handle_t driver;
static ze_device_handle_t devices[2];
static ze_context_handle_t context;
static ze_command_list_handle_t immediate;
static ze_event_pool_handle_t pool;
static ze_event_handle_t gate, done;
static char *on_device;
static int *on_host;
static const char *module_path;

static const ze_group_count_t one_group = {1, 1, 1};
static const ze_device_mem_alloc_desc_t device_memory = {
    .stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};

static ze_event_handle_t new_event(uint32_t index) {
  ze_event_desc_t description = {
      .stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = index, .signal = ZE_EVENT_SCOPE_FLAG_HOST};
  ze_event_handle_t event;
  OK(zeEventCreate(pool, &description, &event));
  return event;
}

static ze_context_handle_t new_context(void) {
  ze_context_handle_t created;
  OK(zeContextCreate(driver, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC},
                     &created));
  return created;
}

static void set_up(void) {
  OK(zeInit(0));
  OK(zeDriverGet(&(uint32_t){1}, &driver));
  OK(zeDeviceGet(driver, &(uint32_t){2}, devices));
  context = new_context();
  ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                   .ordinal = COMPUTE};
  OK(zeCommandListCreateImmediate(context, devices[0], &queue, &immediate));
  ze_event_pool_desc_t events = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                 .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                 .count = 2};
  OK(zeEventPoolCreate(context, &events, 0, NULL, &pool));
  gate = new_event(0);
  done = new_event(1);
  ze_host_mem_alloc_desc_t host_memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  OK(zeMemAllocHost(context, &host_memory, SIZE, 0, (void **)&on_host));
  OK(zeMemAllocDevice(context, &device_memory, SIZE, 0, devices[0], (void **)&on_device));
  *on_host = 0;
}

static ze_module_handle_t module;

static ze_kernel_handle_t new_kernel(const char *name) {
  if (!module) {
    static uint8_t spirv[1 << 16];
    FILE *file = fopen(module_path, "rb");
    EXPECT(file);
    ze_module_desc_t description = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                    .inputSize = fread(spirv, 1, sizeof spirv, file),
                                    .pInputModule = spirv};
    fclose(file);
    OK(zeModuleCreate(context, devices[0], &description, &module, NULL));
  }
  ze_kernel_handle_t kernel;
  ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
  OK(zeKernelCreate(module, &description, &kernel));
  OK(zeKernelSetGroupSize(kernel, 1, 1, 1));
  return kernel;
}

static void launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel, void *argument) {
  OK(zeKernelSetArgumentValue(kernel, 0, sizeof argument, &argument));
  OK(zeCommandListAppendLaunchKernel(list, kernel, &one_group, NULL, 0, NULL));
}

static void hold_back(void) { OK(zeCommandListAppendWaitOnEvents(immediate, 1, &gate)); }

static void finish(void) {
  OK(zeCommandListAppendBarrier(immediate, done, 0, NULL));
  OK(zeEventHostSynchronize(done, UINT64_MAX));
  OK(zeEventHostReset(done));
}

static void fill(void *to, size_t size) {
  OK(zeCommandListAppendMemoryFill(immediate, to, &(int){7}, sizeof(int), size, NULL, 0, NULL));
}

/* ---- Mutable lists ---- */

static ze_command_list_handle_t recorded;
static ze_kernel_handle_t kernels[2];
static uint64_t command;

static void (*extension(const char *name))(void) {
  void (*function)(void) = NULL;
  OK(zeDriverGetExtensionFunctionAddress(driver, name, (void **)&function));
  return function;
}

static void record(uint32_t candidates) {
  offload_ze_flags is_mutable = {.stype = OFFLOAD_ZE_MUTABLE_LIST};
  ze_command_list_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
                                        .pNext = &is_mutable,
                                        .commandQueueGroupOrdinal = COMPUTE};
  OK(zeCommandListCreate(context, devices[0], &description, &recorded));
  kernels[0] = new_kernel("one");
  kernels[1] = new_kernel("two");
  offload_ze_flags parts = {.stype = OFFLOAD_ZE_COMMAND_ID,
                            .flags = OFFLOAD_ZE_MUTABLE_DISPATCH | OFFLOAD_ZE_MUTABLE_KERNEL};
  OK(((offload_ze_next_id_with_kernels_call *)extension(
      "zeCommandListGetNextCommandIdWithKernelsExp"))(recorded, &parts, candidates, kernels,
                                                      &command));
  launch(recorded, kernels[0], on_host);
  OK(zeCommandListClose(recorded));
}

static void run(void) {
  OK(((offload_ze_append_lists_call *)extension("zeCommandListImmediateAppendCommandListsExp"))(
      immediate, 1, &recorded, NULL, 0, NULL));
}

static void replace_kernel(void) {
  OK(((offload_ze_change_kernels_call *)extension("zeCommandListUpdateMutableCommandKernelsExp"))(
      recorded, 1, &command, &kernels[1]));
}

static void send_dispatch(void) {
  offload_ze_change count = {OFFLOAD_ZE_NEW_GROUP_COUNT, NULL, command, .group_count = &one_group};
  offload_ze_change size = {OFFLOAD_ZE_NEW_GROUP_SIZE, &count, command, .group_size = {1, 1, 1}};
  offload_ze_change argument = {OFFLOAD_ZE_NEW_ARGUMENT, &size, command,
                                .argument = {0, sizeof on_host, &on_host}};
  OK(((offload_ze_change_commands_call *)extension("zeCommandListUpdateMutableCommandsExp"))(
      recorded, &(offload_ze_flags){.stype = OFFLOAD_ZE_CHANGES, .next = &argument}));
}

/* ---- What is allowed ---- */

static void run_later(void) {
  hold_back();
  launch(immediate, new_kernel("one"), on_host);
  OK(zeCommandListAppendBarrier(immediate, done, 0, NULL));
  EXPECT(zeEventHostSynchronize(done, 1000000) == ZE_RESULT_NOT_READY && *on_host == 0);
  OK(zeEventHostSignal(gate));
  OK(zeEventHostSynchronize(done, UINT64_MAX));
  EXPECT(*on_host == 1);
}

static void reorder(void) {
  hold_back();
  launch(immediate, new_kernel("one"), on_host);
  launch(immediate, new_kernel("two"), on_host);
  OK(zeEventHostSignal(gate));
  finish();
  EXPECT(*on_host == 1);
}

static void mutate(void) {
  record(2);
  run();
  finish();
  EXPECT(*on_host == 1);
  replace_kernel();
  send_dispatch();
  OK(zeCommandListClose(recorded));
  run();
  finish();
  EXPECT(*on_host == 2);
}

/* The system reports a bad address where a load would fault. */
static void hide_device_memory(void) {
  int ends[2];
  EXPECT(pipe(ends) == 0);
  EXPECT(write(ends[1], on_host, 1) == 1);
  EXPECT(write(ends[1], on_device, 1) == -1);
}

/* ---- What is not ---- */

static void free_busy_memory(void) {
  hold_back();
  fill(on_device, SIZE);
  zeMemFree(context, on_device);
}

static void free_twice(void) {
  OK(zeMemFree(context, on_device));
  zeMemFree(context, on_device);
}

static void overrun(void) { fill(on_device + sizeof(int), SIZE); }

static void misalign_fill(void) { fill(on_device + 1, sizeof(int)); }

static void overlap(void) {
  zeCommandListAppendMemoryCopy(immediate, on_device, on_device + 1, 2, NULL, 0, NULL);
}

static void mix_contexts(void) {
  OK(zeMemAllocDevice(new_context(), &device_memory, SIZE, 0, devices[0], (void **)&on_device));
  fill(on_device, SIZE);
}

static void reach_stranger(void) {
  OK(zeMemAllocDevice(context, &device_memory, SIZE, 0, devices[1], (void **)&on_device));
  fill(on_device, SIZE);
}

static void omit_type(void) {
  zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){0}, SIZE, 0, devices[0],
                   (void **)&on_device);
}

static void allocate_too_much(void) {
  zeMemAllocDevice(context, &device_memory, (size_t)5 << 30, 0, devices[0], (void **)&on_device);
}

static void reach_too_far(void) {
  ze_relaxed_allocation_limits_exp_desc_t relaxed = {
      .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
      .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
  ze_device_mem_alloc_desc_t large = {.stype = device_memory.stype, .pNext = &relaxed};
  OK(zeMemAllocDevice(context, &large, (size_t)5 << 30, 0, devices[0], (void **)&on_device));
  launch(immediate, new_kernel("one"), on_device);
}

static void signal_twice(void) {
  OK(zeCommandListAppendBarrier(immediate, done, 0, NULL));
  OK(zeCommandListAppendBarrier(immediate, done, 0, NULL));
  OK(zeCommandListAppendBarrier(immediate, gate, 0, NULL));
  zeEventHostSynchronize(gate, UINT64_MAX);
}

static void reset_awaited_event(void) {
  hold_back();
  zeEventHostReset(gate);
}

static void use_destroyed_event(void) {
  OK(zeEventDestroy(gate));
  hold_back();
}

static void share_index(void) { new_event(0); }

static void destroy_pool_first(void) { zeEventPoolDestroy(pool); }

static void export_private_pool(void) {
  zeEventPoolGetIpcHandle(pool, &(ze_ipc_event_pool_handle_t){0});
}

static void destroy_busy_list(void) {
  hold_back();
  zeCommandListDestroy(immediate);
}

static void close_immediate_list(void) { zeCommandListClose(immediate); }

static void omit_argument(void) {
  zeCommandListAppendLaunchKernel(immediate, new_kernel("one"), &one_group, NULL, 0, NULL);
}

static void pass_host_pointer(void) { launch(immediate, new_kernel("one"), &(int){0}); }

static void destroy_module_first(void) {
  new_kernel("one");
  zeModuleDestroy(module);
}

static void run_busy_list(void) {
  record(1);
  hold_back();
  run();
  run();
}

static void run_freed_argument(void) {
  record(1);
  OK(zeMemFree(context, on_host));
  run();
}

static void change_busy_list(void) {
  record(1);
  hold_back();
  run();
  send_dispatch();
}

static void run_unclosed_change(void) {
  record(1);
  send_dispatch();
  run();
}

static void name_unlisted_kernel(void) {
  record(1);
  replace_kernel();
}

static void keep_old_arguments(void) {
  record(2);
  replace_kernel();
  zeCommandListClose(recorded);
}

static void *set_group_for_ever(void *kernel) {
  while (!zeKernelSetGroupSize(kernel, 1, 1, 1)) continue;
  return NULL;
}

static void share_kernel(void) {
  pthread_t thread;
  ze_kernel_handle_t kernel = new_kernel("one");
  EXPECT(pthread_create(&thread, NULL, set_group_for_ever, kernel) == 0);
  set_group_for_ever(kernel);
}

int main(int count, char **arguments) {
#define S(name) {#name, name},
  static const struct {
    const char *name;
    void (*run)(void);
    /* clang-format off */
  } scenarios[] = {
      S(run_later) S(reorder) S(mutate) S(hide_device_memory) S(free_busy_memory) S(free_twice)
      S(overrun) S(misalign_fill) S(overlap) S(mix_contexts) S(reach_stranger) S(omit_type)
      S(allocate_too_much) S(reach_too_far) S(signal_twice) S(reset_awaited_event)
      S(use_destroyed_event) S(share_index) S(destroy_pool_first) S(export_private_pool)
      S(destroy_busy_list) S(close_immediate_list) S(omit_argument) S(pass_host_pointer)
      S(destroy_module_first) S(run_busy_list) S(run_freed_argument) S(change_busy_list)
      S(run_unclosed_change) S(name_unlisted_kernel) S(keep_old_arguments) S(share_kernel)};
  /* clang-format on */
  EXPECT(count == 3);
  module_path = arguments[2];
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(scenarios[i].name, arguments[1]) != 0) continue;
    set_up();
    scenarios[i].run();
    return 0;
  }
  printf("no scenario is called %s\n", arguments[1]);
  return 1;
}
