/* In `m[1], m[2] = m[2], m[1]` both values are views, so the first assignment would change the
 * value of the second. The values that a statement has still to assign are its function's
 * temporaries, so those over the row are first replaced by copies.
 *
 * A view in a variable, as in `t = m[1]; m[1] = m[2]; m[2] = t`, must stay a view. The latest views
 * of rows are therefore remembered. When one of those rows is replaced by another, its view is
 * marked, and a later assignment from that view either completes a swap or rotation, or raises. */
#include "binding/rows.h"

#include "binding/values.h"

/* The ring's table also has the mark of the latest rotation, which may still be under way. */
enum { RECENT = 16, LATEST_MARK };

/* A mark is a list: the row that completes the rotation when it is assigned to, and what it gets.
 */
enum { LAST_SOURCE = 1, OLD_CONTENTS };

/* Their addresses are the registry's keys for two weak tables: a ring of views, and their marks. */
static const char recent_key, marks_key;

/* core.assign_view(view, value) is the end of an assignment to `a[{ ... }]`. */
static int assign_view(lua_State *L) {
  offload_lua_assign_row(L, 1, 2);
  return 0;
}

void offload_lua_open_rows(lua_State *L) {
  offload_lua_add_private(L, (const luaL_Reg[]){{"assign_view", assign_view}, {0}});
  offload_lua_push_weak_table(L, "v", LATEST_MARK);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &recent_key);
  offload_lua_push_weak_table(L, "k", 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &marks_key);
}

void offload_lua_note_row(lua_State *L, offload_handle *view) {
  view->is_row = true;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &recent_key);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, view->state->rows_noted++ % RECENT + 1);
  lua_pop(L, 1);
}

static const offload_array *array_or_null(lua_State *L, int index) {
  const offload_handle *handle = offload_lua_test(L, index, &offload_lua_array);
  return handle ? handle->object : NULL;
}

static void push_copy(lua_State *L, int view) {
  const offload_array *array = offload_lua_array_at(L, view);
  offload_shape shape = offload_array_shape(array);
  offload_lua_new_array(L, array->device, array->type, &shape, OFFLOAD_DEVICE_MEMORY, false);
  int copy = lua_gettop(L);
  offload_lua_copy(L, copy, view);
  lua_settop(L, copy);
}

static bool same_row(lua_State *L, int first, int second) {
  const offload_array *a = array_or_null(L, first), *b = array_or_null(L, second);
  return a && b && a->block == b->block && a->offset == b->offset && a->type == b->type &&
         a->rank == b->rank && memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

/* Returns the index of what to write: the value, or in a swap what its row held. */
static int choose_source(lua_State *L, int row, int value, int marks) {
  lua_pushvalue(L, value);
  if (lua_rawget(L, marks) != LUA_TTABLE) return value;
  int mark = lua_gettop(L);
  lua_pushvalue(L, value);
  lua_pushnil(L);
  lua_rawset(L, marks);
  lua_rawgeti(L, mark, LAST_SOURCE);
  lua_rawgeti(L, mark, OLD_CONTENTS);
  if (same_row(L, -2, row)) return lua_gettop(L);
  offload_lua_error(L,
                    "this value is a view of a row that has been assigned to since; keep the "
                    "row's old contents with m[i]:clone(), or write m[i] again for its new ones");
}

/* Takes the view out of the ring. False if it was not there. */
static bool forget(lua_State *L, int recent, int view) {
  bool found = false;
  for (int i = 1; i <= RECENT; i++, lua_pop(L, 1)) {
    if (lua_rawgeti(L, recent, i) == LUA_TNIL || !lua_rawequal(L, -1, view)) continue;
    lua_pushnil(L);
    lua_rawseti(L, recent, i);
    found = true;
  }
  return found;
}

/* Finds the frame's temporaries that may wait to be assigned. Those above the value are left over
 * from earlier statements, and so is a function with all above it, which is a call that has ended.
 */
static void find_waiting(lua_State *L, const lua_Debug *frame, int value, int *first, int *end) {
  bool is_unique = lua_istable(L, value) || lua_isuserdata(L, value);
  int i = 1, last = 0;
  *first = 1;
  for (const char *name; (name = lua_getlocal(L, frame, i)); i++) {
    bool is_value = lua_rawequal(L, -1, value), is_function = lua_isfunction(L, -1);
    lua_pop(L, 1);
    if (strcmp(name, "(temporary)") != 0) {
      *first = i + 1;
      is_unique &= !is_value;
    } else if (is_function) {
      break;
    } else if (is_value) {
      last = i;
    }
  }
  *end = is_unique && last ? last : i;
}

/* A view with more dimensions than the row is no value for one: it is what the statement indexes.
 */
static void copy_waiting_values(lua_State *L, int row, int value) {
  lua_Debug frame;
  if (!offload_lua_find_caller(L, offload_lua_find_state(L), &frame)) return;
  int i, end, top = lua_gettop(L);
  for (find_waiting(L, &frame, value, &i, &end); i < end; i++, lua_settop(L, top)) {
    lua_getlocal(L, &frame, i);
    const offload_array *view = array_or_null(L, -1), *target = array_or_null(L, row);
    if (!view || view->rank > target->rank || !offload_arrays_overlap(view, target)) continue;
    push_copy(L, top + 1);
    lua_setlocal(L, &frame, i);
  }
}

/* Whether the row was the last source of the latest rotation. If so, `value` now is. */
static bool continue_rotation(lua_State *L, int recent, int row, int value) {
  int top = lua_gettop(L);
  bool continues = lua_rawgeti(L, recent, LATEST_MARK) == LUA_TTABLE &&
                   lua_rawgeti(L, -1, LAST_SOURCE) && same_row(L, -1, row);
  if (continues) {
    lua_pushvalue(L, value);
    lua_rawseti(L, top + 1, LAST_SOURCE);
  }
  lua_settop(L, top);
  return continues;
}

/* Marks the recent views of a row that is about to be replaced by the row at `value`. */
static void mark_views(lua_State *L, int recent, int marks, int row, int value) {
  bool continues = continue_rotation(L, recent, row, value);
  int first_view = lua_gettop(L) + 1;
  for (int i = 1; i <= RECENT; i++) {
    lua_rawgeti(L, recent, i);
    if (!same_row(L, -1, row)) lua_pop(L, 1);
  }
  int mark = lua_gettop(L) + 1;
  if (mark == first_view) return;
  lua_createtable(L, 2, 0);
  lua_pushvalue(L, value);
  lua_rawseti(L, mark, LAST_SOURCE);
  push_copy(L, row);
  lua_rawseti(L, mark, OLD_CONTENTS);
  for (int view = first_view; view < mark; view++) {
    forget(L, recent, view);
    lua_pushvalue(L, view);
    lua_pushvalue(L, mark);
    lua_rawset(L, marks);
  }
  if (!continues) lua_rawseti(L, recent, LATEST_MARK);
}

/* Whether the value is an expression, or an array on the target's device that a copy would refuse.
 */
static bool needs_computing(lua_State *L, const offload_array *target, int value) {
  int top = lua_gettop(L);
  lua_pushvalue(L, value);
  bool stands_in = lua_istable(L, -1) && luaL_getmetafield(L, -1, "__offload_value") != LUA_TNIL;
  if (!stands_in) offload_lua_resolve(L, -1);
  const offload_array *source = array_or_null(L, -1);
  lua_settop(L, top);
  return stands_in || (target && source && source->device == target->device &&
                       !offload_arrays_alike(target, source));
}

void offload_lua_assign(lua_State *L, int view, int value) {
  if (!needs_computing(L, array_or_null(L, view), value)) {
    offload_lua_write(L, view, value);
    return;
  }
  lua_getfield(L, view, "assign");
  lua_pushvalue(L, view);
  lua_pushvalue(L, value);
  lua_call(L, 2, 1);
}

void offload_lua_assign_row(lua_State *L, int row, int value) {
  luaL_checkstack(L, RECENT + LUA_MINSTACK, NULL);
  int source = value;
  bool changes = !same_row(L, row, value);
  if (changes) copy_waiting_values(L, row, value);
  const offload_handle *given = offload_lua_test(L, value, &offload_lua_array);
  if (changes && given && given->is_row) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &recent_key);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &marks_key);
    int marks = lua_gettop(L), recent = marks - 1;
    source = choose_source(L, row, value, marks);
    if (given->object && offload_arrays_alike(array_or_null(L, row), given->object) &&
        forget(L, recent, value))
      mark_views(L, recent, marks, row, value);
  }
  offload_lua_assign(L, row, source);
}
