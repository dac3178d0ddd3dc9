-- Ranges with an offset.
local harness = require "spec.support.harness"
local offload = require "offload"

local raises = harness.raises

local SOURCE = [[
size_t column(void) { return get_global_id(0); }
kernel void mark(global int *x, int value) { x[column()] = value; }
kernel void follow(global int *x) { int at = x[get_global_id(0)]; x[at] = 0; }
kernel void tell(global long *out) {
  size_t i = get_global_linear_id();
  for (int axis = 0; axis < 2; axis++)
    vstore4((long4)(get_global_id(axis), get_global_offset(axis), get_global_size(axis), get_group_id(axis)),
            2 * i + axis, out);
}]]

harness.each_device("an offset", function(dev)
  local program = harness.once(function() return dev:program(SOURCE) end)

  it("moves the global ids, and nothing else", function()
    local out = dev:zeros({ 4, 8 }, "i64")
    program().tell({ 2, 2, group = { 2, 1 }, offset = { 1 << 33, 5 } }, out)
    assert.same({ 1 << 33, 1 << 33, 2, 0, 5, 5, 2, 0 }, out[1]:totable())
    assert.same({ (1 << 33) + 1, 1 << 33, 2, 0, 6, 5, 2, 1 }, out[4]:totable())
  end)

  it("reaches helpers, at any size of range", function()
    local x = dev:zeros(2000, "i32")
    program().mark({ 1237, offset = 700 }, x, 1)
    assert.same({ 1237, 0, 1, 1, 0 }, { x:sum(), x[700], x[701], x[1937], x[1938] })
  end)

  it("counts in proofs and in faults", function()
    local x = dev:zeros(4, "i32")
    raises(function() program().mark({ 4, offset = 1 }, x, 1) dev:sync() end, "x[4] of 4 elements, in work-item 4")
    if program().follow.checks ~= "all" then return end
    x = dev:array({ 0, 1, 9 }, "i32")
    raises(function() program().follow({ 2, offset = 1 }, x) dev:sync() end, "x[9] of 3 elements, in work-item 2")
  end)

  it("may be a param, or part of one, or updated", function()
    local x, range, start = dev:zeros(6, "i32"), offload.param { 1 }, offload.param(5)
    local node
    local graph = dev:graph(function()
      node = program().mark(range, x, 1)
      program().mark({ 1, offset = { start } }, x, 2)
    end)
    graph:run()
    range:set { 1, offset = 2 }
    start:set(4)
    graph:run()
    assert.same({ 1, offset = { 2 } }, range:get())
    node:update { range = { 1, offset = 3 } }
    graph:run()
    assert.same({ 1, 0, 1, 1, 2, 2 }, x:totable())
  end)

  it("is checked", function()
    local x = dev:zeros(4, "i32")
    for offset, text in pairs { [-1] = "0 or more", [0.5] = "an integer", [{ 1, 1 }] = "its offset has 2",
      [math.maxinteger] = "overflows", one = "not one to three numbers" } do
      raises(function() program().mark({ 1, offset = offset }, x, 1) end, "kernel 'mark'", text)
    end
  end)

  if dev.backend ~= "host" and dev.backend ~= "cuda" and not os.getenv "OFFLOAD_SPEC_FULL" then return end

  it("shares the program's variables, where offload compiles the kernels", function()
    if not dev:info().features.globals then return pending "the device has no program variables" end
    local counting = dev:program "global int total = 1; kernel void add(void) { total += get_global_id(0); }"
    if not (dev.backend == "host" or dev.backend == "cuda") then
      return raises(function() counting.add { 1, offset = 5 } end, "only on host and CUDA")
    end
    local queue = dev:queue()
    counting:global "total"[1] = 10
    queue:launch(counting.add, { 1, offset = 5 })
    assert.equal(15, counting:global "total"[1])
  end)

  it("keeps the order of a chain that could otherwise be fused or tiled", function()
    local copy = dev:kernel [[
      kernel void copy(global int *to, global int *from) { to[get_global_id(0)] = from[get_global_id(0)] + 1; }]]
    local n = 1 << 16
    local a, b, c = dev:zeros(n + 1, "i32"), dev:zeros(n + 1, "i32"), dev:zeros(n + 1, "i32")
    local graph = dev:graph(function()
      copy({ n, offset = 1 }, b, a)
      copy(n, c, b)
      copy({ n, offset = 1 }, a, c)
    end)
    for _ = 1, 20 do graph:run() end
    assert.same({ 0, 60, 60, 1, 1 }, { a[1], a:slice(2, n):min(), a:max(), a[n + 1], c[1] })
  end)

  it("follows a reload, and reaches helpers that macros define", function()
    local changing, x = dev:program(SOURCE), dev:zeros(4, "i32")
    local graph = dev:graph(function() changing.mark({ 1, offset = 1 }, x, 7) end)
    graph:run()
    changing:reload [[
      #define AXIS(name, n) size_t name(void) { return get_global_id(n); }
      AXIS(column, 0)
      kernel void mark(global int *x, int value) { x[2 * column()] = -value; }]]
    graph:run()
    assert.same({ 0, 7, -7, 0 }, x:totable())
  end)
end)
