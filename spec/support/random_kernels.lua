-- Seeded random kernels with barriers in loops, branches and helpers. Each comes with a model
-- in Lua, which runs every work-item of a group as a coroutine. None has a race.
local random_kernels = {}

local INPUT = 1024 -- elements; more than any index below reaches
local GROUPS = 3
local SHAPES = { { 24, 1, 1 }, { 5, 3, 1 }, { 32, 1, 1 }, { 18, 2, 2 }, { 37, 1, 1 } }

-- Code is a pair: OpenCL C, then Lua. In a template, $n stands for the nth part.
local function code(c, lua, ...)
  local parts = { ... }
  local function fill(template, language)
    return (template:gsub("%$(%d)", function(n)
      local part = parts[tonumber(n)]
      return type(part) == "table" and part[language] or tostring(part)
    end))
  end
  return { fill(c, 1), fill(lua or c, 2) }
end

local Writer = {}
Writer.__index = Writer

function Writer:random(n)
  self.state = self.state * 6364136223846793005 + 1442695040888963407
  return (self.state >> 33) % n + 1
end

function Writer:pick(list) return list[self:random(#list)] end

function Writer:name(prefix)
  self.names = self.names + 1
  return prefix .. self.names
end

local OPERATIONS = {
  { "($1 + $2)", "(($1 + $2) & M)" },
  { "($1 - $2)", "(($1 - $2) & M)" },
  { "($1 * 2654435761u + $2)", "(($1 * 2654435761 + $2) & M)" },
  { "($1 ^ ($2 >> 3))", "($1 ~ ($2 >> 3))" },
  { "($1 / ($2 % 1000 + 1))", "($1 // ($2 % 1000 + 1))" },
  { "($1 % ($2 | 1))", "($1 % ($2 | 1))" },
  { "(uint)((int)$1 / (int)($2 % 7 + 2))", "(divide(signed($1), $2 % 7 + 2) & M)" },
  { "($1 < $2 ? $1 : $2 + 1)", "($1 < $2 and $1 or ($2 + 1) & M)" },
  { "(uint)((ulong)$1 * $2 >> 29)", "(($1 * $2 >> 29) & M)" },
  { "(uint)(uchar)($1 + $2)", "(($1 + $2) & 255)" },
}

-- Indices that step evenly, or nearly so, in each way that a compiler may tell apart.
local INDICES = {
  { "id + $1" },
  { "(int)id * 2 + $1", "id * 2 + $1" },
  { "3 * item + $1" },
  { "900 - (int)id", "900 - id" },
  { "(item + $1) % size" },
  { "(id + $1) & 31" },
  { "id / 32 + $1", "id // 32 + $1" },
  { "(uchar)(id + 240 + $1)", "(id + 240 + $1) & 255" },
  { "item > 0 ? item - 1 : $1", "item > 0 and item - 1 or $1" },
  { "500 + (char)(item + 120)", "500 + (item + 248) % 256 - 128" },
}

-- A value; with `shared`, one that the whole group agrees on.
function Writer:value(depth, shared)
  local roll = self:random(10)
  if depth > 0 and roll <= 6 then
    local operation = self:pick(OPERATIONS)
    return code(operation[1], operation[2], self:value(depth - 1, shared), self:value(depth - 1, shared))
  elseif depth > 0 and roll == 7 then
    return code("input[$1 % $2]", nil, self:value(depth - 1, shared), INPUT)
  elseif shared or roll <= 2 then
    return code(self:pick { "s1", "s2", "group", "salt", self:pick(self.counters) })
  elseif roll <= 8 then
    return code(self:pick { "v1", "v2", "v3", "item", "id", "pair.x", "pair.y" })
  elseif roll == 9 then
    return code("own[$1 % 4]", nil, self:pick { "v1", "v2", "s1" })
  end
  local index = self:pick(INDICES)
  return code("input[$1]", nil, code(index[1], index[2], self:random(20)))
end

function Writer:condition(shared)
  if not shared and self:random(3) == 1 then return code("item < $1", nil, self:random(30)) end
  return code("$1 % $2 < 2", nil, self:value(1, shared), self:random(3) + 2)
end

-- In a `place`, `together` says that the whole group gets there, and `loop` is the innermost
-- loop: its `label`, and whether it is `shared`, so that only the whole group may leave it.
function Writer:block(depth, place)
  local block = code ""
  for _ = 1, self:random(3) do block = code("$1$2\n", nil, block, self:statement(depth, place)) end
  return block
end

function Writer:branch(depth, place, shared)
  local inside = { together = place.together and shared, loop = place.loop, helper = place.helper }
  local condition, yes = self:condition(shared), self:block(depth - 1, inside)
  if self:random(2) == 1 then return code("if ($1) {\n$2}", "if $1 then\n$2end", condition, yes) end
  return code("if ($1) {\n$2} else {\n$3}", "if $1 then\n$2else\n$3end", condition, yes,
    self:block(depth - 1, inside))
end

function Writer:switch(depth, place)
  local inside = { helper = place.helper }
  return code("switch ($1 % 4) {\ncase 0:\n$2case 1:\n$3break;\ndefault:\n$4}",
    "do local case = $1 % 4\nif case == 0 then\n$2end\nif case <= 1 then\n$3else\n$4end end",
    self:value(1), self:block(depth - 1, inside), self:block(depth - 1, inside), self:block(depth - 1, inside))
end

function Writer:loop(depth, place, shared)
  local counter, label, trips = self:name "k", self:name "next", self:value(1, shared)
  local together = place.together and shared
  if together then table.insert(self.counters, counter) end
  local body = self:block(depth - 1,
    { together = together, loop = { label = label, shared = together }, helper = place.helper })
  if together then table.remove(self.counters) end
  return code("for (uint $1 = 0, $1_end = $2 % 4; $1 < $1_end; $1++) {\n$3}",
    "for $1 = 0, $2 % 4 - 1 do do\n$3end ::$4:: end", counter, trips, body, label)
end

function Writer:jump(place)
  local condition = self:condition(place.loop.shared)
  if self:random(2) == 1 then return code("if ($1) break;", "if $1 then break end", condition) end
  return code("if ($1) continue;", "if $1 then goto $2 end", condition, place.loop.label)
end

function Writer:cooperation(place)
  local target, roll = self:pick { "v1", "v2", "v3" }, self:random(place.helper and 3 or 5)
  if roll == 1 then
    return code("$1 = $2;", nil, self:pick { "s1", "s2" }, self:value(2, true))
  elseif roll == 2 then
    return code("board[item] = $1; SYNC(); $2 += board[(item + $3) % size]; SYNC();",
      "board[item] = $1; SYNC(); $2 = ($2 + board[(item + $3) % size]) & M; SYNC();",
      self:value(1), target, self:random(20))
  elseif roll == 3 then
    return code("board[item] = $1; SYNC(); s2 = board[$2 % size]; SYNC();", nil, self:value(1), self:value(0, true))
  end
  return code("$1 = helper$2(input, board, salt, $3, $4);", nil, target, self.seed, self:value(1), self:value(1, true))
end

function Writer:assignment()
  local roll = self:random(6)
  if roll == 1 then return code("own[$1 % 4] = $2;", nil, self:value(0), self:value(1)) end
  if roll == 2 then
    return code("pair = pair.yx + (uint2)($1, 7);", "pair.x, pair.y = (pair.y + $1) & M, (pair.x + 7) & M;",
      self:value(1))
  end
  return code("$1 = $1 * 3 + $2;", "$1 = ($1 * 3 + $2) & M;", self:pick { "v1", "v2", "v3" }, self:value(2))
end

function Writer:statement(depth, place)
  local roll, shared = self:random(12), self:random(place.together and 4 or 2) > 1
  if depth > 0 and roll <= 3 then return self:branch(depth, place, shared) end
  if depth > 0 and roll <= 6 then return self:loop(depth, place, shared) end
  if depth > 0 and roll == 7 and not shared then return self:switch(depth, place) end
  if roll == 8 and place.loop and (place.together or not place.loop.shared) then return self:jump(place) end
  if place.together and self:random(2) == 1 then return self:cooperation(place) end
  return self:assignment()
end

local BODY = code([[
uint item = get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
uint size = get_local_size(0) * get_local_size(1) * get_local_size(2);
uint id = get_global_id(0), group = get_group_id(0);
uint v2 = id, v3 = item, s2 = group, own[4] = { 1, item, 3, id };
uint2 pair = (uint2)(id, salt);
$1uint result = v1 + 3 * v2 + 5 * v3 + 7 * s1 + 11 * s2 + 13 * pair.x + pair.y + own[0] + own[1] + own[2] + own[3];
]], [[
local item, size, id, group = where()
local v2, v3, s2, own, pair = id, item, group, { [0] = 1, item, 3, id }, { x = id, y = salt }
$1local result = (v1 + 3 * v2 + 5 * v3 + 7 * s1 + 11 * s2 + 13 * pair.x + pair.y
  + own[0] + own[1] + own[2] + own[3]) & M
]], "$1")

local PROGRAM = { [[
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
uint helper$1(global const uint *input, local uint *board, uint salt, uint v1, uint s1) {
$2return result;
}
kernel void random$1(global const uint *input, global uint *output, uint salt) {
local uint board[128];
uint v1 = input[get_global_id(0)], s1 = salt;
$3output[group * size + item] = result;
}
]], [[
local function helper$1(input, board, salt, v1, s1)
$2return result
end
return function(input, board, salt)
local v1, s1 = input[select(3, where())], salt
$3return result
end
]] }

random_kernels.salt = 0x9e3779b9
random_kernels.input = {}
for i = 1, INPUT do random_kernels.input[i] = (i * i * 2654435761 + i) >> 7 & 0xffffffff end

local function run_model(source, shape)
  local size, input, places, output = shape[1] * shape[2] * shape[3], {}, {}, {}
  table.move(random_kernels.input, 1, INPUT, 0, input)
  local model = assert(load(source, "=model", "t", {
    M = 0xffffffff,
    SYNC = coroutine.yield,
    select = select,
    where = function() return table.unpack(places[coroutine.running()]) end,
    signed = function(x) return (x ~ 0x80000000) - 0x80000000 end,
    divide = function(a, b) return a < 0 and -(-a // b) or a // b end,
  }))()
  for group = 0, GROUPS - 1 do
    local board, items = {}, {}
    for item = 0, size - 1 do
      items[item] = coroutine.create(model)
      places[items[item]] = { item, size, group * shape[1] + item % shape[1], group }
    end
    while coroutine.status(items[0]) ~= "dead" do
      for item = 0, size - 1 do
        local _, result = assert(coroutine.resume(items[item], input, board, random_kernels.salt))
        output[group * size + item + 1] = result
      end
    end
  end
  return output
end

-- The kernel of a seed: its `name`, `source` and `range`, and the output that is `expected` of it.
-- It takes the input, the output and the salt.
function random_kernels.make(seed)
  local writer = setmetatable({ seed = seed, state = seed, names = 0, counters = { "s1" } }, Writer)
  local function body(statements) return code(BODY[1], BODY[2], statements) end
  local helper = body(writer:block(2, { together = true, helper = true }))
  local main = body(code("$1$2", nil, writer:block(3, { together = true }), writer:block(2, { together = true })))
  local program, shape = code(PROGRAM[1], PROGRAM[2], seed, helper, main), SHAPES[seed % #SHAPES + 1]
  return {
    name = "random" .. seed,
    source = program[1],
    range = { GROUPS * shape[1], shape[2], shape[3], group = shape },
    expected = run_model(program[2], shape),
  }
end

-- Builds the seeds' kernels as one program, and raises unless each agrees with its model.
function random_kernels.check(dev, seeds)
  local kernels, sources = {}, {}
  for index, seed in ipairs(seeds) do
    kernels[index] = random_kernels.make(seed)
    sources[index] = kernels[index].source
  end
  local program <close> = dev:program(table.concat(sources))
  local input <close> = dev:array(random_kernels.input, "u32")
  for _, kernel in ipairs(kernels) do
    local output <close> = dev:zeros(#kernel.expected, "u32")
    program[kernel.name](kernel.range, input, output, random_kernels.salt)
    for index, value in ipairs(output:totable()) do
      if value ~= kernel.expected[index] then
        error(("work-item %d gave %d, not %d, in\n%s"):format(index - 1, value, kernel.expected[index], kernel.source))
      end
    end
  end
end

return random_kernels
