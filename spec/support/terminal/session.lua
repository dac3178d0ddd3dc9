-- A command on a pseudo-terminal, typed at as a person would.
local harness = require "spec.support.harness"
local offload = require "offload"
local pseudo_terminal = require "pseudo_terminal"

local PATIENCE <const> = 60

local Session = {}
Session.__index = Session

function Session:__close() self.terminal:close() end

function Session.start(command, history)
  local line = ("TERM=xterm NO_COLOR= EDITRC=/dev/null INPUTRC=/dev/null OFFLOAD_HISTORY=%s exec %s")
    :format(harness.quote(history or ""), command)
  return setmetatable({ terminal = assert(pseudo_terminal(line)), unread = "" }, Session)
end

-- Reads up to a pattern, and returns what came before it.
function Session:expect(pattern)
  local deadline = offload.clock() + PATIENCE
  while true do
    local first, last = self.unread:find(pattern)
    if first then
      local before = self.unread:sub(1, first - 1)
      self.unread = self.unread:sub(last + 1)
      return before
    end
    local more = offload.clock() < deadline and self.terminal:read(1)
    assert(more, ("expected %q, got %q"):format(pattern, self.unread))
    self.unread = (self.unread .. more):gsub("\r", ""):gsub("\27%[%?2004[hl]", "")
  end
end

-- Waits until the editor reads keys, and returns what was printed before its prompt.
function Session:ready()
  local output = self:expect "%f[>]>>? $"
  local deadline = offload.clock() + PATIENCE
  while not self.terminal:is_raw() do
    assert(offload.clock() < deadline, "no editor took over the terminal")
    self.unread = self.unread .. assert(self.terminal:read(0.005))
  end
  return output
end

function Session:type(keys) assert(self.terminal:type(keys)) end

-- Types a line, and returns the answer.
function Session:enter(keys)
  self:type(keys .. "\r")
  self:expect "\n"
  return (self:ready():gsub("\n$", ""))
end

function Session:status()
  local deadline = offload.clock() + PATIENCE
  while self.terminal:read(1) do assert(offload.clock() < deadline, "the command did not end") end
  return self.terminal:wait()
end

return Session
