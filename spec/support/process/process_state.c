/* A Lua module that shows and changes what belongs to the application: its processes, its
 * threads, its signal handlers and its floating-point mode. */
#include <fenv.h>
#include <lauxlib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* fork() gives the child's id, or 0 in the child. */
static int fork_process(lua_State *L) {
  fflush(NULL);
  pid_t child = fork();
  if (child < 0) return luaL_error(L, "cannot fork");
  lua_pushinteger(L, child);
  return 1;
}

/* wait(child) gives its exit status, or 128 plus the signal that ended it. */
static int wait_process(lua_State *L) {
  int status = 0;
  if (waitpid((pid_t)luaL_checkinteger(L, 1), &status, 0) < 0) return luaL_error(L, "cannot wait");
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  return 1;
}

static void *call_when_alone(void *L) {
  pthread_join(*(pthread_t *)lua_touserdata(L, -2), NULL);
  int status = lua_pcall(L, 0, 0, 0);
  if (status != LUA_OK) puts(lua_tostring(L, -1));
  exit(status);
}

/* outlive_main(f) ends the main thread, calls f on another, and exits. */
static int outlive_main(lua_State *L) {
  pthread_t thread;
  *(pthread_t *)lua_newuserdata(L, sizeof thread) = pthread_self();
  lua_pushvalue(L, 1);
  if (pthread_create(&thread, NULL, call_when_alone, L) != 0) return luaL_error(L, "no thread");
  /* The state still points into this thread's stack, which stays mapped. */
  pthread_exit(NULL);
}

/* signals() gives every handler, and what this thread blocks, as a string. */
static int signals(lua_State *L) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    lua_pushfstring(L, "%I/%d ", (lua_Integer)action.sa_handler, sigismember(&blocked, number));
    luaL_addvalue(&text);
  }
  luaL_pushresult(&text);
  return 1;
}

/* float_mode() gives this thread's mode as an integer, without the flags of past results. */
static int float_mode(lua_State *L) {
#if defined(__x86_64__)
  lua_pushinteger(L, __builtin_ia32_stmxcsr() & ~0x3fU);
#else
  lua_pushinteger(L, fegetround());
#endif
  return 1;
}

/* skew_arithmetic() makes this thread round upward, and on x86-64 flush subnormals. */
static int skew_arithmetic(lua_State *L) {
  (void)L;
  fesetround(FE_UPWARD);
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
  return 0;
}

__attribute__((visibility("default"))) int luaopen_process_state(lua_State *L) {
  static const luaL_Reg functions[] = {{"fork", fork_process},
                                       {"wait", wait_process},
                                       {"outlive_main", outlive_main},
                                       {"signals", signals},
                                       {"float_mode", float_mode},
                                       {"skew_arithmetic", skew_arithmetic},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
