local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local raises, quote = harness.raises, harness.quote

local LANGUAGE = programs.fixtures .. "language.cl"
local STORAGE = { Workgroup = 4, CrossWorkgroup = 5, Private = 6, Function = 7, Generic = 8 }

-- The module of `kernel void fill(int *target, int value) { *target = value; }`.
local function assemble(storage, order, memory_model)
  local words = { 0x07230203, 0x10000, 0, 9, 0 }
  local function add(opcode, ...)
    local operands = {}
    for _, operand in ipairs { ... } do
      if type(operand) == "string" then
        for word in (operand .. ("\0"):rep(4 - #operand % 4)):gmatch "...." do
          operands[#operands + 1] = string.unpack("<I4", word)
        end
      else
        operands[#operands + 1] = operand
      end
    end
    words[#words + 1] = #operands + 1 << 16 | opcode
    table.move(operands, 1, #operands, #words + 1, words)
  end
  local void, int, pointer, signature, fill, target, value, label = 1, 2, 3, 4, 5, 6, 7, 8
  add(17, 4) -- OpCapability Addresses
  add(17, 6) -- OpCapability Kernel
  add(14, 2, memory_model or 2) -- OpMemoryModel Physical64 OpenCL
  add(15, 6, fill, "fill") -- OpEntryPoint Kernel
  add(5, target, "target") -- OpName
  add(19, void) -- OpTypeVoid
  add(21, int, 32, 0) -- OpTypeInt
  add(32, pointer, storage, int) -- OpTypePointer
  add(33, signature, void, pointer, int) -- OpTypeFunction
  add(54, void, fill, 0, signature) -- OpFunction
  add(55, pointer, target) -- OpFunctionParameter
  add(55, int, value)
  add(248, label) -- OpLabel
  add(62, target, value, 2, 4) -- OpStore Aligned
  add(253) -- OpReturn
  add(56) -- OpFunctionEnd
  return string.pack((order or "<") .. ("I4"):rep(#words), table.unpack(words))
end

local emitted, no_translator = programs.compile(LANGUAGE, "spirv")
if no_translator then assert(no_translator:find "needs llvm%-spirv", no_translator) end

-- `it`, or a pending test if anything is missing.
local function needing(missing)
  return missing and function(title) pending(title .. ": " .. missing) end or it
end

local function needing_tool(tool, name)
  return needing(no_translator and "no llvm-spirv" or not tool and "no " .. name)
end

describe("emitted SPIR-V", function()
  local validator, ocloc = programs.find_tool "spirv-val", programs.find_tool "ocloc"

  needing_tool(validator, "spirv-val")("is valid for OpenCL", function()
    local path = harness.write(os.tmpname(), emitted)
    assert.same({ "", 0 }, { harness.shell(validator .. " --target-env opencl2.2 " .. path) })
  end)

  needing_tool(ocloc, "ocloc")("is accepted by Intel's GPU compiler", function()
    local folder = harness.folder()
    harness.write(folder .. "/k.spv", emitted)
    local command = "cd %s && env -u LD_PRELOAD ocloc compile -spirv_input -file k.spv -device tgllp"
    local output, status = harness.shell(command:format(quote(folder)))
    assert.equal(0, status, output)
  end)

  it("never has a pointer parameter with no address space", function()
    local image, message = programs.compile(harness.write(os.tmpname(), "kernel void k(float *x) {}"), "spirv")
    assert.is_nil(image)
    assert.matches("must reside in '__global'", message)
  end)
end)

harness.each_device("SPIR-V", function(dev)
  local takes = dev.backend ~= "opencl" or dev:has "spirv"
  local loading = needing(no_translator and "no llvm-spirv" or not takes and "the driver takes no SPIR-V")

  it("is refused, by kernel and parameter, when a pointer has no proper address space", function()
    for _, name in ipairs { "Function", "Generic" } do
      raises(function() dev:program(assemble(STORAGE[name])) end, "'fill'", "parameter 1 (target)", name)
    end
    raises(function() dev:program(assemble(STORAGE.Private)) end, "'fill'", "address space")
  end)

  if not takes then
    it("is refused by a driver that takes none", function()
      raises(function() dev:program(assemble(STORAGE.CrossWorkgroup)) end, dev.id, "does not take SPIR-V")
    end)
  end

  loading("from offload-cc gives right results, with the types as written", function()
    local prog = dev:program(emitted)
    programs.check_language(assert, prog)
    assert.same({ name = "in", type = "real *", dtype = "f32", space = "global", access = "read" },
      prog.mixture.params[2])
    local signed = dev:zeros(8, "i32")
    raises(function() prog.total({ 8, group = 8 }, signed, signed, require("offload").scratch(32)) end, "u32")
    raises(function() prog.total({ 8, group = 4 }, signed, signed, require("offload").scratch(32)) end, "8")
  end)

  loading("from elsewhere takes integers of either sign, in either byte order", function()
    local unsigned, signed = dev:zeros(1, "u32"), dev:zeros(1, "i32")
    dev:kernel(assemble(STORAGE.CrossWorkgroup, "<"))(1, unsigned, 4000000000)
    local fill = dev:kernel(assemble(STORAGE.CrossWorkgroup, ">"))
    fill(1, signed, -5)
    assert.same({ 4000000000, -5 }, { unsigned[1], signed[1] })
    raises(function() fill(1, dev:zeros(1), 1) end, "f32")
  end)
end)

describe("SPIR-V that is not a whole OpenCL module", function()
  local dev, whole = harness.devices()[1], assemble(STORAGE.CrossWorkgroup)

  it("is refused wherever it is cut", function()
    local entry_point_end = select(2, whole:find "fill\0\0\0\0")
    for size = 4, #whole - 1 do
      -- Just before the entry point stands a whole module with no kernels.
      if size ~= entry_point_end - 20 then
        raises(function() dev:program(whole:sub(1, size)) end, "SPIR-V", "truncated or damaged")
      end
    end
  end)

  it("is refused when it is a shader, or claims too many ids", function()
    raises(function() dev:program(assemble(STORAGE.CrossWorkgroup, "<", 1)) end, "shader")
    raises(function() dev:program(whole:sub(1, 12) .. "\xFF\xFF\xFF\xFF" .. whole:sub(17)) end, "4194303 ids")
  end)
end)

harness.each_device("LLVM bitcode", function(dev)
  -- The oldest clang gives bitcode that any llvm-spirv reads.
  local clang = programs.find_tool("clang-15", "clang-16", "clang-14", "clang")
  local function bitcode(options)
    local path = os.tmpname()
    local command = "%s -c -emit-llvm -fgnu89-inline -w %s %s -o %s"
    local output, status = harness.shell(command:format(clang, options, LANGUAGE, path))
    assert.equal(0, status, output)
    return path
  end
  local through_spirv = dev.backend == "opencl" or dev.backend == "level_zero"
  local missing = not clang and "no clang" or through_spirv and no_translator and "no llvm-spirv"
    or dev.backend == "opencl" and not dev:has "spirv" and "the driver takes no SPIR-V"

  needing(missing)("is compiled at load", function()
    local typed = through_spirv and clang:find "1[56]$" and " -Xclang -no-opaque-pointers" or ""
    local prog = dev:program_file(bitcode("-target spir64 -cl-kernel-arg-info -O0" .. typed))
    programs.check_language(assert, prog)
    assert.same({ name = "in", type = "const real *", dtype = "f32", space = "global", access = "read" },
      prog.mixture.params[2])
  end)

  needing(missing)("is refused when it is for another machine, or cut short", function()
    raises(function() dev:program_file(bitcode "-target spir") end, "spir64")
    raises(function() dev:program(harness.read(bitcode "-target spir64"):sub(1, 400)) end, "cannot read this bitcode")
  end)
end)
