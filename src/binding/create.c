/* Making arrays, and keeping Lua's collector in step with their memory. */
#include "binding/graphed.h"
#include "binding/graphs.h"
#include "binding/tables.h"
#include "core/memory/leftovers.h"
#include "core/memory/staging.h"

const char *const offload_lua_memory_kinds[] = {"device", "host", "shared", NULL};

/* Less than this is not worth a step of the collector. */
static const uint64_t REPORTED_BYTES = 4 << 20;

static void collect_fully(lua_State *L, offload_lua_state *state) {
  lua_gc(L, LUA_GCCOLLECT);
  state->used_after_collection = state->runtime->memory_used;
}

void offload_lua_report_bytes(lua_State *L, offload_lua_state *state, uint64_t bytes) {
  state->unreported += bytes;
  if (state->unreported < REPORTED_BYTES || lua_gc(L, LUA_GCISRUNNING) != 1) return;
  uint64_t heap = (uint64_t)lua_gc(L, LUA_GCCOUNT) << 10;
#if LUA_VERSION_NUM == 504
  /* A generational collector finds old garbage only when Lua's own heap has grown. So
   * memory in use may double, and grow by this, before a full collection is forced. */
  static const uint64_t SLACK_BYTES = 256 << 20;
  uint64_t kibibytes = state->unreported >> 10;
  state->unreported = 0;
  lua_gc(L, LUA_GCSTEP, kibibytes < INT32_MAX ? (int)kibibytes : INT32_MAX);
  uint64_t used = state->runtime->memory_used;
  if (used < state->used_after_collection) state->used_after_collection = used;
  if (used > 2 * state->used_after_collection + SLACK_BYTES + heap) collect_fully(L, state);
#else
  /* A step of Lua 5.5 does a fixed amount of work, whatever size it is given. A full collection
   * costs about as much as the heap is large, so it waits for as many bytes. */
  if (state->unreported < heap) return;
  state->unreported = 0;
  collect_fully(L, state);
#endif
}

/* A CPU takes longer to touch new memory than a full collection takes to find old garbage, once
 * that may be this many times as large as Lua's heap. */
static void reclaim_before_growing(lua_State *L, offload_lua_state *state) {
  enum { SLACK_HEAPS = 16, LEAST_SLACK_BYTES = 16 << 20 };
  uint64_t used = state->runtime->memory_used;
  uint64_t allowed = 2 * state->used_after_collection + LEAST_SLACK_BYTES;
  if (used > allowed && lua_gc(L, LUA_GCISRUNNING) == 1 &&
      used - allowed > SLACK_HEAPS * ((uint64_t)lua_gc(L, LUA_GCCOUNT) << 10))
    collect_fully(L, state);
}

offload_array *offload_lua_new_array(lua_State *L, offload_device *device, offload_type type,
                                     const offload_shape *shape, offload_memory_kind kind,
                                     bool exportable) {
  uint64_t bytes;
  offload_lua_try(L, offload_shape_bytes(shape, type, &bytes));
  offload_handle *handle = offload_lua_new(L, &offload_lua_array);
  offload_lua_state *state = handle->state;
  if (exportable) offload_lua_mark_scarce(L, handle);
  /* The debt is paid only when the pool runs dry, which is when garbage is of use. */
  if (!exportable && offload_pool_holds(device, kind, bytes)) {
    state->unreported += bytes;
  } else {
    offload_lua_report_bytes(L, state, bytes);
    if (device->info->type == OFFLOAD_CPU) reclaim_before_growing(L, state);
  }
  offload_array *array;
  offload_status status = offload_array_create(device, type, shape, kind, exportable, &array);
  /* What a finalizer lets go of is found by the collection after it. */
  for (int attempt = 0; status == OFFLOAD_NO_MEMORY && attempt < 2; attempt++) {
    collect_fully(L, state);
    status = offload_array_create(device, type, shape, kind, exportable, &array);
  }
  offload_lua_try(L, status);
  offload_lua_give(handle, array);
  if (offload_lua_is_capturing(L, state)) offload_lua_note_array(L, array, false);
  return array;
}

typedef struct request {
  offload_device *device;
  offload_lua_dtype dtype;
  offload_memory_kind kind;
  bool exportable;
} request;

static const char *const placement_options[] = {"kind", "ipc", NULL};

static void read_placement(lua_State *L, int index, request *wanted) {
  if (offload_lua_option(L, index, "kind") != LUA_TNIL)
    wanted->kind =
        (offload_memory_kind)offload_lua_check_choice(L, -1, "the kind", offload_lua_memory_kinds);
  lua_pop(L, 1);
  wanted->exportable = offload_lua_flag_option(L, index, "ipc");
  if (wanted->exportable) offload_lua_check_allowed(L, OFFLOAD_LUA_SHARING, "ipc = true");
}

/* Reads the device at 1, and `[, dtype [, opts]]` from `index`. */
static request read_request(lua_State *L, int index) {
  lua_settop(L, index + 1);
  request wanted = {.device = offload_lua_check_device(L, 1), .dtype = {OFFLOAD_F32, true}};
  bool options_first = lua_istable(L, index) && lua_isnil(L, index + 1);
  int options = options_first ? index : index + 1;
  offload_lua_check_options(L, options, (const char *const[]){"dtype", "kind", "ipc", NULL});
  offload_lua_option(L, options, "dtype");
  int dtype = options_first || lua_isnil(L, index) ? lua_gettop(L) : index;
  if (!lua_isnil(L, dtype))
    wanted.dtype = (offload_lua_dtype){offload_lua_check_type(L, dtype), false};
  lua_pop(L, 1);
  read_placement(L, options, &wanted);
  return wanted;
}

/* Returns the new array's index. */
static int push_array(lua_State *L, const request *wanted, const offload_shape *shape) {
  offload_lua_new_array(L, wanted->device, wanted->dtype.type, shape, wanted->kind,
                        wanted->exportable);
  return lua_gettop(L);
}

static int push_shaped(lua_State *L, const request *wanted) {
  offload_shape shape;
  offload_lua_check_shape(L, 2, &shape);
  return push_array(L, wanted, &shape);
}

static int result(lua_State *L, int index) {
  lua_settop(L, index);
  return 1;
}

/* Returns a new array that has been written whole, or in a capture will be. */
static int written_result(lua_State *L, int index) {
  const offload_handle *handle = offload_lua_check_handle(L, index, &offload_lua_array);
  if (offload_lua_is_capturing(L, handle->state)) offload_lua_note_array(L, handle->object, true);
  return result(L, index);
}

/* In a capture the node on top of the stack gives the array its first contents. As those depend on
 * no other array, it gets them now too. */
static int constant_result(lua_State *L, int index) {
  const offload_handle *handle = offload_lua_test(L, -1, &offload_lua_node);
  const offload_node *node = handle ? handle->object : NULL;
  const offload_plan *plan = node && node->graph ? &offload_node_active_work(node)->plan : NULL;
  for (uint32_t i = 0; plan && i < plan->count; i++)
    offload_lua_try(L, offload_submit_transfer(node->graph->device->queue, &plan->commands[i]));
  return written_result(L, index);
}

static int create_empty(lua_State *L) {
  request wanted = read_request(L, 3);
  return result(L, push_shaped(L, &wanted));
}

/* core.result(device, shape, dtype) is `empty` for an array that one launch of a generated kernel
 * is about to write in full. In a capture that kernel runs later, or never. core.workspace is the
 * same for any number of launches, but it is not erased after a cancel; see
 * core.erase_if_cancelled. */
static int create_unerased(lua_State *L, void (*promise)(offload_span)) {
  create_empty(L);
  const offload_handle *handle = offload_lua_check_handle(L, -1, &offload_lua_array);
  const offload_array *array = handle->object;
  if (offload_lua_is_capturing(L, handle->state))
    offload_await_run(array->block);
  else
    promise(offload_array_span(array));
  return written_result(L, lua_gettop(L));
}

static int create_result(lua_State *L) { return create_unerased(L, offload_kernel_will_overwrite); }
static int create_workspace(lua_State *L) { return create_unerased(L, offload_will_overwrite); }

static int create_zeros(lua_State *L) {
  request wanted = read_request(L, 3);
  int array = push_shaped(L, &wanted);
  lua_pushinteger(L, 0);
  offload_lua_fill(L, array, array + 1);
  return written_result(L, array);
}

static int full_of_scalar(lua_State *L, request *wanted) {
  lua_getfield(L, 3, "dtype");
  offload_type type = offload_lua_check_type(L, lua_gettop(L));
  lua_pop(L, 1);
  if (wanted->dtype.by_default && (type == OFFLOAD_BOOL || offload_is_complex(type)))
    wanted->dtype = (offload_lua_dtype){type == OFFLOAD_BOOL ? type : OFFLOAD_C64, false};
  int array = push_shaped(L, wanted);
  offload_lua_fill(L, array, 3);
  return result(L, array);
}

static int create_full(lua_State *L) {
  request wanted = read_request(L, 4);
  if (offload_lua_is_scalar(L, 3)) return full_of_scalar(L, &wanted);
  if (wanted.dtype.by_default && lua_isboolean(L, 3))
    wanted.dtype = (offload_lua_dtype){OFFLOAD_BOOL, false};
  if (wanted.dtype.by_default && offload_lua_is_complex(L, 3))
    wanted.dtype = (offload_lua_dtype){OFFLOAD_C64, false};
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  offload_lua_to_element(L, 3, wanted.dtype, element);
  int array = push_shaped(L, &wanted);
  offload_lua_fill(L, array, 3);
  return constant_result(L, array);
}

static int create_range(lua_State *L) {
  const int64_t piece = 1 << 17;
  request wanted = read_request(L, 3);
  int64_t count = (int64_t)offload_lua_check_size(L, 2, "the count");
  unsigned char element[OFFLOAD_MAX_ELEMENT_BYTES];
  /* Of the last two values one is odd, and rounding shows there first. */
  for (int64_t i = count > 2 ? count - 2 : 0; i < count; i++)
    offload_lua_try(L, offload_lua_store(wanted.dtype,
                                         (offload_number){OFFLOAD_INTEGER, .integer = i}, element));
  int array = push_array(L, &wanted, &(offload_shape){1, {count}}),
      written = offload_lua_begin_writing(L, array);
  uint64_t size = offload_type_size(wanted.dtype.type);
  char *bytes = offload_lua_buffer(L, (size_t)(count < piece ? count : piece) * size);
  const offload_array *target = offload_lua_array_at(L, written);
  offload_will_overwrite(offload_array_span(target));
  for (int64_t first = 0; first < count; first += piece) {
    int64_t length = count - first < piece ? count - first : piece;
    for (int64_t i = 0; i < length; i++)
      offload_store_number(target->type, (offload_number){OFFLOAD_INTEGER, .integer = first + i},
                           bytes + (uint64_t)i * size);
    offload_lua_try(L, offload_upload((offload_span){&target->block->memory, (uint64_t)first * size,
                                                     (uint64_t)length * size},
                                      bytes));
  }
  offload_lua_end_writing(L, array, written);
  return constant_result(L, array);
}

/* A param stays at `source`, so that a captured copy follows it. */
static int create_copy(lua_State *L, request wanted, int source) {
  lua_pushvalue(L, source);
  const offload_array *original = offload_lua_check_array(L, -1, OFFLOAD_READ);
  if (!wanted.dtype.by_default && wanted.dtype.type != original->type)
    offload_lua_error(L, "a copy of %s keeps its type; convert it to %s with astype",
                      offload_array_text(original).text, offload_type_names[wanted.dtype.type]);
  wanted.dtype.type = original->type;
  offload_shape shape = offload_array_shape(original);
  int array = push_array(L, &wanted, &shape);
  offload_lua_copy(L, array, source);
  const offload_handle *copy = offload_lua_check_handle(L, array, &offload_lua_array);
  if (offload_lua_is_capturing(L, copy->state))
    offload_await_run(((offload_array *)copy->object)->block);
  return written_result(L, array);
}

static int create_from_data(lua_State *L) {
  request wanted = read_request(L, 3);
  int type = lua_type(L, 2);
  if (type == LUA_TUSERDATA || luaL_getmetafield(L, 2, "__offload_value") != LUA_TNIL)
    return create_copy(L, wanted, 2);
  offload_shape shape = {.rank = 1};
  const void *bytes;
  if (type == LUA_TSTRING) {
    size_t length, size = offload_type_size(wanted.dtype.type);
    bytes = lua_tolstring(L, 2, &length);
    if (length % size)
      offload_lua_error(L, "a string of %zu bytes is no whole number of %s elements", length,
                        offload_type_names[wanted.dtype.type]);
    shape.sizes[0] = (int64_t)(length / size);
  } else if (type == LUA_TTABLE || type == LUA_TNUMBER || type == LUA_TBOOLEAN) {
    int leaf = offload_lua_measure_table(L, 2, wanted.dtype.type, &shape);
    if (wanted.dtype.by_default && (leaf == LUA_TBOOLEAN || leaf == LUA_TTABLE))
      wanted.dtype = (offload_lua_dtype){leaf == LUA_TTABLE ? OFFLOAD_C64 : OFFLOAD_BOOL, false};
    bytes = offload_lua_pack_table(L, 2, wanted.dtype, &shape);
  } else {
    offload_lua_error(L,
                      "an array is made from a table, a string of bytes or another array, got %s",
                      offload_lua_kind_of(L, 2));
  }
  int array = push_array(L, &wanted, &shape);
  offload_lua_write_bytes(L, array, bytes);
  return constant_result(L, array);
}

static int clone(lua_State *L) {
  lua_settop(L, 2);
  lua_pushvalue(L, 1);
  const offload_array *original = offload_lua_check_array(L, -1, OFFLOAD_READ);
  request wanted = {.device = original->device, .dtype.by_default = true};
  if (original->block->memory.origin == OFFLOAD_ALLOCATED)
    wanted.kind = original->block->memory.kind;
  offload_lua_check_options(L, 2, placement_options);
  read_placement(L, 2, &wanted);
  return create_copy(L, wanted, 1);
}

static int move_to(lua_State *L) {
  request wanted = {.device = offload_lua_check_device(L, 2), .dtype.by_default = true};
  offload_lua_check_options(L, 3, placement_options);
  read_placement(L, 3, &wanted);
  return create_copy(L, wanted, 1);
}

void offload_lua_open_create(lua_State *L) {
  static const luaL_Reg constructors[] = {{"array", create_from_data}, {"empty", create_empty},
                                          {"zeros", create_zeros},     {"full", create_full},
                                          {"arange", create_range},    {0}};
  offload_lua_add_methods(L, &offload_lua_device, constructors);
  offload_lua_add_private(
      L, (const luaL_Reg[]){{"result", create_result}, {"workspace", create_workspace}, {0}});
  offload_lua_add_methods(L, &offload_lua_array,
                          (const luaL_Reg[]){{"clone", clone}, {"to", move_to}, {0}});
}
