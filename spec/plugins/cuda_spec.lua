-- What is particular to CUDA.
local cuda = require "spec.support.cuda"
local harness = require "spec.support.harness"
local offload = require "offload"

local dev
for _, each in ipairs(harness.devices()) do dev = dev or each.backend == "cuda" and each end

local SCALE = [[
extern "C" __global__ void scale(float *x, float a) { x[blockIdx.x * blockDim.x + threadIdx.x] *= a; }]]
local SIGNATURES = { scale = "float *x, float a" }
local CUDA_C = { lang = "cuda", signatures = SIGNATURES }

local PTX = [[
// Multiplies x by a.
.version 7.0
.target sm_50
.address_size 64
.visible .entry scale(.param .u64 x, .param .f32 a) {
  .reg .b32 group, size, i; .reg .b64 address; .reg .f32 value, factor;
  mov.u32 group, %ctaid.x; mov.u32 size, %ntid.x; mov.u32 i, %tid.x;
  mad.lo.u32 i, group, size, i;
  ld.param.u64 address, [x]; mad.wide.u32 address, i, 4, address;
  ld.param.f32 factor, [a]; ld.global.f32 value, [address];
  mul.f32 value, value, factor; st.global.f32 [address], value;
  ret;
}
]]

local function scales(program)
  local x = dev:array { 1, 2, 3, 4, 5 }
  program.scale(4, x, 2)
  assert.same({ 2, 4, 6, 8, 5 }, x:totable())
end

describe("CUDA", function()
  if not dev then return pending "there is no CUDA device" end
  harness.check_leaks()

  describe("C", function()
    if dev:info().driver:find "NVRTC absent" then return pending "NVRTC is not installed" end

    it("includes the toolkit's headers", function()
      if not cuda.has_ptxas then return pending "the toolkit is not installed" end
      scales(dev:program([[
        #include <cooperative_groups.h>
        #include <cub/warp/warp_reduce.cuh>
        #include <cuda/atomic>
        ]] .. SCALE, CUDA_C))
    end)

    it("runs, from source and then from the cache", function()
      scales(dev:program(SCALE, CUDA_C))
      scales(dev:program(SCALE, CUDA_C))
    end)

    it("finds a C++ kernel by its plain name", function() scales(dev:program(SCALE:gsub('extern "C"', ""), CUDA_C)) end)

    it("takes defines, scratch as dynamic shared memory, and variables", function()
      local program = dev:program([[
        __device__ int calls = 5;
        extern "C" __global__ void reverse(int *x) {
          extern __shared__ int cells[];
          cells[LAST - threadIdx.x] = x[threadIdx.x];
          __syncthreads();
          x[threadIdx.x] = cells[LAST - 3 + threadIdx.x];
          atomicAdd(&calls, 1);
        }]], { lang = "cuda", defines = { LAST = 14999 }, signatures = { reverse = "int *x, local int *cells" } })
      local x = dev:arange(4, "i32")
      program.reverse({ 4, group = 4 }, x, offload.scratch(60000))
      assert.same({ 3, 2, 1, 0 }, x:totable())
      assert.equal(9, program:global "calls":view "i32"[1])
    end)

    it("reports an error at the user's line", function()
      harness.raises(function() dev:program("\n\n__global__ void k() { oops; }", { lang = "cuda" }) end, "(3)", "oops")
      scales(dev:program(SCALE, CUDA_C))
    end)

    it("refuses a signature that the code contradicts", function()
      local function load(signature)
        return dev:program(SCALE, { lang = "cuda", signatures = { scale = signature } }).scale
      end
      harness.raises(function() load "float *x, double a" end, "scale", "8", "4")
      harness.raises(function() load "float *x" end, "scale", "1", "2")
    end)

    it("names the grid's limit", function()
      local scale, x = dev:program(SCALE, CUDA_C).scale, dev:zeros(1)
      harness.raises(function() scale({ 1, 65536, group = { 1, 1 } }, x, 1) end, "65535")
    end)
  end)

  describe("binaries:", function()
    it("PTX runs, however it was saved", function()
      scales(dev:program(PTX, { signatures = SIGNATURES }))
      local path = harness.write(harness.folder() .. "/k.ptx", "\xEF\xBB\xBF" .. PTX:gsub("\n", "\r\n"))
      scales(dev:program_file(path, { signatures = SIGNATURES }))
    end)

    it("bad PTX gives the driver's log", function()
      harness.raises(function() dev:program(PTX:gsub("mul.f32", "mule.f32"), { signatures = SIGNATURES }) end, "mule")
    end)

    it("a cubin runs, and a truncated or foreign one is refused", function()
      if not cuda.has_ptxas then return pending "ptxas is not installed" end
      local target = dev:info().target
      local path = cuda.assemble(PTX, target)
      scales(dev:program_file(path, { signatures = SIGNATURES }))
      local cubin = harness.read(path)
      harness.raises(function() dev:program(cubin:sub(1, #cubin // 2), { signatures = SIGNATURES }) end, "truncated")
      local foreign = cuda.assemble(PTX, target:find "^sm_7" and "sm_90" or "sm_75")
      harness.raises(function() return dev:program_file(foreign, { signatures = SIGNATURES }).scale end, "NO_BINARY")
    end)
  end)

  it("runs ranges past the grid's limit in y and z", function()
    local mark = dev:kernel [[
      kernel void mark(global int *wrong, global int *seen) {
        size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        size_t i = (z * get_global_size(1) + y) * get_global_size(0) + x;
        if (atomic_inc(seen + i) != 0) atomic_inc(wrong);
        atomic_inc(wrong + 1);
      }]]
    for _, range in ipairs {
      { 3, 70001, 2, group = { 1, 1, 1 } }, { 4, 3, 140002, group = { 2, 1, 2 } }, { 1, 17000023, 1 },
    } do
      local items = range[1] * range[2] * range[3]
      local counts = dev:zeros(2, "i32")
      mark(range, counts, dev:zeros(items, "i32"))
      assert.same({ 0, items }, counts:totable())
    end
  end)

  it("rotates 64 bits by any count, also when written with shifts", function()
    local x = dev:array({ 3, 3, 3, 3 }, "u64")
    dev:kernel [[
      kernel void turn(global ulong *x, ulong n) {
        x[0] = x[0] << (n & 63) | x[0] >> (-n & 63);
        x[1] = x[1] >> (n & 63) | x[1] << (-n & 63);
        vstore2(rotate(vload2(1, x), (ulong2)(n, n - 1)), 1, x);
      }]](1, x, 65)
    assert.same({ 6, math.mininteger + 1, 6, 3 }, x:view "i64":totable())
  end)

  for _, switches in ipairs { { 1, 1 }, { 1, 0 }, { 0, 1 }, { 0, 0 } } do
    local edges, repeats = table.unpack(switches)
    it(("graphs agree with launches (programmatic edges %d, repeated bodies %d)"):format(edges, repeats), function()
      local environment =
        { OFFLOAD_DEVICE = dev.id, OFFLOAD_CUDA_PROGRAMMATIC_EDGES = edges, OFFLOAD_CUDA_REPEAT_BODIES = repeats }
      assert.equal("agreed\n", (harness.run(harness.read "spec/support/cuda_graphs.lua", environment)))
      local output, status = harness.run(
        [[os.exit(os.execute "spec/support/run spec/core/graph/graph_property_spec.lua" or 1)]],
        environment)
      assert.equal(0, status, output)
    end)
  end

  for _, case in ipairs {
    { "context", "leaves the application's current context as it was" },
    { "streams order", "keeps order with the application's default stream, by each of its handles" },
    { "streams capture", "works while the application captures a stream of its own" },
  } do
    it(case[2], function()
      local output, status = harness.shell(("OFFLOAD_CC=%s timeout 120 %s/%s"):format(
        harness.quote(harness.build .. "/bin/offload-cc"), harness.quote(harness.build .. "/spec/c/cuda"), case[1]))
      assert.equal(0, status, output)
    end)
  end

  it("launches behind a first Fourier transform while another process keeps the GPU busy", function()
    local spin = dev:parfor("uint *a, ulong n", "uint x = *a; while (n--) x = x * 3 + (x >> 7); *a = x")
    local seed <close> = dev:ones(1, "u32")
    local _ <close> = setmetatable({}, { __close = function() dev:cancel() end })
    spin(1, seed, 1 << 44)
    for _ = 1, 3 do
      local output = harness.run [[
        local offload = require "offload"
        local x = offload.device "cuda":ones(257)
        local y = offload.fft.irfft(x)
        for _ = 1, 100 do x:fill(2) end
        print(y[1], x[1])
      ]]
      assert.equal("1.0\t2.0\n", output)
    end
  end)

  it("reports a lost device with its cause, while other devices go on", function()
    local output, status = harness.run [[
      local offload = require "offload"
      local dev, host = offload.device "cuda", offload.device "host"
      local x, queue = dev:zeros(4, "i32"), dev:queue()
      local wild = dev:kernel("kernel void wild(global int *x, long far) { x[far] = 1; }", { checks = false })
      local graph = dev:graph(function() wild(1, x, 0) end)
      graph:run()
      wild(1, x, 1 << 44)
      print(select(2, pcall(dev.sync, dev)))
      for _, use in ipairs { function() return x[1] end, function() queue:launch(wild, 1, x, 0) end,
                             function() graph:run() end, function() return dev:zeros(1 << 20)[1] end } do
        local ok, message = pcall(use)
        assert(not ok and message:find "lost", message)
      end
      print(host:arange(3, "i32")[3])
    ]]
    assert.equal(0, status, output)
    assert.matches("^[^\n]*illegal memory access[^\n]*\n2\n$", output)
  end)
end)
