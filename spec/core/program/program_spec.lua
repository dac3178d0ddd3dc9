local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local offload = require "offload"
local raises, storing, value = harness.raises, programs.storing, programs.value

local SIGNATURES = [=[
  typedef float real;
  typedef uint count;
  typedef struct { int a; float4 b; } pair;
  kernel void types(global const real *x, constant pair *c, local count *l, pair p, float3 v, count n,
                    global void *any) {}
  float peek(global const float *p) { return p[0]; }
  global float *pick(global float *a, global float *b, int which) { return which ? a : b; }
  kernel void accesses(global float *plain, global float *helper, global float *vector, global float *stored,
                       global const float *cast, global float *returned, global int *atomic, global float *result) {
    stored[0] = plain[0] + peek(helper) + vload2(0, vector).x;
    ((global float *)cast)[0] = 1;
    *pick(returned, stored, atomic_inc(atomic)) = 2;
    stored[1] = fract(stored[2], result);
  }
  kernel void reload(global int *out) { out[0] = 7; }
  kernel void close(global int *out) { out[0] = 8; }
]=]

local function column(kernel, key)
  local values = {}
  for i, parameter in ipairs(kernel.params) do values[i] = parameter[key] end
  return values
end

harness.each_device("a program", function(dev)
  local signatures = harness.once(function() return dev:program(SIGNATURES) end)

  it("lists its kernels, and names them when one is unknown", function()
    local prog = signatures()
    assert.same({ "types", "accesses", "reload", "close" }, prog:kernels())
    assert.equal("types", prog.types.name)
    assert.equal(prog.types, prog:kernel "types")
    assert.equal(dev, prog.types.device)
    raises(function() return prog.typo end, "program_spec.lua:", "'typo'", "types, accesses")
    raises(function() return prog:kernel(1) end, "name")
    assert.matches("types, accesses", tostring(prog))
    assert.matches("types(global const real *x", tostring(prog.types), 1, true)
  end)

  it("tells each parameter's name, type and space", function()
    local kernel = signatures().types
    assert.same({ "x", "c", "l", "p", "v", "n", "any" }, column(kernel, "name"))
    assert.same({ "const real *", "pair *", "count *", "pair", "float3", "count", "void *" }, column(kernel, "type"))
    assert.same({ "global", "constant", "local", "private", "private", "private", "global" }, column(kernel, "space"))
  end)

  it("sees through typedefs", function()
    local kernel, x, room = signatures().types, dev:zeros(8), offload.scratch(4)
    local pair, v = ("\0"):rep(32), { 1, 2, 3 }
    raises(function() kernel(1, dev:zeros(8, "f64"), x, room, pair, v, 1, x) end, "f32", "f64")
    raises(function() kernel(1, x, x, room, pair:sub(2), v, 1, x) end, "32")
    raises(function() kernel(1, x, x, room, pair, v, -1, x) end, "count n")
  end)

  it("calls a pointer read-only when nothing can write through it, whatever const says", function()
    local read, written = "read", "read_write"
    assert.same({ read, read, read, written, written, written, written, written },
      column(signatures().accesses, "access"))
  end)

  it("lets methods win over kernels' names, and names the remedy", function()
    local prog = signatures()
    raises(function() prog.reload(1, dev:zeros(1, "i32")) end, 'prog:kernel("reload")')
    raises(function() prog.close(1, dev:zeros(1, "i32")) end, 'prog:kernel("close")')
    assert.equal(7, value(prog:kernel "reload"))
  end)

  it("makes no garbage when a kernel is looked up again", function()
    local prog = signatures()
    local kernel = prog.types
    collectgarbage "stop"
    local before = collectgarbage "count"
    for _ = 1, 1000 do kernel = prog.types end
    local after = collectgarbage "count"
    collectgarbage "restart"
    assert.equal(before, after)
    assert.equal("types", kernel.name)
  end)

  it("runs structs, vectors, inline functions, barriers and kernels that call kernels", function()
    programs.check_language(assert, dev:program_file(programs.fixtures .. "language.cl"))
  end)

  it("reports an error at the user's own line, and works afterwards", function()
    local text = "kernel void k(global int *x) {\n  x[0] = N;\n  x[1] = missing;\n}"
    raises(function() dev:program(text, { defines = { N = 1, M = 2 } }) end,
      "program_spec.lua:", "source:3:10: error", "'missing'")
    assert.equal(8, value(signatures():kernel "close"))
  end)

  it("refuses pipes by name", function()
    raises(function() dev:program("kernel void drain(read_only pipe int from) {}", { std = "CL2.0" }) end,
      "'drain'", "int from", "pipes are not supported")
  end)

  it("refuses a function that nothing defines", function()
    raises(function() value(dev:kernel(storing("absent(1)", "int absent(int);"))) end, "absent")
  end)

  it("takes defines of every kind, and outlives its closed handle through a kernel", function()
    local sum = "(T)WHOLE + FLAG + (int)(PART * 8) + TWICE(10) + sizeof(TEXT) + (LEAST < 0) + (4 / ROUND == 0.5)"
    local prog = dev:program(storing(sum, "#ifdef OFF\n#error\n#endif"), {
      defines = { "TWICE(x)=(2 * (x))", T = "unsigned short", WHOLE = 1000, FLAG = true, OFF = false, PART = 0.375,
        TEXT = [["a \"b\" $c"]], LEAST = math.mininteger, ROUND = 8.0 },
      std = "CL1.2",
    })
    local kernel = prog.get
    prog:close()
    prog:close()
    raises(function() return prog.get end, "closed")
    raises(function() return prog:kernels() end, "closed")
    assert.equal(1000 + 1 + 3 + 20 + 9 + 1 + 1, value(kernel))
  end)
end)

describe("a program's text and options", function()
  local dev = harness.devices()[1]
  local ONE = storing "1"

  it("passes on std and fast_math", function()
    local fast = "#ifndef __FAST_RELAXED_MATH__\n#error exact\n#endif"
    assert.equal(120, value(dev:kernel(storing("__OPENCL_C_VERSION__", fast), { std = "1.2", fast_math = true })))
    raises(function() dev:kernel(storing("1", fast), { fast_math = false }) end, "exact")
  end)

  it("reads source as people save it", function()
    local text = "// é\n#define TWO \\\n 2\nkernel void get(global int *out) { out[0] = TWO + __LINE__; }"
    local function utf16(order)
      local units = { string.pack(order .. "I2", 0xFEFF) }
      for _, point in utf8.codes(text) do units[#units + 1] = string.pack(order .. "I2", point) end
      return table.concat(units)
    end
    for _, saved in ipairs { "\xEF\xBB\xBF" .. text, (text:gsub("\n", "\r\n")), (text:gsub("\n", "\r")),
      text .. "\0", utf16 "<", utf16 ">" } do
      assert.equal(6, value(dev:kernel(saved)))
    end
  end)

  it("keeps a name as text", function()
    local name = 'odd "name"\\ ??/\n#error'
    assert.equal(#name + 1, value(offload.device("host"):kernel(storing "sizeof(__FILE__)", { name = name })))
  end)

  it("may have no kernels, but dev:kernel needs one", function()
    assert.same({}, dev:program(""):kernels())
    raises(function() dev:kernel "" end, "one kernel", "none")
    raises(function() dev:kernel(SIGNATURES) end, "one kernel", "types, accesses")
  end)

  it("refuses bad options, naming the cause", function()
    for expected, options in pairs {
      ["defnes"] = { defnes = {} },
      ["defines must be a table"] = { defines = 4 },
      ["'a b' is not a macro's name"] = { defines = { ["a b"] = 1 } },
      ["'A=B' is not a macro's name"] = { defines = { ["A=B"] = 1 } },
      ["N must be a number"] = { defines = { N = {} } },
      ["value of A must be one whole line"] = { defines = { A = "1\n#error" } },
      ["value of B must be one whole line"] = { defines = { B = "1 \\" } },
      ["value of C must be one whole line"] = { defines = { C = "/* 1" } },
      ["'-DN' must begin with a name"] = { defines = { "-DN" } },
      ["include must be a list"] = { include = { folder = "." } },
      ["std must be"] = { std = "CL1.2 -w" },
      ["lang"] = { lang = "fortran" },
      ["fast_math"] = { fast_math = 1 },
      ["carries its own types"] = { signatures = { get = "int *out" } },
    } do
      raises(function() dev:program(ONE, options) end, expected)
    end
  end)

  it("refuses what is no program, and what is too large", function()
    raises(function() dev:program() end, "must be a string")
    raises(function() dev:program "\x89PNG\0\0\0\1" end, "neither source text nor a binary")
    raises(function() dev:program((" "):rep((16 << 20) + 1)) end, "too large", "16 MiB")
    raises(function() dev:program_file "no/such.cl" end, "no/such.cl", "No such file")
    raises(function() dev:program_file "spec" end, "spec", "directory")
    raises(function() dev:kernel "typedef struct { char c[9000]; } big; kernel void k(big b) {}" end, "9000", "8192")
  end)

  it("refuses CUDA C and PTX on a device that is not CUDA's", function()
    local host = offload.device "host"
    raises(function() host:program("__global__ void k() {}", { lang = "cuda" }) end, "does not take CUDA C")
    raises(function() host:program "// made\n.version 7.0\n.target sm_70\n" end, "another kind of device")
  end)
end)

describe("written signatures", function()
  local host = offload.device "host"
  local image = harness.once(function()
    local source = harness.write(os.tmpname(), [=[
      typedef struct { int a, b; } pair;
      kernel void sum(global ulong *out, global const float *x, uint n, long m, float2 v, pair p) {
        out[0] = (ulong)x[0] + n + m + (ulong)v.y + p.b;
      }]=])
    return assert(programs.compile(source, "host"))
  end)

  it("type a native binary", function()
    for _, signature in ipairs {
      "size_t *out, const float * __restrict__ x, unsigned int n, long long m, float2 v, struct(8) p",
      { "global u64 *", "const f32*", "uint32_t", "i64", "float2", "struct(8)" },
    } do
      local sum = host:program(image(), { signatures = { sum = signature } }).sum
      local out = host:zeros(1, "u64")
      sum(1, out, host:array { 1 }, 4000000000, -100, { 0, 20 }, string.pack("ii", 0, 300))
      assert.equal(4000000221, out[1])
      assert.same({ "ulong *", "const float *", "uint", "long", "float2", "struct" }, column(sum, "type"))
    end
  end)

  it("name the parameter at fault", function()
    for signature, expected in pairs {
      ["float *x, thing t"] = "parameter 2: unknown type 'thing'",
      ["float **x"] = "parameter 1: pointers to pointers",
      ["float x,, int y"] = "parameter 2: expected a declaration",
      ["global int n"] = "only a pointer has an address space",
      ["float x y"] = "expected a type and a name",
      ["int n) (int m"] = "unexpected ')'",
    } do
      raises(function() host:program(image(), { signatures = { sum = signature } }) end, "'sum'", expected)
    end
  end)
end)

describe("offload-cc", function()
  local function build(selector, environment)
    environment.OFFLOAD_CACHE_SIZE = "0"
    return harness.run(([[
      local programs = require "spec.support.programs"
      local dev = require("offload").device %q
      print(pcall(function() return programs.value(dev:kernel(programs.storing "41 + 1")) end))
    ]]):format(selector), environment)
  end

  local function script(text) return harness.write_script(harness.folder() .. "/a compiler", text) end

  it("is named when it is missing", function()
    assert.matches("false.*no offload%-cc at '/no/such'", (build("host", { OFFLOAD_CC = "/no/such" })))
  end)

  it("can crash, or answer nonsense, without hurting the host", function()
    -- A preloaded sanitizer would catch the shell's signal.
    local crashing = script "exec env -u LD_PRELOAD sh -c 'echo last words >&2; kill -SEGV $$'"
    assert.matches("false.*signal 11\nlast words", (build("host", { OFFLOAD_CC = crashing })))
    assert.matches("false.*not of this version", (build("host", { OFFLOAD_CC = script "echo nonsense" })))
  end)

  it("works when the application ignores SIGCHLD and has closed its input", function()
    local source = harness.write(os.tmpname(), [[
      local programs = require "spec.support.programs"
      print(programs.value(require("offload").device("host"):kernel(programs.storing "41 + 1")))]])
    assert.equal("42\n", (harness.shell("env --ignore-signal=CHLD OFFLOAD_CACHE_SIZE=0 lua5.4 " .. source .. " <&-")))
  end)

  it("explains its own misuse", function()
    assert.equal(2, select(2, harness.shell(programs.compiler .. " --wrong")))
    assert.matches("unknown target 'z80'", select(2, programs.compile(programs.fixtures .. "language.cl", "z80")))
  end)

  local opencl
  for _, dev in ipairs(harness.devices()) do opencl = opencl or dev.backend == "opencl" and dev end
  local with_opencl = opencl and it or function(title) pending(title .. ": there is no OpenCL device") end

  with_opencl("is not needed on OpenCL", function()
    assert.matches("true\t42", (build(opencl.id, { OFFLOAD_CC = "/no/such" })))
  end)

  with_opencl("leaves source that only the driver accepts to the driver", function()
    local kernel = opencl:kernel(storing("5", "#ifdef __OFFLOAD_CC__\n#error not this compiler\n#endif"))
    assert.equal(5, value(kernel))
  end)
end)
