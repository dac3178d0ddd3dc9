-- offload's own maths on CUDA beside libdevice's. Each work-item makes many calls, so memory is no limit.
local build_without_toolkit = require "spec.support.builtins.no_toolkit"
local report = require "spec.bench.support.report"
local shell = require "spec.support.shell"

local ITEMS, CALLS = 1 << 20, 256

-- `x` lies between 0 and 1.
local EXPRESSIONS = {
  "exp(8 * x)", "exp2(8 * x)", "exp10(x)", "expm1(4 * x)", "log(8 * x)", "log2(8 * x)", "log10(8 * x)", "log1p(x)",
  "pow(8 * x, 3 - x)", "cbrt(8 * x)", "rsqrt(x)", "hypot(x, 2 - x)", "fmod(100 * x, 2 - x)",
  "remainder(100 * x, 2 - x)", "atan2(x, 1 - 2 * x)",
  "sin(20 * x)", "cos(20 * x)", "tan(20 * x)", "sinpi(8 * x)", "asin(x)", "acos(x)", "atan(4 * x)",
  "sinh(4 * x)", "cosh(4 * x)", "tanh(4 * x)", "asinh(4 * x)", "acosh(1 + x)", "atanh(x)",
  "erf(3 * x)", "erfc(3 * x)", "tgamma(8 * x)", "lgamma(8 * x)",
}

local function source_for(type)
  local kernels = {}
  for index, expression in ipairs(EXPRESSIONS) do
    kernels[index] = ([[
      kernel void case%d(global real *out) {
        real x = (get_global_id(0) + 1) / (real)%d, sum = 0;
        for (int call = 0; call < %d; call++, x += (real)1 / %d) sum += %s;
        out[get_global_id(0)] = sum;
      }]]):format(index, 16 * ITEMS, CALLS, CALLS * 9 // 8, expression)
  end
  return ("typedef %s real;\n%s"):format(type, table.concat(kernels, "\n"))
end

local function has_libdevice()
  local compiler = shell.quote((os.getenv "OFFLOAD_BUILD" or "build") .. "/bin/offload-cc")
  local source = shell.quote "kernel void k(global double *x) { *x = exp(*x); }"
  local function ptx(environment)
    return (shell.run(("echo %s | %s %s --target sm_90 -"):format(source, environment, compiler)))
  end
  return ptx "" ~= ptx "CUDA_HOME=none"
end

report.section "Maths built-ins on CUDA without the toolkit"
local dev = report.device("cuda", "maths built-ins")
if not dev then return end
if not has_libdevice() then return report.absent("maths built-ins", "libdevice is not installed") end

for _, type in ipairs { "float", "double" } do
  local source, out, speeds = source_for(type), dev:empty(ITEMS, type == "float" and "f32" or "f64"), {}
  local programs = { ours = build_without_toolkit(dev, source), libdevice = dev:program(source) }
  for index, expression in ipairs(EXPRESSIONS) do
    local works = {}
    for name, program in pairs(programs) do
      local kernel = program["case" .. index]
      works[name] = function()
        kernel(ITEMS, out)
        dev:sync()
      end
    end
    local seconds = report.time_in_turns(works, { rounds = 5, per = 1 })
    speeds[index] = report.row {
      name = type .. " " .. expression, ours = seconds.ours, baseline = seconds.libdevice, against = "libdevice",
    }
  end
  report.row {
    name = type .. ", geometric mean", ours = report.geometric_mean(speeds), baseline = 1, against = "libdevice",
    unit = "x", rate = true, at_least = 0.8,
  }
end
