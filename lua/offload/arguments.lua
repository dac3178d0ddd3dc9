--- Reads a command line for the `offload` command and the examples. The options are those that the
--- help text lists, on lines such as "  -o, --output FILE  what it does".

---The operands in order, and each option's last value (true if it takes none) under its last name.
---@class offload.Arguments
---@field [integer] string
---@field [string] any
---@field all table<string, string[]> every value of each option

---Prints the help and exits on --help. Wrong usage exits with status 2.
---@param help string starts with "Usage: PROGRAM"
---@param words string[]
---@param options_first? boolean the first operand ends the options
---@return offload.Arguments given
---@return fun(problem: string) misused reports wrong usage and exits
return function(help, words, options_first)
  local given, options, program = { all = {} }, {}, help:match "^Usage: ([%l%d. ]*%l)"
  ---@return any never
  local function misused(problem)
    io.stderr:write(("%s: %s\n%s\nTry '%s --help'.\n"):format(program, problem, help:match "[^\n]*", program))
    os.exit(2, true)
  end
  for row in help:gmatch "\n  (%-.-)  " do
    local key, value = row:match "%-%-?([%w-]+) ?([^ ]*)$"
    given.all[key] = {}
    for name in row:gmatch "%-[%w-]+" do options[name] = { key = key, value = value ~= "" and value } end
  end
  local index, ended = 1, false
  while words[index] do
    local word = words[index]
    index = index + 1
    if ended or not word:find "^%-." then
      given[#given + 1], ended = word, ended or options_first == true
    elseif word == "--" then
      ended = true
    elseif word == "-h" or word == "--help" then
      os.exit(io.stdout:write(help, "\n"):flush() ~= nil, true)
    else
      local name, value = word:match(word:find "^%-%-" and "^([^=]+)=(.*)$" or "^(..)(.+)$")
      name = name or word
      local option = options[name] or misused(("unknown option '%s'"):format(word))
      if value and not option.value then misused(name .. " takes no value") end
      if option.value and not value then
        local what = name == "--" .. option.key and option.value:match "^%u%u+$" or "value"
        value, index = words[index] or misused(("%s needs a %s"):format(name, what)), index + 1
      end
      given[option.key] = value or true
      table.insert(given.all[option.key], value)
    end
  end
  return given, misused
end
