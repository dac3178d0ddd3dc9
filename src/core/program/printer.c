#include "core/program/printer.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/threads.h"
#include "core/program/channel_format.h"

/* Text is handed on in pieces of about this size. */
enum { PIECE_BYTES = 1 << 16 };

/* The ring is crowded from this many words. The thread looks at it this often, and more often
 * while it stays crowded. */
enum { CROWDED_WORDS = OFFLOAD_RECORD_WORDS / 2 };
enum { QUIET_NANOSECONDS = 25000000, BUSY_NANOSECONDS = 100000 };

struct offload_printer {
  offload_device *device;
  offload_channel_memory *shared;
  pthread_t thread;
  pid_t process; /* that has the thread */

  pthread_mutex_t lock; /* for the rest, and for reading the ring */
  pthread_cond_t stop_asked;
  bool stopping;
  FILE *backlog; /* text that comes before the ring's, or NULL */
  off_t backlog_bytes;
  offload_word records_dropped;
};

/* Says whether it kept the text. */
typedef bool text_sink(offload_printer *printer, const char *text, size_t size);

static bool write_output(offload_printer *printer, const char *text, size_t size) {
  const offload_text_hook *output = &printer->device->runtime->output;
  output->write(output->context, text, size);
  return true;
}

static bool write_backlog(offload_printer *printer, const char *text, size_t size) {
  if (!printer->backlog) printer->backlog = tmpfile();
  if (!printer->backlog ||
      pwrite(fileno(printer->backlog), text, size, printer->backlog_bytes) != (ssize_t)size)
    return false;
  printer->backlog_bytes += (off_t)size;
  return true;
}

static void flush_backlog(offload_printer *printer) {
  if (!printer->backlog) return;
  char piece[BUFSIZ];
  for (off_t done = 0; done < printer->backlog_bytes;) {
    off_t left = printer->backlog_bytes - done;
    ssize_t size =
        pread(fileno(printer->backlog), piece, left < BUFSIZ ? (size_t)left : BUFSIZ, done);
    if (size <= 0) break;
    write_output(printer, piece, (size_t)size);
    done += size;
  }
  fclose(printer->backlog);
  printer->backlog = NULL;
  printer->backlog_bytes = 0;
}

/* Formats the oldest record and gives its room back. False if a kernel has yet to finish it. */
static bool take_record(offload_channel_memory *shared, offload_buffer *text) {
  size_t start = shared->freed_words % OFFLOAD_RECORD_WORDS, word = sizeof(offload_word);
  offload_word *record = &shared->records[start],
               length = __atomic_load_n(record, __ATOMIC_ACQUIRE);
  if (length == 0 || length > OFFLOAD_RECORD_WORDS) return false;
  size_t head = length < OFFLOAD_RECORD_WORDS - start ? length : OFFLOAD_RECORD_WORDS - start;
  if (head == length) {
    offload_format_record(text, record + 1, length - 1);
  } else {
    offload_buffer whole = {0};
    offload_buffer_add(&whole, record, head * word);
    offload_buffer_add(&whole, shared->records, (length - head) * word);
    if (whole.failed)
      text->failed = true;
    else
      offload_format_record(text, (const offload_word *)whole.bytes + 1, length - 1);
    offload_buffer_free(&whole);
  }
  memset(record, 0, head * word);
  memset(shared->records, 0, (length - head) * word);
  __atomic_store_n(&shared->freed_words, shared->freed_words + length, __ATOMIC_RELEASE);
  return true;
}

/* Takes one lap of the ring at most, so that a kernel which prints without end cannot hold it. */
static void take_records(offload_printer *printer, text_sink *sink) {
  offload_word end = printer->shared->freed_words + OFFLOAD_RECORD_WORDS;
  for (bool more = true; more;) {
    offload_buffer text = {0};
    offload_word records = 0;
    while (!text.failed && text.size < PIECE_BYTES &&
           (more = printer->shared->freed_words < end && take_record(printer->shared, &text)))
      records++;
    if (text.failed || (text.size && !sink(printer, text.bytes, text.size)))
      printer->records_dropped += records;
    offload_buffer_free(&text);
  }
}

static offload_word reserved_words(const offload_printer *printer) {
  return __atomic_load_n(&printer->shared->reserved_words, __ATOMIC_ACQUIRE);
}

static void *watch(void *argument) {
  offload_printer *printer = argument;
  pthread_mutex_lock(&printer->lock);
  for (long pause = QUIET_NANOSECONDS; !printer->stopping;) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + pause) / 1000000000;
    until.tv_nsec = (until.tv_nsec + pause) % 1000000000;
    pthread_cond_clockwait(&printer->stop_asked, &printer->lock, CLOCK_MONOTONIC, &until);
    offload_word freed = printer->shared->freed_words;
    if (reserved_words(printer) >= freed + CROWDED_WORDS) take_records(printer, write_backlog);
    pause = printer->shared->freed_words != freed ? BUSY_NANOSECONDS
            : 2 * pause < QUIET_NANOSECONDS       ? 2 * pause
                                                  : QUIET_NANOSECONDS;
  }
  pthread_mutex_unlock(&printer->lock);
  return NULL;
}

offload_status offload_printer_start(offload_device *device, offload_channel_memory *shared,
                                     offload_printer **printer) {
  offload_printer *made = malloc(sizeof *made);
  if (!made) return offload_out_of_memory();
  *made = (offload_printer){.device = device,
                            .shared = shared,
                            .process = getpid(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .stop_asked = PTHREAD_COND_INITIALIZER};
  offload_status status = offload_start_thread(&made->thread, 0, watch, made);
  if (status == OFFLOAD_OK)
    *printer = made;
  else
    free(made);
  return status;
}

/* No kernel is using the ring. */
static void start_afresh(offload_printer *printer) {
  offload_channel_memory *shared = printer->shared;
  offload_word lost = shared->lost_records + printer->records_dropped;
  if (lost) {
    char note[192];
    snprintf(note, sizeof note,
             "\n[offload: there was no room for the output of %" PRIu64 " printf calls on %s]\n",
             (uint64_t)lost, printer->device->id);
    write_output(printer, note, strlen(note));
  }
  /* A kernel that faulted may have left a record unfinished. */
  if (shared->freed_words != shared->reserved_words)
    memset(shared->records, 0, sizeof shared->records);
  shared->reserved_words = shared->freed_words = shared->lost_records = 0;
  printer->records_dropped = 0;
}

void offload_printer_flush(offload_printer *printer, bool idle) {
  pthread_mutex_lock(&printer->lock);
  flush_backlog(printer);
  take_records(printer, write_output);
  if (idle) start_afresh(printer);
  pthread_mutex_unlock(&printer->lock);
}

void offload_printer_stop(offload_printer *printer) {
  if (printer->process == getpid()) {
    pthread_mutex_lock(&printer->lock);
    printer->stopping = true;
    pthread_cond_signal(&printer->stop_asked);
    pthread_mutex_unlock(&printer->lock);
    pthread_join(printer->thread, NULL);
  }
  if (printer->backlog) fclose(printer->backlog);
  free(printer);
}
