/* Reading devices, arrays, numbers and arguments off the Lua stack, and pushing them. */
#ifndef OFFLOAD_BINDING_VALUES_H
#define OFFLOAD_BINDING_VALUES_H

#include "binding/binding.h"
#include "core/launch/launch.h"

typedef struct offload_scratch {
  offload_object object;
  uint64_t bytes;
} offload_scratch;

/* By offload_memory_kind; ends with NULL. */
extern const char *const offload_lua_memory_kinds[];

/* Tells Lua's collector of memory that it cannot see, and may run it. */
void offload_lua_report_bytes(lua_State *L, offload_lua_state *state, uint64_t bytes);

/* Both set a field of the table on top of the stack. */
void offload_lua_set_count(lua_State *L, const char *key, uint64_t count);
void offload_lua_set_text(lua_State *L, const char *key, const char *text);

/* Pushes a new table with this __mode, and room for a list of `length`. */
void offload_lua_push_weak_table(lua_State *L, const char *mode, int length);

/* The same userdata each time. */
void offload_lua_push_device(lua_State *L, offload_device *device);

/* Raises unless the device is ready. */
offload_device *offload_lua_check_device(lua_State *L, int index);

/* A queue, or a device standing for its default queue. */
offload_queue *offload_lua_check_queue(lua_State *L, int index);

/* A value whose metatable has `__offload_value` stands for another: a param for its
 * current value, an expression for its result. This replaces it at `index` by what
 * that function returns for it, until it stands for itself. It may run any Lua code. The index is
 * absolute. */
void offload_lua_unwrap(lua_State *L, int index);

/* If the table at this absolute index holds params, replaces it by a copy with their present
 * values. For a node it is rather replaced by a param that follows it, and so is a formula. */
bool offload_lua_replace_table(lua_State *L, int table, bool for_node);

/* Does whichever of those two applies, and in a capture takes a table to be for a node. */
void offload_lua_resolve(lua_State *L, int index);

/* Runs the Lua layer's `core.before_write(key)`, with the block as a light userdata, or nil. */
void offload_lua_tell_watchers(lua_State *L, offload_block *block);

/* Call before writing a block with `watchers`, or any block when `block` is NULL. It tells them, or
 * raises if the block is read-only. */
void offload_lua_before_write(lua_State *L, offload_lua_state *state, offload_block *block);

/* The same for the array at `index`, or the one that a param there holds; it leaves params in
 * place. */
void offload_lua_before_writing(lua_State *L, offload_lua_state *state, int index);

/* Raises unless an open array is at `index`. It runs no Lua code. */
static inline offload_array *offload_lua_array_at(lua_State *L, int index) {
  return offload_lua_check(L, index, &offload_lua_array);
}

/* Resolves the value, and for OFFLOAD_WRITE tells its watchers. */
offload_array *offload_lua_check_array(lua_State *L, int index, offload_access access);

/* Pushes a new array, telling Lua's collector of it, and collecting if memory is short. */
offload_array *offload_lua_new_array(lua_State *L, offload_device *device, offload_type type,
                                     const offload_shape *shape, offload_memory_kind kind,
                                     bool exportable);

/* Whether it is a device scalar, which stands for the number that a reduction gives outside a
 * capture. `index` is positive. */
bool offload_lua_is_scalar(lua_State *L, int index);

/* These work or, in a capture, add nodes. They push the node, or else the array. */
void offload_lua_fill(lua_State *L, int array, int value);
void offload_lua_copy(lua_State *L, int to, int from);

/* From a number, a table, a string of bytes or an array. */
void offload_lua_write(lua_State *L, int array, int data);
void offload_lua_write_bytes(lua_State *L, int array, const void *bytes);

/* For writing an array from the host in pieces. The first returns the index of the array
 * to write: in a capture a new one, which the second then makes a node copy from. */
int offload_lua_begin_writing(lua_State *L, int array);
void offload_lua_end_writing(lua_State *L, int array, int written);

/* For the array at 1, as it is closed: computes the expressions over it, and unmaps it if
 * dev:map returned it. */
void offload_lua_detach_closing(lua_State *L);
void offload_lua_unmap_closing(lua_State *L);
/* Then lets the application still revoke its memory through the closed handle. */
void offload_lua_keep_wrapping(lua_State *L);

/* Converts what is at `index` without resolving it; what suits nothing, a closed array
 * too, becomes OFFLOAD_VALUE_OTHER. It neither raises nor runs a finalizer, and needs four
 * free stack slots. A struct's bytes last until the next call. */
void offload_lua_to_value(lua_State *L, int index, offload_value *value);

/* Its part for a table at an absolute index. False unless every key is a name. */
bool offload_lua_to_struct(lua_State *L, int table, offload_value *value);
/* Pushes a new table like the one that the value was made from. */
void offload_lua_push_struct(lua_State *L, const offload_value *value);

/* False unless a number or a boolean is at `index`. */
bool offload_lua_to_number(lua_State *L, int index, offload_number *number);
void offload_lua_push_number(lua_State *L, offload_number number);

offload_type offload_lua_check_type(lua_State *L, int index);
/* Reads a list of at most OFFLOAD_MAX_RANK, and returns its length. */
uint32_t offload_lua_check_integers(lua_State *L, int index, const char *what, int64_t *items);
void offload_lua_push_shape(lua_State *L, const offload_shape *shape);
/* A number or a list. */
void offload_lua_check_shape(lua_State *L, int index, offload_shape *shape);

/* A kernel's __call: (kernel, range, …). */
int offload_lua_call_kernel(lua_State *L);

/* An optional number of seconds, as nanoseconds; OFFLOAD_FOREVER for none. */
uint64_t offload_lua_time_out(lua_State *L, int index);

#endif
