-- Plants one stray access in a random kernel, and sees that it is caught.
local random_kernels = require "spec.support.random_kernels"

local planted_faults = {}

local MARGIN, UNTOUCHED = 64, 0xdeadbeef

-- Ways to access element $i of $p.
local READS = {
  "v1 += $p[$i];",
  "v2 ^= *($p + $i - item + item);",
  "v3 += vload2(0, $p + $i).x;",
  "for (long j = $i; j <= $i; j++) v1 += $p[j];",
  "v1 += ($p + 1)[(int)$i - 1];",
}
local WRITES = { "$p[$i] = v1;", "vstore2((uint2)(v1, v2), 0, $p + $i);", "$p[$i] += 1;" }

-- What a kernel can reach; `output` is only in the kernel itself, and its length depends on the seed.
local OBJECTS = {
  { name = "input", length = #random_kernels.input, forms = READS },
  { name = "board", length = 128, forms = READS },
  { name = "board", length = 128, forms = { "atomic_inc($p + $i);", table.unpack(WRITES) } },
  { name = "own", length = 4, forms = READS },
  { name = "own", length = 4, forms = WRITES },
  { name = "output", forms = { "atomic_add($p + $i, 1);", table.unpack(WRITES) } },
}

local function generator(seed)
  local state = seed * 7919
  return function(n)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % n + 1
  end
end

local function split_lines(text)
  local lines = {}
  for line in text:gmatch "([^\n]*)\n" do lines[#lines + 1] = line end
  return lines
end

-- The lines after which a statement may stand, and the first line of the kernel itself.
local function find_places(lines)
  local places, inside, kernel = {}, false, nil
  for number, line in ipairs(lines) do
    if line:find "^kernel " then kernel = number end
    inside = line:find "^uint2 pair" or (inside and not line:find "^uint result")
    if inside and not line:find "^switch" then places[#places + 1] = number end
  end
  return places, kernel
end

-- The kernel with one more line. That line sets `reached`, so that a fault is expected exactly when
-- it ran. The salt keeps the compiler from knowing its index.
local function plant(kernel, random)
  local lines = split_lines(kernel.source)
  local places, kernel_line = find_places(lines)
  local after = places[random(#places)]
  local object = OBJECTS[random(#OBJECTS - (after < kernel_line and 1 or 0))]
  local length = object.length or #kernel.expected
  local index = ({ length, length + random(MARGIN), -1 - random(MARGIN), 1 << 30 })[random(4)]
  local form = object.forms[random(#object.forms)]
  local hidden = ("(%d + (long)(salt - %dU))"):format(index, random_kernels.salt)
  local access = form:gsub("%$p", object.name):gsub("%$i", hidden)
  local item = random(4) - 1
  table.insert(lines, after + 1, ("if (item == %d) { *reached = 1; %s }"):format(item, access))
  local source = table.concat(lines, "\n"):gsub("global const uint %*input", "global uint *reached, %0")
    :gsub("(helper%d+%()input", "%1reached, input")
  return source, ("at planted.cl:%d: %s[%d] of %d elements"):format(after + 1, object.name, index, length)
end

-- A view of these values in the middle of a larger array, and that array.
local function with_margins(dev, values)
  local padded = {}
  for index = 1, #values + 2 * MARGIN do padded[index] = values[index - MARGIN] or UNTOUCHED end
  local whole = dev:array(padded, "u32")
  return whole:slice(MARGIN + 1, MARGIN + #values), whole
end

local function check_margins(whole, source)
  local values = whole:totable()
  for index = 1, MARGIN do
    assert(values[index] == UNTOUCHED and values[#values + 1 - index] == UNTOUCHED, "a neighbour changed:\n" .. source)
  end
end

-- Raises unless the kernel, as it is, gives the same bits with checks as without.
function planted_faults.check_clean(dev, seed)
  local kernel, results = random_kernels.make(seed), {}
  for index, checks in ipairs { true, false } do
    local program <close> = dev:program(kernel.source, { checks = checks })
    local output <close> = dev:zeros(#kernel.expected, "u32")
    program[kernel.name](kernel.range, dev:array(random_kernels.input, "u32"), output, random_kernels.salt)
    results[index] = table.concat(output:totable(), " ")
  end
  assert(results[1] == results[2], "checks changed the result of\n" .. kernel.source)
end

-- Raises unless the planted access is reported if it is reached. Returns whether it was.
function planted_faults.check_planted(dev, seed)
  local kernel = random_kernels.make(seed)
  local source, expected = plant(kernel, generator(seed))
  local program <close> = dev:program(source, { name = "planted.cl" })
  local input, around_input = with_margins(dev, random_kernels.input)
  local output, around_output = with_margins(dev, kernel.expected)
  local reached, run = dev:zeros(1, "u32"), program[kernel.name]
  local launched, message = pcall(run, kernel.range, reached, input, output, random_kernels.salt)
  local ok = launched
  if launched then ok, message = pcall(dev.sync, dev) end
  if launched and reached[1] == 0 then
    assert(ok, ("%s, in\n%s"):format(message, source))
  else
    assert(not ok and message:find(expected, 1, true), ("expected %q, got %s:\n%s"):format(expected, message, source))
  end
  check_margins(around_input, source)
  check_margins(around_output, source)
  return not ok
end

return planted_faults
