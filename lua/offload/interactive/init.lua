-- Functions for people at a prompt. Each loads its module when it is first called.
local core = require "offload.core"

---@class offload
local offload = core.api

---Prints what a function, an object or a word means here; with nothing, an overview.
---@param subject? any a function, an object, or a word to look up
function offload.help(subject) print(require "offload.interactive.help"(subject)) end

---Calls `fn`, waits for its work, prints the wall and device time, and returns its results.
---@param fn function|table|userdata anything that can be called
---@param ... any its arguments
---@return any ...
function offload.time(fn, ...) return require "offload.interactive.time"(fn, ...) end

---Draws a 1-D array as a line plot, or a 2-D array as a heat map, in the terminal.
---@param array offload.Array
---@param options? offload.ShowOptions
function offload.show(array, options) print(require "offload.interactive.show"(array, options)) end
