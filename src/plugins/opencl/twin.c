#include "plugins/opencl/twin.h"

#include <string.h>

/* A kernel's local variables are named "kernel.variable", so a driver that finds them
 * by their start also finds them for a twin whose symbol is "kernel.". */
static void add_symbol(const offload_cl_device *device, const char *name, offload_buffer *text) {
  if (device->habits.finds_locals_by_name)
    offload_buffer_print(text, "%s.", name);
  else
    offload_buffer_print(text, "offload_shifted_%s", name);
}

static const char *space_name(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_GLOBAL_POINTER     ? "__global"
         : parameter->space == OFFLOAD_CONSTANT_POINTER ? "__constant"
                                                        : "__local";
}

static void add_head(const offload_signature *signature, bool guarded, offload_buffer *text) {
  const uint32_t *group = signature->required_group;
  offload_buffer_print(text, "__kernel ");
  if (group[0])
    offload_buffer_print(text, "__attribute__((reqd_work_group_size(%u, %u, %u))) ", group[0],
                         group[1], group[2]);
  offload_buffer_print(text, "void offload_shifted_%s(", signature->name);
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (i) offload_buffer_print(text, ", ");
    if (parameter->space == OFFLOAD_BY_VALUE)
      offload_buffer_print(text, "%s offload_%u", parameter->type_name, i);
    else /* The widest pointee makes the driver align local memory for any type. */
      offload_buffer_print(text, "%s %s *offload_%u", space_name(parameter),
                           offload_cl_takes_span(parameter) ? "char" : "long16", i);
  }
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    if (offload_cl_takes_span(&signature->parameters[i]))
      offload_buffer_print(text, ", ulong offload_offset_%u", i);
  if (guarded)
    offload_buffer_print(text, "%sulong4 offload_range", signature->parameter_count ? ", " : "");
  offload_buffer_print(text, ")");
}

/* What is left of the range is the same for a whole group, so that each work-item compares only
 * 32 bits. In vectors, 64 would add a third to the time of a light kernel. It calls no
 * `min`, which some drivers reach by a macro that the source may have replaced. */
static void add_guard(offload_buffer *text) {
  for (int axis = 0; axis < 3; axis++)
    offload_buffer_print(text,
                         "  ulong offload_left_%1$d = offload_range[%1$d] - get_group_id(%1$d) * "
                         "get_local_size(%1$d);\n"
                         "  if (offload_left_%1$d > get_local_size(%1$d)) offload_left_%1$d = "
                         "get_local_size(%1$d);\n"
                         "  if ((int)get_local_id(%1$d) >= (int)offload_left_%1$d) return;\n",
                         axis);
}

static bool needs_twin(const offload_cl_device *device, const offload_signature *signature) {
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    if (offload_cl_takes_span(&signature->parameters[i])) return true;
  return offload_cl_twin_is_guarded(device, signature);
}

void offload_cl_add_twin(const offload_cl_device *device, const offload_signature *signature,
                         offload_buffer *text) {
  if (!needs_twin(device, signature)) return;
  bool guarded = offload_cl_twin_is_guarded(device, signature);
  offload_buffer_print(text, "#line 1 \"view of %s\"\n", signature->name);
  if (device->habits.finds_locals_by_name) {
    add_head(signature, guarded, text);
    offload_buffer_print(text, " __asm__(\"");
    add_symbol(device, signature->name, text);
    offload_buffer_print(text, "\");\n");
  }
  if (device->habits.miscompiles_calls) offload_buffer_print(text, "__attribute__((__flatten__)) ");
  add_head(signature, guarded, text);
  offload_buffer_print(text, " {\n");
  if (guarded) add_guard(text);
  offload_buffer_print(text, "  %s(", signature->name);
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (i) offload_buffer_print(text, ", ");
    if (parameter->space != OFFLOAD_BY_VALUE)
      offload_buffer_print(text, "(%s void *)", space_name(parameter));
    if (offload_cl_takes_span(parameter))
      offload_buffer_print(text, "(offload_%u + offload_offset_%u)", i, i);
    else
      offload_buffer_print(text, "offload_%u", i);
  }
  offload_buffer_print(text, ");\n}\n");
}

static offload_status create_twin(offload_cl_function *function, cl_program holder) {
  offload_buffer symbol = {0};
  add_symbol(function->program->device, function->signature->name, &symbol);
  offload_status status = offload_buffer_status(&symbol);
  if (status == OFFLOAD_OK)
    status = offload_cl_create_kernel(holder, symbol.bytes, function->signature, &function->twin);
  offload_buffer_free(&symbol);
  return status;
}

static bool lacks_twin(const offload_cl_function *function) {
  return !function->twin.handle && needs_twin(function->program->device, function->signature);
}

static bool named_earlier(const offload_cl_function *function) {
  const offload_cl_function *other = function->program->functions;
  for (; other != function; other = other->next)
    if (lacks_twin(other) && strcmp(other->signature->name, function->signature->name) == 0)
      return true;
  return false;
}

/* One build serves every kernel found so far, since a view in one foretells views in the rest. */
static offload_status build_twins(const offload_cl_program *program) {
  offload_buffer text = {0};
  for (const offload_cl_function *each = program->functions; each; each = each->next)
    if (lacks_twin(each) && !named_earlier(each))
      offload_cl_add_twin(program->device, each->signature, &text);
  cl_program holder = NULL;
  offload_status status = offload_cl_build_extended(program, &text, &holder);
  offload_buffer_free(&text);
  for (offload_cl_function *each = program->functions; each && status == OFFLOAD_OK;
       each = each->next)
    if (lacks_twin(each)) status = create_twin(each, holder);
  if (holder) offload_cl.ReleaseProgram(holder); /* its kernels keep it */
  return status;
}

offload_status offload_cl_make_twin(offload_cl_function *function) {
  const offload_cl_program *program = function->program;
  if (program->has_twins || function->can_pad) return create_twin(function, program->handle);
  const char *obstacle = !program->source.size               ? "a SPIR-V program"
                         : offload_cl_has_variables(program) ? "a program with variables"
                                                             : NULL;
  if (obstacle)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "kernel '%s': %s cannot take a view that starts inside a cl_mem; "
                        "pass a clone",
                        function->signature->name, obstacle);
  return build_twins(program);
}
