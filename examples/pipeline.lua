-- A producer and a consumer process that share a ring of arrays, ordered by two events alone.
--
--   offload examples/pipeline.lua [FRAMES]
--
-- The producer starts the consumer, which is this script again, and writes three handles to it.
-- No frame is ever copied, and neither process waits for its device until the end.
local offload = require "offload"

local SLOTS, PIXELS = 4, 1 << 18

local dev = offload.device()
if not dev:has "ipc" then dev = offload.device "host" end

local prog = dev:program [=[
  kernel void draw(global uint *frame, uint number) {
    size_t i = get_global_id(0);
    frame[i] = number * (uint)i;
  }
  kernel void accumulate(global const uint *frame, global ulong *totals) {
    size_t i = get_global_id(0);
    totals[i] += frame[i];
  }
]=]

---@param frames integer
---@return boolean right
local function consume(frames)
  local ring, drawn, taken = dev:import(io.read()), dev:import(io.read()), dev:import(io.read())
  local totals = dev:zeros(PIXELS, "u64")
  for number = 1, frames do
    dev:wait(drawn, number)
    prog.accumulate(PIXELS, ring[(number - 1) % SLOTS + 1], totals)
    dev:record(taken)
  end

  -- A frame that was read too early or too late would spoil these sums.
  local wrong = 0
  for i, total in ipairs(totals:totable()) do
    if total ~= (i - 1) * frames * (frames + 1) // 2 then wrong = wrong + 1 end
  end
  print(("consumer: summed %d frames, with %d wrong pixels"):format(frames, wrong))
  return wrong == 0
end

---@param frames integer
---@return file* input of this script, run again as the consumer
local function start_consumer(frames)
  local interpreter = -1
  while arg[interpreter - 1] do interpreter = interpreter - 1 end
  local words = table.move(arg, interpreter, 0, 1, {})
  for i, word in ipairs(words) do words[i] = "'" .. word:gsub("'", [['\'']]) .. "'" end
  return assert(io.popen(("%s %d --consumer"):format(table.concat(words, " "), frames), "w"))
end

---@param frames integer
---@return boolean right
local function produce(frames)
  local ring = dev:empty({ SLOTS, PIXELS }, "u32", { ipc = true })
  local drawn, taken = dev:event { ipc = true }, dev:event { ipc = true }
  local consumer = start_consumer(frames)
  consumer:write(ring:export(), "\n", drawn:export(), "\n", taken:export(), "\n"):flush()

  for number = 1, frames do
    -- A slot is free once the consumer has taken the frame that it held before.
    if number > SLOTS then dev:wait(taken, number - SLOTS) end
    prog.draw(PIXELS, ring[(number - 1) % SLOTS + 1], number)
    dev:record(drawn)
  end

  local right = consumer:close() == true
  print(("producer: drew %d frames of %d KiB on %s"):format(frames, ring[1].nbytes // 1024, dev.id))
  return right
end

local frames = math.tointeger(tonumber(arg[1] or 200))
if not frames or frames < 1 or frames > 10000 then
  io.stderr:write "usage: pipeline.lua [FRAMES], from 1 to 10000\n"
  os.exit(2)
end
os.exit((arg[2] == "--consumer" and consume or produce)(frames), true)
