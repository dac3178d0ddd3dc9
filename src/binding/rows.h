/* Assigning to a row, where the value may be a view of a row that has just been assigned to. */
#ifndef OFFLOAD_BINDING_ROWS_H
#define OFFLOAD_BINDING_ROWS_H

#include "binding/binding.h"

void offload_lua_open_rows(lua_State *L);

/* Remembers the view on top of the stack as one that `m[i]` gave. */
void offload_lua_note_row(lua_State *L, offload_handle *view);

/* As offload_lua_write, for `m[i] = value`. The indices are absolute. */
void offload_lua_assign_row(lua_State *L, int row, int value);

/* Writes a value to a view: as `assign` does, or for tables, bytes and other devices as `write`
 * does. */
void offload_lua_assign(lua_State *L, int view, int value);

#endif
