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
---@field real fun(x: any): offload.Array the real part of each element
---@field imag fun(x: any): offload.Array the imaginary part of each element
---@field conj fun(x: any): offload.Array the complex conjugate of each element
---@field angle fun(x: any): offload.Array the argument of each element, from -pi to pi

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

---@class offload.Fft
---@field fft fun(x: any, opts: offload.fft.Options?): offload.Array the discrete Fourier transform along one axis
---@field ifft fun(x: any, opts: offload.fft.Options?): offload.Array the inverse of fft
---@field fftn fun(x: any, opts: offload.fft.AxesOptions?): offload.Array the transform along several axes
---@field ifftn fun(x: any, opts: offload.fft.AxesOptions?): offload.Array the inverse of fftn
---@field rfft fun(x: any, opts: offload.fft.Options?): offload.Array the first n // 2 + 1 terms for real numbers
---@field irfft fun(x: any, opts: offload.fft.Options?): offload.Array the inverse of rfft; an odd length needs `n`
---@field rfftn fun(x: any, opts: offload.fft.AxesOptions?): offload.Array rfft along the last axis, and fft along the rest
---@field irfftn fun(x: any, opts: offload.fft.AxesOptions?): offload.Array the inverse of rfftn
---@field hfft fun(x: any, opts: offload.fft.Options?): offload.Array the real spectrum of half a Hermitian signal
---@field ihfft fun(x: any, opts: offload.fft.Options?): offload.Array the inverse of hfft
---@field fftfreq fun(n: integer, opts: offload.fft.FrequencyOptions?): offload.Array the frequency of each term of fft
---@field rfftfreq fun(n: integer, opts: offload.fft.FrequencyOptions?): offload.Array that of each term of rfft
---@field fftshift fun(x: any, opts: { axes: integer|integer[]? }?): offload.Array moves frequency 0 to the middle
---@field ifftshift fun(x: any, opts: { axes: integer|integer[]? }?): offload.Array the inverse of fftshift

---@class offload
---@field fft offload.Fft Fourier transforms of any length.

---@class offload.core
---@field Complex table the metatable of complex numbers
---@field is_recording fun(): boolean
