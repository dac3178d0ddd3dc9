local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local raises, storing, value = harness.raises, programs.storing, programs.value

local function with_variables(step, table_size)
  return ([=[
    typedef struct { int a; short b; } pair;
    global uint count = 4000000000u;
    global float grid[2][3] = {{1, 2, 3}, {4}};
    global short2 lanes[1] = {(short2)(-1, 5)};
    global pair record = {1, 2};
    global int table[%d] = {%d};
    constant int fixed = 3;
    kernel void get(global int *out) {
      count += %d;
      out[0] = grid[1][2] + table[0] + fixed + lanes[0].x * record.a + 1;
    }]=]):format(table_size, table_size, step)
end

harness.each_device("reloading", function(dev)
  it("changes the code under a kernel, but not under submitted work, nor when it fails", function()
    local path = harness.write(os.tmpname(), storing "A + B")
    local prog = dev:program_file(path, { defines = { A = 1, B = 20 } })
    local kernel, early = prog.get, dev:zeros(1, "i32")
    kernel(1, early)
    harness.write(path, storing "A * B")
    assert.equal(prog, prog:reload(nil, { defines = { A = 3 } }))
    assert.equal(60, value(kernel))
    assert.equal(21, early[1])
    assert.equal(kernel, prog.get)
    raises(function() prog:reload "kernel void get(" end, "error")
    os.remove(path)
    raises(function() prog:reload() end, path, "No such file")
    assert.equal(60, value(kernel))
  end)

  if not dev:has "globals" then
    it("says that globals are out of reach", function()
      raises(function() dev:program(storing "1"):global "count" end, dev.id, "globals")
    end)
    return
  end

  it("shows globals with their types and shapes, and keeps those that are unchanged", function()
    local prog = dev:program(with_variables(1, 100))
    local count, grid, old_table = prog:global "count", prog:global "grid", prog:global "table"
    assert.same({ "u32", { 4000000000 } }, { count.dtype, count:totable() })
    assert.same({ "f32", { { 1, 2, 3 }, { 4, 0, 0 } } }, { grid.dtype, grid:totable() })
    assert.same({ { -1, 5 } }, prog:global("lanes"):totable())
    assert.same({ "u8", 8 }, { prog:global("record").dtype, prog:global("record").size })
    assert.same({ "i32", { 100 } }, { old_table.dtype, old_table.shape })
    raises(function() prog:global "typo" end, "'typo'", "count, grid")
    raises(function() prog:global "fixed" end, "'fixed' is constant")

    grid[2][3] = 1000
    assert.equal(1103, value(prog.get))
    prog:reload(with_variables(10, 200))
    assert.equal(1203, value(prog.get))
    assert.equal(4000000011, count[1])
    assert.same({ 100, 200 }, { old_table[1], prog:global("table")[1] })
    grid[2][3] = 2000
    assert.equal(2203, value(prog.get))
    prog:close()
    harness.live()
    dev:sync()
    assert.equal(4000000021, count[1])
  end)
end)

describe("reloading", function()
  local dev = harness.devices()[1]
  local OLD = "kernel void get(global int *out) { out[0] = 1; } kernel void two(int a, int b) {}"

  it("is refused when a kernel in use vanishes or reorders its parameters", function()
    local prog = dev:program(OLD)
    local get, two = prog.get, prog.two
    raises(function() prog:reload(storing "2") end, "'two'", "missing")
    raises(function() prog:reload(storing("2", "kernel void two(int b, int a) {}")) end, "'two'", "reordered", "'a'")
    assert.equal(1, value(get))
    assert.equal("a", two.params[1].name)
    prog:reload(storing("2", "kernel void two(float a, int renamed, int added) {}"))
    assert.equal(2, value(get))
    assert.same({ 3, "float" }, { #two.params, two.params[1].type })
  end)

  it("may drop a kernel that nothing holds", function()
    local prog = dev:program(OLD)
    prog.two(1, 1, 2)
    prog:reload(storing "2")
    assert.same({ "get" }, prog:kernels())
  end)

  it("reads the headers of a string again, and needs text when there are none", function()
    local folder = harness.folder()
    harness.write(folder .. "/v.h", "#define V 1")
    local prog = dev:program(storing("V", '#include "v.h"'), { include = folder })
    harness.write(folder .. "/v.h", "#define V 2")
    assert.equal(2, value(prog:reload().get))
    raises(function() dev:program(OLD):reload() end, "no file")
  end)

  it("drops a define that is set to false", function()
    local prog = dev:program(storing("V", "#ifndef V\n#define V 5\n#endif"), { defines = { V = 4 } })
    assert.equal(5, value(prog:reload(nil, { defines = { V = false } }).get))
  end)
end)
