--- GPT-2 as a graph. A run takes `token` at `position`, samples the next token, and moves on by one.
local offload = require "offload"

local fixed, group, vec = offload.fixed, offload.group, offload.vec

local function total(list)
  local sum = vec(0, 0, 0, 0)
  for i = 1, #list, 4 do sum = sum + vec(list[i], list[i + 1], list[i + 2], list[i + 3]) end
  return sum.x + sum.y + sum.z + sum.w
end

local function gelu(x) return x / (1 + math.exp(-1.5957691216 * (x + 0.044715 * x * x * x))) end

--- Calls `store(row, y)` for each output of a layer. A team of work-items shares a row, four weights at a time.
---@param layer gpt2.Layer
---@param input offload.Array
---@param store fun(row: integer, y: number)
---@param residual? offload.Array is added to the outputs
local function linear(layer, input, store, residual)
  local dev, bias, epsilon = input.device, layer.bias, layer.epsilon
  local gpu, quads = dev.type == "gpu", #input // 4
  local team = math.min(quads & -quads, not gpu and 16 or quads < 512 and 32 or 128)
  local rows = (gpu and 256 or 64) // team
  local w, x = layer.weight:reshape { #bias, -1, team, 4 }, input:reshape { -1, team, 4 }
  dev:each({ math.ceil(#bias / rows) * rows, team, group = { rows, team } }, function(i, lane)
    local row, sum, squares = math.min(i, #bias), 0, 0
    local base = bias[row] + (residual and residual[row] or 0)
    for k = 1, fixed(#x) do
      local four = vec(x[k][lane])
      sum, squares = sum + four:dot(vec(w[row][k][lane])), squares + four:dot(four)
    end
    local sums, norms = group.array { rows, team }[group.index()], group.array { rows, team }[group.index()]
    sums[lane] = sum
    if epsilon then norms[lane] = squares end
    group.barrier()
    if lane > 1 or i > row then return end
    store(row, base + total(sums) * (epsilon and 1 / math.sqrt(total(norms) / x.size + epsilon) or 1))
  end)
end

--- Attention, with a work-group for each head.
---@param cache offload.Array the queries, keys and values, each by head, quad, position and element
---@param position offload.Array
---@param mixed offload.Array the result, by head, quad and element
local function attend(cache, position, mixed)
  local q, k, v, quads, context = cache[1], cache[2], cache[3], cache.shape[3], cache.shape[4]
  mixed.device:each({ #k * quads, 16, group = { quads, 16 } }, function(_, lane)
    local head, quad, last = group.id(), group.index(), math.max(1, math.min(position[1], context))
    local scores, parts, top = group.array(context), group.array { 5, quads, 16 }, -math.huge
    for t = 16 * (quad - 1) + lane, last, 16 * quads do
      local score = 0
      for d = 1, fixed(quads) do score = score + vec(q[head][d][last]):dot(vec(k[head][d][t])) end
      scores[t] = score / math.sqrt(4 * quads)
      top = math.max(top, scores[t])
    end
    top = group.max(top)
    group.barrier()
    local sum, shares = vec(0, 0, 0, 0), 0
    for first = lane, last, 256 do
      for step = 0, fixed(255), 16 do
        local t = math.min(first + step, last)
        local share = math.exp(scores[t] - top) * (t == first + step and 1 or 0)
        sum, shares = sum + vec(v[head][quad][t]) * share, shares + share
      end
    end
    for i, part in ipairs { sum.x, sum.y, sum.z, sum.w, shares } do parts[i][quad][lane] = part end
    group.barrier()
    if lane <= 4 then mixed[head][quad][lane] = total(parts[lane][quad]) / total(parts[5][quad]) end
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
    local function update(i, y) x[i] = y end
    dev:each(width, function(i) x[i] = embedding[token[1]][i] + places[position[1]][i] end)
    for layer, block in ipairs(weights.blocks) do
      local cache = caches[layer]
      linear(block.attention, x, function(i, y) cache[(i + 3) // 4][position[1]][(i - 1) % 4 + 1] = y end)
      attend(cache:reshape { 3, heads, -1, context, 4 }, position, mixed:reshape { heads, -1, 4 })
      linear(block.merge, mixed, update, x)
      linear(block.expand, x, function(i, y) hidden[i] = gelu(y) end)
      linear(block.contract, hidden, update, x)
    end
    linear(weights.output, x, function(i, y) logits[i] = y end)
    sampler()
    scores:argmax { out = token }
    position:assign(position + 1)
  end)
  return { step = step, token = token, position = position, logits = logits, sampler = sampler,
    temperature = temperature, seed = seed }
end
