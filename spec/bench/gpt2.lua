-- A greedy token of examples/gpt2.lua, with seeded weights of the real size, against PyTorch.
--   lua5.4 spec/bench/gpt2.lua [cuda|host]
package.path = "examples/?.lua;" .. package.path

local offload = require "offload"
local report = require "spec.bench.support.report"
local weights = require "gpt2.weights"

local CONFIG = { n_embd = 768, n_head = 12, n_layer = 12, n_positions = 1024, vocab_size = 50257,
  layer_norm_epsilon = 1e-5 }

local function seeded_model(dev, dtype)
  offload.seed(1)
  return require "gpt2.model"(weights.arrange(CONFIG, function(name, ...)
    return (dev:random({ ... }, "f32", { dist = "normal" }) * 0.02 + (name:find "ln_.%.weight" and 1 or 0)):eval()
  end, dtype))
end

--- The mean over the first positions, in the best of three rounds, as gpt2.py takes it.
local function measure(model, positions, after_each)
  local best = math.huge
  model.position:fill(1)
  model.step:run(3)
  for _ = 1, 3 do
    model.position:fill(1).device:sync()
    local start = offload.clock()
    for _ = 1, positions do
      model.step:run()
      if after_each then after_each() end
    end
    model.step.device:sync()
    best = math.min(best, (offload.clock() - start) / positions)
  end
  return best
end

local cuda = arg[1] ~= "host" and report.device("cuda", "GPT-2")
if cuda then
  local model = seeded_model(cuda, "f16")
  report.section(("A GPT-2 token on %s"):format(cuda.name))
  report.row { name = "f16, 1,024 positions", ours = measure(model, 1024) }
  report.row { name = "f16, 256 positions, reading each token",
    ours = measure(model, 256, function() return model.token[1] end) }
  report.row { name = "f16, 256 positions", ours = measure(model, 256), against = "PyTorch compiled", at_least = 2,
    baseline = report.python("gpt2", "torch", { "cuda", 256 }).f16 }
end

if arg[1] ~= "cuda" then
  local host, theirs = offload.device "host", report.python("gpt2", "torch", { "cpu", 32 })
  report.section(("A GPT-2 token on %s"):format(host.name))
  for _, dtype in ipairs { "f32", "f16" } do
    report.row { name = dtype .. ", 32 positions", ours = measure(seeded_model(host, dtype), 32),
      baseline = theirs[dtype], against = "PyTorch", at_least = 1 }
  end
end
