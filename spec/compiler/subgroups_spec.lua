-- Sub-groups, against a model in Lua.
local harness = require "spec.support.harness"
local offload = require "offload"

local FULL = os.getenv "OFFLOAD_SPEC_FULL"

local TYPES = {
  { "float", "f32", -math.huge, math.huge },
  { "long", "i64", math.mininteger, math.maxinteger },
  { "uchar", "u8", 0, 255 },
  FULL and { "int", "i32", -0x80000000, 0x7fffffff } or nil,
  FULL and { "uint", "u32", 0, 0xffffffff } or nil,
  FULL and { "short", "i16", -0x8000, 0x7fff } or nil,
  FULL and { "double", "f64", -math.huge, math.huge } or nil,
  FULL and { "half", "f16", -math.huge, math.huge } or nil,
}
local GROUPS = { { 1, 1 }, { 7, 1 }, { 16, 1 }, { 45, 1 }, { 128, 1 }, { 8, 5 }, { 12, 3 }, { 3, 7 }, { 32, 2 } }

local function fold(combine, values, last, identity)
  for i = 1, last do identity = i == 1 and values[1] or combine(identity, values[i]) end
  return identity
end

-- Each case is an expression, and its model. That gets the values `v` of the whole sub-group and a
-- lane, which counts from 1. It gives nil where the result is undefined.
local function cases_for(type, with_shuffles)
  local cases = {
    { "sub_group_broadcast(x, size / 2)", function(v) return v[#v // 2 + 1] end },
    { "sub_group_any(x > 17) != 0", function(v) return fold(math.max, v, #v) > 17 and 1 or 0 end },
    { "sub_group_all(x) != 0", function(v) return fold(math.min, v, #v) > 0 and 1 or 0 end },
  }
  local function add(text, model) cases[#cases + 1] = { text, model } end
  for name, identity in pairs { add = 0, min = type[4], max = type[3] } do
    local combine = math[name] or function(a, b) return type[2] == "u8" and (a + b) & 255 or a + b end
    add(("sub_group_reduce_%s(x)"):format(name), function(v) return fold(combine, v, #v) end)
    add(("sub_group_scan_inclusive_%s(x)"):format(name), function(v, lane) return fold(combine, v, lane) end)
    add(("sub_group_scan_exclusive_%s(x)"):format(name),
      function(v, lane) return fold(combine, v, lane - 1, identity) end)
  end
  if with_shuffles then
    add("sub_group_shuffle(x, (uint)x % size)", function(v, lane) return v[v[lane] % #v + 1] end)
    add("sub_group_shuffle_xor(x, 5)", function(v, lane) return v[(lane - 1 ~ 5) + 1] end)
    add("sub_group_shuffle_up(x, 3)", function(v, lane) return v[lane - 3] end)
    add("sub_group_shuffle_down(x, 1)", function(v, lane) return v[lane + 1] end)
  end
  table.sort(cases, function(a, b) return a[1] < b[1] end)
  return cases
end

local PLACES = [[
  #ifdef cl_khr_fp16
  #pragma OPENCL EXTENSION cl_khr_fp16 : enable
  #endif
  int place(global int *places) {
    int i = get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_group_id(0));
    int4 own = (int4)(get_sub_group_id(), get_sub_group_local_id(), get_sub_group_size(), get_num_sub_groups());
    vstore4(own, i, places);
    return i;
  }
]]

-- Runs two groups, and returns the sub-groups, each as a list of its work-items in the order of their lanes.
local function launch(dev, kernel, group, ...)
  local members = group[1] * group[2]
  local places, found, list = dev:empty({ 2 * members, 4 }, "i32"), {}, {}
  kernel({ 2 * group[1], group[2], group = group }, places, ...)
  places = places:totable()
  for item, place in ipairs(places) do
    local key = (item - 1) // members * members + place[1]
    if not found[key] then found[key], list[#list + 1] = {}, key end
    found[key][place[2] + 1] = item
  end
  for i, key in ipairs(list) do
    list[i] = found[key]
    for _, item in ipairs(list[i]) do assert.same({ #list[i], #list // 2 }, { table.unpack(places[item], 3) }) end
    assert(#list[i] == #list[1] or i % (#list // 2) == 0, "only a group's last sub-group may be short")
  end
  return list
end

local function random_values(count)
  local values = {}
  for i = 1, count do values[i] = math.random(0, 20) end
  return values
end

local function values_of(items, values)
  local own = {}
  for lane, item in ipairs(items) do own[lane] = values[item] end
  return own
end

local function add(a, b) return a + b end

harness.each_device("sub-groups", function(dev)
  local is_ours = dev.backend == "host" or dev.backend == "cuda"
  local width = dev.backend == "cuda" and 32 or ({ v3 = 8, v4 = 16 })[dev:info().driver:match "x86%-64%-(v%d)"] or 4

  for index, type in ipairs(TYPES) do
    -- A driver is slow to compile, and with shuffles may not use its own sub-groups.
    if is_ours or index <= 2 then
      it("reduce, scan and move " .. type[1], function()
        local cases, lines = cases_for(type, is_ours or index == 2), {}
        for i, case in ipairs(cases) do lines[i] = ("out[%d] = %s;"):format(i - 1, case[1]) end
        local kernel = dev:kernel(PLACES .. ([[
          kernel void f(global int *places, global const T *in, global T *out) {
            int i = place(places), size = get_sub_group_size();
            T x = in[i];
            out += i * %d;
            %s
          }]]):format(#cases, table.concat(lines, "\n")):gsub("%f[%w]T%f[%W]", type[1]))
        math.randomseed(index)
        for _, group in ipairs((is_ours or FULL) and GROUPS or { GROUPS[4 * index - 1] }) do
          local values = random_values(2 * group[1] * group[2])
          local out = dev:empty({ #values, #cases }, type[2])
          local sub_groups = launch(dev, kernel, group, dev:array(values, type[2]), out)
          if is_ours and group[2] == 1 then assert.equal(math.min(width, group[1]), #sub_groups[1]) end
          out = out:totable()
          for _, items in ipairs(sub_groups) do
            local own = values_of(items, values)
            for lane, item in ipairs(items) do
              for i, case in ipairs(cases) do
                local expected = case[2](own, lane)
                if expected and expected ~= out[item][i] then
                  error(("%s in lane %d of %d, in a group of %d x %d: expected %s, got %s")
                    :format(case[1], lane, #own, group[1], group[2], expected, out[item][i]))
                end
              end
            end
          end
        end
      end)
    end
  end

  if not is_ours then return end

  it("refuse a kernel that counts on another size", function()
    harness.raises(function()
      dev:kernel [=[
        __attribute__((intel_reqd_sub_group_size(64)))
        kernel void wide(global int *x) { x[x[0]] = sub_group_reduce_add(1); }
      ]=](64, dev:zeros(64, "i32"))
    end, "kernel 'wide' requires sub-groups of 64")
  end)

  local program = harness.once(function()
    return dev:program(PLACES .. [=[
      kernel void apart(global int *places, global const int *x, global int *out, global int *total) {
        local int near[128];
        int i = place(places), sum = 0, lane = get_sub_group_local_id(), size = get_sub_group_size();
        local int *own = near + get_sub_group_id() * get_max_sub_group_size();
        for (int round = 0; round <= get_sub_group_id() % 3; round++) {
          int mine = 0;
          for (int k = 0; k < x[i]; k++) mine += x[i - lane + k % size] > -1;
          own[lane] = mine;
          sub_group_barrier(CLK_LOCAL_MEM_FENCE);
          sum += own[size - 1 - lane] + sub_group_reduce_add(mine);
          sub_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_sub_group);
          if (lane == 0) atomic_inc(total);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = sum + 1000 * (int)sub_group_broadcast((float2)(0, x[i]), 0).y;
      }
      kernel void some(global int *places, global const int *x, global int *out) {
        int i = place(places), lane = get_sub_group_local_id(), found = 0;
        if (lane & 2) found = sub_group_shuffle_xor(x[i], 1);
        out[i] = sub_group_shuffle_xor(found + 100, 2);
      }
      kernel void swapping(global int *places, global const int *x, global int *total) {
        int sum = sub_group_reduce_add(x[place(places)]), seen;
        if (get_sub_group_local_id() == 0)
          do seen = *(volatile global int *)total; while (atomic_cmpxchg(total, seen, seen + sum) != seen);
      }
      kernel void tangled(global int *places, global const int *x, global int *total) {
        int i = place(places), left = x[i], count = 0;
        if (left & 1) goto odd;
        even: if (left-- == 0) goto done; count++;
        odd: if (left-- == 0) goto done; count++;
        goto even;
        done: count = sub_group_reduce_add(count);
        if (get_sub_group_local_id() == 0) atomic_add(total, count);
      }
      kernel void stray(global const int *x, global int *out) {
        out[get_global_id(0)] = sub_group_reduce_add(x[x[get_global_id(0)]]);
      }
      kernel void endless(global volatile int *x) {
        for (int sum = 0; sub_group_any(x[0] == 0); x[1 + get_global_id(0)] = sum)
          for (int k = get_sub_group_local_id(); k < 99; k++) sum += x[0];
      }
    ]=])
  end)

  it("go their own ways through loops, and share local memory", function()
    for _, group in ipairs(GROUPS) do
      local values = random_values(2 * group[1] * group[2])
      local out, total, expected, rounds = dev:empty(#values, "i32"), dev:zeros(1, "i32"), {}, 0
      local sub_groups = launch(dev, program().apart, group, dev:array(values, "i32"), out, total)
      for i, items in ipairs(sub_groups) do
        local own, count = values_of(items, values), (i - 1) % (#sub_groups // 2) % 3 + 1
        rounds = rounds + count
        for lane, item in ipairs(items) do
          expected[item] = count * (own[#own + 1 - lane] + fold(add, own, #own)) + 1000 * own[1]
        end
      end
      assert.same({ expected, rounds }, { out:totable(), total[1] })
    end
  end)

  it("shuffle among some of their members", function()
    local values, out, expected = random_values(128), dev:empty(128, "i32"), {}
    launch(dev, program().some, { 64, 1 }, dev:array(values, "i32"), out)
    for i = 0, 127 do expected[i + 1] = 100 + (i & 2 == 0 and values[(i ~ 3) + 1] or 0) end
    assert.same(expected, out:totable())
  end)

  it("work beside compare-and-swap loops and goto", function()
    for _, name in ipairs { "swapping", "tangled" } do
      local values, total = random_values(90), dev:zeros(1, "i32")
      launch(dev, program()[name], { 45, 1 }, dev:array(values, "i32"), total)
      assert.equal(fold(add, values, 90), total[1], name)
    end
  end)

  it("report a member's fault", function()
    local x = dev:zeros(64, "i32")
    x[5] = 64
    harness.raises(function()
      program().stray({ 64, group = 64 }, x, dev:empty(64, "i32"))
      dev:sync()
    end, "stray", "x[64]")
  end)

  it("can be cancelled", function()
    local queue, x = dev:queue(), dev:zeros(91, "i32")
    program().endless({ 90, group = 45 }, dev:full(91, 1, "i32"))
    queue:launch(program().endless, { 90, group = 45 }, x)
    local ended = queue:record()
    assert.is_false(ended:wait(0.02))
    queue:cancel()
    assert.is_true(ended:ready())
  end)
end)

harness.each_device("offload.subgroup", function(dev)
  it("gives places, sums, extremes and shuffles, compiled and interpreted", function()
    local subgroup, n = offload.subgroup, 90
    local kernel = dev:kernel(function(i, x, out)
      local lane, size = subgroup.index(), subgroup.size()
      out[i][1], out[i][2] = lane, size
      out[i][3], out[i][4], out[i][5] = subgroup.sum(x[i]), subgroup.min(x[i] + 0.5), subgroup.max(x[i])
      out[i][6], out[i][7] = subgroup.shuffle(x[i], size + 1 - lane), subgroup.shuffle(x[i] / 2, size)
    end)
    local stray = dev:kernel(function(i, out) out[i][1] = subgroup.shuffle(i, i > 1 and 1 or 0) end)
    local values = random_values(n)
    for _, run in ipairs { function(k, ...) k(...) end, kernel.interpret } do
      local out = dev:zeros { n, 7 }
      run(kernel, { n, group = 45 }, dev:array(values, "i32"), out)
      for i, row in ipairs(out:totable()) do
        local lane, size = math.tointeger(row[1]), math.tointeger(row[2])
        local own = { table.unpack(values, i + 1 - lane, i + size - lane) }
        assert.same({ lane, size, fold(add, own, size), fold(math.min, own, size) + 0.5, fold(math.max, own, size),
                      own[size + 1 - lane], own[size] / 2 }, row)
      end
      harness.raises(function()
        run(stray, { n, group = 45 }, out)
        dev:sync()
      end, "index 0 is outside a sub-group of")
    end
  end)
end)
