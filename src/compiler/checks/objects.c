/* The memory that a kernel may reach: its parameters, variables and private arrays. */
#include "compiler/checks/pass.h"

/* The operands of the node that marks a variable's address. */
enum { NAME, SIZE, ELEMENT_SIZE };

static unsigned address_kind(LLVMValueRef value) {
  static const char kind[] = "offload.address";
  return offload_cc_metadata_kind(LLVMGetTypeContext(LLVMTypeOf(value)), kind);
}

static uint32_t element_size(LLVMTargetDataRef layout, LLVMTypeRef type) {
  while (LLVMGetTypeKind(type) == LLVMArrayTypeKind) type = LLVMGetElementType(type);
  return (uint32_t)LLVMABISizeOfType(layout, type);
}

void offload_cc_mark_address(LLVMValueRef instruction, LLVMValueRef variable) {
  LLVMTypeRef type = LLVMGlobalGetValueType(variable);
  LLVMContextRef context = LLVMGetTypeContext(type);
  LLVMTypeRef size = LLVMInt64TypeInContext(context);
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(variable));
  const char *name = offload_cc_source_name(variable), *symbol = offload_cc_name(variable);
  LLVMMetadataRef fields[] = {
      [NAME] = LLVMMDStringInContext2(context, name, strlen(name)),
      [SIZE] = LLVMValueAsMetadata(LLVMConstInt(size, LLVMABISizeOfType(layout, type), false)),
      [ELEMENT_SIZE] = LLVMValueAsMetadata(LLVMConstInt(size, element_size(layout, type), false)),
      LLVMMDStringInContext2(context, symbol, strlen(symbol))}; /* makes the node unique */
  LLVMSetMetadata(
      instruction, address_kind(instruction),
      LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, fields, OFFLOAD_LENGTH(fields))));
}

static LLVMValueRef mark_of(LLVMValueRef value) {
  return LLVMIsAInstruction(value) ? LLVMGetMetadata(value, address_kind(value)) : NULL;
}

const void *offload_cc_object_key(LLVMValueRef value) {
  return mark_of(value) ? mark_of(value) : value;
}

/* Whether the pointer may get into memory or into an integer. */
static bool escapes(offload_table *seen, LLVMValueRef pointer) {
  if (offload_cc_get(seen, pointer)) return false;
  offload_cc_put(seen, pointer, pointer);
  for (LLVMUseRef use = LLVMGetFirstUse(pointer); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsALoadInst(user) || LLVMIsACmpInst(user)) continue;
    if (LLVMIsAStoreInst(user) && LLVMGetOperand(user, 0) != pointer) continue;
    if (LLVMIsACallInst(user) && !offload_cc_is_pointer(user)) continue;
    if (!offload_cc_is_pointer(user) || LLVMIsAGlobalVariable(user) || escapes(seen, user))
      return true;
  }
  return false;
}

static bool is_exposed(LLVMValueRef pointer) {
  offload_table seen = {0};
  bool exposed = escapes(&seen, pointer);
  offload_table_free(&seen);
  return exposed;
}

static bool is_used_in(LLVMValueRef constant, LLVMValueRef function) {
  for (LLVMUseRef use = LLVMGetFirstUse(constant); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsAInstruction(user)
            ? LLVMGetBasicBlockParent(LLVMGetInstructionParent(user)) == function
            : LLVMIsAConstantExpr(user) && is_used_in(user, function))
      return true;
  }
  return false;
}

static offload_cc_object *add_object(const offload_cc_checker *checker, offload_cc_objects *objects,
                                     LLVMValueRef pointer, offload_site site, LLVMValueRef size) {
  offload_cc_object *object = offload_cc_allocate(1, sizeof *object);
  *object = (offload_cc_object){.site = site,
                                .pointer = pointer,
                                .size = size,
                                .number = LLVMConstInt(checker->word, objects->count, false),
                                .exposed = pointer != NULL};
  OFFLOAD_CC_APPEND(objects, object);
  return object;
}

static void add_variable(const offload_cc_checker *checker, offload_cc_objects *objects,
                         LLVMValueRef pointer, LLVMTypeRef type) {
  offload_site site = {.kind = OFFLOAD_VARIABLE_SITE,
                       .name = offload_cc_source_name(pointer),
                       .element_size = element_size(checker->layout, type)};
  LLVMValueRef size = offload_cc_size(checker, (int64_t)LLVMABISizeOfType(checker->layout, type));
  offload_cc_object *object = add_object(checker, objects, pointer, site, size);
  object->exposed = is_exposed(pointer);
  object->read_only = LLVMIsAGlobalVariable(pointer) && LLVMIsGlobalConstant(pointer);
}

static void add_parameters(const offload_cc_checker *checker, offload_cc_objects *objects) {
  const offload_signature *signature = &checker->unit->interface.kernels[checker->index];
  for (uint32_t i = 0, count = offload_own_parameter_count(signature); i < count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    LLVMValueRef argument = LLVMGetParam(checker->hidden.kernel, i),
                 size = checker->hidden.sizes[i];
    if (!offload_cc_is_pointer(argument)) continue;
    offload_site site = {
        .kind = OFFLOAD_PARAMETER_SITE, .name = parameter->name, .element_size = parameter->size};
    offload_cc_object *object = add_object(checker, objects, argument, site,
                                           size ? size : offload_cc_size(checker, parameter->size));
    object->read_only = size && parameter->access == OFFLOAD_READ;
    if (!size) object->exposed = is_exposed(argument);
  }
}

static void add_moved_variable(const offload_cc_checker *checker, offload_cc_objects *objects,
                               LLVMValueRef address) {
  LLVMValueRef mark = mark_of(address);
  for (size_t i = 0; i < objects->count; i++)
    if (objects->items[i]->pointer && mark_of(objects->items[i]->pointer) == mark) return;
  offload_site site = {.kind = OFFLOAD_VARIABLE_SITE,
                       .name = LLVMGetMDString(LLVMGetOperand(mark, NAME), &(unsigned){0}),
                       .element_size =
                           (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(mark, ELEMENT_SIZE))};
  add_object(checker, objects, address, site, LLVMGetOperand(mark, SIZE));
}

offload_cc_objects offload_cc_list_objects(const offload_cc_checker *checker) {
  offload_cc_objects objects = {0};
  LLVMValueRef kernel = checker->hidden.kernel;
  offload_site stray = {.kind = OFFLOAD_STRAY_SITE, .name = "", .element_size = 1};
  add_object(checker, &objects, NULL, stray, offload_cc_size(checker, 0));
  add_object(checker, &objects, NULL, stray, offload_cc_size(checker, 0));
  add_parameters(checker, &objects);
  for (LLVMValueRef each = LLVMGetFirstGlobal(checker->unit->module); each;
       each = LLVMGetNextGlobal(each))
    if (is_used_in(each, kernel) ||
        (offload_cc_space_of(each) != OFFLOAD_CC_LOCAL && is_exposed(each)))
      add_variable(checker, &objects, each, LLVMGlobalGetValueType(each));
  OFFLOAD_EACH_INSTRUCTION (each, LLVMGetEntryBasicBlock(kernel)) {
    if (mark_of(each)) add_moved_variable(checker, &objects, each);
    LLVMValueRef count =
        LLVMIsAAllocaInst(each) ? LLVMIsAConstantInt(LLVMGetOperand(each, 0)) : NULL;
    if (count)
      add_variable(
          checker, &objects, each,
          LLVMArrayType(LLVMGetAllocatedType(each), (unsigned)LLVMConstIntGetZExtValue(count)));
  }
  return objects;
}

/* Constant memory is global memory to all targets. */
static unsigned merged(unsigned space) {
  return space == OFFLOAD_CC_CONSTANT ? OFFLOAD_CC_GLOBAL : space;
}

bool offload_cc_lies_in(const offload_cc_object *object, unsigned space) {
  return object->pointer && (space == OFFLOAD_CC_GENERIC ||
                             merged(space) == merged(offload_cc_space_of(object->pointer)));
}

LLVMValueRef offload_cc_build_start(const offload_cc_checker *checker,
                                    const offload_cc_object *object, unsigned space) {
  if (!offload_cc_lies_in(object, space)) return offload_cc_size(checker, 0);
  LLVMValueRef pointer = object->pointer;
  if (space == OFFLOAD_CC_GENERIC && offload_cc_space_of(pointer) != OFFLOAD_CC_CONSTANT)
    pointer =
        LLVMBuildPointerCast(checker->builder, pointer, LLVMPointerType(checker->byte, space), "");
  return LLVMBuildPtrToInt(checker->builder, pointer, checker->size, "");
}

LLVMValueRef offload_cc_build_choice(const offload_cc_checker *checker,
                                     const offload_cc_target *target, size_t index,
                                     LLVMValueRef value, LLVMValueRef others) {
  if (index == 0 || value == others) return value;
  LLVMValueRef chosen = LLVMBuildICmp(checker->builder, LLVMIntEQ, target->number,
                                      target->candidates.items[index]->number, "");
  return LLVMBuildSelect(checker->builder, chosen, value, others, "");
}
