local harness = require "spec.support.harness"
local terminal = require "spec.support.terminal.session"

local COMMAND <const> = harness.quote(harness.build .. "/bin/offload")
local UP <const>, LEFT <const>, CONTROL_C <const>, CONTROL_D <const> = "\27[A", "\27[D", "\3", "\4"

local function open(command, history)
  local session = terminal.start(command or COMMAND, history)
  session:ready()
  return session
end

-- The kernel would run for minutes; closing the session ends it.
local function interrupt_a_wait(session)
  session:enter "slow = dev:kernel [[kernel void slow(global volatile uint *a) {"
  session:enter "  for (long i = 0; i < 1L << 38; i++) a[0] = a[0] * 3 + 1; }]]"
  session:type "cell = dev:zeros(1, 'u32') slow(1, cell) print('wai' .. 'ting') print(cell[1])\r"
  session:expect "waiting\n"
  assert.equal("", session.terminal:read(0.1))
  session:type(CONTROL_C)
  assert.matches("interrupted", session:ready())
  assert.equal("u32", session:enter "cell.dtype")
end

describe("the prompt", function()
  it("prints values, and leaves on Ctrl-D", function()
    local session <close> = open()
    assert.equal("3\ttext\tnil", session:enter "1 + 2, 'text', nil")
    assert.equal("6", session:enter "_ * 2")
    assert.equal("", session:enter "x = 1")
    assert.equal("", session:enter "")
    assert.equal("héllo", session:enter "'héllo'")
    assert.equal([["\0\255"]], session:enter [["\0\255"]])
    session:type(CONTROL_D)
    assert.equal(0, session:status())
  end)

  it("shows tables, with cycles and long lists cut", function()
    local session <close> = open()
    assert.equal([[{ 1, "two", ["a b"] = {}, z = { true } }]], session:enter "{ 1, 'two', z = { true }, ['a b'] = {} }")
    session:enter "t = {} t.self = t"
    assert.equal("{ self = <cycle> }", session:enter "t")
    assert.matches("%.%.%. 940 more,\n}$", session:enter "{ ('x'):rep(1000):byte(1, -1) }")
  end)

  it("continues an unfinished entry", function()
    local session <close> = open()
    session:enter "function twice(x)"
    session:enter "\treturn 2 * x -- a comment"
    session:enter "end"
    session:enter "twice(4) +"
    assert.equal("9", session:enter "1")
    session:enter "[=[a"
    assert.equal("a\nb", session:enter "b]=]")
  end)

  it("keeps locals, shared with the functions that use them", function()
    local session <close> = open()
    session:enter "local count, unset = 1"
    session:enter "local function bump() count = count + 1 return count end"
    session:enter "count = 10"
    assert.equal("11\t11\tnil", session:enter "bump(), count, _G.count")
    session:enter "unset = 4; local count = 'new'; local limit <const> = 5; do local inner = 1 end"
    assert.equal("12\tnew\t5\tnil\t4\tnil", session:enter "bump(), count, limit, inner, unset, _G.unset")
    assert.equal("5", session:enter "if limit then return limit end")
  end)

  it("reports errors and goes on", function()
    local session <close> = open()
    assert.equal("prompt:1: boom", session:enter "error 'boom'")
    assert.matches("^prompt:1: unexpected symbol", session:enter "x = = 1")
    assert.matches("^prompt:1: .*bogus", session:enter "local dev = offload.device 'bogus'")
    assert.matches("broken", session:enter "setmetatable({}, { __tostring = function() error 'broken' end })")
    assert.equal("2", session:enter "2")
  end)

  it("edits lines, and keeps their history between sessions", function()
    local history = harness.folder() .. "/history"
    do
      local session <close> = open(nil, history)
      assert.equal("123", session:enter("13" .. LEFT .. "2"))
      session:enter "6 *"
      assert.equal("42", session:enter "7")
    end
    local session <close> = open(nil, history)
    assert.matches("\n123$", session:enter(UP .. UP))
    session:type "\0186 *\5\r"
    session:expect "\n42\n"
  end)

  it("completes globals, locals, fields, methods and kernels", function()
    local session <close> = open()
    assert.equal("function", session:enter "type(offl\t.devices)")
    session:enter "local processor = offload.device 'host'"
    assert.equal("host", session:enter "proce\t.backe\t")
    assert.equal("2", session:enter "#processor:aran\t(2)")
    session:enter "prog = processor:program 'kernel void diffuse(global int *a) {}'"
    assert.equal("diffuse", session:enter "prog.dif\t.name")
    session:type "processor:pro\t\t"
    session:expect "program +program_file"
  end)

  it("drops the entry on Ctrl-C, and stops a loop", function()
    local session <close> = open()
    session:enter "if true then"
    session:type("half" .. CONTROL_C)
    session:ready()
    assert.equal("1", session:enter "1")
    for _ = 1, 2 do
      session:type "print('sp' .. 'inning') while true do end\r"
      session:expect "spinning\n"
      session:type(CONTROL_C)
      assert.matches("interrupted", session:ready())
    end
    assert.equal("2", session:enter "2")
  end)

  it("opens after a script with -i, and reads plainly from a pipe", function()
    local session <close> = open(COMMAND .. " -e 'answer = 42' -i")
    assert.equal("42", session:enter "answer")
    assert.matches("> > 3\n> \n$", (harness.shell([[printf 'local a = 3\na' | ]] .. COMMAND .. " -i")))
  end)

  it("ends a script with 130 on Ctrl-C", function()
    local session <close> = terminal.start(COMMAND .. [[ -e 'print "started" while true do end']])
    session:expect "started\n"
    session:type(CONTROL_C)
    assert.equal(130, session:status())
  end)
end)

harness.each_device("the prompt", function(dev)
  it("shows arrays, times work, and leaves a wait on Ctrl-C", function()
    local session <close> = open(COMMAND .. " --device " .. dev.id)
    session:enter "local dev = offload.device()"
    session:enter "local a <close> = dev:arange(100, 'i32')"
    assert.matches("^i32%[100%] on " .. dev.id .. "\n.*0.* 99", session:enter "a")
    assert.matches("198", session:enter "2 * a")
    assert.equal("100", session:enter "_.siz\t")
    assert.matches("from 0 to 198", session:enter "show(2 * a)")
    assert.matches("\27%[38;5;%d+;48;5;%d+m▀", session:enter "show(a:reshape { 10, 10 })")
    assert.matches(" on " .. dev.id, session:enter "time(function() a:fill(1) end)", 1, true)
    interrupt_a_wait(session)
  end)
end)

describe("the stock interpreter", function()
  it("has help, time and show, and leaves a wait on Ctrl-C", function()
    local session <close> = open "lua5.4 -i -l offload"
    session:enter "dev = offload.device 'host'"
    assert.matches("dev:zeros%(", session:enter "offload.help(dev.zeros)")
    assert.matches("from 0 to 9", session:enter "offload.show(dev:arange(10))")
    assert.matches("in all", session:enter "offload.time(function() dev:zeros(4) end)")
    interrupt_a_wait(session)
  end)
end)
