---@meta
-- Complex numbers and Fourier transforms.

---A complex number, as an element of a `c64` or `c128` array reads: the list `{ re, im }`, with arithmetic.
---@class offload.Complex
---@field [integer] number
---@field re number
---@field im number
---@operator add(any): any
---@operator sub(any): any
---@operator mul(any): any
---@operator div(any): any
---@operator pow(any): any
---@operator unm: offload.Complex

---@class offload.Math
---@field complex fun(re: any, im: any): any a complex array, or of two numbers a complex number
---@field real fun(x: any): offload.Array|any the real part of each element
---@field imag fun(x: any): offload.Array|any the imaginary part of each element
---@field conj fun(x: any): offload.Array|any the complex conjugate of each element
---@field angle fun(x: any): offload.Array|any the argument of each element, from -pi to pi

---@alias offload.fft.Norm "backward"|"ortho"|"forward" which direction is divided by the length; "ortho" shares that

---@class offload.fft.Options
---@field n? integer the length, to which the input is cut or padded with zeros
---@field axis? integer the last by default
---@field norm? offload.fft.Norm
---@field out? offload.Array

---@class offload.fft.AxesOptions
---@field s? integer[] the length along each axis
---@field axes? integer[] all by default, or the last `#s`
---@field norm? offload.fft.Norm
---@field out? offload.Array

---@class offload.fft.FrequencyOptions
---@field d? number the spacing of the samples, 1 by default
---@field dtype? offload.Dtype
---@field device? offload.Device

---Fourier transforms of any length.
---@class offload.Fft
local Fft = {}

---The discrete Fourier transform along one axis.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.fft(x, opts) end

---The inverse of fft.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.ifft(x, opts) end

---The discrete Fourier transform along several axes.
---@param x offload.Array
---@param opts? offload.fft.AxesOptions
---@return offload.Array
function Fft.fftn(x, opts) end

---The inverse of fftn.
---@param x offload.Array
---@param opts? offload.fft.AxesOptions
---@return offload.Array
function Fft.ifftn(x, opts) end

---The first n // 2 + 1 terms of the transform of n real numbers.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.rfft(x, opts) end

---The inverse of rfft. An odd length needs the option `n`.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.irfft(x, opts) end

---Applies rfft along the last of the axes, and fft along the others.
---@param x offload.Array
---@param opts? offload.fft.AxesOptions
---@return offload.Array
function Fft.rfftn(x, opts) end

---The inverse of rfftn. An odd last length needs the option `s`.
---@param x offload.Array
---@param opts? offload.fft.AxesOptions
---@return offload.Array
function Fft.irfftn(x, opts) end

---The real transform of a Hermitian signal, given its first half.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.hfft(x, opts) end

---The inverse of hfft.
---@param x offload.Array
---@param opts? offload.fft.Options
---@return offload.Array
function Fft.ihfft(x, opts) end

---The frequency of each term that fft gives for n samples.
---@param n integer
---@param opts? offload.fft.FrequencyOptions
---@return offload.Array
function Fft.fftfreq(n, opts) end

---The frequency of each term that rfft gives for n samples.
---@param n integer
---@param opts? offload.fft.FrequencyOptions
---@return offload.Array
function Fft.rfftfreq(n, opts) end

---Moves the term of frequency 0 to the middle of each axis.
---@param x offload.Array
---@param opts? { axes: integer|integer[]|nil }
---@return offload.Array
function Fft.fftshift(x, opts) end

---The inverse of fftshift.
---@param x offload.Array
---@param opts? { axes: integer|integer[]|nil }
---@return offload.Array
function Fft.ifftshift(x, opts) end

---@class offload
---@field fft offload.Fft Fourier transforms of any length.

---@class offload.core
---@field Complex table the metatable of complex numbers
---@field is_recording fun(): boolean
