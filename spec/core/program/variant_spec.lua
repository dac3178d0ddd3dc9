-- Kernels are compiled one by one, when first needed, and still act as one program.
local harness = require "spec.support.harness"
local offload = require "offload"
local programs = require "spec.support.programs"
local raises, value = harness.raises, programs.value

local THREE = [[
  kernel void one(global int *out) { *out = 1; }
  kernel void two(global int *out) { *out = 2; }
  kernel void three(global int *out) { two(out); *out += 1; }
]]

-- Runs the script on the host with `prog` built from THREE, and gives what was built, in order.
local function built(script, environment)
  environment = environment or { OFFLOAD_CACHE_DIR = harness.folder() }
  environment.OFFLOAD_INFO = "compiles"
  local output, status = harness.run(([[
    local value, dev = require "spec.support.programs".value, require "offload".device "host"
    local prog = dev:program(%q)
    %s]]):format(THREE, script), environment)
  assert.same({ output, 0 }, { output, status })
  local list = {}
  for line in output:gmatch "[^\n]+" do
    list[#list + 1] = (line:match "kernel '(%w+)'" or "program") .. (line:find "compiled in" and "" or " cached")
  end
  return table.concat(list, ", ")
end

describe("a program's kernels", function()
  it("are compiled only when they are used, and once", function()
    assert.equal("program, three", built "assert(prog.one.params and value(prog.three) + value(prog.three) == 6)")
  end)

  it("come from a warm cache with no compiler", function()
    local environment = { OFFLOAD_CACHE_DIR = harness.folder() }
    assert.equal("program, two", built("assert(value(prog.two) == 2)", environment))
    environment.OFFLOAD_CC = "/no/such"
    assert.equal("program cached, two cached", built([[
      assert(value(prog.two) == 2)
      assert(select(2, pcall(value, prog.one)):find "kernel 'one'.*no offload%-cc")]], environment))
  end)

  it("are built again by a reload if they have been used", function()
    assert.equal("program, one, program, one", built(([[
      local one, two = prog.one, prog.two
      assert(value(one) == 1)
      prog:reload(%q)
      assert(value(one) == 7)]]):format((THREE:gsub("= 1; }", "= 7; }", 1)))))
  end)
end)

harness.each_device("kernels that are built apart", function(dev)
  it("tell their largest group before any launch", function()
    local prog = dev:program(THREE)
    assert.is_true(prog.one.max_group >= 1)
    assert.equal(3, value(prog.three))
  end)

  it("share variables, static ones and pointers among them too", function()
    if not dev:has "globals" then return pending "the device has no program variables" end
    local source = [[
      global int table[3] = { 1, 2, 3 };
      static global int hidden = 10;
      global int *global chosen = &table[1];
      kernel void bump(global int *out) { table[1] += STEP; *out = ++hidden; }
      kernel void follow(global int *out) { *out = *chosen + hidden; }
      kernel void last(global int *out) { *out = table[2]; }]]
    local prog = dev:program(source, { defines = { STEP = 100 } })
    local other = dev:program(source, { defines = { STEP = 100 } })
    prog:global "table"[3] = 30
    assert.equal(11, value(prog.bump))
    local out = dev:zeros(1, "i32")
    dev:queue():launch(prog.follow, 1, out)
    assert.same({ 113, 30, 12 }, { out[1], value(prog.last), value(other.follow) })
    assert.same({ 1, 102, 30 }, prog:global "table":totable())
  end)

  it("keep their variables across a reload, used or not", function()
    if not dev:has "globals" then return pending "the device has no program variables" end
    local source = [[
      global int total;
      kernel void add(global int *out) { *out = total += STEP; }
      kernel void get(global int *out) { *out = total; }]]
    local prog = dev:program(source, { defines = { STEP = 1 } })
    local out = dev:zeros(1, "i32")
    local graph = dev:graph(function() prog.add(1, out) end)
    graph:run(2)
    prog:reload(source, { defines = { STEP = 10 } })
    graph:run()
    assert.equal(12, value(prog.get))
  end)

  it("print in the order of their launches", function()
    local output = harness.run(([[
      local dev = require "offload".device %q
      local prog = dev:program [=[
        kernel void a(int n) { printf("a%%d ", n); }
        kernel void b(int n) { printf("b%%d ", n); }]=]
      prog.a(1, 1); prog.b(1, 2); prog.a(1, 3)
      dev:sync()]]):format(dev.id))
    assert.equal("a1 b2 a3 ", output)
  end)
end)

describe("a mistake in a kernel that is never used", function()
  for expected, mistake in pairs {
    ["'missing' is called but not defined"] = "int missing(int); kernel void bad(global int *x) { *x = missing(1); }",
    ["recursive"] = "int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }"
      .. "kernel void bad(global int *x) { *x = f(*x); }",
    ["private memory"] = "kernel void bad(global int *x) { int a[5 << 20]; a[x[0]] = 1; *x = a[x[1]]; }",
    ["'odd'"] = "int __attribute__((overloadable)) odd(int); kernel void bad(global int *x) { *x = odd(1); }",
  } do
    it("is raised by dev:program: " .. expected, function()
      raises(function() offload.device "host":program(THREE .. mistake) end, expected)
    end)
  end
end)

describe("a constant that holds a variable's address", function()
  it("reaches the program's one copy", function()
    local prog = offload.device "host":program [[
      global int cells[2];
      global int *constant rows[2] = { &cells[0], &cells[1] };
      kernel void set(global int *out) { *rows[*out + 1] = 5; }
      kernel void get(global int *out) { *out = cells[1]; }]]
    value(prog.set)
    assert.equal(5, value(prog.get))
  end)
end)

describe("for CUDA", function()
  it("a program's variables and each of its kernels assemble apart", function()
    if not programs.find_tool "ptxas" then return pending "ptxas is not installed" end
    local folder = harness.folder()
    local function shell(command)
      local output, status = harness.shell(("cd %s && %s"):format(folder, command))
      assert.same({ "", 0 }, { output, status })
    end
    local compile = harness.shell("realpath " .. programs.compiler):gsub("\n", " --target sm_90 ")
    harness.write(folder .. "/k.cl", [[
      global int table[3] = { 1, 2, 3 };
      static global int hidden = 10;
      global int *global chosen = &table[1];
      constant int unused[2] = { 4, 5 };
      kernel void first(global int *out) { printf("%d", *out = *chosen + hidden++); }
      kernel void second(global int *out) { first(out); table[*out] = 1; }]])
    shell(compile .. "--reply --lazy 0 k.cl -o reply")
    local reply = harness.read(folder .. "/reply")
    harness.write(folder .. "/variables.ptx", reply:match "%.version[^\0]*")
    harness.write(folder .. "/saved", reply:sub(reply:find("BC\xC0\xDE", 1, true) - 8, -2))
    shell(compile .. "--kernel second saved -o second.ptx")
    shell "ptxas -arch sm_90 variables.ptx -o a.cubin && ptxas -arch sm_90 second.ptx -o b.cubin"
    local variables, second = harness.read(folder .. "/variables.ptx"), harness.read(folder .. "/second.ptx")
    assert.matches("__offload_addresses%[3%] = ", variables)
    assert.matches("%.entry second.*__offload_addresses", second)
    assert.is_nil(variables:find ".entry" or second:find ".entry first" or second:find "table" or second:find "unused")
  end)
end)
