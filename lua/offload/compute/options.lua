--- Checking tables of options.
local core = require "offload.core"

--- Returns the options, or an empty table, after refusing any key that is not among `keys`.
---@param options any
---@param keys string words between spaces
---@return table
return function(options, keys)
  if options == nil then return {} end
  if type(options) ~= "table" or getmetatable(options) == "offload.expression" then
    core.fail(("options must be a table with any of %s, got a %s"):format(keys:gsub(" ", ", "), type(options)))
  end
  for key in pairs(options) do
    if keys == "" then core.fail(("unknown option '%s'; this takes none"):format(key)) end
    if type(key) ~= "string" or key:find " " or not (" " .. keys .. " "):find(" " .. key .. " ", 1, true) then
      core.fail(("unknown option '%s'; expected any of %s"):format(key, (keys:gsub(" ", ", "))))
    end
  end
  return options
end
