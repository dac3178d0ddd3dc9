/* Nested Lua tables to and from the bytes of an array. */
#ifndef OFFLOAD_BINDING_TABLES_H
#define OFFLOAD_BINDING_TABLES_H

#include "binding/values.h"

typedef struct offload_lua_dtype {
  offload_type type;
  bool by_default; /* then an integer must not be rounded */
} offload_lua_dtype;

offload_status offload_lua_store(offload_lua_dtype dtype, offload_number number, void *to);

/* Converts a number or a boolean, or for a complex type also { re, im }, to an element. False if
 * the value is none of those. It raises if the type cannot hold the value. */
bool offload_lua_to_element(lua_State *L, int index, offload_lua_dtype dtype, void *to);

void offload_lua_push_element(lua_State *L, offload_type type, const void *from);

/* Whether the value is a list of two numbers. If so, gives them. */
bool offload_lua_to_pair(lua_State *L, int index, offload_number parts[2]);

/* Whether it is a list that an element or offload.math.complex gave. */
bool offload_lua_is_complex(lua_State *L, int index);

/* The shape that the first elements imply. A complex number is one element, and so for a complex
 * type is a list of two inside another list. Returns the Lua type of the first leaf. */
int offload_lua_measure_table(lua_State *L, int index, offload_type type, offload_shape *shape);

/* Pushes a buffer with the elements of a table of this shape, or of a number. */
void *offload_lua_pack_table(lua_State *L, int index, offload_lua_dtype dtype,
                             const offload_shape *shape);

/* With no dimensions it pushes a number. */
void offload_lua_push_table(lua_State *L, const void *bytes, offload_type type,
                            const offload_shape *shape);

#endif
