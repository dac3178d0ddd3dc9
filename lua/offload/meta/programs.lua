---@meta

---@class offload.ProgramOptions
---@field defines? table<string|integer, string|number|boolean> macros: `{ N = 4, FAST = true }`, or `{ "N=4" }`
---@field include? string|string[] folders to search for headers, in order
---@field std? string "CL1.2", "CL2.0" or "CL3.0"; for CUDA C, such as "c++17"
---@field fast_math? boolean trade exactness for speed
---@field checks? boolean false leaves the kernels' accesses to memory unchecked
---@field lang? "opencl"|"cuda"
---@field signatures? table<string, string|string[]|false> parameters by kernel, for code that carries no types
---@field name? string what messages call the text
---@field background? boolean return a build at once, in place of the program

---@class offload.Device
local Device = {}

---Builds a program from OpenCL C, or from a binary recognised by its bytes.
---@param text string
---@param opts? offload.ProgramOptions
---@return offload.Program|offload.Build|any
function Device:program(text, opts) end

---Builds a program from a file of source, SPIR-V or bitcode, a bundle, or a device's own binary.
---@param path string
---@param opts? offload.ProgramOptions
---@return offload.Program|offload.Build|any
function Device:program_file(path, opts) end

---Builds a program that has one kernel, and returns that kernel. Given a Lua function, makes a kernel of that.
---@param text string
---@param opts? offload.ProgramOptions
---@return offload.Kernel
---@overload fun(self: offload.Device, fn: function, opts?: offload.LuaKernelOptions): offload.LuaKernel
function Device:kernel(text, opts) end

---Calls `fn` as a capture that is never run, and builds its kernels in the background.
---@param fn fun(graph: offload.Graph)
---@return offload.Build
function Device:prepare(fn) end

---Code loaded on a device. `prog.NAME` is its kernel of that name.
---@class offload.Program
---@field [string] offload.Kernel
local Program = {}

---Returns a kernel by name, even one that is named like a method.
---@param name string
---@return offload.Kernel
function Program:kernel(name) end

---Lists the names of the program's kernels.
---@return string[]
function Program:kernels() end

---Returns a program-scope variable as an array.
---@param name string
---@return offload.Array
function Program:global(name) end

---Replaces the code under every kernel and graph; with no text, reads the file again.
---@param text? string
---@param opts? offload.ProgramOptions
---@return offload.Program|offload.Build|any
function Program:reload(text, opts) end

---Answers the kernels' `offload_call(id, x)` with `fn(x)`; nil stops. Such a kernel's launch blocks.
---@param id integer
---@param fn? fun(x: integer): integer|boolean|nil
---@return offload.Program
function Program:serve(id, fn) end

---Lets go of the program; its kernels, globals and graphs keep the code for as long as they live.
function Program:close() end

---A program, a reload or kernels that are being built in the background.
---@class offload.Build
---@field device offload.Device
local Build = {}

---Tells whether the build has ended, well or badly.
---@return boolean
function Build:ready() end

---Returns the program or raises the compile error; a reload takes effect here. False on a time-out.
---@param seconds? number
---@return offload.Program|boolean|any result true for a build from `dev:prepare`
function Build:wait(seconds) end

---As `wait`, but yields the running coroutine, with the build as its value, until it is ready.
---@return offload.Program|boolean|any
function Build:await() end

---Returns a file descriptor that is readable once the build is ready. The build closes it.
---@return integer
function Build:descriptor() end

---Stops the build, if it is still under way.
function Build:close() end

---@class offload.Parameter
---@field name string
---@field type string as written, without its address space
---@field space "global"|"constant"|"local"|"private"
---@field dtype? offload.Dtype of the value or the pointee, or of their lanes; nil for a struct or void
---@field access "read"|"read_write" "read" only if the compiler finds that nothing can write through it

---A function that runs on a device. Call it with a range and its arguments to launch it.
---@class offload.Kernel
---@field name string
---@field params offload.Parameter[]
---@field device offload.Device
---@field checks "all"|"launch"|"none" how its accesses to memory are checked
---@field max_group integer the most work-items in one group
---@overload fun(range: any, ...: any): any

---@class offload.core
local core = {}

---Compiles a file for each target, and writes the bundle.
---@param source string
---@param output string
---@param opts? offload.ProgramOptions
---@param ... string targets
function core.compile_bundle(source, output, opts, ...) end

---@class offload
local offload = {}

---Serves programs from a pack, which `offload --pack` writes, so that they need no compiler.
---@param path string
function offload.preload(path) end
