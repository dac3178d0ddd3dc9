#include "core/launch/launch.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/launch/fault.h"
#include "core/launch/image.h"
#include "core/launch/proof.h"
#include "core/launch/struct.h"
#include "language/implicit.h"
#include "language/protocol.h"

const char *offload_space_name(offload_space space) {
  static const char *const names[] = {"private", "global", "constant", "local"};
  return names[space];
}

static offload_text parameter_text(const offload_parameter *parameter) {
  offload_text result;
  const char *type = parameter->type_name ? parameter->type_name : "?";
  bool pointer = parameter->space != OFFLOAD_BY_VALUE && !offload_image_type_of(parameter);
  snprintf(result.text, sizeof result.text, "%s%s%s%s%s",
           pointer ? offload_space_name(parameter->space) : "", pointer ? " " : "", type,
           *type && type[strlen(type) - 1] == '*' ? "" : " ",
           parameter->name ? parameter->name : "");
  return result;
}

void offload_signature_text(const offload_signature *signature, char *text, size_t size) {
  size_t length = (size_t)snprintf(text, size, "%s(", signature->name);
  uint32_t count = offload_declared_parameter_count(signature);
  for (uint32_t i = 0; i < count && length < size; i++)
    length += (size_t)snprintf(text + length, size - length, "%s%s", i ? ", " : "",
                               parameter_text(&signature->parameters[i]).text);
  if (length < size) snprintf(text + length, size - length, ")");
}

offload_status offload_check_argument_count(const offload_kernel *kernel, size_t count) {
  const offload_signature *signature = kernel->signature;
  if (count == kernel->argument_count) return OFFLOAD_OK;
  char text[2048];
  offload_signature_text(signature, text, sizeof text);
  return offload_fail(OFFLOAD_INVALID, "kernel '%s' takes a range and %u argument%s, got %zu: %s",
                      signature->name, kernel->argument_count,
                      kernel->argument_count == 1 ? "" : "s", count, text);
}

offload_text offload_value_text(const offload_value *value) {
  offload_text result;
  switch (value->kind) {
  case OFFLOAD_VALUE_ARRAY: return offload_array_text(value->array);
  case OFFLOAD_VALUE_NUMBER:
    snprintf(result.text, sizeof result.text, "the %s %.40s",
             value->number.kind == OFFLOAD_TRUTH ? "boolean" : "number",
             offload_number_text(value->number).text);
    break;
  case OFFLOAD_VALUE_BYTES:
    snprintf(result.text, sizeof result.text, "a string of %zu bytes", value->bytes.size);
    break;
  case OFFLOAD_VALUE_STRUCT:
    snprintf(result.text, sizeof result.text, "a table with the key '%.80s'",
             offload_first_entry(value->bytes.data)->name);
    break;
  case OFFLOAD_VALUE_LIST:
    snprintf(result.text, sizeof result.text, "a table of %u numbers%s", value->list.count,
             value->list.group_count    ? " with a group"
             : value->list.offset_count ? " with an offset"
                                        : "");
    break;
  case OFFLOAD_VALUE_NULL: return (offload_text){"offload.null"};
  case OFFLOAD_VALUE_SCRATCH: return (offload_text){"a scratch size"};
  default: snprintf(result.text, sizeof result.text, "%s", value->description); break;
  }
  return result;
}

offload_status offload_scratch_bytes(offload_number count, size_t unit, uint64_t *bytes) {
  int64_t elements = 0, size = 0;
  if (count.kind == OFFLOAD_TRUTH || !offload_exact_integer(count, &elements) || elements < 1)
    return offload_fail(OFFLOAD_INVALID, "a scratch size must be 1 %s or more, got %s",
                        unit == 1 ? "byte" : "element", offload_number_text(count).text);
  if (__builtin_mul_overflow(elements, unit, &size))
    return offload_fail(OFFLOAD_INVALID, "scratch of %" PRId64 " elements is too large", elements);
  *bytes = (uint64_t)size;
  return OFFLOAD_OK;
}

static offload_status expected(const char *what, const offload_value *value) {
  return offload_fail(OFFLOAD_INVALID, "expected %s, got %s", what, offload_value_text(value).text);
}

static offload_type unsigned_twin(const offload_parameter *parameter) {
  return parameter->either_sign && parameter->type <= OFFLOAD_U64
             ? (offload_type)(parameter->type | 1)
             : parameter->type;
}

static bool suits(offload_type element, const offload_parameter *parameter) {
  offload_type pointee = parameter->type, twin = unsigned_twin(parameter);
  if (element == pointee || element == twin || pointee == OFFLOAD_OPAQUE) return true;
  if (offload_part_type(element) == pointee) return parameter->lanes % 2 == 0;
  return (element == OFFLOAD_BOOL && twin == OFFLOAD_U8) ||
         (element == OFFLOAD_U8 && pointee == OFFLOAD_BOOL);
}

static offload_status store_lane(const offload_parameter *parameter, offload_number number,
                                 void *to) {
  offload_type twin = unsigned_twin(parameter);
  if (number.kind == OFFLOAD_TRUTH && twin == OFFLOAD_U8)
    return offload_store_number(OFFLOAD_BOOL, number, to);
  bool negative = number.kind == OFFLOAD_REAL ? number.real < 0 : number.integer < 0;
  return offload_store_number(negative ? parameter->type : twin, number, to);
}

bool offload_rows_suit(const offload_array *array, const offload_parameter *parameter) {
  int64_t wanted = parameter->size / offload_type_size(array->type);
  /* Reading rows of any length as powers of two at a time is a way to vectorise. */
  bool whole_rows = parameter->lanes == 3 || parameter->type == OFFLOAD_OPAQUE;
  int64_t row = 1;
  for (uint32_t axis = array->rank; axis > 1 && array->size; axis--) {
    row *= array->axes[axis - 1].size;
    if (row >= wanted) return !whole_rows || row % wanted == 0;
    if (wanted % row) return false;
  }
  return parameter->lanes != 3 || array->size % 3 || array->size % (uint64_t)wanted == 0;
}

static const offload_field *find_struct(const offload_kernel *kernel,
                                        const offload_parameter *parameter) {
  return offload_interface_struct(&kernel->code->interface, kernel->signature,
                                  (uint32_t)(parameter - kernel->signature->parameters));
}

static const char *article(offload_type type) {
  return strchr("fi", offload_type_names[type][0]) ? "an" : "a";
}

/* Bytes suit any struct, and any array suits a struct of mixed types. */
static offload_status check_pointee(const offload_kernel *kernel,
                                    const offload_parameter *parameter,
                                    const offload_array *array) {
  bool is_struct = parameter->type == OFFLOAD_OPAQUE;
  if (is_struct) {
    const offload_field *whole = find_struct(kernel, parameter);
    if (!whole || whole->type == OFFLOAD_OPAQUE || offload_type_size(array->type) == 1)
      return OFFLOAD_OK;
    if (offload_part_type(array->type) != whole->type)
      return offload_fail(
          OFFLOAD_INVALID, "expected %s %s array, like the struct's fields, or bytes, got %s",
          article(whole->type), offload_type_names[whole->type], offload_array_text(array).text);
  }
  if (parameter->size <= offload_type_size(array->type) || offload_rows_suit(array, parameter))
    return OFFLOAD_OK;
  return offload_fail(
      OFFLOAD_INVALID, "each %s takes up %u elements, which the rows of %s do not match; %s",
      is_struct ? "struct" : "vector", parameter->size / offload_type_size(array->type),
      offload_array_text(array).text,
      parameter->lanes == 3 && parameter->size % 3
          ? "give it rows of 4, or use a scalar pointer with vload3 and vstore3"
          : "reshape it if that is meant");
}

static offload_status set_pointer(const offload_kernel *kernel, const offload_parameter *parameter,
                                  const offload_value *value, offload_span *span) {
  if (value->kind == OFFLOAD_VALUE_NULL) {
    *span = (offload_span){0};
    return OFFLOAD_OK;
  }
  if (value->kind != OFFLOAD_VALUE_ARRAY || !suits(value->array->type, parameter)) {
    if (parameter->type == OFFLOAD_OPAQUE) return expected("an array", value);
    bool of_parts = value->kind == OFFLOAD_VALUE_ARRAY &&
                    offload_part_type(value->array->type) == parameter->type;
    return offload_fail(OFFLOAD_INVALID, "expected %s %s array, got %s%s", article(parameter->type),
                        offload_type_names[parameter->type], offload_value_text(value).text,
                        of_parts ? "; take complex numbers through a pointer to two lanes" : "");
  }
  const offload_array *array = value->array;
  if (array->device != kernel->device)
    return offload_fail(OFFLOAD_INVALID,
                        "the array %s is on device %s, but the kernel is on %s; move it with :to",
                        offload_array_text(array).text, array->device->id, kernel->device->id);
  if (!array->contiguous)
    return offload_fail(OFFLOAD_INVALID, "this view %s is strided; pass its clone",
                        offload_array_text(array).text);
  if (array->block->revoked) return offload_block_refuse_revoked();
  if (!offload_is_aligned(array, parameter))
    return offload_fail(OFFLOAD_INVALID,
                        "this view %s is misaligned: it starts at byte %" PRIu64
                        ", and the type needs a multiple of %u; pass its clone",
                        offload_array_text(array).text, array->offset, parameter->alignment);
  OFFLOAD_TRY(check_pointee(kernel, parameter, array));
  *span = offload_array_span(array);
  return OFFLOAD_OK;
}

static offload_status set_image(const offload_kernel *kernel, const offload_parameter *parameter,
                                const offload_value *value, unsigned char *arguments) {
  if (value->kind != OFFLOAD_VALUE_ARRAY) return expected("an array", value);
  OFFLOAD_TRY(
      set_pointer(kernel, parameter, value, (offload_span *)(arguments + parameter->offset)));
  return offload_set_image_shape(kernel, parameter, value->array, arguments);
}

static offload_status set_vector(const offload_parameter *parameter, const offload_value *value,
                                 unsigned char *to) {
  if (value->kind != OFFLOAD_VALUE_LIST || value->list.count != parameter->lanes ||
      value->list.group_count || value->list.offset_count)
    return offload_fail(OFFLOAD_INVALID, "expected a table of %u numbers, got %s", parameter->lanes,
                        offload_value_text(value).text);
  unsigned char lanes[16 * 8] = {0};
  for (size_t i = 0; i < parameter->lanes; i++)
    OFFLOAD_TRY(store_lane(parameter, value->list.items[i],
                           lanes + i * offload_type_size(parameter->type)));
  memcpy(to, lanes, parameter->size < sizeof lanes ? parameter->size : sizeof lanes);
  return OFFLOAD_OK;
}

static offload_status set_struct(const offload_kernel *kernel, const offload_parameter *parameter,
                                 const offload_value *value, unsigned char *to) {
  if (value->kind == OFFLOAD_VALUE_BYTES && value->bytes.size == parameter->size) {
    memcpy(to, value->bytes.data, parameter->size);
    return OFFLOAD_OK;
  }
  const offload_field *whole = find_struct(kernel, parameter);
  if (!whole)
    return offload_fail(OFFLOAD_INVALID, "expected a string of %u bytes, got %s%s", parameter->size,
                        offload_value_text(value).text,
                        value->kind == OFFLOAD_VALUE_STRUCT
                            ? "; this program does not tell the struct's fields"
                            : "");
  if (value->kind == OFFLOAD_VALUE_STRUCT)
    return offload_store_struct(whole, value->bytes.data, to);
  return offload_fail(
      OFFLOAD_INVALID, "expected a string of %u bytes, or a table with the fields %s, got %s",
      parameter->size, offload_member_names(whole).text, offload_value_text(value).text);
}

static offload_status set_value(const offload_kernel *kernel, const offload_parameter *parameter,
                                const offload_value *value, unsigned char *to) {
  if (parameter->type == OFFLOAD_OPAQUE) return set_struct(kernel, parameter, value, to);
  if (parameter->lanes > 1) return set_vector(parameter, value, to);
  if (offload_is_sampler(parameter)) return offload_set_sampler(value, to);
  if (value->kind != OFFLOAD_VALUE_NUMBER) return expected("a number", value);
  return store_lane(parameter, value->number, to);
}

offload_status offload_set_argument(const offload_kernel *kernel, uint32_t index,
                                    const offload_value *value, unsigned char *arguments) {
  const offload_parameter *parameter = &kernel->signature->parameters[index];
  unsigned char *to = arguments + parameter->offset;
  offload_status status = OFFLOAD_OK;
  if (parameter->space == OFFLOAD_BY_VALUE)
    status = set_value(kernel, parameter, value, to);
  else if (offload_image_type_of(parameter))
    status = set_image(kernel, parameter, value, arguments);
  else if (parameter->space != OFFLOAD_LOCAL_POINTER)
    status = set_pointer(kernel, parameter, value, (offload_span *)to);
  else if (value->kind == OFFLOAD_VALUE_SCRATCH)
    memcpy(to, &value->scratch, sizeof value->scratch);
  else
    status = expected("offload.scratch(bytes)", value);
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "kernel '%s', argument %u (%s): %s", kernel->signature->name,
                      index + 1, parameter_text(parameter).text, offload_error_message());
}

static offload_status check_local_memory(const offload_kernel *kernel,
                                         const unsigned char *arguments) {
  const offload_signature *signature = kernel->signature;
  uint64_t bytes = kernel->info.local_bytes, limit = kernel->device->info->local_memory;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (parameter->space != OFFLOAD_LOCAL_POINTER) continue;
    if (__builtin_add_overflow(bytes, *(const uint64_t *)(arguments + parameter->offset), &bytes))
      bytes = UINT64_MAX;
  }
  if (bytes <= limit) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "kernel '%s' needs %" PRIu64
                      " bytes of local memory, scratch included, but %s has %" PRIu64,
                      signature->name, bytes, kernel->device->id, limit);
}

static offload_status check_group(const offload_kernel *kernel, const offload_range *range) {
  uint32_t items = range->group[0] * range->group[1] * range->group[2];
  uint32_t most = kernel->checked->info.max_group;
  if (!most || items <= most) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "kernel '%s': a group of %u work-items is above its limit of %u on %s when "
                      "all its accesses must be checked",
                      kernel->signature->name, items, most, kernel->device->id);
}

bool offload_is_guarded(const offload_kernel *kernel) {
  const offload_code *code = kernel->code;
  return code->whole ? kernel->checks->guarded
                     : strcmp(code->usual_key, OFFLOAD_PLAIN_VARIANT) != 0;
}

/* A launch that is judged, and certain to fault, is refused later in the words of its fault. */
static offload_status demand_proof(offload_kernel *kernel, const offload_range *range,
                                   const unsigned char *arguments) {
  if (offload_is_guarded(kernel)) return OFFLOAD_OK;
  offload_verdict verdict = offload_prove(kernel, range, arguments, &(offload_fault_record){0});
  if ((verdict == OFFLOAD_DISPROVED && kernel->checks->judged) ||
      (verdict == OFFLOAD_PROVED && kernel->summary.complete))
    return OFFLOAD_OK;
  return offload_fail(
      OFFLOAD_INVALID,
      "kernel '%s' cannot be checked on %s, and this launch cannot be proved to stay "
      "in bounds: the application has restricted this script",
      kernel->signature->name, kernel->device->id);
}

static offload_status choose_variant(offload_kernel *kernel, const offload_range *range,
                                     const unsigned char *arguments,
                                     const offload_variant **variant) {
  offload_fault_record fault;
  offload_verdict verdict = offload_prove(kernel, range, arguments, &fault);
  if (verdict == OFFLOAD_DISPROVED) *variant = NULL;
  if (verdict != OFFLOAD_UNPROVED) return OFFLOAD_OK;
  if (!kernel->checked) OFFLOAD_TRY(offload_kernel_build_checked(kernel));
  *variant = kernel->checked;
  return check_group(kernel, range);
}

offload_status offload_make_launch(offload_kernel *kernel, const offload_range *range,
                                   unsigned char *arguments, offload_command *command) {
  OFFLOAD_TRY(check_local_memory(kernel, arguments));
  const offload_variant *variant = kernel->built;
  bool empty = !range->global[0] || !range->global[1] || !range->global[2];
  command->kind = empty ? OFFLOAD_NOTHING : OFFLOAD_LAUNCH;
  if (variant && !empty && kernel->program->registered && kernel->device->runtime->restricted)
    OFFLOAD_TRY(demand_proof(kernel, range, arguments));
  if (variant && kernel->checks->judged && !empty)
    OFFLOAD_TRY(choose_variant(kernel, range, arguments, &variant));
  if (!variant) {
    command->launch = (offload_launch){&offload_no_function, kernel->signature, *range, arguments};
    return OFFLOAD_OK;
  }
  if (variant->number) offload_set_hidden_arguments(kernel, variant, arguments);
  command->launch = (offload_launch){variant->function, variant->signature, *range, arguments};
  return OFFLOAD_OK;
}
