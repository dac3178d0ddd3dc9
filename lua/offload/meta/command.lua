---@meta

---@class offload.core
local core = {}

---Starts to note the programs that are built, for a pack at `path`.
---@param path string
---@param script? string which the pack must not replace
function core.start_pack(path, script) end

---@param path string
---@param ... string targets
---@return integer bytes
function core.finish_pack(path, ...) end

---@return boolean
function core.is_packing() end

---Whether programs go into a pack, or come from packs. Generated source must then not depend on sizes.
---@return boolean
function core.uses_packs() end

---The back end that a device's generated kernels were written for, if they can come only from packs.
---@param device offload.Device
---@return string?
function core.packed_backend(device) end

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
