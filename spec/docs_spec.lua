local harness = require "spec.support.harness"
local surface = require "spec.support.surface"

local pages = {}
for path in harness.shell("find README.md docs -name '*.md' 2>/dev/null | sort"):gmatch "[^\n]+" do
  pages[#pages + 1] = { path = path, text = harness.read(path) }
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
local function program_of(text)
  local program, lines = "", 0
  for _, block in ipairs(blocks_of(text)) do
    program = program .. block:sub(lines + 1) .. "\n;"
    lines = select(2, program:gsub("\n", ""))
  end
  return program
end

describe("the manual", function()
  it("has pages with examples", function()
    assert.equal("\nx = 1\n;\n\n\ny = 2\n;", program_of "```lua\nx = 1\n```\ntext\n```lua\ny = 2\n```\n```text\nz\n```")
    assert.is_true(#pages > 0)
  end)

  for _, page in ipairs(pages) do
    local program = program_of(page.text)
    if program ~= "" then
      it("has examples that run in " .. page.path, function()
        local folder = harness.folder()
        harness.write(folder .. "/page.lua", program)
        local start = ("assert(load(io.open('page.lua'):read 'a', %q))()"):format("@" .. page.path)
        local output, status = harness.shell(("cd %s && timeout 120 lua5.4 -e %s")
          :format(harness.quote(folder), harness.quote(start)))
        assert.equal(0, status, output)
      end)
    end
  end

  it("has no broken link between its files", function()
    for _, page in ipairs(pages) do
      for target in page.text:gsub("```.-```", ""):gsub("`[^`\n]*`", ""):gmatch "%]%(([^#)]+)[^)]*%)" do
        if not target:find "^%a+:" then
          local file <close> = io.open((page.path:match "^.*/" or "") .. target)
          assert(file, ("%s links to %s"):format(page.path, target))
        end
      end
    end
  end)

  it("names every public function", function()
    local texts, missing = {}, {}
    for _, page in ipairs(pages) do
      if page.path ~= "README.md" then texts[#texts + 1] = page.text end
    end
    local manual = table.concat(texts)
    for _, entry in ipairs(surface()) do
      -- A method is written `x:name`; the functions of offload.math may be listed bare.
      local before = entry.owner == "offload" and "offload%." or entry.owner:find "^offload%." and "[.` ]" or ":"
      if not manual:find(before .. entry.name .. "%f[^%w_]") then missing[#missing + 1] = entry.title end
    end
    assert.same({}, missing)
  end)
end)
