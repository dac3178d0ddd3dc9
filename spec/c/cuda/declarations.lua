-- Prints a C program that compares every constant, type, field and prototype that the CUDA plugin
-- declares with NVIDIA's headers, and prints those that differ.
local file <close> = assert(io.open "src/plugins/cuda/types.h")
local text = file:read "a":gsub("/%*.-%*/", "")

-- The plugin's declarations, renamed to stand beside NVIDIA's.
local ours = text:gsub("%f[%w_]CU", "our_CU"):gsub("%f[%w_]nvrtc", "our_nvrtc"):gsub("%f[%w_]NVRTC", "our_NVRTC")
print [[
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>
#include <stdio.h>
#include "plugins/cuda/calls.h"]]
print(ours)
print [[
static int checked;
#define SAME(a, b) if (checked++, (long)(a) != (long)(b)) puts("differs: " #b);
int main(void) {]]

for name in text:gmatch "([%u%d_]+) = %d" do print(("SAME(our_%s, %s)"):format(name, name)) end
for name in text:gmatch "#define (CU[%u_]+)" do print(("SAME(our_%s, %s)"):format(name, name)) end
for name in text:gmatch "[%s*]([%w_]+);" do
  if name:find "^CU" or name:find "^nvrtc" then print(("SAME(sizeof(our_%s), sizeof(%s))"):format(name, name)) end
end
for body, name in text:gmatch "typedef struct (%b{}) ([%w_]+);" do
  for field in body:gmatch "([%a_][%w_]*)[%[%]%d]*;" do
    print(("SAME(offsetof(our_%s, %s), offsetof(%s, %s))"):format(name, field, name, field))
    print(("SAME(sizeof((our_%s *)0)->%s, sizeof((%s *)0)->%s)"):format(name, field, name, field))
  end
end

-- Where the plugin asks for an older symbol than the header's default, the header's own record of
-- that version stands in.
print [[
#undef cuMemPrefetchAsync
#undef cuEventElapsedTime
extern __typeof__(*(PFN_cuMemPrefetchAsync_v8000)0) cuMemPrefetchAsync;
extern __typeof__(*(PFN_cuEventElapsedTime_v2000)0) cuEventElapsedTime;
#define TEXT(symbol) #symbol
#define SYMBOL(symbol) TEXT(symbol)
#define PROTOTYPE(result, symbol, spelling, parameters) \
  SAME(1, __builtin_types_compatible_p(__typeof__(&symbol), result(*) parameters)) \
  SAME(0, __builtin_strcmp(SYMBOL(symbol), spelling))
#define DRIVER(name, suffix, optional, parameters) PROTOTYPE(CUresult, name##suffix, #name #suffix, parameters)
#define NVRTC(name, suffix, optional, parameters) PROTOTYPE(nvrtcResult, name, #name, parameters)
OFFLOAD_CUDA_CALLS(DRIVER)
OFFLOAD_NVRTC_CALLS(NVRTC)
printf("%d checked\n", checked);
}]]
