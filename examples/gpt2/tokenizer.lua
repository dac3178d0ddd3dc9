--- GPT-2's tokenizer: byte-pair encoding of the bytes of each word. A token is its id in the file plus 1,
--- which is its row in the model's arrays.
local files = require "gpt2.files"
local rex = require "rex_pcre2"

-- PCRE's own \s takes in one character that Unicode no longer counts as a space.
local WORD <const> = rex.new((([[(*UTF)'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+]])
  :gsub("_", [[\t-\r\x{85}\p{Z}]])))
local END_OF_TEXT <const> = "<|endoftext|>"

-- The file spells each byte as a visible character.
local SPELLINGS, BYTES, spare = {}, {}, 256
for byte = 0, 255 do
  local code = byte
  if byte <= 32 or byte >= 127 and byte <= 160 or byte == 173 then code, spare = spare, spare + 1 end
  SPELLINGS[byte], BYTES[utf8.char(code)] = utf8.char(code), string.char(byte)
end

---@class gpt2.Tokenizer
---@field end_of_text integer
---@field package tokens table<string, integer> by spelling
---@field package spellings string[] by token
---@field package ranks table<string, integer> of the pairs that merge, spelled with a space between
local Tokenizer = {}
Tokenizer.__index = Tokenizer

---@param path string of tokenizer.json
---@param count integer how many tokens the model has
---@return gpt2.Tokenizer
function Tokenizer.load(path, count)
  local model, tokens, spellings, ranks = files.json(path).model, {}, {}, {}
  if type(model) ~= "table" or type(model.vocab) ~= "table" or type(model.merges) ~= "table" then
    files.refuse(path, "it has no vocabulary or no merges")
  end
  for spelling, id in pairs(model.vocab) do
    if math.type(id) ~= "integer" or id < 0 or id >= count then
      files.refuse(path, "'%s' has the id %s, but the model has %d tokens", spelling, id, count)
    end
    tokens[spelling], spellings[id + 1] = id + 1, spelling
  end
  local function token_of(text) return tokens[text] or files.refuse(path, "the vocabulary lacks '%s'", text) end
  for byte = 0, 255 do token_of(SPELLINGS[byte]) end
  for rank, merge in ipairs(model.merges) do
    local pair = type(merge) == "table" and ("%s %s"):format(merge[1], merge[2]) or tostring(merge)
    ranks[pair] = token_of((pair:gsub(" ", ""))) and rank
  end
  local tokenizer = { tokens = tokens, spellings = spellings, ranks = ranks, end_of_text = token_of(END_OF_TEXT) }
  return setmetatable(tokenizer, Tokenizer)
end

--- Appends a word's tokens. The pair of the lowest rank merges first, from left to right.
---@param word string
---@param tokens integer[]
function Tokenizer:add_word(word, tokens)
  -- A piece is known by its first byte's position. `waiting` has the positions of the pairs of each rank.
  local pieces, before, after, waiting = {}, {}, {}, {}
  local function rank_at(i)
    return pieces[i] and pieces[after[i]] and self.ranks[pieces[i] .. " " .. pieces[after[i]]]
  end
  local function note(i)
    local rank = rank_at(i)
    if not rank then return end
    waiting[rank] = waiting[rank] or {}
    table.insert(waiting[rank], i)
  end
  for i = 1, #word do pieces[i], before[i], after[i] = SPELLINGS[word:byte(i)], i - 1, i + 1 end
  for i = 1, #word do note(i) end
  while next(waiting) do
    local lowest = math.maxinteger
    for rank in pairs(waiting) do lowest = math.min(lowest, rank) end
    local positions = waiting[lowest]
    waiting[lowest] = nil
    table.sort(positions)
    for _, i in ipairs(positions) do
      if rank_at(i) == lowest then
        local right = after[i]
        pieces[i], pieces[right], after[i], before[after[right]] = pieces[i] .. pieces[right], nil, after[right], i
        note(before[i])
        note(i)
      end
    end
  end
  for i = 1, #word do tokens[#tokens + 1] = self.tokens[pieces[i]] end
end

---@param text string
---@param most integer
---@return integer[]? tokens nil if there are more than `most`
function Tokenizer:encode(text, most)
  local valid, at = utf8.len(text)
  if not valid then error(("the text is not UTF-8, at byte %d"):format(at), 0) end
  local tokens = {}
  for part in (text .. END_OF_TEXT):gmatch "(.-)<|endoftext|>" do
    for word in rex.gmatch(part, WORD) do
      self:add_word(word, tokens)
      if #tokens > most then return nil end
    end
    tokens[#tokens + 1] = self.end_of_text
  end
  tokens[#tokens] = nil
  return #tokens <= most and tokens or nil
end

--- A function from each token in turn to its text. A character that is split between tokens comes with its last
--- byte, and a stray byte becomes U+FFFD. With no token, it gives what it has held back.
---@return fun(token?: integer): string
function Tokenizer:decoder()
  local held = ""
  return function(token)
    local bytes, text = held .. (self.spellings[token] or ""):gsub(utf8.charpattern, BYTES), ""
    local open = token and (bytes:find "[\xC2-\xF4]$" or bytes:find "[\xE0-\xF4][\x80-\xBF]$"
      or bytes:find "[\xF0-\xF4][\x80-\xBF][\x80-\xBF]$") or #bytes + 1
    bytes, held = bytes:sub(1, open - 1), bytes:sub(open)
    while true do
      local valid, stray = utf8.len(bytes)
      if valid then return text .. bytes end
      text, bytes = text .. bytes:sub(1, stray - 1) .. "\u{FFFD}", bytes:sub(stray + 1)
    end
  end
end

return Tokenizer
