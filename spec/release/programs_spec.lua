-- A program that follows a release's manual keeps working. This takes each release's examples and
-- manual from the git history, and runs them on today's library, on the default device.
local harness = require "spec.support.harness"
local manual = require "spec.support.manual"
local offload = require "offload"

local RELEASES = { ["0.1.0"] = "0becfcc" }

local quote = harness.quote
local build = harness.shell("realpath " .. quote(harness.build)):gsub("\n$", "")

for version, commit in pairs(RELEASES) do
  describe("release " .. version, function()
    local tree = harness.folder()
    local _, missing = harness.shell(("git archive -o %s/tree.tar %s README.md docs examples include")
      :format(quote(tree), commit))
    if missing ~= 0 then
      return it("keeps its programs working", function() pending("there is no git history with commit " .. commit) end)
    end

    local function run(command)
      local output, status = harness.shell(("cd %s && timeout 300 %s"):format(quote(tree), command))
      assert.equal(0, status, output)
      return output
    end
    local function script(words) return run(quote(build .. "/bin/offload") .. " examples/" .. words) end

    -- Compiles against the release's own headers, and links today's shared library.
    local function application(source, arguments)
      run(("cc -Iinclude examples/%s $(pkg-config --cflags --libs %s) -Wl,-rpath,%s -lm -o application")
        :format(source, quote(build .. "/lua-offload.pc"), quote(build)))
      return run("./application " .. arguments)
    end

    run "tar -xf tree.tar"

    for _, page in ipairs(manual.pages(tree)) do
      if manual.program_of(page.text) ~= "" then
        it("keeps the examples of its " .. page.path .. " working", function()
          local output, status = manual.run(page)
          assert.equal(0, status, output)
        end)
      end
    end

    it("keeps its C application working", function()
      local output = application("embed/particles.c", "examples/embed/particles.lua 400")
      assert.is_true(tonumber(output:match "scene=fall height=(%S+)\n$") < -0.7, output)
    end)

    it("keeps its plugin working", function()
      assert.equal("tiny:0\t0.0 10.0 20.0 30.0\n", application("plugin/tiny.c", ""))
    end)

    it("keeps solve.lua working", function()
      if not offload.device():has "f64" then return pending "the device has no double precision" end
      assert.is_true(tonumber(script "solve.lua":match "residual=(%S+) seconds") < 1e-7)
    end)

    it("keeps cavity.lua working", function()
      assert.is_true(tonumber(script "cavity.lua flow.png":match "\nmax_error=(%S+)\n$") < 0.01)
    end)

    it("keeps filter.lua working", function()
      local host = offload.device "host"
      offload.save(tree .. "/in.png", host:array({ { 255, 255, 204, 204 } }, "u8"))
      script "filter.lua in.png out.png"
      assert.same({ { 255, 133, 106, 204 } }, host:load(tree .. "/out.png"):totable())
    end)

    it("keeps pipeline.lua working", function()
      assert.matches("summed 12 frames, with 0 wrong pixels", script "pipeline.lua 12")
    end)

    it("keeps shock.lua working", function()
      if not offload.device():has "f64" then return pending "the device has no double precision" end
      assert.near(0.42632, tonumber(script "shock.lua":match "\n0%.59 +(%S+)"), 3e-3)
    end)
  end)
end
