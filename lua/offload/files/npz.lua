--- NumPy's format for several arrays: a ZIP archive of .npy files.
local core = require "offload.core"
local npy = require "offload.files.npy"
local unicode = require "offload.files.unicode"

local npz = {}

local LOCAL, CENTRAL, END, END64, LOCATOR = "PK\3\4", "PK\1\2", "PK\5\6", "PK\6\6", "PK\6\7"
local STORED, DEFLATED, IN_ZIP64 = 0, 8, 0xffffffff
local MOST_DIRECTORY_BYTES, MOST_NAME_BYTES = 16 << 20, 1000
--- What we write in the directory for an array, besides its name.
local LISTING_BYTES = 46 + #".npy" + 28

--- Archivers add folders, and macOS adds its own notes.
---@param file_name string
---@return boolean
local function is_clutter(file_name) return (file_name:find "/$" or file_name:find "^__MACOSX/") ~= nil end

---@param source any
---@param offset integer
---@param size integer
---@return string
local function read_at(source, offset, size)
  core.seek_source(source, offset)
  return core.read_source(source, size)
end

---@param source any
---@param size integer
---@param refuse fun(problem: string)
---@return string
local function read_directory(source, size, refuse)
  local start = math.max(0, size - 65557 - 20) -- the longest comment, the end record and a locator
  local tail = read_at(source, start, size - start)
  local at = tail:sub(1, -19):match(".*()" .. END)
  if not at then refuse "it is not a .npz file, or it is truncated" end
  local length, offset = string.unpack("<I4I4", tail, at + 12)
  if at > 20 and tail:sub(at - 20, at - 17) == LOCATOR then
    local record = read_at(source, string.unpack("<i8", tail, at - 12), 56)
    if record:sub(1, 4) ~= END64 then refuse "its directory is damaged" end
    length, offset = string.unpack("<i8i8", record, 41)
  end
  if length > MOST_DIRECTORY_BYTES then
    refuse(("its directory is above the limit of %d bytes"):format(MOST_DIRECTORY_BYTES))
  end
  return read_at(source, offset, length)
end

--- Sizes that do not fit 32 bits stand, in order, in an extra field.
---@param numbers integer[]
---@param extra string
local function widen(numbers, extra)
  local at = 1
  while at + 3 <= #extra do
    local kind, length = string.unpack("<I2I2", extra, at)
    local field, used = extra:sub(at + 4, at + 3 + length), 0
    for i, number in ipairs(numbers) do
      if kind == 1 and number == IN_ZIP64 and used + 8 <= #field then
        numbers[i], used = string.unpack("<i8", field, used + 1), used + 8
      end
    end
    at = at + 4 + length
  end
end

---@param device offload.Device
---@param source any
---@param size integer of the file
---@param refuse fun(problem: string)
---@param options offload.ArrayOptions
---@param only? table<string, boolean>
---@return table<string, any>
function npz.read(device, source, size, refuse, options, only)
  local directory, at, arrays = read_directory(source, size, refuse), 1, {}
  local unclaimed = size
  while at <= #directory do
    if #directory - at < 45 or directory:sub(at, at + 3) ~= CENTRAL then refuse "its directory is damaged" end
    local flags, method, crc, stored_size, full_size, name_size, extra_size, comment_size, offset =
      string.unpack("<I2I2xxxxI4I4I4I2I2I2xxxxxxxxI4", directory, at + 8)
    local file_name = directory:sub(at + 46, at + 45 + name_size)
    local name, numbers = file_name:gsub("%.npy$", ""), { full_size, stored_size, offset }
    widen(numbers, directory:sub(at + 46 + name_size, at + 45 + name_size + extra_size))
    at = at + 46 + name_size + extra_size + comment_size
    local function refuse_member(problem)
      refuse(("array '%s': %s (the option `only` loads just the arrays that it names)"):format(name, problem))
    end
    if only and only[name] or not only and not is_clutter(file_name) then
      if flags & 1 ~= 0 then refuse_member "it is encrypted" end
      if method ~= STORED and method ~= DEFLATED then refuse_member("it uses ZIP compression method " .. method) end
      local header = read_at(source, numbers[3], 30)
      if header:sub(1, 4) ~= LOCAL then refuse "its directory is damaged" end
      local own_name_size, own_extra_size = string.unpack("<I2I2", header, 27)
      local start = numbers[3] + 30 + own_name_size + own_extra_size
      core.seek_source(source, start, numbers[2], numbers[1], crc, method == DEFLATED)
      unclaimed = unclaimed - numbers[2]
      if unclaimed < 0 then refuse "its directory is damaged: entries overlap" end
      arrays[name] = npy.read(device, source, refuse_member, options, true)
      -- Reading to the end checks the CRC.
      while core.source_left(source) > 0 do core.read_source(source, math.min(core.source_left(source), 1 << 20)) end
    end
  end
  for name in pairs(only or {}) do
    if arrays[name] == nil then refuse(("it has no array '%s'"):format(name)) end
  end
  return arrays
end

--- Refuses names that we or NumPy would not read back, and puts the others in order: by their text,
--- but with arr_2 before arr_10.
---@param arrays table<string, any>
---@param refuse fun(problem: string)
---@return string[] names
function npz.list(arrays, refuse)
  local names, keys, directory_bytes = {}, {}, 0
  for name in pairs(arrays) do
    local stem = name:match "^(.*)%.npy$"
    local problem = #name > MOST_NAME_BYTES and ("it is above the limit of %d bytes"):format(MOST_NAME_BYTES)
      or (name:find "\0" or not unicode.decode(name)) and "it is not UTF-8 text"
      or is_clutter(name .. ".npy") and "macOS keeps its own notes there"
      or arrays[stem] ~= nil and ("NumPy would read '%s' in its place"):format(stem)
    if problem then refuse(("'%s' cannot name an array: %s"):format(name:sub(1, 80), problem)) end
    local number = name:match "^arr_(%d+)$"
    names[#names + 1], keys[name] = name, number and ("arr_%04d%s"):format(#number, number) .. "\0" or name
    directory_bytes = directory_bytes + LISTING_BYTES + #name
  end
  if directory_bytes > MOST_DIRECTORY_BYTES then
    refuse(("the directory of its %d arrays would be above the limit of %d bytes"):format(#names, MOST_DIRECTORY_BYTES))
  end
  table.sort(names, function(a, b) return keys[a] < keys[b] end)
  return names
end

--- Every entry has 64-bit sizes, as NumPy's have, and a fixed date, so equal arrays give equal files.
---@param sink any
---@param names string[]
---@param arrays table<string, offload.files.Encoded>
---@param compress boolean
function npz.write(sink, names, arrays, compress)
  local VERSION, UTF8_NAMES, JANUARY_1980 = 45, 1 << 11, 0x21
  local offset, directory = 0, {}
  for i, name in ipairs(names) do
    local file_name = name .. ".npy"
    ---@param crc integer
    ---@param extra_size integer
    local function description(crc, extra_size)
      return string.pack("<I2I2I2I2I2I4I4I4I2I2", VERSION, UTF8_NAMES, compress and DEFLATED or STORED, 0, JANUARY_1980,
        crc, IN_ZIP64, IN_ZIP64, #file_name, extra_size)
    end
    local function header(stored_size, size, crc)
      return LOCAL .. description(crc, 20) .. file_name .. string.pack("<I2I2i8i8", 1, 16, size, stored_size)
    end
    core.write_sink(sink, header(0, 0, 0))
    core.begin_entry(sink, compress)
    npy.write(sink, arrays[name])
    local stored_size, size, crc = core.end_entry(sink)
    local final = header(stored_size, size, crc)
    core.patch_sink(sink, offset, final)
    directory[i] = CENTRAL .. string.pack("<I2", VERSION) .. description(crc, 28)
      .. string.pack("<I2I2I2I4I4", 0, 0, 0, 0, IN_ZIP64) .. file_name
      .. string.pack("<I2I2i8i8i8", 1, 24, size, stored_size, offset)
    offset = offset + #final + stored_size
  end
  local listing, count = table.concat(directory), #names
  local ending = END .. string.pack("<I2I2I2I2I4I4I2", 0, 0, math.min(count, 0xffff), math.min(count, 0xffff),
    #listing, math.min(offset, IN_ZIP64), 0)
  if count >= 0xffff or offset >= IN_ZIP64 then
    ending = END64 .. string.pack("<i8I2I2I4I4i8i8i8i8", 44, VERSION, VERSION, 0, 0, count, count, #listing, offset)
      .. LOCATOR .. string.pack("<I4i8I4", 0, offset + #listing, 1) .. ending
  end
  core.write_sink(sink, listing .. ending)
end

return npz
