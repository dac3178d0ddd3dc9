--- dev:load and offload.save, which go by a path's extension. The formats load on first use.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local check_options = require "offload.compute.options"

local PICTURE = "colormap min max scale flip"
local TABLE = " dtype columns header first_row separator decimal"
local SAVE_OPTIONS = {
  npy = "", npz = "compress", csv = "names", tsv = "names",
  png = PICTURE, jpg = PICTURE .. " quality", jpeg = PICTURE .. " quality",
}
local LOAD_OPTIONS = { npz = " only", csv = TABLE, tsv = TABLE }
local PLAIN = { number = true, boolean = true, string = true, table = true }
local SEPARATORS = { csv = ",", tsv = "\t" }

---@param verb string
---@param path any
---@return string format
---@return string prefix of its errors
---@return fun(problem: string) refuse
local function read_path(verb, path)
  if type(path) ~= "string" then
    core.fail(("%s takes a path first, and a path must be a string, got %s"):format(verb, type(path)))
  end
  local format = (path:match "%.(%w+)$" or ""):gsub("[A-Z]",
    function(letter) return string.char(letter:byte() + 32) end)
  local prefix = ("cannot %s '%s': "):format(verb, path)
  local function refuse(problem) core.fail(prefix .. problem) end
  if not SAVE_OPTIONS[format] then refuse "the name must end in .npy, .npz, .csv, .tsv, .png, .jpg or .jpeg" end
  return format, prefix, refuse
end

---@param device offload.Device
---@param path string
---@param options? table
---@return any ...
function core.methods.device.load(device, path, options)
  arguments.check_device(device)
  local format, prefix, refuse = read_path("load", path)
  options = check_options(options, "kind ipc" .. (LOAD_OPTIONS[format] or ""))
  local placement = { kind = options.kind, ipc = options.ipc }
  local opened, size = core.open_source(path, prefix)
  local source <close> = opened
  if format == "npy" then return require("offload.files.npy").read(device, source, refuse, placement) end
  if SEPARATORS[format] then
    return require("offload.files.csv").read(device, source, refuse, placement, options, SEPARATORS[format])
  end
  if format ~= "npz" then return require("offload.files.picture").read(device, source, size, refuse, placement) end
  local only = options.only ~= nil and {} or nil
  for _, name in ipairs(type(options.only) == "table" and options.only or { options.only }) do
    if type(name) ~= "string" then refuse "only must be a name or a list of names" end
    only[name] = true
  end
  return require("offload.files.npz").read(device, source, size, refuse, placement, only)
end

---@param value any
---@param refuse fun(problem: string)
---@return offload.Array
local function check_array(value, refuse)
  local kind = getmetatable(value)
  if kind == "offload.param" then return check_array(value:get(), refuse) end
  if kind ~= "offload.array" and kind ~= "offload.expression" then
    refuse("expected an array, got " .. type(value))
  end
  return value:eval()
end

--- A list's arrays get the names that NumPy gives to unnamed ones.
---@param value any
---@param options table
---@param refuse fun(problem: string)
---@return fun(sink: any)
local function prepare_archive(value, options, refuse)
  if type(value) ~= "table" or getmetatable(value) == "offload.expression" then
    refuse "expected a table of arrays by name"
  end
  local npy, npz, arrays = require "offload.files.npy", require "offload.files.npz", {}
  for key, array in pairs(value) do
    local name = math.type(key) == "integer" and "arr_" .. key - 1 or key
    if type(name) ~= "string" or arrays[name] ~= nil then
      refuse(("'%s' cannot name an array"):format(tostring(key):sub(1, 80)))
    end
    if getmetatable(array) == "offload.param" then array = array:get() end
    local function refuse_member(problem) refuse(("array '%s': %s"):format(name, problem)) end
    if not PLAIN[type(array)] or getmetatable(array) == "offload.expression" then
      array = check_array(array, refuse_member)
    end
    arrays[name] = npy.encode(array, refuse_member)
  end
  local names = npz.list(arrays, refuse)
  return function(sink) npz.write(sink, names, arrays, options.compress and true or false) end
end

local api = core.api --[[@as table]]

---@param path string
---@param value any
---@param options? table
function api.save(path, value, options)
  local format, prefix, refuse = read_path("save", path)
  options = check_options(options, SAVE_OPTIONS[format])
  local write
  if format == "npz" then
    write = prepare_archive(value, options, refuse)
  elseif format == "npy" then
    local npy = require "offload.files.npy"
    local encoded = npy.encode(check_array(value, refuse), refuse)
    write = function(sink) npy.write(sink, encoded) end
  elseif SEPARATORS[format] then
    write = require("offload.files.csv").prepare(check_array(value, refuse), options.names, refuse, SEPARATORS[format])
  else
    write = require("offload.files.picture").prepare(check_array(value, refuse), options, refuse, format ~= "png")
  end
  local sink <close> = core.open_sink(path, prefix)
  write(sink)
  core.commit_sink(sink)
end
