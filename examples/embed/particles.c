/* An application that owns a particle buffer and its frame loop, while a script moves them.
 *
 *   cmake -S . -B build && cmake --build build
 *   build/particles particles.lua [FRAMES [build/particles.pack]]
 *
 * Save motion.lua while this runs, and the particles follow its new kernel. A mistake there shows
 * as a message, and the frames go on. With the pack, no compiler is needed. */
#define _POSIX_C_SOURCE 200809L
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>
#include <offload.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 20000, COLUMNS = 72, ROWS = 24, SECONDS_PER_WAIT = 2 };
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

static int register_pack(lua_State *L, const char *path) {
  FILE *file = fopen(path, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *bytes = size > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size) : NULL;
  int status = 0;
  if (!bytes || fread(bytes, (size_t)size, 1, file) != 1)
    status = fail("cannot read the pack");
  else if (offload_register_pack(L, bytes, (size_t)size))
    status = fail(offload_error_message());
  free(bytes);
  if (file) fclose(file);
  return status;
}

/* The script gets the array and its own path, and returns the function for a frame. */
static int load_script(lua_State *L, const char *path) {
  offload_view view = {.type = OFFLOAD_F32, .rank = 2, .shape = {COUNT, 4}, .address = particles};
  if (offload_push_device(L, "host") || offload_push_wrapped(L, -1, &view, NULL, NULL))
    return fail(offload_error_message());
  lua_replace(L, ARRAY);
  lua_settop(L, ARRAY);
  if (luaL_loadfile(L, path) != LUA_OK) return fail(lua_tostring(L, -1));
  lua_pushvalue(L, ARRAY);
  lua_pushstring(L, path);
  return lua_pcall(L, 2, 1, 0) == LUA_OK ? 0 : fail(lua_tostring(L, -1));
}

/* Gives the scene's name, or what went wrong. That is reported once, and not for every frame. */
static const char *run_frame(lua_State *L, long frame) {
  static char reported[256];
  lua_settop(L, FRAME);
  lua_pushvalue(L, FRAME);
  lua_pushinteger(L, frame);
  bool failed = lua_pcall(L, 1, 1, 0) != LUA_OK;
  const char *text = luaL_tolstring(L, -1, NULL);
  /* The frame's work is asynchronous, so wait before touching the buffer. */
  if (offload_wait_for_array(L, ARRAY, OFFLOAD_READ)) {
    failed = true;
    text = offload_error_message();
  }
  if (failed && strncmp(text, reported, sizeof reported - 1) != 0) fail(text);
  snprintf(reported, sizeof reported, "%s", failed ? text : "");
  return text;
}

static int animate(lua_State *L, long frames) {
  bool terminal = isatty(STDOUT_FILENO);
  const char *scene = "";
  for (long frame = 0; frame < frames; frame++) {
    scene = run_frame(L, frame);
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
  if (count < 2) return fail("usage: particles SCRIPT [FRAMES [PACK]]");
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "offload", luaopen_offload, 0);
  scatter();
  /* A kernel that never ends then costs one frame, and not the application. */
  int status = offload_set_time_limit(L, SECONDS_PER_WAIT) ? fail(offload_error_message()) : 0;
  if (!status && count > 3) status = register_pack(L, arguments[3]);
  if (!status) status = load_script(L, arguments[1]);
  if (!status) status = animate(L, count > 2 ? strtol(arguments[2], NULL, 10) : 1200);
  lua_close(L);
  return status;
}
