package.path = "examples/?.lua;" .. package.path

local harness = require "spec.support.harness"
local offload = require "offload"
local shell = require "spec.support.shell"

local files, weights, make_model = require "gpt2.files", require "gpt2.weights", require "gpt2.model"
local has_patterns, Tokenizer = pcall(require, "gpt2.tokenizer")

local python, host, COUNT = shell.python "numpy", offload.device "host", 269

local tiny = harness.once(function()
  local folder = harness.folder()
  local output, status = harness.shell(harness.quote(python) .. " spec/support/gpt2.py " .. harness.quote(folder))
  assert(status == 0, output)
  return folder
end)

local function expected(name) return host:load(tiny() .. "/expected.npz")[name] end

local function load_model(dev, dtype)
  local tensors = files.tensors(dev, tiny() .. "/model.safetensors", "")
  return make_model(weights.arrange(weights.read_config(tiny() .. "/config.json"), tensors, dtype))
end

harness.each_device("GPT-2's model", function(dev)
  if not python then return pending "no Python has NumPy" end
  if dev.backend ~= "host" and dev.backend ~= "cuda" and not os.getenv "OFFLOAD_SPEC_FULL" then
    return pending "its driver compiles slowly; OFFLOAD_SPEC_FULL=1 runs it"
  end

  for dtype, tolerance in pairs { f32 = 2e-4, f16 = 0.05 } do
    it("gives NumPy's logits at every position, with weights of " .. dtype, function()
      local model, logits, rows = load_model(dev, dtype), expected "logits", {}
      for i, token in ipairs(expected "tokens":totable()) do
        model.token:fill(token)
        model.step:run()
        rows[i] = model.logits:totable()
      end
      local worst = offload.math.abs(host:array(rows, "f64") - logits):max()
      assert.is_true(worst < tolerance, tostring(worst))
      assert.equal(1, model.step:stats().builds)
      model.step:run()
      harness.raises(function() dev:sync() end, "out of bounds")
    end)
  end

  it("follows the sampler and the temperature as they change", function()
    local model, logits, TRIALS = load_model(dev, "f32"), expected "logits"[1], 500
    local first, likeliest = expected "tokens"[1], logits:argmax()
    local function share_of_likeliest()
      local hits = 0
      for seed = 1, TRIALS do
        model.seed:set(seed)
        model.token:fill(first)
        model.position:fill(1)
        model.step:run()
        hits = hits + (model.token[1] == likeliest and 1 or 0)
      end
      return hits / TRIALS
    end
    model.sampler:select "random"
    for _, temperature in ipairs { 0.5, 1.5 } do
      model.temperature:set(temperature)
      local chance = 0
      for _, logit in ipairs(logits:totable()) do
        chance = chance + math.exp((logit - logits[likeliest]) / temperature)
      end
      chance = 1 / chance
      assert.near(chance, share_of_likeliest(), 4 * math.sqrt(chance * (1 - chance) / TRIALS))
    end
    model.sampler:select "greedy"
    assert.equal(1, share_of_likeliest())
  end)
end)

describe("examples/gpt2.lua", function()
  if not python then return pending "no Python has NumPy" end
  if not has_patterns then return pending "lua-rex-pcre2 is not installed" end

  local function run(folder, arguments)
    return harness.shell(("timeout 300 %s --device host examples/gpt2.lua %s %s")
      :format(harness.quote(harness.build .. "/bin/offload"), folder and harness.quote(folder) or "", arguments or ""))
  end
  local function tokenizer() return Tokenizer.load(tiny() .. "/tokenizer.json", COUNT) end
  local function text_of(tokens)
    local decode, parts = tokenizer():decoder(), {}
    for i, token in ipairs(tokens) do parts[i] = decode(token) end
    return table.concat(parts) .. decode(), parts
  end

  it("merges by rank, within words, numbers and runs of spaces", function()
    for text, pieces in pairs {
      ["x the he's"] = "x| the| |he|'s", aaaaa = "aa|aaa", ["e12"] = "e|12", ["aé!"] = "aé|!",
      ["a   the"] = "a|  | the", ["a  "] = "a|  ", ["<|endoftext|>aa"] = "<|endoftext|>|aa", ["\0€"] = "\0|||€",
      [""] = "",
    } do
      assert.equal(pieces, table.concat(select(2, text_of(tokenizer():encode(text, 100))), "|"))
    end
    assert.same({ COUNT }, tokenizer():encode("<|endoftext|>", 1))
    assert.equal("\u{FFFD}a\u{FFFD}", (text_of { 0x80 + 1, 0x61 + 1, 0xE2 + 1 }))
  end)

  it("reads tensors of 16 bits, and names with a prefix", function()
    local function read(name)
      return files.tensors(host, tiny() .. name, "transformer.")("wpe.weight", 300, 48):bytes()
    end
    local whole = read "/model.safetensors"
    assert.is_true(read "/f16.safetensors" == whole and read "/bf16.safetensors" == whole)
  end)

  it("writes NumPy's greedy text, and its speed", function()
    local output, status = run(tiny(), "Hi --sampler greedy --tokens 12")
    assert.equal(0, status, output)
    assert.equal(text_of(expected "greedy":totable()),
      output:match "^(.*)\n12 tokens on host:0, [%d.]+ tokens a second\n$")
  end)

  it("switches the sampler as it runs", function()
    local greedy = expected "greedy":totable()
    local output = run(tiny(), "Hi --sampler greedy --switch 6 --tokens 12 --temperature 100 --seed 1")
    assert.equal(1, output:find(table.concat(select(2, text_of(greedy)), "", 1, 8), 1, true), output)
    assert.is_nil(output:find(text_of(greedy), 1, true))
  end)

  it("stops when the context is full, and refuses a prompt that overfills it", function()
    assert.matches("\n1 tokens on .* context is full", (run(tiny(), ("x"):rep(300))))
    local output, status = run(tiny(), ("x"):rep(301))
    assert.same({ "gpt2.lua: the prompt is too long: the model takes at most 300 tokens\n", 1 }, { output, status })
    assert.matches("not UTF%-8, at byte 2", (run(tiny(), "a\xE9b")))
  end)

  it("says how to get a model", function()
    for _, output in ipairs { (run()), (run(harness.folder(), "Hi")) } do
      assert.matches("^gpt2%.lua: .*hf download openai%-community/gpt2", output)
    end
  end)

  it("names a damaged file and what is wrong with it", function()
    local function replacing(old, new) return function(text) return (text:gsub(old, new, 1)) end end
    for _, case in ipairs {
      { "config.json", replacing("}", ""), "JSON is damaged" },
      { "config.json", replacing('"n_head": 2', '"n_head": 0'), "n_head is 0" },
      { "config.json", replacing("gelu_new", "relu"), "activation_function is relu" },
      { "tokenizer.json", replacing('"h e"', '"h x"'), "lacks 'hx'" },
      { "tokenizer.json", replacing("268", "269"), "has the id 269" },
      { "model.safetensors", replacing(".*", ""), "not a safetensors file" },
      { "model.safetensors", replacing(".*", "version https://git-lfs"), "Git LFS pointer" },
      { "model.safetensors", function(text) return text:sub(1, -2) end, "cut short" },
      { "model.safetensors", function(text) return text:sub(1, -5) .. "\xFF\xFF\xFF\xFF" end, "holds NaN" },
      { "model.safetensors", replacing("wpe", "wxe"), "'wpe.weight' is missing" },
      { "model.safetensors", replacing("F32", "I32"), "has the type I32" },
      { "model.safetensors", replacing("300, 48", "48, 300"), "has the shape [48,300]" },
      { "model.safetensors", replacing("%[0, ", "[4, "), "offsets" },
    } do
      local folder, name, damage, cause = harness.folder(), table.unpack(case)
      harness.shell(("cp %s/* %s"):format(harness.quote(tiny()), harness.quote(folder)))
      harness.write(folder .. "/" .. name, damage(harness.read(folder .. "/" .. name)))
      local output, status = run(folder, "Hi")
      assert.truthy(status == 1 and output:find(name .. ": ", 1, true) and output:find(cause, 1, true), output)
    end
  end)
end)
