cmake_minimum_required(VERSION 3.16)
project(particles C)

find_package(lua-offload REQUIRED)

add_executable(particles particles.c)
target_link_libraries(particles PRIVATE lua-offload::lua-offload m)

# The pack holds the script's kernels, compiled for any processor of this family and for NVIDIA's GPUs.
string(REPLACE "x86_64" "x86-64,x86-64-v3" PROCESSORS "${CMAKE_SYSTEM_PROCESSOR}")
add_custom_command(OUTPUT particles.pack
  COMMAND lua-offload::command --device host --pack particles.pack --target "${PROCESSORS},sm_75"
    "${CMAKE_CURRENT_SOURCE_DIR}/particles.lua"
  DEPENDS particles.lua motion.lua
  VERBATIM)
add_custom_target(pack ALL DEPENDS particles.pack)
