/* The summary of a kernel's accesses to memory: what offload-cc writes, and the core evaluates.
 *
 * A summary is a list of terms, each of which computes an integer from earlier ones, and a list of
 * accesses, whose offsets and conditions are terms.
 * docs/internals/summaries.md has the ideas behind it. */
#ifndef OFFLOAD_LANGUAGE_SUMMARY_H
#define OFFLOAD_LANGUAGE_SUMMARY_H

#include "base/buffer.h"
#include "offload_plugin.h"

enum { OFFLOAD_MAX_TERMS = 30000, OFFLOAD_MAX_ACCESSES = 8192 };

/* A term of any width holds its bits as a signed number, so extending its sign needs no term.
 * A truth is 0 or 1. Bundles store these numbers, so new operations go last. */
typedef enum offload_term_operation {
  OFFLOAD_TERM_CONSTANT,  /* `detail` */
  OFFLOAD_TERM_UNDEFINED, /* see offload_interval */
  OFFLOAD_TERM_UNKNOWN,   /* any value of the width, as a load gives */
  OFFLOAD_TERM_ARGUMENT,  /* at byte `detail` of the launch's arguments */

  /* `detail` is the axis. */
  OFFLOAD_TERM_GLOBAL_ID,
  OFFLOAD_TERM_GROUP_ID,
  OFFLOAD_TERM_LOCAL_ID,
  OFFLOAD_TERM_GLOBAL_SIZE,
  OFFLOAD_TERM_LOCAL_SIZE,

  /* These wrap if `detail` is 0. Otherwise a result that does not fit is undefined. */
  OFFLOAD_TERM_ADD,
  OFFLOAD_TERM_SUBTRACT,
  OFFLOAD_TERM_MULTIPLY,
  OFFLOAD_TERM_TRUNCATE,

  /* `detail` is OFFLOAD_AS_UNSIGNED or 0. */
  OFFLOAD_TERM_DIVIDE,
  OFFLOAD_TERM_REMAINDER,
  OFFLOAD_TERM_SHIFT_RIGHT,
  OFFLOAD_TERM_MIN,
  OFFLOAD_TERM_MAX,

  OFFLOAD_TERM_SHIFT_LEFT,
  OFFLOAD_TERM_AND,
  OFFLOAD_TERM_OR,
  OFFLOAD_TERM_XOR,
  OFFLOAD_TERM_ZERO_EXTEND, /* the low `detail` bits of a */
  OFFLOAD_TERM_COMPARE,     /* whether a has the relation `detail` to b */
  OFFLOAD_TERM_SELECT,      /* a ? b : c */
  OFFLOAD_TERM_NARROW,      /* a, at a place where it is known to have the relation `detail` to b */

  /* A loop's counter is bounded by induction. A guess is all that lies in the direction `detail`
   * from the first value a, in steps of b. A counter has the first value a, and b is its next value
   * as computed from the guess c. It is undefined unless both lie within that guess. */
  OFFLOAD_TERM_GUESS,
  OFFLOAD_TERM_COUNTER,
  /* The number of the trip that is asked about, but at most a / b. */
  OFFLOAD_TERM_TRIP,
  OFFLOAD_TERM_OPERATIONS
} offload_term_operation;

/* A relation is a sum of these. */
enum { OFFLOAD_IS_LESS = 1, OFFLOAD_IS_EQUAL = 2, OFFLOAD_IS_GREATER = 4, OFFLOAD_AS_UNSIGNED = 8 };

enum { OFFLOAD_UPWARDS, OFFLOAD_DOWNWARDS, OFFLOAD_DOWN_TO_ZERO };

typedef uint16_t offload_term_id;

/* Term 0 is the constant 0, which also stands for operands that are not used. */
typedef struct offload_term {
  uint8_t operation;
  uint8_t width; /* in bits, from 1 to 64 */
  offload_term_id a, b, c;
  int64_t detail;
} offload_term;

enum { OFFLOAD_NO_PARAMETER = UINT16_MAX };

typedef struct offload_summary_access {
  uint64_t size;      /* of the variable, if there is no parameter */
  uint32_t site;      /* in the kernel's checks */
  uint32_t bytes;     /* that it moves */
  uint16_t parameter; /* or OFFLOAD_NO_PARAMETER */
  uint16_t kind;      /* an offload_access */
  /* Whenever the access is made, `guard` may be true, and its first byte is within `offset`. */
  offload_term_id offset, guard;
  /* If `sure_guard` can only be true, the access is made at least once within `sure_offset`. */
  offload_term_id sure_offset, sure_guard;
} offload_summary_access;

/* The terms are sorted so that most launches evaluate few: constants come first, and then all that
 * the accesses' `offset` needs. */
typedef struct offload_summary {
  offload_term *terms;
  offload_summary_access *accesses;
  uint8_t *covered; /* for each parameter, whether all accesses through it are listed */
  uint32_t term_count, access_count, parameter_count;
  uint32_t constants_end, offsets_end;
  bool complete; /* every access that is not listed was proved when the kernel was compiled */
} offload_summary;

void offload_summary_write(const offload_summary *summary, offload_buffer *buffer);

/* Fails unless the summary is safe to evaluate for launches of that kernel. The caller frees it
 * whatever the outcome. */
offload_status offload_summary_read(offload_summary *summary, const offload_buffer *stored,
                                    const offload_signature *kernel);
void offload_summary_free(offload_summary *summary);

#endif
