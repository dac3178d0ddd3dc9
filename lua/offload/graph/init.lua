--- The graph helpers.
local core = require "offload.core"

local api = core.api --[[@as table]]

require "offload.graph.conditions"
require "offload.graph.followers"

function core.methods.device.graphed(device, fn, options)
  return require "offload.graph.graphed"(device, fn, options)
end

api.ring = require "offload.graph.ring"
api.sweep = require "offload.graph.sweep"
api.refresh = require "offload.graph.refresh"
