#include "core/profile/trace.h"

#include <inttypes.h>

enum { WRITE_BYTES = 1 << 16 };

/* The length of the well-formed UTF-8 sequence of several bytes at `text`, else 0. */
static size_t sequence_length(const unsigned char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  size_t length = *text >= 0xF8 ? 0 : *text >= 0xF0 ? 4 : *text >= 0xE0 ? 3 : *text >= 0xC0 ? 2 : 0;
  uint32_t point = *text & (0x7FU >> length);
  for (size_t i = 1; i < length; i++) {
    if (text[i] >> 6 != 2) return 0;
    point = point << 6 | (text[i] & 0x3F);
  }
  return point >= least[length] && point <= 0x10FFFF && point >> 11 != 0xD800 >> 11 ? length : 0;
}

static void add_string(offload_buffer *json, const char *string) {
  offload_buffer_add(json, "\"", 1);
  for (const unsigned char *next = (const unsigned char *)string; *next;) {
    bool plain = *next >= ' ' && *next < 0x80 && *next != '"' && *next != '\\';
    size_t length = plain ? 1 : sequence_length(next);
    if (length)
      offload_buffer_add(json, next, length);
    else
      offload_buffer_print(json, "\\u%04x", *next < 0x80 ? *next : 0xFFFD);
    next += length ? length : 1;
  }
  offload_buffer_add(json, "\"", 1);
}

/* Only integers are formatted, so that no locale can change the decimal point. */
static void add_microseconds(offload_buffer *json, const char *key, uint64_t nanoseconds) {
  offload_buffer_print(json, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000,
                       nanoseconds % 1000);
}

static offload_status write_text(offload_trace *trace, size_t least) {
  OFFLOAD_TRY(offload_buffer_status(&trace->text));
  size_t size = trace->text.size;
  if (size < least) return OFFLOAD_OK;
  trace->text.size = 0;
  return offload_file_write(&trace->file, trace->text.bytes, size);
}

offload_status offload_trace_open(offload_trace *trace, const char *path) {
  offload_buffer_print(&trace->text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
  return offload_file_create(&trace->file, path, OFFLOAD_FILE_DURABLE);
}

static void begin_event(offload_trace *trace, char phase, offload_track track, const char *name) {
  offload_buffer_print(&trace->text, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"name\":",
                       trace->has_events ? "," : "", phase, track.process, track.thread);
  add_string(&trace->text, name);
  trace->has_events = true;
}

static void add_name(offload_trace *trace, offload_track track, const char *what,
                     const char *name) {
  begin_event(trace, 'M', track, what);
  offload_buffer_print(&trace->text, ",\"args\":{\"name\":");
  add_string(&trace->text, name);
  offload_buffer_print(&trace->text, "}}");
}

offload_status offload_trace_name_track(offload_trace *trace, offload_track track,
                                        const char *process, const char *thread) {
  add_name(trace, track, "process_name", process);
  add_name(trace, track, "thread_name", thread);
  return write_text(trace, WRITE_BYTES);
}

static void add_range(offload_buffer *json, const offload_range *range) {
  for (uint32_t axis = 0; axis < range->dimensions; axis++)
    offload_buffer_print(json, "%s%" PRIu64, axis ? "," : ",\"range\":[", range->global[axis]);
  for (uint32_t axis = 0; axis < range->dimensions; axis++)
    offload_buffer_print(json, "%s%u", axis ? "," : "],\"group\":[", range->group[axis]);
  offload_buffer_print(json, "]");
}

offload_status offload_trace_add(offload_trace *trace, const offload_slice *slice) {
  offload_buffer *json = &trace->text;
  begin_event(trace, 'X', slice->track, slice->name);
  add_microseconds(json, "ts", slice->start);
  add_microseconds(json, "dur", slice->duration);
  offload_buffer_print(json, ",\"cat\":\"%s\",\"args\":{\"line\":", slice->category);
  add_string(json, slice->line);
  if (slice->range)
    add_range(json, slice->range);
  else
    offload_buffer_print(json, ",\"bytes\":%" PRIu64, slice->bytes);
  offload_buffer_print(json, "}}");
  return write_text(trace, WRITE_BYTES);
}

offload_status offload_trace_commit(offload_trace *trace) {
  offload_buffer_print(&trace->text, "\n]}\n");
  OFFLOAD_TRY(write_text(trace, 0));
  return offload_file_commit(&trace->file);
}

void offload_trace_free(offload_trace *trace) {
  offload_file_abandon(&trace->file);
  offload_buffer_free(&trace->text);
}
