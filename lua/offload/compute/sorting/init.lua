--- The methods that put elements in order, or rely on their order.
local methods = {}

for _, file in ipairs { "sort", "searching", "sets" } do
  for name, method in pairs(require("offload.compute.sorting." .. file)) do methods[name] = method end
end

return { methods = methods, functions = {} }
