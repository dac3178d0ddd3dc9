-- The pages of a manual, and the Lua blocks in them.
local harness = require "spec.support.harness"

local manual = {}

-- The README and the pages of docs/ in the tree at `root`, each as its path there and its text.
function manual.pages(root)
  local pages = {}
  local listing = harness.shell(("cd %s && find README.md docs -name '*.md' | sort"):format(harness.quote(root)))
  for path in listing:gmatch "[^\n]+" do
    pages[#pages + 1] = { path = path, text = harness.read(root .. "/" .. path) }
  end
  return pages
end

-- Each block is padded to its place in the page, so that errors give the page's line.
local function blocks_of(text)
  local blocks, open, number = {}, nil, 0
  for line in text:gmatch "([^\n]*)\n?" do
    number = number + 1
    if open and line:find "^%s*```" then
      blocks[#blocks + 1], open = table.concat(open, "\n"), nil
    elseif open then
      open[#open + 1] = line
    elseif line:find "^%s*```lua" then
      open = { ("\n"):rep(number - 1) }
    end
  end
  assert(not open, "a block does not end")
  return blocks
end

-- A page's blocks make one chunk, so a block may use the locals of those before it.
function manual.program_of(text)
  local program, lines = "", 0
  for _, block in ipairs(blocks_of(text)) do
    program = program .. block:sub(lines + 1) .. "\n;"
    lines = select(2, program:gsub("\n", ""))
  end
  return program
end

-- Runs a page's blocks in a new folder, on `dev` or the default device, and returns as harness.shell does.
function manual.run(page, dev)
  local folder = harness.folder()
  harness.write(folder .. "/page.lua", manual.program_of(page.text))
  local start = ("assert(load(io.open('page.lua'):read 'a', %q))()"):format("@" .. page.path)
  local command = "cd %s && %s timeout 120 lua5.4 -e %s"
  return harness.shell(command:format(harness.quote(folder), dev and "OFFLOAD_DEVICE=" .. dev.id or "",
    harness.quote(start)))
end

return manual
