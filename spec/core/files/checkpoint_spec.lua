local offload = require "offload"
local harness = require "spec.support.harness"

local folder = harness.folder()
local host = offload.device "host"

local function python(source)
  local path = harness.write(folder .. "/script.py", "import numpy as np\n" .. source)
  local output, status = harness.shell(("cd %s && %s %s"):format(folder, harness.python "numpy", path))
  assert(status == 0, output)
  return output
end

describe("an .npz file", function()
  it("keeps every bit of numbers, booleans and strings, which NumPy reads too", function()
    local texts = { empty = "", name = "Straße \u{1F600}", bytes = "\xFF\0x", zeros = "a\0\0" }
    local plain = { step = math.mininteger + 1, time = 0.1, done = false }
    for name, text in pairs(texts) do plain[name] = text end
    offload.save(folder .. "/state.npz", plain)
    local loaded = host:load(folder .. "/state.npz")
    for name, value in pairs(plain) do assert.equal(value, texts[name] and loaded[name] or loaded[name]:item()) end
    assert.equal("True\n", python [[
s = np.load("state.npz")
print(s["step"] == 1 - 2**63 and s["time"] == 0.1 and not s["done"] and s["name"] == "Stra\xdfe \U0001F600"
      and s["empty"] == "" and s["bytes"] == b"\xff\0x" and s["zeros"].tobytes() == b"a\0\0"
      and s["time"].shape == ())]])
  end)

  it("gives NumPy's arrays of text as tables of strings", function()
    python [[np.savez("text.npz", a=np.array([["x", "yé"], ["", "long"] ], ">U4", order="F"), b=[b"p", b"qr"])]]
    assert.same({ a = { { "x", "yé" }, { "", "long" } }, b = { "p", "qr" } }, host:load(folder .. "/text.npz"))
  end)

  it("from SciPy gives solve.lua its matrix, in each format", function()
    python [[
data, both = [4.0, 1, 2, 5], dict(indptr=[0, 2, 4], indices=[0, 1, 0, 1])
for form, members in dict(
    csr=dict(data=data, **both), csc=dict(data=[4, 2, 1, 5], **both),
    coo=dict(data=data, row=[0, 0, 1, 1], col=[0, 1, 0, 1]),
    bsr=dict(data=np.reshape(data, (1, 2, 2)), indptr=[0, 1], indices=[0]),
    dia=dict(data=[ [2, 9], [4, 5], [9, 1] ], offsets=[-1, 0, 1]), lil={},
).items():
    np.savez_compressed(form, format=form.encode(), shape=(2, 2), **members)
np.savez("outside", format=b"coo", shape=(2, 2), data=[1], row=[2], col=[0])]]
    local scipy = require "examples.sparse.scipy"
    for _, format in ipairs { "csr", "csc", "coo", "bsr", "dia" } do
      local entries, dense = assert(scipy.read(("%s/%s.npz"):format(folder, format))), { {}, {} }
      for k, value in ipairs(entries.values) do dense[entries.rows[k]][entries.columns[k]] = value end
      assert.same({ { 4, 1 }, { 2, 5 } }, dense)
    end
    assert.matches("not a sparse matrix", select(2, scipy.read(folder .. "/lil.npz")))
    assert.matches("outside the matrix", select(2, scipy.read(folder .. "/outside.npz")))
  end)
end)

harness.each_device("a noisy simulation", function(dev)
  it("that is saved, restarted in another process and continued equals one that never stopped", function()
    local script = harness.write(folder .. "/noisy.lua", [[
      local offload = require "offload"
      local dev, from, to, steps = offload.device(), ...
      local u, time = dev:zeros(1000), 0.0
      offload.seed(7)
      if from ~= "-" then
        local saved = dev:load(from)
        u, time = saved.u, saved.time:item()
        offload.seed(saved.seed, saved.position)
      end
      local step = dev:graphed(function(v, t) return v * 0.9 + t * dev:random(1000, "f32", { dist = "normal" }) end)
      for _ = 1, steps do
        time = time + 0.1
        u = step(u, time) + dev:random(1000)
      end
      local seed, position = offload.seed()
      offload.save(to, { u = u, time = time, seed = seed, position = position })]])
    for _, arguments in ipairs { "- @/whole.npz 7", "- @/half.npz 3", "@/half.npz @/rest.npz 4" } do
      local command = ("OFFLOAD_DEVICE=%s lua5.4 %s %s"):format(dev.id, script, arguments:gsub("@", folder))
      assert.same({ "", 0 }, { harness.shell(command) })
    end
    assert.is_true(harness.read(folder .. "/whole.npz") == harness.read(folder .. "/rest.npz"))
    assert.is_true(harness.read(folder .. "/whole.npz") ~= harness.read(folder .. "/half.npz"))
  end)
end)
