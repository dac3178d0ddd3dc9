/* What the CUDA plugin and the kernels that offload-cc makes agree on.
 *
 * A kernel takes its own parameters in order, and then one offload_cuda_hidden. Global and
 * constant pointers are addresses, and a local pointer is a 32-bit offset into dynamic shared
 * memory. Every such kernel begins with the prologue below. */
#ifndef OFFLOAD_CUDA_ABI_H
#define OFFLOAD_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

/* A variable that marks modules of this ABI. A change to the ABI changes the name. */
#define OFFLOAD_CUDA_MARKER "__offload_cuda_abi_1"
/* Another marks those whose prologue waits, and whose loads are all coherent. Only they may start
 * early. Code for an older GPU runs on a newer, but does not wait. */
#define OFFLOAD_CUDA_WAIT_MARKER "__offload_cuda_waits_coherently"

enum {
  /* The first architecture on which a kernel can start before the one it follows has ended. */
  OFFLOAD_CUDA_EARLY_START_ARCHITECTURE = 90,
  OFFLOAD_CUDA_LOCAL_ALIGNMENT = 16 /* the least, for a local pointer */
};

/* A kernel may have a second entry, under this prefix, in which each thread runs a quad of
 * work-items. Each warp then takes QUAD * WARP neighbours along x, and leaves out those that are
 * past the range. A group's rows must be whole warps. The hidden `groups` count groups of threads.
 */
#define OFFLOAD_CUDA_QUAD_PREFIX "__offload_quads_"
enum {
  OFFLOAD_CUDA_QUAD = 4,
  OFFLOAD_CUDA_WARP = 32,
  OFFLOAD_CUDA_MOST_QUAD_ITEMS = 1 << 30 /* along each axis, with the padding */
};

/* A loop whose body is repeated has a gate for each copy: a word that holds twice the trips so
 * far, plus 1 if this copy runs. Gates are a cache line apart. */
enum { OFFLOAD_CUDA_GATE_STRIDE = 128 };

enum {
  OFFLOAD_CUDA_PADDED = 1, /* the groups reach past the range */
  OFFLOAD_CUDA_FOLDED = 2, /* the groups are numbered along the grid's x alone */
  /* Runs only if its gate is open. */
  OFFLOAD_CUDA_GATED = 4,
  /* The same, where the gate was set two or more kernels back. A kernel lets the next one start
   * only after its own wait, so that gate is final and can be read while waiting. */
  OFFLOAD_CUDA_GATED_EARLY = 8,
  /* With GATED: `gate` is the previous copy's. Makes the loop's test, sets the next gate, and runs
   * only if that is open. Nothing may write the flag meanwhile. */
  OFFLOAD_CUDA_TESTS = 16,
  /* May have started before the previous kernel ended, and waits for that. */
  OFFLOAD_CUDA_WAITS = 32,
  /* Lets the next kernel start. This costs a nanosecond a group, so large grids do without. */
  OFFLOAD_CUDA_SIGNALS = 64,
  /* Not with a gate: runs only if the 32-bit word at `gate` is 0. Older kernels ignore this. */
  OFFLOAD_CUDA_CANCELLABLE = 128
};

typedef struct offload_cuda_hidden {
  uint64_t global[3];
  uint32_t groups[3];
  uint32_t dimensions;
  uint64_t gate;
  uint64_t flag, mask; /* the aligned word that holds a loop's flag, and the flag's bits in it */
  uint64_t limit;      /* twice the most trips */
  uint32_t mode;
  uint32_t plain_groups; /* so many of the first groups along x may skip the prologue */
} offload_cuda_hidden;

_Static_assert(offsetof(offload_cuda_hidden, groups) == 24 &&
                   offsetof(offload_cuda_hidden, gate) == 40 &&
                   offsetof(offload_cuda_hidden, mode) == 72 && sizeof(offload_cuda_hidden) == 80,
               "the PTX below spells these offsets out");

/* The PTX pieces take string literals: `hidden` names the parameter, and the rest registers.
 * Their own registers and labels have names that no kernel can have, since NVIDIA's assembler
 * refuses such a clash, or crashes at it. */

// clang-format off
#define OFFLOAD_CUDA_WAIT \
  "and.b32 %word, %mode, 32; setp.ne.u32 %is, %word, 0; @%is griddepcontrol.wait;\n" \
  "and.b32 %word, %mode, 64; setp.ne.u32 %is, %word, 0; @%is griddepcontrol.launch_dependents;\n"

/* Turns the previous copy's gate, in `state`, into the next one's. */
#define OFFLOAD_CUDA_TEST(hidden, state) \
  "{ .reg .b64 %flag, %bits, %stopped; .reg .pred %open;\n" \
  "ld.param.u64 %flag, [" hidden "+48];\n" \
  "ld.global.u64 %flag, [%flag];\n" \
  "ld.param.u64 %bits, [" hidden "+56];\n" \
  "and.b64 %flag, %flag, %bits;\n" \
  "setp.ne.u64 %open, %flag, 0;\n" \
  "ld.param.u64 %bits, [" hidden "+64];\n" \
  "setp.lt.and.u64 %open, " state ", %bits, %open;\n" \
  "and.b64 %bits, " state ", 1;\n" \
  "setp.ne.and.u64 %open, %bits, 0, %open;\n" \
  "and.b64 %stopped, " state ", -2;\n" \
  "add.u64 " state ", " state ", 2;\n" \
  "selp.b64 " state ", " state ", %stopped, %open; }\n"

#define OFFLOAD_CUDA_GUARD(hidden, offset, axis, group) \
  "mov.u32 %word, %ntid." axis ";\n" \
  "mov.u32 %other, %tid." axis ";\n" \
  "cvt.u64.u32 %item, %other;\n" \
  "mad.wide.u32 %item, " group ", %word, %item;\n" \
  "ld.param.u64 %bound, [" hidden "+" offset "];\n" \
  "setp.lt.and.u64 %go, %item, %bound, %go;\n"

/* Waits for earlier kernels if `wait` is OFFLOAD_CUDA_WAIT, sets `runs` to whether this work-item
 * runs, and x, y and z to its group. The wait comes before any way out, so that the end of one
 * kernel implies the end of all before it. */
#define OFFLOAD_CUDA_PROLOGUE(hidden, wait, runs, x, y, z) \
  "{ .reg .b32 %mode, %word, %other; .reg .b64 %gate, %state, %item, %bound; .reg .pred %go, %is;\n" \
  "mov.u32 " x ", %ctaid.x;\n" \
  "mov.u32 " y ", %ctaid.y;\n" \
  "mov.u32 " z ", %ctaid.z;\n" \
  "ld.param.u32 %mode, [" hidden "+72];\n" \
  "ld.param.u64 %gate, [" hidden "+40];\n" \
  "mov.u64 %state, 1;\n" \
  "and.b32 %word, %mode, 8; setp.ne.u32 %is, %word, 0;\n" \
  "@%is ld.global.u64 %state, [%gate];\n" \
  wait \
  "and.b32 %word, %mode, 159; setp.eq.u32 %go, %word, 0;\n" \
  "@%go bra.uni __offload_decided;\n" \
  "and.b32 %word, %mode, 128; setp.ne.u32 %is, %word, 0;\n" \
  "@%is ld.global.u32 %word, [%gate];\n" \
  "setp.ne.u32 %is, %word, 0; @%is mov.u64 %state, 0;\n" \
  "and.b32 %word, %mode, 4; setp.ne.u32 %is, %word, 0;\n" \
  "@%is ld.global.u64 %state, [%gate];\n" \
  "and.b32 %word, %mode, 16; setp.eq.u32 %is, %word, 0;\n" \
  "@%is bra.uni __offload_tested;\n" \
  OFFLOAD_CUDA_TEST(hidden, "%state") \
  "or.b32 %word, " x ", " y "; or.b32 %word, %word, " z ";\n" \
  "mov.u32 %other, %tid.x; or.b32 %word, %word, %other;\n" \
  "mov.u32 %other, %tid.y; or.b32 %word, %word, %other;\n" \
  "mov.u32 %other, %tid.z; or.b32 %word, %word, %other;\n" \
  "setp.eq.u32 %is, %word, 0;\n" \
  "@%is st.global.u64 [%gate+128], %state;\n" \
  "__offload_tested:\n" \
  "and.b64 %state, %state, 1; setp.ne.u64 %go, %state, 0;\n" \
  "and.b32 %word, %mode, 3; setp.eq.u32 %is, %word, 0;\n" \
  "@%is bra.uni __offload_decided;\n" \
  "setp.eq.u32 %is, %word, 1;\n" \
  "@%is bra.uni __offload_unfolded;\n" \
  "ld.param.u32 %word, [" hidden "+24];\n" \
  "div.u32 " y ", " x ", %word; rem.u32 " x ", " x ", %word;\n" \
  "ld.param.u32 %word, [" hidden "+28];\n" \
  "div.u32 " z ", " y ", %word; rem.u32 " y ", " y ", %word;\n" \
  "__offload_unfolded:\n" \
  OFFLOAD_CUDA_GUARD(hidden, "0", "x", x) \
  OFFLOAD_CUDA_GUARD(hidden, "8", "y", y) \
  OFFLOAD_CUDA_GUARD(hidden, "16", "z", z) \
  "__offload_decided:\n" \
  "selp.u32 " runs ", 1, 0, %go; }\n"
// clang-format on

#endif
