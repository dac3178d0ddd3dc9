/* A fusion asks offload-cc for one kernel that runs several, one after the other, for each of its
 * work-items. The core has shown that this changes no result.
 *
 * A step is one launch, copy or fill. A part is the code of one or more steps. A slot is a
 * parameter of the fused kernel, which any number of steps may share. Apart from strings and
 * blocks, all of these are 32-bit integers:
 *
 *   a count of programs; for each, a block with its saved program
 *   whether there are at most INT32_MAX work-items
 *   a count of parts; for each, its kind, and then
 *     for a launch: its program's index, its kernel, its variant's key, its count of dimensions,
 *       and whether it is flat: a range of one dimension, laid over the fused range row by row
 *     for a copy or a fill, which is always flat: the size of an element
 *   a count of slots; for each, whether it may be `restrict`
 *   a count of steps; for each, its part, and the slot for each of that part's own parameters
 *
 * A copy's parameters are its target and its source. A fill's are its target and a ulong. Slots are
 * numbered in the order of their first use. A step reports a fault with the number of its part,
 * counted from 1, as the launch's place; see status_layout.h.
 *
 * offload-cc may decline. It then succeeds with no kernel, and gives its reason in place of a saved
 * program, so that the cache remembers the refusal. */
#ifndef OFFLOAD_LANGUAGE_FUSION_H
#define OFFLOAD_LANGUAGE_FUSION_H

#define OFFLOAD_FUSED_KERNEL "fused"

enum { OFFLOAD_MAX_FUSED_STEPS = 128 };

#endif
