# find_package(lua-offload) gives these targets:
#   lua-offload::shared, lua-offload::static   the library, which takes Lua from the application
#   lua-offload::lua                           the Lua that it was built for
#   lua-offload::lua-offload                   the shared library together with that Lua
#   lua-offload::command                       the offload command, for writing packs
if(TARGET lua-offload::lua-offload)
  return()
endif()

foreach(_lua_offload_folder libdir includedir bindir)
  get_filename_component(_lua_offload_${_lua_offload_folder} "${_lua_offload_${_lua_offload_folder}}"
    ABSOLUTE BASE_DIR "${CMAKE_CURRENT_LIST_DIR}")
endforeach()
separate_arguments(_lua_offload_lua_cflags UNIX_COMMAND "${_lua_offload_lua_cflags}")
separate_arguments(_lua_offload_lua_libs UNIX_COMMAND "${_lua_offload_lua_libs}")

add_library(lua-offload::shared SHARED IMPORTED)
set_target_properties(lua-offload::shared PROPERTIES
  IMPORTED_LOCATION "${_lua_offload_libdir}/${_lua_offload_soname}"
  IMPORTED_SONAME "${_lua_offload_soname}"
  INTERFACE_INCLUDE_DIRECTORIES "${_lua_offload_includedir}")

add_library(lua-offload::static STATIC IMPORTED)
set_target_properties(lua-offload::static PROPERTIES
  IMPORTED_LOCATION "${_lua_offload_libdir}/liblua-offload.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_lua_offload_includedir}"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m")

add_library(lua-offload::lua INTERFACE IMPORTED)
set_target_properties(lua-offload::lua PROPERTIES
  INTERFACE_COMPILE_OPTIONS "${_lua_offload_lua_cflags}"
  INTERFACE_LINK_LIBRARIES "${_lua_offload_lua_libs}")

add_library(lua-offload::lua-offload INTERFACE IMPORTED)
set_target_properties(lua-offload::lua-offload PROPERTIES
  INTERFACE_LINK_LIBRARIES "lua-offload::shared;lua-offload::lua")

add_executable(lua-offload::command IMPORTED)
set_target_properties(lua-offload::command PROPERTIES IMPORTED_LOCATION "${_lua_offload_bindir}/offload")
