---@meta

---@class offload
local offload = {}

---@class offload.Device
local Device = {}

---@class offload.Queue
local Queue = {}

---Makes a graph, and captures `fn` into it.
---@param fn? fun(g: offload.Graph)
---@return offload.Graph
function Device:graph(fn) end

---Makes a function that gives what `fn` gives, from a graph that its first call captures and later calls patch.
---@param fn function
---@param opts? { fixed: integer[]? } the positions of arguments whose new values capture again
---@return offload.Graphed
function Device:graphed(fn, opts) end

---A function that runs as a graph.
---@class offload.Graphed
---@overload fun(...: any): ...
local Graphed = {}

---Counts the captures and the calls so far.
---@return { captures: integer, calls: integer }
function Graphed:stats() end

---Lets go of the function's graphs, and of the arrays that they hold.
function Graphed:close() end

---Runs a graph on the device's default queue.
---@param graph offload.Graph
---@param times? integer
---@return offload.Node node only in a capture
function Device:run(graph, times) end

---Runs a graph on this queue.
---@param graph offload.Graph
---@param times? integer
---@return offload.Node node only in a capture
function Queue:run(graph, times) end

---Work that is described once and run many times, with the result of running its nodes one by one.
---@class offload.Graph
---@field device offload.Device
local Graph = {}

---Calls `fn` once, turning its launches, fills, copies, choices and graph runs into nodes.
---@param fn fun(g: offload.Graph)
---@return offload.Graph
function Graph:capture(fn) end

---Adds a launch, a choice, a sub-graph, or a function as a host task.
---@param what offload.Kernel|offload.Choice|offload.Graph|function
---@param ... any after a kernel, its range and arguments
---@return offload.Node
function Graph:add(what, ...) end

---Adds a node that runs `body` while the one-element array `flag` is non-zero, at most `max` times.
---@param flag offload.Array|offload.Param|fun(): offload.Array an expression or a function is computed for each test
---@param body fun(g: offload.Graph)
---@param max? number|offload.Param
---@return offload.Node
function Graph:loop(flag, body, max) end

---Adds a node that runs `yes` if the one-element array `flag` is non-zero, and else `no`.
---@param flag offload.Array|offload.Param|fun(): offload.Array an expression or a function is computed for each test
---@param yes fun(g: offload.Graph)
---@param no? fun(g: offload.Graph)
---@return offload.Node
function Graph:branch(flag, yes, no) end

---Runs the graph on its device's default queue, with the values that hold now.
---@param times? integer 1 by default; 0 only builds or patches it
---@return offload.Node node only in a capture
function Graph:run(times) end

---Changes every node from a new capture of the same shape.
---@param fn fun(g: offload.Graph)
---@return offload.Graph
function Graph:update(fn) end

---Fuses all the nodes that can be fused, and waits for their code. Runs do so in the background.
---@return offload.Graph
function Graph:optimize() end

---Counts the graph's nodes, edges and kernels after fusion, and how often it was built and a node was patched.
---All that is inside loops, branches and sub-graphs counts.
---@return { nodes: integer, edges: integer, kernels: integer, builds: integer, patches: integer }
function Graph:stats() end

---Describes the graph in Graphviz's language: its kernels, the arrays behind each edge, the active
---alternatives, and what is fused.
---@return string
function Graph:dot() end

---Lets go of the graph and all that it holds; runs in flight go on.
function Graph:close() end

---One step of a graph.
---@class offload.Node
---@field graph offload.Graph
---@field trips offload.Array of a loop: one i64, the count of trips when it last ended
local Node = {}

---Orders the node after others of its graph, beyond what memory requires.
---@param ... offload.Node
---@return offload.Node
function Node:after(...) end

---Changes the node's kernel, range or arguments; `args` is a list of all, or a table of some by name.
---@param changes { kernel: offload.Kernel|function?, range: any, args: table? }
---@return offload.Node
function Node:update(changes) end

---A value that stands for an argument or a range, and can change under graphs.
---@class offload.Param
---@field shape integer[] of the array that it holds, as are the next two
---@field dtype offload.Dtype
---@field size integer
---@field [any] any an element or a part of that array, or another of its fields and methods
---@operator len: integer
local Param = {}

---Makes a param that holds `value`.
---@param value any an argument or a range
---@return offload.Param
function offload.param(value) end

---Exchanges the values of two params, or changes nothing if a use of either refuses.
---@param p offload.Param
---@param q offload.Param
function offload.swap(p, q) end

---Returns the param's value.
---@return any
function Param:get() end

---Gives the param a new value, or changes nothing if any of its uses refuses.
---@param value any
---@return offload.Param
function Param:set(value) end

---Fills the array that the param holds; a captured fill follows the param.
---@param value number|boolean|offload.Param
---@return any result the array, or in a capture the node
function Param:fill(value) end

---Copies into the array that the param holds; a captured copy follows the param.
---@param source offload.Array|offload.Param
---@return any result the array, or in a capture the node
function Param:copy(source) end

---Slices the array that the param holds; in a capture the view follows the param.
---@param first integer
---@param last integer
---@param axis? integer
---@param step? integer
---@return any
function Param:slice(first, last, axis, step) end

---Reshapes the array that the param holds; in a capture the view follows the param.
---@param shape offload.Shape
---@return any
function Param:reshape(shape) end

---Transposes the array that the param holds; in a capture the view follows the param.
---@param axes? integer[]
---@return any
function Param:transpose(axes) end

---Views the bytes of the array that the param holds as another type; in a capture the view follows the param.
---@param dtype offload.Dtype
---@return any
function Param:view(dtype) end

---Params that pass their values on in a circle.
---@class offload.Ring
---@field current offload.Param the first
---@field next offload.Param the second
---@field [integer] offload.Param
local Ring = {}

---Makes a ring with a param for each value.
---@param ... any two values or more
---@return offload.Ring
function offload.ring(...) end

---Gives each param the value of the one after it, and the last that of the first.
---@return offload.Ring
function Ring:advance() end

---Reloads a program if its file or a header has changed. On an error the old code stays.
---@param program offload.Program
---@return boolean? reloaded nil on an error
---@return string? problem
function offload.refresh(program) end

---Alternatives for one node. Call it to run the active one, or in a capture to add the node.
---@class offload.Choice
---@field active integer
---@field names string[]
---@overload fun(): offload.Node
local Choice = {}

---Makes a choice from alternatives such as `{ name = "fast", kernel, range, ... }`; the first starts active.
---@param alternatives (table|function)[]
---@return offload.Choice
function offload.choice(alternatives) end

---Makes a choice with an alternative for each combination of settings, but for those that the device refuses.
---@param space table<string, any[]> the values of each setting
---@param make fun(settings: table): table? returns an alternative, as offload.choice takes it
---@return offload.Choice
---@return table[] settings of each alternative
function offload.sweep(space, make) end

---Makes an alternative the active one, by index or by name.
---@param which integer|string
---@return offload.Choice
function Choice:select(which) end

---Times the alternatives and selects the fastest, leaving every array as it was.
---@param opts? { again: boolean? } `again` ignores a remembered answer
---@return integer index
---@return number[]? seconds of each, unless the answer was remembered
function Choice:tune(opts) end

---@class offload.core
---@field graphed? offload.Graph the graph in whose capture calls return what they do outside one
---@field made? table<lightuserdata, boolean> the blocks that a graphed capture made; true if it writes them whole
local core = {}

---Returns a number that only the innermost capture or body has, and its graph; outside one, nothing.
---@return integer? identity
---@return offload.Graph? graph
function core.capturing() end

---Returns a param's present value, in a capture too.
---@param param offload.Param
---@return any
function core.param_value(param) end

---Returns the set of the rules that depend on a param, which becomes `empty` if it has none yet.
---@param param offload.Param
---@param empty? table
---@return table<function, true>?
function core.rules_of(param, empty) end

---Has a param's rules run even when its array is replaced by one like it.
---@param param offload.Param
function core.watch_arrays(param) end

---Keeps a rule alive for as long as some graph has the nodes of the present capture.
---@param rule function
function core.keep_rule(rule) end

---Returns the count of nodes in the graph that is being captured.
---@return integer
function core.count_nodes() end

---Moves the captured graph's nodes from number `first` on, counting from 0, ahead of node `place`.
---@param first integer
---@param place integer
function core.move_back(first, place) end

---Returns whether the open loop's nodes so far write the array, and whether one is a host task.
---@param array offload.Array
---@return boolean writes
---@return boolean has_task
function core.body_writes(array) end

---In an update, returns the argument of this name of the node that the next one will replace.
---@param name string
---@return any
function core.replaced_argument(name) end

---Returns the nearest number that a type holds.
---@param dtype offload.Dtype
---@param number number
---@return number
function core.round(dtype, number) end

---Applies the C library's counterpart of a function of offload.math.
---@param name string
---@param a number
---@param b? number
---@return number
function core.libm(name, a, b) end

---Returns the array's block, the offset and the count of the bytes that it spans, and the block's size.
---@param array offload.Array
---@return lightuserdata block
---@return integer offset
---@return integer extent
---@return integer size
function core.place(array) end

---Returns an array that is laid out like the model, at a byte offset in another's block.
---@param model offload.Array
---@param array offload.Array
---@param offset integer
---@return offload.Array
function core.view_like(model, array, offset) end

---Returns all of the array's block, as bytes.
---@param array offload.Array
---@return offload.Array
function core.block_of(array) end

---Makes any use of a new array outside a graph an error.
---@param array offload.Array
function core.withhold(array) end

---Returns whether some node or choice has the param.
---@param param offload.Param
---@return boolean
function core.is_operand(param) end

---Prepares to move the graph, and the results, from the anchors to other arrays.
---@param graph offload.Graph
---@param anchors offload.Array[]
---@param results offload.Array[]
---@param made table<lightuserdata, boolean> blocks that no later anchor can be in
---@return any relocation
function core.relocation(graph, anchors, results, made) end

---Returns whether the arrays have the shapes and types of the first anchors.
---@param relocation any
---@param values table
---@param places integer[] of the arrays among the values
---@return boolean
function core.anchors_alike(relocation, values, places) end

---Moves the anchors to these arrays, or returns false if their layouts or overlaps differ.
---@param relocation any
---@param values table
---@param places integer[] of the arrays among the values
---@return boolean
function core.relocate(relocation, values, places) end

---Returns a result where it is now.
---@param relocation any
---@param index integer
---@return offload.Array
function core.relocated(relocation, index) end

---Lists the upvalues of a script's Lua function. It returns nothing for any other function.
---@param fn function
---@return string[]?
function core.upvalue_names(fn) end

---Returns a function's upvalue, a table's raw field, or for no key the count of its fields.
---@param holder function|table
---@param key any
---@return any
function core.variable(holder, key) end

---The key under which `core.variable` and `core.set_variable` take a table to have its metatable.
---@type lightuserdata
core.METATABLE = nil

---Has the observer called before each of these steps of the script, until it is replaced. The values that it returns
---take the place of the step's operands, or of the C function's arguments.
---
---"lua_call" comes with the function, "c_call" with the function and its arguments, and "failure" with a function that
---returned false and a reason, and that reason. The others come only where an operand is a table or a userdata: "truth"
---with the value, "key" with the key and what it indexes, "equality" and "order" with both sides, and "constant", which
---is an equality, with one side, the running function, and the index of the other side among its constants.
---"key" also comes for a string that is no constant.
---@param observer? fun(event: string, ...: any): any
---@return function? was
---@return boolean saw_all the hook ran for that observer, and is still in place
function core.observe(observer) end

---Sets a function's upvalue or a table's raw field.
---@param holder function|table
---@param key any
---@param value any
function core.set_variable(holder, key, value) end

---Returns whether the variables still have their values.
---@param variables offload.graphed.Variables
---@param length integer
---@return boolean
function core.unchanged(variables, length) end

---Like rawequal, but it tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for itself.
---@param a any
---@param b any
---@return boolean
function core.identical(a, b) end

---Hashes what a program was built from, and what a reload would build it from, if that can be known.
---@param program offload.Program
---@return string? was
---@return string? now
function core.hash_sources(program) end
