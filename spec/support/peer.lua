-- Another Lua process that runs chunks on request. It talks through FIFOs.
local harness = require "spec.support.harness"

local Peer = {}
Peer.__index = Peer

local SERVER = [[
  local requests, replies = assert(io.open(arg[1])), assert(io.open(arg[2], "w"))
  offload = require "offload"
  dev = offload.device()
  for length in requests:lines() do
    local results = table.pack(pcall(load(requests:read(tonumber(length)), "=peer")))
    for i = 1, results.n do results[i] = ("%q"):format(results[i]) end
    local text = table.concat(results, ",")
    replies:write(#text, "\n", text):flush()
  end
]]

-- Starts a peer, whose globals `offload` and `dev` are set. `prefix` is shell text before its command.
function Peer.start(dev, prefix)
  local folder = harness.folder()
  harness.write(folder .. "/server.lua", SERVER)
  harness.shell(("mkfifo %s/requests %s/replies"):format(folder, folder))
  local command = "echo $$; export OFFLOAD_DEVICE=%s; %s exec lua5.4 %s/server.lua %s/requests %s/replies"
  local process = assert(io.popen(command:format(dev.id, prefix or "", folder, folder, folder)))
  local peer = setmetatable({ process = process, pid = process:read "n" }, Peer)
  peer.requests = assert(io.open(folder .. "/requests", "w"))
  peer.replies = assert(io.open(folder .. "/replies"))
  return peer
end

-- Starts a chunk, formatted with `...`, and does not wait for it.
function Peer:begin(format, ...)
  local chunk = format:format(...)
  self.requests:write(#chunk, "\n", chunk):flush()
end

-- The results of the chunk last begun; its error is raised here.
function Peer:finish()
  local length = assert(self.replies:read(), "the peer has ended")
  local results = table.pack(load("return " .. self.replies:read(tonumber(length)))())
  if not results[1] then error(results[2], 0) end
  return table.unpack(results, 2, results.n)
end

function Peer:run(format, ...)
  self:begin(format, ...)
  return self:finish()
end

function Peer:signal(name)
  harness.shell(("kill -%s %d"):format(name, self.pid))
end

-- Kills the peer, and waits until it has gone.
function Peer:kill()
  if not self.process then return end
  self:signal "KILL"
  self.requests:close()
  self.replies:close()
  self.process:close()
  self.process = nil
end
Peer.__close = Peer.kill

return Peer
