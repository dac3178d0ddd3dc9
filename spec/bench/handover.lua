-- Handing a 256 MiB array to another process, with its event: against sending its bytes through
-- a pipe, and on CUDA against the same IPC calls from plain C.
local offload = require "offload"
local report = require "spec.bench.support.report"

local BYTES, ROUNDS, TURNS = 256 << 20, 11, 1000
-- Waking a process costs more at some times than at others, so the sides alternate in blocks of rounds.
local BLOCKS = { host = 3, cuda = 41 }
local IPC = { ipc = true }

-- The other process: this script again, with a device and the FIFO for its replies.
if arg[1] then
  local replies = assert(io.open(arg[2], "w"))
  local dev = offload.device(arg[1])
  for _ = 1, BLOCKS[dev.backend] * ROUNDS do
    local array, event = dev:import(io.read()), dev:import(io.read())
    event:wait()
    replies:write "\n":flush()
    array:close()
    event:close()
    dev:trim()
    replies:write "\n":flush()
  end
  local there, back = dev:import(io.read()), dev:import(io.read())
  for turn = 1, TURNS do
    there:wait(60, turn)
    dev:record(back)
  end
  io.read()
  return
end

-- From recording and exporting a new array and event, until the other process has both and has waited.
local function time_first_handover(dev, peer, replies)
  local samples = {}
  for round = 1, ROUNDS do
    local array <close>, event = dev:empty(BYTES, "u8", IPC), dev:event(IPC)
    local start = offload.clock()
    dev:record(event)
    peer:write(array:export(), "\n", event:export(), "\n"):flush()
    assert(replies:read(), "the other process has ended")
    samples[round] = offload.clock() - start
    replies:read()
    event:close()
    array:close()
    dev:trim()
  end
  return report.median(samples)
end

-- With everything open, an array changes hands by a record and a wait.
local function time_turn(dev, peer)
  local there, back = dev:event(IPC), dev:event(IPC)
  peer:write(there:export(), "\n", back:export(), "\n"):flush()
  local samples = {}
  for turn = 1, TURNS do
    local start = offload.clock()
    dev:record(there)
    back:wait(60, turn)
    samples[turn] = (offload.clock() - start) / 2
  end
  return report.median(samples)
end

-- Starts a command, which is to be completed by the path for its replies. Returns both its ends.
local function start(command)
  local fifo = os.tmpname()
  os.remove(fifo)
  assert(os.execute("mkfifo " .. report.quote(fifo)))
  local process = assert(io.popen(command .. report.quote(fifo), "w"))
  local replies = assert(io.open(fifo))
  os.remove(fifo)
  return process, replies
end

local function measure(dev)
  local peer <close>, replies = start(("%s %s %s "):format(report.quote(arg[-1]), report.quote(arg[0]), dev.id))
  local ours, plain, baseline, figures = {}, {}, nil, nil
  if dev.backend == "cuda" then
    baseline, figures = start(("%s cuda %d >"):format(report.quote(report.built "handover"), BYTES))
  end
  for block = 1, BLOCKS[dev.backend] do
    ours[block] = time_first_handover(dev, peer, replies)
    if baseline then
      baseline:write "\n":flush()
      plain[block] = tonumber(assert(figures:read(), "the baseline has ended"):match "%S+$")
    end
  end
  if baseline then baseline:close() end
  return report.median(ours), baseline and report.median(plain), time_turn(dev, peer)
end

report.section "Handing 256 MiB to another process, with its event"
local pipe = report.c("handover", { "pipe", BYTES }).handover
for _, backend in ipairs { "host", "cuda" } do
  local dev = report.device(backend, backend)
  if dev then
    local first, plain, turn = measure(dev)
    local name = backend .. ": export, import, wait"
    report.row { name = name, ours = first, against = "a pipe", baseline = pipe, at_least = 100 }
    if plain then
      report.row { name = name, ours = first, against = "plain C", baseline = plain, at_most = 1.2 }
    end
    report.row { name = backend .. ": record, wait, once open", ours = turn, against = "a pipe", baseline = pipe }
  end
end
