/* Choosing the kernels that get quads, and the work-items of each thread.
 *
 * A warp has 128 neighbouring work-items of a row. If all their accesses can be packed, each thread
 * takes four that are side by side. Otherwise it takes four that are a warp apart, so that each
 * narrow access of the warp is still to neighbouring addresses. */
#include "compiler/cuda/quads.h"

#include "compiler/cuda/cuda.h"

enum {
  QUAD = OFFLOAD_CUDA_QUAD,
  WARP = OFFLOAD_CUDA_WARP,
  /* A kernel is bound by memory if it has no more instructions than these allow. */
  FREE_COST = 32,
  COST_PER_BYTE = 4,
  MOST_COST = 192,
  DIVISION_COST = 16
};

/* ---- The order of blocks ---- */

static bool leads_to(LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
  LLVMValueRef branch = LLVMGetBasicBlockTerminator(from);
  for (unsigned i = 0; i < LLVMGetNumSuccessors(branch); i++)
    if (LLVMGetSuccessor(branch, i) == to) return true;
  return false;
}

/* Fails if there is a loop. */
static bool sort_blocks(offload_cc_item *item) {
  LLVMBasicBlockRef *blocks = item->blocks;
  for (unsigned done = 0; done < item->block_count; done++) {
    unsigned next = done;
    for (unsigned from = done; from < item->block_count && next < item->block_count;)
      if (leads_to(blocks[from++], blocks[next])) next++, from = done;
    if (next == item->block_count) return false;
    LLVMBasicBlockRef ready = blocks[next];
    blocks[next] = blocks[done];
    blocks[done] = ready;
  }
  return true;
}

/* Each branch halves a flow that starts at the entry. A block that gets all the flow of one that
 * dominates it runs whenever that does. */
static void find_twins(offload_cc_item *item) {
  uint64_t flows[OFFLOAD_CC_MOST_ITEM_BLOCKS] = {(uint64_t)1 << OFFLOAD_CC_MOST_ITEM_BLOCKS};
  uint64_t dominators[OFFLOAD_CC_MOST_ITEM_BLOCKS] = {1};
  for (unsigned to = 1; to < item->block_count; to++) {
    uint64_t common = UINT64_MAX;
    for (unsigned from = 0; from < to; from++) {
      if (!leads_to(item->blocks[from], item->blocks[to])) continue;
      flows[to] +=
          flows[from] / LLVMGetNumSuccessors(LLVMGetBasicBlockTerminator(item->blocks[from]));
      common &= dominators[from];
    }
    dominators[to] = common | (uint64_t)1 << to;
    unsigned twin = 0;
    while (!(dominators[to] >> twin & 1) || flows[twin] != flows[to]) twin++;
    item->twins[to] = twin;
  }
}

/* ---- Which kernels ---- */

static bool is_plain_access(LLVMValueRef access) {
  if (LLVMGetVolatile(access) || LLVMGetOrdering(access) != LLVMAtomicOrderingNotAtomic)
    return false;
  LLVMValueRef address = offload_cc_accessed_address(access);
  if (!offload_cc_is_global_access(access)) {
    /* A fixed place in a parameter may be read at any time. */
    while (LLVMIsAGetElementPtrInst(address)) {
      for (int i = 1; i < LLVMGetNumOperands(address); i++)
        if (!LLVMIsConstant(LLVMGetOperand(address, i))) return false;
      address = LLVMGetOperand(address, 0);
    }
    return LLVMIsALoadInst(access) && LLVMIsAArgument(address);
  }
  LLVMTypeRef type = offload_cc_component_type(offload_cc_accessed_type(access));
  LLVMTypeKind kind = LLVMGetTypeKind(type);
  bool is_number = kind == LLVMHalfTypeKind || kind == LLVMFloatTypeKind ||
                   kind == LLVMDoubleTypeKind ||
                   (kind == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) % 8 == 0);
  unsigned size = offload_cc_access_bytes(access);
  return is_number && size <= sizeof(uint64_t) && !(size & (size - 1)) &&
         LLVMGetAlignment(access) >= size;
}

/* The calls that only inform the optimiser. */
static bool is_hint(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, "llvm.assume") ||
         offload_cc_calls(instruction, "llvm.experimental.noalias");
}

static bool is_harmless_call(LLVMValueRef call) {
  LLVMValueRef callee = LLVMGetCalledValue(call);
  return is_hint(call) ||
         (LLVMIsAFunction(callee) && LLVMGetIntrinsicID(callee) && offload_cc_is_pure_call(call) &&
          !offload_cc_attribute(callee, LLVMAttributeFunctionIndex, "convergent"));
}

/* About how many machine instructions it takes, or more than MOST_COST if no quad can have it. */
static unsigned cost_of(LLVMValueRef instruction) {
  const unsigned barred = MOST_COST + 1;
  if (LLVMIsACastInst(instruction)) return 0;
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMLoad:
  case LLVMStore: return is_plain_access(instruction) ? 1 : barred;
  case LLVMCall: return is_harmless_call(instruction) ? 1 : barred;
  case LLVMUDiv:
  case LLVMSDiv:
  case LLVMURem:
  case LLVMSRem: return LLVMIsConstant(LLVMGetOperand(instruction, 1)) ? 4 : DIVISION_COST;
  case LLVMFDiv:
  case LLVMFRem: return DIVISION_COST;
  case LLVMAlloca:
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg:
  case LLVMFence:
  case LLVMSwitch: return barred;
  case LLVMBr:
  case LLVMRet: return 0;
  default: return offload_cc_components(LLVMTypeOf(instruction));
  }
}

static bool study_item(LLVMValueRef function, offload_cc_item *item) {
  *item = (offload_cc_item){function, .block_count = LLVMCountBasicBlocks(function)};
  if (item->block_count > OFFLOAD_CC_MOST_ITEM_BLOCKS) return false;
  LLVMGetBasicBlocks(function, item->blocks);
  uint64_t cost = 0, bytes = 0;
  for (unsigned i = 0; i < item->block_count; i++) {
    OFFLOAD_EACH_INSTRUCTION (each, item->blocks[i]) {
      cost += cost_of(each);
      if (offload_cc_is_global_access(each)) bytes += offload_cc_access_bytes(each);
    }
  }
  if (cost > MOST_COST || cost > FREE_COST + COST_PER_BYTE * bytes || !sort_blocks(item))
    return false;
  find_twins(item);
  return true;
}

/* ---- The quad entry ---- */

/* Writes the code for the work-items `first`, `first + spacing` and so on. */
static LLVMValueRef write_quad(LLVMBuilderRef builder, const offload_cc_item *item,
                               LLVMValueRef call, LLVMValueRef first, unsigned spacing,
                               offload_cc_quad_mode mode) {
  LLVMTypeRef word = LLVMTypeOf(first);
  LLVMValueRef hidden = LLVMGetLastParam(LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder)));
  _Static_assert(offsetof(offload_cuda_hidden, global) == 0, "the row's width is read from there");
  LLVMValueRef width = LLVMBuildLoad2(builder, word, hidden, "");
  offload_cc_quad x, active;
  for (unsigned i = 0; i < QUAD; i++) {
    x.of[i] = LLVMBuildNSWAdd(builder, first, LLVMConstInt(word, (uint64_t)i * spacing, false), "");
    active.of[i] = LLVMBuildICmp(builder, LLVMIntULT, x.of[i], width, "");
  }
  return offload_cc_interleave(builder, item, call, x, active, mode);
}

/* Left alone, the assembler gives a stencil the registers that its unpacked way would like, and
 * then too few warps fit for the packed way to keep the memory busy. */
static void limit_registers(const offload_cc_item *item, LLVMValueRef entry) {
  enum { OTHER_REGISTERS = 12, FEWEST_REGISTERS = 32, GRANULE = 8 };
  unsigned registers = OTHER_REGISTERS;
  bool is_stencil = false;
  for (unsigned i = 0; i < item->block_count; i++) {
    OFFLOAD_EACH_INSTRUCTION (each, item->blocks[i]) {
      if (!LLVMIsALoadInst(each) || !offload_cc_is_global_access(each)) continue;
      registers += QUAD;
      is_stencil |= offload_cc_packing_of(item, each).shift != 0;
    }
  }
  registers = (registers + GRANULE - 1) / GRANULE * GRANULE;
  if (is_stencil && registers <= 2 * FEWEST_REGISTERS)
    offload_cc_annotate(entry, "maxnreg",
                        registers < FEWEST_REGISTERS ? FEWEST_REGISTERS : registers);
}

/* Leaves the builder where the warps go that cannot pack. */
static void write_packed_way(LLVMBuilderRef builder, const offload_cc_item *item, LLVMValueRef call,
                             LLVMValueRef first) {
  LLVMValueRef can_pack = write_quad(builder, item, call, first, 1, OFFLOAD_CC_PROBE);
  if (!can_pack) return;
  limit_registers(item, LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder)));
  LLVMValueRef all_can = offload_cc_call_ptx(builder, "vote.sync.all.pred $0, $1, 0xffffffff;",
                                             "=b,b", true, LLVMTypeOf(can_pack), &can_pack, 1);
  LLVMBasicBlockRef packed = offload_cc_new_block(builder), other = offload_cc_new_block(builder);
  LLVMBuildCondBr(builder, all_can, packed, other);
  LLVMPositionBuilderAtEnd(builder, packed);
  write_quad(builder, item, call, first, 1, OFFLOAD_CC_PACKED);
  LLVMBuildRetVoid(builder);
  LLVMPositionBuilderAtEnd(builder, other);
}

static void replace_call(LLVMBuilderRef builder, offload_cc_item *item, LLVMValueRef call) {
  LLVMBasicBlockRef block = LLVMGetInstructionParent(call);
  LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(block));
  LLVMPositionBuilderAtEnd(builder, block);
  LLVMValueRef thread = LLVMGetOperand(call, LLVMGetNumArgOperands(call) - 3);
  LLVMTypeRef word = LLVMTypeOf(thread);
  /* The mask tells the optimiser that no id is negative. */
  LLVMValueRef packed =
      LLVMBuildAnd(builder, LLVMBuildMul(builder, thread, LLVMConstInt(word, QUAD, false), ""),
                   LLVMConstInt(word, OFFLOAD_CUDA_MOST_QUAD_ITEMS - 1, false), "");
  if (offload_cc_may_pack(item)) write_packed_way(builder, item, call, packed);
  LLVMValueRef spread = LLVMBuildOr(
      builder,
      LLVMBuildAnd(builder, packed, LLVMConstInt(word, -(uint64_t)(QUAD * WARP), true), ""),
      LLVMBuildAnd(builder, thread, LLVMConstInt(word, WARP - 1, false), ""), "");
  write_quad(builder, item, call, spread, WARP, OFFLOAD_CC_SCATTERED);
  LLVMBuildRetVoid(builder);
  LLVMInstructionEraseFromParent(call);
}

static LLVMValueRef find_function(const offload_cc_unit *unit, const char *prefix,
                                  const char *name) {
  offload_buffer symbol = {0};
  offload_buffer_print(&symbol, "%s%s", prefix, name);
  if (symbol.failed) offload_cc_run_out_of_memory();
  LLVMValueRef function = LLVMGetNamedFunction(unit->module, symbol.bytes);
  offload_buffer_free(&symbol);
  return function;
}

offload_status offload_cc_form_quads(offload_cc_unit *unit) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  bool formed = false;
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++) {
    const char *name = unit->interface.kernels[i].name;
    LLVMValueRef function = find_function(unit, OFFLOAD_CC_ITEM_PREFIX, name);
    if (!function) continue;
    LLVMUseRef use = LLVMGetFirstUse(function);
    offload_cc_item item;
    if (use && !LLVMGetNextUse(use) && study_item(function, &item)) {
      replace_call(builder, &item, LLVMGetUser(use));
      formed = true;
    } else {
      LLVMDeleteFunction(find_function(unit, OFFLOAD_CUDA_QUAD_PREFIX, name));
    }
    LLVMDeleteFunction(function);
  }
  if (!formed) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_cc_verify(unit));
  return offload_cc_run_passes(unit, "function(instsimplify,early-cse,adce)", NULL);
}
