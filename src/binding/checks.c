/* Raising errors, and checking plain arguments. */
#include <stdarg.h>
#include <stdio.h>

#include "binding/values.h"
#include "core/device/monitor.h"

bool offload_lua_find_caller(lua_State *L, const offload_lua_state *state, lua_Debug *frame) {
  size_t length = state ? strlen(state->layer) : 0;
  /* Finding a frame takes time in proportion to its depth. */
  for (int level = 0; level < 200 && lua_getstack(L, level, frame); level++) {
    lua_getinfo(L, "Sl", frame);
    if (frame->currentline > 0 && !(length && strncmp(frame->source, state->layer, length) == 0))
      return true;
  }
  return false;
}

void offload_lua_where(lua_State *L) {
  lua_Debug frame;
  if (offload_lua_find_caller(L, offload_lua_find_state(L), &frame))
    lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
  else
    lua_pushliteral(L, "");
}

void offload_lua_raise(lua_State *L) {
  luaL_checkstack(L, 4, NULL);
  const offload_lua_state *state = offload_lua_find_state(L);
  const offload_runtime *runtime = state ? state->runtime : NULL;
  bool placed = runtime && runtime->fault.has_place && offload_is_fault(runtime);
  lua_pushstring(L, offload_error_message());
  /* A kernel's fault may name the line of its launch, which says more than that of the wait. */
  if (!placed) {
    offload_lua_where(L);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  lua_error(L);
  __builtin_unreachable();
}

void offload_lua_error(lua_State *L, const char *format, ...) {
  char text[OFFLOAD_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  offload_fail(OFFLOAD_INVALID, "%s", text);
  offload_lua_raise(L);
}

const char *offload_lua_kind_of(lua_State *L, int index) {
  static const char *const plain[] = {"nothing",    "nil",        "a boolean", "a light userdata",
                                      "a number",   "a string",   "a table",   "a function",
                                      "a userdata", "a coroutine"};
  static const char *const ours[] = {"an array",  "a device", "a queue",  "an event",
                                     "a program", "a kernel", "a graph",  "a node",
                                     "a param",   "a choice", "a scratch"};
  const offload_handle *handle = offload_lua_any_handle(L, index);
  for (size_t i = 0; handle && i < OFFLOAD_LENGTH(ours); i++)
    if (strcmp(strchr(ours[i], ' ') + 1, handle->type->name) == 0) return ours[i];
  return plain[lua_type(L, index) + 1];
}

int64_t offload_lua_check_integer(lua_State *L, int index, const char *what) {
  offload_number number;
  int64_t integer;
  bool numeric = offload_lua_to_number(L, index, &number);
  if (numeric && offload_exact_integer(number, &integer)) return integer;
  offload_lua_error(L, "%s must be an integer, got %s", what,
                    numeric ? offload_number_text(number).text : offload_lua_kind_of(L, index));
}

uint64_t offload_lua_check_size(lua_State *L, int index, const char *what) {
  int64_t size = offload_lua_check_integer(L, index, what);
  if (size < 0) offload_lua_error(L, "%s must not be negative, got %lld", what, (long long)size);
  return (uint64_t)size;
}

const char *offload_lua_check_text(lua_State *L, int index, const char *what) {
  if (lua_type(L, index) != LUA_TSTRING)
    offload_lua_error(L, "%s must be a string, got %s", what, offload_lua_kind_of(L, index));
  size_t length;
  const char *text = lua_tolstring(L, index, &length);
  if (strlen(text) != length) offload_lua_error(L, "%s must not hold a NUL byte", what);
  return text;
}

const char *const *offload_lua_check_texts(lua_State *L, int first, int count, const char *what) {
  const char **texts = offload_lua_buffer(L, (size_t)count * sizeof *texts);
  for (int i = 0; i < count; i++) texts[i] = offload_lua_check_text(L, first + i, what);
  return texts;
}

static int find_name(const char *const *names, const char *name) {
  for (int i = 0; names[i]; i++)
    if (strcmp(names[i], name) == 0) return i;
  return -1;
}

static _Noreturn void refuse_name(lua_State *L, const char *what, const char *name,
                                  const char *const *names) {
  offload_fail(OFFLOAD_INVALID, "unknown %s '%.80s'; expected %s", what, name,
               names[0] ? names[0] : "none");
  for (size_t i = 1; names[0] && names[i]; i++)
    offload_fail(OFFLOAD_INVALID, "%s%s %s", offload_error_message(), names[i + 1] ? "," : " or",
                 names[i]);
  offload_lua_raise(L);
}

int offload_lua_check_choice(lua_State *L, int index, const char *what, const char *const *names) {
  const char *name = offload_lua_check_text(L, index, what);
  int position = find_name(names, name);
  if (position < 0) refuse_name(L, strncmp(what, "the ", 4) == 0 ? what + 4 : what, name, names);
  return position;
}

void offload_lua_check_options(lua_State *L, int index, const char *const *keys) {
  if (lua_isnoneornil(L, index)) return;
  if (!lua_istable(L, index))
    offload_lua_error(L, "options must be a table, got %s", offload_lua_kind_of(L, index));
  index = lua_absindex(L, index);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    const char *key = offload_lua_check_text(L, -2, "an option's key");
    if (find_name(keys, key) < 0) refuse_name(L, "option", key, keys);
  }
}

int offload_lua_option(lua_State *L, int index, const char *key) {
  index = lua_absindex(L, index);
  if (!lua_istable(L, index)) {
    lua_pushnil(L);
    return LUA_TNIL;
  }
  lua_pushstring(L, key);
  return lua_rawget(L, index);
}

bool offload_lua_flag_option(lua_State *L, int index, const char *key) {
  int type = offload_lua_option(L, index, key);
  if (type != LUA_TNIL && type != LUA_TBOOLEAN)
    offload_lua_error(L, "the option '%s' must be a boolean, got %s", key,
                      offload_lua_kind_of(L, -1));
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}
