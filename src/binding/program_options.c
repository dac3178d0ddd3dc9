#include "binding/program_options.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>

/* Moves the value on top into the anchor table. */
static void keep(lua_State *L, int anchor) {
  lua_rawseti(L, anchor, (lua_Integer)lua_rawlen(L, anchor) + 1);
}

/* The shortest text that reads back the same, as a floating literal in any locale. */
static void push_real(lua_State *L, double number) {
  if (!isfinite(number)) {
    lua_pushstring(L, isnan(number) ? "NAN" : number > 0 ? "INFINITY" : "(-INFINITY)");
    return;
  }
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) offload_lua_error(L, "out of host memory");
  locale_t before = uselocale(plain);
  char text[40];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, number);
    if (strtod(text, NULL) == number) break;
  }
  uselocale(before);
  freelocale(plain);
  lua_pushfstring(L, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* These push the core's spelling of the entry whose value is on top. */
typedef void spell_entry(lua_State *L, const char *name);

static void spell_define(lua_State *L, const char *name) {
  if (name[0] == '-' || strchr(name, '='))
    offload_lua_error(L, "defines: '%s' is not a macro's name", name);
  int value = lua_gettop(L);
  if (lua_isboolean(L, value)) {
    lua_pushfstring(L, "%s%s", lua_toboolean(L, value) ? "" : "-", name);
    return;
  }
  lua_pushfstring(L, "%s=", name);
  if (lua_isinteger(L, value) && lua_tointeger(L, value) == LUA_MININTEGER)
    lua_pushfstring(L, "(%I - 1)", LUA_MININTEGER + 1);
  else if (lua_isinteger(L, value))
    lua_pushfstring(L, "%I", lua_tointeger(L, value));
  else if (lua_type(L, value) == LUA_TNUMBER)
    push_real(L, lua_tonumber(L, value));
  else if (lua_type(L, value) == LUA_TSTRING)
    lua_pushstring(L, offload_lua_check_text(L, value, "a define"));
  else
    offload_lua_error(L, "defines: %s must be a number, a string or a boolean, not %s", name,
                      offload_lua_kind_of(L, value));
  lua_concat(L, 2);
}

static void spell_signature(lua_State *L, const char *name) {
  int value = lua_gettop(L);
  if (lua_isboolean(L, value) && !lua_toboolean(L, value)) {
    lua_pushfstring(L, "-%s", name);
    return;
  }
  if (!lua_istable(L, value)) {
    lua_pushfstring(L, "%s(%s)", name, offload_lua_check_text(L, value, "a signature"));
    return;
  }
  lua_Integer count = (lua_Integer)lua_rawlen(L, value);
  if (count > OFFLOAD_MAX_PARAMETERS)
    offload_lua_error(L, "signatures: kernel '%s' has too many parameters", name);
  lua_pushfstring(L, "%s(", name);
  for (lua_Integer i = 1; i <= count; i++) {
    lua_pushstring(L, i > 1 ? ", " : "");
    lua_rawgeti(L, value, i);
    offload_lua_check_text(L, lua_gettop(L), "a signature's parameter");
    lua_concat(L, 3);
  }
  lua_pushliteral(L, ")");
  lua_concat(L, 2);
}

static int compare_texts(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Reads a string, or a table's list of strings and then its named entries. Those are
 * sorted, so that equal tables have equal cache keys. `spell` is NULL to refuse them. */
static const char *const *read_list(lua_State *L, int options, int anchor, const char *key,
                                    spell_entry *spell, size_t *count) {
  int type = offload_lua_option(L, options, key), table = lua_gettop(L);
  if (type == LUA_TNIL) {
    lua_pop(L, 1);
    return NULL;
  }
  if (type != LUA_TTABLE && type != LUA_TSTRING)
    offload_lua_error(L, "%s must be a table, not %s", key, offload_lua_kind_of(L, table));
  lua_Integer first = (lua_Integer)lua_rawlen(L, anchor) + 1;
  lua_Integer listed = type == LUA_TSTRING ? 1 : (lua_Integer)lua_rawlen(L, table);
  for (lua_Integer i = 1; i <= listed; i++) {
    if (type == LUA_TSTRING)
      lua_pushvalue(L, table);
    else
      lua_rawgeti(L, table, i);
    if (offload_lua_check_text(L, table + 1, key)[0] == '-' && spell)
      offload_lua_error(L, "%s: '%s' must begin with a name", key, lua_tostring(L, -1));
    keep(L, anchor);
  }
  for (lua_pushnil(L); type == LUA_TTABLE && lua_next(L, table); lua_pop(L, 1)) {
    lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (position >= 1 && position <= listed) continue;
    if (!spell || lua_type(L, -2) != LUA_TSTRING)
      offload_lua_error(L, "%s must be a list of strings%s", key,
                        spell ? ", or have names as keys" : "");
    spell(L, offload_lua_check_text(L, table + 1, key));
    keep(L, anchor);
  }
  lua_settop(L, table - 1);
  *count = lua_rawlen(L, anchor) + 1 - (size_t)first;
  const char **texts = offload_lua_buffer(L, (*count + 1) * sizeof *texts);
  keep(L, anchor);
  for (size_t i = 0; i < *count; i++) {
    lua_rawgeti(L, anchor, first + (lua_Integer)i);
    texts[i] = lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  qsort(texts + listed, *count - (size_t)listed, sizeof *texts, compare_texts);
  return texts;
}

static const char *read_text(lua_State *L, int options, int anchor, const char *key) {
  if (offload_lua_option(L, options, key) == LUA_TNIL) {
    lua_pop(L, 1);
    return NULL;
  }
  const char *text = offload_lua_check_text(L, lua_gettop(L), key);
  keep(L, anchor);
  return text;
}

void offload_lua_check_program_options(lua_State *L, int index, offload_program_options *options,
                                       bool *background) {
  const char *const keys[] = {"defines",   "include", "std",
                              "fast_math", "lang",    "signatures",
                              "name",      "checks",  background ? "background" : NULL,
                              NULL};
  static const char *const languages[] = {"opencl", "cuda", NULL};
  offload_lua_check_options(L, index, keys);
  *options = (offload_program_options){0};
  if (background) *background = offload_lua_flag_option(L, index, "background");
  if (lua_isnoneornil(L, index)) {
    lua_pushnil(L);
    return;
  }
  lua_newtable(L);
  int anchor = lua_gettop(L);
  options->defines = read_list(L, index, anchor, "defines", spell_define, &options->define_count);
  options->includes = read_list(L, index, anchor, "include", NULL, &options->include_count);
  options->signatures =
      read_list(L, index, anchor, "signatures", spell_signature, &options->signature_count);
  options->name = read_text(L, index, anchor, "name");
  options->standard = read_text(L, index, anchor, "std");
  if (offload_lua_option(L, index, "lang") != LUA_TNIL)
    options->cuda =
        offload_lua_check_choice(L, anchor + 1, "lang", languages) ? OFFLOAD_YES : OFFLOAD_NO;
  if (offload_lua_option(L, index, "fast_math") != LUA_TNIL)
    options->fast_math = offload_lua_flag_option(L, index, "fast_math") ? OFFLOAD_YES : OFFLOAD_NO;
  if (offload_lua_option(L, index, "checks") != LUA_TNIL)
    options->checks = offload_lua_flag_option(L, index, "checks") ? OFFLOAD_YES : OFFLOAD_NO;
  lua_settop(L, anchor);
}
