/* What a kernel may do, found by following its values and calls. */
#include <stdio.h>
#include <string.h>

#include "compiler/front_end.h"
#include "compiler/ir.h"

/* A queue in which each value stands once. `next` leads from a value to the one after it. */
typedef struct worklist {
  offload_table next;
  LLVMValueRef last;
} worklist;

static void push(worklist *list, LLVMValueRef value) {
  if (value == list->last || offload_cc_get(&list->next, value)) return;
  offload_cc_put(&list->next, list->last, value);
  list->last = value;
}

static bool begins(const char *name, const char *prefix) {
  return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool builtin_only_reads(LLVMValueRef function, unsigned argument) {
  const char *name = offload_cc_plain_name(function);
  if (begins(name, "llvm.memcpy") || begins(name, "llvm.memmove")) return argument == 1;
  if (strcmp(name, "printf") == 0) return true;
  if (name == offload_cc_name(function)) return false; /* the other built-ins are all mangled */
  if (begins(name, "async_work_group_")) return argument == 1;
  return begins(name, "vload") || begins(name, "atomic_load") || strcmp(name, "prefetch") == 0;
}

static bool call_may_write(worklist *pointers, LLVMValueRef call, LLVMValueRef pointer) {
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
  if (!callee) return true;
  for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
    if (LLVMGetOperand(call, i) != pointer) continue;
    if (!LLVMIsDeclaration(callee) && i < LLVMCountParams(callee))
      push(pointers, LLVMGetParam(callee, i));
    else if (!builtin_only_reads(callee, i))
      return true;
  }
  return false;
}

/* Any use that is not understood counts as a write, so storing the pointer does. */
static bool use_may_write(worklist *pointers, LLVMValueRef user, LLVMValueRef pointer) {
  switch (LLVMGetInstructionOpcode(user)) {
  case LLVMLoad:
  case LLVMICmp: return false;
  case LLVMGetElementPtr:
  case LLVMBitCast:
  case LLVMAddrSpaceCast:
  case LLVMPHI:
  case LLVMSelect:
  case LLVMFreeze: push(pointers, user); return false;
  case LLVMCall: return call_may_write(pointers, user, pointer);
  case LLVMRet: {
    LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInstructionParent(user));
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
      if (!LLVMIsACallInst(LLVMGetUser(use))) return true;
      push(pointers, LLVMGetUser(use));
    }
    return false;
  }
  default: return true;
  }
}

bool offload_cc_may_write(LLVMValueRef argument) {
  worklist pointers = {.last = argument};
  bool writes = false;
  for (LLVMValueRef pointer = argument; pointer && !writes;
       pointer = offload_cc_get(&pointers.next, pointer))
    for (LLVMUseRef use = LLVMGetFirstUse(pointer); use && !writes; use = LLVMGetNextUse(use))
      writes = use_may_write(&pointers, LLVMGetUser(use), pointer);
  offload_table_free(&pointers.next);
  return writes;
}

static uint32_t builtin_uses(const char *name) {
  static const struct {
    const char *part;
    uint32_t uses;
  } parts[] = {
      {"barrier", OFFLOAD_USES_GROUPS},
      {"group", OFFLOAD_USES_GROUPS},
      {"sub_group", OFFLOAD_USES_LANES},
      {"work_group_reduce", OFFLOAD_USES_LANES},
      {"work_group_scan", OFFLOAD_USES_LANES},
      {"get_local_", OFFLOAD_USES_GROUPS},
      {"get_enqueued_", OFFLOAD_USES_GROUPS},
      {"get_global_size", OFFLOAD_USES_GLOBAL_SIZE},
      {"get_global_offset", OFFLOAD_USES_GLOBAL_SIZE},
      {"get_global_linear_id", OFFLOAD_USES_GLOBAL_SIZE},
      {"printf", OFFLOAD_USES_PRINTF},
      {"offload_call", OFFLOAD_USES_HOST_CALLS},
      {"__spirv_", OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE},
  };
  uint32_t uses = 0;
  for (size_t i = 0; i < OFFLOAD_LENGTH(parts); i++)
    if (strstr(name, parts[i].part)) uses |= parts[i].uses;
  return uses;
}

/* The mangled name of a function of doubles has a 'd' among its parameters. */
static bool is_system_maths(LLVMValueRef function) {
  static const char names[] =
      " sin cos tan sincos sinpi cospi tanpi asin acos atan atan2 asinpi acospi"
      " atanpi atan2pi erf erfc hypot pow powr pown rootn ";
  char word[32];
  const char *name = offload_cc_plain_name(function);
  if (name == offload_cc_name(function)) return false;
  snprintf(word, sizeof word, " %s ", name);
  const char *parameters = strstr(offload_cc_name(function), name) + strlen(name);
  return strstr(names, word) && (strchr(parameters, 'd') || strcmp(name, "erfc") == 0);
}

static void push_constants(worklist *reached, LLVMValueRef user) {
  for (int i = 0; i < LLVMGetNumOperands(user); i++) {
    LLVMValueRef operand = LLVMGetOperand(user, (unsigned)i);
    if (operand && LLVMIsAConstant(operand) && !LLVMIsAConstantInt(operand)) push(reached, operand);
  }
}

static uint32_t visit(worklist *reached, LLVMValueRef value) {
  if (LLVMIsAFunction(value)) {
    if (LLVMIsDeclaration(value))
      return (is_system_maths(value) ? OFFLOAD_USES_LANES : 0) |
             builtin_uses(offload_cc_plain_name(value));
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(value); block;
         block = LLVMGetNextBasicBlock(block))
      for (LLVMValueRef instruction = LLVMGetFirstInstruction(block); instruction;
           instruction = LLVMGetNextInstruction(instruction))
        push_constants(reached, instruction);
    return 0;
  }
  push_constants(reached, value);
  if (!LLVMIsAGlobalVariable(value)) return 0;
  unsigned space = offload_cc_space_of(value);
  if (space == OFFLOAD_CC_LOCAL) return OFFLOAD_USES_GROUPS;
  if (LLVMIsDeclaration(value)) return builtin_uses(offload_cc_name(value));
  return space == OFFLOAD_CC_GLOBAL && !LLVMIsGlobalConstant(value) ? OFFLOAD_USES_GLOBALS : 0;
}

uint32_t offload_cc_find_uses(LLVMValueRef kernel) {
  worklist reached = {.last = kernel};
  uint32_t uses = 0;
  for (LLVMValueRef value = kernel; value; value = offload_cc_get(&reached.next, value))
    uses |= visit(&reached, value);
  offload_table_free(&reached.next);
  return uses;
}
