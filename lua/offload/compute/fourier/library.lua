--- Plans a transform as a call of a vendor's library; see src/plugins/fft.h.
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local library = {}

library.FORWARD, library.INVERSE, library.FROM_REAL, library.TO_REAL = 0, 1, 2, 3

-- This runs only in the replay of a recording, where there is no library. It takes each sum by its definition.
local SOURCE = [[
//! library fft
kernel void fft(global $C *out, global const $C *in, long kind, long outer, long n0, long n1, long n2, long inner) {
  long kept = n2 / 2 + 1, given = kind == 3 ? kept : n2, made = kind == 2 ? kept : n2, at = get_global_id(0);
  long q = at % inner, rest = at / inner, k2 = rest % made, k1 = rest / made % n1, k0 = rest / made / n1 % n0;
  long o = rest / made / n1 / n0;
  $W re = 0, im = 0;
  for (long j = 0; j < n0 * n1 * n2; j++) {
    long j2 = j % n2, j1 = j / n2 % n1, j0 = j / n2 / n1;
    long from = (((o * n0 + j0) * n1 + j1) * given + (j2 < given ? j2 : n2 - j2)) * inner + q;
    $C x = kind == 2 ? ($C)(((global const $R *)in)[from], 0) : in[from];
    $W turns = ($W)(j0 * k0 % n0) / n0 + ($W)(j1 * k1 % n1) / n1 + ($W)(j2 * k2 % n2) / n2;
    $W c = cospi(2 * turns), s = sinpi(2 * turns) * (kind & 1 ? 1 : -1), y = j2 < given ? x.y : -x.y;
    re += x.x * c - y * s, im += x.x * s + y * c;
  }
  if (kind == 3) ((global $R *)out)[at] = re; else out[at] = ($C)(($R)re, ($R)im);
}
]]

-- A kernel keeps the library's plan of each problem for as long as it lasts. So after this many, it is replaced.
local MOST_PROBLEMS = 16

local known = { built = {} }

---@return { kernel: offload.Kernel?, problems: integer }
local function no_kernel() return { problems = MOST_PROBLEMS } end

--- The kernel for one more problem.
---@param device offload.Device
---@param of offload.Type
---@return offload.Kernel
function library.kernel(device, of)
  local current = programs.cached(known, device, of, no_kernel)
  if current.problems == MOST_PROBLEMS then
    local values = { C = of.value, R = of.part.value, W = types.widest_float(device).value }
    local program <close> = programs.build(device, programs.fill(SOURCE, values))
    current.kernel, current.problems = program:kernel "fft", 0
  end
  current.problems = current.problems + 1
  return current.kernel
end

--- Lets go of the device's kernels, and so of the plans that they keep.
---@param device offload.Device
function library.forget(device) known.built[device] = nil end

--- Adds a call.
---@param plan offload.FourierPlan
---@param kind integer
---@param outer integer
---@param lengths integer[] one to three
---@param inner integer
function library.add(plan, kind, outer, lengths, inner)
  local n0, n1, n2 = lengths[#lengths - 2] or 1, lengths[#lengths - 1] or 1, lengths[#lengths]
  local size = outer * n0 * n1 * (kind == library.FROM_REAL and n2 // 2 + 1 or n2) * inner
  plan[#plan + 1] = {
    kernel = library.kernel(plan.device, plan.type), range = size, size = size,
    type = kind == library.TO_REAL and plan.type.part or plan.type, kind, outer, n0, n1, n2, inner,
  }
end

return library
