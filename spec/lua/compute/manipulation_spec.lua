-- Indexing, rearranging, creating and the rarer elementwise functions, against NumPy: plain, captured and graphed.
-- Each case takes one type and layout in turn, and other devices than the first take a sample of the cases.
-- OFFLOAD_SPEC_FULL=1 gives every case every type.
local offload = require "offload"
local harness = require "spec.support.harness"

local FULL = os.getenv "OFFLOAD_SPEC_FULL"
local TYPES = { "f32", "i8", "f64", "u16", "bool", "i64", "f16", "u8", "i32", "u64", "i16", "u32" }
local LAYOUTS = { "dense", "transposed", "stepped", "expression" }

-- SHAPES has the arrays of each type. The arrays i (2 x 3), j (3) and k (3 x 4 x 2) have indices up to 3, from 1 in Lua
-- and from 0 in Python. The masks are w (3 x 4 x 5) and r (3 x 4).
-- A case that assigns gives x. `plain` ones have a size that depends on the data; `only` names the kinds of types.
local CASES = {
  { "x[{ { 2, -1 }, {}, 3 }]", "x[1:, :, 2]" },
  { "x[{ -1, { 1, -1, 2 }, { 2 } }]", "x[-1, ::2, 1:2]" },
  { "x[{ { -1, 1, -1 }, 2, { 5, 2, -2 } }]", "x[::-1, 1, 4:0:-2]" },
  { "x[{ {}, { 3, 2 } }]", "x[:, 2:2]" },
  { "x:slice(-3, -1, -1, 2)", "x[..., -3::2]" },
  { "x[i]", "x[i]" },
  { "x[{ {}, i, { -1, 1, -1 } }]", "x[:, i, ::-1]" },
  { "x[{ i, {}, j }]", "x[i, :, j]" },
  { "x[{ {}, j, j }]", "x[:, j, j]" },
  { "z[j]", "z[j]" },
  { "x[w]", "x[w]", plain = true },
  { "x[r]", "x[r]", plain = true },
  { "x[{ {}, w[1] }]", "x[:, w[0]]", plain = true },
  { "x[{ { 2, 3 }, {}, { 1, -1, 2 } }] = m[{ {}, { 1, 3 } }]", "x[1:3, :, ::2] = m[:, :3]" },
  { "x[{ {}, { -1, 1, -1 } }] = x", "x[:, ::-1] = x.copy()" },
  { "x[2] = v", "x[1] = v" },
  { "x[{ {}, 2 }] = 1", "x[:, 1] = 1" },
  { "x[j] = y", "x[j] = y" },
  { "x[j] = x", "x[j] = x.copy()" },
  { "x[{ {}, i }] = v", "x[:, i] = v" },
  { "x[{ j, { -1, 1, -1 }, j }] = y[{ {}, {}, 1 }]", "x[j, ::-1, j] = y[:, :, 0]" },
  { "x[w] = 1", "x[w] = 1" },
  { "x[r] = v", "x[r] = v" },
  { "x[w] = y[w]", "x[w] = y[w]", plain = true },
  { "x:assign(x:roll(1, { axis = 2 }))", "x[...] = np.roll(x, 1, 1)", assigns = true },
  { "x:take(i, { axis = -1 })", "np.take(x, i, -1)" },
  { "x:take { 60, 1, 7 }", "np.take(x, [59, 0, 6])" },
  { "x:take_along_axis(k)", "np.take_along_axis(x, k, -1)" },
  { "x[{ { 1 } }]:take_along_axis(k[{ {}, {}, { 1 } }], { axis = 2 })", "np.take_along_axis(x[:1], k[..., :1], 1)" },
  { "x:flip()", "np.flip(x)" },
  { "z:flip { axis = { 2, -1 } }", "np.flip(z, (1, -1))" },
  { "x:roll(7)", "np.roll(x, 7)" },
  { "x:roll({ 1, -7 }, { axis = { 1, -1 } })", "np.roll(x, (1, -7), (0, -1))" },
  { "offload.where(r:expand_dims(3):roll(1, { axis = 2 }), x:roll(-1, { axis = 2 }), x:roll(2, { axis = 1 }))",
    "np.where(np.roll(r, 1, 1)[..., None], np.roll(x, -1, 1), np.roll(x, 2, 0))" },
  { "x:roll(-1, { axis = 1 }):diff { axis = 1 }", "np.diff(np.roll(x, -1, 0), axis=0)" },
  { "x:roll(1, { axis = 1 }):max { axis = 2 }", "np.roll(x, 1, 0).max(1)" },
  { "z:roll(2, { axis = { 2, 3 } })", "np.roll(z, 2, (1, 2))" },
  { "x:tile { 2, 1, 1, 3 }", "np.tile(x, (2, 1, 1, 3))" },
  { "v:tile(0)", "np.tile(v, 0)" },
  { "x:repeated(3, { axis = 2 })", "np.repeat(x, 3, 1)" },
  { "m:repeated(2)", "np.repeat(m, 2)" },
  { "m:repeated({ 2, 0, 1, 3 }, { axis = 1 })", "np.repeat(m, [2, 0, 1, 3], 0)", plain = true },
  { "m:roll(1, { axis = 2 }):flip():tile(2):repeated(2, { axis = 2 }):roll(-3, { axis = 2 })",
    "np.roll(np.repeat(np.tile(np.flip(np.roll(m, 1, 1)), 2), 2, 1), -3, 1)" },
  { "x[i]:roll(1, { axis = 2 }):flip { axis = 4 }", "np.flip(np.roll(x[i], 1, 1), 3)" },
  { "x:moveaxis(1, -1)", "np.moveaxis(x, 0, -1)" },
  { "x:flip():permute_dims { 2, -1, 1 }", "np.flip(x).transpose(1, 2, 0)" },
  { "big:matrix_transpose():flip()", "np.flip(big.T)" },
  { "offload.where(big:gt(0), big, big:flip()):matrix_transpose()", "np.where(big > 0, big, np.flip(big)).T" },
  { "big:transpose():clone()", "big.T" },
  { "big:clone():reshape { -1, 2 }:matrix_transpose():flip { axis = 1 }", "np.flip(big.reshape(-1, 2).T, 0)" },
  { "m:expand_dims { 1, -2 }", "np.expand_dims(m, (0, -2))" },
  { "m:flip():expand_dims { axis = 2 }:squeeze(2)", "np.flip(m)" },
  { "x[{ { 2 }, {}, { 3 } }]:squeeze()", "x[1, :, 2]" },
  { "select(2, x:unstack { axis = -1 })", "x[..., 1]" },
  { "v:roll(1):broadcast_to { 2, 3, 5 }", "np.broadcast_to(np.roll(v, 1), (2, 3, 5))" },
  { "select(2, offload.broadcast_arrays { x, v })", "np.broadcast_arrays(x, v)[1]" },
  { "offload.concat({ x, z, y[{ {}, { 1 } }], x:flip() }, { axis = 2 })",
    "np.concatenate([x, z, y[:, :1], np.flip(x)], 1)" },
  { "offload.concat { v, j:astype 'i8' * 0 }:roll(2)", "np.roll(np.concatenate([v, j.astype('i1') * 0]), 2)" },
  { "offload.concat({ z, z }, { axis = 2 })", "np.concatenate([z, z], 1)" },
  { "offload.concat { big:unstack() }", "big.ravel()" },
  { "offload.stack({ x, y, x:roll(1, { axis = 3 }) }, { axis = -2 })", "np.stack([x, y, np.roll(x, 1, 2)], -2)" },
  { "offload.stack({ big:unstack() }, { axis = 2 })", "big.T" },
  { "offload.stack { x[j], x:flip() }:max { axis = 1 }", "np.stack([x[j], np.flip(x)]).max(0)" },
  { "offload.meshgrid { v, m[1][{ { 1, 3 } }], v }", "np.meshgrid(v, m[0, :3], v)[0]" },
  { "select(2, offload.meshgrid({ j, v }, { indexing = 'ij' }))", "np.meshgrid(j, v, indexing='ij')[1]" },
  { "x:tril()", "np.tril(x)" },
  { "m:triu { k = -1 }", "np.triu(m, -1)" },
  { "x:diff()", "np.diff(x)" },
  { "x:diff { axis = 2, n = 2, prepend = y }", "np.diff(x, 2, 1, prepend=y)" },
  { "v:diff { append = 1 }", "np.diff(v, append=v.dtype.type(1))" },
  { "v:diff { n = 7 }", "np.diff(v, 7)" },
  { "dev:eye(3, 5, x.dtype, { k = 1 })", "np.eye(3, 5, 1, x.dtype)" },
  { "dev:ones({ 2, 0 }, x.dtype)", "np.ones((2, 0), x.dtype)" },
  { "offload.stack { m:ones_like(), m:zeros_like(), m:full_like(1), "
    .. "offload.where(m:eq(m), m:zeros_like(), m:empty_like()) }",
    "np.stack([np.ones_like(m), np.zeros_like(m)] * 2)" },
  { "dev:linspace(0.5, 100, 7, x.dtype)", "np.linspace(0.5, 100, 7, dtype=x.dtype)", only = "[fiu]" },
  { "dev:linspace(1, -1, 8, x.dtype, { endpoint = false })", "np.linspace(1, -1, 8, False, dtype=x.dtype)",
    only = "f" },
  { "dev:range(100, 3, -7, x.dtype)", "np.arange(100, 2, -7).astype(x.dtype)", only = "[fiu]" },
  { "M.logaddexp(x, y)", "np.logaddexp(x, y)", only = "f", close = true },
  { "M.nextafter(x, y)", "np.nextafter(x, y)", only = "f" },
  { "M.reciprocal(x)", "np.reciprocal(x)", only = "f", close = true },
  { "M.square(M.positive(x))", "np.square(x)", only = "[fiu]" },
  { "M.clip(M.clip(x, { max = 5 }), 2)", "np.clip(x, 2, 5)", only = "[fiu]" },
  { "offload.stack { M.signbit(x), M.logical_not(x), M.logical_and(x, y), M.logical_or(x, y), M.logical_xor(x, y) }",
    "np.stack([np.signbit(x), np.logical_not(x), np.logical_and(x, y), np.logical_or(x, y), np.logical_xor(x, y)])" },
}

local SHAPES = { x = { 3, 4, 5 }, y = { 3, 4, 5 }, m = { 4, 5 }, v = { 5 }, z = { 3, 0, 5 }, big = { 37, 70 } }
local NAMES = { "x", "y", "m", "v", "z", "big", "i", "j", "k", "w", "r" }
local PARAMETERS = table.concat(NAMES, ", ")

-- Python makes the inputs of each type and the results of each trial, and saves them all.
local PYTHON = [[
import numpy as np
rng, saved, inputs = np.random.default_rng(1), {}, {}
shapes = dict(x=(3, 4, 5), y=(3, 4, 5), m=(4, 5), v=(5,), z=(3, 0, 5), big=(37, 70))
for name in %q.split():
    dtype = np.dtype(bool if name == 'bool' else name[0] + str(int(name[1:]) // 8))
    own = {key: rng.integers(-9 * (name[0] in 'if'), 2 if name == 'bool' else 10, shape).astype(dtype)
           for key, shape in shapes.items()}
    own.update(i=rng.integers(0, 3, (2, 3)), j=np.array([2, 0, 2], 'u1'), k=rng.integers(0, 3, (3, 4, 2), 'i4'),
               w=rng.random((3, 4, 5)) < 0.5, r=rng.random((3, 4)) < 0.5)
    inputs[name] = own
    saved.update({name + key: value + 1 if key in 'ijk' else value for key, value in own.items()})
def trial(number, name, source, assigns):
    own = {key: value.copy() for key, value in inputs[name].items()}
    exec(source if assigns else 'x = ' + source, dict(np=np), own)
    saved['result%%d' %% number] = np.array(own['x'], order='C')
%s
np.savez(%q, **saved)
]]

local trials = {}
for number, case in ipairs(CASES) do
  case.assigns = case.assigns or case[1]:find "^x%b[] = " ~= nil
  local taken = 0
  for turn = number, number + #TYPES - 1 do
    local dtype = TYPES[turn % #TYPES + 1]
    if dtype:find("^" .. (case.only or ".")) and (FULL or taken == 0) then
      taken = taken + 1
      trials[#trials + 1] = { case = case, dtype = dtype, layout = LAYOUTS[(number // 3 + taken) % #LAYOUTS + 1] }
    end
  end
end

-- NumPy's arrays, on the host.
local expected = harness.once(function()
  local python = harness.python "numpy"
  if not python then return false end
  local folder, lines = harness.folder(), {}
  for number, trial in ipairs(trials) do
    lines[number] = ("trial(%d, %q, %q, %d)"):format(number, trial.dtype, trial.case[2], trial.case.assigns and 1 or 0)
  end
  local script = PYTHON:format(table.concat(TYPES, " "), table.concat(lines, "\n"), folder .. "/all.npz")
  local output, status = harness.shell(("%s -W ignore %s"):format(python, harness.write(folder .. "/make.py", script)))
  assert(status == 0, output)
  return offload.device "host":load(folder .. "/all.npz")
end)

-- A new array with the same values, in a layout.
local function laid_out(dev, array, layout)
  local shape = array.shape
  if layout == "transposed" then return dev:array(array:transpose():clone()):transpose() end
  if layout ~= "stepped" then return dev:array(array) end
  shape[#shape] = 2 * shape[#shape]
  return dev:zeros(shape, array.dtype):slice(2, -1, -1, 2):copy(array)
end

local function inputs_of(dev, trial)
  local inputs = {}
  for at, name in ipairs(NAMES) do
    local is_used = SHAPES[name] and trial.case[1]:find("%f[%w]" .. name .. "%f[^%w_]")
    inputs[at] = laid_out(dev, expected()[trial.dtype .. name], is_used and trial.layout)
  end
  return inputs
end

local function compile(dev, trial)
  local case = trial.case
  local first = trial.layout == "expression" and not case.assigns and "x, m = x:astype(x.dtype), m:flip():flip()" or ""
  local source = ("local offload, M, dev = ... return function(%s) %s %s end"):format(PARAMETERS, first,
    case.assigns and case[1] .. " return x" or "return (" .. case[1] .. ")")
  return assert(load(source, "=" .. case[1]))(offload, offload.math, dev)
end

local TOLERANCES = { f16 = 4e-3, f32 = 4e-6, f64 = 1e-13 }

local function check(trial, wanted, found, how)
  local title = ("%s, %s, of %s %s"):format(trial.case[1], how, trial.layout, trial.dtype)
  assert.same({ wanted.dtype, wanted.shape }, { found.dtype, found.shape }, title)
  if not trial.case.close then return assert.same(wanted:totable(), found:totable(), title) end
  local values = found:reshape(-1):totable()
  for i, value in ipairs(wanted:reshape(-1):totable()) do
    assert(value == values[i] or math.abs(value - values[i]) <= TOLERANCES[wanted.dtype] * (1 + math.abs(value)), title)
  end
end

local WAYS = {
  plain = function(_, compute, inputs) return compute(table.unpack(inputs)) end,
  graphed = function(dev, compute, inputs)
    local graphed <close> = dev:graphed(compute)
    return graphed(table.unpack(inputs))
  end,
  -- The params hold other arrays while the graph is captured.
  captured = function(dev, compute, inputs, trial)
    local params, result = inputs_of(dev, trial), nil
    for i, array in ipairs(params) do params[i] = offload.param(array:fill(1)) end
    local graph <close> = dev:graph(function()
      result = compute(table.unpack(params))
      if not trial.case.assigns then result = result:clone() end
    end)
    for i, param in ipairs(params) do param:set(inputs[i]) end
    graph:run()
    return trial.case.assigns and inputs[1] or result
  end,
}

harness.each_device("an array function", function(dev)
  local every = (FULL or dev == harness.devices()[1]) and 1 or 20
  for _, how in ipairs { "plain", "captured", "graphed" } do
    it("gives what NumPy gives, " .. how, function()
      if not expected() then return pending "NumPy is not installed" end
      for number = every // 3 + 1, #trials, every do
        local trial = trials[number]
        if (how == "plain" or not trial.case.plain) and (dev:has "f64" or trial.dtype == "f32") then
          local done, found = pcall(WAYS[how], dev, compile(dev, trial), inputs_of(dev, trial), trial)
          if not done then error(("%s, %s, of %s: %s"):format(trial.case[1], how, trial.dtype, found)) end
          check(trial, expected()["result" .. number], found, how)
        end
      end
    end)
  end
end)
