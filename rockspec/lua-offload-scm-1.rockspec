rockspec_format = "3.0"
package = "lua-offload"
version = "scm-1"

-- LuaRocks demands an address, but `luarocks make` does not read it: it builds the checkout that it
-- is run in. `luarocks build` needs a repository's whole address here.
source = { url = "git+file://." }

description = {
  summary = "Runs kernels in Lua or OpenCL C on any device",
  detailed = [[
    Arrays, kernels, and graphs that change while they run, on CUDA, OpenCL, Level Zero and the
    CPU, with a command and a prompt. Compiling for devices other than OpenCL's needs clang and
    LLVM 15 or later.
  ]],
  license = "MIT",
  labels = { "gpu", "opencl", "cuda", "numerics" },
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.6" }
external_dependencies = {
  JPEG = { header = "jpeglib.h" },
  OPENCL = { header = "CL/cl.h" },
  PNG = { header = "png.h" },
  SPIRV = { header = "spirv/unified1/spirv.h" },
  XXHASH = { header = "xxhash.h" },
  ZLIB = { header = "zlib.h" },
}

build = {
  type = "make",
  -- Installing builds too, so both passes get the same settings.
  variables = {
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    BINDIR = "$(BINDIR)",
    LUA_MODULEDIR = "$(LUADIR)",
    LUA_CMODULEDIR = "$(LIBDIR)",
  },
  install_target = "install-module",
  copy_directories = { "docs", "examples" },
}
