/* The memory through which kernels print and call the host. This is read both as C
 * and as OpenCL C. Bundles keep kernels that expect this layout, so it cannot change
 * unless the variable's name does. */
#ifndef OFFLOAD_LANGUAGE_CHANNEL_LAYOUT_H
#define OFFLOAD_LANGUAGE_CHANNEL_LAYOUT_H

/* The program's variable that holds the channel's address. */
#define OFFLOAD_CHANNEL_VARIABLE "__offload_ring_channel"

/* The same in bundles whose kernels drop a record that would pass the end of the ring. That leaves
 * a gap at which the reader stops, so they cannot share a channel with kernels that wait. */
#define OFFLOAD_DROPPING_CHANNEL_VARIABLE "__offload_channel"

typedef __UINT64_TYPE__ offload_word;

enum { OFFLOAD_PORTS = 1024 };

/* Call number n, from 1, uses port (n - 1) % OFFLOAD_PORTS once the port's previous call
 * has `finished`. Each of the three counters holds the latest call to get that far. */
typedef struct offload_port {
  offload_word asked, answered, finished;
  offload_word id, argument, result;
  offload_word unused[2];
} offload_port;

/* A record is a word with its length in words, which is written last, and then items:
 * the format, and each argument. An item is a tag, and then either a word for each
 * lane, or text with a NUL in whole words. */
enum { OFFLOAD_ITEM_INTEGER, OFFLOAD_ITEM_REAL, OFFLOAD_ITEM_TEXT };
#define OFFLOAD_ITEM_TAG(kind, bits, words) ((kind) | (bits) << 8 | (offload_word)(words) << 16)
#define OFFLOAD_ITEM_KIND(tag) ((tag)&0xff)
#define OFFLOAD_ITEM_BITS(tag) ((tag) >> 8 & 0xff)
#define OFFLOAD_ITEM_WORDS(tag) ((tag) >> 16)

/* Records form a ring. The counts of words below run on past its end. */
enum { OFFLOAD_RECORD_WORDS = 1 << 20 };

typedef struct offload_channel_memory {
  /* A GPU's atomics are not atomic for the host, which so writes to one of these two
   * cache lines only while no kernel uses it. */
  offload_word reserved_words, lost_records, after_printing[14];
  offload_word calls, after_calls[15];
  /* Set when no more calls will be answered. A work-item that calls must then end. */
  offload_word cancelled;
  /* The host has read and zeroed so many words of records. */
  offload_word freed_words, after_freeing[14];
  offload_port ports[OFFLOAD_PORTS];
  offload_word records[OFFLOAD_RECORD_WORDS];
} offload_channel_memory;

#endif
