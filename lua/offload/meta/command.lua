---@meta

---@class offload.core
local core = {}

---@return offload.help.Topic[]
function core.help_topics() end

---The name of a handle's type, such as "array".
---@param value any
---@return string?
function core.type_of(value) end

---Gives nothing unless standard output is a terminal.
---@return integer? columns
---@return integer rows
---@return boolean color
function core.terminal() end

---Waits for every device in use, and counts each one's submissions.
---@return table<offload.Device, integer>
function core.settle_devices() end
