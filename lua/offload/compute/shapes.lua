--- Shapes as shared objects, so that equal ones are the same one, and broadcasting.
local core = require "offload.core"

---@class offload.SharedShape
---@field sizes integer[] never changed
---@field size integer
---@field text string "[2, 3]"

local shapes = {}

---@type table<string, offload.SharedShape>
local known = setmetatable({}, { __mode = "v" })

---@param sizes integer[] given up by the caller
---@return offload.SharedShape
function shapes.of(sizes)
  local text = "[" .. table.concat(sizes, ", ") .. "]"
  local shape = known[text]
  if shape then return shape end
  local size, estimate = 1, 1.0
  for _, length in ipairs(sizes) do size, estimate = size * length, estimate * length end
  if estimate >= 2 ^ 60 then core.fail(("the shape %s is too large"):format(text)) end
  shape = { sizes = sizes, size = size, text = text }
  known[text] = shape
  return shape
end

shapes.SCALAR = shapes.of {}

---@param a offload.SharedShape
---@param b offload.SharedShape
---@return offload.SharedShape
function shapes.broadcast(a, b)
  local long, short = a.sizes, b.sizes
  if #long < #short then long, short = short, long end
  local sizes, shift = table.move(long, 1, #long, 1, {}), #long - #short
  for i, length in ipairs(short) do
    if sizes[shift + i] == 1 then
      sizes[shift + i] = length
    elseif length ~= 1 and length ~= sizes[shift + i] then
      core.fail(("the shapes %s and %s cannot be broadcast together"):format(a.text, b.text))
    end
  end
  return shapes.of(sizes)
end

--- Whether `shape` broadcasts to `target`, once any extra leading axes of size 1 are dropped.
---@param shape offload.SharedShape
---@param target offload.SharedShape
---@return boolean
function shapes.fits(shape, target)
  local shift = #target.sizes - #shape.sizes
  for i, length in ipairs(shape.sizes) do
    if length ~= 1 and length ~= target.sizes[shift + i] then return false end
  end
  return true
end

return shapes
