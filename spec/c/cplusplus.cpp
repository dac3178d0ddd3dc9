// The header compiles as C++, and its functions link from the shared library.
#include <lua.hpp>
#include <offload.h>

int main() {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "offload", luaopen_offload, 1);
  offload_view view{};
  bool worked = luaL_dostring(L, "return offload.device 'host':full(2, 7, 'i32')") == LUA_OK &&
                offload_wait_for_array(L, -1, OFFLOAD_READ) == OFFLOAD_OK &&
                offload_get_view(L, -1, &view) == OFFLOAD_OK &&
                static_cast<int *>(view.host)[1] == 7;
  lua_close(L);
  return worked ? 0 : 1;
}
