-- `offload compile`: writes a bundle, which loads on machines that have no compiler.
local offload = require "offload"
local core = require "offload.core"
local parse = require "offload.arguments"
local targets = require "offload.command.targets"

local HELP = [=[
Usage: offload compile FILE [--target T[,T...]]... [-o BUNDLE] [OPTIONS]

Compiles OpenCL C, SPIR-V or LLVM bitcode into a bundle for dev:program_file.

Targets (the default is that of the default device):
  host                     this machine's processor
  host:x86-64[-v2|-v3|-v4], host:aarch64
  sm_NN                    CUDA, such as sm_80; newer GPUs run it too
  spirv                    Level Zero, and OpenCL drivers that take SPIR-V
  source                   the source with its headers, for any OpenCL driver; also 'opencl'

Options:
  --target T[,T...]        compile for these targets
  -o, --output BUNDLE      the default is FILE with the extension .bundle
  -D NAME[=TEXT]           define a macro
  -I FOLDER                search a folder for headers
  --std VERSION            CL1.2, CL2.0 or CL3.0
  --fast-math              trade exactness for speed
  --no-checks              do not check the kernels' accesses to memory
  -h, --help               show this text]=]

---@param arguments string[]
return function(arguments)
  local given, misused = parse(HELP, arguments)
  if #given ~= 1 then misused "expected one file to compile" end
  local source = given[1]
  local output = given.output or source:gsub("%.[^./]*$", "") .. ".bundle"
  if output == source then misused(("the bundle would replace '%s'"):format(source)) end
  local options = {
    defines = given.all.D, include = given.all.I, std = given.std, fast_math = given["fast-math"],
    checks = not given["no-checks"],
  }
  local chosen = targets.resolve(given.all.target)
  core.compile_bundle(source, output, options, table.unpack(chosen[1] and chosen or { targets.of(offload.device()) }))
end
