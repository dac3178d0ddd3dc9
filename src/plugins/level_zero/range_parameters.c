#include "plugins/level_zero/range_parameters.h"

/* From the SPIR-V specification. */
enum { MAGIC = 0x07230203, HEADER_WORDS = 5, BOUND_WORD = 3, MOST_IDS = 1 << 22 };
enum { MOST_FUNCTION_PARAMETERS = 255, LONGEST_INSTRUCTION = 0xffff };
enum {
  OP_STRING = 7,
  OP_ENTRY_POINT = 15,
  OP_CAPABILITY = 17,
  OP_TYPE_INT = 21,
  OP_TYPE_VECTOR = 23,
  OP_TYPE_POINTER = 32,
  OP_TYPE_FUNCTION = 33,
  OP_CONSTANT_NULL = 46,
  OP_FUNCTION = 54,
  OP_FUNCTION_PARAMETER = 55,
  OP_FUNCTION_CALL = 57,
  OP_VARIABLE = 59,
  OP_LOAD = 61,
  OP_STORE = 62,
  OP_COPY_MEMORY = 63,
  OP_COPY_MEMORY_SIZED = 64,
  OP_ACCESS_CHAIN = 65,
  OP_IN_BOUNDS_ACCESS_CHAIN = 66,
  OP_POINTER_ACCESS_CHAIN = 67,
  OP_IN_BOUNDS_POINTER_ACCESS_CHAIN = 70,
  OP_DECORATE = 71,
  OP_EXTRACT = 81,
  OP_COPY_OBJECT = 83,
  OP_POINTER_TO_INTEGER = 117,
  OP_POINTER_TO_GENERIC = 121,
  OP_BITCAST = 124,
  OP_ADD = 128,
  OP_MULTIPLY = 132,
  OP_SELECT = 169,
  OP_PHI = 245,
  OP_LABEL = 248
};
enum { CAPABILITY_INT64 = 11, DECORATION_BUILT_IN = 11, STORAGE_INPUT = 1, GLOBAL_ID = 28 };
enum { WORK_DIMENSIONS = 30, GLOBAL_SIZE = 31, GLOBAL_OFFSET = 33, GLOBAL_LINEAR_ID = 34 };

/* What is known of each id. */
typedef struct fact {
  uint8_t built_in;    /* of a variable, if one of the four above */
  bool needs_range;    /* of a function */
  uint32_t definition; /* of a function type: its place in the module */
  uint32_t longer;     /* of a function type: the same with range parameters */
} fact;

typedef struct module {
  uint32_t *words;
  size_t count, functions; /* `functions` is the place of the first */
  fact *facts;
  uint32_t bound, next_id;
  uint32_t uint_type, ulong_type, sizes_type, zero_sizes;
  uint32_t linear_id, global_id; /* the variables, where the module has them */
  offload_ze_words *out;
} module;

static uint32_t opcode(const uint32_t *instruction) { return instruction[0] & 0xffff; }
static uint32_t length(const uint32_t *instruction) { return instruction[0] >> 16; }

static bool is(const uint32_t *instruction, uint32_t code, uint32_t least_length) {
  return opcode(instruction) == code && length(instruction) >= least_length;
}

/* Ids out of bounds share the fact of 0, which is no id. */
static fact *fact_of(const module *m, uint32_t id) { return &m->facts[id < m->bound ? id : 0]; }

#define EACH_INSTRUCTION(each, m, from)                                                            \
  for (uint32_t * (each) = (m)->words + (from); (each) < (m)->words + (m)->count;                  \
       (each) += length(each))

/* ---- Reading ---- */

static void note_declaration(module *m, const uint32_t *at) {
  if (is(at, OP_DECORATE, 4) && at[2] == DECORATION_BUILT_IN) {
    if (at[3] == WORK_DIMENSIONS || at[3] == GLOBAL_SIZE || at[3] == GLOBAL_OFFSET ||
        at[3] == GLOBAL_LINEAR_ID)
      fact_of(m, at[1])->built_in = (uint8_t)at[3];
    if (at[3] == GLOBAL_LINEAR_ID) m->linear_id = at[1];
    if (at[3] == GLOBAL_ID) m->global_id = at[1];
  } else if (is(at, OP_TYPE_INT, 4)) {
    if (at[2] == 32) m->uint_type = at[1];
    if (at[2] == 64) m->ulong_type = at[1];
  } else if (is(at, OP_TYPE_VECTOR, 4) && at[2] == m->ulong_type && at[3] == 3) {
    m->sizes_type = at[1];
  } else if (is(at, OP_TYPE_FUNCTION, 3)) {
    fact_of(m, at[1])->definition = (uint32_t)(at - m->words);
  }
}

/* False for a module whose instructions do not fill it exactly. */
static bool read_declarations(module *m) {
  EACH_INSTRUCTION(at, m, HEADER_WORDS) {
    size_t place = (size_t)(at - m->words);
    if (length(at) == 0 || length(at) > m->count - place) return false;
    if (is(at, OP_ENTRY_POINT, LONGEST_INSTRUCTION)) return false;
    if (!m->functions && opcode(at) == OP_FUNCTION) m->functions = place;
    if (!m->functions) note_declaration(m, at);
  }
  return m->functions != 0;
}

/* How many operands, from the first, are ids, in an instruction that can take a pointer. */
static uint32_t pointer_operands(const uint32_t *at) {
  switch (opcode(at)) {
  case OP_STORE:
  case OP_COPY_MEMORY:
  case OP_COPY_MEMORY_SIZED: return length(at) > 2 ? 2 : 0;
  case OP_FUNCTION_CALL:
  case OP_ACCESS_CHAIN:
  case OP_IN_BOUNDS_ACCESS_CHAIN:
  case OP_POINTER_ACCESS_CHAIN:
  case OP_IN_BOUNDS_POINTER_ACCESS_CHAIN:
  case OP_COPY_OBJECT:
  case OP_POINTER_TO_INTEGER:
  case OP_POINTER_TO_GENERIC:
  case OP_BITCAST:
  case OP_SELECT:
  case OP_PHI: return length(at) - 1;
  default: return 0;
  }
}

static uint8_t loaded_built_in(const module *m, const uint32_t *at) {
  return is(at, OP_LOAD, 4) ? fact_of(m, at[3])->built_in : 0;
}

static bool can_rewrite(const module *m, const uint32_t *at) {
  for (uint32_t i = 1; i <= pointer_operands(at); i++)
    if (fact_of(m, at[i])->built_in) return false;
  if (opcode(at) == OP_FUNCTION) {
    uint32_t type = length(at) == 5 ? fact_of(m, at[4])->definition : 0;
    return type &&
           length(m->words + type) - 3 + OFFLOAD_ZE_RANGE_PARAMETERS <= MOST_FUNCTION_PARAMETERS;
  }
  if (opcode(at) == OP_FUNCTION_CALL) return length(at) <= 4 + MOST_FUNCTION_PARAMETERS;
  switch (loaded_built_in(m, at)) {
  case 0: return true;
  case WORK_DIMENSIONS: return at[1] == m->uint_type;
  case GLOBAL_LINEAR_ID: return at[1] == m->ulong_type;
  default: return at[1] == m->sizes_type;
  }
}

static bool calls_for_range(const module *m, const uint32_t *at) {
  return is(at, OP_FUNCTION_CALL, 4) && fact_of(m, at[3])->needs_range;
}

/* Returns whether it found a function that was not known to need the range. */
static bool spread_need(const module *m) {
  bool spread = false;
  fact *function = fact_of(m, 0);
  EACH_INSTRUCTION(at, m, m->functions) {
    if (opcode(at) == OP_FUNCTION) function = fact_of(m, at[2]);
    if (function->needs_range || !(loaded_built_in(m, at) || calls_for_range(m, at))) continue;
    function->needs_range = spread = true;
  }
  return spread;
}

static bool plan(module *m) {
  if (!read_declarations(m)) return false;
  EACH_INSTRUCTION(at, m, m->functions) {
    if (!can_rewrite(m, at)) return false;
  }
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
  out->items[out->count++] = count << 16 | code;
  for (uint32_t i = 0; i < first_count; i++) out->items[out->count++] = first[i];
  for (uint32_t i = 0; i < second_count; i++) out->items[out->count++] = second[i];
  return OFFLOAD_OK;
}

#define PUT(m, code, ...)                                                                          \
  put(m, code, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t),    \
      NULL, 0)

/* A module may declare each function type only once. */
static offload_status declare_longer_type(module *m, fact *type) {
  const uint32_t *shorter = m->words + type->definition;
  offload_ze_words *out = m->out;
  size_t place = out->count;
  uint32_t added[] = {m->sizes_type, m->uint_type};
  OFFLOAD_TRY(put(m, OP_TYPE_FUNCTION, shorter + 1, length(shorter) - 1, added, 2));
  uint32_t *longer = out->items + place;
  for (uint32_t *at = out->items + HEADER_WORDS; at < longer; at += length(at)) {
    if (at[0] != longer[0] || memcmp(at + 2, longer + 2, (length(at) - 2) * sizeof *at) != 0)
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
  OFFLOAD_TRY(declare_if_missing(m, &m->uint_type, OP_TYPE_INT, 32, 0));
  OFFLOAD_TRY(declare_if_missing(m, &m->ulong_type, OP_TYPE_INT, 64, 0));
  return declare_if_missing(m, &m->sizes_type, OP_TYPE_VECTOR, m->ulong_type, 3);
}

/* An entry point lists the variables that it reads, after its name. */
static bool lists_variable(const uint32_t *entry_point, uint32_t variable) {
  uint32_t i = 3;
  while (i < length(entry_point) && entry_point[i] >> 24) i++;
  while (++i < length(entry_point))
    if (entry_point[i] == variable) return true;
  return false;
}

/* The linear id will be worked out from the global id, which the module may lack. */
static offload_status copy_declarations(module *m) {
  static const char type_list[] = "kernel_arg_type";
  bool adds_id = m->linear_id && !m->global_id, owes_decoration = adds_id;
  if (adds_id) m->global_id = m->next_id++;
  OFFLOAD_TRY(OFFLOAD_RESERVE(m->out, m->count));
  memcpy(m->out->items, m->words, HEADER_WORDS * sizeof(uint32_t));
  m->out->count = HEADER_WORDS;
  if (!m->ulong_type) OFFLOAD_TRY(PUT(m, OP_CAPABILITY, CAPABILITY_INT64));
  for (uint32_t *at = m->words + HEADER_WORDS; at < m->words + m->functions; at += length(at)) {
    /* A translator would take this string for a list of all of a kernel's parameters. */
    if (is(at, OP_STRING, 6) && memcmp(at + 2, type_list, strlen(type_list)) == 0)
      *(char *)(at + 2) = '_';
    if (owes_decoration && opcode(at) == OP_DECORATE) {
      OFFLOAD_TRY(PUT(m, OP_DECORATE, m->global_id, DECORATION_BUILT_IN, GLOBAL_ID));
      owes_decoration = false;
    }
    bool owes_listing =
        m->linear_id && opcode(at) == OP_ENTRY_POINT && !lists_variable(at, m->global_id);
    OFFLOAD_TRY(put(m, opcode(at), at + 1, length(at) - 1, &m->global_id, owes_listing));
  }
  OFFLOAD_TRY(declare_range_types(m));
  if (!adds_id) return OFFLOAD_OK;
  uint32_t pointer = m->next_id++;
  OFFLOAD_TRY(PUT(m, OP_TYPE_POINTER, pointer, STORAGE_INPUT, m->sizes_type));
  return PUT(m, OP_VARIABLE, pointer, m->global_id, STORAGE_INPUT);
}

static offload_status write_declarations(module *m) {
  OFFLOAD_TRY(copy_declarations(m));
  m->zero_sizes = m->next_id++;
  OFFLOAD_TRY(PUT(m, OP_CONSTANT_NULL, m->sizes_type, m->zero_sizes));
  EACH_INSTRUCTION(at, m, m->functions) {
    if (opcode(at) != OP_FUNCTION || !fact_of(m, at[2])->needs_range) continue;
    fact *type = fact_of(m, at[4]);
    if (!type->longer) OFFLOAD_TRY(declare_longer_type(m, type));
  }
  return OFFLOAD_OK;
}

/* (z * height + y) * width + x */
static offload_status write_linear_id(module *m, uint32_t result, uint32_t sizes) {
  uint32_t type = m->ulong_type, ids = m->next_id++, sum = m->next_id++;
  OFFLOAD_TRY(PUT(m, OP_LOAD, m->sizes_type, ids, m->global_id));
  OFFLOAD_TRY(PUT(m, OP_EXTRACT, type, sum, ids, 2));
  for (uint32_t axis = 2; axis-- > 0;) {
    uint32_t size = m->next_id++, product = m->next_id++, id = m->next_id++;
    OFFLOAD_TRY(PUT(m, OP_EXTRACT, type, size, sizes, axis));
    OFFLOAD_TRY(PUT(m, OP_MULTIPLY, type, product, sum, size));
    OFFLOAD_TRY(PUT(m, OP_EXTRACT, type, id, ids, axis));
    sum = axis ? m->next_id++ : result;
    OFFLOAD_TRY(PUT(m, OP_ADD, type, sum, product, id));
  }
  return OFFLOAD_OK;
}

/* `range` holds the ids of the enclosing function's range parameters. */
static offload_status write_statement(module *m, const uint32_t *at, const uint32_t range[2]) {
  if (calls_for_range(m, at)) return put(m, OP_FUNCTION_CALL, at + 1, length(at) - 1, range, 2);
  switch (loaded_built_in(m, at)) {
  case GLOBAL_SIZE: return PUT(m, OP_COPY_OBJECT, at[1], at[2], range[0]);
  case WORK_DIMENSIONS: return PUT(m, OP_COPY_OBJECT, at[1], at[2], range[1]);
  case GLOBAL_OFFSET: return PUT(m, OP_COPY_OBJECT, at[1], at[2], m->zero_sizes);
  case GLOBAL_LINEAR_ID: return write_linear_id(m, at[2], range[0]);
  default: return put(m, opcode(at), at + 1, length(at) - 1, NULL, 0);
  }
}

static offload_status write_functions(module *m) {
  uint32_t range[2] = {0};
  bool owes_parameters = false;
  EACH_INSTRUCTION(at, m, m->functions) {
    if (opcode(at) == OP_FUNCTION) {
      owes_parameters = fact_of(m, at[2])->needs_range;
      if (owes_parameters) at[4] = fact_of(m, at[4])->longer;
    } else if (owes_parameters && opcode(at) == OP_LABEL) {
      owes_parameters = false;
      range[0] = m->next_id++;
      range[1] = m->next_id++;
      OFFLOAD_TRY(PUT(m, OP_FUNCTION_PARAMETER, m->sizes_type, range[0]));
      OFFLOAD_TRY(PUT(m, OP_FUNCTION_PARAMETER, m->uint_type, range[1]));
    }
    OFFLOAD_TRY(write_statement(m, at, range));
  }
  m->out->items[BOUND_WORD] = m->next_id;
  return OFFLOAD_OK;
}

offload_status offload_ze_add_range_parameters(const void *spirv, size_t size,
                                               offload_ze_words *rewritten) {
  uint32_t header[HEADER_WORDS];
  if (size < sizeof header || size % sizeof(uint32_t) || size > UINT32_MAX) return OFFLOAD_OK;
  memcpy(header, spirv, sizeof header);
  uint32_t bound = header[BOUND_WORD];
  if (header[0] != MAGIC || !bound || bound > MOST_IDS) return OFFLOAD_OK;
  module m = {.words = malloc(size),
              .count = size / sizeof(uint32_t),
              .facts = calloc(bound, sizeof(fact)),
              .bound = bound,
              .next_id = bound,
              .out = rewritten};
  offload_status status = m.words && m.facts ? OFFLOAD_OK : offload_out_of_memory();
  if (!status) memcpy(m.words, spirv, size);
  if (!status && plan(&m)) {
    status = write_declarations(&m);
    if (!status) status = write_functions(&m);
  }
  free(m.words);
  free(m.facts);
  return status;
}
