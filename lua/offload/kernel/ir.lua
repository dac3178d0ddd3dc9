--- The typed form of a kernel, which inference makes and the later stages read.
---
--- A block is a list of nodes and statements. A node is a number, a boolean or a pointer, and is
--- computed once. Only a variable is assigned, by the moves of the jumps and loops that lead to it.
--- All calls have been inlined, and tables are gone. Every jump goes forwards.
local operators = require "offload.compute.expressions.operators"

local ir = {}

--- "real" is the kernel's float type. "double" is the device's widest, in which float loops count,
--- and floats that stand for integers are computed.
---@alias offload.NodeKind "integer"|"real"|"double"|"boolean"|"pointer"

---@class offload.IrNode: offload.Value
---@field kind offload.NodeKind
---@field op string "constant", "input", "variable", "counter", "load", "c" for a template, or an operation
---@field id? integer greater than those of its operands
---@field [integer] offload.IrNode its operands
---@field name? string of the Lua variable
---@field template? string OpenCL C over `$1` to `$3`; `$R` is the float type
---@field source? "value"|"size"|"stride"|"alignment"|"range"|"group" what an input takes from the launch
---@field slot? integer the argument or captured value that an input comes from
---@field axis? integer
---@field divides? boolean an input is a divisor or the step of a loop
---@field fixed? integer of an input that has become a constant
---@field unrolls? boolean a constant came from offload.fixed
---@field space? "global"|"local"|"private" of a pointer or an offset
---@field dtype? string of a pointer's elements; "real" is the kernel's float type
---@field axes? offload.IrNode[] the sizes and strides of an input array
---@field alignment? offload.IrNode of an input array, in bytes; 0 unless it is contiguous
---@field columns? table<integer, true> the constants that index the last of its axes
---@field column? integer that constant, in an offset
---@field effect? boolean it must be computed even if nothing uses it
---@field neutral? offload.IrNode[] of a barrier or a collective: the operands of a work-item that takes no part
---@field count? integer of the elements of storage
---@field extent? offload.IrNode the greatest value of a position
---@field real? offload.IrNode the float that an integer was converted from
---@field tests_integer? boolean it tells whether a float can become an integer
---@field is_element? boolean an input may be given an array's element, by offload.apply
---@field is_wide? boolean its floats are doubles, and so is `$R`
---@field owner? table the merge that a variable belongs to
---@field carried? boolean whether that is the top of a loop
---@field may_be_unset? boolean some path gives it no value, so that it keeps 0 or an earlier one
---@field cases? { value: offload.IrNode, facts: offload.Facts? }[] what a variable is given; in a loop, first on entry
---@field check? offload.Statement the check that a "passed" node tells of
---@field facts? offload.Facts what held as a counter's loop began

--- What is known of the conditions on the way to some point.
---@class offload.Facts
---@field condition offload.IrNode
---@field before? offload.Facts
---@field depth integer

---@alias offload.Move { to: offload.IrNode, from: offload.IrNode }

--- Its operands are in its list part, as a node's are.
---   jump      to `label` if its operand is true or absent, after `moves`
---   loop      makes `moves`, and then repeats `body`; with a `counter` it is a `for`
---   check     that its operand is true, or that a value is between the next two
---   store, store_row, assign, print, barrier, label, result
---@class offload.Statement
---@field op string
---@field [integer] offload.IrNode
---@field label? offload.Statement
---@field moves? offload.Move[]
---@field is_onward? boolean a jump whose moves were made earlier, so that no other jump may make its own first
---@field body? offload.Block
---@field counter? offload.IrNode
---@field message? string of a check, in which `$1` and `$2` stand for its first and last operands
---@field pieces? table[] what a print writes
---@field where? string
---@field facts? offload.Facts
---@field purpose? "index"|"assertion" a launch may prove the first, and `checks = false` keeps the second
---@field divisor? offload.IrNode the integer that a check keeps from being 0
---@field guards? offload.IrNode the check is needed only if this node is

---@alias offload.Block table[]

local last_id = 0

--- A node that is in no block, and is written out wherever it is used.
---@param node table
---@return offload.IrNode
function ir.free(node)
  last_id = last_id + 1
  node.id = last_id
  return node
end

--- Appends a node or a statement to the block that is being made.
---@generic T: table
---@param t offload.Translation
---@param item T
---@return T
function ir.add(t, item)
  t.block[#t.block + 1] = ir.free(item)
  return item
end

---@param value number|boolean
---@return offload.IrNode
function ir.constant(value)
  local kind = math.type(value)
  return { kind = kind == "float" and "real" or kind or "boolean", op = "constant", value = value }
end

ir.TRUE, ir.FALSE, ir.ZERO, ir.ONE = ir.constant(true), ir.constant(false), ir.constant(0), ir.constant(1)

---@param t offload.Translation
---@param kind offload.NodeKind
---@param template string
---@param ... offload.IrNode
---@return offload.IrNode
function ir.c(t, kind, template, ...) return ir.add(t, { kind = kind, op = "c", template = template, ... }) end

---@param condition offload.IrNode
---@return offload.IrNode
function ir.negate(condition)
  if condition.op == "constant" then return ir.constant(not condition.value) end
  return condition.op == "not" and condition[1] or ir.free { kind = "boolean", op = "not", condition }
end

---@param a offload.IrNode
---@param b offload.IrNode
---@return offload.IrNode
function ir.both(a, b)
  if a.op == "constant" then return a.value and b or a end
  if b.op == "constant" then return b.value and a or b end
  return ir.free { kind = "boolean", op = "and", a, b }
end

---@param a offload.IrNode
---@param b offload.IrNode
---@return offload.IrNode
function ir.either(a, b)
  if a.op == "constant" then return a.value and a or b end
  if b.op == "constant" then return b.value and b or a end
  return ir.free { kind = "boolean", op = "or", a, b }
end

--- A number as a float. An input is converted by the launch, so 1 and 0.5 share their code.
---@param node offload.IrNode
---@param kind? "real"|"double"
---@return offload.IrNode
function ir.to_float(node, kind)
  kind = kind or "real"
  if node.kind == kind then return node end
  if node.op == "constant" then return { kind = kind, op = "constant", value = node.value + 0.0 } end
  if node.real then return ir.to_float(node.real, kind) end
  if node.source ~= "value" then return ir.free { kind = kind, op = "convert", node } end
  node[kind] = node[kind] or ir.free { kind = kind, op = "input", source = "value", slot = node.slot, name = node.name }
  return node[kind]
end

--- Whether two nodes are sure to be the same, bit for bit.
---@param a offload.Value
---@param b offload.Value
---@return boolean
function ir.same(a, b)
  if a == b then return true end
  if a.op ~= "constant" or b.op ~= "constant" or a.kind ~= b.kind then return false end
  return a.value == b.value and (a.value ~= 0 or 1 / a.value == 1 / b.value)
end

--- Adds the inputs and the storage that a pointer may lead to.
---@param pointer offload.IrNode
---@param found table<offload.IrNode, boolean> also gets false for each pointer on the way
---@return table<offload.IrNode, boolean> found
function ir.origins(pointer, found)
  if pointer.kind ~= "pointer" or found[pointer] ~= nil then return found end
  found[pointer] = pointer.op == "input" or pointer.op == "storage"
  for _, operand in ipairs(pointer) do ir.origins(operand, found) end
  for _, case in ipairs(pointer.cases or {}) do ir.origins(case.value, found) end
  return found
end

--- Lua's own operators, for constants and for what a launch works out.
---@type table<string, fun(a: any, b: any): any>
ir.OPERATORS = {
  ["=="] = function(a, b) return a == b end, ["<"] = function(a, b) return a < b end,
  ["<="] = function(a, b) return a <= b end, min = math.min, max = math.max, abs = math.abs,
}
for name in ("+ - * / // % ^ & | ~ << >>"):gmatch "%S+" do ir.OPERATORS[name] = operators.all[name].on_numbers end

--- Whether an integer is the same in all work-items, and can be worked out before the launch.
---@param node offload.IrNode
---@return boolean
function ir.is_uniform(node)
  if node.uniform == nil then
    local uniform = node.kind == "integer" and (node.op == "constant" or node.op == "input" or ir.OPERATORS[node.op])
    for _, operand in ipairs(node) do uniform = uniform and ir.is_uniform(operand) end
    node.uniform = uniform and true or false
  end
  return node.uniform
end

--- The value of a uniform node, or nil if an input is unknown or it divides by zero.
---@param node offload.IrNode
---@param measure fun(input: offload.IrNode): integer?
---@param known table<offload.IrNode, integer|false> values found so far
---@return integer?
function ir.evaluate(node, measure, known)
  if node.op == "constant" then return node.value end
  if node.op == "input" then return measure(node) end
  if known[node] == nil then
    local a, b = ir.evaluate(node[1], measure, known), not node[2] or ir.evaluate(node[2], measure, known)
    local divides = node.op == "//" or node.op == "%"
    known[node] = a and b and not (divides and b == 0) and ir.OPERATORS[node.op](a, b) or false
  end
  return known[node] or nil
end

return ir
