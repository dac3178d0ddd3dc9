/* Shows a function of the Lua layer what a script does, which is how dev:graphed follows the
 * function that it captures: its calls, its tests and comparisons, and its keys. None of it is
 * public. */
#include "binding/observe.h"

#include <string.h>

#include "binding/binding.h"

/* The hook that ours replaced, which still gets its events. The observer is its user value. */
typedef struct {
  lua_Hook hook;
  int mask, count;
  int left;     /* instructions until its next count event */
  bool has_run; /* ours has, since the observer was set */
} replaced_hook;

static const char replaced_key;

/* Pushes the observer, or nil. */
static replaced_hook *push_observer(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key);
  replaced_hook *replaced = lua_touserdata(L, -1);
  lua_getiuservalue(L, -1, 1);
  lua_remove(L, -2);
  return replaced;
}

typedef enum { IN_C, IN_LAYER, IN_SCRIPT } origin;

static origin origin_of(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "S", frame);
  if (*frame->what == 'C') return IN_C;
  const char *layer = offload_lua_get_state(L)->layer;
  return *layer && strncmp(frame->source, layer, strlen(layer)) == 0 ? IN_LAYER : IN_SCRIPT;
}

/* Of the nearest Lua function on the stack, from a level up. */
static origin nearest_origin(lua_State *L, int level) {
  lua_Debug frame;
  for (origin found; lua_getstack(L, level, &frame); level++)
    if ((found = origin_of(L, &frame)) != IN_C) return found;
  return IN_SCRIPT;
}

/* Pops what the observer gave for a local, which it keeps if that is nil. */
static void replace(lua_State *L, lua_Debug *event, int local) {
  if (lua_isnil(L, -1) || !lua_setlocal(L, event, local)) lua_pop(L, 1);
}

/* ---- Calls ---- */

/* The observer is on top. What it returns replaces the first arguments of a C function. */
static void report_call(lua_State *L, lua_Debug *event, bool is_c) {
  int base = lua_gettop(L);
  lua_pushstring(L, is_c ? "c_call" : "lua_call");
  lua_getinfo(L, "fr", event);
  int count = is_c ? event->ntransfer : 0;
  luaL_checkstack(L, count, NULL);
  for (int i = 1; i <= count; i++) lua_getlocal(L, event, i);
  lua_call(L, 2 + count, LUA_MULTRET);
  for (int i = lua_gettop(L) - base + 1; i > 0; i--) replace(L, event, i);
}

/* The observer is on top. It hears of a function that returns false and a reason, as pcall may. */
static void report_return(lua_State *L, lua_Debug *event) {
  int base = lua_gettop(L);
  lua_pushliteral(L, "failure");
  lua_getinfo(L, "fr", event);
  if (event->ntransfer != 2) return;
  lua_getlocal(L, event, event->ftransfer);
  if (!lua_isboolean(L, -1) || lua_toboolean(L, -1)) return;
  lua_pop(L, 1);
  lua_getlocal(L, event, event->ftransfer + 1);
  lua_call(L, lua_gettop(L) - base, 0);
}

/* ---- Instructions ---- */

/* Lua's interface does not say which instruction is running. In 5.4 and 5.5, the record of a call
 * starts as follows, and these opcodes have these numbers. */
typedef struct {
  void *function, *top, *previous, *next;
  const uint32_t *next_instruction;
} call_record;

enum { GETTABLE = 12, SETTABLE = 16, NOT = 51 };
enum { EQ = 57, LT, LE, EQK, EQI, LTI, LEI, GTI, GEI, TEST, TESTSET };

_Static_assert(LUA_VERSION_NUM == 504 || LUA_VERSION_NUM == 505, "see lstate.h and lopcodes.h");

/* Pushes a register, and returns whether it may be an object of this library's. */
static bool push_register(lua_State *L, lua_Debug *event, int number) {
  if (!lua_getlocal(L, event, number + 1)) lua_pushnil(L);
  return lua_type(L, -1) == LUA_TUSERDATA || lua_istable(L, -1);
}

/* The observer is on top. What it returns replaces the operands that are in registers. */
static void report_instruction(lua_State *L, lua_Debug *event) {
  uint32_t word = ((const call_record *)event->i_ci)->next_instruction[-1];
  int opcode = word & 0x7f, a = word >> 7 & 0xff, b = word >> 16 & 0xff, c = (int)(word >> 24);
  int base = lua_gettop(L), first = a, second = -1;
  const char *name = "equality";
  switch (opcode) {
  case GETTABLE: name = "key", first = c, second = b; break;
  case SETTABLE: name = "key", first = b, second = a; break;
  case NOT:
  case TESTSET: name = "truth", first = b; break;
  case TEST: name = "truth"; break;
  case EQ: second = b; break;
  case EQK: name = "constant"; break;
  case EQI: break;
  case LT:
  case LE: name = "order", second = b; break;
  case LTI:
  case LEI:
  case GTI:
  case GEI: name = "order"; break;
  default: return;
  }
  lua_pushstring(L, name);
  bool has_object = push_register(L, event, first);
  if (second >= 0) has_object |= push_register(L, event, second) && opcode >= EQ;
  bool is_computed_name = opcode <= SETTABLE && lua_type(L, -2) == LUA_TSTRING;
  if (!has_object && !is_computed_name) return;
  if (opcode == EQI) lua_pushinteger(L, b - 127);
  if (opcode == EQK) {
    lua_getinfo(L, "f", event);
    lua_pushinteger(L, b + 1);
  }
  lua_call(L, lua_gettop(L) - base, 2);
  if (second >= 0) replace(L, event, second + 1);
  lua_settop(L, base);
  replace(L, event, first + 1);
}

/* ---- The hook ---- */

static void hook(lua_State *L, lua_Debug *event);

bool offload_lua_is_observed(lua_State *L) { return lua_gethook(L) == hook; }

/* Stopping at each instruction is slow, so the Lua layer's own code is spared where it can be. */
static int mask_for(const replaced_hook *replaced, bool each_instruction) {
  return replaced->mask | LUA_MASKCALL | LUA_MASKRET | (each_instruction ? LUA_MASKCOUNT : 0);
}

/* Whether the code that runs after an event is the script's. */
static bool runs_script(lua_State *L, lua_Debug *event) {
  lua_Debug caller;
  if (event->event != LUA_HOOKRET) return origin_of(L, event) == IN_SCRIPT;
  return lua_getstack(L, 1, &caller) && origin_of(L, &caller) == IN_SCRIPT;
}

static void set_hook(lua_State *L, const replaced_hook *replaced, bool each_instruction) {
  int mask = mask_for(replaced, each_instruction);
  /* A signal's handler may have set its own. */
  if (mask != lua_gethookmask(L) && offload_lua_is_observed(L)) lua_sethook(L, hook, mask, 1);
}

static void replace_hook(lua_State *L, replaced_hook *replaced, bool each_instruction) {
  replaced->hook = lua_gethook(L);
  replaced->mask = lua_gethookmask(L);
  replaced->count = replaced->left = lua_gethookcount(L);
  lua_sethook(L, hook, mask_for(replaced, each_instruction), 1);
}

static void hook(lua_State *L, lua_Debug *event) {
  int top = lua_gettop(L), kind = event->event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : event->event;
  replaced_hook *replaced = push_observer(L);
  bool passes_on = replaced->mask & 1 << kind;
  replaced->has_run = true;
  if (lua_isnil(L, -1)) { /* a coroutine that inherited this hook has outlived the capture */
    lua_sethook(L, replaced->hook, replaced->mask, replaced->count);
  } else if (kind == LUA_HOOKCALL) {
    origin called = origin_of(L, event);
    set_hook(L, replaced, called == IN_SCRIPT);
    if ((called == IN_C ? nearest_origin(L, 1) : called) == IN_SCRIPT)
      report_call(L, event, called == IN_C);
  } else if (kind == LUA_HOOKRET) {
    bool to_script = runs_script(L, event);
    set_hook(L, replaced, to_script);
    if (to_script) report_return(L, event);
  } else if (kind == LUA_HOOKCOUNT) {
    if (!passes_on || runs_script(L, event)) report_instruction(L, event);
    passes_on = passes_on && --replaced->left == 0;
    if (passes_on) replaced->left = replaced->count;
  }
  lua_settop(L, top);
  if (!passes_on) return;
  bool was_observed = offload_lua_is_observed(L);
  replaced->hook(L, event);
  /* A debugger's hook sets another as it steps. */
  if (was_observed && !offload_lua_is_observed(L)) replace_hook(L, replaced, runs_script(L, event));
}

/* core.observe(observer or nil) returns the observer that there was, and whether that one saw all.
 * Lua calls no hook in a finalizer or in another hook, and a signal's handler may remove ours. */
static int observe(lua_State *L) {
  lua_settop(L, 1);
  replaced_hook *replaced = push_observer(L);
  lua_pushboolean(L, replaced->has_run && offload_lua_is_observed(L));
  replaced->has_run = false;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  lua_pop(L, 1);
  if (lua_isnil(L, 1) && offload_lua_is_observed(L)) {
    lua_sethook(L, replaced->hook, replaced->mask, replaced->count);
  } else if (!lua_isnil(L, 1) && !offload_lua_is_observed(L)) {
    replace_hook(L, replaced, false);
  }
  return 2;
}

void offload_lua_open_observe(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &replaced_key) == LUA_TNIL) {
    *(replaced_hook *)lua_newuserdatauv(L, sizeof(replaced_hook), 1) = (replaced_hook){0};
    lua_rawsetp(L, LUA_REGISTRYINDEX, &replaced_key);
  }
  lua_pop(L, 1);
  offload_lua_add_private(L, (const luaL_Reg[]){{"observe", observe}, {0}});
}
