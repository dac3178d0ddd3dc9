/* Looking at the values that a Lua kernel is given or has captured. */
#ifndef OFFLOAD_BINDING_CAPTURED_H
#define OFFLOAD_BINDING_CAPTURED_H

#include "binding/values.h"

/* A translation holds for all values of one class. An array's class also has its type and rank. */
enum {
  OFFLOAD_CLASS_OTHER,
  OFFLOAD_CLASS_NIL,
  OFFLOAD_CLASS_BOOLEAN,
  OFFLOAD_CLASS_INTEGER,
  OFFLOAD_CLASS_FLOAT,
  OFFLOAD_CLASS_STRING,
  OFFLOAD_CLASS_FUNCTION,
  OFFLOAD_CLASS_TABLE,
  OFFLOAD_CLASS_VECTOR,
  OFFLOAD_CLASS_STAND_IN, /* what offload_lua_resolve replaces, or a closed array */
  OFFLOAD_CLASS_ARRAY
};

int offload_lua_classify(lua_State *L, int index);

/* Pushes the dump of a Lua function, which is the same for all closures of its code, or else the
 * function itself. It allocates only if no closure of that code is known to be alive. */
void offload_lua_push_code(lua_State *L, int index);

/* The greatest power of two up to 32 that divides the array's address; 0 if it is strided. */
static inline int64_t offload_alignment_of(const offload_array *array) {
  uint64_t address = (array->block->memory.address + array->offset) | 32;
  return array->contiguous ? (int64_t)(address & -address) : 0;
}

#endif
