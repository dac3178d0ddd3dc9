--- Picking the elements, or the positions, where a mask is true.
---
--- The mask is packed into words of 32 bits, and the words' counts are added up. An element's place
--- is then the count up to the end of its word, less that of the bits from its own on.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local expression = require "offload.compute.expressions.expression"
local programs = require "offload.compute.programs"
local reuse = require "offload.compute.expressions.reuse"
local scan = require "offload.compute.reductions.scan"
local types = require "offload.compute.types"

local selection = {}

local PACK = [[
kernel void select_mask($parameters, global uint *words, global long *counts, long size) {
  long first = get_global_id(0) * 32;
  uint word = 0;
  for (int k = 0; k < 32 && first + k < size; k++) {
    $T x;
    FETCH(x, first + k)
    word |= (uint)$truth << k;
  }
  words[get_global_id(0)] = word;
  counts[get_global_id(0)] = popcount(word);
}
]]

local PLACE = [[
  long i = get_global_id(0);
  uint rest = words[i >> 5] >> (i & 31);
  if (!(rest & 1)) return;
  long at = counts[i >> 5] - popcount(rest);
]]

local KEEP = [[
kernel void select_kept($parameters, global $stored *out, global const uint *words, global const long *counts) {
]] .. PLACE .. [[
  $T x;
  FETCH(x, i)
  $store
}
]]

local INDICES = [[
kernel void select_indices(global long *out, global const uint *words, global const long *counts) {
]] .. PLACE .. [[
  out[at] = i + 1;
}
]]

local shared = { built = {} }

---@param device offload.Device
---@param source string
---@return offload.Kernel
local function build(device, source)
  local program <close> = programs.build(device, source)
  return program:kernel(source:match "kernel void (select_%a+)")
end

---@param device offload.Device
---@param form offload.Form
---@param key string
---@param template string
---@return offload.Kernel
local function build_over(device, form, key, template)
  local source, of = access.source(form, key, false), form.type
  return build(device, source.definitions .. programs.fill(template, {
    parameters = source.parameters, stored = of.stored, T = of.value, store = types.store(of, "out", "at", "x"),
    truth = types.convert("x", of, types.all.bool),
  }))
end

---@param template string
---@param term offload.Term
---@param range integer
---@param ... any the arguments after the term's
local function run_over(template, term, range, ...)
  local key, arguments = access.bind(term._operands --[[@as any[] ]], term._shape)
  local variant = (template == KEEP and "select " or "select by ") .. key
  local kernel = programs.cached(term._form, term._device, variant, build_over, term._form, key, template)
  kernel(range, programs.followed_by(arguments, ...))
end

--- Refuses a capture, which cannot hold a result whose size depends on the data.
---@param action string
function selection.refuse_capture(action)
  if core.capturing() then
    core.fail(action .. " is not allowed while a graph is captured: it reads the size of its result")
  end
end

---@param mask offload.Term
---@return offload.Array words
---@return offload.Array counts
---@return integer total
local function pack(mask)
  local length = (mask._shape.size + 31) // 32
  local words, counts = core.workspace(mask._device, length, "u32"), core.workspace(mask._device, length, "i64")
  if length == 0 then return words, counts, 0 end
  run_over(PACK, mask, length, words, counts, mask._shape.size)
  scan.sum_in_place(counts)
  return words, counts, counts[length]
end

---@param value any
---@param mask any
---@return offload.Array
function selection.select(value, mask)
  if type(mask) == "boolean" then core.fail(expression.BOOLEAN_MASK) end
  selection.refuse_capture "select"
  reuse.settle_reduced(value)
  reuse.settle_reduced(mask)
  local term, kept = expression.take(value, "select"), expression.take(mask, "select")
  local device, form, shape = term._device, term._form, term._shape
  if kept._form.type.kind ~= "b" or kept._shape ~= shape or kept._device ~= device then
    core.fail(("select takes a mask of bool%s on %s, got %s%s on %s"):format(
      shape.text, device.id, kept._form.type.name, kept._shape.text, kept._device.id))
  end
  local words <close>, counts, total = pack(kept)
  local _ <close> = counts
  local result = core.result(device, total, form.type.name)
  if total > 0 then run_over(KEEP, term, shape.size, result, words, counts) end
  return result
end

--- The indices, from 1, of the elements that are not zero, in row-major order.
---@param value any
---@return offload.Array ... one for each axis
function selection.nonzero(value)
  selection.refuse_capture "nonzero"
  reuse.settle_reduced(value)
  local term = expression.take(value, "nonzero")
  local device, size, sizes = term._device, term._shape.size, term._shape.sizes
  if not sizes[1] then core.fail "nonzero takes an array with at least one axis" end
  local words <close>, counts, total = pack(term)
  local _ <close> = counts
  local places = core.result(device, total, "i64")
  if total > 0 then programs.cached(shared, device, "indices", build, INDICES)(size, places, words, counts) end
  if not sizes[2] then return places end
  local results, stride = {}, 1
  for axis = #sizes, 1, -1 do
    results[axis], stride = ((places - 1) // stride % sizes[axis] + 1):eval(), stride * sizes[axis]
  end
  return table.unpack(results)
end

return selection
