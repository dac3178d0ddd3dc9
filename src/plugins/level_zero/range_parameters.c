#include "plugins/level_zero/range_parameters.h"

#include "language/spirv.h"

/* The specification's limits. */
enum { MOST_FUNCTION_PARAMETERS = 255, LONGEST_INSTRUCTION = 0xffff };

/* What is known of each id. */
typedef struct fact {
  uint8_t built_in;           /* of a variable, if it is one of the four that tell of the range */
  bool needs_range;           /* of a function */
  const uint32_t *definition; /* of a function type */
  uint32_t longer;            /* of a function type: the same with range parameters */
} fact;

typedef struct module {
  offload_spirv code;
  const uint32_t *functions; /* the first */
  fact *facts;
  uint32_t next_id;
  uint32_t uint_type, ulong_type, sizes_type, zero_sizes;
  uint32_t linear_id, global_id; /* the variables, where the module has them */
  offload_ze_words *out;
} module;

static bool is(const uint32_t *instruction, uint32_t code, uint32_t least_length) {
  return spirv_opcode(instruction) == code && spirv_length(instruction) >= least_length;
}

/* Ids out of bounds share the fact of 0, which is no id. */
static fact *fact_of(const module *m, uint32_t id) {
  return &m->facts[id < m->code.bound ? id : 0];
}

/* ---- Reading ---- */

static void note_declaration(module *m, const uint32_t *at) {
  if (is(at, SpvOpDecorate, 4) && at[2] == SpvDecorationBuiltIn) {
    if (at[3] == SpvBuiltInWorkDim || at[3] == SpvBuiltInGlobalSize ||
        at[3] == SpvBuiltInGlobalOffset || at[3] == SpvBuiltInGlobalLinearId)
      fact_of(m, at[1])->built_in = (uint8_t)at[3];
    if (at[3] == SpvBuiltInGlobalLinearId) m->linear_id = at[1];
    if (at[3] == SpvBuiltInGlobalInvocationId) m->global_id = at[1];
  } else if (is(at, SpvOpTypeInt, 4)) {
    if (at[2] == 32) m->uint_type = at[1];
    if (at[2] == 64) m->ulong_type = at[1];
  } else if (is(at, SpvOpTypeVector, 4) && at[2] == m->ulong_type && at[3] == 3) {
    m->sizes_type = at[1];
  } else if (is(at, SpvOpTypeFunction, 3)) {
    fact_of(m, at[1])->definition = at;
  }
}

/* False for a module with no functions, or with an entry point that cannot grow. */
static bool read_declarations(module *m) {
  OFFLOAD_SPIRV_EACH (at, m->code.first, m->code.end) {
    if (is(at, SpvOpEntryPoint, LONGEST_INSTRUCTION)) return false;
    if (!m->functions && spirv_opcode(at) == SpvOpFunction) m->functions = at;
    if (!m->functions) note_declaration(m, at);
  }
  return m->functions != NULL;
}

/* How many operands, from the first, are ids, in an instruction that can take a pointer. */
static uint32_t pointer_operands(const uint32_t *at) {
  switch (spirv_opcode(at)) {
  case SpvOpStore:
  case SpvOpCopyMemory:
  case SpvOpCopyMemorySized: return spirv_length(at) > 2 ? 2 : 0;
  case SpvOpFunctionCall:
  case SpvOpAccessChain:
  case SpvOpInBoundsAccessChain:
  case SpvOpPtrAccessChain:
  case SpvOpInBoundsPtrAccessChain:
  case SpvOpCopyObject:
  case SpvOpConvertPtrToU:
  case SpvOpPtrCastToGeneric:
  case SpvOpBitcast:
  case SpvOpSelect:
  case SpvOpPhi: return spirv_length(at) - 1;
  default: return 0;
  }
}

static uint8_t loaded_built_in(const module *m, const uint32_t *at) {
  return is(at, SpvOpLoad, 4) ? fact_of(m, at[3])->built_in : 0;
}

static bool can_rewrite(const module *m, const uint32_t *at) {
  for (uint32_t i = 1; i <= pointer_operands(at); i++)
    if (fact_of(m, at[i])->built_in) return false;
  if (spirv_opcode(at) == SpvOpFunction) {
    const uint32_t *type = spirv_length(at) == 5 ? fact_of(m, at[4])->definition : NULL;
    return type && spirv_length(type) - 3 + OFFLOAD_ZE_RANGE_PARAMETERS <= MOST_FUNCTION_PARAMETERS;
  }
  if (spirv_opcode(at) == SpvOpFunctionCall)
    return spirv_length(at) <= 4 + MOST_FUNCTION_PARAMETERS;
  switch (loaded_built_in(m, at)) {
  case 0: return true;
  case SpvBuiltInWorkDim: return at[1] == m->uint_type;
  case SpvBuiltInGlobalLinearId: return at[1] == m->ulong_type;
  default: return at[1] == m->sizes_type;
  }
}

static bool calls_for_range(const module *m, const uint32_t *at) {
  return is(at, SpvOpFunctionCall, 4) && fact_of(m, at[3])->needs_range;
}

/* Returns whether it found a function that was not known to need the range. */
static bool spread_need(const module *m) {
  bool spread = false;
  fact *function = fact_of(m, 0);
  OFFLOAD_SPIRV_EACH (at, m->functions, m->code.end) {
    if (spirv_opcode(at) == SpvOpFunction) function = fact_of(m, at[2]);
    if (function->needs_range || !(loaded_built_in(m, at) || calls_for_range(m, at))) continue;
    function->needs_range = spread = true;
  }
  return spread;
}

static bool plan(module *m) {
  if (!read_declarations(m)) return false;
  OFFLOAD_SPIRV_EACH (at, m->functions, m->code.end)
    if (!can_rewrite(m, at)) return false;
  bool needed = false;
  while (spread_need(m)) needed = true;
  return needed;
}

/* ---- Writing ---- */

/* Writes an instruction whose operands are `first`, then `second`. */
static offload_status put(module *m, uint32_t code, const uint32_t *first, uint32_t first_count,
                          const uint32_t *second, uint32_t second_count) {
  offload_ze_words *out = m->out;
  uint32_t count = 1 + first_count + second_count;
  OFFLOAD_TRY(OFFLOAD_RESERVE(out, count));
  out->items[out->count++] = count << SpvWordCountShift | code;
  for (uint32_t i = 0; i < first_count; i++) out->items[out->count++] = first[i];
  for (uint32_t i = 0; i < second_count; i++) out->items[out->count++] = second[i];
  return OFFLOAD_OK;
}

#define PUT(m, code, ...)                                                                          \
  put(m, code, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t),    \
      NULL, 0)

/* A module may declare each function type only once. */
static offload_status declare_longer_type(module *m, fact *type) {
  const uint32_t *shorter = type->definition;
  offload_ze_words *out = m->out;
  size_t place = out->count;
  uint32_t added[] = {m->sizes_type, m->uint_type};
  OFFLOAD_TRY(put(m, SpvOpTypeFunction, shorter + 1, spirv_length(shorter) - 1, added, 2));
  uint32_t *longer = out->items + place;
  OFFLOAD_SPIRV_EACH (at, out->items + OFFLOAD_SPIRV_HEADER_WORDS, longer) {
    if (at[0] != longer[0] || memcmp(at + 2, longer + 2, (spirv_length(at) - 2) * sizeof *at) != 0)
      continue;
    type->longer = at[1];
    out->count = place;
    return OFFLOAD_OK;
  }
  type->longer = longer[1] = m->next_id++;
  return OFFLOAD_OK;
}

static offload_status declare_if_missing(module *m, uint32_t *type, uint32_t code, uint32_t first,
                                         uint32_t second) {
  if (*type) return OFFLOAD_OK;
  *type = m->next_id++;
  return PUT(m, code, *type, first, second);
}

static offload_status declare_range_types(module *m) {
  OFFLOAD_TRY(declare_if_missing(m, &m->uint_type, SpvOpTypeInt, 32, 0));
  OFFLOAD_TRY(declare_if_missing(m, &m->ulong_type, SpvOpTypeInt, 64, 0));
  return declare_if_missing(m, &m->sizes_type, SpvOpTypeVector, m->ulong_type, 3);
}

/* An entry point lists the variables that it reads, after its name. */
static bool lists_variable(const uint32_t *entry_point, uint32_t variable) {
  uint32_t i = 3;
  while (i < spirv_length(entry_point) && entry_point[i] >> 24) i++;
  while (++i < spirv_length(entry_point))
    if (entry_point[i] == variable) return true;
  return false;
}

/* The linear id will be worked out from the global id, which the module may lack. */
static offload_status copy_declarations(module *m) {
  static const char type_list[] = "kernel_arg_type";
  bool adds_id = m->linear_id && !m->global_id, owes_decoration = adds_id;
  if (adds_id) m->global_id = m->next_id++;
  const uint32_t *header = m->code.first - OFFLOAD_SPIRV_HEADER_WORDS;
  OFFLOAD_TRY(OFFLOAD_RESERVE(m->out, (size_t)(m->code.end - header)));
  memcpy(m->out->items, header, OFFLOAD_SPIRV_HEADER_WORDS * sizeof *header);
  m->out->count = OFFLOAD_SPIRV_HEADER_WORDS;
  if (!m->ulong_type) OFFLOAD_TRY(PUT(m, SpvOpCapability, SpvCapabilityInt64));
  OFFLOAD_SPIRV_EACH (at, m->code.first, m->functions) {
    if (owes_decoration && spirv_opcode(at) == SpvOpDecorate) {
      OFFLOAD_TRY(
          PUT(m, SpvOpDecorate, m->global_id, SpvDecorationBuiltIn, SpvBuiltInGlobalInvocationId));
      owes_decoration = false;
    }
    bool owes_listing =
        m->linear_id && spirv_opcode(at) == SpvOpEntryPoint && !lists_variable(at, m->global_id);
    OFFLOAD_TRY(
        put(m, spirv_opcode(at), at + 1, spirv_length(at) - 1, &m->global_id, owes_listing));
    /* A translator would take this string for a list of all of a kernel's parameters. */
    if (is(at, SpvOpString, 6) && memcmp(at + 2, type_list, strlen(type_list)) == 0)
      *(char *)(m->out->items + m->out->count - spirv_length(at) + 2) = '_';
  }
  OFFLOAD_TRY(declare_range_types(m));
  if (!adds_id) return OFFLOAD_OK;
  uint32_t pointer = m->next_id++;
  OFFLOAD_TRY(PUT(m, SpvOpTypePointer, pointer, SpvStorageClassInput, m->sizes_type));
  return PUT(m, SpvOpVariable, pointer, m->global_id, SpvStorageClassInput);
}

static offload_status write_declarations(module *m) {
  OFFLOAD_TRY(copy_declarations(m));
  m->zero_sizes = m->next_id++;
  OFFLOAD_TRY(PUT(m, SpvOpConstantNull, m->sizes_type, m->zero_sizes));
  OFFLOAD_SPIRV_EACH (at, m->functions, m->code.end) {
    if (spirv_opcode(at) != SpvOpFunction || !fact_of(m, at[2])->needs_range) continue;
    fact *type = fact_of(m, at[4]);
    if (!type->longer) OFFLOAD_TRY(declare_longer_type(m, type));
  }
  return OFFLOAD_OK;
}

/* (z * height + y) * width + x */
static offload_status write_linear_id(module *m, uint32_t result, uint32_t sizes) {
  uint32_t type = m->ulong_type, ids = m->next_id++, sum = m->next_id++;
  OFFLOAD_TRY(PUT(m, SpvOpLoad, m->sizes_type, ids, m->global_id));
  OFFLOAD_TRY(PUT(m, SpvOpCompositeExtract, type, sum, ids, 2));
  for (uint32_t axis = 2; axis-- > 0;) {
    uint32_t size = m->next_id++, product = m->next_id++, id = m->next_id++;
    OFFLOAD_TRY(PUT(m, SpvOpCompositeExtract, type, size, sizes, axis));
    OFFLOAD_TRY(PUT(m, SpvOpIMul, type, product, sum, size));
    OFFLOAD_TRY(PUT(m, SpvOpCompositeExtract, type, id, ids, axis));
    sum = axis ? m->next_id++ : result;
    OFFLOAD_TRY(PUT(m, SpvOpIAdd, type, sum, product, id));
  }
  return OFFLOAD_OK;
}

/* `range` holds the ids of the enclosing function's range parameters. */
static offload_status write_statement(module *m, const uint32_t *at, const uint32_t range[2]) {
  if (spirv_opcode(at) == SpvOpFunction && fact_of(m, at[2])->needs_range)
    return PUT(m, SpvOpFunction, at[1], at[2], at[3], fact_of(m, at[4])->longer);
  if (calls_for_range(m, at))
    return put(m, SpvOpFunctionCall, at + 1, spirv_length(at) - 1, range, 2);
  switch (loaded_built_in(m, at)) {
  case SpvBuiltInGlobalSize: return PUT(m, SpvOpCopyObject, at[1], at[2], range[0]);
  case SpvBuiltInWorkDim: return PUT(m, SpvOpCopyObject, at[1], at[2], range[1]);
  case SpvBuiltInGlobalOffset: return PUT(m, SpvOpCopyObject, at[1], at[2], m->zero_sizes);
  case SpvBuiltInGlobalLinearId: return write_linear_id(m, at[2], range[0]);
  default: return put(m, spirv_opcode(at), at + 1, spirv_length(at) - 1, NULL, 0);
  }
}

static offload_status write_functions(module *m) {
  uint32_t range[2] = {0};
  bool owes_parameters = false;
  OFFLOAD_SPIRV_EACH (at, m->functions, m->code.end) {
    if (spirv_opcode(at) == SpvOpFunction) {
      owes_parameters = fact_of(m, at[2])->needs_range;
    } else if (owes_parameters && spirv_opcode(at) == SpvOpLabel) {
      owes_parameters = false;
      range[0] = m->next_id++;
      range[1] = m->next_id++;
      OFFLOAD_TRY(PUT(m, SpvOpFunctionParameter, m->sizes_type, range[0]));
      OFFLOAD_TRY(PUT(m, SpvOpFunctionParameter, m->uint_type, range[1]));
    }
    OFFLOAD_TRY(write_statement(m, at, range));
  }
  m->out->items[OFFLOAD_SPIRV_BOUND_WORD] = m->next_id;
  return OFFLOAD_OK;
}

static offload_status rewrite(module *m) {
  m->next_id = m->code.bound;
  m->facts = calloc(m->code.bound + 1, sizeof(fact));
  if (!m->facts) return offload_out_of_memory();
  if (!plan(m)) return OFFLOAD_OK;
  OFFLOAD_TRY(write_declarations(m));
  return write_functions(m);
}

offload_status offload_ze_add_range_parameters(const void *spirv, size_t size,
                                               offload_ze_words *rewritten) {
  void *aligned = malloc(size + 1);
  if (!aligned) return offload_out_of_memory();
  module m = {.out = rewritten};
  offload_status status = OFFLOAD_OK;
  if (offload_spirv_open(memcpy(aligned, spirv, size), size, &m.code) == OFFLOAD_OK)
    status = rewrite(&m);
  free(m.facts);
  free(aligned);
  return status;
}
