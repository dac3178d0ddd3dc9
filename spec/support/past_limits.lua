-- Ways past the limits of docs/limits.md: the text that each refusal must hold, and what to try.
-- The chunk takes a scratch folder.
local offload = require "offload"
local dev, folder = offload.device "host", ...

local function write(name, bytes, size)
  local file <close> = assert(io.open(folder .. "/" .. name, "wb"))
  file:write(bytes)
  if size then file:seek("set", size - 1) file:write "\0" end -- a hole, which takes no room
  return folder .. "/" .. name
end

local function list(count, make)
  local items = {}
  for i = 1, count do items[i] = make(i) end
  return items
end

local function ones(count) return list(count, function() return 1 end) end

local function nested(depth)
  local value = 1
  for _ = 1, depth do value = { value } end
  return value
end

local function npy(header, length)
  return "\x93NUMPY\2\0" .. ("<I4"):pack(length or #header) .. header
end

local function npy_of_shape(shape)
  return write("a.npy", npy(("{'descr': '<f4', 'fortran_order': False, 'shape': %s}\n"):format(shape)))
end

local function crc(bytes)
  local sum = 0xffffffff
  for i = 1, #bytes do
    sum = sum ~ bytes:byte(i)
    for _ = 1, 8 do sum = sum >> 1 ~ (sum & 1) * 0xedb88320 end
  end
  return sum ~ 0xffffffff
end

local function png(width, height)
  local function chunk(body) return (">I4"):pack(#body - 4) .. body .. (">I4"):pack(crc(body)) end
  return "\x89PNG\r\n\x1a\n" .. chunk("IHDR" .. (">I4I4BBBBB"):pack(width, height, 8, 0, 0, 0, 0))
    .. chunk "IDAT\x78\x9c\3\0\0\0\0\1" .. chunk "IEND"
end

local function kernel_of(parameters) return ("kernel void f(%s) {}"):format(table.concat(parameters, ",")) end

local SPIRV = ("<I4I4I4"):pack(0x07230203, 0x10000, 0)
local nothing, flag = dev:kernel "kernel void f(void) {}", dev:zeros(1, "i32")

local function nest(depth, wrap)
  return dev:graph(function(graph)
    local function enter(left)
      if left > 0 then wrap(graph, function() enter(left - 1) end) else nothing(1) end
    end
    enter(depth)
  end):run(0)
end

return {
  ["dimensions of a shape"] = { "32", function() dev:empty(ones(33)) end },
  ["dimensions of a table"] = { "32", function() dev:array(nested(100000)) end },
  ["a table that holds itself"] = { "32", function() local t = {}; t[1] = t; dev:array(t) end },
  ["elements"] = { "too large", function() dev:empty { 1 << 31, 1 << 31, 1 << 31 } end },
  ["bytes of an array"] = { "out of memory", function() dev:empty(1 << 50) end },
  ["bytes of an array that the system refuses"] = { "out of memory", function() dev:zeros(2 << 30, "u8") end },
  ["tables from an array"] = { "268435456", function() dev:empty { 1 << 40, 0 }:totable() end },
  ["dimensions of a range"] = { "range", function() nothing(ones(4)) end },
  ["work-items"] = { "too large", function() nothing { 1 << 31, 1 << 31, 1 << 31 } end },
  ["a group"] = { "4096", function() nothing { 8192, group = { 8192 } } end },
  ["a selector"] = { "64", function() offload.devices("host:" .. ("0,"):rep(1000000)) end },

  ["source"] = { "16 MiB", function() dev:program((" "):rep((16 << 20) + 1)) end },
  ["a header"] = { "too large", function() dev:program(('#include "%s"'):format(write("big.h", "", 2 << 30))) end },
  ["a header with a computed name"] = { "too large", function()
    local path = write("computed.h", "", 17 << 20)
    dev:program(('#define SAME(name) name\n#include SAME("%s")'):format(path))
  end },
  ["a header that includes itself"] = { "nested", function()
    dev:program(('#include "%s"'):format(write("self.h", '#include "self.h"\n#include "self.h"\n')))
  end },
  ["a program's file"] = { "268435456", function() dev:program_file(write("big.spv", SPIRV, 2 << 30)) end },
  ["an endless file"] = { "268435456", function() dev:program_file "/dev/zero" end },
  ["ids in SPIR-V"] = { "4194303", function() dev:program(SPIRV .. ("<I4I4"):pack(0xffffffff, 0)) end },
  ["defines"] = { "4096", function()
    local defines = {}
    for i = 1, 4097 do defines["D" .. i] = i end
    dev:program("", { defines = defines })
  end },
  ["include folders"] = { "4096", function() dev:program("", { include = list(4097, tostring) }) end },
  ["kernels"] = { "16384", function()
    dev:program(table.concat(list(16385, function(i) return ("kernel void f%d(void) {}\n"):format(i) end)))
  end },
  ["variables"] = { "65536", function()
    dev:program(table.concat(list(65537, function(i) return ("global int v%d;\n"):format(i) end)))
  end },
  ["parameters"] = { "1024", function() dev:kernel(kernel_of(list(1025, function(i) return "char p" .. i end))) end },
  ["bytes of arguments"] = { "8192", function()
    dev:kernel(kernel_of(list(400, function(i) return "global int *p" .. i end)))
  end },
  ["brackets in source"] = { "nesting", function() dev:program("constant int x = " .. ("("):rep(100000) .. "1") end },

  ["nested loops"] = { "32", function() nest(1000, function(graph, body) graph:loop(flag, body) end) end },
  ["nested graphs"] = { "32", function()
    local graph = dev:graph(function() nothing(1) end)
    for _ = 1, 1000 do graph = dev:graph(function() graph:run() end) end
  end },
  ["nodes"] = { "250000", function() dev:graph(function() while true do nothing(1) end end) end },
  ["nodes of sub-graphs"] = { "250000", function()
    local graph = dev:graph(function() nothing(1) end)
    for _ = 1, 30 do graph = dev:graph(function() graph:run(); graph:run() end) end
  end },
  ["alternatives"] = { "4096", function() offload.choice(list(4097, function() return { nothing, 1 } end)) end },

  ["an .npy header"] = { "1048576", function() dev:load(write("a.npy", npy("{", 0xffffffff))) end },
  ["nesting in an .npy header"] = { "header", function() dev:load(npy_of_shape(("("):rep(500000))) end },
  ["dimensions in an .npy header"] = { "32", function() dev:load(npy_of_shape("(" .. ("1,"):rep(300000) .. ")")) end },
  ["an .npy that claims a terabyte"] = { "a.npy", function() dev:load(npy_of_shape "(250000000000,)") end },
  ["an .npz directory"] = { "16777216", function()
    local ending = ("<I4I2I2I2I2I4I4I2"):pack(0x06054b50, 0, 0, 1, 1, (16 << 20) + 1, 0, 0)
    dev:load(write("a.npz", ("\0"):rep((16 << 20) + 1) .. ending))
  end },
  ["an .npz that lists one array many times"] = { "overlap", function()
    offload.save(folder .. "/a.npz", { a000 = dev:zeros(4 << 20, "u8") })
    local file <close> = assert(io.open(folder .. "/a.npz", "rb"))
    local data, entry = file:read "a":match "^(.*)(PK\1\2.*)PK\5\6"
    local directory = table.concat(list(999, function(i) return (entry:gsub("a000", ("a%03d"):format(i))) end))
    dev:load(write("a.npz", data .. directory .. ("<c12I4I4I2"):pack("PK\5\6", #directory, #data, 0)))
  end },
  ["a .png's side"] = { "a.png", function() dev:load(write("a.png", png(1000001, 1))) end },
  ["a .png that claims a terabyte"] = { "a.png", function() dev:load(write("a.png", png(1000000, 1000000))) end },
  ["a .png file"] = { "1073741824", function() dev:load(write("a.png", png(1, 1), 2 << 30)) end },
  ["a handle"] = { "handle", function() dev:import(("A"):rep(100 << 20)) end },
}
