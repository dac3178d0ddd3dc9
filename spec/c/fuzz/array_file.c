/* Any bytes load as each kind of array file, or are refused with a message that names
 * the file. The readers are in Lua, so a hook tells libFuzzer which of their lines ran. */
#include "../check.h"

static uint8_t lines_run[4096] __attribute__((section("__libfuzzer_extra_counters"), used));

static void note_line(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "S", frame);
  size_t place = (size_t)frame->linedefined * 131 + (size_t)frame->currentline;
  lines_run[place % sizeof lines_run]++;
}

static const char loader[] =
    "local host, folder = offload.device 'host', io.popen 'mktemp -d':read()\n"
    "keeper = setmetatable({}, { __gc = function() os.remove(folder) end })\n"
    "function load_bytes(bytes)\n"
    "  for _, name in ipairs { '/a.npy', '/a.npz', '/a.csv', '/a.jpg' } do\n"
    "    local path = folder .. name\n"
    "    assert(assert(io.open(path, 'wb')):write(bytes)):close()\n"
    "    local loaded, message = pcall(host.load, host, path)\n"
    "    os.remove(path)\n"
    "    assert(loaded or message:find(\"cannot load '\" .. path, 1, true), message)\n"
    "  end\n"
    "end";

static lua_State *state;

static void close_state(void) { lua_close(state); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!state) {
    setenv("OFFLOAD_DEVICE", "host", 1);
    state = open_state();
    run(state, loader);
    lua_sethook(state, note_line, LUA_MASKLINE, 0);
    atexit(close_state);
  }
  lua_getglobal(state, "load_bytes");
  lua_pushlstring(state, (const char *)data, size);
  if (lua_pcall(state, 1, 0, 0) == LUA_OK) return 0;
  fprintf(stderr, "%s\n", lua_tostring(state, -1));
  abort();
}
