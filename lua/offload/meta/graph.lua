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

---Counts the graph's nodes and edges, and how often it was built and a node was patched.
---@return { nodes: integer, edges: integer, builds: integer, patches: integer }
function Graph:stats() end

---Describes the graph in Graphviz's language.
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
