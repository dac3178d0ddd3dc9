/* The smallest back end: ordinary memory, one built-in kernel, and every command run at once.
 * docs/internals/plugins.md walks through it. */
#include <lauxlib.h>
#include <lualib.h>
#include <offload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static offload_status start(uint32_t *count) {
  *count = 1;
  return OFFLOAD_OK;
}

static offload_status describe_device(uint32_t index, offload_device_info *info) {
  (void)index;
  *info = (offload_device_info){.name = "Tiny",
                                .type = OFFLOAD_ACCELERATOR,
                                .formats = 1 << OFFLOAD_BINARY,
                                .max_group = 1,
                                .memory = 1 << 30};
  return OFFLOAD_OK;
}

/* Devices, programs and queues need no state here, so their handles are NULL. */
static offload_status open_device(uint32_t index, void **device) {
  (void)index;
  *device = NULL;
  return OFFLOAD_OK;
}

static offload_status create_queue(void *device, void **queue) {
  *queue = device;
  return OFFLOAD_OK;
}

static offload_status free_object(void *device, void *object) {
  (void)device;
  free(object);
  return OFFLOAD_OK;
}

static offload_status acquire_memory(void *device, offload_memory *memory) {
  (void)device;
  if (memory->origin != OFFLOAD_ALLOCATED)
    return offload_fail(OFFLOAD_UNSUPPORTED, "tiny uses only its own memory");
  memory->state = aligned_alloc(128, (memory->size + 127) / 128 * 128);
  memory->address = (uintptr_t)memory->state;
  return memory->state ? OFFLOAD_OK : offload_fail(OFFLOAD_NO_MEMORY, "tiny is full");
}

static offload_status release_memory(void *device, offload_memory *memory) {
  return free_object(device, memory->state);
}

static char *bytes_of(offload_span span) { return (char *)span.memory->state + span.offset; }

static bool recognise(const void *bytes, size_t size) {
  return size == 4 && memcmp(bytes, "TINY", 4) == 0;
}

static offload_status load_program(void *device, const offload_image *image, void **program) {
  (void)image;
  *program = device;
  return OFFLOAD_OK;
}

static offload_status list_kernels(void *device, void *program, offload_receive_signature *receive,
                                   void *context) {
  (void)device, (void)program;
  static const offload_parameter parameters[] = {
      {.name = "x",
       .type_name = "float *",
       .space = OFFLOAD_GLOBAL_POINTER,
       .access = OFFLOAD_READ_WRITE,
       .type = OFFLOAD_F32,
       .lanes = 1,
       .size = 4,
       .alignment = 4},
      {.name = "factor",
       .type_name = "float",
       .space = OFFLOAD_BY_VALUE,
       .access = OFFLOAD_READ,
       .type = OFFLOAD_F32,
       .lanes = 1,
       .size = 4,
       .alignment = 4},
  };
  return receive(context, &(offload_signature){
                              .name = "scale", .parameters = parameters, .parameter_count = 2});
}

static offload_status find_function(void *device, void *program, const offload_signature *signature,
                                    void **function, offload_function_info *info) {
  (void)device, (void)signature;
  *function = program;
  *info = (offload_function_info){.max_group = 1};
  return OFFLOAD_OK;
}

static void scale(const offload_launch *launch) {
  offload_span x;
  float factor;
  memcpy(&x, launch->arguments + launch->signature->parameters[0].offset, sizeof x);
  memcpy(&factor, launch->arguments + launch->signature->parameters[1].offset, sizeof factor);
  for (uint64_t i = 0; i < launch->range.global[0] && i < x.size / sizeof factor; i++)
    ((float *)bytes_of(x))[i] *= factor;
}

static offload_status submit(void *queue, const offload_command *command) {
  (void)queue;
  const offload_fill *fill = &command->fill;
  if (command->kind == OFFLOAD_LAUNCH) scale(&command->launch);
  if (command->kind == OFFLOAD_COPY)
    memcpy(bytes_of(command->copy.to), bytes_of(command->copy.from), command->copy.to.size);
  for (uint64_t i = 0; command->kind == OFFLOAD_FILL && i < fill->to.size; i += fill->pattern_size)
    memcpy(bytes_of(fill->to) + i, fill->pattern, fill->pattern_size);
  return OFFLOAD_OK;
}

static offload_status upload(void *queue, offload_span to, const void *from) {
  (void)queue;
  memcpy(bytes_of(to), from, to.size);
  return OFFLOAD_OK;
}

static offload_status download(void *queue, void *to, offload_span from) {
  (void)queue;
  memcpy(to, bytes_of(from), from.size);
  return OFFLOAD_OK;
}

/* Nothing is ever pending, so an event is only the time of its latest record. */
static offload_status create_event(void *device, uint32_t flags, void **event) {
  (void)device, (void)flags;
  *event = calloc(1, sizeof(struct timespec));
  return *event ? OFFLOAD_OK : offload_fail(OFFLOAD_NO_MEMORY, "tiny is full");
}

static offload_status record_event(void *queue, void *event, uint64_t count) {
  (void)queue, (void)count;
  timespec_get(event, TIME_UTC);
  return OFFLOAD_OK;
}

static offload_status queue_wait(void *queue, void *event, uint64_t count) {
  (void)queue, (void)event, (void)count;
  return OFFLOAD_OK;
}

static offload_status wait_event(void *event, uint64_t count, uint64_t nanoseconds, bool *done) {
  (void)event, (void)count, (void)nanoseconds;
  *done = true;
  return OFFLOAD_OK;
}

static offload_status event_interval(void *earlier, void *later, double *seconds) {
  const struct timespec *from = earlier, *to = later;
  *seconds = (double)(to->tv_sec - from->tv_sec) + 1e-9 * (double)(to->tv_nsec - from->tv_nsec);
  return OFFLOAD_OK;
}

static const offload_plugin tiny = {
    .version = OFFLOAD_PLUGIN_VERSION,
    .name = "tiny",
    .start = start,
    .describe_device = describe_device,
    .open_device = open_device,
    .acquire_memory = acquire_memory,
    .release_memory = release_memory,
    .load_program = load_program,
    .unload_program = free_object,
    .find_function = find_function,
    .create_queue = create_queue,
    .destroy_queue = free_object,
    .submit = submit,
    .upload = upload,
    .download = download,
    .create_event = create_event,
    .destroy_event = free_object,
    .record_event = record_event,
    .queue_wait = queue_wait,
    .wait_event = wait_event,
    .event_interval = event_interval,
    .recognise = recognise,
    .list_kernels = list_kernels,
};

/* Views, pooling, checks and graphs all come from the core. */
static const char script[] =
    "local dev = offload.device 'tiny'\n"
    "local scale, x, factor = dev:program 'TINY'.scale, dev:arange(4), offload.param(2)\n"
    "local graph = dev:graph(function() scale(3, x:slice(2, 4), factor) end)\n"
    "graph:run()\n"
    "factor:set(5)\n"
    "graph:run()\n"
    "print(dev.id, table.concat(x:totable(), ' '))\n";

int main(void) {
  if (offload_register_plugin(&tiny) != OFFLOAD_OK) {
    fprintf(stderr, "%s\n", offload_error_message());
    return 1;
  }
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "offload", luaopen_offload, 1);
  int failed = luaL_dostring(L, script);
  if (failed) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return failed;
}
