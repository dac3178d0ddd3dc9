/* printf in kernels. */
#include "core/program/channel_format.h"
#include "driver.h"
#include "language/channel_layout.h"
#include "plugins/host/program.h"

static pthread_mutex_t printing = PTHREAD_MUTEX_INITIALIZER;
static offload_channel_memory *channel;

void offload_driver_begin_printing(const module *printer) {
  pthread_mutex_lock(&printing);
  if (!channel) channel = offload_driver_allocate(sizeof *channel);
  offload_memory variable;
  if (!offload_host_find_global(NULL, printer->program, OFFLOAD_CHANNEL_VARIABLE, &variable))
    *(void **)variable.host = channel;
}

void offload_driver_end_printing(offload_buffer *printed) {
  offload_word read = 0;
  while (read < OFFLOAD_RECORD_WORDS && channel->records[read]) {
    offload_word length = channel->records[read];
    offload_format_record(printed, &channel->records[read + 1], length - 1);
    read += length;
  }
  memset(channel->records, 0, read * sizeof *channel->records);
  channel->reserved_words = channel->lost_records = 0;
  pthread_mutex_unlock(&printing);
}
