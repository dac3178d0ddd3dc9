/* In `m[1], m[2] = m[2], m[1]` both values are views, so the first assignment changes the value of
 * the second. The latest views of rows are therefore remembered. When one of those rows is assigned
 * to, its view is marked, and a later assignment from that view either completes a swap or raises.
 */
#include "binding/rows.h"

#include "binding/values.h"

enum { RECENT = 16, NEXT_PLACE = RECENT + 1 };

/* A mark is a list. It is empty unless the row was replaced by another, whose view it then has. */
enum { REPLACEMENT = 1, OLD_CONTENTS };

/* Their addresses are the registry's keys for two weak tables: a ring of views, and their marks. */
static const char recent_key, marks_key;

static void create_weak_table(lua_State *L, const char *key, const char *mode, int size) {
  lua_createtable(L, size, 0);
  lua_createtable(L, 0, 1);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

void offload_lua_open_rows(lua_State *L) {
  create_weak_table(L, &recent_key, "v", NEXT_PLACE);
  create_weak_table(L, &marks_key, "k", 0);
}

void offload_lua_note_row(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &recent_key);
  lua_rawgeti(L, -1, NEXT_PLACE);
  lua_Integer place = lua_tointeger(L, -1) % RECENT + 1;
  lua_pushvalue(L, -3);
  lua_rawseti(L, -3, place);
  lua_pushinteger(L, place);
  lua_rawseti(L, -3, NEXT_PLACE);
  lua_pop(L, 2);
}

static bool same_row(lua_State *L, int first, int second) {
  const offload_handle *x = offload_lua_test(L, first, &offload_lua_array),
                       *y = offload_lua_test(L, second, &offload_lua_array);
  const offload_array *a = x ? x->object : NULL, *b = y ? y->object : NULL;
  return a && b && a->block == b->block && a->offset == b->offset && a->type == b->type &&
         a->rank == b->rank && memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

/* A script that has given a view a name may well mean it to follow its row. */
static bool is_in_variable(lua_State *L, int view) {
  lua_Debug frame;
  if (!offload_lua_find_caller(L, offload_lua_find_state(L), &frame)) return false;
  bool found = false;
  const char *name;
  for (int i = 1; !found && (name = lua_getlocal(L, &frame, i)); i++, lua_pop(L, 1))
    found = name[0] != '(' && lua_rawequal(L, -1, view);
  lua_getinfo(L, "f", &frame);
  for (int i = 1; !found && lua_getupvalue(L, -1, i); i++, lua_pop(L, 1))
    found = lua_rawequal(L, -1, view);
  lua_pop(L, 1);
  return found;
}

/* Returns the index of what to write: the value, or in a swap what its row held. */
static int choose_source(lua_State *L, int row, int value, int marks) {
  lua_pushvalue(L, value);
  if (lua_rawget(L, marks) != LUA_TTABLE) return value;
  int mark = lua_gettop(L);
  lua_pushvalue(L, value);
  lua_pushnil(L);
  lua_rawset(L, marks);
  bool by_row = lua_rawgeti(L, mark, REPLACEMENT) != LUA_TNIL;
  if (same_row(L, -1, row) && lua_rawgeti(L, mark, OLD_CONTENTS) != LUA_TNIL) return lua_gettop(L);
  if (!by_row && is_in_variable(L, value)) return value;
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

/* Pushes the mark for views of a row that is about to be assigned to. */
static void push_mark(lua_State *L, int row, int replacement) {
  lua_createtable(L, 2, 0);
  if (!replacement) return;
  int mark = lua_gettop(L);
  lua_pushvalue(L, replacement);
  lua_rawseti(L, mark, REPLACEMENT);
  const offload_array *array = offload_lua_check(L, row, &offload_lua_array);
  offload_shape shape = offload_array_shape(array);
  offload_lua_new_array(L, array->device, array->type, &shape, OFFLOAD_DEVICE_MEMORY, false);
  offload_lua_copy(L, mark + 1, row);
  lua_settop(L, mark + 1);
  lua_rawseti(L, mark, OLD_CONTENTS);
}

void offload_lua_assign_row(lua_State *L, int row, int value) {
  luaL_checkstack(L, RECENT + LUA_MINSTACK, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &recent_key);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &marks_key);
  int marks = lua_gettop(L), recent = marks - 1;
  if (same_row(L, row, value)) {
    offload_lua_write(L, row, value);
    return;
  }
  int source = choose_source(L, row, value, marks), first_view = lua_gettop(L) + 1;
  bool from_row = forget(L, recent, value) || source != value;
  for (int i = 1; i <= RECENT; i++) {
    lua_rawgeti(L, recent, i);
    if (!same_row(L, -1, row)) lua_pop(L, 1);
  }
  int mark = lua_gettop(L) + 1;
  if (mark > first_view) push_mark(L, row, from_row ? value : 0);
  offload_lua_write(L, row, source);
  for (int view = first_view; view < mark; view++) {
    forget(L, recent, view);
    lua_pushvalue(L, view);
    lua_pushvalue(L, mark);
    lua_rawset(L, marks);
  }
}
