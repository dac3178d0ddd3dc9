---@meta
-- Generated kernels, and files. The functions are in lua/offload/compute and lua/offload/files.

---@class offload.KernelOptions
---@field preamble? string OpenCL C that comes first, such as helper functions
---@field name? string of the kernel
---@field defines? table
---@field include? string|string[]
---@field std? string
---@field fast_math? boolean
---@field checks? boolean false leaves the accesses to memory unchecked

---@class offload.ReductionOptions: offload.KernelOptions
---@field params? string the declarations of its arguments
---@field map string the value for index `i`
---@field reduce string combines `a` and `b`; associative and commutative
---@field init number|string|boolean the value that changes no result
---@field dtype? offload.Dtype by default the widest type of the same kind as `map`

---@class offload
---@field math offload.Math elementwise functions of arrays
local offload = {}

---Takes each element from `yes` where the mask is true, else from `no`.
---@param mask any
---@param yes any
---@param no any
---@return offload.Array
function offload.where(mask, yes, no) end

---@class offload.SaveOptions
---@field compress? boolean For .npz.
---@field names? string[] The header of a .csv or .tsv file.
---@field colormap? "viridis"|"gray"|"diverging"
---@field min? number The value at the dark end of a picture.
---@field max? number The value at its light end.
---@field scale? integer How many times each pixel is repeated.
---@field flip? boolean Puts the first row at the bottom.
---@field quality? integer For JPEG, from 1 to 100.

---Writes an array as .npy, .csv, .tsv, .png or .jpg, or a table as .npz. The old file survives a failure.
---@param path string
---@param value any
---@param opts? offload.SaveOptions
function offload.save(path, value, opts) end

---@class offload.Device
local Device = {}

---Makes a kernel from its parameters and a body in OpenCL C, in which `i` is the index.
---@param params string
---@param body string
---@param opts? offload.KernelOptions
---@return offload.Kernel
function Device:parfor(params, body, opts) end

---Makes a reduction from pieces of OpenCL C.
---@param opts offload.ReductionOptions
---@return offload.Reduction
function Device:reduction(opts) end

---@class offload.RandomOptions
---@field seed? integer|offload.Param by default the values come from the stream that offload.seed sets
---@field dist? "uniform"|"normal" for floats
---@field low? integer the least integer to draw
---@field high? integer the greatest
---@field out? any an array to store the values in

---Makes an array of random floats, uniform in [0, 1) or normal, or of integers from `low` to `high`.
---@param shape offload.Shape
---@param dtype? offload.Dtype|table or the options
---@param opts? offload.RandomOptions
---@return offload.Array
function Device:random(shape, dtype, opts) end

---@class offload.LoadOptions: offload.ArrayOptions
---@field only? string[] The members of an .npz file to load.
---@field dtype? offload.Dtype For a .csv or .tsv file, as are the rest.
---@field columns? (string|integer)[] The names or positions of the columns to load.
---@field separator? string
---@field decimal? "."|","
---@field header? integer|false The row that holds the names.
---@field first_row? integer The first row of numbers.

---Reads a .npy, .csv, .tsv, .png or .jpg file as an array, or a .npz file as a table.
---@param path string
---@param opts? offload.LoadOptions
---@return any
---@return string[]? names The header of a .csv or .tsv file.
function Device:load(path, opts) end

---What arrays, expressions and params that hold arrays can compute.
---@class offload.Computing
---@operator add(any): offload.Array
---@operator sub(any): offload.Array
---@operator mul(any): offload.Array
---@operator div(any): offload.Array
---@operator idiv(any): offload.Array
---@operator mod(any): offload.Array
---@operator pow(any): offload.Array
---@operator band(any): offload.Array
---@operator bor(any): offload.Array
---@operator bxor(any): offload.Array
---@operator shl(any): offload.Array
---@operator shr(any): offload.Array
---@operator unm: offload.Array
---@operator bnot: offload.Array
local Computing = {}

---Gives the mask of the elements that are equal to `other`.
---@param other any
---@return offload.Array
function Computing:eq(other) end

---Gives the mask of the elements that are other than `other`.
---@param other any
---@return offload.Array
function Computing:ne(other) end

---Gives the mask of the elements that are less than `other`.
---@param other any
---@return offload.Array
function Computing:lt(other) end

---Gives the mask of the elements that are at most `other`.
---@param other any
---@return offload.Array
function Computing:le(other) end

---Gives the mask of the elements that are greater than `other`.
---@param other any
---@return offload.Array
function Computing:gt(other) end

---Gives the mask of the elements that are at least `other`.
---@param other any
---@return offload.Array
function Computing:ge(other) end

---Converts the elements to another type. A float saturates as it becomes an integer, and NaN gives 0.
---@param dtype offload.Dtype
---@return offload.Array
function Computing:astype(dtype) end

---Stores a value in place, broadcast to this shape and converted to this type.
---@param value any
---@return any
function Computing:assign(value) end

---Computes an expression now, and returns the array.
---@return offload.Array
function Computing:eval() end

---@class offload.Array: offload.Computing

---@class offload.Param: offload.Computing

---@class offload.Math
---@field sqrt fun(x: any): offload.Array|any the square root of each element
---@field rsqrt fun(x: any): offload.Array|any the reciprocal square root of each element
---@field cbrt fun(x: any): offload.Array|any the cube root of each element
---@field exp fun(x: any): offload.Array|any the exponential of each element
---@field exp2 fun(x: any): offload.Array|any the power of two of each element
---@field expm1 fun(x: any): offload.Array|any the exponential less 1 of each element
---@field log fun(x: any): offload.Array|any the natural logarithm of each element
---@field log2 fun(x: any): offload.Array|any the binary logarithm of each element
---@field log10 fun(x: any): offload.Array|any the decimal logarithm of each element
---@field log1p fun(x: any): offload.Array|any the logarithm of 1 more of each element
---@field sin fun(x: any): offload.Array|any the sine of each element
---@field cos fun(x: any): offload.Array|any the cosine of each element
---@field tan fun(x: any): offload.Array|any the tangent of each element
---@field asin fun(x: any): offload.Array|any the inverse sine of each element
---@field acos fun(x: any): offload.Array|any the inverse cosine of each element
---@field atan fun(x: any): offload.Array|any the inverse tangent of each element
---@field sinh fun(x: any): offload.Array|any the hyperbolic sine of each element
---@field cosh fun(x: any): offload.Array|any the hyperbolic cosine of each element
---@field tanh fun(x: any): offload.Array|any the hyperbolic tangent of each element
---@field asinh fun(x: any): offload.Array|any the inverse hyperbolic sine of each element
---@field acosh fun(x: any): offload.Array|any the inverse hyperbolic cosine of each element
---@field atanh fun(x: any): offload.Array|any the inverse hyperbolic tangent of each element
---@field erf fun(x: any): offload.Array|any the error function of each element
---@field floor fun(x: any): offload.Array|any the floor of each element
---@field ceil fun(x: any): offload.Array|any the ceiling of each element
---@field trunc fun(x: any): offload.Array|any the whole part of each element
---@field round fun(x: any): offload.Array|any the nearest integer, ties to even, of each element
---@field abs fun(x: any): offload.Array|any the magnitude of each element
---@field sign fun(x: any): offload.Array|any the sign of each element
---@field isnan fun(x: any): offload.Array|any the mask of NaN elements
---@field isinf fun(x: any): offload.Array|any the mask of infinite elements
---@field isfinite fun(x: any): offload.Array|any the mask of finite elements
---@field signbit fun(x: any): offload.Array|any the mask of elements whose sign bit is set
---@field square fun(x: any): offload.Array|any the square of each element
---@field reciprocal fun(x: any): offload.Array|any 1 over each element
---@field positive fun(x: any): offload.Array|any each element as it is
---@field logical_not fun(x: any): offload.Array|any the mask of zeros
---@field logical_and fun(a: any, b: any): offload.Array|any the mask where neither is zero
---@field logical_or fun(a: any, b: any): offload.Array|any the mask where either is not zero
---@field logical_xor fun(a: any, b: any): offload.Array|any the mask where just one is zero
---@field logaddexp fun(a: any, b: any): offload.Array|any the logarithm of exp(a) + exp(b), which does not overflow
---@field nextafter fun(a: any, b: any): offload.Array|any the next value of a's type towards b
---@field clip fun(x: any, low: any?, high: any?): offload.Array|any what clamp gives, but either bound may be nil
---@field atan2 fun(a: any, b: any): offload.Array|any the angle of (b, a)
---@field hypot fun(a: any, b: any): offload.Array|any the length of (a, b)
---@field copysign fun(a: any, b: any): offload.Array|any a with the sign of b
---@field min fun(a: any, b: any): offload.Array|any the lesser, or NaN
---@field max fun(a: any, b: any): offload.Array|any the greater, or NaN
---@field clamp fun(x: any, low: any, high: any): offload.Array|any each element held between two bounds

---@class offload.core
---@field watch fun(array: offload.Array): "aliased"|"external"|nil
---@field make_read_only fun(array: offload.Array)
---@field is_read_only fun(array: offload.Array): boolean
---@field strides fun(array: offload.Array): integer[]
---@field strided_view fun(array: offload.Array, sizes: integer[], strides: integer[]): offload.Array
---@field span fun(array: offload.Array): offload.Array
---@field overlaps_unevenly fun(a: offload.Array, b: offload.Array): boolean
---@field check_shape fun(shape: any): integer[]
---@field trust_const fun(program: offload.Program)
---@field result fun(device: offload.Device, shape: offload.Shape, dtype: string): offload.Array
---@field will_overwrite fun(array: offload.Array)
---@field erase_if_cancelled fun(array: offload.Array)
---@field zero_now fun(array: offload.Array)
---@field workspace fun(device: offload.Device, shape: offload.Shape, dtype: string): offload.Array
---@field open_source fun(path: string, prefix: string): any, integer
---@field seek_source fun(source: any, offset: integer, ...: any)
---@field source_left fun(source: any): integer
---@field read_source fun(source: any, size: integer): string
---@field read_array fun(source: any, array: offload.Array, swapped: boolean)
---@field describe_picture fun(source: any, is_jpeg: boolean): integer, integer, integer, integer
---@field read_picture fun(source: any, is_jpeg: boolean, ...: integer): string
---@field open_rows fun(source: any, separator: string): any
---@field next_row fun(rows: any): offload.files.Row?
---@field is_numeral fun(text: string): boolean
---@field survey_csv fun(rows: any, first_row: integer, width: integer, ...: any): integer, integer, integer, string?
---@field load_csv fun(rows: any, first_row: integer, width: integer, ...: any)
---@field write_csv fun(sink: any, elements: string, dtype: string, width: integer, separator: string)
---@field open_sink fun(path: string, prefix: string): any
---@field write_sink fun(sink: any, data: string|offload.Array)
---@field write_picture fun(sink: any, pixels: string, ...: integer?)
---@field begin_entry fun(sink: any, deflated: boolean)
---@field end_entry fun(sink: any): integer, integer, integer
---@field patch_sink fun(sink: any, offset: integer, bytes: string)
---@field commit_sink fun(sink: any)
