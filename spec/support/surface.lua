-- Lists every public function, as the running module has them.
local offload = require "offload"
local core = require "offload.core"

return function()
  local entries = {}
  local function add(owner, separator, functions)
    for name, value in pairs(functions) do
      if type(value) == "function" then
        entries[#entries + 1] = { owner = owner, name = name, title = owner .. separator .. name, value = value }
      elseif type(value) == "table" and functions == offload then
        add("offload." .. name, ".", value)
      end
    end
  end
  add("offload", ".", offload)
  for name, methods in pairs(core.methods) do add(name, ":", methods) end
  table.sort(entries, function(a, b) return a.title < b.title end)
  return entries
end
