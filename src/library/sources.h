/* Lua modules that are built into a library or a program. */
#ifndef OFFLOAD_LIBRARY_SOURCES_H
#define OFFLOAD_LIBRARY_SOURCES_H

#include <lua.h>

typedef struct offload_lua_source {
  const char *module;     /* "offload.graph" */
  const char *chunk_name; /* "@[offload]/graph.lua" */
  const char *code;       /* from string.dump */
  size_t size;
} offload_lua_source;

/* Lets `require` find the modules, which are loaded when first asked for. */
void offload_lua_preload(lua_State *L, const offload_lua_source *sources, size_t count);

/* The same for "offload" and all the modules under it. */
void offload_lua_preload_layer(lua_State *L);

#endif
