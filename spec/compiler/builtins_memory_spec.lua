-- Built-ins that touch memory or ask about the range. Each kernel runs on the device and on
-- PoCL, and must leave the same numbers.
local differential = require "spec.support.builtins.differential"
local harness = require "spec.support.harness"

local SOURCE = [=[
  #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
  #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
  #define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

  /* Every item updates the same cells, in ways for which the order does not matter. */
  #define CONTEND(prefix, T, cells) { \
    T value = (T)(in[get_global_id(0)] >> (64 - 8 * sizeof(T))); \
    prefix##_add(cells, value); prefix##_sub(cells + 1, value); \
    prefix##_inc(cells + 2); prefix##_dec(cells + 3); \
    prefix##_min(cells + 4, value); prefix##_max(cells + 5, value); \
    prefix##_and(cells + 6, value | 0x5555); prefix##_or(cells + 7, value & 0x5555); \
    prefix##_xor(cells + 8, value); \
    prefix##_add(cells + 9, prefix##_xchg(cells + 10, (T)7)); \
    for (T old = 0, seen; (seen = prefix##_cmpxchg(cells + 11, old, old ^ value)) != old;) old = seen; }

  /* One item alone checks what each operation returns. */
  #define ALONE(prefix, T, cell, to) { \
    to[0] = prefix##_xchg(cell, (T)-5); to[1] = prefix##_add(cell, (T)9); to[2] = prefix##_sub(cell, (T)20); \
    to[3] = prefix##_inc(cell); to[4] = prefix##_dec(cell); to[5] = prefix##_max(cell, (T)3); \
    to[6] = prefix##_min(cell, (T)-7); to[7] = prefix##_or(cell, (T)6); to[8] = prefix##_and(cell, (T)29); \
    to[9] = prefix##_xor(cell, (T)3); to[10] = prefix##_cmpxchg(cell, (T)1234, (T)1); to[11] = *(cell); }

  #define ATOMICS(prefix, T, place) { \
    global T *mine = (global T *)(out + 128 * place); \
    local T *shared = (local T *)scratch; \
    if (get_local_id(0) < 13) shared[get_local_id(0)] = 0x77; \
    SYNC; \
    CONTEND(prefix, T, mine) \
    CONTEND(prefix, T, shared) \
    if (get_global_id(0) == 0) { ALONE(prefix, T, mine + 12, (mine + 16)) ALONE(prefix, T, shared + 12, (mine + 32)) } \
    SYNC; \
    if (get_local_id(0) < 12) mine[48 + 12 * get_group_id(0) + get_local_id(0)] = shared[get_local_id(0)]; \
    SYNC; }

  kernel void atomics(global const long *in, global long *out) {
    local long scratch[16];
    ATOMICS(atomic, int, 0) ATOMICS(atomic, uint, 1) ATOMICS(atom, int, 2) ATOMICS(atom, uint, 3)
    ATOMICS(atom, long, 4) ATOMICS(atom, ulong, 5)
    if (get_global_id(0) == 0) {
      global float *real = (global float *)(out + 800);
      real[1] = atomic_xchg(real, 1.5f);
      real[2] = atomic_xchg((local float *)scratch, 2.5f);
      real[3] = atomic_xchg((local float *)scratch, 3.5f);
    }
  }

  /* Each pointer is one lane past an aligned address, and passes through every address space. */
  #define MOVE(T, n, place) { \
    T own[3 * n]; \
    vstore##n(vload##n(2, (constant T *)in + 1), 1, own + 1); \
    vstore##n(vload##n(1, own + 1), 2, (local T *)scratch + 1); \
    vstore##n(vload##n(2, (local T *)scratch + 1), 1, (global T *)(out + 64 * place) + 1); }

  #define MOVE_HALF(form, n, place) { \
    ushort own[48] __attribute__((aligned(32))); \
    vstore##form##n(vload##form##n(2, (constant half *)in), 1, (half *)own); \
    vstore##form##n(vload##form##n(1, (half *)own), 2, (local half *)scratch); \
    vstore##form##n(vload##form##n(2, (local half *)scratch), 3, (global half *)(out + 64 * place)); }

  kernel void moves(constant long *in, global long *out) {
    local long scratch[64] __attribute__((aligned(32)));
    MOVE(char, 2, 0) MOVE(uchar, 3, 1) MOVE(short, 4, 2) MOVE(ushort, 8, 3) MOVE(int, 16, 4) MOVE(uint, 3, 5)
    MOVE(long, 2, 6) MOVE(ulong, 16, 7) MOVE(float, 4, 8) MOVE(double, 3, 9)
    MOVE_HALF(_half, , 10) MOVE_HALF(_half, 3, 11) MOVE_HALF(a_half, 16, 13)
    ushort padding = ((global ushort *)(out + 64 * 12))[15];
    MOVE_HALF(a_half, 3, 12)
    /* PoCL writes a fourth lane, which the specification does not. */
    if (REFERENCE) ((global ushort *)(out + 64 * 12))[15] = padding;

    global float4 *results = (global float4 *)(out + 900);
    local float4 *nearby = (local float4 *)scratch;
    results[0] = modf((float4)(1.5f, -2.25f, 3, 0.5f), results + 1);
    results[2] = fract((float4)(1.5f, -2.25f, 3, 0.5f), nearby);
    results[3] = *nearby;
    results[4].x = frexp(48.0f, (global int *)(results + 5));
  }

  #define COPY(T, place) { \
    local T *shared = (local T *)scratch; \
    global T *to = (global T *)(out + 512 * place + 256 * (get_group_id(0) + 2 * get_group_id(1)) % 512); \
    prefetch((global const T *)in, 7); \
    event_t event = async_work_group_copy(shared, (global const T *)in, 7, 0); \
    event = async_work_group_strided_copy(shared + 7, (global const T *)in + 1, 6, 3, event); \
    wait_group_events(1, &event); \
    event_t events[2] = { async_work_group_copy(to, shared + 2, 9, 0), \
                          async_work_group_strided_copy(to + 10, shared, 11, 2, 0) }; \
    wait_group_events(2, events); \
    SYNC; }

  kernel void copies(global const long *in, global long *out) {
    local long8 scratch[13];
    COPY(char, 0) COPY(uchar2, 1) COPY(float, 2) COPY(short8, 3) COPY(double, 4) COPY(long8, 5)
  }

  /* The last group to arrive adds up what the others published before their fences. */
  kernel void fences(global const long *in, volatile global long *out) {
    if (get_local_id(0) != 0) return;
    out[2 + get_group_id(0)] = in[get_group_id(0)] >> 8;
    write_mem_fence(CLK_GLOBAL_MEM_FENCE);
    mem_fence(CLK_LOCAL_MEM_FENCE);
    if (atom_inc(out) - in[0] != get_num_groups(0) - 1) return;
    read_mem_fence(CLK_GLOBAL_MEM_FENCE);
    for (size_t i = 0; i < get_num_groups(0); i++) out[1] += out[2 + i];
  }

  #define PLACE(axis) \
    vstore8((long8)(get_work_dim(), get_global_id(axis), get_global_size(axis), get_global_offset(axis), \
                    get_local_id(axis), get_local_size(axis), get_group_id(axis), get_num_groups(axis)), \
            3 * item + axis, out);

  kernel void places(global const long *in, global long *out) {
    size_t item = get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
    /* Zero, but only we see it as a variable: PoCL 7 cannot take such an axis. */
    uint first = REFERENCE ? 0 : in[0] == 0;
    PLACE(first) PLACE(first + 1) PLACE(first + 2)
  }
]=]

-- No 16 bits of these are a NaN as a half, whose payload a conversion may change.
local NUMBERS = {}
math.randomseed(1)
for i = 1, 4096 do
  NUMBERS[i] = math.random(0) & ~0x0400040004000400
end

local program_on = setmetatable({}, {
  __index = function(programs, dev)
    programs[dev] = dev:program(SOURCE, { defines = { REFERENCE = dev == differential.pocl() and 1 or 0 } })
    return programs[dev]
  end,
})

differential.each_device("built-ins", function(dev, pocl)
  local function agree(name, range)
    local results = {}
    for i, device in ipairs { dev, pocl } do
      local out = device:array(NUMBERS, "i64")
      program_on[device][name](range, device:array(NUMBERS, "i64"), out)
      results[i] = out:totable()
    end
    local differences, changed = {}, 0
    for i, expected in ipairs(results[2]) do
      changed = changed + (expected == NUMBERS[i] and 0 or 1)
      if results[1][i] ~= expected and #differences < 40 then
        differences[#differences + 1] = ("out[%d] is %016x, expected %016x"):format(i - 1, results[1][i], expected)
      end
    end
    assert(#differences == 0, table.concat(differences, "\n"))
    assert(changed > 20, "the kernel did nothing")
  end

  it("that are atomic agree with PoCL", function() agree("atomics", { 384, group = 64 }) end)
  it("that load and store agree with PoCL", function() agree("moves", { 1, group = 1 }) end)
  it("that copy for a group agree with PoCL", function() agree("copies", { 6, 2, group = { 3, 2 } }) end)
  it("that fence agree with PoCL", function() agree("fences", { 4000, group = 8 }) end)
  it("that place a work-item agree with PoCL", function()
    agree("places", { 6, 4, 6, group = { 3, 2, 2 } })
    agree("places", { 6, 4, group = { 3, 2 } })
  end)
end)

harness.each_device("built-ins", function(dev)
  if dev.backend ~= "host" and dev.backend ~= "cuda" then return end

  it("include OpenCL C 2.0's atomics and linear ids", function()
    local out, reals = dev:zeros(8, "i32"), dev:zeros(3)
    dev:kernel([=[
      kernel void count(global atomic_int *out, global atomic_float *reals) {
        local atomic_uint arrivals;
        if (get_local_linear_id() == 0) atomic_init(&arrivals, 0);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(&arrivals, 1, memory_order_relaxed, memory_scope_work_group);
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        atomic_fetch_max(out, (int)get_global_linear_id());
        atomic_fetch_min_explicit(out + 1, -(int)get_local_linear_id(), memory_order_acq_rel);
        atomic_store(out + 2, (int)atomic_load(&arrivals));
        int seen = atomic_load_explicit(out + 3, memory_order_acquire);
        while (!atomic_compare_exchange_weak(out + 3, &seen, seen + 2)) {}
        if (!atomic_flag_test_and_set((global atomic_flag *)out + 4)) atomic_fetch_sub(out + 5, 1);
        atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device);
        atomic_fetch_add(out + 6, atomic_exchange(out + 7, 3));
        atomic_fetch_sub(reals, 0.5f);
        atomic_fetch_max(reals + 1, get_global_id(0) + 0.5f);
        atomic_fetch_min(reals + 2, 0.5f - get_global_id(1));
      }
    ]=], { std = "CL2.0" })({ 8, 6, group = { 4, 3 } }, out, reals)
    assert.same({ -24, 7.5, -4.5 }, reals:totable())
    assert.same({ 47, -11, 12, 96, 1, -1, 141, 3 }, out:totable())
  end)

  it("stay near the true value under fast_math", function()
    local out = dev:empty(6)
    dev:kernel([=[
      kernel void near(global float *out, float x) {
        vstore2(sin((float2)(x, -x)), 0, out);
        out[2] = cos(x); out[3] = exp(x); out[4] = powr(x, x); out[5] = tanpi(x / 10);
      }
    ]=], { fast_math = true })(1, out, 2.5)
    for i, expected in ipairs { math.sin(2.5), -math.sin(2.5), math.cos(2.5), math.exp(2.5), 2.5 ^ 2.5, 1 } do
      assert.near(expected, out[i], 1e-4)
    end
  end)

  it("that are missing are compile errors, as are the C library's functions", function()
    harness.raises(function()
      dev:program "__attribute__((overloadable)) int cosine(int); kernel void f(global int *x) { *x = cosine(*x); }"
    end, "cosine")
    harness.raises(function()
      dev:program "float erfcf(float); kernel void f(global float *x) { *x = erfcf(*x); }"
    end, "erfcf")
    harness.raises(function()
      dev:program("kernel void f(global int *x) { int *p[] = { x, 0 }; *x = !to_local(p[*x]); }", { std = "CL2.0" })
    end, "to_local", "kept in memory")
  end)

  it("do not confuse the user's functions with the C library's", function()
    local out = dev:array { 0.5, 7 }
    dev:kernel [=[
      float erfcf(float x) { return 2 * erfc(x); }
      kernel void tgammaf(global float *x) { x[0] = erfcf(x[0]); x[1] = fmod(x[1], 4); }
    ]=](1, out)
    assert.near(0.9590002, out[1], 1e-6)
    assert.equal(3, out[2])
    if dev.backend ~= "host" then return end
    harness.raises(function()
      dev:program "kernel void fmodf(global float *x) { *x = fmod(*x, 4); }"
    end, "rename 'fmodf'")
  end)
end)
