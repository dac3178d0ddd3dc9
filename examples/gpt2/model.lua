--- GPT-2 as a graph. A run takes `token` at `position`, samples the next token, and moves on by one.
local offload = require "offload"

local fixed, group, vec = offload.fixed, offload.group, offload.vec

local function total(list)
  local sum = vec(0, 0, 0, 0)
  for i = 1, #list, 4 do sum = sum + vec(list[i], list[i + 1], list[i + 2], list[i + 3]) end
  return sum.x + sum.y + sum.z + sum.w
end

local function gelu(x) return x / (1 + math.exp(-1.5957691216 * (x + 0.044715 * x * x * x))) end

--- Applies a layer. A team of work-items shares each row, four weights at a time.
---@param layer gpt2.Layer
---@param input offload.Array
---@param store fun(row: integer, y: number, early: any) takes each output
---@param early? fun(row: integer): any reads what `store` needs, while the weights are on their way
local function linear(layer, input, store, early)
  local dev, bias, epsilon = input.device, layer.bias, layer.epsilon
  local gpu, quads = dev.type == "gpu", #input // 4
  local team = math.min(quads & -quads, (not gpu or #bias > 8192) and 16 or quads < 512 and 32 or 128)
  local rows = 128 // team
  local w, x = layer.weight:reshape { #bias, -1, team, 4 }, input:reshape { -1, team, 4 }
  dev:each({ math.ceil(#bias / rows) * rows, team, group = { rows, team } }, function(i, lane)
    local row, sum, squares = math.min(i, #bias), 0, 0
    local base, read = bias[row], early and early(row)
    for k = 1, fixed(#x) do
      local four = vec(x[k][lane])
      sum, squares = sum + four:dot(vec(w[row][k][lane])), squares + four:dot(four)
    end
    local sums, norms = group.array { rows, team }[group.index()], group.array { rows, team }[group.index()]
    sums[lane] = sum
    if epsilon then norms[lane] = squares end
    group.barrier()
    if lane > 1 or i > row then return end
    store(row, base + total(sums) * (epsilon and 1 / math.sqrt(total(norms) / x.size + epsilon) or 1), read)
  end)
end

--- Scores the keys so far against the newest query, and mixes their values by the softmax of that.
---@param cache offload.Array the queries, keys and values, each by head, quad, position and element
---@param position offload.Array
---@param mixed offload.Array the result, by head, quad and element
local function attend(cache, position, mixed)
  local dev, q, k, v, quads, context = cache.device, cache[1], cache[2], cache[3], cache.shape[3], cache.shape[4]
  local scores, team = dev:empty { #k, context }, dev.type == "gpu" and 128 or 16
  local function newest() return math.max(1, math.min(position[1], context)) end
  dev:each({ #k, math.ceil(context / 64) * 64, group = { 1, 64 } }, function(head, t)
    local last, score = newest(), 0
    if t > last then return end
    for d = 1, fixed(quads) do score = score + vec(q[head][d][last]):dot(vec(k[head][d][t])) end
    scores[head][t] = score / math.sqrt(4 * quads)
  end)
  dev:each({ #k, quads, team, group = { 1, 1, team } }, function(head, quad, lane)
    local top, sum, shares, parts = -1e30, vec(0, 0, 0, 0), 0, group.array { 5, team }
    for t = lane, newest(), team do
      local higher = math.max(top, scores[head][t])
      local old, new = math.exp(top - higher), math.exp(scores[head][t] - higher)
      top, sum, shares = higher, sum * old + vec(v[head][quad][t]) * new, shares * old + new
    end
    local scale = math.exp(top - group.max(top))
    for i, part in ipairs { sum.x, sum.y, sum.z, sum.w, shares } do parts[i][lane] = part * scale end
    group.barrier()
    if lane <= 4 then mixed[head][quad][lane] = total(parts[lane]) / total(parts[5]) end
  end)
end

---@param weights gpt2.Weights
return function(weights)
  local embedding, places, heads = weights.embedding, weights.places, weights.heads
  local dev, context, width = places.device, table.unpack(places.shape)
  local x, mixed, hidden = dev:zeros(width), dev:zeros(width), dev:zeros(4 * width)
  local logits, scores = dev:zeros(#embedding), dev:zeros(#embedding)
  local token, position = dev:ones(1, "i64"), dev:ones(1, "i32")
  local temperature, seed = offload.param(1.0), offload.param(0)
  local caches = {}
  for layer in ipairs(weights.blocks) do caches[layer] = dev:zeros({ 3 * width // 4, context, 4 }, places.dtype) end

  -- The highest score wins. With Gumbel noise added, that is a draw from the softmax.
  local function noisy(i)
    local draw = offload.math.uniform(seed --[[@as any]], position[1] * #logits + i)
    scores[i] = logits[i] / temperature - math.log(-math.log(draw))
  end
  local sampler = offload.choice {
    { dev:kernel(function(i) scores[i] = logits[i] end), #logits, name = "greedy" },
    { dev:kernel(noisy), #logits, name = "random" },
  }

  local step = dev:graph(function()
    local function add(i, y, before) x[i] = before + y end
    dev:each(width, function(i) x[i] = embedding[token[1]][i] + places[position[1]][i] end)
    for layer, block in ipairs(weights.blocks) do
      local cache = caches[layer]
      linear(block.attention, x, function(i, y, t) cache[(i + 3) // 4][t][(i - 1) % 4 + 1] = y end,
        function() return position[1] end)
      attend(cache:reshape { 3, heads, -1, context, 4 }, position, mixed:reshape { heads, -1, 4 })
      linear(block.merge, mixed, add, function(i) return x[i] end)
      linear(block.expand, x, function(i, y) hidden[i] = gelu(y) end)
      linear(block.contract, hidden, add, function(i) return x[i] end)
    end
    linear(weights.output, x, function(i, y) logits[i] = y end)
    sampler()
    scores:argmax { out = token }
    position:assign(position + 1)
  end)
  return { step = step, token = token, position = position, logits = logits, sampler = sampler,
    temperature = temperature, seed = seed }
end
