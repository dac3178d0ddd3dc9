/* The file that holds recorded launches; docs/internals/formats.md gives its layout.
 *
 * Each launch stands alone, with all the memory that it was given. Equal bytes, be they
 * code or memory, are stored once, as a numbered blob. */
#ifndef OFFLOAD_CORE_RECORD_RECORDING_H
#define OFFLOAD_CORE_RECORD_RECORDING_H

#include "base/hash.h"
#include "base/list.h"

#define OFFLOAD_RECORDING_MAGIC "OFFLDREC"
#define OFFLOAD_NO_REGION UINT32_MAX

enum { OFFLOAD_RECORDING_VERSION = 1, OFFLOAD_REGION_ALIGNMENT = 128 };

typedef enum offload_entry_kind {
  OFFLOAD_ENTRY_BLOB = 1,
  OFFLOAD_ENTRY_LAUNCH,
  OFFLOAD_ENTRY_END
} offload_entry_kind;

typedef struct offload_blob {
  const char *bytes;
  size_t size;
} offload_blob;

/* A program's variable, or the union of arguments that overlap. */
typedef struct offload_region {
  const char *variable;   /* empty for none */
  uint32_t lead;          /* its first byte's distance past OFFLOAD_REGION_ALIGNMENT */
  uint32_t before, after; /* blobs of equal size */
} offload_region;

typedef struct offload_recorded_argument {
  offload_space space;
  offload_type type;
  uint32_t region;       /* of a global or constant pointer, unless it is null */
  uint64_t offset, size; /* in that region; `size` also for a value and for local memory */
  const void *value;
} offload_recorded_argument;

typedef struct offload_recorded_call {
  int64_t id, argument, result;
} offload_recorded_call;

/* Its strings and values are borrowed. Zeros are an empty one. */
typedef struct offload_recorded_launch {
  const char *kernel;
  const char *device, *device_name, *driver;
  uint32_t program; /* a blob that holds a bundle */
  offload_range range;
  OFFLOAD_LIST(offload_region) regions;
  OFFLOAD_LIST(offload_recorded_argument) arguments;
  OFFLOAD_LIST(offload_recorded_call) calls;
} offload_recorded_launch;

/* It points into the bytes that it was read from. Zeros are an empty one. */
typedef struct offload_recording {
  OFFLOAD_LIST(offload_blob) blobs, launches;
} offload_recording;

/* The checksum after an entry, which also covers every earlier one. It starts as zeros. */
offload_hash offload_chain_entry(offload_hash chain, offload_entry_kind kind, offload_hash payload);

void offload_write_launch(const offload_recorded_launch *launch, offload_buffer *payload);

/* Takes any bytes, and checks all of them. The caller frees the recording whatever the outcome. */
offload_status offload_read_recording(const char *name, const void *bytes, size_t size,
                                      offload_recording *recording);

/* Replaces what `launch` holds. */
offload_status offload_read_launch(const offload_recording *recording, size_t index,
                                   offload_recorded_launch *launch);

void offload_free_launch(offload_recorded_launch *launch);
void offload_free_recording(offload_recording *recording);

#endif
