/* Streams and PNG coding for the Lua layer's loading and saving. None of it is public.
 * A handle's user value is what its errors begin with. */
#include "binding/values.h"
#include "core/files/png.h"
#include "core/files/stream.h"

static int close_stream(lua_State *L) {
  offload_handle *handle = offload_lua_any_handle(L, 1);
  if (handle) offload_lua_close(handle);
  return 0;
}

static const luaL_Reg closing[] = {{"__close", close_stream}, {0}};
static const offload_lua_type source_type = {
    .name = "source", .user_values = 1, .metamethods = closing};
static const offload_lua_type sink_type = {
    .name = "sink", .user_values = 1, .metamethods = closing};

static void check(lua_State *L, int handle, offload_status status) {
  if (status == OFFLOAD_OK) return;
  lua_getiuservalue(L, handle, 1);
  offload_lua_error(L, "%s%s", lua_tostring(L, -1), offload_error_message());
}

/* Takes (path, prefix), and leaves a closed handle at 3. */
static offload_handle *begin_open(lua_State *L, const offload_lua_type *type, const char *action) {
  offload_lua_check_allowed(L, OFFLOAD_LUA_FILES, action);
  offload_lua_check_not_capturing(L, offload_lua_get_state(L), action);
  offload_lua_check_text(L, 1, "a path");
  luaL_checkstring(L, 2);
  lua_settop(L, 2);
  offload_handle *handle = offload_lua_new(L, type);
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, 3, 1);
  return handle;
}

static offload_source *source_at(lua_State *L) { return offload_lua_check(L, 1, &source_type); }

static int open_source(lua_State *L) {
  offload_handle *handle = begin_open(L, &source_type, "loading a file");
  offload_source *source;
  uint64_t size;
  check(L, 3, offload_source_open(lua_tostring(L, 1), &size, &source));
  offload_lua_give(handle, source);
  lua_pushinteger(L, (lua_Integer)size);
  return 2;
}

/* (source, offset [, stored size, size, crc, deflated]) */
static int seek_source(lua_State *L) {
  offload_entry entry = {(uint64_t)lua_tointeger(L, 3), (uint64_t)lua_tointeger(L, 4),
                         (uint32_t)lua_tointeger(L, 5), lua_toboolean(L, 6)};
  check(L, 1,
        offload_source_seek(source_at(L), (uint64_t)luaL_checkinteger(L, 2),
                            lua_isnone(L, 3) ? NULL : &entry));
  return 0;
}

static int source_left(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)offload_source_left(source_at(L)));
  return 1;
}

static int read_source(lua_State *L) {
  size_t size = (size_t)luaL_checkinteger(L, 2);
  luaL_Buffer buffer;
  /* A size past the end is refused by the read, before any byte is stored. */
  char *bytes = luaL_buffinitsize(L, &buffer, size <= offload_source_left(source_at(L)) ? size : 0);
  check(L, 1, offload_source_read(source_at(L), bytes, size));
  luaL_pushresultsize(&buffer, size);
  return 1;
}

static int read_array(lua_State *L) {
  const offload_array *array = offload_lua_check_array(L, 2, OFFLOAD_WRITE);
  check(L, 1, offload_source_read_array(source_at(L), array, lua_toboolean(L, 3)));
  return 0;
}

/* The four arguments from `first` on are a height, a width, channels and a depth. */
static offload_picture picture_at(lua_State *L, int first) {
  return (offload_picture){.height = (uint32_t)lua_tointeger(L, first),
                           .width = (uint32_t)lua_tointeger(L, first + 1),
                           .channels = (uint32_t)lua_tointeger(L, first + 2),
                           .depth = (uint32_t)lua_tointeger(L, first + 3)};
}

static int describe_png(lua_State *L) {
  offload_picture picture = {0};
  check(L, 1, offload_png_decode(source_at(L), &picture, NULL));
  const uint32_t numbers[] = {picture.height, picture.width, picture.channels, picture.depth};
  for (size_t i = 0; i < OFFLOAD_LENGTH(numbers); i++) lua_pushinteger(L, numbers[i]);
  return 4;
}

/* (source, what describe_png gave) */
static int read_png(lua_State *L) {
  offload_picture picture = picture_at(L, 2);
  luaL_Buffer buffer;
  size_t total = offload_picture_row_bytes(&picture) * picture.height;
  char *pixels = luaL_buffinitsize(L, &buffer, total);
  check(L, 1, offload_png_decode(source_at(L), &picture, pixels));
  luaL_pushresultsize(&buffer, total);
  return 1;
}

static offload_sink *sink_at(lua_State *L) { return offload_lua_check(L, 1, &sink_type); }

static int open_sink(lua_State *L) {
  offload_handle *handle = begin_open(L, &sink_type, "saving a file");
  offload_sink *sink;
  check(L, 3, offload_sink_open(lua_tostring(L, 1), &sink));
  offload_lua_give(handle, sink);
  return 1;
}

/* (sink, string or array) */
static int write_sink(lua_State *L) {
  if (lua_type(L, 2) == LUA_TSTRING) {
    check(L, 1, offload_sink_write(sink_at(L), lua_tostring(L, 2), lua_rawlen(L, 2)));
  } else {
    const offload_array *array = offload_lua_check_array(L, 2, OFFLOAD_READ);
    check(L, 1, offload_sink_write_array(sink_at(L), array));
  }
  return 0;
}

/* (sink, pixels, height, width, channels, depth) */
static int write_png(lua_State *L) {
  size_t size;
  const char *pixels = luaL_checklstring(L, 2, &size);
  offload_picture picture = picture_at(L, 3);
  luaL_argcheck(
      L, picture.channels - 1 < 4 && size == offload_picture_row_bytes(&picture) * picture.height,
      2, "the pixels do not fit the shape");
  offload_sink *sink = sink_at(L);
  offload_buffer bytes = {0};
  offload_status status = offload_png_encode(&picture, pixels, &bytes);
  if (status == OFFLOAD_OK) status = offload_sink_write(sink, bytes.bytes, bytes.size);
  offload_buffer_free(&bytes);
  check(L, 1, status);
  return 0;
}

static int begin_entry(lua_State *L) {
  check(L, 1, offload_sink_begin_entry(sink_at(L), lua_toboolean(L, 2)));
  return 0;
}

static int end_entry(lua_State *L) {
  offload_entry entry;
  check(L, 1, offload_sink_end_entry(sink_at(L), &entry));
  lua_pushinteger(L, (lua_Integer)entry.stored_size);
  lua_pushinteger(L, (lua_Integer)entry.size);
  lua_pushinteger(L, entry.crc);
  return 3;
}

static int patch_sink(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 3, &size);
  check(L, 1, offload_sink_patch(sink_at(L), (uint64_t)luaL_checkinteger(L, 2), bytes, size));
  return 0;
}

static int commit_sink(lua_State *L) {
  offload_status status = offload_sink_commit(sink_at(L));
  close_stream(L);
  check(L, 1, status);
  return 0;
}

void offload_lua_open_file(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"open_source", open_source}, {"seek_source", seek_source},   {"source_left", source_left},
      {"read_source", read_source}, {"read_array", read_array},     {"read_png", read_png},
      {"open_sink", open_sink},     {"write_sink", write_sink},     {"write_png", write_png},
      {"begin_entry", begin_entry}, {"end_entry", end_entry},       {"patch_sink", patch_sink},
      {"commit_sink", commit_sink}, {"describe_png", describe_png}, {0}};
  offload_lua_define_type(L, &source_type);
  offload_lua_define_type(L, &sink_type);
  offload_lua_add_private(L, functions);
}
