-- `offload compile`: writes a bundle, which loads on machines that have no compiler.
local offload = require "offload"
local core = require "offload.core"
local parse = require "offload.arguments"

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

---@param device offload.Device
---@return string
local function target_of(device)
  local target = device:info().target
  return target and target ~= "" and target or "source"
end

---A bundle names each image as devices name their targets, so that they can choose.
---@param name string
---@return string
local function full_name(name)
  if name == "host" then return target_of(offload.device "host") end
  if name == "opencl" then return "source" end
  if name:find "^x86%-64" or name == "aarch64" then return "host:" .. name end
  return name
end

---@param lists string[] each with names between commas
---@return string[]
local function resolve_targets(lists)
  local targets, seen = {}, {}
  for name in table.concat(lists, ","):gmatch "[^,%s]+" do
    local target = full_name(name)
    if not seen[target] then targets[#targets + 1] = target end
    seen[target] = true
  end
  return targets[1] and targets or { target_of(offload.device()) }
end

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
  core.compile_bundle(source, output, options, table.unpack(resolve_targets(given.all.target)))
end
