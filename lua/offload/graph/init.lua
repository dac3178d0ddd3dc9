--- The graph helpers.
local core = require "offload.core"

local api = core.api --[[@as table]]

require "offload.graph.conditions"
require "offload.graph.followers"

core.methods.device.graphed = require "offload.graph.graphed"
api.ring = require "offload.graph.ring"
api.sweep = require "offload.graph.sweep"
api.refresh = require "offload.graph.refresh"
