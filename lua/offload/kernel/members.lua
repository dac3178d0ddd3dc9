--- A member of a Lua kernel's family is its translation for some types. It has a variant, which is a
--- compiled kernel, for each set of things that launches have established: which indices are in
--- bounds, which arrays are dense, and whether 32 bits are enough.
local converge = require "offload.kernel.converge"
local core = require "offload.core"
local emit = require "offload.kernel.emit"
local formulas = require "offload.kernel.formulas"
local infer = require "offload.kernel.infer"
local programs = require "offload.compute.programs"
local proofs = require "offload.kernel.proofs"
local intervals = require "offload.kernel.intervals"
local ir = require "offload.kernel.ir"
local refusal = require "offload.kernel.refusal"
local types = require "offload.compute.types"
local widen = require "offload.kernel.widen"

--- Something that a launch may prove: that a check passes, or that a loop's variable fits in 32 bits.
---@class offload.Claim
---@field subject table
---@field formula offload.Condition
---@field has_failed? boolean

---@class offload.Variant
---@field source string
---@field inputs offload.IrNode[]
---@field code offload.Code
---@field kernel? offload.Kernel once it is built
---@field operator? offload.Operator|false for offload.apply
---@field binding? userdata the same for the launches in C

---@class offload.Member
---@field family offload.Family
---@field rank integer
---@field count integer of arguments
---@field steps offload.Step[]
---@field body offload.Block
---@field measures offload.IrNode[] the inputs on which the choice of a variant depends
---@field is_measured table<integer, true> the slots of the integers among them
---@field pointers offload.IrNode[]
---@field claims offload.Claim[]
---@field failures integer how many of those have failed
---@field rounds_products boolean its doubles give what Lua gives, so it has no fused multiply-add
---@field real offload.Type
---@field result? offload.NodeKind
---@field cooperative boolean
---@field variants table<string, offload.Variant>
---@field general? offload.Variant
local Member = {}
Member.__index = Member

--- With sizes up to this, sums of two of them fit in an int.
local SMALL = (1 << 30) - 1

--- Every device takes 1,024 bytes, some of which are padding or hidden.
local MOST_ARGUMENT_BYTES = 896

local SMALL_BOUNDS = { ir.constant(-SMALL), ir.constant(SMALL) }

---@param formula offload.Condition
---@return boolean
local function rests_on_numbers(formula)
  local found = false
  formulas.each_input(formula, function(input) found = found or input.source == "value" end, {})
  return found
end

--- A new number should compile nothing, so only an index or a loop's bounds may rest on one.
---@param block offload.Block
---@param prover offload.Prover
---@param checks boolean
---@param claims offload.Claim[]
---@return offload.Claim[] claims
local function find_claims(block, prover, checks, claims)
  local function claim(subject, formula)
    claims[#claims + 1] = formula and { subject = subject, formula = formula } or nil
  end
  local function and_small(formula, node, facts)
    return formula and formulas.all(formula, prover:between(node, SMALL_BOUNDS[1], SMALL_BOUNDS[2], facts))
  end
  for _, item in ipairs(block) do
    if item.op == "check" and item[2] and checks then
      local formula = prover:between(item[1], item[2], item[3], item.facts)
      claim(item, (item.purpose == "index" or formula == true) and formula)
    elseif item.op == "loop" then
      local counter = item.counter
      local small = counter and counter.kind == "integer" ---@type offload.Condition
      for _, operand in ipairs(counter or {}) do small = and_small(small, operand, counter.facts) end
      claim(counter, small)
      for _, move in ipairs(item.moves) do
        small = move.to.kind == "integer"
        for _, case in ipairs(move.to.cases) do small = and_small(small, case.value, case.facts) end
        claim(move.to, not rests_on_numbers(small) and small)
      end
      find_claims(item.body, prover, checks, claims)
    end
  end
  return claims
end

---@param family offload.Family
---@param touched table<string, true>
---@return offload.Type
local function real_type(family, touched)
  local name = family.options.real or touched.f64 and "f64" or "f32"
  if (name == "f64" or touched.f64) and types.widest_float(family.device).size < 8 then
    core.fail(("device %s has no f64"):format(family.device.id))
  end
  return types.all[name]
end

---@param family offload.Family
---@param call offload.Call
---@return offload.Member
function Member.new(family, call)
  local t = refusal.report(infer, call, family.shell.finish)
  local prover, real = proofs.new(), real_type(family, t.touched)
  local rounds_products = real.size == 8 or not family.options.real and widen(t.block)
  local claims = find_claims(t.block, prover, family.options.checks ~= false, {})
  if t.decisions.cooperative then t.block = converge(t.block) end
  local used, seen, measures, is_measured = {}, {}, {}, {}
  for _, claim in ipairs(claims) do formulas.each_input(claim.formula, function(input) used[input] = true end, seen) end
  -- An integer that a proof rests on is in effect a size, and 32 bits are faster, most of all in a division.
  for _, input in ipairs(t.measures) do
    local formula = used[input] and input.source == "value"
      and prover:between(input, input.divides and ir.ONE or SMALL_BOUNDS[1], SMALL_BOUNDS[2])
    claims[#claims + 1] = formula and { subject = input, formula = formula } or nil
  end
  for _, input in ipairs(t.measures) do
    if input.source ~= "value" or used[input] or input.fixed then
      measures[#measures + 1], is_measured[input.slot] = input, true
    end
  end
  return setmetatable({
    family = family, rank = #call.sizes, count = call.count, steps = t.steps, body = t.block, measures = measures,
    is_measured = is_measured, pointers = t.pointers, claims = claims, failures = 0, result = t.result,
    real = real, rounds_products = rounds_products, cooperative = t.decisions.cooperative or false, variants = {},
  }, Member)
end

--- Adds to the plan what the layout of an array allows.
---@param plan offload.Plan
---@param pointer offload.IrNode
---@param measured table<offload.IrNode, integer>
---@return string key
---@return number span in elements
local function plan_layout(plan, pointer, measured)
  local axes, span = assert(pointer.axes), 1.0
  for i = 1, #axes, 2 do span = span + math.max(measured[axes[i]] - 1, 1) * (measured[axes[i + 1]] + 0.0) end
  local size, stride = axes[#axes - 1], axes[#axes]
  if not size or measured[stride] ~= 1 and measured[size] > 1 then return "s", span end
  plan.known[stride] = 1
  -- Short rows whose every column is named are records, such as points, and their length is a constant.
  local width, alignment = measured[size], measured[pointer.alignment]
  local is_record = #axes > 2 and width >= 2 and width <= 4 and alignment > 0 and measured[axes[#axes - 2]] == width
  for column = 1, is_record and not size.fixed and width or 0 do is_record = is_record and pointer.columns[column] end
  if not is_record then return "d", span end
  local of = types.all[pointer.dtype]
  plan.known[size], plan.known[axes[#axes - 2]] = width, width
  plan.packed[pointer] = width ~= 3 and (of.size >= 4 or of.name == "f16") and alignment >= width * of.size and width
    or nil
  return width .. (plan.packed[pointer] and "p" or "r"), span
end

---@param plan table
---@param unproved table<table, true>
---@return offload.Variant
function Member:write(plan, unproved)
  local family, proved = self.family, {}
  for _, claim in ipairs(self.claims) do proved[claim.subject] = not unproved[claim] or nil end
  function plan.keeps(check)
    if check.divisor and intervals.of(check.divisor, plan) >= 1 then return false end
    return check.purpose == "assertion" or family.options.checks ~= false and not proved[check]
  end
  plan.narrow, plan.memo = plan.most_size == SMALL and proved or {}, {}
  plan.offsets = plan.most_size == SMALL and "int" or "long"
  plan.real, plan.double = self.real, types.widest_float(family.device)
  plan.rank, plan.cooperative = self.rank, self.cooperative
  family.shell.prepare(plan, self)
  local code = emit(self.body, plan)
  return { code = code, inputs = code.inputs, source = family.shell.source(code, self) }
end

--- A pack must serve other sizes too. So it also gets the variant that assumes nothing, which then stands in
--- for any that it lacks.
---@param variant offload.Variant
---@return offload.Variant
function Member:fit_to_packs(variant)
  if self.family.shell.name == "fused" then return variant end -- it becomes part of an expression
  local is_lacking = core.packed_backend(self.family.device) and not pcall(self.build, self, variant)
  if not is_lacking and not core.is_packing() then return variant end
  local unproved = {}
  for _, claim in ipairs(self.claims) do unproved[claim] = true end
  self.general = self.general or self:write({ known = {}, packed = {}, most_size = math.huge }, unproved)
  self:build(self.general)
  return is_lacking and self.general or variant
end

--- The variant for a launch, unless that has other values for inputs that the translation fixed.
---@param numbers integer[] the values of `measures`
---@return offload.Variant?
function Member:variant(numbers)
  local measured, largest, is_empty = {}, 0, false
  for i, input in ipairs(self.measures) do
    local number = numbers[i]
    if input.fixed and input.fixed ~= number then return nil end
    measured[input] = (number ~= 0 or input.source ~= "group") and number or nil
    if input.source == "size" or input.source == "range" then largest = math.max(largest, number) end
    is_empty = is_empty or input.source == "range" and number == 0
  end
  local plan, key = { known = {}, packed = {} }, {}
  for i, pointer in ipairs(self.pointers) do
    local span
    key[i], span = plan_layout(plan, pointer, measured)
    largest = math.max(largest, span)
  end
  plan.most_size = largest <= SMALL and SMALL or math.huge
  -- Once any claim fails, all that ever have are checked, which keeps the variants few.
  local known, all_hold, unproved = {}, true, {}
  local function measure(input) return measured[input] end
  for _, claim in ipairs(is_empty and {} or self.claims) do
    if largest > proofs.MOST_SIZE or not formulas.holds(claim.formula, measure, known) then
      self.failures, claim.has_failed, all_hold = self.failures + (claim.has_failed and 0 or 1), true, false
    end
  end
  local name = ("%s %s %d"):format(table.concat(key), plan.most_size, all_hold and 0 or self.failures)
  if not self.variants[name] then
    for _, claim in ipairs(all_hold and {} or self.claims) do unproved[claim] = claim.has_failed end
    self.variants[name] = self:fit_to_packs(self:write(plan, unproved))
  end
  return self.variants[name]
end

--- Kernels by device and source, so that translations which come to the same code share it.
local built = setmetatable({}, { __index = function(all, device)
  all[device] = setmetatable({}, { __mode = "v" })
  return all[device]
end })

---@param variant offload.Variant
---@return offload.Kernel
function Member:build(variant)
  if variant.kernel then return variant.kernel end
  local family = self.family
  local device, fast = family.device, family.options.fast_math or false
  local bytes = 0
  for _, parameter in ipairs(variant.code.parameters) do bytes = bytes + (parameter:find "^[if]" and 4 or 8) end
  if bytes > MOST_ARGUMENT_BYTES then
    core.fail(("kernel '%s' takes %d values from outside, which is more than a kernel can; put long lists in arrays")
      :format(family.label, #variant.inputs))
  end
  local contracts = self.rounds_products and not fast and "#pragma OPENCL FP_CONTRACT OFF\n" or ""
  local source = programs.F64 .. contracts .. (variant.code.faults and core.status_source or "") .. variant.source
  local key = tostring(fast) .. source
  variant.kernel = built[device][key]
  if not variant.kernel then
    local program <close> = device:program('#pragma clang diagnostic ignored "-Weverything"\n' .. source,
      { name = family.label, checks = false, fast_math = fast })
    core.trust_const(program)
    variant.kernel = program:kernel(family.symbol)
  end
  built[device][key], variant.binding = variant.kernel, core.bind_inputs(variant.kernel, variant.inputs)
  return variant.kernel
end

return Member
