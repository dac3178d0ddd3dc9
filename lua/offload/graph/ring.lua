--- offload.ring: params that pass their values on in a circle.
local core = require "offload.core"

local api = core.api

--- The params of each ring.
---@type table<offload.Ring, offload.Param[]>
local members = setmetatable({}, { __mode = "k" })

---@param ring offload.Ring
---@return offload.Ring
local function advance(ring)
  local params = members[ring]
  if not params then core.fail "expected a ring (methods are called with ':')" end
  if core.capturing() then core.fail "advancing a ring is not allowed while a graph is captured" end
  for i = 1, #params - 1 do
    local swapped, problem = pcall(api.swap, params[i], params[i + 1])
    if not swapped then
      for j = i - 1, 1, -1 do api.swap(params[j], params[j + 1]) end
      error(problem, 0)
    end
  end
  return ring
end

local methods = { advance = advance }
core.table_methods.ring = methods

local POSITIONS = { current = 1, next = 2 }

local Ring = { __name = "offload.ring", __metatable = "offload.ring" }

function Ring.__index(ring, key) return methods[key] or members[ring][POSITIONS[key] or key] end

function Ring.__newindex() core.fail "a ring's params cannot be replaced; change one with :set" end

function Ring.__len(ring) return #members[ring] end

function Ring.__tostring(ring) return ("ring of %d params"):format(#ring) end

---@param ... any
---@return offload.Ring
return function(...)
  local params = table.pack(...)
  if params.n < 2 then core.fail(("a ring takes two values or more, got %d"):format(params.n)) end
  for i = 1, params.n do params[i] = api.param(params[i]) end
  params.n = nil
  local ring = setmetatable({}, Ring)
  members[ring] = params
  return ring
end
