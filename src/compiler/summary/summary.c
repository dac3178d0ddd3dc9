#include "compiler/summary/summary.h"

#include "compiler/builtins/builtins.h"
#include "compiler/checks/checks.h"
#include "compiler/checks/flatten.h"
#include "compiler/summary/analysis.h"

/* No instruction that can be described makes more accesses than a copy does. */
enum { MOST_AT_ONCE = 2 };

typedef struct found_access {
  unsigned operand;
  offload_access kind;
  uint64_t bytes;
  term_id skip; /* bytes from the pointer to the first that is accessed */
} found_access;

typedef struct summariser {
  analysis analysis;
  offload_cc_unit *unit;
  offload_checks *checks;
  OFFLOAD_LIST(offload_summary_access) accesses;
  offload_table described; /* instructions */
  bool complete;
  bool calls; /* a function that was not inlined, and so may never return */
} summariser;

/* ---- What an instruction accesses ---- */

static bool is_harmless(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, "llvm.lifetime.") ||
         offload_cc_calls(instruction, "llvm.dbg.");
}

static bool may_access(LLVMValueRef instruction) {
  if (!LLVMIsACallInst(instruction))
    return offload_cc_is_access(instruction) || LLVMIsAAtomicRMWInst(instruction) ||
           LLVMIsAAtomicCmpXchgInst(instruction);
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(instruction));
  if (!callee || !LLVMIsDeclaration(callee)) return true;
  for (unsigned i = 0; i < LLVMGetNumArgOperands(instruction); i++)
    if (offload_cc_is_pointer(LLVMGetOperand(instruction, i))) return !is_harmless(instruction);
  return false;
}

/* Describes vload, vstore, and the atomics that take one pointer. */
static unsigned find_in_builtin(analysis *self, LLVMValueRef call, found_access *found) {
  offload_cc_overload overload;
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
  if (!callee || !LLVMIsDeclaration(callee) ||
      !offload_cc_demangle(offload_cc_name(callee), &overload) ||
      overload.count != LLVMGetNumArgOperands(call))
    return 0;
  unsigned pointers = 0, at = 0;
  for (unsigned i = 0; i < overload.count; i++)
    if (offload_cc_is_pointer(LLVMGetOperand(call, i))) pointers++, at = i;
  const offload_cc_operand *pointee = &overload.operands[at];
  if (pointers != 1 || pointee->type == OFFLOAD_OPAQUE || pointee->lanes != 1) return 0;
  *found = (found_access){at, OFFLOAD_READ_WRITE, offload_scalar_size(pointee->type), TERM_ZERO};
  const char *name = overload.name;
  if (offload_cc_skip(&name, "atomic_load")) found->kind = OFFLOAD_READ;
  if (strncmp(overload.name, "atom", strlen("atom")) == 0) return 1;
  bool loads = offload_cc_skip(&name, "vload");
  if ((!loads && !offload_cc_skip(&name, "vstore")) || at != 2U - loads) return 0;
  unsigned lanes = offload_cc_lane_count(LLVMTypeOf(loads ? call : LLVMGetOperand(call, 0)));
  term_id pitch = CONSTANT((int64_t)found->bytes * (name[0] == 'a' && lanes == 3 ? 4 : lanes));
  term_id index = offload_cc_value(self, LLVMGetOperand(call, at - 1));
  *found = (found_access){at, loads ? OFFLOAD_READ : OFFLOAD_WRITE, found->bytes * lanes,
                          TERM(MULTIPLY, 64, index, pitch, .detail = 1)};
  return 1;
}

/* Gives the count, which is 0 where the accesses are not understood. */
static unsigned find_accesses(analysis *self, LLVMValueRef instruction, found_access *found) {
  if (offload_cc_is_access(instruction)) {
    bool stores = LLVMIsAStoreInst(instruction);
    *found = (found_access){
        stores, stores ? OFFLOAD_WRITE : OFFLOAD_READ,
        LLVMStoreSizeOfType(self->layout, offload_cc_accessed_type(instruction)), TERM_ZERO};
    return 1;
  }
  if (!LLVMIsACallInst(instruction)) return 0;
  if (!LLVMIsAMemIntrinsic(instruction)) return find_in_builtin(self, instruction, found);
  LLVMValueRef bytes = LLVMIsAConstantInt(LLVMGetOperand(instruction, 2));
  if (!bytes) return 0;
  unsigned count = LLVMIsAMemSetInst(instruction) ? 1 : 2;
  for (unsigned i = 0; i < count; i++)
    found[count - 1 - i] = (found_access){i, i ? OFFLOAD_READ : OFFLOAD_WRITE,
                                          LLVMConstIntGetZExtValue(bytes), TERM_ZERO};
  return count;
}

/* ---- Describing ---- */

static bool describe_object(const analysis *self, LLVMValueRef object,
                            offload_summary_access *access, offload_site *site) {
  if (LLVMIsAArgument(object)) {
    uint32_t number = offload_cc_parameter_number(object);
    const offload_parameter *parameter = &self->signature->parameters[number];
    if (parameter->space != OFFLOAD_BY_VALUE) access->parameter = (uint16_t)number;
    access->size = site->element_size = parameter->size;
    site->kind = OFFLOAD_PARAMETER_SITE;
    site->name = parameter->name;
    return number < offload_own_parameter_count(self->signature);
  }
  bool global = LLVMIsAGlobalVariable(object);
  LLVMTypeRef type = global ? LLVMGlobalGetValueType(object) : LLVMGetAllocatedType(object);
  access->size = LLVMABISizeOfType(self->layout, type);
  while (LLVMGetTypeKind(type) == LLVMArrayTypeKind) type = LLVMGetElementType(type);
  site->element_size = (uint32_t)LLVMABISizeOfType(self->layout, type);
  site->kind = OFFLOAD_VARIABLE_SITE;
  site->name = offload_cc_source_name(object);
  if (global) return !LLVMIsGlobalConstant(object) || access->kind == OFFLOAD_READ;
  LLVMValueRef count = LLVMIsAConstantInt(LLVMGetOperand(object, 0));
  return count && LLVMConstIntGetZExtValue(count) == 1;
}

/* Returns whether the access needs no check in a launch that is proved. */
static bool describe_access(summariser *work, LLVMValueRef instruction, const found_access *found) {
  analysis *self = &work->analysis;
  LLVMValueRef pointer = LLVMGetOperand(instruction, found->operand);
  LLVMValueRef object = offload_cc_object_of(self, pointer);
  offload_summary_access access = {
      .bytes = (uint32_t)found->bytes, .parameter = OFFLOAD_NO_PARAMETER, .kind = found->kind};
  offload_site site = {.writes = found->kind & OFFLOAD_WRITE};
  if (!object || !found->bytes || found->bytes > UINT32_MAX ||
      !describe_object(self, object, &access, &site))
    return false;
  term_id path = self->blocks[offload_cc_block_of(self->flow, instruction)->index].path;
  term_id offset = TERM(ADD, 64, offload_cc_value(self, pointer), found->skip, .detail = 1);
  access.offset = offload_cc_bound(self, offset, path);
  const offload_interval *always = &self->values[access.offset];
  const term_notes *notes = &self->notes[access.offset];
  if (access.parameter == OFFLOAD_NO_PARAMETER) {
    if (offload_size_needed(always, access.bytes) <= access.size) return true;
    if (!notes->varies && always->stride) return false;
  }
  if (notes->bounds != BOUNDED || (!notes->varies && always->low < 0 && always->stride) ||
      work->accesses.count == OFFLOAD_MAX_ACCESSES)
    return false;
  access.guard = offload_cc_bound(self, path, TERM_ONE);
  access.sure_offset = offload_cc_witness(self, offset);
  access.sure_guard = offload_cc_witness(self, path);
  offload_cc_place place = offload_cc_place_of(work->unit, instruction);
  site.file = place.file;
  site.line = place.line;
  if (offload_checks_add_site(work->checks, &site, &access.site) ||
      OFFLOAD_APPEND(&work->accesses, access))
    offload_cc_run_out_of_memory();
  return true;
}

static void describe_instruction(summariser *work, LLVMValueRef instruction) {
  if (!may_access(instruction)) return;
  LLVMValueRef callee = LLVMIsACallInst(instruction) ? LLVMGetCalledValue(instruction) : NULL;
  work->calls |= callee && !(LLVMIsAFunction(callee) && LLVMIsDeclaration(callee));
  found_access found[MOST_AT_ONCE];
  size_t before = work->accesses.count;
  unsigned count = find_accesses(&work->analysis, instruction, found), done = 0;
  while (done < count && describe_access(work, instruction, &found[done])) done++;
  if (!count || done < count) {
    work->accesses.count = before;
    work->complete = false;
    return;
  }
  for (unsigned i = 0; i < count; i++)
    if (offload_cc_alignment_to_test(work->analysis.signature, work->analysis.layout, instruction,
                                     found[i].operand))
      work->complete = false;
  static const char mark[] = OFFLOAD_CC_DESCRIBED;
  LLVMContextRef context = work->unit->context;
  LLVMSetMetadata(instruction, offload_cc_metadata_kind(context, mark),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, NULL, 0)));
  offload_cc_put(&work->described, instruction, instruction);
}

static bool is_covered(summariser *work, LLVMValueRef argument) {
  OFFLOAD_LIST(LLVMValueRef) pointers = {0};
  offload_table seen = {0};
  bool covered = OFFLOAD_APPEND(&pointers, argument) == OFFLOAD_OK;
  for (size_t i = 0; covered && i < pointers.count; i++) {
    LLVMValueRef pointer = pointers.items[i];
    for (LLVMUseRef use = LLVMGetFirstUse(pointer); covered && use; use = LLVMGetNextUse(use)) {
      LLVMValueRef user = LLVMGetUser(use);
      if (LLVMIsAICmpInst(user) || offload_cc_get(&seen, user)) continue;
      if (may_access(user) || !offload_cc_is_pointer(user)) {
        covered = offload_cc_get(&work->described, user) &&
                  !(LLVMIsAStoreInst(user) && LLVMGetOperand(user, 0) == pointer);
        continue;
      }
      offload_cc_put(&seen, user, user);
      covered = OFFLOAD_APPEND(&pointers, user) == OFFLOAD_OK;
    }
  }
  free(pointers.items);
  offload_table_free(&seen);
  return covered;
}

/* ---- Writing ---- */

/* When each term is evaluated, from the last to the first. */
enum { NEVER, ON_DEMAND, AT_EACH_LAUNCH, ONCE };

static void need(uint8_t *stages, term_id term, uint8_t stage) {
  if (stages[term] < stage) stages[term] = stage;
}

static uint8_t *find_stages(const analysis *self, const offload_summary *summary) {
  uint8_t *stages = offload_cc_allocate(self->term_count, 1);
  for (uint32_t i = 0; i < summary->access_count; i++) {
    const offload_summary_access *access = &summary->accesses[i];
    need(stages, access->offset, AT_EACH_LAUNCH);
    need(stages, access->guard, ON_DEMAND);
    need(stages, access->sure_offset, ON_DEMAND);
    need(stages, access->sure_guard, ON_DEMAND);
  }
  stages[TERM_ZERO] = ONCE;
  for (uint32_t i = self->term_count; i--;) {
    const offload_term *term = &self->terms[i];
    need(stages, term->a, stages[i]);
    need(stages, term->b, stages[i]);
    need(stages, term->c, stages[i]);
    if (stages[i] && term->operation == OFFLOAD_TERM_CONSTANT) stages[i] = ONCE;
  }
  return stages;
}

/* Copies the terms that the accesses need, in the order of their stages. */
static void keep_terms(const analysis *self, offload_summary *summary) {
  uint8_t *stages = find_stages(self, summary);
  term_id *moved = offload_cc_allocate(self->term_count, sizeof *moved);
  summary->terms = offload_cc_allocate(self->term_count, sizeof *summary->terms);
  for (uint8_t stage = ONCE; stage > NEVER; stage--) {
    for (uint32_t i = 0; i < self->term_count; i++) {
      if (stages[i] != stage) continue;
      offload_term term = self->terms[i];
      moved[i] = (term_id)summary->term_count;
      summary->terms[summary->term_count++] = (offload_term){
          term.operation, term.width, moved[term.a], moved[term.b], moved[term.c], term.detail};
    }
    if (stage == AT_EACH_LAUNCH) summary->offsets_end = summary->term_count;
  }
  for (uint32_t i = 0; i < summary->access_count; i++) {
    offload_summary_access *access = &summary->accesses[i];
    term_id *ids[] = {&access->offset, &access->guard, &access->sure_offset, &access->sure_guard};
    for (size_t n = 0; n < OFFLOAD_LENGTH(ids); n++) *ids[n] = moved[*ids[n]];
  }
  free(moved);
  free(stages);
}

static void write_summary(summariser *work) {
  const analysis *self = &work->analysis;
  offload_summary summary = {.accesses = work->accesses.items,
                             .access_count = (uint32_t)work->accesses.count,
                             .parameter_count = offload_own_parameter_count(self->signature),
                             .complete = work->complete};
  for (uint32_t i = 0; work->calls && i < summary.access_count; i++)
    summary.accesses[i].sure_guard = TERM_UNDEFINED;
  summary.covered = offload_cc_allocate(summary.parameter_count, 1);
  for (uint32_t i = 0; i < summary.parameter_count; i++)
    summary.covered[i] = self->signature->parameters[i].space != OFFLOAD_BY_VALUE &&
                         is_covered(work, LLVMGetParam(self->kernel, i));
  keep_terms(self, &summary);
  offload_summary_write(&summary, &work->checks->summary);
  offload_summary_free(&summary);
}

static offload_status summarise_kernel(offload_cc_unit *unit, uint32_t index, analysis room) {
  summariser work = {room, unit, &unit->interface.checks[index], .complete = true};
  analysis *self = &work.analysis;
  self->signature = &unit->interface.kernels[index];
  self->kernel = LLVMGetNamedFunction(unit->module, self->signature->name);
  /* What a launch proves would not hold for a call. */
  if (LLVMGetFirstUse(self->kernel)) return OFFLOAD_OK;
  self->flow = offload_cc_analyse(self->kernel, 0);
  if (self->flow->irreducible) return OFFLOAD_OK;
  offload_cc_start_terms(self);
  offload_cc_find_paths(self);
  for (unsigned i = 0; i < self->flow->count; i++)
    OFFLOAD_EACH_INSTRUCTION (each, self->flow->blocks[i]->handle)
      describe_instruction(&work, each);
  write_summary(&work);
  offload_table *tables[] = {&self->by_content, &self->by_value,  &self->objects, &self->assumed,
                             &self->bounded,    &self->witnessed, &work.described};
  for (size_t i = 0; i < OFFLOAD_LENGTH(tables); i++) offload_table_free(tables[i]);
  free(self->blocks);
  return offload_buffer_status(&work.checks->summary);
}

offload_status offload_cc_summarise(offload_cc_unit *unit, bool for_checks) {
  offload_cc_unit studied = *unit;
  if (!for_checks) studied.module = LLVMCloneModule(unit->module);
  OFFLOAD_TRY(offload_cc_flatten(&studied));
  OFFLOAD_TRY(offload_cc_run_passes(&studied, "function(" OFFLOAD_CC_CANONICAL ")", NULL));
  analysis room = {.layout = LLVMGetModuleDataLayout(unit->module),
                   .terms = offload_cc_allocate(OFFLOAD_MAX_TERMS, sizeof *room.terms),
                   .notes = offload_cc_allocate(OFFLOAD_MAX_TERMS, sizeof *room.notes),
                   .values = offload_cc_allocate(OFFLOAD_MAX_TERMS, sizeof *room.values),
                   .facts = offload_cc_allocate(OFFLOAD_MAX_TERMS, sizeof *room.facts)};
  offload_status status = OFFLOAD_OK;
  for (uint32_t i = 0; i < unit->interface.kernel_count && status == OFFLOAD_OK; i++) {
    status = summarise_kernel(&studied, i, room);
    offload_checks *checks = &unit->interface.checks[i];
    checks->judged = for_checks && checks->summary.size;
  }
  free(room.terms);
  free(room.notes);
  free(room.values);
  free(room.facts);
  return status;
}
