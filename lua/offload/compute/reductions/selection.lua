--- Picking the elements, or the positions, where a mask is true.
---
--- The mask is packed into words of 32 bits, and the words' counts are added up. An element's place
--- is then the count up to the end of its word, less that of the bits from its own on.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local programs = require "offload.compute.programs"
local reuse = require "offload.compute.expressions.reuse"
local scan = require "offload.compute.reductions.scan"
local types = require "offload.compute.types"

local selection = {}

local PACK = [[
$attributes kernel void select_mask($parameters, global uint *words, global long *counts, long size) {
  long first = get_global_id(0) * 32;
  uint word = 0;
  $each_bit {
    $T x;
    FETCH(x, first + k)
    word |= (uint)$truth << k;
  }
  words[get_global_id(0)] = word;
  counts[get_global_id(0)] = popcount(word);
}
]]

local KEEP = [[
$attributes kernel void select_kept($parameters, global $stored *out, global const uint *words,
  global const long *counts) {
  $each_place {
    $T x;
    FETCH(x, $element)
    $store
  }
}
]]

local INDICES = [[
$attributes kernel void select_indices(global long *out, global const uint *words, global const long *counts) {
  $each_place { out[at] = $element + 1; }
}
]]

-- The ways to go over the bits of a word, and to find the place `at` of each element that is kept. A work-item
-- takes `share` elements.
local BY_ELEMENTS = {
  share = 1, attributes = "", each_bit = "for (int k = 0; k < 32 && first + k < size; k++)",
  each_place = [[long i = get_global_id(0);
  uint rest = words[i >> 5] >> (i & 31);
  if (!(rest & 1)) return;
  long at = counts[i >> 5] - popcount(rest);]],
  element = "i",
}

-- The host's vectors would have to gather and scatter, so it takes a word at a time in groups of one work-item.
local BY_WORDS = {
  share = 32, attributes = "__attribute__((reqd_work_group_size(1, 1, 1)))",
  each_bit = "for (int k = 0, end = min(size - first, 32L); k < end; k++)",
  each_place = [[long word = get_global_id(0);
  uint rest = words[word];
  for (long at = counts[word] - popcount(rest); rest; rest &= rest - 1, at++)]],
  element = "(32 * word + popcount(~rest & (rest - 1)))",
}

---@param device offload.Device
---@param form offload.Form
---@return table
local function way_for(device, form) return programs.suits_scalars(device, form) and BY_WORDS or BY_ELEMENTS end

local shared = { built = {} }

---@param device offload.Device
---@param template string
---@param way table
---@param form? offload.Form
---@param key? string
---@return offload.Kernel
local function build(device, template, way, form, key)
  local values, definitions = setmetatable({}, { __index = way }), ""
  if form and key then
    local source, of = access.source(form, key, false), form.type
    definitions, values.parameters, values.stored, values.T = source.definitions, source.parameters, of.stored, of.value
    values.store, values.truth = types.store(of, "out", "at", "x"), types.convert("x", of, types.all.bool)
  end
  local program <close> = programs.build(device, definitions .. programs.fill(template, values))
  return program:kernel(template:match "kernel void (select_%a+)")
end

---@param template string
---@param term offload.Term
---@param ... any the arguments after the term's
local function run_over(template, term, ...)
  local device, way = term._device, way_for(term._device, term._form)
  local key, arguments = access.bind(term._operands --[[@as any[] ]], term._shape)
  local variant = (template == KEEP and "select " or "select by ") .. way.share .. key
  local kernel = programs.cached(term._form, device, variant, build, template, way, term._form, key)
  kernel(programs.cover(term._shape.size, template == KEEP and way.share or 32), programs.followed_by(arguments, ...))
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
  run_over(PACK, mask, words, counts, mask._shape.size)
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
  if total > 0 then run_over(KEEP, term, result, words, counts) end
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
  if total > 0 then
    local way = way_for(device, forms.position)
    programs.cached(shared, device, way, build, INDICES, way)(programs.cover(size, way.share), places, words, counts)
  end
  if not sizes[2] then return places end
  local results, stride = {}, 1
  for axis = #sizes, 1, -1 do
    results[axis], stride = ((places - 1) // stride % sizes[axis] + 1):eval(), stride * sizes[axis]
  end
  return table.unpack(results)
end

return selection
