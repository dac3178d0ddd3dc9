/* Ctrl-C, SIGTERM and SIGHUP raise an error in the script, so that its <close> variables run.
 * A handler only sets a hook, which Lua allows there; the hook raises the error. */
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "command/command.h"
#include "core/program/exit.h"

/* How long a process that is dying of a signal waits for kernels that print. */
enum { PRINTING_NANOSECONDS = 200000000 };

/* How long SIGTERM and SIGHUP wait for a script that is inside a C function. */
enum { GRACE_SECONDS = 5 };

static lua_State *main_thread;
static lua_State *volatile running;   /* the innermost coroutine */
static volatile sig_atomic_t caught;  /* the signal, or 0 */
static volatile sig_atomic_t pending; /* it has not been raised as an error yet */
static unsigned raised;               /* how many have been */
static lua_CFunction stock_resume, stock_pcall, stock_xpcall;
static int open_pcalls; /* those that began after the signal */

static bool must_end(void) { return caught && caught != SIGINT; }

static int raise_error(lua_State *L) {
  return luaL_error(L, must_end() ? "terminated" : "interrupted");
}

/* The hook after SIGTERM or SIGHUP. When a pcall of the script's has caught the error, this raises
 * it again. Our own Lua code passes errors on by itself, after it has cleaned up. */
static void keep_unwinding(lua_State *L, lua_Debug *event) {
  lua_getinfo(L, "f", event);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  if (function != stock_pcall && function != stock_xpcall) return;
  open_pcalls += event->event == LUA_HOOKRET ? -1 : 1;
  if (open_pcalls >= 0) return;
  open_pcalls = 0;
  lua_Debug caller;
  bool ours = lua_getstack(L, 1, &caller) && lua_getinfo(L, "S", &caller) &&
              strncmp(caller.short_src, "[offload]/", strlen("[offload]/")) == 0;
  if (!ours) raise_error(L);
}

/* Takes the handler's hook off, as the error is now on its way through L. */
static void acknowledge(lua_State *L) {
  raised += pending;
  pending = false;
  lua_sethook(main_thread, NULL, 0, 0);
  lua_sethook(L, must_end() ? keep_unwinding : NULL, LUA_MASKCALL | LUA_MASKRET, 0);
  if (must_end()) alarm(0);
  offload_fail(OFFLOAD_OK, "%s", "");
}

static void stop(lua_State *L, lua_Debug *event) {
  if (!pending) {
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  /* A wait of the module's may have raised already. This call is then to a <close> variable's
   * handler, which a second error would skip. */
  bool unwinding = event->event == LUA_HOOKCALL && strstr(offload_error_message(), "interrupted");
  acknowledge(L);
  if (!unwinding) raise_error(L);
}

/* The mask and count are the stock interpreter's, which is what the module's waits look for. */
static void set_hook(lua_State *L) {
  lua_sethook(L, stop, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
}

static void die_now(int unused) {
  (void)unused;
  signal(caught, SIG_DFL);
  raise(caught);
}

static void on_signal(int number) {
  static time_t first;
  if (must_end()) {
    /* `timeout` and a closing terminal each send their signal twice at once. */
    if (number == SIGINT || time(NULL) - first > 1) die_now(number);
    return;
  }
  caught = number;
  pending = true;
  set_hook(main_thread);
  set_hook(running);
  if (!must_end()) return;
  first = time(NULL);
  signal(SIGALRM, die_now);
  alarm(GRACE_SECONDS);
}

void offload_command_die(int number) {
  signal(SIGPIPE, SIG_IGN);
  offload_finish_printing(PRINTING_NANOSECONDS);
  fflush(NULL);
  caught = number;
  die_now(number);
}

int offload_command_hurry(lua_State *L) {
  (void)L;
  if (must_end()) alarm(GRACE_SECONDS);
  return 0;
}

int offload_command_call(lua_State *L) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  luaL_checktype(L, 1, LUA_TFUNCTION);
  luaL_checkany(L, 2);
  struct sigaction previous[OFFLOAD_LENGTH(numbers)];
  running = L;
  caught = 0;
  for (size_t i = 0; i < OFFLOAD_LENGTH(numbers); i++) {
    /* A second Ctrl-C ends the process. */
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = numbers[i] == SIGINT ? SA_RESETHAND : 0};
    sigaction(numbers[i], NULL, &previous[i]);
    if (previous[i].sa_handler != SIG_IGN) sigaction(numbers[i], &action, NULL);
  }
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
  for (size_t i = 0; i < OFFLOAD_LENGTH(numbers) && !must_end(); i++)
    sigaction(numbers[i], &previous[i], NULL);
  if (must_end()) {
    signal(SIGPIPE, SIG_IGN);
    if (status != LUA_OK && lua_isstring(L, -1))
      fprintf(stderr, "offload: %s\n", lua_tostring(L, -1));
    offload_command_die(caught);
  }
  if (pending) acknowledge(L);

  luaL_checkstack(L, 1, "too many results");
  lua_pushstring(L, status == LUA_OK ? "ok" : caught ? "interrupted" : "error");
  lua_replace(L, 1);
  return lua_gettop(L);
}

/* ---- Coroutines ----
 * A hook belongs to one coroutine, so the handler must know which one is running. */

static void switch_to(lua_State *L) {
  running = L;
  if (pending) set_hook(L);
}

static bool has_failed(lua_State *coroutine) { return lua_status(coroutine) > LUA_YIELD; }

/* Closes a failed coroutine's variables, and moves its error to L. */
static int close_failed(lua_State *L, lua_State *coroutine, bool signalled) {
  lua_State *outer = running;
  if (signalled) acknowledge(coroutine);
  switch_to(coroutine);
  int status = lua_resetthread(coroutine);
  switch_to(outer);
  if (signalled) acknowledge(L);
  lua_xmove(coroutine, L, 1);
  return status;
}

/* A signal that ends the coroutine is raised in its caller too: a scheduler must not absorb it. */
static int resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  lua_State *coroutine = lua_tothread(L, 1), *outer = running;
  unsigned before = raised;
  bool was_dead = has_failed(coroutine);
  switch_to(coroutine);
  int count = stock_resume(L);
  switch_to(outer);
  if (was_dead || !has_failed(coroutine) || (!pending && raised == before)) return count;
  close_failed(L, coroutine, true);
  return lua_error(L);
}

static int resume_wrapped(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  int count = resume(L);
  if (lua_toboolean(L, -count)) return count - 1;
  lua_State *coroutine = lua_tothread(L, 1);
  int status = has_failed(coroutine) ? close_failed(L, coroutine, false) : LUA_ERRRUN;
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

static int wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_State *coroutine = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
  lua_pushcclosure(L, resume_wrapped, 1);
  return 1;
}

void offload_command_follow_coroutines(lua_State *L) {
  main_thread = running = L;
  lua_getglobal(L, "pcall");
  stock_pcall = lua_tocfunction(L, -1);
  lua_getglobal(L, "xpcall");
  stock_xpcall = lua_tocfunction(L, -1);
  lua_getglobal(L, "coroutine");
  lua_getfield(L, -1, "resume");
  stock_resume = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  luaL_setfuncs(L, (const luaL_Reg[]){{"resume", resume}, {"wrap", wrap}, {NULL, NULL}}, 0);
  lua_pop(L, 3);
}
