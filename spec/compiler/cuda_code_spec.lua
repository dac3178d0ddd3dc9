-- What can be checked about CUDA with the toolkit alone, and no GPU.
local cuda = require "spec.support.cuda"
local harness = require "spec.support.harness"

local function compile(source, options)
  local path = harness.write(harness.folder() .. "/k.cl", source)
  return harness.shell(("%s/bin/offload-cc %s %s"):format(harness.quote(harness.build), options, harness.quote(path)))
end

local function exists(path) return select(2, harness.shell("test -x " .. harness.quote(path))) == 0 end

describe("the CUDA plugin's declarations", function()
  local program = harness.build .. "/spec/c/cuda/declarations"
  if not exists(program) then return pending "the headers of CUDA 13 or later are not installed" end
  it("agree with cuda.h and nvrtc.h", function()
    local output = harness.shell(harness.quote(program))
    assert.is_true((tonumber(output:match "^(%d+) checked\n$") or 0) > 200, output)
  end)
end)

describe("PTX", function()
  if not cuda.has_ptxas then return pending "ptxas is not installed" end

  it("of the plugin's own kernels assembles", function()
    for _, architecture in ipairs { 75, 90 } do
      local ptx = harness.shell(("%s/spec/c/cuda/helpers %d"):format(harness.quote(harness.build), architecture))
      assert.equal(architecture == 90, ptx:find "griddepcontrol" ~= nil)
      cuda.assemble(ptx, "sm_" .. architecture)
    end
  end)

  if not exists(harness.build .. "/bin/offload-cc") then return pending "offload-cc is not built" end

  local assembles = cuda.compile

  it("from offload-cc assembles, for older and newer GPUs", function()
    local source = harness.read "spec/bench/kernels.cl"
    assert.is_nil(assembles(source, "sm_75"):find "griddepcontrol")
    assembles(source, "sm_90", "--fast-math")
    assembles(source, "sm_120")
  end)

  it("assembles whatever words the kernels are named by", function()
    local ptx, names, source = assembles("kernel void k(global int *x) { x[get_global_id(0)] = 1; }", "sm_90"), {}, ""
    for label in ptx:gmatch "\n([%w_]+):" do names[label:gsub("^__offload_", "")] = true end
    for list in ptx:gmatch "%.reg %.%w+ ([%%%w, ]+);" do
      for register in list:gmatch "%w+" do names[register] = true end
    end
    assert.is_true(names.tested and names.gate)
    for name in pairs(names) do source = source .. ("kernel void %s(global int *x) { x[0] = 1; }\n"):format(name) end
    assembles(source, "sm_90")
  end)

  it("polls for a cancel in no loop that halves or doubles its way to an end, and in all that may not", function()
    local loops = {
      ["int s = get_local_size(0) / 2; s > 0; s /= 2"] = false,
      ["uint s = n; s != 0; s >>= 1"] = false,
      ["int s = n; s > 1; s >>= 1"] = false,
      ["uint s = 1; s < get_local_size(0); s *= 2"] = false,
      ["int s = n; s != 0; s >>= 1"] = true,
      ["uint s = n; s >= m; s /= 2"] = true,
      ["uint s = n; s != 3; s /= 2"] = true,
      ["uint s = 1; s < n; s *= 2"] = true,
      ["uint s = n; s < get_local_size(0); s *= 2"] = true,
    }
    local heads, source = {}, {}
    for head in pairs(loops) do
      heads[#heads + 1] = head
      source[#heads] = ([[kernel void k%d(global int *x, int n, uint m) {
        for (%s) { x[get_local_id(0)] += x[s]; barrier(CLK_GLOBAL_MEM_FENCE); } }]]):format(#heads, head)
    end
    local ptx, polls = assembles(table.concat(source, "\n"), "sm_90"), {}
    for index, head in ipairs(heads) do
      polls[head] = ptx:match("%.entry k" .. index .. "%b()%s*(%b{})"):find "ld%.volatile" ~= nil
    end
    assert.same(loops, polls)
  end)

  it("has the reports of a small kernel's faults in line, unless it tests in a loop", function()
    local function calls(body)
      local source = ("kernel void k(global int *x, global int *at, int n) { %s }"):format(body)
      return assembles(source, "sm_90", "--variant checked"):find "call%.uni" ~= nil
    end
    assert.is_false(calls "x[*at] = n;")
    assert.is_true(calls "for (int i = 0; i < n; i++) x[at[i]] = n;")
  end)

  it("never both waits for an earlier kernel and loads non-coherently", function()
    local source = [[
      constant float table[] = { 1, 2, 3 };
      kernel void k(global const float *restrict x, constant int *at, global float *restrict y) {
        *y = *x + table[*at];
      }]]
    assert.matches("ld.global.nc", assembles(source, "sm_80"), 1, true)
    local ptx = assembles(source, "sm_90")
    assert.is_false(ptx:find "griddepcontrol" and ptx:find "ld%.global%.nc" and true or false)
  end)

  it("converts every lane of a long vector that it loads and widens", function()
    local ptx = assembles([[
      #pragma OPENCL EXTENSION cl_khr_fp16 : enable
      kernel void a(global float8 *to, global const half8 *from) { *to = convert_float8(*from); }
      kernel void b(global float16 *to, global const half16 *from) { *to = convert_float16(*from); }
      kernel void c(global double8 *to, global const float8 *from) { *to = convert_double8(*from); }]], "sm_90")
    assert.is_true(select(2, ptx:gsub("cvt%.f32%.f16", "")) >= 24 and select(2, ptx:gsub("cvt%.f64%.f32", "")) >= 8)
    assert.is_nil(ptx:find "ld%.global%.v%d%.b16%s+{%%f")
  end)

  it("has all the maths without the toolkit", function()
    local calls = { "x[0] = pow(x[0], x[1]) + fmod(x[0], x[1]) + remainder(x[0], x[1]) + hypot(x[0], x[1]);",
      "x[1] = atan2(x[0], x[1]) + rootn(x[2], 3);" }
    for name in ([[acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 lgamma log log2 log10
      log1p rsqrt sin sinh tan tanh tanpi tgamma]]):gmatch "%w+" do
      calls[#calls + 1] = ("x[%d] = %s(x[%d]);"):format(#calls, name, #calls)
    end
    local source = ([[
      #pragma OPENCL EXTENSION cl_khr_fp16 : enable
      kernel void halves(global half *x) { x[0] = sin(x[0]) + pow(x[0], x[1]); }
      kernel void floats(global float *x) { CALLS x[0] = native_tan(x[0]) + native_log10(x[1]); }
      kernel void doubles(global double *x) { CALLS }]]):gsub("CALLS", table.concat(calls, "\n"))
    assert.is_nil(assembles(source, "sm_75", "", "CUDA_HOME=none"):find "__nv_")
  end)

  it("gives each kind of parameter its size", function()
    local ptx = assembles([[
      typedef struct { char c; double d; float4 v; } Mixed;
      constant float table[] = { 1, 2, 3 };
      kernel void k(global float *out, constant float *in, local long16 *wide, Mixed m, float3 v, char c, int n) {
        wide[get_local_id(n)] = c;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = (n ? in : table)[c] + wide[1].s3 + m.v.w + v.z + pow(m.d, 1.5);
      }]], "sm_90")
    local sizes = {}
    for declaration in ptx:match "%.entry k(%b())":gmatch "%.param[^,)]+" do
      sizes[#sizes + 1] = tonumber(declaration:match "%[(%d+)%]") or declaration:match "%.%a(%d+) " // 8
    end
    assert.same({ 8, 8, 4, 32, 16, 1, 4, 80 }, sizes)
    assert.matches(".shared .align 128", ptx, 1, true)
  end)

  it("takes generic pointers, and leaves strings that look like LLVM's text alone", function()
    local text = [[a addrspace(2) \" addrspacecast (]]
    local ptx = assembles(([[
      constant char text[] = "%s";
      global int cell;
      __attribute__((noinline)) int get(int *p) { return p == NULL ? get_work_dim() : *p; }
      kernel void k(global int *out, local int *shared, int n) {
        *out = get(n > 1 ? (int *)&n : n > 0 ? (int *)shared : (int *)&cell) + get(NULL) + text[n];
      }]]):format(text), "sm_90", "--std CL2.0")
    assert.matches(table.concat({ text:gsub("\\", ""):byte(1, -1) }, ", "), ptx, 1, true)
  end)

  it("is refused for a target or a name that it cannot have", function()
    assert.matches("sm_50 and later", (compile("kernel void k() {}", "--target sm_35")))
    assert.matches("'größe' may hold only ASCII", (compile("kernel void größe() {}", "--target sm_90")))
  end)
end)
