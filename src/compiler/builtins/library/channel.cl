/* The kernel's side of language/channel_layout.h: printf's records, and offload_call. */

#include "language/channel_layout.h"

extern global ulong __offload_ring_channel;
#define CHANNEL ((volatile global offload_channel_memory *)__offload_ring_channel)

HELPER ulong take(volatile global ulong *counter, ulong amount) {
  return __sync_fetch_and_add(counter, amount);
}

#ifdef CUDA
HELPER void pause(ulong polls) { (void)polls; }
HELPER void abandon(void) { __asm volatile("exit;"); }
#else
int sched_yield(void);
int usleep(uint);

/* The thread that answers may need this processor. */
HELPER void pause(ulong polls) {
  if (polls < 4096)
    sched_yield();
  else
    usleep(50);
}

/* The host target makes this end the work-item's group. */
void __offload_abandon(void);
HELPER void abandon(void) { __offload_abandon(); }
#endif

/* A place counts words from the ring's start, or is 0 for a record that could never fit. */
ulong __offload_print_begin(ulong words) {
  if (words > OFFLOAD_RECORD_WORDS) {
    take(&CHANNEL->lost_records, 1);
    return 0;
  }
  ulong start = take(&CHANNEL->reserved_words, words);
  if (start + words > OFFLOAD_RECORD_WORDS) {
    for (ulong polls = 0; start + words > CHANNEL->freed_words + OFFLOAD_RECORD_WORDS; polls++)
      pause(polls);
    fence_system();
  }
  return start + 1;
}

ulong __offload_print_word(ulong place, ulong word) {
  if (!place) return 0;
  CHANNEL->records[place % OFFLOAD_RECORD_WORDS] = word;
  return place + 1;
}

ulong __offload_text_words(constant uchar *text) {
  ulong length = 0;
  /* Volatile, or the optimiser would make this a call of strlen. */
  while (((volatile constant uchar *)text)[length]) length++;
  return length / 8 + 1;
}

ulong __offload_print_text(ulong place, constant uchar *text) {
  ulong words = __offload_text_words(text);
  place = __offload_print_word(place, OFFLOAD_ITEM_TAG(OFFLOAD_ITEM_TEXT, 8, words));
#pragma nounroll
  for (; words > 0; words--) {
    ulong word = 0;
#pragma nounroll
    for (uint shift = 0; shift < 64 && *text; shift += 8) word |= (ulong)*text++ << shift;
    place = __offload_print_word(place, word);
  }
  return place;
}

int __offload_print_end(ulong place, ulong words) {
  if (!place) return -1;
  fence_system();
  CHANNEL->records[(place - words) % OFFLOAD_RECORD_WORDS] = words;
  return 0;
}

/* Asking and collecting share one loop, so that work-items in lockstep cannot wait for
 * each other at its end while one of them holds a port. */
long offload_call(int id, long x) {
  ulong call = take(&CHANNEL->calls, 1) + 1;
  volatile global offload_port *port = &CHANNEL->ports[(call - 1) % OFFLOAD_PORTS];
  ulong previous = call > OFFLOAD_PORTS ? call - OFFLOAD_PORTS : 0, result = 0;
  volatile bool asked = false, done = false;
  for (ulong polls = 0; !done; polls++) {
    if (!asked && port->finished == previous) {
      port->id = (ulong)id;
      port->argument = (ulong)x;
      fence_system();
      port->asked = call;
      asked = true;
    } else if (asked && port->answered == call) {
      fence_system();
      result = port->result;
      fence_system();
      port->finished = call;
      done = true;
    } else {
      if (polls % 16 == 1 && CHANNEL->cancelled) abandon();
      pause(polls);
    }
  }
  return (long)result;
}
