--- GPT-2's weights, arranged so that each layer is one pass over a matrix.
---
--- Every layer that reads the residual stream normalises it first, which discards its mean. So all that adds to
--- the stream is centred here, once, and each norm's gain and bias are folded into the layer behind it.
--- All that is left of a norm is to divide by the root mean square.
local files = require "gpt2.files"

---@class gpt2.Layer
---@field weight offload.Array a row for each output
---@field bias offload.Array
---@field epsilon? number if the layer normalises its input

---@class gpt2.Weights
---@field embedding offload.Array a row for each token
---@field places offload.Array a row for each position
---@field blocks table<"attention"|"merge"|"expand"|"contract", gpt2.Layer>[]
---@field output gpt2.Layer
---@field heads integer

local weights = {}

--- Settings that other models of this family change, and the model here does not follow.
local ASSUMED <const> = { model_type = "gpt2", activation_function = "gelu_new", scale_attn_weights = true,
  scale_attn_by_inverse_layer_idx = false, tie_word_embeddings = true }

---@param path string
---@return table config
function weights.read_config(path)
  local config = files.json(path)
  for key, value in pairs(ASSUMED) do
    if config[key] ~= nil and config[key] ~= value then
      files.refuse(path, "%s is %s, not %s", key, config[key], value)
    end
  end
  for _, key in ipairs { "n_embd", "n_head", "n_layer", "n_positions", "vocab_size" } do
    local size = config[key]
    if math.type(size) ~= "integer" or size < 1 or size > 1 << 24 then
      files.refuse(path, "%s is %s, which is no size", key, size)
    end
  end
  if not math.type(config.layer_norm_epsilon) then files.refuse(path, "layer_norm_epsilon is not a number") end
  if config.n_embd % 16 ~= 0 or config.n_embd % (4 * config.n_head) ~= 0 then
    files.refuse(path, "n_embd must be a multiple of 16, and of 4 times n_head")
  end
  return config
end

---@param config table as in config.json
---@param tensor gpt2.Tensors
---@param dtype "f32"|"f16" of the matrices
---@return gpt2.Weights
function weights.arrange(config, tensor, dtype)
  local width = config.n_embd
  local function centred(x) return x - x:mean { axis = -1, keepdims = true } end
  local function stored(matrix) return matrix.device:empty(matrix.shape, dtype):assign(matrix) end
  local function reader(norm, matrix, bias)
    return { weight = stored(matrix * tensor(norm .. ".weight", width)), epsilon = config.layer_norm_epsilon + 0.0,
      bias = (matrix:matmul(tensor(norm .. ".bias", width)) + bias):eval() }
  end
  local function writer(matrix, bias)
    return { weight = stored(centred(matrix):transpose()), bias = centred(bias):eval() }
  end

  local blocks = {}
  for i = 1, config.n_layer do
    local function named(part) return ("h.%d.%s"):format(i - 1, part) end
    local function matrix(part, inputs, outputs) return tensor(named(part .. ".weight"), inputs, outputs) end
    local function bias(part, outputs) return tensor(named(part .. ".bias"), outputs) end
    blocks[i] = {
      attention = reader(named "ln_1", matrix("attn.c_attn", width, 3 * width):transpose(),
        bias("attn.c_attn", 3 * width)),
      merge = writer(matrix("attn.c_proj", width, width), bias("attn.c_proj", width)),
      expand = reader(named "ln_2", matrix("mlp.c_fc", width, 4 * width):transpose(), bias("mlp.c_fc", 4 * width)),
      contract = writer(matrix("mlp.c_proj", 4 * width, width), bias("mlp.c_proj", width)),
    }
  end
  local embedding = tensor("wte.weight", config.vocab_size, width)
  return { blocks = blocks, heads = config.n_head, embedding = stored(centred(embedding)),
    output = reader("ln_f", embedding, 0), places = stored(centred(tensor("wpe.weight", config.n_positions, width))) }
end

return weights
