/* What every file of the binding shares: the state, handles, and raising errors.
 *
 * Any Lua call that allocates may jump out, or run a finalizer that closes an object.
 * So a function makes its result's handle first, checks its objects after its last such
 * call, and holds nothing that no handle owns. Tables are read raw. */
#ifndef OFFLOAD_BINDING_H
#define OFFLOAD_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "base/buffer.h"
#include "core/device/runtime.h"

#if LUA_VERSION_NUM != 504 && LUA_VERSION_NUM != 505
#error "offload needs Lua 5.4 or 5.5, and these are the headers of another version"
#endif
_Static_assert(
    sizeof(lua_Integer) == 8 && sizeof(lua_Number) == 8,
    "offload needs a Lua with 64-bit integers and double-precision floats, to hold sizes, "
    "addresses and f64 elements; build Lua without LUA_32BITS or other number types");

/* Set while a graph captures. Each entry adds nodes in place of doing the work, and
 * pushes one value: the last node. Indices are absolute, and params come unresolved. */
typedef struct offload_lua_capture {
  /* The kernel is at `kernel`; the range and the arguments follow it, up to the top. */
  void (*launch)(lua_State *L, int kernel);
  void (*fill)(lua_State *L, int array, int value);
  void (*copy)(lua_State *L, int to, int from);
} offload_lua_capture;

/* What an application can forbid to scripts. */
enum { OFFLOAD_LUA_COMPILING = 1 << 0, OFFLOAD_LUA_FILES = 1 << 1, OFFLOAD_LUA_SHARING = 1 << 2 };

typedef struct offload_lua_slot {
  void *object;
  size_t next_free;
} offload_lua_slot;

/* A count of handles that may be garbage, and the count at which to collect them. */
typedef struct offload_lua_gauge {
  size_t count, limit;
} offload_lua_gauge;

/* One for each Lua state, in a userdata that outlives every handle. */
typedef struct offload_lua_state {
  offload_runtime *runtime; /* NULL once the Lua state is closing */
  const offload_lua_capture *capture;
  struct offload_lua_capturing *capturing; /* the capture's own */
  bool captures_in_finalizer;              /* a finalizer began that capture */
  bool serving;                            /* a kernel's call is being answered: refuse all calls */
  uint32_t forbidden;
  lua_State *main_thread;
  lua_State *launcher;        /* the thread that is submitting work, for profiles */
  double collection_debts[2]; /* seconds; see core.collect_cheaply */
  uint64_t watched;           /* non-zero once any block has had `watchers` */
  uint64_t unreported;        /* bytes of arrays that Lua's collector has not heard of */
  uint64_t used_after_collection;
  uint64_t memory_ceiling; /* the application's limit, which scripts cannot raise */
  /* Every open handle's object, since Lua may skip a finalizer. Free slots are chained. */
  OFFLOAD_LIST(offload_lua_slot) slots;
  size_t free_slot, open_handles;
  offload_lua_gauge unfinalized, scarce; /* handles; see handle.c */
  uint32_t rows_noted;                   /* see rows.c */
  offload_buffer last_struct;            /* what offload_lua_to_struct last made */
  char layer[256];                       /* what the source names of the Lua layer begin with */
} offload_lua_state;

typedef struct offload_lua_type {
  const char *name; /* "array" */
  bool closable;    /* has :close() and __close */
  int user_values;
  const luaL_Reg *methods, *metamethods; /* either may be NULL */
  /* For a string key that is no method: pushes the field's value, or returns false. The
   * handle is at 1 and the key at 2. May be NULL. */
  bool (*field)(lua_State *L, void *object, const char *key);
  /* Writes what __tostring gives for an open handle. */
  void (*describe)(void *object, char *text, size_t size);
  lua_CFunction index; /* __index for keys that are no strings; may be NULL */
  /* Runs before :close() or __close, but no finalizer, closes the open handle at 1. May be NULL. */
  void (*closing)(lua_State *L);
} offload_lua_type;

/* The userdata of every type. `object` starts with an offload_object. */
typedef struct offload_handle {
  const offload_lua_type *type;
  void *object; /* NULL when closed */
  offload_lua_state *state;
  size_t slot;
  bool finalized, scarce;
  bool is_row; /* `m[i]` gave it */
} offload_handle;

extern const offload_lua_type offload_lua_device, offload_lua_queue, offload_lua_event,
    offload_lua_array, offload_lua_scratch, offload_lua_program, offload_lua_kernel;

/* ---- Opening the module ----
 * Each file has one `void offload_lua_open_NAME(lua_State *L)`, listed in module.c. The
 * module `offload.core` is private to the Lua layer. Its field `api` is what users get, and
 * `methods` and `metatables` hold each type's tables by name. */

OFFLOAD_API int luaopen_offload_core(lua_State *L);

void offload_lua_define_type(lua_State *L, const offload_lua_type *type);
/* The type may be defined later. */
void offload_lua_add_methods(lua_State *L, const offload_lua_type *type, const luaL_Reg *methods);
void offload_lua_add_public(lua_State *L, const luaL_Reg *functions);  /* to `api` */
void offload_lua_add_private(lua_State *L, const luaL_Reg *functions); /* to `offload.core` */
void offload_lua_push_core(lua_State *L);
/* Pushes a field of `offload.core`, and returns its Lua type. */
int offload_lua_push_private(lua_State *L, const char *name);

/* NULL before the module is open. Does not allocate. */
offload_lua_state *offload_lua_find_state(lua_State *L);

/* Raises when the state is closing or serving. */
offload_lua_state *offload_lua_get_state(lua_State *L);

/* Raises if the application forbade `what`; `action` names the call. */
void offload_lua_check_allowed(lua_State *L, uint32_t what, const char *action);

static inline bool offload_lua_in_finalizer(lua_State *L) { return lua_gc(L, LUA_GCISRUNNING) < 0; }

/* A graph or a kernel that is only garbage must have no say in a change, so a refused one is tried
 * again after this. What the first collection finalizes stays in weak sets until the second. */
static inline void offload_lua_drop_garbage(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT);
  lua_gc(L, LUA_GCCOLLECT);
}

/* Whether calls add nodes now. A finalizer that interrupts a capture is no part of it. */
static inline bool offload_lua_is_capturing(lua_State *L, const offload_lua_state *state) {
  return state->capture && (state->captures_in_finalizer || !offload_lua_in_finalizer(L));
}

/* Raises while a graph captures: "<action> is not allowed while a graph is captured". */
void offload_lua_check_not_capturing(lua_State *L, const offload_lua_state *state,
                                     const char *action);

/* ---- Handles ---- */

/* Pushes a closed handle. */
offload_handle *offload_lua_new(lua_State *L, const offload_lua_type *type);

/* Gives the handle the caller's reference. Cannot fail. */
void offload_lua_give(offload_handle *handle, void *object);

void offload_lua_close(offload_handle *handle);

/* Says that the handle is about to hold a descriptor or a driver's queue, of which a process can
 * have far fewer than its size shows the collector. It may run the collector. */
void offload_lua_mark_scarce(lua_State *L, offload_handle *handle);

/* The handle of any type at `index`, open or closed, or NULL. Does not allocate. */
offload_handle *offload_lua_any_handle(lua_State *L, int index);

static inline offload_handle *offload_lua_test(lua_State *L, int index,
                                               const offload_lua_type *type) {
  offload_handle *handle = lua_touserdata(L, index);
  return handle && lua_rawlen(L, index) == sizeof *handle && handle->type == type ? handle : NULL;
}

_Noreturn void offload_lua_refuse(lua_State *L, int index, const offload_lua_type *type);

/* Raises unless an open handle of this type is at `index`. Does not allocate. */
static inline offload_handle *offload_lua_check_handle(lua_State *L, int index,
                                                       const offload_lua_type *type) {
  offload_handle *handle = offload_lua_test(L, index, type);
  if (!handle || !handle->object || !handle->state->runtime || handle->state->serving)
    offload_lua_refuse(L, index, type);
  return handle;
}

/* The borrowed object of such a handle. */
static inline void *offload_lua_check(lua_State *L, int index, const offload_lua_type *type) {
  return offload_lua_check_handle(L, index, type)->object;
}

/* Pushes a buffer that Lua's collector owns. */
static inline void *offload_lua_buffer(lua_State *L, size_t size) {
  return lua_newuserdatauv(L, size, 0);
}

/* ---- Errors ---- */

/* The nearest frame outside the Lua layer, with its source and line. Does not allocate. */
bool offload_lua_find_caller(lua_State *L, const offload_lua_state *state, lua_Debug *frame);

/* Pushes "file:line: " of the nearest caller outside the Lua layer, or "". */
void offload_lua_where(lua_State *L);

/* Raises at that line. The format is printf's. */
_Noreturn void offload_lua_error(lua_State *L, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Raises the core's message. */
_Noreturn void offload_lua_raise(lua_State *L);

static inline void offload_lua_try(lua_State *L, offload_status status) {
  if (status != OFFLOAD_OK) offload_lua_raise(L);
}

/* "an array", "a string", "nil": what is at `index`, as a constant. */
const char *offload_lua_kind_of(lua_State *L, int index);

/* ---- Plain arguments ----
 * `what` names the argument in errors. None converts between strings and numbers. */

int64_t offload_lua_check_integer(lua_State *L, int index, const char *what);
/* An integer that is not negative. */
uint64_t offload_lua_check_size(lua_State *L, int index, const char *what);
/* Refuses an embedded NUL. */
const char *offload_lua_check_text(lua_State *L, int index, const char *what);
/* The same for `count` arguments from `first`. It pushes the list that it returns. */
const char *const *offload_lua_check_texts(lua_State *L, int first, int count, const char *what);
/* The position of the string in the NULL-ended `names`. */
int offload_lua_check_choice(lua_State *L, int index, const char *what, const char *const *names);

/* Raises unless `index` holds nothing, nil, or a table with no keys but the NULL-ended `keys`. */
void offload_lua_check_options(lua_State *L, int index, const char *const *keys);
/* Pushes an option, or nil, and returns its Lua type. */
int offload_lua_option(lua_State *L, int index, const char *key);
bool offload_lua_flag_option(lua_State *L, int index, const char *key);

#endif
