/* Streams, pictures and tables for the Lua layer's loading and saving. None of it is public.
 * A handle's user value is what its errors begin with. */
#include "binding/values.h"
#include "core/files/csv.h"
#include "core/files/numeral.h"
#include "core/files/picture.h"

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
static const offload_lua_type rows_type = {
    .name = "rows", .user_values = 1, .metamethods = closing};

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
  offload_zip_entry entry = {(uint64_t)lua_tointeger(L, 3), (uint64_t)lua_tointeger(L, 4),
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

/* Takes (source, whether it is a JPEG file). */
static void decode_picture(lua_State *L, offload_picture *picture, void *pixels) {
  check(L, 1,
        (lua_toboolean(L, 2) ? offload_jpeg_decode : offload_png_decode)(source_at(L), picture,
                                                                         pixels));
}

static int describe_picture(lua_State *L) {
  offload_picture picture = {0};
  decode_picture(L, &picture, NULL);
  const uint32_t numbers[] = {picture.height, picture.width, picture.channels, picture.depth};
  for (size_t i = 0; i < OFFLOAD_LENGTH(numbers); i++) lua_pushinteger(L, numbers[i]);
  return 4;
}

/* Takes the arguments of describe_picture, and then its results. */
static int read_picture(lua_State *L) {
  offload_picture picture = picture_at(L, 3);
  luaL_Buffer buffer;
  size_t total = offload_picture_row_bytes(&picture) * picture.height;
  char *pixels = luaL_buffinitsize(L, &buffer, total);
  decode_picture(L, &picture, pixels);
  luaL_pushresultsize(&buffer, total);
  return 1;
}

static offload_rows *rows_at(lua_State *L) { return offload_lua_check(L, 1, &rows_type); }

/* (source, separator) */
static int open_rows(lua_State *L) {
  char separator = *luaL_checkstring(L, 2);
  offload_handle *handle = offload_lua_new(L, &rows_type);
  lua_getiuservalue(L, 1, 1);
  lua_setiuservalue(L, -2, 1);
  offload_rows *rows;
  check(L, 1, offload_rows_open(source_at(L), handle->state->runtime, separator, &rows));
  offload_lua_give(handle, rows);
  return 1;
}

/* Gives the row's cells as a list, with its `number` and the set of its `quoted` cells. */
static int next_row(lua_State *L) {
  offload_rows *rows = rows_at(L);
  check(L, 1, offload_rows_next(rows));
  if (!rows->cells.count) return 0;
  lua_createtable(L, (int)rows->cells.count, 2);
  lua_pushinteger(L, (lua_Integer)rows->number);
  lua_setfield(L, -2, "number");
  lua_newtable(L);
  for (size_t i = 0; i < rows->cells.count; i++) {
    lua_pushlstring(L, rows->cells.items[i].text, rows->cells.items[i].size);
    lua_rawseti(L, -3, (lua_Integer)i + 1);
    lua_pushboolean(L, rows->cells.items[i].quoted);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  lua_setfield(L, -2, "quoted");
  return 1;
}

/* Whether the text is a number with either decimal mark. */
static int is_numeral(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  offload_numeral numeral;
  lua_pushboolean(L, offload_read_numeral(text, size, '.', &numeral) ||
                         offload_read_numeral(text, size, ',', &numeral));
  return 1;
}

/* The arguments from 2 on are the first row, the width, the decimal mark or nil, and the columns
 * or nil. The columns count from 1. */
static offload_csv csv_at(lua_State *L) {
  offload_csv csv = {.first_row = (uint64_t)luaL_checkinteger(L, 2),
                     .width = (size_t)luaL_checkinteger(L, 3),
                     .decimal = *luaL_optstring(L, 4, "")};
  if (!lua_istable(L, 5)) return csv;
  csv.column_count = lua_rawlen(L, 5);
  size_t *columns = lua_newuserdatauv(L, csv.column_count * sizeof *columns, 0);
  for (size_t i = 0; i < csv.column_count; i++) {
    lua_rawgeti(L, 5, (lua_Integer)i + 1);
    columns[i] = (size_t)lua_tointeger(L, -1) - 1;
    lua_pop(L, 1);
  }
  csv.columns = columns;
  return csv;
}

/* Gives the height, the first and last columns that are not empty, and the decimal mark or nil. */
static int survey_csv(lua_State *L) {
  offload_csv csv = csv_at(L);
  check(L, 1, offload_csv_survey(rows_at(L), &csv));
  lua_pushinteger(L, (lua_Integer)csv.height);
  lua_pushinteger(L, (lua_Integer)csv.first_used + 1);
  lua_pushinteger(L, (lua_Integer)csv.end_used);
  if (csv.decimal) lua_pushlstring(L, &csv.decimal, 1);
  return csv.decimal ? 4 : 3;
}

/* Argument 6 is the array. */
static int load_csv(lua_State *L) {
  offload_csv csv = csv_at(L);
  const offload_array *array = offload_lua_check_array(L, 6, OFFLOAD_WRITE);
  csv.height = array->rank ? (uint64_t)array->axes[0].size : 0;
  check(L, 1, offload_csv_load(rows_at(L), &csv, array));
  return 0;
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

/* (sink, pixels, height, width, channels, depth [, quality]). A quality makes it a JPEG file. */
static int write_picture(lua_State *L) {
  size_t size;
  const char *pixels = luaL_checklstring(L, 2, &size);
  offload_picture picture = picture_at(L, 3);
  luaL_argcheck(
      L, picture.channels - 1 < 4 && size == offload_picture_row_bytes(&picture) * picture.height,
      2, "the pixels do not fit the shape");
  offload_sink *sink = sink_at(L);
  offload_buffer bytes = {0};
  int quality = (int)lua_tointeger(L, 7);
  offload_status status = quality ? offload_jpeg_encode(&picture, pixels, quality, &bytes)
                                  : offload_png_encode(&picture, pixels, &bytes);
  if (status == OFFLOAD_OK) status = offload_sink_write(sink, bytes.bytes, bytes.size);
  offload_buffer_free(&bytes);
  check(L, 1, status);
  return 0;
}

/* (sink, elements as a string, dtype, width, separator) */
static int write_csv(lua_State *L) {
  size_t size, width = (size_t)luaL_checkinteger(L, 4);
  const char *elements = luaL_checklstring(L, 2, &size);
  offload_type type = offload_lua_check_type(L, 3);
  luaL_argcheck(L, !offload_is_complex(type), 3, "a table holds no complex numbers");
  luaL_argcheck(L, width, 4, "a row has no columns");
  check(L, 1,
        offload_csv_write(sink_at(L), type, elements, size / offload_type_size(type), width,
                          *luaL_checkstring(L, 5)));
  return 0;
}

static int begin_entry(lua_State *L) {
  check(L, 1, offload_sink_begin_entry(sink_at(L), lua_toboolean(L, 2)));
  return 0;
}

static int end_entry(lua_State *L) {
  offload_zip_entry entry;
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
  static const luaL_Reg functions[] = {{"open_source", open_source},
                                       {"seek_source", seek_source},
                                       {"source_left", source_left},
                                       {"read_source", read_source},
                                       {"read_array", read_array},
                                       {"read_picture", read_picture},
                                       {"open_sink", open_sink},
                                       {"write_sink", write_sink},
                                       {"write_picture", write_picture},
                                       {"begin_entry", begin_entry},
                                       {"end_entry", end_entry},
                                       {"patch_sink", patch_sink},
                                       {"commit_sink", commit_sink},
                                       {"describe_picture", describe_picture},
                                       {"open_rows", open_rows},
                                       {"next_row", next_row},
                                       {"is_numeral", is_numeral},
                                       {"survey_csv", survey_csv},
                                       {"load_csv", load_csv},
                                       {"write_csv", write_csv},
                                       {0}};
  offload_lua_define_type(L, &source_type);
  offload_lua_define_type(L, &sink_type);
  offload_lua_define_type(L, &rows_type);
  offload_lua_add_private(L, functions);
}
