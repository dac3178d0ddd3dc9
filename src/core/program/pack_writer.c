#include "core/program/pack_writer.h"

#include "core/program/job.h"

/* A call of offload_compile. */
typedef struct request {
  offload_recipe *recipe;
  const char *target, *backend;
  uint32_t features;
  const char *kernel, *variant; /* either may be NULL */
} request;

offload_status offload_pack_start(offload_runtime *runtime) {
  offload_packs *packs = NULL;
  OFFLOAD_TRY(offload_packs_get(runtime, &packs));
  packs->noting = true;
  return OFFLOAD_OK;
}

static const char *option_value(const char *const *options, const char *name) {
  for (; options && *options; options++)
    if (strcmp(*options, name) == 0) return options[1];
  return NULL;
}

static bool is_host(const char *target) { return strncmp(target, "host:", strlen("host:")) == 0; }

static bool is_cuda(const char *target) { return strncmp(target, "sm_", strlen("sm_")) == 0; }

offload_status offload_pack_note(const offload_compiler *compiler, const offload_recipe *recipe,
                                 const char *target, uint32_t features,
                                 const char *const *options) {
  offload_packs *packs = compiler->packs;
  offload_recipe stored = *recipe;
  if (!offload_recipe_is_source(recipe)) stored.kind = OFFLOAD_RECIPE_BITCODE;
  pthread_mutex_lock(&packs->lock);
  offload_recipe_write(&stored, &packs->requests);
  offload_buffer_add_string(&packs->requests, target);
  offload_buffer_add_u32(&packs->requests, features);
  offload_buffer_add_string(&packs->requests, option_value(options, "--kernel"));
  offload_buffer_add_string(&packs->requests, option_value(options, "--variant"));
  offload_status status = offload_buffer_status(&packs->requests);
  pthread_mutex_unlock(&packs->lock);
  return status;
}

typedef struct writer {
  offload_compiler compiler; /* it has no packs */
  offload_buffer *pack;
  OFFLOAD_LIST(offload_answer_entry) written; /* without their answers */
} writer;

static bool is_written(const writer *self, const offload_answer_entry *entry) {
  for (size_t i = 0; i < self->written.count; i++)
    if (memcmp(&self->written.items[i].key, &entry->key, sizeof entry->key) == 0 &&
        strcmp(self->written.items[i].target, entry->target) == 0)
      return true;
  return false;
}

/* A mistake in the source is an answer too: scripts and generated kernels may try what compiles.
 * The artifact is then left empty, as it is if the answer has been written before. */
static offload_status add_answer(writer *self, const request *call, offload_artifact *artifact) {
  const char *options[] = {call->kernel ? "--kernel" : "--lazy", call->kernel ? call->kernel : "1",
                           "--variant", call->variant, NULL};
  if (!call->variant) options[0] = NULL;
  offload_answer_entry entry = {.target = call->target, .backend = call->backend};
  OFFLOAD_TRY(
      offload_request_key(&self->compiler, call->recipe, call->features, options, &entry.key));
  if (is_written(self, &entry)) return OFFLOAD_OK;
  OFFLOAD_TRY(OFFLOAD_APPEND(&self->written, entry));
  offload_status status = offload_compile(&self->compiler, call->recipe, call->target,
                                          call->features, options, artifact);
  if (status != OFFLOAD_OK && status != OFFLOAD_COMPILE_FAILED && status != OFFLOAD_UNSUPPORTED)
    return status;
  if (status != OFFLOAD_OK && strcmp(call->backend, is_cuda(call->target) ? "host" : "cuda") == 0)
    offload_build_log(self->compiler.runtime, true, "not packed for %s: %s", call->target,
                      offload_error_message());
  offload_buffer_free(&artifact->warnings);
  offload_buffer answer = {0};
  offload_answer_write(status, artifact, &answer);
  entry.answer = (offload_reader){.next = answer.bytes, .left = answer.size};
  offload_pack_add(self->pack, &entry);
  status = offload_buffer_status(&answer);
  offload_buffer_free(&answer);
  return status;
}

static offload_status add_variant(writer *self, request call, const offload_artifact *program,
                                  const char *kernel, const char *variant) {
  call.recipe = &(offload_recipe){.kind = OFFLOAD_RECIPE_BITCODE,
                                  .name = call.recipe->name,
                                  .fast_math = call.recipe->fast_math,
                                  .bytes = program->saved};
  call.kernel = kernel;
  call.variant = variant;
  offload_artifact artifact = {0};
  offload_status status = add_answer(self, &call, &artifact);
  offload_artifact_free(&artifact);
  return status;
}

static offload_status add_program(writer *self, const request *call) {
  offload_artifact program = {0};
  offload_status status = add_answer(self, call, &program);
  bool has_variants = call->variant && program.saved.size;
  for (uint32_t i = 0; has_variants && i < program.interface.kernel_count; i++) {
    const char *kernel = program.interface.kernels[i].name;
    if (status == OFFLOAD_OK && program.partial)
      status = add_variant(self, *call, &program, kernel, call->variant);
    if (status == OFFLOAD_OK && strcmp(call->variant, OFFLOAD_PROVED_VARIANT) == 0)
      status = add_variant(self, *call, &program, kernel, OFFLOAD_CHECKED_VARIANT);
  }
  offload_artifact_free(&program);
  return status;
}

static offload_status add_for_target(writer *self, request call, const char *target) {
  call.target = target;
  OFFLOAD_TRY(add_program(self, &call));
  if (call.kernel || !call.variant || strcmp(call.variant, OFFLOAD_PLAIN_VARIANT) != 0)
    return OFFLOAD_OK;
  call.variant = OFFLOAD_PROVED_VARIANT; /* a restricted script gets no unchecked code */
  return add_program(self, &call);
}

static offload_status add_request(writer *self, const request *call, const char *const *targets,
                                  size_t count) {
  if (!is_host(call->target) && !is_cuda(call->target)) return add_program(self, call);
  bool replaced = false;
  for (size_t i = 0; i < count; i++) {
    OFFLOAD_TRY(add_for_target(self, *call, targets[i]));
    replaced |= is_host(targets[i]) && is_host(call->target);
  }
  return replaced ? OFFLOAD_OK : add_for_target(self, *call, call->target);
}

static offload_status add_requests(writer *self, offload_reader requests,
                                   const char *const *targets, size_t count) {
  while (requests.left) {
    request call = {0};
    OFFLOAD_TRY(offload_recipe_read(&requests, &call.recipe));
    call.target = offload_read_string(&requests);
    call.backend = is_host(call.target) ? "host" : is_cuda(call.target) ? "cuda" : "";
    call.features = offload_read_u32(&requests);
    const char *kernel = offload_read_string(&requests), *variant = offload_read_string(&requests);
    call.kernel = kernel[0] ? kernel : NULL;
    call.variant = variant[0] ? variant : NULL;
    offload_status status = add_request(self, &call, targets, count);
    offload_release(call.recipe);
    OFFLOAD_TRY(status);
  }
  return OFFLOAD_OK;
}

offload_status offload_pack_finish(offload_runtime *runtime, const char *const *targets,
                                   size_t target_count, offload_buffer *pack) {
  offload_packs *packs = NULL;
  OFFLOAD_TRY(offload_packs_get(runtime, &packs));
  writer self = {.pack = pack};
  OFFLOAD_TRY(offload_find_compiler(runtime, &self.compiler));
  self.compiler.packs = NULL;
  pthread_mutex_lock(&packs->lock);
  offload_buffer requests = packs->requests;
  packs->requests = (offload_buffer){0};
  pthread_mutex_unlock(&packs->lock);
  size_t start = pack->size;
  offload_pack_begin(pack);
  offload_status status =
      add_requests(&self, (offload_reader){.next = requests.bytes, .left = requests.size}, targets,
                   target_count);
  for (size_t i = 0; status == OFFLOAD_OK && i < packs->entries.count; i++)
    if (!is_written(&self, &packs->entries.items[i]))
      offload_pack_add(pack, &packs->entries.items[i]);
  offload_seal(pack, start);
  free(self.written.items);
  offload_buffer_free(&requests);
  OFFLOAD_TRY(status);
  if (pack->size - start > OFFLOAD_MAX_PACK_BYTES)
    return offload_fail(OFFLOAD_INVALID, "the pack would be above the limit of %d bytes",
                        OFFLOAD_MAX_PACK_BYTES);
  return offload_buffer_status(pack);
}
