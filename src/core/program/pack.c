#include "core/program/pack.h"

#include "base/file.h"
#include "core/program/bundle.h"
#include "core/program/variant.h"

enum { VERSION = 1, MAGIC_BYTES = sizeof OFFLOAD_PACK_MAGIC - 1 };

offload_status offload_packs_get(offload_runtime *runtime, offload_packs **packs) {
  if (!runtime->packs) {
    runtime->packs = malloc(sizeof **packs);
    if (!runtime->packs) return offload_out_of_memory();
    *runtime->packs = (offload_packs){.lock = PTHREAD_MUTEX_INITIALIZER};
  }
  *packs = runtime->packs;
  return OFFLOAD_OK;
}

void offload_packs_close(offload_runtime *runtime) {
  offload_packs *packs = runtime->packs;
  if (!packs) return;
  for (size_t i = 0; i < packs->files.count; i++) free(packs->files.items[i]);
  free(packs->files.items);
  free(packs->entries.items);
  offload_buffer_free(&packs->requests);
  free(packs);
  runtime->packs = NULL;
}

/* ---- The file ---- */

void offload_pack_begin(offload_buffer *pack) {
  offload_buffer_add(pack, OFFLOAD_PACK_MAGIC, MAGIC_BYTES);
  offload_buffer_add_u32(pack, VERSION);
}

void offload_pack_add(offload_buffer *pack, const offload_answer_entry *entry) {
  offload_buffer_add(pack, entry->key.bytes, sizeof entry->key.bytes);
  offload_buffer_add_string(pack, entry->target);
  offload_buffer_add_string(pack, entry->backend);
  offload_buffer_add_block(pack, entry->answer.next, entry->answer.left);
}

static offload_status read_entries(const char *name, const offload_buffer *file,
                                   offload_answer_entries *entries) {
  offload_reader reader;
  if (file->size < MAGIC_BYTES || memcmp(file->bytes, OFFLOAD_PACK_MAGIC, MAGIC_BYTES) != 0)
    return offload_fail(OFFLOAD_INVALID, "%s is not a pack; 'offload --pack' writes those", name);
  if (!offload_unseal(file->bytes, file->size, &reader))
    return offload_fail(OFFLOAD_INVALID, "the pack %s is damaged or truncated", name);
  offload_read_bytes(&reader, MAGIC_BYTES);
  uint32_t version = offload_read_u32(&reader);
  if (version != VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "the pack %s has version %u, and needs a newer offload", name, version);
  while (reader.left) {
    offload_answer_entry entry = {0};
    const char *key = offload_read_bytes(&reader, sizeof entry.key.bytes);
    entry.target = offload_read_string(&reader);
    entry.backend = offload_read_string(&reader);
    entry.answer.next = offload_read_block(&reader, &entry.answer.left);
    if (reader.failed) return offload_fail(OFFLOAD_INVALID, "the pack %s is damaged", name);
    memcpy(entry.key.bytes, key, sizeof entry.key.bytes);
    OFFLOAD_TRY(OFFLOAD_APPEND(entries, entry));
  }
  return OFFLOAD_OK;
}

/* Takes the file's bytes if it succeeds. */
static offload_status adopt(offload_runtime *runtime, const char *name, offload_buffer *file) {
  offload_packs *packs = NULL;
  OFFLOAD_TRY(offload_packs_get(runtime, &packs));
  pthread_mutex_lock(&packs->lock);
  size_t before = packs->entries.count;
  offload_status status = read_entries(name, file, &packs->entries);
  if (status == OFFLOAD_OK) status = OFFLOAD_APPEND(&packs->files, file->bytes);
  if (status == OFFLOAD_OK) {
    offload_hash both[2] = {packs->identity};
    memcpy(&both[1], file->bytes + file->size - sizeof both[1], sizeof both[1]); /* its seal */
    packs->identity = offload_hash_bytes(both, sizeof both);
    *file = (offload_buffer){0};
  } else {
    packs->entries.count = before;
  }
  pthread_mutex_unlock(&packs->lock);
  return status;
}

offload_status offload_packs_add(offload_runtime *runtime, const char *name, const void *bytes,
                                 size_t size) {
  if (size > OFFLOAD_MAX_PACK_BYTES)
    return offload_fail(OFFLOAD_INVALID, "%s is above the limit of %d bytes", name,
                        OFFLOAD_MAX_PACK_BYTES);
  offload_buffer file = {0};
  offload_status status = offload_buffer_receive(&file, bytes, size);
  if (status == OFFLOAD_OK) status = adopt(runtime, name, &file);
  offload_buffer_free(&file);
  return status;
}

offload_status offload_packs_add_file(offload_runtime *runtime, const char *path) {
  offload_buffer file = {0};
  offload_status status = offload_read_file(path, OFFLOAD_MAX_PACK_BYTES, &file);
  if (status == OFFLOAD_OK) status = adopt(runtime, path, &file);
  offload_buffer_free(&file);
  return status;
}

/* ---- Requests and answers ---- */

static bool begins(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* Of source, this adds all but the lines that name files. */
static void add_input(const offload_buffer *input, offload_buffer *parts) {
  if (strlen(input->bytes) != input->size) {
    offload_buffer_add(parts, input->bytes, input->size);
    return;
  }
  for (const char *line = input->bytes, *end; *line; line = end) {
    end = strchrnul(line, '\n');
    end += *end != 0;
    if (!begins(line, "#line ") && !begins(line, &OFFLOAD_MESSAGE_MARK[1]))
      offload_buffer_add(parts, line, (size_t)(end - line));
  }
}

offload_status offload_request_key(const offload_compiler *compiler, const offload_recipe *recipe,
                                   uint32_t features, const char *const *options,
                                   offload_hash *key) {
  offload_buffer input = {0}, parts = {0};
  offload_buffer_add_u32(&parts, features & (OFFLOAD_FEATURE_F64 | OFFLOAD_FEATURE_F16));
  offload_buffer_add_u32(&parts, recipe->fast_math | compiler->indirect << 1);
  offload_buffer_add_string(&parts, recipe->standard);
  for (; options && *options; options++)
    if (strcmp(*options, "--lazy") == 0)
      options++;
    else
      offload_buffer_add_string(&parts, *options);
  offload_recipe_compose(recipe, &input);
  offload_status status = offload_buffer_status(&input);
  if (status == OFFLOAD_OK) add_input(&input, &parts);
  if (status == OFFLOAD_OK) status = offload_buffer_status(&parts);
  *key = offload_hash_bytes(parts.bytes, parts.size);
  offload_buffer_free(&input);
  offload_buffer_free(&parts);
  return status;
}

void offload_answer_write(offload_status status, const offload_artifact *artifact,
                          offload_buffer *answer) {
  offload_buffer_add_u32(answer, status);
  if (status == OFFLOAD_OK)
    offload_artifact_write(artifact, answer);
  else
    offload_buffer_add_string(answer, offload_error_message());
}

static offload_status read_answer(offload_reader answer, offload_artifact *artifact) {
  uint32_t status = offload_read_u32(&answer);
  if (status != OFFLOAD_OK)
    return offload_fail(status > OFFLOAD_FAILED ? OFFLOAD_FAILED : (offload_status)status, "%s",
                        offload_read_string(&answer));
  offload_status read = offload_artifact_read(artifact, &answer);
  artifact->packed = true;
  if (read != OFFLOAD_OK) offload_artifact_free(artifact);
  return read;
}

offload_status offload_packs_answer(offload_packs *packs, offload_hash key, const char *target,
                                    bool *found, offload_artifact *artifact) {
  offload_answer_entry best = {0};
  pthread_mutex_lock(&packs->lock);
  for (size_t i = 0; i < packs->entries.count; i++) {
    const offload_answer_entry *entry = &packs->entries.items[i];
    if (memcmp(&entry->key, &key, sizeof key) == 0 && offload_target_runs(target, entry->target) &&
        (!best.target || strverscmp(entry->target, best.target) >= 0))
      best = *entry;
  }
  pthread_mutex_unlock(&packs->lock);
  *found = best.target;
  return *found ? read_answer(best.answer, artifact) : OFFLOAD_OK;
}

const char *offload_packs_backend(const offload_device *device) {
  const offload_packs *packs = device->runtime->packs;
  const char *backend = NULL;
  for (size_t i = 0; packs && i < packs->entries.count; i++) {
    const offload_answer_entry *entry = &packs->entries.items[i];
    if (!offload_target_runs(device->info->target, entry->target)) continue;
    backend = entry->backend;
    if (strcmp(backend, device->plugin->name) == 0) break;
  }
  return backend;
}
