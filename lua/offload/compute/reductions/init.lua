--- The methods and functions that combine or pick an array's elements.
local reductions = require "offload.compute.reductions.reductions"
local scan = require "offload.compute.reductions.scan"
local scatter = require "offload.compute.reductions.scatter"
local selection = require "offload.compute.reductions.selection"

local methods = {
  dot = reductions.dot, select = selection.select, nonzero = selection.nonzero, scatter_add = scatter.scatter_add,
}

for name in ("sum prod mean min max argmin argmax any all count_nonzero"):gmatch "%S+" do
  methods[name] = function(x, options) return reductions.reduce(name, x, options) end
end

for _, name in ipairs { "var", "std" } do
  methods[name] = function(x, options) return reductions.spread(name, x, options) end
end

for action, name in pairs { cumsum = "sum", cumulative_sum = "sum", cumulative_prod = "prod" } do
  methods[action] = function(x, options) return scan.running(name, action, x, options) end
end

return { methods = methods, functions = { bincount = scatter.bincount } }
