#include "binding/values.h"
void offload_lua_unmap_closing(lua_State *L) { (void)L; }
