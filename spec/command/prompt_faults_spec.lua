local harness = require "spec.support.harness"
local terminal = require "spec.support.terminal.session"

harness.each_device("the prompt", function(dev)
  it("survives kernels that go out of bounds, and keeps its variables", function()
    local session <close> = terminal.start(harness.quote(harness.build .. "/bin/offload") .. " --device " .. dev.id)
    session:ready()
    session:enter "dev = offload.device()"
    session:enter "x, y = dev:zeros(1000), dev:full(1000, 7)"
    session:enter "k = dev:parfor('float *v', 'v[i] = 1;')"
    assert.matches("^prompt:1: kernel 'parfor' wrote out of bounds at body:1: v%[10%d%d%] of 1000 elements",
      session:enter "k(1100, x) dev:sync()")

    session:enter "share = dev:kernel [[kernel void share(global float *v, local float *room) {"
    session:enter "room[get_local_id(0)] = 2; barrier(CLK_LOCAL_MEM_FENCE); v[get_global_id(0)] = room[0]; }]]"
    assert.matches("out of bounds at source:2: room%[%d+%] of 2 elements",
      session:enter "share({ 8, group = { 8 } }, x, offload.scratch(8)) dev:sync()")

    if session:enter "k.checks" == "all" then
      session:enter "gather = dev:parfor('float *v, const float *from, const int *at', 'v[i] = from[at[i]];')"
      assert.equal("", session:enter "gather(2, x, y, dev:array({ 0, 1 << 30 }, 'i32'))")
      assert.matches("read out of bounds at body:1: from[1073741824] of 1000 elements", session:enter "x[1]", 1, true)
    end
    assert.equal("1.0\t7.0\t7.0", session:enter "k(1000, x) return x[1000], y[1], y[1000]")
  end)
end)
