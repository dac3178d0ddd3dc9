--- The methods and functions that combine or pick an array's elements.
local reductions = require "offload.compute.reductions.reductions"
local scan = require "offload.compute.reductions.scan"
local selection = require "offload.compute.reductions.selection"

local methods = { dot = reductions.dot, cumsum = scan.cumsum, select = selection.select, nonzero = selection.nonzero }

for name in ("sum mean min max argmin argmax any all"):gmatch "%w+" do
  methods[name] = function(x, options) return reductions.reduce(name, x, options) end
end

return { methods = methods, functions = {} }
