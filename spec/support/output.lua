-- Busted's TAP output, in which a skipped test gives its name and its reason. Busted would give
-- a line instead of the name, and after `return pending(...)` not even the test's line.

---@param options table
---@return table handler
return function(options)
  local handler = require "busted.outputHandlers.TAP"(options)
  local note_pending = handler.basePending
  function handler.basePending(element, parent, message, trace)
    local reason = message:gsub("^[^\n]-:%d+: ", "")
    return note_pending(element, parent, handler.getFullName(element) .. ": " .. reason, trace)
  end
  return handler
end
