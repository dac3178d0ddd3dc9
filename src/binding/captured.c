#include "binding/captured.h"

#include <string.h>

static int classify_object(lua_State *L, int index) {
  bool is_table = lua_istable(L, index);
  if (!lua_getmetatable(L, index)) return is_table ? OFFLOAD_CLASS_TABLE : OFFLOAD_CLASS_OTHER;
  lua_pushliteral(L, "__offload_value");
  bool stands_in = lua_rawget(L, -2) != LUA_TNIL;
  lua_pushliteral(L, "__metatable");
  bool is_vector =
      lua_rawget(L, -3) == LUA_TSTRING && strcmp(lua_tostring(L, -1), "offload.vec") == 0;
  lua_pop(L, 3);
  if (stands_in) return OFFLOAD_CLASS_STAND_IN;
  return !is_table ? OFFLOAD_CLASS_OTHER : is_vector ? OFFLOAD_CLASS_VECTOR : OFFLOAD_CLASS_TABLE;
}

int offload_lua_classify(lua_State *L, int index) {
  switch (lua_type(L, index)) {
  case LUA_TNIL: return OFFLOAD_CLASS_NIL;
  case LUA_TBOOLEAN: return OFFLOAD_CLASS_BOOLEAN;
  case LUA_TNUMBER: return lua_isinteger(L, index) ? OFFLOAD_CLASS_INTEGER : OFFLOAD_CLASS_FLOAT;
  case LUA_TSTRING: return OFFLOAD_CLASS_STRING;
  case LUA_TFUNCTION: return OFFLOAD_CLASS_FUNCTION;
  default: break;
  }
  const offload_handle *handle = offload_lua_test(L, index, &offload_lua_array);
  if (!handle) return classify_object(L, index);
  const offload_array *array = handle->object;
  if (!array) return OFFLOAD_CLASS_STAND_IN;
  return OFFLOAD_CLASS_ARRAY + (int)array->type * (OFFLOAD_MAX_RANK + 1) + (int)array->rank;
}

/* ---- A function's code ---- */

/* The start of a Lua closure in 5.4 and 5.5. Lua's interface cannot tell whether two closures have
 * the same code but by dumping both, which costs more than a launch. */
typedef struct closure_header {
  const void *next;
  unsigned char type, marks, upvalue_count;
  const void *gray_list, *prototype;
} closure_header;

/* Keys in the registry. The first table has, by a prototype's address, a closure of it. That is
 * weak, so an entry shows that the address has not been used again. The second has its dump. */
static const char witnesses_key, dumps_key;

typedef struct dump {
  char *bytes; /* NULL while it is being measured */
  size_t size;
} dump;

static int add_to_dump(lua_State *L, const void *bytes, size_t size, void *context) {
  dump *self = context;
  (void)L;
  if (self->bytes && size) memcpy(self->bytes + self->size, bytes, size);
  self->size += size;
  return 0;
}

static void push_dump(lua_State *L, int index) {
  dump measured = {0};
  lua_pushvalue(L, index);
  lua_dump(L, add_to_dump, &measured, false);
  dump written = {offload_lua_buffer(L, measured.size), 0};
  lua_insert(L, -2);
  lua_dump(L, add_to_dump, &written, false);
  lua_pushlstring(L, written.bytes, written.size);
}

void offload_lua_push_code(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (lua_iscfunction(L, index)) {
    lua_pushvalue(L, index);
    return;
  }
  const void *prototype = ((const closure_header *)lua_topointer(L, index))->prototype;
  int top = lua_gettop(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &dumps_key);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &witnesses_key);
  if (lua_rawgetp(L, top + 2, prototype) == LUA_TNIL || lua_rawget(L, top + 1) == LUA_TNIL) {
    push_dump(L, index);
    lua_pushvalue(L, index);
    lua_pushvalue(L, -2);
    lua_rawset(L, top + 1);
    lua_pushvalue(L, index);
    lua_rawsetp(L, top + 2, prototype);
  }
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
}

/* ---- For the Lua layer ---- */

/* A value's class and, for a string or a function, what tells it from others of its class. */
static int classify(lua_State *L) {
  lua_settop(L, 1);
  if (offload_lua_test(L, 1, &offload_lua_array)) offload_lua_array_at(L, 1);
  int class = offload_lua_classify(L, 1);
  lua_pushinteger(L, class);
  if (class == OFFLOAD_CLASS_STRING) lua_pushvalue(L, 1);
  if (class == OFFLOAD_CLASS_FUNCTION) offload_lua_push_code(L, 1);
  return lua_gettop(L) - 1;
}

/* A state may have no debug library. */
static int get_upvalue(lua_State *L) {
  return lua_getupvalue(L, 1, (int)luaL_checkinteger(L, 2)) != NULL;
}

static int get_alignment(lua_State *L) {
  lua_pushinteger(L, offload_alignment_of(offload_lua_array_at(L, 1)));
  return 1;
}

void offload_lua_open_captured(lua_State *L) {
  offload_lua_push_weak_table(L, "v", 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &witnesses_key);
  offload_lua_push_weak_table(L, "k", 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &dumps_key);
  offload_lua_add_private(
      L, (const luaL_Reg[]){
             {"classify", classify}, {"upvalue", get_upvalue}, {"alignment", get_alignment}, {0}});
}
