local harness = require "spec.support.harness"
local manual = require "spec.support.manual"
local surface = require "spec.support.surface"

local pages, program_of = manual.pages ".", manual.program_of

local function anchors_of(text)
  local anchors = {}
  for heading in ("\n" .. text):gmatch "\n#+ ([^\n]*)" do
    anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

describe("the manual", function()
  it("has pages with examples", function()
    assert.equal("\nx = 1\n;\n\n\ny = 2\n;", program_of "```lua\nx = 1\n```\ntext\n```lua\ny = 2\n```\n```text\nz\n```")
    assert.is_true(#pages > 0)
  end)

  for _, page in ipairs(pages) do
    if program_of(page.text) ~= "" then
      it("has examples that run in " .. page.path, function()
        local output, status = manual.run(page, harness.devices()[1])
        assert.equal(0, status, output)
      end)
    end
  end

  it("has no broken link between its files, or to their headings", function()
    local broken = {}
    for _, page in ipairs(pages) do
      for target, anchor in page.text:gsub("```.-```", ""):gsub("`[^`\n]*`", ""):gmatch "%]%(([^#)]*)#?([^)]*)%)" do
        local path = target == "" and page.path or (page.path:match "^.*/" or "") .. target
        local file <close> = io.open(path)
        local is_whole = target:find "^%a+:" or file and (anchor == "" or anchors_of(file:read "a")[anchor])
        broken[#broken + 1] = not is_whole and ("%s links to %s#%s"):format(page.path, target, anchor) or nil
      end
    end
    assert.same({}, broken)
  end)

  it("lists each page in the index of its folder", function()
    for _, page in ipairs(pages) do
      local folder, name = page.path:match "^(.*/)(.*)"
      if folder and name ~= "README.md" then
        assert(harness.read(folder .. "README.md"):find("(" .. name .. ")", 1, true), page.path)
      end
    end
  end)

  it("names every public function in its users' pages", function()
    local texts, missing = {}, {}
    for _, page in ipairs(pages) do
      if page.path:find "^docs/[^/]*$" then texts[#texts + 1] = page.text end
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
