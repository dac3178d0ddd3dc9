local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local quote, shell = harness.quote, harness.shell

-- Stands in for offload-cc, and counts its starts.
local function counting_compiler()
  local folder = harness.folder()
  local real = shell("realpath " .. quote(programs.compiler)):gsub("\n$", "")
  harness.write(folder .. "/runs", "")
  harness.write_script(folder .. "/cc", ('echo >>%s\nexec %s "$@"'):format(quote(folder .. "/runs"), quote(real)))
  return folder .. "/cc", function() return #harness.read(folder .. "/runs") end
end

local function script(selector, ...)
  return ([[
    local programs = require "spec.support.programs"
    local dev = require("offload").device %q
    for _, n in ipairs { %s } do
      io.write(programs.value(dev:kernel(programs.storing "N", { defines = { N = n, A = 1, B = 2, C = 3 } })), " ")
    end]]):format(selector, table.concat({ ... }, ", "))
end

local function entries(folder)
  local paths = {}
  for path in shell("find " .. quote(folder) .. " -type f"):gmatch "[^\n]+" do paths[#paths + 1] = path end
  return paths
end

harness.each_device("the cache", function(dev)
  it("spares a new process the compiler", function()
    local compiler, runs = counting_compiler()
    local environment = { OFFLOAD_CACHE_DIR = harness.folder() .. "/with spaces/below", OFFLOAD_CC = compiler }
    assert.matches("7 $", (harness.run(script(dev.id, 7), environment)))
    local cold = runs()
    assert.is_true(cold >= 1)
    assert.matches("7 7 $", (harness.run(script(dev.id, 7, 7), environment)))
    assert.equal(cold, runs())
    environment.OFFLOAD_CC = "/no/such"
    assert.matches("7 $", (harness.run(script(dev.id, 7), environment)))
  end)

  it("survives processes that race on it, and leaves only what one would", function()
    local path, alone, raced = harness.write(os.tmpname(), script(dev.id, 5)), harness.folder(), harness.folder()
    local race = "for i in %s; do OFFLOAD_CACHE_DIR=%s lua5.4 %s & done; wait"
    assert.equal("5 ", (shell(race:format("1", alone, path))))
    assert.equal(("5 "):rep(8), (shell(race:format("1 2 3 4 5 6 7 8", raced, path))))
    assert.is_true(#entries(alone) >= 1)
    assert.equal(#entries(alone), #entries(raced))
  end)

  it("builds again after its entries are cut short", function()
    local environment = { OFFLOAD_CACHE_DIR = harness.folder() }
    harness.run(script(dev.id, 6), environment)
    local path = entries(environment.OFFLOAD_CACHE_DIR)[1]
    local size = #harness.read(path)
    shell(("truncate -s %d %s/*"):format(size // 2, environment.OFFLOAD_CACHE_DIR))
    assert.same({ "6 ", 0 }, { harness.run(script(dev.id, 6), environment) })
    assert.is_true(#harness.read(path) > size // 2)
  end)
end)

describe("the cache", function()
  local folder, compiler, environment

  before_each(function()
    folder, compiler = harness.folder() .. "/cache", counting_compiler()
    environment = { OFFLOAD_CACHE_DIR = folder, OFFLOAD_CC = compiler }
  end)

  -- Builds a program for each number in a new process, and returns how many were compiled.
  local function compiled(...)
    environment.OFFLOAD_INFO = "compiles"
    local output = harness.run(script("host", ...), environment)
    assert.equal(table.concat({ ... }, " ") .. " ", (output:gsub("offload: [^\n]*\n", "")))
    return select(2, output:gsub(" compiled in ", ""))
  end

  it("tells options and compilers apart", function()
    assert.equal(2, compiled(1, 2, 1))
    shell("touch -d yesterday " .. quote(compiler))
    assert.equal(1, compiled(1))
  end)

  it("builds a damaged or misplaced entry again", function()
    compiled(2)
    local other = harness.read(entries(folder)[1])
    os.remove(entries(folder)[1])
    compiled(1)
    local path = entries(folder)[1]
    local whole = harness.read(path)
    local middle = #whole // 2
    local flipped = whole:sub(1, middle - 1) .. string.char(whole:byte(middle) ~ 1) .. whole:sub(middle + 1)
    for _, damaged in ipairs { "", whole:sub(1, middle), flipped, other } do
      harness.write(path, damaged)
      assert.equal(1, compiled(1, 1))
    end
  end)

  it("is private, and does not trust what others can write", function()
    compiled(1)
    local path = entries(folder)[1]
    assert.equal("700\n600\n", (shell(("stat -c %%a %s %s"):format(folder, path))))
    shell("chmod o+w " .. path)
    assert.equal(1, compiled(1, 1))
    shell("chmod o+w " .. folder)
    assert.equal(2, compiled(1, 1))
  end)

  it("is done without when it cannot be made, or is turned off", function()
    environment.OFFLOAD_CACHE_DIR = compiler .. "/below a file"
    assert.equal(2, compiled(1, 1))
    environment = { OFFLOAD_CC = compiler, OFFLOAD_CACHE_DIR = "", XDG_CACHE_HOME = "", HOME = "" }
    assert.equal(1, compiled(1))
    environment = { OFFLOAD_CC = compiler, OFFLOAD_CACHE_DIR = folder, OFFLOAD_CACHE_SIZE = "0" }
    assert.equal(1, compiled(1))
    assert.is_nil(io.open(folder))
  end)

  it("is under the home folder by default", function()
    environment = { OFFLOAD_CC = compiler, OFFLOAD_CACHE_DIR = "", XDG_CACHE_HOME = "", HOME = folder }
    compiled(1)
    assert.matches("/.cache/lua%-offload/%x+%.entry$", entries(folder)[1])
  end)

  it("stays under its cap by dropping the least recently used, and only its own files", function()
    compiled(1)
    local blocks = -(-#harness.read(entries(folder)[1]) // 4096)
    harness.write(folder .. "/notes.txt", "mine")
    environment.OFFLOAD_CACHE_SIZE = blocks * 10 .. "K" -- two and a half entries
    assert.same({ 1, 0, 1 }, { compiled(2), compiled(1), compiled(3) })
    assert.equal(3, #entries(folder))
    assert.equal(0, compiled(1, 3))
    assert.equal(1, compiled(2))
    assert.equal("mine", harness.read(folder .. "/notes.txt"))
  end)
end)
