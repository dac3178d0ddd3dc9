#include "core/record/recording.h"

#include "language/interface.h"

enum { MAGIC_BYTES = sizeof OFFLOAD_RECORDING_MAGIC - 1 };

offload_hash offload_chain_entry(offload_hash chain, offload_entry_kind kind,
                                 offload_hash payload) {
  unsigned char bytes[2 * sizeof chain + 1];
  memcpy(bytes, &chain, sizeof chain);
  bytes[sizeof chain] = (unsigned char)kind;
  memcpy(bytes + sizeof chain + 1, &payload, sizeof payload);
  return offload_hash_bytes(bytes, sizeof bytes);
}

/* ---- Writing ---- */

static void write_argument(const offload_recorded_argument *argument, offload_buffer *payload) {
  offload_buffer_add_u32(payload, argument->space);
  offload_buffer_add_u32(payload, argument->type);
  if (argument->space == OFFLOAD_BY_VALUE) {
    offload_buffer_add_block(payload, argument->value, argument->size);
    return;
  }
  offload_buffer_add_u32(payload, argument->region);
  offload_buffer_add_u64(payload, argument->offset);
  offload_buffer_add_u64(payload, argument->size);
}

void offload_write_launch(const offload_recorded_launch *launch, offload_buffer *payload) {
  offload_buffer_add_string(payload, launch->kernel);
  offload_buffer_add_string(payload, launch->device);
  offload_buffer_add_string(payload, launch->device_name);
  offload_buffer_add_string(payload, launch->driver);
  offload_buffer_add_u32(payload, launch->program);
  offload_buffer_add_u32(payload, launch->range.dimensions);
  for (uint32_t axis = 0; axis < launch->range.dimensions; axis++) {
    offload_buffer_add_u64(payload, launch->range.global[axis]);
    offload_buffer_add_u32(payload, launch->range.group[axis]);
  }
  offload_buffer_add_u32(payload, (uint32_t)launch->regions.count);
  for (size_t i = 0; i < launch->regions.count; i++) {
    const offload_region *region = &launch->regions.items[i];
    offload_buffer_add_string(payload, region->variable);
    offload_buffer_add_u32(payload, region->lead);
    offload_buffer_add_u32(payload, region->before);
    offload_buffer_add_u32(payload, region->after);
  }
  offload_buffer_add_u32(payload, (uint32_t)launch->arguments.count);
  for (size_t i = 0; i < launch->arguments.count; i++)
    write_argument(&launch->arguments.items[i], payload);
  offload_buffer_add_u32(payload, (uint32_t)launch->calls.count);
  for (size_t i = 0; i < launch->calls.count; i++) {
    offload_buffer_add_u64(payload, (uint64_t)launch->calls.items[i].id);
    offload_buffer_add_u64(payload, (uint64_t)launch->calls.items[i].argument);
    offload_buffer_add_u64(payload, (uint64_t)launch->calls.items[i].result);
  }
}

/* ---- Reading a launch. A value out of range fails the reader, as running short does. ---- */

static void require(offload_reader *reader, bool condition) {
  if (!condition) reader->failed = true;
}

static void read_range(offload_reader *reader, offload_range *range) {
  *range = (offload_range){{1, 1, 1}, {1, 1, 1}, offload_read_u32(reader)};
  require(reader, range->dimensions >= 1 && range->dimensions <= 3);
  for (uint32_t axis = 0; axis < range->dimensions && !reader->failed; axis++) {
    range->global[axis] = offload_read_u64(reader);
    range->group[axis] = offload_read_u32(reader);
    require(reader, range->global[axis] - 1 < INT64_MAX && range->group[axis] >= 1);
  }
}

static offload_region read_region(offload_reader *reader, const offload_recording *recording) {
  offload_region region = {.variable = offload_read_string(reader)};
  region.lead = offload_read_u32(reader);
  region.before = offload_read_u32(reader);
  region.after = offload_read_u32(reader);
  const offload_blob *blobs = recording->blobs.items;
  require(reader, region.lead < OFFLOAD_REGION_ALIGNMENT &&
                      region.before < recording->blobs.count &&
                      region.after < recording->blobs.count &&
                      blobs[region.before].size == blobs[region.after].size);
  return region;
}

static offload_recorded_argument read_argument(offload_reader *reader,
                                               const offload_recording *recording,
                                               const offload_recorded_launch *launch) {
  uint32_t space = offload_read_u32(reader), type = offload_read_u32(reader);
  require(reader, space <= OFFLOAD_LOCAL_POINTER && type <= OFFLOAD_OPAQUE);
  offload_recorded_argument argument = {
      .space = (offload_space)space, .type = (offload_type)type, .region = OFFLOAD_NO_REGION};
  if (space == OFFLOAD_BY_VALUE) {
    size_t size = 0;
    argument.value = offload_read_block(reader, &size);
    argument.size = size;
    return argument;
  }
  argument.region = offload_read_u32(reader);
  argument.offset = offload_read_u64(reader);
  argument.size = offload_read_u64(reader);
  if (argument.region == OFFLOAD_NO_REGION) return argument;
  require(reader, space != OFFLOAD_LOCAL_POINTER && argument.region < launch->regions.count);
  if (reader->failed) return argument;
  uint64_t room = recording->blobs.items[launch->regions.items[argument.region].before].size;
  require(reader, argument.offset <= room && argument.size <= room - argument.offset);
  return argument;
}

static offload_recorded_call read_call(offload_reader *reader) {
  offload_recorded_call call = {.id = (int64_t)offload_read_u64(reader)};
  call.argument = (int64_t)offload_read_u64(reader);
  call.result = (int64_t)offload_read_u64(reader);
  return call;
}

offload_status offload_read_launch(const offload_recording *recording, size_t index,
                                   offload_recorded_launch *launch) {
  offload_blob entry = recording->launches.items[index];
  offload_reader *reader = &(offload_reader){.next = entry.bytes, .left = entry.size};
  launch->regions.count = launch->arguments.count = launch->calls.count = 0;
  launch->kernel = offload_read_string(reader);
  launch->device = offload_read_string(reader);
  launch->device_name = offload_read_string(reader);
  launch->driver = offload_read_string(reader);
  launch->program = offload_read_u32(reader);
  require(reader, launch->program < recording->blobs.count);
  read_range(reader, &launch->range);
  for (uint32_t left = offload_read_u32(reader); left && !reader->failed; left--)
    OFFLOAD_TRY(OFFLOAD_APPEND(&launch->regions, read_region(reader, recording)));
  uint32_t count = offload_read_u32(reader);
  require(reader, count <= OFFLOAD_MAX_PARAMETERS);
  for (; count && !reader->failed; count--)
    OFFLOAD_TRY(OFFLOAD_APPEND(&launch->arguments, read_argument(reader, recording, launch)));
  for (uint32_t left = offload_read_u32(reader); left && !reader->failed; left--)
    OFFLOAD_TRY(OFFLOAD_APPEND(&launch->calls, read_call(reader)));
  if (reader->failed || reader->left)
    return offload_fail(OFFLOAD_INVALID, "launch %zu is malformed", index + 1);
  return OFFLOAD_OK;
}

void offload_free_launch(offload_recorded_launch *launch) {
  free(launch->regions.items);
  free(launch->arguments.items);
  free(launch->calls.items);
  *launch = (offload_recorded_launch){0};
}

/* ---- Reading the file ---- */

static offload_status read_entries(offload_reader *reader, offload_recording *recording) {
  for (offload_hash chain = {0};;) {
    uint32_t kind = offload_read_u32(reader);
    offload_blob payload = {0};
    payload.bytes = offload_read_block(reader, &payload.size);
    const char *checksum = offload_read_bytes(reader, sizeof chain);
    if (reader->failed) return offload_fail(OFFLOAD_INVALID, "it is cut short");
    chain = offload_chain_entry(chain, (offload_entry_kind)kind,
                                offload_hash_bytes(payload.bytes, payload.size));
    if (kind < OFFLOAD_ENTRY_BLOB || kind > OFFLOAD_ENTRY_END ||
        memcmp(checksum, &chain, sizeof chain) != 0)
      return offload_fail(OFFLOAD_INVALID, "a checksum is wrong");
    if (kind == OFFLOAD_ENTRY_END)
      return reader->left ? offload_fail(OFFLOAD_INVALID, "bytes follow its end") : OFFLOAD_OK;
    OFFLOAD_TRY(kind == OFFLOAD_ENTRY_BLOB ? OFFLOAD_APPEND(&recording->blobs, payload)
                                           : OFFLOAD_APPEND(&recording->launches, payload));
  }
}

offload_status offload_read_recording(const char *name, const void *bytes, size_t size,
                                      offload_recording *recording) {
  offload_reader reader = {.next = bytes, .left = size};
  const char *magic = offload_read_bytes(&reader, MAGIC_BYTES);
  uint32_t version = offload_read_u32(&reader);
  if (reader.failed || memcmp(magic, OFFLOAD_RECORDING_MAGIC, MAGIC_BYTES) != 0)
    return offload_fail(OFFLOAD_INVALID, "%s is not a recording, or is cut short", name);
  if (version != OFFLOAD_RECORDING_VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "%s is a recording of version %u, and this offload reads version %d", name,
                        version, OFFLOAD_RECORDING_VERSION);
  offload_status status = read_entries(&reader, recording);
  offload_recorded_launch launch = {0};
  for (size_t i = 0; status == OFFLOAD_OK && i < recording->launches.count; i++)
    status = offload_read_launch(recording, i, &launch);
  offload_free_launch(&launch);
  if (status != OFFLOAD_INVALID) return status;
  return offload_fail(status, "the recording %s is damaged: %s", name, offload_error_message());
}

void offload_free_recording(offload_recording *recording) {
  free(recording->blobs.items);
  free(recording->launches.items);
  *recording = (offload_recording){0};
}
