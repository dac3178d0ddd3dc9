-- `offload compile`: writes a bundle, which loads on machines that have no compiler.
local offload = require "offload"
local core = require "offload.core"

local MISUSED = 2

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
  -o, --output BUNDLE      the default is FILE with the extension .bundle
  -D NAME[=TEXT]           define a macro
  -I FOLDER                search a folder for headers
  --std VERSION            CL1.2, CL2.0 or CL3.0
  --fast-math              trade exactness for speed
  -h, --help               show this text]=]

---The options that take a value, and the list in which each collects.
local LISTS = {
  ["--target"] = "targets",
  ["--output"] = "outputs",
  ["-o"] = "outputs",
  ["-D"] = "defines",
  ["-I"] = "include",
  ["--std"] = "standards",
}

---@class offload.command.compile.Request
---@field files string[]
---@field targets string[]
---@field outputs string[]
---@field defines string[]
---@field include string[]
---@field standards string[]
---@field fast_math boolean?
---@field help boolean?

---@param words string[]
---@return offload.command.compile.Request?
---@return string? problem
local function parse(words)
  local request = { files = {}, targets = {}, outputs = {}, defines = {}, include = {}, standards = {} }
  local index = 1
  while words[index] do
    local word = words[index]
    index = index + 1
    local name, value = word:match "^(%-%-[^=]+)=(.*)$"
    if not name then name, value = word:match "^(%-[DIo])(.+)$" end
    name = name or word
    if LISTS[name] then
      if not value then value, index = words[index], index + 1 end
      if not value then return nil, name .. " needs a value" end
      table.insert(request[LISTS[name]], value)
    elseif word == "--fast-math" then
      request.fast_math = true
    elseif word == "--help" or word == "-h" then
      request.help = true
    elseif word == "--" then
      table.move(words, index, #words, #request.files + 1, request.files)
      break
    elseif word:find "^%-." then
      return nil, ("unknown option '%s'"):format(word)
    else
      table.insert(request.files, word)
    end
  end
  return request
end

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
---@return integer? status
---@return string? message
return function(arguments)
  local request, problem = parse(arguments)
  if request and request.help then return print(HELP) end
  if not request or #request.files ~= 1 then
    return MISUSED, (problem or "expected one file to compile") .. "\nTry 'offload compile --help'."
  end
  local source = request.files[1]
  local output = request.outputs[#request.outputs] or source:gsub("%.[^./]*$", "") .. ".bundle"
  if output == source then return MISUSED, ("the bundle would replace '%s'"):format(source) end
  local options = {
    defines = request.defines,
    include = request.include,
    std = request.standards[#request.standards],
    fast_math = request.fast_math,
  }
  core.compile_bundle(source, output, options, table.unpack(resolve_targets(request.targets)))
end
