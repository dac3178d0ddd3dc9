local manual = require "spec.support.manual"
local surface = require "spec.support.surface"

local pages, program_of = manual.pages ".", manual.program_of

describe("the manual", function()
  it("has pages with examples", function()
    assert.equal("\nx = 1\n;\n\n\ny = 2\n;", program_of "```lua\nx = 1\n```\ntext\n```lua\ny = 2\n```\n```text\nz\n```")
    assert.is_true(#pages > 0)
  end)

  for _, page in ipairs(pages) do
    if program_of(page.text) ~= "" then
      it("has examples that run in " .. page.path, function()
        local output, status = manual.run(page)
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
    local text = table.concat(texts)
    local standard = text:match "| The standard's.-\n\n" -- standard_spec.lua checks where each of those is
    for _, entry in ipairs(surface()) do
      -- A method is written `x:name`; the functions of offload.math may be listed bare.
      local before = entry.owner == "offload" and "offload%." or entry.owner:find "^offload%." and "[.` ]" or ":"
      local is_named = text:find(before .. entry.name .. "%f[^%w_]") or standard:find("`" .. entry.name .. "`")
      missing[#missing + 1] = not is_named and entry.title or nil
    end
    assert.same({}, missing)
  end)
end)
