/* Element types, and exact conversion between them and a script's numbers. */
#ifndef OFFLOAD_CORE_MEMORY_NUMBER_H
#define OFFLOAD_CORE_MEMORY_NUMBER_H

#include "base/error.h"

typedef enum offload_number_kind {
  OFFLOAD_INTEGER,
  OFFLOAD_REAL,
  OFFLOAD_TRUTH
} offload_number_kind;

typedef struct offload_number {
  offload_number_kind kind;
  union {
    int64_t integer; /* a truth is 0 or 1 */
    double real;
  };
} offload_number;

/* "f32" and so on, for the element types. */
extern const char *const offload_type_names[];

static inline uint32_t offload_type_size(offload_type type) {
  static const unsigned char sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 1, 1, 8, 16};
  return sizes[type];
}

enum { OFFLOAD_MAX_ELEMENT_BYTES = 16 };

static inline bool offload_is_element_type(uint32_t type) {
  return type <= OFFLOAD_C128 && type != OFFLOAD_OPAQUE;
}

static inline bool offload_is_complex(offload_type type) { return type >= OFFLOAD_C64; }

/* The type of a complex type's two parts, or else the type itself. */
static inline offload_type offload_part_type(offload_type type) {
  return type == OFFLOAD_C64 ? OFFLOAD_F32 : type == OFFLOAD_C128 ? OFFLOAD_F64 : type;
}

/* Writes one element. Floats round; an integer type refuses what it cannot hold, but
 * u64 takes a negative integer as its 64 bits, which is how Lua writes large ones. */
offload_status offload_store_number(offload_type type, offload_number number, void *to);

/* Writes one element of a complex type from its real and imaginary parts. */
offload_status offload_store_complex(offload_type type, const offload_number parts[2], void *to);

/* Reads one element of a type that is not complex. */
offload_number offload_load_number(offload_type type, const void *from);

/* The number as an integer, if it is one exactly. */
bool offload_exact_integer(offload_number number, int64_t *integer);

typedef struct offload_text {
  char text[160];
} offload_text;

offload_text offload_number_text(offload_number number);

#endif
