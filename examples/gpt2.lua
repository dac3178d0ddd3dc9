-- Continues a text with GPT-2. The model is in gpt2/model.lua, and each token is one run of its graph.
package.path = (arg[0]:match "^.*/" or "./") .. "?.lua;" .. package.path

local offload = require "offload"

local USAGE <const> = [[
Usage: gpt2.lua MODEL_FOLDER "prompt" [OPTIONS]

Continues the prompt with GPT-2. Put -- before a prompt that starts with a dash.
  --tokens N       the most tokens to write; 64 by default
  --sampler NAME   random (the default), or greedy for the likeliest token
  --switch N       change to the other sampler after every N tokens
  --temperature T  of the random sampler; 0.8 by default
  --seed N         makes the random sampler repeat its text
  --half           keep the weights as f16, which is faster]]

local HOW_TO_GET <const> = [[
To download GPT-2 (550 MB) into the folder gpt2-model:
  pip install huggingface_hub
  hf download openai-community/gpt2 config.json tokenizer.json model.safetensors --local-dir gpt2-model]]

local given, misused = require "offload.arguments"(USAGE, arg)
local folder, prompt = given[1], given[2]
if not folder then misused("expected a model's folder. " .. HOW_TO_GET) end

---@param name string
---@param default integer
---@param least integer
---@return integer
local function whole(name, default, least)
  local value = math.tointeger(tonumber(given[name] or default))
  return value and value >= least and value or misused(("--%s takes a whole number, at least %d"):format(name, least))
end

local count, period = whole("tokens", 64, 1), whole("switch", math.maxinteger, 1)
local seed = whole("seed", math.random(1 << 31), 0)
local sampler, temperature = given.sampler or "random", tonumber(given.temperature or 0.8) or 0
if sampler ~= "random" and sampler ~= "greedy" then misused "--sampler is random or greedy" end
if temperature < 1e-6 or temperature > 1e6 then misused "--temperature is from 1e-6 to 1e6; greedy stands for 0" end

local function main()
  for _, name in ipairs { "config.json", "tokenizer.json", "model.safetensors" } do
    local file <close>, problem = io.open(folder .. "/" .. name)
    if not file then error(problem .. "\n" .. HOW_TO_GET, 0) end
  end
  if not prompt or given[3] then misused "expected one prompt, in quotes" end
  for module, debian in pairs { dkjson = "lua-dkjson", rex_pcre2 = "lua-rex-pcre2" } do
    if not pcall(require, module) then error(("the Lua module %s is missing; install %s"):format(module, debian), 0) end
  end
  local files, weights = require "gpt2.files", require "gpt2.weights"

  local config = weights.read_config(folder .. "/config.json")
  local context = config.n_positions
  local tokenizer = require "gpt2.tokenizer".load(folder .. "/tokenizer.json", config.vocab_size)
  local tokens = tokenizer:encode(prompt, context)
    or error(("the prompt is too long: the model takes at most %d tokens"):format(context), 0)
  tokens[1] = tokens[1] or tokenizer.end_of_text

  local dev = offload.device()
  local tensors = files.tensors(dev, folder .. "/model.safetensors", "transformer.")
  local model = require "gpt2.model"(weights.arrange(config, tensors, given.half and "f16" or "f32"))
  model.temperature:set(temperature + 0.0)
  model.seed:set(seed)
  model.sampler:select(sampler)

  local function write(text) assert(assert(io.stdout:write(text)):flush()) end
  write(prompt)
  for i = 1, #tokens - 1 do
    model.token:fill(tokens[i])
    model.step:run()
  end
  model.token:fill(tokens[#tokens])
  model.step:run(0)
  dev:sync()

  local decode, made, room, began = tokenizer:decoder(), 0, context + 1 - #tokens, offload.clock()
  while made < math.min(count, room) do
    model.step:run()
    local token = model.token[1]
    made = made + 1
    if token == tokenizer.end_of_text then break end
    write(decode(token))
    if made % period == 0 then model.sampler:select(3 - model.sampler.active) end
  end
  write(decode() .. "\n")
  io.stderr:write(("%d tokens on %s, %.1f tokens a second%s\n"):format(made, dev.id, made / (offload.clock() - began),
    made == room and room < count and "; the model's context is full" or ""))
end

local succeeded, problem = pcall(main)
if not succeeded then
  io.stderr:write(("gpt2.lua: %s\n"):format(problem))
  os.exit(1, true)
end
