/* An application that owns a particle buffer and its frame loop, while a script moves them.
 *
 *   cc particles.c $(pkg-config --cflags --libs lua-offload) -lm -o particles
 *   ./particles particles.lua [FRAMES]
 *
 * Save the script while this runs, and the next frame uses its new kernels. */
#define _POSIX_C_SOURCE 200809L
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>
#include <offload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 20000, COLUMNS = 72, ROWS = 24 };
enum { ARRAY = 1, FRAME = 2 }; /* what the Lua stack holds between frames */

/* A float4 to the kernels. */
typedef struct particle {
  _Alignas(16) float x;
  float y, vx, vy;
} particle;

static particle particles[COUNT];

static void scatter(void) {
  for (int i = 0; i < COUNT; i++) {
    float radius = 0.2F + 0.6F * (float)i / COUNT, angle = 2.39996F * (float)i;
    particles[i] = (particle){radius * cosf(angle), radius * sinf(angle), -0.5F * sinf(angle),
                              0.5F * cosf(angle)};
  }
}

static void draw(void) {
  static const char shades[] = " .:-=+*#%@";
  int counts[ROWS][COLUMNS] = {0};
  for (int i = 0; i < COUNT; i++) {
    float column = (particles[i].x + 1) / 2 * COLUMNS, row = (1 - particles[i].y) / 2 * ROWS;
    if (column >= 0 && column < COLUMNS && row >= 0 && row < ROWS) counts[(int)row][(int)column]++;
  }
  for (int row = 0; row < ROWS; row++) {
    for (int column = 0; column < COLUMNS; column++) {
      int shade = (counts[row][column] + 7) / 8;
      putchar(shades[shade < 9 ? shade : 9]);
    }
    putchar('\n');
  }
}

static int fail(const char *message) {
  fprintf(stderr, "particles: %s\n", message);
  return 1;
}

/* The script gets the array, and returns the function for a frame. A broken one changes nothing. */
static void load_if_changed(lua_State *L, const char *path) {
  static struct timespec loaded;
  struct stat file;
  if (stat(path, &file) != 0 || memcmp(&file.st_mtim, &loaded, sizeof loaded) == 0) return;
  loaded = file.st_mtim;
  int status = luaL_loadfile(L, path);
  if (status == LUA_OK) {
    lua_pushvalue(L, ARRAY);
    status = lua_pcall(L, 1, 1, 0);
  }
  if (status == LUA_OK)
    lua_replace(L, FRAME);
  else
    fail(lua_tostring(L, -1));
  lua_settop(L, FRAME);
}

static int animate(lua_State *L, const char *script, long frames) {
  offload_view view = {.type = OFFLOAD_F32, .rank = 2, .shape = {COUNT, 4}, .address = particles};
  if (offload_push_device(L, "host") || offload_push_wrapped(L, -1, &view, NULL, NULL))
    return fail(offload_error_message());
  lua_replace(L, ARRAY);
  lua_settop(L, ARRAY);
  lua_pushnil(L);
  bool terminal = isatty(STDOUT_FILENO);
  const char *scene = "";
  for (long frame = 0; frame < frames; frame++) {
    lua_settop(L, FRAME);
    load_if_changed(L, script);
    if (!lua_isfunction(L, FRAME)) return fail("the script gave no function for a frame");
    lua_pushvalue(L, FRAME);
    lua_pushinteger(L, frame);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) return fail(lua_tostring(L, -1));
    scene = luaL_tolstring(L, -1, NULL);
    /* The frame's work is asynchronous: wait before touching the buffer. */
    if (offload_wait_for_array(L, ARRAY, OFFLOAD_READ)) return fail(offload_error_message());
    if (!terminal) continue;
    printf("\033[H\033[J");
    draw();
    printf("frame %ld: %s\n", frame, scene);
    nanosleep(&(struct timespec){.tv_nsec = 16000000}, NULL);
  }
  double height = 0;
  for (int i = 0; i < COUNT; i++) height += particles[i].y / (double)COUNT;
  if (!terminal) draw();
  printf("frames=%ld scene=%s height=%.3f\n", frames, scene, height);
  /* After this no script can reach the buffer. */
  return offload_revoke(L, ARRAY) ? fail(offload_error_message()) : 0;
}

int main(int count, char **arguments) {
  if (count < 2) return fail("usage: particles SCRIPT [FRAMES]");
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "offload", luaopen_offload, 0);
  scatter();
  int status = animate(L, arguments[1], count > 2 ? strtol(arguments[2], NULL, 10) : 1200);
  lua_close(L);
  return status;
}
