--- offload.mpi: messages of arrays between the ranks of an MPI job. Ranks count from 0.
--- Requiring it is collective: it joins the application's MPI, or else starts one.
local offload = require "offload"
local core = require "offload.core"

local found, transport = pcall(require, "offload.mpi_core")
if not found then
  core.fail("offload.mpi needs MPI (Debian's libopenmpi-dev) to be installed when offload is built: "
    .. tostring(transport):match "[^\n]*")
end

---@param failure string?
---@param action string
local function check(failure, action)
  if failure then core.fail(("mpi.%s: %s"):format(action, failure)) end
end

---@class offload.mpi
---@field rank integer This process's number in the job.
---@field size integer How many ranks the job has.
---@field local_rank integer This process's number among those on its machine.
---@field local_size integer How many ranks its machine has.
local mpi = {}

do
  local failure
  failure, mpi.rank, mpi.size, mpi.local_rank, mpi.local_size = transport.join()
  check(failure, "start")
end

local OPERATIONS = { sum = true, product = true, min = true, max = true }

---An array's elements in one run of host memory, while the variable that holds this is in scope.
---@class offload.mpi.Buffer
---@field address lightuserdata
---@field count integer
---@field dtype string
---@field keeper offload.Array keeps `address` valid
---@field array offload.Array
---@field stage offload.Array? stands in for an array that the host cannot reach
local Buffer = {}
Buffer.__index = Buffer

---@param array offload.Array
---@param use "read"|"write"|"both"
---@return offload.mpi.Buffer
function Buffer.open(array, use)
  local address, keeper = core.expose(array, use ~= "read")
  local stage
  if not address then
    stage = offload.device "host":empty(array.shape, array.dtype)
    if use ~= "write" then stage:copy(array) end
    address, keeper = core.expose(stage, true)
  end
  return setmetatable(
    { address = address, count = keeper.size, dtype = keeper.dtype, keeper = keeper, array = array, stage = stage },
    Buffer)
end

---Brings what a message wrote into the array.
function Buffer:deliver()
  if self.stage then self.array:copy(self.stage) end
end

function Buffer:__close()
  self.keeper:close()
  if self.stage then self.stage:close() end
end

---@param rank any
---@param action string
---@return integer
local function to_rank(rank, action)
  local number = math.type(rank) and math.tointeger(rank)
  if not number or number < 0 or number >= mpi.size then
    check(("expected a rank from 0 to %d, got %s"):format(mpi.size - 1, tostring(rank)), action)
  end
  return number --[[@as integer]]
end

---@param action string
---@param sent offload.Array?
---@param to integer?
---@param received offload.Array?
---@param from integer?
local function transfer(action, sent, to, received, from)
  if (to == mpi.rank) ~= (from == mpi.rank) then
    check("a rank reaches itself only by an exchange that both sends and receives there", action)
  end
  local outgoing <close> = to and Buffer.open(sent --[[@as offload.Array]], "read")
  local incoming <close> = from and Buffer.open(received --[[@as offload.Array]], "write")
  check(transport.exchange(outgoing, to, incoming, from), action)
  if incoming then incoming:deliver() end
end

---This rank's device: the ranks of a machine take turns over the devices like the first match.
---@param selector string? `OFFLOAD_DEVICE` by default
---@return offload.Device
function mpi.device(selector)
  local first, alike = offload.device(selector), {}
  for _, device in ipairs(offload.devices(selector or os and os.getenv "OFFLOAD_DEVICE" or first.backend)) do
    if device.backend == first.backend and device.type == first.type then alike[#alike + 1] = device end
  end
  return alike[mpi.local_rank % #alike + 1]
end

---Sends an array's elements to rank `to`, which may have to receive them before this returns.
---@param array offload.Array
---@param to integer
function mpi.send(array, to)
  transfer("send", array, to_rank(to, "send"))
end

---Fills an array with the next message from rank `from`, which must have its type and size.
---@param array offload.Array
---@param from integer
---@return offload.Array array
function mpi.receive(array, from)
  transfer("receive", nil, nil, array, to_rank(from, "receive"))
  return array
end

---Sends and receives at once, so that neighbours cannot deadlock. A nil rank skips that half.
---@param sent offload.Array?
---@param to integer?
---@param received offload.Array?
---@param from integer?
---@return offload.Array? received
function mpi.exchange(sent, to, received, from)
  transfer("exchange", sent, to and to_rank(to, "exchange") or nil, received, from and to_rank(from, "exchange") or nil)
  return received
end

---Gives every rank's array the elements of rank `root`'s.
---@param array offload.Array
---@param root integer? 0 by default
---@return offload.Array array
function mpi.broadcast(array, root)
  root = to_rank(root or 0, "broadcast")
  local buffer <close> = Buffer.open(array, root == mpi.rank and "read" or "write")
  check(transport.broadcast(buffer, root), "broadcast")
  if root ~= mpi.rank then buffer:deliver() end
  return array
end

---Combines an array with the other ranks' in place, element by element; or a number, as an f64.
---@generic T: offload.Array|number
---@param value T
---@param operation? "sum"|"product"|"min"|"max" "sum" by default
---@return T
function mpi.all_reduce(value, operation)
  operation = operation or "sum"
  if not OPERATIONS[operation] then
    check(("expected 'sum', 'product', 'min' or 'max', got %s"):format(tostring(operation)), "all_reduce")
  end
  if type(value) == "number" then
    local single <close> = offload.device "host":full(1, value --[[@as number]], "f64")
    return mpi.all_reduce(single, operation)[1]
  end
  local buffer <close> = Buffer.open(value, "both")
  check(transport.all_reduce(buffer, operation), "all_reduce")
  buffer:deliver()
  return value
end

---Returns once every rank has called it. It does not wait for devices.
function mpi.barrier()
  check(transport.barrier(), "barrier")
end

core.limit_arguments(mpi, "offload.mpi")

return mpi
