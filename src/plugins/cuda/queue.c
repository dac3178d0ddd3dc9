#include "plugins/cuda/queue.h"

#include <stdlib.h>

#include "language/status_layout.h"
#include "plugins/cuda/call.h"
#include "plugins/cuda/garbage.h"
#include "plugins/cuda/memory.h"
#include "plugins/waiters.h"

/* The stream that the plugin made for the queue, or NULL. */
static CUstream own_stream(const offload_cuda_queue *queue) {
  return queue->adopted ? queue->detour : queue->stream;
}

static offload_status keep_queue(offload_cuda_queue made, void **result) {
  offload_cuda_queue *queue = malloc(sizeof *queue);
  if (!queue) {
    if (own_stream(&made)) offload_cuda.cuStreamDestroy(own_stream(&made));
    return offload_out_of_memory();
  }
  *queue = made;
  *result = queue;
  return OFFLOAD_OK;
}

offload_status offload_cuda_create_queue(void *device, void **result) {
  offload_cuda_queue queue = {.device = device};
  CUDA_ENTER(queue.device->context);
  CUDA_TRY("create a stream", cuStreamCreate(&queue.stream, CU_STREAM_NON_BLOCKING));
  return keep_queue(queue, result);
}

offload_status offload_cuda_adopt_queue(void *device, void *stream, void **result) {
  offload_cuda_queue queue = {
      .device = device, .stream = stream, .adopted = true, .is_shared = true};
  CUDA_ENTER(queue.device->context);
  /* The per-thread handle names another stream on each thread, and a Lua state may change threads.
   * The legacy stream is ordered with all of those. */
  if (queue.stream == CU_STREAM_LEGACY || queue.stream == CU_STREAM_PER_THREAD) {
    queue.stream = CU_STREAM_LEGACY;
    CUDA_TRY("create a stream", cuStreamCreate(&queue.detour, CU_STREAM_DEFAULT));
    return keep_queue(queue, result);
  }
  CUcontext owner;
  CUDA_TRY("adopt the stream", cuStreamGetCtx(queue.stream, &owner));
  if (owner != queue.device->context)
    return offload_fail(OFFLOAD_INVALID, "the stream belongs to another CUDA context");
  return keep_queue(queue, result);
}

offload_status offload_cuda_destroy_queue(void *device, void *handle) {
  (void)device;
  offload_cuda_forget_long_work(handle);
  offload_cuda_queue queue = *(offload_cuda_queue *)handle;
  offload_forget_waiters(handle);
  free(handle);
  offload_cuda_free_workspace(queue.device, &queue.workspace);
  if (!own_stream(&queue)) return OFFLOAD_OK;
  CUDA_ENTER(queue.device->context);
  offload_cuda_collect(queue.device->context, false);
  return CUDA_CALL("destroy a stream", cuStreamDestroy(own_stream(&queue)));
}

void offload_cuda_watch(void *handle, offload_watch watch) {
  ((offload_cuda_queue *)handle)->watch = watch;
}

offload_status offload_cuda_get_native(void *handle, void *queue, offload_native *native) {
  const offload_cuda_device *device = handle;
  if (queue) ((offload_cuda_queue *)queue)->is_shared = true;
  *native = (offload_native){
      .context = device->context,
      .device = (void *)(intptr_t)device->device, // NOLINT(performance-no-int-to-ptr)
      .queue = queue ? ((offload_cuda_queue *)queue)->stream : NULL};
  return OFFLOAD_OK;
}

static offload_status transfer(const offload_cuda_queue *queue, CUdeviceptr to, CUdeviceptr from,
                               size_t size) {
  CUDA_ENTER(queue->device->context);
  return CUDA_CALL("copy", cuMemcpyAsync(to, from, size, offload_cuda_stream(queue)));
}

/* The driver copies from host to host on the calling thread, after waiting for the stream. */
static bool suits_copy_engine(const offload_copy *copy) {
  return !copy->to.memory->host || !copy->from.memory->host;
}

/* A launch never starts early behind what may be a library's kernel. Behind the first use of a
 * cuFFT plan, on a GPU that other processes keep busy, that ends in an illegal address. */
static CUresult launch(offload_cuda_queue *queue, const offload_cuda_call *call) {
  static CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                    .value.programmaticStreamSerializationAllowed = 1};
  const CUDA_KERNEL_NODE_PARAMS *kernel = &call->kernel;
  bool starts_early =
      call->hidden.mode & OFFLOAD_CUDA_WAITS && !queue->ends_in_library && !queue->is_shared;
  queue->ends_in_library = false;
  CUlaunchConfig config = {.gridDimX = kernel->gridDimX,
                           .gridDimY = kernel->gridDimY,
                           .gridDimZ = kernel->gridDimZ,
                           .blockDimX = kernel->blockDimX,
                           .blockDimY = kernel->blockDimY,
                           .blockDimZ = kernel->blockDimZ,
                           .sharedMemBytes = kernel->sharedMemBytes,
                           .hStream = offload_cuda_stream(queue),
                           .attrs = &early,
                           .numAttrs = starts_early};
  return offload_cuda.cuLaunchKernelEx(&config, kernel->func, kernel->kernelParams, NULL);
}

/* Recent drivers take the context from the stream, which saves a push and a pop. */
static offload_status launch_in_context(offload_cuda_queue *queue, const offload_cuda_call *call) {
  CUcontext current = NULL;
  offload_cuda.cuCtxGetCurrent(&current);
  bool direct = current == queue->device->context || (!current && !queue->adopted);
  if (direct && launch(queue, call) == CUDA_SUCCESS) return OFFLOAD_OK;
  CUDA_USE_CONTEXT(queue->device->context);
  return offload_cuda_check(launch(queue, call), "launch");
}

/* A stream cannot be emptied, so a launch skips itself. The test slows the simplest kernels, and is
 * made only where the queue has work that may be endless. */
static void make_cancellable(offload_cuda_queue *queue, offload_cuda_call *call) {
  if (!offload_cuda_may_be_endless(queue)) return;
  offload_cuda_begin_long_work(queue);
  offload_cuda_add_mode(call, OFFLOAD_CUDA_CANCELLABLE);
  call->hidden.gate = queue->watch.status->address + offsetof(offload_status_block, cancelled);
}

static offload_status call_library(offload_cuda_queue *queue, const offload_command *command) {
  CUDA_ENTER(queue->device->context);
  offload_cuda_library_call call;
  OFFLOAD_TRY(offload_cuda_plan_library(&command->launch, &call));
  queue->ends_in_library = true;
  return offload_cuda_call_library(queue->device, &queue->workspace, &call,
                                   offload_cuda_stream(queue));
}

offload_status offload_cuda_submit(void *handle, const offload_command *command) {
  offload_cuda_queue *queue = handle;
  if (offload_cuda_is_library_call(command)) return call_library(queue, command);
  if (command->kind == OFFLOAD_COPY && suits_copy_engine(&command->copy))
    return transfer(queue, offload_cuda_address(command->copy.to),
                    offload_cuda_address(command->copy.from), command->copy.to.size);
  offload_cuda_call call;
  OFFLOAD_TRY(offload_cuda_prepare(&call, queue->device, command));
  if (offload_cuda_chains(command) && offload_cuda_is_small(&call, queue->device))
    offload_cuda_set_chaining(&call, queue->device, true);
  if (command->kind == OFFLOAD_LAUNCH) make_cancellable(queue, &call);
  offload_status status = launch_in_context(queue, &call);
  offload_cuda_end_long_work(queue);
  return status;
}

/* The lowest bit of a status block is set while its queue is cancelled, so it serves as a gate. */
offload_status offload_cuda_erase_if_cancelled(void *handle, offload_span span) {
  offload_cuda_queue *queue = handle;
  if (!offload_cuda_may_be_endless(queue)) return OFFLOAD_OK;
  offload_cuda_call call;
  OFFLOAD_TRY(offload_cuda_prepare(
      &call, queue->device, &(offload_command){OFFLOAD_FILL, .fill = {span, .pattern_size = 1}}));
  if (call.kernel.gridDimX > queue->device->processors)
    call.kernel.gridDimX = queue->device->processors;
  offload_cuda_set_chaining(&call, queue->device, true);
  offload_cuda_add_mode(&call, OFFLOAD_CUDA_GATED);
  call.hidden.gate = queue->watch.status->address;
  CUDA_USE_CONTEXT(queue->device->context);
  return offload_cuda_check(launch(queue, &call), "launch");
}

offload_status offload_cuda_upload(void *handle, offload_span to, const void *from) {
  return transfer(handle, offload_cuda_address(to), (uintptr_t)from, to.size);
}

offload_status offload_cuda_download(void *handle, void *to, offload_span from) {
  return transfer(handle, (uintptr_t)to, offload_cuda_address(from), from.size);
}

/* Page-locked memory is resident from the start, so only managed memory has anything to gain. */
offload_status offload_cuda_prefault(void *handle, offload_span span) {
  const offload_cuda_queue *queue = handle;
  if (span.memory->kind != OFFLOAD_SHARED_MEMORY || span.memory->origin != OFFLOAD_ALLOCATED)
    return OFFLOAD_OK;
  CUDA_ENTER(queue->device->context);
  return CUDA_CALL("prefetch",
                   cuMemPrefetchAsync(offload_cuda_address(span), span.size, queue->device->device,
                                      offload_cuda_stream(queue)));
}
