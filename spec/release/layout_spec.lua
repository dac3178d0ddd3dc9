-- Applications and plugins are compiled against include/, so what a release had there may not move.
local harness = require "spec.support.harness"

-- Each structure's size on a 64-bit machine, and its fields as name:offset+size.
local STRUCTURES = {
  offload_device_info = { 488, [[
    name:0+128 vendor:128+64 driver:192+128 target:320+64 type:384+4 features:388+4 formats:392+4 path:396+12
    depth:408+4 compute_units:412+4 max_group:416+4 max_group_sizes:420+12 max_groups:432+24 memory:456+8
    max_allocation:464+8 local_memory:472+8 max_argument_bytes:480+8]] },
  offload_native = { 24, "context:0+8 device:8+8 queue:16+8" },
  offload_memory = { 48, "kind:0+4 origin:4+4 size:8+8 address:16+8 host:24+8 handle:32+8 state:40+8" },
  offload_span = { 24, "memory:0+8 offset:8+8 size:16+8" },
  offload_ipc_handle = { 136, "bytes:0+128 size:128+4 descriptor:132+4" },
  offload_parameter = { 48, [[
    name:0+8 type_name:8+8 space:16+4 access:20+4 type:24+4 lanes:28+4 size:32+4 alignment:36+4 offset:40+4
    either_sign:44+1]] },
  offload_signature = { 40, [[
    name:0+8 parameters:8+8 parameter_count:16+4 argument_bytes:20+4 uses:24+4 required_group:28+12]] },
  offload_image = { 80, [[
    format:0+4 bytes:8+8 size:16+8 name:24+8 options:32+8 option_count:40+4 fast_math:44+1 signatures:48+8
    signature_count:56+4 variables:64+8 variable_count:72+4]] },
  offload_function_info = { 24, "max_group:0+4 preferred_group:4+4 local_bytes:8+8 uneven_groups:16+1" },
  offload_range = { 40, "global:0+24 group:24+12 dimensions:36+4" },
  offload_launch = { 64, "function:0+8 signature:8+8 range:16+40 arguments:56+8" },
  offload_copy = { 48, "to:0+24 from:24+24" },
  offload_fill = { 40, "to:0+24 pattern:24+8 pattern_size:32+4" },
  offload_control = { 64, "flag:0+24 mask:24+8 trips:32+24 max_trips:56+8" },
  offload_command = { 72, "kind:0+4 launch:8+64 copy:8+48 fill:8+40 control:8+64" },
  offload_graph_node = { 112, [[
    command:0+72 parent:72+4 false_arm:76+1 after:80+8 after_count:88+4 alternatives:96+8
    alternative_count:104+4]] },
  offload_event_commons = { 24, "words:0+8 is_orphan:8+8 context:16+8" },
  offload_plugin = { 320, [[
    version:0+4 name:8+8 start:16+8 describe_device:24+8 open_device:32+8 acquire_memory:40+8
    release_memory:48+8 load_program:56+8 unload_program:64+8 find_function:72+8 create_queue:80+8
    destroy_queue:88+8 submit:96+8 upload:104+8 download:112+8 create_event:120+8 destroy_event:128+8
    record_event:136+8 queue_wait:144+8 wait_event:152+8 event_interval:160+8 recognise:168+8 save_program:176+8
    list_kernels:184+8 find_global:192+8 create_graph:200+8 patch_graph:208+8 run_graph:216+8
    destroy_graph:224+8 export_memory:232+8 import_memory:240+8 export_event:248+8 import_event:256+8
    share_event:264+8 enable_peer:272+8 prefault:280+8 adopt_device:288+8 close_device:296+8 adopt_queue:304+8
    get_native:312+8]] },
  offload_view = { 560, [[
    type:0+4 rank:4+4 shape:8+256 strides:264+256 kind:520+4 address:528+8 handle:536+8 offset:544+8 host:552+8]] },
}

local CONSTANTS = [[
  OK=0 INVALID=1 NO_MEMORY=2 UNSUPPORTED=3 NOT_FOUND=4 COMPILE_FAILED=5 DEVICE_LOST=6 INTERRUPTED=7 FAILED=8
  CPU=0 GPU=1 ACCELERATOR=2
  FEATURE_F64=1 FEATURE_F16=2 FEATURE_SHARED_MEMORY=4 FEATURE_IPC_MEMORY=8 FEATURE_IPC_EVENTS=16 FEATURE_GLOBALS=32
  FEATURE_HOST_CALLS=64 FEATURE_NATIVE_GRAPHS=128 FEATURE_GRAPH_CONTROL=256 FEATURE_SUITS_ZERO_COPY=512
  FEATURE_ATOMICS_64=1024
  OPENCL_C=0 CUDA_C=1 SPIRV=2 COMPILED=3 BINARY=4 SAVED=5
  DEVICE_MEMORY=0 HOST_MEMORY=1 SHARED_MEMORY=2
  ALLOCATED=0 EXPORTABLE=1 PINNED=2 WRAPPED=3 IMPORTED=4 GLOBAL=5
  I8=0 U8=1 I16=2 U16=3 I32=4 U32=5 I64=6 U64=7 F16=8 F32=9 F64=10 BOOL=11 OPAQUE=12
  BY_VALUE=0 GLOBAL_POINTER=1 CONSTANT_POINTER=2 LOCAL_POINTER=3
  READ=1 WRITE=2 READ_WRITE=3
  USES_GROUPS=1 USES_GLOBAL_SIZE=2 USES_GLOBALS=4 USES_PRINTF=8 USES_HOST_CALLS=16
  NOTHING=0 LAUNCH=1 COPY=2 FILL=3 LOOP=4 BRANCH=5
  EVENT_TIMED=1 EVENT_EXPORTABLE=2
  EVENT_WORDS=4
]]

-- Has the C compiler check each condition against the headers.
local function check(conditions)
  local lines = { "#include <offload.h>" }
  for _, condition in ipairs(conditions) do
    lines[#lines + 1] = ('_Static_assert(%s, "%s");'):format(condition, condition)
  end
  local path = harness.write(harness.folder() .. "/layout.c", table.concat(lines, "\n"))
  return harness.shell("cc -fsyntax-only -Iinclude " .. harness.quote(path))
end

describe("the public headers", function()
  it("keep the size and the layout of each structure", function()
    local conditions = {}
    for name, layout in pairs(STRUCTURES) do
      conditions[#conditions + 1] = ("sizeof(%s) == %d"):format(name, layout[1])
      for field, offset, size in layout[2]:gmatch "([%w_]+):(%d+)%+(%d+)" do
        conditions[#conditions + 1] = ("offsetof(%s, %s) == %s && sizeof ((%s *)0)->%s == %s")
          :format(name, field, offset, name, field, size)
      end
    end
    assert.same({ "", 0 }, { check(conditions) })
    assert.matches("offload_span", (check { "sizeof(offload_span) == 1" }))
  end)

  it("keep the value of each constant", function()
    local conditions = {}
    for name, value in CONSTANTS:gmatch "([%w_]+)=(%d+)" do
      conditions[#conditions + 1] = ("OFFLOAD_%s == %s"):format(name, value)
    end
    assert.same({ "", 0 }, { check(conditions) })
  end)

  it("have no structure whose layout is left free", function()
    local found = {}
    for name in harness.shell "cat include/*.h":gmatch "struct ([%w_]+) {" do
      found[name] = STRUCTURES[name] or "not pinned"
    end
    assert.same(STRUCTURES, found)
  end)
end)
