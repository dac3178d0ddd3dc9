/* Launching a Lua kernel as it was launched before, with no call to Lua and no garbage.
 *
 * A plan stands for one member of a family (lua/offload/kernel/members.lua). Its steps read the
 * function's arguments and captured values onto the stack, and check their classes. Its measures
 * are the integers that decide which variant runs, and it remembers the answers for the last few.
 */
#include "binding/captured.h"
#include "binding/lua_kernel.h"

enum { GIVEN, UPVALUE, FIELD, LENGTH };
enum { VALUE, SIZE, STRIDE, ALIGNMENT, RANGE, GROUP };
static const char *const ways[] = {"given", "upvalue", "field", "length", NULL};
static const char *const sources[] = {"value", "size",  "stride", "alignment",
                                      "range", "group", NULL};

enum { REMEMBERED = 8, MOST_MEASURES = 256 };

typedef struct step {
  int way, class, parent, upvalue;
  bool has_identity, exact;
} step;

/* Slots and axes count from 0. */
typedef struct input {
  int source, slot, axis;
} input;

/* Its user value is the kernel's handle. */
typedef struct binding {
  const offload_handle *kernel;
  int count;
  input inputs[];
} binding;

/* Its user values are a list of each step's key and identity, and the function that chooses a
 * variant. That function keeps every binding alive. */
enum { CONSTANTS = 1, CHOOSE };

typedef struct plan {
  const offload_device *device;
  int rank, argument_count, step_count, measure_count;
  unsigned answer_count;
  const binding *answers[REMEMBERED]; /* NULL where the member does not suit */
  int64_t *questions;                 /* the measures for each */
  step *steps;
  input *measures;
} plan;

/* A launch in progress. Its slots are on the stack from `base`. */
typedef struct call {
  int queue, base, argument_count, rank;
  bool has_group;
  int64_t sizes[3], group[3]; /* in the order of a shape */
} call;

/* ---- Launching ---- */

static bool read_sizes(const offload_number *numbers, int count, int64_t *sizes) {
  for (int i = 0; i < count; i++)
    if (numbers[i].kind == OFFLOAD_TRUTH || !offload_exact_integer(numbers[i], &sizes[i]) ||
        sizes[i] < 0)
      return false;
  return true;
}

/* False leaves an unusual range, or a wrong one, to Lua. */
static bool read_range(lua_State *L, int index, call *self) {
  offload_value value;
  offload_lua_to_value(L, index, &value);
  if (value.kind == OFFLOAD_VALUE_NUMBER)
    return read_sizes(&value.number, self->rank = 1, self->sizes);
  if (value.kind == OFFLOAD_VALUE_ARRAY) {
    self->rank = (int)value.array->rank;
    for (int i = 0; i < self->rank && i < 3; i++) self->sizes[i] = value.array->axes[i].size;
    return self->rank >= 1 && self->rank <= 3;
  }
  if (value.kind != OFFLOAD_VALUE_LIST || value.list.count > 3 || value.list.offset_count)
    return false;
  self->rank = (int)value.list.count;
  self->has_group = value.list.group_count != 0;
  return read_sizes(value.list.items, self->rank, self->sizes) &&
         (!self->has_group || (value.list.group_count == value.list.count &&
                               read_sizes(value.list.group, self->rank, self->group)));
}

static void push_slot(lua_State *L, const step *each, int slot, int given, int constants,
                      int base) {
  switch (each->way) {
  case GIVEN: lua_pushvalue(L, given + slot); break;
  case UPVALUE: lua_getupvalue(L, base + each->parent, each->upvalue); break;
  case LENGTH: lua_len(L, base + each->parent); break;
  default: lua_rawgeti(L, constants, 2 * slot + 1); lua_gettable(L, base + each->parent);
  }
}

static bool has_identity(lua_State *L, const step *each, int slot, int constants) {
  if (each->class == OFFLOAD_CLASS_FUNCTION && !each->exact)
    offload_lua_push_code(L, -1);
  else
    lua_pushvalue(L, -1);
  lua_rawgeti(L, constants, 2 * slot + 2);
  bool same = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return same;
}

/* Pushes the slots, and may run any Lua code. The function is at `given`, with the arguments after
 * it, and the plan's constants are on top. */
static bool take_steps(lua_State *L, const plan *member, int given) {
  int constants = lua_gettop(L);
  luaL_checkstack(L, member->step_count + LUA_MINSTACK, NULL);
  /* The family has the function's code, so the first step is sure. */
  lua_pushvalue(L, given);
  for (int slot = 1; slot < member->step_count; slot++) {
    const step *each = &member->steps[slot];
    push_slot(L, each, slot, given, constants, constants + 1);
    int class = offload_lua_classify(L, -1);
    if (class == OFFLOAD_CLASS_STAND_IN) {
      offload_lua_resolve(L, -1);
      class = offload_lua_classify(L, -1);
    }
    if (class != each->class || (each->has_identity && !has_identity(L, each, slot, constants)))
      return false;
  }
  return true;
}

/* NULL if Lua code has closed it since its step. */
static offload_array *array_in(lua_State *L, const call *self, int slot) {
  return ((const offload_handle *)lua_touserdata(L, self->base + slot))->object;
}

static bool measure(lua_State *L, const call *self, const offload_device *device, input what,
                    int64_t *result) {
  if (what.source == VALUE || what.source >= RANGE) {
    *result = what.source == VALUE   ? lua_tointeger(L, self->base + what.slot)
              : what.source == RANGE ? self->sizes[what.axis]
                                     : self->group[what.axis];
    return true;
  }
  const offload_array *array = array_in(L, self, what.slot);
  if (!array || array->device != device) return false;
  *result = what.source == ALIGNMENT ? offload_alignment_of(array)
            : what.source == SIZE    ? array->axes[what.axis].size
                                     : array->axes[what.axis].stride;
  return true;
}

/* The plan is just below its constants. */
static const binding *choose(lua_State *L, plan *member, const call *self) {
  int64_t question[MOST_MEASURES];
  int count = member->measure_count;
  size_t bytes = (size_t)count * sizeof *question;
  for (int i = 0; i < count; i++)
    if (!measure(L, self, member->device, member->measures[i], &question[i])) return NULL;
  for (unsigned i = 0; i < member->answer_count && i < REMEMBERED; i++)
    if (memcmp(member->questions + i * (size_t)count, question, bytes) == 0)
      return member->answers[i];
  luaL_checkstack(L, count + LUA_MINSTACK, NULL);
  lua_getiuservalue(L, self->base - 2, CHOOSE);
  for (int i = 0; i < count; i++) lua_pushinteger(L, question[i]);
  lua_call(L, count, 1);
  unsigned place = member->answer_count++ % REMEMBERED;
  memcpy(member->questions + place * (size_t)count, question, bytes);
  member->answers[place] = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return member->answers[place];
}

/* Tells pending expressions of the arrays that the kernel writes. It may run any Lua code. */
static void announce_writes(lua_State *L, const binding *variant, const call *self) {
  for (int i = 0; i < variant->count && variant->kernel->object; i++) {
    const offload_kernel *kernel = variant->kernel->object;
    const offload_parameter *parameter = &kernel->signature->parameters[i];
    if (parameter->space != OFFLOAD_GLOBAL_POINTER || !(parameter->access & OFFLOAD_WRITE))
      continue;
    const offload_array *array = array_in(L, self, variant->inputs[i].slot);
    if (array) offload_lua_before_write(L, variant->kernel->state, array->block);
  }
}

static bool set_argument(lua_State *L, const call *self, const offload_kernel *kernel, input what,
                         const offload_parameter *parameter, void *to) {
  int index = self->base + what.slot;
  int64_t integer = 0;
  if (parameter->space == OFFLOAD_GLOBAL_POINTER) {
    const offload_array *array = array_in(L, self, what.slot);
    if (!array || array->block->revoked) return false;
    *(offload_span *)to = offload_array_span(array);
  } else if (parameter->type == OFFLOAD_F32) {
    *(float *)to =
        lua_isinteger(L, index) ? (float)lua_tointeger(L, index) : (float)lua_tonumber(L, index);
  } else if (parameter->type == OFFLOAD_F64) {
    *(double *)to = lua_tonumber(L, index);
  } else if (what.source == VALUE && lua_isboolean(L, index)) {
    *(int32_t *)to = lua_toboolean(L, index);
  } else if (!measure(L, self, kernel->device, what, &integer)) {
    return false;
  } else if (parameter->size == 4) {
    *(int32_t *)to = (int32_t)integer;
  } else {
    *(int64_t *)to = integer;
  }
  return true;
}

static bool submit(lua_State *L, const binding *variant, const call *self) {
  offload_lua_state *state = variant->kernel->state;
  if (state->watched) announce_writes(L, variant, self);
  offload_kernel *kernel = variant->kernel->object;
  if (!kernel || !state->runtime || state->serving) return false;
  offload_queue *queue =
      self->queue ? offload_lua_check_queue(L, self->queue) : kernel->device->queue;
  if (queue->device != kernel->device) return false;
  offload_value value;
  value.kind = OFFLOAD_VALUE_LIST;
  value.list.count = (uint32_t)self->rank;
  value.list.group_count = self->has_group ? value.list.count : 0;
  for (int i = 0; i < self->rank; i++) {
    value.list.items[i] =
        (offload_number){OFFLOAD_INTEGER, .integer = self->sizes[self->rank - 1 - i]};
    value.list.group[i] =
        (offload_number){OFFLOAD_INTEGER, .integer = self->group[self->rank - 1 - i]};
  }
  offload_range range;
  offload_lua_try(L, offload_set_range(kernel, &value, &range));
  const offload_signature *signature = kernel->signature;
  _Alignas(16) unsigned char arguments[OFFLOAD_MAX_ARGUMENT_BYTES];
  memset(arguments, 0, signature->argument_bytes);
  for (int i = 0; i < variant->count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (!set_argument(L, self, kernel, variant->inputs[i], parameter,
                      arguments + parameter->offset))
      return false;
  }
  offload_command command;
  offload_lua_try(L, offload_make_launch(kernel, &range, arguments, &command));
  state->launcher = L;
  offload_lua_try(L, offload_submit(queue, &command, kernel));
  return true;
}

/* The function is at `given` and its arguments follow it. The family is on top. */
static bool launch_in_family(lua_State *L, call *self, int range, int given) {
  if (!read_range(L, range, self)) {
    lua_pushvalue(L, range);
    if (offload_lua_test(L, -1, &offload_lua_param)) offload_lua_resolve(L, -1);
    bool usual = read_range(L, -1, self);
    lua_pop(L, 1);
    if (!usual) return false;
  }
  int family = lua_gettop(L);
  self->base = family + 3;
  for (int i = 1; lua_rawgeti(L, family, i) == LUA_TUSERDATA; i++, lua_settop(L, family)) {
    plan *member = lua_touserdata(L, -1);
    if (member->rank != self->rank || member->argument_count != self->argument_count ||
        member->measure_count > MOST_MEASURES)
      continue;
    lua_getiuservalue(L, -1, CONSTANTS);
    const binding *variant = take_steps(L, member, given) ? choose(L, member, self) : NULL;
    if (variant) return submit(L, variant, self);
  }
  return false;
}

bool offload_lua_repeat_launch(lua_State *L, int queue, int kernel) {
  int top = lua_gettop(L);
  if (top <= kernel || !offload_lua_is_lua_kernel(L, kernel)) return false;
  call self = {.queue = queue, .argument_count = top - kernel - 1};
  /* The function takes the range's place, just before the arguments. */
  lua_pushvalue(L, kernel + 1);
  offload_lua_push_kernel_state(L, kernel);
  lua_getfield(L, -1, "fn");
  lua_replace(L, kernel + 1);
  lua_getfield(L, -1, "family");
  bool launched = launch_in_family(L, &self, top + 1, kernel + 1);
  lua_copy(L, top + 1, kernel + 1);
  lua_settop(L, top);
  return launched;
}

/* The registry's key for core.families. */
static const char families_key;

enum { EACH_DEVICE = 1, EACH_RANGE, EACH_FUNCTION, EACH_OPTIONS };

static void call_with_function(lua_State *L, const char *name) {
  offload_lua_push_private(L, name);
  lua_pushvalue(L, EACH_DEVICE);
  lua_pushvalue(L, EACH_FUNCTION);
  lua_pushvalue(L, EACH_OPTIONS);
  lua_call(L, 3, 1);
}

static bool push_family(lua_State *L) {
  if (!lua_isnil(L, EACH_OPTIONS)) {
    call_with_function(L, "find_family");
    return true;
  }
  lua_rawgetp(L, LUA_REGISTRYINDEX, &families_key);
  lua_pushvalue(L, EACH_DEVICE);
  if (!lua_isfunction(L, EACH_FUNCTION) || lua_rawget(L, -2) != LUA_TTABLE) return false;
  offload_lua_push_code(L, EACH_FUNCTION);
  return lua_rawget(L, -2) == LUA_TTABLE && lua_rawgeti(L, -1, 1) == LUA_TTABLE;
}

static int each(lua_State *L) {
  lua_settop(L, EACH_OPTIONS);
  const offload_handle *device = offload_lua_check_handle(L, EACH_DEVICE, &offload_lua_device);
  if (!offload_lua_is_capturing(L, device->state) && push_family(L) &&
      launch_in_family(L, &(call){0}, EACH_RANGE, EACH_FUNCTION))
    return 0;
  lua_settop(L, EACH_OPTIONS);
  call_with_function(L, "create_kernel");
  lua_replace(L, EACH_DEVICE);
  lua_settop(L, EACH_RANGE);
  return offload_lua_call_kernel(L);
}

/* ---- Making plans ---- */

/* A field of the table on top, or 0. */
static int integer_field(lua_State *L, const char *key) {
  lua_getfield(L, -1, key);
  int value = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

static int choice_field(lua_State *L, const char *key, const char *const *names) {
  lua_getfield(L, -1, key);
  int choice = luaL_checkoption(L, -1, NULL, names);
  lua_pop(L, 1);
  return choice;
}

static void read_inputs(lua_State *L, int list, input *inputs, int count) {
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, list, i + 1);
    inputs[i] = (input){choice_field(L, "source", sources), integer_field(L, "slot") - 1,
                        integer_field(L, "axis") - 1};
  }
}

/* The step is on top. */
static step read_step(lua_State *L, int slot, int constants) {
  step made = {choice_field(L, "how", ways),
               integer_field(L, "class"),
               integer_field(L, "parent") - 1,
               integer_field(L, "key"),
               false,
               false};
  made.exact = lua_getfield(L, -1, "exact") != LUA_TNIL;
  lua_getfield(L, -2, "key");
  lua_rawseti(L, constants, 2 * slot + 1);
  made.has_identity = lua_getfield(L, -2, "identity") != LUA_TNIL;
  lua_rawseti(L, constants, 2 * slot + 2);
  lua_pop(L, 1);
  return made;
}

/* core.plan_launches(member, device, choose) */
static int plan_launches(lua_State *L) {
  enum { MEMBER = 1, DEVICE, CHOOSER, STEPS, MEASURES, MADE, ITS_CONSTANTS };
  lua_settop(L, CHOOSER);
  lua_getfield(L, MEMBER, "steps");
  lua_getfield(L, MEMBER, "measures");
  size_t steps = lua_rawlen(L, STEPS), measures = lua_rawlen(L, MEASURES);
  plan *made = lua_newuserdatauv(L,
                                 sizeof *made + REMEMBERED * measures * sizeof(int64_t) +
                                     steps * sizeof(step) + measures * sizeof(input),
                                 2);
  *made = (plan){.device = offload_lua_check(L, DEVICE, &offload_lua_device),
                 .step_count = (int)steps,
                 .measure_count = (int)measures,
                 .questions = (int64_t *)(made + 1)};
  made->steps = (step *)(made->questions + REMEMBERED * measures);
  made->measures = (input *)(made->steps + steps);
  read_inputs(L, MEASURES, made->measures, made->measure_count);
  lua_createtable(L, 2 * made->step_count, 0);
  for (int slot = 0; slot < made->step_count; slot++, lua_pop(L, 1)) {
    lua_rawgeti(L, STEPS, slot + 1);
    made->steps[slot] = read_step(L, slot, ITS_CONSTANTS);
  }
  lua_setiuservalue(L, MADE, CONSTANTS);
  lua_pushvalue(L, MEMBER);
  made->rank = integer_field(L, "rank");
  made->argument_count = integer_field(L, "count");
  lua_copy(L, CHOOSER, -1);
  lua_setiuservalue(L, MADE, CHOOSE);
  return 1;
}

/* core.bind_inputs(kernel, inputs) */
static int bind_inputs(lua_State *L) {
  const offload_handle *kernel = offload_lua_check_handle(L, 1, &offload_lua_kernel);
  size_t count = lua_rawlen(L, 2);
  binding *made = lua_newuserdatauv(L, sizeof *made + count * sizeof *made->inputs, 1);
  made->kernel = kernel;
  made->count = (int)count;
  read_inputs(L, 2, made->inputs, made->count);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

void offload_lua_open_plans(lua_State *L) {
  offload_lua_add_methods(L, &offload_lua_device, (const luaL_Reg[]){{"each", each}, {0}});
  offload_lua_add_private(
      L, (const luaL_Reg[]){{"plan_launches", plan_launches}, {"bind_inputs", bind_inputs}, {0}});
  offload_lua_push_core(L);
  luaL_getsubtable(L, -1, "families");
  lua_rawsetp(L, LUA_REGISTRYINDEX, &families_key);
  lua_pop(L, 1);
}
