--- Reads the JSON and safetensors files of a model's folder. Every error starts with the file's path.
local json = require "dkjson"
local offload = require "offload"

local files = {}

--- The format's own limit.
local MOST_HEADER_BYTES <const> = 100000000

--- What each type is read as, and its bytes.
local TYPES <const> = { F32 = { "f32", 4 }, F16 = { "f16", 2 }, BF16 = { "u16", 2 } }

---@param path string
---@param format string
---@param ... any
---@return any never
function files.refuse(path, format, ...) error(("%s: %s"):format(path, format:format(...)), 0) end

---@param path string
---@return file*
local function open(path)
  local file, problem = io.open(path, "rb")
  if not file then error(problem, 0) end
  problem = select(2, file:read(0))
  if problem then files.refuse(path, "%s", problem) end
  return file
end

---@param path string
---@param text string
---@return table
local function decode(path, text)
  local ended, value, _, problem = pcall(json.decode, text)
  if ended and type(value) == "table" then return value end
  return files.refuse(path, "its JSON is damaged: %s", ended and problem or "it holds no object")
end

---@param path string
---@return table
function files.json(path)
  local file <close> = open(path)
  return decode(path, file:read "a")
end

--- Reads a tensor that must have this shape, as f32.
---@alias gpt2.Tensors fun(name: string, ...: integer): offload.Array

---@param dev offload.Device
---@param path string of a safetensors file
---@param prefix string names in the file may start with this
---@return gpt2.Tensors
function files.tensors(dev, path, prefix)
  local file <close> = open(path)
  local start, size = file:read(8) or "", file:seek "end"
  if start == "version " then files.refuse(path, "it is a Git LFS pointer; run 'git lfs pull' to get the weights") end
  local length = #start == 8 and ("<i8"):unpack(start) or 0
  if length < 2 or length > math.min(size - 8, MOST_HEADER_BYTES) then
    files.refuse(path, "it is not a safetensors file, or its header is cut short")
  end
  file:seek("set", 8)
  local header = decode(path, file:read(length))

  return function(name, ...)
    local function refuse(format, ...) return files.refuse(path, "tensor '%s' " .. format, name, ...) end
    local entry, shape = header[name] or header[prefix .. name], { ... }
    if type(entry) ~= "table" then refuse "is missing" end
    if not TYPES[entry.dtype] then refuse("has the type %s, not F32, F16 or BF16", entry.dtype) end
    local dtype, bytes = table.unpack(TYPES[entry.dtype])
    if json.encode(entry.shape) ~= json.encode(shape) then
      refuse("has the shape %s, where config.json implies %s", json.encode(entry.shape), json.encode(shape))
    end
    for _, along in ipairs(shape) do bytes = bytes * along end
    local first, last = table.unpack(type(entry.data_offsets) == "table" and entry.data_offsets or {})
    if math.type(first) ~= "integer" or first < 0 or last ~= first + bytes then
      refuse "has offsets that do not fit its shape"
    end
    if first > size - 8 - length - bytes then refuse "goes past the end, so the file is cut short" end

    local source <close> = open(path)
    source:seek("set", 8 + length + first)
    local stored = dev:array(source:read(bytes), dtype)
    local tensor = dtype == "u16" and (stored:astype "u32" << 16):eval():view "f32" or stored:astype "f32":eval()
    if not offload.math.isfinite(tensor):all() then refuse "holds NaN or infinity" end
    return tensor:reshape(shape)
  end
end

return files
